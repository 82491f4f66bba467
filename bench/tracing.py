"""What tracing costs the Timepix job, and converting and opening a trace of a million tasks."""

import json
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from measure import TWO_CORES, Row, alternate, output_of, require
from timepix import Beam

FACTORIES, BATCHES = 10, 100_000


def overhead(folder: Path, rounds: int) -> Row:
    beam, trace = Beam(folder), folder / "timepix"

    def timed(*options: str | Path) -> float:
        return beam.run(*TWO_CORES, *options)

    timed()
    # The difference is far smaller than the noise, so it takes many rounds, and each side goes first in turn.
    plain, traced, traced_too, plain_too = alternate(
        2 * rounds, timed, lambda: timed("--trace", trace), lambda: timed("--trace", trace), timed
    )
    tasks = json.loads(output_of(["vesper", "trace", trace, "--json"]))["tasks"]
    require(tasks > 100, "the trace is empty")
    costs = [100 * ((b + c) / (a + d) - 1) for a, b, c, d in zip(plain, traced, traced_too, plain_too)]
    note = f"{statistics.median(traced + traced_too):.3f} s against {statistics.median(plain + plain_too):.3f} s"
    return Row("Tracing the Timepix job costs", costs, "%", 3, True, f"{note}; {tasks:,} tasks on {beam.note}")


def resident_mib(process: int) -> float:
    """With its children."""
    try:
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except OSError:
        return 0
    return pages / 256 + sum(resident_mib(int(child)) for child in children)


def convert(trace: Path) -> tuple[float, float]:
    """Returns the seconds, and the peak memory of both of its processes together."""
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(["vesper", "trace", trace, "--json"], stdout=subprocess.PIPE) as converting:
        while converting.poll() is None:
            peak = max(peak, resident_mib(converting.pid))
            time.sleep(0.05)
        seconds, figures = time.perf_counter() - start, json.loads(converting.communicate()[0])
    require(figures["tasks"] == FACTORIES * BATCHES, "the trace lacks tasks")
    if (trace / "starpu.fxt_0").exists():
        with (trace / "paje.trace").open("rb") as paje:
            require(sum(line.startswith(b"20\t") for line in paje) == figures["tasks"], "paje.trace lacks tasks")
    return seconds, peak


def seconds_to_open(page: Path) -> float:
    """Chromium's own start counts too. It prints the page once its scripts have run."""
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom"]
    start = time.perf_counter()
    done = subprocess.run(["chromium", *options, page.as_uri()], capture_output=True, check=True, timeout=300)
    require(b"</output>" in done.stdout and b'"range"></output>' not in done.stdout, "the timeline wasn't drawn")
    return time.perf_counter() - start


def million(folder: Path) -> list[Row]:
    text = "[job]\nplugins = synthetic\nfuse = false\n[source]\ntype = counting\n"
    for i in range(FACTORIES):
        text += f"[factory f{i}]\ntype = plus_one\nin.in = {f't{i - 1}' if i else 'numbers'}\nout.out = t{i}\n"
    job, trace = folder / "chain.ini", folder / "million"
    job.write_text(f"{text}[sink output]\ntype = total\ntables = t{FACTORIES - 1}\n")
    output_of(["vesper", "run", job, "-q", "--workers", "cpu=2", "--batch", 1, "--events", BATCHES, "--trace", trace])
    recorded = sum(path.stat().st_size for path in trace.iterdir()) / 2**20
    seconds, peak = convert(trace)
    rows = [
        Row("Converting a trace of a million tasks", [seconds], "s", 60, True, f"{recorded:.0f} MiB were recorded"),
        Row("Its peak memory", [peak], "MiB", 1024, True),
    ]
    if shutil.which("chromium"):
        seconds_to_open(trace / "report.html")  # to get Chromium itself off the disk
        rows.append(Row("Opening its report", [seconds_to_open(trace / "report.html")], "s", 3, True))
    return rows


def measure(folder: Path, rounds: int, _device: str) -> list[Row]:
    return [overhead(folder, rounds), *million(folder)]
