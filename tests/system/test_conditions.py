"""Intervals, providers, derived conditions, and their copies on devices."""

import hashlib
import random
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import BACK_ENDS, CPU, DEVICES, MIXED, MIXES, needs, peak_mib, read_h5, run, vesper, write_h5

JOB = """
[job]
plugins = conditions; host
[source]
files = in.h5
[condition wanted]
intervals = intervals.csv
[factory look_up]
[sink output]
tables = seen
file = out.h5
"""
COUNTING = JOB.replace("files = in.h5", "type = counter").replace("intervals = intervals.csv", "provider = formula")


def payload(value):
    Path(f"{value}.csv").write_text(f"value\n{value}\n")
    return f"{value}.csv"


def intervals(*rows, path="intervals.csv"):
    Path(path).write_text(
        "since,until,file\n" + "".join(f"{since},{until},{payload(value)}\n" for since, until, value in rows)
    )


def events(**identifiers):
    count = len(next(iter(identifiers.values())))
    write_h5("in.h5", {"unused": ([0] * count, {"n": np.zeros(0)})}, **identifiers)


def seen(table="seen"):
    return read_h5("out.h5", table)["value"].tolist()


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_runs_blocks_and_recurring_runs(workers):
    intervals(("8:2", "", 3), (1, 7, 1), (8, "8:1", 2))
    events(run=[7, 8, 8, 8, 7, 1, 4000000000], block=[9, 0, 1, 2, 4294967295, 0, 0])
    summary = run(JOB, *workers, "--batch", 100)
    assert seen() == [1, 2, 2, 3, 1, 1, 3]
    assert summary["conditions"]["wanted"]["loads"] == 3 and summary["batches"] == 5


def test_times_include_both_ends():
    intervals(("@-5", "@9", 1), ("@10", "@10", 2), ("@11", "", 3))
    events(time=[-5, 9, 10, 11, 2**62, 0])
    run(JOB, *CPU)
    assert seen() == [1, 1, 2, 3, 3, 1]


def test_a_condition_that_no_sink_needs_closes_no_batch():
    intervals((1, "", 1))
    intervals((1, 1, 5), path="other.csv")
    events(run=[1, 2, 3])
    idle = "[factory idle]\ntype = look_up\nin.wanted = other\nout.seen = unseen\n"
    assert run(JOB + "[condition other]\nintervals = other.csv\n" + idle, *CPU, "--batch", 9)["batches"] == 1


@pytest.mark.parametrize(
    "identifiers, rows, message",
    [
        (
            {"run": [2040, 2041]},
            [(1, 2040, 1), (2050, "", 2)],
            'run 2041, event 1: no "wanted" condition is valid here. The nearest interval is runs 1-2040',
        ),
        ({"run": [2049]}, [(1, 2040, 1), (2050, "", 2)], "nearest interval is run 2050 onwards"),
        ({"time": [5, 11]}, [("@0", "@10", 1)], "at time @11. The nearest interval is times @0-@10"),
        ({"time": [-(2**63)]}, [("@0", "", 1)], "the event has no time"),
    ],
)
def test_an_event_without_a_payload_fails(identifiers, rows, message):
    intervals(*rows)
    events(**identifiers)
    summary = run(JOB, *CPU, status=1)
    assert message in summary["error"] and summary["events"]["failed"] == 1 and not Path("out.h5").exists()


@pytest.mark.parametrize(
    "rows, message",
    [
        ([(5, 9, 1), (1, 5, 2)], "intervals.csv:2: runs 5-9 overlaps runs 1-5 on line 3"),
        ([(1, "", 1), (7, 8, 2)], "intervals.csv:3: runs 7-8 overlaps run 1 onwards"),
        ([(9, 5, 1)], 'intervals.csv:2: column 2 ("until"): the interval from 9 to 5 is reversed'),
        ([(1, "@5", 1)], "mixes a run and a time"),
        ([(1, 2, 1), ("@1", "@2", 1)], "can't be in one file with"),
        ([("x", 2, 1)], 'intervals.csv:2: column 1 ("since"): "x" is not a number'),
        ([], "lists no intervals"),
    ],
)
def test_bad_intervals_are_refused(rows, message):
    intervals(*rows)
    events(run=[1])
    assert message in run(JOB, *CPU, status=2)["error"]


