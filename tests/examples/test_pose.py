import sys
from pathlib import Path

import numpy as np
import pytest
from cli.driving import invoke

import tercel

MODEL = "models/human-pose-estimation-0001-int8.xml"
STREET = "images/000000252219.jpg"
# For each of its three people, from the left: the left shoulder, right hip, right knee and left ankle, as COCO's
# annotators marked them (CC BY 4.0).
POINTS = [5, 12, 14, 15]
PEOPLE = [
    [(84, 208), (71, 264), (99, 322), (18, 363)],
    [(375, 207), (347, 272), (348, 318), (372, 353)],
    [(568, 207), (559, 274), (541, 322), (617, 365)],
]


@pytest.mark.parametrize("language", ["C++", "Python"])
def test_the_example_finds_three_people(command, data, tmp_path, language):
    program = (
        [sys.executable, Path(__file__).parents[2] / "examples/pose.py"]
        if language == "Python"
        else [command.parent / "examples/pose"]
    )
    lines = invoke(*program, data / MODEL, data / STREET, tmp_path / "drawn.png").stdout.splitlines()
    assert lines[:3] == [f"{name}: 32x43" for name in ("Mconv7_stage2_L1", "heatmaps", "pooled")]
    assert len(lines[3:]) == 3
    changed = (tercel.Image.open(tmp_path / "drawn.png").to_numpy() != tercel.Image.open(data / STREET).to_numpy()).any(
        2
    )
    assert not changed[:160].any()
    assert all(changed[y - 10 : y + 10, x - 10 : x + 10].any() for person in PEOPLE for x, y in person)


def test_the_joints_are_where_people_marked_them(data):
    poses = tercel.PoseEstimator(data / MODEL)(tercel.Image.open(data / STREET))
    points = np.array([pose.keypoints for pose in sorted(poses, key=lambda pose: pose.box.x0)])
    np.testing.assert_allclose(points[:, POINTS, :2], PEOPLE, atol=15)
