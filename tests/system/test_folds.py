"""Folds are exact or fail, take little memory, and cost little for each run. Python's integers and fractions tell."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from support import BACK_ENDS, CPU, DEVICES, MIXES, needs, read_h5, run, steady, vesper, write_h5
from test_graphs import by_event, ids

START = "[job]\nplugins = folds; common; graphs\n[source]\nfiles = in.h5\n"
INTEGERS = START + "[factory add_integers]\n[sink out]\ntables = total\nfile = out.h5\n"
REALS = START + "[factory add_reals]\nrows = 8\n[sink out]\ntables = add_reals\nfile = out.h5\n"
WAYS = [*BACK_ENDS, pytest.param((*CPU, "--checked"), id="checked")]


def write_terms(up, either, **names):
    columns = {"up": np.array(up, "u8"), "either": np.array(either, "i8")}
    write_h5("in.h5", {"terms": ([1] * len(up), columns)}, **names)


def total():
    found = read_h5("out.h5", "total")
    return int(found["up"][1]), int(found["either"][1][1])


@pytest.mark.parametrize("batch", [1, 7, 1000])
@pytest.mark.parametrize("way", WAYS)
def test_integers_may_pass_their_range_on_the_way(way, batch):
    """There are more carries than a device first has room for."""
    up, either = [2**56] * 255 + [2**56 - 1] + [0] * 345, [2**63 - 1] * 300 + [-(2**63)] * 300 + [-5]
    write_terms(up, either)
    job = INTEGERS + "[sink events]\ntables = hashes\nfile = hashes.h5\n"
    assert run(job, *way, "--batch", batch)["fallbacks"] == 0
    assert total() == (sum(up), sum(either)) == (2**64 - 1, -305)


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("up", "either", "words"),
    [
        ([2**63, 2**63], [0, 0], '"up" adds up to 1.84467e+19, which doesn\'t fit uint64_t'),
        ([0, 0], [2**63 - 1, 1], '"either[1]" adds up to 9.22337e+18, which doesn\'t fit int64_t'),
        ([0, 0, 0], [-(2**63), -(2**63), -1], '"either[1]" adds up to -1.84467e+19'),
    ],
)
def test_a_total_that_does_not_fit_fails(way, batch, up, either, words):
    write_terms(up, either)
    error = run(INTEGERS, *way, "--batch", batch, job__on_error="skip", status=1)["error"]
    assert f'the fold "total" overflows: row 1 of {words}' in error and not Path("out.h5").exists()


@pytest.mark.parametrize("way", BACK_ENDS)
def test_an_integer_outside_a_fold_wraps_round(way):
    write_h5("in.h5", {"terms": ([5], {"up": np.ones(5, "u8"), "either": np.ones(5, "i8")})})
    run(INTEGERS + "[sink events]\ntables = hashes\nfile = hashes.h5\n", *way)
    assert read_h5("hashes.h5", "hashes")["value"].tolist() == [5 * 0xF000000000000001 % 2**64] and total() == (5, 5)


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize("way", BACK_ENDS)
def test_a_negative_term_subtracts_from_an_unsigned_total(way, batch):
    job = START + "[factory keep_balance]\n[sink out]\ntables = keep_balance\nfile = out.h5\n"
    write_terms([0] * 3, [-7, 10, -1])
    run(job, *way, "--batch", batch)
    assert read_h5("out.h5", "keep_balance")["left"].tolist() == [2]
    write_terms([0] * 3, [-7, 5, -1])
    assert "overflows" in run(job, *way, "--batch", batch, status=1)["error"]


@pytest.mark.parametrize("way", BACK_ENDS)
def test_adding_to_a_fold_returns_the_old_value_of_the_batchs_part(way):
    write_terms([0] * 600, [0] * 600)
    job = (
        START.replace("folds", "tickets") + "[factory take_tickets]\n[sink out]\ntables = take_tickets\nfile = out.h5\n"
    )
    run(job, *way, "--batch", 600)
    assert read_h5("out.h5", "take_tickets")["sum"].tolist() == [sum(range(600))]


def test_shards_that_fit_can_overflow_together():
    write_terms([2**62] * 4, [0] * 4)
    for index in (1, 2):
        run(INTEGERS, *CPU, "--shard", f"{index}/2")
    done = vesper("merge", *Path().glob("out.shard-*"), "-o", "out.h5", status=1)
    assert "overflows" in done.stderr and not Path("out.h5").exists()


def test_an_overflow_names_its_run():
    write_terms([1] * 500 + [2**63] * 2, [0] * 502, run=[*range(501), 500])
    assert run(INTEGERS, *CPU, add_integers__per="run", status=1)["error"].startswith("the result of run 500: the fold")


def nearest(values):
    if not np.isfinite(values).all():
        return sum(value for value in values.tolist() if not math.isfinite(value))
    exact = sum(map(Fraction, values.tolist()))
    return float(exact) if abs(exact) < 2**1024 - 2**970 else math.inf if exact > 0 else -math.inf


def write_reals(events=300, **names):
    """Rows of ordinary terms, of any size, of ones that cancel, of tiny and huge ones, and of what is no number."""
    random, count = np.random.default_rng(3), events * 20
    row = random.integers(0, 8, count).astype("u4")
    value = random.normal(size=count)
    value[row == 1] *= 2.0 ** random.integers(-1070, 1020, (row == 1).sum())
    value[row == 2] = np.resize([1e100, 1, -1e100, 2.0**-60], (row == 2).sum())
    value[row == 3] *= 1e-320
    value[row == 4] = np.abs(value[row == 4]) * 1e307
    value[row == 5] *= 2.0 ** random.integers(-60, 60, (row == 5).sum())
    value[np.flatnonzero(row == 6)[[5, 50]]] = np.inf, -np.inf
    value[np.flatnonzero(row == 7)[9]] = -np.inf
    write_h5("in.h5", {"terms": ([20] * events, {"row": row, "value": value})}, **names)
    return row, value


def check_reals(row, value, result=0):
    found = read_h5("out.h5", "add_reals")
    expected, part = [nearest(value[row == index]) for index in range(8)], slice(8 * result, 8 * result + 8)
    np.testing.assert_array_equal([found["wide"][part], found["compact"][part]], [expected, expected])


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize("way", [*WAYS, *MIXES])
def test_both_kinds_of_sum_are_exact_for_any_doubles(way, batch):
    terms = write_reals()
    assert run(REALS, *way, "--batch", batch)["fallbacks"] == 0
    check_reals(*terms)


def test_sums_stay_exact_through_shards():
    terms = write_reals()
    for index in (1, 2, 3):
        run(REALS, *CPU, "--shard", f"{index}/3")
    vesper("merge", *Path().glob("out.shard-*"), "-o", "out.h5")
    check_reals(*terms)


@pytest.mark.parametrize("way", DEVICES)
def test_sums_stay_exact_where_a_batch_is_cut_in_halves(way):
    row, value = np.zeros(120000, "u4"), np.random.default_rng(1).normal(size=120000)
    value[::1000] *= 1e-30
    write_h5("in.h5", {"terms": ([10] * 50 + [119000] + [10] * 50, {"row": row, "value": value})})
    summary = run(REALS, *way, "--batch", 200, job__device_memory="1 MiB")
    assert summary["factories"]["add_reals"]["splits"] > 0
    check_reals(row, value)


@needs("opencl")
def test_devices_are_compared_by_what_their_sums_come_to():
    write_reals()
    summary = run(REALS, "--workers", "cpu=1,opencl=1", "--batch", 100, job__validate="true")
    assert "add_reals is the same on" in summary["stderr"]


@needs("nvrtc")
@pytest.mark.parametrize("job", [INTEGERS, REALS], ids=["integers", "reals"])
def test_compiles_for_cuda(job):
    write_terms([0], [0]) if job == INTEGERS else write_reals()
    Path("job.ini").write_text(job)
    vesper("check", "job.ini", *CPU, "--cuda-arch", "sm_90")


def test_a_weighted_bin_takes_tens_of_bytes():
    write_reals()
    job = START + "[factory image]\ntype = histogram2d\nx = terms.value\ny = terms.row\nweight = terms.row\n"
    job += "".join(f"{axis}_bins = 1024\n{axis}_low = 0\n{axis}_high = 8\n" for axis in "xy")
    summary = run(job + "[sink out]\ntables = image\nfile = out.h5\n", *CPU, "--batch", 300, job__in_flight=1)
    assert summary["host"]["peak_bytes"] < 150 * 1024**2
    assert read_h5("out.h5", "image")["sum_w"].sum() == read_h5("in.h5", "terms")["row"].sum()


def test_sums_of_many_runs_in_one_batch_stay_apart():
    row, value = write_reals(run=np.arange(300) // 3)
    run(REALS, *CPU, "--batch", 100, add_reals__per="run")
    for number in range(100):
        rows = slice(60 * number, 60 * number + 60)
        check_reals(row[rows], value[rows], number)


SHORT_RUNS = (
    START
    + """
