"""What ONNX Runtime's interface tells of a file and a Graph does not: its metadata, and the names of free axes."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1  # ONNX Runtime's word for none
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class _Message:
    """A Protocol Buffers message that tercel.read has accepted. Fields are given by their numbers in onnx.proto."""

    def __init__(self, data: memoryview) -> None:
        self.fields: defaultdict[int, list[Any]] = defaultdict(list)
        at = 0

        def read_number() -> int:
            nonlocal at
            number = shift = 0
            while data[at] >= 0x80:
                number |= (data[at] & 0x7F) << shift
                at, shift = at + 1, shift + 7
            at += 1
            return number | data[at - 1] << shift

        while at < len(data):
            number, wire_type = divmod(read_number(), 8)
            if wire_type == 0:
                self.fields[number].append(read_number())
                continue
            size = read_number() if wire_type == 2 else 8 if wire_type == 1 else 4
            self.fields[number].append(data[at : at + size])
            at += size

    def all(self, number: int) -> "list[_Message]":
        return [_Message(data) for data in self.fields[number] if isinstance(data, memoryview)]

    def last(self, number: int) -> "_Message":
        return (self.all(number) or [_Message(memoryview(b""))])[-1]

    def text(self, number: int) -> str:
        texts = [data for data in self.fields[number] if isinstance(data, memoryview)]
        return str(texts[-1], "utf-8", "surrogateescape") if texts else ""


def describe(content: memoryview) -> tuple[ModelMetadata, dict[str, list[str]]]:
    """The metadata, and for each input and output the name of each axis, or "". Other formats have neither."""
    if bytes(content[:1]) != b"\x08":  # an ONNX file starts with its version
        return ModelMetadata(), {}
    model = _Message(content)
    graph = model.last(7)
    metadata = ModelMetadata(
        producer_name=model.text(2),
        graph_name=graph.text(2),
        domain=model.text(4),
        description=model.text(6),
        graph_description=graph.text(10),
        version=(model.fields[5] or [ModelMetadata.version])[-1],
        custom_metadata_map={entry.text(1): entry.text(2) for entry in model.all(14)},
    )
    ports = graph.all(11) + graph.all(12)
    return metadata, {port.text(1): [axis.text(2) for axis in port.last(2).last(1).last(2).all(1)] for port in ports}
