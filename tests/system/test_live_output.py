"""What leaves, and what comes in, while a job runs: series of files, early results, and stores that are followed."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from running import running
from support import BACK_ENDS, CPU, TIMEPIX_JOB, read_csv, read_h5, run, vesper, write_h5
from test_conditions import intervals, payload

HITS = "[job]\nplugins = folds; graphs; conditions\n[source]\nfiles = in.h5\n"
SKIM = (
    HITS
    + """
[condition wanted]
intervals = intervals.csv
[factory look_up]
[sink output]
tables = hits; seen
file = out.h5
"""
)
LIVE = """
[job]
plugins = folds; graphs; conditions
[source]
type = csv
files = tcp-listen://0
table = hits
block_column = block
columns = channel: uint32; energy: double
"""
HEADER = b"run,block,event,channel,energy\n"
TALLIES = """
[factory blocks]
type = tally_on_host
per = block
[factory runs]
type = add_tallies
in.tallies = blocks
per = run
[sink blocks_out]
tables = blocks
file = blocks.csv
[sink runs_out]
tables = runs
file = runs.csv
"""
FOLLOWING = """
[condition wanted]
store = c.db
follow = true
[condition twice]
type = combine
in.left = wanted
in.right = wanted
[factory look_up]
in.wanted = twice
[factory all]
type = tally_on_host
[sink output]
tables = seen; hits
file = out.h5
new_file = 1 events
[sink total]
tables = all
file = total.h5
"""


def names(pattern):
    return sorted(path.name for path in Path().glob(pattern))


def rows(*events):
    """One hit for each (run, block, event)."""
    return b"".join(b"%d,%d,%d,1,1.5\n" % event for event in events)


def lines(path):
    return Path(path).read_text().splitlines()[1:]


def write_hits(runs, **identifiers):
    counts = np.random.default_rng(1).integers(0, 9, len(runs))
    counts[len(runs) // 2] = 500
    columns = {"channel": np.arange(counts.sum(), dtype="u4") % 8, "energy": np.arange(counts.sum()) / 2}
    write_h5("in.h5", {"hits": (counts, columns)}, run=runs, **identifiers)
    return counts, columns["energy"]


def test_files_end_at_the_same_events_for_any_batches_and_each_has_its_provenance():
    runs = np.repeat([1, 2, 1, 7], 50)
    counts, energy = write_hits(runs)
    intervals((1, 1, 10), (2, "", 20))
    # An event has 24 bytes, 8 for each table, 8 in `seen` and 12 for each hit.
    expected, size = [], 0
    for event, more in enumerate(48 + 12 * counts):
        if not event or runs[event] != runs[event - 1] or size + more > 3072 or len(expected[-1]) == 30:
            expected.append([])
            size = 0
        expected[-1].append(event)
        size += more
    for batch in (1, 7, 1000):
        keys = {"output__file": f"b{batch}.h5", "output__new_file": "run; 3 KiB; 30 events; 1 h"}
        summary = run(SKIM, *CPU, "--batch", batch, **keys)
        files = names(f"b{batch}[-.]*")
        assert files == [f"b{batch}-{i + 1:06}-run{runs[own[0]]}.h5" for i, own in enumerate(expected)]
        assert summary["sinks"]["output"] == {"events": 200, "files": len(files)}
        assert [read_h5(name, "events")["event"].tolist() for name in files] == expected
        assert np.concatenate([read_h5(name, "hits")["energy"] for name in files]).tolist() == energy.tolist()
        for name, own in zip(files, expected):
            assert read_h5(name, "provenance")["since"].tolist() == [str(min(runs[own[0]], 2))]
            assert np.diff(read_h5(name, "hits")["offsets"]).tolist() == counts[own].tolist()


def test_a_series_replaces_nothing():
    write_hits([1] * 4)
    job = HITS + "[sink output]\ntables = hits\nfile = out.csv\nnew_file = 3 events\n"
    Path("out.csv").write_text("mine")
    run(job, *CPU)
    first = {name: Path(name).read_bytes() for name in names("out*")}
    assert list(first) == ["out-000001.csv", "out-000002.csv", "out.csv"] and first["out.csv"] == b"mine"
    assert "up to out-000002.csv" in run(job, *CPU, status=2)["error"]
    Path("out.unfinished.csv").write_text("left by a kill")
    run(job, *CPU, output__continue_series=True)
    assert names("out*") == sorted([*first, "out-000004.csv", "out-000005.csv", "out.unfinished-000003.csv"])
    assert all(Path(name).read_bytes() == content for name, content in first.items())
    assert Path("out.unfinished-000003.csv").read_text() == "left by a kill"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"output__new_file": "10"}, '"10" is none of'),
        ({"output__new_file": "5 m"}, '"5 m" is none of'),
        ({"output__new_file": "0 s"}, '"0 s" is none of'),
        ({"output__file": "-"}, "standard output is no file"),
        ({"output__file": "tcp-listen://0", "output__type": "csv"}, "a csv sink can't send"),
        ({"job__shard": "1/2"}, "not for shards"),
        ({"job__resume": True}, "can't go back to a checkpoint"),
        ({"job__results": "early"}, "no fold with `per = run`"),
    ],
)
def test_what_cannot_be_is_refused(keys, words):
    write_hits([1] * 4)
    job = HITS + "[sink output]\ntables = hits\nfile = out.h5\nnew_file = run\n"
    assert words in run(job, *CPU, status=2, **keys)["error"] and not names("out*")


def test_a_file_is_completed_in_time_while_nothing_comes_and_when_the_job_fails():
    job = LIVE + "[sink output]\ntables = hits\nfile = out.h5\nnew_file = 50 ms\n[sink all]\ntables = hits\n"
    with running(job + "file = all.csv\nnew_file = 1 h\n", *CPU) as live, live.connect() as connection:
        connection.sendall(HEADER + rows((1, 0, 0), (1, 0, 1)))
        live.wait_until(Path("out-000001.h5").exists, "a file")
        assert read_h5("out-000001.h5", "events")["event"].tolist() == [0]
        Path("out-000002.h5").write_text("in the way")
        connection.sendall(rows((1, 0, 2)))
        assert "File exists" in live.finish(1)["error"]
    assert Path("out-000002.h5").read_text() == "in the way"
    assert read_h5("out.unfinished.h5", "events")["event"].tolist() == [1]
    assert lines("all-000001.csv")[0] == "1,0,1,1.5"


def test_a_gap_in_the_input_is_in_one_file_of_a_series():
    job = LIVE + "reconnect = true\n[sink output]\ntables = hits\nfile = out.h5\nnew_file = run\n"
    with running(job, *CPU) as live:
        live.send(HEADER + rows((1, 0, 0), (1, 0, 1)))
        live.send(HEADER + rows((2, 0, 0), (3, 0, 0), (4, 0, 0)))
        live.interrupt()
    found = [read_h5(name, "provenance")["condition"].tolist() for name in names("out-*")]
    assert found[:3] == [[], ["gap in source"], []]


def test_results_leave_when_their_block_or_run_ends():
    job = LIVE + TALLIES + "[sink save]\ntype = store\ntables = runs\nstore = c.db\n"
    keys = {"blocks_out__new_file": "block", "runs_out__new_file": "run"}
    with running(job, *CPU, **keys) as live, live.connect() as connection:
        connection.sendall(HEADER + rows((1, 0, 0), (1, 0, 1), (1, 3, 2), (1, 3, 3)))
        live.wait_until(Path("blocks-000001-run1-block0.csv").exists, "a block's result")
        assert lines("blocks-000001-run1-block0.csv") == ["1,0,0,2,2"] and not names("runs-*")
        connection.sendall(rows((1, 3, 4), (2, 0, 0), (2, 0, 1)))
        live.wait_until(Path("runs-000001-run1.csv").exists, "a run's result")
        assert lines("runs-000001-run1.csv") == ["1,0,5,5"]
        assert vesper("conditions", "show", "c.db", "runs", "--at", 1).stdout.endswith("0,5,5\n")
        connection.sendall(rows((1, 3, 5), (1, 3, 6)))
        assert "after the result of run 1, block 3 has left" in live.finish(1)["error"]
    assert len(vesper("conditions", "list", "c.db").stdout.splitlines()) == 2


@pytest.mark.parametrize("way", BACK_ENDS)
def test_early_results_are_those_that_the_end_gives(way):
    """Events and results read one condition, and another that is derived from it."""
    write_hits(np.arange(120) // 20 + 1, block=np.arange(120) // 7)
    intervals((1, "1:1", 1), ("1:2", "3:6", 2), ("3:7", 4, 3), (5, "", 1))
    job = (
        SKIM
        + TALLIES
        + """
