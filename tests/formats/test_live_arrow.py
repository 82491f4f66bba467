"""Arrow's streams and files as live inputs."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from running import running
from support import CPU

JOB = "[source]\nevent_column =\n[sink output]\ntables = rows\ntype = csv\nfile = -\n"


def stream_of(values):
    table, out = pa.table({"x": values}), pa.BufferOutputStream()
    with pa.ipc.new_stream(out, table.schema) as writer:
        writer.write_table(table)
    return out.getvalue().to_pybytes()


def test_streams_may_follow_each_other_and_a_message_over_the_limit_is_refused():
    keys = {"source__files": "tcp-listen://0", "source__reconnect": True, "source__message_limit": "4 KiB"}
    with running(JOB, *CPU, source__type="arrow", **keys) as job:
        job.send(stream_of([10, 11]) + stream_of([12]))
        job.send(stream_of([13])[:-12])
        job.send(stream_of([14]))
        with job.connect() as connection:
            connection.sendall(stream_of(range(1000))[:600])
            summary = job.finish(1)
    assert summary["stdout"].split()[1:] == [f"0,{event},{10 + event + (event > 2)}" for event in range(4)]
    assert "8000 bytes is over the" in summary["error"] and summary["live"]["source"]["gap_count"] == 3


def test_events_are_numbered_on_through_a_folder_of_parquet_files():
    Path("daq").mkdir()
    for number in range(3):
        pq.write_table(pa.table({"x": [2 * number, 2 * number + 1]}), f"daq/{number}.parquet")
    keys = {"source__files": "follow://daq/*.parquet", "source__settle_seconds": 0, "source__idle_seconds": 0.01}
    with running(JOB, *CPU, **keys) as job:
        assert job.finish()["stdout"].split()[1:] == [f"0,{n},{n}" for n in range(6)]
