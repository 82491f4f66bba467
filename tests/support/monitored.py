"""A job with a monitor, which reads rows of CSV from a pipe for as long as a test gives it any."""

import contextlib
import csv
import http.client
import io
import json
import re
import subprocess
from pathlib import Path

import numpy as np
from support import CPU, environment, needs_module, wait_for

HOSTILE = '</script><img src=x onerror="document.title=1">\\'
INTERVALS = '<b>"odd\\name.csv'
JOB = f"""
[job]
plugins = common; conditions; folds; graphs
on_error = skip
[source]
type = csv
files = -
table = hits
columns = channel: uint32; energy: double
[condition wanted]
intervals = {INTERVALS}
[factory look]
type = look_up
[factory good]
type = shun
channel = 7
[factory spectrum]
type = histogram
x = good.energy
bins = 20
low = 0
high = 10
[factory image]
type = histogram
x = good.energy
x_bins = 200
x_low = 0
x_high = 10
y = good.channel
y_bins = 100
y_low = 0
y_high = 8
[factory by_run]
type = histogram
x = good.channel
categories = '0: {HOSTILE}'; 1: =1+1
profile = good.energy
weight = good.energy
per = run
[factory sums]
type = add_up
in.hits = good
[factory forgotten]
type = histogram
x = hits.energy
edges = 0; 1
[sink seen]
tables = seen
file = seen.csv
""" + "".join(
    f"[sink {name}_file]\ntables = {name}\nfile = {name}.csv\n" for name in "spectrum image by_run sums".split()
)

needs_monitor = needs_module("monitor")


def write_job():
    """Run 1 has the first 1,000 events, and run 2 the rest, each with a payload of its own. Returns their hits."""
    Path("job.ini").write_text(JOB)
    Path("one.csv").write_text("value\n1\n")
    Path("two.csv").write_text("value\n2\n")
    Path(INTERVALS).write_text("since,until,file\n1,1,one.csv\n2,,two.csv\n")
    random = np.random.default_rng(5)
    return random.integers(0, 8, 20000), random.normal(5, 2, 20000)


class Monitored:
    def __init__(self, process):
        self.process = process
        found = wait_for(
            lambda: re.search(r"monitor: (http://127.0.0.1:(\d+)/)\n", self.said()), "the monitor's address"
        )
        self.url, self.port = found[1], int(found[2])
        self.sent = 0

    def said(self):
        assert self.process.poll() is None, Path("said").read_text()
        return Path("said").read_text()

    def ask(self, path, method="GET", body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=200)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode(), response.headers

    def text(self, path):
        status, text, _ = self.ask(path)
        assert status == 200, text
        return text

    def summary(self):
        return json.loads(self.text("/summary.json"))

    def rows(self, name, span="total"):
        return list(csv.DictReader(io.StringIO(self.text(f"/tables/{name}.csv?span={span}"))))

    def counts(self, name, span="total"):
        return np.array([int(row["count"]) for row in self.rows(name, span)])

    def wait_until_finished(self, count):
        def look():
            summary = self.summary()
            return summary if summary.get("now", {}).get("finished") == count else None

        return wait_for(look, f"{count} events")

    def send(self, hits, count):
        """Sends that many events in all, and the row that shows the last to be complete. Returns the summary once the
        job has finished them."""
        lines = [f"{1 + (e >= 1000)},{e},{hits[0][e]},{hits[1][e]:.17g}\n" for e in range(self.sent, count + 1)]
        self.process.stdin.write(("" if self.sent else "run,event,channel,energy\n") + "".join(lines))
        self.process.stdin.flush()
        self.sent = count + 1
        return self.wait_until_finished(count)

    def end(self):
        self.process.stdin.close()
        assert self.process.wait(200) == 0, Path("said").read_text()


@contextlib.contextmanager
def monitored(*arguments, job="job.ini", workers=CPU):
    command = ["vesper", "run", job, "--monitor", "0", *workers, *map(str, arguments)]
    with (
        open("said", "w") as said,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=said, text=True, env=environment()) as process,
    ):
        try:
            yield Monitored(process)
        finally:
            process.kill()
