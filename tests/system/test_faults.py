"""Fails a job's allocations, launches, compiles, reads and writes in turn, through tests/support/inject.c.

Of each kind a seeded sample of the calls is failed. With VESPER_FAULTS=all every one is.
"""

import collections
import math
import os
import random
import re
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
import stand_in
from support import (
    CPU,
    CUDA,
    CUDA_WORKERS,
    OPENCL,
    earlier_output,
    needs,
    offsets_of,
    read_csv,
    read_h5,
    sanitizer_option,
    vesper,
    write_h5,
)

EVENTS, CHANNELS, FOREVER = 12, 8, 10**9
OFFSETS = {1: 0.5, 2: -0.25}
SCHEDULERS = ("lws", "eager", "dmdas")
OUTPUTS = ("large.h5", "shifted.csv", "sums.csv")
JOB = """
[job]
plugins = graphs
batch = 4
[source]
files = in.h5
[condition offset]
intervals = offsets.csv
[factory shift]
[factory busy]
type = enough
least = 2
[factory pick]
in.hits = shifted
require = busy
[factory sums]
type = add_up
in.hits = shifted
[sink large]
tables = large
file = large.h5
require = busy
[sink shifted]
tables = shifted
file = shifted.csv
[sink totals]
tables = sums
file = sums.csv
"""
FROM_CSV = (*CPU, "-P", "source.files=in.csv", "-P", "source.table=hits")
# With no CPU worker there is nothing to fall back on.
ONLY_OPENCL = ("--workers", "opencl=1")

# What the message must have for each kind of call.
CAUSES = {
    "open": "Too many open files",
    "read": "Input/output error",
    "write": "No space left on device",
    "close": "No space left on device",
    "sync": "Input/output error",
    "rename": "Input/output error",
    "host_memory": "no memory",
    "device_memory": "no memory",
    "compile": "clBuildProgram failed",
    "kernel": "clCreateKernel failed",
    "launch": "clEnqueueNDRangeKernel failed",
    # StarPU tries each allocation with a write, and takes its failure for a lack of memory.
    "device_write": "clEnqueueWriteBuffer failed|no memory",
    "device_read": "clEnqueueReadBuffer failed",
    # The stand-in fails these itself.
    "cudaMalloc": "no memory",
    "cudaHostRegister": "no memory",
    "cuModuleLoadData": "cuModuleLoadData failed",
    "cuModuleGetFunction": "cuModuleGetFunction failed",
    "cuLaunchKernel": "cuLaunchKernel failed",
    "cudaMemcpyAsync": "cudaMemcpyAsync failed",
}
ON_HOST = ("open", "read", "write", "close", "rename", "host_memory")
ON_DEVICE = ("host_memory", "device_memory", "compile", "kernel", "launch", "device_write", "device_read")
# A device that refuses these leaves the work to the CPU.
SURVIVED = ("compile", "kernel", "launch", "cuModuleLoadData", "cuModuleGetFunction", "cuLaunchKernel")
ON_STAND_IN = ("cudaMalloc", "cudaHostRegister", "cudaMemcpyAsync", *SURVIVED[3:])


