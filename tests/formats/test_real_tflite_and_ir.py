"""Published TFLite and OpenVINO IR files, on real pictures, against the peers."""

import numpy as np
import pytest
import tercel
from ai_edge_litert.interpreter import Interpreter, OpResolverType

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
    POSE: "000000252219.jpg",
    "landmarks-regression-retail-0009-fp32.xml": "face.jpg",
    "mobilenet_v1_0.25_224_1_metadata_1.tflite": "owl.jpg",
    "mobilenet_v2_1.0_224_inat_bird_quant.tflite": "parrot.jpg",
    "mobilenet_v2_1.0_224_quant.tflite": "parrot.jpg",
    "movenet_single_pose_lightning_ptq.tflite": "squat.bmp",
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
    print(verdict.detail)
