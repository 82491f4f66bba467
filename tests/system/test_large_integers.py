"""Cuts and histograms of 64-bit integers that no double holds, against Python's integers."""

from pathlib import Path

import numpy as np
import pytest
from support import BACK_ENDS, CPU, read_h5, run, write_h5

START = "[job]\nplugins = common; graphs\n[source]\nfiles = in.h5\n"
SKIM = START + "[factory window]\ntype = cut\nx = rows.x\n[sink out]\ntables = rows\nrequire = window\nfile = out.h5\n"
COUNT = START + "[factory counts]\ntype = histogram\nx = rows.x\nbins = 4\n[sink out]\ntables = counts\nfile = out.h5\n"
STAMP = 1700000000000000000


def write_column(values, kind):
    write_h5("in.h5", {"rows": ([1] * len(values), {"x": np.array(values, kind)})})


@pytest.mark.parametrize("way", BACK_ENDS)
@pytest.mark.parametrize(
    ("kind", "low", "high"),
    [
        ("i8", STAMP + 51, STAMP + 53),
        ("i8", -STAMP - 129, -STAMP - 127),
        ("i8", -(2**63) + 1, -(2**63) + 1),
        ("i8", 2**53 + 1, 2**53 + 1),
        ("u8", 2**64 - 3, 2**64 - 2),
    ],
)
def test_a_cut_compares_them_exactly(way, kind, low, high):
    write_column(range(low - 1, high + 2), kind)
    run(SKIM, *way, window__low=low, window__high=high)
    assert read_h5("out.h5", "rows")["x"].tolist() == list(range(low, high + 1))


def test_limits_may_be_written_in_any_way():
    write_column(range(STAMP + 98, STAMP + 104), "i8")
    run(SKIM, *CPU, window__low=f"{STAMP + 99}.5", window__high="1.700000000000000102e18")
    assert read_h5("out.h5", "rows")["x"].tolist() == [STAMP + 100, STAMP + 101, STAMP + 102]
    assert "no value lies" in run(SKIM, *CPU, window__low=STAMP + 2, window__high=STAMP + 1, status=2)["error"]


def test_a_real_number_meets_the_nearest_double():
    write_column([0.1, 1.2345678901234568e18], "f8")
    run(SKIM, *CPU, window__low=0.1, window__high="1.2345678901234567e18")
    assert len(read_h5("out.h5", "rows")["x"]) == 1 + (1.2345678901234568e18 <= 1.2345678901234567e18)
    run(SKIM, *CPU, window__low="1.2345678901234568e18")
    assert read_h5("out.h5", "rows")["x"].tolist() == [1.2345678901234568e18]


def test_a_cut_leaves_a_csv_column_as_it_is():
    Path("in.csv").write_text("event,x\n" + "".join(f"{k},{STAMP + k}\n" for k in range(4)))
    run(SKIM, *CPU, source__files="in.csv", window__low=STAMP + 1)
    assert read_h5("out.h5", "rows")["x"].tolist() == [STAMP + 1, STAMP + 2, STAMP + 3]


@pytest.mark.parametrize("way", BACK_ENDS)
@pytest.mark.parametrize("low", [STAMP, -STAMP])
def test_a_histogram_puts_them_on_the_right_side_of_each_edge(way, low):
    write_column([low + 8192 * edge + step for edge in range(5) for step in (-200, -1, 0, 1, 200)], "i8")
    run(COUNT, *way, counts__low=low, counts__high=low + 4 * 8192)
    assert read_h5("out.h5", "counts")["count"].tolist() == [2, 5, 5, 5, 6, 2, 0]


def test_an_edge_that_no_double_holds_is_refused():
    write_column([1], "i8")
    error = run(COUNT, *CPU, counts__low=STAMP + 1, counts__high=2 * STAMP, status=2)["error"]
    assert "counts.low" in error and "would lose digits" in error


@pytest.mark.parametrize("way", BACK_ENDS)
def test_a_plain_column_does_not_round_them(way):
    job = START + "[factory mean]\nx = rows.x\n[sink out]\ntables = mean\nfile = out.h5\n"
    write_column([STAMP, STAMP + 512], "i8")
    run(job, *way)
    assert read_h5("out.h5", "mean")["mean"].tolist() == [STAMP + 256]
    write_column([STAMP, 5, STAMP + 1, STAMP + 3], "i8")
    error = run(job, *way, "--batch", 4, job__on_error="skip", status=1)["error"]
    assert error.startswith('run 0, event 2: factory "mean": rows.x has a whole number beyond 2^53')


def test_a_row_of_a_column_takes_no_further_index():
    write_column([1, 2], "f8")
    assert "rows are needed here" in run(SKIM, *CPU, window__x="rows.x[0][0]", status=2)["error"]
