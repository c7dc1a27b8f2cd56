"""Runs vision models fast on the CPUs of edge computers.

model = tercel.load("birds.tflite")
scores = model.run(picture)[0]
"""

from ._errors import (
    ArgumentTypeError,
    CancelledError,
    DeviceError,
    Error,
    FileError,
    InvalidArgumentError,
    InvalidModelError,
    LimitError,
    NotFoundError,
    UnsupportedError,
)
from ._errors import TimeoutError as TimeoutError  # not in __all__, where it would hide the built-in one
from ._native import (
    Classifier,
    Graph,
    Image,
    Model,
    __version__,
    inspect,
    isa,
    load,
    measure_peak,
    read,
    read_labels,
    set_thread_pool,
    thread_count,
)
from ._types import Box, Class, Node, Outputs, Preprocess, Quantization, Step, TensorInfo

__all__ = [
    "ArgumentTypeError",
    "Box",
    "CancelledError",
    "Class",
    "Classifier",
    "DeviceError",
    "Error",
    "FileError",
    "Graph",
    "Image",
    "InvalidArgumentError",
    "InvalidModelError",
    "LimitError",
    "Model",
    "Node",
    "NotFoundError",
    "Outputs",
    "Preprocess",
    "Quantization",
    "Step",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "inspect",
    "isa",
    "load",
    "measure_peak",
    "read",
    "read_labels",
    "set_thread_pool",
    "thread_count",
]
