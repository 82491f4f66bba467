"""Hangs, crashes, signals and idling."""

import contextlib
import json
import platform
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import BACK_ENDS, CPU, OPENCL, environment, needs, read_csv, run, settings, steady, vesper, wait_for
from test_faults import injected

JOB = """
[job]
plugins = host; faulty; unruly
batch = 10
[source]
type = counter
[factory f]
type = unruly
[sink output]
tables = out
file = out.csv
"""
ON_DEVICE = JOB.replace("type = unruly", "type = add_one\nin.in = numbers")
WITH_SINK = JOB.replace("type = unruly", "type = unruly\nat = 1000").replace("file = out.csv", "type = unruly")
WITH_SOURCE = JOB.replace("type = counter", "type = unruly")
FROM_PIPE = ON_DEVICE.replace("type = counter", "type = csv\nfiles = -").replace("out.csv", "-")
AT_25 = 'factory "f" on cpu, run 0, event 25'
FAILING = {"job__overdue_seconds": 0.5, "job__on_overdue": "fail"}
ON_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="a division by zero doesn't trap here")


@pytest.fixture(autouse=True)
def without_core_files():
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_CORE, before)


@contextlib.contextmanager
def started(*command):
    """A shell that runs the tests in the background has them ignore SIGINT."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["env", "--default-signal=INT", *command], env=environment(), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def running(job, *arguments, under=(), **keys):
    Path("job.ini").write_text(job)
    return started(*under, "vesper", "run", "job.ini", "--summary", "summary.json", *arguments, *settings(**keys))


def line_with(stream, words):
    seen = []
    for line in stream:
        if words in line:
            return line
        seen.append(line)
    pytest.fail(f"no line has {words!r}:\n{''.join(seen)}")


@contextlib.contextmanager
def hanging(*arguments, job=JOB, **keys):
    """A job that has got stuck."""
    with running(job, *arguments, **keys) as process:
        wait_for(lambda: Path("hanging").exists() or process.poll() is not None)
        yield process


def await_warning(job):
    assert line_with(job.stderr, "warning") == f"vesper: warning: {AT_25}: overdue after 0.5 s (job.overdue_seconds).\n"


def check_whole_output():
    assert read_csv("out.csv")["n"].tolist() == list(range(100))


def test_by_default_an_overdue_task_is_named_once_and_may_still_end():
    with hanging(*CPU, under=steady(), job__overdue_seconds=0.5) as job:
        await_warning(job)
        time.sleep(1)
        Path("go").touch()
        assert job.wait(60) == 0 and AT_25 not in job.stderr.read()
    check_whole_output()


@pytest.mark.parametrize(
    ("job", "keys", "stuck"),
    [
        (JOB, {}, AT_25),
        (JOB, {"f__type": "forgetful"}, 'the deferred work of factory "f", run 0, event 20 and 9 more'),
        (JOB, {"f__type": "ends_badly"}, 'a call of factory "f"'),
        (WITH_SINK, {}, 'sink "output", run 0, event 0 and 9 more'),
        (WITH_SINK, {"output__type": "closes_badly"}, 'sink "output"'),
        (WITH_SINK, {"output__type": "commits_badly"}, 'sink "output"'),
    ],
    ids=["task", "deferred", "call", "sink", "close", "commit"],
)
def test_overdue_work_can_fail_the_job(job, keys, stuck):
    summary = run(job, *CPU, under=steady(), **FAILING, **keys, status=1)
    assert summary["status"] == "failed" and summary["error"].startswith(f"{stuck}: overdue after 0.5 s")
    assert summary["stderr"].endswith(f"vesper: {summary['error']}\n") and not Path("out.csv").exists()


def test_a_job_that_was_given_up_can_be_resumed():
    summary = run(JOB, *CPU, under=steady(), **FAILING, job__checkpoint_seconds=1e-6, status=1)
    assert summary["events"]["written"] == 20
    Path("go").touch()
    assert "no checkpoint" not in run(JOB, *CPU, "--resume")["stderr"]
    check_whole_output()


def test_a_failed_job_keeps_its_first_cause_and_ends_despite_a_stuck_task():
    summary = run(JOB, *CPU, under=steady(), f__bad=5, job__overdue_seconds=0.5, status=1)
    assert summary["error"] == 'run 0, event 5: factory "f": the first cause.' and AT_25 in summary["stderr"]


def test_an_interrupted_job_ends_despite_a_stuck_task():
    with hanging(*CPU, under=steady(), job__overdue_seconds=0.5) as job:
        await_warning(job)
        job.terminate()
        assert job.wait(60) == 1
    assert json.loads(Path("summary.json").read_text())["error"].endswith(f"gave up waiting for {AT_25}.")


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_commit_that_hangs_is_named_and_may_still_end_or_be_given_up(is_stopped):
    with running(WITH_SINK, *CPU, under=steady(), output__type="commits_badly", job__overdue_seconds=0.5) as job:
        line_with(job.stderr, 'warning: sink "output": overdue after 0.5 s')
        if is_stopped:
            job.terminate()
        else:
            Path("go").touch()
        assert job.wait(60) == is_stopped
    error = json.loads(Path("summary.json").read_text()).get("error")
    assert error == ('the job was stopped, and gave up waiting for sink "output".' if is_stopped else None)


def test_a_source_may_wait_until_the_job_is_stopped():
    with hanging(*CPU, job=WITH_SOURCE, under=steady(), job__overdue_seconds=0.1, job__on_overdue="fail") as job:
        time.sleep(1)
        job.terminate()
        assert job.wait(60) == 1 and job.stderr.read().endswith("gave up waiting for the source.\n")


def test_a_batch_that_waits_for_a_pipe_is_not_overdue():
    with running(FROM_PIPE, *CPU, under=steady(), job__overdue_seconds=0.1, job__on_overdue="fail") as job:
        print("event,n\n1,10\n2,20", file=job.stdin, flush=True)
        line_with(job.stdout, "0,1,11")
        time.sleep(0.5)
        job.stdin.close()
        assert job.wait(60) == 0


def test_time_spent_suspended_is_not_overdue():
    with hanging(*CPU, under=steady(), job__overdue_seconds=600, job__on_overdue="fail") as job:
        job.send_signal(signal.SIGSTOP)
        job.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        Path("go").touch()
        assert job.wait(60) == 0


@pytest.mark.parametrize("setting", ["job.on_overdue=panic", "job.overdue_seconds=-1", "job.overdue_seconds=nan"])
def test_wrong_settings_are_refused(setting):
    assert setting.split("=")[0] in run(JOB, *CPU, "-P", setting, f__at=1000, status=2)["error"]


def test_a_program_learns_that_its_run_was_given_up():
    text = JOB.replace("[source]\ntype = counter", "workers = cpu=2\noverdue_seconds = 0.5\non_overdue = fail")
    with started(*steady(), "vesper-watch-test", text, "30") as program:
        said = program.communicate(timeout=60)[0].splitlines()
    assert said[1].startswith(f"finished: {AT_25}: overdue") and said[2:] == ["event: 0", "abandoned: 1", "stopped: 0"]


def with_fault(wish, **keys):
    # The first start measures the bus, with calls of its own.
    if not Path("cache").exists():
        vesper("devices", *OPENCL[:2], under=steady())
    env = {"INJECT": wish, "INJECT_LOG": "log"}
    return run(ON_DEVICE, *OPENCL, under=steady("inject.preload"), env=env, **keys)


@needs("opencl")
def test_a_first_launch_has_time_to_compile_and_a_later_one_has_not():
    with_fault("slow_launch 1 1", **FAILING)
    last = Path("log").read_text().count("slow_launch")
    error = with_fault(f"slow_launch {last} {last}", **FAILING, status=1)["error"]
    assert re.match(r'factory "f" on opencl0, run 0, event \d+ and 9 more: overdue', error)


@needs("opencl")
def test_a_copy_that_starpu_polls_for_ever_fails_the_job():
    error = with_fault("stuck_copy 9 9", job__overdue_seconds=0.1, status=1)["error"]
    assert re.match(r"a copy between devices.*, run 0, event \d+ and 9 more: no answer", error)


@needs("opencl")
def test_a_fault_that_starpu_polls_for_ever_fails_the_job():
    """The worker never sleeps then, so a steady clock would stand still."""
    under = injected("fault_in_status 5 5", "log")
    summary = run(ON_DEVICE, *OPENCL, job__overdue_seconds=0.3, under=under, status=1)
    assert re.match(r'factory "f" on opencl0, run 0, event \d+ and 9 more: no answer', summary["error"])


@needs("opencl")
def test_a_fault_that_aborts_starpu_names_what_was_on_the_device():
    Path("job.ini").write_text(ON_DEVICE)
    done = vesper("run", "job.ini", *OPENCL, under=injected("fault_in_call 5 5", "log"), status=-signal.SIGABRT)
    assert "vesper: the worker of opencl0: crashed with an abort" in done.stderr
    assert re.search(r'In flight:\n(  .*\n)*  factory "f" on opencl0, run 0, event \d+ and 9 more', done.stderr)


def crash(job, *arguments, by, **keys):
    """Returns what the command said."""
    Path("job.ini").write_text(job)
    done = vesper("run", "job.ini", *arguments, *settings(**keys), status=None)
    assert done.returncode == -by or (done.returncode and "ERROR: AddressSanitizer" in done.stderr), done.stderr
    assert f"({by.name}).\nIn flight:\n" in done.stderr and not Path("out.csv").exists()
    return done.stderr


@pytest.mark.parametrize(
    "way",
    [
        pytest.param(CPU, id="cpu"),
        pytest.param((*CPU, "--checked"), id="checked"),
        pytest.param(OPENCL, id="beside-opencl", marks=needs("opencl")),
    ],
)
@pytest.mark.parametrize(
    ("how", "by"),
    [
        ("address", signal.SIGSEGV),
        ("stack", signal.SIGSEGV),
        ("bus", signal.SIGBUS),
        pytest.param("division", signal.SIGFPE, marks=ON_X86),
        ("instruction", signal.SIGILL),
        ("abort", signal.SIGABRT),
    ],
)
def test_a_crash_names_the_factory_and_the_event(how, by, way):
    assert f"vesper: {AT_25}: crashed with" in crash(JOB, *way, by=by, f__how=how)


@pytest.mark.parametrize(
    ("job", "keys", "place"),
    [
        (WITH_SOURCE, {"source__how": "stack"}, "the source"),
        (WITH_SINK, {"output__how": "stack"}, 'sink "output", run 0, event 0 and 9 more'),
        (JOB, {"f__type": "ends_badly", "f__how": "address"}, 'a call of factory "f"'),
        (JOB, {"f__type": "wild", "f__reach": 2**50}, 'factory "f" on cpu, run 0, event 20 and 9 more'),
    ],
    ids=["source", "sink", "call", "kernel"],
)
def test_a_crash_elsewhere_names_its_place(job, keys, place):
    assert f"vesper: {place}: crashed with" in crash(job, *CPU, by=signal.SIGSEGV, **keys)


@needs("opencl")
def test_a_kernel_on_the_drivers_threads_may_divide_by_zero_and_is_listed_if_it_crashes():
    if "the CPU again" not in vesper("devices", *OPENCL[:2]).stdout:
        pytest.skip("the OpenCL device isn't the CPU")
    said = crash(JOB, *OPENCL, by=signal.SIGSEGV, f__type="wild", f__reach=2**50)
    assert '  factory "f" on opencl0, run 0, event 20 and 9 more, for ' in said
    run(JOB, *OPENCL, f__type="wild", f__by=0)


@pytest.mark.parametrize("way", BACK_ENDS)
def test_sigusr1_tells_what_is_in_flight(way):
    with hanging(*way) as job:
        for _ in range(2):
            job.send_signal(signal.SIGUSR1)
            line_with(job.stderr, "vesper: In flight:")
            assert re.fullmatch(rf"  {AT_25}, for \d+\.\d s\n", line_with(job.stderr, AT_25))
        Path("go").touch()
        assert job.wait(60) == 0
    check_whole_output()


@pytest.mark.parametrize(("first", "second"), [(signal.SIGINT, signal.SIGTERM), (signal.SIGTERM, signal.SIGTERM)])
def test_a_second_signal_stops_at_once(first, second):
    with hanging(*CPU) as job:
        job.send_signal(first)
        line_with(job.stderr, "A second signal stops at once")
        time.sleep(0.05)
        job.send_signal(second)
        assert job.wait(60) == -second


@pytest.mark.parametrize("way", BACK_ENDS)
def test_a_signal_that_the_caller_ignores_stays_ignored(way):
    with hanging(*way, under=("env", "--ignore-signal=HUP")) as job:
        job.send_signal(signal.SIGHUP)
        time.sleep(0.2)
        Path("go").touch()
        assert job.wait(60) == 0 and "second signal" not in job.stderr.read()


def test_only_replays_one_event():
    assert run(JOB, *CPU, "--only", "0:31")["events"]["written"] == 1
    assert read_csv("out.csv")["n"].tolist() == [31]


def test_a_failed_job_says_what_it_had_done():
    said = run(JOB, *CPU, f__type="fail_host", f__from=42, status=1)["stderr"]
    assert said.startswith("40 events in") and said.endswith("42 is bad\n")


def share_of_a_core(process):
    """Over a second, once it has settled. Other processes can only make it less."""

    def seconds_used():
        return time.clock_gettime(~process.pid << 3 | 2)  # What clock_getcpuclockid() gives.

    for _ in range(8):
        used, began = seconds_used(), time.monotonic()
        time.sleep(1)
        share = (seconds_used() - used) / (time.monotonic() - began)
        if share < 0.05:
            break
    assert process.poll() is None
    return share


@pytest.mark.parametrize("way", BACK_ENDS)
def test_a_job_that_waits_for_a_pipe_is_idle(way):
    with running(FROM_PIPE, *way) as job:
        # The second event stays open, and with it a batch.
        print("event,n\n1,10\n2,20", file=job.stdin, flush=True)
        line_with(job.stdout, "0,1,11")
        assert share_of_a_core(job) < 0.05
        job.stdin.close()
        assert job.wait(60) == 0


@pytest.mark.parametrize("way", BACK_ENDS)
def test_a_job_that_waits_for_pushed_events_is_idle(way):
    keys = "".join(f"{key[2:]} = {value}\n" for key, value in zip(way[::2], way[1::2]))
    with started(
        "vesper-watch-test", ON_DEVICE.replace("[source]\ntype = counter", keys).replace("out.csv", "-"), "3"
    ) as program:
        line_with(program.stdout, "0,2,3")
        assert share_of_a_core(program) < 0.05
        program.stdin.close()
        assert program.stdout.read().endswith("finished: well\nevent: 1\nabandoned: 0\nstopped: 1\n")
