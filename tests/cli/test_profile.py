from html.parser import HTMLParser

import numpy as np
import pytest
from cli.driving import invoke, refusal, report, save_model
from onnx.helper import make_node

NAME = "<script>alert('&amp;')</script>"


@pytest.fixture
def model(tmp_path):
    nodes = [make_node("Conv", ["x", "w"], ["c"], name=NAME), make_node("Softmax", ["c"], ["y"])]
    weights = {"w": np.ones((8, 3, 3, 3), np.float32)}
    return save_model(tmp_path / "m.onnx", nodes, {"x": ("float32", ["n", 3, 34, 34])}, {"y": "float32"}, weights)


def test_steps_add_up(command, model):
    profile = report(command, "profile", model, "--threads", 1, "--runs", 3)
    assert profile["total"]["macs"] == 8 * 32 * 32 * 27
    for key in ("ms", "macs", "bytes", "limit_ms"):
        for parts in (profile["steps"], profile["kernels"]):
            assert sum(part[key] for part in parts) == pytest.approx(profile["total"][key])
    for step in profile["steps"]:
        assert step["limit_ms"] * 1.001 > step["macs"] / profile["peak_gmacs"]["fp32"] / 1e6
        assert step["share_of_limit"] == pytest.approx(step["limit_ms"] / step["ms"])


def test_names_stay_text_in_the_report(command, model, tmp_path):
    assert NAME in invoke(command, "profile", model, "--report", tmp_path / "report.html").stdout
    tags, texts = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert NAME in texts
    assert "script" not in tags


def test_refusals(command, model):
    assert "not timed" in refusal(command, "profile", model, "--device", "reference")
    assert "would replace it" in refusal(command, "profile", model, "--report", model)
