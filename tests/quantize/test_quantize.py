import numpy as np
import pytest
from formats.onnx.building import noise
from quantize.networks import decibels, encoder, graph_of, outputs, pictures, precisions, quantize, saved, snr

import tercel

ALL_8 = "quantization_param({*}, precision_mode=a8_w8)\n"
TESTS = pictures(6, seed=1)


def test_ports_survive_and_the_report_is_true(capfd):
    graph, samples = encoder(), pictures(32)
    small = tercel.quantize(graph, samples)
    assert (small.inputs, small.outputs) == (graph.inputs, graph.outputs)
    summary, report = tercel.inspect(small), small.report
    assert summary["integer_macs"] == summary["macs"] == sum(layer.macs for layer in report.layers)
    assert (report.int8_share, report.calibration_samples, report.held_out_samples) == (1, 28, 4)
    assert report.bytes == summary["weight_bytes"] < report.float_bytes / 3
    assert report.outputs["features"].snr == pytest.approx(snr(graph, small, samples[7::8]), abs=0.01)
    assert snr(graph, small, TESTS) > 33
    printed = capfd.readouterr()
    assert str(report) in printed.err and "Calibrating" in printed.err and printed.out == ""


def test_the_result_depends_on_neither_threads_nor_time(tmp_path):
    files = {saved(quantize(encoder(), pictures(20), threads=threads), tmp_path) for threads in (1, 2, 2)}
    assert len(files) == 1


def test_free_axes_stay_free():
    graph = encoder("n, 3, h, w")
    small = quantize(graph, [pictures(2, side=side) for side in (16, 24, 32)])
    assert small.inputs[0].shape == (None, 3, None, None)
    assert snr(graph, small, [pictures(3, side=40, seed=1)]) > 30


@pytest.mark.parametrize(("mode", "gain"), [("a16_w8", 3), ("a8_w16", 0.2), ("a16_w16", 25)])
def test_more_bits_are_exact_and_on_kernels(mode, gain):
    graph = encoder()
    small = quantize(graph, pictures(16), f"quantization_param({{conv*}}, precision_mode={mode})")
    assert set(precisions(small).values()) == {mode}
    assert snr(graph, small, TESTS) > snr(graph, quantize(graph, pictures(16)), TESTS) + gain
    assert np.array_equal(outputs(small, TESTS[:1]), outputs(small, TESTS[:1], device="reference"))
    assert not any("reference" in step.kernel for step in tercel.load(small).plan()["steps"])


def uneven_channels():
    """As in MobileNet: the depthwise layer makes up for channels that differ a thousandfold."""
    sizes = np.geomspace(0.001, 1, 16, dtype="f").reshape(16, 1, 1, 1)
    return graph_of(
        """g (float[1, 3, 24, 24] x) => (float[?, ?, ?, ?] y) {
          a = Conv(x, w1)  b = Clip(a, zero, six)  c = Conv<group=16>(b, w2)  d = Relu(c)  y = Conv(d, w3)
        }""",
        w1=noise(16, 3, 3, 3) * sizes,
        w2=noise(16, 1, 3, 3) / sizes,
        w3=(16, 16, 1, 1),
        zero=np.float32(0),
        six=np.float32(6),
    )


def test_equalization_rescues_small_channels():
    graph = uneven_channels()
    plain = quantize(graph, pictures(32), ALL_8 + "pre_quantization_optimization(equalization, policy=disabled)")
    assert snr(graph, plain, TESTS) < 15
    assert snr(graph, quantize(graph, pictures(32), ALL_8), TESTS) > 30


@pytest.mark.parametrize(("feature", "gain"), [("adaround", 2), ("bias_correction", 3)])
def test_each_step_lowers_the_noise_of_weights(feature, gain):
    graph = graph_of("g (float[1, 16, 24, 24] x) => (float[?, ?, ?, ?] y) { y = Conv(x, w) }", w=noise(16, 16, 3, 3))
    offset = np.float32(feature == "bias_correction")
    samples, tests = (pictures(24, 16, seed=seed) + 2 * offset for seed in (0, 1))
    script = "quantization_param({*}, precision_mode=a16_w8)\n"
    script += "post_quantization_optimization(adaround, policy=disabled)\n" * (feature != "adaround")
    without = quantize(graph, samples, script + f"post_quantization_optimization({feature}, policy=disabled)")
    assert snr(graph, quantize(graph, samples, script), tests) > snr(graph, without, tests) + gain


