"""Running ROOT itself, and comparing tables, for the tests of ROOT files."""

import os
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
from support import CPU, read_h5, run

TOOLS = Path(sys.base_prefix) / "bin"
COPY = "[source]\n[sink output]\n"


def run_root(macro, folder="."):
    """Returns what it has printed."""
    env = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}"}
    command = [TOOLS / "root.exe", "-l", "-b", "-q", macro]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0 and "Error" not in done.stderr, done.stderr
    return done.stdout


def copy(files, output, *options, tables="*", **keys):
    """Runs a job without factories."""
    files = "; ".join(map(str, files)) if isinstance(files, list) else files
    return run(COPY, "--quiet", *CPU, *options, source__files=files, output__file=output, output__tables=tables, **keys)


def refusal(files, **keys):
    """The message, beside which ROOT has printed nothing."""
    printed = copy(files, "refused.h5", status=None, **keys)["stderr"]
    assert not Path("refused.h5").exists() and all(
        line.startswith("vesper: ") for line in printed.splitlines()
    ), printed
    return printed.splitlines()[-1]


def lists_in(path, table):
    """The columns of a table in Vesper's HDF5, as lists with one for each event."""
    columns = read_h5(path, table)
    counts = np.diff(columns.pop("offsets")).astype(int)
    arrays = {name: values.tolist() if values.dtype == object else values for name, values in columns.items()}
    return {name: ak.unflatten(ak.Array(values), counts) for name, values in arrays.items()}


def check_equal(found, expected, what=""):
    """Numbers must have the same type and bits."""
    assert ak.to_list(ak.num(found)) == ak.to_list(ak.num(expected)), what
    found, expected = ak.flatten(found), ak.flatten(expected)
    if not len(expected) or "string" in str(expected.type):
        assert found.to_list() == expected.to_list(), what
    else:
        found, expected = ak.to_numpy(found), ak.to_numpy(expected)
        assert (found.dtype, found.size) == (expected.dtype, expected.size), what
        assert found.tobytes() == expected.tobytes(), what
