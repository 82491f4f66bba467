"""A job's table as NumPy arrays, and the same memory for Awkward Array, Arrow and pandas."""

from __future__ import annotations

from collections.abc import Iterator, KeysView
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from . import _arrow, _display, _native
from ._arrow import Array, Node


@dataclass(frozen=True)
class Layout:
    """What all batches of a table have in common. The names and the metadata are the C library's."""

    name: str
    fields: tuple[Node, ...]
    row_ids: dict[str, str]  # for each id that a row has beside its columns, its key in Table.events
    rows_metadata: tuple[tuple[str, str], ...]
    event_names: tuple[str, ...]
    events_metadata: tuple[tuple[str, str], ...]
    keys: dict[str, str] = field(default_factory=dict)  # of the job's section that has the table's name


@dataclass
class Text:
    """A column of text, in Arrow's layout."""

    offsets: Array
    data: Array
    shape: tuple[int, ...]

    @cached_property
    def strings(self) -> Array:
        data, ends = self.data.tobytes(), self.offsets.tolist()
        decoded = [data[start:end].decode(errors="surrogateescape") for start, end in zip(ends, ends[1:])]
        return np.array(decoded, object).reshape(self.shape)

    @classmethod
    def of(cls, strings: Array, ending: bytes = b"") -> Text:
        encoded = [one.encode(errors="surrogateescape") + ending for one in strings.flat]
        return cls(_arrow.offsets_of(list(map(len, encoded))), np.frombuffer(b"".join(encoded), "u1"), strings.shape)


def column_node(name: str, column: Array | Text) -> Node:
    if not isinstance(column, Text):
        return _arrow.numbers(name, column)
    node = _arrow.strings(name, column.offsets, column.data)
    return _arrow.fixed_list(name, column.shape[0], column.shape[1], node) if len(column.shape) > 1 else node


def awkward_lists(offsets: Array, columns: dict[str, Array | Text]) -> Any:
    import awkward as ak

    def content(column: Array | Text) -> Any:
        if not isinstance(column, Text):
            return ak.contents.NumpyArray(column)
        chars = ak.contents.NumpyArray(column.data, parameters={"__array__": "char"})
        text = ak.contents.ListOffsetArray(ak.index.Index64(column.offsets), chars, parameters={"__array__": "string"})
        return ak.contents.RegularArray(text, column.shape[1]) if len(column.shape) > 1 else text

    rows = ak.contents.RecordArray(list(map(content, columns.values())), list(columns), length=int(offsets[-1]))
    return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(offsets), rows))


class Table:
    """The rows of many events. `table["x"]` is a column, and stays valid for as long as it is used.

    Event `e` has the rows from `offsets[e]` to just before `offsets[e + 1]`, and `events` has an array each for the
    events' "run", "block", "event" and "time".
    """

    def __init__(
        self, layout: Layout, events: dict[str, Array], offsets: Array, columns: dict[str, Array | Text]
    ) -> None:
        self.name = layout.name
        self.events = events
        self.offsets = offsets
        self._layout = layout
        self._columns = columns

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def keys(self) -> KeysView[str]:
        """The columns' names."""
        return self._columns.keys()

    def __getitem__(self, name: str) -> Array:
        """Text comes as an array of `str`. Unless columns have those names, "run" and "event" give each row's."""
        column = self._columns.get(name)
        if column is not None:
            return column.strings if isinstance(column, Text) else column
        if name in self._layout.row_ids:
            return np.repeat(self.events[self._layout.row_ids[name]], np.diff(self.offsets))
        raise KeyError(f"the table {self.name!r} has no column {name!r}. It has {', '.join(self)}.")

    def to_awkward(self) -> Any:
        """An Awkward Array with a list of records for each event."""
        return awkward_lists(self.offsets, self._columns)

    def to_arrow(self) -> Any:
        """A pyarrow.Table with a row for each row, and its run and event."""
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each row, and its run and event. An array column `p` becomes `p[0]` and so on."""
        import pandas

        flat: dict[str, Array] = {}
        for name in (*self._layout.row_ids, *self):
            values = self[name]
            for index in np.ndindex(values.shape[1:]):
                flat[name + "".join(f"[{k}]" for k in index)] = values.T[index[::-1]]
        return pandas.DataFrame(flat, copy=False)

    def _columns_node(self) -> Node:
        return _arrow.record("", (column_node(*pair) for pair in self._columns.items()), len(self))

    def _rows_node(self) -> Node:
        ids = [_arrow.numbers(name, self[name]) for name in self._layout.row_ids]
        return _arrow.record("", [*ids, *self._columns_node().children])._replace(metadata=self._layout.rows_metadata)

    def __arrow_c_schema__(self) -> object:
        return _native.export_schema(self._rows_node())

    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._rows_node().__arrow_c_array__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return _native.export_stream(self._rows_node())

    def _heading(self) -> str:
        return (
            f"{self.name}: {_display.counted(len(self), 'row')} in {_display.counted(len(self.offsets) - 1, 'event')}"
        )

    def _excerpt(self) -> list[list[str]]:
        """The names, the types, and the first and last rows."""
        count = len(self)
        rows = np.arange(count) if count <= 10 else np.r_[:5, count - 5 : count]
        events = np.searchsorted(self.offsets, rows, "right") - 1
        shown = {name: self.events[key][events] for name, key in self._layout.row_ids.items()}
        shown |= {name: self[name][rows] for name in self}
        lines = [[str(values[k]) for values in shown.values()] for k in range(len(rows))]
        if count > 10:
            lines.insert(5, ["…"] * len(shown))
        return [list(shown), ["text" if one.dtype == object else one.dtype.name for one in shown.values()], *lines]

    def __repr__(self) -> str:
        return f"{self._heading()}\n{_display.plain_table(self._excerpt())}"

    def _repr_html_(self) -> str:
        return _display.html_table(self._heading(), self._excerpt())
