"""ROOT files that Vesper writes, as uproot, ROOT and Vesper read them."""

import json
import signal
import subprocess
import time
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
from root_files import check_equal, copy, lists_in, run_root
from support import CPU, environment, needs, read_csv, read_h5, run, vesper, write_h5
from test_samples import SAMPLES, SHIFTED, recorded_plugin, take  # noqa: F401
from whole_jobs import JOB, PLAIN, contents, prepare, with_killer

FORMATS = ["rntuple", "ttree"]
TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]


def random_tables(seed):
    """Numbers have any bits. The names are such as a source would take apart wrongly, or that collide."""
    random = np.random.default_rng(seed)
    events = int(random.integers(1, 3000))
    tables = {}
    for name, mean in [("hits", 40), ("hits_of", 0.3), ("nhits", 1), ("two-words", 2), ("empty", 0)]:
        counts = random.poisson(mean, events)
        rows = counts.sum()
        columns = {"label": np.array(["", "é", "x" * 300], h5py.string_dtype())[random.integers(3, size=rows)]}
        for kind in random.permutation(TYPES)[: 10 if name == "hits" else 2]:
            shape = (rows, 3) if random.random() < 0.3 else (rows,)
            columns[f"of_{kind}" if name == "hits" else kind] = np.frombuffer(
                random.bytes(int(np.prod(shape)) * np.dtype(kind).itemsize), kind
            ).reshape(shape)
        tables[name] = counts, columns
    ids = {"run": random.integers(2**32, size=events), "block": random.integers(9, size=events)}
    write_h5("in.h5", tables, time=random.integers(-(2**62), 2**62, events), **ids)
    return tables


def data_of(path):
    """Of Vesper's HDF5: all but the job that wrote it."""
    return {key: value for key, value in contents(Path(path)).items() if "provenance" not in str(key)}


@pytest.mark.parametrize(
    ("kind", "seed", "compression"), [("rntuple", 1, "zstd"), ("rntuple", 2, "none"), ("ttree", 3, "lz4 1")]
)
def test_random_tables_come_back_the_same(kind, seed, compression):
    tables = random_tables(seed)
    names = "; ".join(tables)
    copy("in.h5", "out.root", "--batch", 97 * seed, tables=names, output__format=kind, output__compression=compression)
    copy("in.h5", "direct.h5", tables=names)
    assert copy("out.root", "back.h5")["stderr"] == ""
    assert data_of("back.h5") == data_of("direct.h5")

    with uproot.open("out.root") as file:
        assert file.classname_of("Events") == {"rntuple": "ROOT::RNTuple", "ttree": "TTree"}[kind]
        found = file["Events"].arrays()
    assert np.array_equal(found["run"], read_h5("in.h5", "events")["run"])
    assert found["nhits"].to_list() == tables["hits"][0].tolist()
    for column, expected in lists_in("in.h5", "hits").items():
        check_equal(found[f"hits_{column}"], expected, column)


@pytest.mark.parametrize("kind", FORMATS)
def test_a_skim_has_the_branches_of_its_input(kind):
    jets = ak.Array([[{"pt": 1.5}], [], [{"pt": 2.5}, {"pt": 3.5}]])
    columns = {"MET_pt": np.array([7, 8, 9], "f4"), "MET_kind": ak.Array(["a", "", "é"]), "genWeight": np.ones(3)}
    with uproot.recreate("in.root") as file:
        file.mkrntuple("Events", {**columns, "Jet_pt": jets.pt})
    copy("in.root", "out.root", output__format=kind)
    with uproot.open("out.root") as file:
        found = file["Events"].arrays()
    for name, values in {**columns, "Jet_pt": jets.pt, "nJet": [1, 0, 2]}.items():
        assert found[name].to_list() == ak.to_list(values), name


def both_formats(job=PLAIN):
    """The job with its sink `all` as an RNTuple, a TTree and HDF5."""
    sink = "[sink {0}]\ntables = hits; shifted\nrequire = mishap\nfile = out/{0}.root\nformat = {0}\n"
    prepare(job + "".join(map(sink.format, FORMATS)), hits=20)


