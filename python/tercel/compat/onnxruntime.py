"""ONNX Runtime's InferenceSession, and what programs use along with it. A program changes its import to:

from tercel.compat import onnxruntime
"""

import enum
import mmap
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tercel

from ._onnx_file import ModelMetadata, describe

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]

_CPU = "CPUExecutionProvider"
_TYPE_NAMES = {"float32": "float", "float64": "double"}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """`intra_op_num_threads` caps the threads. Whatever else is set only tunes ONNX Runtime, and has no effect."""

    intra_op_num_threads = 0
    inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    log_severity_level = -1
    optimized_model_filepath = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


class RunOptions:
    """A run that is given `terminate` does not start. Whatever else is set has no effect."""

    terminate = False


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A free axis has the name that the file gives it, or else is None."""

    name: str
    type: str
    shape: list[int | str | None]


def get_available_providers() -> list[str]:
    return [_CPU]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Does nothing: Tercel logs only warnings."""


class IOBinding:
    """Inputs and outputs for `run_with_iobinding`, in the CPU's memory."""

    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}
        self._names: dict[str, None] = {}
        self._results: list[NDArray[Any]] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_output(self, name: str, device_type: str = "cpu") -> None:
        if device_type != "cpu":
            raise tercel.UnsupportedError(f"there is no device {device_type!r}; bind the output to 'cpu'")
        self._names[name] = None

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [result.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._names.clear()


class InferenceSession:
    """Runs a model, from any number of threads. It also takes ONNX Runtime's options. `model` is a tercel.Model."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: Any = None,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        del kwargs
        self._options = sess_options or SessionOptions()
        if self._options.optimized_model_filepath:
            raise tercel.UnsupportedError("optimized_model_filepath cannot be written; use Graph.save")
        self.set_providers(providers, provider_options)
        self.model = tercel.load(path_or_bytes, threads=max(self._options.intra_op_num_threads, 0) or None)
        if isinstance(path_or_bytes, str | os.PathLike):
            with Path(path_or_bytes).open("rb") as file:
                content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        else:
            content = memoryview(path_or_bytes)
        self._metadata, self._axis_names = describe(content)
        self._dtypes = {info.name: info.dtype for info in self.model.inputs}
        self._output_names = [info.name for info in self.model.outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[NDArray[Any]]:
        """The named outputs, or all of them."""
        names = self._check(output_names, run_options)
        outputs = self.model.run(self._arrays(input_feed))
        return [outputs[name] for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Queues a run, which then calls `callback(outputs, user_data, error)`. `error` is "" on success."""
        names = self._check(output_names, run_options)

        def report(job: tercel.Job) -> None:
            error = job.exception()
            callback([] if error else [job.result()[name] for name in names], user_data, str(error or ""))

        self.model.submit(self._arrays(input_feed)).add_done_callback(report)

    def io_binding(self) -> IOBinding:
        return IOBinding()

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        iobinding._results = self.run(list(iobinding._names), iobinding._inputs, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return [self._describe(info) for info in self.model.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [self._describe(info) for info in self.model.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: initializers are constants."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> Any:
        return self._options

    def get_providers(self) -> list[str]:
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_CPU: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, dict[Any, Any]]] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
    ) -> None:
        """Warns of any provider but the CPU's, as ONNX Runtime does of one that it lacks."""
        del provider_options
        names = [provider if isinstance(provider, str) else provider[0] for provider in providers or []]
        if others := [name for name in names if name != _CPU]:
            warnings.warn(f"Tercel has no {' or '.join(others)}; the model runs on the CPU", stacklevel=2)

    def disable_fallback(self) -> None:
        """Does nothing: there is one provider."""

    enable_fallback = disable_fallback

    def _describe(self, info: tercel.TensorInfo) -> NodeArg:
        names = dict(enumerate(self._axis_names.get(info.name, [])))
        shape = [names.get(axis) or None if length is None else length for axis, length in enumerate(info.shape)]
        return NodeArg(info.name, f"tensor({_TYPE_NAMES.get(info.dtype.name, info.dtype.name)})", shape)

    def _check(self, output_names: Sequence[str] | None, run_options: Any) -> Sequence[str]:
        if run_options is not None and run_options.terminate:
            raise tercel.CancelledError("the run was not started, since its options say to terminate")
        for name in output_names or ():
            if name not in self._output_names:
                raise tercel.InvalidArgumentError(f"the model has no output {name!r}; it has {self._output_names}")
        return output_names or self._output_names

    def _arrays(self, feed: Mapping[str, Any]) -> Mapping[str, Any]:
        """Lists become arrays of their inputs' types."""
        for value in feed.values():
            if isinstance(value, list):
                return {
                    name: np.array(given, self._dtypes.get(name)) if isinstance(given, list) else given
                    for name, given in feed.items()
                }
        return feed
