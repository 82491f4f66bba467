"""ROOT files from experiments, from ROOT and from uproot, as sources and as conditions."""

import contextlib
import functools
import http.server
import re
import subprocess
import threading
from pathlib import Path

import awkward as ak
import h5py
import hist
import numpy as np
import pytest
import uproot
from root_files import check_equal, copy, lists_in, refusal, run_root
from support import CPU, DATA, environment, needs, read_h5, run, vesper

COMPRESSIONS = ["zlib", "lzma", "lz4", "zstd", "none"]
ENTRY = np.tile(np.arange(3000), len(COMPRESSIONS))
ITEM = 10 * ENTRY[:, None] + ak.local_index(ak.unflatten(np.zeros((ENTRY % 4).sum()), ENTRY % 4))
ONE = ak.unflatten(ENTRY, 1)


@pytest.fixture(scope="module")
def by_root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by_root")
    run_root(Path(__file__).with_name("root_files.C"), folder)
    return folder


def texts(values):
    def text_of(value):
        return "" if value % 7 == 0 else "x" * 300 if value % 101 == 1 else f"é{value}"

    return ak.unflatten(ak.Array([text_of(value) for value in ak.flatten(values).to_list()]), ak.num(values))


def arrays(*elements):
    return ak.unflatten(np.stack([ak.to_numpy(ak.flatten(one)) for one in elements], 1), ak.num(elements[0]))


def check_tables(path, expected):
    """Each column is its type and its values."""
    for table, columns in expected.items():
        found = lists_in(path, table)
        assert sorted(found) == sorted(columns), table
        for name, (kind, values) in columns.items():
            check_equal(found[name], values if kind is str else ak.values_astype(values, kind), f"{table}.{name}")


VECTORS = {
    f"fCoordinates_f{name}": ("f8", values)
    for name, values in {"X": ITEM, "Y": 0 * ITEM + 1, "Z": 0 * ITEM + 2, "T": 0 * ITEM + 3}.items()
}
JETS = {
    "pt": ("f4", ITEM),
    "grid": ("f4", arrays(ITEM, ITEM + 1, ITEM + 2, ITEM + 3)),
    "truth": ("u1", ITEM % 3 == 0),
    "name": (str, texts(ITEM)),
}


def test_every_kind_of_branch_in_every_compression_and_layout_of_baskets(by_root):
    members = {"met": ("f4", ONE), "pair": ("f8", arrays(ONE, -ONE)), "narrow": ("f8", ONE)}
    jets = {"half": ("f4", ITEM % 1000), "flag": JETS["truth"], "energy": ("f8", ITEM), "charge": ("i4", -ITEM)}
    flat = {"ranged": ("f8", ONE), "passed": ("u1", ONE % 3 == 0), "wide": ("i8", -(ONE << 40))}
    expected = {
        "Jet": JETS | jets,
        "Flat": flat | {"word": (str, texts(ONE)), "remark": (str, texts(ONE))},
        "listed": {"a": ("f4", ITEM)},
        "point": {"x": ("f8", ONE), "y": ("i2", arrays(ONE, -ONE))},
        "vectors": VECTORS,
        "named": {"first": (str, [list("012"[: e % 4]) for e in ENTRY]), "second": ("i4", ITEM)},
        "clones": {"fName": (str, texts(ITEM)), "fTitle": (str, texts(0 * ITEM))},
        "summary": members | {"label": (str, texts(ONE)), "title": (str, texts(ONE))},
        "summary_counted": {"value": ("f4", ITEM)},
        "summary_shorts": {"value": ("i2", ITEM)},
    }
    files = [by_root / f"tree-{name}.root" for name in COMPRESSIONS]
    assert " in <" not in copy(files, "out.h5", tables="; ".join(expected))["stderr"]
    check_tables("out.h5", expected)
    assert np.array_equal(read_h5("out.h5", "events")["event"], ENTRY)


def test_every_kind_of_field_in_every_compression(by_root):
    copy([by_root / f"ntuple-{name}.root" for name in COMPRESSIONS], "out.h5", tables="Jet; Flat; pairs; vectors")
    flat = {
        "remark": (str, texts(ONE)),
        "bits": ("u1", arrays(ONE & 1, ONE >> 1 & 1, ONE >> 2 & 1)),
        "present": ("i4", ONE),
        "half": ("f4", ONE % 1000),
        "truncated": ("f8", ONE),
        "late": ("i4", ONE * (ONE >= 1234)),
    }
    pairs = {"_0": ("i2", ITEM), "_1": ("f8", -ak.values_astype(ITEM, "f8"))}
    check_tables("out.h5", {"Jet": JETS, "Flat": flat, "pairs": pairs, "vectors": VECTORS})


