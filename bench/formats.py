"""Reading ROOT files against compiled RDataFrame, and the memory of reading and writing them."""

import csv
import statistics
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import peers
from measure import ROOT, TWO_CORES, Command, Row, alternate, output_of, require, seconds_of

EVENTS = 10_000_000
FEW = 1000
TARGET = 2


def histogram_job(path: Path) -> Command:
    return ["vesper", "run", ROOT / "bench" / "jet_pt.ini", "--quiet", *TWO_CORES, f"--param=source.files={path}"]


def counts_of(command: Command) -> list[int]:
    """With the last edge in the overflow, as ROOT has it, the last two cells can only be compared together."""
    *bins, last, overflow, _ = (int(row["count"]) for row in csv.DictReader(output_of(command).splitlines()))
    return [*bins, last + overflow]


def start_ups_off(times: list[list[float]]) -> list[list[float]]:
    """Each side has a command's times, and then its times on a file of a few events, whose median is its start-up."""
    return [[one - statistics.median(few) for one in whole] for whole, few in zip(times[::2], times[1::2])]


def seconds_after_start(rounds: int, *sides: tuple[Command, Command]) -> list[list[float]]:
    return start_ups_off(alternate(rounds, *(partial(seconds_of, command) for side in sides for command in side)))


def against_rdataframe(name: str, rounds: int, peer: Path, files: list[Path], target: float | None, note: str) -> Row:
    *bins, last, overflow = map(int, output_of([peer, "q2", files[0]]).split())
    # The two round the edges differently, which can move an entry to the next bin.
    apart = [abs(a - b) for a, b in zip(counts_of(histogram_job(files[0])), [*bins, last + overflow], strict=True)]
    require(max(apart) <= 10, "the histograms differ")
    theirs, own = seconds_after_start(
        rounds, ([peer, "q2", files[0]], [peer, "q2", files[1]]), (histogram_job(files[0]), histogram_job(files[1]))
    )
    note = f"{statistics.median(own):.2f} s against {statistics.median(theirs):.2f} s without start-up; {note}"
    name = f"A histogram of Jet.pt from {name}, against compiled RDataFrame"
    return Row(name, [a / b for a, b in zip(theirs, own)], "x", target, note=note)


def peak_mib(command: Command) -> float:
    done = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True, text=True, check=True)
    return int(done.stderr.split()[-1]) / 1024


def memory_of_copying(folder: Path, source: Path, kind: str) -> Row:
    keys = ["tables=Jet", f"format={kind}", "compression=lz4 1", f"file={folder / 'copy.root'}"]
    copy = [*histogram_job(source), *(f"--param=output.{key}" for key in keys)]
    tenth, whole = peak_mib([*copy, "--events", EVENTS // 10]), peak_mib(copy)
    (folder / "copy.root").unlink()
    note = f"{whole:.0f} MiB for {EVENTS:,} events against {tenth:.0f} MiB"
    return Row(
        f"Peak memory on ten times the input, from ROOT to format = {kind}", [whole / tenth], "x", 1.1, True, note
    )


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    try:
        peer = peers.rdataframe(folder)
    except peers.Missing as missing:
        yield missing.row("ROOT files against RDataFrame")
        return
    import collisions

    sizes = (EVENTS, FEW)
    trees, ntuples = (
        [collisions.write(folder / f"{kind}-{size}.root", kind, size, ["Jet_pt"]) for size in sizes]
        for kind in ("ttree", "rntuple")
    )
    imported = [folder / f"imported-{size}.root" for size in sizes]
    for tree, new in zip(trees, imported):
        output_of([peer, "import", tree, new])
    for name, files in [("a TTree", trees), ("uproot's RNTuple", ntuples), ("ROOT's RNTuple", imported)]:
        yield against_rdataframe(name, rounds, peer, files, TARGET, f"{EVENTS:,} {collisions.ORIGIN}, two threads")
    yield memory_of_copying(folder, trees[0], "ttree")
    yield memory_of_copying(folder, ntuples[0], "rntuple")
