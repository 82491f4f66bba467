"""Patterns and @LIST in a source's `files`, and the key `columns` of sinks."""

import gzip
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import BACK_ENDS, CPU, read_csv, read_h5, run, vesper, write_h5

COPY = "[source]\nfiles = run*.csv\n[sink output]\ntables = *\nfile = out.csv\n"


def make(*names):
    """Each file has one event, which has the file's place among the names as its number."""
    for number, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"event,n\n{number},{10 * number}\n")


def order(files, *arguments, **keys):
    run(COPY, *CPU, *arguments, source__files=files, **keys)
    return read_csv("out.csv")["event"].astype(int).tolist()


def refusal(files, **keys):
    return run(COPY, *CPU, source__files=files, status=2, **keys)["error"]


def test_a_pattern_gives_its_files_in_natural_order():
    names = ["run.csv", "run01.csv", "run1.csv", "run1a.csv", "run2.csv", "run009.csv", "run10.csv", "run10_2.csv"]
    names += ["run10_11.csv", f"run{10**30}.csv", "runB.csv", "runa.csv"]
    make(*names, ".run0.csv")
    Path("run3.csv").mkdir()
    assert order("*run*.csv") == list(range(len(names)))
    assert order("run10.csv; run[12].csv; run10_?.csv") == [6, 2, 4, 7]


def test_a_pattern_starts_from_its_job_files_folder():
    make("a [1]*/2/x.csv", "a [1]*/10/x.csv", "a 1/3/x.csv")
    Path("a [1]*/job.ini").write_text(COPY.replace("run*.csv", "*/x.csv"))
    run(Path("a [1]*/job.ini"), *CPU)
    assert read_csv("a [1]*/out.csv")["event"].tolist() == [0, 1]


def test_a_file_that_is_named_like_a_pattern_or_a_list_is_that_file():
    make("run[1].csv", "run1.csv", "@x.csv", "a;b#.csv")
    assert order("run[1].csv; @x.csv; a*.csv") == [0, 2, 3]


@pytest.mark.parametrize(
    "files, message",
    [
        ("run0.csv; none*.csv", "no file matches none*.csv"),
        ("**/run0.csv", "no **"),
        ("run*.csv; run0.csv", "would count twice"),
        ("@absent.txt", "absent.txt"),
        ("@empty.txt", "empty.txt lists no file"),
        ("@wrong.txt", "wrong.txt:2: "),
    ],
)
def test_what_names_no_files_is_refused(files, message):
    make("run0.csv")
    Path("empty.txt").write_text("# to do\n\n")
    Path("wrong.txt").write_text("run0.csv\nrun1.csv\n")
    assert message in refusal(files)


LIST = "# the good ones\n../data/b.csv\n\n../data/é #1.csv\n../data/a*.csv   # two\n"


@pytest.mark.parametrize(
    "saved",
    [
        LIST.encode(),
        gzip.compress(LIST.rstrip().encode()),
        LIST.replace("\n", "\r\n").replace("/", "\\").replace("é #1", "é*").encode("utf-16"),
        '\ufeff"../data/b.csv",,\r,,\r \t"../data/é #1.csv" # odd\r../data/a2.csv;\r../data/a10.csv\xa0'.encode(),
    ],
    ids=["plain", "gzip", "windows", "spreadsheet"],
)
def test_a_list_is_read_as_people_save_it(saved):
    make("data/b.csv", "data/é #1.csv", "data/a2.csv", "data/a10.csv", "lists/other.csv")
    Path("lists/good.txt").write_bytes(saved)
    assert order("@lists/good.txt; lists/other.csv") == [0, 1, 2, 3, 4]


def test_runs_are_for_all_files_or_each_entry_or_each_file():
    make("a1.csv", "a2.csv", "b1.csv")
    for runs, expected in [("7", [7, 7, 7]), ("7; 8", [7, 7, 8]), ("7; 8; 9", [7, 8, 9])]:
        order("a*.csv; b*.csv", source__runs=runs)
        assert read_csv("out.csv")["run"].tolist() == expected
    assert "2 runs for 3 files" in refusal("?[12].csv", source__runs="7; 8")


def test_a_pattern_can_be_joined():
    make("p2.csv", "p10.csv")
    run(COPY, *CPU, source__files="p*.csv", source__join="true", output__file="out.h5")
    assert [read_h5("out.h5", f"rows{i}")["n"].tolist() for i in range(2)] == [[0], [10]]
    with h5py.File("out.h5") as file:
        assert f"files = {Path.cwd()}/p2.csv; {Path.cwd()}/p10.csv\n" in file["provenance"].attrs["configuration"]


