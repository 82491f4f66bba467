"""Constraints, compiling on demand, fused factories and deferred work."""

import re
from pathlib import Path

import pytest
from support import CPU, DEVICES, MIXED, WAITING, by_kind, needs, of_kind, read_h5, run, steady, vesper


def chain(*factories, plugins="host; commanded"):
    """Each is a type and its keys, and reads what the one before makes. The first reads the numbers from 0 to 99."""
    text = f"[job]\nplugins = {plugins}\n[source]\ntype = counter\n"
    for i, factory in enumerate(factories):
        kind, *keys = factory.split(" ")
        text += f"[factory f{i}]\ntype = {kind}\nin.in = {f't{i - 1}' if i else 'numbers'}\nout.out = t{i}\n"
        text += "".join(f"{key}\n" for key in keys)
    Path("job.ini").write_text(text + f"[sink output]\ntables = t{len(factories) - 1}\nfile = out.h5\n")
    return Path("job.ini")


def numbers(index):
    return read_h5("out.h5", f"t{index}")["n"].tolist()


def starpus_count(summary, kind):
    """Of the tasks that its workers executed, given STARPU_WORKER_STATS."""
    counts = re.findall(rf"^{kind} \d.*\n\s*(\d+) task", summary["stderr"], re.M | re.I)
    assert counts, summary["stderr"]
    return sum(map(int, counts))


@pytest.mark.parametrize("workers", DEVICES)
@pytest.mark.parametrize("fuse, waits", [("true", 1), ("false", 10)])
def test_ten_factories_on_one_device_cost_one_wait(workers, fuse, waits):
    job, kind = chain(*["affine scale=2"] * 10), workers[-1]
    summary = run(job, *workers, "--batch", 25, job__fuse=fuse, env={"STARPU_WORKER_STATS": "1"})
    assert numbers(9) == [1024 * n for n in range(100)]
    assert sum(of_kind(summary, kind, "waits")) == starpus_count(summary, kind) == 4 * waits
    assert all(by_kind(f["tasks"]) == {kind: 4} and f["seconds"] > 0 for f in summary["factories"].values())


@pytest.mark.parametrize("workers", DEVICES)
def test_fused_factories_are_timed_one_by_one(workers):
    job = chain("churn", "churn rounds=3000000", "churn")
    run(job, *workers, "--batch", 10, source__count=10, f1__rounds=1)
    summary = run(job, *workers, "--batch", 10, source__count=10)
    seconds = [factory["seconds"] for factory in summary["factories"].values()]
    assert sum(of_kind(summary, workers[-1], "waits")) == 1
    # Each round needs the one before, and takes over a nanosecond. A stall may add to any factory, but to only one.
    assert seconds[1] > 0.003 and seconds[1] not in (seconds[0], seconds[2]) and sum(seconds) < summary["seconds"]


@pytest.mark.parametrize("workers", DEVICES)
def test_a_fused_task_goes_on_from_the_factory_that_wanted_more(workers):
    def steps(n):
        return 0 if n <= 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    summary = run(chain("affine scale=3", "odd copies=40", "collatz", "affine scale=2"), *workers, "--batch", 50)
    assert numbers(3) == [2 * steps(3 * n) for n in range(1, 100, 2) for _ in range(40)]
    assert [factory["retries"] > 0 for factory in summary["factories"].values()] == [False, True, True, False]
    assert all(sum(factory["tasks"].values()) == 2 for factory in summary["factories"].values())


@pytest.mark.parametrize("workers", DEVICES)
def test_a_failure_within_a_fused_task_names_its_factory(workers):
    summary = run(chain("affine scale=2", "affine bad=14", "collatz"), *workers, "--batch", 100, status=1)
    assert summary["error"] == 'run 0, event 7: factory "f1": a bad number' and not summary["factories"]["f2"]["tasks"]


@pytest.mark.parametrize("workers", DEVICES)
def test_only_the_fused_factory_that_is_refused_falls_back(workers):
    summary = run(chain("shy", "affine scale=2", "affine scale=3"), *workers, "--batch", 50)
    assert numbers(2) == [6 * n for n in range(100)]
    assert [factory["fallbacks"] for factory in summary["factories"].values()] == [2, 0, 0]


