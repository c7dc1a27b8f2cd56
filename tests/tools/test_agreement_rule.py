from pathlib import Path

import numpy as np
import pytest

from tools.bench.agreement import judge
from tools.bench.description import Description, Output, describe
from tools.bench.inputs import make_inputs
from tools.bench.oracle import check, vet
from tools.bench.runtimes import run


def model(*, quantized, step=None):
    return Description(Path("model.onnx"), [], [Output("y", step)], quantized)


def agrees(description, dtype, answer, *peers, **options):
    answer, *peers = ({"y": np.array(values, dtype)} for values in (answer, *peers))
    return judge(description, answer, peers, **options).agrees


@pytest.mark.parametrize(
    ("dtype", "error", "expected"),
    [("f4", 0.009, True), ("f4", 0.011, False), ("f2", 0.19, True), ("f2", 0.21, False), ("f4", np.nan, False)],
)
def test_float_tolerance_is_a_share_of_the_range(dtype, error, expected):
    assert agrees(model(quantized=False), dtype, [error, 100], [0, 100]) == expected


def test_probabilities_that_are_all_near_zero_are_not_magnified():
    assert agrees(model(quantized=False), "f4", [0, 1e-7], [0, 0])
    assert agrees(model(quantized=False), "f4", [0, 1e-7], [0, 2e-7])
    assert not agrees(model(quantized=False), "f4", [0, 1e-4], [0, 2e-7])


def test_quantized_tolerance_is_two_steps_or_the_spread():
    quantized = model(quantized=True)
    assert agrees(quantized, "u1", [0, 200], [2, 200])
    assert not agrees(quantized, "u1", [0, 200], [3, 200])
    assert agrees(quantized, "u1", [0, 200], [5, 200], [10, 200])
    assert not agrees(quantized, "u1", [0, 200], [6, 200], [11, 200])
    assert not agrees(quantized, "u1", [0, 200], [2, 200], [10, 200], single_operator=True)


def test_dequantized_output_is_measured_in_its_steps():
    assert agrees(model(quantized=True, step=0.1), "f4", [0.3, 9], [0.1, 9])
    assert not agrees(model(quantized=True, step=0.1), "f4", [0.4, 9], [0.1, 9])


def test_best_class_may_change_only_in_a_tie():
    assert agrees(model(quantized=True), "u1", [101, 100], [100, 101])
    assert not agrees(model(quantized=True), "u1", [102, 101], [100, 103])


def test_class_map_is_judged_by_the_share_that_differs():
    assert agrees(model(quantized=True), "i8", [15] + [0] * 199, [0] * 200)
    assert not agrees(model(quantized=True), "i8", [1] * 3 + [0] * 197, [0] * 200)


def test_other_shape_or_type_disagrees():
    expected = {"y": np.zeros((1, 2), "f4")}
    for answer in (np.zeros(2, "f4"), np.zeros((1, 2), "f8")):
        assert not judge(model(quantized=False), {"y": answer}, [expected]).agrees


def test_detections_are_matched_in_any_order():
    detector = Description(Path("model.xml"), [], [Output("y")], False, ("y",))
    cat, dog = [0, 1, 0.9, 0.1, 0.1, 0.4, 0.4], [0, 2, 0.8, 0.5, 0.5, 0.9, 0.9]
    moved, faint, end = [0, 2, 0.8, 0.1, 0.5, 0.5, 0.9], [0, 3, 0.1, 0, 0, 1, 1], [-1, 0, 0, 0, 0, 0, 0]
    assert agrees(detector, "f4", [dog, cat, faint], [cat, dog, end])
    assert not agrees(detector, "f4", [cat, moved, end], [cat, dog, end])
    assert not agrees(detector, "f4", [cat, end, dog], [cat, dog, end])


def test_wrong_peer_does_not_widen_the_spread():
    scores = {"litert": [0, 200], "openvino": [20, 200], "mnn": [90, 200]}
    verdicts, sound = vet(model(quantized=True), {name: {"y": np.array(y, "u1")} for name, y in scores.items()})
    assert [verdict.agrees for verdict in verdicts.values()] == [True, True, False]
    assert [answer["y"][0] for answer in sound] == [0, 20]


def test_oracle_tells_a_right_answer_from_a_wrong_one(small_model):
    description = describe(small_model)
    inputs = make_inputs(description)
    answer = run("openvino", description, inputs)
    assert check(description, inputs, answer).agrees
    assert not check(description, inputs, {"output": answer["output"] * 1.01}).agrees
