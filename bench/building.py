"""Building events from eight inputs by time, against NumPy's sort and searchsorted."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from measure import TWO_CORES, Command, Row, compare, fastest, folder_on_tmpfs, require, seconds_of
from numpy.typing import NDArray

INPUTS, ROWS = 8, 2_000_000
SPACING_NS, WINDOW_NS, LEAST, LATE_NS = 1000, 20, 3, 5000
OFFSETS_NS = [-37 * index for index in range(INPUTS)]
JOB = f"""
[job]
plugins = common; synthetic
[source hits]
join = true
join_time = t
offset_ns = {"; ".join(map(str, OFFSETS_NS))}
[factory built]
type = coincidence
least = {LEAST}
window_ns = {WINDOW_NS}
[sink output]
type = rows
tables = built; built_hits
"""
Integers = NDArray[np.int64]


def write_inputs(folder: Path, rows: int, late_ns: int) -> list[Path]:
    """Half of an input's rows are noise, and the others are of particles, of which it sees three quarters."""
    random = np.random.default_rng(1)
    particles = random.integers(0, rows * SPACING_NS, rows * 2 // 3 + 1)
    paths = [folder / f"{rows}-{index}.h5" for index in range(INPUTS)]
    for path, offset in zip(paths, OFFSETS_NS):
        seen = random.choice(particles, rows // 2, replace=False) + random.integers(0, 8, rows // 2)
        times = np.sort(np.concatenate([seen, random.integers(0, rows * SPACING_NS, rows // 2)])) - offset
        with h5py.File(path, "w") as file:
            file["hits/t"] = times[np.argsort(times + random.integers(0, late_ns + 1, rows), kind="stable")]
            file["hits/charge"] = random.random(rows, np.float32)
    return paths


def find_events(times: list[Integers], kind: Any) -> Integers:
    """Sorts the times with their inputs' numbers in the low bits, which is faster than sorting indexes."""
    keys = np.concatenate([one << 3 | index for index, one in enumerate(times)])
    keys.sort(kind=kind)
    merged = keys >> 3
    places = np.flatnonzero(merged[LEAST - 1 :] - merged[: 1 - LEAST] <= WINDOW_NS)
    close = merged[places]
    # Counting a row's inputs among the next rows is faster than searching each input for it.
    bits = (1 << (keys & 7)).astype(np.uint8)
    seen, going = bits[places], np.arange(len(places))
    for step in range(1, len(keys)):
        later = np.minimum(places[going] + step, len(keys) - 1)
        within = (merged[later] - close[going] <= WINDOW_NS) & (places[going] + step < len(keys))
        going = going[within]
        if not len(going):
            break
        seen[going] |= bits[later[within]]
    counts = np.array([bin(mask).count("1") for mask in range(256)], np.uint8)
    candidates = close[counts[seen] >= LEAST]
    events: Integers = candidates[np.diff(candidates, prepend=-(2**62)) > WINDOW_NS]
    return events


def with_numpy(paths: list[Path], late_ns: int, kind: str) -> int:
    """Returns the events and their rows together."""
    tables = []
    for path, offset in zip(paths, OFFSETS_NS):
        with h5py.File(path) as file:
            own, charge = file["hits/t"][()], file["hits/charge"][()]
        if late_ns:
            order = np.argsort(own, kind="stable")
            own, charge = own[order], charge[order]
        tables.append((own + offset, own, charge))
    events = find_events([table[0] for table in tables], kind)
    total = len(events)
    for table in tables:
        first = np.searchsorted(table[0], events)
        counts = np.searchsorted(table[0], events + WINDOW_NS, "right") - first
        ends = np.cumsum(counts)
        rows = np.repeat(first - (ends - counts), counts) + np.arange(counts.sum())
        total += len([column[rows] for column in table][0])
    return total


def against_numpy(folder: Path, late_ns: int, rounds: int) -> Row:
    job, paths = folder / "job.ini", write_inputs(folder, ROWS, late_ns)
    totals = set()
    job.write_text(JOB)

    def peer(kind: str) -> float:
        start = time.perf_counter()
        totals.add(with_numpy(paths, late_ns, kind))
        return time.perf_counter() - start

    kind = fastest(peer, ["quicksort", "stable"], 1)
    require(len(totals) == 1, "NumPy's two sorts give different events")
    keys = [f"--param=hits.files={';'.join(map(str, paths))}", f"--param=hits.late_ns={late_ns}"]
    command: Command = ["vesper", "run", job, "--quiet", *TWO_CORES, *keys]
    name = f"Events from eight inputs {'out of' if late_ns else 'in'} order, against NumPy's sort and searchsorted"
    note = f"{INPUTS * ROWS:,} rows from HDF5; NumPy {np.__version__} with its {kind} sort, and without Python's start"
    return compare(name, rounds, partial(seconds_of, command, min(totals)), partial(peer, kind), 3, note)


def measure(_folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    for late_ns in (0, LATE_NS):
        with folder_on_tmpfs() as folder:
            yield against_numpy(folder, late_ns, rounds)
