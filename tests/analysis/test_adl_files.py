"""The ADL queries on real collisions, from each kind of file and from Python."""

import csv
import runpy

import awkward as ak
import pytest
import uproot
from support import BACK_ENDS, CPU, DATA, ROOT, needs, read_csv, run

EXAMPLES = ROOT / "examples" / "adl"
PARQUET = DATA / "events" / "Run2012B_SingleMu-1000.parquet"


def filled(table):
    rows = zip(table["low"], table["high"], table["count"], strict=True)
    return [(round(low, 6), round(high, 6), count) for low, high, count in rows if count]


def reference(query):
    with open(DATA / "events" / "adl.csv") as file:
        rows = [row for row in csv.DictReader(file) if row["query"] == query]
    return [(float(row["low"]), float(row["high"]), int(row["count"])) for row in rows]


def assert_queries_give_the_reference(file, where):
    for number in range(1, 9):
        outputs = {"output__file": "result.csv", **({"btag_output__file": "btag.csv"} if number == 6 else {})}
        run(EXAMPLES / f"q{number}.ini", *where, source__files=file, **outputs)
        assert filled(read_csv("result.csv")) == reference("q6_pt" if number == 6 else f"q{number}")
    assert filled(read_csv("btag.csv")) == reference("q6_btag")


@needs("data")
@pytest.mark.parametrize("where", BACK_ENDS)
def test_the_queries_give_the_reference_from_parquet(where):
    assert_queries_give_the_reference(PARQUET, where)


@needs("data")
@pytest.mark.parametrize("kind", ["mktree", "mkrntuple"])
def test_the_queries_give_the_reference_from_root(kind):
    events = ak.from_parquet(PARQUET)
    columns = {name: events[name] for name in events.fields if name.startswith(("MET_", "Jet_", "Muon_", "Electron_"))}
    with uproot.recreate("events.root") as file:
        getattr(file, kind)("Events", {name: column.type.content for name, column in columns.items()}).extend(columns)
    assert_queries_give_the_reference("events.root", CPU)


@needs("data")
def test_the_queries_in_python_give_the_reference():
    queries = runpy.run_path(EXAMPLES / "queries.py")
    results = {name: queries["run"](name, PARQUET) for name in queries["QUERIES"]}
    for name, result in results.items():
        assert filled(result["result"]) == reference("q6_pt" if name == "q6" else name)
    assert filled(results["q6"]["btag"]) == reference("q6_btag")
