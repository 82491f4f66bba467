"""The Timepix chain: on real data against other people's results, and on made-up data against a plain loop."""

import functools
from pathlib import Path

import numpy as np
import pytest
import tpx3
from support import (
    BACK_ENDS,
    CPU,
    DATA,
    DEVICES,
    MIXES,
    TIMEPIX_JOB,
    by_kind,
    devices_used,
    event_of_rows,
    needs,
    of_kind,
    peak_mib,
    read_csv,
    read_h5,
    run,
    vesper,
)

REAL = DATA / "timepix"
BEAM = {"source__files": REAL / "neutron-beam.tpx3", "timewalk__file": REAL / "timewalk.csv"}
QUAD = TIMEPIX_JOB.with_name("quad.csv")
SIMULATED = TIMEPIX_JOB.with_name("simulated.tpx3")


def timepix(*arguments, **keys):
    walk = {} if "timewalk__store" in keys else {"timewalk__file": TIMEPIX_JOB.with_name("timewalk.csv")}
    return run(TIMEPIX_JOB, *arguments, **{"output__file": "out.h5", **walk, **keys})


def clusters():
    return read_h5("out.h5", "clusters")


@functools.cache
def reference():
    return read_csv(REAL / "neutron-beam.clusters.csv.gz")


@needs("data")
@pytest.mark.parametrize("scheduler", ["lws", "eager", "dmdas"])
@pytest.mark.parametrize("batch", [1, 7, 0])
@pytest.mark.parametrize("workers", [*BACK_ENDS, *MIXES])
def test_gives_the_reference(workers, batch, scheduler):
    summary = timepix(*workers, "--batch", batch, "--scheduler", scheduler, **BEAM)
    tpx3.assert_same(clusters(), reference())
    assert summary["events"] == {"read": 51, "written": 51, "filtered": 0, "failed": 0}
    assert (
        summary["tables"]["hits"]["rows"] == 253289 and summary["scheduler"] == scheduler and summary["fallbacks"] == 0
    )


@needs("data")
@pytest.mark.parametrize("workers", DEVICES)
def test_gives_the_reference_in_a_tenth_of_the_devices_memory(workers):
    kind, copies = workers[-1], 8
    keys = {**BEAM, "source__files": ";".join([str(BEAM["source__files"])] * copies), "job__batch": 1000}
    keys["source__repeat"] = True
    mib = copies * max(of_kind(timepix(*workers, **BEAM, job__batch=1000), kind, "peak_bytes")) // 10 >> 20
    summary = timepix(*workers, **keys, env={f"STARPU_LIMIT_{kind.upper()}_MEM": str(mib)})
    tpx3.assert_same(clusters(), {name: np.tile(column, copies) for name, column in reference().items()})
    assert 0 < max(of_kind(summary, kind, "peak_bytes")) <= mib << 20
    assert kind in by_kind(summary["factories"]["clusters"]["tasks"])


@needs("data")
def test_five_hits_come_before_the_first_trigger():
    timepix(*CPU, output__tables="hits", **BEAM)
    assert read_h5("out.h5", "hits")["offsets"][1] == 5


@needs("data")
@pytest.mark.parametrize("workers", BACK_ENDS)
def test_four_chips_repeat_each_trigger(workers):
    summary = timepix(*workers, source__files=REAL / "quad-1khz.tpx3", layout__file=QUAD)
    assert summary["tables"]["hits"]["rows"] == 34 and summary["events"]["read"] == 1 + 5408 // 2
    assert np.all(abs(np.diff(read_h5("out.h5", "events")["time"][1:]) - 1e6) < 1e3)


