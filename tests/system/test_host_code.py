"""Host objects, and code that isn't thread-safe."""

import itertools
import re

import numpy as np
import pytest
from support import BACK_ENDS, CPU, by_kind, read_h5, run, steady, write_h5
from test_graphs import EVENTS, by_event, make_input

OBJECTS = """
[job]
plugins = objects; graphs
[source]
files = in.h5
[factory busy]
type = enough
least = 2
[factory string]
[factory add_next]
require = busy
[factory walk]
[factory scale_head]
by = 3
none = -1
[sink out]
tables = walked; scaled; forward
file = out.h5
"""


def all_freed(summary):
    made, freed = re.search(r"(\d+) chains made, (\d+) freed", summary["stderr"]).groups()
    assert made == freed
    return int(made)


@pytest.mark.parametrize("way", BACK_ENDS)
def test_a_linked_object_goes_through_a_device_and_back(way):
    lists = [[energy for _, energy in hits] for *_, hits in make_input()]
    summary = run(OBJECTS, *way)
    assert by_event("out.h5", "walked", "value") == [
        [(a + b,) for a, b in zip(values, [*values[1:], 0])] if len(values) >= 2 else [] for values in lists
    ]
    assert by_event("out.h5", "scaled", "value") == [[(3 * (values or [-1])[0],)] for values in lists]
    assert by_event("out.h5", "forward", "value") == [[(value,) for value in reversed(values)] for values in lists]
    assert all_freed(summary) == EVENTS + sum(len(values) >= 2 for values in lists)
    for name in ("add_next", "scale_head"):
        assert list(by_kind(summary["factories"][name]["tasks"])) == [way[-1] if "--on" in way else "cpu"]
    assert {"pack:forward", "unpack:paired"} <= set(summary["inserted"])


def test_objects_pass_a_filter_without_a_copy():
    lists = [[energy for _, energy in hits] for *_, hits in make_input()]
    summary = run(OBJECTS, *CPU, walk__in__paired="forward", walk__require="busy", out__tables="walked")
    assert by_event("out.h5", "walked", "value") == [[(v,) for v in values if len(values) >= 2] for values in lists]
    assert all_freed(summary) == EVENTS


def test_a_missing_object_fails_its_event_and_the_others_are_freed():
    first = next(n for _, _, n, hits in make_input() if len(hits) == 5 and n)
    summary = run(OBJECTS, *CPU, "--skip", "1", string__forgets_at=5, status=1)
    assert f'event {first}: factory "string": it left "forward" without an object' in summary["error"]
    all_freed(summary)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (
            {"string__type": "string_loosely"},
            '"forward" is a host object of type loose_chain, which has no pack function',
        ),
        ({"walk__type": "walk_loosely"}, '"paired" is a table, and the type loose_chain has no unpack function'),
        ({"walk__type": "walk_loosely", "walk__in__paired": "forward"}, "of type chain, not loose_chain"),
        ({"out__tables": "heads"}, 'writes "heads", which nothing produces'),
    ],
)
def test_a_product_that_cannot_be_converted_is_refused(keys, words):
    make_input()
    assert words in run(OBJECTS, *CPU, status=2, **keys)["error"]


MANNERS = """
[job]
plugins = manners
batch = 2
in_flight = 12
[source]
files = in.h5
[factory a]
type = linger
[factory b]
type = linger
[factory c]
type = linger_in_library
[factory free]
type = linger
room = 1
[factory in_order]
type = number
in.after = free
[factory anyhow]
type = number_anyhow
in.after = free
[factory narrate]
[sink out]
tables = a; b; c; free
file = out.h5
"""
MANY = ("--workers", "cpu=4")
SCHEDULERS = ["lws", "eager", "dmdas"]


def met(table):
    return read_h5("out.h5", table)["others"].any()


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_factories_that_share_a_resource_never_overlap(scheduler):
    make_input()
    run(MANNERS, *MANY, job__scheduler=scheduler, a__resources="library; other", b__resources="other; library")
    assert not (met("a") or met("b") or met("c"))


def test_without_the_resource_they_do():
    make_input()
    run(MANNERS, *MANY, "--events", 20, under=steady(), a__serial="true", b__serial="true", out__tables="a; b")
    assert met("a") or met("b")


def test_no_worker_waits_for_a_serial_factory():
    """One worker sits in the serial factory, with more of its batches ready. The other three must still meet."""
    write_h5("in.h5", {"hits": ([0] * 12, {"x": np.zeros(0)})})
    keys = {"a__serial": "true", "a__microseconds": 30000, "free__microseconds": 20000, "out__tables": "a; free"}
    run(MANNERS, *MANY, "--batch", "1", under=steady(), job__scheduler="eager", **keys)
    assert not met("a")
    assert np.median(read_h5("out.h5", "free")["others"]) >= 2


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_serial_state_sees_every_event_and_ordered_state_sees_them_in_order(scheduler):
    make_input()
    run(MANNERS, *MANY, job__scheduler=scheduler, out__tables="in_order; anyhow")
    assert read_h5("out.h5", "in_order")["count"].tolist() == list(range(EVENTS))
    assert sorted(read_h5("out.h5", "anyhow")["count"]) == list(range(EVENTS))


def calls_for(events):
    lines, count = ["begin job 0 0 0"], 0
    for run_, of_run in itertools.groupby(events, lambda event: event[0]):
        lines.append(f"begin run {run_} 0 {count}")
        for block, of_block in itertools.groupby(of_run, lambda event: event[1]):
            lines.append(f"begin block {run_} {block} {count}")
            count += len(list(of_block))
            lines.append(f"end block {run_} {block} {count}")
        lines.append(f"end run {run_} 0 {count}")
    return [*lines, f"end job 0 0 {count}"]


@pytest.mark.parametrize("batch", [0, 1, 7])
@pytest.mark.parametrize("count", [EVENTS, 0])
def test_begin_and_end_calls_come_once_and_in_order(batch, count):
    events = make_input()[:count]
    summary = run(MANNERS, *MANY, "--batch", batch, "--events", count, out__tables="narrate")
    assert summary["stdout"].splitlines() == calls_for(events) + ["freed"] * 4


def test_other_factories_go_on_across_a_boundary():
    write_h5("in.h5", {"hits": ([0] * 24, {"x": np.zeros(0)})}, run=np.arange(24))
    run(MANNERS, *MANY, under=steady(), free__microseconds=10000, out__tables="narrate; free")
    assert met("free")


def test_a_failed_call_fails_the_job_and_is_the_last():
    calls = calls_for(make_input())
    summary = run(MANNERS, *MANY, out__tables="narrate", narrate__bad_run=5, status=1)
    assert summary["error"] == 'the start of run 5: factory "narrate": its logbook is missing.'
    assert summary["stdout"].splitlines() == calls[: calls.index("begin run 5 0 180") + 1] + ["freed"] * 4


def test_state_that_cannot_be_made_fails_the_job():
    make_input()
    summary = run(MANNERS, *MANY, out__tables="narrate", narrate__stateless="true", status=1)
    assert (summary["error"], summary["stdout"]) == ('factory "narrate": no licence is free.', "")
