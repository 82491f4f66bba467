"""Arrays and batches as a job's source and conditions."""

import csv
import subprocess
import sys

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import uproot
import vesper
from support import DATA, ROOT, needs

PT = [[1.5, 2.5], [], [3.5], [4.5, 5.5, 6.5]]
JAGGED = ak.Array(PT)


def objects(lists):
    return np.array([np.array(one, np.float32) for one in lists], object)


def stream():
    table = pa.table({"Muon_pt": PT})
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(1))


COLLECTIONS = {
    "dict": lambda: {"Muon_pt": JAGGED, "other": ["a", "b", "c", None], "odd": np.zeros(4, complex)},
    "lists": lambda: {"Muon_pt": PT},
    "objects": lambda: {"Muon_pt": objects(PT)},
    "nested": lambda: {"Muon": {"pt": JAGGED}},
    "records": lambda: ak.Array({"Muon": ak.zip({"pt": JAGGED})}),
    "only lists": lambda: ak.zip({"pt": JAGGED}),
    "sliced": lambda: ak.Array({"Muon_pt": [[9.0], *PT, [8.0]]})[1:-1],
    "indexed": lambda: ak.Array({"Muon_pt": PT[::-1]})[[3, 2, 1, 0]],
    "optional": lambda: ak.Array({"Muon_pt": [*PT, None], "deep": [[[1]]] * 5, "mixed": [1, "a", [2], 3, 4]})[:4],
    "arrow": lambda: pa.table({"Muon_pt": PT}),
    "arrow columns": lambda: {"Muon_pt": pa.chunked_array([pa.array([[0.0], *PT[:2]])[1:], pa.array(PT[2:])])},
    "stream": stream,
    "pandas": lambda: pd.DataFrame({"Muon_pt": PT}),
    "changing": lambda: iter(
        [
            {"Muon_pt": JAGGED[:1], "a": [1]},
            {"Muon_pt": JAGGED[:0]},
            ak.Array({"Muon_pt": [[]]}),
            pa.record_batch({"b": ["x", "y"], "Muon_pt": pa.array(PT[2:], pa.list_(pa.float32()))}),
        ]
    ),
}


@pytest.mark.parametrize("form", COLLECTIONS)
def test_a_collection_reads_the_same_in_every_form(form):
    muons = (
        vesper.Job()
        .set("source.table", "Muon" * (form == "only lists"))
        .run("Muon", source=COLLECTIONS[form]())["Muon"]
    )
    assert muons.to_awkward().pt.tolist() == PT and len(set(muons.events["event"])) == 4


def test_a_flat_table_reads_the_same_in_every_form():
    columns = {
        "event": np.array([5, 5, 9]),
        "x": np.array([1, 0, 2, 0, 3], ">i4")[::2],
        "ok": np.array([1, 0, 1], bool),
    }
    frame = pd.DataFrame({**columns, "x": [1, 2, 3]})
    forms = (
        columns,
        {"hits": columns},
        frame.set_index("event"),
        frame.convert_dtypes(),
        frame.to_records(index=False),
    )
    for source in forms:
        hits = vesper.Job().set("source.table", "hits").run("hits", source=source)["hits"]
        assert hits.events["event"].tolist() == [5, 9] and hits.offsets.tolist() == [0, 2, 3]
        assert hits["x"].tolist() == [1, 2, 3] and hits["ok"].tolist() == [1, 0, 1]


def test_an_iterator_may_fill_one_array_again():
    def source():
        values = np.zeros(1000)
        for number in range(50):
            values[:] = number
            yield {"x": values} if number % 2 else ak.Array({"x": values})

    assert np.array_equal(vesper.Job().run("rows", source=source())["rows"]["x"], np.arange(50).repeat(1000))


def plus_one():
    return vesper.Job().set("job.plugins", "synthetic").add("factory", "plus_one", {"in.in": "rows"})


@pytest.mark.parametrize(
    "source, words",
    [
        ({"n": [1, None]}, "null"),
        ({"n": np.ma.array([1, 2], mask=[0, 1])}, "null"),
        (ak.Array({"n": [1, None]}), "null"),
        (pd.DataFrame({"n": pd.array([1, None])}), "null"),
        ({"n": [1, -1]}, "-1"),
        ({"n": [1, 2], "m": [1]}, "equally long"),
        ({"n": 1}, "single value"),
        ([], "no batch"),
    ],
)
def test_a_doubtful_batch_is_refused(source, words):
    with pytest.raises(vesper.Error, match=words):
        plus_one().run("out", source=source)


def test_large_python_integers_keep_their_digits():
    assert plus_one().run("out", source={"n": [1, 2**63 + 1]})["out"]["n"].tolist() == [2, 2**63 + 2]


def test_what_the_iterable_raises_comes_back_as_it_is():
    def source(good):
        yield from [{"n": [1]}] * good
        raise OSError("the tape has snapped")

    for good in (0, 3):
        with pytest.raises(OSError, match="snapped") as caught:
            plus_one().run("out", source=source(good))
        assert caught.traceback[-1].name == "source"
    with pytest.raises(TypeError, match="not int"):
        plus_one().run("out", source=[1, 2])


