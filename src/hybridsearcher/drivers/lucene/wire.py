"""Blocking exchanges on the connections of a client that we made.

The client's pool opens, secures and keeps them. A request then goes out in one write and llhttp reads the reply, as the
layers from `perform_request` down to `http.client` take as long as all the rest that a search does in Python.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from http.client import IncompleteRead, RemoteDisconnected
from ssl import SSLEOFError
from typing import Any

from httptools import HttpResponseParser

from hybridsearcher.drivers import sockets
from hybridsearcher.drivers.lucene.http import Answer, Http

_READ_BYTES = 2**16


class Wire:
    def __init__(self, pool: Any, headers: Mapping[str, str]) -> None:
        pool.ConnectionCls = _on_timed_sockets(pool.ConnectionCls)
        pool.block = False  # Waiting for a free connection has no time limit.
        pool.ca_certs = None  # Or each connection would add certifi's authorities to ours, slowly.
        self._pool = pool
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        with suppress(UnicodeError):  # Such a name does not resolve either, which the first request will say.
            host = host.encode("idna").decode()
        port = "" if pool.port == pool.ConnectionCls.default_port else f":{pool.port}"
        every = {"host": host + port, "accept-encoding": "identity", **headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in every.items())

    def exchange(self, request: Http) -> Answer:
        body = request.body or b""
        head = (
            f"{request.method} {request.target} HTTP/1.1\r\n{self._headers}"
            f"content-type: {request.media_type}\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        connection, reply, reusable = self._pool._get_conn(), _Reply(), False
        try:
            if connection.sock is None:
                connection.connect()
            with suppress(ConnectionError, SSLEOFError):  # A server that refuses a body may have said why.
                connection.sock.sendall(head.encode() + body)
            answer, reusable = reply.read(connection.sock), reply.keeps_alive
            return answer
        finally:
            if not reusable:
                connection.close()
            self._pool._put_conn(connection)


@cache
def _on_timed_sockets(connection_class: Any) -> Any:
    """urllib3 would give the lookup for ever, and the whole timeout to each address and to each read."""
    members = {"_new_conn": lambda connection: sockets.connect(connection._dns_host, connection.port)}
    return type(connection_class.__name__, (connection_class,), members)


class _Reply:
    """The `on_` methods are the parser's callbacks."""

    def __init__(self) -> None:
        self._headers: dict[bytes, bytes] = {}
        self._parts: list[bytes] = []
        self._complete = self.keeps_alive = False
        self.on_header, self.on_body = self._headers.__setitem__, self._parts.append

    def on_message_complete(self) -> None:
        self._complete = self._parser.get_status_code() >= 200
        self.keeps_alive = self._complete and self._parser.should_keep_alive()

    def read(self, sock: Any) -> Answer:
        self._parser = parser = HttpResponseParser(self)
        buffer = memoryview(bytearray(_READ_BYTES))
        try:
            while not self._complete and (count := sock.recv_into(buffer)):
                parser.feed_data(buffer[:count])
        finally:
            del self._parser  # They refer to each other, so the body would wait for the garbage collector.
        headers = {name.decode().lower(): value.decode("latin-1") for name, value in self._headers.items()}
        if not self._complete and not headers:
            raise RemoteDisconnected("the server hung up without a reply")
        # Only a body of no stated length ends with its connection.
        if not self._complete and headers.keys() & {"content-length", "transfer-encoding"}:
            raise IncompleteRead(b"")
        return parser.get_status_code(), headers, b"".join(self._parts)
