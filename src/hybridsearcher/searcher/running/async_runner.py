"""Carrying out an operation's steps on an event loop."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from hybridsearcher.drivers.contract import AsyncTransport, Driver
from hybridsearcher.drivers.interrupts import Cancellation
from hybridsearcher.drivers.steps import Backoff, Call, Compute, Join, Request, Spawn, Step, Steps
from hybridsearcher.drivers.threads import Workers, closed
from hybridsearcher.searcher.running.deadline import Deadline
from hybridsearcher.searcher.running.runner import CONNECTING, SCHEDULE, WAITING, Runner

T = TypeVar("T")

_QUEUED = "waiting for a free thread"


class _Connection:
    """An async transport that retries, and that lets the requests on their way finish before it closes."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
        self._sending = 0
        self._drained: asyncio.Event | None = None

    async def send(self, request: Request, deadline: Deadline) -> Any:
        attempt = 0
        while self._drained is None:
            attempt += 1
            try:
                return await _in_time(lambda left: self._send_once(request, left), WAITING, deadline)
            except Exception as error:
                await asyncio.sleep(deadline.pause_after_failure(attempt, request, error))
        raise closed()

    async def _send_once(self, request: Request, timeout: float) -> Any:
        self._sending += 1
        try:
            return await self._transport.send(request, timeout)
        finally:
            self._sending -= 1
            if self._drained is not None and not self._sending:
                self._drained.set()

    async def close(self) -> None:
        self._drained = asyncio.Event()
        if self._sending:
            await self._drained.wait()
        await self._transport.close()


class AsyncRunner(Runner):
    """Uses the driver's async transport. Without one, a whole operation is run blocking, on one worker thread."""

    def __init__(self, driver: Driver[Any]) -> None:
        super().__init__(driver)
        # A transport's sockets belong to one process and one loop.
        self._connections: dict[tuple[int, asyncio.AbstractEventLoop], Future[_Connection | None]] = {}
        self._closing = False
        self._calls: dict[asyncio.Future[None], Deadline] = {}

    async def arun(self, steps: Steps[T], deadline: Deadline) -> T:
        if self._closing:
            raise closed()
        loop = asyncio.get_running_loop()
        self._calls[ended := loop.create_future()] = deadline
        token = SCHEDULE.set(lambda awaitable: asyncio.run_coroutine_threadsafe(_awaited(awaitable), loop))
        try:
            if (transport := await self._async_transport(loop, deadline)) is None:
                return await self._run_on_thread(steps, deadline, loop)
            return await self._drive(steps, deadline, transport)
        finally:
            del self._calls[ended]
            ended.set_result(None)
            SCHEDULE.reset(token)

    async def aclose(self) -> None:
        """Running calls may finish. A stream that goes on past its present deadline fails at its next request."""
        self._closing = True
        await asyncio.shield(self._close_all())  # A task group that fails on a closed searcher cancels this call too.

    async def _close_all(self) -> None:
        loop = asyncio.get_running_loop()
        if calls := {ended: call.expires for ended, call in self._calls.copy().items() if ended.get_loop() is loop}:
            await asyncio.wait(calls, timeout=max(calls.values()) - time.monotonic())
        self._closed = True
        connecting = self._connections.pop((os.getpid(), loop), None)
        try:
            if connecting is not None:
                await asyncio.gather(asyncio.wrap_future(connecting), return_exceptions=True)
                if connecting.exception() is None and (transport := connecting.result()) is not None:
                    await transport.close()
        finally:
            closer = Workers("hybridsearcher-close", 1)
            await asyncio.wrap_future(closer.submit(self.close))
            closer.close(wait=True)

    async def _async_transport(self, loop: asyncio.AbstractEventLoop, deadline: Deadline) -> _Connection | None:
        key = os.getpid(), loop
        connecting = self._connections.get(key)
        if connecting is None or (connecting.done() and connecting.exception()):
            for ended in [other for other in list(self._connections) if other[1].is_closed()]:
                self._connections.pop(ended, None)
            connecting = self._connections[key] = self.submit(Cancellation(), self._connect_async)
        if connecting.done():
            return connecting.result()
        return await _in_time(lambda _: asyncio.shield(asyncio.wrap_future(connecting)), CONNECTING, deadline)

    def _connect_async(self) -> _Connection | None:
        transport = self.driver.connect_async()
        return None if transport is None else _Connection(transport)

    async def _drive(self, steps: Steps[T], deadline: Deadline, transport: _Connection) -> T:
        spawned: set[asyncio.Task[Any]] = set()
        try:
            step = next(steps)
            while True:
                try:
                    outcome = await self._await(step, deadline, transport, spawned)
                except Exception as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(outcome)
        except StopIteration as finished:
            result: T = finished.value
            return result
        finally:
            steps.close()
            if spawned:
                for task in spawned:
                    task.cancel()
                await asyncio.gather(*spawned, return_exceptions=True)

    async def _await(
        self, step: Step, deadline: Deadline, transport: _Connection, spawned: set[asyncio.Task[Any]]
    ) -> Any:
        if isinstance(step, Request):
            return await transport.send(step, deadline)
        if isinstance(step, Spawn):
            spawned.add(task := asyncio.create_task(self._drive(step.steps, deadline.branch(), transport)))
            return task
        if isinstance(step, Join):
            result = await step.handle
            spawned.remove(step.handle)
            return result
        if isinstance(step, Compute):
            return await self._outcome(self.submit(stop := Cancellation(), step.function), stop)
        if isinstance(step, Call):
            stop = Cancellation()
            return await _in_time(
                lambda _: self._outcome(self.submit_call(stop, step.function), stop), step.purpose, deadline
            )
        if isinstance(step, Backoff):
            return await asyncio.sleep(deadline.pause(step.attempt, step.error))
        return deadline.restart()

    async def _run_on_thread(self, steps: Steps[T], deadline: Deadline, loop: asyncio.AbstractEventLoop) -> T:
        """Once it has a thread, an operation keeps its own deadline. Until then a timer does."""
        left, never_started = deadline.left(_QUEUED), False
        work: Future[T] = self.submit(deadline.cancellation, self.run, steps, deadline)

        def give_up() -> None:
            nonlocal never_started
            never_started = work.cancel()

        timer = loop.call_later(left, give_up)
        try:
            return await self._outcome(work, deadline.cancellation)
        except asyncio.CancelledError:
            if never_started:
                raise deadline.missed(_QUEUED) from None
            raise
        finally:
            timer.cancel()

    async def _outcome(self, work: Future[T], stop: Cancellation) -> T:
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            self.abandon(work, stop)
            raise


async def _in_time(start: Callable[[float], Awaitable[T]], purpose: str, deadline: Deadline) -> T:
    left = deadline.left(purpose)
    try:
        async with asyncio.timeout(left) as timer:
            return await start(left)
    except TimeoutError:
        if timer.expired():
            raise deadline.missed(purpose) from None
        raise


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable
