"""Free axes, and lengths that depend on data."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from runtime.tiny import assert_same, convolution, model, node, noise, peer

import tercel

pytestmark = pytest.mark.parametrize("device", ["cpu", "reference"])


def test_free_axes_follow_each_input_beyond_the_cache(device):
    source = convolution(("n", 3, "h", "w"))
    loaded = tercel.load(source, device=device)
    assert loaded.outputs[0].shape == (None, 5, None, None)
    loaded.warmup()
    loaded.warmup({"x": (1, 3, 2, 2)})
    for size in [*range(1, 40), 1, 2]:
        x = noise(1 + size % 2, 3, size, 3, seed=size)
        assert_same(loaded.run(x), peer(source, x=x))
    assert loaded.run(noise(3, 2, 2))[0].shape == (1, 5, 2, 2)
    assert loaded.run(noise(0, 3, 2, 2))[0].shape == (0, 5, 2, 2)
    with pytest.raises(ValueError, match=r"'y' is float32\[1, 5, 2, 2\]"):
        loaded.run(noise(3, 2, 2), out={"y": np.zeros((1, 5, 2, 3), np.float32)})


def test_lengths_that_do_not_fit_each_other_name_the_node(device):
    loaded = tercel.load(model([node("Add", "a b", "y", name="sum")], {"a": ["n"], "b": ["n"]}, "y"), device=device)
    with pytest.raises(tercel.InvalidArgumentError, match=r"'a' of shape \[2\] with 'b' of shape \[3\].*'sum'"):
        loaded.run([noise(2), noise(3)])
    assert_same(loaded.run([noise(2), noise(2)]), [2 * noise(2)])


@pytest.mark.parametrize("rows", [6, "n"])
def test_two_selections_in_a_row(device, rows):
    nodes = [
        node("ReduceMax", "x", "best", axes=[1], keepdims=0),
        node("Greater", "best limit", "good"),
        node("NonZero", "good", "found"),
        node("Reshape", "found flat", "rows"),
        node("Gather", "x rows", "kept"),
        node("MatMul", "kept w", "scores"),
        node("Relu", "scores", "positive"),
        node("NonZero", "positive", "places"),
        node("Shape", "x", "size"),
    ]
    constants = {"limit": np.float32(0.5), "flat": [-1], "w": noise(4, 3)}
    source = model(nodes, {"x": [rows, 4]}, "places best scores size", **constants)
    loaded = tercel.load(source, device=device)
    assert loaded.outputs[2].shape == (None, 3)
    loaded.warmup()
    for seed, offset in enumerate([-9, -1, 0, -0.5, 9, -1]):
        x = noise(6, 4, seed=seed) + offset
        expected = peer(source, x=x)
        assert_same(loaded.run(x), expected)
        out = np.zeros_like(expected[2])
        assert_same(loaded.run(x, out={"scores": out}), expected)
    with pytest.raises(ValueError, match="'scores' is float32"):
        loaded.run(x, out={"scores": np.zeros((7, 3), np.float32)})


def test_an_input_that_is_a_shape(device):
    nodes = [node("Reshape", "x shape", "r", name="fold"), node("Softmax", "r", "y")]
    source = model(nodes, {"x": [12], "shape": (np.int64, [2])}, "y")
    loaded = tercel.load(source, device=device)
    for shape in ([3, 4], [-1, 2], [3, 4]):
        inputs = {"x": noise(12), "shape": np.int64(shape)}
        assert_same(loaded.run(inputs), peer(source, **inputs))
    with pytest.raises(tercel.InvalidArgumentError, match="'fold'"):
        loaded.run([noise(12), np.int64([5, 5])])


def test_a_large_resize_to_sizes_that_come_with_the_data(device):
    nodes = [node("Resize", "x _ _ sizes", "r", mode="linear"), node("Relu", "r", "y")]
    source = model(nodes, {"x": [1, 4, 32, 32], "sizes": (np.int64, [4])}, "y")
    loaded = tercel.load(source, device=device)
    for seed, height in enumerate([64, 16, 64]):
        inputs = {"x": noise(1, 4, 32, 32, seed=seed), "sizes": np.int64([1, 4, height, 64])}
        assert_same(loaded.run(inputs), peer(source, **inputs))


def test_a_branch_that_the_data_chooses(device):
    def branch(kind):
        result = helper.make_tensor_value_info(kind, TensorProto.FLOAT, [3])
        return helper.make_graph([node(kind, "x", kind)], kind, [], [result])

    nodes = [
        node("ReduceSum", "x", "sum", keepdims=0),
        node("Greater", "sum zero", "positive"),
        node("If", "positive", "y", then_branch=branch("Exp"), else_branch=branch("Neg")),
    ]
    source = model(nodes, {"x": [3]}, "y sum", zero=np.float32(0))
    loaded = tercel.load(source, device=device)
    for x in np.float32([[1, 2, 3], [-1, -2, 1], [0, 0, 1]]):
        assert_same(loaded.run(x), peer(source, x=x))
