"""A planted password, token and API key reach nothing that a person or a log collector might read."""

import base64
import contextlib
import json
import logging
import socket
import socketserver
import ssl
import threading
import traceback
from dataclasses import replace
from urllib.parse import quote

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from hybridsearcher import AuthError, EngineUnavailableError, HybridSearcher, HybridSearchError, InvalidInputError
from hybridsearcher.cli import main
from hybridsearcher.migration import Migration, Mirror
from tests.reliability.proxy import PASSING, FaultProxy
from tests.reliability.support import SCHEMA, document, done, opened, scanned
from tests.servers.server import LOOPBACK, Server
from tests.standins.doris import DorisStandIn, Login

pytestmark = pytest.mark.usefixtures("short_pauses")

# Built at run time, since a traceback quotes source lines.
PLANTED = "".join(reversed("7x-emases-nepo"))
PRIVATE = "".join(reversed("sisongaid"))
LOGINS = {
    "password": {"user": "me", "password": PLANTED + "/@"},
    "api_key": {"options": {"api_key": PLANTED}},
    "token": {"options": {"token": PLANTED}},
}
SCHEME_LOGINS = [
    ("opensearch", "password"),
    ("elasticsearch", "password"),
    ("elasticsearch", "api_key"),
    ("milvus", "password"),
    ("milvus", "token"),
    ("doris", "password"),
    ("postgresql", "password"),
]


class Watcher:
    """Everything that leaves the library: `told` to the caller, or `observed` by logging and tracing."""

    def __init__(self, capfd, folder, spans):
        self._capfd, self._folder, self._spans = capfd, folder, spans
        self.told, self.logs, self.errors = [], [], []

    async def call(self, function, *arguments, **options):
        try:
            result = await done(function(*arguments, **options))
        except HybridSearchError as error:
            self.errors.append(error)
            self.told += traceback.format_exception(error)
            self.told += (f"{link!r} {link.args} {vars(link)}" for link in _chain(error))
        else:
            self.told += [repr(result), repr(getattr(result, "to_dict", dict)())]

    def command(self, *arguments):
        with contextlib.suppress(SystemExit):
            return main(list(map(str, arguments)))

    def assert_keeps(self, *secrets):
        files = [path.read_text(errors="replace") for path in self._folder.glob("*.*") if path.is_file()]
        observed = self.logs + [span.to_json() for span in self._spans()]
        for text in [*self.told, *observed, *files, *self._capfd.readouterr()]:
            assert not [secret for secret in secrets if secret in text], text
        assert [text for text in observed if PRIVATE in text] == []


