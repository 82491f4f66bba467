"""Inputs whose bytes come while the job runs: TCP, ZeroMQ, followed folders and recordings."""

import shutil
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tpx3
from monitored import needs_monitor
from running import pieces, running, send_in_pieces
from support import (
    CPU,
    DATA,
    PATIENCE,
    ROOT,
    TIMEPIX_JOB,
    build,
    environment,
    needs,
    needs_module,
    read_csv,
    read_h5,
    run,
    vesper,
    write_h5,
)

ROWS = "[source]\ntype = csv\ncolumns = x: int64\n[sink output]\ntables = rows\ntype = csv\nfile = -\n"
LISTEN = {"source__files": "tcp-listen://0"}
AGAIN = {**LISTEN, "source__reconnect": True}
SIMULATED = TIMEPIX_JOB.with_name("simulated.tpx3")
BEAM = DATA / "timepix"


def values(printed):
    return [int(line.rpartition(",")[2]) for line in printed.splitlines()[1:]]


def clusters_of(files):
    run(TIMEPIX_JOB, *CPU, source__files=files, output__file="expected.h5")
    return read_h5("expected.h5", "clusters")


def provenance(path):
    with h5py.File(path) as file:
        group = file["provenance"]
        return list(zip(group["condition"].asstr()[()], group["tag"].asstr()[()], group["first_event"][()]))


@needs("data")
def test_the_beam_file_in_pieces_of_random_size_gives_the_reference():
    with socket.create_server(("127.0.0.1", 0)) as server:
        keys = {"source__files": f"tcp://127.0.0.1:{server.getsockname()[1]}", "timewalk__file": BEAM / "timewalk.csv"}
        server.settimeout(PATIENCE)
        with running(TIMEPIX_JOB, *CPU, output__file="out.h5", **keys) as job:
            with server.accept()[0] as connection:
                send_in_pieces(connection, (BEAM / "neutron-beam.tpx3").read_bytes())
            summary = job.finish()
    tpx3.assert_same(read_h5("out.h5", "clusters"), read_csv(BEAM / "neutron-beam.clusters.csv.gz"))
    assert summary["events"] == {"read": 51, "written": 51, "filtered": 0, "failed": 0, "dropped": 0}
    assert summary["live"]["source"]["bytes"] == (BEAM / "neutron-beam.tpx3").stat().st_size


@needs_monitor
def test_the_example_fills_its_image_and_spectrum():
    outputs = ["-P", "output.file=out.h5", "-P", "histograms.file=filled.h5"]
    command = [sys.executable, ROOT / "examples" / "live" / "camera.py", "--seconds=0.5", "--rate=1e5", *CPU, *outputs]
    subprocess.run(command, check=True, timeout=PATIENCE, env=environment())
    tpx3.simulate("same.tpx3", "--beam", "--rate=5e4", "--seconds=0.5", "--truth", "truth.csv")
    truth = read_csv("truth.csv")
    assert sorted(read_h5("out.h5", "clusters")["x"]) == pytest.approx(sorted(truth["x"]))
    for name in ("image", "spectrum"):
        assert read_h5("filled.h5", name)["count"].sum() == pytest.approx(np.sum(truth["time_ns"] > 25e6), abs=2)


def test_complete_events_leave_while_the_sender_pauses():
    with running(ROWS, *CPU, source__event_column="", **LISTEN) as job:
        with job.connect() as connection:
            connection.sendall(b"x\n11\n2")
            job.wait_for_output("11\n")
            connection.sendall(b"2\n")
            job.wait_for_output("22\n")
        assert values(job.finish()["stdout"]) == [11, 22]


def test_a_sender_that_goes_within_a_record_fails_the_job_and_its_output_is_kept():
    with running(ROWS, *CPU, output__file="out.csv", **LISTEN) as job:
        job.send(b"")
        job.send(b"event,x\n1,10\n2,20\n3,3")
        summary = job.finish(1)
    assert "byte 21: the stream ends in the middle of a record" in summary["error"] and "reconnect" in summary["error"]
    assert values(Path("out.unfinished.csv").read_text()) == [10, 20] and not Path("out.csv").exists()

    for sent in (b"event,x\n4,40\n5,50\n6,6", b"event,x\n7,70\n8,80\n9,9"):
        with running(ROWS, *CPU, output__file="out.csv", **LISTEN) as job:
            job.send(sent)
            assert "is kept as" in job.finish(1)["stderr"]
    kept = [values(Path(f"out.unfinished{number}.csv").read_text()) for number in ("-000001", "-000002", "")]
    assert kept == [[10, 20], [40, 50], [70, 80]]

    with running(TIMEPIX_JOB, *CPU, output__file="out.h5", **LISTEN) as job:
        job.send(SIMULATED.read_bytes()[:-3])
        assert "the middle of a record" in job.finish(1)["error"]
    assert len(read_h5("out.unfinished.h5", "clusters")["x"]) > 0


