"""What a Python factory declares, and where a batch's frame has each item: see python/factory.c."""

from __future__ import annotations

import collections
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from . import _arrow, _table
from ._arrow import Array

# As vsp_type, vsp_item_kind and VSP_ITEM_IS_FILTER.
TYPE_CODES = {_arrow.DTYPES[format]: code for code, format in enumerate("cCsSiIlLfg", 1)}
TEXT, REFERENCE, RANGE, BOOL = 11, 12, 13, 15
INPUT, CONDITION, SIZED, EMITTED, PARAM = 1, 2, 3, 4, 6
IS_FILTER = 32

# The words of a frame, and those of a table within it.
CALL, EVENTS, FIRST_ITEM = range(3)
ROWS, OFFSETS, SHAPE, PAYLOAD, FIRST_COLUMN = range(5)


class Column(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # of one row's values
    code: int
    target: str | None = None

    @classmethod
    def of(cls, name: str, given: Any) -> Column:
        if isinstance(given, str) and (link := re.fullmatch(r"(REF|RANGE)\((.+)\)", given)):
            shape, code = ((), REFERENCE) if link[1] == "REF" else ((2,), RANGE)
            return cls(name, np.dtype(np.uint32), shape, code, link[2])
        whole = np.dtype(given)
        dtype = np.dtype(np.uint8) if whole.base.kind == "b" else whole.base
        if given is None or dtype not in TYPE_CODES or whole.ndim > 1:
            raise TypeError(f'column "{name}": {given!r} is no number of 8 to 64 bits, and no array of those.')
        return cls(name, dtype, whole.shape, TYPE_CODES[dtype])

    def for_library(self) -> tuple[str, int, int, str | None]:
        return self.name, self.code, self.shape[0] if self.shape and self.code != RANGE else 1, self.target


class Declaration:
    """A column's type is what numpy.dtype() takes, such as "float32" or ("float32", 3), or "REF(hits)" or
    "RANGE(hits)"."""

    kind: int
    flags = 0
    detail = ""
    extra = ""  # the name of the array that goes with the columns

    def __init__(self, /, **columns: Any) -> None:
        if self.extra in columns:
            raise TypeError(f'a column of {type(self).__name__} can\'t be named "{self.extra}".')
        self.columns = [Column.of(name, given) for name, given in columns.items()]


class In(Declaration):
    """An input. The function gets its columns as attributes, and `offsets`, which has each event's rows."""

    kind = INPUT
    extra = "offsets"


class Condition(Declaration):
    """The payload that holds for the batch. The function gets its columns as attributes, and a grid's `shape`."""

    kind = CONDITION
    extra = "shape"


class Out(Declaration):
    """An output with so many `rows` in each event: a number, an input's name, or a size such as "2 * hits"."""

    kind = SIZED

    def __init__(self, rows: str | int = 1, /, **columns: Any) -> None:
        super().__init__(**columns)
        self.detail = str(rows)


class Emit(Declaration):
    """An output with any number of rows. The function returns each event's `counts`, and then the columns."""

    kind = EMITTED
    detail = "events"
    extra = "counts"


class Filter(Out):
    """Whether to accept each event. The filter is named as its factory's section."""

    flags = IS_FILTER

    def __init__(self) -> None:
        super().__init__(accept=bool)


def rows_class(names: list[str]) -> Any:
    """A named tuple, since Numba takes those. Its last member is no column."""

    class Rows(collections.namedtuple("Rows", names)):  # type: ignore[misc]
        def __getitem__(self, key: Any) -> Any:
            return getattr(self, key) if isinstance(key, str) else tuple.__getitem__(self, key)

        def to_awkward(self) -> Any:
            return _table.awkward_lists(self["offsets"], dict(zip(names[:-1], self)))

    return Rows


def frozen_copy(values: Array, dtype: Any = None) -> Array:
    copy = np.array(values, dtype)
    copy.flags.writeable = False
    return copy


@dataclass(frozen=True)
class TableItem:
    name: str
    declared: Declaration
    index: int  # among the factory's items
    word: int  # its first in a frame

    @cached_property
    def rows_class(self) -> Any:
        return rows_class([*(column.name for column in self.declared.columns), self.declared.extra])

    def for_library(self) -> tuple[Any, ...]:
        columns = [column.for_library() for column in self.declared.columns]
        return self.declared.kind, self.declared.flags, self.name, self.declared.detail, 0, columns

    def offsets(self, frame: Array) -> Array:
        return _arrow.array_at(frame[self.word + OFFSETS].item(), np.uint32, (frame[EVENTS].item() + 1,))

    def shape(self, frame: Array) -> Array:
        address = frame[self.word + SHAPE].item()
        return _arrow.array_at(address, np.uint32, (1 + _arrow.array_at(address, np.uint32, (1,)).item(),))[1:]

    def columns(self, frame: Array) -> list[Array]:
        """These lie in the batch's memory, so they must not outlast the call."""
        rows, addresses = frame[self.word + ROWS].item(), frame[self.word + FIRST_COLUMN :].tolist()
        return [
            _arrow.array_at(address, column.dtype, (rows, *column.shape), writable=True)
            for column, address in zip(self.declared.columns, addresses)
        ]


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype[Any]
    default: str
    word: int

    def for_library(self) -> tuple[Any, ...]:
        return PARAM, 0, self.name, self.default, TYPE_CODES.get(self.dtype, BOOL), []

    def value(self, frame: Array) -> Any:
        return _arrow.array_at(frame[self.word].item(), self.dtype, (1,)).item()
