"""What exporters spell out is put back together, what only looks like it is left alone, and the answers stay right."""

import json

import numpy as np
import pytest
from formats.onnx.building import check, noise, operators_of, parse

import tercel

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "zero": 0, "root2": 2**0.5, "epsilon": 1e-5}
NUMBERS |= {"slope": (2 / np.pi) ** 0.5, "bend": 0.044715, "quick": 1.702, "minus_half": -0.5}
CONSTANTS = {name: np.float32(number) for name, number in NUMBERS.items()} | {
    "last": [-1],
    "second": [1],
    "first": [0],
    "index": 1,
    "gamma": noise(8),
    "beta": noise(8, seed=1),
    "matrix": noise(8, 8),
    "filters": noise(4, 4, 3, 3),
    "channels": np.abs(noise(4)) + 1,
}


def spelled(formula, shape):
    """A model from nested calls such as `Mul(x, Relu(x))`, in which equal calls are one node."""
    lines, names = [], {}

    def operator(kind):
        def call(*inputs, **attributes):
            inputs = [constant(item) if isinstance(item, list) else item for item in inputs]
            settings = ", ".join(f"{name} = {json.dumps(value)}" for name, value in attributes.items())
            text = f"{kind}{f'<{settings}>' if settings else ''}({', '.join(inputs)})"
            if text not in names:
                names[text] = f"v{len(names)}"
                lines.append(f"{names[text]} = {text}")
            return names[text]

        return call

    def constant(numbers):
        return operator("Constant")(value_ints=numbers)

    class Words(dict):
        def __missing__(self, word):
            return operator(word) if word[0].isupper() else word

    result = eval(formula, {}, Words())
    return parse(f"g (float{list(shape)} x) => ({result}) {{ {' '.join(lines)} }}", **CONSTANTS)


CENTRED = "Sub(x, ReduceMean(x, last))"
VARIANCE = f"Add(ReduceMean(Pow({CENTRED}, two), last), epsilon)"
FACTOR = f"Mul(Reciprocal(Sqrt({VARIANCE})), gamma)"
POWERS = "Exp(Sub(x, ReduceMax(x, last)))"
HEADS = "Transpose(Reshape(x, [2, 5, 2, 4]), perm=[0, 2, 1, 3])"
WEIGHTS = f"Softmax(MatMul({HEADS}, Transpose({HEADS}, perm=[0, 1, 3, 2])))"


@pytest.mark.parametrize(
    ("formula", "operators"),
    [
        ("Mul(Mul(x, Add(Erf(Div(x, root2)), one)), half)", "Gelu"),
        ("Mul(Mul(half, x), Sub(one, Erf(Div(Neg(x), root2))))", "Gelu"),
        ("Mul(x, Mul(half, Add(one, Tanh(Mul(slope, Add(x, Mul(bend, Pow(x, three))))))))", "Gelu"),
        ("Mul(Mul(x, half), Add(Tanh(Mul(Mul(x, slope), Add(one, Mul(Mul(bend, x), x)))), one))", "Gelu"),
        ("Mul(x, Add(Erf(Div(x, two)), one))", "Div Erf Add Mul"),
        ("Mul(x, Sub(one, Erf(Div(x, root2))))", "Div Erf Sub Mul"),
        ("Mul(x, Sigmoid(Mul(quick, x)))", "Swish"),
        ("Mul(x, Sigmoid(Add(quick, x)))", "Add Sigmoid Mul"),
        ("Mul(x, Tanh(Softplus(x)))", "Mish"),
        ("Div(Mul(x, Clip(Add(x, three), zero, six)), six)", "HardSwish"),
        (f"Add(Mul(Div({CENTRED}, Sqrt({VARIANCE})), gamma), beta)", "Normalize Mul Add"),
        (f"Mul(Pow({VARIANCE}, minus_half), {CENTRED})", "Normalize"),
        (f"Add(Mul(x, {FACTOR}), Sub(beta, Mul(ReduceMean(x, last), {FACTOR})))", "Normalize Mul Add"),
        (f"Div(x, Sqrt({VARIANCE}))", "ReduceMean Sub Mul ReduceMean Add Sqrt Div"),
        (f"Div({POWERS}, ReduceSum({POWERS}, last))", "Softmax"),
        (f"Div({POWERS}, ReduceSum({POWERS}, second))", "ReduceMax Sub Exp ReduceSum Div"),
        ("Add(Mul(Add(Mul(x, gamma), beta), beta), gamma)", "Mul Add"),
        ("Mul(Add(Slice(Pad(x, [0, 0, 0, 0, 0, 0]), first, [9]), zero), one)", ""),
        ("Div(x, Expand(ReduceMax(x, last), Shape(x)))", "ReduceMax Div"),
        ("Gather(x, index, axis=1)", "Slice"),
        ("Gather(x, [0, 1, 3], axis=1)", "Gather"),
        (
            "GatherElements(x, Expand(ArgMax(ReduceMax(x, [0, 1]), axis=2), [2, 5, 1]), axis=2)",
            "ReduceMax ArgMax Gather",
        ),
        ("GatherElements(x, Tile(ArgMax(x, axis=1), [1, 2, 1]), axis=1)", "ArgMax Tile GatherElements"),
        (
            "ScatterElements(x, Expand(Cast(Less(ReduceMax(x, [1, 2]), two), to=7), [2, 5, 8]), x, reduction='add')",
            "ReduceMax Less Cast ScatterND",
        ),
        ("Add(Mul(Reshape(MatMul(x, matrix), [10, 8]), gamma), beta)", "Conv"),
        ("ReduceSum(x, [0, 2])", "ReduceSum ReduceSum"),
        ("Transpose(Reshape(Transpose(x, perm=[0, 2, 1]), [4, 4, 5]), perm=[2, 0, 1])", "Transpose"),
        (f"Where(IsNaN({WEIGHTS}), zero, {WEIGHTS})", "Transpose Transpose MatMul Softmax"),
    ],
)
def test_on_tokens(formula, operators):
    model = spelled(formula, (2, 5, 8))
    check(model, {"x": noise(2, 5, 8)})
    assert operators_of(model) == operators.split()


