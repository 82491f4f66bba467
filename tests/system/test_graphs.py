"""Filters, levels, folds and passes, against plain Python."""

import math
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import (
    BACK_ENDS,
    CPU,
    DEVICES,
    MIXES,
    devices_used,
    needs,
    offsets_of,
    read_csv,
    read_h5,
    run,
    vesper,
    write_h5,
)

EVENTS = 300
ONLY_OPENCL = pytest.param(("--workers", "opencl=1"), id="opencl-alone", marks=needs("opencl"))
WAYS = [
    *BACK_ENDS,
    *MIXES,
    ONLY_OPENCL,
    pytest.param((*CPU, "--batch", "1"), id="singly"),
    pytest.param(("--workers", "cpu=1,opencl=1", "--on", "opencl", "--batch", "7"), id="by-7", marks=needs("opencl")),
]
START = "[job]\nplugins = graphs\n[source]\nfiles = in.h5\n"


def make_input(energies=None):
    """Returns each event as (run, block, number, [(channel, energy)]). Runs recur."""
    random = np.random.default_rng(5)
    counts = random.integers(0, 6, EVENTS)
    counts[100:130] = 0
    channel = np.minimum(random.integers(0, 12, counts.sum()), 7).astype("u4")
    energy = energies(random, counts.sum()) if energies else random.normal(1, 2, counts.sum())
    runs = np.repeat([7, 3, 7, 5, 3], EVENTS // 5)
    blocks = np.arange(EVENTS) // 20 % 2
    write_h5("in.h5", {"hits": (counts, {"channel": channel, "energy": energy})}, run=runs, block=blocks)
    hits, offsets = list(zip(channel.tolist(), energy.tolist())), offsets_of(counts)
    return [(runs[e], blocks[e], e, hits[offsets[e] : offsets[e + 1]]) for e in range(EVENTS)]


def by_event(path, table, *columns):
    data = read_h5(path, table)
    rows, offsets = list(zip(*(data[name].tolist() for name in columns))), data["offsets"]
    return [rows[offsets[e] : offsets[e + 1]] for e in range(len(offsets) - 1)]


def ids(path, *columns):
    events = read_h5(path, "events")
    return list(zip(*(events[name].tolist() for name in columns)))


def check_placement(summary, way):
    assert summary["fallbacks"] == 0
    if "--on" in way or "cpu" not in way[1] + way[-1]:
        assert "cpu" not in devices_used(summary)


FILTERED = (
    START
    + """
[factory busy]
type = enough
least = 3
[factory even]
type = every
[factory third]
type = every
period = 3
require = busy
[factory pick]
least = 3
require = busy
[factory follow]
require = not even
[sink all]
tables = hits; large; traced
file = all.h5
require = busy or even
[sink some]
tables = large; hits
file = some.h5
require = (third or not even) AND busy
"""
)


@pytest.mark.parametrize("way", WAYS)
def test_filters_leave_rejected_events_alone(way):
    events = make_input()
    summary = run(FILTERED, *way)
    check_placement(summary, way)

    def large(hits):
        return [(i, energy) for i, (_, energy) in enumerate(hits) if energy > 0 and len(hits) >= 3]

    busy = [event for event in events if len(event[3]) >= 3]
    taken = [(n, hits) for _, _, n, hits in events if len(hits) >= 3 or n % 2 == 0]
    assert ids("all.h5", "event") == [(n,) for n, _ in taken]
    assert by_event("all.h5", "hits", "channel", "energy") == [hits for _, hits in taken]
    assert by_event("all.h5", "large", "hit", "energy") == [large(hits) for _, hits in taken]
    assert by_event("all.h5", "traced", "channel") == [
        [(hits[i][0],) for i, _ in large(hits) if n % 2] for n, hits in taken
    ]
    assert ids("some.h5", "event") == [(n,) for _, _, n, _ in busy if n % 3 == 0 or n % 2]
    assert summary["filters"] == {
        "busy": {"seen": EVENTS, "accepted": len(busy)},
        "even": {"seen": EVENTS, "accepted": EVENTS // 2},
        "third": {"seen": len(busy), "accepted": sum(event[2] % 3 == 0 for event in busy)},
    }
    assert summary["events"] == {"read": EVENTS, "written": len(taken), "filtered": EVENTS - len(taken), "failed": 0}
    assert f"{len(busy)} of {EVENTS} events accepted by busy" in summary["stderr"]


@pytest.mark.parametrize("way", BACK_ENDS)
def test_references_resolve_after_a_filter_and_a_file(way):
    make_input()
    run(FILTERED, *way)
    with h5py.File("some.h5") as file:
        assert file["large/hit"].attrs["reference_into"] == "hits"
    run(START + "[factory follow]\n[sink out]\ntables = traced\nfile = out.h5", *way, source__files="some.h5")
    hits, large = by_event("some.h5", "hits", "channel", "energy"), by_event("some.h5", "large", "energy")
    channels = [{energy: channel for channel, energy in event} for event in hits]
    assert sum(map(len, large)) > 100
    assert by_event("out.h5", "traced", "channel") == [
        [(known[energy],) for (energy,) in event] for known, event in zip(channels, large)
    ]


@pytest.mark.parametrize("way", BACK_ENDS)
def test_no_task_runs_for_batches_that_are_wholly_rejected(way):
    make_input()
    summary = run(FILTERED, *way, busy__least=99)
    assert summary["factories"]["pick"]["tasks"] == summary["factories"]["third"]["tasks"] == {}
    assert ids("some.h5", "event") == []
    assert by_event("all.h5", "large", "hit") == [[]] * (EVENTS // 2)


UNFOLDED = (
    START
    + """
[factory busy]
type = enough
least = 2
[factory split]
require = busy
[factory full]
type = enough
in.hits = window_hits
least = 2
[factory compare]
require = full
[factory sums]
type = add_up
in.hits = window_hits
[sink out]
tables = window_hits; windows; shares
file = out.h5
[sink totals]
tables = sums
file = sums.csv
"""
)


@pytest.mark.parametrize(
    ("way", "reader"),
    [*(pytest.param(*p.values, "compare", id=p.id, marks=p.marks) for p in WAYS), (CPU, "compare_on_host")],
)
def test_unfolded_events_have_their_rows_and_see_their_parent(way, reader):
    windows = [
        (run_, n * 1000000 + index, first, hits[first : first + 5], hits)
        for run_, _, n, hits in make_input()
        if len(hits) >= 2
        for index, first in enumerate(i for i, hit in enumerate(hits) if hit[0] % 2 == 0)
    ]
    summary = run(UNFOLDED, *way, compare__type=reader, split__width=5)
    check_placement(summary, way)
    assert ids("out.h5", "run", "event", "time") == [(run_, n, 10 * first) for run_, n, first, _, _ in windows]
    assert by_event("out.h5", "window_hits", "channel", "energy") == [own for _, _, _, own, _ in windows]
    assert by_event("out.h5", "windows", "start") == [[(first,)] for _, _, first, _, _ in windows]
    assert by_event("out.h5", "shares", "own", "all", "channel") == [
        [(len(own), len(hits), own[0][0])] if len(own) >= 2 else [] for _, _, _, own, hits in windows
    ]
    assert read_csv("sums.csv")["count"].sum() == sum(len(window[3]) for window in windows)
    assert summary["levels"] == {"windows": {"events": len(windows)}}
    assert summary["events"]["written"] == summary["filters"]["busy"]["accepted"]


@pytest.mark.parametrize("way", DEVICES)
def test_overlapping_ranges_may_outgrow_their_table(way):
    write_h5("in.h5", {"hits": ([200], {"channel": np.zeros(200, "u4"), "energy": np.arange(200.0)})})
    run(UNFOLDED, *way, split__width=200)
    assert by_event("out.h5", "window_hits", "energy") == [[(float(i),) for i in range(n, 200)] for n in range(200)]


@pytest.mark.parametrize("way", BACK_ENDS)
def test_a_range_past_its_parent_fails_the_event(way):
    write_h5("in.h5", {"hits": ([0, 4], {"channel": np.array([0, 1, 1, 0], "u4"), "energy": np.zeros(4)})})
    error = run(UNFOLDED, *way, split__beyond=1, status=1)["error"]
    assert "event 1000001: " in error
    assert "past the rows of its parent" in error


FOLDED = (
    START
    + """
[factory busy]
type = enough
[factory job_sums]
type = add_up
[factory run_sums]
type = add_up
per = run
[factory block_sums]
type = add_up
per = block
require = busy
[factory run_means]
type = mean
x = block_sums.count
per = run
[factory channel_mean]
type = mean
x = hits.channel
[sink of_job]
tables = job_sums; channel_mean
file = job.h5
[sink of_runs]
tables = run_sums; run_means
file = runs.h5
[sink of_blocks]
tables = block_sums
file = blocks.h5
"""
)


def sums_of(events):
    energies = [[energy for *_, hits in events for c, energy in hits if c == channel] for channel in range(8)]
    return [(len(terms), math.fsum(terms)) for terms in energies]


def wild(random, count):
    """Terms that cancel over 600 orders of magnitude, which only an exact sum survives."""
    values = random.normal(size=count) * 10.0 ** random.integers(-300, 300, count)
    values[1::2] = -values[: count // 2 * 2 : 2] * (random.random(count // 2) < 0.9)
    return random.permutation(values)


@pytest.mark.parametrize("way", WAYS)
def test_folds_are_exact_and_a_run_that_recurs_has_one_result(way):
    events = make_input(wild)
    summary = run(FOLDED, *way)
    check_placement(summary, way)
    blocks = sorted({event[:2] for event in events})
    assert by_event("job.h5", "job_sums", "count", "energy") == [sums_of(events)]
    assert ids("runs.h5", "run", "event") == [(3, 0), (5, 0), (7, 0)]
    assert by_event("runs.h5", "run_sums", "count", "energy") == [
        sums_of([event for event in events if event[0] == run_]) for run_ in (3, 5, 7)
    ]
    assert ids("blocks.h5", "run", "block") == blocks
    assert by_event("blocks.h5", "block_sums", "count", "energy") == [
        sums_of([event for event in events if event[:2] == block]) for block in blocks
    ]
    assert by_event("runs.h5", "run_means", "mean", "count") == [
        [(sum(len(event[3]) for event in events if event[0] == run_) / 16, 16)] for run_ in (3, 5, 7)
    ]
    channels = [channel for *_, hits in events for channel, _ in hits]
    assert by_event("job.h5", "channel_mean", "mean") == [[(sum(channels) / len(channels),)]]
    assert summary["events"] == {"read": EVENTS, "written": EVENTS, "filtered": 0, "failed": 0}


@pytest.mark.parametrize("way", BACK_ENDS)
def test_sums_round_once_and_keep_what_is_no_number(way):
    tiny, huge, inf = 5e-324, 1.7e308, math.inf
    cases = [
        ([1, 2**-53], 1),
        ([1, 2**-53, tiny], 1 + 2**-52),
        ([-1 - 2**-52, -(2**-53)], -1 - 2**-51),
        ([tiny, tiny, -1, 1], 2 * tiny),
        ([huge, huge, -huge], huge),
        ([-huge, -huge], -inf),
        ([inf, -1], inf),
        ([inf, -inf], math.nan),
    ]
    channel = np.array([index for index, (terms, _) in enumerate(cases) for _ in terms], "u4")
    energy = np.array([term for terms, _ in cases for term in terms], float)
    write_h5("in.h5", {"hits": ([1] * len(channel), {"channel": channel, "energy": energy})})
    run(FOLDED, *way)
    np.testing.assert_array_equal(read_h5("job.h5", "job_sums")["energy"], [total for _, total in cases])


def test_without_events_the_job_has_a_result_and_no_run_has():
    make_input()
    run(FOLDED, *CPU, "--events", "0")
    assert by_event("job.h5", "job_sums", "count", "energy") == [[(0, 0)] * 8]
    assert ids("runs.h5", "run") == []


LEARNING = (
    START
    + """
[condition offset]
from = better
until = improve
[condition occupancy]
from = counts
[factory counts]
type = add_up
[factory quiet]
most = 150
[factory shift]
in.hits = quiet_hits
[factory residual]
type = mean
x = shifted.energy
per = run
[factory improve]
[sink out]
tables = shifted
file = out.h5
[sink values]
tables = offset
file = offset.csv
"""
)


def learn(events, limit=20):
    """Returns each run's offset, the passes, and the events without the noisy channel."""
    counts = [count for count, _ in sums_of(events)]
    quiet = [(run_, [hit for hit in hits if counts[hit[0]] <= 150]) for run_, _, _, hits in events]
    offsets = {3: 0, 5: 0, 7: 0}
    for passes in range(1, limit + 1):
        left = {r: [e - offsets[r] for run_, hits in quiet if run_ == r for _, e in hits] for r in offsets}
        means = {r: math.fsum(terms) / len(terms) for r, terms in left.items()}
        offsets = {r: offsets[r] + means[r] / 2 for r in offsets}
        if max(map(abs, means.values())) < 0.1 or passes == limit:
            return offsets, passes, quiet


def check_learned(events, summary, limit=20):
    offsets, passes, quiet = learn(events, limit)
    assert read_csv("offset.csv")["offset"].tolist() == list(offsets.values())
    assert by_event("out.h5", "shifted", "channel", "energy") == [
        [(channel, energy - offsets[run_]) for channel, energy in hits] for run_, hits in quiet
    ]
    assert summary["passes"] == passes + 2
    assert summary["conditions"]["offset"]["passes"] == passes
    assert summary["events"] == {"read": EVENTS, "written": EVENTS, "filtered": 0, "failed": 0}
    return passes


@pytest.mark.parametrize("way", WAYS)
def test_passes_learn_one_condition_after_another(way):
    events = make_input()
    summary = run(LEARNING, *way)
    check_placement(summary, way)
    assert check_learned(events, summary) > 2
    assert summary["conditions"]["offset"]["converged"]


@pytest.mark.parametrize(("room", "cached"), [("1 GiB", True), ("4 KiB", False), ("0", False)])
def test_only_what_has_changed_runs_again_where_the_rest_fits(room, cached):
    events = make_input()
    summary = run(LEARNING, *CPU, "--batch", "60", job__pass_cache=room)
    passes = check_learned(events, summary)
    runs = {name: one["tasks"]["cpu"] / 5 for name, one in summary["factories"].items()}
    assert (runs["counts"], runs["residual"], runs["shift"]) == (1, passes, passes + 1)
    assert runs["quiet"] == (1 if cached else passes + 1)
    assert (summary["host"]["pass_cache_bytes"] > 4096) == cached


def test_a_selection_is_kept_between_passes():
    events = make_input()
    summary = run(LEARNING + "[factory even]\ntype = every", *CPU, "--batch", "60", quiet__require="even")
    counts = [count for count, _ in sums_of(events)]
    offsets = dict(zip((3, 5, 7), read_csv("offset.csv")["offset"]))
    assert by_event("out.h5", "shifted", "energy") == [
        [(energy - offsets[run_],) for channel, energy in hits if n % 2 == 0 and counts[channel] <= 150]
        for run_, _, n, hits in events
    ]
    assert summary["factories"]["even"]["tasks"] == summary["factories"]["quiet"]["tasks"] == {"cpu": 5}
    assert summary["filters"]["even"] == {"seen": EVENTS, "accepted": EVENTS // 2}


def test_passes_that_dont_converge_fail_the_job_unless_it_asks_for_just_so_many():
    events = make_input()
    summary = run(LEARNING, *CPU, status=1, offset__passes=2)
    assert not summary["conditions"]["offset"]["converged"]
    assert 'condition "offset" has not converged in 2 passes' in summary["error"]
    assert "-P offset.until= -P offset.passes=2" in summary["error"]
    assert not Path("out.h5").exists() and not Path("offset.csv").exists()
    check_learned(events, run(LEARNING, *CPU, offset__until="", offset__passes=2), 2)


def test_the_first_pass_starts_from_the_file():
    make_input()
    Path("start.csv").write_text("offset\n1000\n")
    run(LEARNING.replace("until = improve", "file = start.csv"), *CPU)
    assert read_csv("offset.csv")["offset"] == pytest.approx([500.5] * 3, abs=0.3)


def test_passes_over_a_pipe_are_refused():
    Path("job.ini").write_text(LEARNING.replace("files = in.h5", "files = -\ntype = csv"))
    done = vesper("run", "job.ini", *CPU, input="event,channel,energy\n1,1,1\n", status=2)
    assert "takes several passes" in done.stderr


@pytest.mark.parametrize(
    ("job", "keys", "words"),
    [
        (FILTERED, {"pick__require": "bussy"}, 'requires "bussy", which is no filter. Did you mean "busy"?'),
        (FILTERED, {"all__require": "large"}, '"large", which is no filter'),
        (FILTERED, {"pick__require": "busy and"}, "-P pick.require: pick.require: it needs a filter's name at its end"),
        (FILTERED, {"pick__require": "busy && even"}, 'needs "and" or "or" at "&& even"'),
        (FILTERED, {"all__require": "(busy or even"}, 'or ")" at its end'),
        (FILTERED, {"pick__require": "not " * 5000 + "busy"}, "levels of nesting"),
        (FILTERED, {"busy__require": "third"}, "there is a cycle"),
        (FILTERED, {"pick__per": "run"}, "folds nothing"),
        (UNFOLDED, {"out__tables": "hits; shares"}, "Give each level a sink of its own"),
        (UNFOLDED, {"compare__require": "busy"}, "Let the factory that unfolds require it"),
        (UNFOLDED, {"compare__in__window_hits": "hits"}, "PARENT reads a table of the level above"),
        (UNFOLDED, {"compare__in__hits": "window_hits"}, "isn't of the one just above"),
        (FOLDED, {"run_means__per": "block"}, "reads the results of blocks, so it can't fold per block"),
        (FOLDED, {"run_sums__per": "day"}, '"day" is none of job, run and block'),
        (FOLDED, {"channel_mean__x": ""}, "needs a column, as `x = TABLE.COLUMN`"),
        (FOLDED, {"channel_mean__x": "hits"}, "Name a column, as in `hits."),
        (FOLDED, {"channel_mean__x": "hits.chanel"}, 'no column "chanel". Did you mean "channel"?'),
        (FOLDED, {"channel_mean__x": "hits.channel[1][0]"}, "rows are needed here"),
        (LEARNING, {"offset__from": "shifted"}, "is no fold's result"),
        (LEARNING, {"offset__from": "beter"}, 'Did you mean "better"?'),
        (LEARNING, {"offset__from": "counts"}, 'has no column "offset"'),
        (LEARNING, {"offset__until": "better"}, '"better" is no filter'),
        (LEARNING, {"offset__passes": "0"}, "at least one pass"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_wrong_graph_is_refused(job, keys, words):
    make_input()
    assert words in run(job, *CPU, status=2, **keys)["error"]


@needs("nvrtc")
@pytest.mark.parametrize("job", [FILTERED, UNFOLDED, LEARNING], ids=["filters", "levels", "folds"])
def test_they_compile_for_cuda(job):
    make_input()
    Path("job.ini").write_text(job)
    assert "cubin" in vesper("check", "job.ini", *CPU, "-v", "--cuda-arch", "sm_90").stderr


@needs("opencl")
@pytest.mark.parametrize("job", [UNFOLDED, LEARNING], ids=["levels", "passes"])
def test_validating_compares_every_level_and_writes_nothing(job):
    make_input()
    summary = run(job, "--workers", "cpu=1,opencl=1", job__validate="true")
    assert summary["stderr"].count("is the same on cpu, opencl0") == len(summary["factories"])
    assert not Path("out.h5").exists()
