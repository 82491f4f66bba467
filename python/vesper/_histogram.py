"""A table that is a histogram, under the protocols of UHI, the Unified Histogram Interface."""

from __future__ import annotations

import base64
import dataclasses
import html
import re
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import _arrow, _native
from ._arrow import Array
from ._errors import DataError, UsageError
from ._items import TEXT, TYPE_CODES
from ._table import Layout, Table, Text

# As vsp_histogram_kind and vsp_binning.
PROFILE, EFFICIENCY = 2, 3
REGULAR, LOG, VARIABLE, INTEGER, CATEGORY = range(1, 6)


class Traits(NamedTuple):
    underflow: bool
    overflow: bool
    discrete: bool
    circular: bool = False


class Axis:
    """A sequence of bins: pairs of edges, or categories."""

    def __init__(self, name: str, label: str, binning: int, flow: tuple[bool, bool], edges: Array, bins: list[Any]):
        self.name = name
        self.label = label
        self.edges = edges
        self.traits = Traits(*flow, discrete=binning == CATEGORY)
        self._binning = binning
        self._bins = bins or list(zip(edges.tolist(), edges[1:].tolist()))

    @property
    def centers(self) -> Array:
        return np.asarray((self.edges[:-1] + self.edges[1:]) / 2)

    def __len__(self) -> int:
        return len(self._bins)

    def __getitem__(self, index: int) -> Any:
        return self._bins[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._bins)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and (self._bins, self.traits) == (other._bins, other.traits)

    def __repr__(self) -> str:
        bins = self._bins if self.traits.discrete else f"{len(self)} bins from {self.edges[0]:g} to {self.edges[-1]:g}"
        return f"<Axis {self.name}: {bins}>"

    def _to_uhi_(self) -> dict[str, Any]:
        # hist keeps the name "weight" for an argument of its own.
        metadata = {"name": "weights" if self.name == "weight" else self.name, "label": self.label}
        if self.traits.discrete:
            kind = "category_int" if self._bins and isinstance(self._bins[0], int) else "category_str"
            return {"type": kind, "categories": self._bins, "flow": self.traits.overflow, "metadata": metadata}
        flow = {"underflow": self.traits.underflow, "overflow": self.traits.overflow, "circular": False}
        if self._binning not in (REGULAR, INTEGER):
            return {"type": "variable", "edges": self.edges, **flow, "metadata": metadata}
        number = int if self._binning == INTEGER else float
        span = {"lower": number(self.edges[0]), "upper": number(self.edges[-1]), "bins": len(self)}
        hint = {"boost-histogram": {"orig_type": "Integer"}} if self._binning == INTEGER else {}
        return {"type": "regular", **span, **flow, "metadata": metadata, "writer_info": hint}


def categories(name: str, label: str, labels: list[str], has_overflow: bool = False) -> Axis:
    are_integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,8}", one) for one in labels)
    bins: list[Any] = list(map(int, labels)) if are_integers and name not in ("variation", "weight") else labels
    return Axis(name, label, CATEGORY, (False, has_overflow), np.arange(len(bins) + 1.0), bins)


def histogram_kind(layout: Layout) -> int:
    """0 for a table that is no histogram."""
    if any(field.children for field in layout.fields):
        return 0
    codes = [TYPE_CODES[_arrow.DTYPES[one.format]] if one.format in _arrow.DTYPES else TEXT for one in layout.fields]
    return _native.histogram_kind([(field.name, code, 1, 0) for field, code in zip(layout.fields, codes)])


