"""Histograms under UHI, against boost-histogram's own."""

import base64
import re
from xml.etree import ElementTree

import hist
import matplotlib
import mplhep
import numpy as np
import pytest
import uproot
import vesper
from uhi.typing.plottable import PlottableHistogram

RANDOM = np.random.default_rng(5)
ROWS = {
    "run": np.repeat([3, 8], 500),
    "event": np.arange(1000),
    "x": RANDOM.normal(5, 3, 1000),
    "y": RANDOM.normal(0, 1, 1000),
    "n": RANDOM.integers(-1, 6, 1000),
    "name": RANDOM.choice(["e", "mu", "tau"], 1000),
    "w": RANDOM.uniform(0.5, 2, 1000),
}
X = {"x": "rows.x", "bins": 8, "low": 1, "high": 9}
X_AXIS = hist.axis.Regular(8, 1, 9)


def histogram(type="histogram", source=ROWS, **keys):
    return vesper.Job().add("factory", "h", type=type, **keys).run("h", source=source)["h"]


def assert_alike(ours, theirs):
    assert isinstance(ours, PlottableHistogram) and ours.kind == theirs.kind
    for one in (ours, hist.Hist(ours)):
        for cells in ("values", "variances"):
            np.testing.assert_allclose(getattr(one, cells)(), getattr(theirs, cells)(), rtol=1e-9)
        np.testing.assert_allclose(one.values(flow=True), theirs.values(flow=True), rtol=1e-9)
        for axis, expected in zip(one.axes, theirs.axes, strict=True):
            np.testing.assert_allclose(axis.edges, expected.edges, atol=1e-12)


def test_hist_mplhep_and_uproot_take_them():
    matplotlib.use("agg")
    plane = {"x_bins": 8, "x_low": 1, "x_high": 9, "y_bins": 3, "y_low": -1, "y_high": 2}
    pairs = {
        "counts": (histogram(**X), hist.Hist(X_AXIS).fill(ROWS["x"])),
        "weights": (histogram(**X, weight="rows.w"), hist.Hist(X_AXIS, "weight").fill(ROWS["x"], weight=ROWS["w"])),
        "plane": (
            histogram("histogram2d", x="rows.x", y="rows.y", **plane),
            hist.Hist(X_AXIS, hist.axis.Regular(3, -1, 2)).fill(ROWS["x"], ROWS["y"]),
        ),
    }
    for name, (ours, theirs) in pairs.items():
        assert_alike(ours, theirs)
        np.testing.assert_allclose(ours.counts() * theirs.variances(), theirs.values() ** 2)
        with uproot.recreate(f"{name}.root") as file:
            file["h"] = ours
        stored = uproot.open(f"{name}.root:h")
        np.testing.assert_allclose(stored.values(flow=True), theirs.values(flow=True))
        np.testing.assert_allclose(stored.variances(flow=True), theirs.variances(flow=True))
        assert stored.axis(0).member("fTitle") == "rows.x"
    (drawn,) = mplhep.histplot(pairs["weights"][0])
    np.testing.assert_allclose(drawn.stairs.get_data().values, pairs["weights"][1].values())
    assert mplhep.hist2dplot(pairs["plane"][0]).pcolormesh.get_array().sum() == pairs["plane"][1].values().sum()


def test_other_axes_and_profiles_become_hists_own():
    for keys, axis in [
        ({**X, "scale": "log"}, hist.axis.Variable(np.geomspace(1, 9, 9))),
        ({"x": "rows.x", "edges": [0, 1, 5.5]}, hist.axis.Variable([0, 1, 5.5])),
        ({"x": "rows.n", "scale": "integer", "low": 0, "high": 3}, hist.axis.Integer(0, 4)),
        ({"x": "rows.n", "categories": [4, 2]}, hist.axis.IntCategory([4, 2])),
        ({"x": "rows.name", "categories": ["mu", "e"]}, hist.axis.StrCategory(["mu", "e"])),
    ]:
        ours = histogram(**keys)
        assert_alike(ours, hist.Hist(axis).fill(ROWS[keys["x"].removeprefix("rows.")]))
        assert not axis.traits.discrete or list(hist.Hist(ours).axes[0]) == list(axis)
    assert_alike(histogram(**X, profile="rows.y"), hist.Hist(X_AXIS, "mean").fill(ROWS["x"], sample=ROWS["y"]))


def test_several_weights_are_an_axis_that_select_removes():
    both = histogram(**X, weights=["rows.w", "rows.y"], weight_labels=["central", "odd"])
    expected = hist.Hist(X_AXIS, "weight").fill(ROWS["x"], weight=ROWS["y"])
    assert list(both.axes[0]) == ["central", "odd"]
    assert np.allclose(hist.Hist(both)["odd", :].values(), expected.values())
    assert_alike(both.select(weight="odd"), expected)


def test_runs_are_an_axis_that_select_removes():
    by_run = histogram(**X, per="run")
    expected = hist.Hist(hist.axis.IntCategory([3, 8], overflow=False), X_AXIS).fill(ROWS["run"], ROWS["x"])
    assert_alike(by_run, expected)
    assert list(by_run.axes[0]) == [3, 8]
    assert_alike(by_run.select(run=8), expected[1, :])
    with pytest.raises(KeyError, match="no result for run 4"):
        by_run.select(run=4)


def test_a_notebook_gets_the_plot_with_its_text_as_text():
    name = "<b>&x"
    drawn = histogram(source={name: ROWS["x"]}, **{**X, "x": f"rows.{name}"})
    picture = base64.b64decode(re.search('base64,([^"]*)', drawn._repr_html_())[1])
    assert f"rows.{name}" in "".join(ElementTree.fromstring(picture).itertext())


def test_a_table_with_only_a_histograms_column_names_is_shown_as_a_table():
    table = vesper.Job().run("rows", source={"value": [1.5, 2.5], "count": [2, 3]})["rows"]
    assert "<table>" in table._repr_html_() and table._repr_svg_() is None


def test_cut_flows_and_variations_become_hists_own():
    job = vesper.Job().add("factory", "h", type="histogram", **X)
    job.add("factory", "right", type="cut", x="rows.x", low=5).add("factory", "up", type="cut", x="rows.y", low=0)
    job.add("factory", "flow", type="cutflow", cuts=["right", "up"], weight="rows.w")
    job.add("variation", "shift", {"labels": ["down", "up"], "rows.x": ["rows.x - 0.5", "rows.x + 0.5"]})
    results = job.run(["h", "flow"], source=ROWS)
    spectra, flows = hist.Hist(results["h"]), hist.Hist(results["flow"])
    assert list(spectra.axes[0]) == list(flows.axes[0]) == ["nominal", "shift:down", "shift:up"]
    assert list(flows.axes[1]) == ["(all)", "right", "up"]
    for label, x in zip(spectra.axes[0], ROWS["x"] + [[0], [-0.5], [0.5]], strict=True):
        expected = hist.Hist(X_AXIS).fill(x)
        assert_alike(results["h"].select(variation=label), expected)
        np.testing.assert_array_equal(spectra[label, :].values(flow=True), expected.values(flow=True))
        stages = np.array([x == x, x >= 5, (x >= 5) & (ROWS["y"] >= 0)])
        for flow in (flows[label, :], results["flow"].select(variation=label)):
            np.testing.assert_allclose(flow.values(), stages @ ROWS["w"])
            np.testing.assert_allclose(flow.variances(), stages @ ROWS["w"] ** 2)
