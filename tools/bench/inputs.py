"""The input that every runtime is given."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tools.bench.description import Array, Description, Tensors

Shape = tuple[int, ...]

FREE_AXIS_LENGTH = 320  # a multiple of the largest stride in common detectors


def make_inputs(model: Description, picture: Path | None = None, shapes: Mapping[str, Shape] | None = None) -> Tensors:
    """`picture` for each image-shaped input, and seeded noise for the rest.

    Floats lie in -1..1 and 8-bit integers span their type, whatever the model was trained on: the answers are only
    compared with one another. A free axis that `shapes` does not set is 1 if it is the first, else 320.
    """
    random = np.random.default_rng(0)
    tensors = {}
    for tensor in model.inputs:
        default = tuple(length or (FREE_AXIS_LENGTH if axis else 1) for axis, length in enumerate(tensor.shape))
        shape = (shapes or {}).get(tensor.name, default)
        pixels = _pixels(picture, shape) if picture else None
        values = random.integers(0, 256, shape) if pixels is None else pixels
        tensors[tensor.name] = np.array(_convert(values, tensor.dtype), tensor.dtype, order="C")
    return tensors


def _pixels(picture: Path, shape: Shape) -> Array | None:
    """The picture in the shape's layout, NHWC or NCHW, or None if the shape is neither."""
    if len(shape) != 4:
        return None
    channels_last = shape[3] in (1, 3)
    height, width, channels = shape[1:] if channels_last else (*shape[2:], shape[1])
    if channels not in (1, 3):
        return None
    with Image.open(picture) as image:
        resized = image.convert("RGB" if channels == 3 else "L").resize((width, height))
    pixels = np.asarray(resized, np.int64).reshape(height, width, channels)
    return np.broadcast_to(pixels if channels_last else pixels.transpose(2, 0, 1), shape)


def _convert(values: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind not in "iub":
        return values / 127.5 - 1
    if dtype.kind != "b" and dtype.itemsize == 1:
        return values + int(np.iinfo(dtype).min)
    return values // 128  # Wider integers are mostly indices, for which 0 and 1 are the safest values.
