"""Expressions in job files. analysis/test_random_expressions.py has their arithmetic and their operations on rows."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import BACK_ENDS, CPU, ROOT, TIMEPIX_JOB, needs, read_csv, read_h5, run, vesper, write_h5

pytestmark = needs("cc")
NONE = 2**32 - 1
NAN = np.nan
PAGE = ROOT / "docs" / "expressions.md"


@pytest.fixture(autouse=True)
def _four_events(in_own_folder):
    jets = {
        "pt": np.array([50, 20, 35, 10, 60, 60], "f4"),
        "eta": np.array([0, 1, 2, 0, 1, -1], "f4"),
        "phi": np.array([0, 0, 3, 0, 3, -3], "f4"),
        "mass": np.ones(6, "f4"),
        "tight": np.array([1, 0, 1, 1, 0, 1], "u1"),
        "int": np.arange(6, dtype="i2"),
        'odd "name?': np.arange(6, dtype="u8") + 2**62,
        "shape": np.arange(12, dtype="f4").reshape(6, 2),
    }
    muons = {
        "pt": np.array([5, 7, 9], "f4"),
        "eta": np.array([2, 0, 1], "f4"),
        "phi": np.array([-3, 0, -3], "f4"),
        "jet": np.array([2, 0, -1], "i4"),
    }
    met = {"pt": np.array([10, 20, 30, 40], "f4")}
    weights = {"value": np.array([1, 2, 3, 4], "f4")}
    tables = {
        "Jet": ([3, 0, 1, 2], jets),
        "Muon": ([1, 1, 0, 1], muons),
        "MET": ([1] * 4, met),
        "w": ([1] * 4, weights),
    }
    write_h5("input.h5", tables)


def job(sections, tables, file="output.h5"):
    return f"[source]\nfiles = input.h5\n{sections}\n[sink output]\ntables = {tables}\nfile = {file}\n"


def histogram(x, more=""):
    return f"[factory result]\ntype = histogram\nx = {x}\nbins = 2\nlow = 0\nhigh = 80\n{more}"


def assert_table(name, **columns):
    found = read_h5("output.h5", name)
    for column, values in columns.items():
        np.testing.assert_array_equal(found[column], values, f"{name}.{column}")
    return found


TABLES = """
[condition gain]
file = gain.csv
[define]
hard = Jet[.pt > 30 and .tight]
[table muons]
rows = Muon
jet_pt = Jet[Muon.jet].pt
closest = nearest(., Jet)
share = .pt / MET.pt * w
gain = gain.slope[Muon.jet]
[table two]
rows = sort_by(pairs(Jet), -.a.pt - .b.pt)[:2]
second = .b.shape[1]
[table summary]
jets = count(Jet)
last = Jet.pt[-1]
is_soft = default(count(Jet) == 0 or Jet.pt[0] < 30, -1)
best = max_by(Jet, .pt)
exact = sum(Jet.`odd "name?` - 0x4000000000000000) * 10 + events.event
"""


@pytest.mark.parametrize("where", BACK_ENDS)
def test_tables_have_their_rows_columns_and_references(where):
    Path("gain.csv").write_text("slope\n1.5\n2.5\n")
    run(job(TABLES, "hard; muons; two; summary"), *where)
    hard = assert_table("hard", offsets=[0, 2, 2, 2, 3], pt=[50, 35, 60], int=[0, 2, 5], Jet=[0, 2, 1])
    assert hard["pt"].dtype == "f4"
    np.testing.assert_array_equal(hard["shape"], [[0, 1], [4, 5], [10, 11]])
    assert_table("muons", jet_pt=[35, NAN, NAN], closest=[2, NONE, 0], share=[0.5, 0.7, 0.9], gain=[NAN, 1.5, NAN])
    assert_table("two", offsets=[0, 2, 2, 2, 3], a=[0, 0, 0], b=[2, 1, 1], second=[5, 3, 11])
    assert_table(
        "summary",
        jets=[3, 0, 1, 2],
        last=[35, NAN, 10, 60],
        is_soft=[0, 1, 1, 0],
        best=[0, NONE, 0, 0],
        exact=[30, 1, 32, 93],
    )


@pytest.mark.parametrize(
    "where", [*BACK_ENDS, pytest.param([*CPU, "--batch", 1, "-P", "job.checked=true"], id="checked")]
)
def test_selections_and_counts_of_events_of_any_size_pass_over_failed_ones(where):
    counts = np.array([0, 3, 0, 0, 5000, 1, 4, 5, 2035, 0, 2048, 7, 2, 0])
    event = np.repeat(np.arange(len(counts)), counts)
    pt = np.random.default_rng(0).integers(100, size=counts.sum()).astype("f4")
    is_fine = ~np.isin(np.arange(len(counts)), [6, 11])
    write_h5("input.h5", {"Jet": (counts, {"pt": pt, "large": (~is_fine[event]).astype("u8") << np.uint64(63)})})
    sections = "[job]\non_error = skip\n[table scaled]\nrows = Jet\nx = .pt + (.large - 0)\n"
    sections += (
        "[define]\nhard = scaled[.x > 40].x\n[table summary]\nn = count(scaled.x > 40)\ntop = any(Jet.pt > 90)\n"
    )
    run(job(sections, "scaled; hard; summary"), *where)
    hard = np.bincount(event[pt > 40], minlength=len(counts))[is_fine]
    assert_table("hard", offsets=[0, *np.cumsum(hard)], value=pt[(pt > 40) & is_fine[event]])
    assert_table("summary", n=hard, top=np.bincount(event[pt > 90], minlength=len(counts))[is_fine] > 0)


def test_filters_chain_and_are_counted():
    filters = "[filter some]\nkeep = count(Jet) > 0\n[filter hard]\nrequire = some\nkeep = not Jet.pt[1] < 30\n"
    defined = "[define]\nlow = MET.pt < 35\n"
    text = job(filters + defined + histogram("Jet.pt * 1", "require = hard or low\nweight = w"), "result", "out.csv")
    summary = run(text, *CPU)
    assert summary["filters"]["some"] == {"seen": 4, "accepted": 3}
    assert summary["filters"]["hard"] == {"seen": 3, "accepted": 1}
    np.testing.assert_array_equal(read_csv("out.csv")["sum_w"], [0, 5, 9, 0, 0])

    # The recorded configuration is a job that does the same.
    first = Path("out.csv").read_text()
    run(summary["configuration"], *CPU, output__file="again.csv")
    assert Path("again.csv").read_text() == first


def test_factories_and_expressions_read_each_other():
    """The clusters' set-up withdraws the column `energy`, which the selection must then not copy."""
    more = "[define]\nlarge = clusters[.size > 4]\n[factory any]\ntype = cut\nx = large.tot - large.size\nlow = 50\n"
    text = TIMEPIX_JOB.read_text()
    for name in ["simulated.tpx3", "mask.csv", "single.csv", "quad.csv"]:
        shutil.copy(TIMEPIX_JOB.with_name(name), name)
    run(text + more, *CPU, output__file="output.h5", output__tables="clusters; large; any")
    clusters, large = read_h5("output.h5", "clusters"), read_h5("output.h5", "large")
    assert set(large) == {*clusters, "clusters"} and len(large["tot"]) > 10
    np.testing.assert_array_equal(large["x"], clusters["x"][clusters["size"] > 4])
    assert read_h5("output.h5", "any")["accept"].any()


