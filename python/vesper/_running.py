"""A job that runs while its caller goes on."""

from __future__ import annotations

from collections.abc import Iterable

from ._errors import Stopped
from ._result import Result
from ._run import POLL_SECONDS, Run
from ._snapshots import Snapshots


class Running:
    """What `Job.start` returns. Leaving a `with` block of it ends the job, if that is still running.

    `url` is the address of its monitor, or None.
    """

    def __init__(self, run: Run, snapshots: Snapshots) -> None:
        self._run = run
        self._snapshots = snapshots
        self._outcome: Result | Exception | None = None
        self.url = snapshots.url
        run.begin(snapshots)

    def snapshot(self, tables: str | Iterable[str] | None = None, *, span: str = "total") -> Result:
        """The summary so far, and those folds or all, for the same events. It waits until the job has started.

        span: "total" for all events, "recent" for those of the last seconds, or "current" for the latest run or block
        of a fold that has a result for each.
        """
        while not self._snapshots.has_begun.wait(POLL_SECONDS):
            if self.wait(0) and not self._snapshots.has_begun.is_set():
                self.result()
        self.wait(0)
        names = None if tables is None else (tables,) if isinstance(tables, str) else tuple(tables)
        return self._snapshots.take(names, span)

    def wait(self, seconds: float | None = None) -> bool:
        """Whether the job has ended, well or not, within that time."""
        return self._run.wait(seconds)

    def stop(self) -> None:
        """Asks the job to end, as Ctrl-C does the command. It doesn't wait."""
        self._run.is_stopping = True

    def result(self, progress: bool | None = None) -> Result:
        """Waits for the end, and returns or raises what `Job.run` would."""
        self.wait(0)
        if self._outcome is None:
            try:
                self._outcome = self._run.finish(progress)
            except BaseException as failure:
                self._outcome = failure if isinstance(failure, Exception) else Stopped("the job was stopped.")
                raise
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def __enter__(self) -> Running:
        return self

    def __exit__(self, *_: object) -> None:
        if self.wait(0):
            return
        self._run.stop()
        if not self._run.has_succeeded():
            self._outcome = Stopped("the job was stopped.")
