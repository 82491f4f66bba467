"""Pointers to any memory, and the headers for physics on devices."""

import re
from pathlib import Path

import numpy as np
import pytest
from physics_cases import write_input
from support import BACK_ENDS, CPU, DEVICES, ROOT, devices_used, read_h5, run, write_h5

POINTERS = """[job]
plugins = pointers
[source]
files = in.h5
[factory pointers]
[factory pointer_into_fold]
[sink output]
tables = outcomes
file = out.h5
[sink total]
tables = tallies
file = total.h5
"""


@pytest.mark.parametrize("where", BACK_ENDS)
def test_a_helper_takes_pointers_to_any_memory(where):
    n = np.random.default_rng(3).integers(0, 100, (50, 4))
    write_h5("in.h5", {"samples": (np.full(50, 4), {"n": n.ravel()})})
    assert ("cpu" in devices_used(run(POINTERS, *where))) == (where == CPU)
    sums = [n.sum(1), 2 * n.sum(1), n @ [2, 3, 5, 7], n @ [2, 20, 200, 2000], n[:, :2].sum(1), 3 * n[:, :2].max(1) + 3]
    assert np.array_equal(read_h5("out.h5", "outcomes")["n"].T, [*sums, n[:, 3] * n[:, 0] + n[:, 1], np.full(50, 11)])
    assert read_h5("total.h5", "tallies")["total"].tolist() == [n.sum()]


@pytest.mark.parametrize("where", DEVICES)
def test_the_headers_for_physics_give_a_device_the_values_of_the_cpu(where):
    write_input()
    run(Path("job.ini"), *CPU, output__file="expected.h5")
    assert "cpu" not in devices_used(run(Path("job.ini"), *where))
    for table in ("pairs", "kinematics", "matrices", "found"):
        np.testing.assert_equal(read_h5("out.h5", table), read_h5("expected.h5", table))


@pytest.mark.skipif(not (ROOT / "docs").exists(), reason="the bundle has no docs")
def test_the_examples_of_the_manual_are_those_that_are_tested():
    tested = "".join((ROOT / "tests" / "plugins" / "physics.c").read_text().split())
    blocks = re.findall(r"```c\n(.*?)```", (ROOT / "docs" / "physics.md").read_text(), re.S)
    assert blocks and all("".join(block.split()) in tested for block in blocks)