def test_a_payload_of_other_columns_is_refused():
    events(run=[1])
    Path("bad.csv").write_text("valeu\n1\n")
    error = run(JOB, *CPU, wanted__file="bad.csv", status=1)["error"]
    assert 'condition "wanted": bad.csv:1: the header has no column "value". Did you mean "valeu"?' in error


def derived(name, left, right, kind="combine"):
    return f"[condition {name}]\ntype = {kind}\nin.left = {left}\nin.right = {right}\n"


def test_a_cycle_of_derived_conditions_is_refused():
    events(run=[1])
    intervals((1, "", 1))
    error = run(
        JOB + derived("a", "wanted", "b") + derived("b", "a", "wanted"), *CPU, look_up__in__wanted="a", status=2
    )["error"]
    assert "a cycle of derived conditions: a needs b, which needs a." in error


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_a_derived_condition_that_fails_fails_the_job(workers):
    events(run=[1, 1, 2, 2, 1])
    intervals((1, 1, 1), (2, 2, -1))
    summary = run(
        JOB + derived("a", "wanted", "wanted") + derived("b", "a", "a"), *workers, look_up__in__wanted="b", status=1
    )
    assert (
        'run 2, event 2: condition "a": it can\'t be negative.' in summary["error"]
        and summary["events"]["written"] == 2
    )


def random_history(rng, by_time, overlapping):
    """Rows of (first, last, value) on 40 positions, the later winning."""
    cuts = [0, *sorted(rng.sample(range(1, 40), rng.randint(0, 8))), 40]
    rows = [(first, end - 1, rng.randrange(12)) for first, end in zip(cuts, cuts[1:])]
    rng.shuffle(rows)
    rows += [(*sorted(rng.choices(range(40), k=2)), rng.randrange(12)) for _ in range(4 * overlapping)]

    def spell(position):
        return f"@{position}" if by_time else f"{position // 4}:{position % 4}"

    return rows, [(spell(first), spell(last), value) for first, last, value in rows]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("workers", [pytest.param(CPU, id="cpu"), *MIXES])
