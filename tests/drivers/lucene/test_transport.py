"""Both vendors' connections against a scripted socket on loopback."""

import asyncio
import contextlib
import logging
import socket
import socketserver
import struct
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from hybridsearcher import AuthError, DeadlineError, EngineUnavailableError, InvalidInputError
from hybridsearcher.drivers.contract import Target
from hybridsearcher.drivers.lucene.http import Http
from hybridsearcher.drivers.registry import driver_class
from hybridsearcher.url import Url

REQUEST = Http("POST", "/docs/_search", b'{"query":"private words"}')
PASSWORD, ENCODED = "planted-password", "dXNlcjpwbGFudGVkLXBhc3N3b3Jk"
PRODUCT = "X-Elastic-Product: Elasticsearch\r\n"


def reply(status=200, body=b"{}", headers="", length=None):
    head = f"HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {length or len(body)}\r\n"
    return f"{head}{PRODUCT}{headers}\r\n".encode() + body


class Scripted(socketserver.ThreadingTCPServer):
    """Answers each request with `respond(connection)`, and hangs up if that gives False."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.heads, self.connections, self.over = [], 0, threading.Event()

    def always(self, data, *, keep=True):
        self.respond = lambda connection: connection.sendall(data) or keep


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections += 1
        with contextlib.suppress(OSError):
            if self.rfile.peek(1)[:1] == b"\x16":  # A TLS greeting.
                self.connection.sendall(reply(400))
                return
            while head := b"".join(iter(lambda: self.rfile.readline().strip(b"\r\n").lower() + b"\n", b"\n")):
                self.rfile.read(len(REQUEST.body))
                self.server.heads.append(head.decode())
                if not self.server.respond(self.connection):
                    return


@pytest.fixture
def scripted():
    with Scripted() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture(params=["opensearch", "elasticsearch"])
def scheme(request):
    return request.param


def vendor_client(scheme, port, asynchronous):
    """opensearch-py cannot switch its retries off for one request. The other keeps its defaults."""
    if scheme == "opensearch":
        from opensearchpy import AsyncOpenSearch, OpenSearch

        cls = AsyncOpenSearch if asynchronous else OpenSearch
        return cls(f"http://127.0.0.1:{port}", http_auth=("user", PASSWORD), max_retries=0)
    from elasticsearch import AsyncElasticsearch, Elasticsearch

    cls = AsyncElasticsearch if asynchronous else Elasticsearch
    return cls(f"http://127.0.0.1:{port}", basic_auth=("user", PASSWORD))


def driver(url, client=None):
    parsed = Url.parse(url)
    return driver_class(parsed.scheme)(Target(parsed, client))


@contextlib.contextmanager
def sending(url, asynchronous, client=None):
    if not asynchronous:
        with contextlib.closing(driver(url, client).connect()) as transport:
            yield lambda timeout=20: transport.send(REQUEST, timeout)
        return
    with asyncio.Runner() as runner:
        transport = driver(url, client).connect_async()
        try:
            yield lambda timeout=20: runner.run(transport.send(REQUEST, timeout))
        finally:
            runner.run(transport.close() if client is None else client.close())


@pytest.fixture(params=["sync", "async", "sync client", "async client"])
def send(request, scheme, scripted):
    asynchronous, port = request.param.startswith("async"), scripted.server_address[1]
    client = vendor_client(scheme, port, asynchronous) if request.param.endswith("client") else None
    with sending(f"{scheme}://user:{PASSWORD}@127.0.0.1:{port}/docs", asynchronous, client) as send:
        yield send


def everything_in(error):
    chain = []
    while error is not None:
        chain += [repr(error), *traceback.format_exception_only(error)]
        error = error.__cause__ or error.__context__
    return " ".join(chain)


def test_overload_is_transient_and_sent_once(scripted, send, request):
    hides_headers = request.node.callspec.id.endswith("client-opensearch")
    for status in (429, 502, 503, 504):
        scripted.always(
            reply(status, b"<html>busy</html>", "Retry-After: 7\r\n").replace(b"application/json", b"text/html")
        )
        with pytest.raises(EngineUnavailableError, match=str(status)) as raised:
            send()
        assert (raised.value.transient, raised.value.retry_after) == (True, None if hides_headers else 7)
    assert len(scripted.heads) == 4
    assert f"authorization: basic {ENCODED.lower()}" in scripted.heads[0]


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def test_broken_replies_are_transient_and_show_no_secret(scripted, send):
    cut, garbled = reply(body=b'{"hits"', length=99), b"not http\r\n\r\n"
    answers = [lambda connection, data=data: connection.sendall(data) for data in (b"", cut, garbled)]
    for count, scripted.respond in enumerate([reset, *answers], 1):
        with pytest.raises(EngineUnavailableError) as raised:
            send()
        assert raised.value.transient and len(scripted.heads) == count
        assert PASSWORD not in everything_in(raised.value) and ENCODED not in everything_in(raised.value)
    scripted.always(reply(body=b'{"ok":1}'))
    assert send() == {"ok": 1}


@pytest.mark.parametrize(
    ("framed", "connections"),
    [
        (b'HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n{"o\r\n5\r\nk":1}\r\n0\r\n\r\n', 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + reply(body=b'{"ok":1}'), 1),
        (reply(body=b'{"ok":1}' + b" " * 300_000), 1),
        (reply(body=b'{"ok":1}', headers="Connection: close\r\n"), 2),
        (b'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{"ok":1}', 2),
    ],
    ids=["chunks", "an interim reply", "many reads", "close", "no length"],
)
def test_each_way_to_frame_a_reply(scripted, send, framed, connections):
    framed = framed.replace(b" OK\r\n", b" OK\r\n" + PRODUCT.encode())
    scripted.always(framed, keep=connections == 1)
    assert (send(), send(), scripted.connections) == ({"ok": 1}, {"ok": 1}, connections)
    assert f"host: 127.0.0.1:{scripted.server_address[1]}\n" in scripted.heads[0]


def test_a_refusal_that_comes_before_the_body_is_read(scheme, scripted):
    scripted.always(reply(413), keep=False)
    made = driver(f"{scheme}://127.0.0.1:{scripted.server_address[1]}/docs")
    with contextlib.closing(made.connect()) as transport, pytest.raises(InvalidInputError, match="size limit"):
        transport.send(Http("POST", "/docs/_bulk", b"x" * 2**25), 20)


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", reply(body=b"", length=10**6)], ids=["head", "body"])
def test_a_trickle_ends_at_the_timeout(scripted, send, start):
    def trickle(connection):
        connection.sendall(start)
        while not scripted.over.wait(0.02):
            connection.sendall(b"x")

    scripted.respond = trickle
    with pytest.raises(DeadlineError):
        send(0.15)


def test_a_quoted_login_is_masked_and_nothing_is_logged(scripted, send, caplog):
    caplog.set_level(logging.DEBUG)
    scripted.always(reply(body=b'{"found":"private document"}'))
    send()
    scripted.always(reply(401, f'{{"error":"refused {PASSWORD} as Basic {ENCODED}"}}'.encode()))
    with pytest.raises(AuthError, match="login was refused") as raised:
        send()
    for secret in (PASSWORD, ENCODED, "private"):
        assert secret not in everything_in(raised.value) + caplog.text


def test_the_callers_own_requests_are_still_logged(scheme, scripted, caplog):
    caplog.set_level(logging.DEBUG)
    scripted.always(reply())
    client = vendor_client(scheme, scripted.server_address[1], False)
    with sending(f"{scheme}:///docs", False, client) as send:
        send()
    client.transport.perform_request("POST", "/x", body=REQUEST.body, headers={"content-type": "application/json"})
    client.close()
    assert "private words" in caplog.text


@pytest.mark.parametrize("asynchronous", [False, True])
def test_tls_to_a_plain_server_names_the_handshake(scheme, scripted, asynchronous):
    url = f"{scheme}://127.0.0.1:{scripted.server_address[1]}/docs?tls=true"
    with sending(url, asynchronous) as send, pytest.raises(EngineUnavailableError, match="TLS handshake") as raised:
        send()
    assert not raised.value.transient


@pytest.mark.parametrize("asynchronous", [False, True])
def test_64_callers_keep_their_connections(scheme, scripted, asynchronous):
    together = threading.Barrier(64)
    scripted.respond = lambda connection: together.wait(60) < 0 or connection.sendall(reply()) or True
    made = driver(f"{scheme}://127.0.0.1:{scripted.server_address[1]}/docs")

    async def rounds(transport):
        for _ in range(3):
            await asyncio.gather(*(transport.send(REQUEST, 60) for _ in range(64)))
        await transport.close()

    if asynchronous:
        asyncio.run(rounds(made.connect_async()))
    else:
        with contextlib.closing(made.connect()) as transport, ThreadPoolExecutor(64) as threads:
            for _ in range(3):
                list(threads.map(lambda _: transport.send(REQUEST, 60), range(64)))
    assert (len(scripted.heads), scripted.connections) == (192, 64)


@pytest.mark.parametrize(("key", "sent"), [("aWQ6a2V5", "aWQ6a2V5"), ("id:key", "aWQ6a2V5")])
def test_an_api_key_is_sent_encoded(scripted, key, sent):
    scripted.always(reply())
    with sending(f"elasticsearch://127.0.0.1:{scripted.server_address[1]}/docs?api_key={key}", False) as send:
        send()
    assert f"authorization: apikey {sent.lower()}\n" in scripted.heads[0]


def test_a_signer_on_the_callers_client_sees_the_whole_request(scripted):
    """SigV4 plugs into opensearch-py as such a function."""
    from opensearchpy import OpenSearch

    signed = []
    client = OpenSearch(
        f"http://127.0.0.1:{scripted.server_address[1]}",
        http_auth=lambda method, url, body: signed.append((method, url, body)) or {"authorization": "signature"},
    )
    scripted.always(reply())
    with sending("opensearch:///docs", False, client) as send:
        send()
    client.close()
    assert signed == [("POST", f"http://127.0.0.1:{scripted.server_address[1]}/docs/_search", REQUEST.body)]
    assert "authorization: signature" in scripted.heads[0]


def test_an_index_may_be_named_like_a_part_of_a_reply(scheme, scripted):
    scripted.always(reply(body=b'{"responses":{"mappings":{}},"timed_out":{"mappings":{}}}'))
    with contextlib.closing(driver(f"{scheme}://127.0.0.1:{scripted.server_address[1]}/a").connect()) as transport:
        assert len(transport.send(Http("GET", "/a", REQUEST.body), 20)) == 2


def test_a_mistyped_host_does_not_resolve(scheme):
    with sending(f"{scheme}://127.0..1/docs?tls=false", False) as send, pytest.raises(EngineUnavailableError) as raised:
        send()
    assert "does not resolve" in str(raised.value)


def test_the_wrong_kind_of_client(scheme):
    assert driver(f"{scheme}:///docs", vendor_client(scheme, 1, False)).connect_async() is None
    with pytest.raises(InvalidInputError, match="AsyncHybridSearcher"):
        driver(f"{scheme}:///docs", vendor_client(scheme, 1, True)).connect()
    with pytest.raises(InvalidInputError, match="client="):
        driver(f"{scheme}:///docs", object()).connect()
