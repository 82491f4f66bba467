"""The figures that need a GPU. With --device opencl they run on any OpenCL device, which shows only that they work."""

import os
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import adl
from commands import timed
from measure import EFFORT, Command, Row, alternate, compare, fastest, output_of, require, seconds_of, summary_of
from timepix import JOB, Beam, by_hand, with_own_plugins

STREAM = """
[job]
plugins = synthetic; workload
[source]
type = blocks
[factory plus_one]
in.in = numbers
[sink output]
type = rows
tables = out
"""
BLOCK_ROWS = 1 << 20
MANY_CORES, EVENTS_FOR_ONE_CORE = 16, 10_000


def without_output(folder: Path, beam: Beam) -> tuple[Path, list[str]]:
    """The job with a sink that only counts, and its keys."""
    job = folder / "job.ini"
    job.write_text(
        JOB.read_text().replace("file = clusters.h5", "type = rows").replace("file = ", f"file = {JOB.parent}/")
    )
    return job, [key for key in beam.keys if not key.startswith("output.")]


def timepix(folder: Path, rounds: int, device: str, workers: dict[str, Command]) -> Iterator[Row]:
    copies = EFFORT.scaled(2000 if device == "cuda" else 10, 1)
    beam = Beam(folder, copies)
    job, keys = without_output(folder, beam)
    command: Command = ["vesper", "run", job, "-q", *(f"--param={key}" for key in keys)]
    clusters = copies * int(output_of(beam.plain(beam.piece)).split()[0])

    def rate(name: str) -> float:
        """Without the start of the driver."""
        summary = summary_of([*command, *workers[name]])
        require(summary["tables"]["clusters"]["rows"] == clusters, "the numbers of clusters differ")
        return float(summary["tables"]["hits"]["rows"] / summary["seconds"] / 1e6)

    def streams(way: tuple[int, int]) -> float:
        return seconds_of(by_hand(job, device, *way, keys), clusters)

    rate("device"), rate("both")
    cpu, alone, both = alternate(rounds, *(partial(rate, name) for name in workers))
    yield Row(f"Timepix from host memory to host memory on {device}", alone, "M hits/s", 1000, note=beam.note)
    ways = [(count, size) for count in (4, 8, 12) for size in (1 << 22, 1 << 25)]
    best = ways[0] if EFFORT.is_rehearsal else fastest(streams, ways, 1)
    ours = partial(seconds_of, [*command, *workers["device"]], clusters)
    yield compare(
        "The same, against its kernels driven by hand",
        rounds,
        ours,
        partial(streams, best),
        0.9,
        "{} streams, batches of {} bytes".format(*best),
    )
    note = f"{statistics.median(both):.0f} M hits/s, and {statistics.median(cpu):.0f} on the CPU alone"
    yield Row(
        "CPU and device together, against the sum of each alone",
        [c / (a + b) for a, b, c in zip(cpu, alone, both)],
        "x",
        0.9,
        note=note,
    )
    yield Row("The same, against the better one", [c / max(a, b) for a, b, c in zip(cpu, alone, both)], "x", 1)


def many_cores(folder: Path, rounds: int) -> Row:
    name, cores = f"Timepix on {MANY_CORES} cores alone, against one", len(os.sched_getaffinity(0))
    if cores < MANY_CORES and not EFFORT.is_rehearsal:
        return Row(name, [], "", note=f"skipped: there are only {cores} cores")
    beam = Beam(folder, EFFORT.scaled(2000, 1))
    job, keys = without_output(folder, beam)

    def rate(workers: int, *options: str | int) -> float:
        command: Command = [
            "vesper",
            "run",
            job,
            "-q",
            *(f"--param={key}" for key in keys),
            "--workers",
            f"cpu={workers}",
        ]
        summary = summary_of([*command, *options])
        return float(summary["tables"]["hits"]["rows"] / summary["seconds"] / 1e6)

    one, many = alternate(rounds, partial(rate, 1, "--events", EVENTS_FOR_ONE_CORE), partial(rate, MANY_CORES))
    note = f"{statistics.median(many):.0f} M hits/s against {statistics.median(one):.0f}"
    return Row(name, [b / a for a, b in zip(one, many)], "x", 12, note=note)


def streaming(folder: Path, rounds: int, device: str, workers: Command) -> Row:
    (folder / "stream.ini").write_text(STREAM)
    job: Command = ["vesper", "run", folder / "stream.ini", "-q", *workers]
    blocks = EFFORT.scaled(8192 if device == "cuda" else 64, 2)
    require(int(output_of([*job, "--events", 8, "-P", "output.type=total"])) == 16 * BLOCK_ROWS, "the sum is wrong")
    peer, ours = alternate(
        rounds,
        lambda: 0.25 / timed(folder, "pinned-copy", device),
        lambda: blocks / 128 / summary_of([*job, "--events", blocks])["seconds"],
    )
    note = f"{statistics.median(ours):.1f} GiB/s each way, against {statistics.median(peer):.1f}"
    return Row(
        "A streaming kernel, against pinned copies both ways",
        [100 * a / b for a, b in zip(ours, peer)],
        "%",
        80,
        note=note,
    )


def kernels(folder: Path, device: str) -> Iterator[Row]:
    """The Timepix job's, the costliest first."""
    beam = Beam(folder, EFFORT.scaled(200 if device == "cuda" else 10, 1))
    job, keys = without_output(folder, beam)
    lines = output_of([*with_own_plugins("kernel-times"), job, device, *keys]).splitlines()
    found = [line.split("\t")[1:] for line in lines if line.startswith("kernel\t")]
    require(bool(found), f"no kernel was launched on {device}")
    total = sum(float(seconds) for _, _, seconds in found)
    yield Row(f"All kernels of Timepix on {device}, {beam.note}", [1e3 * total], "ms")
    for name, launches, seconds in sorted(found, key=lambda one: one[0] if EFFORT.is_rehearsal else -float(one[2])):
        share, each = float(seconds) / max(total, 1e-9), float(seconds) / int(launches)
        note = f"{100 * share:.1f} % of all, {1e6 * each:.1f} us each"
        yield Row(f"Kernel {name}, {launches} launches", [1e3 * float(seconds)], "ms", note=note)


def throughputs(folder: Path, rounds: int, device: str) -> Iterator[Row]:
    cores = summary_of(["vesper", "run", JOB, "-q", "--on", "cpu", "-P", f"output.file={folder / 'out.h5'}"])["host"][
        "workers"
    ]
    mixed = ["--workers", f"cpu={cores},{device}=1", "-P", "job.wait_for_kernels=true"]
    workers: dict[str, Command] = {
        "cpu": ["--workers", f"cpu={cores}"],
        "device": [*mixed, "--on", device],
        "both": mixed,
    }
    yield from timepix(folder, rounds, device, workers)
    yield many_cores(folder, rounds)
    yield streaming(folder, rounds, device, workers["device"])


def measure(folder: Path, rounds: int, device: str) -> Iterator[Row]:
    if not device:
        yield Row("Timepix and streaming on a GPU", [], "", note="skipped: there is no CUDA device")
        return
    yield from throughputs(folder, rounds, device)
    yield from adl.on_device(folder, rounds, device)
    yield from kernels(folder, device)
