"""Every kind of axis and content, against the package hist and exact fractions."""

import functools
import math
from fractions import Fraction
from pathlib import Path

import hist
import numpy as np
import pytest
from hist.axis import IntCategory, Integer, Regular, StrCategory, Variable
from support import BACK_ENDS, CPU, read_h5, run, vesper, write_h5

EVENTS = 400
EDGES = [-1, -0.25, 0, 0.1, 0.5, 2]
BY_X = "x = rows.x\nedges = " + "; ".join(map(str, EDGES))
HISTOGRAMS = {
    "variable": BY_X,
    "decades": "x = rows.energy\nscale = log\nbins = 6\nlow = 0.01\nhigh = 10000",
    "whole": "x = rows.n\nscale = integer\nlow = -2\nhigh = 5",
    "floored": "x = rows.x\nscale = integer\nlow = -1\nhigh = 0",
    "kinds": "x = rows.kind\ncategories = 13: muon; -11: positron; 11: electron",
    "four": f"{BY_X}\ny = rows.kind\ny_categories = 11; 13\nz = rows.n\nz_scale = integer\nz_low = 0\nz_high = 2\n"
    "t = singles.w\nt_bins = 2\nt_low = 0.5\nt_high = 1.5\nweight = rows.w",
    "means": f"{BY_X}\nprofile = rows.energy",
    "weighted_means": f"{BY_X}\nprofile = rows.energy\nweight = singles.w",
    "stamps": f"{BY_X}\nprofile = rows.stamp\nweight = rows.w",
    "constant": f"{BY_X}\nprofile = singles.tenth\nweight = rows.w",
    "passing": f"{BY_X}\nefficiency = rows.n",
    "weighted_passing": f"{BY_X}\nefficiency = rows.n\nweight = rows.w",
    "listed": f"{BY_X}\nweights = rows.w; rows.energy\nefficiency = rows.n",
    "arrayed": f"{BY_X}\nweights = singles.scales\nweight = rows.w",
    "by_rows": f"{BY_X}\nweights = pdf.value\nweight_labels = central; up; down; far\nprofile = rows.energy",
}
JOB = (
    "[source]\nfiles = in.h5\n"
    + "".join(f"[factory {name}]\ntype = histogram\n{keys}\n" for name, keys in HISTOGRAMS.items())
    + """
[factory busy]
type = cut
x = rows.n
at_least = 3
low = -10
[factory hard]
type = cut
require = busy
x = rows.energy
low = 100
[factory light]
type = cut
x = singles.w
high = 1.2
[factory flow]
type = cutflow
cuts = light; busy; hard
weight = singles.w
[sink output]
file = out.h5
tables = flow; """
    + "; ".join(HISTOGRAMS)
)


@functools.cache
def sample():
    generator = np.random.default_rng(5)
    counts = generator.integers(0, 7, EVENTS)
    size = counts.sum()
    rows = {
        "x": np.concatenate([EDGES[:-1], np.nextafter(EDGES, -9), [np.nan], generator.normal(0.3, 1, size)])[:size],
        "energy": np.concatenate([10.0 ** np.arange(-2, 4), 10 ** generator.uniform(-3, 5, size)])[:size],
        "n": generator.integers(-4, 8, size).astype("i1"),
        "kind": generator.choice([11, -11, 13, 22], size).astype("i8"),
        "w": generator.uniform(0.1, 2, size).astype("f4"),
        "stamp": 1.7e15 + generator.integers(0, 1000, size),
    }
    singles = {
        "w": generator.uniform(0.3, 1.7, EVENTS),
        "scales": generator.uniform(0.5, 2, (EVENTS, 3)).astype("f4"),
        "tenth": np.full(EVENTS, 0.1),
    }
    return counts, rows, singles, generator.uniform(0.5, 2, (EVENTS, 4))


def write_input():
    counts, rows, singles, pdf = sample()
    one = np.ones(EVENTS, int)
    write_h5("in.h5", {"rows": (counts, rows), "singles": (one, singles), "pdf": (4 * one, {"value": pdf.ravel()})})


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("histograms"))
        write_input()
        run(JOB, *CPU, "--batch", "37")
        return read_all()


def read_all():
    return {name: read_h5("out.h5", name) for name in [*HISTOGRAMS, "flow"]}


def known():
    """The columns for each row whose x is a number."""
    counts, rows, singles, pdf = sample()
    spread = {"event_w": singles["w"], "scales": singles["scales"], "pdf": pdf}
    columns = {**rows, **{name: np.repeat(values, counts, axis=0) for name, values in spread.items()}}
    return {name: values[~np.isnan(rows["x"])] for name, values in columns.items()}


def filled(*axes, storage="Weight", **keys):
    return hist.Hist(*axes[::2], storage=getattr(hist.storage, storage)()).fill(*axes[1::2], **keys).view(flow=True)


def close(found, expected):
    np.testing.assert_allclose(found, np.ravel(expected), rtol=1e-11)


