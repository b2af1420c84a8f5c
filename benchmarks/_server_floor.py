"""The floor: our own requests, recorded and then sent as ready bytes over bare sockets, their replies unparsed.

What is left is the server's own time. No client that asks the same things of it can be faster.
"""

from __future__ import annotations

import operator
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, BinaryIO
from unittest import mock

from benchmarks.harness import Contender, Result, in_rotation, race
from hybridsearcher.drivers.lucene.http import Http
from hybridsearcher.drivers.lucene.transport import AsyncTransport, SyncTransport
from tests.servers.server import Server

FLOOR = "floor (raw requests)"
Recording = list[tuple[int, bytes | None]]
"""In order: a request's number with its bytes when it left, and with None when its reply came."""

# Each life of an index has its own write alias, and a load is replayed into a new one.
_WRITE_ALIAS = re.compile(r"-hs-\w+/_bulk\?require_alias=true&")


def record(server: Server, call: Callable[[], Any], index: str = "") -> Recording:
    """With `index`, only the requests for that one."""
    events: list[tuple[Http, bool]] = []
    send, send_async = SyncTransport.send, AsyncTransport.send

    @contextmanager
    def noted(request: Http) -> Iterator[None]:
        events.append((request, True))
        yield
        events.append((request, False))

    def spy(transport: SyncTransport, request: Http, timeout: float) -> Any:
        with noted(request):
            return send(transport, request, timeout)

    async def spy_async(transport: AsyncTransport, request: Http, timeout: float) -> Any:
        with noted(request):
            return await send_async(transport, request, timeout)

    with mock.patch.object(SyncTransport, "send", spy), mock.patch.object(AsyncTransport, "send", spy_async):
        call()
    # Requests that may fail, or that read an index's description, belong to connecting.
    work = [(request, leaving) for request, leaving in events if request.method == "POST" and not request.tolerated]
    work = [(request, leaving) for request, leaving in work if request.target.startswith(f"/{index}")]
    return [(id(request), _as_bytes(server, request) if leaving else None) for request, leaving in work]


def _as_bytes(server: Server, request: Http) -> bytes:
    body = request.body or b""
    headers = {
        "Host": server.host,
        "Content-Type": "application/x-ndjson" if request.lines else "application/json",
        "Content-Length": len(body),
        **server.login_headers,
    }
    start = f"{request.method} {_WRITE_ALIAS.sub('/_bulk?', request.target)} HTTP/1.1"
    return "\r\n".join([start, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode() + body


class Wire(ExitStack):
    """Replays recordings, with as many requests on their way at once as there were then."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server
        self._idle: list[tuple[socket.socket, BinaryIO]] = []

    def replay(self, recording: Recording) -> None:
        busy = {}
        for number, request in recording:
            if request is None:
                _read_reply(busy[number][1])
                self._idle.append(busy.pop(number))
            else:
                busy[number] = self._idle.pop() if self._idle else self._connect()
                busy[number][0].sendall(request)

    def _connect(self) -> tuple[socket.socket, BinaryIO]:
        connection = self.enter_context(_connected(self._server))
        return connection, self.enter_context(connection.makefile("rb"))


def _connected(server: Server) -> socket.socket:
    connection = server.connect(timeout=300)
    connection.connect()
    return connection.sock


def _read_reply(stream: BinaryIO) -> None:
    status, length, chunks = stream.readline(), None, []
    while (line := stream.readline()) not in (b"\r\n", b""):
        if line[:15].lower() == b"content-length:":
            length = int(line[15:])
    if length is None:
        while size := int(stream.readline(), 16):
            chunks.append(stream.read(size + 2))
        stream.readline()
    else:
        chunks.append(stream.read(length))
    if status.split()[1] != b"200":
        raise RuntimeError(f"a replayed request was answered with {status!r}: {b''.join(chunks)[:600]!r}")


def race_with_floor(
    case: str,
    server: Server,
    recordings: Sequence[Recording],
    ours: Contender,
    peers: Sequence[Contender],
    **options: Any,
) -> Result:
    with Wire(server) as wire:
        return race_beside_floor(case, ours, peers, in_rotation(wire.replay, recordings), **options)


def race_beside_floor(
    case: str,
    ours: Contender,
    peers: Sequence[Contender],
    replay: Callable[[], Any],
    *,
    goal: float | None,
    seconds: float,
    rounds: int = 3,
    agree: Callable[[Any, Any], bool] = operator.eq,
) -> Result:
    """A race in which the floor takes its turns too, but is no peer."""
    floor = Contender(FLOOR, replay, lambda _: FLOOR, ours.before, memory=lambda: None)
    result = race(
        case, ours, [*peers, floor], agree=lambda a, b: b is FLOOR or agree(a, b), seconds=seconds, rounds=rounds
    )
    mine, *theirs, least = result.timings
    fastest = min(theirs, key=lambda timing: timing.p50)
    note = f"the floor is {least.p50 / mine.p50:.0%} of our time, and would give {fastest.p50 / least.p50:.2f}x"
    return replace(result, ratio=fastest.p50 / mine.p50, goal=goal, against=fastest.name, note=note)
