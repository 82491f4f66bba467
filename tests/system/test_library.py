"""The library on devices, where its work depends on the data: across tiles and teams, and with what it has to learn."""

from pathlib import Path

import model
import numpy as np
import pytest
import stand_in
from support import CUDA, DEVICES, needs, read_h5, run

JOB = """
[job]
plugins = library
in_flight = 1
[source]
files = in.h5
[factory f]
type = {}
[sink output]
tables = {}
file = out.h5
"""
# A tile has some two thousand rows. These events end within tiles and at their borders, and span many.
COUNTS = [2304, 0, 0, 1728, 30000, *[0] * 3000, 1, 7000, *[3] * 1000, 2016]
RANDOM = np.random.default_rng(3)


def displaced(size, by):
    return (np.arange(size) + RANDOM.integers(0, by, size)) // 3


def with_strays(size):
    keys = np.arange(size)
    keys[[5000, 33000]] = size, -1
    return keys


def retries_in(job, rows, workers):
    """Two batches, of which the second has the same rows again."""
    rows.write(Path())
    summary = run(job, *workers, "--batch", rows.events // 2)
    assert summary["batches"] == 2
    return summary["factories"]["f"]["retries"]


@pytest.mark.parametrize("workers", DEVICES)
@pytest.mark.parametrize(
    ("keys", "needs_passes"),
    [
        pytest.param(lambda size: displaced(size, 1500), False, id="nearly-ordered"),
        pytest.param(lambda size: displaced(size, 9000), True, id="displaced"),
        pytest.param(with_strays, True, id="strays"),
        pytest.param(lambda size: -np.arange(size) // 5000, True, id="descending-plateaus"),
    ],
)
def test_a_sort_is_stable_and_learns_passes_only_where_rows_are_far_from_their_places(workers, keys, needs_passes):
    rows = model.Rows(2 * COUNTS)
    rows.wide = np.tile(keys(sum(COUNTS)), 2)
    retries = retries_in(JOB.format("sort_wide", "by_wide"), rows, workers)
    model.check(lambda r: r.ordered(r.wide), rows, read_h5("out.h5", "by_wide"))
    assert retries in ((1, 2) if needs_passes else (0,))


@pytest.mark.parametrize("workers", DEVICES)
@pytest.mark.parametrize("most", [1, 2])
def test_an_iteration_that_emits_twice_costs_one_retry_and_all_columns_are_moved(workers, most):
    rows = model.Rows(2 * [0, 1500, 0, 900, 2, 700])
    rows.small = np.minimum(rows.small, 100 * most)
    retries = retries_in(JOB.format("broad", "sorted"), rows, workers)

    times = rows.small // 100
    source = np.repeat(np.arange(rows.size), times)
    order = np.lexsort((rows.key[source], rows.event[source]))
    found, source = read_h5("out.h5", "sorted"), source[order]
    np.testing.assert_array_equal(found["offsets"], rows.picked(times)["offsets"])
    np.testing.assert_array_equal(found["a0"], rows.wide[source].astype("i2"))
    np.testing.assert_array_equal(found["e4"], model.counting(times)[order])
    np.testing.assert_array_equal(found["three"], rows.small[source, None] + np.arange(3))
    assert retries == most - 1


@needs("stand-in")
def test_a_tile_looks_back_past_more_running_teams_than_a_warp_has_lanes():
    rows = model.Rows([5000, 220000, 0, 3000])
    rows.write(Path())
    run(JOB.format("scan", "scanned"), *CUDA, "--batch", rows.events, under=stand_in.under(MULTIPROCESSORS=132))
    model.check(model.scanned, rows, read_h5("out.h5", "scanned"))
