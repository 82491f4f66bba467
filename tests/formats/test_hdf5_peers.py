"""Random tables through HDF5, as h5py, hdf5plugin, PyTables and pandas write and read it."""

import warnings
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pytest
import tables
from support import CPU, offsets_of, read_h5, run, write_h5

COPY = "[source]\nfiles = in.h5\n[sink output]\ntables = *\nfile = out.h5\n"
NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "?"]
FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip", "compression_opts": 1, "shuffle": True},
    "lzf": {"compression": "lzf"},
    "checksum": {"compression": "lzf", "shuffle": True, "fletcher32": True},
    "lz4": {**hdf5plugin.LZ4(nbytes=5000), "shuffle": True},
    "zstd": hdf5plugin.Zstd(),
    "blosc": hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.BITSHUFFLE),
    "blosclz": hdf5plugin.Blosc("blosclz"),
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle-lz4": hdf5plugin.Bitshuffle(),
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(nelems=64, cname="zstd"),
}


def values_of(random, kind, shape):
    """Some pack well, and some not at all."""
    kind = np.dtype(kind)
    if kind.kind == "S":
        return np.array([b"", b"a", "né".encode(), b"12345"], kind)[random.integers(0, 4, shape)]
    if kind.kind == "b" or random.random() < 0.7:
        return random.integers(0, 2 if kind.kind == "b" else 100, shape).astype(kind)
    values = np.frombuffer(random.bytes(int(np.prod(shape)) * kind.itemsize), kind).reshape(shape).copy()
    if kind.kind == "f":
        values[np.isnan(values)] = np.inf
    return values


def random_table(random, rows, kinds, shapes=((), (), (), (3,), (2, 5))):
    columns = {}
    for index in range(random.integers(3, 8)):
        kind = np.dtype(random.choice(kinds)).newbyteorder(random.choice(["<", ">"]))
        columns[f"c{index}"] = values_of(random, kind, (rows, *shapes[random.integers(len(shapes))]))
    return columns


def records_of(columns, align=False):
    kind = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in columns.items()], align=align)
    records = np.zeros(len(next(iter(columns.values()))), kind)
    for name, values in columns.items():
        records[name] = values
    return records


def check_copy(columns, table, events=None):
    found = read_h5("out.h5", table)
    numbers = np.arange(len(found["offsets"]) - 1) if events is None else events
    assert np.array_equal(
        np.repeat(read_h5("out.h5", "events")["event"], np.diff(found.pop("offsets")).astype(int)), numbers
    )
    assert set(found) == set(columns)
    for name, values in columns.items():
        wanted = np.char.decode(values) if values.dtype.kind == "S" else values
        assert np.array_equal(found[name].ravel(), wanted.ravel()), name
        if values.dtype.kind in "iuf" and values.dtype.itemsize > 2:
            assert found[name].dtype == values.dtype.newbyteorder("="), name


