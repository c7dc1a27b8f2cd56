"""The least time in which this CPU could do a model's multiplications, by Tercel's own count and measurement."""

from dataclasses import dataclass

from tools.bench.description import Description, Tensors
from tools.bench.runtimes import changed_shapes


@dataclass(frozen=True)
class Peak:
    isa: str
    fp32: float  # GMAC/s on one core
    int8: float


@dataclass(frozen=True)
class Work:
    macs: int
    integer_macs: int  # those of `macs` that are in 8 bits

    def least_seconds(self, peak: Peak, threads: int) -> float:
        return (self.integer_macs / peak.int8 + (self.macs - self.integer_macs) / peak.fp32) / 1e9 / threads


def measure_peak() -> Peak:
    import tercel

    rates = tercel.measure_peak()
    return Peak(tercel.isa(), rates["fp32"], rates["int8"])


def count_work(model: Description, inputs: Tensors) -> Work:
    import tercel

    facts = tercel.inspect(model.path, shapes=changed_shapes(model, inputs) or None)
    return Work(facts["macs"], facts["integer_macs"])
