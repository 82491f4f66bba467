"""The eight ADL queries of examples/adl: against compiled RDataFrame and hand-written kernels, and on a GPU."""

import csv
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import peers
from measure import EFFORT, ROOT, TWO_CORES, Command, Row, alternate, output_of, require, seconds_of, summary_of

from formats import FEW, start_ups_off

EVENTS = 10_000_000
QUERIES = range(1, 9)
EXAMPLES = ROOT / "examples" / "adl"
# Millions of events a second in Awkward Array on an NVIDIA B200, from github.com/kmohrman/columnar_gpu.
PUBLISHED = {2: 90, 4: 72, 5: 24, 6: 2.1, 7: 3.5}


def command(job: Path, events: Path) -> Command:
    """Its histograms go beside the events."""
    sinks = ["output", *(["btag_output"] if "btag_output" in job.read_text() else [])]
    files = [f"--param={sink}.file={events.with_name(sink)}.csv" for sink in sinks]
    return ["vesper", "run", job, "--quiet", f"--param=source.files={events}", *files]


def query(number: int, events: Path) -> Command:
    return [*command(EXAMPLES / f"q{number}.ini", events), *TWO_CORES]


def counts_of(run: Command, number: int, folder: Path) -> list[int]:
    """Without the row of NaNs."""
    output_of(run)
    texts = [(folder / f"{sink}.csv").read_text() for sink in ["output", "btag_output"][: 1 + (number == 6)]]
    return [int(row["count"]) for text in texts for row in list(csv.DictReader(text.splitlines()))[:-1]]


def check_peer(peer: Path, number: int, events: Path) -> None:
    own, theirs = (
        counts_of(query(number, events), number, events.parent),
        output_of([peer, f"q{number}", events]).split(),
    )
    counts = [sum(map(int, theirs[cell :: len(own)])) for cell in range(len(own))]
    # The two round the edges and the maths differently, which can move an entry to the next bin.
    require(max(abs(a - b) for a, b in zip(own, counts)) <= 10, f"the histograms of query {number} differ")


def against_rdataframe(rounds: int, peer: Path, files: list[Path], what: str) -> Iterator[Row]:
    ratios, whole = [], []
    for number in QUERIES:
        check_peer(peer, number, files[0])
        commands: list[Command] = [[peer, f"q{number}", file] for file in files]
        commands += [query(number, file) for file in files]
        times = alternate(rounds, *(partial(seconds_of, one) for one in commands))
        theirs, own = start_ups_off(times)
        ratios.append([a / b for a, b in zip(theirs, own)])
        whole.append([a / b for a, b in zip(times[0], times[2])])
        note = " against ".join(f"{EVENTS / statistics.median(side) / 1e6:.0f} M events/s" for side in (own, theirs))
        yield Row(f"ADL query {number} from {what}, against compiled RDataFrame", ratios[-1], "x", 2, note=note)
    # A short query can take less than the start-up that is taken off it. Such a round has no mean.
    means = [statistics.geometric_mean(one) for one in zip(*ratios) if min(one) > 0]
    yield Row("Their geometric mean", means, "x", 3, note="on two threads, with each side's start-up taken off")
    yield Row("As whole commands, the query that gains least", min(whole, key=statistics.median), "x", 1)


def against_kernels(rounds: int, events: Path) -> Iterator[Row]:
    for number in (5, 6):
        runs = [[*command(ROOT / "bench" / f"adl_{number}.ini", events), *TWO_CORES], query(number, events)]
        by_hand, own = (counts_of(run, number, events.parent) for run in runs)
        require(by_hand == own, "the histograms differ")
        theirs, ours = alternate(rounds, *(partial(lambda run: summary_of(run)["seconds"], run) for run in runs))
        note = f"{statistics.median(ours):.2f} s against {statistics.median(theirs):.2f} s"
        name = f"ADL query {number} as expressions, against hand-written kernels"
        yield Row(name, [a / b for a, b in zip(theirs, ours)], "x", 0.9, note=note)


def first_runs(rounds: int, events: Path) -> Row:
    def more_at_first(number: int) -> float:
        with tempfile.TemporaryDirectory() as cache:
            run: Command = ["env", f"VESPER_CACHE={cache}", *query(number, events)]
            return seconds_of(run) - seconds_of(run)

    times = alternate(rounds, *(partial(more_at_first, number) for number in QUERIES))
    return Row("What an ADL query's first run takes more, at the most", max(times, key=statistics.median), "s", 2, True)


def on_device(folder: Path, rounds: int, device: str) -> Iterator[Row]:
    """From uncompressed HDF5, since the GPU bundle has neither ROOT nor Arrow."""
    count, events = EFFORT.scaled(30_000_000 if device == "cuda" else 200_000, 500), folder / "collisions.h5"
    output_of([sys.executable, EXAMPLES / "make_events.py", events, "--events", count])
    cores = ["--workers", f"cpu={len(os.sched_getaffinity(0))}"]
    for number in QUERIES:
        job = command(EXAMPLES / f"q{number}.ini", events)
        runs = [[*job, *cores], [*job, cores[0], f"{cores[1]},{device}=1", "--on", device]]
        on_cores, there = (counts_of(run, number, folder) for run in runs)
        require(on_cores == there, f"the histograms of query {number} differ")
        cpu, alone = alternate(
            rounds, *(partial(lambda run: count / 1e6 / summary_of(run)["seconds"], run) for run in runs)
        )
        note = f"{count:,} simulated events; {statistics.median(cpu):.0f} on the cores alone"
        if number in PUBLISHED:
            note += "; the target is the published figure of Awkward Array on a B200, for CMS's events"
        yield Row(f"ADL query {number} from a file, on {device}", alone, "M events/s", PUBLISHED.get(number), note=note)
    events.unlink()


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    yield first_runs(rounds, Path(shutil.copy(EXAMPLES / "simulated.h5", folder)))
    try:
        peer = peers.rdataframe(folder)
    except peers.Missing as missing:
        yield missing.row("The ADL queries against RDataFrame and hand-written kernels")
        return
    import collisions

    ntuples = [collisions.write(folder / f"rntuple-{size}.root", "rntuple", size) for size in (EVENTS, FEW)]
    yield from against_rdataframe(rounds, peer, ntuples, f"uproot's RNTuple of {collisions.ORIGIN}")
    yield from against_kernels(rounds, ntuples[0])
    for size, file in zip((EVENTS, FEW), ntuples):
        file.unlink()
        output_of([peer, "import", collisions.write(folder / "tree.root", "ttree", size), file])
    yield from against_rdataframe(rounds, peer, ntuples, "ROOT's RNTuple of the same")
