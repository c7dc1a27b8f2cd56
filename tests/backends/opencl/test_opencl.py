"""Whole models on OpenCL, which is PoCL where there is no GPU. The kernels' own tests are the CPU's."""

import os
import subprocess
import sys

import numpy as np
import pytest
from cli.driving import BIRDS, invoke, one_operator, refusal, report
from runtime.tiny import assert_same, convolution, model, node, noise, peer

import tercel
from tools.models import export

# A product, an operator that has no kernel, and another product.
SANDWICH = model(
    [node("Conv", "x w", "a", name="first"), node("CumSum", "a axis", "b", name="sums"), node("Conv", "b w", "y")],
    {"x": [1, 4, "height", 5]},
    "y a x",
    w=noise(4, 4, 1, 1),
    axis=np.int64(1),
)


def random_input(loaded):
    (port,) = loaded.inputs
    return np.random.default_rng(0).integers(0, 256, port.shape).astype(port.dtype)


def answers(path, **options):
    """Of the device and the CPU, once it is sure that the device has all products."""
    loaded = tercel.load(path, device="opencl", **options)
    assert {step.device[:8] for step in loaded.plan()["steps"] if step.macs} == {"opencl:0"}
    given = random_input(loaded)
    return zip(loaded.run(given).values(), tercel.load(path).run(given).values(), strict=True)


@pytest.mark.parametrize(
    "name",
    [BIRDS, "models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite", "models/human-pose-estimation-0001-int8.xml"],
)
def test_integer_models_give_the_same_bytes(data, name):
    for ours, expected in answers(data / name):
        assert ours.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", ["yolox", "resnet50"])
def test_float_models_agree(data, tmp_path, name):
    path = data / "models/yolox_nano.onnx" if name == "yolox" else export(name, "fp32", tmp_path)
    for ours, expected in answers(path):
        np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


def test_fp16_halves_the_weights_and_stays_close(data):
    path = data / "models/SqueezeNet_fp16.onnx"
    for ours, expected in answers(path, precision="fp16"):
        np.testing.assert_allclose(ours, expected, atol=1e-2 * np.abs(expected).max())
    full, half = (tercel.load(path, device="opencl", precision=each).plan() for each in ("fp32", "fp16"))
    assert half["weight_bytes"] < 0.55 * full["weight_bytes"]


def test_the_cpu_takes_what_has_no_kernel():
    loaded = tercel.load(SANDWICH, device="opencl")
    for height in (3, 7):
        x = noise(1, 4, height, 5)
        assert_same(loaded.run(x), peer(SANDWICH, x=x))
    steps = loaded.plan({"x": x.shape})["steps"]
    assert [step.device[:3] for step in steps if step.macs or step.name == "sums"][:2] == ["ope", "cpu"]
    assert {step.reason for step in steps if step.device == "cpu"} == {"there is no kernel for CumSum"}


def test_inspect_and_profile_say_what_runs_where(command, tmp_path):
    path = tmp_path / "sandwich.onnx"
    path.write_bytes(SANDWICH)
    arguments = [path, "--device", "opencl", "--shape", "1x4x3x5"]
    assert "on cpu, from 'sums': there is no kernel for CumSum" in invoke(command, "inspect", *arguments).stdout
    placement = report(command, "inspect", *arguments)["placement"]
    assert [(run["device"][:3], run["macs"]) for run in placement] == [("ope", 240), ("cpu", 0), ("ope", 240)]
    assert "conv" in invoke(command, "profile", *arguments, "--runs", 1).stdout


def run_script(text, **environment):
    result = subprocess.run([sys.executable, "-c", text], env=os.environ | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_two_devices_serve_one_queue_and_a_fork_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_bytes(convolution())
    script = f"""
import os, numpy as np, tercel
path = {str(tmp_path / "model.onnx")!r}
model, cpu = tercel.load(path, device="opencl:0,1"), tercel.load(path)
inputs = np.random.default_rng(0).standard_normal((40, 1, 3, 4, 6)).astype(np.float32)
for x, job in [(x, model.submit(x)) for x in inputs]:
    np.testing.assert_allclose(job.result()[0], cpu.run(x)[0], atol=1e-5)
if os.fork() == 0:
    try:
        model.run(x)
    except tercel.DeviceError as error:
        del model
        os._exit("forked" not in str(error))
    os._exit(1)
assert os.wait()[1] == 0
"""
    run_script(script, POCL_DEVICES="pthread pthread")


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"device": "opencl:99"}, tercel.DeviceError, "no device 'opencl:99', only opencl:0"),
        ({"device": "opencl:0,"}, tercel.DeviceError, "no device 'opencl:0,'"),
        ({"device_options": {"library": "libabsent.so"}}, tercel.DeviceError, "libabsent.so.*install"),
        ({"device_options": {"library": "libm.so.6"}}, tercel.DeviceError, "libm.so.6 is no OpenCL library"),
        ({"device_options": {"timeout": "soon"}}, ValueError, "'timeout' is 'soon'"),
        ({"device_options": {"speed": 1}}, ValueError, "no option 'speed'"),
        ({"precision": "bf16"}, tercel.UnsupportedError, "bf16"),
    ],
)
def test_bad_options_are_refused(options, error, text):
    with pytest.raises(error, match=text):
        tercel.load(convolution(), **{"device": "opencl"} | options)


def test_a_missing_driver_is_an_error(command, tmp_path, monkeypatch):
    path = one_operator(tmp_path / "model.onnx", [1])
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert "OpenCL finds no device; install" in refusal(command, "bench", path, "--device", "opencl")
