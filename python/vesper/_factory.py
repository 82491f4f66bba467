"""A Python function of a batch's arrays as a factory."""

from __future__ import annotations

import collections
import ctypes
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from . import _arrow, _items, _native, _outputs
from ._arrow import Array
from ._batches import is_from
from ._digest import digest_of
from ._items import CALL, CONDITION, EMITTED, EVENTS, INPUT, Declaration, Parameter, TableItem, frozen_copy
from ._outputs import Misfit, Rows

Function = TypeVar("Function", bound=Callable[..., Any])
Sections = Mapping[str, Mapping[str, str]]
PARAMETER_TYPES = {"bool": np.bool_, "int": np.int64, "float": np.float64}
EMIT_ROWS = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(
    _native.address_of_emit_rows()
)
KEPT_PAYLOADS = 8
KEPT_CAUSES = 100

# Plans keep a type that has been replaced, so none leaves the first of these.
BY_ADDRESS: dict[int, Factory] = {}
BY_NAME: dict[str, Factory] = {}


class Cancelled(BaseException):
    """Raised within a function whose job is being stopped."""


def read_parameter(given: inspect.Parameter, word: int) -> Parameter:
    has_default = given.default is not given.empty
    kind = given.annotation if given.annotation is not given.empty else type(np.asarray(given.default).item())
    name = getattr(kind, "__name__", kind)
    if name not in PARAMETER_TYPES:
        raise TypeError(
            f'"{given.name}" is neither declared as In or Condition, nor is it a parameter: a float, an int or a bool '
            "by its annotation or its default."
        )
    default = str(given.default).lower() if has_default else "REQUIRED"
    return Parameter(given.name, np.dtype(PARAMETER_TYPES[name]), default, word)


class Factory:
    def __init__(self, function: Any, tables: Mapping[str, Declaration]) -> None:
        self.function = function
        self.plain = getattr(function, "py_func", function)
        self.name: str = getattr(self.plain, "__name__", "")
        if not self.name.isidentifier() or is_from("numba", self.plain):
            raise TypeError("a factory is a function with a name, as `def` makes, which numba.njit may have compiled.")
        self._declare(tables, inspect.signature(self.plain).parameters)
        self.compiled: Any = None
        if self.plain is not function:
            from . import _numba

            self.function, self.compiled = _numba.compile_entry(self, function)
        items = [item.for_library() for item in (*self.inputs, *self.outputs)]
        self.address = _native.new_factory_type(
            self.name,
            getattr(getattr(self.plain, "__code__", None), "co_filename", "Python"),
            (inspect.getdoc(self.plain) or "a Python function").partition("\n")[0],
            items + [parameter.for_library() for parameter in self.parameters],
            self.compiled.address if self.compiled else 0,
        )

    def _declare(self, tables: Mapping[str, Declaration], arguments: Mapping[str, inspect.Parameter]) -> None:
        self.inputs: list[TableItem] = []
        self.outputs: list[TableItem] = []
        self.parameters: list[Parameter] = []
        self.words = _items.FIRST_ITEM
        for name, declared in tables.items():
            if not isinstance(declared, Declaration):
                raise TypeError(f'"{name}" must be a vesper.In, Condition, Out, Emit or Filter.')
        # An output's size may name any input.
        for index, (name, declared) in enumerate(sorted(tables.items(), key=lambda pair: pair[1].kind > CONDITION)):
            is_read = declared.kind <= CONDITION
            if is_read and name not in arguments:
                raise TypeError(f'{self.name}() has no argument "{name}".')
            if not is_read and (name in arguments or not declared.columns):
                raise TypeError(f'the output "{name}" needs columns, which {self.name}() returns. It is no argument.')
            (self.inputs if is_read else self.outputs).append(TableItem(name, declared, index, self.words))
            self.words += _items.FIRST_COLUMN + len(declared.columns)
        if not self.outputs:
            raise TypeError(f"{self.name}() declares no Out, Emit or Filter, so it would never run.")
        for name, given in arguments.items():
            if name not in tables:
                self.parameters.append(read_parameter(given, self.words))
                self.words += 1


