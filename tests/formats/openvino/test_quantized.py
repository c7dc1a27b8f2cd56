"""FakeQuantize, and the integers that Convert, Subtract and Multiply scale: their results, and where they run."""

import numpy as np
import openvino.opset13 as ops
import pytest
from formats.openvino.saving import Builder, expected_of

import tercel

each = pytest.mark.parametrize
f32 = np.float32
CHANNELS = 8
STEP = 0.05


@pytest.fixture
def b(tmp_path):
    return Builder(tmp_path)


def along_channels(numbers):
    return f32(numbers).reshape(1, -1, 1, 1)


def rounded(x, step=STEP, zero=128):
    step, zero = np.broadcast_arrays(along_channels(step), along_channels(zero))
    low, high = -zero * step, (255 - zero) * step
    return ops.fake_quantize(x, low, high, low, high, 256)


def weights(b, style, *shape):
    """As the three generations of OpenVINO's tools write them. Depthwise ones have five axes."""
    limit = b.random.uniform(0.2, 0.4, (shape[0], *[1] * (len(shape) - 1))).astype(f32)
    if style == "float":
        limit[1] = 0  # a channel that training has switched off
        return ops.fake_quantize(b.noise(*shape) * limit / 2, -limit, limit, -limit, limit, 255)
    stored = ops.convert(ops.constant(b.random.integers(0, 255, shape).astype(np.uint8)), f32)
    if style == "levels":
        return ops.fake_quantize(stored, f32(0), f32(254), -limit, limit, 255)
    return ops.multiply(ops.subtract(stored, ops.convert(ops.constant(np.uint8(120)), f32)), limit / 127)


def convolution(b, x, style="scaled", *, depthwise=False, channels=CHANNELS):
    window = {"strides": [1, 1], "pads_begin": [1, 1], "pads_end": [1, 0], "dilations": [1, 1]}
    if depthwise:
        y = ops.group_convolution(x, weights(b, style, CHANNELS, 1, 1, 3, 3), **window)
    else:
        y = ops.convolution(x, weights(b, style, CHANNELS, channels, 3, 3), **window)
    return ops.add(y, b.noise(1, CHANNELS, 1, 1))


def check_on_integers(b, output):
    """`output` is rounded to STEP. A rounding that falls the other way before it may move a few of its numbers."""
    path = b.save(output)
    model = tercel.load(path)
    steps = np.abs(model.run(b.feed)[0] - expected_of(path, b.feed)[0]) / STEP
    assert steps.max() < 1.01
    assert np.mean(steps > 0.01) < 0.02
    products = [step for step in model.plan()["steps"] if step.macs]
    assert products
    assert all(step.integer for step in products), products


@each("style", ["float", "levels", "scaled"])
@each("zero", [128, 0, 77])
def test_a_convolution(b, style, zero):
    x = rounded(b.input((1, CHANNELS, 9, 11)), 0.02, zero)
    check_on_integers(b, rounded(ops.relu(convolution(b, x, style))))


@each("before", [ops.relu, lambda x: ops.clamp(x, 0, 6), lambda x: ops.clamp(x, 0, 2), ops.hswish])
@each("zeros", [0, 128, np.arange(CHANNELS) * 9])
def test_scales_for_each_channel_before_a_depthwise_convolution(b, before, zeros):
    x = before(convolution(b, rounded(b.input((1, CHANNELS, 9, 11)))))
    x = rounded(x, np.linspace(0.005, 0.02, CHANNELS), zeros)
    check_on_integers(b, rounded(convolution(b, x, depthwise=True)))


def test_a_convolution_of_parts_with_different_scales(b):
    parts = [rounded(b.input((1, channels, 9, 11)), step) for channels, step in [(5, 0.01), (2, 0.04), (3, 0.002)]]
    check_on_integers(b, rounded(convolution(b, ops.concat(parts, 1), channels=10)))


def test_integers_pass_through_layers_that_keep_the_grid(b):
    x = ops.relu(rounded(b.input((1, CHANNELS, 5, 6))))
    x = ops.interpolate(x, f32([2, 2]), "nearest", "scales", axes=np.array([2, 3]))
    x = ops.pad(x, [0, 0, 1, 0], [0, 0, 0, 2], "constant", f32(0))
    check_on_integers(b, rounded(convolution(b, x)))


@each("dtype", [np.uint8, np.int8])
def test_rounding_and_scaling_as_converted_from_onnx(b, dtype):
    low, high = f32(np.iinfo(dtype).min), f32(np.iinfo(dtype).max)
    zero, step = low + 100, f32(0.02)
    x = ops.fake_quantize(b.input((1, CHANNELS, 9, 11)), (low - zero) * step, (high - zero) * step, low, high, 256)
    x = ops.multiply(ops.subtract(ops.convert(ops.convert(x, dtype), f32), zero), step)
    check_on_integers(b, rounded(convolution(b, x)))


SPREAD = along_channels(np.linspace(1, 2, CHANNELS))


@each(
    ("ranges", "levels"),
    [
        ((-1, 1, -1, 1), 256),  # zero is half way between two levels
        ((0.5, 2, 0.5, 2), 256),
        ((0, 2, 0, 7), 256),
        ((-1, 1.5, 0, 5.1), 256),
        ((-SPREAD, SPREAD, 0, 5.1), 256),
        ((0, 2, 0, SPREAD), 256),
        ((-1, 1, -1, 1), 255),
        ((0, 1.5, 0, 1.5), 16),
        ((-2, 2, -2, 2), 4096),
        ((0, 2, 3, -1), 256),
    ],
)
def test_any_ranges(b, ranges, levels):
    x = b.input((1, CHANNELS, 3, 4))
    b.check(ops.fake_quantize(x, *np.broadcast_arrays(*map(along_channels, ranges)), levels), tolerance=1e-5)


def test_an_empty_range_is_a_threshold(b):
    """As in binary networks. The expected values are the specification's: OpenVINO's CPU gives NaN here."""
    path = b.save(ops.fake_quantize(b.input([0.2, 0.25, 0.3]), *f32([0.25, 0.25, -1, 1]), 2))
    assert tercel.load(path).run(b.feed)[0].tolist() == [-1, -1, 1]


def test_ranges_that_depend_on_the_data(b):
    x = b.input((3, 5))
    low, high = ops.reduce_min(x, [0, 1]), ops.reduce_max(x, [0, 1])
    b.check(ops.fake_quantize(x, low, high, low, high, 256))
