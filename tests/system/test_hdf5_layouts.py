"""HDF5 files that h5py has written in other layouts than Vesper's. tests/formats/ has those of other libraries."""

import os
import random
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import CPU, DATA, ROOT, needs, offsets_of, read_csv, read_h5, run, vesper

COPY = "[source]\nfiles = in.h5\n[sink output]\ntables = *\nfile = out.h5\n"
HITS = np.array([(5, 1, 0.5), (5, 2, 1.5), (9, 3, 2.5)], [("event", "i8"), ("n", "u2"), ("x", "f4")])


def refusal(status=1, **keys):
    error = run(COPY, *CPU, status=status, **keys)["error"]
    assert "in.h5" in error and not Path("out.h5").exists()
    return error


@needs("data")
def test_a_compound_table_and_a_group_of_columns_read_as_their_csv():
    plane = DATA / "telescope" / "plane0.csv"
    kinds = [("event_number", ">i8"), ("frame", "u1"), ("column", "u2"), ("row", ">u2"), ("charge", "u2")]
    hits = np.loadtxt(plane, delimiter=",", skiprows=1, dtype=kinds)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("Hits", data=hits, chunks=(1000,), compression="gzip", shuffle=True)
        file.create_group("raw/columns").update({name: hits[name] for name in hits.dtype.names})
    job = ROOT / "examples" / "telescope" / "clusters.ini"
    run(job, *CPU, source__files=plane, output__file="wanted.csv")
    for dataset in ("/Hits", "raw/columns/"):
        run(job, *CPU, source__files="in.h5", source__dataset=dataset, output__file="found.csv")
        assert Path("found.csv").read_bytes() == Path("wanted.csv").read_bytes()


def test_one_of_several_tables_must_be_named():
    with h5py.File("in.h5", "w") as file:
        file["a/first"], file["a/second"], file["version"] = HITS, HITS[2:], 3
    assert "several tables: /a/first, /a/second" in refusal(2)
    assert "no /a/third" in refusal(source__dataset="/a/third")
    assert vesper("dump", "in.h5", "second").stdout == "run,event,n,x\n0,9,3,2.5\n"
    run(COPY, *CPU, source__dataset="/a/first", source__table="hits")
    assert read_h5("out.h5", "hits")["offsets"].tolist() == [0, 2, 3]
    assert "Vesper's own" in vesper("dump", "out.h5", "-P", "source.dataset=/hits", status=2).stderr


def test_what_cannot_be_a_column_is_no_obstacle_unless_it_is_asked_for():
    with h5py.File("in.h5", "w") as file:
        file.update(x=[1.0, 2.0], y=[3, 4], short=[1], gain=2.5, lost=h5py.ExternalLink("gone.h5", "/x"))
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
        file.create_dataset("odd", (2,), "i4", compression=32999, allow_unknown_filter=True)
        file["odd"].id.write_direct_chunk((0,), b"12345678")
        layout = h5py.VirtualLayout((2,), "i4")
        layout[:] = h5py.VirtualSource("gone.h5", "x", (2,))
        file.create_virtual_dataset("virtual", layout)
    run(COPY, *CPU, output__columns="x; y")
    assert read_h5("out.h5", "rows")["y"].tolist() == [3, 4]
    os.remove("out.h5")
    job = "[job]\nplugins = common\n[source]\nfiles = in.h5\n[factory m]\ntype = cut\nlow = 0\n"
    job += "[sink output]\ntables = events\nrequire = m\nfile = out.h5\n"
    for column, message in {
        "short": "has 1 rows, where the table has 2",
        "lost": "is a link to something that can't be opened",
        "ragged": "lists of varying length",
        "odd": "HDF5's filter 32999",
        "virtual": "gone.h5, which can't be opened",
    }.items():
        error = run(job, *CPU, m__x=f"rows.{column}", status=1)["error"]
        assert "in.h5" in error and f'"{column}"' in error and message in error


