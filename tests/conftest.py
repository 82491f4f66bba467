"""A time limit for every test, a folder of its own, and the closing count."""

import collections
import importlib.util
import itertools
import os
import re
import signal
import time

import pytest
import stand_in
from support import CUDA_WORKERS, DATA, missing

LIMIT_SECONDS = 420
ON_STAND_IN, PATCH = pytest.StashKey(), pytest.StashKey()


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, metavar="N", help="of each test's cases, run only every Nth")
    parser.addoption("--extras", choices=["only", "leave-out"], help="the tests that need ./quickstart extras")


def needs_extras(path):
    return path.parent.name in ("analysis", "formats", "python")


def pytest_ignore_collect(collection_path, config):
    if collection_path.name.startswith("test_") and config.getoption("extras"):
        return needs_extras(collection_path) != (config.getoption("extras") == "only") or None


class WithoutExtras(pytest.Module):
    def collect(self):
        pytest.skip("it needs what `./quickstart extras` fetches", allow_module_level=True)


def pytest_pycollect_makemodule(module_path, parent):
    if needs_extras(module_path) and not importlib.util.find_spec("awkward"):
        return WithoutExtras.from_parent(parent, path=module_path)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    cases = collections.defaultdict(itertools.count)
    # The cases of these folders are separate C tests.
    whole = ("api", "unit")
    items[:] = [
        item
        for item in items
        if item.path.parent.name in whole or next(cases[item.function]) % config.getoption("every") == 0
    ]


def pytest_configure(config):
    # A shell ignores it in the background, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "needs(*things): skipped without data, opencl, cuda, nvrtc or a program")
    config.addinivalue_line("markers", "cuda: set on each test that needs cuda, so that -m cuda picks them")
    config.addinivalue_line("markers", "stand_in: the same for a test that needs the stand-in, even beside a GPU")


@pytest.hookimpl(optionalhook=True, trylast=True)
def pytest_xdist_newgateway(gateway):
    """A verbose pytest first asks each worker for its version. If the worker's main thread is still busy with that,
    execnet runs the tests on another thread, where their time limit can't be set."""
    while gateway.remote_status().numexecuting:
        time.sleep(0.01)
    time.sleep(0.05)


def pytest_itemcollected(item):
    for thing in {thing for mark in item.iter_markers("needs") for thing in mark.args} & {"cuda", "stand-in"}:
        item.add_marker(thing.replace("-", "_"))


def pytest_runtest_setup(item):
    def expire(*_):
        pytest.fail(f"over the limit of {LIMIT_SECONDS} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(LIMIT_SECONDS)
    for mark in item.iter_markers("needs"):
        for thing in mark.args:
            if missing(thing):
                pytest.skip(missing(thing))
    if item.get_closest_marker("stand_in"):
        # It names the machine's own GPUs.
        item.stash[PATCH] = pytest.MonkeyPatch()
        item.stash[PATCH].delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if item.get_closest_marker("cuda") and missing("cuda devices"):
        item.stash[ON_STAND_IN] = stand_in.InEnvironment(int(re.search(r"cuda=(\d+)", CUDA_WORKERS)[1]))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item):
    """A test fails on any mistake that the stand-in finds, even where it expects its command to fail."""
    mistakes = item.stash[ON_STAND_IN].leave() if ON_STAND_IN in item.stash else ""
    if PATCH in item.stash:
        item.stash[PATCH].undo()
    assert not mistakes, mistakes[:4000]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pytest_report_header():
    return f"real data: {DATA}"


def pytest_unconfigure(config):
    signal.alarm(0)
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (len(stats.get(key, [])) for key in ("passed", "failed", "error", "skipped"))
    if any("cuda" in report.keywords for report in stats.get("passed", [])) and missing("gpu"):
        print("The CUDA tests ran on the stand-in, and not on a GPU.")
    if "VESPER_FAILURES" in os.environ:
        with open(os.environ["VESPER_FAILURES"], "a") as failures:
            for report in stats.get("failed", []) + stats.get("error", []):
                causes = [line[:300] for line in report.longreprtext.splitlines() if line.startswith("E ")]
                print(report.nodeid, *causes[:6], sep="\n", file=failures)
    line = f"{passed} passed, {failed + errors} failed, {skipped} skipped"
    print(line)
    if "VESPER_TALLY" in os.environ:
        with open(os.environ["VESPER_TALLY"], "a") as tally:
            print(line, file=tally)
