"""Other libraries' arrays as Arrow's record batches. Which tables their fields become is the C library's business."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _arrow, _native
from ._arrow import Array, Node
from ._errors import DataError
from ._table import Table

# The capsules of a schema and of an array. There is no array if an input has no batch.
Capsules = tuple[object, object]


def is_from(library: str, value: object) -> bool:
    """Tells without importing the library."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(value).__mro__)


def is_batch(value: object) -> bool:
    return (
        isinstance(value, Mapping | np.ndarray)
        or is_from("awkward", value)
        or is_from("pandas", value)
        or hasattr(value, "__arrow_c_array__")
        or hasattr(value, "__arrow_c_stream__")
    )


class Converter:
    """With `copy`, a batch doesn't share NumPy's memory, which its maker may fill again. Python's lists of lists are
    jagged for events, and grids for a condition."""

    def __init__(self, copy: bool, is_condition: bool = False) -> None:
        self.copy = copy
        self.is_condition = is_condition

    def capsules(self, data: Any) -> Iterator[Capsules]:
        """`data` is a batch, or an iterable of them."""
        if not is_batch(data) and (isinstance(data, str | bytes) or not isinstance(data, Iterable)):
            raise TypeError(f"{type(data).__name__} is neither arrays nor an iterable of batches.")
        for batch in [data] if is_batch(data) else data:
            if not is_batch(batch):
                kinds = "a dict of arrays, or an array or table of Awkward, Arrow, pandas or NumPy"
                raise TypeError(f"a batch is {kinds}, not {type(batch).__name__}.")
            if isinstance(batch, Mapping | np.ndarray | Table) or is_from("awkward", batch) or is_from("pandas", batch):
                yield self.record_batch(batch).__arrow_c_array__()
            elif hasattr(batch, "__arrow_c_array__"):
                yield batch.__arrow_c_array__()
            else:
                yield from read_stream(batch.__arrow_c_stream__())

    def record_batch(self, batch: Any) -> Node:
        if isinstance(batch, Table):
            if self.is_condition:
                return batch._columns_node()
            batch = {batch.name: batch}
        root = self.field("", batch)
        if root.format != "+s":
            holds_records = root.children and root.children[0].format == "+s"
            return _arrow.record("", [root._replace(name="" if holds_records else "value")])
        if isinstance(batch, Mapping) and (tables := [one for one in batch.values() if isinstance(one, Table)]):
            return with_events_of(tables, root)
        # {"hits": {"event": ..., "x": ...}} names a flat table, since a table of one row an event needs no "event".
        only = root.children[0] if len(root.children) == 1 else None
        if only and only.format == "+s" and any(inner.name == "event" for inner in only.children):
            return only._replace(name="", metadata=(("vesper.table", only.name),))
        return root

    def field(self, name: str, value: Any) -> Node:
        if isinstance(value, Table):
            return _arrow.lists(name, value.offsets, value._columns_node())
        if isinstance(value, Mapping):
            return _arrow.record(name, (self.field(str(key), inner) for key, inner in value.items()))
        if is_from("awkward", value):
            return self.awkward(name, getattr(value, "layout", value))
        if is_from("pandas", value):
            return self.pandas(name, value)
        if hasattr(value, "combine_chunks"):
            value = value.combine_chunks()
        if hasattr(value, "__arrow_c_array__"):
            return _arrow.from_tuples(_native.import_array(*value.__arrow_c_array__()))._replace(name=name)
        if isinstance(value, list | tuple) and not self.is_condition:
            return self.objects(name, value)
        return self.numpy(name, np.asanyarray(value))

    def numpy(self, name: str, values: Array) -> Node:
        if not values.ndim:
            if not self.is_condition:
                raise DataError(f'"{name}" is a single value, and a batch needs an array with an entry for each event.')
            values = values.reshape(1)
        if values.dtype.names:
            return _arrow.record(name, (self.numpy(inner, values[inner]) for inner in values.dtype.names))
        if values.ndim > 1:
            inner = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
            return _arrow.fixed_list(name, len(values), values.shape[1], self.numpy(name, inner))
        if isinstance(values, np.ma.MaskedArray):
            return _arrow.with_nulls(self.numpy(name, values.data), np.broadcast_to(values.mask, values.shape))
        if values.dtype.kind in "OUST":
            return self.objects(name, values.tolist())
        return _arrow.numbers(name, values, self.copy)

    def objects(self, name: str, items: list[Any] | tuple[Any, ...]) -> Node:
        present = [item for item in items if item is not None]
        if len(present) < len(items):
            if not present:
                return _arrow.unusable(name, len(items), "has only nulls")
            filled = [present[0] if item is None else item for item in items]
            return _arrow.with_nulls(self.objects(name, filled), np.array([item is None for item in items]))
        kinds = set(map(type, items))
        if items and all(issubclass(kind, str | bytes) for kind in kinds):
            encoded = [item.encode() if isinstance(item, str) else item for item in items]
            data = np.frombuffer(b"".join(encoded), np.uint8)
            return _arrow.strings(name, _arrow.offsets_of(list(map(len, encoded))), data)
        if items and all(issubclass(kind, Mapping) for kind in kinds):
            keys = dict.fromkeys(key for one in items for key in one)
            return _arrow.record(name, (self.objects(str(key), [one.get(key) for one in items]) for key in keys))
        if items and all(hasattr(kind, "__len__") and not issubclass(kind, str | bytes | Mapping) for kind in kinds):
            if kinds == {np.ndarray} and len({(item.dtype, item.shape[1:]) for item in items}) == 1:
                inner = self.numpy(name, np.concatenate(items))
            else:
                inner = self.objects(name, [one for item in items for one in item])
            return _arrow.lists(name, _arrow.offsets_of(list(map(len, items))), inner)
        if not all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
            return _arrow.unusable(name, len(items), "holds Python objects that are neither numbers, text nor lists")
        values = np.array(items)
        # NumPy makes doubles of integers that no one type holds, and of those that stand beside real numbers.
        if values.dtype.kind == "f" and any(int(a) != int(b) for a, b in zip(items, values) if 2**53 <= abs(a) < 2**65):
            if not all(isinstance(item, int) and 0 <= item < 2**64 for item in items):
                return _arrow.unusable(name, len(items), "has integers that would lose digits")
            values = np.array(items, np.uint64)
        return _arrow.numbers(name, values)

    def pandas(self, name: str, data: Any) -> Node:
        if hasattr(data, "columns"):
            levels = [level for level in data.index.names if level is not None and level not in data.columns]
            named = [(level, data.index.get_level_values(level)) for level in levels]
            return _arrow.record(name, (self.pandas(str(key), inner) for key, inner in [*named, *data.items()]))
        if isinstance(data.dtype, np.dtype):
            return self.numpy(name, data.to_numpy())
        if data.dtype.kind == "M":
            return self.numpy(name, data.to_numpy("M8[ns]"))
        if data.dtype.kind in "biuf" and hasattr(data.dtype, "numpy_dtype"):
            values = data.to_numpy(data.dtype.numpy_dtype, na_value=0)
            return _arrow.with_nulls(self.numpy(name, values), np.asarray(data.isna()))
        return self.objects(name, data.to_numpy(object, na_value=None).tolist())

    def awkward(self, name: str, layout: Any) -> Node:
        length = len(layout)
        if layout.is_option:
            is_missing = np.asarray(layout.mask_as_bool(valid_when=False))
            content = layout.to_ByteMaskedArray(True).content[:length] if is_missing.any() else layout.project()
            return _arrow.with_nulls(self.awkward(name, content), is_missing)
        if layout.is_indexed:
            return self.awkward(name, layout.project())
        if layout.is_unknown:
            return _arrow.numbers(name, np.empty(0))
        if layout.is_numpy:
            return self.numpy(name, np.asarray(layout.data))
        if layout.is_record:
            return _arrow.record(name, (self.awkward(key, layout.content(key)) for key in layout.fields), length)
        if not layout.is_list:
            return _arrow.unusable(name, length, f"has the type {layout.form.type}")
        is_text = layout.parameter("__array__") in ("string", "bytestring")
        if layout.is_regular and layout.size and not is_text and not layout.content.fields:
            items = self.awkward(name, layout.content[: length * layout.size])
            return _arrow.fixed_list(name, length, layout.size, items)
        layout = layout.to_ListOffsetArray64(False)
        offsets = np.asarray(layout.offsets.data)
        content = layout.content[offsets[0] : offsets[-1]]
        if is_text:
            return _arrow.strings(name, offsets - offsets[0], np.array(content.data, np.uint8))
        return _arrow.lists(name, offsets - offsets[0], self.awkward(name, content))


def with_events_of(tables: list[Table], root: Node) -> Node:
    """Gives a batch that has tables of an earlier job their events' ids, unless it has its own."""
    first = tables[0]
    for other in tables[1:]:
        if not all(np.array_equal(ids, other.events[key]) for key, ids in first.events.items()):
            raise DataError(f'the tables "{first.name}" and "{other.name}" have different events.')
    given = {field.name for field in root.children}
    pairs = zip(first._layout.event_names, first.events.values())
    ids = [_arrow.numbers(name, values) for name, values in pairs if name not in given]
    metadata = {key: value for table in tables for key, value in table._layout.events_metadata}
    return root._replace(children=(*ids, *root.children), metadata=tuple(metadata.items()))


def read_stream(stream: object) -> Iterator[Capsules]:
    schema, array = _native.read_stream(stream)
    if array is None:
        yield schema, None
    while array is not None:
        yield schema, array
        schema, array = _native.read_stream(stream)
