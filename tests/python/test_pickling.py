import copy
import os
import pickle
import shutil

import numpy as np
import onnx
import pytest
from runtime.tiny import convolution, noise

import tercel

SMALL = convolution()
LARGE = convolution((1, 128, 4, 6), channels=256)


def assert_survives_pickling(model):
    restored = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert (restored.inputs, restored.outputs, restored.threads) == (model.inputs, model.outputs, model.threads)
    x = (noise(*(length or 1 for length in model.inputs[0].shape)) * 50).astype(np.int8).astype(model.inputs[0].dtype)
    np.testing.assert_array_equal(restored.run(x)[0], model.run(x)[0], strict=True)


@pytest.mark.parametrize("source", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
def test_a_model_outlives_its_file(tmp_path, source, fate):
    (path := tmp_path / "m.onnx").write_bytes(source)
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    model = tercel.load(path, threads=1, shapes={"x": (2, *tercel.read(source).inputs[0].shape[1:])})
    path.unlink()
    if fate == "replaced":
        path.write_bytes(b"junk")
    assert_survives_pickling(model)
    del model
    assert len(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


def test_a_large_file_that_was_written_over_is_not_passed_off_as_the_model(tmp_path):
    (path := tmp_path / "m.onnx").write_bytes(LARGE)
    model = tercel.load(path)
    path.write_bytes(SMALL)
    with pytest.raises(tercel.FileError, match=r"written over.*tercel\.read"):
        pickle.dumps(model)


def test_bytes_and_graphs_are_pickled_as_they_were_when_loaded():
    source = bytearray(SMALL)
    graph = tercel.read(source)
    graph.add_output("c")
    models = [tercel.load(source, max_batch=2), tercel.load(graph)]
    source[:] = b""
    graph.rename("y", "other")
    for model in models:
        assert_survives_pickling(copy.deepcopy(model))


@pytest.mark.parametrize("location", ["m.onnx.data", "weights"])
def test_weights_in_a_second_file(tmp_path, location):
    path = tmp_path / "m.onnx"
    onnx.save(onnx.load_from_string(SMALL), path, save_as_external_data=True, location=location, size_threshold=0)
    model = tercel.load(path)
    if location == "weights":
        with pytest.raises(tercel.UnsupportedError, match=r"tercel\.read"):
            pickle.dumps(model)
        model = tercel.load(tercel.read(path))
    shutil.rmtree(tmp_path)
    assert_survives_pickling(model)


@pytest.mark.parametrize("name", ["landmarks-regression-retail-0009-fp32.xml", "vww_96_int8.tflite"])
def test_real_files(data, name):
    assert_survives_pickling(tercel.load(data / "models" / name, dequantize=True))
