import subprocess
from pathlib import Path

import numpy as np
import pytest
from cli.driving import BIRDS, invoke, one_operator, refusal, report, save_array, save_model
from onnx.helper import make_node
from PIL import Image


def test_the_parrot_is_a_scarlet_macaw(command, data):
    labels = data / "labels/inat_bird_labels.txt"
    result = invoke(command, "run", data / BIRDS, data / "images/parrot.jpg", "--labels", labels)
    lines = [line.split(maxsplit=2) for line in result.stdout.splitlines()]
    assert lines[0][1:] == ["923", "Ara macao (Scarlet Macaw)"]
    assert len(lines) == 5
    assert "color rgb, mean 0, std 1, resize stretch" in result.stderr


def test_a_bad_file_is_reported_and_the_rest_go_on(command, tmp_path):
    model = one_operator(tmp_path / "m.onnx", [1, 2, 2, 3], "uint8")
    Image.new("RGB", (5, 5), (7, 7, 7)).save(tmp_path / "a=b.png")
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    save_array(tmp_path / "wrong.npy", np.zeros((1, 3, 2, 2)), "uint8")
    save_array(tmp_path / "array.npy", np.full((2, 2, 3), 9), "uint8").rename(tmp_path / "array.bin")
    files = [tmp_path / name for name in ("broken.png", "a=b.png", "missing.jpg", "wrong.npy", "array.bin")]
    results = report(command, "run", model, *files, status=1)["results"]
    assert [result["input"] for result in results] == list(map(str, files))
    assert [result["outputs"][0]["max"] for result in results if "error" not in result] == [7, 9]
    assert all(result["input"] in result["error"] for result in results if "error" in result)
    text = invoke(command, "run", model, *files, status=1)
    assert [line for line in text.stdout.splitlines() if line.endswith(":")] == [f"{files[1]}:", f"{files[4]}:"]
    assert "missing.jpg: no such file" in text.stderr


def test_several_inputs(command, tmp_path):
    inputs = dict.fromkeys(["a", "b=c"], ("float32", [1]))
    model = save_model(tmp_path / "m.onnx", [make_node("Sub", list(inputs), ["y"])], inputs, {"y": "float32"})
    one, five, nine = (save_array(tmp_path / f"{number}.npy", [number]) for number in (1, 5, 9))

    def differences(*files):
        return [result["outputs"][0]["values"][0] for result in report(command, "run", model, *files)["results"]]

    assert differences(f"b=c={one}", f"a={five}") == [4]
    assert differences(one, five) == [-4]
    assert differences(five, f"b=c={one}", nine) == [4, 8]
    for files in ([one], [f"a={one}"], [one, five, nine], [f"a={one}", f"b=c={one}", one]):
        assert "'a' (float32[1]), 'b=c' (float32[1])" in refusal(command, "run", model, *files)
    assert "no input 'z'" in refusal(command, "run", model, f"z={one}", one)
    assert "twice" in refusal(command, "run", model, f"a={one}", f"a={one}")


def test_summary_of_outputs(command, tmp_path):
    values = np.arange(200.0) % 150
    values[[3, 4]] = np.nan, np.inf
    arguments = "run", one_operator(tmp_path / "m.onnx", [1, None]), save_array(tmp_path / "x.npy", [values])
    output = report(command, *arguments)["results"][0]["outputs"][0]
    assert (output["shape"], output["min"], output["max"], output["not_finite"]) == ([1, 200], 0, 149, 2)
    assert output["mean"] == pytest.approx(values[np.isfinite(values)].mean())
    assert [entry["index"] for entry in output["largest"]] == [149, 148, 147, 146, 145]
    assert "y  float32[1, 200]  min 0  max 149" in invoke(command, *arguments).stdout
    save_array(tmp_path / "x.npy", [[0.1, np.nan]])
    assert report(command, *arguments)["results"][0]["outputs"][0]["values"] == [0.1, None]


def test_a_batch_is_summarized(command, tmp_path):
    model = one_operator(tmp_path / "m.onnx", ["n", 2], operator="Softmax")
    result = report(command, "run", model, save_array(tmp_path / "x.npy", np.zeros((3, 2))))["results"][0]
    assert "classes" not in result
    assert result["outputs"][0]["values"] == [0.5] * 6


