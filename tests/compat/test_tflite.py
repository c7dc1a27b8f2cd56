"""The same programs on LiteRT's Interpreter and on ours."""

import ctypes

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as Theirs
from cli.driving import BIRDS
from formats.tflite.building import Builder, record

import tercel
from tercel.compat.tflite import Interpreter, load_delegate, make_interpreter, run_inference


@pytest.fixture(scope="module")
def content():
    """Two inputs with a free first axis, and a signature whose order is not that of the tensors."""
    builder = Builder()
    a, b = (builder.input((1, 3), shapeSignature=[-1, 3]) for _ in range(2))
    difference = builder.add("SUB", [a, b], "Sub")
    outputs = [builder.add("ABS", [difference]), builder.add("NEG", [a])]
    builder.graph.outputs = outputs
    for index in (difference, *outputs):
        builder.graph.tensors[index].shape, builder.graph.tensors[index].shapeSignature = [1, 3], [-1, 3]

    def named(**indices):
        return [record("TensorMap", name=name, tensorIndex=index) for name, index in indices.items()]

    sides = {"inputs": named(second=b, first=a), "outputs": named(z=outputs[0], m=outputs[1])}
    builder.model.signatureDefs = [record("SignatureDef", signatureKey="compare", **sides)]
    return builder.bytes()


@pytest.mark.parametrize(
    "name",
    [
        "mobilenet_v2_1.0_224_inat_bird_quant",
        "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29",
        "face_detection_short_range",
        "vww_96_int8",
    ],
)
def test_details_are_litert_s(data, name):
    ours, theirs = (kind(model_path=str(data / f"models/{name}.tflite")) for kind in (Interpreter, Theirs))
    np.testing.assert_equal(ours.get_input_details(), theirs.get_input_details())
    ours.allocate_tensors()
    theirs.allocate_tensors()
    np.testing.assert_equal(ours.get_output_details(), theirs.get_output_details())
    # LiteRT adds tensors of its own at the end, and repeats a filter's one scale for each channel.
    for mine, expected in zip(ours.get_tensor_details(), theirs.get_tensor_details(), strict=False):
        for key in ("name", "index", "shape", "shape_signature", "dtype"):
            np.testing.assert_equal(mine[key], expected[key])


def test_resizing_views_and_inner_tensors(content):
    def program(interpreter):
        first, second = (details["index"] for details in interpreter.get_input_details())
        for rows in (1, 4, 1):
            for index in (first, second):
                interpreter.resize_tensor_input(index, [rows, 3], strict=True)
            interpreter.allocate_tensors()
            interpreter.tensor(first)()[:] = np.arange(rows * 3).reshape(rows, 3)
            interpreter.set_tensor(second, np.full((rows, 3), 2, np.float32))
            interpreter.invoke()
            for details in interpreter.get_output_details():
                yield details, interpreter.get_tensor(details["index"]), interpreter.tensor(details["index"])().copy()
            yield interpreter.get_tensor(2)

    with pytest.warns(UserWarning):
        theirs = Theirs(model_content=content, experimental_preserve_all_tensors=True)
    np.testing.assert_equal(list(program(Interpreter(model_content=content))), list(program(theirs)))


def test_signatures(content):
    def program(interpreter):
        runner = interpreter.get_signature_runner("compare")
        yield interpreter.get_signature_list(), interpreter._get_full_signature_list(), runner.get_input_details()
        for rows in (2, 5):
            x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
            yield list(interpreter.get_signature_runner()(first=x, second=x[::-1] * 2).items())

    np.testing.assert_equal(*(list(program(kind(model_content=content))) for kind in (Interpreter, Theirs)))


def test_mistakes_are_value_errors_that_say_what_to_do(content):
    interpreter = Interpreter(model_content=content)
    for mistake, message in [
        (lambda: interpreter.set_tensor(0, np.ones((1, 3))), "float64"),
        (lambda: interpreter.set_tensor(0, np.ones((3, 1), np.float32)), "resize_tensor_input"),
        (lambda: interpreter.set_tensor(3, np.ones((1, 3), np.float32)), "no input"),
        (lambda: interpreter.get_tensor(99), "no tensor 99"),
        (lambda: interpreter.resize_tensor_input(0, [1, 4], strict=True), "cannot take"),
        (lambda: interpreter.get_signature_runner("other"), "compare"),
        (lambda: interpreter.get_signature_runner()(first=1), "second"),
        (Interpreter, "model_path"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    with pytest.warns(UserWarning, match="on the CPU"):
        Interpreter(model_content=content, experimental_delegates=[load_delegate("libedgetpu.so.1")])


def test_run_inference_takes_what_pycoral_s_does(data):
    interpreter = make_interpreter(data / BIRDS, device=":0")
    pixels = tercel.Image.open(data / "images/parrot.jpg").to_input(tercel.load(data / BIRDS))
    scores = interpreter.tensor(interpreter.get_output_details()[0]["index"])()
    for given in (pixels.ravel(), pixels[0], pixels.tobytes(), (ctypes.c_void_p(pixels.ctypes.data), pixels.size)):
        scores[...] = 0
        run_inference(interpreter, given)
        assert scores.argmax() == 923
    for wrong, message in [(b"short", "150528 bytes, but 5"), (pixels.transpose(0, 3, 1, 2), "NCHW")]:
        with pytest.raises(ValueError, match=message):
            run_inference(interpreter, wrong)
