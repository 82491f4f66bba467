"""The maths functions against the C library's, on one core."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, Row, output_of

# Which two of maths.c's times each row compares.
COMPARISONS = {
    "in a loop that vectorises, against libm": (0, 3),
    "in a loop that vectorises, against libmvec": (0, 2),
    "one value at a time, against libm": (1, 3),
}


def measure(folder: Path, rounds: int, device: str) -> Iterator[Row]:
    program = folder / "maths"
    output_of(["vesper", "build", "--program", ROOT / "bench" / "maths.c", "-march=native", "-o", program])
    times: dict[str, list[list[float]]] = {}
    for _ in range(rounds):
        for name, *figures in map(str.split, output_of([program]).splitlines()):
            times.setdefault(name, []).append([float(figure) for figure in figures])
    for name, runs in times.items():
        for what, (own, peer) in COMPARISONS.items():
            note = " against ".join(f"{statistics.median(run[k] for run in runs):.1f} ns" for k in (own, peer))
            yield Row(f"{name} {what}", [run[peer] / run[own] for run in runs], "x", note=note)
