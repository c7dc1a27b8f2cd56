"""A float model in any format as an ONNX file, so that ONNX Runtime's quantizer can be given it too.

It goes by way of a .tercel file, which is read here from docs/file-format.md and the schema alone.
"""

import json
import struct
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import tercel
from tools import ROOT

SCHEMA = ROOT / "src" / "formats" / "native" / "native.fbs"
ZERO = {"Integer": 0, "Number": 0.0, "Text": ""}


def read_file(path: Path) -> tuple[dict[str, Any], bytes]:
    """The structure and the data."""
    contents = path.read_bytes()
    (size,) = struct.unpack_from("<I", contents, 20)
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "graph.bin").write_bytes(contents[64 : 64 + size])
        options = ["--json", "--strict-json", "--defaults-json", "--raw-binary", "-o", name]
        subprocess.run(["flatc", *options, SCHEMA, "--", folder / "graph.bin"], check=True)
        return json.loads((folder / "graph.json").read_bytes()), contents[64 + -(-size // 64) * 64 :]


def _constant(value: dict[str, Any], data: bytes) -> NDArray[Any]:
    shape = value.get("shape", [])
    array = np.frombuffer(data, value["element"].lower(), int(np.prod(shape)), value["offset"]).reshape(shape)
    if grid := value.get("grid"):
        along = [-1 if axis == grid["axis"] else 1 for axis in range(array.ndim)]
        array = ((array - np.reshape(grid.get("zero_points", 0), along)) * np.reshape(grid["scales"], along)).astype(
            "f"
        )
    return array.astype("f") if array.dtype == np.float16 else array


class _Translator:
    def __init__(self, stored: dict[str, Any], data: bytes) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants = {f"v{i}": _constant(v, data) for i, v in enumerate(stored["values"]) if v["offset"] >= 0}
        for node in stored["nodes"]:
            attributes = {
                entry["name"]: entry.get(entry["holds"].lower(), ZERO.get(entry["holds"], []))
                for entry in node.get("attributes", [])
            }
            inputs = [f"v{i}" if i >= 0 else "" for i in node["inputs"]]
            self.translate(node["type"], inputs, [f"v{i}" for i in node["outputs"]], attributes)

    def add(self, kind: str, inputs: list[str], outputs: list[str] | None = None, **attributes: Any) -> str:
        outputs = outputs or [f"t{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, inputs, outputs, f"n{len(self.nodes)}", **attributes))
        return outputs[0]

    def translate(self, kind: str, inputs: list[str], outputs: list[str], attributes: dict[str, Any]) -> None:
        if kind == "Resize" and "axes" in attributes:  # which ONNX Runtime's shape inference stumbles over
            axes = self.add("Constant", [], value_ints=attributes.pop("axes"))
            whole = (
                self.add("Shape", inputs[:1]) if len(inputs) > 3 else self.add("Constant", [], value_floats=[1.0] * 4)
            )
            inputs[-1] = self.add("ScatterElements", [whole, axes, inputs[-1]])
        if attributes.pop("channels_last", 0):
            planes = [self.add("Transpose", [name], perm=[0, 3, 1, 2]) for name in inputs[:2]]
            self.add("Transpose", [self.add(kind, planes + inputs[2:], **attributes)], outputs, perm=[0, 2, 3, 1])
        elif kind == "MatMul" and (attributes or len(inputs) > 2):
            self.add("Gemm", inputs, outputs, transB=attributes.get("transpose_b", 0))
        elif kind == "Dequantize" or (kind == "Cast" and attributes["to"].startswith("float")):
            self.add("Cast", inputs, outputs, to=onnx.TensorProto.FLOAT)
        elif kind == "Cast":
            self.add(kind, inputs, outputs, to=helper.np_dtype_to_tensor_dtype(np.dtype(attributes["to"])))
        else:
            self.add(kind, inputs, outputs, **attributes)


def to_onnx(graph: tercel.Graph) -> onnx.ModelProto:
    with TemporaryDirectory() as folder:
        graph.save(Path(folder) / "model.tercel")
        stored, data = read_file(Path(folder) / "model.tercel")
    translated = _Translator(stored, data)

    def ports(side: str, infos: list[tercel.TensorInfo]) -> list[onnx.ValueInfoProto]:
        names = [f"v{port['value']}" for port in stored[side]]
        return [
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, i.shape) for n, i in zip(names, infos, strict=True)
        ]

    constants = [numpy_helper.from_array(array, name) for name, array in translated.constants.items()]
    body = helper.make_graph(
        translated.nodes, "model", ports("inputs", graph.inputs), ports("outputs", graph.outputs), constants
    )
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