def test_a_job_runs_without_a_compiler_once_it_is_built():
    text = job("[define]\nleast = 30\n" + histogram("Jet[.pt > least].pt + 0.125"), "result", "out.csv")
    bare = {"CC": "/no/cc", "VESPER_CACHE": "empty"}
    assert "`vesper build JOB`" in run(text, *CPU, env=bare, status=1)["error"]
    run(job(histogram("Jet.shape[1]"), "result", "out.csv"), *CPU, env=bare)

    Path("job.ini").write_text(text)
    assert "Built 1 kernel in vesper-expressions" in vesper("build", "job.ini", *CPU).stdout
    run(text, *CPU, env=bare, define__least=15.5)
    np.testing.assert_array_equal(read_csv("out.csv")["count"], [0, 2, 3, 0, 0])
    (kept,) = Path("vesper-expressions").iterdir()
    kept.write_bytes(kept.read_bytes()[:5000])
    assert "C compiler" in run(text, *CPU, env=bare, status=1)["error"]


def test_only_the_columns_that_are_named_are_read():
    Path("rows.csv").write_text("event,x,broken,p (GeV)\n1,10,what,1\n1,30,,50\n2,25,?,50\n")
    for x, counts in [("rows.x * 2", [0, 1, 2, 0, 0]), ("rows.p (GeV)", [0, 1, 2, 0, 0])]:
        run(job(histogram(x), "result", "out.csv"), *CPU, source__files="rows.csv")
        np.testing.assert_array_equal(read_csv("out.csv")["count"], counts)
    refusal = run(job(histogram("rows.x + rows.brokn"), "result"), *CPU, source__files="rows.csv", status=2)["error"]
    assert 'no column "brokn". Did you mean "broken"?' in refusal


