"""Sending statements with pymysql, on our own pool or on the caller's connection."""

from __future__ import annotations

import socket
import ssl
import struct
import threading
import time
from collections.abc import Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from hybridsearcher.drivers import sockets
from hybridsearcher.drivers.doris.catalog import Rows
from hybridsearcher.drivers.doris.failures import explain
from hybridsearcher.drivers.doris.pool import Pool
from hybridsearcher.drivers.doris.quoting import literal
from hybridsearcher.drivers.doris.requests import MAX_STATEMENT_BYTES, Sql
from hybridsearcher.drivers.interrupts import ends_within
from hybridsearcher.drivers.threads import Workers
from hybridsearcher.errors import DeadlineError, EngineUnavailableError, HybridSearchError, InvalidInputError
from hybridsearcher.extras import needs_extra
from hybridsearcher.limits import past_limit
from hybridsearcher.url import Url

with needs_extra("doris"):
    import pymysql
    from pymysql.constants import CLIENT

# Whatever the global settings are: nothing is cut to fit, and an INSERT replaces whole rows and answers only once
# they can be read. Our own deadline ends that wait.
_FOR_LOADS = {
    "enable_strict_cast": True,
    "enable_insert_strict": True,
    "enable_unique_key_partial_update": False,
    "partial_update_new_key_behavior": "ERROR",
    "group_commit": "off_mode",
    "insert_visible_timeout_ms": 86_400_000,
}
# Backslashes escape, and a read through one frontend sees a write through another.
_FOR_SESSIONS = {"sql_mode": "", "enable_strong_consistency_read": True, **_FOR_LOADS}
_PARTIAL = "enable_unique_key_partial_update"
_CLIENT_CODES = range(2000, 3000)
_TLS_NOT_OFFERED = 2026
# What pymysql raises for a broken connection, or as it parses bytes that are not MySQL's. The rest are bugs.
_FAILURES = (pymysql.MySQLError, OSError, struct.error, IndexError, ValueError)


class _Pooled(NamedTuple):
    connection: Any
    probe: socket.socket
    """A second handle on its socket, to see whether the server has hung up."""


class _Transport:
    def __init__(self, url: Url, port: int) -> None:
        self._url, self._port = url, port
        self._where = f"Doris at {url.host}:{port}"

    def send(self, request: Sql, timeout: float) -> Rows:
        if (size := len(request.text.encode())) > MAX_STATEMENT_BYTES:
            raise past_limit("The SQL statement for Doris", size, MAX_STATEMENT_BYTES, " bytes")
        token = sockets.deadline.set(time.monotonic() + timeout)
        try:
            return self._send(request)
        except HybridSearchError:
            raise
        except _FAILURES as error:
            if _is_answer(error):
                raise explain(error.args[0], error.args[1]) from error
            cause = getattr(error, "original_exception", error)
            if isinstance(cause, TimeoutError) or time.monotonic() >= sockets.deadline.get():
                raise DeadlineError(f"{self._where} did not answer in time.") from error
            raise self._broken(error, cause) from error
        finally:
            sockets.deadline.reset(token)

    def _send(self, request: Sql) -> Rows:
        raise NotImplementedError

    def _broken(self, error: Exception, cause: Exception) -> HybridSearchError:
        raise NotImplementedError


class PooledTransport(_Transport):
    """Connections of our own, on sockets that keep the deadline."""

    def __init__(self, url: Url, port: int, pool_size: int) -> None:
        super().__init__(url, port)
        self._tls = sockets.tls_context(url.ca) if url.tls else None
        self._pool = Pool(
            connect=self._connect, usable=lambda own: sockets.is_idle(own.probe), discard=_discard, size=pool_size
        )

    def close(self) -> None:
        self._pool.close()

    def _send(self, request: Sql) -> Rows:
        with self._pool.lend() as (connection, _):
            try:
                if request.partial:
                    return _execute_with(connection.cursor(), request, {_PARTIAL: True}, {_PARTIAL: False})
                return _execute(connection.cursor(), request, together=not request.loads)
            except (pymysql.MySQLError, HybridSearchError) as error:
                if isinstance(error, pymysql.MySQLError) and not _is_answer(error):
                    raise
                refusal = error  # Raised outside the block, since the connection is still sound.
        raise refusal

    def _connect(self) -> _Pooled:
        connection = pymysql.connect(
            host=self._url.host,
            port=self._port,
            user=self._url.user or "root",
            password=(self._url.password or "").encode(),  # pymysql would encode a str as Latin-1.
            charset="utf8mb4",
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            init_command=_set(_FOR_SESSIONS),
            ssl=self._tls,
            ssl_disabled=self._tls is None,
            defer_connect=True,
        )
        sock = sockets.connect(connection.host, self._port)
        probe = sock.dup()
        try:
            connection.connect(sock)
        except BaseException:
            probe.close()
            raise
        return _Pooled(connection, probe)

    def _broken(self, error: Exception, cause: Exception) -> HybridSearchError:
        if (isinstance(cause, ssl.SSLError) and cause is not error) or error.args[:1] == (_TLS_NOT_OFFERED,):
            return EngineUnavailableError(
                f"The TLS handshake with {self._where} failed: {cause}. "
                "Give its authority's certificate with ?ca=FILE, or use ?tls=false if it has no TLS."
            )
        if isinstance(error, OSError | pymysql.OperationalError):
            return EngineUnavailableError(f"The connection to {self._where} failed: {cause}", transient=True)
        return EngineUnavailableError(f"{self._where} sent a reply that is not MySQL's. Is this its query port (9030)?")


