"""Writes a toy simulation of collisions, with the tables and columns that the ADL queries read. Some have a Z boson."""

import argparse
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[np.generic]]


def particles(random: np.random.Generator, counts: NDArray[np.int64], least_pt: float, mass: float) -> Columns:
    rows = counts.sum()
    return {
        "offsets": np.concatenate([[0], np.cumsum(counts)]).astype("u8"),
        "pt": least_pt + 20 * random.standard_exponential(rows, "f4"),
        "eta": random.normal(0, 1.3, rows).astype("f4"),
        "phi": random.uniform(-np.pi, np.pi, rows).astype("f4"),
        "mass": np.full(rows, mass, "f4"),
    }


def leptons(random: np.random.Generator, counts: NDArray[np.int64], mass: float) -> Columns:
    """The first two of every other event that has them are of a Z boson at rest."""
    made = particles(random, counts, 5, mass)
    made["charge"] = random.choice(np.array([-1, 1], "i4"), counts.sum())
    first = made["offsets"][:-1][counts >= 2][::2].astype(int)
    eta, phi = made["eta"][first].astype(float), made["phi"][first].astype(float)
    made["pt"][first] = made["pt"][first + 1] = random.normal(91.2, 3, len(first)) / 2 / np.cosh(eta)
    made["eta"][first + 1], made["phi"][first + 1] = -eta, phi - np.copysign(np.pi, phi)
    made["charge"][first + 1] = -made["charge"][first].astype(int)
    return made


def write(path: Path, events: int) -> None:
    random = np.random.default_rng(1)
    jets = particles(random, random.geometric(0.37, events) - 1, 15, 6)
    jets["btag"] = random.random(len(jets["pt"]), "f4")
    missing = particles(random, np.ones(events, int), 0, 0)
    tables: dict[str, Columns] = {
        "events": {
            "run": np.ones(events, "u4"),
            "block": np.zeros(events, "u4"),
            "event": np.arange(1, events + 1, dtype="u8"),
            "time": np.zeros(events, "i8"),
        },
        "Jet": jets,
        "Muon": leptons(random, random.poisson(1.3, events), 0.1057),
        "Electron": leptons(random, random.poisson(0.15, events), 0.0005),
        "MET": {name: missing[name] for name in ("offsets", "pt", "phi")},
    }
    with h5py.File(path, "w") as file:
        for table, columns in tables.items():
            for name, values in columns.items():
                file.create_dataset(f"{table}/{name}", data=values, track_times=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--events", type=int, default=500)
    arguments = parser.parse_args()
    write(arguments.path, arguments.events)
