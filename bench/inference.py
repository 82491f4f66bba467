"""The example's classifier on events of one to five rows, against ONNX Runtime's C API without Vesper."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from measure import ROOT, TWO_CORES, Command, Row, compare, fastest, folder_on_tmpfs, output_of, require, summary_of
from numpy.typing import NDArray

EVENTS = 2_000_000
FEWER = 20  # how much shorter the input is where the peer is called for each event
MODEL = ROOT / "examples" / "classify" / "classifier.onnx"
COLUMNS = {"tot": 2000, "size": 40, "width": 12, "height": 12}
JOB = f"""
[job]
plugins = synthetic
[source]
files = events.h5
[factory particles]
type = onnx
model = {MODEL}
inputs = {"; ".join(f"clusters.{name}" for name in COLUMNS)}
[sink output]
tables = particles
"""
# The sink prints the rows, and then this the job's seconds.
FROM_MEMORY = """
import sys, h5py, pyarrow, vesper
with h5py.File(f"{sys.argv[1]}/events.h5") as file:
    columns = {name: values[:] for name, values in file["clusters"].items()}
offsets = columns.pop("offsets").astype("i4")
clusters = pyarrow.ListArray.from_arrays(offsets, pyarrow.StructArray.from_arrays(columns.values(), columns))
job = vesper.Job.load(f"{sys.argv[1]}/job.ini").set("job.workers", "cpu=2").set("output.type", "rows")
print(job.run(source=[pyarrow.record_batch({"clusters": clusters})]).summary["seconds"])
"""
# Each is a model in ONNX's own syntax, the shapes of its weights, and its `pad_to`.
NETWORKS: dict[str, tuple[str, list[tuple[int, ...]], int]] = {
    "dense layers": (
        """(float[N, 64] x) => (float[N, 1] y) {
            a = MatMul(x, w0)  b = Tanh(a)  c = MatMul(b, w1)  d = Relu(c)  e = MatMul(d, w2)  y = Sigmoid(e) }""",
        [(64, 256), (256, 256), (256, 1)],
        0,
    ),
    "convolutions": (
        """(float[N, 1, 8, 8] x) => (float[N, 10] y) {
            a = Conv(x, w0)  b = Relu(a)  c = Conv(b, w1)  d = Flatten(c)  e = MatMul(d, w2)  y = Softmax(e) }""",
        [(8, 1, 3, 3), (16, 8, 3, 3), (256, 10)],
        0,
    ),
    "attention and a mean": (
        """(float[N, L, 64] x) => (float[N, 64] y) {
            q = MatMul(x, w0)  k = MatMul(x, w1)  t = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, t)
            p = Softmax(s)  z = MatMul(p, x)  y = ReduceMean<axes = [1], keepdims = 0>(z) }""",
        [(64, 16), (64, 16)],
        8,
    ),
}


def write_events(folder: Path, counts: NDArray[Any], columns: dict[str, NDArray[np.float32]]) -> None:
    (folder / "job.ini").write_text(JOB)
    with h5py.File(folder / "events.h5", "w") as file:
        for name, kind in {"run": "u4", "block": "u4", "time": "i8"}.items():
            file[f"events/{name}"] = np.zeros(len(counts), kind)
        file["events/event"] = np.arange(len(counts), dtype=np.uint64)
        file["clusters/offsets"] = np.concatenate([[0], np.cumsum(counts)]).astype(np.uint64)
        for name, values in columns.items():
            file[f"clusters/{name}"] = values


def write_inputs(folder: Path) -> int:
    """Vesper gets columns, and the peer rows that are packed already. Returns how many there are."""
    generator = np.random.default_rng(1)
    counts = generator.integers(1, 6, EVENTS, np.uint8)
    rows = int(counts.sum())
    columns = {name: generator.integers(1, most, rows).astype(np.float32) for name, most in COLUMNS.items()}
    write_events(folder, counts, columns)
    np.stack(list(columns.values()), axis=1).tofile(folder / "rows")
    counts.tofile(folder / "counts")
    counts[: EVENTS // FEWER].tofile(folder / "fewer")
    return rows


def differences(folder: Path) -> Iterator[Row]:
    """Between batches of 1, 2, 7 and 64 events and one of them all, in outputs of about 1."""
    import onnx
    import onnx.parser

    generator = np.random.default_rng(1)
    counts = generator.integers(1, 6, 1500)
    write_events(folder, counts, {"pixels": generator.normal(size=(counts.sum(), 64)).astype(np.float32)})
    for kind, (text, shapes, pad_to) in NETWORKS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> model {text}')
        for number, shape in enumerate(shapes):
            weights = generator.normal(size=shape).astype(np.float32) / 8
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{number}"))
        onnx.save(model, folder / "model.onnx")
        keys = {"model": folder / "model.onnx", "inputs": "clusters.pixels", "pad_to": pad_to}
        run: Command = ["vesper", "run", folder / "job.ini", "--quiet", f"--param=output.file={folder}/out.h5"]
        outputs = []
        for batch in [len(counts), 1, 2, 7, 64]:
            output_of([*run, "--batch", batch, *(f"--param=particles.{key}={value}" for key, value in keys.items())])
            with h5py.File(folder / "out.h5") as file:
                outputs.append(file["particles/y"][:])
        each = [float(np.abs(output - outputs[0]).max()) for output in outputs[1:]]
        note = "in batches of 1, 2, 7 and 64 events: " + ", ".join(f"{one:.1e}" for one in each)
        yield Row(f"The largest difference between sizes of batch, for {kind}", [1e6 * max(each)], "ppm", note=note)


def measure(own_folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    name = "Inference on events of a few rows, against ONNX Runtime"
    if not shutil.which("onnx-peer"):
        yield Row(name, [], "", note="skipped: ONNX Runtime isn't there. See ./quickstart extras")
        return
    with folder_on_tmpfs() as folder:
        rows = write_inputs(folder)
        run: Command = ["vesper", "run", folder / "job.ini", "--quiet"]

        def peer(counts: str, batch: int) -> list[str]:
            return output_of(["onnx-peer", MODEL, folder / "rows", folder / counts, batch]).split()

        def peer_seconds(counts: str, batch: int) -> float:
            return float(peer(counts, batch)[0])

        def from_memory() -> float:
            counted, seconds = output_of([sys.executable, "-c", FROM_MEMORY, folder]).split()
            require(int(counted) == rows, "the numbers of rows differ")
            return float(seconds)

        def from_file() -> float:
            return float(summary_of([*run, *TWO_CORES, "--param=output.type=rows"])["seconds"])

        output_of([*run, f"--param=job.events={EVENTS // FEWER}", f"--param=output.file={folder}/out.h5"])
        with h5py.File(folder / "out.h5") as file:
            require(file["particles/kind"][:].sum() == int(peer("fewer", 0)[1]), "the classes differ")
        note = f"{EVENTS / 1e6:g} M events with {rows / 1e6:.0f} M rows in memory, on two threads"
        each = partial(peer_seconds, "fewer", 0)
        yield compare(f"{name} for each event", rounds, from_memory, each, 10, f"{note}; it does 1/{FEWER}", FEWER)
        best = fastest(partial(peer_seconds, "counts"), [256, 1024, 4096])
        batched, note = partial(peer_seconds, "counts", best), f"its best batch has {best} rows"
        yield compare(f"{name} on ready batches", rounds, from_memory, batched, 0.85, note)
        yield compare("The same, where only Vesper has to read an HDF5 file", rounds, from_file, batched, None, note)
    yield from differences(own_folder)
