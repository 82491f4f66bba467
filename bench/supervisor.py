"""Runs a command until a deadline. If it hangs or crashes, its processes leave backtraces, and none outlives it."""

import contextlib
import ctypes
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

# As in backtraces.c.
REQUEST = signal.SIGRTMAX - 1
FRAME = re.compile(r"(?P<file>.+)\((?P<symbol>[^()+]*)\+(?P<offset>0x[0-9a-f]+|0)\) ?\[0x[0-9a-f]+\]")
# The last seconds before a deadline go to the backtraces, to the command's last words, and to naming the frames.
TRACING_SECONDS, PARTING_SECONDS, NAMING_SECONDS = 2, 2, 1
CLOSING_SECONDS = TRACING_SECONDS + PARTING_SECONDS + NAMING_SECONDS
MOST_TRACE_BYTES = 1 << 20
PR_SET_CHILD_SUBREAPER = 36
LIBC = ctypes.CDLL(None)


@dataclass
class Ending:
    status: int | None  # None if it ran out of time, and negative for a signal
    backtraces: str


def read(path: str) -> str:
    """Empty if the process has ended meanwhile."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def descendants() -> list[int]:
    """Those that live. Orphans count, since this process adopts them."""
    children, dead = defaultdict(list), set()
    for name in filter(str.isdigit, os.listdir("/proc")):
        if fields := read(f"/proc/{name}/stat").rpartition(")")[2].split():
            children[int(fields[1])].append(int(name))
            # A first thread that has ended before the others is a zombie too.
            if fields[0] == "Z" and fields[17] == "1":
                dead.add(int(name))
    found = list(children[os.getpid()])
    for process in found:
        found += children[process]
    return [process for process in found if process not in dead]


def takes(status: str, number: int) -> bool:
    """Whether the thread has a handler for the signal, and doesn't block it."""
    masks = {name: int(mask, 16) for name, mask in re.findall(r"^Sig(Cgt|Blk):\s*(\w+)", status, re.M)}
    return bool((masks.get("Cgt", 0) & ~masks.get("Blk", 0)) >> (number - 1) & 1)


def ask_for_backtraces(file: Path, until: float) -> str:
    """One thread at a time, so that their lines don't mix. Returns what the kernel knows of those that don't answer."""
    silent = ""
    # The youngest first: their parents only wait for them.
    for process in reversed(descendants()):
        program = read(f"/proc/{process}/comm").strip()
        with contextlib.suppress(OSError):
            if program == "vesper" and takes(read(f"/proc/{process}/status"), signal.SIGUSR1):
                os.kill(process, signal.SIGUSR1)  # it says what is in flight
            for thread in sorted(map(int, os.listdir(f"/proc/{process}/task"))):
                about = f"/proc/{process}/task/{thread}"
                status, before = read(f"{about}/status"), file.stat().st_size
                if takes(status, REQUEST) and time.monotonic() < until:
                    LIBC.tgkill(process, thread, REQUEST)
                    wait_for_backtrace(file, before, min(until, time.monotonic() + 0.3))
                if file.stat().st_size == before and (state := re.search(r"^State:\s*(.*)", status, re.M)):
                    silent += (
                        f"{program}, process {process}, thread {thread} ({read(f'{about}/comm').strip()}): no answer; "
                        f"{state[1]} in {read(f'{about}/wchan') or '?'}\n"
                    )
    return silent


def wait_for_backtrace(file: Path, size: int, until: float) -> None:
    """Until the file has grown beyond that size, and ends with an empty line."""
    with file.open("rb") as traces:
        traces.seek(size)
        added = b""
        while not added.endswith(b"\n\n") and time.monotonic() < until:
            time.sleep(0.002)
            added += traces.read()


def name_frames(text: str, until: float) -> str:
    """The C library names only exported functions. addr2line knows the others, and their lines if it can."""
    wanted = defaultdict(set)
    for frame in filter(None, map(FRAME.fullmatch, text.splitlines())):
        if not frame["symbol"]:
            wanted[frame["file"]].add(frame["offset"])
    names: dict[tuple[str, str], str] = {}
    # Vesper's own first, in case time runs out.
    for file in sorted(wanted, key=lambda file: file.startswith(("/lib", "/usr"))):
        # An address is that of the instruction after the call.
        offsets = sorted(wanted[file])
        command = ["addr2line", "-Cfpse", shutil.which(file) or file, *(hex(int(one, 16) - 1) for one in offsets)]
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(command, capture_output=True, timeout=until - time.monotonic(), check=False)
            names |= {(file, one): name for one, name in zip(offsets, done.stdout.decode().splitlines())}

    def named(line: str) -> str:
        frame = FRAME.fullmatch(line)
        if not frame:
            return f"    {line}" if line.endswith("]") else f"\n{line}"
        name = frame["symbol"] or names.get((frame["file"], frame["offset"]), "??").split(" at ??")[0]
        return f"    {name.split(' ??')[0]} ({Path(frame['file']).name}, {frame['symbol']}+{frame['offset']})"

    return "".join(f"{named(line)}\n" for line in text.splitlines() if line and "backtraces.preload(" not in line)


def follow(process: subprocess.Popen[bytes], write: Callable[[bytes], object], until: float) -> bool:
    """Passes its output on, and returns whether it has ended. Its children may keep the pipe open for longer."""
    assert process.stdout
    while time.monotonic() < until:
        ended = process.poll() is not None
        ready = select.select([process.stdout], [], [], 0 if ended else 0.05)[0]
        if data := os.read(process.stdout.fileno(), 1 << 16) if ready else b"":
            write(data)
        elif ended:
            return True
        elif ready:
            time.sleep(0.01)
    return process.poll() is not None


def end_descendants() -> None:
    """One that is stuck in a driver can't be waited for."""
    for _ in range(10):
        for process in (left := descendants()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        if not left:
            return
        time.sleep(0.02)


def supervise(command: Sequence[str], write: Callable[[bytes], object], deadline: float) -> Ending:
    """Returns by `deadline`, a time.monotonic(). It ends all of this process's descendants, so have no others."""
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    preloaded = f"{os.environ.get('LD_PRELOAD', '')} {shutil.which('backtraces.preload') or ''}".strip()
    with tempfile.NamedTemporaryFile() as traces:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "LD_PRELOAD": preloaded, "VESPER_BACKTRACES": traces.name},
            # A shell ignores it in the background, and the command would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        try:
            status, silent = None, ""
            if follow(process, write, deadline - CLOSING_SECONDS):
                status = process.returncode
            else:
                silent = ask_for_backtraces(Path(traces.name), time.monotonic() + TRACING_SECONDS)
                process.send_signal(signal.SIGINT)
                follow(process, write, deadline - NAMING_SECONDS)
        finally:
            end_descendants()
            process.poll()
            assert process.stdout
            process.stdout.close()
        # The end is what matters: tests crash on purpose, earlier.
        traces.seek(max(Path(traces.name).stat().st_size - MOST_TRACE_BYTES, 0))
        found = traces.read().decode(errors="replace")
    return Ending(status, name_frames(found, min(deadline, time.monotonic() + 10)) + silent if status != 0 else "")
