"""The tables and events that a columnar file's fields become. The rules are the same for every such format."""

import decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CPU, MIXES, offsets_of, read_h5, run, vesper

COPY = "[job]\nplugins = commanded; failing; common\n[source]\nfiles = in.parquet\n[sink output]\nfile = out.h5\n"
AFFINE = COPY + "tables = out\n[factory affine]\n"
HISTOGRAM = COPY + "tables = result\n[factory result]\ntype = histogram\nx = in.n\nbins = 4\nlow = 0\nhigh = 4\n"


def write(columns, path="in.parquet", rows=None):
    pq.write_table(pa.table(columns), path, row_group_size=rows)


def copy(tables, *arguments, job=COPY, status=0, **keys):
    return run(job, *CPU, *arguments, status=status, output__tables=tables, **keys)


def lists(table):
    """Each column as a list for each event."""
    found = read_h5("out.h5", table)
    cuts = found.pop("offsets")[1:-1].astype(int)
    return {name: [part.tolist() for part in np.split(values, cuts)] for name, values in found.items()}


def numbers(path="out.h5"):
    return read_h5(path, "events")["event"].tolist()


def test_each_kind_of_field_finds_its_table():
    write(
        {
            "run": pa.array([7, 7], pa.int32()),
            "luminosityBlock": [1, 2],
            "event": pa.array([5, -2], pa.int32()),
            "nMuon": [2, 0],
            "Muon_pt": pa.array([[1.5, 2.5], []], pa.large_list(pa.float32())),
            "Muon_is_good": [[True, False], []],
            "Muon_hits": [[[1], [2, 3]], []],
            "Jet": [[{"pt": 1.0, "p4": {"x": 2.0}, "tag": "b"}], [{"pt": 3.0, "p4": {"x": 4.0}, "tag": "µ"}]],
            "Jet_n": [1, 1],
            "my_track.x": [[], [9]],
            "MET_pt": [10.0, 20.0],
            "PV": [{"z": 0.5}, {"z": -0.5}],
            "PV_cov": pa.array([[1, 2], [3, 4]], pa.list_(pa.int16(), 2)),
            "genWeight": np.array([0.5, -2], np.float16),
            "scales": [[1.0], [2.0, 3.0]],
            "period": pa.array(["B", "C"]).dictionary_encode(),
            "price": [decimal.Decimal(1), None],
        }
    )
    summary = copy("*")
    expected = {
        "Muon": {"pt": [[1.5, 2.5], []], "is_good": [[1, 0], []]},
        "Jet": {"pt": [[1], [3]], "p4_x": [[2], [4]], "tag": [["b"], ["µ"]]},
        "Jet_n": {"value": [[1], [1]]},
        "my_track": {"x": [[], [9]]},
        "MET": {"pt": [[10], [20]]},
        "PV": {"z": [[0.5], [-0.5]], "cov": [[[1, 2]], [[3, 4]]]},
        "genWeight": {"value": [[0.5], [-2]]},
        "scales": {"value": [[1], [2, 3]]},
        "period": {"value": [["B"], ["C"]]},
    }
    assert {name: lists(name) for name in expected} == expected
    assert '"Muon_hits" is a list within a list' in summary["stderr"]
    with pytest.raises(KeyError):
        lists("nMuon")
    events = read_h5("out.h5", "events")
    assert [events[name].tolist() for name in ("run", "block", "event")] == [[7, 7], [1, 2], [5, 2**32 - 2]]
    assert '"price" is a decimal' in copy("price", status=None)["stderr"]
    assert 'Did you mean "Muon"' in copy("Muons", status=None)["stderr"]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"in_n": [[1.0], [2.0, 2.5]]}, '"in_n" has 2.5 in row 1, which would change as the int64'),
        ({"in_n": pa.array([[], [2**63]], pa.list_(pa.uint64()))}, '"in_n" has 9223372036854775808 in row 1'),
        ({"in_n": [[1], [], [None]]}, '"in_n" has a null in row 2'),
        ({"in_n": [[1], None]}, '"in_n" has a null in row 1'),
        ({"in_n": [[1]], "run": [-1]}, '"run" has -1 in row 0'),
        ({"in_n": [["a"]]}, 'column "n" of "in" is text, not int64'),
        ({"n": [1, 2], "eventID": [0, 0]}, "source.event_column = eventID"),
    ],
)
def test_a_value_that_would_change_is_refused_by_name(columns, words):
    write(columns)
    summary = run(AFFINE, *CPU, status=None)
    assert words in summary["stderr"]


