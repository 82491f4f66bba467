"""Timepix where hits crowd: in a flash, and at a detector's full rate. Each is against as many hits spread out."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Command, Row, alternate, has_device, output_of, summary_of
from timepix import JOB, replay

FLASH: Command = ["--rate", 0, "--seconds", 0.05, "--flash", 100_000]
QUAD: Command = ["--chips", 4]
# The simulator's options for the crowded file and for the other, their copies, and the most that the ratio may be.
CASES: dict[str, tuple[Command, Command, int, float | None]] = {
    "Flashes of 100,000 hits, each one cluster": (FLASH, [*FLASH, "--flash-ns", 2e7], 10, 3),
    "Flashes of 100,000 hits on four chips": ([*FLASH, *QUAD], [*FLASH, *QUAD, "--flash-ns", 2e7], 10, 3),
    "Flashes of 100,000 hits over three windows": ([*FLASH, "--flash-ns", 550], [*FLASH, "--flash-ns", 2e7], 10, None),
    "80 M hits/s": (
        ["--rate", 1.7e7, "--seconds", 0.01, "--trigger-hz", 0],
        ["--rate", 1.7e5, "--seconds", 1, "--trigger-hz", 0],
        10,
        None,
    ),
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


def measure(folder: Path, rounds: int, device: str) -> Iterator[Row]:
    kinds = ["cpu", *(kind for kind in ("opencl", "cuda") if kind == device or (kind == "opencl" and has_device(kind)))]
    for number, (name, (crowded, spread, copies, target)) in enumerate(CASES.items()):
        jobs = simulated(folder / f"crowded{number}", crowded, copies), simulated(folder / f"{number}", spread, copies)
        for kind in kinds:
            on = ["--on", kind, "--workers", "cpu=1" if kind == "cpu" else f"cpu=1,{kind}=1"]
            ns_a_hit([*jobs[1], *on])
            own, peer = alternate(rounds, *(partial(ns_a_hit, [*job, *on]) for job in jobs))
            yield Row(
                f"{name}, on {kind}: time against spread out",
                [a / b for a, b in zip(own, peer)],
                "x",
                target if kind == "opencl" else None,
                at_most=True,
                note=f"{statistics.median(own):.3g} ns a hit against {statistics.median(peer):.3g}",
            )
