"""Against ONNX Runtime: what ONNX's own cases leave out, such as old opsets, free axes and constant operands."""

import numpy as np
import pytest
from formats.onnx.building import check, load, noise, parse, value_info
from onnx import helper

import tercel


def single(kind, inputs, *, opset=21, outputs=1, varying=1, **attributes):
    """Checks one node, with fixed axes and with free ones. The inputs after the first `varying` are constants."""
    names = ["" if array is None else f"i{index}" for index, array in enumerate(inputs)]
    given = {name: np.asarray(array) for name, array in zip(names, inputs, strict=True) if name}
    feed = {name: given.pop(name) for name in names[:varying]}
    results = [f"o{index}" for index in range(outputs)]
    model = parse(f"g () => ({', '.join(results)}) {{ }}", opset=opset, **given)
    domain, _, kind = kind.rpartition(".")
    model.graph.node.append(helper.make_node(kind, names, results, domain=domain, **attributes))
    for free in (False, True):
        del model.graph.input[:]
        model.graph.input.extend(value_info(n, a, free=range(a.ndim - 1 if free else 0)) for n, a in feed.items())
        check(model, feed)


PICTURE = noise(2, 4, 7, 9)


@pytest.mark.parametrize(
    ("kind", "opset", "others", "attributes"),
    [
        ("Clip", 7, [], {"min": -0.5}),
        ("Pad", 7, [], {"pads": [0, 0, 1, 2, 0, 0, -1, 1], "value": 1.5}),
        ("Slice", 9, [], {"starts": [1, -5], "ends": [3, 99], "axes": [1, 3]}),
        ("TopK", 9, [], {"k": 3, "outputs": 2}),
        ("Split", 11, [], {"split": [1, 3], "axis": 1, "outputs": 2}),
        ("Softmax", 11, [], {"axis": 2}),
        ("LogSoftmax", 11, [], {}),
        ("Hardmax", 11, [], {}),
        ("Unsqueeze", 11, [], {"axes": [-1, 0]}),
        ("ReduceL2", 11, [], {"axes": [0, 2], "keepdims": 0}),
        ("ReduceLogSumExp", 13, [], {"axes": [1]}),
        ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 3.0]}),
        ("Upsample", 9, [np.float32([1, 1, 2, 1.5])], {"mode": "linear"}),
        ("Resize", 10, [np.float32([1, 1, 0.6, 0.6])], {}),
        (
            "Resize",
            11,
            [np.float32([]), np.float32([]), [2, 4, 5, 20]],
            {"coordinate_transformation_mode": "tf_half_pixel_for_nn"},
        ),
        ("Resize", 19, [None, None, [2, 4, 3, 4]], {"mode": "linear", "antialias": 1}),
        (
            "Resize",
            19,
            [None, np.float32([1, 1, 1.1, 0.5])],
            {"mode": "cubic", "coordinate_transformation_mode": "align_corners"},
        ),
        ("GridSample", 16, [noise(2, 5, 3, 2)], {"mode": "bicubic", "padding_mode": "reflection"}),
        (
            "RoiAlign",
            10,
            [np.float32([[0, 1, 30, 9], [-9, 2, 5, 3]]), [1, 0]],
            {"spatial_scale": 0.5, "output_height": 3},
        ),
        ("MaxPool", 12, [], {"kernel_shape": [2, 3], "strides": [2, 2], "pads": [1, 1, 0, 1], "outputs": 2}),
        ("AveragePool", 11, [], {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}),
        ("LpPool", 18, [], {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1, "p": 3}),
        ("LRN", 13, [], {"size": 3, "alpha": 0.5}),
        ("GroupNormalization", 21, [noise(4), noise(4, seed=1)], {"num_groups": 2}),
        ("Pow", 15, [np.float32(3)], {}),
        ("Pow", 15, [np.float32(1.5)], {}),
        ("Pow", 15, [np.int64(5)], {}),
        ("Trilu", 14, [np.int64(1)], {}),
        ("Unique", 11, [], {"axis": 1, "outputs": 4}),
        (
            "DeformConv",
            19,
            [noise(6, 2, 3, 2), noise(2, 24, 4, 8), noise(6), noise(2, 12, 4, 8)],
            {"group": 2, "offset_group": 2, "pads": [1, 0, 1, 0], "strides": [2, 1]},
        ),
        ("com.microsoft.BiasGelu", 21, [noise(9)], {}),
        ("com.microsoft.FastGelu", 21, [], {}),
        ("com.microsoft.QuickGelu", 21, [], {}),
        ("com.microsoft.FusedMatMul", 21, [noise(5, 7)], {"transA": 1, "transB": 1, "alpha": 0.5}),
        (
            "com.microsoft.FusedConv",
            21,
            [noise(3, 4, 3, 3)],
            {"activation": "HardSigmoid", "activation_params": [0.1, 0.3]},
        ),
    ],
)
def test_operator_on_a_picture(kind, opset, others, attributes):
    single(kind, [PICTURE, *others], opset=opset, **attributes)


