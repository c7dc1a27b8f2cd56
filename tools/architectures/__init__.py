"""Architectures as their frameworks export them, for checking Tercel on files that it was not written against."""

from collections.abc import Callable
from pathlib import Path

from tools.architectures import from_keras, from_torch

# By file name. Each writes its model to the path that it is given, and imports its framework only then.
EXPORTERS: dict[str, Callable[[Path], None]] = {**from_torch.EXPORTERS, **from_keras.EXPORTERS}
