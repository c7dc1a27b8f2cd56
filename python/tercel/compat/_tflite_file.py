"""What TFLite's interface tells of a file and a Graph does not: tensor numbers, default shapes and signature keys."""

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# NumPy's codes for the element types, by their numbers in TFLite's schema.
_TYPES = "f4 f2 i4 u1 i8 S ? i2 c8 i1 f8 c16 u8 O O u4 u2".split()  # noqa: SIM905


@dataclass(frozen=True)
class _Table:
    """A table of a FlatBuffer that tercel.read has verified. Fields are given by their position in the schema."""

    data: bytes
    start: int

    def number(self, field: int, code: str) -> int:
        place = self._place(field)
        return self._read(code, place) if place else 0

    def numbers(self, field: int, dtype: str) -> NDArray[Any]:
        first, count = self._vector(field)
        return np.frombuffer(self.data, dtype, count, first).copy()

    def text(self, field: int) -> str:
        return self.numbers(field, "u1").tobytes().decode(errors="surrogateescape")

    def table(self, field: int) -> "_Table | None":
        place = self._place(field)
        return _Table(self.data, self._follow(place)) if place else None

    def tables(self, field: int) -> "list[_Table]":
        first, count = self._vector(field)
        return [_Table(self.data, self._follow(first + 4 * index)) for index in range(count)]

    def _read(self, code: str, place: int) -> int:
        return int(struct.unpack_from("<" + code, self.data, place)[0])

    def _follow(self, place: int) -> int:
        return place + self._read("I", place)

    def _place(self, field: int) -> int:
        offsets, entry = self.start - self._read("i", self.start), 4 + 2 * field
        offset = self._read("H", offsets + entry) if entry < self._read("H", offsets) else 0
        return offset and self.start + offset

    def _vector(self, field: int) -> tuple[int, int]:
        place = self._place(field)
        return (self._follow(place) + 4, self._read("I", self._follow(place))) if place else (0, 0)


class File:
    """The main subgraph of a TFLite model."""

    def __init__(self, content: bytes) -> None:
        model = _Table(content, int.from_bytes(content[:4], "little"))
        main = model.tables(2)[0]
        self._tensors = main.tables(0)
        self.tensor_count = len(self._tensors)
        self.inputs: list[int] = main.numbers(1, "<i4").tolist()
        self.outputs: list[int] = main.numbers(2, "<i4").tolist()
        self.signatures = {
            signature.text(2): {
                side: dict(sorted((named.text(0), named.number(1, "I")) for named in signature.tables(field)))
                for field, side in enumerate(("inputs", "outputs"))
            }
            for signature in model.tables(7)
            if signature.number(4, "I") == 0
        }

    def details(self, index: int) -> dict[str, Any]:
        tensor = self._tensors[index]
        shape, signature, kind = tensor.numbers(0, "<i4"), tensor.numbers(7, "<i4"), tensor.number(1, "B")
        quantization = tensor.table(4)
        scales = quantization.numbers(2, "<f4") if quantization else np.empty(0, np.float32)
        zero_points = quantization.numbers(3, "<i8") if quantization and len(scales) else np.empty(0)
        return {
            "name": tensor.text(3),
            "index": index,
            "shape": shape,
            "shape_signature": signature if len(signature) else None,
            "dtype": np.dtype(_TYPES[kind] if kind < len(_TYPES) else "O").type,
            "quantization": (float(scales[0]), int(zero_points[0]))
            if len(scales) == len(zero_points) == 1
            else (0.0, 0),
            "quantization_parameters": {
                "scales": scales,
                "zero_points": zero_points.astype(np.int32),
                "quantized_dimension": quantization.number(6, "i") if quantization and len(scales) else 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }
