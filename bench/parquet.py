"""A histogram from a Parquet file against pyarrow only reading its column, and the memory of reading and writing it."""

import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measure import Row, alternate, fastest, require, seconds_of

from formats import EVENTS, FEW, counts_of, histogram_job, peak_mib

TARGET = 0.9


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def against_pyarrow(path: Path, few: Path, rounds: int, note: str) -> Row:
    import pyarrow as pa
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    pa.set_cpu_count(2)
    pt = pq.read_table(path, columns=["Jet_pt"])["Jet_pt"].combine_chunks().flatten().to_numpy()
    edges = np.concatenate([[-np.inf], np.linspace(15, 60, 101)[:-1], [np.inf]])
    require(counts_of(histogram_job(path)) == np.histogram(pt, edges)[0].tolist(), "the histograms differ")
    ways: dict[str, Callable[[], object]] = {
        "read_table": lambda: pq.read_table(path, columns=["Jet_pt"]),
        "ParquetFile.read": lambda: pq.ParquetFile(path).read(["Jet_pt"]),
        "Dataset.to_batches": lambda: sum(len(one) for one in ds.dataset(path).to_batches(columns=["Jet_pt"])),
    }
    best = fastest(lambda name: timed(ways[name]), list(ways))
    theirs, whole, start_up = alternate(
        rounds, partial(timed, ways[best]), *(partial(seconds_of, histogram_job(one)) for one in (path, few))
    )
    own = [one - statistics.median(start_up) for one in whole]
    times = f"{statistics.median(own):.2f} s without start-up against {statistics.median(theirs):.2f} s of {best}"
    name = "A histogram of Jet.pt from Parquet, against pyarrow only reading it"
    return Row(name, [a / b for a, b in zip(theirs, own)], "x", TARGET, note=f"{times}; {note}")


def memory_of_copying(source: Path, output: Path) -> Row:
    """The input is read ten times for the larger run, so that both fill several of the sink's groups."""
    keys = ["output.tables=Jet", f"output.file={output}", "source.repeat=true"]
    peaks = []
    for times in (1, 10):
        peaks.append(
            peak_mib([*histogram_job(Path(";".join([str(source)] * times))), *(f"--param={key}" for key in keys)])
        )
        output.unlink()
    note = f"{peaks[1]:.0f} MiB for {10 * EVENTS:,} events against {peaks[0]:.0f} MiB"
    name = f"Peak memory on ten times the input, from Parquet to {output.suffix}"
    return Row(name, [peaks[1] / peaks[0]], "x", 1.1, True, note)


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    if not find_spec("pyarrow"):
        yield Row("Parquet against pyarrow", [], "", note="skipped: it needs ./quickstart extras")
        return
    import collisions

    path, few = (collisions.write(folder / f"{size}.parquet", "parquet", size, ["Jet_pt"]) for size in (EVENTS, FEW))
    yield against_pyarrow(path, few, rounds, f"{EVENTS:,} {collisions.ORIGIN}, two threads")
    yield memory_of_copying(path, folder / "copy.parquet")
