"""Every point of the programming model, on every back end, for events of every shape."""

import shutil
from pathlib import Path

import model
import numpy as np
import pytest
from support import (
    BACK_ENDS,
    CPU,
    DEVICES,
    MIXES,
    WAITING,
    devices_used,
    missing,
    needs,
    read_h5,
    run,
    steady,
    vesper,
    write_h5,
)

MIXED_COUNTS = [0, 0, 5, 1, 0, 300, 24, 25, 0, 2500, *np.random.default_rng(1).poisson(2, 400), 0]
SHAPES = {
    "mixed": lambda _: MIXED_COUNTS,
    "empty": lambda _: [0] * 100,
    "million-events": lambda million: np.ones(million, int),
    "million-rows": lambda million: [million],
}


@pytest.fixture(scope="module", params=BACK_ENDS)
def back_end(request):
    return request.param


@pytest.fixture(scope="module", params=SHAPES)
def rows(request, back_end):
    # The stand-in takes minutes for a million. These are still more than 16 bits count, and fill all of its teams.
    return model.Rows(SHAPES[request.param](70_000 if "cuda" in back_end and missing("gpu") else 10**6))


@pytest.fixture(scope="module")
def output(back_end, rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    # Once in a single batch, which is what fills a device.
    summary = run(rows.write(folder), *back_end, "--batch", 10**6, job__in_flight=1)
    assert summary["fallbacks"] == 0, summary["stderr"]
    yield folder / "out.h5"
    shutil.rmtree(folder)


@pytest.mark.parametrize("table", model.TABLES, ids=lambda table: table.__name__)
def test_matches_numpy(rows, output, table):
    model.check(table, rows, read_h5(output, table.__name__))


def check_all(rows):
    for table in model.TABLES:
        model.check(table, rows, read_h5("out.h5", table.__name__))


@pytest.mark.parametrize("batch", [0, 1, 7])
@pytest.mark.parametrize("workers", [pytest.param(CPU, id="cpu"), *MIXES])
def test_same_for_any_batch_size(workers, batch):
    rows = model.Rows(MIXED_COUNTS[:100])
    run(rows.write(Path()), *workers, "--batch", batch)
    check_all(rows)


@pytest.mark.parametrize("vectors", ["baseline", "avx2"])
def test_same_for_any_instruction_set(vectors):
    rows = model.Rows(MIXED_COUNTS)
    run(rows.write(Path()), *CPU, env={"VESPER_VECTORS": vectors})
    check_all(rows)


@pytest.mark.parametrize("workers", DEVICES)
def test_a_device_runs_again_with_more_room_and_rounds(workers):
    summary = run(model.Rows(MIXED_COUNTS).write(Path()), *workers, "--batch", 1000)
    retries = {name: factory["retries"] for name, factory in summary["factories"].items()}
    assert retries["emit_rows"] and retries["repeat"] and not retries["scale"]


@needs("opencl", "oclgrind")
def test_kernels_are_clean_under_oclgrind():
    rows = model.Rows([0, 5, 1, 0, 70, 3, 0])
    grind = ("oclgrind", "--data-races", "--log", "oclgrind.log")
    summary = run(rows.write(Path()), "--workers", "cpu=1,opencl=1", "--on", "opencl", "--batch", 10, under=grind)
    assert "Oclgrind" in summary["devices"]["opencl0"]["model"] and summary["fallbacks"] == 0
    assert Path("oclgrind.log").read_text() == ""
    check_all(rows)


@needs("nvrtc")
def test_kernels_compile_to_a_cubin():
    done = vesper("check", model.Rows([1]).write(Path()), *CPU, "--cuda-arch", "sm_90", "--verbose")
    assert done.stderr.count("made a cubin") == 17


SUMS = """
[job]
plugins = library
[source]
files = in.h5
[factory sum]
[sink output]
tables = totals
file = out.h5
"""


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_sums_round_once_and_keep_special_values(workers):
    tiny, huge, inf = 5e-324, 1.7976931348623157e308, np.inf
    cases = [
        ([1e16, 1, -1e16], 1),
        ([1, 2**-53], 1),
        ([1, 2**-53, 2**-100], 1 + 2**-52),
        ([1 + 2**-52, 2**-53], 1 + 2**-51),
        ([tiny, tiny, -3 * tiny], -tiny),
        ([huge, huge, -huge], huge),
        ([-huge, -huge], -inf),
        ([1, inf], inf),
        ([inf, -inf], np.nan),
        ([np.nan, 1], np.nan),
        ([0.1, -0.1], 0),
    ]
    values = np.concatenate([terms for terms, _ in cases])
    zeros = {
        name: np.zeros(len(values), kind)
        for name, kind in [("key", "i4"), ("small", "u1"), ("wide", "i8"), ("real", "f4")]
    }
    write_h5("in.h5", {"rows": ([len(terms) for terms, _ in cases], {"value": values, **zeros})})
    run(SUMS, *workers)
    np.testing.assert_array_equal(read_h5("out.h5", "totals")["values"], [total for _, total in cases])


NATIVE = (
    SUMS.replace("library", "native")
    .replace("[factory sum]", "[factory f]\ntype = native")
    .replace("totals", "same; again")
)


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_native_code_replaces_the_kernels(workers):
    rows = model.Rows(MIXED_COUNTS)
    rows.write(Path())
    run(NATIVE, *workers)
    for name in ("same", "again"):
        model.check(lambda r: r.like(n=r.key if workers == CPU else r.wide), rows, read_h5("out.h5", name))


@pytest.mark.parametrize("workers", DEVICES)
def test_a_refused_launch_runs_elsewhere_unless_it_is_pinned(workers):
    rows = model.Rows(MIXED_COUNTS)
    rows.write(Path())
    summary = run(NATIVE, *workers, f__type="refused")
    assert devices_used(summary) == {"cpu"} and summary["fallbacks"] == summary["batches"]
    assert summary["stderr"].count("the launch was refused") == 1
    model.check(lambda r: r.like(n=r.small), rows, read_h5("out.h5", "again"))
    assert "the launch was refused" in run(NATIVE, *workers, f__type="refused", f__on=workers[-1], status=1)["error"]


@needs("opencl")
def test_a_device_that_has_proved_slow_gets_no_more_trials():
    """StarPU alone would send it all the batches in flight. The first may compile, so it takes two to tell."""
    rows = model.Rows(np.ones(300, int))
    rows.write(Path())
    # With no limit on the batches in flight, the core would do all the others during the first trial.
    keys = {"f__type": "sluggish", "job__in_flight": 6}
    summary = run(NATIVE, *WAITING, "--workers", "cpu=1,opencl=1", "--batch", 1, under=steady(), **keys)
    assert 2 <= summary["factories"]["f"]["tasks"]["opencl0"] <= 4
