import struct
from pathlib import Path

import numpy as np
import pytest
from formats.onnx.building import noise
from quantize.networks import encoder, graph_of, saved

import tercel

KEPT = Path(__file__).with_name("version_1.tercel")


def results(source, *inputs):
    return [
        (name, value.dtype, value.shape, value.tobytes()) for name, value in tercel.load(source).run([*inputs]).items()
    ]


def test_every_real_model_comes_back_the_same(data, tmp_path):
    paths = sorted(path for path in (data / "models").iterdir() if path.suffix != ".bin" and "edgetpu" not in path.name)
    assert len(paths) > 20
    for path in paths:
        graph = tercel.read(path)
        stored = saved(graph, tmp_path)
        again = tercel.read(stored)
        assert (again.inputs, again.outputs, again.nodes) == (graph.inputs, graph.outputs, graph.nodes), path
        assert saved(again, tmp_path) == stored, path
        if all(node.supported for node in graph.nodes):
            shapes = [[n or (64 if axis else 1) for axis, n in enumerate(port.shape)] for port in graph.inputs]
            inputs = [
                (np.abs(noise(*shape)) * 50).astype(port.dtype)
                for shape, port in zip(shapes, graph.inputs, strict=True)
            ]
            assert results(stored, *inputs) == results(graph, *inputs), path


def test_subgraphs_bools_and_empty_arrays(tmp_path):
    graph = graph_of(
        """g (float[n, 3] x, bool flag) => (float[?, ?] y, float[?, ?] z) {
          y = If(flag) <then_branch = t () => (float[?, ?] a) { a = Where(mask, x, minus_zero) },
                        else_branch = e () => (float[?, ?] b) { b = Concat<axis=0>(x, none) }>
          z = LeakyRelu<alpha=-0.0>(x)
        }""",
        mask=np.array([True, False, True]),
        minus_zero=np.float32(-0.0),
        none=np.zeros((0, 3), "f"),
    )
    for flag in (True, False):
        inputs = noise(2, 3), np.array(flag)
        assert results(saved(graph, tmp_path), *inputs) == results(graph, *inputs)


def test_any_damage_is_refused(tmp_path):
    stored = saved(graph_of("g (float[2] x) => (float[2] y) { y = Add(x, b) }", b=noise(2)), tmp_path)
    flipped = [stored[:i] + bytes([stored[i] ^ 1 << i % 8]) + stored[i + 1 :] for i in range(len(stored))]
    for damaged in [
        *flipped,
        *(stored[:i] for i in range(len(stored))),
        stored + b"\0",
        stored.replace(b"\n", b"\r\n"),
    ]:
        with pytest.raises(tercel.InvalidModelError):
            tercel.read(damaged)
    with pytest.raises(tercel.InvalidModelError, match=f"cut short, with 100 of {len(stored)} bytes"):
        tercel.read(stored[:100])


def test_saving_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "saved.tercel").symlink_to("real")
    assert saved(encoder(), tmp_path) == (tmp_path / "real").read_bytes() != b""
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    with pytest.raises(tercel.FileError, match="folder"):
        encoder().save(tmp_path)


def test_the_kept_file_of_version_1():
    """It is never made again: users' files are like it. Its integer results are the same bytes on every CPU."""
    assert struct.unpack_from("<8s8xI", KEPT.read_bytes()) == (b"\x89TERCEL\n", 1)
    model = tercel.load(KEPT)
    assert model.labels == ["red", "green", "blue", "gräy"]
    assert model.preprocess == tercel.Preprocess("bgr", (1, 2, 3), 128, "letterbox", 114, (16, 12), "area", "top_left")
    assert [(port.name, port.shape) for port in model.inputs + model.outputs] == [
        ("image", (1, 3, None, None)),
        ("scores", (1, 4)),
    ]
    pixels = (np.arange(12 * 16 * 3).reshape(12, 16, 3) * 7 % 256).astype("uint8")
    image = tercel.Image(pixels, "rgb")
    assert model.run(image.to_input(model))["scores"].tobytes().hex() == "0c509dbe5545ca3df5aa24bdbe060f3f"
    assert [best.label for best in tercel.Classifier(model)(image)] == ["gräy", "green", "blue"]