CONVOLVED = "Conv(x, filters)"
GROUPED = f"InstanceNormalization(Reshape({CONVOLVED}, [0, 4, -1]), Div(channels, channels), Sub(channels, channels))"
SHUFFLED = f"Reshape(Transpose(Reshape({CONVOLVED}, [1, 2, 2, 6, 6]), perm=[0, 2, 1, 3, 4]), [1, 4, 6, 6])"


@pytest.mark.parametrize(
    ("formula", "operators"),
    [
        (f"BatchNormalization({CONVOLVED}, channels, channels, channels, channels)", "Conv"),
        ("Conv(Pad(x, [0, 0, 1, 0, 0, 0, 2, 1]), filters)", "Conv"),
        ("Conv(Pad(x, [0, 0, 1, 0, 0, 0, 2, 1], one), filters)", "Pad Conv"),
        (f"Conv({SHUFFLED}, filters)", "Conv Transpose Conv"),
        (
            f"Conv(Reshape({GROUPED}, [1, 4, 6, 6]), filters)",
            "Conv Normalize Conv",
        ),
        (
            f"Conv(Transpose(Mul(Transpose({CONVOLVED}, perm=[0, 2, 3, 1]), channels), perm=[0, 3, 1, 2]), filters)",
            "Conv Conv",
        ),
    ],
)
def test_on_pictures(formula, operators):
    model = spelled(formula, (1, 4, 8, 8))
    check(model, {"x": noise(1, 4, 8, 8)})
    left = operators_of(model)
    left.remove("Transpose")  # to channels last, once
    assert left == [*operators.split(), "Transpose"]


@pytest.mark.parametrize(
    ("name", "operators", "transpositions"),
    [
        ("SqueezeNet_fp16", "Cast Concat Conv MaxPool ReduceMean Relu Softmax", 1),
        (
            "en_PP-OCRv3_det_infer",
            "Add Concat Conv ConvTranspose HardSigmoid HardSwish Mul ReduceMean Relu Resize Sigmoid",
            1,
        ),
        ("yolox_nano", "Add Concat Conv MaxPool Resize Sigmoid Slice Swish", 1),
        ("yunet_n_dynamic", "Add Conv MaxPool Relu Resize Sigmoid", 1),
        ("mobilenet_v1_0.5_128_quant", "Conv ReduceMean Reinterpret Softmax", 0),
    ],
)
def test_what_is_left_of_a_published_file(data, name, operators, transpositions):
    path = data / "models" / f"{name}.onnx"
    shapes = {
        info.name: tuple(n or (64 if i else 1) for i, n in enumerate(info.shape)) for info in tercel.read(path).inputs
    }
    left = [step.kernel.split()[1] for step in tercel.load(path, device="reference", shapes=shapes).plan()["steps"]]
    assert set(left) - {"Reshape", "Transpose"} == set(operators.split())
    assert left.count("Transpose") == transpositions
