"""Factories from kernel source, from Python functions and from Numba's."""

import subprocess
import sys
import traceback

import awkward as ak
import numba
import numpy as np
import pytest
import vesper
from support import environment, needs

RANDOM = np.random.default_rng(2)
COUNTS = RANDOM.integers(0, 5, 300)
HITS = ak.unflatten(ak.zip({"x": RANDOM.normal(size=COUNTS.sum()), "n": np.arange(COUNTS.sum())}), COUNTS)
SOURCE = {"event": np.arange(300), "hits": HITS}
READS = vesper.In(x="float64", n="int64")
KERNEL = """
VSP_TABLE(hit, (double, x));
VSP_KERNEL(moved, IN(hit, hits), OUT_LIKE(hit, moved, hits))
{
    VSP_FOR_ROWS(i, hits)
        moved.x[i] = hits.x[i] + STEP_SIZE;
}
"""


def job_of(name, **keys):
    return vesper.Job().add("job", "job", **keys).add("factory", name)


@needs("cc")
def test_each_definition_replaces_the_last_but_not_in_a_running_job():
    def step(result):
        return round(float(np.mean(result["moved"]["x"] - result["hits"]["x"])))

    job, tables = job_of("moved", batch=50), ["hits", "moved"]
    assert vesper.compile(KERNEL, options=["-DSTEP_SIZE=1", "--no-check"]) == ["moved"]
    running = job.batches(tables, source=SOURCE)
    assert step(next(running)) == 1

    @vesper.factory(hits=READS, moved=vesper.Out("hits", x=float))
    def moved(hits):
        return hits.x + 2

    assert step(job.run(tables, source=SOURCE)) == 2
    vesper.compile("#include <vesper.h>\n" + KERNEL.replace("STEP_SIZE", "3"), options=["--no-check"])
    with pytest.raises(vesper.CompileError, match=r"text.c:6:.*STEP_SIZE"):
        vesper.compile(KERNEL)
    assert step(job.run(tables, source=SOURCE)) == 3 and {step(batch) for batch in running} == {1}


