"""Published ONNX files, and the standard networks, agree with ONNX Runtime on photographs."""

import pytest

import tercel
from tools import models
from tools.bench import oracle, runtimes
from tools.bench.agreement import judge
from tools.bench.description import describe
from tools.bench.inputs import make_inputs

FILES = {
    "SqueezeNet_fp16": "parrot.jpg",
    "en_PP-OCRv3_det_infer": "000000303818.jpg",
    "mobilenet_v1_0.5_128_quant": "owl.jpg",
    "shufflenet-v2-12-int8": "parrot.jpg",
    "super_resolution": "cat_720p.jpg",
    "yolox_nano": "000000252219.jpg",
    "yunet_n_dynamic": "face.jpg",
}
TAKE_0_TO_255 = {"yolox_nano", "yunet_n_dynamic"}


def assert_agrees(path, picture, shapes=None):
    model = describe(path)
    inputs = make_inputs(model, picture, shapes)
    if path.stem in TAKE_0_TO_255:
        inputs = {name: (array + 1) * 127.5 for name, array in inputs.items()}
    peers = [name for name, peer in runtimes.PEERS.items() if name.startswith("onnxruntime") and peer.takes(model)]
    _, sound = oracle.vet(model, {name: runtimes.run(name, model, inputs) for name in peers})
    verdict = judge(model, dict(tercel.load(path).run(inputs)), sound)
    assert verdict.agrees, verdict.detail


def test_every_published_file_is_listed_here(data):
    assert {path.stem for path in (data / "models").glob("*.onnx")} == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_published_file(data, name):
    assert_agrees(data / "models" / f"{name}.onnx", data / "images" / FILES[name])


@pytest.mark.parametrize(
    ("name", "shape"), [("en_PP-OCRv3_det_infer", (2, 3, 96, 224)), ("yunet_n_dynamic", (2, 3, 160, 96))]
)
def test_published_file_at_another_size(data, name, shape):
    path = data / "models" / f"{name}.onnx"
    assert_agrees(path, data / "images" / FILES[name], {describe(path).inputs[0].name: shape})


@pytest.mark.parametrize("precision", models.PRECISIONS)
@pytest.mark.parametrize("name", models.NETWORKS)
def test_standard_network(data, tmp_path, name, precision):
    path = models.export(name, precision, tmp_path)
    assert_agrees(path, data / "images" / "parrot.jpg")
    path.unlink()