@pytest.mark.parametrize("workers", DEVICES)
def test_tables_between_factories_stay_on_the_device(workers):
    summary = timepix(*workers)
    tables, devices = summary["tables"], devices_used(summary)
    assert "cpu" not in devices and summary["fallbacks"] == 0
    for name in ("hits", "ordered", "times", "candidates"):
        assert tables[name]["rows"] > 0 and tables[name]["bytes_to_host"] == tables[name]["bytes_to_devices"] == 0
    offsets = 4 * (summary["events"]["read"] + summary["batches"])
    copies = {name: condition["copies"] for name, condition in summary["conditions"].items()}
    # A second device gets the pixel map from the first: tables of 256 chips and 65,536 pixels, with two offsets each.
    pixel_map = 4 * (256 + 2 + 65536 + 2) * len(copies["pixel_map"])
    others = sum(of_kind(summary, workers[-1], "bytes_out")) - (33 * tables["clusters"]["rows"] + offsets + pixel_map)
    # StarPU may also send it the first one's copies of the layout and the time walk, which have one row each.
    assert 0 <= others <= 64 * len(copies["pixel_map"])
    assert tables["words"]["bytes_to_devices"] == 9 * tables["words"]["rows"] + offsets
    (maker,) = summary["factories"]["pixel_map"]["tasks"]
    assert all(count == 1 for by_device in copies.values() for count in by_device.values())
    assert maker in copies["layout"] and maker in copies["mask"] and maker not in copies["pixel_map"]
    assert set(summary["factories"]["decode"]["tasks"]) <= set(copies["timewalk"]) & {maker, *copies["pixel_map"]}


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--chips", 4),
        ("--start", 26),
        ("--start", 107),
        ("--start", 5000.5, "--trigger-hz", 0),
        ("--no-heartbeats", "--start", 26),
    ],
    ids=["plain", "four-chips", "hit-clock-wraps", "trigger-clock-wraps", "no-triggers", "no-heartbeats"],
)
@pytest.mark.parametrize("workers", BACK_ENDS)
def test_finds_the_simulated_truth(workers, options):
    tpx3.simulate("in.tpx3", "--seconds", 1.5, "--rate", 5000, "--truth", "truth.csv", *options)
    timepix(*workers, source__files="in.tpx3", **({"layout__file": QUAD} if "--chips" in options else {}))
    found, truth = clusters(), read_csv("truth.csv")
    order, true_order = (np.lexsort((t["time_ns"], t["y"], t["x"])) for t in (found, truth))
    assert len(order) > 5000
    for name, values in truth.items():
        np.testing.assert_allclose(found[name][order], values[true_order], rtol=0, atol=0.8 if name == "time_ns" else 0)


def test_the_simulator_is_seeded():
    files = [
        Path(tpx3.simulate(f"{n}.tpx3", "--seconds", 0.1, "--seed", seed)).read_bytes()
        for n, seed in enumerate([3, 3, 4])
    ]
    assert files[0] == files[1] != files[2]


def crowd(seed, count, side, spacing):
    """Hits that merge, repeat pixels, saturate, have no ToT, share times and come late."""
    random = np.random.default_rng(seed)
    ticks = 1000 + np.cumsum(random.geometric(1 / (spacing + 1), count) - 1) + random.integers(0, 40, count)
    tot = random.choice([0, 1023, *range(1, 40)], count)
    return list(
        zip(
            *(
                a.tolist()
                for a in (random.integers(0, side, count), random.integers(256 - side, 256, count), tot, ticks)
            )
        )
    )


@pytest.mark.parametrize(
    "side, spacing, window",
    [(4, 60, 200), (8, 12, 200), (14, 4, 200), (30, 2, 150), (90, 0.1, 200), (20, 600, 9000), (3, 1, 0)],
)
@pytest.mark.parametrize("workers", BACK_ENDS)
def test_crowded_hits_cluster_as_in_a_plain_loop(workers, side, spacing, window):
    hits = crowd(side, 6000, side, spacing)
    words = [tpx3.hit(*h) for h in hits]
    for place in range(5500, 0, -500):
        words.insert(place, tpx3.trigger(hits[place][3]))
    timepix(
        *workers,
        source__files=tpx3.write(words),
        source__gap_ns=window,
        clusters__window_ns=window,
        output__tables="candidates;clusters",
    )
    expected = tpx3.cluster(hits, window)
    tpx3.assert_same(read_h5("out.h5", "candidates"), tpx3.measure(expected))
    tpx3.assert_same(clusters(), tpx3.measure(filter(tpx3.passes, expected)))