@needs("cc")
@pytest.mark.parametrize("kind", [pytest.param(kind, marks=needs(kind)) for kind in ("opencl", "cuda")])
def test_compiled_text_runs_on_a_device_beside_a_python_function_after_a_job_without_it(kind):
    script = f"""
import vesper

@vesper.factory(rows=vesper.In(x=float), hits=vesper.Out("rows", x=float))
def doubled(rows):
    return 2 * rows.x

vesper.Job().run("rows", source={{"x": [0]}})
job = vesper.Job().set("job.workers", "cpu=1,{kind}=1").add("factory", "doubled").add("factory", "moved", on="{kind}")
for step in (1, 2):
    vesper.compile({KERNEL!r}, options=[f"-DSTEP_SIZE={{step}}", "--no-check"])
    result = job.run("moved", source={{"x": [1.0, 5.0]}})
    print(result["moved"]["x"].tolist(), *result.summary["factories"]["moved"]["tasks"])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, env=environment(), timeout=400)
    assert printed == f"[3.0, 11.0] {kind}0\n[4.0, 12.0] {kind}0\n"


def of_all_kinds(hits, gains, shift=0.5, times: int = 2, flip=False):
    """Written so that Numba takes it too."""
    events = len(hits.offsets) - 1
    counts, kept, pairs = np.zeros(events, np.int32), hits.x > 0, np.empty((len(hits.x), 2))
    for event in range(events):
        for row in range(hits.offsets[event], hits.offsets[event + 1]):
            counts[event] += kept[row]
            pairs[row, 0], pairs[row, 1] = hits.x[row] * gains.slope[0] + shift, hits.n[row] * times * gains.shape[1]
            if hits.x[row] > 50:
                raise ValueError("too large")
    return pairs, (counts, hits.x[kept], hits.n[kept]), (counts > 1) != flip


@pytest.fixture(scope="module", params=["plain", "numba"])
def all_kinds(request):
    function = of_all_kinds if request.param == "plain" else numba.njit(of_all_kinds)
    vesper.factory(
        pairs=vesper.Out("hits", p=("float64", 2)),
        hits=READS,
        gains=vesper.Condition(slope="float64"),
        positive=vesper.Emit(x="float32", n="uint16"),
        verdict=vesper.Filter(),
    )(function)
    return vesper.Job().add("factory", "all", type=function, shift=-1.3).set_condition("gains", np.full((2, 3), 0.1))


@pytest.mark.parametrize("keys", [{"batch": 1}, {"batch": 0}, {"batch": 64, "checked": True, "workers": "cpu=2"}])
def test_outputs_are_what_awkward_computes_with_no_contraction(all_kinds, keys):
    job = all_kinds.copy().add("job", "job", keys)
    result = job.run(["pairs", "positive"], source=SOURCE)
    expected = np.stack([ak.to_numpy(ak.flatten(one)) for one in (HITS.x * 0.1 - 1.3, HITS.n * 6)], axis=1)
    assert np.array_equal(result["pairs"]["p"], expected)
    assert result["positive"].to_awkward().n.tolist() == HITS.n[HITS.x > 0].tolist()
    accepted = job.set("all.flip", True).run("hits", source=SOURCE, require="all")["hits"].events["event"]
    assert np.array_equal(accepted, np.flatnonzero(ak.to_numpy(ak.sum(HITS.x > 0, axis=1)) <= 1))


def test_an_exception_names_its_event_and_has_its_traceback_or_is_skipped(all_kinds):
    bad = np.flatnonzero(COUNTS)[[70, 71, 200]]
    source = {**SOURCE, "hits": ak.with_field(HITS, HITS.x + 100 * np.isin(np.arange(300), bad), "x")}
    job = all_kinds.copy().set("job.batch", 128)
    with pytest.raises(vesper.FactoryError, match=f'event {bad[0]}: factory "all".*ValueError: too large') as caught:
        job.run("positive", source=source)
    assert 'raise ValueError("too large")' in "".join(traceback.format_exception(caught.value.__cause__))

    result = job.set("job.on_error", "skip").run("positive", source=source)
    others = np.delete(np.arange(300), bad)
    assert np.array_equal(result["positive"].events["event"], others)
    assert result["positive"].to_awkward().n.tolist() == HITS.n[HITS.x > 0][others].tolist()
    assert [failure["count"] for failure in result.summary["failures"]] == [3]
    with pytest.raises(vesper.FactoryError, match="onwards.*too large"):
        job.set("all.serial", True).run("positive", source=source)


def test_a_value_that_does_not_fit_fails_the_job_whatever_on_error_says(all_kinds):
    source = {"hits": ak.with_field(HITS, HITS.n + 70000, "n")}
    with pytest.raises(vesper.FactoryError, match="positive.n is uint16, which can't hold 700"):
        all_kinds.copy().set("job.on_error", "skip").run("positive", source=source)


def test_awkward_arrays_go_in_and_out_and_inputs_may_be_kept():
    kept = []

    @vesper.factory(hits=READS, good=vesper.Emit(x=float, n=int), sums=vesper.Out(total=float))
    def with_awkward(hits):
        kept.append(hits["n"])
        lists = hits.to_awkward()
        return {"sums": {"total": ak.sum(lists.x, axis=1)}, "good": lists[lists.x > 1]}

    job = job_of("with_awkward", batch=40).set("with_awkward.ordered", True)
    result = job.run(["good", "sums"], source=SOURCE)
    assert result["good"].to_awkward().tolist() == HITS[HITS.x > 1].tolist()
    assert result["sums"]["total"].tolist() == ak.sum(HITS.x, axis=1).tolist()
    assert np.array_equal(np.concatenate(kept), np.arange(COUNTS.sum()))


@pytest.mark.parametrize(
    "body, words",
    [
        (lambda hits: hits.x[1:], "needs an array of the shape"),
        (lambda hits: None, "1 must be returned, not 0"),
        (lambda hits: {"y": hits.x}, "but y were returned"),
        (lambda hits: hits.to_awkward().x[::-1], "aren't as long"),
        (lambda hits: np.ma.masked_less(hits.x, 0), "missing values"),
        (lambda hits: 1 / 0 if len(hits.offsets) > 100 else hits.x, "onwards.*ZeroDivisionError"),
        (lambda hits: sys.exit(3), "SystemExit"),
    ],
)
def test_a_mistake_that_is_no_events_fails_the_job(body, words):
    @vesper.factory(hits=READS, out=vesper.Out("hits", x=float))
    def mistaken(hits):
        return body(hits)

    with pytest.raises(vesper.FactoryError, match=words):
        job_of("mistaken", batch=300, on_error="skip").run("out", source=SOURCE)


def test_a_wrong_declaration_is_refused_at_once():
    def function(hits, label="text"):
        return hits.x

    declare = vesper.factory(hits=READS, out=vesper.Out("hits", x=float))
    with pytest.raises(TypeError, match='"label" is neither'):
        declare(function)
    with pytest.raises(TypeError, match='no argument "other"'):
        vesper.factory(other=READS)(function)
    with pytest.raises(TypeError, match="no number"):
        vesper.In(name=str)
    with pytest.raises(TypeError, match="fastmath"):
        vesper.factory(hits=READS, gains=vesper.Condition(), out=vesper.Filter())(
            numba.njit(fastmath=True)(of_all_kinds)
        )


def test_shards_of_a_function_merge_only_if_its_values_are_the_same():
    factor = 2

    @vesper.factory(rows=vesper.In(x=float), out=vesper.Out("rows", x=float))
    def scaled(rows):
        return factor * rows.x

    def merge():
        command = [sys.executable, "-m", "vesper", "merge", "part0.h5", "part1.h5", "-o", "all.h5"]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)

    def run_shard(index):
        job.set("job.shard", f"{index + 1}/2").set("output.file", f"part{index}.h5").run(source="rows.csv")

    np.savetxt("rows.csv", np.arange(20).reshape(10, 2), "%d", ",", header="event,x", comments="")
    job = job_of("scaled").add("sink", "output", tables="out")
    run_shard(0)
    run_shard(1)
    assert merge().returncode == 0
    factor = 3
    run_shard(1)
    assert "scaled" in merge().stderr