def test_columns_may_lie_in_other_files():
    with h5py.File("other.h5", "w") as file:
        file.create_dataset("x", data=np.arange(5000), chunks=(700,), compression="lzf")
    with h5py.File("in.h5", "w") as file:
        file["t/linked"] = h5py.ExternalLink("other.h5", "/x")
        layout = h5py.VirtualLayout((5000,), "i8")
        layout[:] = h5py.VirtualSource("other.h5", "x", (5000,))
        file["t"].create_virtual_dataset("virtual", layout)
    run(COPY, *CPU)
    assert all(np.array_equal(read_h5("out.h5", "t")[name], np.arange(5000)) for name in ("linked", "virtual"))


@pytest.mark.parametrize("numbered", [True, False])
def test_shards_and_skipping_give_the_same_events(numbered):
    rows = 300_000
    for number in range(2):
        with h5py.File(f"in{number}.h5", "w") as file:
            file.create_dataset("t/n", data=np.arange(rows) + number * rows, chunks=(200_000,), compression="lzf")
            if numbered:
                file["t/event"] = (np.arange(rows) + number * rows) // 1000
    job = COPY.replace("in.h5", "in?.h5")
    for shard in range(1, 4):
        run(job, *CPU, "--shard", f"{shard}/3")
    vesper("merge", *Path().glob("out.shard*"), "-o", "out.h5")
    each = 1000 if numbered else 1
    assert np.array_equal(read_h5("out.h5", "t")["n"], np.arange(2 * rows))
    assert np.array_equal(read_h5("out.h5", "t")["offsets"], np.arange(0, 2 * rows + 1, each))
    assert np.array_equal(read_h5("out.h5", "events")["event"], np.arange(2 * rows // each))
    run(job, *CPU, "--skip", 450_000 // each, "--events", 1, output__file="one.csv")
    assert read_csv("one.csv")["n"].tolist() == list(range(450_000, 450_000 + each))


def write_nexus(index=(0, 2, 2), zero=(1.5, 2.0, 2.25), hits=3, **attributes):
    with h5py.File("in.h5", "w") as file:
        bank = file.create_group("entry/bank1")
        bank.attrs["NX_class"] = np.bytes_("NXevent_data")
        bank.update(event_index=np.array(index, "u8"), event_time_zero=np.array(zero), cue_index=[0], total_counts=hits)
        bank.create_dataset("event_id", data=700 + np.arange(hits, dtype="u4"), compression="gzip")
        bank["event_time_offset"] = np.arange(hits, dtype="f4") / 2
        bank["event_time_offset"].attrs["units"] = "microsecond"
        bank["event_time_zero"].attrs.update(attributes)
        file["entry/log/time"], file["entry/log/value"] = [1, 2], [3, 4]


# 2020-01-01 at midnight in UTC.
MIDNIGHT = 1_577_836_800 * 10**9


@pytest.mark.parametrize(
    "options, times",
    [
        (
            {"units": "second", "offset": "2019-12-31T20:00:00.000000007-04:00"},
            [MIDNIGHT + 1_500_000_007, MIDNIGHT + 2_000_000_007, MIDNIGHT + 2_250_000_007],
        ),
        ({"units": np.bytes_("ns"), "zero": [MIDNIGHT + i for i in range(3)]}, [MIDNIGHT + i for i in range(3)]),
        ({"units": "µs", "zero": [1, 2, 3], "start": "1970-01-01T00:00:01"}, [10**9 + 1000 * i for i in (1, 2, 3)]),
        ({"index": [0, 2, 2, 3]}, [-(2**63)] * 3),
    ],
)
def test_a_pulse_of_nexus_is_an_event(options, times):
    write_nexus(**options)
    run(COPY, *CPU)
    found = {name: values.tolist() for name, values in read_h5("out.h5", "bank1").items()}
    assert found == {"event_id": [700, 701, 702], "event_time_offset": [0, 0.5, 1], "offsets": [0, 2, 2, 3]}
    assert read_h5("out.h5", "events")["time"].tolist() == times
    with h5py.File("out.h5") as file:
        assert file["events"].attrs["event_time_offset_unit_ns"] == 1000
        assert set(file) == {"events", "bank1", "provenance"}


def test_pulses_of_any_size_come_whole():
    counts = np.random.default_rng(1).integers(0, 5, 150_000)
    counts[70_000] = 400_000
    offsets = offsets_of(counts)
    write_nexus(offsets[:-1], np.arange(len(counts)), offsets[-1], units="ms")
    run(COPY, *CPU, source__table="hits")
    assert np.array_equal(read_h5("out.h5", "hits")["offsets"], offsets)
    assert np.array_equal(read_h5("out.h5", "hits")["event_id"], 700 + np.arange(offsets[-1]))
    assert np.array_equal(read_h5("out.h5", "events")["time"], np.arange(len(counts)) * 10**6)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"index": [0, 2, 1]}, "event_index doesn't ascend"),
        ({"index": [0, 2, 4]}, "event_index doesn't ascend"),
        ({"index": [1, 2, 2]}, "event_index must start at 0"),
        ({"index": [0, 2]}, "event_index has 2 pulses, and event_time_zero 3"),
        ({"units": "s", "zero": [0, 1, np.nan]}, "pulse 2 has no time"),
    ],
)
def test_doubtful_nexus_is_refused(options, message):
    write_nexus(**options)
    assert message in refusal()


