"""Cameras, and videos to write."""

from __future__ import annotations

import atexit
import contextlib
import numbers
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

from . import _native
from ._camera_types import CameraEvent, Frame, Setting
from ._errors import ArgumentTypeError

Source = str | os.PathLike[str] | int


class _Closable(Protocol):
    def close(self) -> None: ...


still_open: weakref.WeakSet[_Closable] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Native threads must not call into an interpreter that is being taken down."""
    with contextlib.ExitStack() as stack:
        for thing in list(still_open):
            stack.callback(thing.close)


def _setting(name: str, value: Any) -> Setting:
    if hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    if not isinstance(name, str) or not isinstance(value, Setting):
        raise ArgumentTypeError(f"{name!r} is {value!r}; give a name, with a number, a string, True or False")
    return value


def _settings(what: str, given: Mapping[str, Setting] | None) -> dict[str, Setting]:
    if not isinstance(given, Mapping | None):
        raise ArgumentTypeError(f"{what} are a dict from names to values, but got {type(given).__name__}")
    return {name: _setting(name, value) for name, value in (given or {}).items()}


class Camera(_native._Camera):
    """Captures frames on a thread of its own, from when it is made until it is closed.

    `source` is a folder of pictures, a video file, a URL such as "rtsp://...", "/dev/video0" or its number,
    "libcamera://", "aravis://ID", "test://", or a GStreamer pipeline. `strategy` is "latest", "latest:N" or just N, or
    "all"; by default "latest" for a live source and "all" for files. `features` are the camera's settings, applied in
    their order, and `options` say how frames are transferred. `on_event` is called with each CameraEvent, on another
    thread; without it, events are logged. A lost source is tried again for `give_up_after` seconds, or for ever.
    """

    def __init__(
        self,
        source: Source,
        strategy: str | int | None = None,
        features: Mapping[str, Setting] | None = None,
        options: Mapping[str, Setting] | None = None,
        on_event: Callable[[CameraEvent], object] | None = None,
        give_up_after: float | None = None,
    ) -> None:
        if not isinstance(source, str | os.PathLike | int):
            raise ArgumentTypeError(f"a source is a path, a URL or a camera's number, but got {type(source).__name__}")
        if isinstance(strategy, numbers.Integral):
            strategy = f"latest:{strategy}"
        super().__init__(
            str(source) if isinstance(source, int) else os.fsdecode(source),
            None if strategy is None else str(strategy),
            list(_settings("features", features).items()),
            _settings("options", options),
            on_event,
            give_up_after,
        )
        still_open.add(self)

    def set_feature(self, name: str, value: Setting) -> Setting:
        """Returns the value that the camera then has. It is set again after a reconnection."""
        return self._set_feature(name, _setting(name, value))

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.read, None)

    def __enter__(self) -> Camera:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Camera({self.source!r}, strategy={self.strategy!r})"


class VideoWriter(_native._VideoWriter):
    """Encodes images as a .mp4, .mov, .mkv, .webm or .avi file, or into a pipeline such as "gst://autovideosink".

    The video has the size of its first image. A file appears under its name when it is closed.
    """

    def __init__(self, destination: str | os.PathLike[str], frame_rate: float = 30) -> None:
        super().__init__(os.fsdecode(destination), frame_rate)
        still_open.add(self)

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
