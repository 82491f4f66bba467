"""Running the vesper command, and reading and writing its files."""

import collections
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import stand_in

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("VESPER_DATA", ROOT.parent / "shared" / "data"))
TIMEPIX_JOB = ROOT / "examples" / "timepix" / "job.ini"
# PoCL then offers two devices of 2 GiB.
ENVIRONMENT = {"POCL_DEVICES": "pthread pthread", "POCL_MEMORY_LIMIT": "2"}

CPU = ("--workers", "cpu=2")
OPENCL = ("--workers", "cpu=1,opencl=1", "--on", "opencl")
WAITING = ("-P", "job.wait_for_kernels=true")
MIXED = (*WAITING, "--workers", "cpu=1,opencl=2")
# CI runs the CUDA tests again with "cuda=2" and with "cuda=1,opencl=1".
CUDA_WORKERS = os.environ.get("VESPER_TEST_CUDA", "cuda=1")
CUDA = ("--workers", f"cpu=1,{CUDA_WORKERS}", "--on", "cuda")
CUDA_MIXED = (*WAITING, "--workers", f"cpu=2,{CUDA_WORKERS}")


def needs_module(name):
    found = list(Path(shutil.which("vesper")).parent.parent.glob(f"lib*/vesper/modules/{name}.so"))
    return pytest.mark.skipif(not found, reason=f"Vesper was built without the module {name}")


def needs(*things):
    return pytest.mark.needs(*things)


DEVICES = [pytest.param(OPENCL, id="opencl", marks=needs("opencl")), pytest.param(CUDA, id="cuda", marks=needs("cuda"))]
BACK_ENDS = [pytest.param(CPU, id="cpu"), *DEVICES]
MIXES = [
    pytest.param(MIXED, id="mixed", marks=needs("two opencl")),
    pytest.param(CUDA_MIXED, id="cuda-mixed", marks=needs("cuda")),
]


def environment(extra=None):
    return {**os.environ, **ENVIRONMENT, **(extra or {})}


def sanitizer_option(option):
    """The variable that adds one to AddressSanitizer's."""
    return {"ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:{option}"}


def vesper(*arguments, status=0, env=None, under=(), **options):
    command = [*under, "vesper", *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=400, env=environment(env), check=False, **options
    )
    assert status is None or done.returncode == status, f"{command} ended with {done.returncode}:\n{done.stderr}"
    return done


PATIENCE = 180


def wait_for(condition, what="a state"):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"it has waited in vain for {what}"
        time.sleep(0.01)
    return found


def without_measurements():
    """The variable for a cache in the test's folder that has the usual one's kernels, and nothing else."""
    usual = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "vesper")
    kernels, own = Path(os.environ.get("VESPER_CACHE", usual), "kernels"), Path("cache").resolve()
    if not own.exists():
        kernels.mkdir(parents=True, exist_ok=True)
        own.mkdir()
        (own / "kernels").symlink_to(kernels)
    return {"VESPER_CACHE": str(own)}


def steady(*preloaded):
    """The words before a command whose clock runs only while all its threads sleep, so that a busy machine changes none
    of its times. steady_clock.c tells how. StarPU's measurements by that clock are kept from other tests."""
    libraries = [shutil.which(name) for name in ("steady_clock.preload", *preloaded)]
    variables = {
        "LD_PRELOAD": ":".join([*libraries, os.environ.get("LD_PRELOAD", "")]),
        **without_measurements(),
        **sanitizer_option("verify_asan_link_order=0"),
    }
    return ("env", *(f"{name}={value}" for name, value in variables.items()))


def c_tests(program):
    """The paths of a C program's tests, as it lists them itself."""
    listing = subprocess.run([program, "-l"], capture_output=True, text=True, timeout=60, check=True).stdout
    paths = re.findall(r"^(?:# )?(/\S+)$", listing, re.M)
    assert paths, f"{program} lists no tests"
    return paths


def run_c_test(program, path, *arguments, **variables):
    """Runs one of them in a process of its own, with those variables in its environment."""
    command = [program, "-p", path, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, env=environment(variables), check=False)
    assert done.returncode == 0 and f"ok 1 {path}\n" in done.stdout, done.stdout + done.stderr
    return done


def settings(**keys):
    """source__files="a" is -P source.files=a."""
    return [part for key, value in keys.items() for part in ("-P", f"{key.replace('__', '.')}={value}")]


def run(job, *arguments, status=0, env=None, under=(), **keys):
    """Runs a job file, or its text, and returns the summary, with what was printed."""
    if isinstance(job, str):
        Path("job.ini").write_text(job)
        job = "job.ini"
    with tempfile.NamedTemporaryFile() as file:
        done = vesper(
            "run", job, "--summary", file.name, *arguments, *settings(**keys), status=status, env=env, under=under
        )
        return {**json.load(file), "stdout": done.stdout, "stderr": done.stderr}


