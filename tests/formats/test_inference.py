"""The factory onnx, against ONNX Runtime's Python package."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import vesper
from support import (
    CPU,
    CUDA,
    OPENCL,
    ROOT,
    by_kind,
    environment,
    event_of_rows,
    needs,
    offsets_of,
    read_csv,
    read_h5,
    run,
    write_h5,
)
from support import vesper as command
from whole_jobs import with_killer

EXAMPLE = ROOT / "examples" / "classify"
RANDOM = np.random.default_rng(5)
COUNTS = np.array([0, 0, 4, *RANDOM.integers(0, 5, 57)])
OFFSETS, ROWS = offsets_of(COUNTS), COUNTS.sum()
RUNS = np.repeat([1, 2, 3, 1], 15)
HITS = {
    "x": RANDOM.normal(size=ROWS).astype("f4"),
    "y": RANDOM.normal(size=ROWS),
    "tot": RANDOM.integers(0, 5, ROWS).astype("u2"),
    "patch": RANDOM.normal(size=(ROWS, 4)).astype("f4"),
}
X, Y, TOT, PATCH = HITS.values()
XY = np.stack([X, Y], axis=1).astype("f4")


def save(path, text, seed=1, **shapes):
    """The model in ONNX's own syntax, with random weights of those shapes."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]> model {text}')
    generator = np.random.default_rng(seed)
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(generator.normal(size=shape).astype("f4"), name))
    onnx.save(model, path)


def save_dense(path="dense.onnx", seed=1, outputs=3):
    text = f"""(float[N, 2] features) => (float[N, {outputs}] score) {{
        sum = MatMul(features, first)  hidden = Tanh(sum)  score = MatMul(hidden, second) }}"""
    save(path, text, seed, first=(2, 24), second=(24, outputs))


