"""Small ONNX models for tests, and ONNX Runtime's answers to them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tercel

DEVICES = ["cpu", "reference"]


def value_info(name, array, *, free=()):
    shape = [None if axis in free else length for axis, length in enumerate(array.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def parse(text, *, opset=21, **weights):
    """A model from a graph, and any functions, in ONNX's own text form."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items())
    return model


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def load(model, **options):
    return tercel.load(model.SerializeToString(), **options)


def peer_outputs(model, inputs):
    """From ONNX Runtime's plain kernels, one operator at a time."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")  # or else int8 sums saturate without VNNI
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_agree(actual, expected):
    """Integers are equal, and floats within 1e-4 of the output's range (2e-3 for float16), taken from 0."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    finite = np.append(expected[np.isfinite(expected)], 0).astype(np.float64)
    tolerance = (2e-3 if expected.dtype == np.float16 else 1e-4) * max(np.ptp(finite), 0.01)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def check(model, *feeds):
    """Each device agrees with ONNX Runtime on each set of inputs."""
    loaded = [load(model, device=device) for device in DEVICES]
    for inputs in feeds:
        expected = peer_outputs(model, inputs)
        for candidate in loaded:
            for actual, wanted in zip(candidate.run(inputs).values(), expected, strict=True):
                assert_agree(actual, wanted)


def operators_of(model, **options):
    """What is left for a backend to run, but for reshapes, which cost nothing."""
    steps = load(model, device="reference", **options).plan()["steps"]
    return [name for step in steps if (name := step.kernel.removeprefix("reference ")) != "Reshape"]
