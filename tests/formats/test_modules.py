"""Modules load only on use, and beside the libraries that the system has."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import CPU, ROOT, build, environment, needs, read_h5, run, write_h5
from support import vesper as command

PLUGINS = next(Path(shutil.which("vesper")).parent.parent.glob("lib*/vesper"))
MODULES = [
    pytest.param(
        name,
        module,
        id=module,
        marks=pytest.mark.skipif(not (PLUGINS / "modules" / f"{module}.so").exists(), reason="it isn't installed"),
    )
    for name, module in [("data.parquet", "arrow"), ("data.root", "root")]
]
COPY = "[source]\nfiles = {}\n[sink output]\ntables = hits\nfile = {}\n"
ENERGY = np.arange(6) / 2


def prepare():
    write_h5("in.h5", {"hits": ([1, 2, 3], {"energy": ENERGY})})


def test_nothing_else_loads_a_module():
    prepare()
    Path("job.ini").write_text(COPY.format("in.h5", "out.csv"))
    for arguments, words in [
        (["list"], "source and sink parquet"),
        (["run", "job.ini", *CPU, "-P", "source.type=parket"], 'Did you mean "parquet"?'),
        (["run", "job.ini", *CPU, "-P", "output.file=out.xyz"], ".root"),
    ]:
        done = command(*arguments, status=None, env={"LD_DEBUG": "files"})
        assert words in done.stdout + done.stderr
        assert "modules/arrow.so" not in done.stderr and "modules/root.so" not in done.stderr


@needs("opencl")
@pytest.mark.parametrize(("name", "module"), MODULES)
def test_a_module_works_before_and_after_opencl_and_hdf5(name, module):
    prepare()
    Path("there.ini").write_text("[job]\nworkers = cpu=1,opencl=1\n" + COPY.format("in.h5", name))
    Path("back.ini").write_text("[job]\nworkers = cpu=1,opencl=1\n" + COPY.format(name, "out.h5"))
    build(f"cc {ROOT}/tests/support/jobs_in_turn.c -o jobs $(pkg-config --cflags --libs vesper)")
    for arguments in (["there.ini", "back.ini"], [f"--load={PLUGINS}/modules/{module}.so", "back.ini"]):
        subprocess.run(["./jobs", *arguments], env=environment(), check=True, timeout=300)
        assert read_h5("out.h5", "hits")["energy"].tolist() == ENERGY.tolist()
        Path("out.h5").unlink()


@pytest.mark.parametrize(("name", "module"), MODULES[:1])
def test_a_program_with_an_older_library_is_told_the_way_out(name, module):
    prepare()
    job = COPY.format("in.h5", name)
    done = run(job, *CPU, status=None, env={"LD_PRELOAD": "libstdc++.so.6"})
    if Path(name).exists():
        pytest.skip("the system's libstdc++ is new enough")
    assert f"modules/{module}.so" in done["stderr"]
    run(job, *CPU, env={"LD_PRELOAD": done["stderr"].split("Add ")[1].split(" to LD_PRELOAD")[0]})
