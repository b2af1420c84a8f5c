"""Blocking HTTP/1.1 exchanges with the hosts of a URL.

A request goes out in one write and llhttp reads the reply. The layers of a general HTTP client would take as long as
all the rest that a search does in Python, and could not end a reply that trickles in.
"""

from __future__ import annotations

import socket
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from ssl import SSLEOFError

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from hybridsearcher.drivers import sockets
from hybridsearcher.drivers.lucene.failures import proxy_refusal
from hybridsearcher.drivers.lucene.hosts import CONNECTIONS, Host, Hosts
from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.propagation import trace_headers

_READ_BYTES = 2**16


class HungUpError(ConnectionError):
    """The server closed the connection without a reply."""


class Wire:
    failures = (OSError, HttpParserError, HttpParserUpgrade)

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._idle: dict[Host, deque[socket.socket]] = {host: deque() for host in hosts.all}
        self._heads = {host: self._head(host) for host in hosts.all}
        self._closed = False

    def _head(self, host: Host) -> tuple[str, str]:
        """What comes before a request's path, and its usual headers. Without TLS, a proxy reads the request itself."""
        headers = {"host": host.header, **self._hosts.headers}
        if host.proxy and not self._hosts.tls:
            return f"http://{host.header}{self._hosts.prefix}", _lines(headers | host.proxy.headers)
        return self._hosts.prefix, _lines(headers)

    def exchange(self, host: Host, request: Http) -> Answer:
        start, headers = self._heads[host]
        body = request.body or b""
        head = (
            f"{request.method} {start}{request.target} HTTP/1.1\r\n{headers}{_lines(trace_headers.get())}"
            f"content-type: {request.media_type}\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        sock, reply, reusable = self._kept(host) or self._connect(host), _Reply(), False
        try:
            with suppress(ConnectionError, SSLEOFError):  # A server that refuses a body may have said why.
                sock.sendall(head.encode() + body)
            answer, reusable = reply.read(sock), reply.keeps_alive
            return answer
        finally:
            if reusable and len(self._idle[host]) < CONNECTIONS:
                self._idle[host].append(sock)
            else:
                sock.close()
            if self._closed:
                self.close()

    def close(self) -> None:
        """A connection that is in use closes when its exchange ends."""
        self._closed = True
        for idle in self._idle.values():
            with suppress(IndexError):
                while True:
                    idle.pop().close()

    def _kept(self, host: Host) -> socket.socket | None:
        with suppress(IndexError):
            while not sockets.is_idle(sock := self._idle[host].pop()):
                sock.close()
            return sock
        return None

    def _connect(self, host: Host) -> socket.socket:
        first = host.proxy or host
        sock = sockets.connect(first.name, first.port)
        if self._hosts.tls is None:
            return sock
        with sock:  # Wrapping it takes its connection over.
            if host.proxy:
                headers = _lines({"host": host.address, **host.proxy.headers})
                sock.sendall(f"CONNECT {host.address} HTTP/1.1\r\n{headers}\r\n".encode())
                if (status := _Tunnel().read(sock)[0]) >= 300:
                    raise proxy_refusal(str(host), status)
            return self._hosts.tls.wrap_socket(sock, server_hostname=host.name)


def _lines(headers: Mapping[str, str]) -> str:
    return "".join([f"{name}: {value}\r\n" for name, value in headers.items()])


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

    def read(self, sock: socket.socket) -> Answer:
        self._parser = parser = HttpResponseParser(self)
        buffer = memoryview(bytearray(_READ_BYTES))
        try:
            while not self._complete and (count := sock.recv_into(buffer)):
                parser.feed_data(buffer[:count])
        finally:
            del self._parser  # They refer to each other, so the body would wait for the garbage collector.
        headers = {name.decode().lower(): value.decode("latin-1") for name, value in self._headers.items()}
        if not self._complete and not headers:
            raise HungUpError("the server hung up without a reply")
        # Only a body of no stated length ends with its connection.
        if not self._complete and headers.keys() & {"content-length", "transfer-encoding"}:
            raise ConnectionError("the reply was cut off")
        return parser.get_status_code(), headers, b"".join(self._parts)


class _Tunnel(_Reply):
    """A proxy's reply to CONNECT, which ends with its headers."""

    def on_headers_complete(self) -> None:
        self._complete = True
