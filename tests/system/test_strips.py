"""Fused kernels on the CPU, which take a batch a strip of events at a time."""

import signal
from pathlib import Path

import model
import numpy as np
import pytest
from support import CPU, WAITING, needs, read_h5, run
from test_hangs import crash

JOB = """
[job]
plugins = strips
batch = 100000
[source]
files = in.h5
[condition gains]
file = gains.csv
[factory weigh]
[factory total]
[factory mix]
in.parts = weighed; totals
[sink output]
tables = mixed
file = out.h5
"""
SHAPES = {
    "one-row": np.ones(30_001, int),
    "uneven": [0, 0, 9000, *np.random.default_rng(2).poisson(3, 20_000), 0, 4000, 0],
    "short-last-strip": [*[3] * 3072, *[0] * 768, *[2] * 5],
    "large-events": [3000, 0, 5000, 1, 2000],
}


def given(counts):
    rows = model.Rows(counts)
    rows.write(Path())
    return rows


def weighed(rows):
    return rows.key * (4 * model.SLOPES[rows.small % 3]).astype(int)


def totals(rows):
    return 7 + rows.total(2 * weighed(rows) + 4 * rows.local + 3)


@pytest.mark.parametrize("shape", SHAPES)
def test_strips_give_what_whole_batches_do(shape):
    rows = given(SHAPES[shape])
    for fuse in (True, False):
        summary = run(JOB, *CPU, job__fuse=fuse)
        mixed = read_h5("out.h5", "mixed")
        assert (mixed["offsets"] == rows.offsets).all() and (mixed["small"] == rows.small).all()
        assert (mixed["n"] == weighed(rows) + totals(rows)[rows.event] + rows.event).all()
        assert (mixed["events"].max() < rows.events / 4) == fuse
        assert summary["tables"]["weighed"]["rows"] == rows.size
        assert all(one["seconds"] > 0 and one["tasks"] == {"cpu": 1} for one in summary["factories"].values())


@needs("opencl")
def test_a_batch_that_no_device_can_hold_runs_in_strips():
    rows = given([*[1] * 40, 100_000])
    summary = run(JOB, *WAITING, "--workers", "cpu=1,opencl=1", job__device_memory="1 MiB")
    mixed = read_h5("out.h5", "mixed")
    assert all(one["tasks"] == {"cpu": 1} for one in summary["factories"].values())
    assert (mixed["n"] == weighed(rows) + totals(rows)[rows.event] + rows.event).all()
    assert mixed["events"].max() < rows.events / 4


def test_tables_that_are_read_later_are_whole():
    rows = given(SHAPES["uneven"])
    run(JOB.replace("[sink", "[factory look_back]\n[sink"), *CPU, output__tables="differences")
    assert (read_h5("out.h5", "differences")["n"] == totals(rows)[rows.event] + rows.event).all()
    run(JOB, *CPU, output__tables="mixed; totals")
    assert (read_h5("out.h5", "totals")["n"] == totals(rows)).all()
    assert read_h5("out.h5", "mixed")["events"].max() < rows.events / 4


def test_a_failure_is_that_of_the_first_factory_and_its_own_event():
    given([*np.ones(30_000, int), 2])
    assert (
        'run 0, event 20000: factory "mix": it is too late' in run(JOB, *CPU, mix__fail_from=20000, status=1)["error"]
    )
    said = run(JOB, *CPU, mix__fail_from=20000, weigh__most=1, status=1)["error"]
    assert 'run 0, event 30000: factory "weigh": it is too large' in said


def test_a_crash_names_the_factory_that_has_the_strip():
    given(SHAPES["one-row"])
    assert 'vesper: factory "mix" on cpu, run 0, event 0 and' in crash(JOB, *CPU, by=signal.SIGSEGV, mix__reach=2**50)
