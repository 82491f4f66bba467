"""Runs job.ini with its monitor, and plays a camera that sends to it over TCP. Other options go to `vesper run`."""

import argparse
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

JOB = Path(__file__).with_name("job.ini")


def send(server: socket.socket, data: IO[bytes], bytes_a_second: float) -> None:
    """In pieces of random size, which have nothing to do with the data's records."""
    with suppress(ConnectionError), server.accept()[0] as connection:
        due = time.monotonic()
        while piece := data.read(random.randint(1, 20_000)):
            connection.sendall(piece)
            due += len(piece) / bytes_a_second
            time.sleep(max(0, due - time.monotonic()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--file", type=argparse.FileType("rb"), help="a .tpx3 file to send in place of a simulated run")
    parser.add_argument("--seconds", type=float, default=120, help="the length of the simulated run (120)")
    parser.add_argument("--rate", type=float, default=200, help="kB a second to send (200)")
    parser.add_argument("--monitor", default="0", metavar="[HOST:]PORT", help="where to serve the page (a free port)")
    given, others = parser.parse_known_args()
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(JOB.parent / ".." / ".." / "_prefix" / "bin")])
    if not shutil.which("vesper"):
        parser.error("`vesper` isn't on the PATH. In a checkout, run ./quickstart build first.")

    simulate = ["vesper-timepix-simulate", "--beam", "--rate=5e4", f"--seconds={given.seconds}", "-"]
    data = given.file or subprocess.Popen(simulate, stdout=subprocess.PIPE, start_new_session=True).stdout
    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=send, args=(server, data, 1000 * given.rate), daemon=True).start()
    address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    job = subprocess.Popen(
        ["vesper", "run", JOB, f"--param=source.files={address}", "--monitor", given.monitor, *others]
    )
    # Ctrl-C is for the job, which then writes its files.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return job.wait()


if __name__ == "__main__":
    sys.exit(main())
