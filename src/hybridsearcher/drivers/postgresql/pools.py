"""psycopg's pools, made to report why they cannot connect.

A pool connects in the background and keeps trying, so its callers would see a wrong password as a time-out. Here the
failure is recorded, and a waiting caller looks for it. A pool that cannot connect, or has lost a connection, is closed,
and the next call opens another. That also ends its background attempts and their pauses.
"""

from __future__ import annotations

import asyncio
import logging
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolClosed, PoolTimeout

from hybridsearcher.drivers.postgresql.connections import Address, is_idle, without_login

POOL_NAME = "hybridsearcher-pool"
_LOOK_SECONDS = 0.02

# The caller gets these failures as errors. Other pools log as they always do.
logging.getLogger("psycopg.pool").addFilter(lambda record: POOL_NAME not in record.getMessage())


@dataclass
class _State:
    """What one pool's callers and its attempts to connect know of each other."""

    address: Address
    timeout: float = 0.0
    failure: psycopg.Error | None = None
    attempt: asyncio.Future[Any] | None = None
    lent: set[Any] = field(default_factory=set)

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.failure = None
        try:
            yield
        except psycopg.Error as error:
            self.failure = error
            raise

    def check(self) -> None:
        """While a connection is lent, it is worth waiting for: the server may only have no room for another."""
        if (failure := self.failure) and not self.lent:
            raise without_login(failure)

    def is_useless(self, pool: Any) -> bool:
        """Asked by a caller that leaves without a connection."""
        return not self.lent and bool(self.failure or not pool.get_stats()["requests_waiting"])

    def pool_options(self, size: int) -> dict[str, Any]:
        sizes = {"min_size": 0, "max_size": size, "num_workers": 1}
        return {"name": POOL_NAME, "kwargs": {"state": self}, "open": False, **sizes}


class _Connection(psycopg.Connection[Any]):
    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Any:
        state: _State = options["state"]
        with state.recording():
            return state.address.connect(state.timeout)


class _AsyncConnection(psycopg.AsyncConnection[Any]):
    @classmethod
    async def connect(cls, conninfo: str = "", **options: Any) -> Any:
        state: _State = options["state"]
        state.attempt = asyncio.create_task(state.address.connect_async(state.timeout))
        with state.recording():
            return await state.attempt


class _ConnectionPool(ConnectionPool[Any]):
    def __del__(self) -> None:
        if not sys.is_finalizing():  # By then its threads are frozen, and it would wait seconds for each.
            super().__del__()


class Pool:
    """For at most `size` callers at once, so that one waits only for a connection to be made."""

    def __init__(self, address: Address, size: int) -> None:
        self._address, self._size = address, size
        self._current: tuple[_ConnectionPool, _State] | None = None
        self._changing, self._closed = threading.Lock(), False

    @contextmanager
    def connection(self, left: Callable[[], float]) -> Iterator[Any]:
        """`left` gives the seconds that the call still has, and raises when it has ended."""
        while current := self._open():
            pool, state = current
            if (connection := self._wait(pool, state, left)) is None:
                continue
            state.lent.add(connection)
            try:
                if is_idle(connection):
                    yield connection
                    return
            finally:
                if not is_idle(connection):
                    pool.close(0)
                pool.putconn(connection)
                state.lent.discard(connection)
        with self._address.connect(left()) as connection:
            yield connection

    def close(self) -> None:
        with self._changing:
            self._closed = True
        if self._current:
            self._current[0].close(1)

    def _open(self) -> tuple[_ConnectionPool, _State] | None:
        """None for a request that was queued before `close`, and where Python starts no more threads."""
        with self._changing:
            if self._closed:
                return None
            if self._current is None or self._current[0].closed:
                state = _State(self._address)
                pool = _ConnectionPool(connection_class=_Connection, **state.pool_options(self._size))
                try:
                    pool.open()
                except RuntimeError:
                    return None
                self._current = pool, state
            return self._current

    def _wait(self, pool: _ConnectionPool, state: _State, left: Callable[[], float]) -> Any:
        state.timeout = left()
        try:
            while not pool.closed:
                with suppress(PoolTimeout, PoolClosed):
                    return pool.getconn(_LOOK_SECONDS)
                state.check()
                left()
        except Exception:
            if state.is_useless(pool):
                pool.close(0)
            raise


class AsyncPool:
    """As `Pool`, but further callers wait for their turn. A call ends by being cancelled."""

    def __init__(self, address: Address, size: int) -> None:
        self._address, self._size, self._room = address, size, asyncio.Semaphore(size)
        self._current: tuple[AsyncConnectionPool[Any], _State] | None = None

    @asynccontextmanager
    async def connection(self, timeout: float) -> AsyncIterator[Any]:
        async with self._room:
            while True:
                if self._current is None or self._current[0].closed:
                    state = _State(self._address)
                    pool = AsyncConnectionPool(connection_class=_AsyncConnection, **state.pool_options(self._size))
                    await pool.open()
                    self._current = pool, state
                pool, state = self._current
                if (connection := await self._wait(pool, state, timeout)) is None:
                    continue
                state.lent.add(connection)
                try:
                    if is_idle(connection):
                        yield connection
                        return
                finally:
                    if not is_idle(connection):
                        await _close(pool, state)
                    await pool.putconn(connection)
                    state.lent.discard(connection)

    async def close(self) -> None:
        if self._current:
            await _close(*self._current)

    async def _wait(self, pool: AsyncConnectionPool[Any], state: _State, timeout: float) -> Any:
        state.timeout = timeout
        try:
            while not pool.closed:
                with suppress(PoolTimeout, PoolClosed):
                    return await pool.getconn(_LOOK_SECONDS)
                state.check()
        except BaseException:
            if state.is_useless(pool):
                await _close(pool, state)
            raise


async def _close(pool: AsyncConnectionPool[Any], state: _State) -> None:
    if state.attempt:
        state.attempt.cancel()
    await pool.close()
