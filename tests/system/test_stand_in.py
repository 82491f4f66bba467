"""The CUDA stand-in itself, through the programs of cuda_program.c. Errors have the numbers of driver_types.h."""

import itertools
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import stand_in
from support import needs, vesper

pytestmark = needs("stand-in")

INVALID_VALUE, NO_MEMORY, NOT_READY, ILLEGAL_ADDRESS = 1, 2, 600, 700


def run(*arguments, status=0, given="", inject="", **settings):
    command = ["env", f"INJECT={inject}", *stand_in.under(2, **settings), "cuda-program", *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cubin")
    subprocess.run([*stand_in.under(), "cuda-program", "barrier"], cwd=folder, timeout=300, check=True)
    return folder / "kernels.cubin"


@pytest.fixture(autouse=True)
def compiled(cubin, in_own_folder):
    shutil.copy(cubin, ".")


@pytest.mark.parametrize(
    ("program", "result", "words"),
    [
        ("wait_between_streams", 7, "kernel fill and cudaMemcpyAsync use .* in two streams"),
        ("graph_updated", 57, "was given a graph's node that was never made, or has been destroyed"),
        ("default_stream", 7, "no wait orders them"),
        ("host_reads_device", 7, "the host read or wrote device memory"),
        ("barrier", 63, "in kernel reverse, thread .* shared memory that another thread .* with no barrier between"),
        ("divergent_barrier", 1, "in kernel diverge, .* barrier"),
        ("shuffle", 5, "shuffles from lane .*, which its mask leaves out"),
        ("ballot", 7, "waits for lanes of its mask that never come"),
        ("waiting_blocks", 50, "in kernel relay, .* spins for good"),
        ("event_of_other_device", 0, "an event of GPU 1 was recorded in a stream of GPU 0"),
        ("stream_of_other_device", 0, "launched in a stream of GPU 0 while GPU 1 was current"),
        ("buffer_reused", 7, "the host changed the pinned buffer .* before it knew that a copy"),
        ("pinned_freed", 0, "cudaFreeHost freed .* which cudaMemcpyAsync may still use"),
        ("freed_under_a_copy", 0, "cudaFree freed .* which cudaMemcpyPeerAsync may still use"),
        ("kernel_on_pageable", 0, "writes pageable host memory"),
        ("kernel_on_other_device", 0, "writes the memory of another device"),
        ("kernel_on_freed", 0, "writes device memory that is freed"),
        ("kernel_past_the_end", 0, r"thread \(63,0,0\) .* past the end of an allocation"),
        ("kernel_misaligned", 0, "uses 4 bytes at an address that is no multiple"),
        ("dynamic_shared_memory", 5, r"thread \(0,0,0\) .* past the end of its own"),
        ("thread_without_context", 0, "on a thread with no current context"),
        ("after_a_reset", 0, "uses what a reset of GPU 0 destroyed"),
    ],
)
def test_a_planted_mistake_is_caught_and_the_right_program_passes(program, result, words):
    status = 128 + signal.SIGSEGV if program == "host_reads_device" else stand_in.FOUND_A_MISTAKE
    for seed in (1, 2, 3):
        right = run(program, SEED=seed)
        assert (right.stdout, right.stderr) == (f"{result}\n", "")
        assert re.search(words, run(program, "wrong", status=status, SEED=seed).stderr)


def test_streams_are_asynchronous_and_results_arrive_only_with_a_wait():
    *lines, time = run("asynchrony").stdout.splitlines()
    assert lines == [f"held {NOT_READY} {NOT_READY} 0", "unsynchronised 1", "synchronised 7"]
    # The program has held the stream for that long.
    assert float(time.split()[1]) >= 30


def test_a_pageable_copy_is_staged_or_waited_for_and_counted():
    assert run("pageable_copies").stdout == "7\n"
    assert stand_in.counts()["asynchronous copies of pageable memory"] == stand_in.counts()["cudaMemcpyAsync"] == 2


def test_fresh_memory_is_poisoned():
    assert run("fresh_memory").stdout.split() == [str(int.from_bytes(b"\xcb" * 4, "little", signed=True))] * 3


def test_blocks_of_three_dimensions_run_in_an_order_that_follows_the_seed():
    orders = [list(map(int, run("order_of_blocks", SEED=seed).stdout.split())) for seed in (1, 1, 2, 3)]
    blocks = [100 * z + 10 * y + x for z, y, x in itertools.product(range(2), range(3), range(4))]
    assert all(sorted(order) == blocks for order in orders)
    assert orders[0] == orders[1] and orders[1] != orders[2] != orders[3] and blocks not in orders


def test_the_limits_are_an_h100s():
    assert run("limits").stdout.split("\n")[:3] == ["0 1 1 1 0 1 1 1 0 1 ", "1 0 0", str(INVALID_VALUE)]


def test_memory_runs_out_and_only_a_fault_is_sticky():
    lacking, faulted = run("errors", status=stand_in.FOUND_A_MISTAKE, MEMORY=8).stdout.splitlines()
    assert lacking == f"0 0 {NO_MEMORY} {NO_MEMORY} 0"
    assert faulted == f"{ILLEGAL_ADDRESS} " * 4 + "0"


def test_a_call_can_be_made_to_fail():
    # The program's first allocation comes before those three.
    done = run("errors", status=stand_in.FOUND_A_MISTAKE, inject="cudaMalloc 3 3")
    assert done.stdout.startswith(f"0 {NO_MEMORY} 0 {NO_MEMORY} 0")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("__global__ void k(int *a) { __shared__ volatile int s[12289]; *a = s[*a]; }", "too much shared data"),
        ("struct big { char a[32765]; }; __global__ void k(big b) {}", "parameter space"),
        ("int helper() { return 1; } __global__ void k(int *a) { *a = helper(); }", "host function"),
    ],
    ids=["shared memory", "arguments", "execution space"],
)
def test_what_the_real_nvrtc_refuses_is_refused(source, words):
    status, log = run("compile", given=source).stdout.split("\n", 1)
    assert status != "0" and words in log
    assert stand_in.counts()["programs through the real NVRTC"] == 1


def test_its_devices_say_what_they_are():
    lines = vesper("devices", under=stand_in.under(2)).stdout.splitlines()
    assert [line.split()[0] for line in lines if "stand-in (no GPU)" in line] == ["cuda0", "cuda1"]


def test_it_is_not_installed():
    prefix = Path(shutil.which("vesper")).parent.parent
    assert not [path for pattern in ("libcud*", "libnvrtc*", "with-cuda*") for path in prefix.rglob(pattern)]


def test_counts_replace_no_other_file():
    Path("counts.json").write_text('{"gain": 2}\n')
    assert "holds no counts" in run("barrier", status=1).stderr
    assert Path("counts.json").read_text() == '{"gain": 2}\n'
