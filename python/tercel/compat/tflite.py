"""TFLite's Interpreter, and PyCoral's make_interpreter and run_inference. A program changes its import to:

from tercel.compat.tflite import Interpreter
"""

import copy
import ctypes
import enum
import operator
import os
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tercel

from ._tflite_file import File

__all__ = ["Interpreter", "OpResolverType", "SignatureRunner", "load_delegate", "make_interpreter", "run_inference"]

Details = dict[str, Any]
Shape = tuple[int, ...]


class OpResolverType(enum.Enum):
    """BUILTIN_REF is Tercel's device "reference", and the others are its CPU kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_delegate(library: str, options: dict[str, Any] | None = None) -> None:
    """Loads nothing, and warns that the model will run on the CPU."""
    del options
    warnings.warn(f"Tercel does not load the delegate {library}; the model runs on the CPU", stacklevel=2)


def _load(content: bytes, device: str, threads: int | None, shapes: tuple[tuple[str, Shape], ...]) -> tercel.Model:
    return tercel.load(content, device=device, threads=threads, shapes=dict(shapes))


class Interpreter:
    """Runs a .tflite file. It holds one set of tensors, so each thread that runs at the same time needs its own.

    Without `num_threads` it uses all cores. Other options that begin with "experimental_" only tune TFLite.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: enum.Enum = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        **experimental: object,
    ) -> None:
        del experimental_delegates, experimental_preserve_all_tensors
        if unknown := [name for name in experimental if not name.startswith("experimental_")]:
            raise tercel.ArgumentTypeError(f"Interpreter has no option {unknown[0]!r}")
        if model_path and not model_content:
            graph = tercel.read(model_path)
            self._content = Path(model_path).read_bytes()
        elif model_content and not model_path:
            graph = tercel.read(model_content)
            self._content = bytes(model_content)
        else:
            raise tercel.InvalidArgumentError("give either model_path or model_content")
        if self._content[4:8] != b"TFL3":
            raise tercel.InvalidModelError("an Interpreter takes a TFLite model; run this one with tercel.load")
        self._file = File(self._content)
        self._inputs = dict(zip(self._file.inputs, graph.inputs, strict=True))
        self._details = {index: self._file.details(index) for index in self._file.inputs + self._file.outputs}
        self._shapes = {index: tuple(self._details[index]["shape"].tolist()) for index in self._inputs}
        device = "reference" if experimental_op_resolver_type.name == "BUILTIN_REF" else "cpu"
        self._load = lru_cache(maxsize=4)(
            partial(_load, self._content, device, None if num_threads == -1 else num_threads)
        )
        self._model: tercel.Model | None = None
        self._tensors: dict[int, NDArray[Any]] = {}

    def allocate_tensors(self) -> None:
        """Prepares the model for the inputs' present shapes. Whatever needs the tensors does so by itself."""
        self._allocated()

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int], strict: bool = False) -> None:
        """Gives an input another shape. With `strict`, only the axes that the file leaves free may change."""
        info, shape = self._input(input_index), tuple(map(int, tensor_size))
        fits = len(shape) == len(info.shape) and all(
            old in (None, new) for old, new in zip(info.shape, shape, strict=True)
        )
        if (strict and not fits) or min(shape, default=0) < 0:
            raise tercel.InvalidArgumentError(
                f"input {info.name!r} has the shape {info.shape}, and cannot take {shape}"
            )
        if shape != self._shapes[input_index]:
            self._shapes[input_index] = shape
            self._model = None

    def get_input_details(self) -> list[Details]:
        """The name, index, shape, type and quantization of each input."""
        return [self._describe(index) for index in self._file.inputs]

    def get_output_details(self) -> list[Details]:
        """The same for each output."""
        return [self._describe(index) for index in self._file.outputs]

    def get_tensor_details(self) -> list[Details]:
        """The same for every tensor. Those inside the model have the shapes that the file gives them."""
        return [self._describe(index) for index in range(self._file.tensor_count)]

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        """Copies `value`, which has the input's type and shape."""
        info, array = self._input(tensor_index), np.asarray(value)
        target = self._view(tensor_index)
        if (array.dtype, array.shape) != (target.dtype, target.shape):
            raise tercel.InvalidArgumentError(
                f"input {info.name!r} is {target.dtype}{list(target.shape)}, but the array given is "
                f"{array.dtype}{list(array.shape)}. Convert the array, or call resize_tensor_input"
            )
        target[...] = array

    def get_tensor(self, tensor_index: int) -> NDArray[Any]:
        """A copy of a tensor. One inside the model is computed for this call, from the present inputs."""
        if tensor_index in self._details:
            return self._view(tensor_index).copy()
        if not 0 <= operator.index(tensor_index) < self._file.tensor_count:
            raise tercel.InvalidArgumentError(f"there is no tensor {tensor_index}; see get_tensor_details")
        self._allocated()
        graph = tercel.read(self._content)
        graph.reshape(dict(self._changed_shapes()))
        graph.cut(outputs=[self._file.details(tensor_index)["name"]])
        part = tercel.load(graph)
        return part.run({info.name: self._feed[info.name] for info in part.inputs})[0]

    def tensor(self, tensor_index: int) -> Callable[[], NDArray[Any]]:
        """A function that gives an input's or output's own memory. A view of it may be kept, even through `invoke`."""
        return partial(self._view, tensor_index)

    def invoke(self) -> None:
        """Runs the model, without the GIL."""
        self._allocated()
        self._run(self._feed)

    def reset_all_variables(self) -> None:
        """Does nothing: no state lasts from one run to the next."""

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        """The names of the inputs and outputs of each signature of the main subgraph."""
        return {
            key: {side: list(names) for side, names in sides.items()} for key, sides in self._file.signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The key may be left out if there is one signature."""
        keys = list(self._file.signatures)
        key = keys[0] if signature_key is None and len(keys) == 1 else signature_key
        if key is None or key not in keys:
            raise tercel.InvalidArgumentError(f"there is no signature {key!r}; the model's main subgraph has {keys}")
        return SignatureRunner(self, key)

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:  # PyCoral's adapters call this
        return copy.deepcopy(self._file.signatures)

    def _input(self, index: int) -> tercel.TensorInfo:
        if index not in self._inputs:
            raise tercel.InvalidArgumentError(f"tensor {index} is no input; those are {self._file.inputs}")
        return self._inputs[index]

    def _changed_shapes(self) -> tuple[tuple[str, Shape], ...]:
        pairs = ((info, self._shapes[index]) for index, info in self._inputs.items())
        return tuple((info.name, shape) for info, shape in pairs if shape != info.shape)

    def _allocated(self) -> tercel.Model:
        if self._model is not None:
            return self._model
        model = self._load(self._changed_shapes())
        self._out: dict[str, NDArray[Any]] = {}
        self._varying: dict[int, str] = {}  # outputs whose shapes depend on the data
        placed = set()
        for index, info in zip(self._file.inputs + self._file.outputs, model.inputs + model.outputs, strict=True):
            if index in placed:  # a tensor may be several outputs, or an input too
                continue
            placed.add(index)
            shape = tuple(length or 0 for length in info.shape)
            if index not in self._tensors or self._tensors[index].shape != shape:
                self._tensors[index] = np.zeros(shape, info.dtype)
            if None in info.shape:
                self._varying[index] = info.name
            elif index not in self._inputs:
                self._out[info.name] = self._tensors[index]
        self._feed = {info.name: self._tensors[index] for index, info in self._inputs.items()}
        self._model = model
        return model

    def _run(self, feed: dict[str, NDArray[Any]]) -> None:
        outputs = self._allocated().run(feed, self._out)
        for index, name in self._varying.items():
            self._tensors[index] = outputs[name]

    def _view(self, index: int) -> NDArray[Any]:
        self._allocated()
        if index not in self._tensors:
            raise tercel.InvalidArgumentError(f"tensor {index} is no input or output; get_tensor gives a copy of it")
        return self._tensors[index].view()

    def _describe(self, index: int) -> Details:
        details = dict(self._details.get(index) or self._file.details(index))
        details["quantization_parameters"] = dict(details["quantization_parameters"])
        now = self._shapes.get(index, self._tensors[index].shape if index in self._tensors else details["shape"])
        details["shape"] = np.array(now, np.int32)
        signature = details["shape_signature"]
        details["shape_signature"] = (details["shape"] if signature is None else signature).copy()
        return details


class SignatureRunner:
    """Called with a signature's inputs as keywords, of any shapes that the model can take. Returns its outputs."""

    def __init__(self, interpreter: Interpreter, signature_key: str) -> None:
        self._interpreter = interpreter
        sides = interpreter._file.signatures[signature_key]
        self._inputs, self._outputs = sides["inputs"], sides["outputs"]

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        if inputs.keys() != self._inputs.keys():
            raise tercel.InvalidArgumentError(f"the signature takes {list(self._inputs)}, but got {list(inputs)}")
        for name, index in self._inputs.items():
            self._interpreter.resize_tensor_input(index, np.shape(inputs[name]))
        for name, index in self._inputs.items():
            self._interpreter.set_tensor(index, inputs[name])
        self._interpreter.invoke()
        return {name: self._interpreter.get_tensor(index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        """As Interpreter's, by the signature's names."""
        return {name: self._interpreter._describe(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        """As Interpreter's, by the signature's names."""
        return {name: self._interpreter._describe(index) for name, index in self._outputs.items()}


def make_interpreter(
    model_path_or_content: str | os.PathLike[str] | bytes, device: str | None = None, delegate: object = None
) -> Interpreter:
    """An Interpreter on the CPU, whichever Edge TPU is asked for. It takes the file from before edgetpu_compiler."""
    del device, delegate
    if isinstance(model_path_or_content, bytes):
        return Interpreter(model_content=model_path_or_content)
    return Interpreter(model_path=model_path_or_content)


def run_inference(interpreter: Interpreter, input_data: Any) -> None:
    """Runs on `input_data` as the first input, without a copy and without the GIL.

    That is the input's raw bytes (as bytes, a flat array or a pair of a ctypes.c_void_p and a size), or an array of
    its type and shape.
    """
    info = interpreter._allocated().inputs[0]
    own = interpreter._feed[info.name]
    if isinstance(input_data, tuple) and len(input_data) == 2 and isinstance(input_data[0], ctypes.c_void_p):
        pointer, size = input_data
        if pointer.value is None:
            raise tercel.InvalidArgumentError(f"the pointer for input {info.name!r} is null")
        input_data = (ctypes.c_uint8 * size).from_address(pointer.value)
    try:
        array = input_data if isinstance(input_data, np.ndarray) else np.asarray(memoryview(input_data))
    except TypeError as error:
        raise tercel.ArgumentTypeError(
            f"input_data is a {type(input_data).__name__}; give bytes or an array"
        ) from error
    if array.ndim == 1 and array.dtype in (np.uint8, own.dtype):
        if array.nbytes != own.nbytes:
            raise tercel.InvalidArgumentError(
                f"input {info.name!r} is {own.dtype}{list(own.shape)}, of {own.nbytes} bytes, but {array.nbytes} came"
            )
        array = np.ascontiguousarray(array).view(own.dtype).reshape(own.shape)
    interpreter._run({**interpreter._feed, info.name: array})