def test_a_signal_takes_no_events_from_a_joined_file_alone():
    Path("scalers.csv").write_text("event,y\n" + "".join(f"{n},{n}\n" for n in range(1, 100)))
    job = ROWS + "[source scalers]\nfiles = scalers.csv\n[sink kept]\ntables = scalers\nfile = kept.csv\n"
    with running(job, *CPU, source__table="rows", **LISTEN) as job, job.connect() as connection:
        connection.sendall(b"event,x\n1,10\n2,20\n3,30\n4,40\n")
        job.wait_for_output("10\n")
        job.process.send_signal(signal.SIGINT)
        summary = job.finish(130)
    assert [10 * y for y in values(Path("kept.unfinished.csv").read_text())] == values(summary["stdout"])
    assert "are left out" in summary["stderr"]


def test_a_connection_that_breaks_fails_the_job():
    with running(ROWS, *CPU, **LISTEN) as job:
        with job.connect() as connection:
            connection.sendall(b"event,x\n1,10\n2,20\n")
            job.wait_for_output("10\n")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert "the connection broke" in job.finish(1)["error"]


SENDERS = [b"eve", b"", b"event,x\n1,10\n2,20\n2,2", b"event,x\n3,30\n4,4", b"x,event\n50,5\n", b"event,x\n6,60\n"]


def test_gaps_are_in_the_summary_and_the_provenance_and_a_recording_repeats_them():
    keys = {"output__type": "hdf5", "output__file": "out.h5", "source__record": "saved.csv", "source__reconnect": True}
    with running(ROWS, *CPU, **LISTEN, **keys) as job:
        for data in SENDERS:
            job.send(data)
        summaries = [job.interrupt()]
    assert Path("saved.csv").read_bytes() == b"".join(SENDERS)
    assert "a recording replaces nothing" in run(ROWS, *CPU, status=2, **LISTEN, **keys)["error"]
    found = read_h5("out.h5", "rows")["x"].tolist(), provenance("out.h5")
    summaries.append(run(ROWS, *CPU, source__files="replay://saved.csv", **keys))
    assert found == (read_h5("out.h5", "rows")["x"].tolist(), provenance("out.h5"))
    assert found[0] == [10, 30, 50, 60]
    assert [(name, event) for name, _, event in found[1]] == [("gap in source", event) for event in (0, 1, 2, 3)]
    for summary in summaries:
        live = summary["live"]["source"]
        assert [(gap["byte"], gap["cut_bytes"]) for gap in live["gaps"]] == [(3, 3), (24, 3), (40, 3), (53, 0)]
        assert (live["connections"], live["gap_count"], live["cut_bytes"]) == (5, 4, 9)
        assert list(summary["counted"]["events_cut_short"].values()) == [1]


def test_a_stored_recording_still_replays_and_a_damaged_one_is_refused():
    shutil.copytree(ROOT / "tests" / "samples" / "recording", ".", dirs_exist_ok=True)
    summary = run(ROWS, *CPU, source__files="replay://rows.csv")
    assert values(summary["stdout"]) == [10, 40, 50] and summary["events"]["dropped"] == 2
    for log, words in [("end 5\nend 4\n", "rows.csv.log:3"), ("end 31\nend 999\n", "its log tells of 999")]:
        Path("rows.csv.log").write_text("Vesper recording, format 1\n" + log)
        assert words in run(ROWS, *CPU, source__files="replay://rows.csv", status=1)["error"]


