"""Queues whose jobs run one at a time, in order, away from the caller: on a thread, or as a task."""

from __future__ import annotations

import asyncio
import contextvars
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Calls: TypeAlias = Generator[Callable[[], Any], Any, None]
"""Yields calls on a searcher and is sent their results, awaited where need be. A call that raises ends it."""


_LINGER = 1.0  # Seconds for which an idle thread stays: starting one costs more than a fast search does.
_queues: weakref.WeakSet[JobQueue] = weakref.WeakSet()


@dataclass(slots=True)
class Job:
    calls: Calls
    size: int
    finished: Callable[[BaseException | None], None]
    """Called under the queue's lock, with the error if there was one."""
    done: Future[None] = field(default_factory=Future)


class JobQueue(ABC):
    """Safe to use from any thread. Its worker exists only while jobs keep coming."""

    def __init__(self) -> None:
        self.start_afresh()
        _queues.add(self)

    def start_afresh(self) -> None:
        """Also in a forked child, which would otherwise repeat its parent's jobs after newer ones."""
        self.changed = threading.Condition()
        self.load = 0
        """The total size of the jobs that have not finished."""
        self.last: Future[None] | None = None
        self.overdue: Future[None] | None = None
        """The job that a caller last gave up waiting for."""
        self.down = False
        """The last call met an outage."""
        self.moved_at = time.monotonic()
        """When a job last finished, or came to an empty queue."""
        self._jobs: deque[Job] = deque()
        self._working = False

    def submit(self, job: Job) -> None:
        with self.changed:
            if self.last is None or self.last.done():
                self.moved_at = time.monotonic()
            self._jobs.append(job)
            self.load += job.size
            self.last = job.done
            idle, self._working = not self._working, True
            self.changed.notify_all()
        if idle:
            try:
                self._start()
            except RuntimeError as error:  # No thread is to be had, or the loop is closed.
                self._quit(error)

    def abandon(self, reason: BaseException) -> None:
        """Fail the jobs that have not started."""
        with self.changed:
            jobs, self._jobs = self._jobs, deque()
        for job in jobs:
            self._finish(job, reason)

    @abstractmethod
    def attach(self) -> None:
        """Note where the caller runs, for jobs that other threads will submit on its behalf."""

    @abstractmethod
    def _start(self) -> None: ...

    def _next(self, linger: float = 0) -> Job | None:
        with self.changed:
            self.changed.wait_for(lambda: self._jobs, linger)
            self._working = bool(self._jobs)
            return self._jobs.popleft() if self._jobs else None

    def _finish(self, job: Job, error: BaseException | None) -> None:
        with self.changed:
            job.finished(error)
            self.load -= job.size
            self.moved_at = time.monotonic()
            self.changed.notify_all()
        job.done.set_result(None)

    def _quit(self, reason: BaseException) -> None:
        while job := self._next():
            self._finish(job, reason)


def _after_fork() -> None:
    for queue in _queues:
        queue.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class ThreadQueue(JobQueue):
    def attach(self) -> None:
        pass

    def _start(self) -> None:
        threading.Thread(target=self._work, name="hybridsearcher-mirror", daemon=True).start()

    def _work(self) -> None:
        while job := self._next(_LINGER):
            result = None
            try:
                while True:
                    result = job.calls.send(result)()
            except BaseException as error:
                self._finish(job, None if isinstance(error, StopIteration) else error)


class TaskQueue(JobQueue):
    _loop: asyncio.AbstractEventLoop
    _task: asyncio.Task[None]  # The loop itself holds a task only weakly.

    def attach(self) -> None:
        with suppress(RuntimeError):  # On a worker thread, the loop last seen stands.
            self._loop = asyncio.get_running_loop()

    def _start(self) -> None:
        self.attach()
        # An empty context: the worker outlives the call that happens to start it, and is no part of its trace.
        self._loop.call_soon_threadsafe(self._create_task, context=contextvars.Context())

    def _create_task(self) -> None:
        self._task = self._loop.create_task(self._work())
        self._task.add_done_callback(lambda task: self._quit(asyncio.CancelledError()) if task.cancelled() else None)

    async def _work(self) -> None:
        while job := self._next():
            result = None
            try:
                while True:
                    result = await job.calls.send(result)()
            except BaseException as error:
                self._finish(job, None if isinstance(error, StopIteration) else error)
                if not isinstance(error, Exception):
                    raise