def test_a_pattern_never_takes_the_jobs_own_output():
    make("run0.csv", "run1.csv", "out.unfinished.csv")
    assert order("*.csv") == [0, 1]
    before = Path("out.csv").read_bytes()
    assert "matches out.csv, which is this job's output" in refusal("*.csv")
    assert "matches out.csv" in vesper("validate", "job.ini", "-P", "source.files=*.csv", status=2).stderr
    Path("list.txt").write_text("out.csv\n")
    assert "would overwrite" in refusal("@list.txt") and Path("out.csv").read_bytes() == before
    os.rename("out.csv", "other.unfinished.csv")
    assert "other.unfinished.csv, which a job hasn't finished" in refusal("*.csv")


def test_shards_leave_each_others_files_out_and_must_have_read_the_same():
    for number in range(3):
        write_h5(f"in{number}.h5", {"t": ([1, 1], {"n": [2 * number, 2 * number + 1]})}, run=number)
    job = "[source]\nfiles = *.h5\n[sink output]\ntables = t\nfile = out.h5\n"
    for shard in ("1/2", "2/2"):
        run(job, *CPU, "--shard", shard)
    shards = ["out.shard-1-of-2.h5", "out.shard-2-of-2.h5"]
    vesper("merge", *shards, "-o", "all.csv")
    assert read_csv("all.csv")["n"].tolist() == list(range(6))
    assert "which is this job's output" in run(job, *CPU, status=2)["error"]
    write_h5("in3.h5", {"t": ([1], {"n": [6]})}, run=3)
    run(job, *CPU, "--shard", "2/2")
    assert "source.files differs" in vesper("merge", *shards, "-o", "other.csv", status=2).stderr


TWO = "[source]\nfiles = in.h5\n[sink output]\ntables = a; b\nfile = out.h5\n"
A = {"x": np.arange(5.0), "y": np.arange(5, dtype="u2"), "xy": np.arange(10).reshape(5, 2), "note": list("vwxyz")}


def write_two():
    write_h5("in.h5", {"a": ([2, 0, 3], A), "b": ([1, 1, 0], {"x": [7, 8], "z": [5, 6]})})


def written(path, table):
    with h5py.File(path) as file:
        return file[table].attrs["columns"].split()


@pytest.mark.parametrize(
    "columns, a, b",
    [
        ("x", ["x"], ["x"]),
        ("event; a.note; a.x*", ["note", "x", "xy"], ["x", "z"]),
        ("y; b.*; *.x", ["y", "x"], ["x", "z"]),
    ],
)
def test_a_sink_writes_the_columns_that_it_names_in_their_order(columns, a, b):
    write_two()
    run(TWO + "[sink all]\ntables = a\nfile = all.csv\n", *CPU, output__columns=columns)
    assert (written("out.h5", "a"), written("out.h5", "b")) == (a, b)
    found = read_h5("out.h5", "a")
    assert found["offsets"].tolist() == [0, 2, 2, 5] and all(np.array_equal(found[name], A[name]) for name in a)
    assert Path("all.csv").read_text().startswith("run,event,note,x,xy[0],xy[1],y\n")


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_columns_go_with_filters_and_results(workers):
    write_two()
    job = """[job]\nplugins = common\n[source]\nfiles = in.h5
[factory big]\ntype = cut\nx = a.x\nlow = 3
[factory h]\ntype = histogram\nx = a.x\nbins = 1\nlow = 0\nhigh = 3.5
[sink rows]\ntables = a\ncolumns = y\nrequire = big\nfile = rows.csv
[sink result]\ntables = h\ncolumns = count\nfile = h.csv\n"""
    run(job, *workers)
    assert Path("rows.csv").read_text() == "run,event,y\n0,2,2\n0,2,3\n0,2,4\n"
    assert list(read_csv("h.csv")) == ["run", "event", "count"] and read_csv("h.csv")["count"].tolist()[:3] == [0, 4, 1]


def test_columns_that_a_sink_leaves_out_are_not_read_and_shards_agree():
    write_two()
    with h5py.File("in.h5", "a") as file:
        file["a"].create_dataset("bad", (5,), "i4", compression="gzip").id.write_direct_chunk((0,), b"not deflated")
    job = "[source]\nfiles = in.h5\n[sink output]\ntables = a\ncolumns = y\nfile = out.csv\n"
    for shard in ("1/2", "2/2"):
        run(job, *CPU, "--shard", shard)
    shards = sorted(Path().glob("out.*.h5"))
    vesper("merge", *shards, "-o", "out.csv")
    assert Path("out.csv").read_text() == "run,event,y\n0,0,0\n0,0,1\n0,2,2\n0,2,3\n0,2,4\n"
    run(job, *CPU, "--shard", "2/2", output__columns="x")
    assert "output.columns differs" in vesper("merge", *shards, "-o", "other.csv", status=2).stderr


@pytest.mark.parametrize(
    "columns, message",
    [
        ("x; notes", 'no column "notes"'),
        ("c.x", 'no column "c.x"'),
        ("x, y", 'no column "x, y"'),
        ("y", 'it leaves "b" no column'),
    ],
)
def test_wrong_columns_are_refused(columns, message):
    write_two()
    assert message in run(TWO, *CPU, output__columns=columns, status=2)["error"]