def test_lists_of_other_lengths_matter_only_if_they_are_used():
    write({"in_n": pa.array([[1], [2, 3]], pa.list_(pa.uint8())), "in_short": [[1], [2]], "in_other": [[1], [None]]})
    run(AFFINE, *CPU)
    assert lists("out") == {"n": [[1], [2, 3]]}
    assert '"in_n" has 2 values and "in_short" has 1' in copy("in", status=None)["stderr"]


def test_later_files_are_converted_and_their_events_numbered_on():
    write({"in_n": pa.array([[e] for e in range(10)], pa.list_(pa.int16()))}, "a.parquet", 3)
    write({"other": pa.array([], pa.int8())}, "empty.parquet")
    write({"extra": [0] * 10, "in": [[{"n": float(e)}] for e in range(10, 20)]}, "b.parquet", 4)
    files = {"source__files": "a.parquet; empty.parquet; b.parquet"}
    copy("in", "--skip", 7, **files)
    assert numbers() == list(range(7, 20)) and lists("in") == {"n": [[e] for e in range(7, 20)]}
    found = []
    for shard in (1, 2, 3):
        copy("in", "--shard", f"{shard}/3", output__file=f"{shard}.h5", **files)
        assert numbers(f"{shard}.h5") == read_h5(f"{shard}.h5", "in")["n"].tolist()
        found += numbers(f"{shard}.h5")
    assert found == list(range(20))


def test_events_of_a_flat_file_span_groups_and_belong_to_one_shard():
    counts = np.array([1, 30, 2, 7, 8, 1, 1, 14, 3, 1, 1, 1, 1, 9])
    events = np.repeat(np.arange(len(counts)) * 3, counts)
    write({"N": np.arange(counts.sum(), dtype=np.uint16), "trigger": events}, rows=4)
    expected = [part.tolist() for part in np.split(np.arange(counts.sum()), np.cumsum(counts)[:-1])]
    run(AFFINE, *CPU, source__event_column="trigger")
    assert lists("out") == {"n": expected} and numbers() == sorted(set(events))
    found = []
    for shard in range(1, 6):
        run(AFFINE, *CPU, "--shard", f"{shard}/5", source__event_column="trigger", output__file=f"{shard}.h5")
        own = read_h5(f"{shard}.h5", "out")
        found += [own["n"][a:b].tolist() for a, b in zip(own["offsets"][:-1], own["offsets"][1:], strict=True)]
    assert found == expected
    summary = run(AFFINE, *CPU, source__event_column="trigger", source__event_limit="200", status=None)
    assert "event 3 is larger than" in summary["stderr"]


def test_ids_are_read_only_where_they_show_and_a_failure_still_names_its_event():
    columns = {"run": [4] * 9, "event": [*range(100, 108), None], "in_n": [[e] for e in range(9)]}
    write(columns, rows=2)
    run(HISTOGRAM, *CPU)
    assert read_h5("out.h5", "result")["count"].sum() == 9
    assert '"event" has a null' in run(HISTOGRAM, *CPU, result__per="run", status=None)["stderr"]
    summary = run(HISTOGRAM + "[factory affine]\nbad = 5\n", *CPU, result__x="out.n", status=None)
    assert 'run 4, event 105: factory "affine": a bad number' in summary["stderr"]


def test_a_join_takes_the_blocks_of_the_input_that_has_them():
    write({"event": [1, 2, 4], "a_x": [[1], [2], [4]]})
    write({"event": [2, 2, 3], "luminosityBlock": [6, 6, 7], "y": [20, 21, 30]}, "beam.parquet", 1)
    copy("a; beam", job=COPY + "[source beam]\nfiles = beam.parquet\n")
    assert lists("a") == {"x": [[1], [2], [], [4]]} and lists("beam") == {"y": [[], [20, 21], [30], []]}
    assert read_h5("out.h5", "events")["block"].tolist() == [6, 6, 7, 7]


def test_a_flat_ntuple_is_one_table_and_has_collections_too():
    write({"event": [1, 2], "MET_pt": [1.5, 2.5], "when": pa.array([3, 4], pa.timestamp("ms"))})
    assert vesper("dump", "in.parquet").stdout.split() == ["run,event,MET_pt,when", "0,1,1.5,3", "0,2,2.5,4"]
    copy("MET", source__time_column="when")
    assert lists("MET") == {"pt": [[1.5], [2.5]]}
    assert read_h5("out.h5", "events")["time"].tolist() == [3_000_000, 4_000_000]


