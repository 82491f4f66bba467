"""Long Timepix files, which workers cut ahead of the reader, have the events that the manual's rules give."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
import tpx3
from support import CPU, needs, read_h5, run
from tpx3 import SECOND

JOB = "[job]\nplugins = timepix\n[source]\ntype = tpx3\n[sink output]\ntables = words\nfile = out.h5\n"
GAP, HITS = 128, 500_000


def record(seed, chips, chunk, spacing, disorder, period):
    """Writes in.tpx3, and returns its hits' words, chips and times in the file's order, and its triggers' times. All
    lengths are in ticks. The hits' clock wraps early on."""
    random = np.random.default_rng(seed)
    start = 2**34 - HITS * spacing // 3
    ticks = start + 1000 + np.cumsum(random.exponential(spacing, HITS)).astype(np.int64)
    words = tpx3.hit(*random.integers(1, 256, (3, HITS), np.uint64), 0)
    coarse = (-(-ticks // 16)).astype(np.uint64)
    words |= (coarse & 0x3FFF) << 30 | (coarse * 16 - ticks.astype(np.uint64)) << 16 | coarse >> 14 & 0xFFFF
    triggers = np.arange(start // 2 * 2 + period, ticks[-1], period)
    edges = [(at, tpx3.trigger(at + shift, kind)) for at in triggers.tolist() for shift, kind in ((0, 0x6F), (2, 0x6A))]
    arrival = np.concatenate([ticks + disorder * random.random(HITS) ** 4, *[[at for at, _ in edges]] * chips])
    order = np.argsort(arrival, kind="stable")
    words = np.concatenate([words, *[np.array([word for _, word in edges], np.uint64)] * chips])[order]
    chip = np.concatenate([random.integers(0, chips, HITS), np.repeat(range(chips), len(edges))])[order]
    ticks = np.concatenate([ticks, np.zeros(chips * len(edges), np.int64)])[order]
    parts, written = [tpx3.chunks(tpx3.global_time(start))], []
    for first in range(0, len(words), chunk):
        for one in range(chips):
            written.append(first + np.flatnonzero(chip[first : first + chunk] == one))
            parts += [b"TPX3", struct.pack("<BBH", one, 0, 8 * len(written[-1])), words[written[-1]].tobytes()]
    Path("in.tpx3").write_bytes(b"".join(parts))
    hits = np.concatenate(written)
    hits = hits[words[hits] >> 60 == 0xB]
    return words[hits], chip[hits], ticks[hits], triggers


def events_of(ticks, starts):
    """Each hit's event. A cut moves from its start to the first time that has no hit within the gap before it."""
    ordered = np.concatenate([[0], np.sort(ticks)])
    ends = ordered[np.append(np.diff(ordered) > GAP, True)]
    before = ordered[np.searchsorted(ordered, starts) - 1]
    cuts = np.where(starts - before > GAP, starts, ends[np.searchsorted(ends, before)] + GAP + 1)
    return np.searchsorted(cuts, ticks, "right") - 1


@pytest.mark.parametrize(
    "chips, chunk, spacing, disorder, period",
    [(1, 700, 6000, 10_000, 30_000_000), (4, 40, 500, 50_000, 64_000), (4, 8000, 30, 250_000, 20_000)],
    ids=["pulses", "short chunks", "few gaps"],
)
def test_each_hit_is_in_its_triggers_event_in_the_files_order(chips, chunk, spacing, disorder, period):
    words, chip, ticks, triggers = record(chunk, chips, chunk, spacing, disorder, period)
    event = events_of(ticks, np.append(ticks.min(), triggers))
    order = np.argsort(event, kind="stable")
    Path("in.tpx3.gz").write_bytes(gzip.compress(Path("in.tpx3").read_bytes(), 0))
    for file in ("in.tpx3", "in.tpx3.gz"):
        run(JOB, *CPU, source__files=file, source__late_ns=1e6)
        found = read_h5("out.h5", "words")
        np.testing.assert_array_equal(np.diff(found["offsets"]), np.bincount(event, minlength=len(triggers) + 1))
        np.testing.assert_array_equal(found["word"], words[order])
        np.testing.assert_array_equal(found["chip"], chip[order])


@needs("opencl")
def test_a_large_batch_that_several_workers_fill_has_every_hit():
    words, chip, ticks, triggers = record(3, 4, 2000, 1000, 10_000, 2_000_000)
    summary = run(JOB, "--workers", "cpu=3,opencl=1", "--batch", 1000, source__files="in.tpx3")
    order = np.argsort(events_of(ticks, np.append(ticks.min(), triggers)), kind="stable")
    found = read_h5("out.h5", "words")
    assert summary["batches"] == 1
    np.testing.assert_array_equal(found["word"], words[order])
    np.testing.assert_array_equal(found["chip"], chip[order])


def test_slices_are_cut_between_the_triggers():
    words, _, ticks, _ = record(1, 4, 400, 100, 100_000, 640_000)
    run(JOB, *CPU, source__files="in.tpx3", source__triggers="false", source__slice_ns=1e5)
    event = events_of(ticks, np.arange(ticks.min() // 64_000 * 64_000, ticks.max() + 1, 64_000))
    found = read_h5("out.h5", "words")
    np.testing.assert_array_equal(found["word"], words[np.argsort(event, kind="stable")])
    assert set(found["offsets"].tolist()) == {0, *np.cumsum(np.bincount(event)).tolist()}


def test_a_late_hit_deep_in_a_file_is_reported_with_its_byte():
    words, _, ticks, _ = record(2, 1, 500, 1000, 1000, 1_000_000)
    content = np.fromfile("in.tpx3", "<u8")
    place = np.flatnonzero(content == words[300_000])[0]
    content[place] = tpx3.hit(1, 1, 9, int(ticks[300_000]) - SECOND // 25)
    content.tofile("in.tpx3")
    error = run(JOB, *CPU, source__files="in.tpx3", status=1)["error"]
    assert f"in.tpx3, byte {8 * place}: a hit comes" in error and "late_ns" in error


@pytest.mark.parametrize("odd_line", ["", "\n"], ids=["plain", "blank line"])
def test_a_long_list_keeps_its_hits_and_names_a_wrong_line(odd_line):
    hits = [(n // 7 % 4, n % 251, n % 241, 1 + n % 1000, 1600 * n - n % 16) for n in range(1, 40_001)]
    lines = [
        f"{n}\t{chip << 16 | y << 8 | x}\t{-(-ticks // 16)}\t{tot}\t{-ticks % 16}\t{chip}\n"
        for n, (chip, x, y, tot, ticks) in enumerate(hits)
    ]
    lines[20_000] += odd_line
    header = "Index\tMatrix Index\tToA\tToT\tFToA\tOverflow\n"
    Path("in.t3pa").write_text(header + "".join(lines))
    run(JOB, *CPU, source__files="in.t3pa", source__slice_ns=1e6, source__late_ns=1e5)
    found = read_h5("out.h5", "words")
    assert found["word"].tolist() == [tpx3.hit(*hit[1:]) for hit in hits]
    assert found["chip"].tolist() == [hit[0] for hit in hits]

    for wrong, cause in (("1\t1\t4000000\t1024\t0\t0\n", "ToT"), ("1\t1\tx\t1\t0\t0\n", "ToA"), (lines[1], "late")):
        Path("in.t3pa").write_text(header + "".join([*lines[:30_000], wrong, *lines[30_000:]]))
        error = run(JOB, *CPU, source__files="in.t3pa", source__slice_ns=1e6, source__late_ns=1e5, status=1)["error"]
        assert f"in.t3pa:{30_002 + len(odd_line)}:" in error and cause in error
