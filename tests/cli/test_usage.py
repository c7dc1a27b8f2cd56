import re

import pytest
from cli.driving import invoke, refusal


def test_version_and_help(command):
    assert re.fullmatch(r"tercel \d+\.\d+\.\d+\n", invoke(command, "--version").stdout)
    assert invoke(command, "help").stdout == invoke(command, "--help").stdout == refusal(command, status=2)
    assert "--labels" in invoke(command, "run", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frobnicate", "frobnicate"),
        ("run model", "INPUT"),
        ("run model x --lables y", "--lables"),
        ("run model x --mean 1,2", "--mean"),
        ("run model x --std nan", "--std"),
        ("run model x --color grb", "rgb, bgr"),
        ("run model x --resize fit", "stretch, letterbox, crop"),
        ("run model x --size 0x5", "--size"),
        ("run model x --top 0", "--top"),
        ("run model x --task dance", "classify"),
        ("inspect model --shape a=1x", "--shape"),
        ("inspect model --shape a=1 --shape a=2", "second shape"),
        ("bench model --threads -1", "--threads"),
        ("bench model --seconds 0", "--seconds"),
    ],
)
def test_wrong_usage_is_status_2(command, arguments, cause):
    assert cause in refusal(command, *arguments.split(), status=2)


@pytest.mark.parametrize("arguments", ["run {} x.npy", "inspect {}", "bench {}", "bench {} --json"])
@pytest.mark.parametrize("contents", [None, b"", b"<html>"])
def test_a_bad_model_is_status_1(command, tmp_path, arguments, contents):
    model = tmp_path / "model.onnx"
    if contents is not None:
        model.write_bytes(contents)
    assert f"tercel: {model}: " in refusal(command, *(word.format(model) for word in arguments.split()))
