"""The command line, job files and their mistakes."""

import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import BACK_ENDS, CPU, ROOT, TIMEPIX_JOB, build, environment, run, steady, vesper
from test_engine import JOB, alone


@pytest.mark.parametrize(
    "old, new, message",
    [
        (
            "in.in = middle",
            "in.in = midle",
            'job.ini:12: factory "second" reads "midle", which nothing produces. Did you mean "middle"?',
        ),
        (
            "in.in = numbers",
            "in.in = out",
            "job.ini:10: there is a cycle of factories: second needs first, which needs second.",
        ),
        (
            "in.in = numbers",
            "in.in = events",
            'job.ini:8: factory "first" can\'t read "events": "events" has no column "n"',
        ),
        ("out.out = middle", "out.otu = middle", 'job.ini:9: "first" has no key "out.otu". Did you mean "out.out"?'),
        ("out.out = middle", "", 'makes "out", as first does'),
        ("type = counter", "type = counter\ncount = many", 'job.ini:6: source.count: "many" is not a number'),
        ("type = counter", "type = countr", 'job.ini:5: there is no source type "countr". Did you mean "counter"?'),
        ("type = counter", "files = absent.csv", "job.ini:5: can't read absent.csv: No such file"),
        ("type = add_one\nin.in = middle", "type = add_on", 'Did you mean "add_one"?'),
        ("faulty", "falty", "job.ini:3: there is no plugin falty.so"),
        (
            "tables = out",
            "tables = ot",
            'job.ini:14: sink "output" writes "ot", which nothing produces. Did you mean "out"?',
        ),
        ("tables = out", "tabels = out", 'Did you mean "tables"?'),
        ("file = out.h5", "file = absent/out.h5", "job.ini:15: can't write absent/out.h5: No such file"),
        ("file = out.h5", "file = out.xlsx", "job.ini:15: the name of out.xlsx doesn't tell its format"),
        ("tables = out\nfile = out.h5", "tables = out; middle\nfile = out.csv", "CSV holds one table"),
        ("[factory second]", "[factory first]", 'job.ini:10: the name "first" is taken, at job.ini:6'),
        ("[factory second]", "[factroy second]", 'Did you mean "factory"?'),
        ("[factory second]", "[factory second", "job.ini:10: a section's line"),
        ("in.in = middle", "in.in middle", "job.ini:12"),
        ("in.in = middle", "in.in = middle\nIN.in = middle", "is set already, at job.ini:12"),
        ("in.in = middle", "in.in = middle\non = gpu", 'job.ini:13: "gpu" is no kind of device'),
        ("[sink output]\ntables = out\nfile = out.h5", "", "no [sink NAME]"),
    ],
)
def test_a_wrong_job_is_refused_before_the_first_event(old, new, message):
    summary = run(JOB.replace(old, new), *CPU, status=2)
    assert message in summary["error"] and summary["status"] == "failed" and summary["events"]["read"] == 0
    assert vesper("check", "job.ini", *CPU, status=2).stderr == summary["stderr"] and os.listdir() == ["job.ini"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["-P", "frist.on=cpu"], 'the job has no section "frist". Did you mean "first"?'),
        (["-P", "source.cuont=1"], '-P source.cuont: "source" has no key "cuont". Did you mean "count"?'),
        (["-P", "count"], "NAME.KEY=VALUE"),
        (["--batch", "-1"], "--batch: "),
        (["--workers", "cpu"], "KIND=NUMBER"),
        (["--workers", "cpu=0"], "at least one worker"),
        (["--workers", "cuda=99"], "--workers: "),
        (["--scheduler", "dmdsa"], "Did you mean"),
        (["--summary", "absent/s.json"], "--summary: can't write"),
        (["--frobnicate"], "--help"),
        (["other.ini"], "usage: vesper run"),
    ],
)
def test_wrong_options_are_refused(arguments, message):
    Path("job.ini").write_text(JOB)
    assert message in vesper("run", "job.ini", *arguments, status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_job_file_reads_as_people_save_it(encoding):
    text = "; Größe\n" + JOB.replace("[factory", "  [ Factory").replace(
        "type = counter", 'Type="counter"  # of events'
    ).replace("out.h5", "größe.csv")
    Path("sub").mkdir()
    Path("sub/job.ini").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    run(Path("sub/job.ini"), *CPU, "--events", 1)
    assert Path("sub/größe.csv").read_text() == "run,event,n\n0,0,2\n"


def test_check_prints_the_plan_and_writes_nothing():
    Path("job.ini").write_text(JOB + "[factory spare]\ntype = dawdle\n")
    plan = vesper("check", "job.ini", *CPU).stdout
    assert re.search(
        r"1\. factory first.*runs on +cpu.*2\. factory second.*reads +middle, from first.*spare doesn't run", plan, re.S
    )
    assert os.listdir() == ["job.ini"]


def test_list_shows_inputs_outputs_and_parameters():
    text = vesper("list", "timepix_cluster").stdout
    assert (
        "input     ordered (x: uint16" in text
        and "output    candidates" in text
        and "window_ns: double = 200  # a cluster" in text
    )
    assert "links" not in text and "source tpx3" in vesper("list").stdout
    assert 'Did you mean "timepix_order"?' in vesper("list", "timepix_ordr", status=2).stderr


@pytest.mark.parametrize("command", ["", "run", "check", "devices", "list", "dump", "conditions", "conditions add"])
def test_help(command):
    assert f"vesper {command}" in vesper(*command.split(), "--help").stdout


def test_version_and_unknown_commands():
    assert re.fullmatch(r"vesper \d+\.\d+\.\d+\n", vesper("--version").stdout)
    assert 'no command "rnu"' in vesper("rnu", status=2).stderr


def test_dump_ends_quietly_when_its_reader_has_enough():
    done = subprocess.run(
        f"vesper dump '{TIMEPIX_JOB.with_name('simulated.tpx3')}' | head -n 1",
        shell=True,
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert (done.stdout, done.stderr) == ("run,event,word,chip\n", "")


def test_progress_shows_only_on_a_terminal():
    summary = run(alone("dawdle", "calls"), *CPU, f__microseconds=30000)
    assert "a second" not in summary["stderr"] and "100 events in" in summary["stderr"] and summary["stdout"] == ""
    reading, terminal = pty.openpty()
    subprocess.run(
        [*steady(), "vesper", "run", "job.ini", *CPU, "-P", "f.microseconds=30000"],
        stderr=terminal,
        env=environment({"TERM": "xterm"}),
        timeout=60,
        check=True,
    )
    assert b"a second" in os.read(reading, 4096)


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_the_readmes_factory_builds_and_runs(workers):
    if not (ROOT / "README.md").exists():
        pytest.skip("the bundle has no README")
    shutil.copytree(ROOT / "examples" / "gain", ".", dirs_exist_ok=True)
    readme = (ROOT / "README.md").read_text()
    assert Path("gain.c").read_text() in readme
    build(re.search(r"^vesper build .*", readme, re.M)[0])
    summary = run(Path("job.ini"), *workers)
    assert summary["stdout"] == "run,event,energy\n0,1,100\n0,1,100\n0,2,2\n" and summary["fallbacks"] == 0
