"""Recording and converting traces. The job's summary and StarPU's own trace are the references."""

import json
import signal
import struct
import subprocess
import zlib
from collections import Counter
from pathlib import Path

import pytest
import stand_in
from support import (
    CPU,
    DEVICES,
    MIXES,
    OPENCL,
    TIMEPIX_JOB,
    environment,
    needs,
    run,
    steady,
    vesper,
    wait_for,
    write_h5,
)
from traces import Paje, causes, chain, convert, perfetto, perfetto_tasks, summary_tasks, traced


def bytes_by_table(transfers):
    """Each is a table, whether it goes to the host, and its bytes."""
    totals = Counter()
    for table, to_host, size in transfers:
        totals[table, to_host] += size
    return totals


@pytest.mark.parametrize("workers", MIXES)
def test_paje_perfetto_and_the_summary_agree(workers):
    device = workers[-1].split(",")[1].split("=")[0]
    keys = {"output__file": "out.h5", "decode__on": "cpu", "order__on": device, "select__on": device}
    keys["timewalk__file"] = TIMEPIX_JOB.with_name("timewalk.csv")
    summary, figures = traced(TIMEPIX_JOB, *workers, "--batch", 1, **keys)
    assert perfetto_tasks() == summary_tasks(summary) == summary_tasks(figures)

    moved = perfetto("X", "transfer")
    by_table = bytes_by_table((one["name"], one["track"].endswith("host"), one["args"]["bytes"]) for one in moved)
    assert by_table["hits", False] > 0 and by_table["clusters", True] > 0
    for name, table in summary["tables"].items():
        assert (by_table[name, False], by_table[name, True]) == (table["bytes_to_devices"], table["bytes_to_host"])
    for name, its in summary["devices"].items():
        assert sum(one["args"]["bytes"] for one in moved if one["track"].endswith(f"→ {name}")) == its["bytes_in"]
        assert sum(one["args"]["bytes"] for one in moved if one["track"].startswith(f"{name} →")) == its["bytes_out"]
        assert all(figures["devices"][name][key] == its[key] for key in ("bytes_in", "bytes_out", "peak_bytes"))
        used = [one["args"]["bytes"] for one in perfetto("C") if one["name"] == f"{name} memory"]
        assert max(used, default=0) == its["peak_bytes"]
    assert 0 < max(one["args"]["batches"] for one in perfetto("C") if one["name"] == "in flight") <= 8
    assert figures["critical_path"]["seconds"] <= figures["bound_seconds"] <= figures["seconds"]
    for its in figures["devices"].values():
        whole = its["busy_seconds"] + sum(its["idle_seconds"].values())
        assert whole == pytest.approx(its["workers"] * figures["seconds"])

    paje = Paje()
    assert paje.by_factory() == perfetto_tasks() + perfetto_tasks("failed") + perfetto_tasks("chore")
    assert paje.states["decode"] == summary["batches"]
    assert sorted(tag for name, _, tag in paje.tasks if name == "decode") == list(range(summary["batches"]))
    assert bytes_by_table((name, to == 0, size) for name, _, to, size in paje.transfers) == by_table
    for words in ("timewalk: new interval at run 0", "load timewalk", "read source", "write output", "compile for"):
        assert any(mark.startswith(words) for mark in paje.marks), words
    assert "Name: decode" in Path("trace/tasks.rec").read_text() and "Name: hits" in Path("trace/data.rec").read_text()


@pytest.mark.parametrize("workers", DEVICES)
def test_fused_tasks_and_failed_attempts(workers):
    job, device = chain("affine scale=3", "odd copies=40", "collatz", "affine scale=2"), f"{workers[-1]}0"
    write_h5("in.h5", {"numbers": ([1] * 100, {"n": range(100)})})
    job.write_text(job.read_text().replace("type = drip", "files = in.h5"))
    summary, figures = traced(job, *workers[:-1], device, "--batch", 50)
    retries = {
        (f"{name}:failed", device): one["retries"] for name, one in summary["factories"].items() if one["retries"]
    }
    assert perfetto_tasks() == summary_tasks(summary) == {(f"f{i}", device): 2 for i in range(4)}
    assert perfetto_tasks("failed") == retries and figures["failed_attempts"] == sum(retries.values()) > 0

    paje = Paje()
    assert paje.by_factory() == perfetto_tasks() + perfetto_tasks("failed") + perfetto_tasks("chore")
    assert sum(device in worker for _, worker, _ in paje.tasks) == summary["devices"][device]["waits"]
    assert paje.states["f1:failed"] > 0 and paje.states["f0+f1+f2+f3"] == 2


