"""ONNX's own node cases: those within what docs/operators.md lists pass, and all others are refused."""

import re
import warnings
from pathlib import Path

import onnx
import pytest
from formats.onnx.building import noise, parse
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import tercel
from tercel.compat import onnx_backend

PAGE = (Path(__file__).parents[3] / "docs" / "operators.md").read_text(encoding="utf-8")
LISTED = set(re.findall(r"`([\w.]+)`", re.search(r"<!-- ONNX -->(.*?)<!-- end -->", PAGE, re.DOTALL)[1]))
TYPES = {"FLOAT", "FLOAT16", "DOUBLE", "BOOL", *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some compute with infinities on purpose.
        return load_model_tests(kind="node")


def operators_in(graph):
    for node in graph.node:
        yield f"{node.domain}.{node.op_type}".removeprefix(".")
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def is_listed(graph):
    types = {TensorProto.DataType.Name(value.type.tensor_type.elem_type) for value in (*graph.input, *graph.output)}
    return types <= TYPES and set(operators_in(graph)) <= LISTED


def arrays(values):
    return [numpy_helper.to_array(value) if isinstance(value, TensorProto) else value for value in values]


def outcome(case, device):
    try:
        model = onnx_backend.prepare(case.model, device)
        for inputs, expected in case.data_sets:
            Runner.assert_similar_outputs(arrays(expected), model.run(arrays(inputs)), case.rtol, case.atol)
    except tercel.UnsupportedError:
        return "refused"
    except (tercel.Error, AssertionError) as error:
        return f"failed: {error}"
    return "passed"


@pytest.mark.parametrize("device", ["CPU", "REFERENCE"])
def test_listed_cases_pass_and_others_are_refused(cases, device):
    outcomes = {case.name: outcome(case, device) for case in cases}
    listed = {case.name for case in cases if is_listed(case.model.graph)}
    assert {name: outcomes[name] for name in listed if outcomes[name] != "passed"} == {}
    # A case may also pass if what is not listed lies in a branch that is not taken.
    assert {name: result for name, result in outcomes.items() if result.startswith("failed")} == {}
    passed = [case for case in cases if outcomes[case.name] == "passed"]
    covered = {case.model.graph.node[0].op_type for case in passed if len(case.model.graph.node) == 1}
    print(f"{len(passed)} of {len(cases)} cases passed, for {len(covered)} operators; the others were refused")
    assert len(covered) >= 170


def test_backend_takes_inputs_in_each_of_onnx_s_ways():
    x = noise(3)
    model = onnx_backend.prepare(parse("g (float[3] x) => (float[3] minus) { minus = Neg(x) }"))
    for inputs in (x, [x], {"x": x}):
        assert model.run(inputs)["minus"].tolist() == model.run(inputs)[0].tolist() == (-x).tolist()
    with pytest.raises(tercel.InvalidArgumentError, match="2 were given"):
        model.run([x, x])


def test_backend_runs_a_single_node():
    node = helper.make_node("Clip", ["x", "", "top"], ["y"])
    x = noise(5)
    assert onnx_backend.run_node(node, [x, x[0]])[0].tolist() == x.clip(max=x[0]).tolist()
    assert not onnx_backend.supports_device("CUDA")


def test_every_listed_name_is_an_onnx_operator():
    own = {name for name in LISTED if not name.startswith("com.microsoft.")} - {"SimplifiedLayerNormalization"}
    assert {name for name in own if not onnx.defs.has(name)} == set()
