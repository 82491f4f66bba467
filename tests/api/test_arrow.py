"""Arrow's C interfaces, through arrow.c and the example. Those for devices are among the tests of commands."""

import shutil
import subprocess

import pytest
from support import ROOT, build, c_tests, environment, run_c_test


@pytest.mark.parametrize("name", c_tests("vesper-arrow-test"))
def test_in_c(name):
    run_c_test("vesper-arrow-test", name)


def test_the_example_builds_and_prints_its_histogram():
    shutil.copy(ROOT / "examples" / "arrow" / "main.c", ".")
    build("cc main.c $(pkg-config --cflags --libs vesper)")
    done = subprocess.run(["./a.out"], capture_output=True, text=True, timeout=200, env=environment(), check=True)
    assert done.stdout == "0 to 50: 2\n50 to 100: 1\n"
