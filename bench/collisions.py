"""Files of collider events in NanoAOD's layout, with the columns of the ADL benchmarks. It needs ./quickstart extras.

The events are drawn from CMS's single-muon data of 2012 (CERN Open Data record 6021) if VESPER_DATA has the 1,000 that
RumbleDB has converted, and are otherwise simulated to be about as large. Each kind of file gets the same events.
"""

import argparse
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import uproot
from measure import ROOT

REAL = Path(os.environ.get("VESPER_DATA", ROOT.parent / "shared" / "data")) / "events/Run2012B_SingleMu-1000.parquet"
ORIGIN = "resampled CMS events" if REAL.exists() else "simulated events"
KINDS = ["parquet", "ttree", "rntuple"]
GROUP = 100_000
ZSTD_LEVEL = 5
VECTOR = ["pt", "eta", "phi", "mass"]
COLLECTIONS = {"Jet": [*VECTOR, "btag"], "Muon": [*VECTOR, "charge"], "Electron": [*VECTOR, "charge"]}
COLUMNS = ["MET_pt", "MET_phi", *(f"{table}_{column}" for table, own in COLLECTIONS.items() for column in own)]
Columns = dict[str, ak.Array]


def simulated(count: int = 1000) -> ak.Array:
    random = np.random.default_rng(0)
    columns = {
        "run": np.full(count, 194711, "i4"),
        "luminosityBlock": random.integers(290, 300, count, "u4"),
        "MET_pt": random.gamma(2, 11, count).astype("f4"),
        "MET_phi": random.uniform(-np.pi, np.pi, count).astype("f4"),
    }
    for table, mean, heaviest in [("Jet", 1.7, 12), ("Muon", 1.3, 0.1), ("Electron", 0.15, 0.05)]:
        counts = random.geometric(1 / (1 + mean), count) - 1 if table == "Jet" else random.poisson(mean, count)
        rows = counts.sum()
        values = {
            "pt": (15 + random.exponential(20, rows)).astype("f4"),
            "eta": random.normal(0, 1.5, rows).astype("f4"),
            "phi": random.uniform(-np.pi, np.pi, rows).astype("f4"),
            "mass": random.uniform(heaviest / 4, heaviest, rows).astype("f4"),
            "btag": random.random(rows, "f4"),
            "charge": random.choice(np.array([-1, 1], "i4"), rows),
        }
        columns |= {f"{table}_{name}": ak.unflatten(values[name], counts) for name in COLLECTIONS[table]}
    return ak.Array(columns)


def groups(events: int, names: Sequence[str] = COLUMNS) -> Iterator[Columns]:
    """Floats are moved by up to 1 %, or a thousand events would compress to nothing. A column doesn't depend on which
    others are asked for."""
    model = ak.from_parquet(REAL) if REAL.exists() else simulated()
    for first in range(0, events, GROUP):
        count = min(GROUP, events - first)
        drawn = np.random.default_rng([first]).integers(len(model), size=count)
        made = {name: ak.Array(np.asarray(model[name])[drawn]) for name in ["run", "luminosityBlock"]}
        made["event"] = ak.Array(np.arange(first + 1, first + count + 1, dtype="u8"))
        for name in names:
            column = model[name][drawn]
            values = np.asarray(ak.flatten(column, axis=None))
            if values.dtype == np.float32 and name != "Muon_mass":
                random = np.random.default_rng([first, COLUMNS.index(name)])
                values = np.where(values > -1, values * (1 - random.random(len(values), "f4") / 100), values)
                values = values.astype("f4")
            made[name] = ak.unflatten(values, np.asarray(ak.num(column))) if column.ndim > 1 else ak.Array(values)
        yield made


def with_counters(columns: Columns) -> Columns:
    """uproot gives the lists of one record a common counter."""
    branches = {name: column for name, column in columns.items() if column.ndim == 1}
    for table, own in COLLECTIONS.items():
        if members := {name: columns[f"{table}_{name}"] for name in own if f"{table}_{name}" in columns}:
            branches[table] = ak.zip(members)
    return branches


def write(path: Path, kind: str, events: int, names: Sequence[str] = COLUMNS) -> Path:
    """A file with the events' numbers and those columns, in groups of 100,000 events that are compressed by zstd."""
    if kind == "parquet":
        records = (ak.Array(group) for group in groups(events, names))
        tables = (ak.to_arrow_table(one, list_to32=True, extensionarray=False) for one in records)
        head = next(tables)
        options = {"compression": "zstd", "compression_level": ZSTD_LEVEL, "use_dictionary": False}
        with pq.ParquetWriter(path, head.schema, **options) as writer:
            writer.write_table(head)
            for table in tables:
                writer.write_table(table)
        return path
    with uproot.recreate(path, compression=uproot.ZSTD(ZSTD_LEVEL)) as file:
        for index, group in enumerate(groups(events, names)):
            columns = with_counters(group) if kind == "ttree" else group
            if not index:
                make = file.mktree if kind == "ttree" else file.mkrntuple
                output = make("Events", {name: column.type.content for name, column in columns.items()})
            if kind == "ttree":
                # ROOT divides a tree among threads by this, for which uproot has no option.
                output._cascading._metadata["fAutoFlush"] = GROUP
            output.extend(columns)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("events", type=int)
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    arguments = parser.parse_args()
    write(arguments.path, arguments.kind, arguments.events, arguments.columns)
