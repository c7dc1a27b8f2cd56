"""Measures priorities, turns, idle CPU, throughput and the cost of a call."""

import argparse
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tools import MODELS_FOLDER, SHARED_DATA
from tools.bench.description import describe
from tools.bench.inputs import make_inputs
from tools.bench.runtimes import RUNTIMES
from tools.bench.worker import isolated

Call = Callable[[], object]
PAUSE = 0.002  # between urgent calls, in which the other model takes the cores back


def load(runtime: str, path: Path, threads: int, priority: int = 0) -> Call:
    """One run. ONNX Runtime's threads are told not to spin, which is its best setting beside another model."""
    description = describe(path)
    inputs = make_inputs(description)
    if runtime.startswith("tercel"):
        import tercel

        model = tercel.load(path, threads=threads, priority=priority)
        return partial(model.run, inputs) if runtime == "tercel" else lambda: model.submit(inputs).result()
    if runtime == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return partial(onnxruntime.InferenceSession(path, options).run, None, inputs)
    return RUNTIMES[runtime].load(description, inputs, threads)


def milliseconds(call: Call, count: int, pause: float = 0) -> list[float]:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - start))
        if pause:
            time.sleep(pause)
    return times


@contextmanager
def in_background(call: Call) -> Iterator[list[float]]:
    """Repeats `call` on another thread, and yields the list of its times."""
    times: list[float] = []
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            times.extend(milliseconds(call, 1))

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield times
    finally:
        stop.set()
        thread.join()