def check_like_hdf5(names=FORMATS):
    with h5py.File("out/all.h5") as file:
        served = list(zip(file["provenance/hash"].asstr()[()], file["provenance/first_event"][()]))
    for name in names:
        with uproot.open(f"out/{name}.root") as file:
            found = file["Events"].arrays()
            assert [(one["hash"], one["first_event"]) for one in json.loads(file["vesper/provenance"])] == served
            assert "[factory shift]" in file["vesper/configuration"]
        assert np.array_equal(found["event"], read_h5("out/all.h5", "events")["event"])
        for table in ("hits", "shifted"):
            for column, expected in lists_in("out/all.h5", table).items():
                check_equal(found[f"{table}_{column}"], expected, f"{name} {table}.{column}")


OFTEN = (*CPU, "--batch", "20", "-P", "job.checkpoint_seconds=1e-6")
SUMS = """
void sums()
{
    for (const char *path : {"out/rntuple.root", "out/ttree.root"}) {
        ROOT::RDataFrame events("Events", path);
        double sum = 0;
        size_t letters = 0;
        events.Foreach([&](const ROOT::RVec<unsigned> &channels, const ROOT::RVec<std::string> &labels) {
            sum += ROOT::VecOps::Sum(channels);
            for (const std::string &label : labels)
                letters += label.size();
        }, {"hits_channel", "hits_label"});
        printf("%.0f %zu\\n", sum, letters);
    }
}
"""


def test_a_job_resumes_after_kills_and_root_reads_its_files():
    both_formats()
    for options, at in [((), "3:0:rename all.h5.checkpoint"), (["--resume"], "1:0:rename ttree.unfinished.root;")]:
        vesper("run", JOB, *OFTEN, *options, env=with_killer(KILL_AT=at), status=-signal.SIGKILL)
    assert run(JOB, *OFTEN, "--resume")["checkpoints"]["resumed_at"] > 0
    assert sorted(path.name for path in Path("out").glob("*.root*")) == ["rntuple.root", "ttree.root"]
    check_like_hdf5()

    hits = read_h5("in.h5", "hits")
    Path("sums.C").write_text(SUMS)
    expected = f"{hits['channel'].sum()} {len(''.join(hits['label']).encode())}"
    assert run_root("sums.C").splitlines()[-2:] == [expected] * 2


def test_after_a_signal_the_unfinished_files_are_whole_and_the_job_resumes():
    both_formats()
    command = ["vesper", "run", JOB, *CPU, "--batch", "10", "-P", "job.checkpoint_seconds=1000"]
    with subprocess.Popen(command, env=environment({"HOLD_AT": "300"}), stderr=subprocess.PIPE, text=True) as process:
        while not Path("held").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        process.stderr.readline()
        Path("held").unlink()
        process.communicate()
    written = len(read_h5("out/all.unfinished.h5", "events")["event"])
    for name in FORMATS:
        with uproot.open(f"out/{name}.unfinished.root") as file:
            assert file["Events"].arrays(["event"])["event"].to_list() == list(range(written))
    run(JOB, *CPU, "--resume")
    check_like_hdf5()


def test_shards_of_a_root_file_merge_into_the_whole():
    both_formats()
    run(JOB, *OFTEN)
    for name in FORMATS:
        Path(f"out/{name}.root").rename(f"whole-{name}.root")
    for shard in ("1/2", "2/2"):
        assert run(JOB, *CPU, "--shard", shard, source__files="whole-rntuple.root")["events"]["read"] > 0
    for name in FORMATS:
        vesper("merge", *Path("out").glob(f"{name}.shard-*.root"), "-o", f"out/{name}.root")
    check_like_hdf5()
    with uproot.open("out/ttree.root") as file:
        assert file.classname_of("Events") == "TTree"


