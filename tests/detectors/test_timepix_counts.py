"""What a batch of the Timepix job costs on an accelerator, counted at the driver. Starting and ending cost the same in
a short run as in a long one, so their difference is the steady state."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
import stand_in
import tpx3
from support import TIMEPIX_JOB, needs, run, sanitizer_option

EVENTS_OF_A_BATCH, FEW, MANY = 6, 3, 5
CHAIN = ("decode", "order", "correct", "clusters", "select")
WORD_BYTES, CLUSTER_BYTES = 8, 33
MAKING = ("cudaMalloc", "cudaHostAlloc", "cudaHostRegister", "cudaFree", "cudaEventCreate", "cudaStreamCreate")
KINDS = [pytest.param("opencl", marks=needs("opencl")), pytest.param("cuda", marks=needs("stand-in"))]


def counting(kind):
    if kind == "cuda":
        return stand_in.under()
    preloaded = f"{shutil.which('opencl_counts.preload')}:{os.environ.get('LD_PRELOAD', '')}"
    variables = {
        "LD_PRELOAD": preloaded,
        "OPENCL_COUNTS": "counts.json",
        **sanitizer_option("verify_asan_link_order=0"),
    }
    return ("env", *(f"{name}={value}" for name, value in variables.items()))


def timepix(kind, workers, batches, in_flight=0):
    if not Path("in.tpx3").exists():
        tpx3.simulate("in.tpx3", "--seconds", 0.05 * (EVENTS_OF_A_BATCH * MANY + 1))
    keys = {"source__files": "in.tpx3", "output__file": "out.h5", "job__wait_for_kernels": True}
    options = ("--workers", workers, "--batch", EVENTS_OF_A_BATCH, "--events", EVENTS_OF_A_BATCH * batches)
    return run(TIMEPIX_JOB, *options, under=counting(kind), job__in_flight=in_flight, **keys)


def counts_of(kind, batches):
    """The job has no `on`. It has no core for its factories either, so that all its batches count."""
    # Memory is allocated until there is enough for the most batches that have been there at once, which is chance.
    summary = timepix(kind, f"{kind}=1", batches, in_flight=1)
    counts = Counter(json.loads(Path("counts.json").read_text()))
    assert all(summary["factories"][name]["tasks"] == {f"{kind}0": batches} for name in CHAIN)
    counts["tasks"] = summary["devices"][f"{kind}0"]["waits"]
    counts["needed bytes"] = (
        WORD_BYTES * summary["tables"]["words"]["rows"] + CLUSTER_BYTES * summary["tables"]["clusters"]["rows"]
    )
    return counts


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_goes_to_the_device_once_and_comes_back_once(kind):
    # StarPU measures the bus at its first start.
    timepix(kind, f"{kind}=1", 0)
    few, many = counts_of(kind, FEW), counts_of(kind, MANY)
    each = {name: (many[name] - few[name]) / (MANY - FEW) for name in many}
    print({name: count for name, count in each.items() if count})
    assert each["tasks"] == 1
    assert not {name for name in each if each[name] and ("Synchronize" in name or name == "blocking calls")}
    assert not {name for name in each if each[name] and name.startswith((*MAKING, "buffers", "queues"))}
    assert 0 < each["kernels"] <= 24
    assert 0 < each["copies and fills"] <= 4
    assert each["needed bytes"] <= each["bytes over the bus"] <= 1.1 * each["needed bytes"]


@pytest.mark.parametrize("kind", KINDS)
def test_beside_the_cores_a_chain_is_still_one_task(kind):
    summary = timepix(kind, f"cpu=1,{kind}=1", 3)
    tasks = [summary["factories"][name]["tasks"] for name in CHAIN]
    assert sum(tasks[0].values()) == 3 and all(its == tasks[0] for its in tasks)
    for table in (summary["tables"][name] for name in ("hits", "ordered", "times", "candidates")):
        assert table["rows"] > 0 and table["bytes_to_host"] == table["bytes_to_devices"] == 0
