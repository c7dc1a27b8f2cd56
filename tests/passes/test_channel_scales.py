"""ONNX's QuantizeLinear with a scale for each channel of an activation."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import tercel


@pytest.mark.parametrize("zeros", [np.uint8([0] * 4), np.int8([0] * 4), np.uint8([0, 90, 128, 255])])
@pytest.mark.parametrize("multiplier", [1, 2])
def test_a_depthwise_convolution_behind_it_runs_on_integers(zeros, multiplier):
    random = np.random.default_rng(0)
    constants = {
        "scales": np.float32([0.01, 0.02, 0.005, 0.03]),
        "zeros": zeros,
        "stored": random.integers(-127, 128, (4 * multiplier, 1, 3, 3)).astype(np.int8),
        "step": np.float32(0.01),
    }
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scales", "zeros"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scales", "zeros"], ["rounded"]),
        helper.make_node("DequantizeLinear", ["stored", "step"], ["weights"]),
        helper.make_node("Conv", ["rounded", "weights"], ["y"], group=4, auto_pad="SAME_UPPER", strides=[1, 2]),
    ]
    x = random.normal(size=(2, 4, 7, 8)).astype(np.float32)
    ports = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in [("x", x.shape), ("y", None)]
    ]
    graph = helper.make_graph(
        nodes, "", *ports, [numpy_helper.from_array(np.asarray(v), k) for k, v in constants.items()]
    )
    file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()
    model = tercel.load(file)
    assert [step.integer for step in model.plan()["steps"] if step.macs] == [True]
    np.testing.assert_allclose(model.run(x)[0], onnxruntime.InferenceSession(file).run(None, {"x": x})[0], atol=1e-4)