def test_arrows_follow_each_batch_through_the_graph():
    traced(chain("nap us=100", "nap us=100"), *CPU, "--batch", 10, source__us=100, output__us=100)
    spans = {(one["tid"], one["ts"]): (one["name"], one["args"].get("batch")) for one in perfetto()}
    starts = {one["id"]: spans[one["tid"], one["ts"]] for one in perfetto("s")}
    arrows = [(starts[one["id"]], spans[one["tid"], one["ts"]]) for one in perfetto("f")]
    names = ["source", "f0", "f1", "output"]
    assert sorted(arrows) == sorted(((a, i), (b, i)) for a, b in zip(names, names[1:]) for i in range(10))


def test_filters_and_inserted_factories_are_counted_as_in_the_summary():
    write_h5("in.h5", {"numbers": ([1] * 40, {"n": range(40)})})
    job = chain("nap require=late")
    text = job.read_text().replace("type = drip", "files = in.h5").replace("commanded", "common")
    summary, figures = traced(
        text + "[factory late]\ntype = cut\nx = numbers.n\nlow = 25\n", *CPU, "--batch", 10, job__fuse="false"
    )
    assert perfetto_tasks() == summary_tasks(summary) == summary_tasks(figures)
    assert summary["inserted"] and perfetto_tasks()["f0", "cpu"] == perfetto_tasks("skipped")["f0:skipped", "cpu"] == 2
    expected = perfetto_tasks() + perfetto_tasks("skipped") + perfetto_tasks("chore")
    assert Paje().by_factory() == {(name.replace(" ", "_"), on): count for (name, on), count in expected.items()}


PLANTED = {
    "source": ({"source__us": 5000}, "source", "source.files", "source"),
    "sink": ({"output__us": 8000, "source__us": 4000}, "output", "output.file", "sink"),
    "serial": ({"f1__us": 5000, "f1__serial": "true"}, "f1", "f1.serial", "serial"),
    "small_tasks": ({"source__count": 2000, "job__batch": 1}, "", "--batch", None),
    "in_flight": ({"f1__us": 5000, "job__in_flight": 1}, "", "job.in_flight", "slots"),
    "end": ({"f1__us": 5000, "job__batch": 100}, "", "--batch", "end"),
}


@pytest.mark.parametrize("cause", PLANTED)
def test_a_planted_bottleneck_is_found(cause):
    keys, subject, setting, part = PLANTED[cause]
    _, figures = traced(chain("nap", "nap", "nap"), "--workers", "cpu=3", under=steady(), **{"job__batch": 4, **keys})
    assert [(one["cause"], one["subject"]) for one in figures["diagnosis"]] == [(cause, subject)]
    assert setting in figures["diagnosis"][0]["advice"]
    idle = figures["idle_seconds"]
    assert part in (None, max(idle, key=idle.get))
    assert sum(idle.values()) == pytest.approx(sum(one["idle_seconds"] for one in figures["workers"].values()))
    if subject:
        assert figures["critical_path"]["steps"][0]["name"] == subject
        assert 0.5 <= figures["critical_path"]["seconds"] == figures["bound_seconds"] <= figures["seconds"]


def test_the_text_has_the_workers_time_and_the_sources_chores():
    _, figures = traced(
        chain("nap"), *CPU, under=steady(), source__chores=3, output__type="csv", output__file="out.csv"
    )
    chores, cpu = perfetto("X", "chore"), figures["devices"]["cpu"]
    for name, stage in {**figures["sources"], **figures["sinks"]}.items():
        own = [one["dur"] / 1e6 for one in chores if one["name"] == f"{name}:chore"]
        assert (stage["chores"], stage["chore_seconds"]) == (len(own), pytest.approx(sum(own), abs=1e-5))
    assert cpu["source_seconds"] == figures["sources"]["source"]["chore_seconds"] > 0
    assert figures["sources"]["source"]["chores"] == 3

    rows = [row.split() for row in vesper("trace", "trace").stdout.splitlines()]
    assert ["busy:", "for", "the", "source"] in [row[:4] for row in rows]
    assert sum(float(row[-2]) for row in rows if row[:1] in (["busy:"], ["idle:"])) == pytest.approx(100, abs=1.5)


def test_checkpoints_are_traced():
    summary, _ = traced(
        TIMEPIX_JOB, *CPU, "--batch", 1, output__file="out.h5", job__checkpoint_seconds=1e-6, job__in_flight=1
    )
    assert len(perfetto("X", "checkpoint")) == summary["checkpoints"]["count"] > 0


