"""Tercel and its peers behind one call, each with its best settings for latency in float32 or 8-bit integers.

A runtime is imported only when it is loaded, so that each is optional and none shares a benchmark's process.
"""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tools.bench.description import Array, Description, Tensors

# Runs once, on the inputs given at loading, and returns the outputs in the model's order. The next run may reuse them.
Run = Callable[[], list[Array]]


@dataclass(frozen=True)
class Runtime:
    package: str
    formats: tuple[str, ...]
    load: Callable[[Description, Tensors, int], Run]  # the last argument is the number of threads
    trusted: bool = False  # a format's own runtime, consulted for every check; the other peers are held to it
    timed: bool = True
    quantized_only: bool = False

    def takes(self, model: Description) -> bool:
        return model.path.suffix in self.formats and (model.quantized or not self.quantized_only)


def named(model: Description, outputs: list[Array]) -> Tensors:
    """Copies of what a `Run` returned, under the model's names."""
    if len(outputs) != len(model.outputs):
        raise ValueError(f"{len(outputs)} outputs came instead of {len(model.outputs)}")
    return {name: np.array(array) for name, array in zip(model.output_names, outputs, strict=True)}


def run(runtime: str, model: Description, inputs: Tensors, threads: int = 1) -> Tensors:
    """One answer, computed in this process."""
    loaded = RUNTIMES[runtime].load(model, inputs, threads)
    return named(model, loaded())


def changed_shapes(model: Description, inputs: Tensors) -> dict[str, tuple[int, ...]]:
    """The shapes of those inputs for which the file states another, or leaves an axis free."""
    shapes = {tensor.name: inputs[tensor.name].shape for tensor in model.inputs}
    return {tensor.name: shapes[tensor.name] for tensor in model.inputs if shapes[tensor.name] != tensor.shape}


def _load_tercel(model: Description, inputs: Tensors, threads: int) -> Run:
    import tercel

    shapes = changed_shapes(model, inputs) or None
    loaded = tercel.load(model.path, threads=threads, shapes=shapes, precision=model.precision)
    feed = {info.name: array for info, array in zip(loaded.inputs, inputs.values(), strict=True)}
    return lambda: list(loaded.run(feed).values())


def _load_onnxruntime(
    model: Description, inputs: Tensors, threads: int, *, optimize: bool = True, exact: bool = False
) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if exact:
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.path, options, ["CPUExecutionProvider"])
    return partial(session.run, model.output_names, inputs)


def _load_openvino(model: Description, inputs: Tensors, threads: int, *, in_floats: bool = False) -> Run:
    import openvino

    core = openvino.Core()
    graph = core.read_model(model.path)
    if graph.is_dynamic() or changed_shapes(model, inputs):
        graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": model.precision.replace("fp", "f"),  # Its default depends on the CPU.
    }
    if in_floats:
        settings["LP_TRANSFORMS_MODE"] = False
    compiled = core.compile_model(graph, "CPU", settings)
    request = compiled.create_infer_request()
    for name, array in inputs.items():
        request.get_tensor(name).data[...] = array
    ports = [compiled.output(name) for name in model.output_names]

    def run_once() -> list[Array]:
        results = request.infer(share_outputs=True)
        return [results[port] for port in ports]

    return run_once


def _load_litert(model: Description, inputs: Tensors, threads: int, *, kernels: str = "AUTO") -> Run:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        str(model.path), num_threads=threads, experimental_op_resolver_type=OpResolverType[kernels]
    )
    sources = {detail["name"]: detail["index"] for detail in interpreter.get_input_details()}
    results = [detail["index"] for detail in interpreter.get_output_details()]
    for name, shape in changed_shapes(model, inputs).items():
        interpreter.resize_tensor_input(sources[name], shape)
    interpreter.allocate_tensors()

    def run_once() -> list[Array]:
        for name, array in inputs.items():
            interpreter.set_tensor(sources[name], array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in results]

    return run_once


