"""A job of tests/plugins/physics.c, and its input."""

from pathlib import Path

import numpy as np
from support import write_h5

JOB = """[job]
plugins = physics
[source]
files = in.h5
[condition scale]
file = scale.csv
[condition map]
file = map.csv
[factory physics]
[sink output]
tables = pairs; kinematics; matrices; found
file = out.h5
"""
EVENTS = 300
EDGES = [-1, 0, 0.5, 2]
# Bins of eta, of which each has its own bins of pt, and a gap between two of them.
SCALE = [(-2, -1, -2, 0, 1.1), (-2, -1, 0, 1, 1.2), (-1, 0.5, -1, 2, 1.3), (1, 2, -2, -1, 1.4), (1, 2, 0.5, 1, 1.5)]


def write_input():
    """Returns the columns of each table."""
    random = np.random.default_rng(5)
    ranges = {"pt": (1, 60), "eta": (-3, 3), "phi": (-2, 2), "mass": (0.1, 10)}
    on_edges = [*EDGES, -2, 1, np.nan, np.inf]
    tables = {
        "muons": {name: random.uniform(*ends, 2 * EVENTS) for name, ends in ranges.items()},
        "numbers": {"value": random.uniform(-1, 1, (EVENTS, 30)) + np.pad(3 * np.eye(4)[::-1].ravel(), (0, 14))},
        "points": {
            name: random.permutation([*random.uniform(-2.3, 2.3, EVENTS - 5 * len(on_edges)), *5 * on_edges])
            for name in "xyz"
        },
    }
    write_h5("in.h5", {name: (np.full(EVENTS, 1 + (name == "muons")), columns) for name, columns in tables.items()})
    tables["map"] = random.integers(-100, 100, (5, 3, 4, 3)) / 8
    np.savetxt("map.csv", tables["map"].reshape(-1, 3), "%g", ",", header="bx,by,bz", comments="")
    np.savetxt("scale.csv", SCALE, "%g", ",", header="eta_low,eta_high,pt_low,pt_high,factor", comments="")
    Path("job.ini").write_text(JOB)
    return tables