def test_a_camera_that_comes_back_loses_only_the_chunks_that_it_cut():
    data = SIMULATED.read_bytes()
    starts = [at for at in range(0, len(data), 8) if data[at : at + 4] == b"TPX3"]
    first, second = starts[len(starts) // 2 : len(starts) // 2 + 2]
    Path("a.tpx3").write_bytes(data[:first])
    Path("b.tpx3").write_bytes(data[second:])
    with running(TIMEPIX_JOB, *CPU, output__file="out.h5", **AGAIN) as job:
        for sent in (data[: first + 21], b"TPX", data[second:], data):
            job.send(sent)
        live = job.interrupt()["live"]["source"]
    tpx3.assert_same(read_h5("out.h5", "clusters"), clusters_of(f"a.tpx3; b.tpx3; {SIMULATED}"))
    assert [gap["cut_bytes"] for gap in live["gaps"]] == [21, 3, 0]


def test_a_source_that_knows_nothing_of_senders_goes_on_after_a_cut():
    build(f"cc -shared -fPIC {ROOT}/examples/source/deltas.c -o deltas.so $(pkg-config --cflags --libs vesper)")
    job = (
        "[job]\nplugins = ./deltas.so\n[source]\ntype = deltas\n[sink output]\ntables = samples\ntype = csv\nfile = -\n"
    )
    with running(job, *CPU, **AGAIN) as job:
        for data in (b"DLT1\1\2\5\1\1\3\1", b"DL", b"DLT1\7\1\11"):
            job.send(data)
        summary = job.interrupt()
    assert values(summary["stdout"]) == [5, 6, 9]
    assert "cut short after event 1" in summary["live"]["source"]["gaps"][0]["reason"]


IN_PLACE = """
#include <vesper.h>
VSP_TABLE(byte, (uint8_t, x));
static void *open_bytes(vsp_source *source, vsp_stream *stream, vsp_error **error) { return stream; }
static vsp_read_result read_bytes(vsp_source *source, void *stream, vsp_error **error)
{
    uint8_t count;
    void *x;
    if (vsp_stream_read(stream, &count, 1, error) < 1 || !vsp_source_begin_event(source, (vsp_event_id){0}))
        return VSP_READ_END;
    return vsp_table_append(vsp_source_table(source, 0), count, &x, error) &&
           vsp_stream_read(stream, x, count, error) == count ? VSP_READ_MORE : VSP_READ_FAILED;
}
static const vsp_item items[] = VSP_ITEMS(EMIT(byte, rows));
static const vsp_source_type in_place = {sizeof in_place, "in_place", items, .open = open_bytes, .read = read_bytes};
VSP_REGISTER(VSP_KIND_SOURCE, in_place);
"""


def test_an_event_that_was_begun_is_taken_back_when_its_sender_goes():
    Path("own.c").write_text(IN_PLACE)
    build("cc -shared -fPIC own.c -o own.so $(pkg-config --cflags --libs vesper)")
    text = "[job]\nplugins = ./own.so\n[source]\ntype = in_place\n[sink output]\ntables = rows\ntype = csv\nfile = -\n"
    with running(text, *CPU, **AGAIN) as job:
        for data in (b"\2\1\2\3\77", b"\5\77", b"\1\3"):
            job.send(data)
        summary = job.interrupt()
    assert values(summary["stdout"]) == [1, 2, 3] and summary["events"]["read"] == summary["events"]["written"] == 2
    assert list(summary["counted"]["events_cut_short"].values()) == [2]


def test_a_job_that_waits_for_its_first_sender_can_be_ended():
    with running(TIMEPIX_JOB, *CPU, output__file="out.h5", **LISTEN) as job:
        job.wait_for("listening on")
        assert job.interrupt()["events"]["read"] == 0 and Path("out.h5").exists()
    assert "without any data" in run(ROWS, *CPU, status=1, source__idle_seconds=0.01, **LISTEN)["error"]


def test_a_job_connects_once_its_sender_listens():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(PATIENCE)
        keys = {"source__files": f"tcp://:{server.getsockname()[1]}"}
        assert "Connection refused" in run(ROWS, *CPU, status=1, **keys)["error"]
        with running(ROWS, *CPU, "--events", 2, source__reconnect=True, **keys) as job:
            job.wait_for("waits for the sender")
            server.listen()
            for number in (1, 2):
                with server.accept()[0] as connection:
                    connection.sendall(b"event,x\n%d,%d\n" % (number, number))
            assert values(job.finish()["stdout"]) == [1, 2]


def test_a_stalled_job_drops_whole_events_and_its_replay_drops_the_same():
    keys = {"source__on_overload": "drop", "source__buffer": "64 KiB", "source__record": "saved.csv"}
    sent = 0
    with running(ROWS, *CPU, "--batch", 100, stdout=subprocess.PIPE, job__in_flight=2, **LISTEN, **keys) as job:
        with job.connect() as connection:
            connection.sendall(b"event,x\n")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 14)
            while "drops events" not in job.said():
                connection.sendall(b"".join(b"%d,%d\n" % (n, n) * 3 for n in range(sent, sent + 2000)))
                sent += 2000
        printed = job.process.stdout.read().decode()
        events = job.finish()["events"]
    assert events["dropped"] > 0 and events["written"] + events["dropped"] == events["read"] == sent
    assert values(printed) == np.repeat(sorted(set(values(printed))), 3).tolist()
    assert len(values(printed)) == 3 * events["written"]
    again = run(ROWS, *CPU, source__files="replay://saved.csv", **keys)
    assert (again["stdout"], again["events"]) == (printed, events)


