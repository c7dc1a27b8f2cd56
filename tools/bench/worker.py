"""A child process that runs only when asked to, and whose crash or hang is an exception in the parent."""

import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

T = TypeVar("T")

TIMEOUT_SECONDS = 300


class WorkerError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind  # the name of the child's exception, "crash" or "timeout"
        self.message = message


class Worker(Generic[T]):
    """Runs a generator in a new process, one item for each `step`.

    Between steps the process is stopped by a signal, which no spinning thread pool can ignore.
    """

    def __init__(self, generator: Callable[..., Iterator[T]], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._scratch = tempfile.TemporaryDirectory()  # The parent's, since a killed child cannot tidy up.
        self._connection, remote = context.Pipe()
        self._process = context.Process(target=_serve, args=(remote, self._scratch.name, generator, arguments))
        self._process.start()
        remote.close()

    def step(self, timeout: float = TIMEOUT_SECONDS) -> T:
        try:
            self._signal(signal.SIGCONT)
            self._connection.send(None)
            if not self._connection.poll(timeout):
                raise WorkerError("timeout", f"no answer in {timeout:g} s")
            item: T | WorkerError = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode or 0
            reason = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise WorkerError("crash", reason) from None
        finally:
            self._signal(signal.SIGSTOP)
        if isinstance(item, WorkerError):
            raise item
        return item

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.kill()  # It may not have made its process group yet.
        self._process.join()
        self._connection.close()
        self._scratch.cleanup()

    def _signal(self, number: signal.Signals) -> None:
        if self._process.pid and self._process.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)


def isolated(function: Callable[..., T], *arguments: Any) -> T:
    """Calls `function` in a process of its own."""
    with closing(Worker(_once, function, arguments)) as worker:
        result: T = worker.step()
        return result


def _once(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Iterator[Any]:
    yield function(*arguments)


def _serve(
    connection: Connection, scratch: str, generator: Callable[..., Iterator[Any]], arguments: tuple[Any, ...]
) -> None:
    # In a group of its own, signals reach a converter that it starts, and the kernel ends it if the parent dies while
    # it is stopped.
    os.setpgrp()
    tempfile.tempdir = scratch
    silence = os.open(os.devnull, os.O_WRONLY)  # The peers print freely from native code.
    os.dup2(silence, 1)
    os.dup2(silence, 2)
    try:
        connection.recv()
        for item in generator(*arguments):
            connection.send(item)
            connection.recv()
    except Exception as error:
        connection.send(WorkerError(type(error).__name__, " ".join(str(error).split())))
