"""Small ONNX models for the runtime's tests, and ONNX Runtime's answers for them."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper


def node(kind, inputs, outputs, **attributes):
    """Names are separated by spaces, and _ is an input that is left out."""
    return helper.make_node(kind, [name.strip("_") for name in inputs.split()], outputs.split(), **attributes)


def model(nodes, inputs, outputs, **constants):
    """The bytes of a model. An input is a float32 shape, or a tuple of a type and a shape; a string is a free axis."""

    def declare(name, form):
        dtype, shape = form if isinstance(form, tuple) else (np.float32, form)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        nodes,
        "tiny",
        [declare(name, form) for name, form in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("vendor", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def convolution(shape=(1, 3, 4, 6), channels=5):
    """x -> Conv 3x3 -> c -> Relu -> y"""
    nodes = [node("Conv", "x w", "c", pads=[1, 1, 1, 1], name="conv"), node("Relu", "c", "y")]
    return model(nodes, {"x": list(shape)}, "y", w=noise(channels, shape[1], 3, 3, seed=1))


def peer(source, **inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def assert_same(outputs, expected):
    for ours, theirs in zip(outputs.values(), expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
