"""Jobs from Python, and the tables that they give back."""

import gc
import html.parser
import logging
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow as pa
import pytest
import vesper
from IPython import InteractiveShell
from support import DATA, TIMEPIX_JOB, needs, read_h5, run, wait_for


def counting(count, **keys):
    job = vesper.Job().add("job", "job", plugins="synthetic", **keys)
    return job.add("source", "source", type="counting", count=count)


@pytest.fixture(scope="module")
def clusters():
    return vesper.Job.load(TIMEPIX_JOB).run(tables=["clusters"])["clusters"]


def test_whole_tables_and_batches_are_what_the_command_writes(clusters):
    run(TIMEPIX_JOB, output__file="command.h5")
    job = vesper.Job.load(TIMEPIX_JOB).set("job.batch", 2)
    batches = [batch["clusters"] for batch in job.batches(tables=["clusters"])]
    assert len(batches) > 1 and not job.set("output.file", Path("own; sink.h5")).run()
    for path in ("command.h5", "own; sink.h5"):
        written = read_h5(path, "clusters")
        assert np.array_equal(written.pop("offsets"), clusters.offsets) and set(written) == set(clusters)
        for name, values in written.items():
            assert values.dtype == clusters[name].dtype and values.tobytes() == clusters[name].tobytes()
            assert values.tobytes() == b"".join(batch[name].tobytes() for batch in batches)
        for name, ids in read_h5(path, "events").items():
            assert np.array_equal(ids, clusters.events[name])
            assert np.array_equal(ids, np.concatenate([batch.events[name] for batch in batches]))


@needs("data")
def test_the_real_timepix_run_has_the_references_clusters():
    job = vesper.Job.load(TIMEPIX_JOB).set("timewalk.file", DATA / "timepix" / "timewalk.csv")
    found = job.run("clusters", source=DATA / "timepix" / "neutron-beam.tpx3")["clusters"]
    expected = np.genfromtxt(DATA / "timepix" / "neutron-beam.clusters.csv.gz", delimiter=",", names=True)
    assert len(found) == 49949 and np.array_equal(found["tot"], expected["tot"])


def test_every_library_shares_the_columns(clusters):
    arrow, frame, lists = pa.table(clusters), clusters.to_pandas(), clusters.to_awkward()
    arrow.validate(full=True)
    assert arrow.column_names == list(frame) == ["run", "event", *clusters]
    assert pa.schema(clusters) == pa.record_batch(clusters).schema == arrow.schema
    assert np.array_equal(arrow["event"], np.repeat(clusters.events["event"], ak.num(lists)))
    for name in clusters:
        for view in (arrow[name].chunk(0).to_numpy(), frame[name].to_numpy(), ak.to_numpy(ak.flatten(lists[name]))):
            assert np.shares_memory(view, clusters[name]) and np.array_equal(view, clusters[name])
    assert pa.table(pickle.loads(pickle.dumps(clusters))) == arrow


def test_arrays_outlast_their_job_and_its_workers():
    job = counting(400_000, batch=50_000)
    whole, arrow = job.run("numbers")["numbers"]["n"], pa.table(job.run("numbers")["numbers"])
    pieces = [batch["numbers"]["n"] for batch in job.batches("numbers")]
    del job
    gc.collect()
    counting(400_000, workers="cpu=1").add("factory", "scramble", {"in.in": "numbers"}, rounds=1).run("out")
    for values in (whole, arrow["n"], np.concatenate(pieces)):
        assert np.array_equal(values, np.arange(400_000))
    assert not pieces[0].flags.writeable


def test_every_kind_of_column_comes_back_and_can_be_given_again():
    rows = [[{"name": "é\n", "p": [1.0, 2.0]}, {"name": "", "p": [3.0, 4.0]}], [], [{"name": "<b>", "p": [5.0, 6.0]}]]
    kind = pa.list_(pa.struct([("name", pa.string()), ("p", pa.list_(pa.float32(), 2))]))
    source = pa.table({"run": [7, 7, 8], "event": [1, 2, 1], "things": pa.array(rows, kind)})
    job = vesper.Job()
    whole = job.run(["things", "events"], source=source)
    (batch,) = job.copy().set("job.batch", 10).batches(["things", "events"], source=source)
    for result in (whole, batch, job.run(["things", "events"], source=whole["things"])):
        things = result["things"]
        assert things.to_awkward().tolist() == rows
        assert things["name"].tolist() == ["é\n", "", "<b>"] and things["p"].shape == (3, 2)
        assert pa.table(things).to_pydict() == {
            "run": [7, 7, 8],
            "event": [1, 1, 1],
            "name": ["é\n", "", "<b>"],
            "p": [[1, 2], [3, 4], [5, 6]],
        }
        assert things.to_pandas()["p[1]"].tolist() == [2, 4, 6]
        assert result["events"]["event"].tolist() == [1, 2, 1]


def test_references_and_ranges_keep_their_meaning():
    hits = {
        "hits": [[{"channel": 2, "energy": -1.0}, {"channel": 3, "energy": 90.0}], [{"channel": 4, "energy": 70.0}]]
    }
    job = vesper.Job().set("job.plugins", "graphs").add("factory", "pick")
    first = job.run(["hits", "large"], source=hits)
    traced = vesper.Job().set("job.plugins", "graphs").add("factory", "follow").run("traced", source=first)["traced"]
    assert traced["channel"].tolist() == [3, 4]


