"""Times one model in several runtimes, which take turns, and checks the answers of the timed runs."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Literal

from tools.bench.agreement import Verdict, judge
from tools.bench.description import Description, Tensors
from tools.bench.oracle import vet
from tools.bench.runtimes import PEERS, RUNTIMES, named, run
from tools.bench.worker import Worker, WorkerError, isolated

# Short enough that a change of clock speed or a noisy neighbour falls on all runtimes alike.
SLICE_SECONDS = 0.1
MINIMUM_ROUNDS = 3

Status = Literal["agrees", "wrong", "unchecked", "not installed", "unsupported", "failed", "crashed"]
_STATUS_OF_ERROR: dict[str, Status] = {
    "ModuleNotFoundError": "not installed",
    "UnsupportedError": "unsupported",
    "crash": "crashed",
}


@dataclass
class Result:
    status: Status = "unchecked"
    detail: str = "no peer to compare with"
    seconds: list[float] = field(default_factory=list)  # of each timed run

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def record(self, verdict: Verdict) -> None:
        self.status, self.detail = "agrees" if verdict.agrees else "wrong", verdict.detail


def _failure(error: WorkerError) -> Result:
    return Result(_STATUS_OF_ERROR.get(error.kind, "failed"), error.message)


def compete(
    model: Description, inputs: Tensors, runtimes: Sequence[str], threads: int, seconds: float
) -> dict[str, Result]:
    """Gives each runtime about `seconds` of turns, after loading and one turn to warm up."""
    results = {name: Result() for name in runtimes if RUNTIMES[name].takes(model)}
    answers: dict[str, Tensors] = {}
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(closing(Worker(_slices, name, model, inputs, threads))) for name in results
        }

        def take_turns() -> None:
            for name in list(workers):
                try:
                    times, answers[name] = workers[name].step()
                    results[name].seconds += times
                except WorkerError as error:
                    results[name] = _failure(error)
                    answers.pop(name, None)
                    del workers[name]

        take_turns()
        for result in results.values():
            result.seconds.clear()
        rounds, start = 0, time.monotonic()
        while workers and (rounds < MINIMUM_ROUNDS or time.monotonic() - start < seconds * len(workers)):
            take_turns()
            rounds += 1
    if answers:
        _check(model, inputs, answers, results)
    return results


def _slices(runtime: str, model: Description, inputs: Tensors, threads: int) -> Iterator[tuple[list[float], Tensors]]:
    """For each turn, the times of its runs and the answer of the last."""
    run_once = RUNTIMES[runtime].load(model, inputs, threads)
    while True:
        run_once()  # Wakes the threads and refills the caches after the others' turns.
        times: list[float] = []
        deadline = time.perf_counter() + SLICE_SECONDS
        while (start := time.perf_counter()) < deadline or not times:
            outputs = run_once()
            times.append(time.perf_counter() - start)
        yield times, named(model, outputs)


def _check(model: Description, inputs: Tensors, answers: dict[str, Tensors], results: dict[str, Result]) -> None:
    peers = {}
    for name, peer in PEERS.items():
        if name in answers:
            peers[name] = answers[name]
        elif peer.trusted and peer.takes(model) and name not in results:
            try:
                peers[name] = isolated(run, name, model, inputs)
            except WorkerError as error:
                results[name] = _failure(error)
    verdicts, sound = vet(model, peers)
    if sound and "tercel" in answers:
        verdicts["tercel"] = judge(model, answers["tercel"], sound)
    for name in verdicts.keys() & answers.keys():
        results[name].record(verdicts[name])
