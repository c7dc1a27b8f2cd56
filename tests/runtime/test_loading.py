"""What `load` and `inspect` take, and what they say of the rest."""

import io
import json
import re
import tarfile

import numpy as np
import pytest
from runtime.tiny import assert_same, convolution, model, node, noise, peer

import tercel

X = noise(1, 3, 4, 6)


def with_unknown_operators():
    nodes = [
        node("Conv", "x w", 'before"it'),
        node("Warp", 'before"it', "warped", domain="vendor", name="first"),
        node("Mystery", "warped", "hidden", name="second"),
        node("Conv", "hidden w", "y"),
    ]
    return model(nodes, {"x": [1, 3, 4, 6]}, "y", w=noise(3, 3, 1, 1))


def suggested_cut(source):
    with pytest.raises(tercel.UnsupportedError) as caught:
        tercel.load(source)
    graph = tercel.read(source)
    graph.cut(outputs=json.loads(re.search(r"cut\(outputs=(\[.*\])\)", str(caught.value))[1]))
    return str(caught.value), tercel.load(graph)


def test_every_source_gives_the_same_model_and_is_not_needed_afterwards(tmp_path):
    path = tmp_path / "mod\udce9le é.BIN"
    path.write_bytes(convolution())
    contents = bytearray(convolution())
    models = [tercel.load(source) for source in (path, str(path), contents, memoryview(contents), tercel.read(path))]
    path.write_bytes(bytes(len(contents)))
    contents[:] = bytes(len(contents))
    for loaded in models:
        assert loaded.inputs == [tercel.TensorInfo("x", (1, 3, 4, 6), np.dtype("float32"), "NCHW", None)]
        assert_same(loaded.run(X), peer(convolution(), x=X))


def hailo_archive():
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("network.hn"))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "contents", "kind", "words"),
    [
        ("missing.onnx", None, FileNotFoundError, "no such file"),
        ("empty.tflite", b"", tercel.InvalidModelError, "empty"),
        ("notes.onnx", b"some words\n", tercel.InvalidModelError, "not an ONNX"),
        ("picture.onnx", b"\xff\xd8\xff\xe0" + bytes(40), tercel.UnsupportedError, "JPEG"),
        ("arcface.hef", b"\x01HEF" + bytes(40), tercel.UnsupportedError, "Hailo.*ONNX or TFLite"),
        ("arcface.har", hailo_archive(), tercel.UnsupportedError, "Hailo.*ONNX or TFLite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, name, contents, kind, words):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    for opener in (tercel.load, tercel.read, tercel.inspect):
        with pytest.raises(kind, match=f"{name}: .*{words}") as caught:
            opener(tmp_path / name)
        assert isinstance(caught.value, tercel.Error)


def test_what_is_no_file_is_refused(tmp_path):
    with pytest.raises(OSError, match="folder"):
        tercel.load(tmp_path)
    for source in (None, 3, X):
        with pytest.raises(TypeError, match="path, bytes or a Graph"):
            tercel.load(source)


def test_an_onnx_file_cut_anywhere_is_refused():
    whole = convolution()
    for size in range(len(whole) - 12):  # the last bytes only name a domain that no node uses
        with pytest.raises(tercel.Error):
            tercel.load(whole[:size])


@pytest.mark.parametrize("name", ["vww_96_int8.tflite", "super_resolution.onnx"])
def test_a_truncated_real_file_is_refused(data, name):
    whole = (data / "models" / name).read_bytes()
    for size in np.geomspace(1, len(whole) - 100, 40).astype(int):
        with pytest.raises(tercel.InvalidModelError):
            tercel.load(whole[:size])


def test_an_edge_tpu_file_is_refused_with_the_file_to_give(data):
    with pytest.raises(tercel.UnsupportedError, match=r"Edge TPU.*without '_edgetpu'"):
        tercel.load(data / "models/split_concat_edgetpu.tflite")


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"device": "npu"}, tercel.UnsupportedError, "'npu'.*cpu"),
        ({"precision": "fp16"}, tercel.UnsupportedError, "'fp16'.*bf16"),
        ({"precision": "double"}, ValueError, "'double'"),
        ({"threads": 0}, ValueError, "positive"),
        ({"threads": -2}, ValueError, "positive"),
        ({"shapes": {"data": (1, 3, 8, 8)}}, ValueError, "no input 'data'"),
        ({"shapes": {"x": (3, 8, 8)}}, ValueError, r"cannot take \[3, 8, 8\]"),
        ({"shapes": {"x": (1, 4, 8, 8)}}, ValueError, "'conv'"),
        ({"shapes": {"x": (1, 3, 8.5, 8)}}, TypeError, "integers"),
        ({"shapes": (1, 3, 8, 8)}, TypeError, "mapping"),
        ({"shapes": {"x": (1, 3, 2**40, 2**40)}}, tercel.LimitError, "too large"),
        ({"shapes": {"x": (1, 3, 2**18, 2**18)}}, tercel.LimitError, "MB"),
    ],
)
def test_a_wrong_option_is_refused(options, kind, words):
    with pytest.raises(kind, match=words) as caught:
        tercel.load(convolution(), **options)
    assert isinstance(caught.value, tercel.Error)


