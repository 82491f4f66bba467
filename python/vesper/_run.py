"""A job under way. A thread of its own takes it from its plan to its end, so that the caller only ever waits in Python,
where signals are heard, and can leave even if a factory or a file is stuck."""

from __future__ import annotations

import atexit
import contextlib
import json
import math
import os
import threading
import time
from collections.abc import Generator, Iterator
from typing import Any

from . import _errors, _native
from ._channel import Channel, Closed
from ._display import Progress
from ._errors import Error, Stopped, UsageError
from ._factory import Calls
from ._result import Receiver, Result
from ._runtime import RUNTIME
from ._snapshots import Snapshots
from ._source import FEEDERS, Source

Sections = dict[str, dict[str, str]]
POLL_SECONDS = 0.05
# Each of a stop's two steps gets this long, so that Ctrl-C takes less than a second.
STOP_SECONDS = 0.35
EXIT_SECONDS = 3

UNDER_WAY: set[Run] = set()


class Run:
    """Takes the job, which nothing else may use. With `batches`, its one receiver delivers to that."""

    def __init__(
        self,
        job: object,
        sections: Sections,
        source: Source | None,
        receivers: list[Receiver],
        batches: Channel[Any] | None,
        takes_any_runtime: bool,
    ) -> None:
        if any(run._calls.is_on_this_thread() for run in UNDER_WAY.copy()):
            raise UsageError("a factory can't run a job, since the worker that it holds may be the only one.")
        self._job = job
        self._sections = sections
        self._source = source
        self._receivers = receivers
        self._batches = batches
        self._takes_any_runtime = takes_any_runtime
        self._calls: Calls = Calls(sections)
        self._read_source = source.read if source else None
        self._process = os.getpid()
        self._ended = threading.Event()
        self._events = 0
        self._summary: dict[str, Any] = {}
        self._failure: BaseException | None = None
        self._snapshots: Snapshots | None = None
        self._is_cancelled = False
        self.is_stopping = False
        if source:
            _native.pull_source(job, self._read_source, source.rewinds)
        _errors.keep_messages()
        self._thread = threading.Thread(target=self._drive, name="vesper-job", daemon=True)

    def _drive(self) -> None:
        keys = {f"{name}.{key}": value for name, own in self._sections.items() for key, value in own.items()}
        try:
            with RUNTIME.used_by(self, self._job, None if self._takes_any_runtime else keys) as runtime:
                plan = _native.new_plan(self._job, runtime, self._calls)
                try:
                    for receiver in self._receivers:
                        receiver.connect(plan, self._sections)
                    if self.is_stopping:
                        raise Stopped("the job was stopped.")
                    self._follow(self._snapshots.start_run(plan) if self._snapshots else _native.start_run(plan))
                finally:
                    _native.free_plan(plan)
        except BaseException as failure:
            self._failure = failure
        if self._snapshots:
            self._snapshots.close()
        self._close_channels()
        UNDER_WAY.discard(self)
        self._ended.set()

    def _follow(self, run: object) -> None:
        try:
            while not _native.wait_for_run(run, POLL_SECONDS):
                self._events = _native.count_events(run)
                if self.is_stopping:
                    (_native.cancel_run if self._is_cancelled else _native.interrupt_run)(run)
            self._summary = json.loads(_native.summarise_run(run))
            _native.finish_run(run)
        finally:
            if _native.is_abandoned(run):
                RUNTIME.keep_for_ever(self)
            try:
                if self._snapshots:
                    self._snapshots.close()
            finally:
                _native.free_run(run)

    def _close_channels(self) -> None:
        if self._source:
            self._source.close()
        if self._batches:
            self._batches.close()

    def cancel(self) -> None:
        self.is_stopping = self._is_cancelled = True
        self._close_channels()
        self._calls.stop()

    def stop(self) -> None:
        """A job that writes files first gets the chance to leave a checkpoint. One that doesn't end in time is left to
        its thread."""
        if self._ended.is_set() or os.getpid() != self._process:
            return
        self.is_stopping = True
        try:
            if not self._receivers and not self._source:
                self._ended.wait(STOP_SECONDS)
        finally:
            self.cancel()
        if self._ended.wait(STOP_SECONDS):
            self._thread.join()

    def begin(self, snapshots: Snapshots | None = None) -> None:
        self._snapshots = snapshots
        UNDER_WAY.add(self)
        self._thread.start()

    def wait(self, seconds: float | None) -> bool:
        if os.getpid() != self._process:
            raise UsageError("this job is that of the process from which this one was forked.")
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        while True:
            has_ended = self._ended.wait(min(POLL_SECONDS, deadline - time.monotonic()))
            _errors.log_messages(before=lambda: None)
            if has_ended or time.monotonic() >= deadline:
                return has_ended

    def has_succeeded(self) -> bool:
        return self._ended.is_set() and not self._failure

    @contextlib.contextmanager
    def _under_way(self, wanted: bool | None) -> Iterator[Progress]:
        progress = Progress(wanted)
        try:
            if not self._thread.ident:
                self.begin()
            yield progress
            while not self._ended.wait(POLL_SECONDS):
                self._report(progress)
            self._thread.join()
        finally:
            self.stop()
            _errors.log_messages(before=progress.erase)
            progress.erase()
        if self._failure:
            self._raise(self._failure)

    def _report(self, progress: Progress) -> None:
        _errors.log_messages(before=progress.erase)
        progress.update(self._events)

    def _raise(self, failure: BaseException) -> None:
        self._failure = None
        if self._source and self._source.has_failed_job:
            raise self._source.failure or failure
        if not isinstance(failure, Error):
            raise failure
        failure.summary = self._summary or None
        raise failure.with_traceback(None) from self._calls.cause_of(failure)

    def finish(self, progress: bool | None) -> Result:
        with self._under_way(progress):
            pass
        return Result({name: table for one in self._receivers for name, table in one.joined().items()}, self._summary)

    def each_batch(self, progress: bool | None) -> Generator[Result, None, None]:
        assert self._batches
        with self._under_way(progress) as shown:
            while True:
                if os.getpid() != self._process:
                    raise UsageError("these batches are those of the process from which this one was forked.")
                self._report(shown)
                try:
                    tree = self._batches.take(POLL_SECONDS)
                except Closed:
                    return
                if tree:
                    yield self._receivers[0].batch(tree)


@atexit.register
def end_all() -> None:
    """No thread of Vesper's may be in Python while the interpreter goes."""
    runs = UNDER_WAY.copy()
    deadline = time.monotonic() + (STOP_SECONDS if all(run.is_stopping for run in runs) else EXIT_SECONDS)
    for run in runs:
        run.cancel()
    for feeder in list(FEEDERS):
        if feeder.ident and feeder.is_alive():
            _native.raise_in_thread(feeder.ident, Closed)
            feeder.join(deadline - time.monotonic())
    for run in runs:
        run._ended.wait(deadline - time.monotonic())
    RUNTIME.stop_if_idle()
    _native.forbid_callbacks()


os.register_at_fork(after_in_child=UNDER_WAY.clear)
