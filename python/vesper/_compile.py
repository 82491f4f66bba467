"""Factories from kernel source, through `vesper build`."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from . import _factory, _native
from ._errors import LOG, CompileError

PACKAGE = Path(__file__).resolve().parent
# A wheel has the installation inside the package. Otherwise the package is PREFIX/lib/vesper/python/vesper.
HOME = PACKAGE / "home" if (PACKAGE / "home").is_dir() else PACKAGE.parents[3]
COMMAND = HOME / "bin" / "vesper"
EXTENSIONS = {"c": ".c", "c++": ".cpp"}


@functools.cache
def builds_folder(process: int) -> str:
    """The builds stay until the process ends, so that debuggers find their sources. A forked child has its own."""
    folder = tempfile.mkdtemp(prefix="vesper-python-")
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == process else None)
    return folder


def compile(text: str, *, options: Sequence[str] = (), language: str = "c") -> list[str]:
    """Makes the factories of kernel source known to every job, and returns their names.

    Each takes the place of an earlier one of its name that `compile` or `factory` has made. Jobs that are running keep
    the old code. The kernels are checked for every back end, and `options` are those of `vesper build`, such as "-lm".
    """
    if language not in EXTENSIONS:
        raise ValueError(f"the language is 'c' or 'c++', not {language!r}.")
    if isinstance(options, str):
        raise TypeError(f"options are a list, such as {options.split()!r}.")
    folder = Path(tempfile.mkdtemp(dir=builds_folder(os.getpid())))
    source = folder / f"text{EXTENSIONS[language]}"
    source.write_text(f"#include <vesper.h>\n#line 1\n{text.removeprefix(chr(0xFEFF))}\n", encoding="utf-8")
    command = [str(COMMAND), "build", str(source), "-iquote", os.getcwd(), *options]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    printed = done.stderr.decode(errors="replace").replace(f"{folder}/", "").strip()
    if done.returncode:
        shutil.rmtree(folder)
        raise CompileError(printed)
    if printed:
        LOG.warning("%s", printed)
    _native.define_plugin(os.fsencode(source.with_suffix(".so")))
    names = [name for name, file in _native.list_factory_types() if file == str(source)]
    _factory.forget(names)
    return names