def test_scores_survive_beside_boxes():
    graph = graph_of(
        """g (float[1, 3, 24, 24] x) => (float[?, ?, ?] y) {
          a = Conv<pads=[1, 1, 1, 1]>(x, w1)  s = Sigmoid(a)  b = Mul(a, s)
          box = Conv<pads=[1, 1, 1, 1]>(b, w2)  cls = Conv<pads=[1, 1, 1, 1]>(b, w3)
          both = Concat<axis=1>(box, cls)  flat = Reshape(both, rows)  sides, logits = Split<axis=1>(flat, parts)
          bins = Reshape(sides, four)  turned = Transpose<perm=[0, 2, 1, 3]>(bins)  odds = Softmax<axis=1>(turned)
          mean = Conv(odds, steps)  lengths = Reshape(mean, boxes)  pixels = Mul(lengths, stride)
          scores = Sigmoid(logits)  y = Concat<axis=1>(pixels, scores)
        }""",
        w1=(32, 3, 3, 3),
        w2=(64, 32, 3, 3),
        w3=(8, 32, 3, 3),
        rows=np.array([1, 72, -1]),
        parts=np.array([64, 8]),
        four=np.array([1, 4, 16, -1]),
        boxes=np.array([1, 4, -1]),
        steps=np.arange(16, dtype="f").reshape(1, 16, 1, 1),
        stride=np.float32(640 / 15),
    )
    small = quantize(graph, pictures(16))
    exact, noisy = outputs(graph, TESTS), outputs(small, TESTS)
    assert small.report.int8_share > 0.9 and exact[:, :4].max() > 400
    assert np.abs(exact - noisy)[:, 4:].max() < 0.03
    assert decibels(exact[:, :4], noisy[:, :4]) > 40


def test_the_layer_that_does_the_damage_gets_more_bits():
    """A large offset, which the next layer takes away again, leaves 8 bits too few levels for the signal."""
    fragile = noise(8, 8, 1, 1)
    graph = graph_of(
        """g (float[1, 3, 24, 24] x) => (float[?, ?, ?, ?] y) {
          [first] a = Conv(x, w1, up)  [fragile] b = Conv(a, w2, down)  c = Relu(b)
          [wide] d = Conv(c, w3)  e = Relu(d)  [last] y = Conv(e, w4)
        }""",
        w1=(8, 3, 3, 3),
        up=np.full(8, 100, "f"),
        w2=fragile,
        down=-100 * fragile.sum((1, 2, 3)),
        w3=(64, 8, 3, 3),
        w4=(64, 64, 3, 3),
    )
    small = quantize(graph, pictures(16))
    assert [name for name, precision in precisions(small).items() if precision != "a8_w8"] == ["fragile"]
    assert snr(graph, small, TESTS) > 30
    assert snr(graph, quantize(graph, pictures(16), ALL_8), TESTS) < 22


def test_a_model_that_integers_would_slow_stays_in_float():
    graph = graph_of("g (float[1, 3, 24, 24] x) => (float[?, ?, ?, ?] y) { y = Conv(x, w) }", w=(3, 3, 1, 1))
    small = quantize(graph, pictures(4))
    assert small.report.int8_share == 0 and "slower" in small.report.notes[0]
    assert np.array_equal(outputs(small, TESTS), outputs(graph, TESTS))
    assert quantize(graph, pictures(4), ALL_8).report.int8_share == 1


# Each takes `a` and `b`, of [1, 16, 12, 12], to `c` of the same shape.
BETWEEN = [
    "c = Add(a, b)",
    "s = Sub(a, b)  c = Relu(s)",
    "c = Max(a, b)",
    "c = Mul(a, b)",
    "c = Clip(a, minus, half)",
    "r = Clip(a, zero, half)  c = Add(r, b)",
    "r = Relu(a)  s = Add(r, a)  c = Add(s, b)",
    "c = LeakyRelu(a)",
    "c = PRelu(a, slopes)",
    "c = HardSwish(a)",
    "s = Sigmoid(a)  c = Mul(s, a)",
    "m = GlobalAveragePool(b)  g = Sigmoid(m)  c = Mul(g, a)",
    "r = Relu(a)  m = ReduceMean<keepdims=0>(r, plane)  u = Unsqueeze(m, plane)  t = Tanh(r)  c = Add(t, u)",
    "p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(a)  c = Resize(p, , twice)",
    'p = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(a)  c = Resize<mode="linear">(p, , twice)',
    "p, q = Split<axis=1, num_outputs=2>(a)  r = Tanh(q)  c = Concat<axis=1>(r, p)",
    "p = Concat<axis=2>(a, b)  c = MaxPool<kernel_shape=[2, 1], strides=[2, 1]>(p)",
    "p = Reshape(a, groups)  q = Transpose<perm=[0, 2, 1, 3, 4]>(p)  s = Shape(a)  c = Reshape(q, s)",
    "p, q = Split<axis=1, num_outputs=2>(a)  r = Pad(p, channels, zero)  c = Add(r, b)",
    "p = SpaceToDepth<blocksize=2>(a)  c = DepthToSpace<blocksize=2>(p)",
    "p = Transpose<perm=[0, 2, 3, 1]>(a)  q = MatMul(p, matrix)  c = Transpose<perm=[0, 3, 1, 2]>(q)",
    "c = MatMul(a, columns)",
    "p = ConvTranspose<strides=[2, 2]>(a, up)  c = Conv<strides=[2, 2], group=4>(p, grouped)",
    "p = Reshape(a, line)  q = Conv<pads=[1, 1]>(p, along)  s = Shape(a)  c = Reshape(q, s)",
    "p = InstanceNormalization(a, ones, ones)  r = Relu(p)  c = Add(r, b)",
    "c = MatMul(a, b)",
]


