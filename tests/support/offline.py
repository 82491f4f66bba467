"""Building events by time the plain way: sort all rows, and search them."""

import numpy as np
from support import read_h5


def in_order(times, **columns):
    order = np.argsort(times, kind="stable")
    return {
        "aligned_ns": np.asarray(times, np.int64)[order],
        **{name: values[order] for name, values in columns.items()},
    }


def find_events(inputs, least=1, window=None, dead=0):
    """Each event's number, time and multiplicity. `inputs` are ascending times. Without a window they are triggers."""
    merged = np.sort(np.concatenate(inputs))
    reach = window or 0
    counts = sum((np.searchsorted(one, merged + reach, "right") > np.searchsorted(one, merged)) * 1 for one in inputs)
    places = np.flatnonzero(counts >= least)
    gaps = np.diff(merged[places], prepend=-(2**62))
    places = places[(gaps >= dead) & (True if window is None else gaps > window)]
    return places, merged[places], counts[places]


def rows_within(table, firsts, lasts):
    starts, ends = np.searchsorted(table["aligned_ns"], firsts), np.searchsorted(table["aligned_ns"], lasts, "right")
    rows = np.concatenate([np.arange(0), *map(np.arange, starts, ends)])
    return {"offsets": np.cumsum([0, *(ends - starts)]), **{name: values[rows] for name, values in table.items()}}


def assert_table(path, name, expected):
    found = read_h5(path, name)
    for column, values in expected.items():
        np.testing.assert_array_equal(found[column], values, err_msg=f"{name}.{column}")


def assert_built(path, level, tables, deciding, before=0, after=0, **rule):
    """Checks a file with the level's table and those of `tables`. Returns the number of events."""
    numbers, times, counts = find_events([tables[name]["aligned_ns"] for name in deciding], **rule)
    firsts, lasts = times - before, times + rule.get("window", 0) + after
    assert_table(path, "events", {"event": numbers, "time": times})
    assert_table(
        path, level, {"first_ns": firsts, "last_ns": lasts} | ({"multiplicity": counts} if "window" in rule else {})
    )
    for name, table in tables.items():
        assert_table(path, f"{level}_{name}", rows_within(table, firsts, lasts))
    return len(times)
