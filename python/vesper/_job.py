"""Describing a job, and running it."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from . import _display, _factory, _native
from ._batches import Converter
from ._channel import Channel
from ._errors import UsageError
from ._result import Receiver, Result
from ._run import Run, Sections
from ._running import Running
from ._snapshots import Snapshots
from ._source import Source

Path = str | os.PathLike[str]


def quoted(text: str) -> str:
    """As one item of a list, whatever it holds."""
    if text and text == text.strip() and ";" not in text and text[0] not in "\"'":
        return text
    for quote in "\"'":
        if quote not in text:
            return quote + text + quote
    raise UsageError(f"{text!r} has both kinds of quotation mark, so it can't be an item of a list.")


def spelled(value: Any) -> str:
    """A value as a job file has it."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, os.PathLike):
        return quoted(os.fspath(value))
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, float | np.floating):
        return repr(float(value))
    if isinstance(value, Iterable) and not isinstance(value, Mapping | bytes):
        return "; ".join(quoted(item) if isinstance(item, str) else spelled(item) for item in value)
    if callable(value):
        return _factory.name_of(value)
    raise TypeError(f"a key takes text, a number, a path or a list of those, not {type(value).__name__}.")


def names_files(source: Any) -> bool:
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | os.PathLike) for path in paths)