class Histogram(Table):
    """hist.Hist(), mplhep.histplot() and uproot's files take it as it is. It is still the table of its bins.

    Results of several runs or blocks lie along a first axis, as variations and weights do. `select` picks among those.
    """

    def _read_rows(self, rows: slice) -> tuple[list[Axis], dict[str, Array]]:
        columns: list[tuple[str, int, int, int]] = []
        kept: list[Array] = []
        for name in self:
            values = self[name][rows]
            code = TYPE_CODES.get(values.dtype, TEXT)
            if code == TEXT:
                text = Text.of(values, ending=b"\0")
                kept.append(text.data)
                values = text.offsets[:-1] + text.data.ctypes.data
            kept.append(values)
            columns.append((name, code, 1, values.ctypes.data))
        described, cells = _native.read_histogram(columns, rows.stop - rows.start)
        axes = []
        for name, binning, underflow, overflow, edges, labels in described:
            label = self._layout.keys.get(name, name) if name in ("x", "y", "z", "t") else name
            if binning == CATEGORY:
                axes.append(categories(name, label, labels, bool(overflow)))
            else:
                axes.append(Axis(name, label, binning, (bool(underflow), bool(overflow)), np.frombuffer(edges), []))
        shape = [len(axis) + axis.traits.underflow + axis.traits.overflow for axis in axes]
        return axes, {key: np.frombuffer(data).reshape(shape) for key, data in cells.items() if data is not None}

    @cached_property
    def _grid(self) -> tuple[tuple[Axis, ...], dict[str, Array]]:
        ends = self.offsets.tolist()
        results = [self._read_rows(slice(start, end)) for start, end in zip(ends, ends[1:])]
        if not results:
            raise UsageError(f'the histogram "{self.name}" has no result, since the job had no run with events.')
        axes, cells = results[0]
        if len(results) == 1:
            return tuple(axes), cells
        if any(other != axes for other, _ in results):
            raise UsageError(f'the results of "{self.name}" have different bins. Take one with select(run=...).')
        runs, blocks = self.events["run"].tolist(), self.events["block"].tolist()
        if len(set(runs)) == len(runs):
            first = categories("run", "run", list(map(str, runs)))
        else:
            first = categories("block", "run:block", [f"{run}:{block}" for run, block in zip(runs, blocks)])
        return (first, *axes), {key: np.stack([one[key] for _, one in results]) for key in cells}

    def select(self, *, run: int | None = None, block: int | None = None, **labels: str) -> Histogram:
        """The histogram of one run or block, or that of one label, as in `variation="jes:up"` or `weight="pdf"`."""
        events = np.ones(len(self.offsets) - 1, bool)
        for key, wanted in (("run", run), ("block", block)):
            if wanted is not None and not (events := events & (self.events[key] == wanted)).any():
                raise KeyError(f"the histogram {self.name!r} has no result for {key} {wanted}.")
        rows = np.repeat(events, np.diff(self.offsets))
        for key, label in labels.items():
            if key not in ("variation", "weight"):
                raise TypeError(f"select() takes run, block, variation and weight, not {key}.")
            if not (rows := rows & (self[key] == label)).any():
                raise KeyError(f"there is no {key} {label!r}. There are {', '.join(dict.fromkeys(self[key]))}.")
        fields = tuple(field for field in self._layout.fields if field.name not in labels)
        columns = {field.name: self[field.name][rows] for field in fields}
        return Histogram(
            dataclasses.replace(self._layout, fields=fields),
            {key: ids[events] for key, ids in self.events.items()},
            _arrow.offsets_of(np.diff(_arrow.offsets_of(rows)[self.offsets])[events]),
            {name: Text.of(values) if values.dtype == object else values for name, values in columns.items()},
        )

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self._grid[0]

    @property
    def kind(self) -> str:
        return "MEAN" if histogram_kind(self._layout) == PROFILE else "COUNT"

    def _cells(self, key: str, flow: bool) -> Array:
        inside = tuple(slice(axis.traits.underflow, axis.traits.underflow + len(axis)) for axis in self.axes)
        return self._grid[1][key][... if flow else inside].copy()

    def values(self, flow: bool = False) -> Array:
        """Each bin's count, sum of weights, mean or efficiency. `flow` adds the underflows and overflows."""
        return self._cells("values", flow)

    def variances(self, flow: bool = False) -> Array:
        """The squares of the values' errors."""
        return self._cells("variances", flow)

    def counts(self, flow: bool = False) -> Array:
        """Each bin's entries. With weights, this is their effective number."""
        if "sum_w2" not in self._grid[1]:
            return self._cells("count", flow)
        sum_w, sum_w2 = self._cells("sum_w", flow), self._cells("sum_w2", flow)
        return np.asarray(np.divide(sum_w**2, sum_w2, out=np.zeros_like(sum_w), where=sum_w2 != 0))

    def to_numpy(self) -> tuple[Array, ...]:
        """The values, and then each axis's edges, as numpy.histogram() gives them."""
        return self.values(), *(axis.edges for axis in self.axes)

    def _storage(self) -> dict[str, Any]:
        cells = self._grid[1]
        if self.kind == "MEAN":
            moments = {"values": np.nan_to_num(cells["mean"]), "variances": np.nan_to_num(cells["variance"])}
            if "sum_w" not in cells:
                return {"type": "mean", "counts": cells["count"], **moments}
            sums = {"sum_of_weights": cells["sum_w"], "sum_of_weights_squared": cells["sum_w2"]}
            return {"type": "weighted_mean", **sums, **moments}
        if "sum_w" in cells or histogram_kind(self._layout) == EFFICIENCY:
            return {"type": "weighted", "values": cells["values"], "variances": cells["variances"]}
        return {"type": "double", "values": cells["values"]}

    def _to_uhi_(self) -> dict[str, Any]:
        axes = [axis._to_uhi_() for axis in self.axes]
        return {"uhi_schema": 1, "axes": axes, "storage": self._storage(), "metadata": {"name": self.name}}

    def _to_boost_histogram_(self) -> Any:
        from boost_histogram.serialization import from_uhi

        return from_uhi(self._to_uhi_())

    @cached_property
    def _picture(self) -> str | None:
        """The sink `plot` draws it, as it would for a job. None unless its rows are bins."""
        from ._job import Job

        if not len(self):
            return None
        labels = {f"{axis}_label": [self._layout.keys[axis]] for axis in "xy" if axis in self._layout.keys}
        with tempfile.TemporaryDirectory(prefix="vesper-plot-") as folder:
            path = Path(folder, "histogram.svg")
            job = Job().add("sink", "picture", tables=self.name, file=path, **labels)
            try:
                job._start(None, self, None, None, None, takes_any_runtime=True).finish(progress=False)
            except DataError:
                return None
            return path.read_text(encoding="utf-8")

    def _repr_svg_(self) -> str | None:
        return self._picture

    def _repr_html_(self) -> str:
        if self._picture is None:
            return super()._repr_html_()
        # As an image, since the ids within several inline pictures would clash.
        picture = base64.b64encode(self._picture.encode()).decode()
        return f'<img alt="{html.escape(self._heading())}" src="data:image/svg+xml;base64,{picture}">'
