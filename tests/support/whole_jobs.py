"""Jobs with conditions, folds, passes and failures, and comparing all that they leave."""

import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import tpx3
from support import TIMEPIX_JOB, sanitizer_option, write_h5

EVENTS = 1200
JOB = Path("job.ini")

START = """
[job]
plugins = graphs; resuming; common
[source]
files = in.h5
"""
PLAIN = """
[condition offset]
intervals = offsets.csv
[factory shift]
[factory mishap]
[sink all]
tables = hits; shifted
file = out/all.h5
require = mishap
[sink shifted_text]
tables = shifted
file = out/shifted.csv
"""
FOLDS = """
[factory busy]
type = enough
least = 30
[factory split]
require = busy
[factory job_sums]
type = add_up
[factory block_sums]
type = add_up
per = block
require = busy
[factory run_means]
type = mean
x = hits.energy
per = run
[sink of_job]
tables = job_sums
file = out/job.csv
[sink of_runs]
tables = run_means
file = out/runs.h5
[sink of_blocks]
tables = block_sums
file = out/blocks.h5
[sink of_windows]
tables = windows
file = out/windows.h5
[sink accepted]
tables = events
file = out/accepted.csv
require = busy
"""
PASSES = """
[condition offset]
from = better
passes = 2
[factory shift]
[factory residual]
type = mean
x = shifted.energy
per = run
[factory improve]
[sink out]
tables = shifted
file = out/shifted.h5
[sink values]
tables = offset
file = out/offset.csv
"""
VARIED = """
[condition offset]
intervals = offsets.csv
[factory shift]
[factory busy]
type = enough
least = 30
[factory pick]
require = busy
[factory split]
require = busy
[factory spectrum]
type = histogram
require = busy
x = shifted.energy
edges = -2; 0; 1; 5
profile = hits.energy
[factory flow]
type = cutflow
cuts = busy
[factory in_windows]
type = add_up
in.hits = window_hits
[factory untouched]
type = add_up
[factory run_means]
type = mean
x = shifted.energy
per = run
[variation least]
busy.least = 20; 30
[variation width]
split.width = 5
[variation flat]
labels = low; high
offset.file = offset3.csv; offset7.csv
spectrum.edges = "-9; 0; 1; 9"
[sink of_job]
tables = spectrum; flow; in_windows; untouched
file = out/of_job.h5
[sink of_runs]
tables = run_means
file = out/of_runs.h5
[sink chosen]
tables = hits; large
require = busy
variation = least:20
file = out/chosen.h5
"""
STATE_AND_FAILURES = """
[factory remember]
[factory pick]
least = 8
on_error = skip
[factory sums]
type = add_up
[sink out]
tables = remember; large
file = out/large.h5
[sink digests]
tables = remember
file = out/digests.csv
[sink totals]
tables = sums
file = out/sums.csv
"""


FAILURES = (
    STATE_AND_FAILURES.replace("[factory remember]\n", "").replace("remember; ", "").replace("= remember", "= events")
)