def test_shards_of_a_job_with_expressions_merge():
    text = job(histogram("Jet[.pt > 30].pt"), "result")
    for shard in ("1/2", "2/2"):
        run(text, *CPU, "--shard", shard)
    vesper("merge", "output.shard-1-of-2.h5", "output.shard-2-of-2.h5", "-o", "output.h5")
    assert_table("result", count=[0, 1, 3, 0, 0])


def test_single_precision_is_on_request():
    run(job("[table third]\nx = Jet.pt / 3 + sin(Jet.eta) * 0", "third"), *CPU, job__precision="single")
    assert assert_table("third", x=read_h5("input.h5", "Jet")["pt"] / np.float32(3))["x"].dtype == "f4"


def test_a_table_that_only_seemed_to_have_one_row_an_event_fails_the_event():
    write_h5("input.h5", {"Jet": ([1, 2], {"pt": np.ones(3)}), "MET": ([2, 0], {"pt": np.ones(2)})})
    assert "hasn't just one row" in run(job(histogram("Jet.pt / MET.pt"), "result"), *CPU, status=1)["error"]


MISTAKES = [
    ("Jet.ptt", "ptt", 'has no column "ptt". Did you mean "pt"?'),
    ("Jets.pt", "Jets", 'Did you mean "Jet"?'),
    ("Jet_pt", "Jet_pt", "Did you mean `Jet.pt`?"),
    ("Jet[pt > 3].eta", "pt", "Did you mean `.pt`?"),
    ("sqr(Jet.pt)", "sqr", 'Did you mean "sqrt"?'),
    ("Jet.pt + Muon.pt", "+", "the rows of Jet aren't those of Muon"),
    ("Jet.pt > 1 && true", "&&", "Write `and`"),
    ("Jet.pt > 1 & Jet.eta < 2", "&", "binds tighter"),
    ("Jet[Jet.int].pt", "[Jet.int]", "could select rows or name them"),
    ("1 if Jet.pt else 0", "if", "Compare it"),
    ("max(MET.pt[0])", "max", "rows are needed"),
    ("Jet.shape + 1", "+", "is an array"),
    ("(Muon[0] + Muon[1]).mass", "+", '"Muon" has no "mass"'),
    ("Jet.int[0]", "Jet.int[0]", "may be missing"),
    ("a + 1", "a", "defined by itself"),
    ("30GeV", "30GeV", "without a unit"),
    ('1); system("true"); (1', ")", "an operator is needed"),
]


def test_a_mistake_is_shown_in_its_line():
    for text, blamed, advice in MISTAKES:
        message, line, marks = run(job(f"[table a]\nx = {text}", "a"), *CPU, status=2)["error"].splitlines()
        assert message.startswith("job.ini:4: ") and advice in message and line == f"    x = {text}"
        assert line[marks.index("^") : len(marks)] == blamed, text


def test_what_is_too_large_or_has_no_effect_is_refused():
    doubling = "".join(f"d{k + 1} = d{k} if MET.pt > {k} else d{k}\n" for k in range(60))
    for sections, options, words in [
        ("[define]\na = " + "(" * 2000 + "1" + ")" * 2000, (), "at most 100 operations deep"),
        ("[define]\na = " + "1+" * 3000 + "1", (), "at most 4096 characters"),
        ("[define]\na = d0\n" + "".join(f"d{k} = d{k + 1}\n" for k in range(900)), (), "at most 400 operations"),
        (f"[define]\nd0 = Jet\n{doubling}a = d60.pt", (), "too large"),
        ("[define]\na = count(triples(triples(Jet)))", (), "more than 8 loops"),
        ("[define]\na = Jet\n[filter b]\nkeep = true", (), 'nothing requires the filter "b"'),
        ("[define]\na = Jet\n[filter b]\nkeep = Jet.pt > 3", ("-P", "output.require=b"), "Write any(...)"),
        ("[define]\na = Jet[.pt > cut]\ncut = 1", ("-P", "define.cutt=2"), "would have no effect"),
    ]:
        assert words in run(job(sections, "a"), *CPU, *options, status=2)["error"]


