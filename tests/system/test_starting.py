"""Starting the runtime: what `vesper devices` says of OpenCL, and jobs that start together."""

import fcntl
import os
import shutil
from pathlib import Path

import pytest
from support import CPU, needs, vesper


@needs("opencl")
def test_devices_says_why_opencl_is_missing():
    without = vesper("devices", env={"OCL_ICD_VENDORS": "/nowhere"}).stdout
    assert "No OpenCL device: no OpenCL driver is installed. Install" in without
    assert "No OpenCL device: `workers` asks for none" in vesper("devices", *CPU).stdout
    assert "No OpenCL device" not in vesper("devices", "--workers", "opencl=1").stdout


def test_only_a_first_start_waits_for_another():
    cache = {"VESPER_CACHE": os.path.abspath("cache")}
    vesper("devices", *CPU, env=cache)
    (folder,) = Path("cache/machines").iterdir()
    (marker,) = folder.glob("*.measured")
    locks = [os.open(path, os.O_RDONLY) for path in (folder, marker)]
    for lock in locks:
        fcntl.flock(lock, fcntl.LOCK_EX)
    vesper("devices", *CPU, env=cache, under=("timeout", "60"))
    marker.write_text("")
    vesper("devices", *CPU, env=cache, under=("timeout", "2"), status=124)
    for lock in locks:
        os.close(lock)


@pytest.mark.parametrize("home", ["XDG_CACHE_HOME", "STARPU_HOME"])
def test_the_measurements_of_other_starpu_programs_are_neither_used_nor_replaced(home, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    vesper("devices", *CPU, env={"VESPER_CACHE": os.path.abspath("first")})
    (bus,) = Path("first/machines").glob("*/bus")
    shutil.copytree(bus, "home/.starpu/sampling/bus")
    (theirs,) = Path("home/.starpu/sampling/bus").glob("*.config")
    theirs.write_text("999 # Number of CPUs\n")

    vesper("devices", *CPU, env={"VESPER_CACHE": os.path.abspath("second"), home: os.path.abspath("home")})
    assert theirs.read_text() == "999 # Number of CPUs\n" and list(Path("second/machines").glob("*/bus/*.config"))