def test_a_stalled_job_holds_its_sender_back_and_loses_nothing():
    sent = 0
    padding = b"y" * 2000
    with running(
        ROWS,
        *CPU,
        "--batch",
        10,
        stdout=subprocess.PIPE,
        source__columns="x: int64; pad: text",
        job__in_flight=2,
        **LISTEN,
    ) as job:
        with job.connect() as connection:
            connection.sendall(b"event,pad,x\n")
            connection.setblocking(False)
            rest = b""
            with pytest.raises(BlockingIOError):
                while sent < 100_000:
                    if not rest:
                        rest, sent = b"%d,%s,%d\n" % (sent, padding, sent), sent + 1
                    rest = rest[connection.send(rest) :]
            connection.setblocking(True)
            reader = subprocess.Popen(
                ["cut", "-d,", "-f4"], stdin=job.process.stdout, stdout=subprocess.PIPE, text=True
            )
            connection.sendall(rest)
        assert values(reader.communicate(timeout=PATIENCE)[0]) == list(range(sent))
        assert job.finish()["events"]["dropped"] == 0


def test_a_folder_is_followed_as_its_files_grow():
    folder = Path("daq")
    folder.mkdir()
    (folder / "run9.csv").write_text("event,x\n1,1\n")
    (folder / "run10.csv").write_text("event,x\n2,2")
    (folder / "run11.unfinished.csv").write_text("no")
    keys = {"source__files": "follow://daq/*.csv", "source__settle_seconds": 0}
    with open(folder / "run12.csv", "w", buffering=1) as growing, running(ROWS, *CPU, **keys) as job:
        job.wait_for_output(",1\n")
        growing.write("event,x\n3,3\n4,4\n")
        job.wait_for_output(",3\n")
        (folder / "next").write_text("event,x\n6,6\n7,7\n")
        (folder / "next").rename(folder / "run13.csv")
        growing.write("5,5\n")
        growing.close()
        job.wait_for_output(",6\n")
        summary = job.interrupt()
    assert values(summary["stdout"]) == [1, 2, 3, 4, 5, 6, 7] and summary["live"]["source"]["gap_count"] == 0


def test_files_with_an_index_are_followed_whole_and_one_that_changes_fails_the_job():
    Path("daq").mkdir()
    text = (
        "[source]\nfiles = follow://daq/*.h5\nsettle_seconds = 0\n[sink output]\ntables = rows\ntype = csv\nfile = -\n"
    )
    with running(text, *CPU) as job:
        for number in (1, 2):
            write_h5("next", {"rows": ([1], {"x": [11 * number]})}, run=number)
            Path("next").rename(f"daq/{number}.h5")
            job.wait_for_output(f",{11 * number}\n")
        with open("daq/1.h5", "ab") as file:
            file.write(b"more")
        assert "daq/1.h5 has changed since" in job.finish(1)["error"]


def test_a_file_that_goes_before_its_turn_fails_the_job():
    Path("daq").mkdir()
    for number in (1, 2):
        Path(f"daq/{number}.csv").write_text(f"x\n{number}\n")
    keys = {"source__files": "follow://daq", "source__settle_seconds": 1e6, "source__event_column": ""}
    with running(ROWS, *CPU, **keys) as job:
        job.wait_for_output(",1\n")
        Path("daq/2.csv").unlink()
        assert "2.csv in daq has gone before" in job.finish(1)["error"]


