"""Another program's HDF5 file in large compressed chunks, against h5py."""

import importlib
import importlib.util
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from measure import TWO_CORES, Command, Row, compare, seconds_of

ROWS = 1 << 24
CHUNK_ROWS = 1 << 21
JOB = "[job]\nplugins = synthetic\n[source]\nfiles = hits.h5\n[sink output]\ntype = rows\ntables = hits\n"


def against_h5py(folder: Path, name: str, options: Mapping[str, Any], rounds: int) -> Row:
    job, path, tiny = folder / "job.ini", folder / "hits.h5", folder / "tiny.h5"
    random = np.random.default_rng(1)
    columns = {
        "event": np.cumsum(random.random(ROWS) < 0.05),
        "pixel": random.integers(0, 1 << 16, ROWS, "u4"),
        "charge": random.exponential(100, ROWS).round().astype("f4"),
    }
    job.write_text(JOB)
    with h5py.File(path, "w") as file, h5py.File(tiny, "w") as small:
        for column, values in columns.items():
            file.create_dataset(f"hits/{column}", data=values, chunks=(CHUNK_ROWS,), **options)
            small[f"hits/{column}"] = values[:1]

    def ours() -> float:
        command: Command = ["vesper", "run", job, "--quiet", *TWO_CORES]
        return seconds_of(command, ROWS) - seconds_of([*command, f"--param=source.files={tiny}"], 1)

    def peer() -> float:
        start = time.perf_counter()
        with h5py.File(path) as file:
            for column, values in columns.items():
                file["hits"][column].read_direct(values)
        return time.perf_counter() - start

    note = f"{ROWS >> 20} Mi rows, 8 to 16 MiB a chunk; Vesper also makes events, and its start-up is taken off"
    return compare(f"HDF5 in large chunks of {name}, against h5py only reading it", rounds, ours, peer, 1, note)


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    yield against_h5py(folder, "gzip", {"compression": "gzip", "compression_opts": 1, "shuffle": True}, rounds)
    if importlib.util.find_spec("hdf5plugin"):
        yield against_h5py(folder, "bitshuffle and LZ4", importlib.import_module("hdf5plugin").Bitshuffle(), rounds)
    else:
        yield Row("HDF5 in large chunks of bitshuffle and LZ4", [], "", note="skipped: it needs ./quickstart extras")
