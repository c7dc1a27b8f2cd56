"""Pickles a Model as what it was loaded from, since its packed weights suit one kind of CPU alone."""

# Every load comes through here, and importing pathlib and tempfile takes longer than many a load.
# ruff: noqa: PTH118, PTH119, PTH122, PTH123
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

from ._errors import Error, FileError, UnsupportedError
from ._native import Graph, Model, load, read

T = TypeVar("T")
Files = dict[str, bytes]  # by name, the model's own first

_KEPT_IN_MEMORY = 256 << 10
_WEIGHT_FILES = {".xml": (".bin", ".BIN"), ".onnx": (".onnx.data", ".onnx_data", ".data")}
_ADVICE = "To pickle it whatever happens to its files, load it as tercel.load(tercel.read(path))"


class _HeldFile:
    """A file that can be read even after it is deleted or replaced. A large one is kept open, which costs no memory."""

    _descriptor: int | None = None

    def __init__(self, path: str) -> None:
        self.name = os.path.basename(path)
        with open(path, "rb", buffering=0) as file:
            self._version = _version_of(file.fileno())
            if self._version[0] <= _KEPT_IN_MEMORY:
                self._contents = file.read()
            else:
                self._descriptor = os.dup(file.fileno())

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor is not None:
            close(self._descriptor)

    def read(self) -> bytes:
        if self._descriptor is None:
            return self._contents
        size, most = self._version[0], 1 << 30
        contents = b"".join(os.pread(self._descriptor, min(most, size - at), at) for at in range(0, size, most))
        if _version_of(self._descriptor) != self._version:
            raise FileError(f"{self.name} has been written over since the model was loaded. {_ADVICE}")
        return contents


def _version_of(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def _hold_files(path: str) -> list[_HeldFile]:
    """The model's file, and those that by their names may have its weights."""
    stem, extension = os.path.splitext(path)
    beside = [stem + ending for ending in _WEIGHT_FILES.get(extension.lower(), ())]
    return [_HeldFile(file) for file in (path, *filter(os.path.isfile, beside))]


class Origin:
    """The arguments that `load` was given."""

    def __init__(self, source: Any, *options: Any) -> None:
        self._options = [dict(option) if hasattr(option, "keys") else option for option in options]
        self._source: Graph | bytes | list[_HeldFile] | None = None
        if isinstance(source, Graph):
            self._source = source
        elif isinstance(source, str | os.PathLike):
            with suppress(OSError):  # the model has loaded, and few are ever pickled
                self._source = _hold_files(os.fsdecode(source))
        else:
            self._source = bytes(source)

    def reduce(self) -> tuple[Callable[..., Model], tuple[Any, ...]]:
        return restore, (self._files(), *self._options)

    def _files(self) -> Files:
        if self._source is None:
            raise FileError(f"the model's file could not be kept open after loading. {_ADVICE}")
        if isinstance(self._source, bytes):
            return {"model": self._source}
        if isinstance(self._source, Graph):
            with _temporary_folder() as folder:
                self._source.save(path := os.path.join(folder, "model.tercel"))
                return {"model": _HeldFile(path).read()}
        files = {file.name: file.read() for file in self._source}
        try:
            _open(files, read)
        except Error as error:
            raise UnsupportedError(f"the model has weights in a file with an unusual name. {_ADVICE}") from error
        return files


def _temporary_folder() -> AbstractContextManager[str]:
    from tempfile import TemporaryDirectory

    return TemporaryDirectory()


def _open(files: Files, reader: Callable[[bytes | str], T]) -> T:
    first = next(iter(files))
    if len(files) == 1:
        return reader(files[first])
    with _temporary_folder() as folder:
        for name, contents in files.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.write(contents)
        return reader(os.path.join(folder, first))


def restore(files: Files, *options: Any) -> Model:
    return _open(files, lambda source: load(source, *options))
