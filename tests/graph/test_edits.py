"""Graph's edits, other than reshape."""

import copy

import numpy as np
import pytest
from runtime.tiny import assert_same, convolution, model, node, noise, peer

import tercel

X = noise(1, 3, 4, 6)
PIXELS = np.random.default_rng(0).integers(0, 256, (1, 4, 6, 3), np.uint8)


def names(ports):
    return [port.name for port in ports]


def quantized_inside():
    nodes = [
        node("QuantizeLinear", "x scale zero", "q"),
        node("DequantizeLinear", "q scale zero", "d"),
        node("Neg", "d", "n"),
        node("QuantizeLinear", "n scale zero", "r"),
        node("DequantizeLinear", "r scale zero", "y"),
    ]
    return tercel.read(model(nodes, {"x": [3]}, "y", scale=np.float32(0.5), zero=np.int8(10)))


def test_added_nodes_follow_a_later_reshape():
    graph = tercel.read(convolution())
    untouched = copy.copy(graph)
    graph.rename("y", "maps")
    graph.rename("x", "picture")
    graph.add_constant("gain", 2.0)
    graph.add_node("MaxPool", ["maps"], output="pooled", kernel_shape=[3, 3], pads=(1, 1, 1, 1))
    graph.add_node("Clip", ["pooled", None, "gain"], output="clipped")
    graph.add_node("LeakyRelu", ["conv"], output="leaky", alpha=2)
    for name in ("clipped", "leaky", "maps"):
        graph.add_output(name)
    graph.reshape({"picture": (2, 3, 5, 7)})
    nodes = [
        node("Conv", "x w", "c", pads=[1, 1, 1, 1]),
        node("Relu", "c", "y"),
        node("MaxPool", "y", "p", kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("Clip", "p _ gain", "q"),
        node("LeakyRelu", "c", "l", alpha=2.0),
    ]
    same = model(nodes, {"x": [2, 3, 5, 7]}, "y q l", w=noise(5, 3, 3, 3, seed=1), gain=np.float32(2))
    outputs = tercel.load(graph).run({"picture": noise(2, 3, 5, 7)})
    assert list(outputs) == ["maps", "clipped", "leaky"]
    assert_same(outputs, peer(same, x=noise(2, 3, 5, 7)))
    assert names(untouched.inputs + untouched.outputs) == ["x", "y"]


def test_a_node_with_several_outputs_on_a_quantized_tensor(data):
    path = data / "models/vww_96_int8.tflite"
    graph = tercel.read(path)
    graph.add_constant("k", [1])
    graph.add_node("TopK", [graph.outputs[0].name, "k"], output=["score", "class"])
    graph.cut(outputs=["score", "class"])
    x = np.zeros((96, 96, 3), np.int8)
    scores = tercel.load(path, dequantize=True).run(x)[0]
    assert_same(tercel.load(graph).run(x), [scores.max(1, keepdims=True), scores.argmax(1, keepdims=True)])


def test_the_two_sides_of_a_cut_make_the_whole():
    head, tail = tercel.read(convolution()), tercel.read(convolution())
    head.cut(outputs=["c"])
    tail.cut(inputs=["c"])
    assert [found.type for found in head.nodes] == ["Conv"]
    assert names(tail.inputs) == ["c"]
    assert_same(tercel.load(tail).run(tercel.load(head).run(X)), peer(convolution(), x=X))


def test_a_cut_at_one_result_of_a_split():
    nodes = [node("Split", "x", "a b"), node("Sub", "a b", "y")]
    graph = tercel.read(model(nodes, {"x": [4], "unused": [1]}, "y"))
    graph.cut(inputs=["b"])
    assert names(graph.inputs) == ["b", "x"]
    assert tercel.load(graph).run([np.float32([10, 20]), np.float32([1, 2, 3, 4])])[0].tolist() == [-9, -18]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda graph: graph.rename("z", "a"), "no tensor 'z'"),
        (lambda graph: graph.rename("y", "c"), "'c' already"),
        (lambda graph: graph.rename("y", ""), "empty"),
        (lambda graph: graph.add_constant("w", [1]), "'w' already"),
        (lambda graph: graph.add_constant("text", "words"), "'text' has elements"),
        (lambda graph: graph.add_output("z"), "no tensor 'z'"),
        (lambda graph: graph.add_node("Mystery", ["y"], output="z"), "Mystery"),
        (lambda graph: graph.add_node("Relu", ["y"], output="c"), "'c' already"),
        (lambda graph: graph.add_node("Relu", ["y"], output="z", slope=1), "'slope'"),
        (lambda graph: graph.add_node("Relu", [], output="z"), "Relu"),
        (lambda graph: graph.add_node("MaxPool", ["y"], output="z"), "kernel_shape"),
        (lambda graph: graph.add_node("MaxPool", ["y"], output="z", kernel_shape={}), "kernel_shape"),
        (lambda graph: graph.add_node("Add", ["x", "y"], output="z"), "do not broadcast"),
        (lambda graph: graph.cut(), "needs inputs or outputs"),
        (lambda graph: graph.cut(outputs=["c", "c"]), "twice"),
        (lambda graph: graph.cut(inputs=["y"], outputs=["c"]), "no output depends on 'y'"),
        (lambda graph: graph.set_input("c", dtype="uint8"), "no input 'c'"),
        (lambda graph: graph.set_input("x", layout="HWC"), "NHWC or NCHW"),
        (lambda graph: graph.set_input("x", dtype="pixels"), "not an element type"),
        (lambda graph: graph.set_input("x", dtype="uint8", preprocess=tercel.Preprocess(std=0)), "std"),
        (lambda graph: graph.set_output("y", dtype="uint8", layout="NHWC"), "no uint8 form"),
    ],
)
def test_a_failed_edit_says_why_and_changes_nothing(edit, words):
    graph = tercel.read(convolution())
    before = graph.inputs, graph.outputs, graph.nodes
    with pytest.raises(tercel.Error, match=words):
        edit(graph)
    assert (graph.inputs, graph.outputs, graph.nodes) == before


