"""Batches, order, placement and failures."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support import (
    BACK_ENDS,
    CPU,
    DEVICES,
    MIXED,
    MIXES,
    OPENCL,
    devices_used,
    earlier_output,
    environment,
    needs,
    read_h5,
    run,
    steady,
    vesper,
    wait_for,
)

JOB = """
[job]
plugins = host; faulty
[source]
type = counter
[factory first]
type = add_one
in.in = numbers
out.out = middle
[factory second]
type = add_one
in.in = middle
[sink output]
tables = out
file = out.h5
"""


def alone(kind, table="out", plugins="host; faulty"):
    start = f"[job]\nplugins = {plugins}\n[source]\ntype = counter\n"
    return start + f"[factory f]\ntype = {kind}\n[sink output]\ntables = {table}\nfile = out.h5\n"


def numbers(table="out"):
    return read_h5("out.h5", table)["n"].tolist()


def test_output_is_in_input_order_though_batches_end_out_of_it():
    run(alone("dawdle", "calls"), "--workers", "cpu=4", "--batch", 1)
    assert numbers("calls") == list(range(100))


def test_batches_grow_for_cheap_events_and_stay_small_for_costly_ones():
    cheap = run(JOB.replace("file = out.h5", "type = weighted_sum"), *CPU, under=steady(), source__count=2 * 10**6)
    assert int(cheap["stdout"]) == sum((n + 1) * (n + 2) for n in range(2 * 10**6)) and cheap["batches"] < 2000
    assert run(alone("dawdle", "calls"), *CPU, f__microseconds=20000)["batches"] == 100


def test_growing_an_output_never_calls_a_host_factory_twice():
    run(
        alone("count_calls", "calls"),
        "--workers",
        "cpu=1",
        "--batch",
        5,
        job__in_flight=1,
        source__count=10,
        f__rows=3000,
    )
    assert numbers("calls") == [n for n in range(10) for _ in range(3000)]


@pytest.mark.parametrize(
    "skip, events, expected",
    [(0, 0, []), (3, 4, [3, 4, 5, 6]), (97, 9, [97, 98, 99]), (100, 5, []), (7, 7, list(range(7, 14)))],
)
def test_skip_and_events(skip, events, expected):
    summary = run(JOB, *CPU, "--skip", skip, "--events", events, "--batch", 7)
    assert [n - 2 for n in numbers()] == expected and summary["events"]["read"] == len(expected)


def test_only_what_a_sink_needs_runs():
    assert list(run(JOB, *CPU, output__tables="middle")["factories"]) == ["first"]


def test_chores_leave_the_schedulers_counts_alone():
    """StarPU's dm* policies warn when more tasks end than they were given."""
    options = (*CPU, "--batch", 10_000, "--scheduler", "dmdas")
    summary = run(JOB, *options, source__count=50_000, output__file="out.csv", env={"STARPU_SILENT": "0"})
    assert summary["events"]["written"] == 50_000 and "bogus" not in summary["stderr"]


@pytest.mark.parametrize("scheduler", ["lws", "eager", "dmdas"])
@needs("two opencl")
def test_a_pinned_factory_runs_nowhere_else(scheduler):
    summary = run(
        JOB, *MIXED, "--on", "cpu", "--batch", 1, "--scheduler", scheduler, first__on="opencl1", second__on="opencl0"
    )
    assert [f["tasks"] for f in summary["factories"].values()] == [{"opencl1": 100}, {"opencl0": 100}]
    assert numbers() == list(range(2, 102)) and summary["fallbacks"] == 0


def test_a_preference_that_cannot_be_met_is_counted_and_a_pin_is_refused():
    summary = run(JOB, *CPU, "--on", "cuda", "--batch", 10)
    assert summary["fallbacks"] == 20 and "there is no cuda worker" in summary["stderr"]
    assert (
        'factory "first" can run on none of the job\'s workers:\n  cpu: it must run on cuda'
        in run(JOB, *CPU, first__on="cuda", status=2)["error"]
    )


@needs("opencl")
def test_host_code_is_refused_without_a_cpu_worker():
    assert "opencl0: it is host code" in run(alone("dawdle", "calls"), "--workers", "opencl=1", status=2)["error"]


@needs("opencl")
def test_kernels_can_compile_while_the_job_runs():
    run(
        JOB, *MIXED, job__wait_for_kernels="no", source__count=10**5, env={"VESPER_CACHE": str(Path("cache").resolve())}
    )
    assert numbers() == list(range(2, 10**5 + 2))


@pytest.mark.parametrize("workers", DEVICES)
def test_a_kernel_that_a_device_cannot_compile_runs_elsewhere(workers):
    job = alone("calls_libc", plugins="host; host_only")
    summary = run(job, *workers)
    assert numbers() == [42] * 100 and devices_used(summary) == {"cpu"} and summary["fallbacks"] == summary["batches"]
    assert len(re.findall("doesn't compile for \\w+:", summary["stderr"])) == 1 and (
        "host_only.c:11" in summary["stderr"] or "host_only.c(11)" in summary["stderr"]
    )
    assert "doesn't compile" in run(job, *workers, f__on=workers[-1], status=1)["error"]
    assert "doesn't compile" in vesper("check", "job.ini", *workers, status=1).stderr


