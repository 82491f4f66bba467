"""Handing batches from one thread to another."""

import collections
import threading
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Closed(Exception):
    pass


class Channel(Generic[Item]):
    """A queue of a few items that either end can close. What is in it by then can still be taken."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._items: collections.deque[Item] = collections.deque()
        self._changed = threading.Condition()
        self._is_closed = False

    def put(self, item: Item) -> None:
        """Returns once there is room for the next."""
        with self._changed:
            if not self._is_closed:
                self._items.append(item)
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._is_closed or len(self._items) < self._room)
            if self._is_closed:
                raise Closed

    def take(self, seconds: float | None = None) -> Item | None:
        """None if the time has passed."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._items or self._is_closed, seconds):
                return None
            if not self._items:
                raise Closed
            self._changed.notify_all()
            return self._items.popleft()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