def contest(urgent: tuple[str, Path, int], other: tuple[str, Path, int], calls: int) -> tuple[float, str]:
    """The urgent model's p99 beside the other, and a line of figures."""
    small, large = load(*urgent, priority=1), load(*other)
    large()
    alone = median(milliseconds(small, max(calls // 10, 30), PAUSE))
    with in_background(large) as others:
        p50, p99 = np.percentile(milliseconds(small, calls, PAUSE), [50, 99])
    return p99, (
        f"{urgent[0]} on {urgent[2]} beside {other[0]}, {calls} calls: alone {alone:.2f} ms; p50 {p50:.2f}, "
        f"p99 {p99:.2f} ms ({p99 / alone:.2f}x); the other took {median(others):.0f} ms a run"
    )


def priority(arguments: argparse.Namespace) -> None:
    for runtime in ("tercel", "tercel-submit"):
        print(isolated(contest, (runtime, arguments.small, 2), (runtime, arguments.large, 2), arguments.calls)[1])


def peers(arguments: argparse.Namespace) -> None:
    """Each pairing is tried briefly, and the best in full."""
    tried = []
    for small, threads, large in itertools.product(("litert", "openvino"), (1, 2), ("onnxruntime", "openvino")):
        pairing = (small, arguments.small, threads), (large, arguments.large, 2)
        p99, line = isolated(contest, *pairing, 200)
        print(line, flush=True)
        tried.append((p99, pairing))
    print(isolated(contest, *min(tried)[1], arguments.calls)[1])


def turns(arguments: argparse.Namespace) -> None:
    calls = [load("tercel", path, 2) for path in arguments.three]
    apart, in_turn = [], []
    for _ in range(10):
        apart.append(sum(median(milliseconds(call, 10)) for call in calls))
        in_turn.append(median(milliseconds(lambda: [call() for call in calls], 10)))
    print(f"three in turn: {median(in_turn):.2f} ms, {median(in_turn) / median(apart):.2f}x their sum")


def cpu(arguments: argparse.Namespace) -> None:
    def spent(call: Call, pause: float) -> float:
        start = time.process_time()
        milliseconds(call, 20, pause)
        return 1000 * (time.process_time() - start) / 20

    single = load("tercel", arguments.small, 1)
    cases = {
        "one thread, without a pause": (single, 0.0),
        "one thread at 20 a second": (single, 0.05),
        "two threads at 20 a second": (load("tercel", arguments.small, 2), 0.05),
        "two threads at 20 a second, by submit": (load("tercel-submit", arguments.small, 2), 0.05),
    }
    rounds = [[spent(*case) for case in cases.values()] for _ in range(3)]
    times = np.median(rounds, axis=0)
    for name, used in zip(cases, times, strict=True):
        print(f"CPU for a run on {name}: {used:.2f} ms ({used / times[0]:.2f}x, {used / times[1]:.2f}x)")


def throughput(arguments: argparse.Namespace) -> None:
    import tercel

    def rate(call: Call, drain: Call = lambda: None) -> float:
        count, start = 0, time.perf_counter()
        while time.perf_counter() < start + 0.25:
            call()
            count += 1
        drain()
        return count / (time.perf_counter() - start)

    def queued_rate(model: tercel.Model, inputs: Any) -> float:
        jobs: deque[tercel.Job] = deque(maxlen=8)
        return rate(lambda: jobs.append(model.submit(inputs)), lambda: [job.result() for job in jobs])

    for path in (arguments.small, arguments.large):
        single, split = (load("tercel", path, threads) for threads in (1, 2))
        model, inputs = tercel.load(path, threads=2, max_queue=16), make_inputs(describe(path))
        rounds = [(rate(single), rate(split), queued_rate(model, inputs)) for _ in range(5)]
        one, two, queued = np.median(rounds, axis=0)
        print(f"{path.name}: {one:.1f} a second on one thread; on two {two / one:.2f}x, and queued {queued / one:.2f}x")


def call(_: argparse.Namespace) -> None:
    import onnxruntime

    import tercel
    from tercel.compat.onnxruntime import InferenceSession

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 16]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "one", [x], [y])
    source = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    model, feed = tercel.load(source), {"x": np.ones((1, 16), np.float32)}
    cases: dict[str, Call] = {
        "ONNX Runtime": partial(onnxruntime.InferenceSession(source).run, ["y"], feed),
        "run(array)": partial(model.run, feed["x"]),
        "run(mapping)": partial(model.run, feed),
        "compat.onnxruntime": partial(InferenceSession(source).run, ["y"], feed),
        "submit(array).result()": lambda: model.submit(feed["x"]).result(),
    }

    def thousand(case: Call) -> None:
        for _ in range(1000):
            case()

    times = np.median(
        [[milliseconds(partial(thousand, case), 1)[0] for case in cases.values()] for _ in range(21)], axis=0
    )
    for name, microseconds in zip(cases, times, strict=True):
        print(f"{name}: {microseconds:.2f} µs ({microseconds / times[0]:.2f}x)")


MEASURES = {measure.__name__: measure for measure in (priority, peers, turns, cpu, throughput, call)}


def main() -> None:
    real = SHARED_DATA / "models"
    birds = real / "mobilenet_v2_1.0_224_inat_bird_quant.tflite"
    three = [birds, real / "face_detection_short_range.tflite", real / "movenet_single_pose_lightning_ptq.tflite"]
    parser = argparse.ArgumentParser(prog="./dev scheduling", description=f"{__doc__} Run it on two idle cores.")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"{', '.join(MEASURES)} (default: all)")
    parser.add_argument("--small", type=Path, default=birds, help="the urgent model, a .tflite file")
    parser.add_argument("--large", type=Path, default=MODELS_FOLDER / "resnet50_fp32.onnx", help="see ./dev models")
    parser.add_argument("--three", type=Path, nargs=3, default=three, metavar="MODEL", help="those that take turns")
    parser.add_argument("--calls", type=int, default=5000, help="of the urgent model (default: 5000)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.measures if name not in MEASURES]:
        parser.error(f"there is no measure {unknown[0]}: choose from {', '.join(MEASURES)}")
    for name in arguments.measures or MEASURES:
        MEASURES[name](arguments)


if __name__ == "__main__":
    main()