@pytest.mark.parametrize("slice_ns", [1e3, 3e4, 1e7])
def test_slices_never_change_a_cluster(slice_ns):
    summary = timepix(*CPU, source__triggers="false", source__slice_ns=slice_ns)
    tpx3.assert_same(clusters(), tpx3.chain(tpx3.decode(SIMULATED)))
    assert summary["events"]["read"] >= min(2.5e8 / slice_ns / 3, 4000)


def hits_by_event(words, **keys):
    timepix(*CPU, source__files=tpx3.write(words, size=1), output__tables="hits", **keys)
    hits = read_h5("out.h5", "hits")
    return [part.tolist() for part in np.split(hits["ticks"], hits["offsets"][1:-1].astype(int))]


def at(*times):
    return [tpx3.hit(1, 1, 9, ticks) for ticks in times]


def test_a_cut_moves_to_the_next_gap():
    words = [
        *at(900),
        tpx3.trigger(1000),
        *at(1028, 1156, 1285),
        tpx3.trigger(2000),
        tpx3.trigger(2500, 0x6A),
        tpx3.trigger(3000),
        *at(3000),
    ]
    assert hits_by_event(words) == [[900, 1028, 1156], [1285], [], [3000]]
    assert read_h5("out.h5", "events")["time"].tolist()[1:] == [1563, 3125, 4688]


def test_global_times_carry_the_clock_through_the_dark():
    times = [tpx3.SECOND * seconds for seconds in (100, 120, 190)]
    words = [*at(times[0]), *tpx3.global_time(times[0] + 9999)]
    for ticks in times[1:]:
        words += [*tpx3.global_time(ticks - tpx3.SECOND), *at(ticks)]
    assert hits_by_event(words) == [[ticks] for ticks in times]


def test_hits_follow_each_other_where_the_global_time_is_stale():
    times = [tpx3.SECOND * seconds for seconds in range(1, 70, 10)]
    timepix(*CPU, source__files=tpx3.write([*tpx3.global_time(0), *at(*times)]), output__tables="hits")
    assert read_h5("out.h5", "hits")["ticks"].tolist() == times


def test_a_hit_past_the_bound_is_reported():
    ms = tpx3.SECOND // 1000
    words = [*tpx3.global_time(0), *at(ms), tpx3.trigger(2 * ms), *at(50 * ms, ms + 1)]
    error = timepix(*CPU, source__files=tpx3.write(words, size=1), status=1)["error"]
    assert "in.tpx3, byte 88" in error and "49.000 ms late" in error and "late_ns" in error
    assert hits_by_event(words, source__late_ns=6e7) == [[ms, ms + 1], [50 * ms]]


def test_a_window_wider_than_the_gap_is_refused():
    assert "source.gap_ns" in timepix(*CPU, clusters__window_ns=201, status=2)["error"]