def reference(path, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return dict(zip((one.name for one in session.get_outputs()), session.run(None, inputs)))


def padded(rows, length, padding=0):
    """[event][place][...], and the mask."""
    mask = np.arange(length) < COUNTS[:, None]
    values = np.full((*mask.shape, *rows.shape[1:]), padding, rows.dtype)
    values[mask] = rows
    return values, mask


def assert_close(found, expected):
    assert found.dtype == (np.uint8 if expected.dtype == bool else expected.dtype) and len(found) == len(expected)
    np.testing.assert_allclose(found.reshape(len(found), -1), expected.reshape(len(found), -1), rtol=1e-5, atol=1e-5)


def job_of(sections, tables="nn"):
    return f"[source]\nfiles = in.h5\n{sections}\n[sink output]\ntables = {tables}\nfile = out.h5\n"


def section(model="dense.onnx", inputs="hits.x; hits.y", name="nn", **keys):
    lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
    return f"[factory {name}]\ntype = onnx\nmodel = {model}\ninputs = {inputs}\n{lines}"


def refusal(sections):
    """What stops the job while it is planned."""
    Path("job.ini").write_text(job_of(sections))
    with pytest.raises(vesper.Error) as caught:
        vesper.Job.load("job.ini").set("job.workers", "cpu=1").set("job.events", 0).run()
    return str(caught.value)


@pytest.fixture(autouse=True)
def hits(in_own_folder):
    write_h5("in.h5", {"hits": (COUNTS, HITS)}, run=RUNS)
    save_dense()


def every_layout():
    """A job with each way to pack and unpack, and the tables that it must give."""
    save(
        "mixed.onnx",
        """(float[N, 2, 2] image, int64[N] charge, double[N, 1] y) => (float[N, 2, 2] turned, bool[N] hard,
                                                                     float[N, 3] embedded, double[N, 1] twice) {
            turned = Transpose<perm = [0, 2, 1]>(image)  two = Constant<value = int64 {2}>()
            hard = Greater(charge, two)  embedded = Gather(table, charge)  twice = Add(y, y) }""",
        table=(5, 3),
    )
    save(
        "set.onnx",
        """(float[N, L, 2] points, float[N, L] mask) => (float[N, L] share, float[N, 6] total, float[N, L, 6] each) {
            each = MatMul(points, weights)  last = Constant<value = int64[1] {2}>()  wide = Unsqueeze(mask, last)
            kept = Mul(each, wide)  rows = Constant<value = int64[1] {1}>()  total = ReduceSum<keepdims = 0>(kept, rows)
            sums = ReduceSum<keepdims = 0>(each, last)  share = Softmax(sums) }""",
        weights=(2, 6),
    )
    save(
        "cloud.onnx",
        """(float[N, 2, 5] points, bool[N, 1, 5] real, float[N, 1, 5] tot) => (float[N, 3, 5] each) {
            mixed = MatMul(weights, points)  chosen = Where(real, mixed, tot)  each = Softmax<axis = 2>(chosen) }""",
        weights=(3, 2),
    )
    save("flat.onnx", "(float[N, 8] all) => (float[N, 4] kind) { kind = MatMul(all, weights) }", weights=(8, 4))
    sections = [
        section(),
        section("mixed.onnx", "hits.patch; hits.tot; hits.y", "mixed"),
        section("set.onnx", name="set", pad_to=6, padding=-1),
        section("cloud.onnx", "hits.x; hits.y; hits.tot", "cloud", pad_to=5, row_axis=2, mask="real", padding=2),
        section("flat.onnx", name="flat", pad_to=4, outputs="kind per event"),
    ]
    points, mask = padded(XY, 6, -1)
    of_set = reference("set.onnx", points=points, mask=mask.astype("f4"))
    cloud, real = padded(np.column_stack([XY, TOT]).astype("f4"), 5, 2)
    cloud = cloud.transpose(0, 2, 1)
    each = reference("cloud.onnx", points=cloud[:, :2].copy(), real=real[:, None], tot=cloud[:, 2:].copy())["each"]
    expected = {
        "nn": reference("dense.onnx", features=XY),
        "mixed": reference("mixed.onnx", image=PATCH.reshape(-1, 2, 2), charge=TOT.astype("i8"), y=Y[:, None]),
        "set": {"share": of_set["share"][mask], "each": of_set["each"][mask]},
        "set_event": {"total": of_set["total"]},
        "cloud": {"each": each.transpose(0, 2, 1)[real]},
        "flat": reference("flat.onnx", all=padded(XY, 4)[0].reshape(-1, 8)),
    }
    return job_of("".join(sections), "; ".join(expected)), expected


def assert_tables(expected):
    for name, columns in expected.items():
        found = read_h5("out.h5", name)
        offsets = np.arange(len(COUNTS) + 1) if name in ("set_event", "flat") else OFFSETS
        assert found.pop("offsets").tolist() == offsets.tolist() and found.keys() == columns.keys()
        for column, values in columns.items():
            assert_close(found[column], values)


def test_every_layout_agrees_with_the_python_package_at_any_batch_size():
    job, expected = every_layout()
    for options in [("--batch", 1), ("--batch", 7, "--checked"), ("--batch", 1000)]:
        summary = run(job, *CPU, *options)
        assert_tables(expected)
        assert summary["stderr"].count("ONNX") == 0
    assert summary["factories"]["nn"]["tasks"] == {"cpu": 1}


def test_its_table_is_like_the_inputs_in_expressions_and_variations():
    save_dense("other.onnx", seed=2)
    sections = [
        section(),
        section(name="leading", inputs="hits[:2].x; 2 * hits[:2].y"),
        "[table good]\nrows = hits.x[nn.score[0] > 0]\n",
        "[variation trained]\nnn.model = other.onnx\n",
        "[sink varied]\ntables = nn\nvariation = trained\nfile = varied.h5\n",
    ]
    run(job_of("".join(sections), "good; leading"), *CPU)
    assert_close(read_h5("out.h5", "good")["value"], X[reference("dense.onnx", features=XY)["score"][:, 0] > 0])
    first_two = np.arange(ROWS) - np.repeat(OFFSETS[:-1], COUNTS) < 2
    doubled = XY[first_two] * np.float32([1, 2])
    assert_close(read_h5("out.h5", "leading")["score"], reference("dense.onnx", features=doubled)["score"])
    assert_close(read_h5("varied.h5", "nn")["score"], reference("other.onnx", features=XY)["score"])


def test_the_model_changes_by_run_and_is_in_the_provenance():
    save_dense("later.onnx", seed=2)
    Path("models.csv").write_text("since,until,file\n1,1,dense.onnx\n2,2,later.onnx\n3,,dense.onnx\n")
    command("conditions", "add", "models.db", "weights", "--intervals", "models.csv")
    scores = [reference(path, features=XY)["score"] for path in ("dense.onnx", "later.onnx")]
    hashes = [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in ("dense.onnx", "later.onnx")]
    for origin in ["intervals = models.csv", "store = models.db"]:
        job = job_of(f"{section('weights')}[condition weights]\n{origin}\n")
        summary = run(job, *CPU, "--batch", 4, job__conditions_cache=0)
        assert_close(read_h5("out.h5", "nn")["score"], np.where(np.repeat(RUNS == 2, COUNTS)[:, None], *scores[::-1]))
        assert [one["hash"] for one in summary["conditions"]["weights"]["payloads"]][:2] == hashes
    assert [one["hash"] for one in run(job_of(section()), *CPU)["conditions"]["nn_model"]["payloads"]] == hashes[:1]
    assert read_h5("out.h5", "provenance")["hash"].tolist() == hashes[:1]


def test_a_checkpoint_knows_the_models_bytes():
    Path("job.ini").write_text(job_of(section()))
    arguments = ["run", "job.ini", *CPU, "--batch", 1, "-P", "job.checkpoint_seconds=1e-6"]
    command(*arguments, env=with_killer(KILL_AT="1:0:rename out.unfinished.h5"), status=-signal.SIGKILL)
    save_dense(seed=2)
    assert "dense.onnx" in command(*arguments, "--resume", status=2).stderr
    save_dense()
    command(*arguments, "--resume")
    assert_close(read_h5("out.h5", "nn")["score"], reference("dense.onnx", features=XY)["score"])


def test_only_the_events_at_fault_fail():
    save("index.onnx", "(int64[N] tot) => (float[N] value) { value = Gather(table, tot) }", table=(4,))
    save("narrow.onnx", "(bool[N] flag) => (bool[N] other) { other = Not(flag) }")
    save("set.onnx", "(float[N, L, 2] points) => (float[N, L, 2] each) { each = Neg(points) }")
    of_rows = event_of_rows({"offsets": OFFSETS})
    for sections, failing, words, column, values in [
        (section("set.onnx", pad_to=3), np.flatnonzero(COUNTS > 3), "it has 4 rows, and `pad_to` is 3", "each", -XY),
        (section("narrow.onnx", "hits.tot"), of_rows[TOT > 1], "doesn't fit the model's input", "other", TOT == 0),
        (section("index.onnx", "hits.tot"), of_rows[TOT > 3], "the model fails", "value", None),
    ]:
        said = run(job_of(sections), *CPU, status=1)["stderr"]
        assert words in said and f"event {failing[0]}" in said
        run(job_of(sections), *CPU, job__on_error="skip")
        kept = ~np.isin(of_rows, failing)
        assert read_h5("out.h5", "events")["event"].tolist() == sorted(set(range(len(COUNTS))) - set(failing))
        expected = reference("index.onnx", tot=TOT[kept].astype("i8"))[column] if values is None else values[kept]
        assert_close(read_h5("out.h5", "nn")[column], expected)


def test_what_cannot_work_is_refused_before_the_first_event():
    models = {
        "fixed": "(float[1, 2] a) => (float[1, 2] b) { b = Neg(a) }",
        "half": "(float16[N, 2] a) => (float16[N, 2] b) { b = Identity(a) }",
        "whole": "(int64[N, 2] a) => (int64[N, 2] b) { b = Neg(a) }",
        "mixing": "(float[N, 2] a) => (float[N, 2] b) { b = Softmax<axis = 0>(a) }",
        "mean": "(float[N, 2] a) => (float[1, 2] b) { b = ReduceMean<axes = [0]>(a) }",
        "named": "(float[N] y, float[N] x) => (float[N] b) { b = Sub(x, y) }",
        "free": "(float[N, L, 2] a) => (float[N, L, 2] b) { b = Neg(a) }",
        "four": "(float[N, 4, 2] a) => (float[N, 4] b) { b = ReduceMax<axes = [2], keepdims = 0>(a) }",
        "maps": """(float[N, 2] a) => (seq(map(int64, float)) b) {
            b = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(a) }""",
    }
    for name, text in models.items():
        save(f"{name}.onnx", text)
    save_dense("wider.onnx", outputs=4)
    onnx.save(onnx.load("dense.onnx"), "apart.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("cut.onnx").write_bytes(Path("dense.onnx").read_bytes()[:100])
    Path("empty.onnx").touch()
    Path("models.csv").write_text("since,until,file\n1,8,dense.onnx\n9,,wider.onnx\n")
    for sections, words in [
        (section(inputs="hits.x"), "gives 1 for each row, and the model takes 2 numbers, as features: float[N, 2]"),
        (section(inputs="hits.x; hits.z"), '"z"'),
        (section(outputs="scores"), 'no output "scores". It gives score: float[N, 3]'),
        (section(mask="real"), "no effect without `pad_to`"),
        (section("absent.onnx"), "absent.onnx"),
        (section("weights"), "no [condition weights]"),
        (section("cut.onnx"), "cut.onnx: it doesn't load as a model"),
        (section("empty.onnx"), "empty.onnx: it doesn't load as a model"),
        (section("apart.onnx"), "its weights are in another file"),
        (section("fixed.onnx"), "a: float[1, 2] can't take a batch"),
        (section("half.onnx"), "float16[N, 2] is of a type that no column has"),
        (section("whole.onnx"), 'hits.x is of float, and the model\'s input "a" of int64'),
        (section("mixing.onnx"), "depends on the others in the batch"),
        (section("mean.onnx"), "doesn't have a place for each row"),
        (section("named.onnx"), 'hits.x would go to the model\'s input "y"'),
        (section("maps.onnx"), "zipmap=False"),
        (section("free.onnx"), "set `pad_to`"),
        (section("free.onnx", pad_to=4, mask="real"), 'no input "real" for the mask'),
        (section("four.onnx"), "If it takes whole events, set `pad_to`"),
        (section("four.onnx", pad_to=5), "doesn't have the 5 rows of `pad_to`"),
        (section("four.onnx", pad_to=4), "`outputs = b per row`"),
        (section("model") + "[condition model]\nintervals = models.csv", "9 onwards: it gives score: float[N, 4]"),
        (section("model") + "[condition model]", "needs a `file`"),
        ("[factory nn]\ntype = onnx\ninputs = hits.x", "needs `model = FILE`"),
    ]:
        said = refusal(sections)
        assert words in said and re.search(r"job\.ini:\d+: ", said), said
    said = command("conditions", "add", "models.db", "weights", "cut.onnx", "--since", 1, status=None)
    assert said.returncode and "cut.onnx: it doesn't load as a model" in said.stderr


def test_it_runs_in_a_python_that_has_its_own_onnxruntime():
    expected = reference("dense.onnx", features=XY)["score"]
    job = vesper.Job().add("job", "job", workers="cpu=2").add("source", "source", files="in.h5")
    job.add("factory", "nn", type="onnx", model="dense.onnx", inputs="hits.x; hits.y")
    assert_close(job.run(tables=["nn"])["nn"]["score"], expected)
    save_dense(seed=2, outputs=5)
    assert_close(job.run(tables=["nn"])["nn"]["score"], reference("dense.onnx", features=XY)["score"])


@needs("opencl")
def test_it_runs_beside_opencl_and_keeps_to_the_cpu():
    summary = run(job_of(section()), *OPENCL)
    assert by_kind(summary["factories"]["nn"]["tasks"]).keys() == {"cpu"}
    assert_close(read_h5("out.h5", "nn")["score"], reference("dense.onnx", features=XY)["score"])


@needs("stand-in", "cuda")
def test_on_cuda_it_uses_the_stream_and_the_tables_there():
    job, expected = every_layout()
    Path("job.ini").write_text(job)
    assert "it needs cpu | onnxruntime_with_cuda" in command("check", "job.ini", *CUDA).stdout

    prefix = Path(sys.base_prefix)
    headers = next((prefix / "include").rglob("onnxruntime_c_api.h")).parent
    Path("versions").write_text(f"VERS_{onnxruntime.__version__} {{ global: OrtGetApiBase; local: *; }};")
    source = ROOT / "tests" / "support" / "onnx_provider.c"
    library = ["-shared", "-fPIC", "-Wl,--version-script=versions", "-o", "libonnxruntime.so.1"]
    subprocess.run(["cc", f"-I{headers}", source, *library], check=True)
    env = {
        "LD_LIBRARY_PATH": f"{Path.cwd()}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        "REAL_LIBRARY": str(prefix / "lib" / "libonnxruntime.so.1"),
    }
    pinned = {f"{name}__on": "cuda" for name in expected if name != "set_event"}
    run(job, *CUDA, "--batch", 2, env=env, **pinned)
    assert_tables(expected)

    said = run(job, *CUDA, env={**env, "PROVIDER_IS_BROKEN": "1"})["stderr"]
    assert "libcudnn" in said
    assert_tables(expected)
    assert "it has 4 rows, and `pad_to` is 3" in run(job, *CUDA, env=env, status=1, set__pad_to=3)["stderr"]


def test_the_manuals_example_trains_and_classifies():
    shutil.copytree(EXAMPLE, "examples/classify")
    shutil.copytree(ROOT / "examples" / "timepix", "examples/timepix")
    os.chdir("examples/classify")

    def assert_classifies():
        clusters, found = read_h5("particles.h5", "candidates"), read_h5("particles.h5", "particles")
        features = np.stack([clusters[name] for name in ("tot", "size", "width", "height")], axis=1).astype("f4")
        assert_close(found["probability"], reference("classifier.onnx", features=features)["probability"])
        assert np.mean(found["kind"] == read_csv("truth.csv")["kind"]) > 0.9

    run(Path("job.ini"), *CPU)
    assert_classifies()
    os.chdir("../..")
    blocks = dict(re.findall(r"^```(sh)\n(cd .*?)^```$", (ROOT / "docs" / "inference.md").read_text(), re.M | re.S))
    subprocess.run(["bash", "-ec", blocks["sh"]], env=environment({"OPENBLAS_NUM_THREADS": "1"}), check=True)
    os.chdir("examples/classify")
    assert_classifies()
