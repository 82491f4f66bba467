"""Sharing work between the CPU and a device that is made slower or faster than it."""

import resource
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Command, Row, alternate, compare, folder_on_tmpfs, has_device, summary_of
from timepix import Beam

CPU_US, EVENTS, MANY = 100, 40_000, 16
JOB = f"""
[job]
plugins = synthetic; workload
events = {EVENTS}
wait_for_kernels = true
[source]
type = counting
[factory pretend]
in.in = numbers
cpu_us = {CPU_US}
[sink output]
type = total
tables = out
"""


def timepix_beside_device(rounds: int) -> Iterator[Row]:
    """OpenCL on the processor takes far more of its time for this job than the CPU's workers do."""
    with folder_on_tmpfs() as memory:
        beam = Beam(memory)

        def run(*options: str) -> float:
            beam.out.unlink(missing_ok=True)
            return float(summary_of([*beam.job, *options])["seconds"])

        alone = partial(run, "--workers", "cpu=2")
        slow = partial(run, "--workers", "cpu=2,opencl=1")
        note = f"{beam.note}, without the driver's start"
        run("--workers", "cpu=2,opencl=1", "-P", "job.wait_for_kernels=true")
        yield compare(
            "Timepix with an idle device added, against none", rounds, partial(slow, "--on", "cpu"), alone, 0.95, note
        )
        yield compare("The same with a very slow device", rounds, slow, alone, 0.95, note)


def many_workers(job: Command, rounds: int) -> Iterator[Row]:
    """They sleep through their tasks, so this needs few cores. Each task sleeps once."""
    busy, sleeps = [], []
    for _ in range(rounds):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
        summary = summary_of([*job, "--workers", f"cpu={MANY}", "--events", MANY * EVENTS // 2])
        sleeps.append((resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - before) / summary["batches"] - 1)
        busy.append(100 * summary["factories"]["pretend"]["seconds"] / MANY / summary["seconds"])
    yield Row(f"{MANY} workers are busy", busy, "%", 95)
    yield Row("Their threads, the reader and the writer are woken for each batch", sleeps, "x", 3, True)


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    if not has_device("opencl"):
        yield Row("Placement", [], "", note="skipped: there is no OpenCL device")
        return
    (folder / "job.ini").write_text(JOB)

    def run(workers: str, device_us: int) -> float:
        """A device's driver takes a fixed time to load, which the summary leaves out."""
        keys = ["--workers", workers, "-P", f"pretend.device_us={device_us}"]
        return float(summary_of(["vesper", "run", folder / "job.ini", "-q", *keys])["seconds"])

    for slowness in (4, 100):
        alone, both = alternate(rounds, partial(run, "cpu=2", 0), partial(run, "cpu=2,opencl=1", CPU_US * slowness))
        costs = [100 * (b / a - 1) for a, b in zip(alone, both)]
        yield Row(
            f"Adding a device that is {slowness} times slower than a core costs",
            costs,
            "%",
            5,
            True,
            f"{costs[0]:.1f} % in the first round",
        )
    times = alternate(
        rounds, *(partial(run, workers, CPU_US // 4) for workers in ("cpu=2", "opencl=1", "cpu=2,opencl=1"))
    )
    shares = [1 / both / (1 / cpu + 1 / device) for cpu, device, both in zip(*times)]
    yield Row("With one that is 4 times faster, against the sum of each alone", shares, "x", 0.9)
    yield from many_workers(["vesper", "run", folder / "job.ini", "-q"], rounds)
    yield from timepix_beside_device(rounds)
