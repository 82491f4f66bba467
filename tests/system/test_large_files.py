"""Files of many chunks and spans, which workers read and write side by side."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from support import offsets_of, run

EVENTS = 150_000
COPY = "[source]\nfiles = in.h5\n[sink output]\ntables = *\nfile = out.h5\n"
HISTOGRAM = """
[job]
plugins = common
[source]
files = in.h5
[factory counts]
type = histogram
x = hits.small
bins = 256
low = 0
high = 256
[sink output]
tables = counts
file = out.h5
"""
WORKERS = ("--workers", "cpu=3")
LAYOUTS = {
    "contiguous": lambda shape: {},
    "chunked": lambda shape: {"chunks": (7001, *shape[1:])},
    "split rows": lambda shape: {"chunks": (9001, *(1 for _ in shape[1:]))},
    "compressed": lambda shape: {"compression": "gzip", "compression_opts": 1, "chunks": (30_000, *shape[1:])},
}


def write_input(layout="contiguous", **options):
    """One event is larger than a span, and than a chunk of any column."""
    random = np.random.default_rng(1)
    counts = random.integers(0, 4, EVENTS)
    counts[EVENTS // 3] = 300_000
    rows = counts.sum()
    content = {
        "events/run": np.ones(EVENTS, "u4"),
        "events/block": (np.arange(EVENTS) // 1000).astype("u4"),
        "events/event": 3 * np.arange(EVENTS, dtype="i8"),
        "events/time": random.integers(0, 1 << 60, EVENTS),
        "hits/offsets": offsets_of(counts),
        "hits/small": random.integers(0, 256, rows, "u1"),
        "hits/swapped": random.integers(0, 1 << 30, rows).astype(">i4"),
        "hits/triple": random.random((rows, 3), "f4"),
        "hits/wide": random.random(rows),
    }
    with h5py.File("in.h5", "w", **options) as file:
        for name, values in content.items():
            file.create_dataset(name, data=values, **LAYOUTS[layout](values.shape))
    return content


def check_copy(content, path="out.h5"):
    with h5py.File(path) as file:
        for name, values in content.items():
            assert np.array_equal(file[name], values), name


@pytest.mark.parametrize("layout, batch", zip(LAYOUTS, [0, 997, 40_000, EVENTS], strict=True))
def test_hdf5_is_copied_whole_from_any_layout(layout, batch):
    content = write_input(layout)
    run(COPY, *WORKERS, "--batch", batch)
    check_copy(content)


@pytest.mark.parametrize("layout", ["contiguous", "chunked"])
def test_a_user_block_shifts_no_value(layout):
    content = write_input(layout, userblock_size=4096)
    run(COPY, *WORKERS)
    check_copy(content)


def test_chunks_that_were_never_written_have_the_fill_value():
    content = write_input()
    with h5py.File("in.h5", "a") as file:
        rows = len(content["hits/wide"])
        file.create_dataset("hits/sparse", (rows,), "i2", chunks=(5000,), fillvalue=-7)[20_000:31_000] = 5
        file.create_dataset("hits/unwritten", (rows,), "i2", fillvalue=9)
        content |= {name: file[name][()] for name in ("hits/sparse", "hits/unwritten")}
    run(COPY, *WORKERS)
    check_copy(content)


@pytest.mark.parametrize("keys", [{"job__checkpoint_seconds": 1e-6}, {"job__memory": "1GiB"}, {}])
def test_several_sinks_write_one_table_behind_its_batch(keys):
    content = write_input()
    more = "[sink again]\ntables = hits\nfile = again.h5\n[sink text]\ntables = hits\nfile = out.csv\n"
    run(COPY + more, *WORKERS, "--batch", 4000, "--events", 40_000, **keys)
    offsets = content["hits/offsets"][:40_001]
    rows = {name: values[: offsets[-1]] for name, values in content.items() if name.startswith("hits/")}
    for path in ("out.h5", "again.h5"):
        check_copy(rows | {"hits/offsets": offsets}, path)
    text = np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=(1, -1))
    assert np.array_equal(text[:, 0], np.repeat(content["events/event"][:40_000], np.diff(offsets)))
    assert np.array_equal(text[:, 1], rows["hits/wide"])


def test_a_column_that_nothing_uses_is_not_read():
    content = write_input("compressed")
    with h5py.File("in.h5", "a") as file:
        file["hits/wide"].id.write_direct_chunk((0,), b"not deflated")
    assert "/hits/wide can't be read" in run(COPY, *WORKERS, status=1)["error"]
    run(HISTOGRAM, *WORKERS)
    with h5py.File("out.h5") as file:
        assert np.array_equal(file["counts/count"][1:-2], np.bincount(content["hits/small"]))


def test_an_index_on_a_column_that_is_not_there_is_refused_with_those_that_are():
    write_input()
    error = run(HISTOGRAM, counts__weight="hits.tripel[0]", status=2)["error"]
    assert '"hits" has no column "tripel". Did you mean "triple"?' in error


def test_offsets_that_descend_far_into_a_file_are_refused():
    write_input()
    with h5py.File("in.h5", "a") as file:
        file["hits/offsets"][EVENTS - 1234] = 5
    assert "/hits/offsets doesn't ascend" in run(COPY, *WORKERS, status=1)["error"]
    assert not Path("out.h5").exists()


def test_the_events_before_damage_can_be_had():
    content = write_input()
    with h5py.File("in.h5", "a") as file:
        file["hits/offsets"][15_000] = 5
    run(COPY, *WORKERS, "--events", 10_000)
    check_copy({"hits/small": content["hits/small"][: content["hits/offsets"][10_000]]})
