"""The Parquet and Arrow files that releases have stored still open and resume."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support import CPU, read_csv, read_h5, run
from support import vesper as command
from test_parquet import read_arrow
from test_samples import HITS, JOB, SAMPLES, SHIFTED, recorded_plugin, take  # noqa: F401


@pytest.mark.parametrize("name", ["output.parquet", "output.arrow"])
def test_an_output_and_a_checkpoint(name, recorded_plugin):  # noqa: F811
    Path("dump.csv").write_text(command("dump", SAMPLES / "arrow" / name, "shifted").stdout)
    found = read_csv("dump.csv")
    assert found["event"].tolist() == HITS["event"].tolist() and found["energy"].tolist() == SHIFTED.tolist()

    take(recorded_plugin)
    for path in (SAMPLES / "arrow" / "stopped").glob(f"*{Path(name).suffix}*"):
        shutil.copyfile(path, path.name)
    assert 0 < run(JOB, *CPU, "--resume", output__file=name)["checkpoints"]["resumed_at"] < 20
    assert read_arrow(name)["shifted"].combine_chunks().flatten().field("energy").to_pylist() == SHIFTED.tolist()
    if name.endswith("parquet"):
        records = json.loads(pq.read_metadata(name).metadata[b"vesper.provenance"])
        assert [one["first_event"] for one in records] == read_h5(SAMPLES / "output.h5", "provenance")[
            "first_event"
        ].tolist()