def test_axes(results):
    rows, some = sample()[1], known()
    decades = 10.0 ** np.arange(-2, 5)
    for name, axis, values, not_numbers in [
        ("variable", Variable(EDGES), some["x"], 1),
        ("decades", Variable(decades), rows["energy"], 0),
        ("whole", Integer(-2, 6), rows["n"], 0),
        ("floored", Integer(-1, 1), np.floor(some["x"]).astype(int), 1),
        ("kinds", IntCategory([13, -11, 11]), rows["kind"], 0),
    ]:
        assert results[name]["count"].tolist() == [*filled(axis, values).value, not_numbers], name
    assert results["decades"]["high"][:-2].tolist() == [0.01, 0.1, 1, 10, 100, 1000, 10000]
    assert results["whole"]["value"][:-1].tolist() == [-np.inf, *range(-2, 6), np.inf]
    assert results["kinds"]["category"].tolist() == ["muon", "positron", "electron", "(other)", "(NaN)"]
    assert sorted(results["kinds"]) == ["category", "count", "offsets"]


def test_four_axes(results):
    some, found = known(), results["four"]
    axes = Variable(EDGES), some["x"], IntCategory([11, 13]), some["kind"], Integer(0, 3), some["n"]
    expected = filled(*axes, Regular(2, 0.5, 1.5), some["event_w"], weight=some["w"])
    close(found["sum_w"][:-1], expected.value)
    close(found["sum_w2"][:-1], expected.variance)
    corner = [
        found[name][:-1].reshape(expected.shape)[2, 1, 3, 1] for name in ("x_low", "y_category", "z_value", "t_high")
    ]
    assert corner == [-0.25, "13", 2, 1]


def test_profiles(results):
    some = known()
    for name, storage, keys in [("means", "Mean", {}), ("weighted_means", "WeightedMean", {"weight": some["event_w"]})]:
        expected = hist.Hist(Variable(EDGES), storage=getattr(hist.storage, storage)())
        expected.fill(some["x"], sample=some["energy"], **keys)
        close(results[name]["mean"][:-1], expected.values(flow=True))
        close(results[name]["variance"][:-1], expected.view(flow=True).variance)
        close(results[name]["error"][:-1] ** 2, expected.view(flow=True).variance / expected.counts(flow=True))
    assert np.isnan(results["means"]["variance"][-1]) and results["means"]["count"][-1] == 1


def test_a_small_spread_of_large_values_keeps_its_digits(results):
    some = known()
    inside = (some["x"] >= 0.5) & (some["x"] <= 2)
    pairs = [(Fraction(float(w)), Fraction(y)) for w, y in zip(some["w"][inside], some["stamp"][inside], strict=True)]
    total = sum(w for w, _ in pairs)
    mean = sum(w * y for w, y in pairs) / total
    variance = sum(w * (y - mean) ** 2 for w, y in pairs) / (total - sum(w * w for w, _ in pairs) / total)
    assert results["stamps"]["mean"][5] == float(mean)
    assert results["stamps"]["variance"][5] == pytest.approx(float(variance), rel=1e-5)
    assert set(results["constant"]["mean"]) == {0.1} and set(results["constant"]["variance"][:-1]) == {0}


def test_efficiencies(results):
    some = known()
    for name, weight in [("passing", np.ones(len(some["x"]))), ("weighted_passing", some["w"].astype(float))]:
        found = {key: values[:-1] for key, values in results[name].items()}
        total = filled(Variable(EDGES), some["x"], weight=weight)
        passed = filled(Variable(EDGES), some["x"], weight=weight * (some["n"] != 0))
        close(found.get("passed_w", found["passed"]), passed.value)
        close(found.get("passed_w2", found["passed"]), passed.variance)
        close(found["efficiency"], passed.value / total.value)
        assert np.all(found["efficiency_low"] < found["efficiency"])
        assert np.all(found["efficiency"] <= found["efficiency_high"])
        # Wilson's bounds are one of their own standard deviations from the efficiency.
        for bound in found["efficiency_low"], found["efficiency_high"]:
            close((bound - found["efficiency"]) ** 2, bound * (1 - bound) * total.variance / total.value**2)


def test_vectors_of_weights(results):
    some = known()
    for name, labels, weights in [
        ("listed", ["w", "energy"], [some["w"], some["energy"]]),
        ("arrayed", ["0", "1", "2"], some["scales"].T.astype(float) * some["w"]),
        ("by_rows", ["central", "up", "down", "far"], some["pdf"].T),
    ]:
        found = {key: values.reshape(len(labels), -1) for key, values in results[name].items() if key != "offsets"}
        assert [set(row) for row in found["weight"]] == [{label} for label in labels]
        for index, weight in enumerate(weights):
            close(found["sum_w"][index, :-1], filled(Variable(EDGES), some["x"], weight=weight).value)
            assert found["count"][index].tolist() == results["variable"]["count"].tolist()
    means = filled(Variable(EDGES), some["x"], storage="WeightedMean", sample=some["energy"], weight=some["pdf"][:, 3])
    close(found["mean"][3, :-1], means.value)


