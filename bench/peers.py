"""Getting the other programs that Vesper is compared with."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from measure import ROOT, Row


class Missing(Exception):
    """Says which peer can't be had, and why."""

    def row(self, name: str) -> Row:
        return Row(name, [], "", note=f"skipped: {self}")


def call(command: list[str | Path], what: str) -> str:
    if not shutil.which(command[0]):
        raise Missing(f"{what} can't be had without {Path(command[0]).name}")
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=900)
    if done.returncode:
        raise Missing(f"{what} can't be had: {(done.stderr.strip().splitlines() or ['no reason'])[0]}")
    return done.stdout.strip()


def python_with(package: str) -> str:
    return call([ROOT / "scripts" / "python-with", package, "numpy==2.1.3"], package)


def tbb(folder: Path) -> Path:
    program = folder / "tbb-peer"
    if not program.exists():
        call(
            ["c++", "-O3", "-march=native", "-o", program, ROOT / "bench" / "tbb_peer.cpp", "-ltbb"],
            "oneTBB (libtbb-dev)",
        )
    return program


def rdataframe(folder: Path) -> Path:
    """It is built with the ROOT beside this Python, whose interpreter must find its compiler in PATH."""
    program, tools = folder / "rdataframe-peer", Path(sys.base_prefix) / "bin"
    if not (tools / "root-config").exists():
        raise Missing("RDataFrame can't be had without `./quickstart extras`")
    os.environ["PATH"] += f"{os.pathsep}{tools}"
    if not program.exists():
        flags = call([tools / "root-config", "--cflags", "--libs"], "RDataFrame").split()
        options: list[str | Path] = ["-O3", "-march=native", "-fno-math-errno", "-o", program]
        source = ROOT / "bench" / "rdataframe_peer.cpp"
        call([tools / "c++", *options, source, *flags, "-lROOTNTupleUtil"], "RDataFrame")
    return program
