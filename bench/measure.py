"""Timing whole commands against each other."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
Command = Sequence[str | Path | int | float]


@dataclass
class Row:
    """A figure from each round. A target is a least value, or a greatest if `at_most`."""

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


def output_of(command: Command) -> str:
    return subprocess.run(
        [str(part) for part in command], stdout=subprocess.PIPE, text=True, check=True, timeout=900
    ).stdout


def seconds_of(command: Command) -> float:
    start = time.perf_counter()
    output_of(command)
    return time.perf_counter() - start


def alternate(rounds: int, *runs: Callable[[], float]) -> list[list[float]]:
    """Each run's times, taken in turn so that a machine's slow spells hit all alike."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(rounds):
        for own, run in zip(times, runs):
            own.append(run())
    return times


def require(condition: bool, what: str) -> None:
    if not condition:
        raise SystemExit(f"bench: {what}")
