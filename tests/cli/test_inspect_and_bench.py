import numpy as np
import pytest
from cli.driving import BIRDS, invoke, one_operator, refusal, report, save_model
from onnx.helper import make_node


@pytest.fixture
def convolution(tmp_path):
    nodes = [make_node("Conv", ["x", "w"], ["y"])]
    inputs = {"x": ("float32", ["n", 3, "h", "w"])}
    return save_model(tmp_path / "m.onnx", nodes, inputs, {"y": "float32"}, {"w": np.ones((4, 3, 3, 3), np.float32)})


def test_inspect_a_quantized_model(command, data):
    facts = report(command, "inspect", data / BIRDS)
    assert facts["inputs"][0]["quantization"] == {"scale": 1 / 128, "zero_point": 128, "axis": None}
    assert (facts["inputs"][0]["layout"], facts["outputs"][0]["shape"]) == ("NHWC", [1, 965])
    assert facts["integer_macs"] == facts["macs"] == pytest.approx(300e6, rel=0.01)
    assert (
        "prediction  uint8[1, 965]  scale 0.00390625  zero point 0" in invoke(command, "inspect", data / BIRDS).stdout
    )


def test_inspect_free_axes(command, convolution):
    assert report(command, "inspect", convolution)["inputs"][0]["shape"] == [None, 3, None, None]
    facts = report(command, "inspect", convolution, "--shape", "x=1x3x7x8")
    assert facts["outputs"][0]["shape"] == [1, 4, 5, 6]
    assert (facts["operators"], facts["macs"], facts["weight_bytes"]) == ({"Conv": 1}, 4 * 5 * 6 * 27, 4 * 27 * 4)


def test_a_model_that_cannot_run_can_be_inspected(command, tmp_path):
    model = one_operator(tmp_path / "m.onnx", [1], operator="Mystery")
    assert [node["type"] for node in report(command, "inspect", model)["unsupported"]] == ["Mystery"]
    assert "Mystery  (unsupported)" in invoke(command, "inspect", model).stdout


def test_an_edge_tpu_file_is_named(command, data):
    assert "Edge TPU" in refusal(command, "run", data / "models/split_concat_edgetpu.tflite", data / "images/owl.jpg")


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64"])
def test_bench(command, tmp_path, dtype):
    model = one_operator(tmp_path / "m.onnx", ["n", 100], dtype)
    good, bad = report(command, "bench", model, tmp_path / "missing", "--runs", 20, "--threads", 1, status=1)["results"]
    latency = good["latency_ms"]
    assert (good["runs"], good["threads"]) == (20, 1)
    assert 0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] == latency["max"]
    assert good["throughput_per_s"] == pytest.approx(1000 / latency["mean"])
    assert "no such file" in bad["error"]


def test_bench_needs_lengths_for_free_axes(command, convolution):
    assert "--shape" in refusal(command, "bench", convolution)
    assert "runs/s" in invoke(command, "bench", convolution, "--shape", "1x3x8x8", "--seconds", 0.01).stdout
