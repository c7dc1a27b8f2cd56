"""What a new process spends between a model's file and its first result."""

import re
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from tools.bench.description import Description, Tensors
from tools.bench.runtimes import RUNTIMES
from tools.bench.worker import WorkerError, isolated

PROCESSES = 7
# Importing is not counted. The other peers would have to convert the file first.
MODULES = {
    "tercel": "tercel",
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
    "litert": "ai_edge_litert.interpreter",
}


def measure_start(
    model: Description, inputs: Tensors, runtimes: Sequence[str], threads: int
) -> dict[str, dict[str, float]]:
    """Medians for each runtime that can load the file. They take turns."""
    names = [name for name in runtimes if name in MODULES and RUNTIMES[name].takes(model)]
    samples: dict[str, list[tuple[float, float]]] = {}
    for name in names * PROCESSES:
        with suppress(WorkerError):
            sample = isolated(_start, name, model, inputs, threads)
            samples.setdefault(name, []).append(sample)
    return {
        name: dict(zip(("ms", "added_mb"), map(statistics.median, zip(*taken, strict=True)), strict=True))
        for name, taken in samples.items()
    }


def _start(runtime: str, model: Description, inputs: Tensors, threads: int) -> tuple[float, float]:
    import_module(MODULES[runtime])
    Path("/proc/self/clear_refs").write_text("5")  # Makes the peak start from the present size.
    before, start = _peak_mb(), time.perf_counter()
    run_once = RUNTIMES[runtime].load(model, inputs, threads)
    run_once()
    return (time.perf_counter() - start) * 1e3, _peak_mb() - before


def _peak_mb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
