"""What it means to agree with a peer.

- A float model: within 1e-4 of each output's range, or 2e-3 for a float16 output, or 5e-2 in bfloat16.
- A quantized model: within the spread of the peers' own answers, or 2 steps if that is more, with the same best class.
- A single quantized operator: within one step.
- A map of class indices: the same for all but 1% of its elements, or within the peers' spread.
- A detection operator: the same confident detections.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from tools.bench.description import Array, Description, Output, Tensors

FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 2e-3
BFLOAT16_TOLERANCE = 5e-2
# Fast sigmoids are exact to about 1e-7, which is the whole range of a map of probabilities in which nothing is found.
LEAST_PROBABILITY_RANGE = 0.01
INDEX_TOLERANCE = 0.01
# Sound peers have been seen 24 steps apart. One further than this from the trusted ones must not widen the spread.
PEER_STEPS = 32
CONFIDENT_SCORE = 0.5
SCORE_TOLERANCE = 0.15
SAME_BOX_OVERLAP = 0.7


@dataclass(frozen=True)
class Verdict:
    agrees: bool
    detail: str


@dataclass(frozen=True)
class _Measure:
    """How far apart two versions of one output are, and how far apart they may be."""

    unit: Literal["of the range", "steps", "of the indices"]
    size: float  # of the unit, in the output's values
    tolerance: float

    def distance(self, a: Array, b: Array) -> float:
        if self.unit == "of the indices":
            return float(np.mean(a != b)) if a.size else 0
        a, b = a.astype(np.float64), b.astype(np.float64)
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        distance = np.abs(a[differs] - b[differs]).max(initial=0) / self.size
        # Dequantized values are whole steps apart only up to float rounding.
        return np.inf if np.isnan(distance) else float(round(distance, 3) if self.unit == "steps" else distance)


def judge(model: Description, answer: Tensors, peers: Sequence[Tensors], *, single_operator: bool = False) -> Verdict:
    """Whether `answer` agrees with one of `peers`, which are the answers of sound peers (see `judge_peer`)."""
    if not peers:
        raise ValueError(f"no peer has an answer for {model.path}")
    if single_operator:
        return _judge(model, answer, peers, steps=1, spread=False)
    return _judge(model, answer, peers, steps=2, spread=model.quantized)


def judge_peer(model: Description, answer: Tensors, trusted: Sequence[Tensors]) -> Verdict:
    """Whether a peer is sound, going by the trusted ones. It cannot be held to a spread of which it is a part."""
    return _judge(model, answer, trusted, steps=PEER_STEPS, spread=model.quantized)


def _judge(model: Description, answer: Tensors, peers: Sequence[Tensors], *, steps: int, spread: bool) -> Verdict:
    for name, expected in peers[0].items():
        if name not in answer:
            return Verdict(False, f"there is no output {name}")
        actual = answer[name]
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return Verdict(
                False, f"{name} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
            )
    measures = {}
    for output in model.outputs:
        if output.name not in model.detections:
            versions = [peer[output.name] for peer in peers]
            measure = _measure(model, output, versions[0], steps)
            widest = max((measure.distance(*pair) for pair in combinations(versions, 2)), default=0) if spread else 0
            measures[output.name] = replace(measure, tolerance=max(measure.tolerance, widest))

    def worst_output(peer: Tensors) -> tuple[float, str]:
        comparisons = [_compare(name, measure, answer[name], peer[name]) for name, measure in measures.items()]
        if model.detections:
            comparisons.append(_compare_detections(_detections(model, answer), _detections(model, peer)))
        return max(comparisons)

    excess, detail = min(map(worst_output, peers))
    return Verdict(excess <= 1, detail)


def _measure(model: Description, output: Output, expected: Array, steps: int) -> _Measure:
    if expected.dtype.kind in "iu" and expected.itemsize == 1 and model.quantized:
        return _Measure("steps", 1, steps)
    if expected.dtype.kind in "iub":
        return _Measure("of the indices", 1, INDEX_TOLERANCE)
    finite = expected[np.isfinite(expected)].astype(np.float64)
    extent = float(np.ptp(finite) or np.abs(finite).max() or 1) if finite.size else 1
    if model.quantized:
        # Where float operators end a quantized model, a step is what it would be if the output were quantized.
        return _Measure("steps", output.step or extent / 255, steps)
    if np.all((finite > -1e-6) & (finite <= 1)):
        extent = max(extent, LEAST_PROBABILITY_RANGE)
    if model.precision == "bf16":
        return _Measure("of the range", extent, BFLOAT16_TOLERANCE)
    return _Measure("of the range", extent, FLOAT16_TOLERANCE if expected.dtype == np.float16 else FLOAT32_TOLERANCE)


def _compare(name: str, measure: _Measure, actual: Array, expected: Array) -> tuple[float, str]:
    """The distance as a multiple of the tolerance, and in words."""
    distance = measure.distance(actual, expected)
    if measure.unit == "steps" and expected.size > 1 and expected.size in expected.shape:
        best, expected_best = actual.argmax(), expected.argmax()
        # Classes that the peer itself scores within the tolerance of each other are a tie.
        if measure.distance(expected.flat[[best]], expected.flat[[expected_best]]) > measure.tolerance:
            return np.inf, f"{name}: the best class is {best}, not {expected_best}"
    detail = f"off by {distance:.3g} {measure.unit}, {measure.tolerance:.3g} allowed"
    return distance / measure.tolerance, detail if distance <= measure.tolerance else f"{name}: {detail}"


def _detections(model: Description, answer: Tensors) -> Array:
    """Rows of class, score, and two opposite corners."""
    outputs = [answer[name] for name in model.detections]
    if len(outputs) == 1:
        rows = outputs[0].reshape(-1, 7)  # The first column is the picture's number, and -1 ends the list.
        return rows[np.logical_and.accumulate(rows[:, 0] >= 0), 1:]
    boxes, classes, scores, count = outputs
    return np.column_stack([classes[0], scores[0], boxes[0]])[: max(int(np.nan_to_num(count.flat[0])), 0)]


def _compare_detections(actual: Array, expected: Array) -> tuple[float, str]:
    def confident(rows: Array) -> Array:
        return np.asarray(rows[rows[:, 1] >= CONFIDENT_SCORE])

    def area(low: Array, high: Array) -> Array:
        return np.asarray(np.maximum(high - low, 0).prod(-1))

    def found(row: Array, rows: Array) -> bool:
        common = area(np.maximum(row[2:4], rows[:, 2:4]), np.minimum(row[4:], rows[:, 4:]))
        union = area(row[2:4], row[4:]) + area(rows[:, 2:4], rows[:, 4:]) - common
        same = (rows[:, 0] == row[0]) & (np.abs(rows[:, 1] - row[1]) <= SCORE_TOLERANCE)
        return bool(np.any(same & (common >= SAME_BOX_OVERLAP * union)))

    missed = sum(not found(row, actual) for row in confident(expected))
    invented = sum(not found(row, expected) for row in confident(actual))
    detail = f"of {len(confident(expected))} detections, {missed} missed and {invented} added"
    return np.inf if missed or invented else 1, detail
