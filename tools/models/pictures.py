"""Seeded stand-ins for photographs, for scaling random weights and for calibration."""

import numpy as np

from tools.models.builder import Array


def synthetic_pictures(count: int, height: int, width: int, seed: int) -> Array:
    """Float32 NCHW pictures in -1..1, made of overlapping discs of all sizes.

    Like photographs, and unlike white noise, they have edges, flat areas and colours of their own, so they still
    differ from one another after global pooling.
    """
    random = np.random.default_rng(seed)
    rows, columns = np.ogrid[:height, :width]
    pictures = np.zeros((count, 3, height, width))
    for picture in pictures:
        tint, contrast = random.normal(0, 0.15, (3, 1)), random.uniform(0.3, 0.5)
        for rank in range(1, 200):
            row, column = random.uniform(0, (height, width))
            disc = (rows - row) ** 2 + (columns - column) ** 2 < height * width / (rank * rank / 4 + rank)
            picture[:, disc] = tint + contrast * (random.normal() + random.normal(0, 0.4, (3, 1)))
        picture += random.normal(0, 0.05, picture.shape)
    return np.clip(pictures, -1, 1).astype(np.float32)
