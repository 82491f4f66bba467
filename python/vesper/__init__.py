"""Event processing on CPU cores, CUDA and OpenCL devices. docs/python.md is the manual."""

from . import _native
from ._compile import compile
from ._errors import CompileError, DataError, DeviceError, Error, FactoryError, ResourceError, Stopped, UsageError
from ._factory import factory
from ._histogram import Axis, Histogram
from ._items import Condition, Emit, Filter, In, Out
from ._job import Job
from ._result import Result
from ._running import Running
from ._table import Table

__version__: str = _native.version()
__all__ = [
    "Axis",
    "CompileError",
    "Condition",
    "DataError",
    "DeviceError",
    "Emit",
    "Error",
    "FactoryError",
    "Filter",
    "Histogram",
    "In",
    "Job",
    "Out",
    "ResourceError",
    "Result",
    "Running",
    "Stopped",
    "Table",
    "UsageError",
    "compile",
    "factory",
]
