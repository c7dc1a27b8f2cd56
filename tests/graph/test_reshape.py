"""A model at new input shapes gives what the same network, written for those shapes, gives."""

import numpy as np
import pytest
from runtime.tiny import assert_same, model, node, noise, peer

import tercel


def reshapes(shape, *targets):
    nodes = [node("Reshape", f"r{i} t{i}", f"r{i + 1}", name=f"fold{i}") for i in range(len(targets))]
    constants = {f"t{i}": np.int64(target) for i, target in enumerate(targets)}
    return model(nodes, {"r0": list(shape)}, f"r{len(targets)}", **constants)


@pytest.mark.parametrize(
    ("old", "targets", "new", "expected"),
    [
        ((1, 4, 8, 8), [(1, 4, 64)], (2, 4, 8, 8), (2, 4, 64)),
        ((1, 4, 8, 8), [(1, 4, 64)], (1, 4, 16, 16), (1, 4, 256)),
        ((1, 4, 8, 8), [(1, 4, 64)], (3, 4, 5, 7), (3, 4, 35)),
        ((1, 4, 8, 8), [(1, -1)], (2, 4, 8, 8), (2, 256)),
        ((1, 4, 8, 8), [(1, -1, 64)], (1, 4, 16, 16), (1, 4, 256)),
        ((1, 4, 8, 8), [(-1, 256)], (1, 4, 16, 16), (1, 1024)),
        ((1, 4, 8, 8), [(0, 0, 64)], (2, 4, 2, 2), (2, 4, 4)),
        ((4, 4, 8, 8), [(4, -1)], (1, 4, 8, 8), (1, 256)),
        ((1, 5, 5, 12), [(1, 75, 4)], (2, 7, 3, 12), (2, 63, 4)),
        ((1, 6, 4, 4), [(1, 2, 3, 4, 4), (1, 6, 4, 4)], (2, 6, 5, 3), (2, 6, 5, 3)),
        ((1, 6, 1, 1), [(1, 6)], (3, 6, 1, 1), (3, 6)),
        ((1, 2, 5, 3), [(2, 5, 3), (1, 2, 5, 3)], (4, 2, 5, 3), (4, 2, 5, 3)),
        ((1, 64, 4), [(1, -1, 8, 4)], (1, 16, 4), (1, 2, 8, 4)),
    ],
)
@pytest.mark.parametrize("free", [False, True])
def test_a_constant_reshape_is_adapted(old, targets, new, expected, free):
    shape = [None if free and a != b else b for a, b in zip(old, new, strict=True)]
    x = noise(*new)
    assert_same(tercel.load(reshapes(old, *targets), shapes={"r0": shape}).run(x), [x.reshape(expected)])


def test_a_new_batch_with_newly_free_axes():
    x = noise(2, 4, 3, 5)
    loaded = tercel.load(reshapes((1, 4, 8, 8), (1, 4, 64)), shapes={"r0": (2, 4, None, None)})
    assert_same(loaded.run(x), [x.reshape(2, 4, 15)])


def test_one_reshape_after_another():
    graph = tercel.read(reshapes((1, 4, 8, 8), (1, 4, 64)))
    for shape, expected in [((2, 4, 8, 8), (2, 4, 64)), ((2, 4, 16, 16), (2, 4, 256)), ((1, 4, 8, 8), (1, 4, 64))]:
        graph.reshape({"r0": shape})
        assert graph.outputs[0].shape == expected


@pytest.mark.parametrize(
    ("old", "target", "new"),
    [
        ((1, 64, 4), (1, 8, 8, 4), (1, 256, 4)),
        ((1, 64, 4), (-1, 8, 8, 4), (1, 256, 4)),
        ((1, 6, 1, 1), (-1, 6), (1, 6, 2, 2)),
        ((1, 10), (10,), (2, 10)),
    ],
)
def test_without_one_reading_the_node_is_named_and_nothing_changes(old, target, new):
    graph = tercel.read(reshapes(old, target))
    before = graph.inputs, graph.outputs, graph.nodes
    with pytest.raises(tercel.InvalidArgumentError, match="'fold0'"):
        graph.reshape({"r0": new})
    assert (graph.inputs, graph.outputs, graph.nodes) == before


