"""Parquet and Arrow IPC files of other programs as input, and Vesper's own as those programs read them."""

import gzip
import json
import os
import struct
import subprocess
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from support import CPU, DATA, environment, needs, offsets_of, peak_mib, read_h5, run, write_h5
from support import vesper as command

COPY = "[source]\n[sink output]\ntables = *\nfile = out.h5\n"
HISTOGRAM = """
[job]
plugins = common
[source]
[factory result]
type = histogram
x = Jet.pt
bins = 100
low = 15
high = 60
[sink output]
tables = result
file = result.h5
"""
REAL = DATA / "events" / "Run2012B_SingleMu-1000.parquet"


def copy(files, *options, **keys):
    return run(COPY, *CPU, *options, source__files=files, **keys)


def same_bits(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    if expected.dtype.kind in "OU":
        return found.tolist() == expected.tolist()
    return (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def check_table(name, counts, columns, path="out.h5"):
    found = read_h5(path, name)
    assert found.pop("offsets").tolist() == offsets_of(counts).tolist()
    assert sorted(found) == sorted(columns)
    assert [column for column, values in columns.items() if not same_bits(found[column], values)] == []


def jets(events=500, seed=1):
    generator = np.random.default_rng(seed)
    counts = generator.integers(0, 5, events)
    rows = counts.sum()
    return counts, {
        "pt": generator.uniform(10, 70, rows).astype("f4"),
        "charge": generator.integers(-1, 2, rows).astype("i1"),
        "kind": np.array(["b", "", "léger"])[generator.integers(0, 3, rows)],
    }


def as_arrow(counts, columns):
    members = pa.StructArray.from_arrays([pa.array(values) for values in columns.values()], list(columns))
    return pa.table(
        {
            "event": np.arange(len(counts)) + 10,
            "Jet": pa.ListArray.from_arrays(offsets_of(counts).astype("i4"), members),
        }
    )


def write_ipc(path, table, rows=64, compression=None):
    start = pa.ipc.new_stream if str(path).endswith("s") else pa.ipc.new_file
    with start(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, rows)


def read_arrow(path):
    if str(path).endswith(".parquet"):
        return pq.read_table(path)
    return (pa.ipc.open_stream if str(path).endswith("s") else pa.ipc.open_file)(Path(path).read_bytes()).read_all()


def check_histogram(values):
    assert read_h5("result.h5", "result")["count"][1:-2].tolist() == np.histogram(values, 100, (15, 60))[0].tolist()


@needs("data")
def test_the_real_file_gives_its_right_answers():
    copy(REAL)
    for table, rows, total in [("Muon", 1328, 39801.1427), ("Jet", 1699, 60461.6270)]:
        pt = read_h5("out.h5", table)["pt"]
        assert len(pt) == rows and pt.sum(dtype="f8") == pytest.approx(total, abs=1e-4)
    given = pq.read_table(REAL)
    assert read_h5("out.h5", "events")["event"].tolist() == given["event"].to_pylist()
    assert same_bits(read_h5("out.h5", "MET")["pt"], given["MET_pt"])
    listed = dict(line.split(maxsplit=1) for line in command("dump", REAL).stdout.splitlines())
    assert listed["Jet"].startswith("pt: float, eta: float") and {"Muon", "MET", "HLT"} < set(listed)


def test_every_codec_encoding_and_size_of_group():
    counts, columns = jets()
    table = as_arrow(counts, columns)
    ways = [{"compression": name} for name in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")]
    ways += [
        {"row_group_size": 1},
        {"data_page_version": "2.0", "data_page_size": 50, "write_batch_size": 7, "write_page_checksum": True},
        {"use_dictionary": False, "use_byte_stream_split": ["Jet.list.element.pt"]},
        {"use_compliant_nested_type": False, "store_schema": False, "version": "1.0"},
        {"dictionary_pagesize_limit": 16, "write_batch_size": 5},
    ]
    for i, way in enumerate(ways):
        pq.write_table(table, f"{i}.parquet", **way)
    pq.write_table(table.slice(0, 0), "empty.parquet")
    copy("; ".join(["empty.parquet", *(f"{i}.parquet" for i in range(len(ways)))]))
    check_table("Jet", np.tile(counts, len(ways)), {name: np.tile(one, len(ways)) for name, one in columns.items()})

    write_ipc("0.arrow", table, 1)
    write_ipc("1.arrow", table, compression="zstd")
    write_ipc("2.arrows", table, compression="lz4")
    pyarrow.feather.write_feather(table, "3.feather")
    Path("4.arrow.gz").write_bytes(gzip.compress(Path("1.arrow").read_bytes()))
    copy("0.arrow; 1.arrow; 2.arrows; 3.feather; 4.arrow.gz")
    check_table("Jet", np.tile(counts, 5), {name: np.tile(one, 5) for name, one in columns.items()})


@pytest.mark.parametrize(("name", "write"), [("in.parquet", ak.to_parquet), ("in.feather", ak.to_feather)])
def test_what_awkward_array_writes(name, write):
    counts, columns = jets()
    met = np.arange(len(counts)) / 4
    nested = ak.unflatten(ak.unflatten(columns["pt"], np.ones(counts.sum(), int)), counts)
    events = {"Jet": ak.unflatten(ak.zip(columns), counts), "MET": ak.zip({"pt": met}), "deep": nested}
    write(ak.zip(events, depth_limit=1), name)
    copy(name)
    check_table("Jet", counts, columns)
    check_table("MET", np.ones(len(counts), int), {"pt": met})
    assert "deep" in copy(name, output__tables="deep", status=1)["stderr"]


@pytest.mark.parametrize("name", ["in.parquet", "in.feather"])
def test_what_pandas_writes(name):
    counts, columns = jets()
    counts += counts == 0
    columns = {key: np.resize(values, counts.sum()) for key, values in columns.items()}
    frame = pd.DataFrame({"event": np.repeat(np.arange(len(counts)), counts), **columns})
    frame["kind"] = frame["kind"].astype("category")
    if name.endswith("parquet"):
        frame.to_parquet(name, row_group_size=101)
    else:
        frame.to_feather(name, chunksize=101)
    copy(name, source__table="hits")
    check_table("hits", counts, columns)


@pytest.mark.parametrize("nullable", [False, True])
def test_lists_of_plain_numbers(nullable):
    generator = np.random.default_rng(5)
    counts = generator.choice([0, 0, 1, 2, 3000], 300)
    kinds = ["i4", "u4", "i8", "u8", "f4", "f8"]
    columns = {kind: np.frombuffer(generator.bytes(counts.sum() * int(kind[1])), kind) for kind in kinds}
    members = [pa.field(kind, pa.from_numpy_dtype(kind), nullable) for kind in kinds]
    elements = {"Jet": pa.StructArray.from_arrays(list(columns.values()), fields=members), "Tau_pt": columns["f4"]}
    fields, lists = [], []
    for name, values in elements.items():
        kind = pa.large_list(pa.field("item", pa.array(values).type, nullable))
        fields.append(pa.field(name, kind, nullable))
        lists.append(pa.LargeListArray.from_arrays(offsets_of(counts), values, kind))
    pq.write_table(pa.table(lists, schema=pa.schema(fields)), "in.parquet", 7, data_page_size=999)
    copy("in.parquet")
    check_table("Jet", counts, columns)
    check_table("Tau", counts, {"pt": columns["f4"]})


def test_a_large_row_group_is_read_in_slices():
    def peak(events):
        pt = np.resize(np.linspace(10, 70, 9973, dtype="f8"), 2 * events)
        pq.write_table(as_arrow(np.full(events, 2), {"pt": pt}), "in.parquet", events, use_dictionary=False)
        found = peak_mib(HISTOGRAM, *CPU, "--batch", 20000, source__files="in.parquet")[0]
        check_histogram(pt)
        return found

    assert peak(9_000_000) < peak(2_200_000) + 50


def spoil(path, column):
    chunk = next(
        one for one in pq.read_metadata(path).row_group(0).to_dict()["columns"] if column in one["path_in_schema"]
    )
    with open(path, "r+b") as file:
        file.seek(chunk["data_page_offset"] + chunk["total_compressed_size"] // 2)
        file.write(b"\xff" * 16)


def test_only_the_leaves_that_are_used_are_read():
    counts, columns = jets()
    pq.write_table(as_arrow(counts, columns), "in.parquet", use_dictionary=False, write_page_checksum=True)
    spoil("in.parquet", "kind")
    run(HISTOGRAM, *CPU, source__files="in.parquet")
    check_histogram(columns["pt"])
    said = copy("in.parquet", status=1)["stderr"]
    assert "in.parquet" in said and "CRC" in said and not Path("out.h5").exists()


def varint(number):
    """As Thrift's compact protocol has an integer that isn't negative."""
    groups = [(2 * number >> shift) & 127 for shift in range(0, (2 * number).bit_length(), 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])


def with_claim(content, true, claimed):
    size = struct.unpack("<I", content[-8:-4])[0]
    footer = content[-8 - size : -8].replace(b"\x16" + varint(true), b"\x16" + varint(claimed))
    return content[: -8 - size] + footer + struct.pack("<I", len(footer)) + b"PAR1"


def test_damaged_cut_and_absurd_files_are_named():
    counts, columns = jets(events=777)
    table = as_arrow(counts, columns)
    pq.write_table(table, "good.parquet")
    write_ipc("good.arrow", table, 1000)
    write_ipc("good.arrows", table, 1000)
    parquet, file, stream = (Path(f"good.{ending}").read_bytes() for ending in ("parquet", "arrow", "arrows"))
    offsets = offsets_of(counts).astype("i4").tobytes()
    bad = {
        "cut.parquet": parquet[:-100],
        "empty.parquet": b"",
        "footer.parquet": parquet[:-8] + struct.pack("<I", 2**31 - 1) + b"PAR1",
        "rows.parquet": with_claim(parquet, 777, 2**60),
        "more.parquet": with_claim(parquet, 777, 778),
        "packed.parquet.gz": gzip.compress(parquet),
        "cut.arrow": file[:-100],
        "rows.arrow": file.replace(struct.pack("<q", 777), struct.pack("<q", 2**60)),
        "offsets.arrow": file.replace(offsets, offsets[:-4] + struct.pack("<i", 2**30)),
        "text.arrow": b"run,event\n1,2\n",
        "old.feather": b"FEA1" + bytes(100),
        "cut.arrows": stream[:-100],
        "unended.arrows": stream[:-8],
    }
    for name, content in bad.items():
        Path(name).write_bytes(content)
        assert name in copy(name, status=1)["stderr"] and not Path("out.h5").exists()


def test_a_null_is_refused_where_it_is_used():
    pq.write_table(pa.table({"Jet_pt": [[20.0], [30.0]], "Jet_eta": [[1.0], [None]]}), "in.parquet")
    run(HISTOGRAM, *CPU, source__files="in.parquet")
    said = copy("in.parquet", status=1)["stderr"]
    assert "Jet_eta" in said and "null" in said

    events = 1_500_000
    is_last = np.arange(3 * events) == 3 * events - 1
    pt = pa.ListArray.from_arrays(np.arange(events + 1, dtype="i4") * 3, pa.array(np.ones(3 * events), mask=is_last))
    pq.write_table(pa.table({"Jet_pt": pt}), "sliced.parquet", events)
    said = run(HISTOGRAM, *CPU, source__files="sliced.parquet", status=1)["stderr"]
    assert "null" in said and f"row {events - 1}" in said


def random_tables(generator):
    events = int(generator.integers(1, 400))
    tables = {}
    for name in ("first", "second_table", "third")[: generator.integers(1, 4)]:
        counts = generator.integers(0, generator.choice([1, 2, 30]), events)
        columns = {}
        for i in range(generator.integers(1, 8)):
            kind = np.dtype(generator.choice(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]))
            shape = (counts.sum(), *[3][: generator.random() < 0.2])
            columns[f"c{i}"] = np.frombuffer(generator.bytes(kind.itemsize * np.prod(shape)), kind).reshape(shape)
        words = np.array(["", "é", 'a "longer", text\n'], h5py.string_dtype())
        tables[name] = counts, {**columns, "text": words[generator.integers(0, 3, counts.sum())]}
    ids = {"run": generator.integers(0, 2**32, events), "block": generator.integers(0, 9, events)}
    return tables, {**ids, "time": generator.integers(-(2**62), 2**62, events)}


@pytest.mark.parametrize(
    ("seed", "name", "compression"),
    [
        (seed, name, compression)
        for seed, (name, compression) in enumerate(
            [("out.parquet", one) for one in ("none", "snappy", "lz4", "gzip 9", "brotli", "zstd:5")]
            + [("out.arrow", "none"), ("out.feather", "zstd"), ("out.arrows", "lz4")]
        )
    ],
)
def test_random_tables_go_round(seed, name, compression):
    generator = np.random.default_rng(seed)
    tables, ids = random_tables(generator)
    write_h5("in.h5", tables, **ids)
    copy("in.h5", "--batch", generator.choice([1, 7, 1000]), output__file=name, output__compression=compression)
    found = read_arrow(name)
    assert found["run"].to_pylist() == ids["run"].tolist()
    for table, (counts, columns) in tables.items():
        lists = found[table].combine_chunks()
        assert lists.value_lengths().to_pylist() == counts.tolist()
        for column, values in columns.items():
            flat = lists.flatten().field(column)
            flat = flat.flatten() if values.ndim > 1 else flat
            assert same_bits(flat.to_numpy(zero_copy_only=False), values.reshape(-1)), column

    copy(name)
    for table, (counts, columns) in tables.items():
        check_table(table, counts, columns)
    assert all(same_bits(read_h5("out.h5", "events")[key], one) for key, one in read_h5("in.h5", "events").items())


def test_awkward_array_and_pandas_read_the_output():
    counts, columns = jets()
    pq.write_table(as_arrow(counts, columns), "in.parquet")
    copy("in.parquet", output__file="events.parquet")
    assert ak.from_parquet("events.parquet").Jet.tolist() == ak.unflatten(ak.zip(columns), counts).tolist()
    assert pd.read_parquet("events.parquet")["Jet"].map(len).tolist() == counts.tolist()

    copy("in.parquet", output__file="rows.parquet", output__layout="rows")
    frame = pd.read_parquet("rows.parquet")
    assert frame["event"].tolist() == np.repeat(np.arange(len(counts)) + 10, counts).tolist()
    assert same_bits(frame["pt"], columns["pt"]) and frame["kind"].tolist() == columns["kind"].tolist()
    assert command("dump", "rows.parquet").stdout == command("dump", "in.parquet").stdout

    run(HISTOGRAM, *CPU, source__files="rows.parquet", output__file="result.parquet")
    assert pd.read_parquet("result.parquet")["count"].sum() == counts.sum()
    run(COPY, *CPU, source__files="result.parquet", output__file="result.svg")
    assert "<svg" in Path("result.svg").read_text()


def test_row_groups_from_several_workers_make_one_file():
    counts = np.full(300_000, 4)
    columns = {"pt": np.arange(counts.sum(), dtype="f8"), "n": np.arange(counts.sum())}
    write_h5("in.h5", {"Jet": (counts, columns)})
    copy("in.h5", "--batch", 30000, output__file="out.parquet")
    metadata = pq.read_metadata("out.parquet")
    found = pq.read_table("out.parquet", page_checksum_verification=True)
    assert metadata.num_row_groups > 2 and found["Jet"].combine_chunks().flatten().field("n") == pa.array(columns["n"])
    assert pq.read_table("out.parquet", filters=[("event", "=", 299_999)]).num_rows == 1
    assert metadata.row_group(1).column(2).statistics.min == metadata.row_group(0).num_rows
    assert "[sink output]" in metadata.metadata[b"vesper.configuration"].decode()
    assert json.loads(metadata.metadata[b"vesper.provenance"]) == []


def test_streams_go_through_pipes():
    counts, columns = jets()
    write_ipc("in.arrows", as_arrow(counts, columns))
    Path("job.ini").write_text(COPY)
    keys = ["source.files=-", "source.type=arrow", "output.file=-", "output.type=arrow"]
    done = subprocess.run(
        ["vesper", "run", "job.ini", *CPU, *(f"--param={key}" for key in keys)],
        input=Path("in.arrows").read_bytes(),
        stdout=subprocess.PIPE,
        env=environment(),
        timeout=300,
        check=True,
    )
    assert pa.ipc.open_stream(done.stdout).read_all()["Jet"].to_pylist() == read_arrow("in.arrows")["Jet"].to_pylist()


def test_wrong_keys_and_other_peoples_files_are_refused():
    table = as_arrow(*jets()).append_column("MET_pt", pa.array(np.zeros(500)))
    pq.write_table(table, "in.parquet")
    pq.write_table(table, "theirs.parquet")
    for keys, words in [
        ({"output__file": "out.arrow", "output__compression": "snappy"}, "one of none, lz4, zstd"),
        ({"output__file": "out.parquet", "output__compression": "zstd 99"}, "levels of zstd are 1 to 22"),
        ({"output__file": "out.parquet", "output__layout": "rows"}, "holds one table"),
        ({"output__file": "theirs.parquet"}, "would overwrite theirs.parquet"),
    ]:
        assert words in copy("in.parquet", status=2, **keys)["stderr"]
    assert sorted(os.listdir()) == ["in.parquet", "job.ini", "theirs.parquet"]
