"""Job.start(), and snapshots of the job as it runs."""

import json
import re
import shutil
import threading
import time
import urllib.request

import hist
import numpy as np
import pyarrow
import pytest
import vesper
from monitored import needs_monitor
from support import ROOT, wait_for

EDGES = np.linspace(0, 1, 11)
VALUES = np.random.default_rng(3).random(300000)


def spectrum_job(**keys):
    job = vesper.Job().set("job.plugins", "common").set("job.workers", "cpu=2")
    return job.add("factory", "spectrum", type="histogram", x="rows.x", bins=10, low=0, high=1, **keys)


def batch(start, end):
    return {"rows_x": VALUES[start:end], "run": 1 + np.arange(start, end, dtype="u4") // 1000}


def test_each_snapshot_has_just_the_events_that_its_summary_counts():
    has_enough = threading.Event()

    def source():
        for start in range(0, 299000, 1000):
            time.sleep(0.001)  # so that events leave the last seconds while others come
            yield batch(start, start + 1000)
        has_enough.wait(300)
        yield batch(299000, 300000)

    job = spectrum_job(weight="rows.x").set("job.batch", 1000)
    with job.start("spectrum", source=source(), recent_seconds=0.05) as running:

        def check():
            for span in "total", "recent":
                snapshot = running.snapshot(span=span)
                finished, recent = snapshot.summary["now"]["finished"], snapshot.summary["now"]["recent"]["events"]
                seen = VALUES[finished - recent if span == "recent" else 0 : finished]
                assert snapshot.summary["events"]["written"] == finished
                assert list(snapshot["spectrum"]["count"][1:-2]) == list(np.histogram(seen, EDGES)[0])
                assert snapshot["spectrum"].values() == pytest.approx(np.histogram(seen, EDGES, weights=seen)[0])
            return finished > 200000

        try:
            wait_for(check, "most events")
            assert running.snapshot([]).summary["status"] == "running" and not running.wait(0)
            with pytest.raises(vesper.UsageError, match='no fold "rows"'):
                running.snapshot("rows")
        finally:
            has_enough.set()
        result = running.result()
    last = running.snapshot()
    assert last.summary["status"] == "ok" and running.result() is result
    assert pyarrow.table(last["spectrum"]).schema == pyarrow.table(result["spectrum"]).schema
    assert all(last["spectrum"][name].tobytes() == result["spectrum"][name].tobytes() for name in result["spectrum"])
    assert hist.Hist(last["spectrum"]) == hist.Hist(result["spectrum"]) and "<svg" in last["spectrum"]._repr_svg_()


def test_a_fold_for_each_run_has_them_all_or_the_current_one():
    running = spectrum_job(per="run").start("spectrum", source=[batch(0, 2500)])
    assert running.wait()
    current = running.snapshot("spectrum", span="current")["spectrum"]
    assert list(current.events["run"]) == [3]
    assert list(current.values()) == list(np.histogram(VALUES[2000:2500], EDGES)[0])
    assert list(running.result()["spectrum"].events["run"]) == [1, 2, 3]


def test_a_job_that_is_refused_says_so_to_whoever_asks():
    running = spectrum_job(y="rows.nothing").start("spectrum", source=[batch(0, 10)])
    for call in running.snapshot, running.result, running.result:
        with pytest.raises(vesper.Error, match="has no column"):
            call()


@needs_monitor
def test_it_serves_the_monitor_until_its_block_is_left():
    def endless():
        while True:
            yield batch(0, 1000)

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with spectrum_job().start("spectrum", source=endless(), monitor=0) as running:
        running.snapshot()
        with direct.open(running.url + "summary.json", timeout=200) as response:
            assert list(json.load(response)["now"]["folds"]) == ["spectrum"]
    with pytest.raises(vesper.Stopped):
        running.result()


@needs_monitor
def test_the_manuals_example_works_as_written():
    shutil.copytree(ROOT / "examples" / "timepix", "examples/timepix")
    (text,) = re.findall(r"^```python\n(.*?)^```$", (ROOT / "docs" / "monitor.md").read_text(), re.M | re.S)
    exec(text, names := {})
    assert names["result"]["spectrum"].values().sum() > 0
