"""A float model to QDQ form, by ONNX Runtime's quantizer."""

import logging
from pathlib import Path

import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from tools.models.builder import Array


class _Pictures(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, pictures: Array) -> None:
        self._feeds = ({"input": picture[None]} for picture in pictures)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def quantize(model: onnx.ModelProto, pictures: Array, path: Path) -> None:
    # The quantizer warns that the graph was not preprocessed, but its batch norms are folded already.
    logging.disable(logging.WARNING)
    try:
        quantize_static(
            onnx.shape_inference.infer_shapes(model),  # A copy: the quantizer edits its argument.
            path,
            _Pictures(pictures),
            quant_format=QuantFormat.QDQ,
            per_channel=True,
            weight_type=QuantType.QInt8,
            # On x86, ONNX Runtime leaves some layers in float if activations are signed, which would flatter Tercel.
            activation_type=QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)
