"""Timepix where hits crowd: in a flash, and at a detector's full rate. Each is against as many hits spread out."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import Command, Row, alternate, has_device, output_of, seconds_of, summary_of
from timepix import JOB, replay

FLASH: Command = ["--rate", 0, "--seconds", 0.05, "--flash", 100_000]
SPREAD: Command = [*FLASH, "--flash-ns", 2e7]
RATE: Command = ["--trigger-hz", 0, "--rate"]
COPIES = 5
# The simulator's options for the crowded file, and for the other.
CASES: dict[str, tuple[Command, Command]] = {
    "Flashes that are one cluster each": (FLASH, SPREAD),
    "Flashes on four chips": ([*FLASH, "--chips", 4], [*SPREAD, "--chips", 4]),
    "Flashes over three windows": ([*FLASH, "--flash-ns", 550], SPREAD),
    "80 M hits/s": ([*RATE, 1.7e7, "--seconds", 0.01], [*RATE, 1.7e5, "--seconds", 1]),
}


def simulated(folder: Path, options: Command, copies: int) -> Command:
    """The job on such a file."""
    folder.mkdir()
    output_of(["vesper-timepix-simulate", *options, folder / "piece.tpx3"])
    keys = [
        f"source.files={replay(folder / 'piece.tpx3', folder, copies)}",
        "output.type=hdf5",
        "output.file=/dev/null",
    ]
    keys += [f"layout.file={JOB.with_name('quad.csv')}"] if "--chips" in options else []
    return ["vesper", "run", JOB, "--quiet", *(f"--param={key}" for key in keys)]


def ns_a_hit(command: Command) -> float:
    """In the factories, which leaves out the start of the job and of the driver."""
    summary = summary_of(command)
    seconds = sum(one["seconds"] for name, one in summary["factories"].items() if name != "pixel_map")
    return float(1e9 * seconds / summary["tables"]["hits"]["rows"])


def on(kind: str, job: Command) -> Command:
    return [*job, "--on", kind, "--workers", "cpu=1" if kind == "cpu" else f"cpu=1,{kind}=1"]


def against_spread(name: str, rounds: int, time: Callable[[Command], float], unit: str, jobs: list[Command]) -> Row:
    time(jobs[1])  # which compiles the kernels
    own, peer = alternate(rounds, *(partial(time, job) for job in jobs))
    note = f"{statistics.median(own):.3g} {unit} against {statistics.median(peer):.3g}"
    return Row(f"{name}: time against spread out", [a / b for a, b in zip(own, peer)], "x", at_most=True, note=note)


def measure(folder: Path, rounds: int, device: str) -> Iterator[Row]:
    devices = [kind for kind in ("opencl", "cuda") if kind == device or (kind == "opencl" and has_device(kind))]
    jobs = [simulated(folder / name, options, 1) for name, options in (("flash", FLASH), ("spread", SPREAD))]
    for kind in devices:
        name = f"A job of one flash of 100,000 hits on {kind}"
        yield replace(against_spread(name, rounds, seconds_of, "s", [on(kind, job) for job in jobs]), target=3)
    for number, (name, both) in enumerate(CASES.items()):
        jobs = [simulated(folder / f"{number}-{k}", options, COPIES) for k, options in enumerate(both)]
        for kind in ["cpu", *devices]:
            yield against_spread(f"{name} on {kind}", rounds, ns_a_hit, "ns a hit", [on(kind, job) for job in jobs])
