"""Runs vision models fast on the CPUs of edge computers.

model = tercel.load("birds.tflite")
scores = model.run(picture)[0]
"""

from ._errors import (
    ArgumentTypeError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    LimitError,
    NotFoundError,
    UnsupportedError,
)
from ._errors import TimeoutError as TimeoutError  # not in __all__, where it would hide the built-in one
from ._native import Graph, Model, __version__, inspect, isa, load, read, set_thread_pool, thread_count
from ._types import Node, Outputs, Quantization, Step, TensorInfo

__all__ = [
    "ArgumentTypeError",
    "Error",
    "FileError",
    "Graph",
    "InvalidArgumentError",
    "InvalidModelError",
    "LimitError",
    "Model",
    "Node",
    "NotFoundError",
    "Outputs",
    "Quantization",
    "Step",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "inspect",
    "isa",
    "load",
    "read",
    "set_thread_pool",
    "thread_count",
]
