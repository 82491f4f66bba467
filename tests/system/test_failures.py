"""Going on without events that fail, and on devices that are too small."""

import numpy as np
import pytest
from support import BACK_ENDS, CPU, DEVICES, needs, read_h5, run, write_h5
from test_graphs import EVENTS, FOLDED, LEARNING, UNFOLDED, by_event, ids, make_input

JOB = """
[job]
plugins = failing; graphs
on_error = skip
[source]
files = in.h5
[factory screen]
[factory count_calls]
[factory even]
type = every
on_error = stop
[factory later]
type = add_up
in.hits = checked
on_error = stop
[sink out]
tables = checked; calls
file = out.h5
require = even
[sink totals]
tables = counted; later
file = totals.h5
"""


def has(channel, hits):
    return any(hit[0] == channel for hit in hits)


def causes(summary):
    return {
        (one["factory"], one["message"]): (one["count"], [(e["run"], e["event"]) for e in one["first_events"]])
        for one in summary["failures"]
    }


def listed(events):
    return len(events), [(run_, n) for run_, _, n, _ in events[:10]]


@pytest.mark.parametrize("batch", [0, 1, 64])
@pytest.mark.parametrize("way", BACK_ENDS)
def test_skipping_loses_only_the_events_that_fail(way, batch):
    events = make_input()
    dead = [event for event in events if has(0, event[3])]
    noisy = [event for event in events if has(1, event[3]) and not has(0, event[3])]
    crowded = [event for event in events if len(event[3]) > 4]
    screened = [event for event in events if event not in dead + noisy]
    good = [event for event in screened if event not in crowded]
    written = [(n, hits) for _, _, n, hits in good if n % 2 == 0]

    summary = run(JOB, *way, "--batch", batch)
    assert ids("out.h5", "event") == [(n,) for n, _ in written]
    assert by_event("out.h5", "checked", "energy") == [[(e / c,) for c, e in hits] for _, hits in written]
    assert by_event("out.h5", "calls", "number", "note") == [[(n, "fine")] for n, _ in written]
    hits = sum(len(event[3]) for event in good)
    assert read_h5("totals.h5", "counted")["count"].sum() == read_h5("totals.h5", "later")["count"].sum() == hits
    assert summary["events"] == {
        "read": EVENTS,
        "written": len(written),
        "filtered": len(good) - len(written),
        "failed": EVENTS - len(good),
    }
    assert causes(summary) == {
        ("screen", "channel 0 is dead."): listed(dead),
        ("screen", "channel 1 is noisy."): listed(noisy),
        ("count_calls", "5 hits are too many."): listed(crowded),
    }
    assert f"{len(dead)} events failed in screen: channel 0 is dead. ({dead[0][0]}:{dead[0][2]}, " in summary["stderr"]
    assert ("cpu" in summary["factories"]["screen"]["tasks"]) == (way == CPU)


@pytest.mark.parametrize("batch", [1, 1000])
def test_a_count_is_tolerated_and_one_more_is_not(batch):
    crowded = [n for _, _, n, hits in make_input() if len(hits) > 4]
    keys = {"job__batch": batch, "job__on_error": "stop", "out__tables": "calls", "totals__tables": "later"}
    keys["later__in__hits"] = "hits"
    assert run(JOB, *CPU, **keys, count_calls__on_error=len(crowded))["events"]["failed"] == len(crowded)
    error = run(JOB, *CPU, **keys, count_calls__on_error=7, status=1)["error"]
    assert f'event {crowded[7]}: factory "count_calls": 5 hits are too many. (one failure more than the 7' in error


def test_the_jobs_count_is_shared_by_its_factories():
    make_input()
    total = sum(one["count"] for one in run(JOB, *CPU)["failures"])
    run(JOB, *CPU, job__on_error=total)
    run(JOB, *CPU, job__on_error=total - 1, status=1)
    run(JOB, *CPU, job__on_error=total - 1, count_calls__on_error="skip")
    assert "is neither stop, skip nor a number" in run(JOB, *CPU, job__on_error="ignore", status=2)["error"]


def test_a_factory_that_stops_overrides_the_job():
    first = next(n for _, _, n, hits in make_input() if len(hits) > 4)
    summary = run(JOB, *CPU, count_calls__on_error="stop", status=1)
    assert summary["error"].endswith(f'event {first}: factory "count_calls": 5 hits are too many.')


