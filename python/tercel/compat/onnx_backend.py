"""Tercel as a backend for the `onnx` package, which this module needs.

from tercel.compat import onnx_backend

outputs = onnx_backend.prepare(onnx.load("model.onnx")).run([array])
suite = onnx.backend.test.BackendTest(onnx_backend)
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

import tercel


class TercelRep(BackendRep):
    """A loaded model."""

    def __init__(self, model: tercel.Model) -> None:
        self.model = model
        self._outputs = namedtupledict("Outputs", [output.name for output in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays by name or in the model's order, and gives a tuple that is also indexed by name."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [info.name for info in self.model.inputs]
            if len(arrays) != len(names):
                raise tercel.InvalidArgumentError(f"the model takes the inputs {names}, but {len(arrays)} were given")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = self.model.run({name: np.asarray(array) for name, array in inputs.items()}, **kwargs)
        return self._outputs(*(outputs[index] for index in range(len(self.model.outputs))))


class TercelBackend(Backend):
    """`device` is "CPU", or "REFERENCE" for the plain evaluator. Other keywords go to `tercel.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.upper() in ("CPU", "CPU:0", "REFERENCE")

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> TercelRep:
        if not cls.supports_device(device):
            raise tercel.UnsupportedError(f"there is no device '{device}'; use 'CPU'")
        # ONNX's test runner passes its tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return TercelRep(tercel.load(model.SerializeToString(), device=device.lower().removesuffix(":0"), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest. Output types are derived, not given."""
        del outputs_info
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        helper = onnx.helper
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                for n, a in arrays.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.pop("opset_version", onnx.defs.onnx_opset_version()))
        return cls.run_model(helper.make_model(graph, opset_imports=[opset]), arrays, device, **kwargs)


is_compatible = TercelBackend.is_compatible
prepare = TercelBackend.prepare
run_model = TercelBackend.run_model
run_node = TercelBackend.run_node
supports_device = TercelBackend.supports_device
