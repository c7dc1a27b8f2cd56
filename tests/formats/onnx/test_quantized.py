"""Models as ONNX Runtime's own quantizer writes them, and the exactness of integer products."""

import numpy as np
import onnx
import pytest
from formats.onnx.building import DEVICES, check, load, noise, parse, peer_outputs
from onnxruntime import quantization

NETWORK = parse(
    """g (float[1,3,12,12] x) => (float[1,10] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
        b = LeakyRelu<alpha = 0.1>(a)
        c = Conv<group = 8, pads = [1, 1, 1, 1]>(b, w2)
        d = Sigmoid(c)
        e = Mul(d, b)
        f = Add(e, a)
        h = Concat<axis = 1>(f, b)
        i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(h)
        j = AveragePool<kernel_shape = [3, 3]>(i)
        k = GlobalAveragePool(j)
        l = Flatten(k)
        m = MatMul(l, w3)
        y = Gemm<transB = 1>(m, w4, b4)
    }""",
    w1=noise(8, 3, 3, 3) / 5, b1=noise(8), w2=noise(8, 1, 3, 3) / 3,
    w3=noise(16, 12) / 4, w4=noise(10, 12) / 3, b4=noise(10),
)  # fmt: skip
# On x86 without VNNI, ONNX Runtime's own operators saturate their sums unless the weights have 7 bits.
UNSATURATED = {"reduce_range": True}
INPUTS = [{"x": noise(1, 3, 12, 12, seed=seed)} for seed in range(8)]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.inputs = iter(INPUTS)

    def get_next(self):
        return next(self.inputs, None)


def copy_of(model):
    """The quantizer changes what it is given."""
    return onnx.load_from_string(model.SerializeToString())


def assert_within_steps(model, feeds, steps):
    models = [load(model, device=device) for device in DEVICES]
    for inputs in feeds:
        expected = peer_outputs(model, inputs)[0]
        for candidate in models:
            np.testing.assert_allclose(candidate.run(inputs)[0], expected, rtol=0, atol=steps * np.ptp(expected) / 255)


def runs_on_integers(model):
    steps = [step for step in load(model).plan()["steps"] if step.macs > 0]
    return steps and all(step.integer for step in steps)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
def test_static_quantization(tmp_path, form, per_channel):
    path = tmp_path / "small.onnx"
    options = {"per_channel": per_channel, "activation_type": quantization.QuantType.QUInt8, **UNSATURATED}
    quantization.quantize_static(copy_of(NETWORK), path, Calibration(), form, **options)
    assert_within_steps(onnx.load(path), INPUTS, 2)
    assert runs_on_integers(onnx.load(path))


def test_dynamic_quantization(tmp_path):
    path = tmp_path / "small.onnx"
    quantization.quantize_dynamic(copy_of(NETWORK), path, weight_type=quantization.QuantType.QUInt8)
    model = onnx.load(path)
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in model.graph.node}
    assert_within_steps(model, INPUTS, 2)
    assert runs_on_integers(model)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamically_quantized_lstm(tmp_path, per_channel):
    text = (
        'g (float[5,1,8] x) => (float[5,2,1,6] y) { y = LSTM<hidden_size = 6, direction = "bidirectional">(x, w, r) }'
    )
    path = tmp_path / "small.onnx"
    quantization.quantize_dynamic(
        parse(text, w=noise(2, 24, 8) / 3, r=noise(2, 24, 6) / 3), path, per_channel=per_channel, **UNSATURATED
    )
    assert onnx.load(path).graph.node[0].op_type == "DynamicQuantizeLSTM"
    assert_within_steps(onnx.load(path), [{"x": noise(5, 1, 8)}], 2)


def test_fused_dynamic_matmul():
    text = "g (float[2,3,40] x) => (y) { y = com.microsoft.DynamicQuantizeMatMul(x, w, scales, zeros, bias) }"
    weights = integers(np.uint8, 40, 7)
    model = parse(text, w=weights, scales=np.abs(noise(7)), zeros=weights[0], bias=noise(7))
    check(model, {"x": noise(2, 3, 40)})


def integers(dtype, *shape):
    return np.random.default_rng(shape).integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape, dtype)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("constant_weights", [True, False])
@pytest.mark.parametrize("depth", [5, 5001])
def test_integer_matmul_is_exact_past_what_a_float_holds(depth, constant_weights, device):
    x, w, zeros = integers(np.uint8, 3, depth) | 0xC1, integers(np.int8, depth, 4) | 0x41, np.int8([0, -128, 3, 127])
    w[:, 0] = 127
    declared, weights = ("", {"w": w}) if constant_weights else (f", int8[{depth},4] w", {})
    model = parse(
        f"g (uint8[3,{depth}] x, uint8 z{declared}) => (y) {{ y = MatMulInteger(x, w, z, zeros) }}",
        zeros=zeros,
        **weights,
    )
    for zero in (0, 201):
        actual = load(model, device=device).run(
            {"x": x, "z": np.array(zero, np.uint8)} | ({} if weights else {"w": w})
        )[0]
        np.testing.assert_array_equal(actual, (x.astype(np.int32) - zero) @ (w.astype(np.int32) - zeros), strict=True)


@pytest.mark.parametrize(
    ("channels", "groups", "settings"),
    [
        (6, 1, "strides = [2, 1]"),
        (6, 3, "pads = [1, 2, 0, 1]"),
        (6, 6, 'auto_pad = "SAME_UPPER"'),
        (500, 1, "pads = [1, 1, 1, 1]"),
    ],
)
def test_integer_convolution_pads_with_the_zero_point(channels, groups, settings):
    node = f"y = ConvInteger<group = {groups}, {settings}>(x, w, z, zero)"
    text = f"g (uint8[N,{channels},H,W] x, uint8 z) => (y) {{ {node} }}"
    model = parse(text, w=integers(np.uint8, 6, channels // groups, 3, 3), zero=np.uint8(9))
    check(model, *({"x": integers(np.uint8, 2, channels, 5, 4), "z": np.array(zero, np.uint8)} for zero in (0, 77)))


def test_scales_that_come_through_other_nodes_are_still_constants():
    model = parse(
        """g (uint8[1,100] x) => (y) {
            shared = Identity(scales)
            filled = ConstantOfShape<value = int32[1] {0}>(count)
            zeros = Cast<to = 3>(filled)
            weights = DequantizeLinear<axis = 1>(w, shared, zeros)
            real = DequantizeLinear(x, scale)
            y = MatMul(real, weights)
        }""",
        w=integers(np.int8, 100, 100), scales=np.abs(noise(100)), count=[100], scale=np.float32(0.1),
    )  # fmt: skip
    check(model, {"x": integers(np.uint8, 1, 100)})
    assert runs_on_integers(model)
