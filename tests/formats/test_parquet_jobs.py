"""Jobs that read and write Parquet and Arrow IPC, killed, stopped or divided, against the same jobs in one piece."""

import json
import signal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CPU, needs, read_h5, run
from support import vesper as command
from test_parquet import read_arrow
from test_ranks import ONE, on_ranks
from test_resume import OFTEN, held_job, interrupt, kill
from whole_jobs import EVENTS, JOB, clear, prepare

SINKS = """
[condition offset]
intervals = offsets.csv
[factory shift]
[factory mishap]
[factory sums]
type = add_up
per = run
[sink all]
tables = hits; shifted
file = out/all.parquet
require = mishap
[sink flat]
tables = shifted
file = out/flat.parquet
layout = rows
compression = snappy
[sink file]
tables = hits; shifted
file = out/file.arrow
compression = lz4
[sink stream]
tables = shifted
file = out/stream.arrows
[sink totals]
tables = sums
file = out/totals.parquet
"""


def provenance(path):
    if path.suffix == ".parquet":
        return json.loads(pq.read_metadata(path).metadata[b"vesper.provenance"])
    if path.suffix == ".arrows":
        *_, last = pa.ipc.open_stream(path.read_bytes()).iter_batches_with_custom_metadata()
    else:
        file = pa.ipc.open_file(path)
        last = file.get_batch_with_custom_metadata(file.num_record_batches - 1)
    return json.loads(last.custom_metadata[b"vesper.provenance"])


def outputs(folder="out"):
    return {path.name: (read_arrow(path), provenance(path)) for path in Path(folder).iterdir()}


@pytest.fixture
def expected():
    """The input is Parquet too, in twelve row groups."""
    prepare(SINKS, hits=3)
    Path("copy.ini").write_text("[source]\nfiles = in.h5\n[sink output]\ntables = hits\nfile = whole.parquet\n")
    run(Path("copy.ini"), *CPU)
    pq.write_table(pq.read_table("whole.parquet"), "in.parquet", EVENTS // 12)
    JOB.write_text(JOB.read_text().replace("in.h5", "in.parquet"))
    run(JOB, *CPU)
    found = outputs()
    clear()
    assert found["all.parquet"][0]["shifted"].combine_chunks().value_lengths().to_pylist() == [
        int(count) for count in pa.array(read_h5("in.h5", "hits")["offsets"]).to_pandas().diff()[1:]
    ]
    assert [one["first_event"] for one in found["all.parquet"][1]] == list(range(0, EVENTS, EVENTS // 6))
    return found


def test_a_killed_job_resumes(expected):
    kill(at="rename all.parquet.checkpoint", count=3)
    kill("--resume", at="rename file.unfinished.arrow;", count=1)
    assert run(JOB, *OFTEN, "--resume")["checkpoints"]["resumed_at"] > 0
    assert outputs() == expected


def test_a_signal_leaves_files_that_can_be_read_and_resumed(expected):
    with held_job() as job:
        interrupt(job, signal.SIGTERM)
        Path("held").unlink()
        assert job.wait() == 128 + signal.SIGTERM
    for name in ("all.parquet", "file.arrow", "stream.arrows"):
        found = read_arrow(Path("out", name.replace(".", ".unfinished.")))
        assert 0 < found.num_rows < EVENTS and found == expected[name][0].slice(0, found.num_rows)
    assert run(JOB, *OFTEN, "--resume")["checkpoints"]["resumed_at"] == found.num_rows
    assert outputs() == expected


def test_shards_keep_their_format_and_merge(expected):
    read = [run(JOB, *CPU, "--shard", f"{index}/3")["events"]["read"] for index in (1, 2, 3)]
    assert all(abs(count - EVENTS // 3) <= EVENTS // 12 for count in read)
    Path("merged").mkdir()
    for name in expected:
        stem, ending = name.split(".")
        pattern = f"{name}.shard-*.h5" if ending == "arrows" else f"{stem}.shard-*-of-3.{ending}"
        command("merge", *sorted(Path("out").glob(pattern), reverse=True), "-o", f"merged/{name}")
    assert outputs("merged") == expected
    assert pq.read_metadata("merged/flat.parquet").row_group(0).column(0).compression == "SNAPPY"
    assert "is no shard" in command("merge", "in.parquet", "-o", "merged.parquet", status=2).stderr


@needs("mpi")
def test_ranks_write_what_one_process_does(expected):
    on_ranks(2, *ONE)
    assert outputs() == expected


def test_skipping_and_conditions_from_such_files(expected):
    for number, write in [(3, pq.write_table), (5, pa.feather.write_feather)]:
        name = f"offset{number}.{'parquet' if number == 3 else 'feather'}"
        write(pa.table({"unused": [[1]], "offset": [number / 4]}), name)
        Path("offsets.csv").write_text(Path("offsets.csv").read_text().replace(f"offset{number}.csv", name))
    run(JOB, *CPU, "--skip", 250, "--events", 500)
    assert read_arrow("out/all.parquet") == expected["all.parquet"][0].slice(250, 500)