def _chain(error):
    """Also a context that the traceback hides, since error trackers read it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def secrets_of(server):
    """As given, as in a URL, and as sent."""
    given = [value for value in (server.password, *map(server.options.get, ("api_key", "token"))) if value]
    sent = [base64.b64encode(text.encode()).decode() for text in (*given, f"{server.user}:{server.password}")]
    return [PLANTED, *given, *(quote(value, safe="") for value in given), *sent]


@pytest.fixture
def watcher(monkeypatch, capfd, tmp_path):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    watcher = Watcher(capfd, tmp_path, exporter.get_finished_spans)
    # Every logger at DEBUG, also those that do not propagate or do not exist yet.
    monkeypatch.setattr(logging.Logger, "isEnabledFor", lambda self, level: True)
    keep = lambda self, record: watcher.logs.append(logging.Formatter().format(record))  # noqa: E731
    monkeypatch.setattr(logging.Logger, "callHandlers", keep)
    monkeypatch.setenv("HYBRIDSEARCHER_DEBUG", "1")
    monkeypatch.chdir(tmp_path)
    return watcher


async def use_every_way(watcher, searcher_class, url):
    async with opened(searcher_class, url, timeout=20) as docs:
        search = {"text": PRIVATE, "vector": [0, 0], "where": {"tenant": PRIVATE}}
        watcher.told += [repr(docs), docs.url, repr(docs.scoped({"tenant": "red"})), repr(docs._session.driver.target)]
        await watcher.call(docs.create, SCHEMA)
        await watcher.call(docs.upsert, [document("a", PRIVATE, tenant=PRIVATE)])
        await watcher.call(docs.search, **search)
        await watcher.call(docs.translate, **search)
        await watcher.call(docs.describe)
        await watcher.call(scanned, docs)
        if searcher_class is HybridSearcher:
            with HybridSearcher("memory://") as other:
                move = Migration(docs, other)
                for step in (move.preflight, lambda: move.copy("checkpoint.json"), move.audit, lambda: move):
                    await watcher.call(step)
                await watcher.call(Mirror, docs, other)
            for command in (["info", url, "--json"], ["search", url, PRIVATE, "--show-request"], ["copy", url, "copy"]):
                with contextlib.suppress(HybridSearchError):
                    watcher.command(*command)
        await watcher.call(docs.drop)


@pytest.fixture
def doris_with_logins():
    with DorisStandIn(logins={"me": Login(LOGINS["password"]["password"])}) as stand_in:
        yield Server("doris", LOOPBACK, stand_in.port, database="test", **LOGINS["password"])


@pytest.fixture
def postgresql_with_logins(postgresql):
    if not postgresql.password:
        pytest.skip("this server asks for no password")
    return postgresql


# The first four run without security, and take any login. The packaged Elasticsearch cannot issue API keys.
@pytest.mark.parametrize(
    ("name", "login"),
    [
        ("opensearch2", "password"),
        ("elasticsearch", "api_key"),
        ("milvus_server", "password"),
        ("milvus_server", "token"),
        ("elasticsearch_secure", None),
        ("doris_with_logins", None),
        ("postgresql_with_logins", None),
    ],
)
async def test_a_right_login(name, login, searcher_class, index_name, request, watcher):
    server = replace(request.getfixturevalue(name), **LOGINS.get(login, {}))
    await use_every_way(watcher, searcher_class, server.url(index_name))
    assert watcher.errors == []
    assert any(PRIVATE in text for text in watcher.told) and watcher.logs
    watcher.assert_keeps(*secrets_of(server))


@pytest.mark.parametrize(
    ("name", "login"),
    [
        ("elasticsearch_secure", "password"),
        ("elasticsearch_secure", "api_key"),
        ("doris_with_logins", "password"),
        ("postgresql_with_logins", "password"),
    ],
)
async def test_a_wrong_login(name, login, searcher_class, index_name, request, watcher):
    server = request.getfixturevalue(name)
    wrong = {"password": PLANTED} if login == "password" else {"user": None, "password": None}
    server = replace(server, **wrong, options=server.options | LOGINS[login].get("options", {}))
    await use_every_way(watcher, searcher_class, server.url(index_name))
    assert {type(error) for error in watcher.errors} == {AuthError}
    watcher.assert_keeps(*secrets_of(server))


def _server_at(port, scheme, login):
    return Server(
        scheme, LOOPBACK, port, database="test" if scheme in ("doris", "postgresql") else None, **LOGINS[login]
    )


@pytest.mark.parametrize(("scheme", "login"), SCHEME_LOGINS)
async def test_a_server_that_is_down(scheme, login, searcher_class, watcher):
    with socket.socket() as unheard:
        unheard.bind((LOOPBACK, 0))
        server = _server_at(unheard.getsockname()[1], scheme, login)
        await use_every_way(watcher, searcher_class, server.url("docs"))
    assert {type(error) for error in watcher.errors} == {EngineUnavailableError}
    watcher.assert_keeps(*secrets_of(server))


@pytest.mark.parametrize("server", ["opensearch2", "elasticsearch", "milvus_server"], indirect=True)
async def test_a_failing_connection(server, index, searcher_class, watcher):
    with FaultProxy(replace(server, **LOGINS["password"])) as proxy:
        async with opened(searcher_class, proxy.server.url(index)) as docs:
            await done(docs.exists())
            for kind in (*PASSING, "stall"):
                proxy.spoil(kind, times=100)
                await watcher.call(docs.search, PRIVATE, timeout=0.2 if kind == "stall" else 20)
    assert len(watcher.errors) == len(PASSING) + 1
    watcher.assert_keeps(*secrets_of(proxy.server))


def _refusal_that_quotes(header):
    body = json.dumps({"error": f"bad login {header}"})
    return f"HTTP/1.1 401 No\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}"


QUOTING_REPLIES = {
    "in the body": _refusal_that_quotes,
    "in a cut-off body": lambda header: _refusal_that_quotes(header)[:-1],
    "as a status line": lambda header: f"{header}\r\n\r\n",
}


@pytest.mark.parametrize("reply", QUOTING_REPLIES)
@pytest.mark.parametrize(("scheme", "login"), SCHEME_LOGINS[:3])
async def test_a_gateway_that_quotes_the_login(scheme, login, reply, searcher_class, watcher):
    class Gateway(socketserver.StreamRequestHandler):
        def handle(self):
            lines = list(iter(lambda: self.rfile.readline().decode().strip(), ""))
            [header] = [line for line in lines if line.lower().startswith("authorization")]
            self.wfile.write(QUOTING_REPLIES[reply](header).encode())

    with socketserver.TCPServer((LOOPBACK, 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, args=[0.01]).start()
        try:
            server = _server_at(gateway.server_address[1], scheme, login)
            async with opened(searcher_class, server.url("docs")) as docs:
                await watcher.call(docs.exists)
        finally:
            gateway.shutdown()
    assert len(watcher.errors) == 1
    watcher.assert_keeps(*secrets_of(server))


@pytest.mark.parametrize(
    "url",
    [
        "opensearch://me:{}/x@127.0.0.1/docs",
        "opensearch://me:{}#@127.0.0.1/docs",
        "opensearch://me:{}@127.0.0.1:port/docs",
        "opensearch://me:{}@[127.0.0.1/docs",
        "opensearch://me:{}/docs",
        "opensearch:/me:{}@127.0.0.1/docs",
        "me:{}@127.0.0.1/docs",
        "opensaerch://me:{}@127.0.0.1/docs",
        "elasticsearch://127.0.0.1/docs?apikey={}",
        "elasticsearch://127.0.0.1/docs?{}",
        "elasticsearch://127.0.0.1/docs&api_key={}",
        "elasticsearch://127.0.0.1?api_key={}",
        "milvus://127.0.0.1/docs&token={}",
        "milvus://127.0.0.1/docs?db=a?token={}",
        "milvus://127.0.0.1/docs?tls=true;token={}",
        "doris://me:{}@127.0.0.1/table",
    ],
)
async def test_a_mistyped_url(url, watcher):
    await watcher.call(HybridSearcher, url.format(PLANTED))
    assert [type(error) for error in watcher.errors] == [InvalidInputError]
    watcher.assert_keeps(PLANTED)


@pytest.mark.parametrize(
    "arguments", ["URL", "info memory:// URL", "load docs URL", "fuse URL", "search memory:// a --limit URL"]
)
def test_a_url_in_the_wrong_place_on_the_command_line(arguments, watcher, monkeypatch):
    monkeypatch.delenv("HYBRIDSEARCHER_DEBUG")
    for url in (f"opensearch://me:{PLANTED}@127.0.0.1/docs", f"milvus://127.0.0.1/docs?token={PLANTED}"):
        assert watcher.command(*arguments.replace("URL", url).split()) in (2, None)
    watcher.assert_keeps(PLANTED)


@pytest.mark.parametrize("url", ["memory://", "folder", "milvus+lite://{}/lite/docs"])
async def test_engines_in_this_process_log_no_query_or_document(url, searcher_class, watcher, tmp_path):
    await use_every_way(watcher, searcher_class, url.format(tmp_path))
    assert watcher.errors == []
    watcher.assert_keeps()


async def test_a_login_goes_only_to_a_server_that_the_urls_authority_vouches_for(
    elasticsearch_secure, searcher_class, index_name, monkeypatch
):
    loaded, load = set(), ssl.SSLContext.load_verify_locations

    def record(context, cafile=None, *others):
        loaded.add(cafile)
        load(context, cafile, *others)

    import elasticsearch  # noqa: F401  # aiohttp makes contexts of its own as it is imported.

    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", record)
    async with opened(searcher_class, elasticsearch_secure.url(index_name)) as docs:
        assert not await done(docs.exists())
    assert loaded == {elasticsearch_secure.ca}
