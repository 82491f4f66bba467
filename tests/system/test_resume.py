"""Jobs that are killed, stopped or out of space, and then resumed, against the same jobs unbroken.

VESPER_KILLS=200 sets how many random kills there are in all, and VESPER_KILL_SEED which.
"""

import contextlib
import math
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import CPU, OPENCL, earlier_output, environment, needs, read_h5, run, settings, vesper
from whole_jobs import (
    EVENTS,
    FOLDS,
    JOB,
    PASSES,
    PLAIN,
    START,
    STATE_AND_FAILURES,
    check_same,
    clear,
    contents,
    outcome,
    prepare,
    prepare_compressed,
    prepare_timepix,
    with_killer,
)

KILLS = int(os.environ.get("VESPER_KILLS", "20"))
SEED = os.environ.get("VESPER_KILL_SEED", "1")
OFTEN = (*CPU, "--batch", "20", "-P", "job.checkpoint_seconds=1e-6")


def unbroken(*options):
    expected = outcome(run(JOB, *OFTEN, *options, job__checkpoint_seconds=0))
    clear()
    return expected


def check_resumes(expected, *options):
    summary = run(JOB, *OFTEN, *options, "--resume")
    check_same(summary, expected)
    assert summary["checkpoints"]["resumed_at"] > 0
    return summary


def kill(*options, at="rename all.h5.checkpoint", count=3, microseconds=0, status=-signal.SIGKILL):
    env = with_killer(KILL_AT=f"{count}:{microseconds}:{at}")
    return vesper("run", JOB, *OFTEN, *options, env=env, status=status).returncode


JOBS = {
    # The wide column makes HDF5 split a node of its index.
    "conditions": lambda: prepare(width=32),
    "compressed": prepare_compressed,
    "filters-and-folds": lambda: prepare(FOLDS),
    "passes": lambda: prepare(PASSES),
    "state-and-failures": lambda: prepare(STATE_AND_FAILURES),
    "timepix": prepare_timepix,
}


