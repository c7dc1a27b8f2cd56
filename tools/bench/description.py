"""What a model file takes and gives, read without Tercel so that it can be used to judge Tercel."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]  # by name, in the model's order


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple[int | None, ...]  # None is a free axis
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Output:
    name: str
    step: float | None = None  # the scale, for a float output that comes straight from a quantized value


@dataclass(frozen=True)
class Description:
    path: Path
    inputs: list[Input]
    outputs: list[Output]
    quantized: bool
    # The outputs of a detection operator, in its order: four for TFLite's, one for OpenVINO's.
    detections: tuple[str, ...] = ()
    precision: str = "fp32"  # what Tercel and OpenVINO are asked to multiply floats in

    @property
    def output_names(self) -> list[str]:
        return [output.name for output in self.outputs]


def describe(path: Path) -> Description:
    if path.suffix not in READERS:
        raise ValueError(f"{path} is not a model for the peers: expected {', '.join(READERS)}")
    return READERS[path.suffix](path)


def _describe_onnx(path: Path) -> Description:
    import onnx

    graph = onnx.load(path).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    inputs = [
        Input(
            value.name,
            tuple(axis.dim_value if axis.dim_value > 0 else None for axis in value.type.tensor_type.shape.dim),
            np.dtype(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)),
        )
        for value in graph.input
        if value.name not in constants
    ]
    scales = {
        node.output[0]: constants[node.input[1]]
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.input[1] in constants
    }
    outputs = [
        Output(
            value.name, float(onnx.numpy_helper.to_array(scales[value.name]).max()) if value.name in scales else None
        )
        for value in graph.output
    ]
    quantized = any(
        node.op_type.startswith(("Quantize", "Dequantize", "DynamicQuantize", "QLinear")) for node in graph.node
    )
    return Description(path, inputs, outputs, quantized)


def _describe_tflite(path: Path) -> Description:
    from ai_edge_litert import schema_py_generated as schema

    data = path.read_bytes()
    if not schema.Model.ModelBufferHasIdentifier(data, 0):
        raise ValueError(f"{path} is not a TFLite file")
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = model.subgraphs[0]
    type_names = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}

    def scale(tensor: Any) -> float | None:
        scales = tensor.quantization.scale if tensor.quantization else None
        return None if scales is None or len(scales) == 0 else float(max(scales))

    def describe_input(tensor: Any) -> Input:
        # The stored shape is used even where the signature frees an axis: it is the size that the author tried.
        shape = () if tensor.shape is None else tuple(map(int, tensor.shape))
        return Input(tensor.name.decode(), shape, np.dtype(type_names[tensor.type]))

    steps = {
        operator.outputs[0]: scale(graph.tensors[operator.inputs[0]])
        for operator in graph.operators or []
        if model.operatorCodes[operator.opcodeIndex].deprecatedBuiltinCode == schema.BuiltinOperator.DEQUANTIZE
    }
    detections = tuple(
        graph.tensors[index].name.decode()
        for operator in graph.operators or []
        if model.operatorCodes[operator.opcodeIndex].customCode == b"TFLite_Detection_PostProcess"
        for index in operator.outputs
    )
    return Description(
        path,
        [describe_input(graph.tensors[index]) for index in graph.inputs],
        [Output(graph.tensors[index].name.decode(), steps.get(index)) for index in graph.outputs],
        quantized=any(scale(tensor) for tensor in graph.tensors),
        detections=detections,
    )


def _describe_openvino(path: Path) -> Description:
    import openvino

    model = openvino.Core().read_model(path)
    inputs = [
        Input(
            port.any_name,
            tuple(axis.get_length() if axis.is_static else None for axis in port.partial_shape),
            np.dtype(port.element_type.to_dtype()),
        )
        for port in model.inputs
    ]
    operators = {operator.get_type_name() for operator in model.get_ops()}
    outputs = [Output(port.any_name) for port in model.outputs]
    detections = tuple(
        port.any_name
        for port in model.outputs
        if port.node.input_value(0).get_node().get_type_name() == "DetectionOutput"
    )
    return Description(path, inputs, outputs, "FakeQuantize" in operators, detections)


READERS: dict[str, Callable[[Path], Description]] = {
    ".onnx": _describe_onnx,
    ".tflite": _describe_tflite,
    ".xml": _describe_openvino,
}
