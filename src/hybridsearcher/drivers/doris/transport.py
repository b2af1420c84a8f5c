"""Sending statements with pymysql, on our own pool or on the caller's connection."""

from __future__ import annotations

import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hybridsearcher.drivers import sockets
from hybridsearcher.drivers.doris.catalog import Rows
from hybridsearcher.drivers.doris.failures import explain
from hybridsearcher.drivers.doris.pool import Pool
from hybridsearcher.drivers.doris.requests import MAX_STATEMENT_BYTES, Sql
from hybridsearcher.errors import DeadlineError, EngineUnavailableError, HybridSearchError, InvalidInputError
from hybridsearcher.extras import needs_extra
from hybridsearcher.limits import past_limit
from hybridsearcher.url import Url

with needs_extra("doris"):
    import pymysql

# Whatever the global settings are: backslashes escape, nothing is cut to fit, and an INSERT replaces whole rows and
# answers only once they are stored.
_SESSION = (
    "SET sql_mode = '', enable_strict_cast = true, enable_insert_strict = true, "
    "enable_unique_key_partial_update = false, group_commit = 'off_mode'"
)
_CLIENT_CODES = range(2000, 3000)
_TLS_NOT_OFFERED = 2026


class DorisTransport:
    def __init__(self, url: Url, port: int, client: Any, pool_size: int) -> None:
        self._url, self._port = url, port
        self._tls = sockets.tls_context(url.ca) if url.tls and client is None else None
        self._connections: Pool[Any] | _Borrowed = (
            Pool(connect=self._connect, usable=_usable, discard=_discard, size=pool_size)
            if client is None
            else _Borrowed(client)
        )

    def send(self, request: Sql, timeout: float) -> Rows:
        statement = request.text.encode()
        if len(statement) > MAX_STATEMENT_BYTES:
            raise past_limit("The SQL statement for Doris", len(statement), MAX_STATEMENT_BYTES, " bytes")
        token = sockets.deadline.set(time.monotonic() + timeout)
        try:
            with self._connections.lend() as connection:
                outcome = _execute(connection, statement)
            if isinstance(outcome, pymysql.MySQLError):
                raise outcome
        except HybridSearchError:
            raise
        except Exception as error:  # A reply that is not MySQL's makes pymysql raise all sorts.
            raise self._explain(error) from error
        finally:
            sockets.deadline.reset(token)
        return outcome

    def close(self) -> None:
        self._connections.close()

    def _connect(self) -> Any:
        connection = pymysql.connect(
            host=self._url.host,
            port=self._port,
            user=self._url.user or "root",
            password=(self._url.password or "").encode(),  # pymysql would encode a str as Latin-1.
            charset="utf8mb4",
            autocommit=True,
            init_command=_SESSION,
            ssl=self._tls,
            ssl_disabled=self._tls is None,
            defer_connect=True,
        )
        connection.connect(sockets.connect(connection.host, self._port))
        return connection

    def _explain(self, error: Exception) -> HybridSearchError:
        where = f"Doris at {self._url.host}:{self._port}"
        if _is_answer(error):
            return explain(error.args[0], error.args[1])
        cause = getattr(error, "original_exception", error)
        if isinstance(cause, TimeoutError) or time.monotonic() >= sockets.deadline.get():
            return DeadlineError(f"{where} did not answer in time.")
        if (isinstance(cause, ssl.SSLError) and cause is not error) or error.args[:1] == (_TLS_NOT_OFFERED,):
            return EngineUnavailableError(
                f"The TLS handshake with {where} failed: {cause}. "
                "Give its authority's certificate with ?ca=FILE, or use ?tls=false if it has no TLS."
            )
        if isinstance(self._connections, _Borrowed):
            return EngineUnavailableError(f"The connection given as client= is broken; reconnect it. {error!r}")
        if isinstance(error, OSError | pymysql.OperationalError):
            return EngineUnavailableError(f"The connection to {where} failed: {cause}", transient=True)
        return EngineUnavailableError(f"{where} sent a reply that is not MySQL's. Is this its query port (9030)?")


class _Borrowed:
    """The caller's connection, lent to one request at a time."""

    def __init__(self, connection: Any) -> None:
        if not isinstance(connection, pymysql.connections.Connection):
            raise InvalidInputError(f"client= for Doris is a pymysql connection, not {type(connection).__name__}.")
        if connection.charset not in ("utf8", "utf8mb4") or not connection.use_unicode:
            raise InvalidInputError('The connection given as client= needs charset="utf8mb4" and use_unicode=True.')
        self._connection = connection
        # Kept on the connection, since several searchers may be given the same one.
        self._turn: threading.Lock = vars(connection).setdefault("_hybridsearcher_turn", threading.Lock())

    @contextmanager
    def lend(self) -> Iterator[Any]:
        if not self._turn.acquire(timeout=sockets.time_left()):
            raise TimeoutError("the connection stayed busy")
        try:
            # Its socket is not one of ours, so a timer interrupts a late reply. A cancelled call lets the reply
            # arrive, since interrupting would break the connection.
            timer = threading.Timer(sockets.time_left(), self._interrupt)
            timer.start()
            try:
                yield self._connection
            finally:
                timer.cancel()
                timer.join()
        finally:
            self._turn.release()

    def close(self) -> None:
        """It is the caller's to close."""

    def _interrupt(self) -> None:
        if sock := _socket(self._connection):
            sockets.shut_down(sock)


def _execute(connection: Any, statement: bytes) -> Rows | pymysql.MySQLError:
    """An error that Doris answered with is returned, because the connection is still sound."""
    cursor = connection.cursor(pymysql.cursors.Cursor)
    try:
        cursor.execute(statement)
    except pymysql.MySQLError as error:
        if not _is_answer(error):
            raise
        return error
    if b"'status':'committed'" in (cursor._result.message or b"").lower():
        raise EngineUnavailableError("Doris stored the write but has not yet made it visible.", transient=True)
    rows: Rows = cursor.fetchall()
    return rows


def _is_answer(error: Exception) -> bool:
    if not isinstance(error, pymysql.DatabaseError) or len(error.args) < 2:
        return False
    return isinstance(error.args[0], int) and error.args[0] > 0 and error.args[0] not in _CLIENT_CODES


def _socket(connection: Any) -> socket.socket | None:
    sock: socket.socket | None = connection._sock  # pymysql has no public way to it.
    return sock


def _usable(connection: Any) -> bool:
    return (sock := _socket(connection)) is not None and sockets.is_idle(sock)


def _discard(connection: Any) -> None:
    # With no time left, pymysql skips its goodbye, which a stalled server might never take and which, after a fork,
    # would end the parent's session.
    token = sockets.deadline.set(0.0)
    connection.close()
    sockets.deadline.reset(token)