def test_random_jobs_match_a_plain_lookup(workers, seed):
    rng = random.Random(seed)
    places = np.repeat([rng.randrange(40) for _ in range(40)], 3)
    times = np.array([rng.randrange(40) for _ in places])
    events(run=places // 4, block=places % 4, time=times)
    job, expected, contents = "[job]\nplugins = conditions\n[source]\nfiles = in.h5\n", {}, {}
    for name in "abcd":
        by_time, stored = rng.random() < 0.3, rng.random() < 0.5
        rows, spelt = random_history(rng, by_time, stored)
        for since, until, value in spelt if stored else []:
            vesper("conditions", "add", "c.db", name, payload(value), "--since", since, "--until", until)
        intervals(*spelt, path=f"{name}.intervals")
        job += f"[condition {name}]\n" + ("store = c.db\n" if stored else f"intervals = {name}.intervals\n")
        expected[name] = np.array(
            [[v for first, last, v in rows if first <= p <= last][-1] for p in (times if by_time else places)]
        )
        contents[name] = expected[name].tolist()
    for name in "efgh":
        left, right = rng.choices(list(expected), k=2)
        job += derived(name, left, right, rng.choice(["combine", "combine_on_host"]))
        expected[name] = (31 * expected[left] + expected[right]) % 1000003
        contents[name] = list(zip(contents[left], contents[right]))
    read = rng.sample(list(expected), 4)
    job += "".join(f"[factory read_{n}]\ntype = look_up\nin.wanted = {n}\nout.seen = seen_{n}\n" for n in expected)
    job += f"[sink output]\ntables = {';'.join('seen_' + n for n in read)}\nfile = out.h5\n"
    caching = seed % 2
    summary = run(job, *workers, "--batch", rng.choice([0, 1, 50]), job__conditions_cache="1 GiB" if caching else "0")
    for name in read:
        assert seen(f"seen_{name}") == expected[name].tolist()
    for name, used in summary["conditions"].items():
        assert used["loads"] == len(set(contents[name])) if caching else used["loads"] >= len(set(contents[name]))


@needs("two opencl")
@pytest.mark.parametrize("in_flight", [1, 16])
@pytest.mark.parametrize("on", ["opencl1", "opencl"])
def test_one_copy_on_each_device_that_reads_it(in_flight, on):
    intervals((1, 1, 1), (2, 2, 2), (3, 3, 3))
    events(run=np.repeat([1, 2, 1, 3, 2, 1], 20))
    job = JOB + "[factory again]\ntype = look_up\nout.seen = again\non = opencl0\n" * (on == "opencl")
    keys = {"output__tables": "seen;again"} if on == "opencl" else {}
    summary = run(job, *MIXED, "--batch", 1, job__in_flight=in_flight, look_up__on="opencl1", **keys)
    assert summary["conditions"]["wanted"]["copies"] == (
        {"opencl1": 3} if on == "opencl1" else {"opencl0": 3, "opencl1": 3}
    )
    assert summary["conditions"]["wanted"]["loads"] == 3 and seen() == np.repeat([1, 2, 1, 3, 2, 1], 20).tolist()


@pytest.mark.parametrize("scheduler", ["lws", "eager", "dmdas"])
@pytest.mark.parametrize("workers", MIXES)
def test_a_device_without_a_task_gets_no_copy(workers, scheduler):
    summary = run(
        COUNTING,
        *workers,
        "--batch",
        1,
        "--scheduler",
        scheduler,
        wanted__period=10**9,
        source__count=300,
        job__in_flight=16,
    )
    assert summary["conditions"]["wanted"]["copies"] == {
        d: 1 for d in summary["factories"]["look_up"]["tasks"] if d != "cpu"
    }


def test_batches_of_two_intervals_run_at_once():
    intervals((1, 1, 1), (2, 2, 2))
    events(run=[1, 2])
    run(JOB, *CPU, look_up__type="meet")
    assert seen() == [2, 1]


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_a_new_interval_for_every_event_takes_no_more_memory(workers):
    job = COUNTING + derived("twice", "wanted", "wanted")
    keys = {"look_up__in__wanted": "twice", "job__conditions_cache": "4 MiB", "wanted__rows": 200, "job__in_flight": 8}
    run(job, *workers, source__count=1, **keys)
    (few, short), (many, long) = (peak_mib(job, *workers, source__count=count, **keys) for count in (5000, 25000))
    assert seen() == [32 * n % 1000003 for n in range(25000)] and long["conditions"]["twice"]["loads"] == 25000
    # With CUDA the heap takes longer to level off. A table lost for each event would be a page each, or 78 MiB.
    assert many < few + (24 if "cuda" in workers else 12) and long["fallbacks"] == 0
    # Any of several devices may have had the work.
    on_devices = sum(one["peak_bytes"] for one in short["devices"].values())
    assert all(one["peak_bytes"] <= 1.5 * on_devices for one in long["devices"].values())


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_a_large_grid_goes_through_the_store(workers):
    shape = (256, 512, 512)
    grid = np.random.default_rng(0).random(shape, np.float32)
    with h5py.File("field.h5", "w") as file:
        file["bz"] = grid
    vesper("conditions", "add", "c.db", "field", "field.h5", "--since", 0)
    Path("field.h5").unlink()
    at = (np.random.default_rng(1).random((5000, 3)) * (np.array(shape) - 1.001)).astype("f4")
    write_h5("in.h5", {"positions": ([50] * 100, {"at": at})})
    job = JOB.replace("look_up", "interpolate").replace("wanted", "field").replace("seen", "samples")
    summary = run(job, *workers, field__store="c.db")
    Path("c.db").unlink()
    expected = []
    for point in at.astype("f8"):
        cube = grid[tuple(slice(int(p), int(p) + 2) for p in point)]
        for part in point % 1:
            cube = cube[0] * (1 - part) + cube[1] * part
        expected.append(cube)
    np.testing.assert_allclose(read_h5("out.h5", "samples")["bz"], expected, atol=1e-6)
    assert grid.nbytes == 256 << 20 and summary["fallbacks"] == 0


@pytest.mark.parametrize("origin, sign", [("wanted", 1), ("made", -1)])
def test_host_objects_are_destroyed_once(origin, sign):
    job = COUNTING + ("[condition made]\ntype = make_thing\n" if origin == "made" else "")
    summary = run(
        job,
        *CPU,
        look_up__type="look_up_thing",
        look_up__in__wanted=origin,
        source__count=6,
        wanted__period=20,
        job__conditions_cache=0,
    )
    assert seen() == [sign * (n // 2) for n in range(6)]
    assert sorted(summary["stdout"].splitlines()) == sorted(f"destroyed {sign * n}" for n in range(3))


@pytest.mark.parametrize("form", ["csv", "hdf5"])
def test_a_payload_can_have_several_tables(form):
    events(run=[1])
    Path("x.csv").write_text("value\n4\n")
    Path("y.csv").write_text("value\n5\n")
    with h5py.File("both.h5", "w") as file:
        file["x/value"], file["y/value"] = [4], [5.0]
    run(
        JOB + derived("sum", "wanted.x", "wanted.y"),
        *CPU,
        look_up__in__wanted="sum",
        wanted__file="y.csv;x.csv" if form == "csv" else "both.h5",
    )
    assert seen() == [31 * 4 + 5]


def test_an_hdf5_payload_loses_nothing_to_its_column_type():
    events(run=[1])
    with h5py.File("half.h5", "w") as file:
        file["value"] = [0.5]
    assert '"value" can\'t be read as int64' in run(JOB, *CPU, wanted__file="half.h5", status=1)["error"]


def test_provenance_says_which_payload_served_which_events():
    events(run=[1, 2, 3, 1])
    vesper("conditions", "add", "c.db", "wanted", payload(1), "--since", 1, "--tag", "prompt")
    vesper("conditions", "add", "c.db", "wanted", payload(2), "--since", 3, "--until", 3, "--tag", "prompt")
    summary = run(JOB, *CPU, "--verbose", wanted__store="c.db", wanted__tag="prompt")
    one, two = (hashlib.sha256(Path(f"{n}.csv").read_bytes()).hexdigest() for n in (1, 2))
    expected = {
        "hash": [one, two, one],
        "since": ["1", "3", "1"],
        "until": ["2", "3", "2"],
        "first_event": [0, 2, 3],
        "tag": ["prompt"] * 3,
    }
    records, stored = summary["conditions"]["wanted"]["payloads"], read_h5("out.h5", "provenance")
    for key, values in expected.items():
        assert [record[key] for record in records] == stored[key].tolist() == values
    assert [record["events"] for record in records] == [2, 1, 1] and summary["stderr"].count('"wanted" is now') == 3
    with h5py.File("out.h5") as file:
        assert file["provenance"].attrs["configuration"] == summary["configuration"]
    Path("out.h5").unlink()
    run(summary["configuration"])
    assert seen() == [1, 1, 2, 1]


@pytest.mark.parametrize("workers", DEVICES)
def test_payloads_beyond_a_small_device_are_evicted(workers):
    limits = {"STARPU_LIMIT_OPENCL_MEM": "16", "STARPU_LIMIT_CUDA_MEM": "64"}
    summary = run(COUNTING, *workers, env=limits, source__count=100, wanted__rows=200000)
    assert seen() == list(range(100)) and summary["fallbacks"] == 0
