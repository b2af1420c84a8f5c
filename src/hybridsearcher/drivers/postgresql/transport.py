"""Running transactions with psycopg's blocking interface.

psycopg waits without a time limit, so a worker thread runs each transaction and the caller waits for the worker.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any
from weakref import WeakKeyDictionary

import psycopg

from hybridsearcher import DeadlineError, InvalidInputError
from hybridsearcher.drivers import Workers, ends_within, on_a_thread, sql
from hybridsearcher.drivers.postgresql import connections
from hybridsearcher.drivers.postgresql.connections import CANCEL_SECONDS, Address
from hybridsearcher.drivers.postgresql.failures import explain
from hybridsearcher.drivers.postgresql.pools import Pool
from hybridsearcher.drivers.postgresql.statements import Statement, Transaction

_turns: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()
"""By the caller's connection, since several searchers may be given the same one."""


class _Call:
    """One transaction, which its caller may stop waiting for."""

    def __init__(self, timeout: float) -> None:
        self.expires = time.monotonic() + timeout
        self.abandoned = False
        self._connection: Any = None
        self._changed = threading.Condition()

    def left(self) -> float:
        if self.abandoned or (left := self.expires - time.monotonic()) <= 0:
            raise DeadlineError("The call ended before PostgreSQL had a connection for it.")
        return left

    @contextmanager
    def running(self, connection: Any) -> Iterator[None]:
        with self._changed:
            self.left()
            self._connection = connection
        try:
            yield
        finally:
            with self._changed:  # Waits for a request to cancel, which must not hit the connection's next user.
                self._connection = None
                self._changed.notify()

    def abandon(self) -> None:
        with self._changed:
            self.abandoned = True
            running = self._connection is not None
        if running:
            on_a_thread("hybridsearcher-postgresql-cancel", self._cancel)

    def _cancel(self) -> None:
        give_up = time.monotonic() + CANCEL_SECONDS
        with self._changed:
            # The server ignores a request that arrives between two statements, so it is repeated.
            while self._connection is not None and (left := give_up - time.monotonic()) > 0:
                with suppress(psycopg.Error):
                    self._connection.cancel_safe(timeout=left)
                self._changed.wait(0.1)
            if self._connection is not None:
                connections.cut(self._connection)


class PostgresTransport:
    """With `size` workers, at most that many connections are in use, and further requests queue."""

    def __init__(self, address: Address, client: Any, size: int) -> None:
        self._address, self._client = address, client
        self._pool = Pool(address, size)
        self._lend: Callable[[_Call], AbstractContextManager[Any]]
        if client is None:
            self._lend = lambda call: self._pool.connection(call.left)
        elif isinstance(client, psycopg.Connection):
            self._lend, self._turn = self._borrowed, _turns.setdefault(client, threading.Lock())
        elif hasattr(client, "getconn") and hasattr(client, "__enter__"):
            self._lend = lambda call: client.connection(timeout=call.left())
        else:
            raise InvalidInputError(
                "client= for PostgreSQL is a psycopg Connection or ConnectionPool, or with AsyncHybridSearcher an "
                f"async one, not {type(client).__name__}."
            )
        self._workers = Workers("hybridsearcher-postgresql", size)

    def send(self, request: Transaction, timeout: float) -> list[sql.Rows]:
        call = _Call(timeout)
        work = self._workers.submit(self._run, request, call)
        try:
            if not ends_within(work, timeout):
                raise DeadlineError(f"{self._address.where} did not answer in time.")
            return work.result()
        except psycopg.Error as error:
            raise explain(error, request, self._address.where) from error
        finally:
            if not work.done() and not work.cancel():
                call.abandon()

    def close(self) -> None:
        """Close the idle connections now, and each busy one when its request ends."""
        self._workers.close(wait=self._workers.idle)
        self._pool.close()

    def _run(self, request: Transaction, call: _Call) -> list[sql.Rows]:
        with self._lend(call) as connection, call.running(connection):
            statements = connections.statements_of(request, call.left() if self._client is None else None)
            block = connections.needs_block(connection, request)
            # Rolling a read back also ends its settings, inside a transaction of the caller's.
            with connection.transaction(force_rollback=not request.writes) if block else nullcontext():
                return _pipeline(connection, statements)[-len(request.statements) :]

    @contextmanager
    def _borrowed(self, call: _Call) -> Iterator[Any]:
        with self._turn:
            yield self._client


def _pipeline(connection: Any, statements: list[Statement]) -> list[sql.Rows]:
    """All in one round trip."""
    errors, cursors = [], [psycopg.RawCursor(connection, row_factory=psycopg.rows.tuple_row) for _ in statements]
    try:
        with connection.pipeline():
            try:
                for cursor, (text, parameters) in zip(cursors, statements, strict=True):
                    cursor.execute(text, parameters, binary=True)
            except psycopg.Error as error:  # Left to escape, it would make psycopg log the aborted pipeline.
                errors.append(error)
    except psycopg.Error as error:
        errors.append(error)
    if errors:
        raise errors[0]
    return [cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else [] for cursor in cursors]
