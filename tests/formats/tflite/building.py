"""Builds small TFLite files with LiteRT's own schema, and compares Tercel with LiteRT on them."""

from contextlib import contextmanager

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tercel


def record(name, /, **fields):
    """One of the schema's tables, with its fields in the schema's own spelling."""
    table = getattr(schema, name + "T")()
    for field, value in fields.items():
        assert hasattr(table, field), field
        setattr(table, field, value)
    return table


class Builder:
    """Tensors are their indices. `q` is (scales, zero points) or (scales, zero points, axis)."""

    def __init__(self):
        self.graph = record("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model = record("Model", version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[record("Buffer")])
        self.feed = {}
        self.random = np.random.default_rng(0)

    def tensor(self, dtype="float32", shape=(), q=None, **fields):
        code = getattr(schema.TensorType, str(dtype).upper())
        tensor = record("Tensor", name=f"t{len(self.graph.tensors)}", type=code, shape=list(shape), **fields)
        if q:
            scales, zeros = np.broadcast_arrays(np.atleast_1d(q[0]), q[1])
            axis = q[2] if len(q) > 2 else 0
            tensor.quantization = record(
                "QuantizationParameters", scale=list(scales), zeroPoint=list(zeros), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def noise(self, shape, dtype="float32"):
        if np.dtype(dtype).kind == "f":
            return self.random.normal(size=shape).astype(dtype)
        if dtype == "bool":
            return self.random.random(shape) < 0.7
        limits = np.iinfo(dtype if np.dtype(dtype).itemsize < 4 else "int8")
        return self.random.integers(limits.min + (limits.min < 0), limits.max + 1, shape).astype(dtype)

    def input(self, array, dtype="float32", q=None, **fields):
        """A tuple is the shape of noise."""
        array = self.noise(array, dtype) if isinstance(array, tuple) else np.asarray(array, dtype)
        index = self.tensor(dtype, array.shape, q, **fields)
        self.graph.inputs.append(index)
        self.feed[f"t{index}"] = array
        return index

    def constant(self, array, dtype="float32", q=None, **fields):
        array = self.noise(array, dtype) if isinstance(array, tuple) else np.asarray(array, dtype)
        self.model.buffers.append(record("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        return self.tensor(dtype, array.shape, q, buffer=len(self.model.buffers) - 1, **fields)

    def ints(self, numbers):
        return self.constant(np.array(numbers), "int32")

    def add(self, name, inputs, options=None, *, out="float32", q=None, shape=(), custom=None, version=1, **fields):
        """Adds an operator. `out` is its output's type, or a list of them; `options` names the table of `fields`."""
        code = schema.BuiltinOperator.CUSTOM if custom is not None else getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(
            record("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version)
        )
        outputs = [self.tensor(dtype, shape, q) for dtype in ([out] if isinstance(out, str) else out)]
        operator = record("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, inputs=inputs, outputs=outputs)
        if custom is not None:
            self.model.operatorCodes[-1].customCode = name
            operator.customOptions = np.frombuffer(custom, np.uint8)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options + "Options")
            operator.builtinOptions = record(options + "Options", **fields)
        self.graph.operators.append(operator)
        self.graph.outputs = list(outputs)
        return outputs[0] if isinstance(out, str) else outputs

    @contextmanager
    def subgraph(self, *inputs):
        """Builds a further subgraph, whose inputs are given as (type, shape)."""
        main, self.graph = self.graph, record("SubGraph", tensors=[], operators=[])
        self.model.subgraphs.append(self.graph)
        self.graph.inputs = [self.tensor(*each) for each in inputs]
        yield self.graph.inputs
        self.graph = main

    def bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def expected(self, kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES"):
        litert = Interpreter(model_content=self.bytes(), experimental_op_resolver_type=OpResolverType[kernels])
        for index, array in zip(self.graph.inputs, self.feed.values(), strict=True):
            litert.resize_tensor_input(index, array.shape)
        litert.allocate_tensors()
        for index, array in zip(self.graph.inputs, self.feed.values(), strict=True):
            litert.set_tensor(index, array)
        litert.invoke()
        return [litert.get_tensor(index) for index in self.graph.outputs]

    def answer(self):
        return list(tercel.load(self.bytes()).run(self.feed).values())

    def check(self, **options):
        for index, actual, expected in zip(self.graph.outputs, self.answer(), self.expected(**options), strict=True):
            assert_close(actual, expected, steps=1 if self.graph.tensors[index].quantization else 0)


def assert_close(actual, expected, steps=0):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = 1e-5 * np.abs(expected).max(initial=0) if expected.dtype.kind == "f" else steps
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=0, atol=tolerance)
