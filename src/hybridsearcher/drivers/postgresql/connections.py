"""What the blocking and the async transport share: how to connect, and what to send for a transaction."""

from __future__ import annotations

import asyncio
import math
import selectors
import socket
import ssl
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg

from hybridsearcher import InvalidInputError
from hybridsearcher.drivers import Url, on_a_thread
from hybridsearcher.drivers.postgresql.failures import CHANGED
from hybridsearcher.drivers.postgresql.statements import Parameters, Statement, Transaction

CANCEL_SECONDS = 2.0
"""How long a server gets to cancel a statement, before its connection is cut."""
_LONGEST_SECONDS = 2_000_000


class Address:
    def __init__(self, url: Url, port: int, database: str) -> None:
        self.where = f"PostgreSQL at {url.host}:{port}"
        self._options: dict[str, Any] = {
            "host": url.host,
            "port": port,
            "dbname": database,
            "user": url.user,
            "password": url.password,
            "client_encoding": "utf8",
            "fallback_application_name": "hybridsearcher",
            "sslmode": "verify-full" if url.tls else "disable",
            "sslrootcert": _authorities(url) if url.tls else None,
            "autocommit": True,
            "prepare_threshold": None,  # A pooler in transaction mode may not keep prepared statements.
        }

    def connect(self, timeout: float) -> psycopg.Connection[Any]:
        try:
            return psycopg.connect(**self._options, connect_timeout=_whole_seconds(timeout))
        except psycopg.Error as error:
            failure = without_login(error)
        raise failure

    async def connect_async(self, timeout: float) -> psycopg.AsyncConnection[Any]:
        # psycopg would look the name up on asyncio's own threads, which refuse work once the main thread has ended.
        host = str(self._options["host"])
        look_up = partial(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        try:
            found = [entry[4][0] for entry in await asyncio.wrap_future(on_a_thread("hybridsearcher-resolve", look_up))]
            options: dict[str, Any] = self._options | {
                "host": ",".join([host] * len(found)),
                "hostaddr": ",".join(map(str, found)),
            }
            return await psycopg.AsyncConnection.connect(**options, connect_timeout=_whole_seconds(timeout))
        except (OSError, UnicodeError) as error:
            failure: Exception = psycopg.OperationalError(f"the host name does not resolve: {error}")
        except psycopg.Error as error:
            failure = without_login(error)
        raise failure


def _whole_seconds(timeout: float) -> int:
    return math.ceil(min(timeout, _LONGEST_SECONDS))


def without_login(error: psycopg.Error) -> psycopg.Error:
    """psycopg's error keeps the connection's settings, password included, where an error tracker would find them."""
    return type(error)(str(error))


def _authorities(url: Url) -> str:
    if url.ca is None:  # The OpenSSL inside psycopg's wheel does not know where this system keeps them.
        return ssl.get_default_verify_paths().cafile or "system"
    try:
        ssl.create_default_context(cafile=url.ca)
    except OSError as error:
        raise InvalidInputError(f"The URL option ca does not name a readable PEM certificate: {error}.") from error
    return url.ca


def statements_of(request: Transaction, timeout: float | None) -> list[Statement]:
    """The request's statements, after one that applies its settings and fails if the table is another by now."""
    if request.alone:
        return list(request.statements)
    bind, settings = Parameters(), dict(request.settings)
    if timeout is not None:  # It holds even if this process dies, or its request to cancel is lost.
        settings["statement_timeout"] = str(math.ceil(min(timeout, _LONGEST_SECONDS) * 1000))
    parts = [f"set_config('{setting}', {bind(value, 'text')}, true)" for setting, value in settings.items()]
    if guard := request.guard:
        same = f"{guard.describe(bind(guard.path, 'regclass'))} = {bind(guard.expected, 'text')}"
        # Naming the table locks it, so that it cannot change between the check and the statements.
        parts += [f"(SELECT 1 FROM {guard.path} LIMIT 0)", f"(CASE WHEN {same} THEN '1' ELSE '{CHANGED}' END)::int"]
    lock = [Statement(f"LOCK TABLE {guard.path}")] if guard and request.exclusive else []
    return [*lock, bind.statement(f"SELECT {', '.join(parts)}"), *request.statements]


def needs_block(connection: psycopg.BaseConnection[Any], request: Transaction) -> bool:
    """A pipeline is a transaction by itself, but it would commit the part that was sent before a failure here."""
    idle = connection.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
    return not (idle and connection.autocommit) or (request.writes and len(request.statements) > 1) or request.exclusive


def is_idle(connection: psycopg.BaseConnection[Any]) -> bool:
    """Whether the server has neither hung up nor sent anything unasked. It costs no round trip."""
    if connection.pgconn.transaction_status != psycopg.pq.TransactionStatus.IDLE:
        return False
    with selectors.DefaultSelector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return not selector.select(0)


def cut(connection: psycopg.BaseConnection[Any]) -> None:
    """Wake whatever waits for a server that does not answer."""
    with (
        suppress(OSError, psycopg.Error),
        socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as sock,
    ):
        sock.shutdown(socket.SHUT_RDWR)