def prepare(job=PLAIN, hits=60, width=2):
    """Runs recur and each has its own offset. Columns fill several of HDF5's chunks, or with few hits none."""
    generator = np.random.default_rng(7)
    counts = generator.integers(0, 2 * hits, EVENTS)
    rows = counts.sum()
    columns = {
        "channel": generator.integers(0, 8, rows).astype("u4"),
        "energy": generator.normal(1, 2, rows),
        "label": np.array(["", "é", "a longer label"], h5py.string_dtype())[generator.integers(0, 3, rows)],
        "shape": generator.random((rows, width)),
    }
    runs = np.repeat([7, 3, 7, 5, 3, 7], EVENTS // 6)
    write_h5("in.h5", {"hits": (counts, columns)}, run=runs, block=np.arange(EVENTS) // 70 % 3)
    for number in (3, 5, 7):
        Path(f"offset{number}.csv").write_text(f"offset\n{number / 4}\n")
    Path("offsets.csv").write_text("since,until,file\n3,3,offset3.csv\n5,5,offset5.csv\n7,7,offset7.csv\n")
    JOB.write_text(START + job)
    Path("out").mkdir()


def prepare_compressed():
    prepare(
        PLAIN.replace(
            "file = out/all.h5\n", "file = out/all.h5\ncompression = gzip 1\ncolumns = hits.sha*; hits.label\n"
        )
    )


def prepare_timepix():
    shutil.copytree(TIMEPIX_JOB.parent, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.tpx3"))
    tpx3.simulate("simulated.tpx3", "--seconds", 2)
    more = "file = out/clusters.h5\n[sink text]\ntables = clusters\nfile = out/clusters.csv"
    JOB.write_text(JOB.read_text().replace("file = clusters.h5", more).replace("gap_ns", "slice_ns = 1e6\ngap_ns"))
    Path("out").mkdir()


def contents(path):
    """All of a file but the job's way of running."""
    if path.suffix != ".h5":
        return path.read_bytes()
    found = {}

    def add(name, item):
        for key, value in item.attrs.items():
            found[name, key] = re.sub(r"(?m)^(checkpoint_seconds|batch|workers|on) =.*\n", "", str(value))
        if isinstance(item, h5py.Dataset):
            values = item[()]
            data = b"\0".join(values.flat) if values.dtype.kind == "O" else values.tobytes()
            found[name] = (item.dtype, item.shape, item.chunks, data)

    with h5py.File(path) as file:
        add("/", file)
        file.visititems(add)
    return found


def outcome(summary):
    """Any litter is among the files."""
    files = {path.name: contents(path) for path in Path("out").iterdir()}
    counts = {key: summary.get(key) for key in ("events", "filters", "levels", "failures", "passes", "sinks", "damage")}
    counts["payloads"] = {name: one["payloads"] for name, one in summary.get("conditions", {}).items()}
    return files, {**counts, "rows": {name: table["rows"] for name, table in summary.get("tables", {}).items()}}


def clear():
    shutil.rmtree("out")
    Path("out").mkdir()


def check_same(summary, expected, story=""):
    files, counts = outcome(summary)
    assert sorted(files) == sorted(expected[0]), story
    for name, found in files.items():
        if isinstance(found, dict):
            assert [
                key for key in {*found, *expected[0][name]} if found.get(key) != expected[0][name].get(key)
            ] == [], (name, story)
    assert [name for name in files if files[name] != expected[0][name]] == [], story
    assert counts == expected[1], story


def with_killer(**variables):
    killer = Path(os.environ["VESPER_PLUGIN_PATH"]) / "killer.preload"
    sanitizer = sanitizer_option("verify_asan_link_order=0")
    return {"LD_PRELOAD": str(killer), **sanitizer, **variables}


def prepare_csv(files=1, ending="\n", quote=""):
    """Events have up to 300 rows, so that many lie across the ends of pieces."""
    generator = np.random.default_rng(3)
    for number in range(files):
        events = np.repeat(np.arange(400), generator.integers(1, 300, 400) ** 3 // 90000 + 1)
        rows = [
            f"{number},{event},{quote}{i % 8}{quote},{i / 4}" + ending * (1 + (i % 97 == 0))
            for i, event in enumerate(events)
        ]
        Path(f"in{number}.csv").write_text(f"run,event,channel,energy{ending}" + "".join(rows), newline="")
    names = "; ".join(f"in{number}.csv" for number in range(files))
    JOB.write_text(
        f"[job]\nplugins = graphs\n[source]\nfiles = {names}\n"
        + FOLDS
        + "[sink all]\ntables = hits\nfile = out/all.csv\n"
    )
    Path("out").mkdir()


DIVISIBLE = {
    "conditions": prepare,
    "compressed": prepare_compressed,
    "filters-and-folds": lambda: prepare(FOLDS),
    "passes": lambda: prepare(PASSES),
    "variations": lambda: prepare(VARIED, hits=30),
    "failures": lambda: prepare(FAILURES),
    "timepix": prepare_timepix,
    "csv": prepare_csv,
    "csv-files": lambda: prepare_csv(files=4, ending="\r\n"),
    "quoted-csv": lambda: prepare_csv(files=2, quote='"'),
}
