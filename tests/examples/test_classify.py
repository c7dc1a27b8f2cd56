import sys
from pathlib import Path

import pytest
from cli.driving import BIRDS, invoke, refusal


@pytest.fixture(params=["C++", "Python"])
def example(request, command):
    if request.param == "Python":
        return sys.executable, Path(__file__).parents[2] / "examples/classify.py"
    return (command.parent / "examples/classify",)


def test_the_parrot_is_a_scarlet_macaw(example, data):
    arguments = *example, data / BIRDS, data / "labels/inat_bird_labels.txt"
    score, best = invoke(*arguments, data / "images/parrot.jpg").stdout.splitlines()[0].split(maxsplit=1)
    assert best == "923 Ara macao (Scarlet Macaw)"
    assert 0.5 < float(score) < 1
    assert refusal(*arguments, "missing.jpg").startswith("missing.jpg: no such file")
