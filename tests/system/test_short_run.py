"""The bundle's short run: a step that hangs, crashes or fails costs that step, and says where it was."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, environment, needs, sanitizer_option, wait_for

JOB = """
[job]
plugins = host; faulty; unruly
workers = cpu=2
[source]
type = counter
[factory f]
type = unruly
[sink output]
tables = out
file = out.csv
"""
DRIVER = """
import json, sys, time
from pathlib import Path

real, hung_at, (budgets, slowness) = time.monotonic, None, json.loads(sys.argv[1])

# It stands still until a step hangs. It then jumps to where the second step's time is up, and goes on.
def clock():
    global hung_at
    hung_at = hung_at or (Path("hanging").exists() and real())
    return hung_at and sum(list(budgets.values())[:2]) - CLOSING_SECONDS + (real() - hung_at) / slowness

time.monotonic = clock
from short_run import Report, run_steps
from supervisor import CLOSING_SECONDS
sys.exit(run_steps(["sh", "-c", 'exec sh "./$0" "$@"'], budgets, Report(Path("report"))))
"""
GPU = "cpu      processor, 1.0 GiB, 2 workers\ncuda0    NVIDIA H100, 80.0 GiB, sm_90\n"


def variables(extra=None):
    """Of a machine that has no stand-in, whatever this one has."""
    own = {"PYTHONPATH": str(ROOT / "bench"), "LD_PRELOAD": "", **sanitizer_option("verify_asan_link_order=0")}
    return environment({**own, **(extra or {})})


def short_run(steps, status, devices=GPU, slowness=100):
    """Each step is a shell script. Returns the outcomes, and the report's text."""
    Path("machine.json").write_text(json.dumps({"devices": devices, "cores": 2}))
    Path("job.ini").write_text(JOB)
    steps = {"machine": 'cp machine.json "$2"', **steps}
    for name, script in steps.items():
        Path(name).write_text(f"ulimit -c 0\n{script}\n")
    budgets = json.dumps([dict.fromkeys(steps, 120), slowness])
    command = [sys.executable, "-c", DRIVER, budgets]
    done = subprocess.run(command, env=variables(), capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == status and done.stdout == Path("report/report.txt").read_text(), done.stdout + done.stderr
    found = json.loads(Path("report/report.json").read_text())["steps"][1:]
    return {step["name"]: step["outcome"] for step in found}, done.stdout


def backtraces():
    return Path("report/backtraces.txt").read_text()


def is_alive(file):
    return Path(f"/proc/{Path(file).read_text().strip()}/cwd").exists()


@needs("addr2line")
def test_a_hang_costs_its_step_and_leaves_a_backtrace_of_every_thread():
    hanging = "echo before; vesper run job.ini -P f.how=hang & echo $! >pid; wait"
    outcomes, text = short_run({"hangs": hanging, "next": "cp report/report.txt seen"}, 1)
    assert outcomes == {"hangs": "OUT OF TIME; see backtraces.txt", "next": "passed"}
    wait_for(lambda: not is_alive("pid"))
    assert "before" in Path("seen").read_text() and 'factory "f" on cpu, run 0, event 25' in text
    assert re.search(r"\(CPU \d\): stopped here\n(    .*\n)*    \w*(misbehave|unruly)\w* .*\(unruly\.so", backtraces())
    assert re.search(r"\(vesper\): stopped here\n(    .*\n)*    g_cond_wait_until ", backtraces())


@needs("addr2line")
@pytest.mark.parametrize("how, number", [("address", 11), ("abort", 6), ("stack", 11)])
def test_a_crash_costs_its_step_and_leaves_a_backtrace(how, number):
    steps = {"crashes": f"exec vesper run job.ini -P f.how={how}", "next": "true"}
    assert short_run(steps, 1)[0] == {"crashes": "CRASHED; see backtraces.txt", "next": "passed"}
    assert re.search(rf"\(CPU \d\): crashed with signal {number}\n(    .*\n)*    [^?].*\(unruly\.so", backtraces())


def test_a_process_that_answers_no_signal_or_leaves_its_family_is_ended_too():
    deaf = "(setsid env LD_PRELOAD= sleep 999 & echo $! >pid); trap '' INT TERM; "
    deaf += "until grep -q '(sleep) S' /proc/$(cat pid)/stat; do sleep 0.01; done; : >hanging; sleep 999"
    outcomes, _ = short_run({"deaf": deaf, "next": "sleep 999 & echo $! >left"}, 1, slowness=0.25)
    assert outcomes == {"deaf": "OUT OF TIME; see backtraces.txt", "next": "passed"}
    assert re.search(rf"sleep, process {Path('pid').read_text().strip()}, .*: no answer; S \(sleeping\)", backtraces())
    wait_for(lambda: not is_alive("pid") and not is_alive("left"))


def test_the_report_stays_small_and_keeps_the_last_words():
    outcomes, text = short_run({"floods": "seq 3000000; exit 5", "lacks": "echo why; exit 77"}, 1)
    assert outcomes == {"floods": "FAILED", "lacks": "skipped: why"}
    assert len(text) < 1.1 * 2**20 and "\n3000000\n" in text


@pytest.mark.parametrize(
    "devices, status, words",
    [
        (GPU, 0, "lacks       skipped: why"),
        (GPU.splitlines()[0] + "\nno cuda0 here", 3, "No CUDA device was found"),
        (GPU.replace("NVIDIA H100", "CUDA stand-in"), 3, "This was a rehearsal"),
    ],
)
def test_only_a_real_gpu_counts_as_one(devices, status, words):
    _, text = short_run({"works": "true", "lacks": "echo why; exit 77"}, status, devices)
    assert words in text.splitlines()[-1]
    assert ("seconds" in Path("report/report.json").read_text()) == ("stand-in" not in devices)


def test_the_budgets_add_up_to_less_than_eight_minutes():
    command = [sys.executable, "-c", "import short_run; print(sum(short_run.BUDGETS.values()))"]
    assert int(subprocess.check_output(command, env=variables(), timeout=60)) < 8 * 60 - 15


@needs("cuda")
@pytest.mark.parametrize("tool, tools_status, status", [("memcheck", 0, 0), ("racecheck", 86, 1)])
def test_the_job_runs_on_cuda_under_the_sanitizer_whose_findings_fail_the_step(tool, tools_status, status):
    """A script stands for compute-sanitizer, and the step isn't told if the device is the stand-in."""
    script = f'echo "$@" >arguments; shift 6; LD_PRELOAD="$PRELOADED" "$@" && exit {tools_status}'
    Path("compute-sanitizer").write_text(f"#!/bin/sh\n{script}\n")
    Path("compute-sanitizer").chmod(0o755)
    extra = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "PRELOADED": os.environ.get("LD_PRELOAD", "")}
    command = [sys.executable, ROOT / "bench" / "short_steps.py", tool, "400", "."]
    done = subprocess.run(command, env=variables(extra), capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == status and (f"{tool} has found errors" in done.stderr) == bool(status), done.stderr
    assert Path("arguments").read_text().startswith(f"--tool {tool} --error-exitcode 86 ")
