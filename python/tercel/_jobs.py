"""Jobs as futures, and a model's statistics."""

from __future__ import annotations

import atexit
import logging
import os
import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from . import _native
from ._errors import CancelledError, TimeoutError
from ._types import Outputs

# One for each callback that has not returned yet, locked until it does.
_callback_locks: set[threading.Lock] = set()


@dataclass(frozen=True)
class Latency:
    """Seconds from the call to the end, the time in the queue included, over the last 1,024 that completed."""

    mean: float
    p50: float
    p90: float
    p99: float
    max: float


@dataclass(frozen=True)
class Statistics:
    """What a model has done since it was loaded, by `run` and by `submit`."""

    completed: int
    failed: int
    timed_out: int
    cancelled: int
    batched: int  # those of `completed` that ran in a batch with others
    queued: int  # jobs that wait for their turn now
    running: int  # jobs that are under way now
    rate: float  # completed a second, over the last 5 seconds at most
    latency: Latency


class Job(Future[Outputs]):
    """A run that `Model.submit` has queued. It can be awaited, and works wherever a concurrent.futures.Future does.

    A job ends exactly once: with its outputs, with an error, by its timeout, or cancelled. From then on it touches none
    of its buffers. Dropping a job, or its model, does not cancel it.
    """

    def __init__(self, job: _native._Job) -> None:
        # Future's own state is left out until something asks for it: keeping it current takes a callback and the GIL.
        self._job = job
        self._outputs: Outputs | None = None

    def result(self, timeout: float | None = None) -> Outputs:
        """Waits for the outputs, or raises the job's error. If `timeout` passes first, the job goes on."""
        self._wait(timeout)
        if self._outputs is None:
            self._outputs = self._job.result()
        return self._outputs

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits as `result` does, and returns the job's error or None. Raises CancelledError for a cancelled job."""
        self._wait(timeout)
        try:
            self.result()
        except CancelledError:
            raise
        except Exception as error:
            return error.with_traceback(None)  # whose frames would keep the job and its buffers in a cycle
        return None

    def cancel(self) -> bool:
        """Ends the job, even if it is running; on return its buffers are yours again. False if it had another end."""
        return self._job.cancel()

    def done(self) -> bool:
        """True once the job has ended, in whatever way."""
        return self._job.done()

    def running(self) -> bool:
        """True from when the job leaves the queue until it ends."""
        return self._job.running()

    def cancelled(self) -> bool:
        """True if the job has ended by being cancelled."""
        return self._job.cancelled()

    def add_done_callback(self, fn: Callable[[Job], object]) -> None:
        """Calls `fn(job)` once, when the job has ended; at once and on this thread if it has already.

        A model's callbacks run one after another, on a thread that does nothing else. An exception from one goes to the
        logger "tercel".
        """
        if self.done():
            _call_back(fn, self)
            return
        lock = threading.Lock()
        lock.acquire()
        _callback_locks.add(lock)

        def call() -> None:
            try:
                _call_back(fn, self)
            finally:
                _callback_locks.discard(lock)
                lock.release()

        self._job.when_done(call)

    def __await__(self) -> Generator[Any, None, Outputs]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def __repr__(self) -> str:
        ended = "cancelled" if self.cancelled() else "done"
        return f"<tercel.Job {ended if self.done() else 'running' if self.running() else 'queued'}>"

    def __getattr__(self, name: str) -> Any:
        """Sets up Future's own state, which concurrent.futures.wait and as_completed read."""
        state = vars(Future())
        if name not in state:
            raise AttributeError(f"'Job' object has no attribute {name!r}")
        # The lock comes last, since it is read first. Of several threads, the one whose lock stays adds the callback.
        lock = state.pop("_condition")
        for key, value in state.items():
            vars(self).setdefault(key, value)
        if vars(self).setdefault("_condition", lock) is lock:
            self.add_done_callback(Job._tell_waiters)
        return vars(self)[name]

    def _tell_waiters(self) -> None:
        if self.cancelled():
            super().cancel()
            self.set_running_or_notify_cancel()
        elif error := self.exception():
            self.set_exception(error)
        else:
            self.set_result(self.result())

    def _wait(self, timeout: float | None) -> None:
        if not self._job.wait(timeout):
            raise TimeoutError(f"the job has not ended after {timeout} seconds; wait again, or cancel it")


def _call_back(function: Callable[[Job], object], job: Job) -> None:
    try:
        function(job)
    except Exception:
        logging.getLogger("tercel").exception("a job's callback raised an exception")


@atexit.register
def _finish_callbacks() -> None:
    """Somebody wants the results of a job with a callback, so Python waits for it; but not after Ctrl-C or a crash."""
    try:
        if not hasattr(sys, "last_value"):
            for lock in _callback_locks.copy():
                lock.acquire()
    finally:
        _native._stop_callbacks()


os.register_at_fork(after_in_child=_callback_locks.clear)
Job.__module__ = Latency.__module__ = Statistics.__module__ = "tercel"