def test_a_cut_flow(results):
    counts, rows, singles, _ = sample()
    light, busy = singles["w"] <= 1.2, counts >= 3
    hard = np.bincount(np.repeat(np.arange(EVENTS), counts), rows["energy"] >= 100, EVENTS) > 0
    stages = [np.ones(EVENTS, bool), light, light & busy, light & busy & hard]
    sums, found = np.array([math.fsum(singles["w"][stage]) for stage in stages]), results["flow"]
    assert found["cut"].tolist() == ["(all)", "light", "busy", "hard"]
    assert found["count"].tolist() == [stage.sum() for stage in stages]
    assert found["sum_w"].tolist() == sums.tolist()
    assert found["of_all"].tolist() == (sums / sums[0]).tolist()
    assert found["of_previous"].tolist() == [1, *(sums[1:] / sums[:-1])]


@pytest.mark.parametrize("options", BACK_ENDS[1:])
def test_devices_give_the_same_bits(results, options):
    write_input()
    # Each set of columns is compiled by itself, so these are few that cover all the code.
    names = ["decades", "whole", "kinds", "four", "listed", "by_rows", "flow"]
    summary = run(JOB, *options, output__tables="; ".join(names))
    for name in names:
        assert "cpu" not in summary["factories"][name]["tasks"]
        np.testing.assert_equal(read_h5("out.h5", name), results[name])


def test_shards_give_the_same_bits(results):
    write_input()
    for index in 1, 2:
        run(JOB, *CPU, "--shard", f"{index}/2")
    vesper("merge", *Path().glob("out.shard-*"), "-o", "out.h5")
    np.testing.assert_equal(read_all(), results)


def test_categories_of_text():
    names = ["mu", "e", "tau: one prong", "e", "", "µ"]
    Path("in.csv").write_text("event,name\n" + "".join(f"{i // 2},{name}\n" for i, name in enumerate(names)), "utf-8")
    job = "[source]\nfiles = in.csv\ncolumns = name: text\n[sink output]\ntables = names\n"
    job += "file = out.h5\n[factory names]\ntype = histogram\nx = rows.name\ncategories = e; tau: one prong; mu\n"
    run(job, *CPU)
    found, labels = read_h5("out.h5", "names"), ["e", "tau: one prong", "mu"]
    assert found["category"][:3].tolist() == labels
    assert found["count"][:-1].tolist() == filled(StrCategory(labels), names).value.tolist()
    failed = run(job, *CPU, status=2, names__categories="", names__edges="0; 1")
    assert 'column "name" holds no numbers' in failed["stderr"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("edges = 0; 2; 1", "h.edges: they must ascend, and 1 follows 2"),
        ("edges = 0; inf", "h.edges: they must be finite"),
        ("edges = 0; 1\nbins = 3", "h.bins: it would have no effect beside `edges`"),
        ("scale = log\nbins = 3\nlow = 0\nhigh = 1", "h.low: it must be above 0"),
        ("scale = integer\nlow = 0\nhigh = 1.5", "h.high: it must be an integer"),
        ("scale = integer\nlow = 0\nhigh = 1e15", "h.high: each task would fill"),
        ("categories = e; mu", '`x` holds numbers, and "e" is no integer'),
        ("categories = 1: a; 1: b", "h.categories: 1 is there twice"),
        ("edges = 0; 1\ny_bins = 3", "h.y_bins: it would have no effect without a column `y`"),
        ("edges = 0; 1\nz = rows.n\nz_edges = 0; 1", "it lacks `y`"),
        ("edges = 0; 1\nweights = pdf.value", "give `weight_labels` or `weight_count`"),
        ("edges = 0; 1\nweights = singles.scales\nweight_labels = a; b", "it doesn't agree with the 3 weights"),
        ("edges = 0; 1\nweights = pdf.value\nweight_count = 2", "`weights` has neither one vector of weights"),
        ("edges = 0; 1\nprofile = pdf.value", "`profile` has neither as many rows as `x`"),
        ("edges = 0; 1\nslots = 4", '"h" has no key "slots"'),
    ],
)
def test_mistakes(keys, message):
    write_input()
    job = "[source]\nfiles = in.h5\n[sink output]\ntables = h\nfile = out.h5\n"
    Path("job.ini").write_text(f"{job}[factory h]\ntype = histogram\nx = rows.x\n{keys}\n")
    done = vesper("run", "job.ini", *CPU, status=1 if "neither" in message else 2)
    assert message in done.stderr and not Path("out.h5").exists()


def test_the_upper_edge_is_the_overflows_on_request():
    values = [0, 1, np.nextafter(2, 0), 2, 2, 3]
    write_h5("in.h5", {"rows": ([len(values)], {"x": np.array(values)})})
    axes = {"equal": "bins = 2\nlow = 0\nhigh = 2", "listed": "edges = 0; 1; 2"}
    job = "[source]\nfiles = in.h5\n[sink output]\ntables = equal; listed\nfile = out.h5\n"
    for name, keys in axes.items():
        job += f"[factory {name}]\ntype = histogram\nx = rows.x\ninclude_high = false\n{keys}\n"
    run(job, *CPU)
    for name in axes:
        assert read_h5("out.h5", name)["count"][:-1].tolist() == filled(Regular(2, 0, 2), values).value.tolist()
