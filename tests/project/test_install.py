"""Installs the project as users do, and uses it from outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from runtime.tiny import convolution

from tools import ROOT

pytestmark = pytest.mark.install

RUN_MODEL = """
import numpy as np, tercel
print(np.__version__[0], tercel.load("model.onnx").run(np.ones((3, 4, 6)))["y"].shape)
"""


def output_of(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_pip_gives_the_package_and_the_command_under_both_numpys(tmp_path):
    (tmp_path / "model.onnx").write_bytes(convolution())
    programs = tmp_path / "venv/bin"
    output_of(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    shutil.rmtree(ROOT / "build/wheel", ignore_errors=True)
    # With the folder and flags of the development build, the compiler's cache holds nearly every object.
    werror = "ON" if os.environ.get("CI") else "OFF"
    settings = [
        "build-dir=build/wheel",
        f"cmake.define.TERCEL_WERROR={werror}",
        "cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache",
    ]
    output_of(programs / "pip", "install", ROOT, *(f"--config-settings={text}" for text in settings), cwd=tmp_path)
    assert output_of(programs / "python", "-c", RUN_MODEL, cwd=tmp_path) == "2 (1, 5, 4, 6)\n"
    assert "Conv" in output_of(programs / "tercel", "inspect", "model.onnx", cwd=tmp_path)
    if "CXX" not in os.environ:
        assert "clang++" in (ROOT / "build/wheel/compile_commands.json").read_text()
    [module] = tmp_path.glob("venv/lib/*/site-packages/tercel/_native*.so")
    assert str(ROOT) not in output_of("ldd", module, module.with_name("tercel"), cwd=tmp_path)
    if sys.version_info < (3, 13):  # the last for which NumPy 1 exists
        output_of(programs / "pip", "install", "numpy==1.26.*", cwd=tmp_path)
        assert output_of(programs / "python", "-c", RUN_MODEL, cwd=tmp_path) == "1 (1, 5, 4, 6)\n"


def test_cmake_gives_a_package_that_the_examples_build_with(tmp_path, command, data):
    output_of("cmake", "--install", command.parent, "--prefix", "prefix", cwd=tmp_path)
    output_of("prefix/bin/tercel", "--version", cwd=tmp_path)
    output_of("cmake", "-GNinja", "-S", ROOT / "examples", f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix", cwd=tmp_path)
    output_of("cmake", "--build", ".", "--target", "classify", "classify_c", cwd=tmp_path)
    files = ["models/mobilenet_v2_1.0_224_inat_bird_quant.tflite", "labels/inat_bird_labels.txt", "images/parrot.jpg"]
    assert "Ara macao" in output_of("./classify", *(data / name for name in files), cwd=tmp_path).splitlines()[0]

    [description] = tmp_path.glob("prefix/**/tercel.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", description, cwd=tmp_path).split()
    output_of("cc", ROOT / "examples/classify.c", *flags, f"-Wl,-rpath,{description.parents[1]}", cwd=tmp_path)
    for program in ("./a.out", "./classify_c"):
        assert output_of(program, data / files[0], data / files[2], cwd=tmp_path).split()[1] == "923"


def test_a_missing_library_is_reported_with_the_line_that_installs_it(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("fmt", "pugixml")]
    result = subprocess.run(["cmake", "-GNinja", ROOT, *hidden], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert "sudo apt-get install libfmt-dev libpugixml-dev" in result.stderr
