"""Inputs that are joined by time, and the events that are built from them, against an offline sort."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from fractions import Fraction
from pathlib import Path

import h5py
import numpy as np
import pytest
import tpx3
from offline import assert_built, assert_table, find_events, in_order, rows_within
from support import CPU, DEVICES, ROOT, build, environment, peak_mib, read_csv, read_h5, run, settings, vesper

DEADLINE = 120
PAIR = """
[job]
plugins = common
[source a]
files = a.csv
join_time = t
[source b]
files = b.csv
join_time = t
[factory built]
type = coincidence
window_ns = 10
[sink output]
tables = built; built_a; built_b
file = out.h5
"""


def csv_text(**columns):
    return ",".join(columns) + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns.values()))


def write_csv(path, **columns):
    Path(path).write_text(csv_text(**columns))


def write_flat(path, **columns):
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            file[f"hits/{name}"] = values


def write_pair(a, b):
    write_csv("a.csv", t=a)
    write_csv("b.csv", t=b)
    return {"a": in_order(np.array(a)), "b": in_order(np.array(b))}


def random_input(random, name, particles, span):
    """Writes one in a format, unit and disorder of its own. Returns its section, and its rows in order."""
    unit = Fraction(random.choice(["1", "1", "4", "0.001", "1.5625"]))
    offset, late = int(random.integers(-1000, 1000)), int(random.choice([0, 7, span // 50, span]))
    seen = particles[random.random(len(particles)) < random.choice([0, 0.8, 0.8, 0.8, 0.8, 1])]
    wanted = np.concatenate([seen + random.integers(0, 12, len(seen)), random.integers(0, span, len(seen) // 2)])
    raw = (wanted - span // 3 - offset) * unit.denominator // unit.numerator + random.integers(
        0, 1 + int(1 / unit), len(wanted)
    )
    aligned = (2 * raw * unit.numerator + unit.denominator) // (2 * unit.denominator) + offset
    order = np.argsort(aligned + random.integers(0, late + 1, len(raw)), kind="stable")
    columns = {"t": raw[order], "serial": np.arange(len(raw))}
    path = f"{name}.{random.choice(['csv', 'h5'])}"
    (write_csv if path.endswith("csv") else write_flat)(path, **columns)
    keys = f"files = {path}\njoin_time = t\nunit_ns = {float(unit)}\noffset_ns = {offset}\nlate_ns = {late}\n"
    return f"[source {name}]\n{keys}", in_order(aligned[order], **columns)


def check_random_job(seed, *options):
    random = np.random.default_rng(seed)
    count = int(random.choice([40, 400, 9000]))
    span = count * int(random.choice([8, 100, 3_000_000]))
    particles = random.integers(0, span, count)
    inputs = {
        f"in_{letter}": random_input(random, f"in_{letter}", particles, span) for letter in "abcdefghi"[: 1 + seed % 9]
    }
    tables = {name: table for name, (_, table) in inputs.items()}
    deciding = list(random.choice(list(tables), random.integers(1, len(tables) + 1), replace=False))
    least = int(random.integers(1, min(len(deciding), 4) + 1))
    window, before, after, dead = (int(random.choice([0, 5, 30])) for _ in range(4))
    common = f"before_ns = {before}\nafter_ns = {after}\ndead_ns = {dead}\n"
    job = f"[job]\nplugins = common\noverlap_ns = {max(window + after, before, dead - 1)}\n"
    job += "".join(section for section, _ in inputs.values())
    job += f"[factory both]\ntype = coincidence\ninputs = {'; '.join(deciding)}\n"
    job += f"least = {least}\nwindow_ns = {window}\n{common}"
    job += f"[factory around]\ntype = trigger\ninputs = {'; '.join(deciding[:2])}\n{common}"
    for level in ("both", "around"):
        names = "; ".join(f"{level}_{name}" for name in tables)
        job += f"[sink {level}_out]\nfile = {level}.h5\ntables = {level}; {names}\n"
    job += "[sink own]\nfile = own.h5\ntables = *\n"
    events = 0
    for length in (int(random.integers(1, 40)) * (1 + count // 1000), int(random.integers(span // 30, span))):
        batch = random.choice([0, 7 + count // 10])
        run(job, *options, job__slice_ns=length, job__batch=batch)
        shared = {"before": before, "after": after, "dead": dead}
        events += assert_built("both.h5", "both", tables, deciding, least=least, window=window, **shared)
        events += assert_built("around.h5", "around", tables, deciding[:2], **shared)
        for name, table in tables.items():
            assert_table("own.h5", name, table)
    return events


def test_events_are_those_of_an_offline_sort_wherever_slices_are_cut():
    assert sum(check_random_job(seed, *CPU) > 0 for seed in range(9)) >= 6


@pytest.mark.parametrize("device", DEVICES)
def test_devices_find_the_same_events(device):
    assert check_random_job(3, *device) > 0


@pytest.mark.skipif(not (ROOT / "docs").exists(), reason="the bundle has no manual")
def test_the_manuals_example_finds_the_showers():
    shutil.copytree(ROOT / "examples" / "time", "examples/time")
    page = (ROOT / "docs" / "time.md").read_text()
    assert re.search(r"```ini\n(.*?)```", page, re.S)[1] in Path("examples/time/job.ini").read_text()
    subprocess.run(
        ["bash", "-ec", re.search(r"```sh\n(.*?)```", page, re.S)[1]], env=environment(), check=True, timeout=300
    )
    tables = {
        f"paddle{index}": in_order(read_csv(f"examples/time/paddle{index}.csv")["t"] - cable)
        for index, cable in enumerate([0, 35, 80])
    }
    paddles = list(tables)
    hits = read_csv("examples/time/calorimeter.csv")
    tables["calorimeter"] = in_order(4 * hits["ticks"], energy=hits["energy"])
    _, times, counts = find_events([tables[name]["aligned_ns"] for name in paddles], 2, 20)
    rows, showers = rows_within(tables["calorimeter"], times, times + 170), read_csv("showers.csv")
    assert (
        len(times) > 100
        and showers["time"].tolist() == times.tolist()
        and showers["paddles"].tolist() == counts.tolist()
    )
    np.testing.assert_allclose(
        showers["energy"], [part.sum() for part in np.split(rows["energy"], rows["offsets"][1:-1])]
    )
    _, times, _ = find_events([tables[name]["aligned_ns"] for name in paddles], 3, 20)
    for name, table in tables.items():
        assert_table("hits.h5", f"built_{name}", rows_within(table, times, times + 170))


def test_times_since_1970_keep_every_digit_and_text_stays_with_its_row():
    epoch = 1_700_000_000_000_000_001
    write_csv("a.csv", t=[epoch + 7, epoch, epoch + 100], event=[5, 6, 7], note=["second", "first", "alone"])
    write_csv("b.csv", t=[0.000000009, 0.000000111])
    run(PAIR, a__late_ns=7, b__unit_ns=1e9, b__offset_ns=epoch)
    assert_table("out.h5", "built_a", {"aligned_ns": [epoch, epoch + 7], "event": [6, 5], "note": ["first", "second"]})
    assert_table("out.h5", "built_b", {"aligned_ns": [epoch + 9], "offsets": [0, 1]})


def test_rows_meet_only_within_their_run():
    write_csv("a.csv", run=[1, 1, 2, 4], t=[100, 900, 100, 5])
    write_csv("b.csv", run=[1, 2, 2, 3, 4], t=[905, 1, 103, 5, 0])
    run(PAIR, job__slice_ns=50, job__block_ns=100)
    expected = {"run": [1, 2, 4], "block": [1, 1, 0], "event": [1, 1, 0], "time": [900, 100, 0]}
    assert_table("out.h5", "events", expected)
    write_csv("b.csv", run=[0, 4], t=[100, 0])
    run(PAIR)
    assert_table("out.h5", "events", {"run": [4]})
    write_csv("b.csv", t=[100])
    assert "b.csv has run 0, and is joined with an input of run" in run(PAIR, status=1)["error"]


def test_a_row_beyond_its_lateness_stops_the_job_or_is_counted():
    tables = write_pair([10, 500, 400, 2000, 1899, 1900], [12, 405, 1900])
    error = run(PAIR, a__late_ns=100, status=1)["error"]
    assert 'a.csv: row 5 of "a" comes 101 ns late, and a.late_ns allows 100.' in error and not Path("out.h5").exists()
    summary = run(PAIR, a__late_ns=100, a__on_late="skip")
    assert list(summary["counted"]["late_rows"].values()) == [1] and "row 5" in summary["stderr"]
    tables["a"] = in_order(np.array([10, 500, 400, 2000, 1900]))
    assert assert_built("out.h5", "built", tables, "ab", least=2, window=10) == 3


def test_what_cannot_work_is_refused():
    write_pair([1, 2], [2, 3])
    write_csv("odd.csv", t=[1, "nan"])
    plain = "[source]\nfiles = a.csv\nevent_column =\n[sink output]\ntables = rows\nfile = out.h5\n"
    for job, keys, status, words in [
        (PAIR, {"job__overlap_ns": 9}, 2, "Set job.overlap_ns to at least 10."),
        (PAIR, {"job__overlap_ns": 10, "built__dead_ns": 12}, 2, "at least 11."),
        (PAIR, {"job__slice_ns": 0}, 2, "job.slice_ns: it must be from 1"),
        (PAIR, {"built__least": 3}, 2, "the number of inputs, which is 2"),
        (PAIR, {"built__inputs": "a; c"}, 2, '"c" is no table that is joined by time. Those are a, b.'),
        (PAIR, {"a__join_time": "when"}, 1, '"when"'),
        (PAIR, {"a__offset_ns": "1; 2"}, 2, "there are 2 values for 1 input"),
        (PAIR, {"a__files": "odd.csv"}, 1, 'odd.csv: row 2 of "a" has t = nan'),
        (PAIR.replace("join_time = t\n", "", 1), {}, 2, '"a" needs the key `join_time`'),
        (plain, {"job__slice_ns": 5}, 2, "no source has `join_time`"),
    ]:
        Path("job.ini").write_text(job)
        options = [f"--param={key.replace('__', '.')}={value}" for key, value in keys.items()]
        assert words in vesper("run", "job.ini", *CPU, *options, status=status).stderr


def test_histograms_variations_and_shards_see_each_row_and_event_once():
    random = np.random.default_rng(5)
    tables = write_pair(*(np.sort(random.integers(0, 20_000, 300)) for _ in "ab"))
    histogram = "[factory {0}]\ntype = histogram\nx = {1}.t\nbins = 1\nlow = 0\nhigh = 1e5\n"
    job = PAIR + histogram.format("own", "a") + histogram.format("paired", "built_a")
    job += "[variation wider]\nbuilt.window_ns = 40\n[sink counts]\ntables = own; paired\nfile = counts.h5\n"
    run(job, job__slice_ns=50)
    expected = []
    for window in (10, 40):
        _, times, _ = find_events([one["aligned_ns"] for one in tables.values()], 2, window)
        expected.append(len(rows_within(tables["a"], times, times + window)["aligned_ns"]))
    assert read_h5("counts.h5", "own")["count"].sum() == 300
    assert [count for count in read_h5("counts.h5", "paired")["count"] if count] == expected
    for shard in ("1/2", "2/2"):
        run(PAIR, "--shard", shard, job__slice_ns=50)
    vesper("merge", *sorted(Path().glob("out.shard*.h5")), "-o", "merged.h5")
    assert assert_built("merged.h5", "built", tables, "ab", least=2, window=10) > 20


def test_a_condition_may_change_only_between_slices():
    write_pair([10, 1010, 1600], [5])
    write_csv("one.csv", gain=[1])
    write_csv("two.csv", gain=[2])
    write_csv("gains.csv", since=["@0", "@1500"], until=["@1499", ""], file=["one.csv", "two.csv"])
    job = "[source a]\nfiles = a.csv\njoin_time = t\n[condition gains]\nintervals = gains.csv\n"
    job += "[table scaled]\nvalue = a.t * gains.gain\n[sink output]\ntables = scaled\nfile = out.h5\n"
    assert "changes within the slice from 1000 to 2000 ns" in run(job, job__slice_ns=1000, status=1)["error"]
    run(job, job__slice_ns=500)
    assert_table("out.h5", "scaled", {"value": [10, 1010, 3200]})


def test_a_rule_of_ones_own_gets_its_rows_and_is_held_to_the_overlap():
    Path("own.c").write_text("""
        #include <vesper/slices.h>
        VSP_TABLE(start, (int64_t, first_ns), (int64_t, last_ns));
        VSP_TABLE(pulse, (int64_t, aligned_ns), (uint16_t, t));
        VSP_KERNEL(own, IN_LIST(vsp_timed, tables), IN(pulse, a), UNFOLD(start, built, a))
        {
            VSP_FOR_ROWS(i, a) {
                VSP_EMIT(row, built);
                built.first_ns[row] = a.aligned_ns[i] - a.t[i] % 10;
                built.last_ns[row] = a.aligned_ns[i];
            }
        }
    """)
    build("cc -shared -fPIC own.c -o own.so $(pkg-config --cflags --libs vesper)")
    write_pair([13, 109], [9, 10, 13, 99, 101])
    job = PAIR.replace("common", "own").replace("type = coincidence\nwindow_ns = 10", "type = own")
    run(job, *CPU, job__slice_ns=3, job__overlap_ns=9)
    assert_table("out.h5", "built_b", {"t": [10, 13, 101], "offsets": [0, 2, 3]})
    assert "beyond its slice's overlap" in run(job, *CPU, job__slice_ns=3, job__overlap_ns=5, status=1)["error"]


def test_a_camera_is_joined_by_its_hits_and_triggers_across_a_turn_of_its_clock():
    random = np.random.default_rng(2)
    start = 2**34 - 40_000_000
    ticks = start + np.sort(random.integers(0, 80_000_000, 3000))
    edges = ticks[::40] // 2 * 2 - 20
    stream = [(at + random.integers(0, 5000), tpx3.hit(at % 200, 7, 1 + at % 99, int(at))) for at in ticks.tolist()]
    stream += [(at, tpx3.trigger(at, count=index + 1)) for index, at in enumerate(edges.tolist())]
    words = [word for _, word in sorted(stream)]
    tpx3.write([*tpx3.global_time(start), *words], size=50)
    nearest = lambda ns: np.floor(ns + 0.5).astype(np.int64)  # noqa: E731
    counters = nearest(ticks[::60] * tpx3.TICK_NS)
    write_csv("counter.csv", t=counters)
    examples = ROOT / "examples" / "timepix"
    job = f"""
        [job]
        plugins = common; timepix
        [source camera]
        files = in.tpx3
        list_triggers = true
        late_ns = 1e5
        join_time = raw_hits.time_ns; triggers.time_ns
        offset_ns = 3
        [source counter]
        files = counter.csv
        join_time = t
        [condition layout]
        file = {examples}/single.csv
        [condition mask]
        file = {examples}/mask.csv
        [condition pixel_map]
        type = timepix_pixel_map
        [factory built]
        type = trigger
        inputs = triggers
        after_ns = 10000
        [factory decode]
        type = timepix_decode
        in.words = built_raw_hits
        [sink output]
        tables = built; built_raw_hits; built_triggers; built_counter; hits
        file = out.h5
    """
    run(job, *CPU)
    tables = {
        "raw_hits": in_order(nearest(ticks * tpx3.TICK_NS) + 3, column=ticks % 200, tot=1 + ticks % 99),
        "triggers": in_order(nearest(edges * tpx3.TICK_NS) + 3),
        "counter": in_order(counters),
    }
    assert assert_built("out.h5", "built", tables, ["triggers"], after=10_000) == len(edges)
    times = tables["triggers"]["aligned_ns"]
    assert_table(
        "out.h5", "hits", {"ticks": rows_within({**tables["raw_hits"], "ticks": ticks}, times, times + 10_000)["ticks"]}
    )
    assert (
        "Give the other inputs the opposite offset"
        in vesper("run", "job.ini", "--param=camera.offset_ns=1e10", status=2).stderr
    )


def test_memory_does_not_follow_an_input_that_is_far_ahead():
    peaks = []
    for rows in (100_000, 2_000_000):
        write_flat("a.h5", t=np.arange(rows) * 100)
        write_flat("b.h5", t=np.arange(rows) * 100 + 10**12)
        peaks.append(peak_mib(PAIR, *CPU, a__files="a.h5", b__files="b.h5", job__batch=4)[0])
    # Holding all of one input would take 30 MiB more.
    assert peaks[1] < peaks[0] + 25
    error = run(PAIR, a__files="a.h5", b__files="b.h5", a__late_ns=1e12, a__event_limit="4 MiB", status=1)["error"]
    assert "a.h5: the rows that wait for one slice take more than the 4" in error


@contextlib.contextmanager
def started(*command, **options):
    with subprocess.Popen(command, env=environment(), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def on_pipes(job, *options):
    """Starts the job beside the named pipes a.csv and b.csv, with its messages in `log`."""
    for name in ("a.csv", "b.csv"):
        Path(name).unlink(missing_ok=True)
        os.mkfifo(name)
    Path("job.ini").write_text(job)
    command = ["vesper", "run", "job.ini", *CPU, "--summary", "summary.json", *options]
    # A sink holds nothing back from a pipe.
    with (
        open("log", "w") as log,
        open("printed", "w") as printed,
        started(*command, stdout=subprocess.PIPE, stderr=log) as process,
        started("cat", stdin=process.stdout, stdout=printed),
    ):
        yield process


def await_text(path, pattern):
    deadline = time.monotonic() + DEADLINE
    while not (found := re.search(pattern, Path(path).read_text(), re.S)):
        assert time.monotonic() < deadline, f"{path} lacks {pattern!r}:\n{Path('log').read_text()}"
        time.sleep(0.01)
    return found


def test_one_sender_may_finish_either_input_before_it_begins_the_other():
    random = np.random.default_rng(3)
    tables = {name: in_order(random.integers(0, 10**6, 20_000)) for name in "ab"}
    for name, table in tables.items():
        write_csv(f"{name}.txt", t=table["aligned_ns"])
    patient = settings(job__slice_ns=5000, a__silence_seconds=0, b__silence_seconds=0)
    for names in ("ab", "ba"):
        sender = "; ".join(f"cat {name}.txt >{name}.csv" for name in names)
        with on_pipes(PAIR, *patient) as process, started("sh", "-c", sender):
            assert process.wait(DEADLINE) == 0, Path("log").read_text()
        assert assert_built("out.h5", "built", tables, "ab", least=2, window=10)

    with on_pipes(PAIR, *patient, *settings(a__files="tcp-listen://127.0.0.1:0", a__type="csv")) as process:
        port = await_text("log", r"listening on 127.0.0.1:(\d+) ")[1]
        with started("sh", "-c", "cat b.txt >b.csv"):
            with socket.create_connection(("127.0.0.1", int(port)), DEADLINE) as connection:
                text = Path("a.txt").read_bytes()
                for first in range(0, len(text), 997):
                    connection.sendall(text[first : first + 997])
            assert process.wait(DEADLINE) == 0, Path("log").read_text()
    assert assert_built("out.h5", "built", tables, "ab", least=2, window=10)


def test_a_sender_that_is_far_ahead_is_held_back():
    text = csv_text(t=range(10**7, 10**7 + 300_000)).encode()
    with on_pipes(
        PAIR, "--param=a.ahead_limit=64 KiB", "--param=a.silence_seconds=0", "--param=b.silence_seconds=1"
    ) as process:
        # Opened for reading too, it never waits for the job.
        pipe = os.open("a.csv", os.O_RDWR | os.O_NONBLOCK)
        sent = 0
        while process.poll() is None:
            with contextlib.suppress(BlockingIOError):
                sent += os.write(pipe, text[sent : sent + 65536])
            time.sleep(0.001)
        os.close(pipe)
    assert process.returncode == 1 and sent < len(text) / 2
    assert re.search(r'input "b" \(.*b.csv\) has been silent for 1 s \(b.silence_seconds\)', Path("log").read_text())


def test_a_silent_input_is_named_and_the_job_stops_or_goes_on():
    def start(name, text):
        """Its first rows are there before the job can find it silent."""
        pipe = os.open(name, os.O_RDWR)
        os.write(pipe, text.encode())
        return pipe

    job = PAIR.replace("built; built_a; built_b", "a").replace("out.h5", "-").replace("a.csv", "a.pipe\ntype = csv")
    job = job.replace("b.csv", "b.pipe\ntype = csv\nsilence_seconds = 0.05") + "[sink other]\ntables = b\nfile = b.h5\n"
    os.mkfifo("a.pipe")
    os.mkfifo("b.pipe")
    for policy in ("stop", "skip"):
        a, b = start("a.pipe", "t\n1\n5000000\n9000000\n9500000\n"), start("b.pipe", "t\n2\n3\n")
        with on_pipes(job, f"--param=b.on_silence={policy}", "--param=a.silence_seconds=0") as process:
            await_text("log", 'input "b"')
            assert "b.pipe) has been silent for 0.05 s" in Path("log").read_text()
            if policy == "skip":
                await_text("printed", "5000000")
                os.write(b, b"4\n20000000\n20000001\n")
                await_text("log", "gone on without it")
            os.close(b)
            os.close(a)
            assert process.wait(DEADLINE) == (policy == "stop")
    assert (
        '"rows_after_silence"' in Path("summary.json").read_text() and '"silences"' in Path("summary.json").read_text()
    )
    assert read_h5("b.h5", "b")["t"][:2].tolist() == [2, 3]
