"""Streams a simulated camera to examples/live/ for that many seconds, and kills and restarts the sender 100 times.
`make soak-live` calls it."""

import json
import multiprocessing
import random
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from measure import ROOT, output_of, require
from tracing import resident_mib

RESTARTS = 100
PARTICLES_A_SECOND = 5000
LARGEST_PIECE = 20_000


def send(port: int, data: bytes, bytes_a_second: float, sent: "Synchronized[int]") -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        while piece := data[sent.value : sent.value + random.randint(1, LARGEST_PIECE)]:
            connection.sendall(piece)
            sent.value += len(piece)
            time.sleep(len(piece) / bytes_a_second)
        signal.pause()


def run_sender(port: int, data: bytes, bytes_a_second: float, seconds: float) -> int:
    """Returns how much it is known to have sent. It may have been killed before it could tell of one more piece."""
    context = multiprocessing.get_context("fork")
    sent = context.Value("q", 0, lock=False)
    sender = context.Process(target=send, args=(port, data, bytes_a_second, sent), daemon=True)
    sender.start()
    time.sleep(seconds)
    while not sent.value and sender.is_alive():
        time.sleep(0.01)
    sender.kill()
    sender.join()
    return int(sent.value)


def whole_chunks(data: bytes) -> tuple[int, int]:
    """The hits of the chunks that are whole, and the bytes after those."""
    at = hits = 0
    while at + 8 <= len(data) and (end := at + 8 + struct.unpack_from("<H", data, at + 6)[0]) <= len(data):
        hits += sum(top >> 4 == 0xB for top in data[at + 15 : end : 8])
        at = end
    return hits, len(data) - at


def check_counts(summary_file: Path, data: bytes, sent: list[int]) -> None:
    summary = json.loads(summary_file.read_text())
    live, events = summary["live"]["source"], summary["events"]
    ends = [gap["byte"] for gap in live["gaps"] if gap["until"]] + [live["bytes"]]
    received = [end - start for start, end in zip([0, *ends], ends)]
    require(len(received) == len(sent), f"there were {len(sent)} senders, and the job tells of {len(received)}")
    require(all(0 <= got - told <= LARGEST_PIECE for got, told in zip(received, sent)), "bytes were lost")
    hits, cut = map(sum, zip(*(whole_chunks(data[:size]) for size in received)))
    require(summary["tables"]["words"]["rows"] == hits, f"{hits} hits were sent, and not as many were processed")
    require(live["cut_bytes"] == cut, f"{cut} bytes were of chunks that were cut short, not {live['cut_bytes']}")
    require(events["read"] == events["written"], f"not all events were written: {events}")
    print(f"All {hits:,} hits of {events['read']:,} events were processed, and {cut:,} bytes of cut chunks counted.")


def main(seconds: float, folder: Path) -> None:
    life = seconds / (RESTARTS + 1)
    simulated, log, summary = folder / "run.tpx3", folder / "log", folder / "summary.json"
    output_of(["vesper-timepix-simulate", "--rate", PARTICLES_A_SECOND, "--seconds", 2 * life, simulated])
    data = simulated.read_bytes()
    keys = ["source.files=tcp-listen://0", "source.reconnect=true", "output.type=csv", "output.file=/dev/null"]
    command = ["vesper", "run", str(ROOT / "examples" / "live" / "job.ini"), "--workers=cpu=2", f"--summary={summary}"]
    keys.append(f"histograms.file={folder / 'histograms.h5'}")
    memory: list[float] = []
    sent: list[int] = []
    with log.open("w") as said, subprocess.Popen([*command, *(f"--param={key}" for key in keys)], stderr=said) as job:
        try:
            while not (port := re.search(r"listening on \S+:(\d+) for source", log.read_text())) and job.poll() is None:
                time.sleep(0.1)
            while port and job.poll() is None and len(sent) <= RESTARTS:
                sent.append(run_sender(int(port[1]), data, len(data) / 2 / life, life * random.uniform(0.5, 1.5)))
                memory.append(resident_mib(job.pid))
            time.sleep(1)
        finally:
            job.send_signal(signal.SIGTERM)
    require(job.returncode == 0, f"the job has failed:\n{log.read_text()}")
    check_counts(summary, data, sent)
    early, peak = max(memory[: len(memory) // 4]), max(memory)
    print(f"Memory was at most {early:.1f} MiB in the first quarter, and {peak:.1f} MiB in all.")
    require(peak <= 1.1 * early, "memory has grown by over a tenth")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="vesper-soak-") as name:
        main(float(sys.argv[1]), Path(name))