def test_a_healthy_job_gets_no_diagnosis():
    _, figures = traced(chain("nap us=2000", "nap us=8000"), *CPU, "--batch", 4, under=steady())
    assert not figures["diagnosis"] and '"f1" takes the most' in figures["verdict"]
    # A second's sleep for two workers, of which no batch has more than a fraction.
    assert figures["critical_path"]["seconds"] < 0.5 <= figures["bound_seconds"] <= figures["seconds"]
    for worker in figures["workers"].values():
        assert worker["busy_seconds"] + worker["idle_seconds"] == pytest.approx(figures["seconds"])
    assert vesper("trace", "trace").stdout.startswith("No bottleneck stands out.")


def besides_compiling(figures):
    return [one for one in figures["diagnosis"] if one["cause"] not in ("compiling", "start_up", "allocation")]


@needs("stand-in")
def test_tables_that_bounce_are_found():
    """Each copy takes 10 ms."""
    job, under = chain(*["affine on=cuda", "nap"] * 3), (*stand_in.under(BUS=400), *steady())
    _, figures = traced(
        job, "--workers", "cpu=1,cuda=1", "--batch", 1, under=under, source__count=4, source__rows=500000
    )
    found = besides_compiling(figures)[0]
    assert found["cause"] == "transfers" and found["subject"] in ("f1", "f3") and "bounce" in found["finding"]


@pytest.mark.parametrize("workers", DEVICES)
def test_one_busy_device_is_found(workers):
    _, figures = traced(chain("nap us=5000", "affine"), *workers, "--batch", 10, under=steady(), source__count=200)
    assert [(one["cause"], one["subject"]) for one in besides_compiling(figures)] == [("device", "cpu")]


@needs("opencl")
def test_compiling_is_found():
    under = (*steady("inject.preload"), "VESPER_CACHE=empty", "INJECT=slow_compile 1 1")
    _, figures = traced(chain("affine"), *OPENCL, "--batch", 50, under=under)
    assert causes(figures)[0] == "compiling" and perfetto("X", "compile")[0]["args"]["compiled"]


def test_compare_puts_the_factory_that_changed_first():
    job = chain("nap us=100", "nap us=100")
    run(job, *CPU, "--batch", 10, "--trace", "a", under=steady())
    run(job, *CPU, "--batch", 25, "--trace", "b", under=steady(), f1__us=5000)
    first = json.loads(vesper("trace", "--compare", "a", "b", "--json").stdout)["changes"][0]
    assert first["name"] == "f1" and first["after_seconds"] >= 0.5 > first["before_seconds"]
    row = vesper("trace", "--compare", "a", "b").stdout.split("\n\n")[-1].splitlines()[0]
    assert row.split()[0] == "f1" and " +" in row and row.endswith("cpu 10 → cpu 4")
    assert "--compare A B" in vesper("trace", "--compare", "a", status=2).stderr


def test_a_window_holds_only_its_part():
    summary, figures = traced(
        chain("nap us=10000"), *CPU, "--batch", 1, under=steady(), source__count=240, job__trace_window="0.5:0.9"
    )
    tasks = perfetto("X", "task")
    assert 0 < len(tasks) <= 80 < summary["batches"] and figures["seconds"] < summary["seconds"] - 0.2
    assert min(one["ts"] for one in tasks) >= 0.5e6
    assert abs(len(Paje().tasks) - len(tasks)) <= 4


def test_a_trace_is_held_to_its_size():
    summary, figures = traced(chain("nap", "nap"), *CPU, "--batch", 1, source__count=10000, job__trace_size="1 MiB")
    assert summary["status"] == figures["status"] == "ok" and "reached its size of 1.0 MiB" in summary["stderr"]
    assert (
        sum(
            path.stat().st_size
            for path in map(Path("trace").joinpath, ["vesper.trace", "starpu.fxt_0"])
            if path.exists()
        )
        <= 2**20
    )
    assert 100 < figures["tasks"] < 20000 and "ends early" in figures["notes"][0]
    assert abs(Paje().by_factory().total() - figures["tasks"]) <= 8


@pytest.mark.parametrize("key, value", [("trace_window", "9:3"), ("trace_window", "soon"), ("trace_size", "12")])
def test_wrong_keys_are_refused(key, value):
    assert f'"{value}" is no' in run(chain("nap"), *CPU, status=2, **{f"job__{key}": value})["stderr"]


def test_without_fxt_only_starpus_files_are_missing():
    job = chain("nap", "nap")
    traced(job, *CPU)
    Path("trace/notes.txt").write_text("mine")
    summary, figures = traced(job, *CPU, "--batch", 10, env={"STARPU_FXT_TRACE": "0"})
    assert perfetto_tasks() == summary_tasks(summary) and "There is no paje.trace" in figures["notes"][0]
    assert {path.name for path in Path("trace").iterdir()} == {"vesper.trace", "trace.json", "report.html", "notes.txt"}


