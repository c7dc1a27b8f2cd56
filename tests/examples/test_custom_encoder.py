import re
import shutil
import sys
from pathlib import Path

import onnx
from cli.driving import invoke

import tercel
from tools.models.builder import Builder
from tools.models.networks import pips_encoder
from tools.models.pictures import synthetic_pictures
from tools.models.weights import RandomWeights


def test_names_float32_and_the_scale_survive(data, tmp_path):
    """PIPs' encoder, for smaller pictures than its own."""
    builder = Builder(synthetic_pictures(2, 64, 64, seed=1), RandomWeights(seed=0))
    onnx.save(builder.finish("encoder", pips_encoder(builder)), tmp_path / "encoder.onnx")
    shutil.copytree(data / "images", tmp_path / "pictures", ignore=shutil.ignore_patterns("*.mp4"))
    example = Path(__file__).parents[2] / "examples/custom_encoder.py"
    result = invoke(sys.executable, example, tmp_path / "encoder.onnx", tmp_path / "pictures", tmp_path / "out.tercel")
    scale = re.fullmatch(r"output: float32\[1, 128, 8, 8\], (\S+) times the float model's values\n", result.stdout)[1]
    assert abs(float(scale) - 1) < 0.01
    assert float(re.search(r"(\S+) dB.* output\n", result.stderr)[1]) > 20 and "in a16_w16" in result.stderr
    assert tercel.read(tmp_path / "out.tercel").inputs == tercel.read(tmp_path / "encoder.onnx").inputs