def test_only_replays_one_event():
    events = make_input()
    run_, _, n, _ = [event for event in events if has(0, event[3])][30]
    summary = run(JOB, *CPU, job__only=f"{run_}:{n}", job__on_error="stop", count_calls__most=9, status=1)
    assert summary["error"] == f'run {run_}, event {n}: factory "screen": channel 0 is dead.'
    assert summary["events"]["read"] == 1
    assert "the input has no run 7, event 70" in run(JOB, *CPU, job__only="7:70", status=1)["error"]
    assert "is not RUN:EVENT" in run(JOB, *CPU, job__only="70", status=2)["error"]


def test_an_unfolded_event_fails_alone():
    make_input()
    run(UNFOLDED, *CPU)
    before = list(zip(ids("out.h5", "event"), by_event("out.h5", "window_hits", "channel")))
    job = UNFOLDED.replace("graphs", "graphs; failing") + "[factory screen]\nin.hits = window_hits"
    summary = run(job, *CPU, job__on_error="skip", out__tables="checked")
    assert ids("out.h5", "event") == [n for n, hits in before if not has(0, hits) and not has(1, hits)]
    assert summary["events"]["failed"] == 0
    assert all(e["source_event"] == e["event"] // 1000000 for one in summary["failures"] for e in one["first_events"])


@pytest.mark.parametrize("room", ["1 GiB", "0"])
def test_passes_count_each_failure_once(room):
    lost = [event for event in make_input() if has(0, event[3]) or has(1, event[3])]
    job = LEARNING.replace("graphs", "graphs; failing") + "[factory screen]"
    summary = run(job, *CPU, job__on_error="skip", job__pass_cache=room, quiet__in__hits="checked")
    assert summary["passes"] > 3
    assert summary["events"]["failed"] == sum(one["count"] for one in summary["failures"]) == len(lost)
    assert len(ids("out.h5", "event")) == EVENTS - len(lost)


@needs("opencl")
def test_validating_allows_for_events_that_fail_everywhere():
    make_input()
    assert "screen is the same on" in run(JOB, "--workers", "cpu=1,opencl=1", job__validate="true")["stderr"]


def write_growing(counts):
    random = np.random.default_rng(1)
    rows = sum(counts)
    channel = np.where(random.random(rows) < 3e-5, 0, random.integers(2, 8, rows)).astype("u4")
    write_h5("in.h5", {"hits": (counts, {"channel": channel, "energy": random.normal(size=rows)})})


def outputs():
    tables = [("out.h5", "checked"), ("out.h5", "events"), ("totals.h5", "counted"), ("totals.h5", "later")]
    return [{name: values.tolist() for name, values in read_h5(*table).items()} for table in tables]


@pytest.mark.parametrize("way", DEVICES)
def test_a_batch_that_does_not_fit_is_split(way):
    """Its scratch takes many times the room of its tables, which the size of a batch allows for only so far."""
    write_growing([500] * 200)
    keys = {"count_calls__most": 10**6, "screen__on": way[-1]}
    expected = run(JOB, *CPU, count_calls__most=10**6), outputs()
    summary = run(JOB, *way, "--batch", "200", **keys, job__device_memory="1 MiB", job__in_flight=1)
    assert summary["failures"] == expected[0]["failures"] != []
    assert outputs() == expected[1]
    assert summary["fallbacks"] == 0
    assert summary["devices"][way[-1] + "0"]["peak_bytes"] <= 1 << 20


@pytest.mark.parametrize("way", DEVICES)
def test_only_the_event_that_is_too_large_leaves_the_device(way):
    """The events before it are few enough to be in its batch, however many batches share the device's memory."""
    write_growing([10] * 20 + [60000] + [10] * 80)
    run(JOB, *CPU, count_calls__most=10**6)
    expected = outputs()
    keys = {"count_calls__most": 10**6, "job__device_memory": "1 MiB"}
    summary = run(JOB, *way, "--batch", "200", **keys)
    assert outputs() == expected
    screen = summary["factories"]["screen"]
    assert screen["splits"] >= 5
    assert screen["tasks"]["cpu"] == screen["fallbacks"] == 1
    error = run(JOB, *way, "--batch", "200", **keys, screen__on=way[-1], status=1)["error"]
    assert error.startswith('run 0, event 20: factory "screen": ')
    assert "for one task" in error


def test_the_hosts_budget_bounds_what_is_in_flight():
    write_growing([500] * 4000)
    free = run(FOLDED, *CPU, "--batch", "4000")
    total = read_h5("job.h5", "job_sums")["energy"].tolist()
    bound = run(FOLDED, *CPU, "--batch", "4000", job__memory="8 MiB")
    assert bound["host"]["peak_bytes"] <= 8 << 20 < free["host"]["peak_bytes"]
    assert read_h5("job.h5", "job_sums")["energy"].tolist() == total
