"""The whole Timepix command, from a raw file to HDF5, against other ways to the same clusters."""

import os
import re
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from measure import (
    ROOT,
    TWO_CORES,
    Command,
    Row,
    against_fixed_batches,
    compare,
    fastest,
    folder_on_tmpfs,
    output_of,
    require,
    seconds_of,
    summary_of,
)
from peers import Missing, python_with

JOB = ROOT / "examples" / "timepix" / "job.ini"
COPIES = 200


def find_input(folder: Path) -> tuple[Path, Path, str]:
    real = Path(os.environ.get("VESPER_DATA", ROOT.parent / "shared" / "data")) / "timepix"
    if (real / "neutron-beam.tpx3").exists():
        return real / "neutron-beam.tpx3", real / "timewalk.csv", "neutron-beam.tpx3"
    output_of(["vesper-timepix-simulate", "--seconds", 2.49, folder / "simulated.tpx3"])
    return folder / "simulated.tpx3", JOB.with_name("timewalk.csv"), "simulated input"


def replay(piece: Path, folder: Path, copies: int = COPIES) -> Path:
    replayed = folder / "replayed.tpx3"
    with piece.open("rb") as source, replayed.open("wb") as sink:
        subprocess.run(["replay-tpx3", str(copies)], stdin=source, stdout=sink, check=True, timeout=900)
    return replayed


def check_equal(ours: Path, theirs: Path) -> None:
    expected = np.genfromtxt(theirs, delimiter=",", names=True)
    with h5py.File(ours) as file:
        for name in ("x", "y", "time_ns", "tot", "flags"):
            require(
                np.allclose(file["clusters"][name][()], expected[name], rtol=0, atol=1e-3),
                f"the clusters' {name} differ",
            )


def with_key(command: Command, key: str, value: Path | str) -> Command:
    """The command with another value for a key that it has, since it may name its files only once."""
    return [re.sub(rf"(?<={re.escape(key)}=).*", lambda _: str(value), str(part)) for part in command]


def peak_mib(command: Command, piece: Path, copies: int, folder: Path) -> float:
    """Through a pipe, so that a long replay needs disk for its output alone."""
    with (
        piece.open("rb") as source,
        subprocess.Popen(["replay-tpx3", str(copies)], stdin=source, stdout=subprocess.PIPE) as replaying,
    ):
        timed = ["time", "-f", "%M", "-o", folder / "peak", *with_key(command, "source.files", "-")]
        subprocess.run([str(part) for part in timed], stdin=replaying.stdout, check=True, timeout=900)
    return int((folder / "peak").read_text()) / 1024


class Beam:
    """A long input, and the commands that cluster it."""

    def __init__(self, folder: Path, copies: int = COPIES, out_folder: Path | None = None) -> None:
        self.piece, timewalk, origin = find_input(folder)
        self.file, self.out = replay(self.piece, folder, copies), (out_folder or folder) / "clusters.h5"
        self.walk = timewalk.read_text().split()[1].split(",")
        self.keys = [f"timewalk.file={timewalk}", f"output.file={self.out}", f"source.files={self.file}"]
        self.job: Command = ["vesper", "run", JOB, "--quiet", *(f"--param={key}" for key in self.keys)]
        self.note = f"{copies} x {origin}"
        self.clusters: int | None = None

    def time(self, command: Command) -> float:
        """Every command that writes the file must find as many clusters as the first."""
        self.out.unlink(missing_ok=True)
        seconds = seconds_of(command)
        with h5py.File(self.out) as file:
            self.clusters = self.clusters or len(file["clusters/x"])
            require(len(file["clusters/x"]) == self.clusters, "the numbers of clusters differ")
        return seconds

    def run(self, *options: str | Path | int | float) -> float:
        return self.time([*self.job, *options])

    def plain(self, path: Path) -> Command:
        return ["plain-timepix", path, *self.walk]


def with_own_plugins(program: str) -> Command:
    """For a program that is linked with the library's objects, and so can't tell where that is installed."""
    plugins = next(Path(shutil.which("vesper") or "").parent.parent.glob("lib*/**/timepix.so")).parent
    return ["env", f"VESPER_PLUGIN_PATH={plugins}", program]


def by_hand(job: Path, kind: str, threads: int, batch_bytes: int, keys: list[str]) -> Command:
    return [*with_own_plugins("by-hand"), job, kind, threads, batch_bytes, *keys]


# Each prints its clusters and its seconds, which leave out starting Python. They write no file.
PYTHON_PEERS = {
    "rustpix==1.4.1": """
import rustpix, sys, time
start = time.perf_counter()
settings = rustpix.ClusteringConfig(radius=1.5, temporal_window_ns=200.0, min_cluster_size=2)
found = rustpix.process_tpx3_neutrons(sys.argv[1], clustering_config=settings, algorithm=sys.argv[2], collect=True)
print(found.len(), time.perf_counter() - start)
""",
    "tdcsophiread==3.1.3": """
import sys, tdcsophiread, time
start = time.perf_counter()
settings = tdcsophiread.NeutronProcessingConfig.venus_defaults()
settings.clustering.abs.radius, settings.clustering.abs.min_cluster_size = 1.5, 2
settings.clustering.abs.neutron_correlation_window = 200.0
hits = tdcsophiread.process_tpx3(sys.argv[1], parallel=True, num_threads=2)
found = tdcsophiread.process_hits_to_neutrons(hits, settings)
print(found.size, time.perf_counter() - start)
""",
}