_turns: WeakKeyDictionary[Any, threading.Lock] = WeakKeyDictionary()
"""By the caller's connection, since several searchers may be given the same one."""


class BorrowedTransport(_Transport):
    """The caller's connection. pymysql cannot interrupt it, so a worker waits for the reply and we for the worker."""

    def __init__(self, url: Url, port: int, connection: Any) -> None:
        if not isinstance(connection, pymysql.connections.Connection):
            raise InvalidInputError(f"client= for Doris is a pymysql connection, not {type(connection).__name__}.")
        if connection.charset not in ("utf8", "utf8mb4") or not connection.use_unicode:
            raise InvalidInputError('The connection given as client= needs charset="utf8mb4" and use_unicode=True.')
        super().__init__(url, port)
        self._connection, self._turn = connection, _turns.setdefault(connection, threading.Lock())
        self._worker = Workers("hybridsearcher-doris", 1)

    def close(self) -> None:
        """The connection is the caller's to close."""
        self._worker.close()

    def _send(self, request: Sql) -> Rows:
        abandoned = threading.Event()
        work = self._worker.submit(self._take_turn, request, abandoned)
        try:
            if not ends_within(work, sockets.time_left()):
                raise TimeoutError
        finally:
            abandoned.set()
        return work.result()

    def _take_turn(self, request: Sql, abandoned: threading.Event) -> Rows:
        with self._turn:
            if abandoned.is_set():  # A write must not start after its caller was told that it failed.
                raise TimeoutError
            cursor = self._connection.cursor(pymysql.cursors.Cursor)
            if not request.loads:
                return _execute(cursor, request, together=False)
            cursor.execute(f"SELECT {', '.join(f'@@{setting}' for setting in _FOR_LOADS)}")
            theirs = {
                setting: bool(value) if isinstance(ours, bool) else value
                for (setting, ours), value in zip(_FOR_LOADS.items(), cursor.fetchall()[0], strict=True)
            }
            return _execute_with(cursor, request, {**_FOR_LOADS, _PARTIAL: request.partial}, theirs)

    def _broken(self, error: Exception, cause: Exception) -> HybridSearchError:
        return EngineUnavailableError(f"The connection given as client= is broken; reconnect it. {error!r}")


def _execute_with(cursor: Any, request: Sql, settings: Mapping[str, object], after: Mapping[str, object]) -> Rows:
    cursor.execute(_set(settings))
    try:
        return _execute(cursor, request, together=False)
    finally:
        if cursor.connection.open:
            try:
                cursor.execute(_set(after))
            except pymysql.MySQLError as error:  # The next request must not meet these settings.
                raise ConnectionError("its settings could not be restored") from error


def _execute(cursor: Any, request: Sql, *, together: bool) -> Rows:
    """`together` sends the guard's query and the statement in one round trip."""
    if (guard := request.guard) is None:
        cursor.execute(request.text)
    elif together:
        cursor.execute(f"{guard.query}; {request.text}")
        definition = cursor.fetchall()
        try:
            cursor.nextset()
        except pymysql.MySQLError as error:
            if _is_answer(error):  # A changed table says more than the error that it caused.
                guard.check(definition)
            raise
        guard.check(definition)
    else:
        cursor.execute(guard.query)
        guard.check(cursor.fetchall())
        cursor.execute(request.text)
    rows: Rows = cursor.fetchall()
    return rows


def _set(settings: Mapping[str, object]) -> str:
    return "SET " + ", ".join(f"{setting} = {literal(value)}" for setting, value in settings.items())


def _is_answer(error: Exception) -> bool:
    if not isinstance(error, pymysql.DatabaseError) or len(error.args) < 2:
        return False
    return isinstance(error.args[0], int) and error.args[0] > 0 and error.args[0] not in _CLIENT_CODES


def _discard(own: _Pooled) -> None:
    # With no time left, pymysql skips its goodbye, which a stalled server might never take and which, after a fork,
    # would end the parent's session.
    token = sockets.deadline.set(0.0)
    own.connection.close()
    own.probe.close()
    sockets.deadline.reset(token)
