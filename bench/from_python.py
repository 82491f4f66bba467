"""The Timepix job from Python, with its clusters as arrays, against the command that writes them to memory."""

import importlib.util
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import TWO_CORES, Command, Row, compare, folder_on_tmpfs, output_of, require, seconds_of
from timepix import COPIES, JOB, Beam, peak_mib

# It prints the clusters, and the seconds from loading the job to having them.
SCRIPT = """
import sys, time, vesper
start = time.perf_counter()
job = vesper.Job.load(sys.argv[2]).set("job.workers", "cpu=2")
for key in sys.argv[3:]:
    job.set(*key.split("=", 1))
if sys.argv[1] == "whole":
    kept = job.run(tables=["clusters"])["clusters"]
    clusters = len(kept["tot"])
else:
    clusters = sum(len(batch["clusters"]["tot"]) for batch in job.batches(tables=["clusters"]))
print(clusters, time.perf_counter() - start)
"""


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    name = "Timepix from Python, clusters as whole arrays, against the command"
    if not importlib.util.find_spec("vesper"):
        yield Row(name, [], "", note="skipped: the package isn't built. See ./quickstart extras")
        return
    (folder / "clusters.py").write_text(SCRIPT)
    with folder_on_tmpfs() as tmpfs:
        beam = Beam(folder, out_folder=tmpfs)

        def script(way: str) -> Command:
            return [sys.executable, folder / "clusters.py", way, JOB, *beam.keys]

        def seconds(way: str) -> float:
            clusters, taken = output_of(script(way)).split()
            require(int(clusters) == beam.clusters, "the numbers of clusters differ")
            return float(taken)

        command, note = partial(beam.run, *TWO_CORES), f"{beam.note}; the command writes HDF5 to tmpfs"
        yield compare(name, rounds, partial(seconds, "whole"), command, 0.95, note)
        yield compare("The same, batch by batch", rounds, partial(seconds, "batches"), command, 0.95, note)
        whole_process = partial(seconds_of, script("whole"))
        yield compare(
            "Whole arrays, with Python's and NumPy's start and end", rounds, whole_process, command, None, note
        )
    short, long = (peak_mib(script("batches"), beam.piece, copies, folder) for copies in (COPIES, 10 * COPIES))
    note = f"{long:.0f} MiB against {short:.0f} MiB"
    yield Row("Peak memory through batches(), for ten times the input", [long / short], "x", 1.1, True, note)