@pytest.mark.skipif(not PAGE.exists(), reason="the bundle has no docs")
def test_the_manuals_examples_run():
    for name in ("simulated.h5", "q6.ini"):
        shutil.copy(ROOT / "examples" / "adl" / name, name)
    first, loops, tables = re.findall(r"^```ini\n(.*?)^```", PAGE.read_text(), re.M | re.S)
    more = loops.replace("[define]", "[define more]")
    run(first + more + tables, *CPU, tables__tables="hard; summary; clean; harder; partner")
    assert read_csv("top_pt.csv")["count"].sum() > 20
    hard, partner = read_h5("tables.h5", "hard"), read_h5("tables.h5", "partner")
    assert hard["pt"].min() > 40 and {"Jet", "muon", "share", "btag"} <= set(hard) and len(partner["pt"]) > 100

    key, shown = re.search(r"^\$ vesper check q6.ini -P '(.*?)'\n(.*?)^```", PAGE.read_text(), re.M | re.S).groups()
    assert vesper("check", "q6.ini", "-P", key, status=2).stderr == shown


def test_flags_that_are_combined_select_rows():
    """Awkward Array's users write these for truth values, which files give as uint8."""
    flags = {"a": np.array([1, 0, 1, 1], "u1"), "b": np.array([1, 1, 0, 1], "u1"), "bits": np.arange(4, dtype="i4")}
    write_h5("input.h5", {"Jet": ([3, 1], {"pt": np.array([1.0, 2, 4, 8]), **flags})})
    conditions = {
        ".a & .b": [1, 8],
        ".a | .b": [7, 8],
        ".a * .b": [1, 8],
        ".a * (.pt > 1)": [4, 8],
        "(.pt > 1) * (.pt < 8)": [6, 0],
        "default(Jet.b[index(.) + 1], false)": [1, 0],
    }
    columns = "".join(f"x{k} = sum(Jet[{text}].pt)\n" for k, text in enumerate(conditions))
    run(job(f"[table sums]\n{columns}", "sums"), *CPU)
    assert_table("sums", **{f"x{k}": sums for k, sums in enumerate(conditions.values())})
    for text in ["count(Jet.a & Jet.b)", "Jet[.bits & 2].pt", "sort_by(Jet, .pt)[.bits].pt"]:
        assert "could" in run(job(f"[table a]\nx = {text}", "a"), *CPU, status=2)["error"]


def test_a_list_of_weights_goes_with_the_rows_of_x():
    run(job(histogram("Jet.pt[Jet.pt > 15] * 1", "weights = Jet.int; Jet.tight"), "result"), *CPU)
    assert_table("result", sum_w=[0, 3, 9, 0, 0, 0, 1, 2, 0, 0])
    assert (
        "aren't those of"
        in run(job(histogram("sort(Jet.pt)", "weights = Jet.int; Jet.tight"), "result"), *CPU, status=2)["error"]
    )


def test_a_parameter_divides_a_large_integer_exactly():
    sections = (
        '[define]\nn = 2\nzero = 0\n[table a]\nodd = Jet.`odd "name?` % n\nhalf = Jet.int // n\nnone = Jet.int % zero'
    )
    run(job(sections, "a"), *CPU)
    assert_table("a", odd=[0, 1] * 3, half=[0, 0, 1, 1, 2, 2], none=[NAN] * 6)


def test_a_variation_of_a_defined_tables_column_is_refused():
    sections = "[define]\njets = Jet\n[variation jes]\njets.pt = jets.pt * 2\nMET.pt = MET.pt * 2\n"
    failed = run(job(sections + histogram("jets.pt + MET.pt"), "result"), *CPU, status=2)
    assert '"jets" is defined by an expression' in failed["error"]