def _load_ncnn(model: Description, inputs: Tensors, threads: int) -> Run:
    import ncnn

    # Only the executable is wanted: importing the package would import PyTorch.
    package = find_spec("pnnx")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("its converter is missing: pip install --no-deps pnnx")
    if model.quantized or any(array.dtype != np.float32 or array.shape[:1] != (1,) for array in inputs.values()):
        raise ValueError("pnnx converts only float32 models with a batch of one")
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = net.opt.use_vulkan_compute = False
    with TemporaryDirectory() as folder:
        Path(folder, "model.onnx").symlink_to(model.path.resolve())  # pnnx writes beside its input.
        shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in inputs.values())
        command = [str(Path(package.origin).with_name("pnnx")), "model.onnx", f"inputshape={shapes}", "fp16=0"]
        converted = subprocess.run(command, cwd=folder, check=False).returncode == 0
        if not converted or net.load_param(f"{folder}/model.ncnn.param") or net.load_model(f"{folder}/model.ncnn.bin"):
            raise ValueError("pnnx could not convert the model")
    # Cloned because ncnn aligns each channel, and does not keep the array alive.
    feed = {f"in{index}": ncnn.Mat(array[0]).clone() for index, array in enumerate(inputs.values())}

    def run_once() -> list[Array]:
        with net.create_extractor() as extractor:
            for name, matrix in feed.items():
                extractor.input(name, matrix)
            results = [extractor.extract(f"out{index}") for index in range(len(model.outputs))]
        if any(status for status, _ in results):
            raise RuntimeError("the converted model does not run")
        return [np.array(matrix)[None] for _, matrix in results]

    return run_once


def _load_mnn(model: Description, inputs: Tensors, threads: int) -> Run:
    # `_tools` is the converter itself. Its wrapper, `mnnconvert`, installs a logging client and uploads a report.
    import _tools
    import MNN

    # The precision "high" means float32 on every CPU.
    manager = MNN.nn.create_runtime_manager(({"backend": 0, "numThread": threads, "precision": "high"},))
    with TemporaryDirectory() as folder:
        target = Path(folder, "model.mnn")
        source = ["-f", model.path.suffix[1:].upper(), "--modelFile", str(model.path)]
        _tools.mnnconvert(["mnnconvert", *source, "--MNNModel", str(target), "--keepInputFormat=1"])
        if not target.exists():
            raise ValueError("mnnconvert could not convert the model")
        module = MNN.nn.load_module_from_file(
            str(target), list(inputs), model.output_names, runtime_manager=manager, shape_mutable=False
        )
    layout = MNN.expr.NHWC if model.path.suffix == ".tflite" else MNN.expr.NCHW
    types = {"float32": MNN.expr.float, "uint8": MNN.expr.uint8, "int32": MNN.expr.int}

    def variable(array: Array) -> Any:
        if array.dtype.name not in types:
            raise ValueError(f"it takes no {array.dtype} input")
        return MNN.expr.const(array, list(array.shape), layout, types[array.dtype.name])

    feed = [variable(array) for array in inputs.values()]
    return lambda: [np.array(MNN.expr.convert(result, layout).read()) for result in module.forward(feed)]


PEERS = {
    "onnxruntime-reference": Runtime(
        "onnxruntime", (".onnx",), partial(_load_onnxruntime, optimize=False), trusted=True, timed=False
    ),
    "litert-reference": Runtime(
        "ai-edge-litert", (".tflite",), partial(_load_litert, kernels="BUILTIN_REF"), trusted=True, timed=False
    ),
    "openvino-reference": Runtime(
        "openvino", (".xml",), partial(_load_openvino, in_floats=True), trusted=True, timed=False, quantized_only=True
    ),
    # On x86 without VNNI, ONNX Runtime's default int8 kernels saturate. These are slower there, and do not.
    "onnxruntime-exact": Runtime(
        "onnxruntime", (".onnx",), partial(_load_onnxruntime, exact=True), trusted=True, quantized_only=True
    ),
    "onnxruntime": Runtime("onnxruntime", (".onnx",), _load_onnxruntime),
    "litert": Runtime("ai-edge-litert", (".tflite",), _load_litert, trusted=True),
    "openvino": Runtime("openvino", (".onnx", ".tflite", ".xml"), _load_openvino),
    "ncnn": Runtime("ncnn", (".onnx",), _load_ncnn),
    "mnn": Runtime("MNN", (".onnx", ".tflite"), _load_mnn),
}
RUNTIMES = {"tercel": Runtime("tercel", (".onnx", ".tflite", ".xml"), _load_tercel), **PEERS}
