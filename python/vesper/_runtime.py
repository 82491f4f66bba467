"""The process's one runtime, which jobs share. It stays between them, since a GPU takes long to open."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from . import _native
from ._errors import UsageError

# The keys of [job] that a runtime is started with. Those that choose among its devices can do without a new one.
SETTLED_KEYS = ("job.workers", "job.scheduler", "job.trace", "job.trace_window", "job.trace_size")
CHOOSING_KEYS = (".on", ".needs", "job.checked", "job.validate")
PATIENCE_SECONDS = 10


class User(Protocol):
    is_stopping: bool


class Runtime:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._handle: object = None
        self._wish: dict[str, str] = {}
        self._users: list[User] = []
        self._has_had_accelerator = False
        self._refusal = ""

    def _stop(self) -> None:
        if self._handle is not None and not self._users:
            _native.stop_runtime(self._handle)
            self._handle = None

    def _settle(self, job: object, wish: dict[str, str] | None) -> None:
        if self._refusal:
            raise UsageError(self._refusal)
        if wish is not None and wish != self._wish:
            self._changed.wait_for(lambda: not any(user.is_stopping for user in self._users), PATIENCE_SECONDS)
            self._stop()
        if self._handle is None:
            self._handle, self._wish = _native.start_runtime(job), wish or {}
            self._has_had_accelerator |= _native.has_accelerator(self._handle)
        for key in SETTLED_KEYS:
            if wish and key in wish and wish[key] != self._wish.get(key):
                theirs = f"{key} = {self._wish[key]}" if key in self._wish else f"no {key}"
                raise UsageError(
                    f"{key} = {wish[key]}: jobs that run at once share their workers, and one that is running has "
                    f"{theirs}. Give both the same, or let that one end. An iterator of batches() ends with close()."
                )

    @contextmanager
    def used_by(self, user: User, job: object, keys: dict[str, str] | None) -> Iterator[object]:
        """`keys` are all the job's, as NAME.KEY, or None if any runtime will do."""
        wanted = SETTLED_KEYS + CHOOSING_KEYS
        wish = None if keys is None else {key: value for key, value in keys.items() if value and key.endswith(wanted)}
        with self._changed:
            self._settle(job, wish)
            self._users.append(user)
        try:
            yield self._handle
        finally:
            with self._changed:
                self._users.remove(user)
                self._changed.notify_all()
                # A trace is written as its runtime stops.
                if "job.trace" in self._wish:
                    self._stop()

    def keep_for_ever(self, user: User) -> None:
        """For a job whose work is stuck."""
        with self._changed:
            self._users.append(user)

    def stop_if_idle(self) -> None:
        with self._changed:
            self._stop()

    def before_fork(self) -> None:
        """A child has none of the workers' threads, so it can run jobs only if it may start its own."""
        self._changed.acquire()
        self._stop()

    def after_fork_in_parent(self) -> None:
        self._changed.release()

    def after_fork_in_child(self) -> None:
        self._changed = threading.Condition()
        if self._users or self._has_had_accelerator:
            when = "while a job was running" if self._users else "from one that had opened an accelerator"
            self._refusal = (
                f"this process was forked {when}, so it can't run jobs. Start it with multiprocessing's method "
                '"spawn" or "forkserver".'
            )


RUNTIME = Runtime()
os.register_at_fork(
    before=RUNTIME.before_fork, after_in_parent=RUNTIME.after_fork_in_parent, after_in_child=RUNTIME.after_fork_in_child
)
