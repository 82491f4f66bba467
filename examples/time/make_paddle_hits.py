#!/usr/bin/env python3
"""Writes the hits of three paddles and a calorimeter in 20 ms of a beam, as free-running digitisers would."""

import random
from pathlib import Path

LENGTH_NS, PARTICLES, NOISE = 20_000_000, 120, 100
CABLES_NS = [0, 35, 80]
TICK_NS = 4


def main() -> None:
    rng = random.Random(1)
    particles = [rng.uniform(0, LENGTH_NS) for _ in range(PARTICLES)]
    for index, cable in enumerate(CABLES_NS):
        times = [time + cable + rng.gauss(0, 2) for time in particles if rng.random() < 0.9]
        times += [rng.uniform(0, LENGTH_NS) for _ in range(NOISE)]
        Path(f"paddle{index}.csv").write_text("t\n" + "".join(f"{round(time)}\n" for time in sorted(times)))

    hits = [(time + rng.uniform(20, 150), rng.gauss(25, 4)) for time in particles for _ in range(2)]
    hits += [(rng.uniform(0, LENGTH_NS), rng.expovariate(0.2)) for _ in range(NOISE)]
    # A hit waits up to 50 µs for its turn on the link.
    hits.sort(key=lambda hit: hit[0] + rng.uniform(0, 50_000))
    rows = "".join(f"{round(time / TICK_NS)},{energy:.1f}\n" for time, energy in hits)
    Path("calorimeter.csv").write_text("ticks,energy\n" + rows)


if __name__ == "__main__":
    main()
