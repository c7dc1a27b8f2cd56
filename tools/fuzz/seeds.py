"""A pytest plugin that keeps the small files which the tests feed to Tercel.

The tests cover every operator of every format, so these seeds do too, with no second set of builders to maintain.
"""

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest

LARGEST = 16_000


def fuzzer_for(contents: bytes) -> str | None:
    if contents.startswith(b"\x89TERCEL"):
        return "native"
    if contents[4:8] == b"TFL3":
        return "tflite"
    if contents.startswith((b"<?xml", b"<net")):
        return "openvino"
    if contents.startswith((b"\xff\xd8", b"\x89PNG", b"BM")):
        return "picture"
    if contents.startswith(b"\x93NUMPY"):
        return "npy"
    return "onnx" if contents.startswith(b"\x08") else None


def add_seed(contents: bytes, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha1(contents).hexdigest()).write_bytes(contents)  # named as libFuzzer would


def keep_compiled(model: bytes, corpus: Path) -> None:
    from tercel import Error, _native

    with TemporaryDirectory() as folder, suppress(Error):
        _native.read(model).save(Path(folder) / "model.tercel")
        keep(Path(folder) / "model.tercel", corpus)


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
        add_seed(source, corpus / fuzzer)
        if fuzzer in ("onnx", "tflite"):
            keep_compiled(source, corpus)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--corpus", type=Path, required=True, help="where the seeds go")


def pytest_configure(config: pytest.Config) -> None:
    import tercel

    def watched(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            keep(next(iter(arguments), None), config.getoption("corpus"))
            for script in (options.get("script"), *arguments[1:]):
                if isinstance(script, str) and "(" in script:
                    add_seed(script[:LARGEST].encode(errors="replace"), config.getoption("corpus") / "script")
            return function(*arguments, **options)

        return call

    for name in ("load", "read", "inspect", "quantize", "apply_script"):
        setattr(tercel, name, watched(getattr(tercel, name)))


@pytest.fixture(autouse=True)
def keep_written_files(tmp_path: Path, pytestconfig: pytest.Config) -> Iterator[None]:
    yield
    for path in tmp_path.glob("*"):
        keep(path, pytestconfig.getoption("corpus"))
