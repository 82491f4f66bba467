"""Kernels on small events: queries 5 and 6 of the ADL benchmarks, from uncompressed HDF5 to histograms."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from measure import ROOT, TWO_CORES, Command, Row, compare, output_of, require, seconds_of

EVENTS = 8_000_000
VECTOR = ["offsets", "pt", "eta", "phi", "mass"]
# What the plain loop reads, and the tables of histograms.
QUERIES = {
    5: ([*(f"muons/{name}" for name in VECTOR), "muons/charge", "met/pt"], ["met_pt"]),
    6: ([*(f"jets/{name}" for name in VECTOR), "jets/btag"], ["trijet_pt", "trijet_btag"]),
}


def simulate(path: Path) -> None:
    """Events with about as many muons and jets as CMS's single-muon data of 2012."""
    random = np.random.default_rng(1)
    with h5py.File(path, "w") as file:
        for name, kind in [("run", "u4"), ("block", "u4"), ("time", "i8")]:
            file[f"events/{name}"] = np.zeros(EVENTS, kind)
        file["events/event"] = np.cumsum(random.integers(1, 1000, EVENTS), dtype="u8")
        for table, counts in [("muons", random.poisson(1.3, EVENTS)), ("jets", random.geometric(0.37, EVENTS) - 1)]:
            rows = counts.sum()
            file[f"{table}/offsets"] = np.concatenate([[0], np.cumsum(counts)]).astype("u8")
            file[f"{table}/pt"] = 15 + 20 * random.standard_exponential(rows, "f4")
            for name, low, high in [("eta", -2.4, 2.4), ("phi", -3.14, 3.14), ("mass", 0.1, 10)]:
                file[f"{table}/{name}"] = low + (high - low) * random.random(rows, "f4")
        file["muons/charge"] = 2 * random.integers(2, size=len(file["muons/pt"]), dtype="i4") - 1
        file["jets/btag"] = random.random(len(file["jets/pt"]), "f4")
        file["met/offsets"] = np.arange(EVENTS + 1, dtype="u8")
        file["met/pt"] = 25 * random.standard_exponential(EVENTS, "f4")


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    events, out = folder / "events.h5", folder / "histograms.h5"
    simulate(events)
    for query, (arrays, tables) in QUERIES.items():
        keys = [f"--param=source.files={events}", f"--param=output.file={out}"]
        ours: Command = ["vesper", "run", ROOT / "bench" / f"adl_{query}.ini", "--quiet", *TWO_CORES, *keys]
        with h5py.File(events) as file:
            plain: Command = ["plain-adl", query, events, EVENTS, *(file[name].id.get_offset() for name in arrays)]
        output_of(ours)
        with h5py.File(out) as file:
            found = np.concatenate([file[table]["count"][:-1] for table in tables]).astype(int)
        # The plain loop contracts its arithmetic and rounds no edge, which can move an entry to the next bin.
        require(np.abs(found - np.array(output_of(plain).split(), int)).max() <= 2, "the histograms differ")
        yield compare(
            f"ADL query {query} as kernels on two cores, against a plain loop on one",
            rounds,
            partial(seconds_of, ours),
            partial(seconds_of, plain),
            None,
            f"{EVENTS:,} simulated events, which the loop maps into memory",
        )
