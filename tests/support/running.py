"""A job that runs while the test talks to it."""

import contextlib
import json
import random
import re
import signal
import socket
import subprocess
from pathlib import Path

from support import PATIENCE, environment, settings, wait_for


class Running:
    def __init__(self, process):
        self.process = process

    def said(self):
        return Path("stderr").read_text()

    def wait_until(self, condition, what):
        """It fails as soon as the job has ended without that."""

        def has_happened():
            has_ended = self.process.poll() is not None
            found = condition()
            assert found or not has_ended, f"the job has ended without {what}:\n{self.said()}"
            return found

        return wait_for(has_happened, what)

    def wait_for(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.said()), pattern)

    def wait_for_output(self, text):
        self.wait_until(lambda: text in Path("stdout").read_text(), text)

    def connect(self, section="source"):
        port = self.wait_for(rf"listening on 127\.0\.0\.1:(\d+) for {section}\.")[1]
        connection = socket.create_connection(("127.0.0.1", int(port)), PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def send(self, data):
        """As one connection, of which the job has read all once this returns."""
        with self.connect() as connection:
            send_in_pieces(connection, data)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)

    def finish(self, status=0):
        """Returns the summary, with what was printed."""
        assert self.process.wait(PATIENCE) == status, self.said()
        printed = {"stdout": Path("stdout").read_text(), "stderr": self.said()}
        return {**json.loads(Path("summary.json").read_text()), **printed}

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.finish()


@contextlib.contextmanager
def running(job, *arguments, stdout=None, **keys):
    """Starts a job file, or its text, and leaves no process behind."""
    if isinstance(job, str):
        Path("job.ini").write_text(job)
        job = "job.ini"
    command = ["vesper", "run", job, "--summary", "summary.json", *arguments, *settings(**keys)]
    with (
        open("stdout", "w") as printed,
        open("stderr", "w") as said,
        subprocess.Popen(list(map(str, command)), stdout=stdout or printed, stderr=said, env=environment()) as process,
    ):
        try:
            yield Running(process)
        finally:
            process.kill()


def pieces(data, largest=5000):
    choice, at = random.Random(len(data)), 0
    while at < len(data):
        size = choice.randint(1, choice.choice([9, largest]))
        yield data[at : at + size]
        at += size


def send_in_pieces(connection, data):
    for piece in pieces(data):
        connection.sendall(piece)