def test_a_job_without_events_gives_empty_tables():
    table = counting(0).run("numbers")["numbers"]
    assert table["n"].dtype == np.uint64 and table.offsets.tolist() == [0] and "0 rows" in repr(table)
    assert pa.table(table).shape == table.to_pandas().shape == (0, 3) and len(table.to_awkward()) == 0
    assert list(counting(0).batches("numbers")) == []


def test_a_table_comes_back_as_its_sink_would_get_it():
    job = counting(10).add("factory", "late", type="cut", x="numbers.n", low=7)
    job.add("sink", "output", tables="numbers", file="out.csv", require="late")
    assert job.run("numbers")["numbers"]["n"].tolist() == [7, 8, 9] and not Path("out.csv").exists()
    assert len(job.run("numbers", require="")["numbers"]) == 10
    assert len(job.run("numbers", require="not late")["numbers"]) == 7
    with pytest.raises(vesper.UsageError, match="Choose with `require=`"):
        job.add("sink", "all", tables="numbers", file="all.csv").run("numbers")


def test_a_loaded_job_keeps_its_folder_and_is_not_changed_by_a_run(clusters):
    shutil.copytree(TIMEPIX_JOB.parent, "here")
    job = vesper.Job.load("here/job.ini")
    before = job.sections
    os.chdir("here")
    assert len(job.run("clusters")["clusters"]) == len(clusters) and job.sections == before
    assert vesper.Job.parse(repr(job)).sections == before


def test_errors_are_exceptions_with_the_commands_message():
    with pytest.raises(vesper.Error, match="absent.ini"):
        vesper.Job.load("absent.ini")
    with pytest.raises(vesper.UsageError, match='no section "sourc". Did you mean "source"'):
        vesper.Job().set("sourc.files", "a.csv")
    with pytest.raises(vesper.UsageError, match='"clustres".*Did you mean "clusters"'):
        vesper.Job.load(TIMEPIX_JOB).run(["clustres"])
    Path("bad.csv").write_text("event,n\n1,2\n2,x\n")
    job = vesper.Job().set("job.plugins", "synthetic").add("factory", "plus_one")
    for attempt in (job.run, lambda *tables, **keys: list(job.batches(*tables, **keys))):
        with pytest.raises(vesper.DataError, match="bad.csv:3") as caught:
            attempt("out", source="bad.csv")
        assert caught.value.summary["status"] == "failed"


def test_warnings_are_logged(caplog):
    Path("cut.tpx3").write_bytes(TIMEPIX_JOB.with_name("simulated.tpx3").read_bytes()[:-13])
    vesper.Job.load(TIMEPIX_JOB).run("clusters", source="cut.tpx3")
    assert [(name, level) for name, level, text in caplog.record_tuples if "cut.tpx3" in text] == [
        ("vesper", logging.WARNING)
    ]


def test_jobs_run_at_once_and_an_abandoned_iterator_ends_its_own():
    with ThreadPoolExecutor(3) as pool:
        sums = pool.map(lambda count: counting(count).run("numbers")["numbers"]["n"].sum(), range(1000, 1006))
    assert list(sums) == [count * (count - 1) // 2 for count in range(1000, 1006)]

    endless = counting(2**60, workers="cpu=1", batch=5).batches("numbers")
    assert next(endless)["numbers"]["n"].tolist() == [0, 1, 2, 3, 4]
    assert len(counting(7).run("numbers")["numbers"]) == 7
    with pytest.raises(vesper.UsageError, match="share their workers"):
        counting(7, workers="cpu=2").run("numbers")
    del endless
    assert counting(7, workers="cpu=2").run("numbers").summary["host"]["workers"] == 2
    wait_for(lambda: "vesper-job" not in [thread.name for thread in threading.enumerate()])


def test_progress_is_shown_on_request_and_erased(capsys):
    list(counting(3).batches("numbers", progress=True))
    shown = capsys.readouterr().err
    assert "a second" in shown and shown.endswith(" \r")


def test_a_notebook_gets_progress_as_one_output_that_is_updated(monkeypatch):
    shell, published = InteractiveShell.instance(), []
    monkeypatch.setattr(shell, "kernel", object(), raising=False)
    monkeypatch.setattr(shell.display_pub, "publish", lambda data, **keys: published.append((data["text/plain"], keys)))
    list(counting(3).batches("numbers", progress=True))
    InteractiveShell.clear_instance()
    (first, shown), *_, (last, erased) = published
    assert "a second" in first and last == "" and erased["update"] and erased["transient"] == shown["transient"]


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_a_notebook():
    nasty = "<script>&amp;\"'</td>$x$"
    job = vesper.Job()
    result = job.run("rows", source={nasty: [nasty] * 20})
    for thing in (result, result["rows"], job.set("source.files", nasty)):
        page = Page(thing._repr_html_())
        assert "script" not in page.tags and nasty in page.text
    assert "\033" not in repr(job.run("rows", source={"text": ["\033[2J"]})["rows"])