@pytest.mark.parametrize("workers", [pytest.param(("--workers", "cpu=1"), id="cpu"), *DEVICES])
def test_a_program_traces_some_of_its_commands(workers):
    subprocess.run(["vesper-traced-test", workers[1]], env=environment(), check=True, timeout=300)
    device = "cpu" if len(workers) == 2 else f"{workers[-1]}0"
    figures = convert()
    assert figures["commands"]["touch"]["tasks"] == {device: 2 + 8}
    assert [one["name"] for one in perfetto("i")] == ["2 launches", "8 launches"]
    moved = [(one["track"], one["args"]["bytes"]) for one in perfetto("X", "transfer")]
    assert moved == ([] if device == "cpu" else [(f"host → {device}", 4096), (f"{device} → host", 2048)] * 2)
    paje = Paje()
    assert paje.by_factory() == {("touch", device): 10}
    assert sorted(one[3] for one in paje.transfers) == sorted(n for _, n in moved)


def test_a_programs_own_starpu_is_traced_without_fxt():
    subprocess.run(
        ["vesper-traced-test", "cpu=1", "guest"],
        env=environment({"STARPU_HOME": ".", "STARPU_PERF_MODEL_DIR": "."}),
        check=True,
        timeout=300,
    )
    figures = convert()
    assert figures["commands"]["touch"]["tasks"] == {"cpu": 10} and "started StarPU itself" in figures["notes"][0]


def test_a_failed_job_leaves_a_trace():
    summary, figures = traced(chain("nap", "affine bad=0"), *CPU, "--batch", 10, status=1)
    assert (figures["status"], figures["error"]) == ("failed", summary["error"])
    assert perfetto_tasks("failed")["f1:failed", "cpu"] >= 1 and perfetto_tasks() == summary_tasks(summary)
    assert "The job failed: run 7, event 0" in vesper("trace", "trace").stdout
    assert Paje().by_factory() == perfetto_tasks() + perfetto_tasks("failed") + perfetto_tasks("skipped")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["stopped", "killed"])
def test_an_interrupted_job_leaves_a_trace(how):
    job = chain("nap us=1000")
    command = ["vesper", "run", job, *CPU, "--batch", "1", "-P", "source.count=100000000", "--trace", "trace"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.DEVNULL) as running:
        try:
            record = Path("trace/vesper.trace")
            wait_for(lambda: running.poll() is not None or (record.exists() and record.stat().st_size >= 20000))
            assert "another job is recording" in run(job, *CPU, "--trace", "trace", status=2)["stderr"]
        finally:
            running.send_signal(how)
    figures = convert()
    assert figures["tasks"] == len(perfetto("X", "task")) > 20 and Path("trace/report.html").exists()
    if how == signal.SIGKILL:
        assert "has no end" in figures["notes"][0] and not Path("trace/paje.trace").exists()
    else:
        assert figures["status"] == "stopped" and Paje().states["f0"] == figures["tasks"]


def test_a_folder_without_a_trace_is_refused():
    Path("empty").mkdir()
    assert "empty holds no trace" in vesper("trace", "empty", status=2).stderr
    assert "nowhere is no folder" in vesper("trace", "nowhere", status=2).stderr
    assert "can't record a trace in job.ini" in run(chain("nap"), *CPU, "--trace", "job.ini", status=2)["stderr"]


def test_a_damaged_trace_gets_a_message():
    run(chain("nap"), *CPU, "--batch", 10, "--trace", "trace")
    record = Path("trace/vesper.trace")
    whole = record.read_bytes()
    unknown = struct.pack("=5Q4I", 0, 0, 0, 0, 0, 10**6, 0, 0, 1)
    for content, words in [
        (b"", "is empty, or is no trace"),
        (b"run,event\n" * 9, "is empty, or is no trace"),
        (whole[:12] + struct.pack("=I", 99) + whole[16:], "has format 99"),
        (whole[:40], "cut off at its start"),
        (whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], "is damaged after byte"),
        (whole + struct.pack("=2I", len(unknown), zlib.crc32(unknown)) + unknown, f"damaged after byte {len(whole)}"),
    ]:
        record.write_bytes(content)
        assert words in vesper("trace", "trace", status=1).stderr
        assert not Path("trace/report.html").exists()

    record.write_bytes(whole)
    Path("trace/starpu.fxt_0").write_bytes(b"nothing of the kind" * 99)
    figures = convert()
    assert figures["tasks"] == 10 and "There is no paje.trace" in figures["notes"][0]
    assert {path.name for path in Path("trace").iterdir()} == {
        "vesper.trace",
        "starpu.fxt_0",
        "trace.json",
        "report.html",
    }
