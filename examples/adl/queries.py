"""The eight ADL queries from Python. It prints how many entries each histogram has, and their mean."""

import argparse
from pathlib import Path

import numpy as np
import vesper

BINNING = {"type": "histogram", "bins": 100, "include_high": False}


def query(x: str, low: float, high: float, **definitions: str) -> vesper.Job:
    job = vesper.Job().add("define", "define", definitions)
    return job.add("factory", "result", BINNING, x=x, low=low, high=high)


QUERIES = {
    "q1": query("MET.pt", 0, 200),
    "q2": query("Jet.pt", 15, 60),
    "q3": query("Jet[abs(.eta) < 1].pt", 15, 60),
    "q4": query("MET.pt if count(Jet.pt > 40) >= 2", 0, 200),
    "q5": query("MET.pt if any(60 <= dimuons.mass <= 120)", 0, 200, dimuons="pairs(Muon)[.a.charge != .b.charge]"),
    "q6": query("top.pt", 15, 40, top="min_by(triples(Jet), abs(.mass - 172.5))").add(
        "factory", "btag", BINNING, x="max(top.a.btag, top.b.btag, top.c.btag)", low=0, high=1
    ),
    "q7": query(
        "sum(jets.pt)",
        15,
        200,
        leptons="concat(Muon[.pt > 10], Electron[.pt > 10])",
        jets="Jet[.pt > 30 and not any(delta_r(., lepton) < 0.4 for lepton in leptons)]",
    ),
    "q8": query(
        "mt if count(Muon) + count(Electron) >= 3",
        0,
        200,
        leptons="concat(Muon, Electron)",
        candidates="pairs(leptons)[origin(.a) == origin(.b) and .a.charge != .b.charge]",
        z="min_by(candidates, abs(.mass - 91.2))",
        third="max_by(leptons[. != z.a and . != z.b], .pt)",
        mt="sqrt(2 * third.pt * MET.pt * (1 - cos(third.phi - MET.phi)))",
    ),
}


def run(name: str, file: Path) -> vesper.Result:
    return QUERIES[name].run(source=file, tables=["result", "btag"] if name == "q6" else ["result"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path(__file__).with_name("simulated.h5"))
    arguments = parser.parse_args()
    for name in QUERIES:
        for table, histogram in run(name, arguments.file).items():
            inside = np.isfinite(histogram["low"] + histogram["high"])
            mean = np.average((histogram["low"] + histogram["high"])[inside] / 2, weights=histogram["count"][inside])
            print(f"{name} {table}: {histogram['count'].sum()} entries, with a mean of {mean:.2f} within the axis")