[condition derived]
type = combine
in.left = wanted
in.right = wanted
[factory scaled]
type = mark_tally
in.tallies = runs
[factory scaled_blocks]
type = mark_tally
in.tallies = blocks
in.wanted = derived
[factory all]
type = add_tallies
in.tallies = runs
[sink all_out]
tables = all
file = all.csv
"""
    )
    job = job.replace("[factory look_up]", "[factory look_up]\nin.wanted = derived")
    keys = {"runs_out__tables": "scaled", "blocks_out__tables": "scaled_blocks", "blocks_out__file": "blocks.h5"}
    tables = [("out.h5", "seen"), ("out.h5", "provenance")]
    tables += [("blocks.h5", name) for name in ("scaled_blocks", "events", "provenance")]
    found = []
    for when, batch in ("at_end", 0), ("early", 0), ("early", 2):
        summary = run(job, *way, "--batch", batch, job__results=when, **keys)
        columns = [{name: values.tolist() for name, values in read_h5(*one).items()} for one in tables]
        found.append((columns, lines("runs.csv"), lines("all.csv"), summary["events"], summary["sinks"]))
    assert found[0] == found[1] == found[2]
    assert read_csv("runs.csv")["value"].tolist() == [20001, 20002, 20002, 20003, 20001, 20001]


def test_a_job_takes_additions_from_the_next_block_and_its_provenance_repeats_it():
    def add(value, since, name="wanted"):
        vesper("conditions", "add", "c.db", name, payload(value), "--since", since)

    def records(name):
        found = read_h5(name, "provenance")
        return list(zip(*(found[column].tolist() for column in ("condition", "origin", "hash", "first_event"))))

    def values(stem):
        return [(read_h5(name, "seen")["value"].tolist(), records(name)) for name in names(f"{stem}-*")]

    job = LIVE + FOLLOWING
    add(1, 1)
    with running(job, *CPU, source__record="saved.csv") as live:
        with live.connect() as connection:
            connection.sendall(HEADER + rows((1, 0, 0), (1, 0, 1)))
            live.wait_until(Path("out-000001.h5").exists, "the first event")
            add(2, 1)
            add(9, 1, "other")
            connection.sendall(rows((1, 1, 2), (1, 1, 3)))
            live.wait_until(Path("out-000003.h5").exists, "the second block")
            add(3, 2)
            connection.sendall(rows((1, 2, 4), (2, 0, 5)))
        summary = live.finish()
    add(4, 1)
    assert [value for (value,), _ in values("out")] == [32, 32, 64, 64, 64, 96]
    assert summary["conditions"]["wanted"]["as_of"] == "#1 from 1:0; #2 from 1:1; #4 from 1:2"
    for files, stem, source in (names("out-*"), "again", "replay://saved.csv"), (["total.h5"], "anew", "saved.csv"):
        origins = [origin for name in files for condition, origin, *_ in records(name) if condition == "wanted"]
        as_of = "; ".join(origin.partition(" as of ")[2] for origin in origins)
        keys = {"output__file": f"{stem}.h5", "total__file": f"{stem}_total.h5", "wanted__as_of": as_of}
        run(job, *CPU, source__files=source, **keys)
        assert values(stem) == values("out")
    refused = run(job, *CPU, source__files="saved.csv", wanted__as_of="#9 from 1", status=2)
    assert "has no addition #9" in refused["error"]


def test_a_cameras_blocks_are_periods_of_its_clock():
    run(TIMEPIX_JOB, *CPU, source__block_ns=1e7, source__slice_ns=3e6, output__file="out.h5")
    events = read_h5("out.h5", "events")
    periods = [len(list(same)) for _, same in itertools.groupby(events["time"] // 10**7)]
    assert len(periods) > 2 and np.bincount(events["block"]).tolist() == periods
