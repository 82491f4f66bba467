"""What is particular to CUDA, on the stand-in: the examples on one GPU and on two, and which GPUs a job touches."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import h5py
import pytest
import stand_in
import tpx3
from support import (
    CPU,
    DATA,
    ROOT,
    TIMEPIX_JOB,
    build,
    devices_used,
    environment,
    needs,
    read_csv,
    read_h5,
    run,
    steady,
    vesper,
    without_measurements,
)

pytestmark = needs("stand-in")

EXAMPLES = ROOT / "examples"
BEAM = {"source__files": DATA / "timepix/neutron-beam.tpx3", "timewalk__file": DATA / "timepix/timewalk.csv"}
DIMUON = EXAMPLES / "dimuon" / "job.ini"


def dimuon(*arguments, devices=1, status=0, env=None, **settings):
    under = stand_in.under(devices, **settings)
    return run(DIMUON, *arguments, under=under, status=status, env=env, output__file="out.h5")


def fresh_cache():
    return {"VESPER_CACHE": os.path.abspath("cache")}


def describe(*arguments, devices=1, env=None, **settings):
    return vesper("devices", *arguments, under=stand_in.under(devices, **settings), env=env).stdout


def assert_all_on_cuda(summary, devices):
    assert devices_used(summary) <= set(summary["devices"]) == {f"cuda{number}" for number in range(devices)}
    assert summary["fallbacks"] == 0 and "asynchronous copies of pageable memory" not in stand_in.counts()


@needs("data")
@pytest.mark.parametrize(("devices", "multiprocessors"), [(1, 132), (2, 1)])
def test_the_beam_file_gives_the_reference(devices, multiprocessors):
    under = stand_in.under(devices, MULTIPROCESSORS=multiprocessors)
    summary = run(TIMEPIX_JOB, "--on", "cuda", under=under, output__file="out.h5", **BEAM)
    tpx3.assert_same(read_h5("out.h5", "clusters"), read_csv(DATA / "timepix/neutron-beam.clusters.csv.gz"))
    assert_all_on_cuda(summary, devices)


def every_column(path):
    found = {}
    with h5py.File(path) as file:
        for name, table in file.items():
            if "offsets" in table or name == "events":
                found.update({(name, column): values[()].tobytes() for column, values in table.items()})
    return found


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("name", ["timepix/job.ini", "telescope/clusters.ini", "dimuon/job.ini", "clue/job.ini"])
def test_an_example_gives_what_the_cpu_gives(name, devices):
    job = EXAMPLES / name
    if name.startswith("clue"):
        job = Path(shutil.copytree(job.parent, "clue"), "job.ini")
        build("cd clue && cc -O2 -shared -fPIC clue.c -o clue.so $(pkg-config --cflags --libs vesper)")
    run(job, *CPU, output__file="cpu.h5")
    summary = run(job, "--on", "cuda", under=stand_in.under(devices), output__file="cuda.h5")
    assert every_column("cuda.h5") == every_column("cpu.h5") and len(every_column("cpu.h5")) > 4
    assert_all_on_cuda(summary, devices)


@pytest.mark.parametrize(
    ("arguments", "opened"),
    [
        (["--workers", "cpu=2"], set()),
        (["--on", "cpu"], set()),
        (["--workers", "cpu=1,cuda=1"], {0}),
        (["--on", "cuda1"], {1}),
        (["--on", "cuda2;cuda1", "--batch", 5], {1, 2}),
        (["--on", "cpu", "-P", "mass.on=cuda2"], {2}),
        (["--workers", "cpu=1,cuda=1", "--on", "cuda2"], {2}),
        (["--on", "cuda1", "-P", "mass.on=cuda;cpu"], {1}),
        (["--on", "cpu", "-P", "mass.needs=cpu|cuda"], set()),
        (["--checked"], set()),
        ([], {0, 1, 2}),
    ],
    ids=lambda value: " ".join(map(str, value)),
)
def test_a_first_start_opens_only_the_gpus_that_were_asked_for_and_resets_none(arguments, opened):
    summary = dimuon(*arguments, devices=3, env=without_measurements())
    assert stand_in.opened_gpus() == opened and "cudaDeviceReset" not in stand_in.counts()
    assert set(summary["devices"]) == {f"cuda{number}" for number in opened}


@needs("opencl")
def test_tables_pass_between_opencl_and_a_later_gpu_without_opening_the_first():
    keys = {"decode__on": "cuda1", "order__on": "opencl", "clusters__on": "cuda1", "output__file": "out.h5"}
    summary = run(TIMEPIX_JOB, "--on", "cpu", under=stand_in.under(2), **keys)
    used = devices_used(summary)
    assert "cuda1" in used and used & {"opencl0", "opencl1"} and stand_in.opened_gpus() == {1}


@needs("mpi")
def test_each_rank_opens_only_its_own_gpu():
    launcher = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "2")
    run(TIMEPIX_JOB, "--on", "cuda", under=(*stand_in.under(2), *launcher), output__file="out.h5")
    assert [stand_in.counts()[f"contexts on GPU {number}"] for number in range(2)] == [1, 1]


@pytest.mark.parametrize("on", ["cpu", "cuda0", "cuda1"])
def test_a_program_keeps_its_own_memory_streams_and_current_device(on):
    command = [*stand_in.under(2), "cuda-host", DIMUON, f"job.on={on}", "output.file=out.h5"]
    subprocess.run(command, env=environment(without_measurements()), timeout=400, check=True)
    assert len(read_h5("out.h5", "mass")["mass"]) == 360


def test_a_gpu_that_another_job_occupies_is_left_out():
    assert devices_used(dimuon("--on", "cuda", devices=2, OCCUPIED="0")) == {"cuda1"}
    assert devices_used(dimuon("--on", "cuda", "--workers", "cpu=1,cuda=1", devices=2, OCCUPIED="0")) == {"cuda1"}
    assert "GPU 0 can't be opened" in dimuon("--workers", "cuda=2", devices=2, OCCUPIED="0", status=2)["error"]


def test_a_gpu_that_another_job_has_filled_is_left_out():
    assert devices_used(dimuon(env=fresh_cache(), MEMORY=4096, TAKEN=4080)) == {"cpu"}


def test_a_factory_that_needs_a_gpu_gets_one_or_is_told_how():
    assert devices_used(dimuon("--on", "cpu", "-P", "mass.needs=sm_80")) == {"cuda0"}
    refusal = dimuon("--on", "cpu", "-P", "mass.needs=memory >= 1024 TiB", status=2)["error"]
    assert "give it an `on` of its own" in refusal


@needs("cc")
def test_building_and_validating_open_only_what_they_are_told_to():
    shutil.copy(EXAMPLES / "gain" / "gain.c", ".")
    assert "cuda (sm_90): checked calibrate" in vesper("build", "gain.c", under=stand_in.under(2)).stdout
    assert not stand_in.opened_gpus()
    assert "cuda1: checked calibrate" in vesper("build", "gain.c", "--on", "cuda1", under=stand_in.under(2)).stdout
    assert stand_in.opened_gpus() == {1}
    vesper("validate", DIMUON, "--on", "cuda1", under=stand_in.under(2))
    assert stand_in.opened_gpus() == {1}


def test_starpus_own_list_of_gpus_is_refused():
    assert "CUDA_VISIBLE_DEVICES" in dimuon(devices=2, env={"STARPU_WORKERS_CUDAID": "1"}, status=2)["error"]
    assert not stand_in.opened_gpus()


@needs("two opencl")
@pytest.mark.parametrize("by", [{}, {"SAME_GPUS_BY": "address"}], ids=["uuid", "address"])
@pytest.mark.parametrize(
    ("same", "arguments", "expected"),
    [("-0", [], "-"), ("0-", [], "-"), ("00", [], ""), ("0-", ["--workers", "cuda=1,opencl=1"], "-")],
)
def test_opencl_leaves_out_the_gpu_that_cuda_drives(same, arguments, expected, by):
    variables = {"SAME_GPUS": same, "LD_PRELOAD": shutil.which("same_gpus.preload"), **by, **fresh_cache()}
    text = describe(*arguments, env=variables)
    assert "cuda0" in text and re.findall(r"^opencl0 +(.),", text, re.M) == list(expected)
    assert set(Path("contexts").read_text() if Path("contexts").exists() else "") == set(expected)


@pytest.mark.parametrize(
    ("arguments", "keys", "words"),
    [
        ([], {"DRIVER": 0}, "No CUDA device: no NVIDIA driver is installed. If this machine has a GPU, install"),
        (
            [],
            {"DRIVER": 10020},
            "No CUDA device: the NVIDIA driver is too old: it has CUDA 10.2",
        ),
        ([], {"devices": 0}, "No CUDA device: the NVIDIA driver finds no GPU. See what nvidia-smi says."),
        ([], {"env": {"CUDA_VISIBLE_DEVICES": ""}}, 'CUDA_VISIBLE_DEVICES is "", which leaves no GPU. Unset it'),
        ([], {"env": {"INJECT": "cudaGetDeviceCount 1 99 803"}}, "CUDA can't start: system has unsupported display"),
        ([], {"OCCUPIED": "0"}, "No CUDA device: GPU 0 can't be opened: CUDA-capable device(s) is/are busy"),
        ([], {"OCCUPIED": "1", "devices": 2}, "No other CUDA device: GPU 1 can't be opened"),
        (["--workers", "cpu=1"], {}, "No CUDA device: `workers` asks for none of the 1 here."),
        ([], {"CAPABILITY": 20}, "cuda0 runs only native code: NVRTC"),
    ],
    ids=["no driver", "old", "no GPU", "hidden", "other", "occupied", "one occupied", "not asked", "old GPU"],
)
def test_devices_says_why_cuda_is_missing(arguments, keys, words):
    assert words in describe(*arguments, **keys)


def test_a_job_that_asks_for_cuda_is_told_the_same():
    assert "the NVIDIA driver is too old" in dimuon("--workers", "cuda=1", DRIVER=10020, status=2)["error"]


def test_a_missing_nvrtc_is_named_and_the_job_runs_elsewhere():
    name = subprocess.run([ROOT / "scripts/find-cuda", "--nvrtc"], capture_output=True, text=True, check=True).stdout
    build(f"cc -shared -x c /dev/null -Wl,-soname,{name.strip()} -o {name.strip()}")
    under = (*stand_in.under(), "env", f"LD_LIBRARY_PATH={os.getcwd()}:{stand_in.variables(1)['LD_LIBRARY_PATH']}")
    assert "cuda0 runs only native code: can't load NVRTC. Set CUDA_HOME" in vesper("devices", under=under).stdout
    summary = run(DIMUON, "--on", "cuda", under=under, output__file="out.h5")
    assert devices_used(summary) == {"cpu"} and "can't load NVRTC" in summary["stderr"]


def test_nvrtc_is_known_by_the_name_that_the_toolkit_gives_it():
    for name in ("bin/nvcc", "include/cuda_runtime.h", "lib64/libcudart.so"):
        Path(name).parent.mkdir()
        Path(name).touch(0o755)
    build("cc -shared -x c /dev/null -Wl,-soname,libnvrtc.so.11.2 -o lib64/libnvrtc.so")
    env = environment({"CUDA_HOME": os.getcwd()})
    assert subprocess.check_output([ROOT / "scripts/find-cuda", "--nvrtc"], env=env, text=True) == "libnvrtc.so.11.2\n"


def test_nvrtc_finds_its_builtins_in_a_toolkit_off_the_loaders_path():
    program = shutil.which("vesper")
    loader = re.search(r"(/\S*/ld-\S+) \(", subprocess.check_output(["ldd", program], text=True))[1]
    command = [loader, "--inhibit-cache", program, "check", DIMUON, *CPU, "--cuda-arch", "sm_90", "--verbose"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0 and "made a cubin" in done.stderr, done.stderr


@pytest.mark.parametrize(("capability", "kind"), [(90, "cubins"), (91, "cubins"), (990, "PTX")])
def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx(capability, kind):
    run(DIMUON, *CPU, output__file="cpu.h5")
    # The second run loads it from the cache.
    for _ in range(2):
        assert_all_on_cuda(dimuon("--on", "cuda", CAPABILITY=capability), 1)
        assert [name for name in stand_in.counts() if name.startswith("modules from")] == [f"modules from {kind}"]
        assert every_column("out.h5") == every_column("cpu.h5")


def test_the_budget_is_what_other_jobs_leave_free():
    size, unit = re.search(r"^cuda0 .*, ([\d.]+) (\w+), sm_90", describe(MEMORY=4096, TAKEN=3896), re.M).groups()
    assert unit == "MiB" and 150 <= float(size) <= 200


def test_a_failed_allocation_takes_nothing_from_the_budget():
    dimuon("--on", "cuda", MEMORY=100)
    summary = dimuon("--on", "cuda", MEMORY=100, env={"INJECT": "cudaMalloc 1 40"})
    # Every other one asks for a slab, which is a sixteenth of the budget.
    assert stand_in.counts()["cudaMalloc"] > 40
    assert_all_on_cuda(summary, 1)


@pytest.mark.parametrize("refused", ["nothing", "cuGraphLaunch"])
def test_batches_are_played_as_a_graph_for_each_stream_or_else_singly(refused):
    tpx3.simulate("in.tpx3", "--seconds", 0.6)
    some = ("--batch", 1, "-P", "source.files=in.tpx3")
    run(TIMEPIX_JOB, *CPU, *some, output__file="cpu.h5")
    env = {"INJECT": f"{refused} 1 9999"}
    summary = run(TIMEPIX_JOB, "--on", "cuda", *some, under=stand_in.under(), env=env, output__file="out.h5")
    assert_all_on_cuda(summary, 1)
    assert every_column("out.h5") == every_column("cpu.h5")
    counts = stand_in.counts()
    if refused == "nothing":
        assert counts["cuGraphInstantiateWithFlags"] < counts["cuGraphLaunch"]
        assert counts["cuLaunchKernel"] < counts["kernels"]
    else:
        assert counts["cuGraphLaunch"] and counts["cuLaunchKernel"] == counts["kernels"]


def test_tables_come_from_one_slab_on_each_side_unless_each_is_to_be_checked():
    dimuon("--on", "cuda")
    dimuon("--on", "cuda", "--batch", 100)
    assert stand_in.counts()["cudaMalloc"] == stand_in.counts()["cudaHostRegister"] == 1
    assert "cudaHostAlloc" not in stand_in.counts()
    assert_all_on_cuda(dimuon("--on", "cuda", "--batch", 100, env={"STARPU_SUBALLOCATOR": "0"}), 1)
    assert stand_in.counts()["cudaMalloc"] > 2 and stand_in.counts()["cudaHostAlloc"] > 2


def test_memory_is_pinned_the_slow_way_where_it_cannot_be_registered():
    assert_all_on_cuda(dimuon("--on", "cuda", env={"INJECT": "cudaHostRegister 1 9999"}), 1)


def test_a_lack_of_pinned_memory_is_an_error_and_no_crash():
    dimuon("--on", "cuda")
    assert "no memory" in dimuon("--on", "cuda", PINNED=1, status=1)["error"]


def test_a_kernels_fault_ends_the_job_with_its_cause():
    under = ("env", "INJECT=kernels 1 1", *stand_in.under())
    done = vesper("run", DIMUON, "--on", "cuda", "-P", "output.file=out.h5", under=under, status=None)
    assert done.returncode and "illegal memory access" in done.stderr and not Path("out.h5").exists()


def test_a_prime_number_of_threads_fills_whole_warps():
    name = "/launches/the-threads-may-be-a-prime-number"
    command = [*stand_in.under(), "vesper-command-test", "-p", name]
    subprocess.run(command, env=environment({"VESPER_TEST_WORKERS": "cpu=1,cuda=1"}), timeout=400, check=True)
    assert stand_in.counts()["cuLaunchKernel"] == 3
    assert "launches with blocks of less than a warp" not in stand_in.counts()


def test_a_first_run_that_waits_for_the_compiler_says_so():
    first, second = (dimuon("--on", "cuda", env=fresh_cache()) for _ in range(2))
    assert first["stderr"].startswith("vesper: waiting for kernels to compile for cuda0.")
    assert "compile" not in second["stderr"] and "nvrtcCompileProgram" not in stand_in.counts()


def with_slow_launches(events, devices, *arguments):
    Path("in.csv").write_text("event,n\n" + "".join(f"{n},{n}\n" for n in range(events)))
    job = "[job]\nplugins = commanded\n[source]\nfiles = in.csv\n[factory affine]\n"
    job += "[sink output]\ntables = out\nfile = out.h5"
    summary = run(job, "--on", "cuda", *arguments, under=(*stand_in.under(devices, LATENCY=10000), *steady()))
    assert read_h5("out.h5", "out")["n"].tolist() == list(range(events))
    return summary


def test_batches_grow_on_a_device_whose_launches_are_slow():
    """A launch for one event takes longer than a whole task should. Batches that don't grow would be 2000."""
    assert with_slow_launches(2000, 1)["batches"] < 500


def test_two_gpus_share_the_batches():
    assert devices_used(with_slow_launches(30, 2, "--batch", 1)) == {"cuda0", "cuda1"}