def test_one_jobs_batches_feed_another():
    first = vesper.Job().set("job.plugins", "synthetic").add("source", "source", type="counting", count=3000)
    job = plus_one().set("plus_one.in.in", "numbers")
    assert np.array_equal(job.run("out", source=first.batches("numbers"))["out"]["n"], np.arange(1, 3001))


def test_passes_read_a_list_or_a_function_again_but_refuse_an_iterator():
    job = vesper.Job.parse(
        "[job]\nplugins = graphs\npass_cache = 0\n[condition offset]\nfrom = better\n[factory shift]\n"
        "[factory residual]\ntype = mean\nx = shifted.energy\n[factory improve]\n"
    )
    batches = [{"hits": {"event": [n], "channel": [0], "energy": [2.0 * n]}} for n in range(3)]
    for source in (batches, lambda: iter(batches)):
        assert job.run("shifted", source=source)["shifted"]["energy"].tolist() == [-1, 1, 3]
    with pytest.raises(vesper.UsageError, match="passes"):
        job.run("shifted", source=iter(batches))

    spent = iter(batches)
    with pytest.raises(vesper.DataError, match="only once"):
        job.run("shifted", source=lambda: spent)


@vesper.factory(grid=vesper.Condition(value="float32"), seen=vesper.Out(total="float64", rank="uint8", last="int32"))
def look_at_grid(grid):
    return np.array([grid.value.sum()]), np.array([len(grid.shape)]), grid.shape[-1:]


def test_conditions_come_from_arrays_batches_and_intervals():
    job = vesper.Job().set("job.batch", 1).add("factory", "look_at_grid")
    events, values = {"run": [1, 2, 1], "event": [1, 1, 2]}, np.arange(6.0)

    def seen(**conditions):
        return [
            list(row.values()) for (row,) in job.run("seen", source=events, **conditions)["seen"].to_awkward().tolist()
        ]

    for flat in (
        values,
        {"value": list(values)},
        pa.table({"value": values}),
        iter([{"value": [k]} for k in range(6)]),
    ):
        assert seen(conditions={"grid": flat}) == [[15, 1, 6]] * 3
    assert seen(conditions={"grid": values.reshape(3, 2).T}) == [[15, 2, 3]] * 3

    job.set_condition("grid", values, since=1, until=1).set_condition("grid", {"value": 4}, since=2)
    values[:] = 0
    assert seen() == [[15, 1, 6], [4, 1, 1], [15, 1, 6]]


@needs("data")
@pytest.mark.parametrize(
    "file, tree, table, column, rows, total",
    [
        ("Run2012BC_*.root", "Events", "Muon", "pt", 2372, 44958.0185),
        ("nanoAOD_*.root", "Events", "Jet", "pt", 537, 16785.6172),
        ("uproot-HZZ-zstd.root", "events", "Muon", "E", 3825, 382567.0890),
    ],
)
def test_uproot_reads_the_real_files_for_a_job(file, tree, table, column, rows, total):
    job = vesper.Job().add("factory", "sums", type="histogram", bins=1, low=0, high=1e9)
    job.set("sums.x", f"{table}.{column}").set("sums.weight", f"{table}.{column}")
    (path,) = (DATA / "events").glob(file)
    names = ["Jet_*", "MET_*", "Muon_*", "run", "event"] if "nanoAOD" in file else None
    batches = uproot.iterate({path: tree}, step_size=700, **({"filter_name": names} if names else {}))
    sums = job.run("sums", source=batches)["sums"]
    assert sums["count"].sum() == rows and sums.values()[0] == pytest.approx(total, abs=1e-3)


@needs("data")
def test_awkward_batches_give_the_published_histogram():
    events = ak.from_parquet(DATA / "events" / "Run2012B_SingleMu-1000.parquet")
    job = vesper.Job().add("factory", "result", type="histogram", x="Jet.pt", bins=100, low=15, high=60)
    counts = job.run("result", source=(events[n : n + 300] for n in range(0, 1000, 300)))["result"].values(flow=True)
    with open(DATA / "events" / "adl.csv") as file:
        assert counts[counts > 0].tolist() == [
            int(row["count"]) for row in csv.DictReader(file) if row["query"] == "q2"
        ]


def test_numpy_is_all_that_the_package_needs_and_awkward_needs_no_pyarrow():
    script = f"""
import sys
sys.modules["pyarrow"] = sys.modules["pandas"] = None
import vesper
assert len(vesper.Job.load({str(ROOT / "examples/timepix/job.ini")!r}).run("clusters")["clusters"])
assert not {{"awkward", "numba", "hist", "IPython"}} & sys.modules.keys()
import awkward as ak
print(vesper.Job().run("Muon", source=[ak.Array({{"Muon_pt": {PT}}})])["Muon"].to_awkward().pt.tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=300) == f"{PT}\n"


def test_a_key_that_the_first_dict_lacks_is_not_lost():
    with pytest.raises(vesper.DataError, match=r"Jet\.eta.* null"):
        vesper.Job().run("Jet", source={"Jet": [[{"pt": 1.0}], [{"pt": 2.0, "eta": 3.0}]]})


def test_keys_that_differ_only_in_case_are_refused():
    with pytest.raises(vesper.UsageError, match="m and M are the same key"):
        vesper.Job().add("table", "masses", m="Jet.mass", M="sum(Jet.p4).mass")
