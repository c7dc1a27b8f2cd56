"""The plain values of the interface."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ._errors import InvalidArgumentError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Quantization:
    """real = (stored - zero_point) * scale. With an `axis`, both are tuples, with an entry for each index along it."""

    scale: float | tuple[float, ...]
    zero_point: int | tuple[int, ...]
    axis: int | None = None


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. None in `shape` is a free axis. `layout` is "NHWC" or "NCHW" where the model shows it."""

    name: str
    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]
    layout: str | None
    quantization: Quantization | None
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Node:
    """One operator of a graph, with the names of its tensors. `reason` says why it is not supported."""

    name: str
    type: str
    inputs: list[str]
    outputs: list[str]
    supported: bool
    reason: str


@dataclass(frozen=True)
class Step:
    """One step of a plan: a kernel, with whatever was fused into it."""

    kernel: str
    name: str
    macs: int
    bytes: int
    tiles: int
    integer: bool
    seconds: float  # set by Model.profile
    device: str = ""  # where it runs, if the model has an accelerator: its name, or "cpu"
    reason: str = ""  # why the accelerator does not take it


class Box(NamedTuple):
    """A rectangle. A picture's top left corner is (0, 0), and its bottom right corner is (width, height)."""

    x0: float
    y0: float
    x1: float
    y1: float


class Class(NamedTuple):
    """One answer of a Classifier. `id` is the position in the model's output, and `score` is from 0 to 1."""

    id: int
    label: str
    score: float


class Keypoint(NamedTuple):
    """A point in the picture's pixels. One that was not found has the score 0."""

    x: float
    y: float
    score: float = 1.0


class Detection(NamedTuple):
    """One answer of a Detector. A face's keypoints are its eyes, its nose and the corners of its mouth."""

    id: int
    label: str
    score: float
    box: Box
    keypoints: Sequence[Keypoint] = ()


class Pose(NamedTuple):
    """One person, with COCO's 17 keypoints.

    They are the nose, then the left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle.
    """

    score: float
    box: Box
    keypoints: Sequence[Keypoint]


class Segment(NamedTuple):
    """The pixels of one class, which are `share` of the mask."""

    id: int
    label: str
    share: float
    box: Box


class Segmentation(NamedTuple):
    """`mask` has the class of each pixel inside `box`, which the model saw. `segments` has the largest first."""

    mask: NDArray[Any]
    box: Box
    segments: Sequence[Segment]


@dataclass(frozen=True)
class Preprocess:
    """How a picture becomes a model's input: (pixel - mean) / std, where pixels are 0..255.

    `color` is "rgb" or "bgr", and `mean` and `std` are one number, or three in that order. `resize` is "stretch",
    "crop" or "letterbox", which fills with the pixel value `pad`. `size` is (width, height), for free input axes.
    `interpolation` is "antialias", "bilinear" or "area", and `align` is "center" or "top_left". Without them, the
    model and its family decide, and else the first of each is used.
    """

    color: str = "rgb"
    mean: float | Sequence[float] = 0.0
    std: float | Sequence[float] = 1.0
    resize: str = "stretch"
    pad: float = 0.0
    size: int | Sequence[int] | None = None
    interpolation: str | None = None
    align: str | None = None

    def __post_init__(self) -> None:
        from ._native import _check_preprocess

        object.__setattr__(self, "mean", _repeated("mean", self.mean, 3, float))
        object.__setattr__(self, "std", _repeated("std", self.std, 3, float))
        object.__setattr__(self, "pad", _repeated("pad", self.pad, 1, float)[0])
        if self.size is not None:
            size = _repeated("size", self.size, 2, operator.index)
            if not all(0 < length < 2**31 for length in size):
                raise InvalidArgumentError(f"size is {self.size!r}; give a positive width and height")
            object.__setattr__(self, "size", size)
        _check_preprocess(self)


def _repeated(name: str, given: Any, count: int, convert: Callable[[Any], float]) -> tuple[float, ...]:
    """`count` numbers, from so many or from one."""
    advice = f"{name} is {given!r}; give one number" + (f", or {count}" if count > 1 else "")
    try:
        numbers = tuple(map(convert, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(advice) from error
    if len(numbers) not in (1, count):
        raise InvalidArgumentError(advice)
    return numbers * (count // len(numbers))


class Outputs(dict[str, "NDArray[Any]"]):
    """The results of a run by name, in the model's order. They can also be indexed by position or alias."""

    __slots__ = ("_aliases",)

    if TYPE_CHECKING:

        def __getitem__(self, key: str | int) -> NDArray[Any]: ...

    def __missing__(self, key: str | int) -> NDArray[Any]:
        if not isinstance(key, str):
            try:
                return [*self.values()][key]
            except IndexError:
                raise IndexError(f"there is no output {key}; the model has {len(self)}") from None
        if name := getattr(self, "_aliases", {}).get(key):
            return self[name]
        raise KeyError(f"the model has no output {key!r}; it has {', '.join(map(repr, self))}")
