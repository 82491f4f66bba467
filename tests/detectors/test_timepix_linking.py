"""Clustering where it is hard, against the rule applied hit by hit: high rates, flashes, tracks and hot pixels."""

import functools
from pathlib import Path

import numpy as np
import pytest
import tpx3
from support import BACK_ENDS, TIMEPIX_JOB, read_h5, run

WINDOW = 128  # in ticks


def particles(random, count, spacing, spread=60, side=256):
    """Random walks, whose hits come in any order within `spread` ticks, and a few of them much later."""
    sizes = random.geometric(0.22, count)
    owner = np.repeat(np.arange(count), sizes)
    steps = np.cumsum(random.integers(-1, 2, (2, len(owner))), axis=1)
    x, y = (random.integers(0, side, (2, count))[:, owner] + steps - steps[:, np.cumsum(sizes) - sizes][:, owner]) % 256
    delays = random.integers(0, spread, len(owner)) * random.choice([1, 4], len(owner), p=[0.97, 0.03])
    return x, y, np.cumsum(random.exponential(spacing, count)).astype(int)[owner] + delays


def without_repeats(x, y, ticks):
    """As from a real pixel, which is dead for longer than the window."""
    kept = np.unique(np.stack([x, y, ticks // 4096]), axis=1, return_index=True)[1]
    return x[kept], y[kept], ticks[kept]


def flash(random, count, side, ticks):
    return *random.integers(0, side, (2, count)), random.integers(0, ticks + 1, count)


def hot_pixels(random, pixels, count, period):
    x, y = random.integers(0, 24, (2, pixels))
    ticks = np.cumsum(random.integers(period // 2, period + period // 16 + 2, (count, pixels)), axis=0)
    return np.tile(x, count), np.tile(y, count), ticks.ravel()


def snake(random, count, ticks):
    """One long path, which no shortcut crosses."""
    turn, along = np.divmod(np.arange(count), 64)
    x = np.where(turn % 2, 62 - np.minimum(along, 62), np.minimum(along, 62))
    return x, 2 * turn + (along == 63), random.permutation(count) * ticks // count


def together(*parts):
    return tuple(np.concatenate(column) for column in zip(*parts))


def delayed(part, ticks):
    return part[0], part[1], part[2] + ticks


SCENES = [
    lambda r: without_repeats(*particles(r, 1500, 900)),
    lambda r: without_repeats(*particles(r, 800, 250, side=10)),
    lambda r: particles(r, 500, 400),
    lambda r: without_repeats(*particles(r, 700, 36)),  # 80 million hits a second
    lambda r: particles(r, 500, 9, spread=150),
    lambda r: particles(r, 300, 40, side=12),
    lambda r: flash(r, 1500, 256, WINDOW),
    lambda r: flash(r, 2500, 60, WINDOW),
    lambda r: flash(r, 1500, 56, WINDOW),  # near where clusters percolate
    lambda r: flash(r, 2000, 40, WINDOW + 1),
    lambda r: flash(r, 2500, 40, 5 * WINDOW),
    lambda r: together(flash(r, 1500, 30, 0), delayed(flash(r, 200, 256, 2 * WINDOW), WINDOW)),
    lambda r: together(flash(r, 1500, 30, 20), delayed(flash(r, 1, 30, 0), 2 * WINDOW)),
    lambda r: together(flash(r, 2000, 1, WINDOW), flash(r, 300, 30, WINDOW)),
    lambda r: together(hot_pixels(r, 1, 1000, WINDOW), particles(r, 200, 500, side=24)),
    lambda r: hot_pixels(r, 120, 20, WINDOW),
    lambda r: hot_pixels(r, 3, 500, 2),
    lambda r: snake(r, 2000, WINDOW),
    lambda r: snake(r, 2000, 3 * WINDOW),
]


@functools.cache
def recording(seed):
    """Each scene is an event. Every other one has hits that are saturated or have no ToT."""
    random, words, hits, start = np.random.default_rng(seed), [], [], 10_000
    for number, scene in enumerate(SCENES):
        x, y, ticks = scene(random)
        tot = random.integers(1, 400, len(x))
        if (number + seed) % 2:
            tot = np.where(random.random(len(x)) < 0.01, random.choice([0, 1023], len(x)), tot)
        order = np.argsort(ticks + random.integers(0, 2000, len(x)))
        own = list(zip(*(column[order].tolist() for column in (x, y, tot, start + ticks))))
        words += [tpx3.trigger(start - 5000), *(tpx3.hit(*one) for one in own)]
        hits += own
        start += int(ticks.max()) + 10_000
    return words, hits


def by_the_rule(x, y, tot, ticks, window):
    """Each cluster's hits in their order, and whether it was merged."""
    clusters, at_pixel = {}, {}
    for hit in np.flatnonzero(tot).tolist():
        around = [(x[hit] + i, y[hit] + k) for i in (-1, 0, 1) for k in (-1, 0, 1)]
        touched = {at_pixel[pixel] for pixel in around if pixel in at_pixel}
        first, *others = sorted(one for one in touched if ticks[hit] - ticks[one] <= window) or [hit]
        own = clusters.setdefault(first, {"hits": [], "merged": False})
        joining = [one for other in others for one in clusters.pop(other)["hits"]] + [hit]
        own["hits"] += joining
        own["merged"] |= bool(others)
        at_pixel.update({(x[one], y[one]): first for one in joining})
    return [(sorted(one["hits"]), one["merged"]) for one in clusters.values()]


@functools.cache
def calibration():
    random = np.random.default_rng(0)
    ranges = {"a": (1, 3), "b": (5, 30), "c": (-300, 200), "t": (1, 3)}
    return {
        name: "\n".join(" ".join(map(str, row)) for row in random.uniform(*ends, (256, 256)).round(2).tolist())
        for name, ends in ranges.items()
    }


@functools.cache
def expected_clusters(seed, window):
    hits = sorted(recording(seed)[1], key=lambda one: one[3])
    return hits, by_the_rule(*zip(*hits), window)


@pytest.mark.parametrize("seed, window, has_energies", [(1, WINDOW, False), (2, WINDOW, True), (3, 31, False)])
@pytest.mark.parametrize("workers", BACK_ENDS)
def test_clusters_are_those_of_the_rule_to_the_last_bit(workers, seed, window, has_energies):
    keys = {"output__tables": "ordered;times;candidates"}
    if has_energies:
        for name, text in calibration().items():
            Path(f"{name}.txt").write_text(text)
        keys = {
            "energy__file": "a.txt;b.txt;c.txt;t.txt",
            "output__tables": "ordered;times;candidates;deposits;energies",
        }
    Path("mask.csv").write_text("x,y\n")
    run(
        TIMEPIX_JOB,
        *workers,
        source__files=tpx3.write(recording(seed)[0]),
        mask__file="mask.csv",
        timewalk__file=TIMEPIX_JOB.with_name("timewalk.csv"),
        clusters__window_ns=window * tpx3.TICK_NS,
        output__file="out.h5",
        **keys,
    )
    hits, clusters = expected_clusters(seed, window)
    ordered, times = read_h5("out.h5", "ordered"), read_h5("out.h5", "times")["time_ns"].tolist()
    assert list(zip(*(ordered[name].tolist() for name in ("x", "y", "tot", "ticks")))) == hits

    kev = [0.0] * len(hits)
    if has_energies:
        in_time = np.argsort([one[3] for one in recording(seed)[1]], kind="stable")
        kev = read_h5("out.h5", "deposits")["energy_kev"][in_time].tolist()
    rows, sums = [], []
    for members, merged in clusters:
        x, y, tot, _ = zip(*(hits[one] for one in members))
        flags = (1023 in tot) + 2 * merged + 4 * any(kev[one] < 0 for one in members)
        place = sum(x) / len(x), sum(y) / len(y), min(times[one] for one in members)
        rows.append((*place, sum(tot), len(x), len(set(zip(x, y))), max(x) - min(x) + 1, max(y) - min(y) + 1, flags))
        sums.append(functools.reduce(lambda total, one: total + max(kev[one], 0), members, 0.0))

    found = read_h5("out.h5", "candidates")
    for name, values in zip(("x", "y", "time_ns", "tot", "size", "pixels", "width", "height", "flags"), zip(*rows)):
        np.testing.assert_array_equal(found[name], values, err_msg=name)
    if has_energies:
        np.testing.assert_array_equal(read_h5("out.h5", "energies")["energy_kev"], sums)
