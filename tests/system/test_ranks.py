"""Jobs under mpirun, against the same jobs in one process."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
import tpx3
from support import (
    CPU,
    DATA,
    ROOT,
    TIMEPIX_JOB,
    environment,
    needs,
    read_csv,
    read_h5,
    run,
    sanitizer_option,
    settings,
    vesper,
)
from traces import Paje, convert, perfetto
from whole_jobs import (
    DIVISIBLE,
    EVENTS,
    FAILURES,
    FOLDS,
    JOB,
    PASSES,
    PLAIN,
    STATE_AND_FAILURES,
    check_same,
    clear,
    outcome,
    prepare,
    prepare_csv,
    prepare_timepix,
    with_killer,
)

pytestmark = needs("mpi")

ALIGN = ROOT / "examples" / "telescope" / "align.ini"
LAUNCH = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}
ONE = ("--workers", "cpu=1")


def mpirun(ranks, *arguments, variables=None):
    """`variables` has those of some ranks, by their numbers."""
    command = ["mpirun", "--oversubscribe", "--mca", "btl", "self,vader"]
    for rank in range(ranks):
        own = [part for pair in (variables or {}).get(rank, {}).items() for part in ("-x", "=".join(pair))]
        command += [*[":"][:rank], "-n", "1", *own, "vesper", "run", *map(str, arguments)]
    return command


def on_ranks(ranks, *arguments, job=JOB, status=0, variables=None, **keys):
    Path("summary.json").unlink(missing_ok=True)
    command = mpirun(ranks, job, "--summary", "summary.json", *arguments, *settings(**keys), variables=variables)
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=120,
        env=environment(LAUNCH),
        check=False,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == status, done.stderr
    summary = json.loads(Path("summary.json").read_text()) if Path("summary.json").exists() else {}
    return {**summary, "stdout": done.stdout, "stderr": done.stderr}


def alone(*arguments, **keys):
    expected = outcome(run(JOB, *CPU, *arguments, **keys))
    clear()
    return expected


def all_at_work(ranks, **more):
    """Variables with which each rank gets some events, however late it starts."""
    return {rank: {"MEET": str(ranks), **more} for rank in range(ranks)}


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("name", DIVISIBLE)
def test_ranks_give_the_output_of_one_process(name, ranks):
    DIVISIBLE[name]()
    expected = alone()
    summary = on_ranks(ranks, *ONE)
    check_same(summary, expected)
    assert [one["rank"] for one in summary["ranks"]] == list(range(ranks)) and summary["host"]["workers"] == ranks
    assert sum(one["events"] for one in summary["ranks"]) == summary["events"]["read"]
    assert sum(one["pieces"] for one in summary["ranks"]) > ranks
    assert summary["stderr"].count(f" on {ranks} ranks") == 1


def test_one_rank_is_one_process_with_all_cores():
    prepare(FOLDS)
    workers = run(JOB)["host"]["workers"]
    expected = alone()
    summary = on_ranks(1)
    check_same(summary, expected)
    assert summary["host"]["workers"] == workers


@pytest.mark.parametrize(
    "options", [("--events", 2), ("--events", 0), ("--skip", 1195), ("--skip", 150, "--events", 777)]
)
def test_skip_and_events_count_over_all_ranks_even_if_some_get_none(options):
    prepare(FOLDS)
    expected = alone(*options)
    check_same(on_ranks(3, *ONE, *options), expected)


def test_a_cache_that_is_too_small_on_one_rank_changes_nothing():
    prepare(PASSES)
    expected = alone()[1]
    command = mpirun(1, JOB, *ONE, "--summary", "summary.json") + [
        ":",
        "-n",
        "1",
        "vesper",
        "run",
        JOB,
        *ONE,
        "-P",
        "job.pass_cache=1",
    ]
    subprocess.run(command, env=environment(LAUNCH), check=True, timeout=120)
    assert outcome(json.loads(Path("summary.json").read_text()))[1] == expected


def test_damage_is_counted_once():
    prepare_timepix()
    content = bytearray(Path("simulated.tpx3").read_bytes())
    for place in range(1, 6):
        start = content.index(b"TPX3", place * len(content) // 6)
        content[start] = 0
    Path("simulated.tpx3").write_bytes(content)
    expected = alone(job__on_error="skip")
    assert expected[1]["damage"]["count"] == 5
    check_same(on_ranks(3, *ONE, job__on_error="skip"), expected)


@needs("data")
def test_the_beam_file_gives_the_reference():
    real = DATA / "timepix"
    on_ranks(
        2,
        job=TIMEPIX_JOB,
        source__files=real / "neutron-beam.tpx3",
        timewalk__file=real / "timewalk.csv",
        output__file="out.h5",
    )
    tpx3.assert_same(read_h5("out.h5", "clusters"), read_csv(real / "neutron-beam.clusters.csv.gz"))


def stored_alignment():
    return re.sub(r"\S+T\S+Z", "", vesper("conditions", "show", "a.db", "alignment", "--at", 0).stdout)


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs("data"))], ids=["simulated", "real"])
def test_the_telescope_aligns_as_in_one_process(real):
    keys = {
        "output__file": "out/tracks.h5",
        "plot__file": "out/plot.png",
        "noisy_pixels__file": "out/noisy.csv",
        "save__store": "a.db",
    }
    if real:
        keys["source__files"] = ";".join(str(DATA / "telescope" / f"plane{plane}.csv") for plane in range(4))
    Path("out").mkdir()
    expected = outcome(run(ALIGN, *CPU, **keys))
    stored = stored_alignment()
    Path("a.db").unlink()
    clear()
    check_same(on_ranks(3, *ONE, job=ALIGN, **keys), expected)
    assert stored_alignment() == stored and expected[1]["passes"] > 3


@pytest.mark.parametrize("options", [(), ("--events", EVENTS)], ids=["bytes", "events"])
def test_a_slow_rank_takes_less_and_each_payload_is_loaded_once(options):
    prepare()
    expected = alone(*options)
    variables = all_at_work(3)
    variables[1]["LAG"] = str(EVENTS * 3 // 4)
    summary = on_ranks(3, *ONE, *options, variables=variables)
    check_same(summary, expected)
    assert 0 < summary["ranks"][1]["events"] < EVENTS / 3
    assert summary["conditions"]["offset"]["loads"] == 3 and sum(one["handles"] for one in summary["ranks"]) >= 3


def test_no_event_data_travel_as_messages():
    prepare(width=200)
    summary = on_ranks(3, *ONE)
    sent = sum(one["message_bytes"] + one["handle_bytes"] for one in summary["ranks"])
    assert 200 * sent < Path("out/all.h5").stat().st_size


def cores_of(text):
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return {core for ends in ranges for core in range(ends[0], ends[-1] + 1)}


def test_ranks_divide_the_cores():
    prepare()
    workers = run(JOB)["host"]["workers"]
    if workers < 2:
        pytest.skip("there is one core")
    summary = on_ranks(2)
    first, second = (cores_of(one["cores"]) for one in summary["ranks"])
    assert not first & second and first | second == os.sched_getaffinity(0) and summary["host"]["workers"] == workers


@needs("two opencl")
def test_ranks_divide_the_devices():
    prepare()
    expected = alone()
    summary = on_ranks(2, "--on", "opencl", variables=all_at_work(2))
    check_same(summary, expected)
    assert [one["devices"] for one in summary["ranks"]] == [{"opencl0": 0}, {"opencl0": 1}]
    assert list(summary["factories"]["shift"]["tasks"]) == ["opencl0"]


def test_a_failure_on_any_rank_ends_the_job_with_that_cause():
    prepare()
    for event in (0, 20):
        Path("begun").unlink(missing_ok=True)
        variables = all_at_work(3, NAP_US="100000", FAIL_AT=str(event))
        summary = on_ranks(3, *ONE, status=1, variables=variables)
        assert Path("begun").stat().st_size < EVENTS * 3 // 4, "the others have gone on for most of a minute"
        assert summary["stderr"].count("vesper: ") == 1 and summary["status"] == "failed"
        assert f'event {event}: factory "mishap": it was told to fail.' in summary["error"]
        assert list(Path("out").iterdir()) == []


def test_tolerated_failures_count_over_all_ranks():
    prepare(FAILURES)
    failed = alone()[1]["events"]["failed"]
    on_ranks(3, *ONE, pick__on_error=failed)
    clear()
    assert "on_error allows" in on_ranks(3, *ONE, status=1, pick__on_error=failed - 1)["error"]
    assert not Path("out/large.h5").exists()


def test_a_mistake_in_a_divided_file_names_its_true_line():
    prepare_csv()
    lines = Path("in0.csv").read_text().split("\n")
    wrong = next(i for i in range(len(lines) - 500, len(lines)) if lines[i])
    lines[wrong] += "x"
    Path("in0.csv").write_text("\n".join(lines))
    assert f"in0.csv:{wrong + 1}:" in on_ranks(2, *ONE, status=1)["error"]


@pytest.mark.parametrize(
    "job, options, words",
    [
        (STATE_AND_FAILURES, (), 'factory "remember" must see every event in order'),
        (PLAIN, ("-P", "source.files=-", "-P", "source.type=csv"), "standard input can be read only once"),
        (PLAIN, ("--only", "7:3"), "it is for one process"),
        (PLAIN, ("-P", "shift.colour=red"), "colour"),
    ],
)
def test_what_ranks_cannot_do_is_refused_once(job, options, words):
    prepare(job)
    summary = on_ranks(3, *ONE, *options, status=2)
    assert words in summary["error"] and summary["stderr"].count("vesper: ") == 1


@pytest.mark.parametrize(
    "own, words",
    [("--seed=5", "rank 1: the key job.seed isn't as on rank 0"), ("--param=source.files=none.h5", "rank 1: ")],
)
def test_a_rank_with_another_job_fails_all(own, words):
    prepare()
    command = [*mpirun(1, JOB, *ONE), ":", "-n", "1", "vesper", "run", JOB, *ONE, own]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(LAUNCH), check=False, timeout=120)
    assert done.returncode == 2 and words in done.stderr and list(Path("out").iterdir()) == []


def test_processes_can_stay_apart():
    prepare()
    own = [settings(all__file=f"{name}.h5", shifted_text__file=f"{name}.csv") for name in "ab"]
    command = [
        *mpirun(1, JOB, *ONE, "--no-mpi", *own[0]),
        ":",
        "-n",
        "1",
        "vesper",
        "run",
        JOB,
        *ONE,
        "--no-mpi",
        *own[1],
    ]
    subprocess.run(command, env=environment(LAUNCH), check=True, timeout=120)
    assert (
        Path("a.csv").read_bytes() == Path("b.csv").read_bytes() and len(read_h5("b.h5", "events")["event"]) == EVENTS
    )


OFTEN = (*ONE, "-P", "job.checkpoint_seconds=1e-6")


def kill_rank(ranks, victim, at, *options):
    variables = {victim: with_killer(KILL_AT=at)}
    on_ranks(ranks, *OFTEN, *options, status=128 + signal.SIGKILL, variables=variables)


@pytest.mark.parametrize(
    "name, later, at",
    [
        ("conditions", 2, "3:0:rename pass1"),
        ("filters-and-folds", 1, "3:0:rename pass1"),
        ("failures", 2, "3:0:rename pass1"),
        ("timepix", 2, "3:0:rename pass1"),
        ("csv-files", 1, "2:0:rename pass1"),
        ("passes", 2, "2:0:rename pass2"),
        ("passes", 1, "2:0:rename pass3"),
    ],
)
def test_after_a_rank_is_killed_another_number_of_them_resumes(name, later, at):
    DIVISIBLE[name]()
    expected = alone()
    # A rank may get no range of so short a job, but not every time.
    for victim in (1, 0, 2, 0, 1, 0):
        command = mpirun(3, JOB, *OFTEN, variables={victim: with_killer(KILL_AT=at)})
        if subprocess.run(command, env=environment(LAUNCH), capture_output=True, check=False, timeout=120).returncode:
            break
        clear()
    assert not any(path.name in expected[0] for path in Path("out").iterdir())
    summary = on_ranks(later, *OFTEN, "--resume")
    check_same(summary, expected)
    assert summary["checkpoints"]["resumed_at"] > 0


def test_a_job_that_is_killed_again_and_while_it_writes_its_output_loses_nothing():
    prepare()
    expected = alone()
    for ranks, event in ((2, 300), (3, 700)):
        variables = {rank: {"CRASH_AT": str(event)} for rank in range(ranks)}
        on_ranks(ranks, *OFTEN, "--resume", status=128 + signal.SIGSEGV, variables=variables)
    kill_rank(2, 0, "1:0:rename all.unfinished.h5;", "--resume")
    summary = on_ranks(2, *OFTEN, "--resume")
    check_same(summary, expected)
    assert summary["checkpoints"]["resumed_at"] == EVENTS


def test_damaged_work_of_ranks_is_refused_and_a_fresh_start_clears_it():
    prepare()
    expected = alone()
    kill_rank(2, 0, "1:0:rename all.unfinished.h5;")
    shutil.copytree("out", "killed")
    for pattern in ("*.share", "*.events", "*.rows"):
        path = max(Path("out/all.h5.ranks").glob(pattern), key=lambda one: one.stat().st_size)
        content = bytearray(path.read_bytes())
        content[-20] ^= 1
        path.write_bytes(content)
        assert f"{path.name} is " in run(JOB, *CPU, "--resume", status=1)["error"]
        shutil.copy(Path("killed/all.h5.ranks") / path.name, path)
    check_same(run(JOB, *CPU), expected)


ONLY_HDF5 = PLAIN.partition("[sink shifted_text]")[0]


def test_each_rank_writes_its_own_rows_of_an_hdf5_file_once():
    prepare(ONLY_HDF5, width=100)
    expected = alone()
    preload = {"LD_PRELOAD": shutil.which("disk_log.preload"), **sanitizer_option("verify_asan_link_order=0")}
    variables = {
        rank: {**own, "DISK_LOG": f"calls{rank}"} for rank, own in all_at_work(2, NAP_US="500", **preload).items()
    }
    summary = on_ranks(2, *ONE, variables=variables)
    check_same(summary, expected)
    size, shares = Path("out/all.h5").stat().st_size, []
    for rank, its in enumerate(summary["ranks"]):
        calls = [line.split() for line in Path(f"calls{rank}").read_text().splitlines()]
        own = [call for call in calls if call[3].endswith("all.unfinished.h5") and call[0] in ("write", "sync")]
        shares.append(sum(int(call[2]) for call in own) / size)
        assert own[-1][0] == "sync" and abs(shares[-1] - its["events"] / EVENTS) < 0.12
    assert sum(shares) < 1.05


def test_rows_of_later_files_wait_for_those_of_earlier_ones():
    prepare(ONLY_HDF5.replace("mishap\n", "mishap\n[sink ids]\ntables = events; hits\nfile = out/ids.h5\n"), width=9)
    keys = {"source__files": "in.h5;in.h5;in.h5", "source__repeat": "true"}
    expected = alone(**keys)
    check_same(on_ranks(3, *OFTEN, **keys), expected)


@pytest.mark.parametrize(
    "victim, at, later", [(1, "25:0:write", 3), (0, "40:0:write", 1), (0, "2:0:unlink pass.checkpoint;", 2)]
)
def test_a_kill_while_the_hdf5_file_is_filled_loses_nothing(victim, at, later):
    """The last is after the file has its final name."""
    prepare(ONLY_HDF5, width=100)
    expected = alone()
    variables = all_at_work(2, NAP_US="500")
    variables[1 - victim]["LAG"] = str(EVENTS // 3)
    variables[victim] |= with_killer(KILL_AT=at)
    on_ranks(2, *OFTEN, status=128 + signal.SIGKILL, variables=variables)
    assert Path("out/all.h5").exists() == ("unlink" in at)
    summary = on_ranks(later, *OFTEN, "--resume")
    check_same(summary, expected)
    assert summary["checkpoints"]["resumed_at"] > 0


def test_a_filled_file_that_has_changed_or_is_gone_is_refused():
    prepare(ONLY_HDF5)
    run(JOB, *CPU)
    older, path = Path("out/all.h5").read_bytes(), Path("out/all.unfinished.h5")
    kill_rank(2, 0, "1:0:rename all.unfinished.h5;")
    content = bytearray(path.read_bytes())
    content[(1 << 16) + 5] ^= 1
    path.write_bytes(content)
    assert "all.unfinished.h5 has been changed" in run(JOB, *CPU, "--resume", status=2)["error"]
    assert path.read_bytes() == content
    path.unlink()
    assert "the output so far, is gone" in run(JOB, *CPU, "--resume", status=2)["error"]
    assert Path("out/all.h5").read_bytes() == older


def ticks_of(process):
    return sum(map(int, Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]))


def test_waiting_ranks_sleep_and_a_signal_to_one_stops_all():
    prepare()
    expected = alone()
    variables = all_at_work(3, HOLD_AT="30", NAP_US="20000")
    with subprocess.Popen(
        mpirun(3, JOB, *ONE, variables=variables), env=environment(LAUNCH), stderr=subprocess.PIPE, text=True
    ) as launcher:
        while not Path("held").exists():
            assert launcher.poll() is None
            time.sleep(0.01)
        ranks = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
        os.kill(int(ranks[1]), signal.SIGTERM)
        time.sleep(1)
        before = [ticks_of(rank) for rank in ranks]
        time.sleep(1)
        used = [ticks_of(rank) - ticks for rank, ticks in zip(ranks, before)]
        Path("held").unlink()
        words = launcher.communicate(timeout=60)[1]
    assert len(used) == 3 and max(used) < 0.2 * os.sysconf("SC_CLK_TCK")
    assert launcher.returncode == 128 + signal.SIGTERM and words.count("the job was interrupted. --resume") == 1
    summary = on_ranks(2, *ONE, "--resume")
    check_same(summary, expected)
    assert summary["checkpoints"]["resumed_at"] > 30


def test_one_trace_has_every_rank():
    prepare()
    summary = on_ranks(3, *ONE, "--trace", "trace", variables=all_at_work(3))
    figures = convert()
    tasks = perfetto("X", "task")
    assert figures["ranks"] == 3 and figures["events"] == EVENTS
    assert {one["track"] for one in tasks} == {f"rank {rank}: cpu0" for rank in range(3)}
    assert Counter(one["name"] for one in tasks) == {
        name: one["tasks"]["cpu"] for name, one in {**summary["factories"], **summary["inserted"]}.items()
    }
    paje = Paje()
    assert (
        sum(count for (name, _), count in paje.by_factory().items() if name == "shift")
        == summary["factories"]["shift"]["tasks"]["cpu"]
    )
    assert len({on for _, on, _ in paje.tasks}) == 3
