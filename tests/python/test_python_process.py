"""Signals, the GIL, forks and the interpreter's end. Where one goes wrong, the script hangs or crashes."""

import subprocess
import sys

import numpy as np
from support import environment

START = """
import os, signal, sys, threading, time
import numpy as np
import vesper

def counting(count=2**60, **keys):
    job = vesper.Job().add("job", "job", plugins="synthetic", **keys)
    return job.add("source", "source", type="counting", count=count)

def declared(function):
    return vesper.factory(numbers=vesper.In(n="uint64"), out=vesper.Out("numbers", n="uint64"))(function)

def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)

def is_interrupted(call):
    try:
        call()
    except KeyboardInterrupt:
        return True
"""


def printed(script):
    command = [sys.executable, "-X", "faulthandler", "-c", START + script]
    # The debugging allocator also checks that the GIL is held.
    done = subprocess.run(
        command, env=environment({"PYTHONMALLOC": "debug"}), capture_output=True, text=True, timeout=300, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_ctrl_c_ends_the_wait_whatever_is_stuck_and_the_next_job_runs():
    script = """
@declared
def spinning(numbers):
    if numbers.n[0] == 0:
        press_ctrl_c()
    while True:
        pass

@declared
def sleeping(numbers):
    if numbers.n[0] == 0:
        press_ctrl_c()
        time.sleep(1000)
    return numbers.n

def silent():
    yield {"n": [1]}
    press_ctrl_c()
    time.sleep(1000)

print(is_interrupted(lambda: counting(workers="cpu=2").add("factory", "spinning").run("out")))
print(is_interrupted(lambda: list(vesper.Job().batches("rows", source=silent()))))
print(is_interrupted(lambda: counting(workers="cpu=2").add("factory", "sleeping").run("out")))
print(len(counting(5, workers="cpu=2").run("numbers")["numbers"]))
"""
    assert printed(script) == ["True", "True", "True", "5"]


def test_an_interrupted_job_that_writes_a_file_can_be_resumed():
    script = """
@declared
def pressing(numbers):
    if 50 in numbers.n and not os.path.exists("pressed"):
        open("pressed", "w").close()
        press_ctrl_c()
        open("release").close()
    return numbers.n

def release(*_):
    open("release", "w").close()
    raise KeyboardInterrupt

os.mkfifo("release")
signal.signal(signal.SIGINT, release)
job = counting(3000, batch=10, workers="cpu=1").add("factory", "pressing").add("sink", "o", tables="out", file="o.csv")
print(is_interrupted(job.run))
counting(1, workers="cpu=2").run("numbers")
job.set("job.resume", True).run()
"""
    assert printed(script) == ["True"]
    assert np.array_equal(np.loadtxt("o.csv", delimiter=",", skiprows=1)[:, -1], np.arange(3000))


def test_a_numba_factory_runs_while_another_thread_holds_the_gil():
    script = """
import ctypes, numba

@declared
@numba.njit
def tripled(numbers):
    return 3 * numbers.n

os.mkfifo("pipe.csv")
job = counting(200_000, batch=100).add("factory", "tripled").add("sink", "o", tables="out", file="pipe.csv")
thread = threading.Thread(target=job.run)
thread.start()
with open("pipe.csv", "rb", buffering=0) as pipe:
    text = pipe.read(1)
    # A PyDLL keeps the GIL, and fread() returns only once it has all these bytes: thousands of batches.
    libc, room = ctypes.PyDLL(None), ctypes.create_string_buffer(2_000_000)
    libc.fdopen.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(libc.fdopen(pipe.fileno(), b"r"))
    libc.setbuf(stream, None)
    libc.fread(room, 1, len(room), stream)
    text += room.raw + pipe.read()
thread.join()
print(text.count(b"\\n"), text.split()[-1].decode())
"""
    assert printed(script) == ["200001", "0,199999,599997"]


def test_a_forked_child_runs_jobs_unless_one_was_running():
    script = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)

def in_child():
    if not (child := os.fork()):
        try:
            print(len(counting(4, workers="cpu=1").run("numbers")["numbers"]), flush=True)
        except vesper.UsageError as error:
            print("refused" if "forked" in str(error) else error, flush=True)
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0

counting(3, workers="cpu=1").run("numbers")
in_child()
running = counting(batch=3, workers="cpu=1").batches("numbers")
next(running)
in_child()
print(*next(running)["numbers"]["n"])
"""
    assert printed(script) == ["4", "refused", "3", "4", "5"]


def test_the_interpreter_ends_cleanly_with_jobs_and_arrays_left():
    script = """
@declared
def same(numbers):
    return numbers.n

def endless():
    while True:
        yield {"n": np.arange(100, dtype=np.uint64)}

one = counting().add("factory", "same").batches("out")
two = vesper.Job().add("factory", "same").batches("out", source=endless())
kept = next(one), next(two), next(two)["out"].__arrow_c_stream__()
print("ending")
"""
    assert printed(script) == ["ending"]
