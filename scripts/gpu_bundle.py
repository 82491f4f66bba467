"""Makes one folder that runs Vesper's tests and benchmarks on a machine with only the CUDA toolkit and driver.

`make gpu-bundle` calls it. The libraries are packed, and with them the data, this Python and what the tests import.
"""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LIMIT_MIB = 50
# The driver needs the machine's own C library, and must itself be the machine's own. NVRTC is too large.
THEIRS = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util|gcc_s|stdc\+\+|cuda|nvrtc|nvidia-.*))\.so")
# With it at hand, a run on no GPU could pass for a real one. The program is linked with it.
STAND_IN = ("*stand-in*", "cuda-program")
# What `./quickstart extras` adds needs gigabytes of libraries.
EXTRAS = ("python", "lib", "root.so", "arrow.so", "onnx.so", "onnx-peer")
# Each has a copy of the library, so they are packed.
LARGE_HELPERS = ("by-hand", "kernel-times", "vesper-unit-test")
UNWANTED = shutil.ignore_patterns(
    "__pycache__",
    "tests",
    "test",
    "*.a",
    "*.pyi",
    "config-*",
    "idlelib",
    "tkinter",
    "ensurepip",
    "lib2to3",
    "pydoc_data",
    "site-packages",
    "dist-packages",
    "sitecustomize.py",
    "*_mpi",
    "_simd.*",
    "_dbm.*",
    "_curses*",
    "_test[a-z]*",
    "distutils",
    "f2py",
)


def binaries(folder: Path) -> list[Path]:
    def is_elf(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(4) == b"\x7fELF"

    return [path for path in sorted(folder.rglob("*")) if path.is_file() and not path.is_symlink() and is_elf(path)]


def add_libraries(folders: list[Path], to: Path) -> None:
    """Copies what the folders' programs load."""
    programs = [program for folder in folders for program in binaries(folder)]
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    for name, path in set(re.findall(r"^\t(\S+) => (/\S+)", listing, re.M)):
        if not THEIRS.match(name) and not name.startswith("libvesper"):
            shutil.copy(path, to / name)


def add_data(to: Path) -> None:
    """A test that finds any of the real data expects all of them."""
    data = Path(os.environ.get("VESPER_DATA", ROOT.parent / "shared" / "data"))
    for name in ("timepix", "telescope", "dimuon", "events"):
        if (data / name).is_dir():
            shutil.copytree(data / name, to / name, copy_function=shutil.copyfile)
    for folder in to.rglob(""):
        folder.chmod(0o755)


def pack_system(bundle: Path) -> None:
    for name in ("pytest", "xdist.plugin", "execnet", "numpy", "h5py"):
        importlib.import_module(name)
    standard = Path(sysconfig.get_path("stdlib"))
    files = [
        Path(file)
        for name, module in sys.modules.items()
        if "." not in name and name != "__main__" and (file := getattr(module, "__file__", None))
    ]
    packages = {
        file.parent if file.stem == "__init__" else file
        for file in files
        if any(part.endswith("-packages") for part in file.parts)
    }
    with tempfile.TemporaryDirectory() as name:
        home = Path(name) / "system"
        (home / "bin").mkdir(parents=True)
        shutil.copy(sys.executable, home / "bin" / "python3")
        shutil.copytree(standard, home / "lib" / standard.name, ignore=UNWANTED)
        for package in packages:
            # Debian's h5py imports its own tests.
            unwanted = shutil.ignore_patterns("__pycache__", "*_mpi") if package.name == "h5py" else UNWANTED
            if package.is_dir():
                shutil.copytree(
                    package, home / "lib" / standard.name / package.name, ignore=unwanted, ignore_dangling_symlinks=True
                )
            else:
                shutil.copy(package, home / "lib" / standard.name)
        add_libraries([home, bundle], home / "lib")
        subprocess.run(["strip", "--strip-debug", *binaries(home / "lib")], check=True)
        add_data(home / "data")
        (home / "helpers").mkdir()
        for program in LARGE_HELPERS:
            shutil.move(bundle / "helpers" / program, home / "helpers")
        packing = ["tar", "-I", "xz -T0 -1", "-cf", f"{bundle}/system.tar.xz", "-C", name, "system"]
        subprocess.run(packing, check=True)
        # The other machine may have no xz.
        shutil.copy(home / "lib" / "liblzma.so.5", bundle / "lib")


def add_adl_queries(folder: Path) -> None:
    """Their expressions are compiled here, since the other machine may have no compiler for its processor."""
    shutil.copy(ROOT / "examples" / "adl" / "simulated.h5", folder)
    for job in sorted(folder.glob("q*.ini")):
        subprocess.run(["vesper", "build", job, "--workers", "cpu=1"], stdout=subprocess.DEVNULL, check=True)


def main(bindir: Path, libdir: Path, includedir: Path, helpers: Path, bundle: Path) -> None:
    # Under the stand-in, ldd would list its libraries in the place of CUDA's.
    os.environ.pop("LD_PRELOAD", None)
    os.environ["LD_LIBRARY_PATH"] = ":".join(
        folder for folder in os.environ["LD_LIBRARY_PATH"].split(":") if "stand-in" not in Path(folder).name
    )
    shutil.rmtree(bundle, ignore_errors=True)
    extras = shutil.ignore_patterns(*EXTRAS)
    shutil.copytree(bindir, bundle / "bin", ignore=extras)
    shutil.copytree(libdir / "vesper", bundle / "lib" / "vesper", ignore=extras)
    shutil.copy(libdir / "libvesper.so.0", bundle / "lib")
    shutil.copytree(includedir, bundle / "include")
    shutil.copytree(helpers, bundle / "helpers", ignore=shutil.ignore_patterns(*STAND_IN, *EXTRAS))
    for name in ("time", "addr2line", "xz"):
        shutil.copy(shutil.which(name) or sys.exit(f"gpu-bundle: install the program {name}."), bundle / "helpers")
    # The other machine's processor may lack this one's instructions.
    compiler = shlex.split(os.environ.get("CC", "cc"))
    subprocess.run(
        [*compiler, "-O3", ROOT / "bench" / "plain_timepix.c", "-o", bundle / "helpers" / "plain-timepix"], check=True
    )
    for name in ("tests", "bench", "examples"):
        shutil.copytree(ROOT / name, bundle / name, ignore=shutil.ignore_patterns("__pycache__", "*.h5", *STAND_IN))
    located = f"PKG_CONFIG=pkg-config --define-variable=prefix={bindir.parent}"
    environment = {**os.environ, "PKG_CONFIG_PATH": str(libdir / "pkgconfig")}
    subprocess.run(["make", "-s", "-C", bundle / "examples" / "native", located], env=environment, check=True)
    for name in ("pyproject.toml", "COPYING"):
        shutil.copy(ROOT / name, bundle)
    shutil.copy(ROOT / "scripts" / "run-on-gpu", bundle / "run")
    subprocess.run(["strip", "--strip-debug", *binaries(bundle)], check=True)
    # After the stripping, which would take their checksums away.
    add_adl_queries(bundle / "examples" / "adl")
    pack_system(bundle)

    size = sum(path.stat().st_size for path in bundle.rglob("*") if path.is_file()) / 2**20
    print(f"{bundle.resolve()} has {size:.0f} MiB. Copy it to a machine with a GPU and call its ./run.")
    if size > LIMIT_MIB:
        sys.exit(f"gpu-bundle: that is over the limit of {LIMIT_MIB} MiB.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