def test_unsupported_operators_are_all_listed_with_a_cut_that_works():
    message, loaded = suggested_cut(with_unknown_operators())
    assert re.search(r"Mystery.*'second'.*\n.*vendor\.Warp.*'first'", message)
    assert_same(loaded.run(X), [np.einsum("oi,nihw->nohw", noise(3, 3), X)])


def test_posenet_runs_once_cut_before_its_decoder(data):
    _, loaded = suggested_cut(data / "models/posenet_mobilenet_v1_075_353_481_16_quant_decoder.tflite")
    assert [info.shape for info in loaded.outputs] == [(1, 23, 31, 17), (1, 23, 31, 34), (1, 23, 31, 64)]


def test_dequantize_gives_the_real_numbers(data):
    path = data / "models/vww_96_int8.tflite"
    x = np.random.default_rng(0).integers(-128, 128, (96, 96, 3), np.int8)
    stored, real = tercel.load(path), tercel.load(path, dequantize=True)
    quantization = stored.outputs[0].quantization
    assert (real.outputs[0].name, real.outputs[0].quantization) == (stored.outputs[0].name, None)
    assert_same(real.run(x), [(stored.run(x)[0].astype(np.float32) - quantization.zero_point) * quantization.scale])
    with pytest.raises(ValueError, match=r"int8.*float32.*quantized"):
        stored.run(x.astype(np.float32))


def test_inspect_counts_work_and_memory():
    facts = tercel.inspect(convolution(("n", 3, 4, 6)))
    assert facts["inputs"][0].shape == (None, 3, 4, 6)
    assert facts["operators"] == {"Conv": 1, "Relu": 1}
    assert (facts["macs"], facts["integer_macs"], facts["weight_bytes"]) == (5 * 27 * 24, 0, 5 * 27 * 4)
    assert facts["problem"] is None
    assert tercel.inspect(convolution(), shapes={"x": (2, 3, 8, 6)})["macs"] == 4 * facts["macs"]
    assert "free axes" in tercel.inspect(convolution((1, 3, "h", "w")))["problem"]


def test_inspect_describes_what_cannot_be_loaded():
    facts = tercel.inspect(with_unknown_operators())
    assert [found.type for found in facts["unsupported"]] == ["vendor.Warp", "Mystery"]
    assert (facts["macs"], facts["working_bytes"]) == (9 * 24, None)


def test_inspect_sees_integer_products_behind_quantize_nodes(data):
    facts = tercel.inspect(data / "models/mobilenet_v1_0.5_128_quant.onnx")
    assert facts["macs"] == facts["integer_macs"] == pytest.approx(49e6, rel=0.01)  # as MobileNet's authors give it


def test_profile_times_the_steps_of_the_plan():
    loaded = tercel.load(convolution((1, 3, "h", "w")))
    planned, timed = loaded.plan({"x": X.shape})["steps"], loaded.profile(X, runs=3)["steps"]
    assert [step.kernel for step in planned] == [step.kernel for step in timed]
    assert sum(step.macs for step in timed) == 5 * 27 * 24
    assert sum(step.seconds for step in timed) > 0


def test_bf16_is_accepted_and_stays_close():
    source, x = convolution((1, 32, 8, 8), channels=32), noise(1, 32, 8, 8)
    exact, rough = (tercel.load(source, precision=precision).run(x)[0] for precision in ("fp32", "bf16"))
    np.testing.assert_allclose(rough, exact, atol=2**-7 * exact.max())