def test_skip_layer_normalization():
    single("com.microsoft.SkipLayerNormalization", [noise(2, 3, 8), noise(2, 3, 8, seed=1), *noise(3, 8)], varying=2)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bmchw,bnmc->bmhwn", [(2, 3, 4, 5, 6), (2, 7, 3, 4)]),
        ("bqc,bchw->bqhw", [(1, 5, 4), (1, 4, 3, 2)]),
        ("...ij, ...jk", [(3, 1, 2, 4), (1, 5, 4, 3)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ab,bc,cd->da", [(2, 3), (3, 4), (4, 5)]),
        ("iij,k->j", [(3, 3, 2), (4,)]),
        ("ba", [(2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    single("Einsum", [noise(*shape) for shape in shapes], varying=len(shapes), equation=equation)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("LSTM", {}),
        ("LSTM", {"input_forget": 1, "clip": 0.7}),
        ("LSTM", {"activations": ["HardSigmoid", "Tanh", "Relu"], "activation_alpha": [0.3], "activation_beta": [0.4]}),
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1}),
        ("RNN", {"activations": ["Relu"]}),
    ],
)
def test_recurrent_layer(kind, attributes, direction):
    ways, size = 2 if direction == "bidirectional" else 1, 11
    width = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * size
    inputs = [noise(6, 3, 5), noise(ways, width, 5) / 2, noise(ways, width, size) / 3, noise(ways, 2 * width)]
    inputs += [np.int32([6, 2, 4]), noise(ways, 3, size)]
    if kind == "LSTM":
        inputs += [noise(ways, 3, size, seed=1), noise(ways, 3 * size)]
    settings = {name: value * ways if isinstance(value, list) else value for name, value in attributes.items()}
    single(kind, inputs, outputs=3 if kind == "LSTM" else 2, hidden_size=size, direction=direction, **settings)


@pytest.mark.parametrize(
    ("kind", "function", "low", "high"),
    [
        ("Sin", np.sin, -1e4, 1e4),
        ("Cos", np.cos, -1e4, 1e4),
        ("Tan", np.tan, -30, 30),
        ("Atan", np.arctan, -1e3, 1e3),
        ("Asin", np.arcsin, -1, 1),
        ("Acos", np.arccos, -1, 1),
        ("Sinh", np.sinh, -80, 80),
        ("Cosh", np.cosh, -80, 80),
        ("Asinh", np.arcsinh, -1e30, 1e30),
        ("Acosh", np.arccosh, 1, 1e30),
        ("Atanh", np.arctanh, -1, 1),
    ],
)
def test_trigonometry_is_accurate_over_its_range(kind, function, low, high):
    sizes = np.concatenate([np.geomspace(1e-20, high, 2000), np.linspace(0, high, 2000)])
    x = np.concatenate([sizes, -sizes]).clip(low, high).astype(np.float32)
    with np.errstate(divide="ignore"):
        expected = function(x.astype(np.float64))
    np.testing.assert_allclose(load(parse(f"g (float[N] x) => (y) {{ y = {kind}(x) }}")).run(x)[0], expected, rtol=2e-6)


def test_top_k_keeps_the_first_of_equals():
    single("TopK", [noise(3, 500).round(), [37]], outputs=2)
    single("TopK", [(noise(300, 2) * 3).astype(np.int32), [5]], outputs=2, axis=0, largest=0)


def test_shape_arithmetic_follows_free_axes():
    model = parse(
        """g (float[N,6,H,W] x) => (y) {
            shape = Shape(x)
            n = Gather(shape, zero)
            batch = Unsqueeze(n, first)
            size = Slice(shape, two, four)
            target = Concat<axis = 0>(batch, groups, size)
            grouped = Reshape(x, target)
            mean = ReduceMean<keepdims = 0>(grouped, two)
            real = Cast<to = 1>(size)
            scaled = Mul(real, factor)
            whole = Cast<to = 7>(scaled)
            sizes = Concat<axis = 0>(batch, two, whole)
            y = Resize<mode = "linear">(mean, , , sizes)
        }""",
        zero=0, first=[0], two=[2], four=[4], groups=[2, -1], factor=np.float32(1.5),
    )  # fmt: skip
    check(model, {"x": noise(1, 6, 4, 5)}, {"x": noise(3, 6, 7, 2)})


def test_an_index_out_of_range_is_an_error():
    model = load(parse("g (float[3] x, int64[2,1] i) => (y) { u = GatherND(x, i) y = ScatterND(x, i, u) }"))
    with pytest.raises(tercel.InvalidArgumentError, match="index 3 is outside"):
        model.run({"x": noise(3), "i": np.int64([[0], [3]])})