@pytest.mark.parametrize("compound", [False, True], ids=["group", "compound"])
@pytest.mark.parametrize("seed, name", enumerate(FILTERS))
def test_random_tables_of_h5py(seed, name, compound):
    random = np.random.default_rng([seed, compound])
    rows = int(random.choice([1, 77, 5003, 140_001], p=[0.1, 0.1, 0.5, 0.3]))
    columns = random_table(random, rows, NUMBERS + ["S5"] * (rows < 10_000))
    columns["kind"] = random.integers(0, 2, rows).astype(h5py.enum_dtype({"pion": 0, "kaon": 1}, ">i2"))
    if compound and rows < 10_000:
        columns["wide"] = values_of(random, "f8", (rows, 33))
    events = np.cumsum(random.random(rows) < 0.3)
    whole = {**columns, "event": events}
    content = {"t": records_of(whole, seed % 2)} if compound else {f"t/{key}": one for key, one in whole.items()}
    with h5py.File("in.h5", "w", libver=(random.choice(["earliest", "v110"]), "v110")) as file:
        for path, values in content.items():
            chunk = [int(random.integers(1 + rows // 500, 1 + rows * random.choice([0.1, 1.5]) + 1))]
            chunk += [int(random.integers(1, size + 1)) for size in values.shape[1:]]
            file.create_dataset(
                path, data=values, chunks=tuple(chunk), maxshape=(None, *values.shape[1:]), **FILTERS[name]
            )
    run(COPY, "--workers", f"cpu={random.integers(1, 4)}")
    check_copy(columns, "t", events)


def test_texts_of_any_length_and_nested_members():
    kind = [("a", "u1"), ("note", h5py.string_dtype()), ("at", [("x", ">f4"), ("y", "i2", (2,))]), ("z", "c8")]
    records = np.array([(1, "größer", (0.5, (1, 2)), 1j), (2, "", (1.5, (3, 4)), 2)] * 500, kind)
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("t", data=records, chunks=(300,), **hdf5plugin.Zstd())
    run(COPY, *CPU)
    nested = {
        "at_x": records["at"]["x"],
        "at_y": records["at"]["y"],
        "z_r": records["z"].real,
        "z_i": records["z"].imag,
    }
    check_copy({"a": records["a"], "note": records["note"], **nested}, "t")


@pytest.mark.parametrize("library", ["zlib", "blosc", "blosc:lz4", "blosc:zstd"])
def test_random_tables_of_pytables(library):
    random = np.random.default_rng(len(library))
    columns = random_table(random, 20_000, [*NUMBERS, "S5"]) | {"flag": random.random(20_000) < 0.5}
    columns = {name: values.astype(values.dtype.newbyteorder("=")) for name, values in columns.items()}
    events = np.arange(20_000) // 3
    with tables.open_file("in.h5", "w") as file:
        filters = tables.Filters(5, library, fletcher32=library == "blosc:lz4")
        table = file.create_table("/", "Hits", records_of({**columns, "event_number": events}), filters=filters)
        table.cols.event_number.create_index()
    run(COPY, *CPU, source__event_column="event_number")
    check_copy(columns, "Hits", events)


@pytest.mark.parametrize("library, message", [("bzip2", "filter 307 (bzip2)"), ("blosc2", "filter 32026 (blosc2)")])
def test_a_missing_filter_is_named(library, message):
    with tables.open_file("in.h5", "w") as file:
        file.create_table("/", "t", np.zeros(1000, [("x", "f8")]), filters=tables.Filters(5, library))
    error = run(COPY, *CPU, env={"HDF5_PLUGIN_PATH": str(Path.cwd() / "none")}, status=1)["error"]
    assert "in.h5" in error and message in error


@pytest.mark.parametrize("name", [name for name in FILTERS if name not in ("none", "checksum", "bitshuffle")])
def test_a_cut_chunk_is_refused(name):
    with h5py.File("in.h5", "w") as file:
        column = file.create_dataset("t/x", data=np.arange(9001) % 7, chunks=(9001,), **FILTERS[name])
        packed = column.id.read_direct_chunk((0,))[1]
        column.id.write_direct_chunk((0,), packed[: len(packed) // 2])
    assert "in.h5: " in (error := run(COPY, *CPU, status=1)["error"]) and "is damaged" in error


def frame_of(random, rows):
    columns = random_table(random, rows, ["i2", "i8", "f4", "f8", "f8", "?"], [()])
    frame = pd.DataFrame({name: values.astype(values.dtype.newbyteorder("=")) for name, values in columns.items()})
    frame["größe μ"], frame["event"] = random.random(rows), np.arange(rows) // 2
    frame["when"] = pd.to_datetime(np.arange(rows), unit="s").as_unit("ms")
    return frame


@pytest.mark.parametrize(
    "options",
    [
        {"format": "table"},
        {"format": "table", "data_columns": ["c1", "event"], "complib": "blosc", "complevel": 5},
        {"format": "fixed"},
        {"format": "fixed", "complib": "zlib", "complevel": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("indexed", [False, True])
def test_random_frames_of_pandas(options, indexed):
    frame = frame_of(np.random.default_rng([len(str(options)), indexed]), 3001)
    if options["format"] == "table":
        frame["label"] = np.where(frame["event"] % 2, "odd", "évén")
    elif "complib" in options:
        frame["when"] = frame["when"].astype("int64") * 10**6  # pandas can't compress times in this format
    options = {**options, "data_columns": ["c1"]} if indexed and "data_columns" in options else options
    (frame.set_index("event") if indexed else frame).to_hdf("in.h5", key="run/df", **options)
    run(COPY, *CPU, source__time_column="when")
    columns = frame.drop(columns=["event", "when"])
    check_copy({name: columns[name].to_numpy() for name in columns}, "df", frame["event"])
    assert np.array_equal(read_h5("out.h5", "events")["time"], np.arange(0, 3001, 2) * 10**9)
    with h5py.File("out.h5") as file:
        assert file["df"].attrs["columns"].split("\n") == list(columns)


def test_what_pandas_stores_in_its_own_ways():
    frame = pd.DataFrame({"x": [1, 2], "name": ["a", None], "kind": pd.Categorical(["u", "v"])})
    with warnings.catch_warnings(), pd.HDFStore("in.h5") as store:
        warnings.simplefilter("ignore")
        store.put("fixed", frame[["x", "name"]])
        store.put("table", frame, format="table")
        store.put("empty", frame[["x"]][:0])
        store.put("series", frame["x"])
        store.put("numbered", pd.DataFrame([[5, 6]]), format="table")
    assert 'write the frame with format="table"' in run(COPY, *CPU, source__dataset="fixed")["stderr"]
    assert "a value is missing" in run(COPY, *CPU, source__dataset="table", status=1)["error"]
    assert (
        "is categorical"
        in run(COPY, *CPU, source__dataset="table/table", output__columns="x; k*", status=None)["stderr"]
    )
    assert run(COPY, *CPU, source__dataset="empty")["events"]["read"] == 0
    run(COPY, *CPU, source__dataset="series")
    check_copy({"x": np.array([1, 2])}, "series")
    run(COPY, *CPU, source__dataset="numbered")
    check_copy({"0": np.array([5]), "1": np.array([6])}, "numbered")


@pytest.mark.parametrize(
    "compression, number", [("gzip 1", 1), ("zstd", 32015), ("lz4", 32004), ("blosc:9", 32001)], ids=str
)
def test_what_the_sink_compresses_reads_back(compression, number):
    random = np.random.default_rng(number)
    counts = random.integers(0, 5, 40_000)
    columns = random_table(random, counts.sum(), NUMBERS[:8] + ["f4", "f8"], [(), (3,)])
    write_h5("in.h5", {"t": (counts, columns), "none": (0 * counts, {"x": np.zeros(0)})})
    run(COPY, "--workers", "cpu=3", "--batch", random.choice([0, 100, 30_000]), output__compression=compression)
    with h5py.File("out.h5") as file:
        for name, values in {**columns, "offsets": offsets_of(counts)}.items():
            making = file["t"][name].id.get_create_plist()
            assert making.get_filter(making.get_nfilters() - 1)[0] == number
            assert np.array_equal(file["t"][name], values), name
    assert Path("out.h5").stat().st_size < Path("in.h5").stat().st_size
    Path("out.h5").rename("in.h5")
    run(COPY, *CPU)
    check_copy(columns, "t", np.repeat(np.arange(len(counts)), counts))
