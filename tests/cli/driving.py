"""Running the tercel program, on models small enough to reason about."""

import json
import subprocess

import numpy as np
import onnx
from onnx import helper, numpy_helper

BIRDS = "models/mobilenet_v2_1.0_224_inat_bird_quant.tflite"


def invoke(command, *arguments, status=0):
    result = subprocess.run([command, *map(str, arguments)], capture_output=True, encoding="utf-8", errors="replace")
    assert result.returncode == status, result.stderr
    return result


def refusal(command, *arguments, status=1):
    """The message of a command that fails and prints no result."""
    result = invoke(command, *arguments, status=status)
    assert result.stdout == ""
    return result.stderr


def report(command, *arguments, status=0):
    """What --json prints, which must be strict JSON in strict UTF-8."""
    result = subprocess.run([command, *map(str, arguments), "--json"], capture_output=True)
    assert result.returncode == status, result.stderr

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(result.stdout.decode(), parse_constant=refuse)


def save_model(path, nodes, inputs, outputs, constants=None):
    """`inputs` maps names to (dtype, shape), and `outputs` names to dtypes."""

    def port(name, dtype, shape=None):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [port(name, *details) for name, details in inputs.items()],
        [port(name, dtype) for name, dtype in outputs.items()],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def one_operator(path, shape, dtype="float32", operator="Identity"):
    return save_model(path, [helper.make_node(operator, ["x"], ["y"])], {"x": (dtype, shape)}, {"y": dtype})


def save_array(path, values, dtype="float32"):
    np.save(path, np.asarray(values, dtype))
    return path


def fed_tensor(command, picture, shape, dtype="uint8", options=()):
    """The tensor that `picture` becomes for such an input."""
    model = one_operator(picture.with_name("identity.onnx"), shape, dtype)
    invoke(command, "run", model, picture, "--save", picture.parent, *options)
    return np.load(picture.with_name("y.npy"))
