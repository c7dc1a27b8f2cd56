"""Scores, labels and the choice of preprocessing, through tercel run."""

import numpy as np
import pytest
from cli.driving import BIRDS, fed_tensor, invoke, one_operator, refusal, report, save_array, save_model
from onnx.helper import make_node
from PIL import Image


def classes(command, *arguments):
    return [tuple(entry.values()) for entry in report(command, "run", *arguments)["results"][0]["classes"]]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("operator", "values", "scores"),
    [
        ("Identity", np.log([2, 5, 3]) + 500, [0.2, 0.5, 0.3]),
        ("Identity", [0.1, 0.2, 0.3], np.exp([0.1, 0.2, 0.3]) / np.exp([0.1, 0.2, 0.3]).sum()),
        ("Identity", [0.2, 0.5, 0.3], [0.2, 0.5, 0.3]),
        ("Identity", [-np.inf, np.inf, 1], [0, 1, 0]),
        ("Identity", [-1], [sigmoid(-1)]),
        ("Softmax", np.log([2, 5, 3]), [0.2, 0.5, 0.3]),
        ("LogSoftmax", np.log([2, 5, 3]), [0.2, 0.5, 0.3]),
        ("Sigmoid", [1, 2, -1], sigmoid(np.array([1, 2, -1]))),
    ],
)
def test_scores_are_probabilities(command, tmp_path, operator, values, scores):
    model = one_operator(tmp_path / "m.onnx", ["batch", len(values)], operator=operator)
    best = classes(command, model, save_array(tmp_path / "x.npy", [values]), "--task", "classify")
    assert [entry[0] for entry in best] == list(np.argsort(-np.array(values), kind="stable"))
    assert [entry[2] for entry in sorted(best)] == pytest.approx(scores, abs=1e-5)


def test_quantized_logits(command, tmp_path):
    nodes = [make_node("QuantizeLinear", ["x", "scale", "zero"], ["y"])]
    constants = {"scale": np.float32(0.5), "zero": np.int8(-3)}
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ("float32", [1, 2])}, {"y": "int8"}, constants)
    best = classes(command, model, save_array(tmp_path / "x.npy", [[-1, 1]]), "--top", 1)
    assert best == [(1, "", pytest.approx(sigmoid(2)))]


def test_nan_is_no_class(command, tmp_path):
    model, array = one_operator(tmp_path / "m.onnx", [1, 2]), save_array(tmp_path / "x.npy", [[1, np.nan]])
    assert "NaN" in refusal(command, "run", model, array, "--top", 1)


@pytest.fixture
def three_classes(tmp_path):
    def arguments(labels):
        (tmp_path / "labels.txt").write_text("\n".join(labels))
        model, array = one_operator(tmp_path / "m.onnx", [1, 3]), save_array(tmp_path / "x.npy", [[3, 2, 1]])
        return model, array, "--labels", tmp_path / "labels.txt"

    return arguments


@pytest.mark.parametrize(("labels", "offset", "expected"), [("wxyz", 1, ["x", "y", "z"]), ("yz", -1, ["", "y", "z"])])
def test_a_label_count_that_does_not_fit_suggests_the_offset(command, three_classes, labels, offset, expected):
    assert f"label_offset={offset} " in refusal(command, "run", *three_classes(labels))
    assert [entry[1] for entry in classes(command, *three_classes(labels), "--label-offset", offset)] == expected
    for wrong in (offset + 1, -3, 2**31 - 1):
        assert "label_offset" in refusal(command, "run", *three_classes(labels), "--label-offset", wrong)


@pytest.mark.parametrize(
    ("model", "labels", "options", "expected"),
    [
        ("mobilenet_v2_1.0_224_quant.tflite", "imagenet_labels.txt", [], (89, "macaw")),
        ("mobilenet_v1_0.5_128_quant.onnx", "synset.txt", ["--label-offset", -1], (89, "n01818515 macaw")),
        (
            "shufflenet-v2-12-int8.onnx",
            "imagenet_labels.txt",
            ["--label-offset", 1, "--mean", "123.675,116.28,103.53", "--std", "58.395,57.12,57.375"],
            (88, "macaw"),
        ),
    ],
)
def test_real_classifiers(command, data, model, labels, options, expected):
    best = classes(
        command, data / "models" / model, data / "images/parrot.jpg", "--labels", data / "labels" / labels, *options
    )
    assert best[0][:2] == expected
    assert 0.3 < best[0][2] <= sum(entry[2] for entry in best) <= 1.02


@pytest.fixture
def gray_picture(tmp_path):
    Image.new("RGB", (8, 8), (51, 51, 51)).save(tmp_path / "gray.png")
    return tmp_path / "gray.png"


@pytest.mark.parametrize("options", [[], ["--resize", "crop"], ["--size", "8"]])
@pytest.mark.parametrize(
    ("shape", "dtype"), [([1, 8, 8, 3], "float32"), ([1, 8, 8, 3], "int8"), ([1, 3, 8, 8], "uint8")]
)
def test_pictures_are_never_fed_by_guesswork(command, gray_picture, shape, dtype, options):
    model = one_operator(gray_picture.with_name("m.onnx"), shape, dtype)
    assert "--mean" in refusal(command, "run", model, gray_picture, *options)


def test_numbers_must_fit_an_integer_input(command, gray_picture):
    model = one_operator(gray_picture.with_name("m.onnx"), [1, 8, 8, 3], "int8")
    for options in (["--color", "rgb"], ["--std", 255]):
        assert "whose int8 holds -128..127" in refusal(command, "run", model, gray_picture, *options)
    assert np.all(fed_tensor(command, gray_picture, [1, 8, 8, 3], "int8", ["--mean", 128]) == 51 - 128)


def test_statistics_for_unit_pixels_are_pointed_out(command, gray_picture):
    model = one_operator(gray_picture.with_name("m.onnx"), [1, 8, 8, 3])
    assert "multiply both by 255" in invoke(command, "run", model, gray_picture, "--mean", 0.5, "--std", 0.5).stderr


def test_a_uint8_input_takes_pixels_and_refuses_what_conflicts(command, data):
    arguments = data / BIRDS, data / "images/parrot.jpg"
    for options in (["--color", "bgr"], ["--std", 255], ["--mean", "123.675,116.28,103.53", "--std", 58]):
        assert "conflicts" in refusal(command, "run", *arguments, *options)
    assert classes(command, *arguments, "--mean", 128, "--std", 128) == classes(command, *arguments)