@pytest.mark.parametrize("options, word", [({"units": "ticks"}, "ticks"), ({"units": "s", "offset": "noon"}, "noon")])
def test_pulses_get_no_time_that_would_be_a_guess(options, word):
    write_nexus(**options)
    assert f'"{word}"' in run(COPY, *CPU)["stderr"]
    assert read_h5("out.h5", "events")["time"].tolist() == [-(2**63)] * 3


def test_absurd_sizes_and_bad_text_are_refused():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("records", (2**55,), HITS.dtype, chunks=(1000,))
        file.create_dataset("wide/x", (1, 2**40), "f8", chunks=(1, 1000))
        file["latin/x"] = np.array([b"caf\xe9"])
    for dataset, message in {"records": "claims far more", "wide": "claims far more", "latin": "isn't UTF-8"}.items():
        assert message in refusal(source__dataset=dataset)


@pytest.mark.parametrize("compression", ["gzip", "lzf"])
def test_a_damaged_or_cut_file_is_named(compression):
    with h5py.File("in.h5", "w") as file:
        table = file.create_dataset("t", data=np.zeros(3000, HITS.dtype), chunks=(1000,), compression=compression)
        table.id.write_direct_chunk((1000,), table.id.read_direct_chunk((1000,))[1][:-9])
    assert "the chunk from row 1000 on is damaged" in refusal()
    os.truncate("in.h5", random.Random(1).randrange(100, os.path.getsize("in.h5")))
    assert "can't be opened as an HDF5 file" in refusal()


FIELD = """[job]\nplugins = conditions\n[source]\nfiles = at.h5\n[condition field]\nfile = in.h5
[factory interpolate]\n[sink output]\ntables = samples\nfile = out.h5\n"""
GRID = np.arange(4 * 5 * 6, dtype=">f4").reshape(4, 5, 6)
GRIDS = {
    "an only array": {"entry/data": GRID},
    "named as the column": {"entry/maps/bz": GRID, "entry/maps/bx": -GRID},
    "named as the table": {"entry/field": GRID, "entry/other": -GRID},
    "a member": {"map": np.rec.fromarrays([-GRID, GRID], names="bx,bz")},
    "rows of arrays": {"map": np.array([(1, plane) for plane in GRID], [("z", "u1"), ("bz", "f8", (5, 6))])},
}


def sample_grid(content, **options):
    with h5py.File("at.h5", "w") as file:
        file["positions/at"] = np.array([[1, 2, 3], [2, 3, 4]], "f4")
    with h5py.File("in.h5", "w") as file:
        for name, values in content.items():
            file.create_dataset(name, data=values, chunks=(3, 2, 4)[: values.ndim], compression="gzip")
    return run(FIELD, *CPU, **options)


@pytest.mark.parametrize("name", GRIDS)
def test_a_condition_finds_its_array(name):
    sample_grid(GRIDS[name])
    assert read_h5("out.h5", "samples")["bz"].tolist() == [GRID[1, 2, 3], GRID[2, 3, 4]]


def test_a_condition_does_not_guess_among_arrays():
    both = {"a/low": -GRID, "a/high": GRID}
    assert "any of /a/high, /a/low" in sample_grid(both, status=1)["error"]
    sample_grid(both, interpolate__in__field="field.high")
    assert read_h5("out.h5", "samples")["bz"].tolist() == [GRID[1, 2, 3], GRID[2, 3, 4]]
