"""Worker threads that are reused, and that never hold up the program's exit.

The standard library's pool refuses work once the main thread has ended, and joins its threads at exit, however long
the caller's code in them runs.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from hybridsearcher.errors import InvalidInputError

T = TypeVar("T")
_Job: TypeAlias = tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]

_IDLE_SECONDS = 60.0

# Vendors' packages import this module, which Python refuses to load for the first time once the main thread has ended.
with suppress(RuntimeError):
    import concurrent.futures.thread  # noqa: F401


def closed() -> InvalidInputError:
    return InvalidInputError("This searcher is closed.")


class Workers:
    """A pool of threads. A thread starts only when none is idle, and ends after a minute without work.

    Args:
        name: The name of its threads.
        limit: The most threads. Past that, jobs are queued.
    """

    def __init__(self, name: str, limit: int) -> None:
        self._name, self._limit = name, limit
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._lock = threading.RLock()
        self._threads: set[threading.Thread] = set()
        self._spare = 0  # Idle threads, less queued jobs.
        self._closed = False

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Run a function on one of the threads, and return its future.

        Args:
            function: What to run.
            *arguments: Its arguments.
        """
        work: Future[T] = Future()
        with self._lock:
            if self._closed:
                raise closed()
            if self._spare > 0 or len(self._threads) >= self._limit or self._start_thread():
                self._spare -= 1
                self._jobs.put((work, function, arguments))
                return work
        _run(work, function, arguments, lambda: None)
        return work

    @property
    def idle(self) -> bool:
        """Whether no job is running or queued, so that closing with `wait` returns at once."""
        with self._lock:
            return self._spare == len(self._threads)

    def close(self, *, wait: bool = False) -> None:
        """Take no more jobs. Each thread ends once the jobs submitted so far are done.

        Args:
            wait: Whether to wait for that.
        """
        with self._lock:
            self._closed = True
            threads = self._threads - {threading.current_thread()}
            self._jobs.put(None)
        if wait:
            for thread in threads:
                thread.join()

    def _start_thread(self) -> bool:
        thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # Python 3.12 starts none during `atexit`. The caller's thread then does the job.
            return False
        self._threads.add(thread)
        self._spare += 1
        return True

    def _serve(self) -> None:
        while (job := self._next_job()) is not None:
            _run(*job, self._count_as_idle)
            del job  # An idle thread must not keep the last reply alive.

    def _next_job(self) -> _Job | None:
        while True:
            with suppress(queue.Empty):
                if (job := self._jobs.get(timeout=_IDLE_SECONDS)) is None:
                    self._jobs.put(None)  # For the next thread.
                return job
            with self._lock:
                if self._spare > 0:
                    self._spare -= 1
                    self._threads.remove(threading.current_thread())
                    return None

    def _count_as_idle(self) -> None:
        with self._lock:
            self._spare += 1


def _run(work: Future[T], function: Callable[..., T], arguments: tuple[Any, ...], ended: Callable[[], None]) -> None:
    """`ended` comes before the outcome is known to the caller, whose next job then finds this thread idle."""
    if not work.set_running_or_notify_cancel():
        return ended()
    try:
        result = function(*arguments)
    except BaseException as error:
        ended()
        return work.set_exception(error)
    ended()
    return work.set_result(result)


def on_a_thread(name: str, function: Callable[..., T], *arguments: Any) -> Future[T]:
    """Run a rare job on a thread that ends with it, and return its future.

    Args:
        name: The thread's name.
        function: What to run.
        *arguments: Its arguments.
    """
    workers = Workers(name, 1)
    try:
        return workers.submit(function, *arguments)
    finally:
        workers.close()