@needs("mpi")
def test_ranks_read_and_write_root_files():
    both_formats()
    run(JOB, *OFTEN)
    Path("out/ttree.root").rename("whole.root")
    allowed = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    launcher = ["mpirun", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "2"]
    vesper("run", JOB, "--workers", "cpu=1", "-P", "source.files=whole.root", under=launcher, env=allowed)
    assert np.array_equal(read_h5("out/all.h5", "hits")["energy"], read_h5("in.h5", "hits")["energy"])
    check_like_hdf5()


HISTOGRAMS = """
[job]
plugins = common
[source]
files = in.h5
[factory spectrum]
type = histogram
x = hits.x
weight = hits.weight
bins = 7
low = -1
high = 1.1
[factory image]
type = histogram2d
x = hits.x
y = hits.y
x_bins = 3
x_low = -1
x_high = 1
y_bins = 2
y_low = 0
y_high = 2
per = run
[sink of_job]
tables = spectrum
file = job.root
[sink of_runs]
tables = image
file = runs.root
[sink numbers]
tables = spectrum
file = job.csv
"""


def with_flow(*axis):
    return np.concatenate([[-np.inf], np.linspace(*axis), [np.inf]])


def test_histograms_are_roots_own_with_errors_and_flow_bins():
    random = np.random.default_rng(1)
    x, y, weight = random.normal(size=1000), random.normal(size=1000), random.integers(-2, 9, 1000) / 4
    write_h5("in.h5", {"hits": (np.full(100, 10), {"x": x, "y": y, "weight": weight})}, run=np.repeat([4, 9], 50))
    run(HISTOGRAMS, *CPU)
    with uproot.open("job.root") as file:
        spectrum = file["spectrum"]
        assert spectrum.classname == "TH1D" and spectrum.member("fEntries") == 1000
        assert np.allclose(spectrum.axis().edges(), np.linspace(-1, 1.1, 8))
        assert np.array_equal(spectrum.values(True), np.histogram(x, with_flow(-1, 1.1, 8), weights=weight)[0])
        assert np.array_equal(spectrum.variances(True), np.histogram(x, with_flow(-1, 1.1, 8), weights=weight**2)[0])
    with uproot.open("runs.root") as file:
        image = file["run_9/image"]
        expected = np.histogram2d(x[500:], y[500:], [with_flow(-1, 1, 4), with_flow(0, 2, 3)])[0]
        assert image.classname == "TH2D" and np.array_equal(image.values(True), expected)
        assert np.array_equal(image.errors(True), np.sqrt(expected))
    assert vesper("dump", "job.root", "spectrum").stdout == Path("job.csv").read_text()


def test_only_an_earlier_output_is_replaced_and_wrong_keys_are_refused():
    write_h5("in.h5", {"hits": ([], {"x": np.zeros(0)})})
    with uproot.recreate("foreign.root") as file:
        file["note"] = "precious"
    before = Path("foreign.root").read_bytes()
    assert "foreign.root" in copy("in.h5", "foreign.root", status=None)["stderr"]
    assert Path("foreign.root").read_bytes() == before
    for kind in FORMATS:
        copy("in.h5", "own.root", output__format=kind)
        with uproot.open("own.root") as file:
            assert file["Events"].num_entries == 0
    for key, value, words in [("format", "tree", "rntuple or ttree"), ("compression", "zstd 22", "1 to 9")]:
        assert words in copy("in.h5", "own.root", status=None, **{f"output__{key}": value})["stderr"]


@pytest.mark.parametrize("kind", FORMATS)
def test_what_a_release_has_stored_opens_and_resumes(kind, recorded_plugin):  # noqa: F811
    take(recorded_plugin, "root/stopped")
    Path("dump.csv").write_text(vesper("dump", SAMPLES / "root" / f"{kind}.root", "shifted").stdout)
    assert read_csv("dump.csv")["energy"].tolist() == SHIFTED.tolist()
    summary = run(JOB, *CPU, "--resume", output__file=f"{kind}.root", output__format=kind)
    with uproot.open(f"{kind}.root") as file:
        assert ak.flatten(file["Events"].arrays()["shifted_energy"]).to_list() == SHIFTED.tolist()
    assert 0 < summary["checkpoints"]["resumed_at"] < 20
