"""Lending connections, each to one request at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from hybridsearcher.drivers.interrupts import Cancelled, interruptible
from hybridsearcher.drivers.sockets import time_left

C = TypeVar("C")


class Pool(Generic[C]):
    """At most `size` connections. One comes back only from a request that ended without an exception."""

    def __init__(
        self, *, connect: Callable[[], C], usable: Callable[[C], bool], discard: Callable[[C], None], size: int
    ) -> None:
        self._connect, self._usable, self._discard, self._size = connect, usable, discard, size
        self._closed = False
        self._idle: list[C] = []
        self._free = self._size
        self._changed = threading.Condition()

    @contextmanager
    def lend(self) -> Iterator[C]:
        self._wait_for_room()
        try:
            connection = self._take()
            try:
                yield connection
            except BaseException:
                self._discard(connection)
                raise
            self._idle.append(connection)
            if self._closed:
                self.close()
        finally:
            with self._changed:
                self._free += 1
                self._changed.notify_all()

    def close(self) -> None:
        """Close the idle connections now, and each busy one when its request ends."""
        self._closed = True
        while (connection := self._pop()) is not None:
            self._discard(connection)

    def _wait_for_room(self) -> None:
        cancelled = False

        def cancel() -> None:
            nonlocal cancelled
            with self._changed:
                cancelled = True
                self._changed.notify_all()

        with interruptible(cancel), self._changed:
            if not self._changed.wait_for(lambda: self._free or cancelled, time_left()):
                raise TimeoutError(f"all {self._size} connections stayed busy")
            if cancelled:
                raise Cancelled
            self._free -= 1

    def _take(self) -> C:
        while (connection := self._pop()) is not None:
            if self._usable(connection):
                return connection
            self._discard(connection)
        return self._connect()

    def _pop(self) -> C | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None
