"""Running transactions with psycopg's async interface.

A cancelled psycopg call waits for the server. So each transaction has a task, and its caller leaves at once.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import psycopg

from hybridsearcher.drivers import sql
from hybridsearcher.drivers.postgresql import connections
from hybridsearcher.drivers.postgresql.connections import CANCEL_SECONDS, Address
from hybridsearcher.drivers.postgresql.failures import explain
from hybridsearcher.drivers.postgresql.pools import AsyncPool
from hybridsearcher.drivers.postgresql.statements import Statement, Transaction

T = TypeVar("T")

_turns: WeakKeyDictionary[Any, asyncio.Lock] = WeakKeyDictionary()
"""By the caller's connection, since several searchers may be given the same one."""


class AsyncPostgresTransport:
    def __init__(self, address: Address, client: Any, size: int) -> None:
        self._address, self._client = address, client
        self._pool = AsyncPool(address, size)
        self._tasks: set[asyncio.Task[Any]] = set()

    async def send(self, request: Transaction, timeout: float) -> list[sql.Rows]:
        work = self._start(self._hold(request, timeout))
        try:
            return await asyncio.shield(work)
        except psycopg.Error as error:
            raise explain(error, request, self._address.where) from error
        except asyncio.CancelledError:
            work.cancel()
            raise

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)
        await self._pool.close()

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Its caller may have left, and asyncio would log an error that nobody read.

    async def _hold(self, request: Transaction, timeout: float) -> list[sql.Rows]:
        """Keeps the connection until the server is done with it, also once it is cancelled."""
        async with self._lend(timeout) as connection:
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError  # A pool's wait can swallow one that comes along with the connection.
            work = self._start(_run(connection, request, timeout if self._client is None else None))
            try:
                return await asyncio.shield(work)
            except asyncio.CancelledError:
                await _cancel(connection, work)
                raise

    def _lend(self, timeout: float) -> AbstractAsyncContextManager[Any]:
        if self._client is None:
            return self._pool.connection(timeout)
        if isinstance(self._client, psycopg.AsyncConnection):
            return self._borrowed()
        lent: AbstractAsyncContextManager[Any] = self._client.connection(timeout=timeout)
        return lent

    @asynccontextmanager
    async def _borrowed(self) -> AsyncIterator[Any]:
        async with _turns.setdefault(self._client, asyncio.Lock()):
            yield self._client


async def _cancel(connection: Any, work: asyncio.Task[Any]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(CANCEL_SECONDS):
            while not work.done():  # The server ignores a request that arrives between two statements.
                with suppress(psycopg.Error):
                    await connection.cancel_safe()
                await asyncio.wait([work], timeout=0.1)
    if not work.done():
        connections.cut(connection)
        await asyncio.wait([work])


async def _run(connection: Any, request: Transaction, timeout: float | None) -> list[sql.Rows]:
    block = connections.needs_block(connection, request)
    async with connection.transaction(force_rollback=not request.writes) if block else nullcontext():
        return (await _pipeline(connection, connections.statements_of(request, timeout)))[-len(request.statements) :]


async def _pipeline(connection: Any, statements: list[Statement]) -> list[sql.Rows]:
    errors, cursors = [], [psycopg.AsyncRawCursor(connection, row_factory=psycopg.rows.tuple_row) for _ in statements]
    try:
        async with connection.pipeline():
            try:
                for cursor, (text, parameters) in zip(cursors, statements, strict=True):
                    await cursor.execute(text, parameters, binary=True)
            except psycopg.Error as error:
                errors.append(error)
    except psycopg.Error as error:
        errors.append(error)
    if errors:
        raise errors[0]
    return [await cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else [] for cursor in cursors]
