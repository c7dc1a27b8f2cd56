"""Published TFLite and OpenVINO IR files, on real pictures, against the peers."""

import numpy as np
import pytest
from formats.openvino.saving import CORE, expected_of
from formats.tflite.building import Builder, schema

import tercel
from tools.bench import oracle, runtimes
from tools.bench.description import describe
from tools.bench.inputs import make_inputs

POSE = "human-pose-estimation-0001-int8.xml"
PICTURES = {
    "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite": "pets.jpg",
    "deeplabv3_mnv2_dm05_pascal_quant.tflite": "cat_720p.jpg",
    "face-detection-retail-0004-fp16.xml": "face.jpg",
    "face-reidentification-retail-0095-fp16.xml": "face.jpg",
    "face_detection_short_range.tflite": "face.jpg",
    "landmarks-regression-retail-0009-fp32.xml": "face.jpg",
    "mobilenet_v1_0.25_224_1_metadata_1.tflite": "owl.jpg",
    "mobilenet_v2_1.0_224_inat_bird_quant.tflite": "parrot.jpg",
    "mobilenet_v2_1.0_224_quant.tflite": "parrot.jpg",
    "selfie_segmentation.tflite": "face.jpg",
    "traffic_model.tflite": "000000303818.jpg",
    "vww_96_int8.tflite": "face.jpg",
    "yunet_120x160_dynamic_range.tflite": "face.jpg",
}


def picture_inputs(model, picture, shapes=None):
    inputs = make_inputs(model, picture, shapes)
    if model.path.suffix == ".xml" or "yunet" in model.path.name:  # these take 0..255, and find nothing in -1..1
        return {name: np.round((array + 1) * 127.5) for name, array in inputs.items()}
    return inputs


@pytest.mark.parametrize("name", PICTURES)
def test_agrees_with_a_peer(data, name):
    model = describe(data / "models" / name)
    inputs = picture_inputs(model, data / "images" / PICTURES[name])
    loaded = tercel.load(model.path)
    assert [info.name for info in loaded.inputs] == list(inputs)
    assert [info.name for info in loaded.outputs] == model.output_names
    verdict = oracle.check(model, inputs, dict(loaded.run(inputs)))
    assert verdict.agrees, verdict.detail


def joints(heatmaps):
    """The place of each joint's highest peak, where there is a clear one."""
    return {
        i: np.unravel_index(plane.argmax(), plane.shape)
        for i, plane in enumerate(heatmaps[0, :18])
        if plane.max() > 0.4
    }


@pytest.mark.parametrize("width", [456, 344])
def test_the_pose_model_at_its_own_and_another_size(data, width):
    model = describe(data / "models" / POSE)
    shapes = {"data": (1, 3, 256, width)}
    inputs = picture_inputs(model, data / "images/000000252219.jpg", shapes)
    loaded = tercel.load(model.path, shapes=shapes)
    assert all(step.integer for step in loaded.plan()["steps"] if step.macs)
    answer = loaded.run(inputs)
    assert list(answer) == model.output_names
    graph = CORE.read_model(model.path)
    graph.reshape(shapes)
    exact = expected_of(graph, inputs)
    # Sixty roundings in a row part any two runtimes, OpenVINO's own two included, by many steps at a few peaks.
    for actual, expected in zip(answer.values(), exact, strict=True):
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).mean() < np.ptp(expected) / 255 / 4
    expected = joints(exact[1])
    assert len(expected) >= 10
    for joint, place in expected.items():
        assert answer[1][0, joint][place] > 0.9 * answer[1][0, joint].max()


def test_movenet_finds_the_joints_that_litert_does(data):
    """Its output follows from an argmax, so it is judged by its task: to within a cell of its 48 by 48 heatmaps."""
    model = describe(data / "models/movenet_single_pose_lightning_ptq.tflite")
    inputs = make_inputs(model, data / "images/squat.bmp")
    places = tercel.load(model.path).run(inputs)["output_0"][0, 0, :, :2]
    assert np.abs(places - runtimes.run("litert", model, inputs)[model.output_names[0]][0, 0, :, :2]).max() < 1 / 48


def test_posenet_runs_once_cut_before_its_decoder(data, tmp_path):
    path = data / "models/posenet_mobilenet_v1_075_353_481_16_quant_decoder.tflite"
    with pytest.raises(tercel.UnsupportedError, match="PosenetDecoderOp"):
        tercel.load(path)
    graph = tercel.read(path)
    graph.cut(outputs=next(node for node in graph.nodes if node.type == "PosenetDecoderOp").inputs)

    # The peers get the same cut, made in the file.
    peer = Builder()
    peer.model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    subgraph = peer.model.subgraphs[0]
    subgraph.outputs = subgraph.operators.pop().inputs
    (tmp_path / "cut.tflite").write_bytes(peer.bytes())
    model = describe(tmp_path / "cut.tflite")
    inputs = make_inputs(model, data / "images/squat.bmp")
    verdict = oracle.check(model, inputs, dict(tercel.load(graph).run(inputs)))
    assert verdict.agrees, verdict.detail


@pytest.mark.parametrize("name", ["coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite", "traffic_model.tflite"])
def test_the_best_detection_has_a_peers_score(data, name):
    """The rule for detections looks only at confident ones, of which a picture may have none."""
    model = describe(data / "models" / name)
    inputs = make_inputs(model, data / "images/000000303818.jpg")
    ours, theirs = tercel.load(model.path).run(inputs), runtimes.run("litert", model, inputs)
    scores = model.detections[2]
    assert ours[scores][0, 0] == pytest.approx(theirs[scores][0, 0], abs=0.05)
    assert ours[scores][0, 0] > 0.1