[factory even]
type = every
[factory blocks]
type = tally_on_host
per = block
require = even
[factory runs]
type = add_tallies
in.tallies = blocks
per = run
[factory channels]
type = add_up
per = run
[factory checked]
type = check_tally
in.tallies = runs
odd = 1000
[sink blocks_out]
tables = blocks
file = blocks.h5
[sink out]
tables = checked; channels
file = out.h5
"""
)


def write_short_runs(events):
    """Runs have a few events each, and some recur."""
    random = np.random.default_rng(2)
    counts, runs = random.integers(0, 4, events), np.cumsum(random.random(events) < 0.3) % (events // 4)
    blocks, channel = random.integers(0, 2, events), random.integers(0, 8, counts.sum()).astype("u4")
    write_h5("in.h5", {"hits": (counts, {"channel": channel, "energy": np.ones(len(channel))})}, run=runs, block=blocks)
    return counts, runs, blocks, channel


@pytest.mark.parametrize("way", [*BACK_ENDS, *MIXES])
def test_short_runs_share_batches(way):
    events = 20000 if way == CPU else 400
    counts, runs, blocks, channel = write_short_runs(events)
    summary = run(SHORT_RUNS, *way, under=steady() if way == CPU else ())
    even, numbers = np.arange(events) % 2 == 0, events // 4
    assert ids("blocks.h5", "run", "block") == sorted(set(zip(runs.tolist(), blocks.tolist())))
    in_blocks = np.bincount(2 * runs + blocks, counts * even)[np.unique(2 * runs + blocks)]
    assert read_h5("blocks.h5", "blocks")["hits"].tolist() == in_blocks.tolist()
    assert read_h5("out.h5", "checked")["events"].tolist() == np.bincount(runs, even).tolist()
    in_channels = np.bincount(8 * np.repeat(runs, counts) + channel, minlength=8 * numbers).reshape(numbers, 8)
    assert by_event("out.h5", "channels", "count", "energy") == [[(n, n) for n in one] for one in in_channels.tolist()]
    assert way != CPU or summary["batches"] < numbers / 20


def test_failures_among_short_runs_name_their_event_or_run():
    counts, runs, *_ = write_short_runs(20000)
    event = np.flatnonzero((counts > 2) & (np.arange(20000) % 2 == 0) & (np.arange(20000) >= 50))[0]
    error = run(SHORT_RUNS, *CPU, "--batch", 5000, "--skip", 50, blocks__most=2, status=1)["error"]
    assert error.startswith(f'run {runs[event]}, event {event}: factory "blocks"')
    hits = np.bincount(runs, counts * (np.arange(20000) % 2 == 0))
    error = run(SHORT_RUNS, *CPU, checked__odd=int(hits.max()), status=1)["error"]
    assert error.startswith(f'the result of run {hits.argmax()}: factory "checked"')


def test_a_long_chain_of_filters_has_few_batches():
    job = "[job]\nplugins = synthetic; common\n[source]\ntype = counting\ncount = 20000\n"
    for i in range(100):
        job += f"[factory cut{i}]\ntype = cut\nx = numbers.n\nlow = {i}\n" + (f"require = cut{i - 1}\n" if i else "")
    summary = run(job + "[sink out]\ntype = rows\ntables = numbers\nrequire = cut99\n", *CPU, under=steady())
    assert summary["stdout"].split() == [str(20000 - 99)] and summary["batches"] < 40