@pytest.mark.parametrize("name", JOBS)
def test_kills_at_random_moments_change_nothing(name):
    JOBS[name]()
    expected = unbroken()
    check_same(run(JOB, *OFTEN, env=with_killer(KILL_LOG="calls")), expected)
    calls = len(Path("calls").read_text().splitlines())
    chance = random.Random(f"{SEED} {name}")
    wanted = math.ceil(KILLS / len(JOBS))
    kills = trials = resumed = 0
    while kills < wanted or not resumed:
        clear()
        story = []
        # A resumed job is killed again now and then: early, while it takes its files back, or at any time.
        for reach in [calls, *chance.choice([[], [], [12], [calls // 3], [12, calls // 3]])]:
            moment = {"count": chance.randint(1, reach), "microseconds": chance.choice([0, chance.randint(1, 3000)])}
            status = kill(*["--resume"][: len(story)], at="", status=None, **moment)
            story.append((moment, status))
            assert status in (0, -signal.SIGKILL), story
            kills += status != 0
            for path in Path("out").iterdir():
                assert path.name not in expected[0] or contents(path) == expected[0][path.name], story
        had_checkpoint = any(Path("out").glob("*.checkpoint"))
        summary = run(JOB, *OFTEN, "--batch", chance.choice([20, 33]), "--resume")
        check_same(summary, expected, story)
        trials += 1
        resumed += had_checkpoint and "no checkpoint" not in summary["stderr"]
        # A busy machine takes fewer checkpoints, and so makes fewer calls.
        if story[0][1] == 0:
            calls = story[0][0]["count"]
    print(f"{name}: {kills} kills in {trials} trials, of which {resumed} ended from a checkpoint")


@pytest.mark.parametrize(
    ("at", "count", "goes_on"),
    [
        ("rename all.h5.checkpoint", 1, False),
        ("rename all.h5.checkpoint", 2, True),
        ("rename all.unfinished.h5;", 1, True),
        ("rename shifted.unfinished.csv;", 1, True),
        ("unlink all.h5.checkpoint;", 2, True),
        ("unlink all.unfinished.h5.undo;", 2, False),
    ],
)
def test_a_kill_between_the_steps_of_saving_or_publishing(at, count, goes_on):
    prepare(hits=3)
    expected = unbroken()
    kill(at=at, count=count)
    assert Path("out/all.h5.checkpoint").exists() == goes_on
    check_same(run(JOB, *OFTEN, "--resume"), expected)


def test_going_back_can_itself_be_killed_at_each_step():
    prepare()
    expected = unbroken()
    kill(at="rename all.unfinished.h5;", count=1)
    assert Path("out/all.unfinished.h5.undo").stat().st_size > 0
    for at, count in [("write", 1), ("write", 3), ("truncate", 2), ("truncate", 3)]:
        kill("--resume", at=at, count=count)
    check_resumes(expected)


@needs("opencl")
def test_a_job_may_go_on_on_another_device():
    prepare(hits=3)
    expected = unbroken()
    kill()
    assert "opencl0" in check_resumes(expected, *OPENCL)["factories"]["shift"]["tasks"]


def test_skip_and_events_hold_across_a_kill():
    prepare(hits=3)
    part = ("--skip", "110", "--events", "900")
    expected = unbroken(*part)
    kill(*part)
    check_resumes(expected, *part)


@contextlib.contextmanager
def held_job(*options):
    """A job that stands still half way, until the file "held" is removed."""
    command = ["vesper", "run", JOB, *OFTEN, *options]
    with subprocess.Popen(command, env=environment({"HOLD_AT": "600"}), stderr=subprocess.PIPE, text=True) as job:
        try:
            while not Path("held").exists():
                assert job.poll() is None, job.stderr.read()
                time.sleep(0.01)
            yield job
        finally:
            job.kill()


def interrupt(job, number):
    """Returns once the job has said that it is finishing."""
    job.send_signal(number)
    assert "finishing" in job.stderr.readline().lower()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_valid_output_under_the_unfinished_name(number):
    prepare(PLAIN + "[factory sums]\ntype = add_up\n[sink totals]\ntables = sums\nfile = out/sums.h5\n")
    expected = unbroken()
    for name in expected[0]:
        Path("out", name).unlink(missing_ok=True)
    old = [earlier_output(Path("out", name)) for name in expected[0]]
    with held_job() as job:
        interrupt(job, number)
        Path("held").unlink()
        said = job.stderr.read()
        assert job.wait() == 128 + number
    assert "all.unfinished.h5" in said and "--resume" in said
    assert [Path("out", name).read_bytes() for name in expected[0]] == old and len(old) == 3

    hits, given = read_h5("out/all.unfinished.h5", "hits"), read_h5("in.h5", "hits")
    events, rows = len(hits["offsets"]) - 1, int(hits["offsets"][-1])
    assert 600 < events < EVENTS
    for name, values in hits.items():
        assert np.array_equal(values, given[name][: events + 1 if name == "offsets" else rows])
    assert read_h5("out/sums.unfinished.h5", "sums")["count"].sum() == rows
    lines = expected[0]["shifted.csv"].splitlines(keepends=True)
    assert Path("out/shifted.unfinished.csv").read_bytes() == b"".join(lines[: rows + 1])
    assert check_resumes(expected)["checkpoints"]["resumed_at"] == events


@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_stops_at_once(second):
    prepare(hits=3)
    expected = unbroken()
    with held_job() as job:
        interrupt(job, signal.SIGINT)
        time.sleep(0.05)  # or it would count as an echo of the first
        job.send_signal(second)
        assert job.wait() in (-second, 128 + second)
    check_resumes(expected)


def test_a_crash_can_be_resumed():
    prepare(hits=3)
    expected = unbroken()
    assert vesper("run", JOB, *OFTEN, env={"CRASH_AT": "700"}, status=None).returncode not in (0, 2)
    assert not Path("out/all.h5").exists()
    check_resumes(expected)


def run_out_of_space(limit, *options):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    said = vesper("run", JOB, *OFTEN, *options, status=1, preexec_fn=limit_files).stderr
    assert "File too large" in said and "HDF5-DIAG" not in said
    return said


def test_a_full_disk_can_be_resumed_again_and_again():
    prepare(width=8)
    size = run(JOB, *OFTEN) and Path("out/all.h5").stat().st_size
    clear()
    expected = unbroken()
    assert "all.h5: can't write" in run_out_of_space(size // 3)
    # The last byte is missed only as the file is closed.
    for limit in (size // 3, size // 2, size * 9 // 10):
        run_out_of_space(limit, "--resume")
    assert not Path("out/all.h5").exists()
    check_resumes(expected)


@pytest.mark.parametrize(("sink", "file"), [("all", "all.h5"), ("shifted_text", "shifted.csv")])
def test_a_full_disk_without_a_checkpoint_leaves_nothing(sink, file):
    prepare(hits=3)
    JOB.write_text(START + f"[sink {sink}]\ntables = hits\nfile = out/{file}\n")
    assert f"{file}: can't write" in run_out_of_space(20000, "-P", "job.checkpoint_seconds=0")
    assert os.listdir("out") == []


def as_bytes(pattern):
    return {path.name: path.read_bytes() for path in Path("out").glob(pattern) if path.stat().st_size}


def check_refused(words, *options, untouched="*"):
    before = as_bytes(untouched)
    done = vesper("run", JOB, *OFTEN, *options, "--resume", status=None)
    assert done.returncode in (1, 2) and words in done.stderr, done.stderr
    assert as_bytes(untouched) == before


@contextlib.contextmanager
def changed(path, change):
    old = Path(path).read_bytes()
    Path(path).write_bytes(change(old))
    assert Path(path).read_bytes() != old
    yield
    Path(path).write_bytes(old)


def flip(at):
    return lambda old: old[:at] + bytes([old[at] ^ 1]) + old[at:][1:]


def test_resuming_is_refused_when_the_job_or_its_inputs_have_changed():
    prepare(PLAIN + "require = enough\n[factory enough]\n", hits=3)
    expected = unbroken()
    kill()
    check_refused("enough.least", "-P", "enough.least=2")
    check_refused("job.skip", "--skip", "1")
    with changed(JOB, lambda old: old.replace(b"require = enough", b"require = not enough")):
        check_refused("shifted_text.require")
    with changed("offset5.csv", lambda old: old.replace(b"1.25", b"1.26")):
        check_refused("offset5.csv")
    with changed("offsets.csv", lambda old: old.replace(b"5,5,", b"5,6,")):
        check_refused("offsets.csv")
    with h5py.File("in.h5") as file:
        energy = file["hits/energy"].id.get_offset()
    with changed("in.h5", flip(energy)):
        check_refused("in.h5")
    check_resumes(expected)


@needs("cc")
def test_resuming_is_refused_when_a_plugin_has_changed():
    def build(value):
        text = f"VSP_HOST_FACTORY(own, FILTER(verdict)) {{ verdict.accept[0] = {value}; }}"
        Path("own.c").write_text(f"#include <vesper.h>\n{text}\n")
        vesper("build", "own.c")

    prepare(PLAIN + "require = own\n[factory own]\n", hits=3)
    JOB.write_text(JOB.read_text().replace("graphs;", "graphs; ./own.so;"))
    build(1)
    kill()
    build(0)
    check_refused('factory "own"')


def test_resuming_is_refused_when_the_checkpoint_or_the_output_is_damaged():
    prepare()
    expected = unbroken()
    kill(at="rename all.unfinished.h5;", count=1)
    for damage in (flip(40), flip(-1), lambda old: old[: len(old) // 2], lambda old: b""):
        with changed("out/all.h5.checkpoint", damage):
            check_refused("all.h5.checkpoint is damaged")
    with changed("out/all.unfinished.h5", lambda old: old[:1000]):
        check_refused("all.unfinished.h5 has 1000 bytes")
    with changed("out/all.unfinished.h5.undo", lambda old: b""):
        check_refused("all.unfinished.h5 has been changed")
    os.link("out/all.unfinished.h5", "backup")
    check_refused("hard link")
    os.unlink("backup")
    # The first sink goes back before the second is looked at.
    with changed("out/shifted.unfinished.csv", flip(500)):
        check_refused("shifted.unfinished.csv has been changed", untouched="shifted*")
    # An older result is not mistaken for the unfinished file.
    os.rename("out/shifted.unfinished.csv", "away")
    shutil.copy("away", "out/shifted.csv")
    check_refused("is gone", untouched="shifted*")
    os.rename("away", "out/shifted.unfinished.csv")
    check_resumes(expected)


def test_a_store_is_read_as_it_was_at_the_first_start():
    prepare(PLAIN.replace("intervals = offsets.csv", "store = store.db"), hits=3)
    vesper("conditions", "add", "store.db", "offset", "offset3.csv", "--since", 0)
    expected = unbroken()
    kill()
    vesper("conditions", "add", "store.db", "offset", "offset7.csv", "--since", 0)
    check_resumes(expected)
    assert outcome(run(JOB, *OFTEN))[0]["shifted.csv"] != expected[0]["shifted.csv"]


def test_an_interrupted_job_adds_nothing_to_a_store():
    store = "[sink keep]\ntype = store\ntables = sums\nstore = s.db\nsince = 0\n"
    prepare(PLAIN + "[factory sums]\ntype = add_up\n" + store, hits=3)
    with held_job() as job:
        interrupt(job, signal.SIGTERM)
        Path("held").unlink()
        assert job.wait() == 128 + signal.SIGTERM
    assert not Path("s.db").exists()
    run(JOB, *OFTEN, "--resume")
    assert "sums" in vesper("conditions", "list", "s.db").stdout


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("[factory amnesia]\ntype = forget\n[sink out]\ntables = amnesia\nfile = out/a.csv", '"amnesia" has state'),
        ("[sink screen]\ntables = hits\nfile = -", 'sink "screen"'),
    ],
)
def test_what_prevents_resuming_is_named(job, words):
    prepare(job, hits=3)
    check_refused(words)
    assert run(JOB, *OFTEN)["checkpoints"]["count"] == 0


def test_a_second_job_on_the_same_output_is_refused():
    prepare(hits=3)
    expected = unbroken()
    with held_job() as job:
        for options in ([], ["--resume"]):
            assert "another job is writing" in vesper("run", JOB, *OFTEN, *options, status=2).stderr
        assert Path("out/all.h5.checkpoint").exists()
        Path("held").unlink()
        assert job.wait() == 0
    assert outcome({})[0] == expected[0]


def test_a_fresh_start_clears_what_a_kill_left():
    prepare(hits=3)
    expected = unbroken()
    kill()
    check_same(run(JOB, *OFTEN, job__checkpoint_seconds=0), expected)


def test_the_unfinished_name_harms_no_other_file():
    prepare("[sink out]\ntables = hits\nfile = out/a.h5\n", hits=3)
    Path("precious").write_text("precious")
    Path("out/a.unfinished.h5").symlink_to("../precious")
    assert "is in the way" in vesper("run", JOB, *OFTEN, status=2).stderr
    Path("out/a.unfinished.h5").unlink()
    os.link("precious", "out/a.unfinished.h5")
    Path("out/a.unfinished.h5.undo").symlink_to("../precious")
    run(JOB, *OFTEN)
    assert Path("precious").read_text() == "precious"
    assert os.listdir("out") == ["a.h5"]

    os.rename("out/a.h5", "out/a.unfinished.h5")
    done = vesper("run", JOB, *CPU, *settings(source__files="out/a.unfinished.h5"), status=2)
    assert "which the job reads" in done.stderr


def test_long_names_that_start_alike_stay_apart():
    names = ["x" * 230 + ending for ending in ("a.csv", "b.csv")]
    prepare("".join(f"[sink s{i}]\ntables = events\nfile = out/{name}\n" for i, name in enumerate(names)), hits=3)
    run(JOB, *OFTEN)
    assert sorted(os.listdir("out")) == names
