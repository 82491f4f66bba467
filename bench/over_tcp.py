"""The Timepix job on a stream that comes over loopback TCP, against the same from a file."""

import socket
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from measure import TWO_CORES, Row, alternate, folder_on_tmpfs
from timepix import COPIES, Beam, with_key

CORES = 2


def seconds_over_tcp(beam: Beam, senders: list[float]) -> float:
    """Also adds the sender's processor time to the list."""

    def send() -> None:
        with server.accept()[0] as connection, beam.file.open("rb") as file:
            connection.sendfile(file)
        senders.append(time.thread_time())

    with socket.create_server(("127.0.0.1", 0)) as server:
        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        seconds = beam.time([*with_key(beam.job, "source.files", f"tcp://{server.getsockname()[1]}"), *TWO_CORES])
        sender.join()
    return seconds


def measure(folder: Path, rounds: int, _device: str, copies: int = COPIES) -> Iterator[Row]:
    with folder_on_tmpfs() as tmpfs:
        beam = Beam(folder, copies, tmpfs)
        senders: list[float] = []
        files, streams = alternate(
            2 * rounds + 1, lambda: beam.run(*TWO_CORES), lambda: seconds_over_tcp(beam, senders)
        )
    # The sender takes its time from the job's cores.
    ratios = [file / (stream - sender / CORES) for file, stream, sender in zip(files, streams, senders)]
    note = "{:.2f} s, in which the sender had a core for {:.2f} s, against {:.2f} s; ".format(
        *map(statistics.median, (streams, senders, files))
    )
    yield Row("Timepix over loopback TCP, against the same from a file", ratios, "x", 0.85, note=note + beam.note)