@pytest.mark.parametrize("script", [ALL_8, "quantization_param({*}, precision_mode=a16_w16)"], ids=["8", "16"])
@pytest.mark.parametrize("between", BETWEEN)
def test_channel_factors_pass_through_any_operator(between, script):
    sizes = np.geomspace(0.2, 1, 16, dtype="f").reshape(16, 1, 1, 1)
    constants = {
        "zero": np.float32(0),
        "half": np.float32(0.5),
        "minus": np.float32(-1),
        "ones": np.ones(16, "f"),
        "slopes": noise(16, 1, 1),
        "twice": np.array([1, 1, 2, 2], "f"),
        "plane": np.array([2, 3]),
        "groups": np.array([1, 2, 8, 12, 12]),
        "channels": np.array([0, 3, 0, 0, 0, 5, 0, 0]),
        "line": np.array([1, 16, 144]),
        "matrix": (16, 16),
        "columns": (12, 12),
        "up": (16, 8, 2, 2),
        "grouped": (16, 2, 2, 2),
        "along": (16, 16, 3),
    }
    graph = graph_of(
        f"g (float[1, 3, 24, 24] x) => (float[?, ?, ?, ?] y) {{ a = Conv<strides=[2, 2]>(x, wa) "
        f"b = Conv<strides=[2, 2]>(x, wb)  {between}  y = Conv(c, wy) }}",
        wa=noise(16, 3, 2, 2) * sizes / 2,
        wb=noise(16, 3, 2, 2, seed=1) * sizes[::-1] / 2,
        wy=(8, 16, 1, 1),
        **{name: value for name, value in constants.items() if name in between},
    )
    small = quantize(graph, pictures(24), script)
    assert snr(graph, small, TESTS) > (27 if script == ALL_8 else 60)
    assert min(layer.snr for layer in tercel.compare(graph, small, TESTS).layers.values()) > 25
    if "MatMul(a, b)" not in between:
        assert np.array_equal(outputs(small, TESTS[:1]), outputs(small, TESTS[:1], device="reference"))


def test_raw_integers_can_be_asked_for():
    graph = encoder()
    small = quantize(graph, pictures(16))
    small.set_input("image", dtype="uint8")
    small.set_output("features", dtype="int8")
    given, taken = small.inputs[0].quantization, small.outputs[0].quantization
    raw = outputs(small, np.clip(np.rint(TESTS / given.scale) + given.zero_point, 0, 255).astype("uint8"))
    assert raw.dtype == np.int8
    assert decibels(outputs(graph, TESTS), (raw.astype("f") - taken.zero_point) * taken.scale) > 30


def test_a_uint8_picture_input_takes_exact_pixels():
    graph, preprocess = encoder(), tercel.Preprocess(mean=(100, 128, 150), std=(160, 128, 150))
    small = quantize(graph, pictures(16), preprocess=preprocess)
    image = tercel.Image(np.random.default_rng(0).integers(0, 256, (24, 24, 3), "uint8"), "rgb")
    expected = outputs(small, [image.to_input(tercel.load(small))])
    small.set_input("image", dtype="uint8", layout="NHWC")
    assert decibels(expected, outputs(small, [image.to_numpy()])) > 40


def test_a_quantized_model_is_refused():
    with pytest.raises(tercel.InvalidArgumentError, match=r"quantized already.*'conv1'.*give the float model"):
        quantize(quantize(encoder(), pictures(2)), pictures(2))


@pytest.mark.parametrize(
    ("name", "preprocess", "least"),
    [
        ("face_detection_short_range.tflite", tercel.Preprocess(mean=127.5, std=127.5), 20),
        ("landmarks-regression-retail-0009-fp32.xml", tercel.Preprocess("bgr"), 30),
        ("yunet_n_dynamic.onnx", tercel.Preprocess("bgr", size=96), 20),
    ],
)
def test_real_models_of_each_format(data, name, preprocess, least):
    graph = tercel.read(data / "models" / name)
    whole = [tercel.Image.open(data / "images" / file) for file in ("face.jpg", "pets.jpg", "000000252219.jpg")]
    crops = [image.crop((20 * i, 10 * i, 300 + 20 * i, 300 + 10 * i)) for i in range(8) for image in whole]
    small = quantize(graph, crops, preprocess=preprocess)
    assert (small.inputs, small.outputs) == (graph.inputs, graph.outputs)
    assert small.report.int8_share >= 0.75
    assert min(output.snr for output in small.report.outputs.values()) > least