def test_files_with_times_in_different_units_are_not_mixed():
    write({"when": pa.array([2_000_000], pa.timestamp("us"))})
    write({"when": pa.array([3_000_000_000], pa.timestamp("ns"))}, "ns.parquet")
    files = "in.parquet; ns.parquet"
    assert 'ns.parquet: the field "when" counts in units of 1 ns' in copy("*", source__files=files, status=1)["stderr"]
    copy("events", source__files=files, source__time_column="when")
    assert read_h5("out.h5", "events")["time"].tolist() == [2_000_000_000, 3_000_000_000]


def test_all_tables_include_the_single_values_beside_a_table_of_lists():
    write({"x": [[1, 2], [3]], "y": [[4, 5], [6]], "weight": [0.5, 0.25]})
    copy("*", source__table="hits")
    assert lists("hits") == {"x": [[1, 2], [3]], "y": [[4, 5], [6]]}
    assert lists("weight") == {"value": [[0.5], [0.25]]}


def test_event_numbers_that_pandas_has_not_stored_are_not_made_up():
    frame = pd.DataFrame({"x": [1.0, 2.0]}, pd.RangeIndex(100, 102, name="event"))
    frame.to_parquet("in.parquet")
    assert '"event" is a RangeIndex' in copy("*", status=1)["stderr"]
    frame.reset_index().to_parquet("in.parquet")
    copy("*")
    assert numbers() == [100, 101]
    for index in (pd.RangeIndex(2, name="event"), pd.RangeIndex(5, 7), pd.Index([7, 3], name="channel")):
        frame.set_axis(index).to_parquet("in.parquet")
        assert "CRITICAL" not in copy("*")["stderr"] and numbers() == [0, 1]


def test_a_later_file_may_have_only_empty_lists_without_a_type():
    write({"event": [1], "hits_x": [[1.5]], "hits_tag": [["a"]]})
    write({"event": [2, 3], "hits_x": [[], []], "hits_tag": [[], []]}, "dark.parquet")
    copy("hits", source__files="in.parquet; dark.parquet")
    assert lists("hits") == {"x": [[1.5], [], []], "tag": [["a"], [], []]}
    write({"event": [2], "hits_x": [[None]], "hits_tag": [["b"]]}, "dark.parquet")
    assert '"hits_x" has a null' in copy("hits", source__files="in.parquet; dark.parquet", status=1)["stderr"]


@pytest.mark.parametrize("name", ["ntrk", "trk_size"])
def test_a_field_named_as_a_counter_is_left_out_only_if_it_is_one(name):
    write({name: [1, 0, 2], "trk_pt": [[1], [], [2, 3]]}, "true.parquet")
    write({name: [1, 0, 5], "trk_pt": [[1], [], [2, 3]]}, rows=2)
    printed = copy("*", source__files="true.parquet; in.parquet", status=1)["stderr"]
    assert f'in.parquet: in row 2 the field "{name}" is 5' in printed and f"`tables = *; {name}`" in printed
    copy(f"*; {name}")
    assert lists(name) == {"value": [[1], [0], [5]]} and lists("trk") == {"pt": [[1], [], [2, 3]]}
    assert [line.split()[0] for line in vesper("dump", "in.parquet").stdout.splitlines()] == ["trk", name]
    copy("*", source__files="true.parquet; in.parquet", output__columns="**")
    assert lists(name)["value"][2::3] == [[2], [5]]


def test_a_counter_is_read_only_for_a_sink_that_would_lose_it():
    write({"ntrk": [None, 1], "trk_pt": [[1], []]})
    copy("trk")
    copy("*", output__columns="pt")
    write({"ntrk": [4, 1], "trk_pt": [[1], []], "weight": [2, 3]})
    copy("info", source__table="info")
    assert lists("info") == {"ntrk": [[4], [1]], "weight": [[2], [3]]}


@pytest.mark.parametrize(
    ("tables", "others", "name", "values"),
    [
        ("*", {"hits_x": [[1]]}, "hits_tag", [[7]]),
        ("*", {"hits_x": [[1]]}, "jets", [[{"pt": 7}]]),
        ("*", {"weight": [1]}, "hits_tag", [[7]]),
        ("rows", {"weight": [1]}, "samples", [[7]]),
    ],
)
def test_lists_without_a_type_in_the_first_file_do_not_hide_later_values(tables, others, name, values):
    write({**others, name: [[]]}, "dark.parquet")
    write({**others, name: values})
    printed = copy(tables, source__files="dark.parquet; in.parquet", status=1)["stderr"]
    assert f'in.parquet: its field "{name}' in printed and "Put this one first" in printed


