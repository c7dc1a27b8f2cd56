"""The plain values of cameras, streams and devices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._native import Image
    from ._types import Detection

Setting = str | bool | int | float


@dataclass(frozen=True)
class Frame:
    """A whole picture from a source. It may be kept for any time: it never changes, and capture goes on."""

    image: Image
    number: int  # from 0; frames that were skipped or lost leave gaps
    monotonic_ns: int  # when it was captured, by time.monotonic_ns
    wall_ns: int  # the same moment, by time.time_ns
    source: str
    file: str | None = None  # of a picture from a folder
    position: float | None = None  # seconds from the start of a file


@dataclass(frozen=True)
class CameraStats:
    """Each frame is in exactly one of the first five counts."""

    delivered: int
    waiting: int  # captured, and not yet read
    skipped: int  # whole, but passed over for newer ones
    incomplete: int  # arrived with parts lost or damaged
    missing: int  # never arrived
    reconnects: int
    connected: bool


@dataclass(frozen=True)
class CameraEvent:
    """`kind` is "lost", "reconnected", "gave_up", "dropped", "damaged" or "advice"."""

    kind: str
    source: str
    message: str


class Crop(NamedTuple):
    """Something that a Cascade's detector found, and what its task made of that."""

    detection: Detection
    result: Any


@dataclass(frozen=True)
class CpuInfo:
    name: str
    architecture: str
    isa: str
    cores: int
    usable_cores: int  # within the affinity mask and the cgroup's quota
    memory_bytes: int  # that the process may use


@dataclass(frozen=True)
class LibraryInfo:
    """An optional library. If it cannot be loaded, `problem` says what to install."""

    name: str
    version: str | None
    problem: str | None


@dataclass(frozen=True)
class CameraInfo:
    source: str  # what Camera opens
    name: str


@dataclass(frozen=True)
class Devices:
    cpu: CpuInfo
    libraries: list[LibraryInfo]
    cameras: list[CameraInfo]
