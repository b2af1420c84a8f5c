"""Sockets that share one deadline across all their reads and writes.

A socket's own timeout starts again with every read, so a reply that trickles in would never trip it.
"""

from __future__ import annotations

import ipaddress
import socket
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from hybridsearcher.drivers.interrupts import interruptible
from hybridsearcher.drivers.threads import on_a_thread
from hybridsearcher.errors import InvalidInputError

T = TypeVar("T")

deadline: ContextVar[float] = ContextVar("hybridsearcher_deadline", default=0.0)
"""The monotonic time by which the request of this thread or task must end. Outside a request it is 0."""


def time_left() -> float:
    if (left := deadline.get() - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return min(left, threading.TIMEOUT_MAX / 2)


def shut_down(sock: socket.socket) -> None:
    """Wake the thread that waits on it. Any TLS state is left alone, since that thread may be using it."""
    with suppress(OSError):
        socket.socket.shutdown(sock, socket.SHUT_RDWR)


class TimedSocket(socket.socket):
    def bounded(self, wait: Callable[..., T], *args: Any, share: float = 1) -> T:
        """End the wait at the deadline, or as soon as the call is cancelled."""
        self.settimeout(time_left() * share)
        with interruptible(lambda: shut_down(self)):
            return wait(*args)

    def recv_into(self, *args: Any) -> int:
        return self.bounded(super().recv_into, *args)

    def sendall(self, *args: Any) -> None:
        self.bounded(super().sendall, *args)


class TimedTLSSocket(TimedSocket, ssl.SSLSocket):
    def do_handshake(self, *args: Any) -> None:
        self.bounded(super().do_handshake, *args)

    def send(self, *args: Any, **options: Any) -> int:
        """Under TLS, `sendall` is a loop around this, and gevent's passes options."""
        return self.bounded(partial(super().send, **options), *args)


def tls_context(ca: str | None) -> ssl.SSLContext:
    """Trusts the file `ca` alone, or else the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=ca)
    except OSError as error:
        raise InvalidInputError(f"The URL option ca does not name a readable PEM certificate: {error}.") from error
    context.sslsocket_class = TimedTLSSocket
    return context


def _addresses(host: str, port: int) -> list[Any]:
    try:
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise OSError(f"the host name does not resolve: {error}") from None


def look_up(host: str, port: int) -> Future[list[Any]]:
    """The resolver takes no timeout, so it gets a thread that we can stop waiting for."""
    return on_a_thread("hybridsearcher-resolve", _addresses, host, port)


def _resolve(host: str, port: int) -> list[Any]:
    with suppress(ValueError):
        ipaddress.ip_address(host)
        return _addresses(host, port)
    return look_up(host, port).result(time_left())


def connect(host: str, port: int) -> TimedSocket:
    addresses = _resolve(host, port)
    while True:
        family, kind, protocol, _, address = addresses.pop(0)
        sock = TimedSocket(family, kind, protocol)
        try:
            sock.bounded(sock.connect, address, share=1 / (len(addresses) + 1))
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        except BaseException as error:
            sock.close()
            if not (addresses and isinstance(error, OSError)):
                raise
        else:
            return sock


def is_idle(sock: socket.socket) -> bool:
    """Whether the peer has neither hung up nor sent anything unasked. It costs no round trip."""
    try:
        sock.setblocking(False)
        socket.socket.recv(sock, 1, socket.MSG_PEEK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
