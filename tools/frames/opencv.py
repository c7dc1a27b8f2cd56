"""Frames in cameras' formats, and the ways in which OpenCV turns them into a model's input."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
INTERPOLATIONS = {"bilinear": cv2.INTER_LINEAR, "area": cv2.INTER_AREA}
TO_RGB = {"bgr": cv2.COLOR_BGR2RGB, "nv12": cv2.COLOR_YUV2RGB_NV12, "bayer_rggb": cv2.COLOR_BayerRGGB2RGB}


def as_frame(bgr: Pixels, form: str) -> Pixels:
    """What a camera of that format would deliver."""
    if form == "bgr":
        return bgr
    height, width = bgr.shape[:2]
    if form == "nv12":
        planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
        return np.concatenate([planes[:height], planes[height:].reshape(2, -1).T.reshape(-1, width)])
    mosaic = bgr[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = bgr[::2, ::2, 2], bgr[1::2, 1::2, 0]
    return mosaic


def to_rgb(form: str, size: tuple[int, int], interpolation: str) -> Callable[[Pixels], Pixels]:
    """The fastest sequence that gives what converting and then resizing gives. It keeps its buffers."""
    how = INTERPOLATIONS[interpolation]
    kept: list[Any] = [None, None]

    def convert(frame: Pixels) -> Any:
        if form == "bgr":
            kept[0] = cv2.resize(frame, size, kept[0], interpolation=how)
            kept[1] = cv2.cvtColor(kept[0], TO_RGB[form], kept[1])
        else:
            kept[0] = cv2.cvtColor(frame, TO_RGB[form], kept[0])
            kept[1] = cv2.resize(kept[0], size, kept[1], interpolation=how)
        return kept[1]

    return convert


def planes_first(size: tuple[int, int], interpolation: str) -> Callable[[Pixels], Pixels]:
    """NV12 resized plane by plane, which is quicker, but leaves the input a quarter of its colour samples."""
    how = INTERPOLATIONS[interpolation]

    def convert(frame: Pixels) -> Any:
        height = len(frame) * 2 // 3
        luma = cv2.resize(frame[:height], size, interpolation=how)
        chroma = cv2.resize(frame[height:].reshape(height // 2, -1, 2), (size[0] // 2, size[1] // 2), interpolation=how)
        return cv2.cvtColorTwoPlane(luma, chroma, TO_RGB["nv12"])

    return convert


def read_reduced(path: str, whole: tuple[int, int], size: tuple[int, int]) -> Callable[[], Pixels]:
    """Decodes at the smallest size that is no smaller than the input."""
    flags = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
    shrinking = min(whole[0] / size[0], whole[1] / size[1])
    flag = next((flag for reduction, flag in flags.items() if reduction <= shrinking), cv2.IMREAD_COLOR)
    return lambda: np.asarray(cv2.imread(path, flag))