class Job:
    """The sections and keys of a job file. They are checked when the job runs, which it can do any number of times."""

    def __init__(self) -> None:
        self._handle = _native.new_job()

    @classmethod
    def _of(cls, handle: object) -> Job:
        job = cls()
        job._handle = handle
        return job

    @classmethod
    def load(cls, path: Path) -> Job:
        """Reads a job file. Its paths stay relative to it if the working directory changes."""
        return cls._of(_native.load_job(os.fsencode(os.path.join(os.getcwd(), path))))

    @classmethod
    def parse(cls, text: str) -> Job:
        """Reads the text of a job file, whose paths are relative to the working directory."""
        return cls._of(_native.parse_job(text))

    def copy(self) -> Job:
        return self._of(_native.copy_job(self._handle))

    def __copy__(self) -> Job:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Job:
        return self.copy()

    def add(self, kind: str, name: str, keys: Mapping[str, Any] | None = None, /, **more: Any) -> Job:
        """Adds the section [KIND NAME], and returns the job. Keys such as "in.hits" go in `keys`."""
        values = {key: spelled(value) for key, value in {**(keys or {}), **more}.items()}
        if alike := [key for key in values if sum(key.lower() == other.lower() for other in values) > 1]:
            raise UsageError(f"{name}: {' and '.join(alike)} are the same key, since case doesn't count. Rename one.")
        if kind != name or name not in self.sections:
            _native.add_section(self._handle, kind, name)
        for key, value in values.items():
            self.set(f"{name}.{key}", value)
        return self

    def set(self, key: str, value: Any) -> Job:
        """Sets NAME.KEY as `-P` does, and returns the job. The value may also be a number, a path or a list."""
        _native.set_key(self._handle, key, os.fsencode(spelled(value)))
        return self

    def get(self, key: str) -> str | None:
        """The text of NAME.KEY, if it is set."""
        return _native.get_key(self._handle, key)

    def set_condition(
        self,
        name: str,
        data: Any,
        *,
        table: str | None = None,
        since: int | str | None = None,
        until: int | str | None = None,
    ) -> Job:
        """Gives a condition a copy of arrays or of batches, in place of its file, and returns the job.

        Further calls add other tables of its payload, or other intervals, whose ends are spelt as in a job file.
        """
        if until is not None and since is None:
            raise UsageError(f'condition "{name}": `until` needs `since`.')
        batches = [pair for pair in Converter(copy=True, is_condition=True).capsules(data) if pair[1] is not None]
        if not batches:
            raise UsageError(f'condition "{name}" was given no batch.')
        _native.give_condition(self._handle, name, table, spelled(since) or None, spelled(until), batches)
        return self

    def _listed(self) -> Iterator[tuple[str, str, dict[str, str]]]:
        for kind, name, keys in _native.list_sections(self._handle):
            yield kind, name, {key: self.get(f"{name}.{key}") or "" for key in keys}

    @property
    def sections(self) -> Sections:
        """A copy of each section's keys, by its name."""
        return {name: keys for _, name, keys in self._listed()}

    def run(
        self,
        tables: str | Iterable[str] | None = None,
        *,
        source: Any = None,
        conditions: Mapping[str, Any] | None = None,
        require: str | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Runs the job to its end. The arguments hold for this run only.

        tables: those that come back, whole, in place of the job's sinks. Without any, the sinks write their files.
        source: files, or arrays, or an iterable of batches, or a function that returns one for each pass.
        conditions: arrays or batches, by the conditions' names.
        require: the events whose rows come back. By default they are those that the job's sink of a table would get.
        progress: whether to show it. By default a long job does, in a terminal or a notebook.
        """
        return self._start(tables, source, conditions, require, None).finish(progress)

    def start(
        self,
        tables: str | Iterable[str] | None = None,
        *,
        source: Any = None,
        conditions: Mapping[str, Any] | None = None,
        require: str | None = None,
        monitor: int | str | None = None,
        recent_seconds: float = 10,
    ) -> Running:
        """Like `run`, but returns at once, so that the caller can take snapshots as the job runs.

        monitor: the port, or "HOST:PORT", at which to serve the page of `vesper run --monitor`. 0 is any free one.
        recent_seconds: how far back the snapshots of the last seconds reach.
        """
        run = self._start(tables, source, conditions, require, None)
        return Running(run, Snapshots(self.sections, monitor, recent_seconds))

    def batches(
        self,
        tables: str | Iterable[str],
        *,
        source: Any = None,
        conditions: Mapping[str, Any] | None = None,
        require: str | None = None,
        progress: bool | None = None,
    ) -> Generator[Result, None, None]:
        """Like `run`, but gives each batch in turn, with arrays that can only be read. The tables must be of one level.

        The job waits for the caller, and ends if the iterator is closed or dropped.
        """
        return self._start(tables, source, conditions, require, Channel(2)).each_batch(progress)

    def _requirement(self, tables: list[str]) -> str:
        """What the job's own sinks ask of those tables' events."""
        found = set()
        for table in tables:
            own = set()
            for kind, name, _ in self._listed():
                written = [one.strip(" \t\"'") for one in (self.get(f"{name}.tables") or "").split(";")]
                if kind == "sink" and table in written:
                    own.add(self.get(f"{name}.require") or "")
            found |= own or {""}
        if len(found) > 1:
            raise UsageError(
                f"the job's sinks differ in what they require for {', '.join(tables)}: {sorted(found)}. Choose with "
                '`require=`, where "" is every event.'
            )
        return found.pop()

    def _add_receiver(self, tables: list[str], require: str, batches: Channel[Any] | None) -> Receiver:
        name, taken = "python", self.sections
        while name in taken:
            name += "_"
        receiver = Receiver(self._handle, name, batches.put if batches else None)
        _native.set_key(self._handle, f"{name}.tables", os.fsencode(spelled(tables)), "tables")
        if require:
            _native.set_key(self._handle, f"{name}.require", os.fsencode(require), "require")
        return receiver

    def _start(
        self,
        tables: str | Iterable[str] | None,
        source: Any,
        conditions: Mapping[str, Any] | None,
        require: str | None,
        batches: Channel[Any] | None,
        takes_any_runtime: bool = False,
    ) -> Run:
        job, receivers = self.copy(), []
        for name, data in (conditions or {}).items():
            job.set_condition(name, data)
        if source is not None and names_files(source):
            job.set("source.files", source)
            source = None
        if tables is None and not batches:
            if require is not None:
                raise UsageError("`require` chooses the events of `tables`, and there are none.")
            _factory.renew_digests(job.sections)
        else:
            names = [tables] if isinstance(tables, str) else list(dict.fromkeys(tables or ()))
            if not names:
                raise UsageError("`tables` names no table.")
            _native.remove_sinks(job._handle)
            # Whole tables may be of different levels, and a sink's are all of one.
            for group in [names] if batches else [[name] for name in names]:
                required = self._requirement(group) if require is None else require
                receivers.append(job._add_receiver(group, required, batches))
        # The caller may take as long over a batch as it likes.
        if batches and job.get("job.overdue_seconds") is None:
            job.set("job.overdue_seconds", 0)
        sections = {name: {key.lower(): one for key, one in keys.items()} for name, keys in job.sections.items()}
        feed = None if source is None else Source(source)
        return Run(job._handle, sections, feed, receivers, batches, takes_any_runtime)

    def __repr__(self) -> str:
        parts = []
        for kind, name, keys in self._listed():
            if keys or kind != name:
                lines = [f"[{kind}]" if kind == name else f"[{kind} {name}]"]
                parts.append("\n".join(lines + [_display.printable(f"{key} = {one}") for key, one in keys.items()]))
        return "\n\n".join(parts) or "[job]"

    def _repr_html_(self) -> str:
        return _display.html_job(self._listed())