@pytest.mark.parametrize("workers", DEVICES)
def test_fused_factories_that_do_not_fit_together_run_apart(workers):
    small = {"STARPU_LIMIT_OPENCL_MEM": "64", "STARPU_LIMIT_CUDA_MEM": "64"}
    summary = run(chain(*["affine scale=2"] * 10), *workers, "--batch", 500000, source__count=500000, env=small)
    assert numbers(9) == [1024 * n for n in range(500000)]
    assert summary["fallbacks"] == 0 and 1 < sum(of_kind(summary, workers[-1], "waits")) < 10 * summary["batches"]


@pytest.mark.parametrize("workers", DEVICES)
def test_a_later_factory_of_a_fused_task_is_cut_in_halves(workers):
    job = chain("affine scale=3", "odd copies=1000", "affine scale=2")
    summary = run(job, *workers, "--batch", 100, job__device_memory="1 MiB")
    assert numbers(2) == [6 * n for n in range(1, 100, 2) for _ in range(1000)]
    assert summary["factories"]["f1"]["splits"] > 0 and summary["fallbacks"] == 0


@needs("opencl")
def test_a_chain_is_cut_where_its_factories_favour_different_devices():
    job = chain(*["leaning cpu_us=20000"] * 2, *["leaning device_us=20000"] * 2, plugins="host; leaning")
    summary = run(job, *WAITING, "--workers", "cpu=1,opencl=1", "--batch", 2, under=steady())
    assert numbers(3) == list(range(100))
    crossed = [table["bytes_to_host"] + table["bytes_to_devices"] > 0 for table in summary["tables"].values()]
    assert crossed[1:4] == [False, True, False]


@pytest.mark.parametrize(
    "factory, words",
    [
        ("too_few", "has 1 buffers, and its tables 2 columns"),
        ("writes_input", "writes buffer 0, which is the input in.n"),
    ],
)
def test_a_codelet_that_does_not_match_its_tables_is_refused(factory, words):
    assert words in run(chain(factory), *CPU, status=2)["error"]


@needs("two opencl")
def test_a_consumer_on_another_device_ends_the_fused_task():
    job = chain("affine scale=2 on=opencl0", "affine scale=3 on=opencl0", "affine scale=5 on=opencl1", "affine on=cpu")
    summary = run(job, *MIXED, "--batch", 10)
    assert numbers(3) == [30 * n for n in range(100)]
    assert [device["waits"] for device in summary["devices"].values()] == [10, 10]
    assert vesper("check", job, *MIXED).stdout.count("fused") == 1


@needs("two opencl")
@pytest.mark.parametrize("scheduler", ["lws", "eager", "dmdas"])
def test_needs_are_hard(scheduler):
    job = chain("affine needs=is_second", "affine needs=cl_khr_fp64;double;opencl0|cpu", "affine needs=sm_50|cpu")
    summary = run(job, *MIXED, "--on", "cpu", "--batch", 1, "--scheduler", scheduler)
    assert [f["tasks"] for f in summary["factories"].values()] == [{"opencl1": 100}, {"opencl0": 100}, {"cpu": 100}]
    assert numbers(2) == list(range(100))


@needs("two opencl")
def test_check_gives_each_devices_reason():
    job = chain("affine on=opencl needs=is_second", "later")
    lines = [" ".join(line.split()) for line in vesper("check", job, *MIXED).stdout.splitlines()]
    assert [line for line in lines if line.startswith(("not on", "can use"))] == [
        "not on cpu: it must run on opencl",
        "not on opencl0: it needs is_second",
        "can use opencl1: it has portable kernels, is pinned there, and the device meets: is_second",
        "can use cpu: it has host code",
        "not on opencl0: it is host code",
        "not on opencl1: it is host code",
    ]
    error = run(job, *MIXED, f0__needs="memory >= 3 GiB", status=2)["error"]
    assert error.startswith('-P f0.needs: factory "f0" can run on none') and "cpu: it must run on opencl\n" in error
    assert error.count("it needs memory >= 3 GiB, and this has") == 2