@pytest.mark.parametrize(
    ("file", "table", "words"),
    [
        ("tree-zlib", "unsplit", '"unsplit" is a TLorentzVector'),
        ("ntuple-zstd", "nested", '"nested" is a list within a list'),
        ("ntuple-zstd", "gappy", '"gappy": it has a null'),
        ("several", "*", 'it has "left/ntuple" and "right/deep/ntuple". Name one with'),
        ("unclosed", "*", "hasn't closed it"),
    ],
)
def test_what_cant_be_read_is_refused_by_name(by_root, file, table, words):
    message = refusal(by_root / f"{file}.root", tables=table)
    assert f"{file}.root" in message and words in message


def test_a_tree_is_picked_by_its_folder_and_cycle_and_by_default_the_latest(by_root):
    with uproot.recreate("cycles.root") as file:
        for first in (5, 7):
            file.mktree("hits", {"x": "f4"}).extend({"x": np.array([first], "f4")})
    job = f"""
        [source a]\nfiles = {by_root}/several.root\ntree = left/ntuple
        [source b]\nfiles = {by_root}/several.root\ntree = "right/deep/ntuple;1"
        [source c]\nfiles = cycles.root
        [sink output]\nfile = out.h5\ntables = a; b; c"""
    run(re.sub(r"\n +", "\n", job), *CPU)
    assert [read_h5("out.h5", name)["x"].tolist() for name in "abc"] == [[1, 2], [-1], [7]]


@needs("data")
@pytest.mark.parametrize(
    "name",
    [
        "Run2012BC_DoubleMuParked_Muons_1000evts_rntuple_v1-0-0-0.root:Events",
        "nanoAOD_2015_CMS_Open_Data_ttbar.root:Events",
        "uproot-HZZ-zstd.root:events",
    ],
)
def test_real_files_read_as_in_uproot(name):
    path, tree = name.split(":")
    assert copy(DATA / "events" / path, "out.h5")["stderr"] == ""
    compared = 0
    with uproot.open(DATA / "events" / path) as file, h5py.File("out.h5") as ours:
        theirs = file[tree].arrays()
        for field in theirs.fields:
            table, _, column = field.partition("_")
            if column and table and column in ours.get(table, ()):
                values = ak.to_numpy(ak.flatten(theirs[field], axis=None))
                assert ours[table][column][()].tobytes() == values.tobytes(), field
                counts = ak.num(theirs[field]) if theirs[field].ndim > 1 else 1
                assert np.all(np.diff(ours[table]["offsets"]) == np.asarray(counts)), field
                compared += 1
            else:
                assert not (column and table) or table in ("LHEWeight", "HTXS"), field
    assert compared >= 5


def write_jets(path, kind, events=4000, at_once=500, compression=None):
    """Returns the momenta."""
    random = np.random.default_rng(1)
    counts = random.poisson(2, events)
    pt = ak.unflatten(random.integers(99, size=counts.sum()).astype("f4"), counts)
    with uproot.recreate(path, compression=compression or uproot.ZLIB(1)) as file:
        output = getattr(file, kind)("Events", {"Jet_pt": pt.type.content})
        for first in range(0, events, at_once):
            output.extend({"Jet_pt": pt[first : first + at_once]})
    return pt


def test_a_cluster_of_over_a_million_entries_is_read_in_parts():
    pt = write_jets("large.root", "mkrntuple", 2**20 + 1000, 2**21, uproot.LZ4(1))
    copy("large.root", "out.h5", "--skip", 2**20 - 1000, tables="Jet")
    check_equal(lists_in("out.h5", "Jet")["pt"], pt[-2000:])


@pytest.mark.parametrize("skip", [0, 2**18 + 5])
def test_groups_of_one_cluster_share_its_pages(by_root, skip):
    copy(by_root / "long.root", "out.h5", "--skip", skip, tables="Jet; Flat")
    entry, jets, flat = np.arange(skip, 530000), read_h5("out.h5", "Jet"), read_h5("out.h5", "Flat")
    np.testing.assert_array_equal(np.diff(jets["offsets"]), entry % 3)
    np.testing.assert_array_equal(jets["pt"], np.repeat(entry, entry % 3))
    np.testing.assert_array_equal(flat["wide"], (entry - 1000) * 10**7)
    np.testing.assert_array_equal(flat["narrow"], entry % 201 - 100)


def test_lists_share_offsets_only_if_their_pages_are_the_same():
    values = np.arange(6, dtype="f4")
    counts = {"A_x": [1, 2, 3], "A_y": [1, 2, 3], "B_x": [3, 2, 1], "C_x": [1, 2, 3]}
    lists = {name: ak.unflatten(values + index, one) for index, (name, one) in enumerate(counts.items())}
    with uproot.recreate("lists.root", compression=None) as file:
        file.mkrntuple("Events", {name: one.type.content for name, one in lists.items()}).extend(lists)
    copy("lists.root", "out.h5")
    for name, one in lists.items():
        check_equal(lists_in("out.h5", name[0])[name[2:]], one, name)

    before, ends, after = Path("lists.root").read_bytes().rpartition(np.array([1, 3, 6], "<u8").tobytes())
    assert ends
    Path("bad.root").write_bytes(before + np.array([4, 3, 6], "<u8").tobytes() + after)
    assert '"C_x"' in refusal("bad.root")


