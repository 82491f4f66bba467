"""An exception for each of the library's error codes, and its other messages as log records."""

import logging
from collections.abc import Callable
from typing import Any

from . import _native

LOG = logging.getLogger("vesper")
# By vsp_log_level.
LEVELS = {1: logging.WARNING, 2: logging.DEBUG, 3: logging.INFO}


class Error(Exception):
    """Vesper has refused or failed something. The message is the one that the command would print."""

    __module__ = "vesper"
    summary: dict[str, Any] | None = None
    """That of the job, if it had begun to run."""


class UsageError(Error):
    """The job, a key or an argument is wrong."""

    __module__ = "vesper"


class DataError(Error):
    """An input's content is wrong, or no condition is valid."""

    __module__ = "vesper"


class ResourceError(Error):
    """Reading or writing has failed, or memory has run out."""

    __module__ = "vesper"


class DeviceError(Error):
    """A device, its driver or its compiler has failed."""

    __module__ = "vesper"


class FactoryError(Error):
    """A factory has failed an event. For a Python function, `__cause__` is what that raised."""

    __module__ = "vesper"


class Stopped(Error):
    """The job was ended before its input was."""

    __module__ = "vesper"


class CompileError(Error):
    """Kernel source doesn't compile. The message has the compiler's."""

    __module__ = "vesper"


def from_code(code: int, message: bytes) -> Error:
    by_code = (UsageError, DataError, ResourceError, DeviceError, FactoryError, Stopped)
    return by_code[code - 1](message.decode(errors="backslashreplace"))


def keep_messages() -> None:
    _native.keep_messages(LOG.isEnabledFor(logging.DEBUG))


def log_messages(before: Callable[[], None]) -> None:
    while message := _native.next_message():
        before()
        LOG.log(LEVELS[message[0]], "%s", message[1])
