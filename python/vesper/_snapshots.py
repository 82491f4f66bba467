"""Snapshots of a run and its monitor, for any thread, while the run's own thread starts and frees it."""

from __future__ import annotations

import json
import threading
from typing import Any

import numpy as np

from . import _native
from ._arrow import Array
from ._errors import Error, UsageError
from ._histogram import Histogram, histogram_kind
from ._items import RANGE, TEXT, TYPE_CODES
from ._result import EVENT_IDS, Result
from ._table import Layout, Table, Text, column_node

# As vsp_snapshot_span and vsp_level.
SPANS = {"total": 1, "current": 2, "recent": 3}
LEVEL_BLOCK = 1
DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}
# For each id of an event: its field's name in Arrow, and the key of the metadata that names that field.
ID_FIELDS = {
    "run": ("run", "vesper.run_column"),
    "block": ("luminosityBlock", "vesper.block_column"),
    "event": ("event", "vesper.event_column"),
    "time": ("event_time", "vesper.time_column"),
}


def read_column(code: int, length: int, values: Any) -> Array | Text:
    shape = (-1, *[length] * (length > 1), *[2] * (code == RANGE))
    if code == TEXT:
        return Text.of(np.array(values, object).reshape(shape))
    return np.frombuffer(values, DTYPES.get(code, np.uint32)).reshape(shape)


def read_table(copied: Any, events: Any, level: int, sections: dict[str, dict[str, str]]) -> Table:
    name, offsets, listed = copied
    columns = {column: read_column(*rest) for column, *rest in listed}
    ids = {key: np.frombuffer(column[-1], dtype) for (key, dtype), column in zip(EVENT_IDS.items(), events[-1])}
    in_rows = ["run", "block", "event"] if level == LEVEL_BLOCK else ["run", "event"]
    fields = {key: "event_" * (ID_FIELDS[key][0] in columns) + ID_FIELDS[key][0] for key in in_rows}
    layout = Layout(
        name,
        tuple(column_node(*pair) for pair in columns.items()),
        {field: key for key, field in fields.items()},
        (("vesper.table", name), *((about, fields.get(key, "")) for key, (_, about) in ID_FIELDS.items())),
        tuple(field for field, _ in ID_FIELDS.values()),
        (("vesper.rows", "events"), *((about, field) for field, about in ID_FIELDS.values())),
        sections.get(name.partition("@")[0], {}),
    )
    kind = Histogram if histogram_kind(layout) else Table
    return kind(layout, ids, np.frombuffer(offsets, np.uint32).astype(np.int64), columns)


class Snapshots:
    def __init__(self, sections: dict[str, dict[str, str]], monitor: int | str | None, recent_seconds: float) -> None:
        self._sections = sections
        self._recent_seconds = float(recent_seconds)
        self._monitor, self.url = (None, None) if monitor is None else _native.open_monitor(str(monitor))
        self._lock = threading.Lock()
        self._run: object = None
        self._last_summary: dict[str, Any] = {}
        self._last: dict[tuple[str, str], Table | Error] = {}
        self.has_begun = threading.Event()

    def start_run(self, plan: object) -> object:
        self._run = _native.start_observed_run(plan, self._recent_seconds)
        if self._monitor:
            _native.show_run(self._monitor, self._run)
        self.has_begun.set()
        return self._run

    def close(self) -> None:
        """Before the run is freed, or if there is none. It keeps the last snapshots for those who ask too late."""
        with self._lock:
            if self._monitor:
                _native.close_monitor(self._monitor)
            self._monitor = None
            try:
                if self._run:
                    self._keep_last()
            finally:
                self._run = None

    def _keep_last(self) -> None:
        self._last_summary = self._take((), "total").summary
        for name in self._last_summary["now"]["folds"]:
            for span in SPANS:
                try:
                    self._last[name, span] = self._take((name,), span)[name]
                except Error as failure:
                    self._last[name, span] = failure

    def _take(self, names: tuple[str, ...] | None, span: str) -> Result:
        summary, copied = _native.take_snapshot(self._run, names, SPANS[span])
        tables = [read_table(table, events, level, self._sections) for table, events, level in copied]
        return Result({table.name: table for table in tables}, json.loads(summary))

    def _last_table(self, name: str, span: str) -> Table:
        found = self._last.get((name, span), UsageError(f'the job fills no fold "{name}".'))
        if isinstance(found, Error):
            raise found
        return found

    def take(self, names: tuple[str, ...] | None, span: str) -> Result:
        """The run must have begun."""
        if span not in SPANS:
            raise UsageError(f"the span may be {', '.join(map(repr, SPANS))}, and not {span!r}.")
        with self._lock:
            if self._run:
                return self._take(names, span)
        wanted = self._last_summary["now"]["folds"] if names is None else names
        return Result({name: self._last_table(name, span) for name in wanted}, self._last_summary)
