"""Vesper inside a program, through api.c, embed.c and the example."""

import os
import shutil
import subprocess

import pytest
from support import ROOT, build, c_tests, environment, needs, run_c_test


def c_test(name, **variables):
    run_c_test("vesper-embed-test", name, STARPU_HOME=os.getcwd(), STARPU_PERF_MODEL_DIR=os.getcwd(), **variables)


@pytest.mark.parametrize("name", c_tests("vesper-api-test"))
def test_c_api(name):
    assert run_c_test("vesper-api-test", name).stderr == ""


@pytest.mark.parametrize("name", c_tests("vesper-embed-test"))
def test_in_c(name):
    c_test(name)


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=needs(kind)) for kind in ("opencl", "cuda")])
def test_a_job_uses_the_programs_own_device(kind):
    c_test("/guest/jobs-share-the-programs-starpu", VESPER_TEST_ON=kind, STARPU_OPENCL_ON_CPUS="1")


def test_the_example_builds_and_checks_its_own_result():
    shutil.copy(ROOT / "examples" / "embed" / "main.c", ".")
    build("cc main.c $(pkg-config --cflags --libs vesper)")
    done = subprocess.run(["./a.out"], capture_output=True, text=True, timeout=200, env=environment(), check=True)
    assert "as expected" in done.stdout
