"""vesper run --monitor, as a script uses it."""

import re
import socket
from pathlib import Path

import numpy as np
import pytest
from monitored import HOSTILE, INTERVALS, monitored, needs_monitor, write_job
from support import CPU, run, wait_for

pytestmark = needs_monitor
FOLDS = ["spectrum", "image", "by_run", "sums"]


def spectrum_of(hits, start, end):
    channels, energies = (column[start:end] for column in hits)
    return [*np.histogram(energies[channels != 7], [-np.inf, *np.linspace(0, 10, 21), np.inf])[0], 0]


def samples(text):
    """Prometheus's text format, by its specification."""
    label = r'([a-zA-Z_]\w*)="((?:[^"\\\n]|\\[\\"n])*)"'
    found, typed = {}, set()
    for line in text.removesuffix("\n").split("\n"):
        if heading := re.fullmatch(r"# (?:HELP (\w+) .+|TYPE (\w+) (?:counter|gauge))", line):
            typed.add(heading[2])
            continue
        sample = re.fullmatch(rf"(\w+)(?:\{{({label}(?:,{label})*)\}})? (?P<value>\S+)", line)
        assert sample and sample[1] in typed, line
        labels = [re.sub(r"\\(.)", r"\1", value) for _, value in re.findall(label, sample[2] or "")]
        assert (sample[1], *labels) not in found
        found[sample[1], *labels] = float(sample["value"])
    return found


def test_it_shows_what_the_job_has_finished_while_the_input_pauses():
    hits = write_job()
    with monitored("--monitor-seconds", 86400) as job:
        assert job.summary()["status"] in ("starting", "running")
        for count in 600, 3000:
            summary = job.send(hits, count)
            failed = np.flatnonzero(hits[0][:count] == 7)
            assert summary["status"] == "running"
            assert (summary["events"]["written"], summary["events"]["failed"]) == (count - len(failed), len(failed))
            assert summary["now"]["recent"]["events"] == count
            assert summary["now"]["errors"][-1]["message"].endswith(f'{failed[-1]}: factory "good": a shunned channel.')
            assert list(job.counts("spectrum")) == list(job.counts("spectrum", "recent")) == spectrum_of(hits, 0, count)
        assert summary["now"]["conditions"]["wanted"]["since"] == "2"
        assert sorted(summary["now"]["folds"]) == sorted(FOLDS) and summary["now"]["unneeded_folds"] == ["forgotten"]
        assert summary["now"]["devices"]["cpu"]["busy_seconds"] >= summary["factories"]["image"]["seconds"] > 0

        metrics = samples(job.text("/metrics"))
        assert metrics["vesper_events_finished_total",] == 3000 and metrics["vesper_running",] == 1
        assert metrics["vesper_events_failed_total",] == len(failed) and metrics["vesper_device_workers", "cpu"] == 2
        in_use = summary["now"]["conditions"]["wanted"]
        assert in_use["origin"].endswith(INTERVALS)
        assert metrics["vesper_condition_info", "wanted", in_use["origin"], "", "2", "", in_use["hash"]] == 1

        assert [row["run"] for row in job.rows("by_run")] == ["1"] * 4 + ["2"] * 4
        assert job.rows("by_run", "current") == job.rows("by_run")[4:]
        assert [row["category"] for row in job.rows("by_run", "current")][:2] == [HOSTILE, "'=1+1"]
        recent = job.rows("by_run", "recent")[1]
        energies = hits[1][:3000][hits[0][:3000] == 1]
        assert float(recent["mean"]) == pytest.approx(np.average(energies, weights=energies), rel=1e-12)

        so_far = {name: job.text(f"/tables/{name}.csv") for name in FOLDS}
        job.end()
    watched = {name: Path(f"{name}.csv").read_text() for name in FOLDS}
    rows = [f"{1 + (e >= 1000)},{e},{hits[0][e]},{hits[1][e]:.17g}\n" for e in range(3001)]
    for count, expected in (3001, watched), (3000, so_far):
        Path("in.csv").write_text("run,event,channel,energy\n" + "".join(rows[:count]))
        run(Path("job.ini"), *CPU, source__files="in.csv")
        assert {name: Path(f"{name}.csv").read_text() for name in FOLDS} == expected


def test_events_leave_the_last_seconds():
    hits = write_job()
    with monitored("--monitor-seconds", 0.2) as job:
        job.send(hits, 500)
        wait_for(lambda: job.summary()["now"]["recent"]["events"] == 0, "the events to grow old")
        assert not job.counts("spectrum", "recent").any()
        job.send(hits, 800)
        assert (job.counts("spectrum", "recent") <= spectrum_of(hits, 500, 800)).all()
        assert list(job.counts("spectrum")) == spectrum_of(hits, 0, 800)


def test_it_is_read_only_and_answers_to_its_own_name_alone():
    hits = write_job()
    with monitored("--quiet") as job:
        job.send(hits, 10)
        for host in "example.org", f"example.org:{job.port}", "127.0.0.1.example.org", "localhost@example.org", "":
            assert [job.ask(path, Host=host)[0] for path in ("/", "/summary.json", "/tables/image.csv")] == [403] * 3
        for host in f"127.0.0.1:{job.port}", "LocalHost:9000", "[::1]:9000", "localhost":
            assert job.ask("/metrics", Host=host)[0] == 200
        for method in "POST", "PUT", "DELETE", "OPTIONS":
            assert job.ask("/summary.json", method)[0] == 405
        assert job.ask("/", "HEAD")[:2] == (200, "") and job.ask("/", body="x" * 1000)[0] == 200
        for path in "/job.ini", "/tables/../job.ini", "/tables/.csv", "/tables/hits.csv", "/tables/%ff%00.csv":
            assert job.ask(path)[0] == 404
        assert job.ask("/tables/image.csv?span=all")[0] == 400
        status, text, headers = job.ask("/tables/spectrun.csv")
        assert (status, text) == (404, 'the job fills no fold "spectrun". Did you mean "spectrum"?\n')
        assert headers["Content-Type"].startswith("text/plain") and headers["X-Content-Type-Options"] == "nosniff"

        in_use = run(Path("job.ini"), *CPU, "--monitor", job.port, status=1)
        assert in_use["error"].startswith(f"--monitor: can't listen on {job.port}")
    for arguments in ["--monitor", "http"], ["--monitor", "70000"], ["--monitor-seconds", 5]:
        assert "--monitor" in run(Path("job.ini"), *CPU, *arguments, status=2)["error"]


def test_clients_that_stall_hold_back_neither_the_job_nor_other_clients():
    hits = write_job()
    requests = [b"GET /summ", b"GET /tables/image.csv HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20]
    with monitored() as job, socket.socket() as first, socket.socket() as second:
        job.send(hits, 10)
        for client, request in zip((first, second), requests):
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            client.connect(("127.0.0.1", job.port))
            client.sendall(request)
        assert second.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        job.send(hits, 5000)
        assert list(job.counts("spectrum")) == spectrum_of(hits, 0, 5000)
        job.end()
