"""What a job gives back, and the sinks through which it does."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _arrow, _display, _native
from ._arrow import Array, Node
from ._histogram import Histogram, histogram_kind
from ._table import Layout, Table, Text

EVENT_IDS = {"run": np.uint32, "block": np.uint32, "event": np.uint64, "time": np.int64}
# A smaller array is copied out of its mapping, since a process may have only so many of those.
LEAST_MAPPED = 1 << 20


class Result(Mapping[str, Table]):
    """Tables by their names. `summary` is that of `vesper run --summary`, and is empty for a batch."""

    def __init__(self, tables: dict[str, Table], summary: dict[str, Any]) -> None:
        self._tables = tables
        self.summary = summary

    def __getitem__(self, name: str) -> Table:
        if name not in self._tables:
            raise KeyError(f"the job wasn't asked for the table {name!r}, but for {list(self)}.")
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def _heading(self) -> str:
        if not self.summary:
            return "a batch"
        return f"{_display.counted(self.summary['events']['read'], 'event')} in {self.summary['seconds']:.2f} s"

    def __repr__(self) -> str:
        return "\n  ".join([f"<Result of {self._heading()}>", *(table._heading() for table in self.values())])

    def _repr_html_(self) -> str:
        tables = "".join(f"<div>{table._repr_html_()}</div>" for table in self.values())
        return f"<p>{html.escape(self._heading())}</p>{tables}"


def buffers_of(node: Node) -> Iterator[Array]:
    """Those of a batch's field, in the order and with the offsets that joined tables have."""
    if node.format in _arrow.DTYPES:
        yield _arrow.array_at(node.addresses[1], _arrow.DTYPES[node.format], (node.length,), node.owner)
    elif node.format in ("+l", "+L", "u", "U"):
        width = np.int32 if node.format.islower() else np.int64
        offsets = _arrow.array_at(node.addresses[1], width, (node.length + 1,)).astype(np.int64)
        yield offsets
        if not node.children:
            yield _arrow.array_at(node.addresses[2], np.uint8, (int(offsets[-1]),), node.owner)
    for child in node.children:
        yield from buffers_of(child)


def read_column(field: Node, rows: int, take: Callable[[Any], Array]) -> Array | Text:
    shape: tuple[int, ...] = (rows,)
    while field.children:
        shape, field = (*shape, int(field.format.removeprefix("+w:"))), field.children[0]
    if field.format in _arrow.DTYPES:
        return take(_arrow.DTYPES[field.format]).reshape(shape)
    offsets = take(np.int64)
    return Text(offsets if len(offsets) else np.zeros(1, np.int64), take(np.uint8), shape)


class Receiver:
    """One sink of a job. `deliver` gets each batch's tree, for `batch()`. Without it the batches are joined."""

    def __init__(self, job: object, name: str, deliver: Callable[[Any], None] | None) -> None:
        self._handle = _native.add_receiver(job, name, deliver)
        self._tables: list[tuple[type[Table], Layout]] = []

    def connect(self, plan: object, keys: Mapping[str, dict[str, str]]) -> None:
        """Learns the tables' columns. `keys` are those of the job's sections."""
        events_tree, tables = _native.connect_receiver(self._handle, plan)
        events = _arrow.from_tuples(events_tree)
        event_names = tuple(field.name for field in events.children[: len(EVENT_IDS)])
        for name, columns, rows_tree in tables:
            rows = _arrow.from_tuples(rows_tree)
            ids = [field.name for field in rows.children[: len(rows.children) - columns]]
            row_ids = dict(zip(ids, ["run", "block", "event"] if len(ids) == 3 else ["run", "event"]))
            fields = rows.children[len(ids) :]
            layout = Layout(name, fields, row_ids, rows.metadata, event_names, events.metadata, keys.get(name, {}))
            self._tables.append((Histogram if histogram_kind(layout) else Table, layout))

    def _assemble(self, buffers: Iterator[Array]) -> dict[str, Table]:
        def take(dtype: Any) -> Array:
            """A sink that was given no events has no buffers."""
            return next(buffers, np.empty(0, dtype)).view(dtype)

        events = {key: take(dtype) for key, dtype in EVENT_IDS.items()}
        tables = {}
        for kind, layout in self._tables:
            offsets = take(np.int64)
            offsets = offsets if len(offsets) else np.zeros(1, np.int64)
            columns = {field.name: read_column(field, int(offsets[-1]), take) for field in layout.fields}
            tables[layout.name] = kind(layout, events, offsets, columns)
        return tables

    def joined(self) -> dict[str, Table]:
        mapped = [
            _arrow.array_at(address, np.uint8, (size,), owner, writable=True)
            for address, size, owner in _native.take_joined(self._handle)
        ]
        return self._assemble(one if len(one) >= LEAST_MAPPED else one.copy() for one in mapped)

    def batch(self, tree: Any) -> Result:
        root = _arrow.from_tuples(tree)
        ids = [buffer for field in root.children[: len(EVENT_IDS)] for buffer in buffers_of(field)]
        buffers, fields = list(ids), iter(root.children[len(EVENT_IDS) :])
        for _, layout in self._tables:
            if layout.name == "events":
                buffers += [np.arange(root.length + 1), *ids]
            elif layout.fields:
                buffers += buffers_of(next(fields))
            else:
                buffers += map(_arrow.offsets_of, buffers_of(next(fields)))
        return Result(self._assemble(iter(buffers)), {})
