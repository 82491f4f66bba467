"""Each kind of histogram as ROOT's own object, against the package hist and NumPy."""

import hist
import numpy as np
import pytest
import uproot
from hist.axis import IntCategory, Integer, Regular, Variable
from root_files import run_root
from support import CPU, needs, run, write_h5

pytestmark = needs("cc")
RANDOM = np.random.default_rng(3)
X, Y = RANDOM.normal(size=(2, 2000))
N, W = RANDOM.integers(-1, 3, 2000), RANDOM.integers(1, 9, 2000) / 4
BY_X = "x = rows.x\nedges = -1; 0; 0.25; 1"
BY_XYZ = f"{BY_X}\ny = rows.y\ny_bins = 2\ny_low = -1\ny_high = 1\nz = rows.n\nz_scale = integer\nz_low = 0\nz_high = 1"
AXES = Variable([-1, 0, 0.25, 1]), Regular(2, -1, 1), Integer(0, 2), Variable([0.6, 1.6])
HISTOGRAMS = {
    "means": f"{BY_X}\nprofile = rows.y",
    "weighted_means": f"{BY_X}\nprofile = rows.y\nweight = rows.w",
    "passing": f"{BY_X}\nefficiency = rows.n",
    "weighted_passing": f"{BY_X}\nefficiency = rows.n\nweight = rows.w",
    "three": f"{BY_XYZ}\nweight = rows.w",
    "four": f"{BY_XYZ}\nt = rows.w\nt_edges = 0.6; 1.6\nweight = rows.w",
    "kinds": "x = rows.n\ncategories = 2: two; 0: none",
    "listed": f"{BY_X}\nweights = rows.w; rows.n",
}
JOB = (
    "[source]\nfiles = in.h5\n"
    + "".join(f"[factory {name}]\ntype = histogram\n{keys}\n" for name, keys in HISTOGRAMS.items())
    + f"""
[factory right]
type = cut
x = rows.x
low = 0.5
[factory up]
type = cut
x = rows.y
low = 0
[factory flow]
type = cutflow
cuts = right; up
weight = rows.w
[variation shift]
labels = up
rows.x = rows.x + 0.5
[job]
plugins = common
[sink output]
file = out.root
tables = flow; {"; ".join(HISTOGRAMS)}
"""
)
# uproot reads neither a THnD nor all of a TEfficiency.
MACRO = """void show() {
    TFile file("out.root");
    auto *four = file.Get<THnD>("four");
    for (Long64_t bin = 0; bin < four->GetNbins(); bin++)
        printf("four %.17g %.17g\\n", four->GetBinContent(bin), four->GetBinError2(bin));
    for (const char *name : {"passing", "weighted_passing"})
        for (int bin = 0; bin < 5; bin++) {
            auto *one = file.Get<TEfficiency>(name);
            printf("%s %.17g %.17g\\n", name, one->GetEfficiency(bin), one->GetPassedHistogram()->GetBinError(bin));
        }
}"""


def filled(*values, storage="weight", **keys):
    return hist.Hist(*AXES[: len(values)], storage=storage).fill(*values, **keys).view(flow=True)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("histograms")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(path)
        write_h5("in.h5", {"rows": (np.ones(len(X), int), {"x": X, "y": Y, "n": N, "w": W})})
        run(JOB, *CPU)
    return path


@pytest.mark.parametrize(("suffix", "x"), [("", X), ("_shift_up", X + 0.5)])
def test_uproot_reads_profiles_three_axes_weights_and_cut_flows(folder, suffix, x):
    with uproot.open(folder / "out.root") as file:
        for name, weight in [("means", np.ones(len(x))), ("weighted_means", W)]:
            found, sums = file[name + suffix], filled(x, weight=weight)
            mean = filled(x, weight=weight * Y).value / sums.value
            spread = filled(x, weight=weight * Y**2).value / sums.value - mean**2
            assert found.classname == "TProfile"
            close(found.values(True), mean)
            close(found.errors(True), np.sqrt(spread * sums.variance) / sums.value)

        three, expected = file["three" + suffix], filled(x, Y, N, weight=W)
        assert three.classname == "TH3D"
        close(three.values(True), expected.value)
        close(three.variances(True), expected.variance)
        for found, axis in zip(three.axes, AXES):
            close(found.edges(), axis.edges)
        close(file[f"listed{suffix}_n"].values(True), filled(x, weight=N).value)

        flow, stages = file["flow" + suffix], np.array([x == x, x >= 0.5, (x >= 0.5) & (Y >= 0)])
        assert flow.axis().labels() == ["(all)", "right", "up"]
        close(flow.values(), stages @ W)
        close(flow.variances(), stages @ W**2)


def test_categories_are_labels(folder):
    with uproot.open(folder / "out.root") as file:
        assert file["kinds"].axis().labels() == ["two", "none"]
        close(file["kinds"].values(True), [0, *hist.Hist(IntCategory([2, 0])).fill(N).values(flow=True)])


def test_root_reads_efficiencies_and_four_axes(folder):
    (folder / "show.C").write_text(MACRO)
    lines = [line.split() for line in run_root("show.C", folder).splitlines() if line]

    def shown(name):
        return np.array([line[1:] for line in lines if line[0] == name], float).T

    four = filled(X, Y, N, W, weight=W)
    close(shown("four"), [four.value.ravel(), four.variance.ravel()])
    for name, weight in [("passing", np.ones(len(X))), ("weighted_passing", W)]:
        passed = filled(X, weight=weight * (N != 0))
        close(shown(name), [passed.value / filled(X, weight=weight).value, np.sqrt(passed.variance)])
