"""Carrying out an operation's steps on the calling thread, with worker threads for what runs beside it."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from hybridsearcher.drivers.contract import Driver, Transport
from hybridsearcher.drivers.interrupts import CURRENT, Cancellation, ends_within, interruptible
from hybridsearcher.drivers.steps import Backoff, Call, Compute, Join, Request, Spawn, Step, Steps
from hybridsearcher.drivers.threads import Workers, closed
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.searcher.running.deadline import Deadline

T = TypeVar("T")

CONNECTING = "connecting"
WAITING = "waiting for the engine"
# Threads start only when none is idle, so this is a ceiling for bursts, not a cost.
_MAX_THREADS = 256

SCHEDULE: ContextVar[Callable[[Awaitable[Any]], Future[Any]] | None] = ContextVar("schedule", default=None)
"""Under the async searcher, hands an awaitable from a worker thread back to the event loop."""

_runners: weakref.WeakSet[Runner] = weakref.WeakSet()


class Runner:
    """Owns a searcher's blocking transport and its threads."""

    def __init__(self, driver: Driver[Any]) -> None:
        self.driver = driver
        self._closed = False
        self._inherited: list[Transport | None] = []
        self._start_afresh()
        _runners.add(self)

    def _start_afresh(self) -> None:
        self._transport: Transport | None = None
        self._connecting = threading.Lock()
        self._threads = Workers("hybridsearcher", _MAX_THREADS)
        # Operations wait for these, so in one pool a burst of operations would leave no thread to run them.
        self._call_threads = Workers("hybridsearcher-call", _MAX_THREADS)
        self._abandoned: weakref.WeakSet[Future[Any]] = weakref.WeakSet()

    def after_fork(self) -> None:
        # Kept, never closed: closing or finalising it would also end the parent's sessions and locks.
        self._inherited.append(self._transport)
        self._start_afresh()

    def check_open(self) -> None:
        if self._closed:
            raise closed()

    def submit(self, stop: Cancellation, function: Callable[..., T], *arguments: Any) -> Future[T]:
        return self._submit_to(self._threads, stop, function, *arguments)

    def submit_call(self, stop: Cancellation, function: Callable[[], Any]) -> Future[Any]:
        return self._submit_to(self._call_threads, stop, finished_value, function)

    def _submit_to(
        self, threads: Workers, stop: Cancellation, function: Callable[..., T], *arguments: Any
    ) -> Future[T]:
        context = copy_context()
        context.run(CURRENT.set, stop)
        return threads.submit(context.run, function, *arguments)

    def abandon(self, work: Future[Any], stop: Cancellation) -> None:
        """Ask work to stop. The caller's own code cannot be made to, so `close` will not wait for it."""
        stop.request()
        if not work.cancel():
            self._abandoned.add(work)

    def close(self) -> None:
        self._closed = True
        transport, self._transport = self._transport, None
        if transport is not None:
            transport.close()
        for threads in (self._threads, self._call_threads):
            threads.close(wait=all(work.done() for work in self._abandoned))

    def run(self, steps: Steps[T], deadline: Deadline) -> T:
        self.check_open()
        spawned: dict[Future[Any], tuple[Steps[Any], Deadline]] = {}
        token = CURRENT.set(deadline.cancellation)
        try:
            step = next(steps)
            while True:
                try:
                    outcome = self._do(step, deadline, spawned)
                except Exception as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(outcome)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            CURRENT.reset(token)
            steps.close()
            if spawned:
                for _, branch in spawned.values():
                    branch.cancellation.request()
                wait([work for work in spawned if not work.cancel()])

    def _do(self, step: Step, deadline: Deadline, spawned: dict[Future[Any], tuple[Steps[Any], Deadline]]) -> Any:
        if isinstance(step, Request):
            return self._send(step, deadline)
        if isinstance(step, Spawn):
            branch = deadline.branch()
            work = self.submit(branch.cancellation, self.run, step.steps, branch)
            spawned[work] = step.steps, branch
            return work
        if isinstance(step, Join):
            steps, branch = spawned[step.handle]
            with interruptible(branch.cancellation.request):
                # Work that no thread has picked up runs here, so a full pool cannot deadlock.
                result = self.run(steps, branch) if step.handle.cancel() else step.handle.result()
            del spawned[step.handle]
            return result
        if isinstance(step, Compute):
            return step.function()
        if isinstance(step, Call):
            return self._call(step.function, step.purpose, deadline)
        if isinstance(step, Backoff):
            return _sleep(deadline.pause(step.attempt, step.error))
        return deadline.restart()

    def _send(self, request: Request, deadline: Deadline) -> Any:
        transport = self._transport or self._call(self._connect, CONNECTING, deadline)
        attempt = 0
        while True:
            attempt += 1
            self.check_open()
            left = deadline.left(WAITING)
            try:
                return transport.send(request, left)
            except Exception as error:
                _sleep(deadline.pause_after_failure(attempt, request, error))

    def _connect(self) -> Transport:
        with self._connecting:
            transport = self._transport = self._transport or self.driver.connect()
            if self._closed:
                self._transport = None
                transport.close()
                self.check_open()
            return transport

    def _call(self, function: Callable[[], Any], purpose: str, deadline: Deadline) -> Any:
        left = deadline.left(purpose)
        stop = Cancellation()
        work = self.submit_call(stop, function)
        try:
            ends_within(work, left)
        finally:
            if unfinished := not work.done():
                self.abandon(work, stop)
        if unfinished:
            raise deadline.missed(purpose)
        return work.result()


def finished_value(function: Callable[[], Any]) -> Any:
    """Call a function on a worker thread. If it gives an awaitable, wait for the event loop to finish that."""
    value = function()
    if not isinstance(value, Awaitable):
        return value
    if (schedule := SCHEDULE.get()) is None:
        getattr(value, "close", lambda: None)()
        raise InvalidInputError("An async embedder or rerank function needs AsyncHybridSearcher.")
    pending = schedule(value)
    try:
        with interruptible(pending.cancel):
            return pending.result()
    finally:
        pending.cancel()


def _sleep(seconds: float) -> None:
    woken = threading.Event()
    with interruptible(woken.set):
        woken.wait(seconds)


def _reset_after_fork() -> None:
    for runner in _runners:
        runner.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
