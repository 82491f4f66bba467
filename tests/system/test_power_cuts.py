"""What is on the disk before anything refers to it, from the calls that tests/support/disk_log.c lists."""

import os
import shutil
from pathlib import Path

import pytest
from support import CPU, needs, run, sanitizer_option, vesper
from test_ranks import ONE, on_ranks
from whole_jobs import JOB, PLAIN, prepare

OFTEN = (*CPU, "--batch", "100", "-P", "job.checkpoint_seconds=1e-6", "-P", "job.in_flight=2")


def logged(log="calls"):
    preload = {"LD_PRELOAD": shutil.which("disk_log.preload"), "DISK_LOG": str(Path(log).resolve())}
    return {**preload, **sanitizer_option("verify_asan_link_order=0")}


def calls(log="calls"):
    """Those in the test's folder, with paths from there."""
    found = [line.split(" ", 3) for line in Path(log).read_text().splitlines()]
    own = [(call, int(offset), int(size), os.path.relpath(path)) for call, offset, size, path in found]
    return [one for one in own if not one[3].startswith("..")]


def check_renames(listed):
    """Each file is synced after its last write and before it is renamed, and its folder right after."""
    for at, (call, _, _, path) in enumerate(listed):
        if call == "rename":
            assert [one[0] for one in listed[:at] if one[3] == path and one[0] != "start"][-1] == "sync", path
            assert listed[at + 1] == ("sync", 0, 0, os.path.dirname(path))
    return {one[3] for one in listed if one[0] == "rename"}


def test_outputs_and_checkpoints_are_on_the_disk_before_they_get_their_names():
    prepare(PLAIN + "[factory sums]\ntype = add_up\n[sink totals]\ntables = sums\nfile = other/sums.csv\n")
    Path("other").mkdir()
    run(JOB, *OFTEN, env=logged())
    assert check_renames(calls()) == {
        "out/all.h5.checkpoint.next",
        "out/all.unfinished.h5",
        "out/shifted.unfinished.csv",
        "other/sums.unfinished.csv",
    }


def test_a_checkpoint_stays_good_whichever_later_writes_reach_the_disk():
    prepare(PLAIN.replace("out/shifted.csv", "other/shifted.csv"))
    Path("other").mkdir()
    run(JOB, *OFTEN, env=logged())
    output, log = "out/all.unfinished.h5", "out/all.unfinished.h5.undo"
    unsynced, synced, size, marked, saved, overwritten = set(), set(), 0, 0, 0, 0
    for call, offset, count, path in calls():
        if call == "sync":
            unsynced.discard(path)
            synced.add(path)
        elif call == "rename" and "checkpoint" in path:
            assert not unsynced and "other" in synced
            marked = size
        elif call == "write":
            unsynced.add(path)
            saved += path == log
            size = max(size, offset + count) if path == output else size
            if path == output and offset < marked:
                overwritten += 1
                assert log not in unsynced and overwritten <= saved
    assert overwritten > 10


def test_the_disk_is_set_to_work_while_the_job_runs():
    Path("in.csv").write_text("event,a\n" + "1,1000000000\n" * 1_000_000)
    run("[source]\nfiles = in.csv\n[sink out]\ntables = rows\nfile = out.csv\n", *CPU, env=logged())
    started = [(offset, offset + size) for call, offset, size, _ in calls() if call == "start"]
    assert {first for first, _ in started} == {0} and started == sorted(set(started))
    assert 0 <= Path("out.csv").stat().st_size - started[-1][1] < 4 << 20


def test_an_addition_to_a_store_is_synced():
    Path("offset.csv").write_text("offset\n1\n")
    for log in ("first", "second"):
        vesper("conditions", "add", "a.db", "offset", "offset.csv", "--since", 1, env=logged(log))
        for name in ("a.db", "a.db-wal"):
            assert [call for call, _, _, path in calls(log) if path == name][-1] == "sync"
    assert ("sync", 0, 0, ".") in calls("first")


@needs("mpi")
def test_a_rank_syncs_its_journal_before_its_share():
    prepare(hits=3)
    on_ranks(2, *ONE, variables={0: logged(), 1: logged()})
    listed = calls()
    journals = {path for _, _, _, path in listed if path.endswith(".events")}
    assert journals and ("sync", 0, 0, "out") in listed[:3]
    for journal in journals:
        share = journal.replace(".ranks/", ".ranks/pass1-").replace(".events", ".share.next")
        own = [(call, path) for call, _, _, path in listed if path in (journal, share)]
        assert own[-3:] == [("sync", journal), ("sync", share), ("rename", share)]


@pytest.mark.parametrize("call", [1, 2])
def test_a_disk_that_fails_the_sync_keeps_the_older_output(call):
    prepare(hits=3)
    run(JOB, *CPU, "--batch", 7)
    older = {path: path.read_bytes() for path in Path("out").iterdir()}
    failing = {"LD_PRELOAD": shutil.which("inject.preload"), "INJECT": f"sync {call} {call}"}
    failing |= sanitizer_option("verify_asan_link_order=0")
    assert "Input/output error" in run(JOB, *CPU, env=failing, status=1, job__checkpoint_seconds=0)["error"]
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == older
