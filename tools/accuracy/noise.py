"""The noise in a model's outputs, from Tercel's quantizer and from ONNX Runtime's."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quant_pre_process, quantize_static

Array = NDArray[Any]
Runner = Callable[[Array], Sequence[Array]]


class _Feeds(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, arrays: Iterable[Array]) -> None:
        self._feeds = ({name: array.astype("f")} for array in arrays)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def runner(model: onnx.ModelProto) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda array: session.run(None, {model.graph.input[0].name: array.astype("f")})


def peer_quantized(model: onnx.ModelProto, calibration: Iterable[Array], per_channel: bool) -> onnx.ModelProto:
    """By quantize_static, after the preprocessing that its manual asks for."""
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        plain, folded, quantized = (Path(folder) / f"{name}.onnx" for name in "abc")
        onnx.save(model, plain)
        quant_pre_process(plain, folded, skip_symbolic_shape=True)
        feeds = _Feeds(model.graph.input[0].name, calibration)
        quantize_static(folded, quantized, feeds, per_channel=per_channel, activation_type=QuantType.QUInt8)
        return onnx.load(quantized)


def snr(exact: Runner, noisy: Runner, tests: Iterable[Array]) -> list[float]:
    """For each output, in dB."""
    sums = np.zeros(1)
    for array in tests:
        pairs = zip(exact(array), noisy(array), strict=True)
        sums = sums + [[np.square(a, dtype="d").sum(), np.square(a.astype("d") - b).sum()] for a, b in pairs]
    return [*(10 * np.log10(sums[:, 0] / np.maximum(sums[:, 1], 1e-30)))]
