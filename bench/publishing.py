"""How long a slice takes from its last byte at the sender to its clusters at a receiver, over loopback TCP."""

import importlib.util
import multiprocessing
import socket
import subprocess
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from measure import TWO_CORES, Row, output_of, require
from timepix import JOB

SLICE_NS, LATE_NS, TICK_NS = 2e6, 1e6, 1.5625
PARTICLES_A_SECOND, SECONDS = 1e6, 2
PATIENCE = 120


class Recording:
    """A simulated beam: where each chunk ends, when the camera would send it, and which is each slice's last."""

    def __init__(self, path: Path) -> None:
        output_of(["vesper-timepix-simulate", path, "--rate", PARTICLES_A_SECOND, "--seconds", SECONDS])
        self.data = path.read_bytes()
        words = np.frombuffer(self.data, "<u8")
        is_hit, ends = words >> 60 == 0xB, [0]
        while ends[-1] < len(words):
            is_hit[ends[-1]] = False
            ends.append(ends[-1] + 1 + int(words[ends[-1]] >> 48) // 8)
        self.ends = 8 * np.array(ends[1:])
        hits = words[is_hit]
        ns = TICK_NS * (((hits & 0xFFFF) << 14 | hits >> 30 & 0x3FFF) << 4)
        chunks = np.searchsorted(ends[1:], np.flatnonzero(is_hit), "right")
        latest = np.zeros(len(self.ends))
        np.maximum.at(latest, chunks, ns)
        self.due = np.maximum.accumulate(latest) / 1e9
        self.last_chunk = np.zeros(int(ns.max() // SLICE_NS) + 1, int)
        np.maximum.at(self.last_chunk, (ns // SLICE_NS).astype(int), chunks)
        self.hits = len(hits)


def send(beam: Recording, server: socket.socket, speed: float, control: Connection) -> None:
    """At that many times the camera's pace. It tells when each chunk was handed to the system."""
    sent, data, due = np.zeros(len(beam.ends)), memoryview(beam.data), beam.due / speed
    with server.accept()[0] as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The job reads the first chunk before it starts, and the clock runs once it has connected to its receiver.
        connection.sendall(data[: beam.ends[0]])
        control.recv()
        start, done = time.monotonic(), 1
        while done < len(due):
            time.sleep(max(start + due[done] - time.monotonic(), 2e-4))
            now = time.monotonic()
            end = max(int(np.searchsorted(due, now - start, "right")), done + 1)
            connection.sendall(data[beam.ends[done - 1] : beam.ends[end - 1]])
            sent[done:end], done = now, end
        sent[0] = start
    control.send(sent)


def stream(beam: Recording, speed: float) -> tuple[Any, Any, Any]:
    """Returns when each chunk was sent, and each slice's number with the time at which pyarrow had its clusters."""
    import pyarrow.ipc

    with socket.create_server(("127.0.0.1", 0)) as camera, socket.create_server(("127.0.0.1", 0)) as receiver:
        camera.settimeout(PATIENCE)
        receiver.settimeout(PATIENCE)
        control, theirs = multiprocessing.Pipe()
        sender = multiprocessing.get_context("fork").Process(target=send, args=(beam, camera, speed, theirs))
        sender.start()
        keys = [f"source.files=tcp://127.0.0.1:{camera.getsockname()[1]}", "source.triggers=false"]
        keys += [f"source.slice_ns={SLICE_NS}", f"source.late_ns={LATE_NS}"]
        keys += [f"output.file=tcp://127.0.0.1:{receiver.getsockname()[1]}"]
        command = ["vesper", "run", JOB, "--quiet", *TWO_CORES, *(f"--param={key}" for key in keys)]
        with subprocess.Popen([str(part) for part in command]) as job, receiver.accept()[0] as connection:
            reader = pyarrow.ipc.open_stream(connection.makefile("rb"))
            control.send(None)
            arrivals = [(time.monotonic(), batch["event_time"].to_numpy().copy()) for batch in reader]
            sent = control.recv()
        sender.join()
    require(job.returncode == 0, "the job that publishes has failed")
    slices = np.rint(np.concatenate([times for _, times in arrivals]) / SLICE_NS).astype(int)
    return sent, slices, np.repeat([at for at, _ in arrivals], [len(times) for _, times in arrivals])


def full_speed(beam: Recording) -> float:
    sent, _, received = stream(beam, np.inf)
    return float(SECONDS / (received[-1] - sent[0]))


def delays_ms(beam: Recording, speed: float) -> tuple[Any, Any]:
    """Each slice's, beyond the wait for the camera's time to be `late_ns` past it; and each chunk's at the sender."""
    sent, slices, received = stream(beam, speed)
    waited = received - sent[beam.last_chunk[slices]]
    return 1e3 * (waited - LATE_NS / 1e9 / speed), 1e3 * (sent - sent[0] - beam.due / speed)


def measure(folder: Path, rounds: int, _device: str) -> Iterator[Row]:
    name = "From a slice's last byte to its clusters in pyarrow: 99th percentile"
    if not importlib.util.find_spec("pyarrow"):
        yield Row(name, [], "", note="skipped: there is no pyarrow. See ./quickstart extras")
        return
    beam = Recording(folder / "beam.tpx3")
    speed = max(full_speed(beam) for _ in range(3)) / 10
    delays, stalls = zip(*(delays_ms(beam, speed) for _ in range(rounds)))
    note = (
        f"{len(delays[0])} slices at {speed * beam.hits / SECONDS / 1e6:.1f} million hits a second, a tenth of full "
        f"load; beyond the {LATE_NS / 1e6 / speed:.1f} ms of lateness that the job allows"
    )
    yield Row(name, [float(np.percentile(one, 99)) for one in delays], "ms", 5, True, note)
    yield Row("The same: median", [float(np.median(one)) for one in delays], "ms")
    own = [float(np.percentile(one, 99)) for one in stalls]
    yield Row("How late the sender itself is: 99th percentile", own, "ms", note="this shows the machine's own stalls")
