"""Several hosts, gateways, proxies, and what a caller's own client brings along, in front of the real servers."""

import asyncio
import contextlib
import socket
import socketserver
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from hybridsearcher import (
    AsyncHybridSearcher,
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    HybridSearcher,
    InvalidInputError,
    UnsupportedError,
)
from hybridsearcher.url import Url
from tests.reliability.proxy import FaultProxy
from tests.reliability.support import DOCUMENTS, RANKING, done, eventually, filled, opened, ranking
from tests.servers.server import LOOPBACK
from tests.standins.fusion.proxy import Proxy


@pytest.fixture(scope="module", params=["opensearch2", "elasticsearch"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def index(server, request):
    name = f"test_connecting_{id(request):x}"
    with filled(server.url(name)):
        yield name


@pytest.fixture(params=[HybridSearcher, AsyncHybridSearcher], ids=["sync", "async"])
def searcher_class(request):
    return request.param


class Recorder(Proxy):
    reply_headers = (("X-Elastic-Product", "Elasticsearch"),)


def client_for(scheme, searcher_class, hosts, **options):
    import elasticsearch
    import opensearchpy

    name = ("Async" if searcher_class is AsyncHybridSearcher else "") + {"o": "OpenSearch", "e": "Elasticsearch"}[
        scheme[0]
    ]
    return getattr(opensearchpy if scheme == "opensearch" else elasticsearch, name)(hosts, **options)


@contextlib.asynccontextmanager
async def with_client(server, searcher_class, index, hosts, **options):
    client = client_for(server.scheme, searcher_class, hosts, **options)
    try:
        async with opened(searcher_class, f"{server.scheme}:///{index}", client=client) as docs:
            yield docs
    finally:
        await done(client.close())


@pytest.mark.parametrize("way", ["url", "client"])
async def test_hosts_take_turns_and_a_hung_one_is_left_out(server, searcher_class, index, way):
    with FaultProxy(server) as one, FaultProxy(server) as other:
        addresses = [f"{LOOPBACK}:{proxy.server.port}" for proxy in (one, other)]
        by_url = opened(searcher_class, f"{server.scheme}://{','.join(addresses)}/{index}")
        by_client = with_client(server, searcher_class, index, [f"http://{address}" for address in addresses])
        async with by_url if way == "url" else by_client as docs:
            await ranking(docs)
            one.heal(), other.heal()
            for _ in range(10):
                await done(docs.count())
            assert min(len(one.arrivals), len(other.arrivals)) >= 3
            one.spoil("stall", times=100)
            with pytest.raises(DeadlineError):
                for _ in range(2):
                    await done(docs.search("pear", timeout=1))
            for _ in range(6):
                assert await ranking(docs) == RANKING
            assert len(one.arrivals) == 1


async def test_a_host_that_is_down_costs_no_call(server, searcher_class, index):
    with socket.socket() as unused:
        unused.bind((LOOPBACK, 0))
        url = f"{server.scheme}://{LOOPBACK}:{unused.getsockname()[1]},{server.host}:{server.port}/{index}"
        async with opened(searcher_class, url) as docs:
            assert await ranking(docs) == RANKING


def test_a_list_of_hosts_in_a_url():
    url = Url.parse("opensearch://me:a,b@one:1,[::1]:2,two/docs")
    assert (url.hosts, url.password, url.tls) == ((("one", 1), ("::1", 2), ("two", None)), "a,b", True)
    assert str(url) == "opensearch://me:***@one:1,[::1]:2,two/docs"
    assert Url.parse("opensearch://localhost,elsewhere/docs").tls
    assert not Url.parse("opensearch://localhost:1,127.0.0.1:2/docs").tls
    for hosts in ("one,", ",one", "one,,two", "one,two:port"):
        with pytest.raises(InvalidInputError, match="host or port"):
            Url.parse(f"opensearch://{hosts}/docs")
    with pytest.raises(UnsupportedError, match="one host"):
        HybridSearcher("doris://localhost:1,localhost:2/db/docs")


class Gateway(Proxy):
    def forward(self, request):
        assert request.path.startswith("/search/v1/")
        return super().forward(replace(request, path=request.path.removeprefix("/search/v1")))


async def test_a_path_prefix(server, searcher_class, index):
    with Gateway(server) as gateway:
        async with opened(searcher_class, f"{gateway.url()}/search/v1/{index}") as docs:
            assert await ranking(docs) == RANKING


@pytest.mark.parametrize("path", ["other/_doc/a", "../docs", "a//docs", "other%2Fdocs", "a%0D%0Ab/docs", "*/docs"])
def test_a_name_cannot_pose_as_a_prefix(path):
    with pytest.raises(InvalidInputError):
        HybridSearcher(f"opensearch://localhost:1/{path}")


@contextlib.contextmanager
def forward_proxy(port, login):
    """Whatever host it is asked for, it connects to this port on loopback. Gives its address and the heads it read."""
    heads = []

    def relay(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(head := self.request.recv(65536))
            if login not in head:
                return self.request.sendall(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            if not head.startswith(b"CONNECT"):
                return self.request.sendall(
                    b'HTTP/1.1 404 No\r\nConnection: close\r\n\r\n{"error":"index_not_found_exception"}'
                )
            with socket.create_connection((LOOPBACK, port)) as upstream:
                self.request.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                threading.Thread(target=relay, args=(upstream, self.request), daemon=True).start()
                return relay(self.request, upstream)

    with socketserver.ThreadingTCPServer((LOOPBACK, 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield f"{LOOPBACK}:{proxy.server_address[1]}", heads
        proxy.shutdown()


@pytest.fixture
def environment(monkeypatch):
    for name in ("https_proxy", "http_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return monkeypatch


async def test_tls_goes_through_the_proxy_of_the_environment(
    elasticsearch_secure, searcher_class, index_name, environment
):
    async def exists():
        async with opened(searcher_class, elasticsearch_secure.url(index_name)) as docs:
            return await done(docs.exists())

    with forward_proxy(elasticsearch_secure.port, b"Basic bWU6cEBzcw==") as (address, heads):
        environment.setenv("HTTPS_PROXY", f"http://me:p%40ss@{address}")
        assert not await exists()
        assert heads[0].startswith(f"CONNECT {LOOPBACK}:{elasticsearch_secure.port} ".encode())
        assert b"\nauthorization" not in heads[0].lower()

        environment.setenv("HTTPS_PROXY", f"http://me:wrong@{address}")
        with pytest.raises(AuthError, match="407") as raised:
            await exists()
        assert "wrong" not in repr(raised.value) and raised.value.__context__ is None

        heads.clear()
        environment.setenv("NO_PROXY", LOOPBACK)
        assert not await exists() and not heads


async def test_plain_text_goes_through_a_proxy_unless_it_is_for_this_machine(
    server, searcher_class, index, environment
):
    with forward_proxy(server.port, b"Basic bWU6cEBzcw==") as (address, heads):
        environment.setenv("HTTP_PROXY", f"me:p%40ss@{address}")
        async with opened(searcher_class, server.url(index)) as docs:
            assert await ranking(docs) == RANKING and not heads
        async with opened(searcher_class, f"{server.scheme}://search.invalid/docs?tls=false") as docs:
            assert not await done(docs.exists())
        assert heads[0].startswith(b"GET http://search.invalid:9200/docs")


async def test_a_clients_transport_class_sees_every_request(server, searcher_class, index):
    base, paths = type(client_for(server.scheme, searcher_class, [server.http]).transport), []

    class Watching(base):
        def perform_request(self, method, path, *arguments, **options):
            paths.append(path.partition("?")[0])
            return super().perform_request(method, path, *arguments, **options)

    class AsyncWatching(Watching):
        async def perform_request(self, *arguments, **options):
            return await super().perform_request(*arguments, **options)

    chosen = Watching if searcher_class is HybridSearcher else AsyncWatching

    with Recorder(server) as proxy:
        async with with_client(server, searcher_class, index, [proxy.http], transport_class=chosen) as docs:
            assert await ranking(docs) == RANKING
            assert await done(docs.get(["b"])) == [DOCUMENTS[1]]
            assert (await done(docs.upsert(DOCUMENTS[3:]))).written == 1
        assert sorted(paths) == sorted(request.path for request in proxy.requests)


async def test_a_client_sniffs(server, searcher_class, index):
    """It learns the server's own address from the proxy, and then goes there."""
    options = {"sniff_before_requests": True, "min_delay_between_sniffing": 0}
    with Recorder(server) as proxy:
        if server.scheme == "opensearch":
            options = {"sniffer_timeout": 0.001} if searcher_class is HybridSearcher else {"sniff_on_start": True}
        async with with_client(server, searcher_class, index, [proxy.http], **options) as docs:
            for _ in range(5):
                assert await ranking(docs) == RANKING
            assert any(request.path.startswith("/_nodes/_all") for request in proxy.requests)


def test_a_blocking_client_gets_no_thread_for_each_request(server, index, monkeypatch):
    client = client_for(server.scheme, HybridSearcher, [server.http])
    with contextlib.closing(client), HybridSearcher(f"{server.scheme}:///{index}", client=client) as docs:
        docs.count()
        monkeypatch.setattr(threading.Thread, "start", lambda thread: pytest.fail("a thread was started"))
        assert [docs.count() for _ in range(20)] == [len(DOCUMENTS)] * 20


async def test_a_programming_error_is_not_retried(server, searcher_class, index, monkeypatch):
    calls = []

    def renamed(*arguments, **options):
        calls.append(arguments)
        raise AttributeError("no attribute 'renamed'")

    # Below the clients, which report it as a failed connection.
    monkeypatch.setattr("urllib3.HTTPConnectionPool.urlopen", renamed)
    monkeypatch.setattr("aiohttp.ClientSession.request", renamed)
    monkeypatch.setattr("hybridsearcher.drivers.lucene.wire.HttpResponseParser", renamed)
    by_client = with_client(server, searcher_class, index, [server.http], max_retries=0)
    for searcher in (by_client, opened(searcher_class, server.url(index))):
        calls.clear()
        async with searcher as docs:
            with pytest.raises(EngineUnavailableError, match=r"AttributeError.*renamed") as raised:
                await done(docs.count())
        assert not raised.value.transient and len(calls) == 1


def run(script, *arguments):
    child = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=120)
    assert (child.returncode, child.stderr) == (0, "")
    return child.stdout


GEVENT = """
from gevent import monkey, joinall, spawn
monkey.patch_all()
import sys
from hybridsearcher import HybridSearcher
with HybridSearcher(sys.argv[1]) as docs:
    print([call.get() for call in joinall([spawn(docs.exists) for _ in range(3)])])
"""


def test_gevent_with_tls(elasticsearch_secure, index_name):
    assert run(GEVENT, elasticsearch_secure.url(index_name)) == "[False, False, False]\n"


TRACED = """
import asyncio, sys
from opentelemetry import trace
from opentelemetry.instrumentation.urllib3 import URLLib3Instrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from hybridsearcher import AsyncHybridSearcher, HybridSearcher
url, http = sys.argv[1:]
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(SimpleSpanProcessor(spans := InMemorySpanExporter()))
URLLib3Instrumentor().instrument()
if url.startswith("opensearch"):
    from opensearchpy import OpenSearch as Client
else:
    from elasticsearch import Elasticsearch as Client
async def count():
    async with AsyncHybridSearcher(url) as docs:
        await docs.count()
with trace.get_tracer("app").start_as_current_span("request") as root:
    HybridSearcher(url).count(), HybridSearcher(url, client=Client(http)).count(), asyncio.run(count())
assert any("urllib3" in span.instrumentation_scope.name for span in spans.get_finished_spans())
print(*{f"{span.context.trace_id:032x}" for span in spans.get_finished_spans()})
"""


def test_every_request_carries_the_callers_trace(server, index):
    with Recorder(server) as proxy:
        [trace] = run(TRACED, proxy.url(index), proxy.http).split()
        assert {request.headers["traceparent"].split("-")[1] for request in proxy.requests} == {trace}


async def test_closing_under_a_burst_ends_each_call_and_every_socket(server, index):
    with FaultProxy(server) as proxy:
        docs = AsyncHybridSearcher(proxy.server.url(index))
        await docs.count()
        proxy.heal()
        async with asyncio.TaskGroup() as group:
            calls = [group.create_task(docs.upsert(DOCUMENTS[3:], wait=False)) for _ in range(300)]
            await eventually(lambda: proxy.arrivals, "a write is on its way")
            await docs.close()
        assert {call.result().written for call in calls} == {1}
        await eventually(lambda: not proxy.connections, "every connection is closed")


async def test_closing_stops_an_endless_stream_with_our_error(server, index):
    async def endless():
        while True:
            await asyncio.sleep(0)
            yield DOCUMENTS[3]

    docs, written = AsyncHybridSearcher(server.url(index), timeout=3), []
    call = asyncio.create_task(docs.upsert(endless(), progress=lambda done, result: written.append(done)))
    await eventually(lambda: written or call.done(), "a batch is written")
    await docs.close()
    with pytest.raises(InvalidInputError, match="closed"):
        await call
