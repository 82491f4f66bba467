"""Checking what a Python factory has returned, and turning it into its outputs' columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ._arrow import Array
from ._batches import is_from
from ._items import EMITTED, Column, TableItem


class Misfit(Exception):
    """The function has returned something other than it declares, which is no one event's fault."""


class Rows(NamedTuple):
    counts: Array
    columns: list[Array]


def take_apart(value: Any, names: list[str], what: str) -> list[Any]:
    """A value for each name: from a dict or records, from a tuple in their order, or the only one as it is."""
    if is_from("awkward", value) and value.fields and value.fields != names and len(names) == 1:
        raise Misfit(f"{what} {names[0]}, but records of {', '.join(value.fields)} were returned.")
    if is_from("awkward", value) and value.fields:
        value = {field: value[field] for field in value.fields}
    if isinstance(value, Mapping):
        if set(value) != set(names):
            raise Misfit(f"{what} {', '.join(names)}, but {', '.join(map(str, value))} were returned.")
        return [value[name] for name in names]
    values = list(value) if isinstance(value, tuple) else [] if value is None else [value]
    if len(values) != len(names):
        raise Misfit(f"{what} {', '.join(names)}, so {len(names)} must be returned, not {len(values)}.")
    return values


def converted(values: Array, dtype: np.dtype[Any], what: str) -> Array:
    """A real column rounds, as in C. No other may change a value."""
    if values.dtype.kind not in "biuf":
        raise Misfit(f"{what} is {dtype}, but an array of {values.dtype} was returned.")
    with np.errstate(all="ignore"):
        result = values.astype(dtype, copy=False)
    if dtype.kind != "f" and result is not values and (changed := result != values).any():
        raise Misfit(f"{what} is {dtype}, which can't hold {values[changed][0]}.")
    return result


def flattened(value: Any, column: Column, what: str) -> tuple[Array, Array | None]:
    """Also returns each event's count, if the value is an Awkward Array with a list for each."""
    counts = None
    if is_from("awkward", value):
        import awkward as ak

        if value.ndim > 1 + len(column.shape):
            counts, value = ak.to_numpy(ak.num(value, axis=1)), ak.flatten(value, axis=1)
        value = ak.to_numpy(value)
    if any(isinstance(one, np.ma.MaskedArray) and one.mask.any() for one in (value, counts)):
        raise Misfit(f"{what} can't have missing values.")
    return np.asarray(value), counts


def has_own_counts(value: Any) -> bool:
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple) else [value]
    return all(is_from("awkward", part) and part.ndim > 1 for part in parts)


def output_rows(output: TableItem, value: Any, events: int, counts: Array | None) -> Rows:
    """`counts` are each event's rows, unless the output is emitted."""
    names = [column.name for column in output.declared.columns]
    if output.declared.kind == EMITTED and not has_own_counts(value):
        given, *values = take_apart(value, ["counts", *names], f'"{output.name}" has')
        counts = converted(np.asarray(given), np.dtype(np.int64), f"{output.name}.counts")
    else:
        values = take_apart(value, names, f'"{output.name}" has')
    columns = []
    for column, one in zip(output.declared.columns, values):
        what = f"{output.name}.{column.name}"
        flat, own_counts = flattened(one, column, what)
        counts = own_counts if counts is None else counts
        if counts is None or counts.shape != (events,) or (counts < 0).any():
            raise Misfit(f'"{output.name}" needs a count of 0 or more for each of the batch\'s {events} events.')
        if own_counts is not None and not np.array_equal(own_counts, counts):
            raise Misfit(f"the lists of {what} aren't as long as its events' rows are many.")
        shape = (int(counts.sum()), *column.shape)
        if flat.shape != shape:
            raise Misfit(f"{what} needs an array of the shape {shape}, but one of {flat.shape} was returned.")
        columns.append(converted(flat, column.dtype, what))
    assert counts is not None
    return Rows(counts, columns)
