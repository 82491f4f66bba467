"""Batches in flight, and the workers that take them."""

import collections
import os
from pathlib import Path

import pytest
from support import CPU, MIXES, devices_used, read_h5, run, without_measurements

JOB = """
[job]
plugins = host; faulty
[source]
type = counter
[factory f]
type = await_later
[sink output]
tables = out
file = out.h5
"""


def latest_seen_by_the_first(*options, **keys):
    run(JOB, *CPU, "--batch", 1, *options, **keys)
    rows = read_h5("out.h5", "out")["n"].tolist()
    assert rows[1:] == list(range(1, len(rows)))
    return rows[0]


def test_other_batches_get_past_a_slow_one_and_are_written_after_it():
    """A policy with one queue puts no task behind the slow one."""
    assert latest_seen_by_the_first("--scheduler", "eager", f__event=40) >= 40


def test_they_get_past_it_only_as_far_as_in_flight_allows():
    assert latest_seen_by_the_first("--scheduler", "eager", f__event=40, f__milliseconds=300, job__in_flight=9) <= 8


def test_what_waits_behind_a_slow_batch_is_bounded_by_memory():
    keys = {"source__count": 5000, "f__event": 4999, "f__milliseconds": 500}
    assert latest_seen_by_the_first("--scheduler", "eager", **keys) < 1000


@pytest.mark.parametrize("workers", MIXES)
def test_batches_are_cut_for_each_device(workers):
    """StarPU would leave out a worker whose earlier times were bad."""
    summary = run(
        JOB, *workers, env=without_measurements(), f__type="add_one", f__in__in="numbers", source__count=10**5
    )
    assert read_h5("out.h5", "out")["n"].tolist() == list(range(1, 10**5 + 1))
    assert devices_used(summary) == {"cpu", *summary["devices"]} and summary["fallbacks"] == 0


def cores_of_workers(workers, topology):
    """How many workers may run on each set of cores, which has a bit for each. All have a task at the same time."""
    machine = {"HWLOC_SYNTHETIC": topology, "HWLOC_THISSYSTEM": "1", "VESPER_CACHE": str(Path("cache").resolve())}
    # Where this one is set, as it is under the sanitizers, hwloc heeds HWLOC_SYNTHETIC only if it is listed here.
    machine["HWLOC_COMPONENTS"] = "-pci,synthetic,stop"
    options = ("--workers", f"cpu={workers}", "--batch", 1)
    run(
        JOB,
        *options,
        env=machine,
        under=("taskset", "-c", "0,1"),
        f__type="tell_cores",
        f__workers=workers,
        source__count=workers,
    )
    return collections.Counter(read_h5("out.h5", "out")["n"].tolist())


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="it takes the first two cores")
@pytest.mark.parametrize(
    "workers, topology, expected",
    [
        (4, "package:2 numa:1 core:1 pu:1", {0b01: 2, 0b10: 2}),
        (3, "package:2 numa:1 core:1 pu:1", {0b01: 1, 0b10: 1, 0b11: 1}),
        (1, "package:2 numa:1 core:1 pu:1", {0b11: 1}),
        (4, "package:1 numa:1 core:2 pu:1", {0b11: 4}),
    ],
)
def test_workers_are_spread_over_numa_nodes_and_stay_there(workers, topology, expected):
    assert cores_of_workers(workers, topology) == expected
