"""What the monitor costs the Timepix job, with a full image and a spectrum, while a client polls it."""

import re
import select
import socket
import statistics
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import h5py
from measure import TWO_CORES, Row, alternate, folder_on_tmpfs, require
from timepix import COPIES, JOB, Beam

HISTOGRAMS = """
[factory image]
type = histogram2d
x = clusters.x
x_bins = 256
x_low = -0.5
x_high = 255.5
y = clusters.y
y_bins = 256
y_low = -0.5
y_high = 255.5
[factory spectrum]
type = histogram
x = clusters.tot
bins = 250
low = 0
high = 500
[sink histograms]
tables = image; spectrum
file = histograms.h5
"""
GRIDS = [f"/histograms/{name}.json?span={span}" for name in ("image", "spectrum") for span in ("current", "recent")]
POLL_SECONDS = 0.1


def poll(port: int) -> int:
    """Takes the summary and one of the four plots each time, until the job ends. Returns how often that was.

    It shares the job's cores, so it does without http.client, which takes longer to read an answer than the monitor
    does to make one.
    """
    polls = 0
    with socket.create_connection(("127.0.0.1", port), 60) as connection, connection.makefile("rb") as answers:

        def get(path: str) -> bytes:
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            size = 0
            while header := answers.readline().strip():
                size = int(header.split()[1]) if header.startswith(b"Content-Length:") else size
            return answers.read(size)

        with suppress(ConnectionError):
            # It wakes at once when the job ends and closes the connection.
            while not select.select([connection], [], [], POLL_SECONDS - time.monotonic() % POLL_SECONDS)[0]:
                polls += b'"running"' in get("/summary.json")
                get(GRIDS[polls % len(GRIDS)])
    return polls


def overhead(folder: Path, out_folder: Path, rounds: int, copies: int = 2 * COPIES) -> Row:
    beam, job = Beam(folder, copies, out_folder), out_folder / "job.ini"
    job.write_text(re.sub(r"file = (\w+\.csv)", rf"file = {JOB.parent}/\1", JOB.read_text()) + HISTOGRAMS)
    command = [str(job if part == JOB else part) for part in (*beam.job, *TWO_CORES)]
    entries, polls = set(), []

    def timed(is_watched: bool) -> float:
        beam.out.unlink(missing_ok=True)
        start = time.perf_counter()
        with subprocess.Popen(command + ["--monitor=0"] * is_watched, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr
            if is_watched:
                polls.append(poll(int(process.stderr.readline().strip("/\n").rpartition(":")[2])))
            said = process.stderr.read()
        seconds = time.perf_counter() - start
        require(not process.returncode, said)
        with h5py.File(out_folder / "histograms.h5") as file:
            entries.add(file["image/count"][()].tobytes())
        return seconds

    timed(False)
    # The difference is far smaller than the noise, so it takes many rounds, and each side goes first in turn.
    plain, watched, watched_too, plain_too = alternate(
        2 * rounds, *(partial(timed, is_watched) for is_watched in (False, True, True, False))
    )
    require(len(entries) == 1 and min(polls) > 0, "the images differ, or the monitor hasn't answered")
    costs = [100 * ((b + c) / (a + d) - 1) for a, b, c, d in zip(plain, watched, watched_too, plain_too)]
    note = f"{statistics.median(watched + watched_too):.3f} s against {statistics.median(plain + plain_too):.3f} s"
    name = "The monitor, polled ten times a second, costs the Timepix job"
    return Row(name, costs, "%", 2, True, f"{note}; {statistics.median(polls):.0f} polls on {beam.note}")


def measure(folder: Path, rounds: int, _device: str) -> list[Row]:
    with folder_on_tmpfs() as out_folder:
        return [overhead(folder, out_folder, rounds)]
