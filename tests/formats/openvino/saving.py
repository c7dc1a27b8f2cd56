"""Builds small IR files with OpenVINO itself, and compares Tercel with it on them."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops

import tercel

# Without its low-precision transformations OpenVINO follows FakeQuantize in float. Its int8 sums saturate on AVX2.
EXACT = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": False, "INFERENCE_NUM_THREADS": 1}
CORE = ov.Core()


def expected_of(path, feed):
    return list(CORE.compile_model(path, "CPU", EXACT)(feed).values())


def assert_close(actual, expected, tolerance=None):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if tolerance is None:
        tolerance = 1e-5 * np.abs(expected).max(initial=0) if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=0, atol=tolerance)


class Builder:
    def __init__(self, folder):
        self.path = folder / "model.xml"
        self.parameters = []
        self.feed = {}
        self.random = np.random.default_rng(0)

    def noise(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def input(self, array, dtype="float32", shape=None):
        """A tuple is the shape of noise. `shape` is what the file says, if that is not the array's."""
        array = np.asarray(self.noise(*array) if isinstance(array, tuple) else array, dtype)
        name = f"x{len(self.feed)}"
        self.feed[name] = array
        self.parameters.append(ops.parameter(ov.PartialShape(shape or array.shape), array.dtype, name))
        self.parameters[-1].output(0).set_names({name})
        return self.parameters[-1]

    def save(self, outputs, **options):
        outputs = outputs.outputs() if isinstance(outputs, ov.Node) else outputs
        ov.save_model(ov.Model(outputs, self.parameters), self.path, **{"compress_to_fp16": False, **options})
        return self.path

    def check(self, outputs, tolerance=None, **options):
        answer = tercel.load(self.save(outputs, **options)).run(self.feed)
        for actual, expected in zip(answer.values(), expected_of(self.path, self.feed), strict=True):
            assert_close(actual, expected, tolerance)