class Call:
    """One batch of a factory. An exception doesn't say which event it is about, so the function is then called for
    halves of the batch, until each that fails is alone."""

    def __init__(self, factory: Factory, frame: Array, calls: Calls) -> None:
        self.factory = factory
        self.frame = frame
        self.calls = calls
        self.events: int = frame[EVENTS].item()
        self.failures = 0
        self.has_failed_job = False

    def _arguments(self, first: int, end: int) -> dict[str, Any]:
        """They are copies, since the function or a traceback may keep them."""
        arguments = {parameter.name: parameter.value(self.frame) for parameter in self.factory.parameters}
        for item in self.factory.inputs:
            if item.declared.kind == INPUT:
                offsets = item.offsets(self.frame)[first : end + 1].astype(np.int64)
                columns = [frozen_copy(column[offsets[0] : offsets[-1]]) for column in item.columns(self.frame)]
                arguments[item.name] = item.rows_class(*columns, frozen_copy(offsets - offsets[0]))
            else:
                arguments[item.name] = self.calls.payload(item, self.frame)
        return arguments

    def _counts(self, output: TableItem, first: int, end: int) -> Array | None:
        if output.declared.kind == EMITTED:
            return None
        return np.diff(output.offsets(self.frame)[first : end + 1]).astype(np.int64)

    def _checked(self, returned: Any, first: int, end: int) -> list[Rows]:
        outputs = self.factory.outputs
        names = [output.name for output in outputs]
        values = _outputs.take_apart(returned, names, "the outputs are") if len(outputs) > 1 else [returned]
        return [
            _outputs.output_rows(output, value, end - first, self._counts(output, first, end))
            for output, value in zip(outputs, values)
        ]

    def _blank(self, output: TableItem, event: int) -> Rows:
        counts = self._counts(output, event, event + 1)
        counts = np.zeros(1, np.int64) if counts is None else counts
        return Rows(counts, [np.zeros((counts[0], *one.shape), one.dtype) for one in output.declared.columns])

    def _with_lines(self, failure: Exception, event: int) -> Exception:
        """Compiled code leaves no traceback, so the interpreter runs the function for that event."""
        if self.factory.compiled:
            try:
                with np.errstate(all="ignore"):
                    self.factory.plain(**self._arguments(event, event + 1))
            except Exception as again:
                return again if type(again) is type(failure) else failure
        return failure

    def _pieces(self, first: int, end: int) -> Iterator[list[Rows]]:
        """The outputs of consecutive ranges of events. It ends early if the job has failed."""
        arguments = self._arguments(first, end)
        try:
            returned = self.factory.function(**arguments)
        except Exception as raised:
            failure = raised
        else:
            yield self._checked(returned, first, end)
            return
        if end - first == 1:
            failure = self._with_lines(failure, first)
        if isinstance(failure, MemoryError) or self.factory.name in self.calls.with_state:
            raise failure
        known = self.failures
        if end - first == 1:
            self.failures += 1
            self.has_failed_job = _native.fail_event(self.frame[CALL].item(), first, *self.calls.note(failure))
            yield [self._blank(output, first) for output in self.factory.outputs]
            return
        for half in ((first, (first + end) // 2), ((first + end) // 2, end)):
            if not self.has_failed_job:
                yield from self._pieces(*half)
        if self.failures == known:
            raise failure

    def run(self) -> None:
        pieces = list(self._pieces(0, self.events))
        for output, parts in zip([] if self.has_failed_job else self.factory.outputs, zip(*pieces)):
            counts = np.concatenate([part.counts for part in parts], dtype=np.int64)
            if output.declared.kind == EMITTED and not EMIT_ROWS(
                self.frame.ctypes.data, output.index, counts.ctypes.data
            ):
                raise MemoryError(f'there is no room for {counts.sum()} rows of "{output.name}".')
            for column, values in zip(output.columns(self.frame), zip(*(part.columns for part in parts))):
                np.concatenate(values, out=column)


class Calls:
    """What one job's Python factories share."""

    def __init__(self, sections: Sections) -> None:
        # These can't be called again for a part of a batch.
        self.with_state = {
            keys.get("type") or name
            for name, keys in sections.items()
            if any(keys.get(key, "").lower() not in ("", "false", "no", "off", "0") for key in ("serial", "ordered"))
        }
        self._causes: dict[str, BaseException] = {}
        self._payloads: collections.OrderedDict[tuple[int, int], Any] = collections.OrderedDict()
        self._threads: set[int] = set()
        self._lock = threading.Lock()
        self._is_stopped = False

    def payload(self, item: TableItem, frame: Array) -> Any:
        """A condition may be far larger than a batch, so its copy is kept."""
        key = id(item), frame[item.word + _items.PAYLOAD].item()
        with self._lock:
            if key not in self._payloads:
                columns = map(frozen_copy, item.columns(frame))
                self._payloads[key] = item.rows_class(*columns, frozen_copy(item.shape(frame), np.int64))
                if len(self._payloads) > KEPT_PAYLOADS:
                    self._payloads.popitem(last=False)
            self._payloads.move_to_end(key)
            return self._payloads[key]

    def note(self, failure: BaseException) -> tuple[str, str]:
        """Returns its class and its text, by which cause_of() finds it again."""
        text = str(failure).encode(errors="backslashreplace").decode().replace("\0", "\\0")
        self._causes.setdefault(f"{type(failure).__name__}: {text}", failure)
        # Tracebacks hold their batches. The failure that ends a job is among the last.
        for old in list(self._causes)[:-KEPT_CAUSES]:
            self._causes.pop(old, None)
        return type(failure).__name__, text

    def cause_of(self, error: Exception) -> BaseException | None:
        found = [text for text in self._causes if text in str(error)]
        return self._causes[max(found, key=len)] if found else None

    def call_factory(self, type_address: int, frame_address: int) -> None:
        """python/factory.c calls this, on a worker."""
        factory = BY_ADDRESS[type_address]
        frame = _arrow.array_at(frame_address, np.int64, (factory.words,))
        try:
            self._threads.add(threading.get_ident())
            if self._is_stopped:
                raise Cancelled
            Call(factory, frame, self).run()
        except Misfit as misfit:
            _native.fail_batch(frame[CALL].item(), str(misfit))
        except BaseException as failure:
            _native.fail_batch(frame[CALL].item(), ": ".join(self.note(failure)))
        finally:
            self._threads.discard(threading.get_ident())

    def is_on_this_thread(self) -> bool:
        return threading.get_ident() in self._threads

    def stop(self) -> None:
        self._is_stopped = True
        for thread in self._threads.copy():
            _native.raise_in_thread(thread, Cancelled)


def factory(**tables: Declaration) -> Callable[[Function], Function]:
    """Makes a function the factory type of its name, in place of an earlier one that `factory` or `compile` has made.

    The function gets a batch's inputs and conditions by their names, and its other arguments are parameters. It returns
    its outputs' columns. One that numba.njit has compiled runs without the GIL.
    """

    def define(function: Function) -> Function:
        made = Factory(function, tables)
        BY_ADDRESS[made.address] = BY_NAME[made.name] = made
        _native.define_factory(made.address, "")
        return function

    return define


def name_of(function: Callable[..., Any]) -> str:
    name: str = getattr(function, "__name__", "")
    if name not in BY_NAME:
        raise TypeError(f"{function!r} is no factory. Decorate it with vesper.factory().")
    return name


def forget(names: Iterable[str]) -> None:
    for name in names:
        BY_NAME.pop(name, None)


def renew_digests(sections: Sections) -> None:
    """For checkpoints and shards. The values that a function uses may have changed since it was defined."""
    for name in {keys.get("type") or name for name, keys in sections.items()} & BY_NAME.keys():
        one = BY_NAME[name]
        declared = [item.for_library() for item in (*one.inputs, *one.outputs)]
        _native.define_factory(one.address, digest_of(one.plain, declared))
