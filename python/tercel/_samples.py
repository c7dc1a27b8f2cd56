"""Turns the samples and scripts that callers give into the plain forms that the native module reads."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from ._errors import ArgumentTypeError, InvalidArgumentError
from ._native import Image


def _is_data(value: Any) -> bool:
    """True for what feeds one input: a path, a picture or an array."""
    return isinstance(value, str | os.PathLike | Image) or any(hasattr(value, a) for a in ("__array__", "__dlpack__"))


def _names_and_data(sample: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(sample, Mapping):
        return [*sample.keys()], [*sample.values()]
    return [], [*sample] if isinstance(sample, list | tuple) else [sample]


def iterate(samples: Any, inputs: int) -> tuple[Iterator[tuple[list[Any], list[Any]]], int]:
    """The samples for a model with so many inputs, and their number, or 0 if that is not known."""
    one_for_each = isinstance(samples, list | tuple) and len(samples) == inputs and all(map(_is_data, samples))
    if _is_data(samples) or isinstance(samples, Mapping) or one_for_each:
        samples = [samples]
    if not isinstance(samples, Iterable):
        raise ArgumentTypeError(
            f"the samples are a {type(samples).__name__}; give a folder, an array, or an iterable of what run() takes"
        )
    return map(_names_and_data, samples), len(samples) if isinstance(samples, Sized) else 0


def checked_script(script: Any) -> Any:
    if not isinstance(script, str | os.PathLike):
        raise ArgumentTypeError(f"the script is a {type(script).__name__}; give its text (str) or its file (Path)")
    if isinstance(script, str) and script.lower().endswith(".alls") and not {*"(#"} & {*script}:
        raise InvalidArgumentError(f"a str is the text of a script; to read the file, give pathlib.Path({script!r})")
    return script
