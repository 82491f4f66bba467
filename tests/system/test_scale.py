"""vesper scale."""

import json
import os
import signal
import statistics
import subprocess
import time
from pathlib import Path

import pytest
from plots import words
from support import environment, vesper

JOB = """
[job]
workers = cpu=2
[source]
files = in.csv
[sink kept]
tables = rows
file = out.csv
[sink printed]
tables = rows
file = -
"""


@pytest.fixture(autouse=True)
def files(in_own_folder):
    Path("job.ini").write_text(JOB)
    Path("in.csv").write_text("event,x\n" + "".join(f"{i},{i}\n" for i in range(300)))
    Path("out.csv").write_text("mine")
    Path("scratch").mkdir()
    yield
    assert Path("out.csv").read_text() == "mine" and not os.listdir("scratch")


def scale(*arguments, **options):
    return vesper("scale", "job.ini", *arguments, env={"TMPDIR": str(Path("scratch").resolve())}, **options)


def test_measures_each_setting_and_plots_it():
    options = "--workers", "cpu=1", "--workers", "cpu=2", "--batch", "adaptive,7", "--events", 200, "--repeats", 3
    found = json.loads(scale(*options, "--json", "-o", "out.svg").stdout)
    settings = found["settings"]
    assert found["events"] == 200
    assert [(one["workers"], one["batch"]) for one in settings] == [(f"cpu={n}", b) for n in (1, 2) for b in (0, 7)]
    for one, first in zip(settings, settings[:2] * 2):
        assert len(set(one["seconds"])) == 3
        assert one["events_per_second"] == pytest.approx(200 / statistics.median(one["seconds"]))
        assert one["speed_up"] == pytest.approx(one["events_per_second"] / first["events_per_second"])
    assert {"cpu=1", "cpu=2", "adaptive batches", "batches of 7", "events a second"} <= set(words("out.svg"))


def test_chooses_settings_and_names_the_fastest():
    *table, _, verdict = scale("--repeats", 1).stdout.splitlines()
    rows = [line.split() for line in table[1:]]
    assert {row[0] for row in rows} == {"cpu=1", "cpu=2"} and rows[0][1] == "adaptive" and len(rows) >= 6
    fastest = [row for row in rows if float(row[2]) == max(float(other[2]) for other in rows)]
    assert verdict.endswith(tuple(f"--workers {row[0]} --batch {row[1].replace('adaptive', '0')}" for row in fastest))


def test_adds_to_no_store():
    fold = "[factory tally]\ntype = histogram\nx = rows.x\nbins = 1\nlow = 0\nhigh = 1\n"
    Path("job.ini").write_text(JOB + fold + "[sink save]\ntype = store\ntables = tally\nstore = mine.db\nsince = 0\n")
    vesper("run", "job.ini", "-P", "kept.file=other.csv")
    before = Path("mine.db").read_bytes()
    scale("--workers", "cpu=1", "--batch", 0, "--repeats", 1)
    assert Path("mine.db").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("-P", "source.files=-"), 2, "standard input can't be read more than once"),
        (("-P", "source.files=in.csv; pipe.csv"), 2, "pipe.csv can't be read more than once"),
        (("--workers", "gpu=1; cpu=1"), 2, "that was run 1 of"),
        (("--batch", "5,-1"), 2, '"-1" is neither'),
        (("--repeats", 0), 2, "--repeats: it must be from 1"),
        (("-o", "out.pdf"), 2, "must end in .svg or .png"),
        (("-o", "absent/out.png"), 2, "can't write absent/out.png"),
        (("--events", 0), 1, "reads no events"),
    ],
)
def test_refuses(arguments, status, message):
    os.mkfifo("pipe.csv")
    done = scale(*arguments, status=status)
    assert message in done.stderr and not done.stdout


def test_a_signal_leaves_nothing_behind():
    env = environment({"TMPDIR": str(Path("scratch").resolve())})
    with subprocess.Popen(["vesper", "scale", "job.ini", "--repeats", "1000"], env=env) as process:
        while not os.listdir("scratch") and process.poll() is None:
            time.sleep(0.005)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
