"""Variations, against a job for each of their values, and against NumPy."""

import re
import signal
from pathlib import Path

import numpy as np
import pytest
from support import BACK_ENDS, CPU, ROOT, event_of_rows, read_h5, run, vesper, write_h5
from whole_jobs import JOB, VARIED, check_same, clear, outcome, prepare, with_killer

# The keys of a job that is each variation of VARIED.
ALONE = {
    "nominal": {},
    "least:20": {"busy__least": 20},
    "least:30": {"busy__least": 30},
    "width": {"split__width": 5},
    "flat:low": {"offset__file": "offset3.csv", "spectrum__edges": "-9; 0; 1; 9"},
    "flat:high": {"offset__file": "offset7.csv", "spectrum__edges": "-9; 0; 1; 9"},
}


def rows_of(table, label):
    """Those of one variation, with the event of each."""
    chosen = table["variation"] == label if "variation" in table else slice(None)
    columns = {name: values[chosen] for name, values in table.items() if name not in ("offsets", "variation")}
    return {**columns, "event": event_of_rows(table)[chosen]}


def results():
    names = {"of_job": ["spectrum", "flow", "in_windows", "untouched"], "of_runs": ["run_means"]}
    return {table: read_h5(f"out/{sink}.h5", table) for sink, tables in names.items() for table in tables}


def test_each_is_the_job_with_its_change():
    prepare(VARIED, hits=30)
    summary = run(JOB, *CPU, "--batch", "90")
    found, events = results(), [read_h5("out/chosen.h5", name) for name in ("events", "large", "hits")]
    assert {name: list(dict.fromkeys(table.get("variation", []))) for name, table in found.items()} == {
        "spectrum": ["nominal", "least:20", "least:30", "flat:low", "flat:high"],
        "flow": ["nominal", "least:20", "least:30"],
        "in_windows": ["nominal", "least:20", "least:30", "width"],
        "run_means": ["nominal", "flat:low", "flat:high"],
        "untouched": [],
    }
    assert {name for name in summary["factories"] if name.endswith("@width")} == {"split@width", "in_windows@width"}
    assert summary["passes"] == 1 and "@" not in summary["configuration"]

    JOB.write_text(re.sub(r"\[variation [^[]*|variation = .*\n", "", JOB.read_text()))
    for label, keys in ALONE.items():
        run(JOB, *CPU, **keys)
        for name, expected in results().items():
            own = label if label in found[name].get("variation", []) else "nominal"
            np.testing.assert_equal(rows_of(found[name], own), rows_of(expected, None), f"{name}, {label}")
        if label == "least:20":
            np.testing.assert_equal(events, [read_h5("out/chosen.h5", name) for name in ("events", "large", "hits")])


def test_a_stopped_job_resumes_and_the_record_runs_again():
    prepare(VARIED, hits=30)
    summary = run(JOB, *CPU)
    expected = outcome(summary)
    clear()
    often = (*CPU, "--batch", "20", "-P", "job.checkpoint_seconds=1e-6")
    vesper("run", JOB, *often, env=with_killer(KILL_AT="3:0:rename of_job.h5.checkpoint"), status=-signal.SIGKILL)
    assert "the variation" in run(JOB, *often, "--resume", status=2, least__busy__least="30; 20")["error"]
    resumed = run(JOB, *often, "--resume")
    assert resumed["checkpoints"]["resumed_at"] > 0
    check_same(resumed, expected)
    first = results()
    run(summary["configuration"], *CPU)
    np.testing.assert_equal(results(), first)


def test_a_learned_condition_is_learned_again():
    learning = "[condition offset]\nfrom = better\npasses = 2\n[factory shift]\n[factory improve]\n[factory busy]\n"
    learning += "type = enough\n[factory residual]\ntype = mean\nx = shifted.energy\nrequire = busy\n"
    prepare(learning + "[sink values]\ntables = offset; residual\nfile = out/offset.h5\n", hits=5)
    expected = {}
    for label, least in ("nominal", 1), ("few", 8):
        run(JOB, *CPU, busy__least=least)
        expected[label] = [rows_of(read_h5("out/offset.h5", name), None) for name in ("offset", "residual")]
    run(JOB.read_text() + "[variation few]\nbusy.least = 8\n", *CPU)
    for label, tables in expected.items():
        np.testing.assert_equal(
            [rows_of(read_h5("out/offset.h5", name), label) for name in ("offset", "residual")], tables
        )


def test_random_numbers_are_those_of_the_nominal_factory():
    zeros = {"counter": np.zeros((30, 4), "u4"), "key": np.zeros((30, 2), "u4"), "n": np.full(30, 9, "u4")}
    write_h5("in.h5", {"requests": (np.full(10, 3), zeros), "others": (np.full(10, 3), zeros)})
    job = "[job]\nplugins = random; common\n[source]\nfiles = in.h5\n[factory draw]\n[factory h]\ntype = histogram\n"
    job += "x = draws.below\nedges = 0; 9\nweight = draws.uniform\n[variation v]\ndraw.in.requests = others\n"
    run(job + "[sink output]\ntables = h\nfile = out.h5\n", *CPU)
    found = read_h5("out.h5", "h")
    assert found["sum_w"][1] == found["sum_w"][5] > 0


