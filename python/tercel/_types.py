"""The plain values of the interface, and the conversions that the native module asks for."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._errors import ArgumentTypeError, InvalidArgumentError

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


class Outputs(dict[str, "NDArray[Any]"]):
    """The results of a run by name, in the model's order. They can also be indexed by position."""

    __slots__ = ()

    if TYPE_CHECKING:

        def __getitem__(self, key: str | int) -> NDArray[Any]: ...

    def __missing__(self, key: Any) -> NDArray[Any]:
        if isinstance(key, str):
            raise KeyError(f"the model has no output {key!r}; it has {', '.join(map(repr, self))}")
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"there is no output {key}; the model has {len(self)}")
        return tuple(self.values())[operator.index(key)]


def as_array(value: Any, writable: bool, what: str) -> NDArray[Any]:
    """A NumPy view of an object that lacks the buffer protocol, such as a PyTorch tensor."""
    import numpy as np

    try:
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        # These may give a copy, where results would be lost.
        if not writable and (hasattr(value, "__array__") or hasattr(value, "__array_interface__")):
            return np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidArgumentError(f"{what} cannot be read from the CPU's memory: {error}") from error
    raise ArgumentTypeError(f"{what} is a {type(value).__name__}; give a NumPy array, or any object with DLPack")


def dtype_name(dtype: Any) -> str:
    import numpy as np

    try:
        return str(np.dtype(dtype).name)
    except TypeError as error:
        raise InvalidArgumentError(f"{dtype!r} is not an element type; give one such as 'uint8'") from error


def plain_shapes(shapes: Any) -> dict[str, list[int]]:
    """Shapes as lists of integers that fit 64 bits, with -1 for a free axis."""
    if shapes is None:
        return {}
    example = "such as {'data': (1, 3, 256, 344)}"
    if not isinstance(shapes, Mapping):
        raise ArgumentTypeError(f"shapes is a {type(shapes).__name__}; give a mapping {example}")
    try:
        plain = {name: [-1 if n is None else operator.index(n) for n in shape] for name, shape in shapes.items()}
    except TypeError as error:
        raise ArgumentTypeError(f"a shape is a sequence of integers and None, {example}; got {shapes!r}") from error
    if any(abs(length) >= 2**63 for shape in plain.values() for length in shape):
        raise InvalidArgumentError(f"the shapes {shapes!r} are too large for any memory")
    return plain