def test_pixels_in_and_channels_last_out():
    mean, std = np.float32([120, 110, 100]), np.float32([50, 60, 70])
    graph = tercel.read(convolution())
    graph.set_input("x", dtype="uint8", layout="NHWC", preprocess=tercel.Preprocess("bgr", mean, std))
    graph.set_output("y", layout="NHWC")
    graph.reshape({"x": (1, None, None, 3)})
    loaded = tercel.load(graph)
    assert loaded.inputs == [tercel.TensorInfo("x", (1, None, None, 3), np.dtype("uint8"), "NHWC", None)]
    assert (loaded.outputs[0].name, loaded.outputs[0].layout) == ("y", "NHWC")
    expected = [peer(convolution(), x=((PIXELS - mean) / std).transpose(0, 3, 1, 2))[0].transpose(0, 2, 3, 1)]
    assert_same(loaded.run(PIXELS), expected)
    assert_same(loaded.run(tercel.Image(PIXELS[0, ..., ::-1], "rgb").to_input(loaded)), expected)


def test_a_float_input_keeps_its_preprocess_for_pictures():
    graph = tercel.read(convolution())
    graph.set_input("x", preprocess=tercel.Preprocess(mean=128, std=64))
    loaded = tercel.load(graph)
    expected = peer(convolution(), x=(PIXELS.transpose(0, 3, 1, 2) - np.float32(128)) / 64)
    assert loaded.preprocess == tercel.Preprocess(mean=128, std=64)
    assert_same(loaded.run(X), peer(convolution(), x=X))
    assert_same(loaded.run(tercel.Image(PIXELS[0], "rgb").to_input(loaded)), expected)
    graph.set_input("x", dtype=np.uint8, layout="NHWC")
    assert_same(tercel.load(graph).run(PIXELS), expected)


@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, 10), (np.uint8, 138)])
def test_raw_quantized_numbers_when_asked_for_and_back(dtype, zero):
    graph = quantized_inside()
    graph.set_input("x", dtype=dtype)
    graph.set_output("y", dtype=dtype)
    loaded = tercel.load(graph)
    assert loaded.inputs[0].quantization == loaded.outputs[0].quantization == tercel.Quantization(0.5, zero)
    assert_same(loaded.run(dtype([zero - 7, zero, zero + 100])), [dtype([zero + 7, zero, zero - 100])])
    graph.set_input("x", dtype="float32")
    graph.set_output("y", dtype="float16")
    assert_same(tercel.load(graph).run(np.float32([1.1, -3, 0])), [np.float16([-1, 3, 0])])
