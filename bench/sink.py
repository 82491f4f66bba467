"""The HDF5 sink into a real file, against a plain write of the same bytes."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import h5py
from measure import TWO_CORES, Row, compare, folder_on_tmpfs, require, seconds_of

EVENTS = 12_000_000
BLOCK = 1 << 20
JOB = "[job]\nplugins = synthetic\n[source]\ntype = counting\n[sink output]\ntables = numbers\n"


def against_plain_write(folder: Path, where: str, rounds: int) -> Row:
    job, out, copy = folder / "job.ini", folder / "out.h5", folder / "copy"
    job.write_text(JOB)

    def run(events: int) -> float:
        out.unlink(missing_ok=True)
        keys = [f"--param=source.count={events}", f"--param=output.file={out}"]
        return seconds_of(["vesper", "run", job, "--quiet", *TWO_CORES, *keys])

    run(EVENTS)
    with h5py.File(out) as file:
        require(file["numbers/n"][-1] == EVENTS - 1, "the sink has lost numbers")
    content = memoryview(out.read_bytes())

    def ours() -> float:
        copy.unlink(missing_ok=True)
        start_up = run(1)
        return run(EVENTS) - start_up

    def plain() -> float:
        out.unlink(missing_ok=True)
        start = time.perf_counter()
        with copy.open("xb", buffering=0) as file:
            for first in range(0, len(content), BLOCK):
                file.write(content[first : first + BLOCK])
            os.fdatasync(file.fileno())
        return time.perf_counter() - start

    note = f"{len(content) >> 20} MiB, synced on both sides; Vesper's start-up is taken off"
    return compare(f"The HDF5 sink into a file {where}, against a plain write", rounds, ours, plain, 0.8, note)


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    yield against_plain_write(folder, "on a disk", rounds)
    with folder_on_tmpfs() as in_memory:
        yield against_plain_write(in_memory, "on tmpfs", rounds)
