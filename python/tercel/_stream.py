"""Sources joined to tasks."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._camera import Camera, Source, still_open
from ._camera_types import Crop, Frame
from ._errors import ArgumentTypeError
from ._native import Image, Model, Task

if TYPE_CHECKING:
    Native = Task[Any] | Model
    Work = Callable[[Image], Any] | Model


def _task(given: object) -> Task[Any]:
    if isinstance(given, Model):
        return Task(given)
    if not isinstance(given, Task):
        raise ArgumentTypeError(f"expected a task, such as a tercel.Detector, but got {type(given).__name__}")
    return given


def _taken_apart(given: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The entries of a list or a dict, or just `given`; and what puts as many results in the same form."""
    if isinstance(given, Mapping):
        names = list(given)
        return list(given.values()), lambda results: dict(zip(names, results, strict=True))
    if isinstance(given, list | tuple):
        return list(given), list
    return [given], lambda results: results[0]


class Cascade(_native._Cascade):
    """A detector, followed by a task on each thing that it finds. Called with an Image, it gives a list of Crop.

    With a list or a dict of tasks, each crop's result is a list or a dict.
    """

    def __init__(self, detector: Native, task: Native | Sequence[Native] | Mapping[Any, Native]) -> None:
        tasks, self._join = _taken_apart(task)
        super().__init__(_task(detector), [_task(each) for each in tasks])

    def _crops(self, found: list[tuple[Any, list[Any]]]) -> list[Crop]:
        return [Crop(detection, self._join(results)) for detection, results in found]

    def __call__(self, image: Image) -> list[Crop]:
        return self._crops(self._run(image))


def _is_native(task: object) -> bool:
    """Whether it can run without Python. One whose class has a `__call__` of its own cannot."""
    if isinstance(task, Cascade):
        return type(task).__call__ is Cascade.__call__
    caller = next((kind for kind in type(task).__mro__ if "__call__" in vars(kind)), object)
    return isinstance(task, Task) and caller.__module__.partition(".")[0] == "tercel"


def _feed(stream: _native._Stream, items: Iterable[Any], fed: dict[int, Frame], failures: list[BaseException]) -> None:
    """On a thread of its own, so that a result never waits for the next picture to come."""
    try:
        for number, item in enumerate(items):
            if isinstance(item, Frame):
                fed[number] = item
            if not stream.push(item.image if isinstance(item, Frame) else item):
                return
    except BaseException as failure:
        failures.append(failure)
    stream.finish()


class Stream:
    """An iterator of (frame, result); see `tercel.stream`. `cameras` are those that it reads."""

    def __init__(self, source: Any, task: Any, depth: int | None = None) -> None:
        self._native: _native._Stream | None = None
        self._opened: list[Camera] = []
        self._fed: dict[int, Frame] = {}
        self._failures: list[BaseException] = []
        tasks, self._join = _taken_apart(task)
        self._tasks = [each if callable(each) and not isinstance(each, Model) else _task(each) for each in tasks]
        self._natives = [_is_native(each) for each in self._tasks]
        native_tasks = [each for each in self._tasks if _is_native(each)]
        _native._warm_up(native_tasks)

        sources = source if isinstance(source, list | tuple) else [source]
        named = all(isinstance(each, Camera | str | os.PathLike | int) for each in sources)
        if not named and (not isinstance(source, Iterable) or hasattr(source, "shape")):
            raise ArgumentTypeError(
                f"expected a tercel.Camera, a source's name, a list of those, or an iterable of tercel.Image, "
                f"but got {type(source).__name__}"
            )
        self.cameras = [self._camera(each) for each in sources] if named else []
        self._native = _native._Stream(list(self.cameras), native_tasks, depth)
        still_open.add(self)
        if not self.cameras:
            arguments = self._native, source, self._fed, self._failures
            threading.Thread(target=_feed, args=arguments, name="tercel feed", daemon=True).start()

    def _camera(self, source: Camera | Source) -> Camera:
        if isinstance(source, Camera):
            return source
        self._opened.append(Camera(source))
        return self._opened[-1]

    def read(self, timeout: float | None = None) -> tuple[Frame, Any] | None:
        """The next frame with its result, or None once the sources have ended."""
        item = self._native.next(timeout) if self._native else None
        if item is None:
            self.close()
            if self._failures:
                raise self._failures.pop()
            return None
        frame, answers = item
        frame = self._fed.pop(frame.number, frame)
        results = []
        for task, native in zip(self._tasks, self._natives, strict=True):
            result = answers.pop(0) if native else task(frame.image)
            results.append(task._crops(result) if native and isinstance(task, Cascade) else result)
        return frame, self._join(results)

    def close(self) -> None:
        """Stops the work, and closes the cameras that the stream opened itself."""
        if self._native:
            self._native.close()
        for camera in self._opened:
            camera.close()

    def __iter__(self) -> Stream:
        return self

    def __next__(self) -> tuple[Frame, Any]:
        item = self.read()
        if item is None:
            raise StopIteration
        return item

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


def stream(
    source: Camera | Source | Sequence[Camera | Source] | Iterable[Image | Frame],
    task: Work | Sequence[Work] | Mapping[Any, Work],
    depth: int | None = None,
) -> Stream:
    """`for frame, result in tercel.stream(camera, detector)`, with capture and all stages of the task overlapped.

    `source` is a Camera, the name of one, or a list of those. It may also be any iterable of Image, which is read on
    another thread; each image is copied, so its memory may be reused. `task` is a task or a Cascade, or a list or a
    dict of them, which gives a list or a dict of results. Any other function of an Image runs on the caller's thread.
    `depth` frames are worked on at once; by default, 2. The models are warmed up before a named source is opened.
    """
    return Stream(source, task, depth)
