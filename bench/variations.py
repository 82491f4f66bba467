"""Twenty variations of the jets' energy scale in one job, against a job for each."""

import csv
import importlib.util
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measure import TWO_CORES, Command, Row, alternate, output_of, require, seconds_of

EVENTS = 10_000_000
FEW = 1000
SCALES = [f"{1 + step / 200:g}" for step in range(-10, 11) if step]
# The scalar sum of pt, in events with at least two hard and central jets.
JOB = """
[job]
plugins = common
[define]
good = Jet[.pt{factor} > 30 and abs(.eta) < 2.4]
{rest}
[factory result]
type = histogram
require = count(good) >= 2
x = sum(good.pt{factor})
bins = 100
low = 0
high = 1000
[sink output]
tables = result
file = -
"""


def command_for(job: Path, events: Path) -> Command:
    return ["vesper", "run", job, "--quiet", *TWO_CORES, f"--param=source.files={events}"]


def counts_of(command: Command, label: str | None = None) -> list[int]:
    rows = csv.DictReader(output_of(command).splitlines())
    return [int(row["count"]) for row in rows if row.get("variation") == label]


def seconds_for_each(command: Command) -> float:
    return sum(seconds_of([*command, f"--param=define.scale={scale}"]) for scale in SCALES)


def against_jobs(folder: Path, rounds: int, files: list[Path], note: str) -> Iterator[Row]:
    """The second file has a few events, whose time is the start-up."""
    varied, single = folder / "varied.ini", folder / "single.ini"
    variation = f"[variation jes]\nscale = {'; '.join(SCALES)}\nJet.pt = Jet.pt * scale"
    varied.write_text(JOB.format(factor="", rest=variation))
    single.write_text(JOB.format(factor=" * scale", rest="scale = 1.0"))
    found = counts_of(command_for(varied, files[0]), f"jes:{SCALES[0]}")
    alone = counts_of([*command_for(single, files[0]), f"--param=define.scale={SCALES[0]}"])
    # The varied column is rounded to a float again, which can move an entry to the next bin.
    require(max(abs(a - b) for a, b in zip(found, alone, strict=True)) <= 10, "the histograms differ")

    runs: list[tuple[Callable[[Command], float], Path]] = [(seconds_for_each, single), (seconds_of, varied)]
    times = alternate(rounds, *(partial(run, command_for(job, path)) for path in files for run, job in runs))
    starts = [statistics.median(few) for few in times[2:]]
    for name, target, less in [("as whole commands", 4, [0.0, 0.0]), ("without start-up", None, starts)]:
        theirs, own = ([one - start for one in whole] for whole, start in zip(times[:2], less))
        yield Row(
            f"{len(SCALES)} variations of Jet.pt against {len(SCALES)} jobs, {name}",
            [a / b for a, b in zip(theirs, own)],
            "x",
            target,
            note=f"{statistics.median(own):.2f} s against {statistics.median(theirs):.2f} s; {note}",
        )


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    if not importlib.util.find_spec("uproot"):
        yield Row("Variations against a job for each", [], "", note="skipped: it needs `./quickstart extras`")
        return
    import collisions

    files = [
        collisions.write(folder / f"{size}.root", "rntuple", size, ["Jet_pt", "Jet_eta"]) for size in (EVENTS, FEW)
    ]
    yield from against_jobs(folder, rounds, files, f"{EVENTS:,} {collisions.ORIGIN} in an RNTuple, two threads")