def test_a_file_that_is_cut_short_is_read_to_its_last_word():
    Path("in.tpx3").write_bytes(tpx3.chunks(at(1, 2, 3))[:-3])
    summary = timepix(*CPU, source__files="in.tpx3")
    assert summary["tables"]["hits"]["rows"] == 2 and "ends at byte 29" in summary["stderr"]


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"x,y\n1,2\n3,4\n", "no .tpx3 file"),
        (tpx3.chunks(at(1)) + bytes(16), "byte 16: the file is damaged"),
        (tpx3.chunks(at(1), chip=2), "chip that the layout"),
    ],
)
def test_bad_files_are_named(content, message):
    Path("in.tpx3").write_bytes(content)
    assert message in timepix(*CPU, source__files="in.tpx3", status=1)["error"]
    assert not list(Path().glob("out.h5*"))


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_masked_pixels_are_dropped(workers):
    hits = tpx3.decode(SIMULATED)
    masked = {h[:2] for h in hits[::7]}
    Path("mask.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in masked))
    timepix(*workers, mask__file="mask.csv")
    tpx3.assert_same(clusters(), tpx3.chain([h for h in hits if h[:2] not in masked]))


def test_memory_does_not_grow_with_the_file():
    """By default, batches wait behind one whose worker has lost its core, so the peak depends on the machine's load.
    The two runs that are compared have a fixed size and number of batches."""

    def peak(*options):
        return peak_mib(TIMEPIX_JOB, *CPU, *options, source__files="in.tpx3", output__file="out.h5")[0]

    peaks = []
    for seconds in (25, 125):
        tpx3.simulate("in.tpx3", "--seconds", seconds, "--rate", 50000)
        peaks.append(peak("--batch", 4, "-P", "job.in_flight=2"))
    assert peaks[1] < peaks[0] + 16
    assert peak() < 192 < Path("in.tpx3").stat().st_size >> 20


def calibration(folder, seed):
    random = np.random.default_rng(seed)
    values = {
        name: random.uniform(low, high, (256, 256)).round(3)
        for name, low, high in [("a", 1, 3), ("b", 5, 30), ("c", 20, 200), ("t", 1, 3)]
    }
    values["a"][::9, ::7] = 0
    values["c"][::11, ::5] = -1e5
    Path(folder).mkdir()
    for name, matrix in values.items():
        np.savetxt(f"{folder}/{name}.txt", matrix, "%g")
    return values, ";".join(f"{folder}/{name}.txt" for name in values)


def energies(expected, values):
    """Each cluster's sum of larger roots, and whether a pixel has none."""
    owners, x, y, tot = np.array([(n, *h[:3]) for n, c in enumerate(expected) for h in c["hits"]]).T
    a, b, c, t = (values[name].astype("f4").astype("f8")[y, x] for name in "abct")
    with np.errstate(all="ignore"):
        p, q = (b - a * t - tot) / a, (t * tot - b * t - c) / a
        roots = -p / 2 + np.sqrt(p * p / 4 - q)
    good = np.isfinite(roots) & (roots > 0)
    return np.bincount(owners, np.where(good, roots, 0)), np.bincount(owners, ~good) > 0


def check_energies(found, expected, values):
    kev, flagged = energies(expected, values)
    columns = tpx3.measure(expected)
    tpx3.assert_same(found, {**columns, "flags": columns["flags"] + 4 * flagged})
    np.testing.assert_allclose(found["energy_kev"], kev, rtol=1e-9)


def of_run(table, position):
    events = read_h5("out.h5", "events")
    file = np.cumsum(events["event"] == 0) - 1
    return {name: values[file[event_of_rows(table)] == position] for name, values in table.items() if name != "offsets"}


@pytest.mark.parametrize("workers", [*BACK_ENDS, *MIXES])
def test_the_pixel_map_is_built_once_for_each_intersection(workers):
    hits = tpx3.decode(SIMULATED)
    masked = {h[:2] for h in hits[::5]}
    (first, first_files), (second, second_files) = calibration("one", 1), calibration("two", 2)
    Path("mirror.csv").write_text("chip,x0,xx,xy,y0,yx,yy\n0,255,-1,0,0,0,1\n")
    Path("some.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in masked))
    Path("layouts.csv").write_text(f"since,until,file\n1,1,{TIMEPIX_JOB.with_name('single.csv')}\n2,,mirror.csv\n")
    Path("masks.csv").write_text(f"since,until,file\n3,,some.csv\n1,2,{TIMEPIX_JOB.with_name('mask.csv')}\n")
    Path("energies.csv").write_text(f'since,until,file\n1,3,"{first_files}"\n4,,"{second_files}"\n')
    runs = [1, 2, 3, 4, 5, 1, 3]
    summary = timepix(
        *workers,
        source__files=";".join([str(SIMULATED)] * len(runs)),
        source__runs=";".join(map(str, runs)),
        source__repeat=True,
        layout__intervals="layouts.csv",
        mask__intervals="masks.csv",
        energy__intervals="energies.csv",
    )
    assert summary["conditions"]["pixel_map"]["loads"] == sum(summary["factories"]["pixel_map"]["tasks"].values()) == 4
    assert 0 < np.mean(clusters()["flags"] & 4 > 0) < 1
    for position, number in enumerate(runs):
        placed = [(255 - x if number >= 2 else x, y, tot, ticks) for x, y, tot, ticks in hits]
        kept = [h for h in placed if number < 3 or h[:2] not in masked]
        check_energies(
            of_run(clusters(), position), list(filter(tpx3.passes, tpx3.cluster(kept))), first if number < 4 else second
        )


@needs("data")
@pytest.mark.parametrize("workers", BACK_ENDS)
def test_a_real_calibration_gives_energies(workers):
    files = {name: REAL / "energy" / f"{name}.txt" for name in "abct"}
    timepix(*workers, energy__file=";".join(map(str, files.values())))
    check_energies(
        clusters(),
        list(filter(tpx3.passes, tpx3.cluster(tpx3.decode(SIMULATED)))),
        {n: np.loadtxt(f) for n, f in files.items()},
    )


def test_a_calibration_of_the_wrong_shape_is_refused():
    error = timepix(*CPU, energy__file=calibration("one", 1)[1], layout__file=QUAD, status=1)["error"]
    assert "wrong shape" in error and "one/a.txt" in error


@pytest.mark.parametrize("workers", BACK_ENDS)
def test_regions_select_hits_without_another_map(workers):
    keys = {"source__triggers": "no", "source__slice_ns": 5e6, "output__tables": "hits"}
    timepix(*CPU, **keys)
    every = read_h5("out.h5", "hits")
    job = TIMEPIX_JOB.read_text().replace("file = ", f"file = {TIMEPIX_JOB.parent}/") + "[factory moving_regions]\n"
    summary = run(job, *workers, job__plugins="timepix;host", source__files=SIMULATED, output__file="out.h5", **keys)
    event, inside = event_of_rows(every), False
    for i in (0, 1):
        x, y = every["x"] - (17 * event + 60 * i) % 200, every["y"] - (29 * event + 30 * i) % 200
        inside |= (i < event % 3) & (x >= 0) & (x <= 90) & (y >= 0) & (y <= 70)
    found = read_h5("out.h5", "hits")
    assert inside.sum() > 1000 and np.array_equal(event_of_rows(found), event[inside])
    assert all(np.array_equal(found[name], every[name][inside]) for name in ("x", "y", "tot", "ticks"))
    assert summary["conditions"]["pixel_map"]["loads"] == 1 and set(
        summary["conditions"]["pixel_map"]["copies"].values()
    ) <= {1}


@needs("data")
@pytest.mark.parametrize("workers", [pytest.param(CPU, id="cpu"), *MIXES])
def test_a_run_that_recurs_gets_its_own_time_walk_again(workers):
    Path("other.csv").write_text("a_ns,b,anchor\n500,2.5,60\n")
    vesper("conditions", "add", "c.db", "timewalk", REAL / "timewalk.csv", "--since", 1)
    vesper("conditions", "add", "c.db", "timewalk", "other.csv", "--since", 8, "--until", 8)
    summary = timepix(
        *workers,
        source__files=";".join([str(BEAM["source__files"])] * 3),
        source__runs="7;8;7",
        source__repeat=True,
        timewalk__store="c.db",
    )
    for position, expected in enumerate(
        [reference(), tpx3.chain(tpx3.decode(BEAM["source__files"]), (500, 2.5, 60)), reference()]
    ):
        tpx3.assert_same(of_run(clusters(), position), expected)
    assert summary["conditions"]["timewalk"]["loads"] == 2


@needs("opencl", "oclgrind")
def test_kernels_are_clean_under_oclgrind():
    hits = crowd(1, 400, 8, 30)
    values, files = calibration("one", 1)
    Path("mask.csv").write_text("x,y\n100,100\n100,100\n")
    grind = ("oclgrind", "--data-races", "--log", "oclgrind.log")
    words = [tpx3.trigger(5000), *(tpx3.hit(*h) for h in hits)]
    summary = timepix(
        "--workers", "opencl=1", under=grind, source__files=tpx3.write(words), energy__file=files, mask__file="mask.csv"
    )
    assert "Oclgrind" in summary["devices"]["opencl0"]["model"] and Path("oclgrind.log").read_text() == ""
    check_energies(clusters(), list(filter(tpx3.passes, tpx3.cluster(hits))), values)


@needs("nvrtc")
def test_kernels_compile_to_a_cubin():
    done = vesper("check", TIMEPIX_JOB, *CPU, "-P", "output.file=out.h5", "--cuda-arch", "sm_90", "--verbose")
    assert done.stderr.count("made a cubin") == 6
