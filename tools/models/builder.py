"""Writes ONNX graphs in the form that PyTorch's exporter gives them, layer by layer.

Every value carries the activations of a few sample pictures. They give each layer its input shape, and let random
weights be scaled by what really flows through them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

OPSET = 17
IR_VERSION = 8
EPSILON = 1e-5


@dataclass(frozen=True)
class Value:
    name: str
    samples: Array  # float64, one row of the batch axis for each sample picture

    @property
    def channels(self) -> int:
        return int(self.samples.shape[1])


@dataclass(frozen=True)
class Layer:
    """A convolution or fully connected layer, as its source of weights sees it."""

    name: str
    norm: str | None  # the batch norm that is folded into it
    shape: tuple[int, ...]
    gain: float  # the deviation wanted of its output, where the weights are random


class Weights(Protocol):
    def __call__(self, layer: Layer, respond: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """Returns the weights, the bias, and `respond(weights)`: the layer's output on the samples, before the bias."""


def per_channel(vector: Array, like: Array) -> Array:
    """Reshapes a vector to broadcast along the channel axis of `like`."""
    return vector.reshape(-1, *[1] * (like.ndim - 2))


def windows(samples: Array, kernel: int, stride: int, padding: float = 0) -> Array:
    """NCHW to [batch, channels, height, width, kernel, kernel]."""
    border = (kernel // 2, kernel // 2)
    padded = np.pad(samples, ((0, 0), (0, 0), border, border), constant_values=padding)
    return sliding_window_view(padded, (kernel, kernel), axis=(2, 3))[:, :, ::stride, ::stride]


def window_attributes(kernel: int, stride: int) -> dict[str, list[int]]:
    return {"dilations": [1, 1], "kernel_shape": [kernel] * 2, "pads": [kernel // 2] * 4, "strides": [stride] * 2}


class Builder:
    def __init__(self, pictures: Array, weights: Weights) -> None:
        self.input = Value("input", pictures.astype(np.float64))
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []

    def finish(self, name: str, result: Value) -> onnx.ModelProto:
        """The model for a batch of one, from "input" to "output". `result` must be the last value made."""

        def describe(name: str, value: Value) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, *value.samples.shape[1:]))

        self._nodes[-1].output[0] = "output"
        inputs, outputs = [describe("input", self.input)], [describe("output", result)]
        graph = helper.make_graph(self._nodes, name, inputs, outputs, self._initializers)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, producer_name="tercel", opset_imports=opsets, ir_version=IR_VERSION)

    def convolution(
        self,
        x: Value,
        name: str,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
        norm: str | None = None,
        gain: float = 1,
    ) -> Value:
        def respond(weights: Array) -> Array:
            patches = windows(x.samples, kernel, stride)
            if depthwise:
                taps = np.ndindex(kernel, kernel)
                return np.asarray(sum(patches[..., i, j] * weights[:, :, None, i, j] for i, j in taps))
            return np.stack([np.tensordot(weights, patch, ((1, 2, 3), (0, 3, 4))) for patch in patches])

        group = x.channels if depthwise else 1
        layer = Layer(name, norm, (channels, x.channels // group, kernel, kernel), gain)
        return self._weighted("Conv", x, layer, respond, group=group, **window_attributes(kernel, stride))

    def linear(self, x: Value, name: str, channels: int) -> Value:
        layer = Layer(name, None, (channels, x.channels), 1)
        return self._weighted("Gemm", x, layer, lambda weights: x.samples @ weights.T, alpha=1.0, beta=1.0, transB=1)

    def batch_norm(self, x: Value, name: str) -> Value:
        """A batch norm that follows no convolution, which the exporter therefore leaves in the graph."""
        layer = Layer(name, None, (x.channels,), 1)
        scale, bias, response = self._weights(layer, lambda scale: x.samples * per_channel(scale, x.samples))
        # Statistics other than 0 and 1, so that a runtime which overlooks them gets another answer.
        mean = np.linspace(-0.5, 0.5, x.channels)
        variance = np.linspace(0.5, 2, x.channels)
        parameters = self._parameters(
            name,
            weight=scale * np.sqrt(variance + EPSILON),
            bias=bias + mean * scale,
            running_mean=mean,
            running_var=variance,
        )
        samples = response + per_channel(bias, response)
        return self._node("BatchNormalization", [x.name, *parameters], samples, epsilon=EPSILON, momentum=0.9)

    def instance_norm(self, x: Value) -> Value:
        """Without learned parameters, as is PyTorch's default."""
        centred = x.samples - x.samples.mean((2, 3), keepdims=True)
        samples = centred / np.sqrt(centred.var((2, 3), keepdims=True) + EPSILON)
        scale, bias = (self._constant(np.full(x.channels, value, np.float32)) for value in (1, 0))
        return self._node("InstanceNormalization", [x.name, scale, bias], samples, epsilon=EPSILON)

    def relu(self, x: Value) -> Value:
        return self._node("Relu", [x.name], np.maximum(x.samples, 0))

    def relu6(self, x: Value) -> Value:
        low, high = (self._constant(np.array(bound, np.float32)) for bound in (0, 6))
        return self._node("Clip", [x.name, low, high], np.clip(x.samples, 0, 6))

    def prelu(self, x: Value, name: str) -> Value:
        slope = per_channel(np.linspace(0.1, 0.4, x.channels), x.samples)
        samples = np.maximum(x.samples, x.samples * slope)
        return self._node("PRelu", [x.name, *self._parameters(name, weight=slope)], samples)

    def sigmoid(self, x: Value) -> Value:
        return self._node("Sigmoid", [x.name], 1 / (1 + np.exp(-x.samples)))

    def silu(self, x: Value) -> Value:
        return self.multiply(x, self.sigmoid(x))

    def hard_sigmoid(self, x: Value) -> Value:
        return self._node("HardSigmoid", [x.name], np.clip(x.samples / 6 + 0.5, 0, 1), alpha=1 / 6)

    def hard_swish(self, x: Value) -> Value:
        return self._node("HardSwish", [x.name], x.samples * np.clip(x.samples / 6 + 0.5, 0, 1))

    def add(self, a: Value, b: Value) -> Value:
        return self._node("Add", [a.name, b.name], a.samples + b.samples)

    def multiply(self, a: Value, b: Value) -> Value:
        return self._node("Mul", [a.name, b.name], a.samples * b.samples)

    def max_pool(self, x: Value, kernel: int, stride: int) -> Value:
        samples = windows(x.samples, kernel, stride, -np.inf).max((4, 5))
        return self._node("MaxPool", [x.name], samples, ceil_mode=0, **window_attributes(kernel, stride))

    def global_average_pool(self, x: Value) -> Value:
        return self._node("GlobalAveragePool", [x.name], x.samples.mean((2, 3), keepdims=True))

    def flatten(self, x: Value) -> Value:
        return self._node("Flatten", [x.name], x.samples.reshape(len(x.samples), -1), axis=1)

    def concatenate(self, parts: Sequence[Value], axis: int = 1) -> Value:
        samples = np.concatenate([part.samples for part in parts], axis=axis)
        return self._node("Concat", [part.name for part in parts], samples, axis=axis)

    def halves(self, x: Value) -> list[Value]:
        first, second = np.split(x.samples, 2, axis=1)
        value = self._node("Split", [x.name], first, axis=1)
        self._nodes[-1].output.append(f"{value.name}_second")
        return [value, Value(f"{value.name}_second", second)]

    def reshape(self, x: Value, *shape: int) -> Value:
        """`shape` leaves the batch axis out."""
        lengths = self._constant(np.array([1, *shape], np.int64))
        return self._node("Reshape", [x.name, lengths], x.samples.reshape(len(x.samples), *shape))

    def transpose(self, x: Value, *order: int) -> Value:
        return self._node("Transpose", [x.name], x.samples.transpose(order), perm=order)

    def double(self, x: Value) -> Value:
        inputs = [x.name, "", self._constant(np.array([1, 1, 2, 2], np.float32))]
        rule = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self._node("Resize", inputs, x.samples.repeat(2, 2).repeat(2, 3), **rule)

    def patches(self, x: Value, name: str, channels: int, side: int) -> Value:
        def respond(weights: Array) -> Array:
            squares = sliding_window_view(x.samples, (side, side), axis=(2, 3))[:, :, ::side, ::side]
            return np.stack([np.tensordot(weights, square, ((1, 2, 3), (0, 3, 4))) for square in squares])

        layer = Layer(name, None, (channels, x.channels, side, side), 1)
        return self._weighted("Conv", x, layer, respond, kernel_shape=[side] * 2, strides=[side] * 2)

    def learned(self, name: str, values: Array) -> Value:
        """A parameter that is the same for each picture."""
        samples = np.broadcast_to(values, (len(self.input.samples), *values.shape))
        return Value(self._parameters(name, weight=values[None])[0], samples)

    def token_linear(self, x: Value, name: str, channels: int, gain: float = 1) -> Value:
        """Along the last axis."""
        layer = Layer(name, None, (channels, x.samples.shape[-1]), gain)
        weights, bias, response = self._weights(layer, lambda weights: weights @ x.samples.swapaxes(1, 2))
        matrix, shift = self._parameters(name, weight=weights.T, bias=bias)
        product = self._node("MatMul", [x.name, matrix], response.swapaxes(1, 2))
        return self._node("Add", [shift, product.name], product.samples + bias)

    def matmul(self, a: Value, b: Value) -> Value:
        return self._node("MatMul", [a.name, b.name], a.samples @ b.samples)

    def scale(self, x: Value, factor: float) -> Value:
        return self._node("Mul", [x.name, self._constant(np.array(factor, np.float32))], x.samples * factor)

    def softmax(self, x: Value) -> Value:
        powers = np.exp(x.samples - x.samples.max(-1, keepdims=True))
        return self._node("Softmax", [x.name], powers / powers.sum(-1, keepdims=True), axis=-1)

    def layer_norm(self, x: Value, name: str) -> Value:
        gain, shift = (np.linspace(low, high, x.samples.shape[-1]) for low, high in ((0.8, 1.2), (-0.1, 0.1)))
        centred = x.samples - x.samples.mean(-1, keepdims=True)
        samples = centred / np.sqrt(centred.var(-1, keepdims=True) + EPSILON) * gain + shift
        inputs = [x.name, *self._parameters(name, weight=gain, bias=shift)]
        return self._node("LayerNormalization", inputs, samples, axis=-1, epsilon=EPSILON)

    def gelu(self, x: Value) -> Value:
        root, one = (self._constant(np.array(number, np.float32)) for number in (math.sqrt(2), 1))
        scaled = self._node("Div", [x.name, root], x.samples / math.sqrt(2))
        grid = np.linspace(-6, 6, 12001)  # NumPy has no error function.
        erf = self._node("Erf", [scaled.name], np.interp(scaled.samples, grid, [math.erf(point) for point in grid]))
        return self.scale(self.multiply(x, self._node("Add", [erf.name, one], erf.samples + 1)), 0.5)

    def first_token(self, x: Value) -> Value:
        return self._node("Gather", [x.name, self._constant(np.array(0, np.int64))], x.samples[:, 0], axis=1)

    def resize(self, x: Value, size: int) -> Value:
        """Bilinear with aligned corners, from one square to another."""
        side = x.samples.shape[-1]
        blend = np.maximum(1 - np.abs(np.linspace(0, side - 1, size)[:, None] - np.arange(side)), 0)
        inputs = [x.name, "", "", self._constant(np.array([1, x.channels, size, size], np.int64))]
        samples = blend @ x.samples @ blend.T
        return self._node("Resize", inputs, samples, mode="linear", coordinate_transformation_mode="align_corners")

    def _weighted(
        self, operator: str, x: Value, layer: Layer, respond: Callable[[Array], Array], **attributes: Any
    ) -> Value:
        weights, bias, response = self._weights(layer, respond)
        inputs = [x.name, *self._parameters(layer.name, weight=weights, bias=bias)]
        return self._node(operator, inputs, response + per_channel(bias, response), **attributes)

    def _parameters(self, layer: str, **arrays: Array) -> list[str]:
        tensors = [numpy_helper.from_array(array.astype(np.float32), f"{layer}.{key}") for key, array in arrays.items()]
        self._initializers += tensors
        return [tensor.name for tensor in tensors]

    def _constant(self, array: Array) -> str:
        return self._node("Constant", [], array, value=numpy_helper.from_array(array)).name

    def _node(self, operator: str, inputs: Sequence[str], samples: Array, **attributes: Any) -> Value:
        name = f"/{operator}_{len(self._nodes)}"
        output = f"{name}_output_0"
        self._nodes.append(helper.make_node(operator, inputs, [output], name, **attributes))
        return Value(output, samples)
