import sys
from pathlib import Path

import numpy as np
from cli.driving import BIRDS, invoke, refusal
from PIL import Image
from runtime.tiny import model, node, noise, peer

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_face_embeddings_are_those_of_onnx_runtime(tmp_path):
    # ArcFace's ports and its last layers, with its constant batch of 1.
    nodes = [
        node("Conv", "data w", "c", strides=[8, 8]),
        node("PRelu", "c slope", "p"),
        node("Reshape", "p flat", "f"),
        node("MatMul", "f dense", "features"),
    ]
    constants = {"w": noise(4, 3, 8, 8), "slope": noise(4, 1, 1), "flat": [1, 784], "dense": noise(784, 512)}
    (path := tmp_path / "arcface.onnx").write_bytes(
        source := model(nodes, {"data": [1, 3, 112, 112]}, "features", **constants)
    )
    faces, expected = [], []
    for seed in range(5):
        pixels = np.random.default_rng(seed).integers(0, 256, (112, 112, 3), np.uint8)
        Image.fromarray(pixels).save(face := tmp_path / f"{seed}.png")
        [[vector]] = peer(source, data=(pixels.transpose(2, 0, 1)[None] / 127.5 - 1).astype(np.float32))
        faces.append(face)
        expected.append(vector / np.linalg.norm(vector))
    example = sys.executable, EXAMPLES / "embed_faces.py", path
    result = invoke(*example, *faces, "--timeout", 600)
    assert result.stderr == ""
    likenesses = [float(line.split()[0]) for line in result.stdout.splitlines()]
    np.testing.assert_allclose(likenesses, np.array(expected) @ expected[0], atol=1e-4)
    assert "timeout" in refusal(*example, faces[0], "--timeout", 0)


def test_a_worker_thread_finds_the_parrot(data):
    result = invoke(sys.executable, EXAMPLES / "infer_in_thread.py", data / BIRDS, data / "images/parrot.jpg")
    score, best = result.stdout.split()[:2]
    assert best == "923" and 0.5 < float(score) < 1


def test_the_c_program_finds_the_parrot(command, data, tmp_path):
    strict = "-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{EXAMPLES.parent}/include"
    library = f"-L{command.parent}", f"-Wl,-rpath,{command.parent}", "-ltercel"
    invoke("cc", *strict, EXAMPLES / "classify.c", *library, "-o", tmp_path / "classify")
    example = tmp_path / "classify", data / BIRDS
    assert invoke(*example, data / "images/parrot.jpg").stdout.split()[1] == "923"
    assert refusal(*example, "missing.jpg").startswith("missing.jpg: no such file")
