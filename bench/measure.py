"""Timing whole commands against each other."""

import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
Command = Sequence[str | Path | int | float]
Setting = TypeVar("Setting")
TWO_CORES: Command = ["--workers", "cpu=2"]
WIDTH = 78


@dataclass
class Effort:
    """How much the benchmarks of a GPU do. A rehearsal, on the CUDA stand-in, shows only that they run."""

    size: float = 1  # of their inputs, against the usual
    seconds_a_figure: float = math.inf  # no further round starts that would take longer
    is_rehearsal: bool = False

    def scaled(self, usual: int, tiny: int) -> int:
        return tiny if self.is_rehearsal else round(usual * self.size)


EFFORT = Effort()


@dataclass
class Row:
    """A figure from each round, or none if it was skipped. A target is a least value, or a greatest if `at_most`."""

    name: str
    values: list[float]
    unit: str
    target: float | None = None
    at_most: bool = False
    note: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def met(self) -> bool:
        return self.target is None or (self.median <= self.target if self.at_most else self.median >= self.target)

    def as_json(self) -> dict[str, Any]:
        if self.values and EFFORT.is_rehearsal:
            return {"name": self.name, "rehearsed": True}
        return {**asdict(self), **({"median": self.median, "met": self.met} if self.values else {"skipped": True})}


def show_heading(suite: str) -> None:
    columns = "" if EFFORT.is_rehearsal else f"{'median':>14}  {'range':18} target"
    print(f"\n{suite.upper():{WIDTH}} {columns}".rstrip(), flush=True)


def show(row: Row) -> None:
    cells, note = ["skipped", "", ""], row.note
    if row.values and EFFORT.is_rehearsal:
        cells[0], note = "rehearsed", ""
    elif row.values:
        cells[0] = f"{row.median:.2f} {row.unit}"
        cells[1] = f"{min(row.values):.2f} to {max(row.values):.2f}" if len(row.values) > 1 else ""
        if row.target is not None:
            cells[2] = f"{'<=' if row.at_most else '>='} {row.target:g}: {'met' if row.met else 'MISSED'}"
    line = f"{row.name:{WIDTH}} {cells[0]:>14}  {cells[1]:18} {cells[2]}".rstrip()
    print(line + (f"\n    {note}" if note else ""), flush=True)


@contextmanager
def folder_on_tmpfs() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="vesper-bench-", dir="/dev/shm") as folder:
        yield Path(folder)


def output_of(command: Command, given: str = "") -> str:
    return subprocess.run(
        [str(part) for part in command], input=given, stdout=subprocess.PIPE, text=True, check=True, timeout=900
    ).stdout


def seconds_of(command: Command, expected: object = None, given: str = "") -> float:
    """The command must print what is expected, unless that is None."""
    start = time.perf_counter()
    printed = output_of(command, given).strip()
    seconds = time.perf_counter() - start
    require(expected is None or printed == str(expected), f"{command} has printed {printed}, not {expected}")
    return seconds


def summary_of(command: Command) -> Any:
    with tempfile.NamedTemporaryFile() as file:
        output_of([*command, "--summary", file.name])
        return json.load(file)


def has_device(kind: str) -> bool:
    return not subprocess.run(
        ["vesper", "devices", "--workers", f"{kind}=1"], capture_output=True, check=False
    ).returncode


def alternate(rounds: int, *runs: Callable[[], float]) -> list[list[float]]:
    """Each run's times, taken in turn so that a machine's slow spells hit all alike."""
    times: list[list[float]] = [[] for _ in runs]
    start = time.monotonic()
    for done in range(1, rounds + 1):
        for own, run in zip(times, runs):
            own.append(run())
        if EFFORT.is_rehearsal or (time.monotonic() - start) / done * (done + 1) > EFFORT.seconds_a_figure:
            break
    return times


def fastest(run: Callable[[Setting], float], settings: Sequence[Setting], rounds: int = 2) -> Setting:
    times = alternate(rounds, *(partial(run, setting) for setting in settings))
    return min(zip(times, settings), key=lambda pair: min(pair[0]))[1]


def compare(
    name: str,
    rounds: int,
    ours: Callable[[], float],
    peer: Callable[[], float],
    target: float | None,
    note: str,
    more_work: float = 1,
) -> Row:
    """How many times as fast Vesper is. It does `more_work` times as much as the peer."""
    theirs, own = alternate(rounds, peer, ours)
    note = f"{statistics.median(own):.2f} s against {statistics.median(theirs):.2f} s; {note}"
    return Row(name, [more_work * a / b for a, b in zip(theirs, own)], "x", target, note=note)


def against_fixed_batches(
    name: str, rounds: int, run: Callable[[int], float], sizes: Sequence[int], target: float = 0.95
) -> Row:
    """`run` takes the batch size, or 0. The best is chosen before the rounds that count, or luck would choose it."""
    best = fastest(run, sizes, 3)
    return compare(
        f"{name}: adaptive batches against the best fixed size",
        2 * rounds + 1,
        partial(run, 0),
        partial(run, best),
        target,
        f"--batch {best} is the best of {', '.join(map(str, sizes))}",
    )


def require(condition: bool, what: str) -> None:
    if not condition:
        raise SystemExit(f"bench: {what}")