JETS = """
[job]
plugins = common
[source]
files = events.h5
[define]
least_pt = 30
good = Jet[.pt > least_pt and abs(.eta) < 2]
[factory ht]
type = histogram
x = sum(good.pt)
require = count(good) >= 2
edges = 0; 100; 200; 400; 1000
[factory pt]
type = histogram
x = Jet.pt
edges = 0; 20; 40; 80
[factory eta]
type = histogram
x = Jet.eta
edges = -1; 0; 1
[variation jes]
scale = {scales}
Jet.pt = Jet.pt * scale
[variation literal]
Jet.pt = Jet.pt * 0.5; Jet.pt * 1.5
[variation cut]
least_pt = 25; 40
[variation shape]
labels = forward; central
good = Jet[abs(.eta) > 1]; Jet[abs(.eta) < 1]
[sink output]
tables = ht; pt; eta
file = out.h5
"""


def write_jets():
    generator = np.random.default_rng(2)
    counts = generator.integers(0, 6, 500)
    jets = {"pt": 10 + 40 * generator.standard_exponential(counts.sum(), "f4")}
    jets["eta"] = generator.uniform(-3, 3, counts.sum()).astype("f4")
    jets["flavour"] = generator.choice([0, 4, 5], counts.sum()).astype("i4")
    weights = {"weight": generator.uniform(0.5, 1.5, 500)}
    write_h5("events.h5", {"Jet": (counts, jets), "Generator": (np.ones(500, int), weights)})
    return np.repeat(np.arange(500), counts), jets["pt"].astype(float), jets["eta"].astype(float)


@pytest.mark.parametrize("options", BACK_ENDS)
def test_columns_and_definitions(options):
    event, pt, eta = write_jets()
    scales = [f"{0.9 + 0.01 * i:.2f}" for i in range(20)]
    summary = run(JETS.format(scales="; ".join(scales)), *options)
    scaled = {f"jes:{scale}": (pt * float(scale)).astype("f4").astype(float) for scale in scales}
    scaled |= {f"literal:{i}": (pt * factor).astype("f4").astype(float) for i, factor in ((1, 0.5), (2, 1.5))}
    cases = {label: (values, (values > 30) & (abs(eta) < 2)) for label, values in {"nominal": pt, **scaled}.items()}
    cases |= {f"cut:{least}": (pt, (pt > least) & (abs(eta) < 2)) for least in (25, 40)}
    cases |= {"shape:forward": (pt, abs(eta) > 1), "shape:central": (pt, abs(eta) < 1)}
    ht, spectrum = read_h5("out.h5", "ht"), read_h5("out.h5", "pt")
    for label, (values, good) in cases.items():
        sums = np.bincount(event, values * good)[np.bincount(event, good) >= 2]
        assert rows_of(ht, label)["count"][1:-2].tolist() == np.histogram(sums, [0, 100, 200, 400, 1000])[0].tolist()
    for label, values in scaled.items():
        assert rows_of(spectrum, label)["count"][1:-2].tolist() == np.histogram(values, [0, 20, 40, 80])[0].tolist()
    assert set(spectrum["variation"]) == {"nominal", *scaled} and "variation" not in read_h5("out.h5", "eta")
    types = re.findall(r"\S+_as_varied@\S+ .*?type (\w+)", vesper("check", "job.ini", *CPU).stdout)
    assert len(types) == 22 and len(set(types)) == 2
    assert (options == CPU) == ("cpu" in summary["factories"]["pt@jes_0_90"]["tasks"])


@pytest.mark.parametrize(
    ("variation", "message"),
    [
        ("busy.leest = 3", 'has no key "leest". Did you mean "least"?'),
        ("labels = a; b\nbusy.least = 1; 2; 3", "busy.least has 3 values, and the variation 2"),
        ("source.files = other.h5", "a key of a source can't vary"),
        ("scale = 1; 2", 'sets "scale", which is no name of [define]'),
        ("labels = a; a\nbusy.least = 3", '"wrong:a" is too like the label "wrong:a"'),
        ("labels = a", 'variation "wrong" varies nothing'),
        ("spectrum.weight = shifted.energy", 'the variations of "spectrum" can\'t be one table'),
        ("hits.enrgy = hits.energy * 2", '"enrgy"'),
        ("shifted.energy = shifted.energy * 2\noffset.file = offset3.csv", "and also what that table is made of"),
    ],
)
def test_mistakes(variation, message):
    prepare(f"{VARIED}[variation wrong]\n{variation}\n", hits=2)
    assert message in vesper("run", JOB, *CPU, status=2).stderr


def test_one_that_reaches_no_sink_is_refused():
    job = "[factory pick]\n[sink output]\ntables = large\nfile = out/large.h5\n[variation v]\npick.least = 0; 1\n"
    prepare(job, hits=2)
    assert "give a sink `variation = v:0`" in run(JOB, *CPU, status=2)["error"]
    assert 'no variation has the label "v0"' in run(JOB, *CPU, status=2, output__variation="v0")["error"]
    run(JOB, *CPU, output__variation="v:0")


def test_the_manual():
    write_jets()
    run("\n".join(re.findall(r"```ini\n(.*?)```", (ROOT / "docs" / "histograms.md").read_text(), re.S)), *CPU)
    assert list(dict.fromkeys(read_h5("spectrum.h5", "spectrum")["variation"])) == ["nominal", "jes:down", "jes:up"]
    assert Path("spectrum.svg").exists() and Path("comparison.png").exists()