@pytest.mark.parametrize(
    "factory, words",
    [
        ("picky", "cpu: it needs memory >= 1024 TiB, and this has"),
        ("affine needs=duoble", 'job.ini:9: "duoble" is no need'),
        ("affine needs=memory>=lots", '"lots" is no size'),
        ("affine needs=double|", '"" is no need'),
        ("affine needs=sm_90", "cpu: it needs sm_90"),
    ],
)
def test_needs_that_are_wrong_or_unmet_are_refused(factory, words):
    assert words in run(chain(factory), *CPU, status=2)["error"]


@needs("two opencl")
def test_a_kernel_is_compiled_only_for_where_it_may_run():
    cache = {"VESPER_CACHE": str(Path("cache").resolve())}
    assert "compiling" not in run(chain("affine on=cpu"), *MIXED, "-v", env=cache)["stderr"]
    told = run(chain("affine on=opencl1"), *MIXED, "-v", env=cache)["stderr"]
    assert "compiling kernels for opencl1" in told and "compiling kernels for opencl0" not in told


@needs("opencl", "oclgrind")
def test_a_kernel_that_compiles_on_one_of_two_devices_runs_there():
    Path("drivers").mkdir()
    Path("drivers/pocl.icd").write_text(Path("/etc/OpenCL/vendors/pocl.icd").read_text())
    Path("drivers/oclgrind.icd").write_text(f"{next(Path('/usr/lib').glob('**/liboclgrind-rt-icd.so'))}\n")
    env = {"OCL_ICD_VENDORS": str(Path("drivers").resolve()), "POCL_DEVICES": "pthread", "STARPU_BUS_CALIBRATE": "0"}
    job = chain("choosy on=opencl", "choosy on=opencl", plugins="host; one_driver")
    summary = run(job, *MIXED, "--batch", 10, env=env)
    able = next(name for name, device in summary["devices"].items() if "Oclgrind" in device["model"])
    assert numbers(1) == list(range(2, 102)) and all(f["tasks"] == {able: 10} for f in summary["factories"].values())
    assert summary["stderr"].count("this is not for PoCL") == 1
    assert vesper("check", job, *MIXED, env=env).stdout.count("its kernels don't compile there") == 2


@pytest.mark.parametrize("batch", [1, 100])
def test_a_hundred_outside_waits_overlap_on_one_worker(batch):
    job = chain("later together=100", "affine scale=2")
    run(job, "--workers", "cpu=1", "--batch", batch, job__in_flight=100)
    assert numbers(1) == [-2 * n for n in range(100)]


@pytest.mark.parametrize("workers", DEVICES)
def test_a_device_reads_what_was_deferred(workers):
    run(chain("affine scale=3", "later together=10", "affine scale=2"), *workers, "--batch", 10)
    assert numbers(2) == [-6 * n for n in range(100)]


def test_deferred_work_can_fail_and_cannot_emit():
    error = run(chain("later together=50 bad=61"), *CPU, "--batch", 50, status=1)["error"]
    assert error == 'run 0, event 61: factory "f0": the service refuses 61'
    job = chain("later_rows").read_text().replace("in.in = numbers\n", "")
    assert "emits no rows can defer" in run(job, *CPU, status=1)["error"]


@pytest.mark.parametrize("fuse, tasks", [("true", 1), ("false", 10)])
def test_a_chain_on_the_cpu_is_one_task(fuse, tasks):
    job = chain(*["plus_one", "plus_one_each"] * 5, plugins="synthetic")
    options = (*CPU, "--batch", 10, "-P", "output.tables=t3; t9", "-P", "source.type=counting", "--events", 100)
    summary = run(job, *options, job__fuse=fuse, env={"STARPU_WORKER_STATS": "1", "STARPU_SILENT": "0"})
    assert (numbers(3), numbers(9)) == (list(range(4, 104)), list(range(10, 110)))
    assert starpus_count(summary, "CPU") == tasks * summary["batches"]