@needs("opencl")
def test_a_damaged_kernel_cache_is_compiled_again():
    cache = {"VESPER_CACHE": str(Path("cache").resolve())}
    assert "compiling" in run(JOB, *OPENCL, "-v", env=cache)["stderr"]
    assert "compiling" not in run(JOB, *OPENCL, "-v", env=cache)["stderr"]
    for file in Path("cache/kernels").iterdir():
        file.write_bytes(file.read_bytes()[:-99])
    assert run(JOB, *OPENCL, env=cache)["fallbacks"] == 0 and numbers() == list(range(2, 102))


@pytest.mark.parametrize("workers", DEVICES)
def test_what_a_device_cannot_hold_falls_back_or_fails(workers):
    small = {
        "env": {"STARPU_LIMIT_OPENCL_MEM": "64", "STARPU_LIMIT_CUDA_MEM": "64"},
        "f__rows": 10**7,
        "source__count": 3,
    }
    summary = run(alone("hungry"), *workers, "--batch", 1, **small)
    assert numbers() == [0, 1, 2] and summary["fallbacks"] == 3
    assert "can have 32.0 MiB" in run(alone("hungry"), *workers, f__on=workers[-1], status=1, **small)["error"]


@pytest.mark.parametrize("batch", [1, 30])
@pytest.mark.parametrize("kind, message", [("fail_kernel", "the first bad event"), ("fail_host", "37 is bad")])
@pytest.mark.parametrize("workers", [*BACK_ENDS, *MIXES])
def test_the_first_failure_is_the_one_reported(workers, kind, message, batch):
    old = earlier_output("out.h5")
    job = JOB.replace("type = add_one\nin.in = numbers", f"type = {kind}\nfrom = 37")
    summary = run(job, *workers, "--batch", batch, status=1, source__count=10**9)
    assert summary["error"] == f'run 0, event 37: factory "first": {message}' and summary["status"] == "failed"
    assert summary["events"]["written"] == 37 // batch * batch
    assert sorted(os.listdir()) == ["job.ini", "out.h5"] and Path("out.h5").read_bytes() == old


@pytest.mark.parametrize(
    "kind, status, message",
    [
        ("emits_outside", 1, "within one loop over events"),
        ("bad_size", 2, 'the size of "out"'),
        ("bad_scan", 2, 'must be like "events"'),
        ("never_filled", 2, 'nothing makes "out"'),
    ],
)
def test_an_authors_mistake_is_named(kind, status, message):
    assert message in run(alone(kind), *CPU, "--batch", 9, status=status)["error"]


def test_a_table_too_large_for_a_batch_is_an_error():
    assert "past the limit" in run(alone("hungry"), *CPU, "--batch", 100, f__rows=10**9, status=1)["error"]


def start(*arguments, **options):
    """A shell that runs the tests in the background has them ignore SIGINT."""
    return subprocess.Popen(
        ["env", "--default-signal=INT", "vesper", *map(str, arguments)], env=environment(), text=True, **options
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_job_and_leaves_nothing_under_the_final_name(number):
    Path("job.ini").write_text(alone("dawdle", "calls"))
    with start("run", "job.ini", *CPU, "-P", "source.count=1000000000", "--summary", "summary.json") as job:
        wait_for(lambda: list(Path().glob("out.unfinished.*")))
        job.send_signal(number)
        assert job.wait(60) == 128 + number
    assert not Path("out.h5").exists() and json.loads(Path("summary.json").read_text())["status"] == "stopped"


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_a_slow_pipe_holds_no_event_back_and_workers_sleep(workers):
    Path("job.ini").write_text(JOB.replace("type = counter", "type = csv\nfiles = -").replace("out.h5", "-"))
    with start("run", "job.ini", *workers, "--batch", 1000, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        print("event,n\n1,10\n2,20", file=job.stdin, flush=True)
        assert [job.stdout.readline(), job.stdout.readline()] == ["run,event,n\n", "0,1,12\n"]

        def all_asleep():
            return all(
                stat.read_text().rsplit(")", 1)[1].split()[0] == "S"
                for stat in Path(f"/proc/{job.pid}/task").glob("*/stat")
            )

        # A worker that spins is never seen asleep.
        wait_for(all_asleep)
        job.stdin.close()
        assert job.stdout.read() == "0,2,22\n" and job.wait(60) == 0


@needs("taskset")
def test_workers_keep_to_the_cpu_set():
    one = str(max(os.sched_getaffinity(0)))
    assert " 1 worker," in vesper("devices", under=("taskset", "-c", one)).stdout
    Path("job.ini").write_text(alone("dawdle", "calls"))
    with subprocess.Popen(["taskset", "-c", one, "vesper", "run", "job.ini", "-P", "source.count=1000000000"]) as job:
        wait_for(lambda: list(Path().glob("out.unfinished.*")))
        sets = {frozenset(os.sched_getaffinity(int(thread))) for thread in os.listdir(f"/proc/{job.pid}/task")}
        job.terminate()
    assert sets == {frozenset([int(one)])}
