"""Python's batches as a job's source."""

from __future__ import annotations

import contextvars
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from ._batches import Capsules, Converter, is_batch
from ._channel import Channel, Closed
from ._errors import DataError, Stopped

END: Capsules = (None, None)
FEEDERS: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


class Source:
    """Iterates on a thread of its own, one batch ahead of the job. So a job can end while the iterator is stuck."""

    def __init__(self, data: Any) -> None:
        is_function = callable(data) and not is_batch(data)
        self._make = data if is_function else lambda: data
        # What is given whole can't change under the job, but an iterator may fill one array again and again.
        self._converter = Converter(copy=not (is_batch(data) or isinstance(data, list | tuple)))
        self._context = contextvars.copy_context()
        self._channel: Channel[Capsules] = Channel(1)
        self._is_closed = False
        self.rewinds = not isinstance(data, Iterator)
        self.failure: BaseException | None = None
        self.has_failed_job = False  # the iterator is ahead, so the job may never come to its failure

    def _feed(self, channel: Channel[Capsules]) -> None:
        try:
            empty: Capsules | None = None
            has_batches = False
            for pair in self._converter.capsules(self._make()):
                if pair[1] is None:
                    empty = pair
                else:
                    has_batches = True
                    channel.put(pair)
            if not has_batches and not empty:
                raise DataError("the source has given no batch. An iterator can be read only once.")
            channel.put(empty if empty and not has_batches else END)
            channel.put(END)
        except Closed:
            pass
        except BaseException as failure:
            self.failure = failure
            channel.close()

    def read(self, from_start: bool) -> Capsules:
        """The job calls this for each batch."""
        if from_start:
            self._channel.close()
            self._channel = Channel(1)
            work = self._feed, self._channel
            feeder = threading.Thread(target=self._context.copy().run, args=work, name="vesper-source", daemon=True)
            feeder.start()
            FEEDERS.add(feeder)
        try:
            if not self._is_closed:
                return self._channel.take() or END
        except Closed:
            pass
        self.has_failed_job = self.failure is not None
        raise Stopped("the source has failed." if self.failure else "the job was stopped.")

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()