@pytest.mark.parametrize("target", [(-1, 2, 2, 8, 8), (0, 2, 2, 8, 8), (0, 2, -1, 8, 8)])
@pytest.mark.parametrize("shape", [(3, 4, 16, 4), (None, 4, 16, 4), (None, 4, None, None)])
def test_fixed_sizes_beside_a_free_batch(target, shape):
    x = noise(3, 4, 16, 4)
    loaded = tercel.load(reshapes(("n", 4, 8, 8), target), shapes={"r0": shape})
    assert_same(loaded.run(x), [x.reshape(3, 2, 2, 16, 4)])


def test_a_fixed_batch_beside_free_axes():
    x = noise(2, 4, 3, 3)
    loaded = tercel.load(reshapes((1, 4, "h", "w"), (1, 4, -1)), shapes={"r0": (2, 4, None, None)})
    assert_same(loaded.run(x), [x.reshape(2, 4, 9)])


def pyramid(shape):
    nodes = [
        node("MaxPool", "x", "small", kernel_shape=[2, 2], strides=[2, 2]),
        node("Resize", "small _ _ sizes", "large"),
        node("Add", "x large", "sum"),
        node("Slice", "sum starts ends", "y"),
    ]
    return model(nodes, {"x": list(shape)}, "y", sizes=shape, starts=[0, 1], ends=[shape[0], 3])


@pytest.mark.parametrize("shape", [(3, 4, 8, 8), (1, 4, 12, 6), (2, 4, 4, 10)])
def test_constant_sizes_and_slices_follow(shape):
    x = noise(*shape)
    assert_same(tercel.load(pyramid((1, 4, 8, 8)), shapes={"x": shape}).run(x), peer(pyramid(shape), x=x))


def test_constant_sizes_follow_axes_that_become_free():
    x = noise(2, 4, 6, 10)
    loaded = tercel.load(pyramid((1, 4, 8, 8)), shapes={"x": (None, 4, None, None)})
    assert_same(loaded.run(x), peer(pyramid(x.shape), x=x))


def test_a_resize_to_a_fixed_size_keeps_it():
    source = model([node("Resize", "x _ _ sizes", "y")], {"x": [1, 3, 8, 8]}, "y", sizes=[1, 3, 4, 4])
    assert tercel.load(source, shapes={"x": (2, 3, 16, 20)}).outputs[0].shape == (2, 3, 4, 4)


def test_taking_the_first_of_the_batch_is_not_done_silently():
    source = model([node("Gather", "x zero", "y", name="first")], {"x": [1, 5]}, "y", zero=np.int64(0))
    with pytest.raises(ValueError, match=r"'first'.*loses the batch"):
        tercel.load(source, shapes={"x": (2, 5)})


def test_a_first_axis_that_is_no_batch():
    source = model([node("MatMul", "a b", "y")], {"a": [2, 4], "b": [4, 3]}, "y")
    a, b = noise(2, 6), noise(6, 3)
    assert_same(tercel.load(source, shapes={"a": a.shape, "b": b.shape}).run([a, b]), [a @ b])


@pytest.mark.parametrize(
    "name", ["mobilenet_v1_0.5_128_quant.onnx", "shufflenet-v2-12-int8.onnx", "face_detection_short_range.tflite"]
)
def test_a_real_model_at_batch_two_gives_each_picture_its_answer(data, name):
    single = tercel.load(data / "models" / name)
    info = single.inputs[0]
    x = np.random.default_rng(0).uniform(0, 255 if info.dtype == np.uint8 else 1, (2, *info.shape[1:]))
    x = x.astype(info.dtype)
    both = tercel.load(data / "models" / name, shapes={info.name: x.shape}).run(x)
    for position, together in enumerate(both.values()):
        apart = np.concatenate([single.run(picture)[position] for picture in x])
        np.testing.assert_allclose(together, apart, atol=1e-4 * abs(apart).max(), strict=True)
