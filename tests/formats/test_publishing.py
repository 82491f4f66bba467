"""Tables that are published as Arrow IPC, and series of files, as pyarrow and uproot read them."""

import contextlib
import json
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import uproot
from running import running
from support import CPU, PATIENCE, ROOT, TIMEPIX_JOB, needs_module, read_h5, run

NUMBERS = """
[job]
plugins = synthetic
[source]
type = counting
count = 1000
[sink output]
tables = numbers
layout = rows
file = tcp-listen://0
"""
LIVE = """
[source]
type = csv
files = tcp-listen://0
columns = n: int64
event_column =
[sink output]
tables = rows
layout = rows
file = tcp-listen://0
"""
# This Python has no ZeroMQ, so the system's receives, and hands each message on with its length.
RELAY = """
import sys, zmq
kind, where = sys.argv[1:]
own = zmq.Context().socket(getattr(zmq, kind))
if kind == "SUB":
    own.subscribe(b"")
own.connect(where) if where else own.bind("tcp://127.0.0.1:*")
message = own.last_endpoint
while True:
    sys.stdout.buffer.write(len(message).to_bytes(8, "little") + message)
    sys.stdout.flush()
    message = own.recv()
"""
SINK = 'sink "output"'


def stream_of(connection):
    return pa.ipc.open_stream(connection.makefile("rb"))


def port_of(job):
    return job.wait_for(rf"listening on 127\.0\.0\.1:(\d+) for {SINK}")[1]


@contextlib.contextmanager
def relay(kind, where=""):
    """Gives its address, and then the messages."""
    if subprocess.run(["/usr/bin/python3", "-Ic", "import zmq"], capture_output=True, check=False).returncode:
        pytest.skip("python3-zmq isn't installed")
    with subprocess.Popen(["/usr/bin/python3", "-Ic", RELAY, kind, where], stdout=subprocess.PIPE) as process:
        try:
            yield iter(lambda: process.stdout.read(int.from_bytes(process.stdout.read(8), "little")), b"")
        finally:
            process.kill()


def test_a_receiver_that_listens_gets_the_clusters_and_their_provenance():
    run(TIMEPIX_JOB, *CPU, output__file="expected.h5")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        keys = {"output__file": f"tcp://127.0.0.1:{server.getsockname()[1]}", "output__compression": "zstd"}
        with running(TIMEPIX_JOB, *CPU, **keys) as job, server.accept()[0] as connection:
            batches = list(stream_of(connection).iter_batches_with_custom_metadata())
            job.finish()
    clusters = pa.Table.from_batches(batch for batch, _ in batches)["clusters"].combine_chunks()
    expected = read_h5("expected.h5", "clusters")
    assert clusters.offsets.to_pylist() == expected.pop("offsets").tolist()
    assert all(np.array_equal(clusters.values.field(name), values) for name, values in expected.items())
    first, last = (json.loads(batches[index][1]["vesper.provenance"]) for index in (0, -1))
    assert first == last and [one["hash"] for one in last] == read_h5("expected.h5", "provenance")["hash"].tolist()
    assert b"[sink output]" in batches[-1][1]["vesper.configuration"]


def test_all_awaited_receivers_get_everything():
    keys = {"output__receivers": 2, "source__count": 2_000_000}
    with running(NUMBERS, *CPU, **keys) as job, job.connect(SINK) as one, job.connect(SINK) as other:
        with ThreadPoolExecutor() as threads:
            for table in threads.map(lambda connection: stream_of(connection).read_all(), (one, other)):
                assert np.array_equal(table["n"], np.arange(2_000_000))
        assert job.finish()["sinks"]["output"] == {"events": 2_000_000, "receivers": 2, "dropped": 0}


def test_each_batch_leaves_at_once_receivers_come_and_go_and_a_failure_breaks_the_stream():
    with running(LIVE, *CPU) as job, job.connect() as sender:
        sender.sendall(b"n\n1\n")
        with job.connect(SINK) as first:
            reader = stream_of(first)
            assert reader.read_next_batch()["n"].to_pylist() == [1]
            with job.connect(SINK) as second:
                late = stream_of(second)
                sender.sendall(b"2\n")
                assert reader.read_next_batch()["n"].to_pylist() == late.read_next_batch()["n"].to_pylist() == [2]
                del late
            sender.sendall(b"3\n")
            assert reader.read_next_batch()["n"].to_pylist() == [3]
            sender.sendall(b"no number\n")
            with pytest.raises((pa.ArrowInvalid, OSError)):
                reader.read_all()
        assert "no number" in job.finish(1)["error"]


