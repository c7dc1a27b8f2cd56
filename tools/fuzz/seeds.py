"""A pytest plugin that keeps the small files which the tests feed to Tercel.

The tests cover every operator of every format, so these seeds do too, with no second set of builders to maintain.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

LARGEST = 16_000


def fuzzer_for(contents: bytes) -> str | None:
    if contents[4:8] == b"TFL3":
        return "tflite"
    if contents.startswith((b"<?xml", b"<net")):
        return "openvino"
    if contents.startswith((b"\xff\xd8", b"\x89PNG", b"BM")):
        return "picture"
    if contents.startswith(b"\x93NUMPY"):
        return "npy"
    return "onnx" if contents.startswith(b"\x08") else None


def keep(source: object, corpus: Path) -> None:
    """Adds `source` to its fuzzer's folder, if it is a small file or the bytes of one."""
    if isinstance(source, str | Path):
        parts = [Path(source), *([Path(source).with_suffix(".bin")] if str(source).endswith(".xml") else [])]
        try:
            if not all(part.is_file() and part.stat().st_size <= LARGEST for part in parts):
                return
            source = b"\0".join(part.read_bytes() for part in parts)
        except (OSError, ValueError):  # Some tests are about paths that cannot be read.
            return
    if isinstance(source, bytes) and len(source) <= LARGEST and (fuzzer := fuzzer_for(source)):
        (corpus / fuzzer).mkdir(parents=True, exist_ok=True)
        (corpus / fuzzer / hashlib.sha1(source).hexdigest()).write_bytes(source)  # named as libFuzzer would


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--corpus", type=Path, required=True, help="where the seeds go")


def pytest_configure(config: pytest.Config) -> None:
    import tercel

    def watched(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            keep(next(iter(arguments), None), config.getoption("corpus"))
            return function(*arguments, **options)

        return call

    for name in ("load", "read", "inspect"):
        setattr(tercel, name, watched(getattr(tercel, name)))


@pytest.fixture(autouse=True)
def keep_written_files(tmp_path: Path, pytestconfig: pytest.Config) -> Iterator[None]:
    yield
    for path in tmp_path.glob("*"):
        keep(path, pytestconfig.getoption("corpus"))