def make_input():
    """Returns each event's run and its hits, as the job shifts them."""
    draw = np.random.default_rng(3)
    counts = draw.integers(1, 5, EVENTS)
    channel = draw.integers(0, CHANNELS, counts.sum()).astype("u4")
    energy = draw.integers(-8, 8, counts.sum()) / 8
    runs, offsets = np.repeat(list(OFFSETS), EVENTS // 2), offsets_of(counts)
    events = [list(zip(channel.tolist(), energy.tolist()))[offsets[e] : offsets[e + 1]] for e in range(EVENTS)]
    write_h5("in.h5", {"hits": (counts, {"channel": channel, "energy": energy})}, run=runs)
    lines = [f"{runs[e]},{e},{c},{x}\n" for e, hits in enumerate(events) for c, x in hits]
    Path("in.csv").write_text("run,event,channel,energy\n" + "".join(lines))
    Path("offsets.csv").write_text("since,until,file\n" + "".join(f"{run},{run},{run}.csv\n" for run in OFFSETS))
    for run, offset in OFFSETS.items():
        Path(f"{run}.csv").write_text(f"offset\n{offset}\n")
    Path("job.ini").write_text(JOB)
    Path("earlier").mkdir(exist_ok=True)
    for name in OUTPUTS:
        earlier_output(Path("earlier", name))
    return [[(c, x - OFFSETS[run]) for c, x in hits] for run, hits in zip(runs, events)]


def check_output(name, events):
    hits = [(e, c, x) for e, event in enumerate(events) for c, x in event]
    if name == "shifted.csv":
        got = read_csv(name)
        assert list(zip(got["event"], got["channel"], got["energy"])) == hits
    elif name == "sums.csv":
        got = read_csv(name)
        energies = [[x for _, c, x in hits if c == channel] for channel in range(CHANNELS)]
        assert list(zip(got["count"], got["energy"])) == [(len(each), math.fsum(each)) for each in energies]
    else:
        got = read_h5(name, "large")
        large = {e: [(i, x) for i, (_, x) in enumerate(one) if x > 0] for e, one in enumerate(events) if len(one) > 1}
        assert read_h5(name, "events")["event"].tolist() == list(large)
        assert got["offsets"].tolist() == offsets_of([len(rows) for rows in large.values()]).tolist()
        assert list(zip(got["hit"], got["energy"])) == [row for rows in large.values() for row in rows]


def injected(wish, log):
    """The words before a command that runs with those calls failing, and is killed if it hangs."""
    # AddressSanitizer wants to be the first library.
    sanitizer = sanitizer_option("verify_asan_link_order=0")
    preloaded = f"{shutil.which('inject.preload')}:{os.environ.get('LD_PRELOAD', '')}"
    variables = {"LD_PRELOAD": preloaded, "INJECT_LOG": log, **sanitizer}
    settings = [f"{name}={value}" for name, value in variables.items()]
    return ("timeout", "--signal=KILL", "300", "env", *settings, *([f"INJECT={wish}"] if wish else []))


def attempt(way, wish=None):
    """Returns what the command did, and the calls that it made."""
    for path in Path().iterdir():
        if path.name.lstrip(".").startswith((*OUTPUTS, "job.ini.")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name in OUTPUTS:
        shutil.copy2(Path("earlier", name), name)
    with tempfile.NamedTemporaryFile("r") as log:
        done = vesper("run", "job.ini", "--quiet", *way, under=injected(wish, log.name), status=None)
        return done, collections.Counter(log.read().splitlines())


def judge(way, kind, done, calls, events):
    """Returns a word for how the run ended."""
    replaced = [name for name in OUTPUTS if Path(name).read_bytes() != Path("earlier", name).read_bytes()]
    for name in OUTPUTS if done.returncode == 0 else replaced:
        check_output(name, events)
    if done.returncode == 0:
        return "right" if calls[f"{kind} failed"] else "not reached"
    if done.returncode == -signal.SIGABRT:
        # StarPU aborts when one of its own copies is refused.
        assert kind in ("device_read", "device_write") and not replaced
        assert "CL_OUT_OF_RESOURCES" in done.stdout + done.stderr and "the worker of opencl0" in done.stderr
        return "aborted"
    assert done.returncode in (1, 2) and calls[f"{kind} failed"]
    assert not (way in (OPENCL, CUDA) and kind in SURVIVED)
    last_message = done.stderr.rsplit("vesper: ", 1)[-1]
    assert re.search(CAUSES[kind], last_message) and not last_message.startswith("warning")
    assert not replaced or kind in ("rename", "sync", "open")
    return "failed"


def sweep(way, kinds, sample, lasting=True):
    events = make_input()
    # A first start measures the buses and compiles, with calls that later ones don't make.
    attempt(way)
    done, counts = attempt(way)
    assert done.returncode == 0, done.stderr
    judge(way, None, done, counts, events)

    draw, outcomes, wrong = random.Random(7), collections.Counter(), []
    for kind in kinds:
        assert counts[kind], f"the job makes no call of the kind {kind}"
        # The pool asks twice.
        once = 1 if kind.endswith("memory") else 0
        cases = [(n, last) for n in range(1, counts[kind] + 1) for last in (n + once, FOREVER)[: 1 + lasting]]
        if os.environ.get("VESPER_FAULTS") != "all":
            cases = draw.sample(cases, min(sample, len(cases)))
            # The number of allocations varies from run to run, so only the first call is sure to be reached.
            cases += [(1, FOREVER)] * (kind == kinds[0])
        for first, last in cases:
            wish, scheduler = f"{kind} {first} {last}", draw.choice(SCHEDULERS)
            signal.alarm(400)
            done, calls = attempt((*way, "--scheduler", scheduler), wish)
            try:
                outcomes[kind, judge(way, kind, done, calls, events)] += 1
            except (AssertionError, OSError, KeyError, ValueError) as error:
                wrong.append(f"{wish} under {scheduler}: status {done.returncode}\n{done.stderr}{error}"[:1500])
                print(wrong[-1], flush=True)
    print(*(f"{kind}: {count} {outcome}" for (kind, outcome), count in sorted(outcomes.items())), sep="\n")
    assert not wrong, "\n\n".join(wrong)
    assert {outcome for _, outcome in outcomes} != {"not reached"}


def test_a_failed_call_on_the_host_is_the_error_or_does_no_harm():
    sweep(CPU, ON_HOST, 6)


def test_no_failed_read_passes_for_a_missing_column():
    sweep(CPU, ("read",), 10**6, lasting=False)


def test_a_failed_call_under_a_csv_source_is_the_error():
    sweep(FROM_CSV, ("open", "read", "host_memory"), 3)


@pytest.mark.parametrize(
    ("way", "kinds"),
    [
        pytest.param(OPENCL, ON_DEVICE, id="opencl", marks=needs("opencl")),
        pytest.param(ONLY_OPENCL, ON_DEVICE, id="opencl-alone", marks=needs("opencl")),
        pytest.param(CUDA, ON_DEVICE[:2], id="cuda", marks=needs("cuda")),
    ],
)
def test_a_failed_call_on_a_device_is_the_error_or_does_no_harm(way, kinds):
    sweep(way, kinds, 1)


@needs("cuda", "stand-in")
@pytest.mark.parametrize("way", [CUDA, ("--workers", CUDA_WORKERS.split(",")[0])], ids=["cuda", "cuda-alone"])
def test_a_failed_cuda_call_is_the_error_or_does_no_harm(way, monkeypatch):
    for name, value in stand_in.variables(2).items():
        monkeypatch.setenv(name, value)
    sweep(way, ON_STAND_IN, 1)