def test_names_stay_text_and_stay_inside_the_folder(command, tmp_path):
    names = ["../up", str(tmp_path / "absolute"), "a/b", "A_b", "a:b", "a_b-2", "..", "-rf", 'q"\n\x1b[2J', "é" * 300]
    constants = {f"c{number}": np.float32([number]) for number in range(len(names))}
    nodes = [make_node("Add", ["x", constant], [name]) for constant, name in zip(constants, names, strict=True)]
    model = save_model(tmp_path / "m.onnx", nodes, {"x": ("float32", [1])}, dict.fromkeys(names, "float32"), constants)
    arguments = "run", model, save_array(tmp_path / "x.npy", [0])
    outputs = report(command, *arguments, "--save", tmp_path / "new/out")["results"][0]["outputs"]
    files = [Path(output["file"]) for output in outputs]
    assert [output["name"] for output in outputs] == names
    assert [np.load(file)[0] for file in files] == list(range(len(names)))
    assert set(tmp_path.rglob("*.npy")) == {*(tmp_path / "new/out").iterdir(), tmp_path / "x.npy"}
    assert len({file.name.lower() for file in files if file.name[0] not in ".-"}) == len(names)
    assert 'q"\\x0a\\x1b[2J' in invoke(command, *arguments).stdout


def test_labels_that_are_not_utf8(command, tmp_path):
    (tmp_path / "labels.txt").write_bytes(b'caf\xe9\n"\\\x1b')
    model, array = one_operator(tmp_path / "m.onnx", [2]), save_array(tmp_path / "x.npy", [2, 1])
    arguments = "run", model, array, "--labels", tmp_path / "labels.txt"
    assert [entry["label"] for entry in report(command, *arguments)["results"][0]["classes"]] == [
        "caf\ufffd",
        '"\\\x1b',
    ]
    assert "not UTF-8" in invoke(command, *arguments).stderr


def test_saving_loses_nothing(command, tmp_path):
    model = one_operator(tmp_path / "m.onnx", [1], operator="Neg")
    (tmp_path / "other").mkdir()
    files = save_array(tmp_path / "y.npy", [1]), save_array(tmp_path / "other/y.npy", [2])
    invoke(command, "run", model, *files, "--save", tmp_path / "out")
    assert [np.load(tmp_path / "out" / folder / "y.npy")[0] for folder in ("y", "y-2")] == [-1, -2]
    assert "is an input" in refusal(command, "run", model, files[0], "--save", tmp_path)
    assert np.load(files[0]) == 1
    assert "cannot be made" in refusal(command, "run", model, files[0], "--save", model)


def test_quantized_outputs_are_saved_as_they_are_or_dequantized(command, data, tmp_path):
    arguments = "run", data / BIRDS, data / "images/parrot.jpg", "--save"
    stored = invoke(command, *arguments, tmp_path / "stored", "--threads", 1)
    real = invoke(command, *arguments, tmp_path / "real", "--dequantize", "--device", "reference")
    assert stored.stdout == real.stdout
    levels = np.load(tmp_path / "stored/prediction.npy")
    assert levels.dtype == np.uint8
    np.testing.assert_array_equal(np.load(tmp_path / "real/prediction.npy"), levels / 256)


@pytest.mark.parametrize("shape", ["x=1x2x5x3", "1,2,5,3"])
def test_another_shape(command, tmp_path, shape):
    Image.new("RGB", (9, 9)).save(tmp_path / "black.png")
    model = one_operator(tmp_path / "m.onnx", [1, 8, 8, 3], "uint8")
    result = report(command, "run", "--shape", shape, model, tmp_path / "black.png")["results"][0]
    assert result["outputs"][0]["shape"] == [1, 2, 5, 3]


def test_a_full_disk_is_a_failure(command, tmp_path):
    arguments = [command, "run", one_operator(tmp_path / "m.onnx", [1]), save_array(tmp_path / "x.npy", [1])]
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(arguments, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "tercel: standard output cannot be written\n")
