"""Stopping a blocking wait from another thread, when its call is cancelled or a sibling step has failed."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from typing import Any


class Cancelled(BaseException):
    """Unwinds work whose result nobody waits for any more. It never reaches the caller."""


class Cancellation:
    """The stop signal of one operation."""

    __slots__ = ("_interrupts", "_lock", "requested")

    def __init__(self) -> None:
        self.requested = False
        self._interrupts: list[Callable[[], object]] = []
        self._lock = threading.RLock()

    def request(self) -> None:
        with self._lock:
            self.requested = True
            for interrupt in tuple(self._interrupts):
                interrupt()

    def add(self, interrupt: Callable[[], object]) -> None:
        with self._lock:
            if self.requested:
                raise Cancelled
            self._interrupts.append(interrupt)

    def remove(self, interrupt: Callable[[], object]) -> None:
        with self._lock:
            self._interrupts.remove(interrupt)


CURRENT: ContextVar[Cancellation | None] = ContextVar("hybridsearcher_cancellation", default=None)


class interruptible:
    """A context manager that ends a blocking wait when its operation is cancelled.

    Args:
        interrupt: Called on another thread if the operation is cancelled inside the block, and never after it. It must
            neither block nor raise: shut a socket down, or cancel a future.
    """

    __slots__ = ("_cancellation", "_interrupt")

    def __init__(self, interrupt: Callable[[], object]) -> None:
        self._cancellation, self._interrupt = CURRENT.get() or Cancellation(), interrupt

    def __enter__(self) -> None:
        self._cancellation.add(self._interrupt)

    def __exit__(self, *exception: object) -> None:
        self._cancellation.remove(self._interrupt)


def ends_within(work: Future[Any], seconds: float) -> bool:
    """Wait for work on another thread, and return whether it is done. Cancelling the operation ends the wait.

    Args:
        work: What to wait for.
        seconds: The longest wait.
    """
    woken: queue.SimpleQueue[object] = queue.SimpleQueue()
    work.add_done_callback(lambda _: woken.put(None))
    with interruptible(lambda: woken.put(None)), suppress(queue.Empty):
        woken.get(timeout=min(seconds, threading.TIMEOUT_MAX / 2))
    return work.done()
