"""The library starts, and chooses kernels that run, on CPUs without AVX and without SSE4."""

import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest
from runtime.tiny import convolution, noise, peer


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these CPUs are x86-64")
@pytest.mark.parametrize(("cpu", "isa"), [("Nehalem", "sse4"), ("qemu64", "portable")])
def test_a_model_runs(command, tmp_path, cpu, isa):
    assert shutil.which("qemu-x86_64"), "install qemu-user, as ./dev test does"

    def emulated(*arguments):
        environment = os.environ | {"TERCEL_ISA": ""}
        words = ["qemu-x86_64", "-cpu", cpu, *arguments]
        return subprocess.run(words, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout

    assert emulated(sys.executable, "-c", "import tercel; print(tercel.isa())") == f"{isa}\n"
    (tmp_path / "model.onnx").write_bytes(convolution())
    np.save(tmp_path / "x.npy", noise(1, 3, 4, 6))
    emulated(command, "run", tmp_path / "model.onnx", tmp_path / "x.npy", "--save", tmp_path / "saved")
    [saved] = (tmp_path / "saved").rglob("*.npy")
    np.testing.assert_allclose(np.load(saved), peer(convolution(), x=noise(1, 3, 4, 6))[0], atol=1e-4)
