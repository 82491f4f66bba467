"""Snapshots from C, through snapshots.c."""

import pytest
from support import c_tests, run_c_test

PROGRAM = "vesper-snapshots-test"


@pytest.mark.parametrize("name", c_tests(PROGRAM))
def test_snapshots(name):
    run_c_test(PROGRAM, name)
