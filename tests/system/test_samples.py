"""What releases have stored still opens. samples/README.md says how each was made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import CPU, ROOT, build, missing, needs, read_csv, read_h5, run, vesper
from test_ranks import ONE, on_ranks

SAMPLES, JOB = ROOT / "tests" / "samples", Path("job.ini")
HITS = read_csv(SAMPLES / "hits.csv")
SHIFTED = HITS["energy"] + np.where(HITS["run"] == 1, 0.5, 2)


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("frozen"))
        shutil.copy(SAMPLES / "frozen.c", ".")
        build("cc -shared -fPIC frozen.c -o frozen.so $(pkg-config --cflags --libs vesper)")
        return Path("frozen.so").resolve()


@pytest.fixture(scope="module")
def recorded_plugin(tmp_path_factory):
    """From format 2 on a plugin is known by its machine code, unless `vesper build` has recorded its sources."""
    if missing("cc"):
        pytest.skip(missing("cc"))
    folder = tmp_path_factory.mktemp("recorded")
    shutil.copy(SAMPLES / "frozen.c", folder)
    vesper("build", "--no-check", "frozen.c", cwd=folder)
    return folder / "frozen.so"


@pytest.fixture(params=[(".", "plugin"), ("format2", "recorded_plugin")], ids=["format1", "format2"])
def stored(request):
    """A format's folder among the samples, and the plugin for it."""
    return Path(request.param[0]), request.getfixturevalue(request.param[1])


def take(plugin, *names):
    for name in ("job.ini", "hits.csv", "store.db", *names):
        if (SAMPLES / name).is_dir():
            shutil.copytree(SAMPLES / name, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(SAMPLES / name, Path(name).name)
    for folder in Path().glob("**"):
        folder.chmod(0o755)
    shutil.copy(plugin, ".")


def check_output():
    assert read_h5("output.h5", "shifted")["energy"].tolist() == SHIFTED.tolist()
    totals = read_h5("totals.h5", "totals")
    assert totals["energy"].tolist() == [HITS["energy"][HITS["run"] == number].sum() for number in (1, 2)]


def test_the_store_and_the_job_file(plugin):
    take(plugin)
    run(JOB, *CPU)
    check_output()
    Path("offset.csv").write_text("value\n9\n")
    vesper("conditions", "add", "store.db", "offset", "offset.csv", "--since", 3)


def test_hdf5_output():
    Path("dump.csv").write_text(vesper("dump", SAMPLES / "output.h5", "shifted").stdout)
    found = read_csv("dump.csv")
    assert [found[name].tolist() for name in ("run", "event")] == [HITS[name].tolist() for name in ("run", "event")]
    assert found["energy"].tolist() == SHIFTED.tolist() and found["hit"].tolist() == [0, 1, 2] * 20


def test_a_checkpoint(stored):
    folder, plugin = stored
    take(plugin, folder / "stopped")
    summary = run(JOB, *CPU, "--resume", output__tables="hits; shifted; number")
    assert 0 < summary["checkpoints"]["resumed_at"] < 20
    assert read_h5("output.h5", "number")["place"].tolist() == list(range(3, 61, 3))
    check_output()


def test_the_work_of_ranks(stored):
    folder, plugin = stored
    take(plugin, folder / "ranks")
    assert run(JOB, *CPU, "--resume")["checkpoints"]["resumed_at"] == 20
    check_output()


@needs("mpi")
def test_ranks_do_what_a_killed_one_had_not_saved(stored):
    folder, plugin = stored
    take(plugin, folder / "ranks")
    next(Path("output.h5.ranks").glob("*-rank0.share")).unlink()
    assert on_ranks(2, *ONE, "--resume")["checkpoints"]["resumed_at"] < 20
    check_output()


def test_journals_of_batches_in_format_2(recorded_plugin):
    take(recorded_plugin, "format2/ranks_to_csv")
    summary = run(JOB, *CPU, "--resume", output__file="output.csv", output__tables="shifted")
    assert summary["checkpoints"]["resumed_at"] == 20 and read_csv("output.csv")["energy"].tolist() == SHIFTED.tolist()


def test_shards(stored):
    folder, plugin = stored
    take(plugin, *(SAMPLES / folder).glob("*.shard-*"))
    for name in ("output", "totals"):
        vesper("merge", *Path().glob(f"{name}.shard-*"), "-o", f"{name}.h5")
    check_output()


def test_shards_of_both_formats_merge_together(plugin):
    take(plugin, *SAMPLES.glob("*.shard-1-*"), *(SAMPLES / "format2").glob("*.shard-2-*"))
    for name in ("output", "totals"):
        vesper("merge", *Path().glob(f"{name}.shard-*"), "-o", f"{name}.h5")
    check_output()


def members(value, path=()):
    if not isinstance(value, dict):
        return {(path, float if type(value) is int else type(value))}
    return {member for key, item in value.items() for member in members(item, (*path, key))}


def test_a_summary_still_has_every_member(plugin):
    take(plugin)
    assert members(json.loads((SAMPLES / "summary.json").read_text())) <= members(run(JOB, *CPU))


@pytest.mark.parametrize("folder", [".", "format2"])
def test_a_trace(folder):
    Path("trace").mkdir()
    shutil.copyfile(SAMPLES / folder / "trace" / "vesper.trace", "trace/vesper.trace")
    found = json.loads(vesper("trace", "trace", "--json").stdout)
    summary = json.loads((SAMPLES / "summary.json").read_text())
    assert (found["events"], found["status"]) == (20, "ok")
    assert found["factories"]["shift"]["tasks"] == summary["factories"]["shift"]["tasks"]
    cpu = found["devices"]["cpu"]
    assert cpu["busy_seconds"] + sum(cpu["idle_seconds"].values()) == pytest.approx(cpu["workers"] * found["seconds"])
