"""The ADL queries as they are shipped, against plain loops. The GPU bundle has their kernels, and needs no compiler."""

import itertools
import math

import numpy as np
import pytest
from support import BACK_ENDS, ROOT, read_csv, read_h5, run

EXAMPLES = ROOT / "examples" / "adl"


def events_of(table):
    columns = read_h5(EXAMPLES / "simulated.h5", table)
    offsets = columns.pop("offsets")
    rows = [{"table": table, **dict(zip(columns, map(float, row)))} for row in zip(*columns.values())]
    return [rows[first:end] for first, end in itertools.pairwise(offsets)]


def momentum(rows):
    x, y = (sum(row["pt"] * part(row["phi"]) for row in rows) for part in (math.cos, math.sin))
    z = sum(row["pt"] * math.sinh(row["eta"]) for row in rows)
    energy = sum(math.hypot(row["pt"] * math.cosh(row["eta"]), row["mass"]) for row in rows)
    return {"pt": math.hypot(x, y), "mass": math.sqrt(energy**2 - x**2 - y**2 - z**2)}


def is_near(a, b):
    return math.hypot(a["eta"] - b["eta"], math.remainder(a["phi"] - b["phi"], math.tau)) < 0.4


def entries(met, jets, leptons):
    yield "q1", met["pt"]
    yield from (("q2", jet["pt"]) for jet in jets)
    yield from (("q3", jet["pt"]) for jet in jets if abs(jet["eta"]) < 1)
    if sum(jet["pt"] > 40 for jet in jets) >= 2:
        yield "q4", met["pt"]
    pairs = itertools.combinations(leptons, 2)
    pairs = [(a, b) for a, b in pairs if a["table"] == b["table"] and a["charge"] != b["charge"]]
    if any(pair[0]["table"] == "Muon" and 60 <= momentum(pair)["mass"] <= 120 for pair in pairs):
        yield "q5", met["pt"]
    if len(jets) >= 3:
        top = min(itertools.combinations(jets, 3), key=lambda three: abs(momentum(three)["mass"] - 172.5))
        yield "q6", momentum(top)["pt"]
        yield "btag", max(jet["btag"] for jet in top)
    hard = [lepton for lepton in leptons if lepton["pt"] > 10]
    yield "q7", sum(jet["pt"] for jet in jets if jet["pt"] > 30 and not any(is_near(jet, one) for one in hard))
    if len(leptons) >= 3 and pairs:
        z = min(pairs, key=lambda pair: abs(momentum(pair)["mass"] - 91.2))
        third = max((lepton for lepton in leptons if lepton not in z), key=lambda lepton: lepton["pt"])
        yield "q8", math.sqrt(2 * third["pt"] * met["pt"] * (1 - math.cos(third["phi"] - met["phi"])))


@pytest.mark.parametrize("where", BACK_ENDS)
def test_the_shipped_queries_give_what_plain_loops_do(where):
    events = zip(*map(events_of, ["MET", "Jet", "Muon", "Electron"]))
    expected = [entry for (met,), jets, muons, electrons in events for entry in entries(met, jets, muons + electrons)]
    for number in range(1, 9):
        job = EXAMPLES / f"q{number}.ini"
        assert sum(not line.startswith("#") for line in job.read_text().splitlines()) <= 25
        run(job, *where, output__file=f"q{number}.csv", **({"btag_output__file": "btag.csv"} if number == 6 else {}))
    for name in ["btag", *(f"q{number}" for number in range(1, 9))]:
        found = read_csv(f"{name}.csv")
        values = [value for query, value in expected if query == name]
        assert len(values) > 20
        counts, _ = np.histogram(values, [*found["low"][:-1], np.inf])
        np.testing.assert_array_equal(found["count"][:-1], counts, name)