def against_python_peers(beam: Beam, rounds: int) -> Iterator[Row]:
    name, counts, ways = "The same, against the faster of rustpix and tdcsophiread", {}, []

    def peer(way: tuple[str, str]) -> float:
        limit = ["env", "RAYON_NUM_THREADS=2", python_with(way[0]), "-c", PYTHON_PEERS[way[0]]]
        counts[way], seconds = output_of([*limit, beam.file, way[1]]).split()[-2:]
        return float(seconds)

    for package in PYTHON_PEERS:
        try:
            python_with(package)
            ways += [(package, algorithm) for algorithm in (["abs", "grid"] if "rustpix" in package else ["abs"])]
        except Missing as reason:
            yield reason.row(f"The same, against {package}")
    if ways:
        best = fastest(peer, ways, 1)
        note = f"{best[0]} with {best[1]} is the fastest of {len(ways)} ways, and finds {int(counts[best]):,} clusters"
        yield compare(name, rounds, partial(beam.run, *TWO_CORES), partial(peer, best), 2, note)


def processor_seconds() -> float:
    return os.times().children_user + os.times().children_system


def most_workers(name: str, job: Command, out: Path, rounds: int, target: float | None = None) -> Row:
    """The reader's and the writer's threads are all that is serial, and the slower of them sets the limit. One worker
    would take at least what the workers take together, in the same run."""
    times: list[tuple[float, float, float]] = []
    for _ in range(rounds):
        out.unlink(missing_ok=True)
        began = processor_seconds()
        summary = summary_of([*job, *TWO_CORES])
        host, used = summary["host"], processor_seconds() - began
        parallel = sum(one["seconds"] for one in summary["factories"].values()) + host["chore_seconds"]
        # The factories' seconds are by the clock, so they also count the time that other threads had their core.
        parallel = min(parallel, used - host["source_seconds"] - host["sink_seconds"])
        times.append((parallel, host["source_seconds"], host["sink_seconds"]))
    each = [1e9 * statistics.median(column) / summary["tables"]["words"]["rows"] for column in zip(*times)]
    note = "for each hit, {:.1f} ns on workers, {:.2f} in the source and submitting, {:.2f} in ordering and the sink"
    return Row(name, [one[0] / max(one[1:]) for one in times], "x", target, note=note.format(*each))


def serial_stages(beam: Beam, folder: Path, rounds: int) -> Iterator[Row]:
    yield most_workers("The slowest serial stage on tmpfs, against one worker", beam.job, beam.out, rounds, 64)
    quad = folder / "quad"
    simulate: Command = ["vesper-timepix-simulate", "--chips", 4, "--trigger-hz", 1000]
    quad.mkdir()
    output_of([*simulate, "--rate", 6e4, "--seconds", 2.49, quad / "piece.tpx3"])
    output_of([*simulate, "--rate", 1.65e7, "--seconds", 0.25, quad / "full.tpx3"])
    for name, file in (
        ("The same for four chips, with short chunks and events of 300 hits", replay(quad / "piece.tpx3", quad, 40)),
        ("The same for four chips at 80 million hits a second", quad / "full.tpx3"),
    ):
        job = [*with_key(beam.job, "source.files", file), "-P", f"layout.file={JOB.with_name('quad.csv')}"]
        yield most_workers(name, job, beam.out, rounds)
    shutil.rmtree(quad)


def against_plain_loop(beam: Beam, folder: Path, rounds: int) -> Iterator[Row]:
    output_of([*beam.plain(beam.piece), folder / "plain.csv"])
    for command in ([*beam.job, *TWO_CORES], by_hand(JOB, "cpu", 2, 1, beam.keys)):
        output_of(with_key(command, "source.files", beam.piece))
        check_equal(beam.out, folder / "plain.csv")
    beam.clusters = int(output_of(beam.plain(beam.file)).split()[0])
    note = f"{beam.note}, {beam.clusters:,} clusters"
    plain, on_disk = partial(seconds_of, beam.plain(beam.file)), folder / "synced.h5"

    def synced() -> float:
        on_disk.unlink(missing_ok=True)
        return seconds_of([*with_key(beam.job, "output.file", on_disk), *TWO_CORES])

    ours = partial(beam.run, *TWO_CORES)
    yield compare("Timepix to HDF5 on tmpfs, against the plain loop", rounds, ours, plain, 4, note)
    yield compare("The same, synced to a disk", rounds, synced, plain, None, f"in {folder.parent}")


def against_other_peers(beam: Beam, rounds: int) -> Iterator[Row]:
    ours = partial(beam.run, *TWO_CORES)

    def threads(batch_bytes: int) -> float:
        return beam.time(by_hand(JOB, "cpu", 2, batch_bytes, beam.keys))

    size = fastest(threads, (1, 1 << 20, 1 << 22))
    yield compare(
        "On tmpfs, against its own kernels on two plain threads",
        2 * rounds + 1,
        ours,
        partial(threads, size),
        0.9,
        f"batches of {size} bytes or more",
    )
    yield from against_python_peers(beam, rounds)
    yield against_fixed_batches("Timepix", rounds, partial(ours, "--batch"), (4, 16, 64))


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    with folder_on_tmpfs() as tmpfs:
        beam = Beam(folder, out_folder=tmpfs)
        yield from against_plain_loop(beam, folder, rounds)
        yield from against_other_peers(beam, rounds)
        yield from serial_stages(beam, folder, rounds)
    # The longer one writes 3 GiB.
    on_disk = [*with_key(beam.job, "output.file", folder / "long.h5"), *TWO_CORES]
    short, long = (peak_mib(on_disk, beam.piece, copies, folder) for copies in (COPIES, 10 * COPIES))
    yield Row("Timepix peak memory", [short], "MiB", 256, True)
    yield Row("The same for ten times the input", [long], "MiB", 256, True, f"{long / short:.2f} times as much")
