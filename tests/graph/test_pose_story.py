"""A pose model gets a pooled copy of its heatmaps as a third output, and then another input size."""

import numpy as np
import openvino
import openvino.opset13 as operators
from PIL import Image

import tercel

SHAPE = (1, 3, 256, 344)


def openvino_model(path):
    core = openvino.Core()
    model = core.read_model(path)
    heatmaps = model.output("Mconv7_stage2_L2").node.input_value(0)
    model.add_outputs(operators.max_pool(heatmaps, [1, 1], [1, 1], [1, 1], [1, 1], [3, 3]).output(0))
    model.reshape(SHAPE)
    # Its integer kernels saturate on CPUs without VNNI, so it evaluates FakeQuantize as written.
    return core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": "NO"})


def test_all_three_outputs_follow_the_new_size(data):
    path = data / "models/human-pose-estimation-0001-int8.xml"
    graph = tercel.read(path)
    graph.rename("Mconv7_stage2_L2", "heatmaps")
    graph.add_node("MaxPool", ["heatmaps"], output="pooled", kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    graph.add_output("pooled")
    graph.reshape({"data": SHAPE})
    assert [(info.name, info.shape[2:]) for info in graph.outputs] == [
        (name, (32, 43)) for name in ("Mconv7_stage2_L1", "heatmaps", "pooled")
    ]

    pixels = np.asarray(Image.open(data / "images/squat.bmp").convert("RGB").resize((344, 256)))[None, ..., ::-1]
    x = pixels.transpose(0, 3, 1, 2).astype(graph.inputs[0].dtype)
    outputs = tercel.load(graph).run(x)
    # One tie that rounds the other way spreads through all later layers, as the least change to the pixels does.
    peer = openvino_model(path)
    dithered = x + np.random.default_rng(0).integers(0, 2, x.shape).astype(x.dtype)
    for ours, theirs, nearby in zip(outputs.values(), peer(x).to_tuple(), peer(dithered).to_tuple(), strict=True):
        assert abs(ours - theirs).mean() <= abs(nearby - theirs).mean()
    joints = [maps[0, :18].reshape(18, -1) for maps in (outputs["heatmaps"], peer(x)[1])]
    seen = joints[1].max(1) > 0.3
    assert seen.sum() >= 10
    places = [np.unravel_index(maps[seen].argmax(1), (32, 43)) for maps in joints]
    np.testing.assert_allclose(*places, atol=1)

    graph.set_input("data", dtype="uint8", layout="NHWC")
    for ours, before in zip(tercel.load(graph).run(pixels).values(), outputs.values(), strict=True):
        np.testing.assert_array_equal(ours, before)
