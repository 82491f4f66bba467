"""Tries the package that pip has installed, in a copy of the examples where the command has written expected.csv."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import vesper

HOME = Path(vesper.__file__).parent / "home"
MANYLINUX = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+|z))\.so")


def libraries_from_outside():
    binaries = [HOME.parent / "_native.abi3.so", HOME / "bin/vesper", *HOME.glob("lib/vesper/*.so")]
    listing = subprocess.check_output(["ldd", *binaries], text=True)
    found = re.findall(r"^\t(\S+) => (\S+)", listing, re.M)
    return {name for name, path in found if not (MANYLINUX.match(name) or path.startswith(sys.prefix))}


def assert_clusters_are_the_commands(**keys):
    job = vesper.Job.load("timepix/job.ini")
    for key, value in keys.items():
        job.set(f"job.{key}", value)
    clusters, expected = (
        job.run(tables=["clusters"])["clusters"],
        np.genfromtxt("expected.csv", delimiter=",", names=True),
    )
    assert len(expected) > 0
    for name in ("x", "y", "tot", "time_ns"):
        assert np.array_equal(clusters[name], expected[name].astype(clusters[name].dtype)), name


assert not libraries_from_outside(), libraries_from_outside()
assert_clusters_are_the_commands()
if os.path.isdir("/etc/OpenCL/vendors") and os.listdir("/etc/OpenCL/vendors"):
    assert_clusters_are_the_commands(workers="cpu=1,opencl=1", on="opencl")
subprocess.run(["vesper", "run", "timepix/job.ini", "-q", "-P", "output.file=clusters.h5"], check=True)
assert Path("clusters.h5").read_bytes().startswith(b"\x89HDF")