def overwritten(data, at, new):
    return data[:at] + new + data[at + len(new) :]


def test_damage_is_an_error_that_names_the_file(by_root):
    write_jets("tree.root", "mktree")
    tree, ntuple = Path("tree.root").read_bytes(), (by_root / "ntuple-zstd.root").read_bytes()
    with uproot.open("tree.root") as file, uproot.open(by_root / "ntuple-zstd.root") as other:
        branch = file["Events"]["Jet_pt"]
        basket, size = int(branch.member("fBasketSeek")[3]), int(branch.member("fBasketBytes")[3])
        page = other["Events"].page_link_list[1][2].pages[0].locator.offset
    entries = (4000).to_bytes(8, "big")
    cases = {
        "it is not a ROOT file": b"run,event\n" * 100,
        "it is cut short": tree[:-1],
        "can't be decompressed": overwritten(tree, basket + size // 2, b"damage"),
        "another size than it claims": overwritten(tree, basket + 6, b"\x7f"),
        "impossible number of entries": tree.replace(entries, b"\x10" + entries[1:]),
        "checksum is wrong": overwritten(ntuple, page + 12, b"damage"),
    }
    for words, data in cases.items():
        Path("bad.root").write_bytes(data)
        message = refusal("bad.root", tables="Jet")
        assert "bad.root" in message and words in message


def test_root_takes_no_signals():
    write_jets("tree.root", "mktree", 50_000, 50_000)
    caught = []
    copy("tree.root", "same.h5")
    for path in ("same.h5", "tree.root"):
        command = ["vesper", "dump", path, "Jet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as process:
            # It has opened the file, and waits for the pipe to be emptied.
            process.stdout.readline()
            caught.append(re.search(r"SigCgt:.*", Path(f"/proc/{process.pid}/status").read_text())[0])
            process.kill()
    assert caught[0] == caught[1]


class Ranges(http.server.SimpleHTTPRequestHandler):
    """Serves one range of bytes at a time, as object stores do."""

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        asked = re.match(r"bytes=(\d+)-(\d+)$", self.headers.get("Range", ""))
        if not asked or not path.exists():
            return super().do_GET()
        data = path.read_bytes()
        part = data[int(asked[1]) : int(asked[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {asked[1]}-{int(asked[1]) + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def web_server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Ranges, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_files_on_a_web_server():
    pt = write_jets("tree.root", "mktree")
    write_jets("ntuple.root", "mkrntuple")
    with web_server() as address:
        direct = {"no_proxy": "127.0.0.1"}
        assert copy([f"{address}/tree.root", f"{address}/ntuple.root"], "out.h5", env=direct)["stderr"] == ""
        assert f"{address}/absent.root" in refusal(f"{address}/absent.root", env=direct)
    check_equal(lists_in("out.h5", "Jet")["pt"], ak.concatenate([pt, pt]))


BINS_JOB = """
[job]
plugins = bins; synthetic
[source]
type = counting
count = 1
[condition factors]
file = factors.root
[factory copy_bins]
in.bins = factors.muon_id
[factory copy_gains]
in.gains = factors.gains
[sink output]
tables = copied_bins; copied_gains
file = out.h5
"""


def test_a_histogram_is_a_condition():
    factors = hist.Hist.new.Variable([20, 30, 55.5, 100]).Regular(2, -2.5, 2.5).Weight()
    factors.view(flow=True).value = np.arange(20).reshape(5, 4) / 10
    factors.view(flow=True).variance = np.arange(20).reshape(5, 4)
    with uproot.recreate("factors.root") as file:
        file["scales/muon_id"] = factors
        file["gains"] = np.array([1.5, 2.5, 4]), np.arange(4.0)
    run(BINS_JOB, *CPU)
    bins = read_h5("out.h5", "copied_bins")
    assert bins["x_low"].tolist() == [20, 20, 30, 30, 55.5, 55.5] and bins["y_high"].tolist() == [0, 2.5] * 3
    assert np.array_equal(bins["value"], factors.values().ravel()) and bins["shape"].tolist() == [[3, 2]] * 6
    assert np.array_equal(bins["error"], np.sqrt(factors.variances().ravel()).astype("f4"))
    assert read_h5("out.h5", "copied_gains")["gain"].tolist() == [1.5, 2.5, 4]

    printed = vesper("run", "job.ini", *CPU, "-P", "copy_gains.in.gains=factors.gain", status=None).stderr
    assert 'factors.root has no histogram "gain", but "gains" and "scales/muon_id"' in printed