def test_a_join_that_fails_keeps_what_it_has_written():
    Path("other.csv").write_text("event,y\n1,1\n9,9\n")
    text = ROWS + "[source other]\nfiles = other.csv\n"
    with running(text, *CPU, output__file="out.csv", **LISTEN) as job:
        with job.connect() as connection:
            connection.sendall(b"event,x\n1,10\n2,20\n3,3")
            job.wait_until(lambda: any("10" in path.read_text() for path in Path().glob("out.*.csv")), "a row")
        assert "the output so far is kept in" in job.finish(1)["stderr"]
    assert values(Path("out.unfinished.csv").read_text())[0] == 10


def test_a_cameras_folder_gives_what_its_files_do():
    data = SIMULATED.read_bytes()
    middle = data.index(b"TPX3", len(data) // 2)
    Path("daq").mkdir()
    keys = {"source__files": "follow://daq", "source__settle_seconds": 0, "output__file": "out.h5"}
    Path("daq/0.tpx3").write_bytes(data[:middle])
    Path("daq/1.tpx3").write_bytes(data[middle:])
    run(TIMEPIX_JOB, *CPU, source__idle_seconds=0.01, **keys)
    tpx3.assert_same(read_h5("out.h5", "clusters"), clusters_of(SIMULATED))


@pytest.fixture
def zmq():
    return pytest.importorskip("zmq")


def bound(zmq, context, kind):
    sender = context.socket(kind)
    sender.sndtimeo = sender.rcvtimeo = sender.linger = 1000 * PATIENCE
    sender.bind("tcp://127.0.0.1:*")
    return sender, sender.last_endpoint.decode().removeprefix("tcp://")


@needs_module("zmq")
def test_zeromq_messages_are_one_stream_until_the_sender_closes(zmq):
    with zmq.Context() as context:
        sender, address = bound(zmq, context, zmq.PUSH)
        with sender, running(TIMEPIX_JOB, *CPU, source__files=f"zmq+pull://{address}", output__file="out.h5") as job:
            for piece in pieces(SIMULATED.read_bytes()):
                sender.send_multipart([piece[:3], b"", piece[3:]])
            sender.close()
            job.finish()
    tpx3.assert_same(read_h5("out.h5", "clusters"), clusters_of(SIMULATED))


@needs_module("zmq")
def test_zeromq_subscribes_to_a_topic_and_refuses_a_message_over_the_limit(zmq):
    with zmq.Context() as context:
        sender, address = bound(zmq, context, zmq.XPUB)
        keys = {"source__files": f"zmq+sub://{address}", "source__topic": "hits", "source__message_limit": "1 KiB"}
        with sender, running(ROWS, *CPU, source__reconnect=True, **keys) as job:
            assert sender.recv() == b"\1hits"
            for message in ([b"hits", b"event,x\n1,1"], [b"other", b"0"], [b"hits", b"1\n2,22\n"]):
                sender.send_multipart(message)
            job.wait_for_output(",11\n")
            sender.send_multipart([b"hits", bytes(1025)])
            assert "over the 1 KiB that source.message_limit allows" in job.finish(1)["error"].replace("1.0", "1")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-P", "source.files=tcp://localhost"], "has no HOST:PORT"),
        (["-P", "source.files=udp://0"], "A live input starts with tcp://"),
        (["-P", f"source.files=tcp-listen://0; {SIMULATED}"], "before or after other files"),
        (["-P", "source.files=follow://nowhere/*.tpx3"], "no folder nowhere to follow"),
        (["-P", "source.files=follow://*.h5"], "this job's output"),
        (["-P", "source.files=tcp-listen://0", "-P", "source.on_overload=skip"], "hold or drop"),
        (["-P", "source.files=tcp-listen://0", "--shard", "1/2"], "can be read only once"),
        (["-P", "source.files=tcp-listen://0", "--resume"], "can be read only once"),
    ],
)
def test_what_a_live_input_cant_do_is_refused_before_it_listens(arguments, words):
    said = vesper("run", TIMEPIX_JOB, *CPU, "-P", "output.file=out.h5", *arguments, status=2).stderr
    assert words in said and "listening" not in said


def test_calibration_passes_are_refused():
    keys = {"learned__file": "learned.csv", "output__file": "out.h5", **LISTEN}
    assert "can be read only once" in run(TIMEPIX_JOB.with_name("offsets.ini"), *CPU, status=2, **keys)["error"]
