"""The standard networks as ONNX files with seeded random weights. They expect pictures in -1..1."""

from functools import lru_cache
from pathlib import Path

import onnx

from tools import written_whole
from tools.models.builder import Builder
from tools.models.networks import NETWORKS
from tools.models.pictures import synthetic_pictures
from tools.models.weights import RandomWeights

PRECISIONS = ("fp32", "int8")


def export(name: str, precision: str, folder: Path) -> Path:
    """Writes `folder/<name>_<precision>.onnx`, the same bytes each time, and returns its path."""
    if name not in NETWORKS or precision not in PRECISIONS:
        raise ValueError(f"no {name} in {precision}: choose from {', '.join(NETWORKS)} in {' or '.join(PRECISIONS)}")
    path = folder / f"{name}_{precision}.onnx"
    with written_whole(path) as draft:
        if precision == "fp32":
            onnx.save(_float_model(name), draft)
        else:
            # Imported here so that the demo can use the builder without ONNX Runtime.
            from tools.models.quantize import quantize

            side = NETWORKS[name].side
            quantize(_float_model(name), synthetic_pictures(16, side, side, seed=2), draft)
    return path


@lru_cache(maxsize=1)
def _float_model(name: str) -> onnx.ModelProto:
    network = NETWORKS[name]
    builder = Builder(synthetic_pictures(4, network.side, network.side, seed=1), RandomWeights(seed=0))
    return builder.finish(name, network.define(builder))