def test_tables_within_a_group_of_hdf5_are_not_left_out_in_silence():
    with h5py.File("in.h5", "w") as file:
        file["a/x"] = file["a/more/y"] = file["b/x"] = [1, 2]
        file["b/more"] = np.zeros(2, [("y", "i4")])
    for group, words in [("a", '"more" is a group'), ("b", '"more" is a compound dataset')]:
        assert words in copy(group, source__files="in.h5", source__dataset=group)["stderr"]
        assert lists(group) == {"x": [[1], [2]]}
    assert "more" not in copy("a", source__files="in.h5", source__dataset="a", output__columns="x")["stderr"]


def test_a_folder_of_parquet_files_is_refused_with_the_pattern_for_them():
    for folder in ("parts", "set.parquet"):
        Path(folder).mkdir()
        write({"x": [1]}, f"{folder}/0.parquet")
    for files, folder in [("parts", "parts"), ("parts/", "parts"), ("s*.parquet", "set.parquet")]:
        assert f"write {folder}/*.parquet" in copy("*", source__files=files, status=2)["stderr"]


def test_an_array_is_read_only_if_the_job_takes_an_element_of_it():
    pairs = pa.list_(pa.int16(), 2)
    arrays = {"hit_wave": pa.array([[0, 3], [1, 3]], pairs), "hit_broken": pa.array([[0, 0], [0, None]], pairs)}
    write({"event": [1, 2], "hit_n": [1, 1], "other": [[], [1]], **arrays})
    write({"event": [1, 2], "y": [5, 6]}, "beam.parquet")
    joined = HISTOGRAM + "[source beam]\nfiles = beam.parquet\n"
    for job, x, counts in [
        (HISTOGRAM, "hit.n", [0, 2, 0, 0]),
        (HISTOGRAM, "hit.wave[1]", [0, 0, 0, 2]),
        (HISTOGRAM, "hit.wave[0] + hit.n", [0, 1, 1, 0]),
        (joined + "[sink copy]\ntables = beam\nfile = beam.csv\n", "hit.wave[0]", [1, 1, 0, 0]),
    ]:
        run(job, *CPU, result__x=x)
        assert read_h5("out.h5", "result")["count"][1:5].tolist() == counts
    assert '"hit_broken" has a null' in run(HISTOGRAM, *CPU, result__x="hit.broken[0]", status=1)["stderr"]


def test_a_list_in_a_table_of_hits_does_not_split_its_events_unnoticed():
    write({"event": [1, 1, 2], "n": [1, 2, 3], "samples": [[1], [], [2, 3]]})
    assert "row 1 has the same event" in run(AFFINE, *CPU, status=1)["stderr"]
    assert "row 1 has the same event" in run(HISTOGRAM, *CPU, status=1)["stderr"]
    run(AFFINE, *CPU, source__event_column="")
    assert lists("out")["n"] == [[1], [2], [3]]
    copy("*")
    assert numbers() == [1, 1, 2]


def test_many_small_files_come_in_order_and_a_bad_one_fails_in_its_turn():
    for index in range(30):
        write({"in_n": [[index], [index, 1]]}, f"{index}.parquet")
    files = "; ".join(f"{index}.parquet" for index in range(30))
    copy("in", source__files=files)
    assert numbers() == list(range(60)) and lists("in")["n"][::2] == [[index] for index in range(30)]
    write({"in_other": [[0]]}, "20.parquet")
    copy("in", "--events", 39, source__files=files, output__file="first.h5")
    assert numbers("first.h5") == list(range(39))
    assert '20.parquet: it has no field for the column "n"' in copy("in", source__files=files, status=None)["stderr"]


def test_a_later_batch_of_a_program_may_add_a_field_unless_a_sink_would_lose_it():
    import vesper as package

    batches = [pa.record_batch({"in_n": [[1]]}), pa.record_batch({"in_more": [[5]], "in_n": [[2]]})]
    job = package.Job.parse("[job]\nplugins = commanded\nworkers = cpu=2\n[factory affine]\n")
    assert job.run(source=batches, tables=["out"])["out"]["n"].tolist() == [1, 2]
    with pytest.raises(package.Error, match='"in_more" that the first input lacks'):
        job.run(source=batches, tables=["in"])


@pytest.mark.parametrize("workers", MIXES[:1])
def test_borrowed_batches_serve_devices_too(workers):
    counts = np.random.default_rng(1).poisson(2, 300_000)
    values = np.arange(counts.sum())
    write({"in_n": pa.ListArray.from_arrays(offsets_of(counts).astype(np.int32), values)}, rows=70_000)
    run(AFFINE, *workers, affine__scale=3)
    found = read_h5("out.h5", "out")
    assert np.array_equal(found["n"], 3 * values) and np.array_equal(found["offsets"], offsets_of(counts))
