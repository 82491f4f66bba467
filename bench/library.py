"""The library's sort and scan on a device: against CUB on CUDA, and against Vesper's own for one core on OpenCL."""

import json
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import EFFORT, Command, Row, has_device, output_of

KEYS = {0: "nearly ordered keys", 36: "36 random bits", 64: "64 random bits"}
SORT = """
[factory make_{bits}]
type = make_pairs
rows = {rows}
bits = {bits}
out.pairs = pairs_{bits}
[factory sort_{bits}]
type = sort_pairs
in.pairs = pairs_{bits}
out.sorted = sorted_{bits}
[factory check_{bits}]
type = check_pairs
bits = {bits}
in.sorted = sorted_{bits}
out.checked = checked_{bits}
"""
JOB = """
[job]
plugins = synthetic; workload
in_flight = 1
[source]
type = counting
{sorts}
[factory make_terms]
rows = {rows}
[factory scan]
type = scan_terms
[factory check_sums]
[sink output]
type = rows
tables = checked; {tables}
"""
# The first batches load the kernels, and learn how many passes a sort needs.
FIRST_BATCHES = 2


def times_of(folder: Path, kind: str, events: int, rows: int, rounds: int) -> dict[str, list[float]]:
    """The microseconds that each batch of that many events, of `rows` each, has taken in a trace, by operation."""
    sorts = "".join(SORT.format(bits=bits, rows=rows) for bits in KEYS)
    tables = "; ".join(f"checked_{bits}" for bits in KEYS)
    (folder / "library.ini").write_text(JOB.format(sorts=sorts, rows=rows, tables=tables))
    workers: Command = ["--workers", "cpu=1" if kind == "cpu" else f"cpu=1,{kind}=1", "--on", kind]
    sizes: Command = ["--batch", events, "--events", events * (FIRST_BATCHES + rounds)]
    trace = folder / "trace"
    shutil.rmtree(trace, ignore_errors=True)
    output_of(["vesper", "run", folder / "library.ini", "-q", *workers, *sizes, "--trace", trace])
    subprocess.run(["vesper", "trace", trace], capture_output=True, check=True)

    names = {f"sort_{bits}": f"sort of {keys}" for bits, keys in KEYS.items()} | {"scan": "scan"}
    times: dict[str, list[float]] = {name: [] for name in names.values()}
    for event in json.loads((trace / "trace.json").read_text())["traceEvents"]:
        if event.get("cat") == "task" and event["name"] in names and event["args"]["batch"] >= FIRST_BATCHES:
            times[names[event["name"]]].append(event["dur"])
    return times


def times_of_cub() -> dict[str, float]:
    """It has none on the stand-in, nor without the program that `make gpu-bundle` builds."""
    if not shutil.which("gpu-ceilings"):
        return {}
    lines = output_of(["gpu-ceilings", "--library", *(["--tiny"] if EFFORT.is_rehearsal else [])]).splitlines()
    return {name.split(",")[0]: float(time) for name, time, _ in (line.split("\t") for line in lines) if time}


def measure(folder: Path, rounds: int, device: str) -> Iterator[Row]:
    device = device or ("opencl" if has_device("opencl") else "")
    if not device:
        yield Row("The library's sort and scan", [], "", note="skipped: there is no accelerator")
        return
    total = 10**4 if EFFORT.is_rehearsal else 10**7
    # Random keys take seconds on a device that is only the CPU again.
    rounds = 1 if EFFORT.is_rehearsal else rounds if device == "cuda" else min(rounds, 2)
    cub = times_of_cub() if device == "cuda" else {}
    for rows in (total, 5000, 8):
        shape = "in one event" if rows == total else f"in events of {rows}"
        on_core = times_of(folder, "cpu", total // rows, rows, 1) if device == "opencl" else {}
        for operation, times in times_of(folder, device, total // rows, rows, rounds).items():
            name = f"The {operation} {shape} on {device}"
            peer = on_core[operation][0] if on_core else cub.get(f"CUB's {operation} {shape}")
            if peer is None:
                yield Row(name, times, "us", note=f"{total} rows")
                continue
            note = f"{statistics.median(times):.0f} us for {total} rows, against {peer:.0f}"
            against = "one core" if on_core else "CUB"
            yield Row(
                f"{name}, against {against}", [peer / time for time in times], "x", None if on_core else 0.7, note=note
            )
