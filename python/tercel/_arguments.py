"""Turns what callers give into the few plain forms that the native module reads."""

import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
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


def _floats(name: str, given: Any, form: str) -> NDArray[np.float32]:
    try:
        return np.require(given, np.float32, ["C", "A"])
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"{name} is {given!r}; give {form}") from error


def plain_box(box: Any) -> list[float]:
    corners = _floats("the box", box, "x0, y0, x1 and y1")
    if corners.shape != (4,):
        raise InvalidArgumentError(f"the box is {box!r}; give x0, y0, x1 and y1")
    return [float(corner) for corner in corners]


def plain_points(points: Any) -> list[list[float]]:
    """Rows of x, y and a score, from rows that may lack the score, or from one list of x and y in turns."""
    form = "a list of (x, y) or of Keypoint"
    rows = _floats("landmarks", points, form)
    if rows.ndim == 1 and rows.size % 2 == 0:
        rows = rows.reshape(-1, 2)
    if rows.ndim != 2 or rows.shape[1] not in (2, 3):
        raise InvalidArgumentError(f"landmarks is {points!r}; give {form}")
    return [[*row, 1.0][:3] for row in rows.tolist()]


def plain_embedding(embedding: Any) -> NDArray[np.float32]:
    return _floats("the embedding", embedding, "an array of numbers").reshape(-1)


def task_options(
    decoder: str | None = None,
    preprocess: Any = None,
    labels: Any = None,
    label_offset: int | None = None,
    threshold: float | None = None,
    iou: float | None = None,
    classes: Iterable[int | str] | int | str | None = None,
    max_results: int | None = None,
    *,
    max_results_per_class: int | None = None,
    anchors: Iterable[Any] | None = None,
    priors: Any = None,
    box_scales: Sequence[float] | None = None,
) -> dict[str, Any]:
    """The options of a task by name, with `classes` parted into ids and labels."""
    options = dict(locals())
    wanted = [] if classes is None else [classes] if isinstance(classes, str | numbers.Integral | int) else [*classes]
    if classes is not None and not wanted:
        raise InvalidArgumentError("classes is empty, so nothing could be found; give None for all of them")
    return options | {
        "decoder": "" if decoder is None else decoder,
        "classes": [entry for entry in wanted if not isinstance(entry, str)],
        "class_labels": [entry for entry in wanted if isinstance(entry, str)],
        "anchors": [] if anchors is None else [_floats("anchors", row, "numbers").ravel().tolist() for row in anchors],
        "priors": [] if priors is None else _floats("priors", priors, "an array of [boxes, 4]").tolist(),
    }