def test_a_receiver_that_stalls_misses_whole_batches_which_are_counted():
    keys = {"output__on_overload": "drop", "output__receivers": 1, "source__count": 4_000_000, "job__batch": 20_000}
    with running(NUMBERS, *CPU, **keys) as job, job.connect(SINK) as connection:
        dropped = job.finish()["sinks"]["output"]["dropped"]
        found = []
        with contextlib.suppress(pa.ArrowInvalid, OSError):
            found.extend(batch["n"].to_numpy() for batch in stream_of(connection) if batch.num_rows)
    assert dropped % 20_000 == 0 and 0 < dropped <= 4_000_000 - 20_000 * len(found)
    assert all(np.array_equal(batch, batch[0] + np.arange(20_000)) for batch in found)
    assert run(NUMBERS, *CPU, output__on_overload="drop")["sinks"]["output"]["dropped"] == 1000


def test_a_job_that_waits_for_a_receiver_can_be_interrupted():
    with running(LIVE, *CPU) as job, job.connect() as sender:
        sender.sendall(b"n\n1\n")
        job.wait_for("waits for 1 receiver")
        job.process.send_signal(signal.SIGINT)
        assert job.finish()["sinks"]["output"]["dropped"] == 1


def test_a_receiver_that_is_not_there_or_leaves_fails_the_job():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        keys = {"output__file": f"tcp://127.0.0.1:{server.getsockname()[1]}", "source__count": 2**60}
        assert "Connection refused" in run(NUMBERS, *CPU, status=1, **keys)["error"]
        server.listen()
        server.settimeout(PATIENCE)
        with running(NUMBERS, *CPU, **keys) as job:
            with server.accept()[0] as connection:
                connection.recv(1)
            assert "the receiver has closed" in job.finish(1)["error"]
        refused = run(NUMBERS, *CPU, status=2, output__file=keys["output__file"].replace("tcp", "udp"))
    assert "nothing can be sent to udp://" in refused["error"]


@needs_module("zmq")
@pytest.mark.parametrize("scheme", ["push", "pub", "push-listen", "pub-listen"])
def test_each_zeromq_message_is_a_stream_and_none_is_lost(scheme):
    kind, found = "PULL" if "push" in scheme else "SUB", []
    with contextlib.ExitStack() as stack:
        if "listen" in scheme:
            job = stack.enter_context(running(NUMBERS, *CPU, "--batch", 3, output__file=f"zmq+{scheme}://0"))
            messages = stack.enter_context(relay(kind, f"tcp://127.0.0.1:{port_of(job)}"))
            next(messages)
        else:
            messages = stack.enter_context(relay(kind))
            address = next(messages).decode().replace("tcp", f"zmq+{scheme}")
            job = stack.enter_context(running(NUMBERS, *CPU, "--batch", 3, output__file=address))
        while more := pa.ipc.open_stream(next(messages)).read_all()["n"].to_pylist():
            found += more
        assert found == list(range(1000)) and job.finish()["sinks"]["output"]["dropped"] == 0


def test_every_format_can_be_a_series():
    readers = {
        "parquet": lambda path: pa.parquet.read_table(path)["event"].to_pylist(),
        "arrow": lambda path: pa.ipc.open_file(path).read_all()["event"].to_pylist(),
        "arrows": lambda path: pa.ipc.open_stream(path).read_all()["event"].to_pylist(),
        "root": lambda path: uproot.open(path)["Events"].arrays(["event"])["event"].tolist(),
    }
    job = NUMBERS.partition("[sink")[0]
    job += "".join(f"[sink {kind}]\ntables = numbers\nfile = n.{kind}\nnew_file = 400 events\n" for kind in readers)
    run(job, *CPU, "--batch", 300)
    expected = [list(range(first, min(first + 400, 1000))) for first in (0, 400, 800)]
    for kind, read in readers.items():
        assert [read(path) for path in sorted(Path().glob(f"n[-.]*{kind}"))] == expected, kind


def test_the_manuals_receiver_works_as_written(capsys):
    text = re.search(r"^```python\n(.*?)^```$", (ROOT / "docs" / "live-output.md").read_text(), re.M | re.S)[1]
    with running(TIMEPIX_JOB, *CPU, output__file="tcp-listen://0", output__layout="rows") as job:
        exec(text.replace("9000", port_of(job)), {})
        rows = job.finish()["tables"]["clusters"]["rows"]
    assert sum(int(line.split()[0]) for line in capsys.readouterr().out.splitlines()) == rows > 0
