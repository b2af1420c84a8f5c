"""A read-write lock with deadlines."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable


def seconds_until(deadline: float) -> float:
    return min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)


class ReadWriteLock:
    """Many readers or one writer. Each `acquire` says whether it succeeded by the deadline.

    A writer first waits for the readers that it found inside, and only then keeps new ones out. So a slow reader does
    not hold up other readers through a waiting writer, and a stream of readers cannot starve the writer.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._readers: set[object] = set()
        self._writer: object | None = None
        self._waiting = 0

    def acquire(self, owner: object, deadline: float, *, exclusive: bool) -> bool:
        """Call `release` with the same owner afterwards, whatever this gives or raises."""
        with self._lock:
            if not exclusive:
                if acquired := self._writer is None or self._wait(lambda: self._writer is None, deadline):
                    self._readers.add(owner)
                return acquired
            earlier = set(self._readers)
            if not self._wait(lambda: self._writer is None and earlier.isdisjoint(self._readers), deadline):
                return False
            self._writer = owner
            return self._wait(lambda: not self._readers, deadline)

    def release(self, owner: object) -> None:
        with self._lock:
            self._readers.discard(owner)
            if self._writer is owner:
                self._writer = None
            if self._waiting:
                self._changed.notify_all()

    def _wait(self, ready: Callable[[], bool], deadline: float) -> bool:
        self._waiting += 1
        try:
            return self._changed.wait_for(ready, seconds_until(deadline))
        finally:
            self._waiting -= 1
