"""Every failure is a tercel.Error. Each kind is also the built-in exception that fits it."""

import builtins
import concurrent.futures


class Error(Exception):
    """The message names the file, node or tensor, and says what to do."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class NotFoundError(FileError, FileNotFoundError):
    """A file does not exist."""


class InvalidModelError(Error, ValueError):
    """The model is damaged, or is no model at all."""


class UnsupportedError(Error, NotImplementedError):
    """The input is valid, but uses something that Tercel does not implement."""


class InvalidArgumentError(Error, ValueError):
    """An array, picture or option does not fit."""


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument is the wrong kind of object."""


class LimitError(Error, ValueError):
    """A stated limit, or the memory that the process may use, would be exceeded."""


class TimeoutError(Error, builtins.TimeoutError):
    """A run did not end in time."""


class CancelledError(Error, concurrent.futures.CancelledError):
    """A job was cancelled, or belongs to the parent of a fork."""


class DeviceError(Error, OSError):
    """A camera or an accelerator failed, is gone, or belongs to the parent of a fork."""


# In the order of the native library's ErrorKind.
BY_KIND = (
    NotFoundError,
    FileError,
    InvalidModelError,
    UnsupportedError,
    InvalidArgumentError,
    LimitError,
    TimeoutError,
    CancelledError,
    DeviceError,
)

for _kind in [value for value in globals().values() if isinstance(value, type)]:
    _kind.__module__ = "tercel"  # as tracebacks show it
