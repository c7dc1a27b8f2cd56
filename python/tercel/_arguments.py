"""Turns what callers give into the few plain forms that the native module reads."""

import numbers
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentTypeError, InvalidArgumentError


def as_array(value: Any, writable: bool, what: str) -> NDArray[Any]:
    """A NumPy view of an object that lacks the buffer protocol, such as a PyTorch tensor."""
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
    try:
        return str(np.dtype(dtype).name)
    except TypeError as error:
        raise InvalidArgumentError(f"{dtype!r} is not an element type; give one such as 'uint8'") from error


def plain_shapes(shapes: Any) -> dict[str, list[int]]:
    """Shapes as lists of integers that fit 64 bits, with -1 for a free axis."""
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


def dense_array(values: Any) -> NDArray[Any]:
    """Python's own floats become float32, which is what models compute in."""
    try:
        array = np.asarray(values, order="C")
    except ValueError as error:
        raise InvalidArgumentError(f"{values!r} is not an array: {error}") from error
    return array.astype(np.float32) if array.dtype == np.float64 and not hasattr(values, "dtype") else array


def plain_attribute(name: str, value: Any) -> Any:
    """An int, float or str, a list of one of those, or an array."""
    if isinstance(value, np.ndarray) and name == "value":
        return value
    is_list = isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim > 0)
    items = list(value) if is_list else [value]
    for kind, convert in ((numbers.Integral, int), (numbers.Real, float), (str, str)):
        if all(isinstance(item, kind) for item in items):
            return [convert(item) for item in items] if is_list else convert(value)
    raise ArgumentTypeError(f"the attribute {name!r} is {value!r}; give a number, a string, or a list of either")