def earlier_output(path):
    """Leaves another job's output there, and returns its bytes."""
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as job:
        job.write("[job]\nplugins = synthetic\n[source]\ntype = counting\ncount = 3\n[sink output]\ntables = numbers\n")
        job.flush()
        vesper("run", job.name, "--quiet", "--workers", "cpu=1", "-P", f"output.file={path}")
    return Path(path).read_bytes()


def peak_mib(job, *arguments, **keys):
    """Returns the process's peak memory and its summary. A child of Python would count Python's own."""
    # AddressSanitizer would hold on to all that has been freed.
    sanitizer = sanitizer_option("quarantine_size_mb=0")
    summary = run(job, *arguments, env=sanitizer, under=("time", "-f", "%M", "-o", "peak"), **keys)
    return int(Path("peak").read_text()) / 1024, summary


@functools.cache
def missing(thing):
    """Why tests that need it are skipped, or None."""
    if thing == "data":
        return None if (DATA / "timepix").is_dir() else "the real data aren't there: set VESPER_DATA"
    if thing == "mpi":
        has_module = list(Path(shutil.which("vesper")).parent.parent.glob("lib*/vesper/modules/mpi.so"))
        return missing("mpirun") if has_module else "Vesper was built without MPI"
    if thing == "stand-in":
        return None if stand_in.is_built() else "the CUDA stand-in is built only in a checkout whose Vesper has CUDA"
    if thing == "cuda":
        return missing("cuda devices") if missing("stand-in") else None
    if thing == "gpu":
        is_stand_in = "stand-in" in vesper("devices").stdout
        return "nvcc's output runs only on a real GPU" if is_stand_in or missing("cuda devices") else None
    workers = {"opencl": "opencl=1", "two opencl": "opencl=2", "cuda devices": CUDA_WORKERS}.get(thing)
    if workers:
        done = vesper("devices", "--workers", workers, status=None)
    elif thing == "nvrtc":
        done = vesper(
            "check",
            TIMEPIX_JOB,
            *CPU,
            "-P",
            "output.file=-",
            "-P",
            "output.tables=words",
            "--cuda-arch",
            "sm_90",
            status=None,
        )
    else:
        return None if shutil.which(thing) else f"{thing} isn't installed"
    if done.returncode == 0:
        return None
    assert any(
        words in done.stderr for words in ("built without", "more workers than", "can't load NVRTC")
    ), done.stderr
    return done.stderr.strip()


def build(command):
    """Runs a user's shell command, with pkg-config finding the Vesper under test."""
    prefix = Path(shutil.which("vesper")).parent.parent
    found = next(prefix.rglob("vesper.pc"), None)
    if not found or missing("cc") or missing("pkg-config"):
        pytest.skip("nothing can be built against the bundle")
    Path("vesper.pc").write_text(re.sub(r"^prefix=.*", f"prefix={prefix}", found.read_text()))
    env = environment({"PKG_CONFIG_PATH": os.getcwd()})
    subprocess.run(command, shell=True, env=env, check=True, timeout=400)


def read_h5(path, table):
    with h5py.File(path) as file:
        return {name: (data.asstr() if data.dtype.kind == "O" else data)[()] for name, data in file[table].items()}


def read_csv(path):
    rows = np.atleast_1d(np.genfromtxt(path, delimiter=",", names=True))
    return {name: rows[name] for name in rows.dtype.names}


def write_h5(path, tables, run=0, block=0, time=0):
    """Each table is its rows in each event and its columns."""
    count = len(next(iter(tables.values()))[0])
    with h5py.File(path, "w") as file:
        for name, values, kind in [
            ("run", run, "u4"),
            ("block", block, "u4"),
            ("event", np.arange(count), "u8"),
            ("time", time, "i8"),
        ]:
            file[f"events/{name}"] = np.broadcast_to(values, count).astype(kind)
        for name, (counts, columns) in tables.items():
            file[f"{name}/offsets"] = offsets_of(counts).astype("u8")
            for column, values in columns.items():
                file[f"{name}/{column}"] = values


def offsets_of(counts):
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def event_of_rows(table):
    counts = np.diff(table["offsets"].astype(np.int64))
    return np.repeat(np.arange(len(counts)), counts)


def devices_used(summary):
    return {device for factory in summary["factories"].values() for device in factory["tasks"]}


def by_kind(tasks):
    """So that a test holds for any number of devices: {"cuda0": 1, "cuda1": 2} is {"cuda": 3}."""
    sums = collections.Counter()
    for device, count in tasks.items():
        sums[device.rstrip("0123456789")] += count
    return dict(sums)


def of_kind(summary, kind, key):
    """That figure of each device of a kind."""
    return [facts[key] for device, facts in summary["devices"].items() if device.startswith(kind)]