def test_an_array_of_weights_goes_with_the_rows_of_x():
    run(job(histogram("Jet.pt[Jet.pt > 15]", "weights = Jet.shape"), "result"), *CPU)
    assert_table("result", sum_w=[0, 6, 18, 0, 0, 0, 8, 21, 0, 0])
    varied = "weights = Jet.shape\n[variation low]\nJet.pt = Jet.pt * 0.5"
    run(job(histogram("Jet.pt[Jet.pt > 25]", varied), "result"), *CPU)
    assert_table("result", sum_w=[0, 4, 18, 0, 0, 0, 5, 21, 0, 0, 0, 18, 0, 0, 0, 0, 20, 0, 0, 0])
    failed = run(job(histogram("sort(Jet.pt)", "weights = Jet.shape"), "result"), *CPU, status=2)
    assert "aren't those of" in failed["error"]


def test_arithmetic_on_truth_values_is_no_index():
    for index in ["1 - .tight", "(.pt > 30) + (.eta > 0)", "max(.tight, .pt > 30)", "1 if .tight else 0"]:
        assert "could select rows" in run(job(f"[table a]\nx = Jet[{index}].pt", "a"), *CPU, status=2)["error"]
    columns = "x = sum(Jet[int(1 - .tight)].pt)\ny = Jet.pt[0 if MET.pt < 15 else 1]\nz = sum(Jet[1 - .tight != 0].pt)"
    run(job(f"[table a]\n{columns}", "a"), *CPU)
    assert_table("a", x=[120, 0, 10, 120], y=[50, NAN, NAN, 60], z=[20, 0, 0, 60])


def test_a_reference_counts_in_the_table_that_it_refers_to():
    run(job("[table soft]\nrows = Jet[.pt < 40]", "Jet; soft", "skim.h5"), *CPU)
    sections = "[define]\ngood = Jet[.tight]\n[table a]\nx = good[soft.Jet].pt\ny = good.pt[int(soft.Jet)]"
    run(job(sections, "a"), *CPU, source__files="skim.h5")
    assert_table("a", x=[NAN, 35, 10], y=[35, NAN, 10])
    text = job("[table a]\nx = sort(Jet.pt)[soft.Jet]", "a")
    assert 'refers to the rows of "Jet"' in run(text, *CPU, source__files="skim.h5", status=2)["error"]


def test_a_variations_mistake_is_shown_as_it_was_written():
    for text, blamed in [("Jet.pt * 1.02 + Jet.ptt", "ptt"), ("0.5 * unknown", "unknown"), ("1.5 +* 2", "*")]:
        sections = f"[variation jes]\nJet.pt = {text}\n" + histogram("Jet.pt")
        message, line, marks = run(job(sections, "result"), *CPU, status=2)["error"].splitlines()
        assert "varied" not in message and line == f"    pt = {text}" and line[marks.index("^") : len(marks)] == blamed


def test_a_cut_flow_asks_for_its_cuts_names():
    for cuts in ["count(Jet) >= 2", "some; MET.pt > 15"]:
        sections = f"[define]\nsome = count(Jet) > 0\n[factory flow]\ntype = cutflow\ncuts = {cuts}"
        assert "[filter NAME]" in run(job(sections, "flow"), *CPU, status=2)["error"]


def test_a_factorys_reference_counts_in_the_selection_that_it_has_read():
    shutil.copy(ROOT / "examples" / "clue" / "clue.c", "clue.c")
    vesper("build", "clue.c")
    points = {"layer": np.zeros(3, "u4"), "x": np.array([0, 20, 40], "f4"), "y": np.zeros(3, "f4")}
    write_h5("input.h5", {"points": ([3], {**points, "weight": np.array([1, 10, 10], "f4")})})
    sections = (
        "[job]\nplugins = clue\n[define]\nheavy = points[.weight > 2]\n"
        "[factory clue]\nin.points = heavy\nlayers = 1\nwidth = 200\ndc = 3\nrho_c = 4\ndelta_c = 5\ndelta_o = 6\n"
    )
    run(job(sections + "[table a]\nx = heavy[clusters.seed].x", "a"), *CPU)
    assert_table("a", x=[20, 40])
    failed = run(job(sections + "[table a]\nx = points[clusters.seed].x", "a"), *CPU, status=2)
    assert 'refers to the rows of "heavy"' in failed["error"]
