"""Hatchling's hook for the wheel. It builds Vesper, and puts the installation into the package as the folder `home`,
with every library that manylinux doesn't promise."""

import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "_build"
OF_THE_MACHINE = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+|z))\.so")
# Plugins, hwloc's own too, link these by name. The others get a name of their own, so that they can't be mistaken for
# another release in the same process. auditwheel does that too, but leaves GLib to the machine and takes its GIO.
KEEP_THEIR_NAMES = re.compile(r"lib(vesper|starpu.*|hwloc|OpenCL|cudart)\.so")
# From home/lib, where NVIDIA's wheels have NVRTC for CUDA 13 and 12.
NVRTC_FOLDERS = ["../../../nvidia/cu13/lib", "../../../nvidia/cuda_nvrtc/lib"]


def call(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def binaries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*")) if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]


def install(work: Path, package: Path) -> None:
    call(ROOT / "scripts" / "build-vesper", BUILD.name, "fast", *shlex.split(os.environ.get("VESPER_CONFIGURE", "")))
    make = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(BUILD), "EXTRAS="]
    call(*make, "install", f"DESTDIR={work}")
    call(*make, "modules/_native.abi3.so", f"EXTRAS_PYTHON={sys.executable}")

    prefix = work / (ROOT / "_prefix").relative_to("/")
    # MPI must be the cluster's own. The files for pkg-config and CMake have this machine's paths.
    unwanted = shutil.ignore_patterns("modules", "pkgconfig", "cmake", "*.la", "libvesper.so", "libvesper.so.*.*")
    shutil.copytree(prefix, package / "home", ignore=unwanted)
    shutil.copy(BUILD / "modules" / "_native.abi3.so", package)


def needed_libraries(package: Path) -> dict[str, Path]:
    listing = call("env", f"LD_LIBRARY_PATH={package / 'home' / 'lib'}", "ldd", *binaries(package))
    if absent := set(re.findall(r"^\t(\S+) => not found", listing, re.M)):
        raise RuntimeError(f"The wheel needs {', '.join(sorted(absent))}, which the loader doesn't find.")
    found = {name: Path(path) for name, path in re.findall(r"^\t(\S+) => (/\S+)", listing, re.M)}
    return {name: path for name, path in found.items() if not (OF_THE_MACHINE.match(name) or package in path.parents)}


def add_licences(libraries: dict[str, Path], to: Path) -> None:
    """Debian has a statement for each of its packages. StarPU's licence is Vesper's."""
    to.mkdir(parents=True)
    shutil.copy(ROOT / "COPYING", to / "vesper-and-starpu")
    if shutil.which("dpkg-query"):
        patterns = [f"*/{path.resolve().name}" for path in libraries.values()]
        owners = subprocess.run(["dpkg-query", "--search", *patterns], capture_output=True, text=True, check=False)
        for name in set(re.findall(r"^([^:\s]+):", owners.stdout, re.M)):
            if (statement := Path("/usr/share/doc") / name / "copyright").exists():
                shutil.copy(statement, to / name)


def bundle_libraries(package: Path) -> None:
    folder, libraries = package / "home" / "lib", needed_libraries(package)
    renamed = {name: name.replace(".so", "-vesper.so", 1) for name in libraries if not KEEP_THEIR_NAMES.match(name)}
    for name, path in libraries.items():
        shutil.copyfile(path, folder / renamed.get(name, name))
    add_licences(libraries, package / "home" / "share" / "licences")

    replacements = [word for names in renamed.items() for word in ("--replace-needed", *names)]
    for binary in binaries(package):
        call("strip", "--strip-unneeded", binary)
        if binary.name in renamed.values():
            call("patchelf", "--set-soname", binary.name, binary)
        call("patchelf", *replacements, binary)
        places = [folder, *(folder / place for place in NVRTC_FOLDERS if binary.parent == folder)]
        run_path = ":".join(f"$ORIGIN/{os.path.relpath(place, binary.parent)}" for place in places)
        call("patchelf", "--set-rpath", run_path, binary)


def platform_tag(package: Path) -> str:
    versions = re.findall(r"Name: GLIBC_2\.(\d+)", call("readelf", "--version-info", *binaries(package)))
    return f"manylinux_2_{max(map(int, versions))}_{platform.machine()}"


class Hook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.work = tempfile.TemporaryDirectory()
        package = Path(self.work.name) / "vesper"
        install(Path(self.work.name) / "stage", package)
        bundle_libraries(package)
        build_data.update(pure_python=False, tag=f"cp310-abi3-{platform_tag(package)}")
        build_data["force_include"][str(package)] = "vesper"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.work.cleanup()
