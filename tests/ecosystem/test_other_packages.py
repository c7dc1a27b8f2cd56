"""Tercel among packages that are too large for every run of the tests. To run these:

python -m venv build/ecosystem && build/ecosystem/bin/pip install -r tests/ecosystem/requirements.txt
TERCEL_ECOSYSTEM_PYTHON=$PWD/build/ecosystem/bin/python ./dev test python tests/ecosystem -s

For NumPy 1.26, pin that there with tensorflow-cpu 2.18 and opencv-python 4.11; later ones need NumPy 2.
"""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from cli.driving import BIRDS
from PIL import Image, ImageDraw, ImageFont

import tercel
from tools import ROOT

PYTHON = os.environ.get("TERCEL_ECOSYSTEM_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="set TERCEL_ECOSYSTEM_PYTHON; see the top of this file")

AMONG_FRAMEWORKS = """
import importlib, sys
for name in sys.argv[3:]:
    globals()[name] = importlib.import_module(name)
import numpy as np
model = tercel.load(sys.argv[1], max_batch=2)
pixels = cv2.resize(cv2.imread(sys.argv[2]), (224, 224), interpolation=cv2.INTER_AREA)[..., ::-1]
out = np.zeros((2, 965), np.uint8)
for job in [model.submit(pixels, out=out[0]), model.submit(tensorflow.constant(pixels), out=out[1])]:
    job.result()
theirs = tensorflow.lite.Interpreter(sys.argv[1])
theirs.allocate_tensors()
theirs.set_tensor(theirs.get_input_details()[0]["index"], pixels[None].copy())
theirs.invoke()
from onnxruntime import datasets
x, sigmoid = np.zeros((3, 4, 5), np.float32), datasets.get_example("sigmoid.onnx")
halves = onnxruntime.InferenceSession(sigmoid).run(None, {"x": x})[0] + tercel.load(sigmoid).run(x)[0]
scores = theirs.get_tensor(theirs.get_output_details()[0]["index"])
print(np.__version__, *out.argmax(1), scores.argmax(), halves.mean())
"""

READ_TEXT = """
import json, statistics, sys, time
import cv2
from rapidocr_onnxruntime import RapidOCR
from rapidocr_onnxruntime.utils import infer_engine
if sys.argv[2] == "tercel":
    from tercel.compat.onnxruntime import InferenceSession
    infer_engine.InferenceSession = InferenceSession
times, picture = [], cv2.imread(sys.argv[1])
start = time.perf_counter()
reader = RapidOCR()
for _ in range(6):
    lines, _ = reader(picture)
    times.append(-start + (start := time.perf_counter()))
print(json.dumps([lines, times[0], statistics.median(times[1:])]))
"""


def output_of(*arguments, wrapper=()):
    result = subprocess.run([*wrapper, PYTHON, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("order", ["tercel tensorflow onnxruntime cv2", "cv2 onnxruntime tensorflow tercel"])
def test_any_order_of_imports(data, order):
    version, *answers = output_of(
        "-c", AMONG_FRAMEWORKS, data / BIRDS, data / "images/parrot.jpg", *order.split()
    ).split()
    print(f"NumPy {version}")
    assert answers == ["923", "923", "923", "1.0"]


def test_rapidocr_reads_what_it_reads_on_onnx_runtime(tmp_path):
    texts = ["A tercel is a male falcon", "Invoice 20481, total 37.50", "Platform 9 departs 14:05", "KEEP THIS SIDE UP"]
    picture = Image.new("RGB", (960, 540), "ivory")
    for row, text in enumerate(texts):
        ImageDraw.Draw(picture).text((60, 50 + 110 * row), text, "navy", ImageFont.load_default(36 + 6 * row))
    picture.save(path := tmp_path / "text.png")
    found = {}
    for runtime in ("onnxruntime", "tercel"):
        found[runtime], first, later = json.loads(output_of("-c", READ_TEXT, path, runtime))
        print(f"{runtime}: {1000 * first:.0f} ms to load and read once, and then {1000 * later:.0f} ms a picture")
    for ours, theirs, text in zip(found["tercel"], found["onnxruntime"], texts, strict=True):
        assert ours[:2] == theirs[:2]  # the box and the text
        assert ours[2] == pytest.approx(theirs[2], abs=1e-3)
        assert ours[1].replace(" ", "") == text.replace(" ", "")


def test_ray_data_gives_the_vectors_that_one_process_does(data, tmp_path):
    path = data / "models/face-reidentification-retail-0095-fp16.xml"
    pictures = shutil.copytree(data / "images", tmp_path / "pictures")
    # Ray listens on every interface, so it gets a network with nothing but loopback.
    private_network = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    output_of(ROOT / "examples/embed_with_ray.py", path, pictures, tmp_path / "vectors", wrapper=private_network)
    to_json = "import sys, json, pyarrow.parquet as p; print(json.dumps(p.read_table(sys.argv[1]).to_pylist()))"
    rows = json.loads(output_of("-c", to_json, tmp_path / "vectors"))
    assert sorted(row["path"] for row in rows) == sorted(
        str(file) for file in pictures.iterdir() if file.suffix != ".mp4"
    )
    model = tercel.load(path, threads=1)
    for row in rows:
        vector = model.run(tercel.Image.open(row["path"]).to_input(model))[0].ravel()
        np.testing.assert_allclose(row["embedding"], vector / np.linalg.norm(vector), atol=1e-6)
