"""Deadlines, retries, logins, TLS and the caller's own client."""

import asyncio
import base64
import logging
import traceback

import grpc
import pytest
import trustme
from pymilvus import AsyncMilvusClient, MilvusClient

from hybridsearcher import AsyncHybridSearcher, DenseField, HybridSearcher, Schema, TextField
from hybridsearcher.errors import AuthError, DeadlineError, EngineUnavailableError, InvalidInputError
from hybridsearcher.searcher.running.deadline import MAX_RETRIES
from hybridsearcher.testing.blocking import Blocking, background_loop
from tests.drivers.milvus.standin import MilvusStandIn

SCHEMA = Schema({"body": TextField(), "spot": DenseField(2, "l2")})
DOCUMENT = {"id": "a", "body": "pear", "spot": [1.0, 0.0]}
SECRET = "planted-s3cret"


@pytest.fixture
def filled(docs, index_name):
    docs.create(SCHEMA)
    docs.upsert([DOCUMENT])
    return index_name


@pytest.fixture
def proxy(milvus_server):
    with MilvusStandIn(milvus_server) as stand_in:
        yield stand_in


@pytest.fixture(params=["sync", "async"])
def connect(request):
    if request.param == "sync":
        yield HybridSearcher
    else:
        with background_loop() as loop:
            yield lambda url, **options: Blocking(AsyncHybridSearcher(url, **options), loop)


def search(docs, **options):
    return docs.search("pear", vector=[0, 0], **options).ids


def test_every_call_has_a_deadline(proxy, connect, index_name):
    with connect(proxy.url(index_name), timeout=20) as docs:
        docs.create(SCHEMA)
        docs.upsert([DOCUMENT])
        assert search(docs) == search(docs, mode="client") == ["a"]
        docs.delete(["a"])
        docs.drop()
    assert len({call.method for call in proxy.calls}) >= 12
    assert all(0 < call.seconds_left <= 21 for call in proxy.calls)


def test_a_stall_ends_at_the_deadline_and_the_next_call_works(proxy, connect, filled):
    with connect(proxy.url(filled)) as docs:
        search(docs)
        proxy.stall_next("HybridSearch")
        with pytest.raises(DeadlineError):
            search(docs, timeout=0.5)
        assert not proxy.stalled.is_set() or proxy.hung_up.wait(10)
        assert docs.count() == 1


@pytest.mark.parametrize("own_client", [False, True])
def test_a_cancelled_search_hangs_up(proxy, filled, own_client):
    async def main():
        client = AsyncMilvusClient(f"http://127.0.0.1:{proxy.port}") if own_client else None
        async with AsyncHybridSearcher(proxy.url(filled), client=client, timeout=60) as docs:
            proxy.stall_next("HybridSearch")
            task = asyncio.create_task(docs.search("pear", vector=[0, 0]))
            assert await asyncio.to_thread(proxy.stalled.wait, 20)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert await asyncio.to_thread(proxy.hung_up.wait, 10)
            assert await docs.count() == 1
        if client:
            await client.close()

    asyncio.run(main())


def test_passing_faults_are_retried(proxy, connect, filled):
    proxy.abort_next("HybridSearch", grpc.StatusCode.UNAVAILABLE)
    proxy.status_next("HybridSearch", 8, "rate limit exceeded")
    proxy.status_next("HybridSearch", 1, "service not ready", retriable=True)
    with connect(proxy.url(filled)) as docs:
        assert search(docs) == ["a"]
    assert len(proxy.seen("HybridSearch")) == 4


def test_the_only_retries_are_the_searchers(proxy, filled):
    for _ in range(20):
        proxy.status_next("HybridSearch", 8, "rate limit exceeded")
    with HybridSearcher(proxy.url(filled)) as docs, pytest.raises(EngineUnavailableError, match="rate limit"):
        search(docs)
    assert len(proxy.seen("HybridSearch")) == 1 + MAX_RETRIES


@pytest.mark.parametrize(("code", "error"), [(5, EngineUnavailableError), (1100, InvalidInputError), (1401, AuthError)])
def test_other_faults_are_neither_retried_nor_a_reason_to_fall_back(proxy, connect, filled, code, error):
    proxy.status_next("HybridSearch", code)
    with connect(proxy.url(filled)) as docs, pytest.raises(error, match="scripted"):
        search(docs)
    assert (len(proxy.seen("HybridSearch")), proxy.seen("Search")) == (1, [])


def test_a_reply_that_lacks_a_query_is_an_error(proxy, filled):
    proxy.edit_next("Search", lambda reply: reply.results.topks.pop())
    with HybridSearcher(proxy.url(filled)) as docs, pytest.raises(EngineUnavailableError, match="1 of 2 queries"):
        docs.search_many(["pear", "pear jam"])


def test_a_create_that_fails_halfway_leaves_nothing(proxy, index_name):
    proxy.status_next("CreateIndex", 1100, "no such index type")
    with HybridSearcher(proxy.url(index_name)) as docs:
        with pytest.raises(InvalidInputError, match="no such index type"):
            docs.create(SCHEMA)
        assert not docs.exists()


@pytest.mark.parametrize(
    ("login", "query", "sent"),
    [(f"root:{SECRET}", "db=books", f"root:{SECRET}"), ("", f"token={SECRET}&db=books", SECRET)],
)
def test_a_login_is_sent_and_never_shown(proxy, connect, filled, caplog, capfd, login, query, sent):
    header = base64.b64encode(sent.encode()).decode()
    caplog.set_level(logging.DEBUG, "hybridsearcher")
    shown = []
    with connect(proxy.url(filled, login, query)) as docs:
        proxy.abort_next("DescribeCollection", grpc.StatusCode.UNAUTHENTICATED, f"who is {sent}, or {header}?")
        proxy.status_next("DescribeCollection", 1400, f"who is {sent}, or {header}?")
        for _ in range(2):
            with pytest.raises(AuthError) as raised:
                docs.count()
            shown += [*traceback.format_exception(raised.value), repr(raised.value.__context__)]
    assert {(call.metadata["authorization"], call.metadata["dbname"]) for call in proxy.calls} == {(header, "books")}
    text = "".join([*shown, caplog.text, *capfd.readouterr()])
    assert SECRET not in text
    assert header not in text


def test_a_failure_prints_nothing_and_chains_its_cause(proxy, filled, capfd):
    proxy.abort_next("HybridSearch", grpc.StatusCode.PERMISSION_DENIED)
    with HybridSearcher(proxy.url(filled)) as docs, pytest.raises(AuthError) as raised:
        search(docs)
    assert isinstance(raised.value.__cause__, grpc.RpcError)
    assert capfd.readouterr() == ("", "")


def test_tls_is_verified(milvus_server, connect, filled, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    credentials = grpc.ssl_server_credentials([(issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes())])
    with MilvusStandIn(milvus_server, credentials=credentials) as secured:
        for url in (secured.url(filled, query="tls=true"), milvus_server.url(filled, tls="true")):
            with connect(url) as docs, pytest.raises(EngineUnavailableError, match="TLS handshake"):
                docs.count()
        assert not secured.calls
        with connect(secured.url(filled, query=f"ca={ca}")) as docs:
            assert search(docs) == ["a"]


def test_the_callers_client_is_used_and_left_open(milvus_server, pymilvus_client, connect, filled):
    with connect(f"milvus://127.0.0.1:1/{filled}", client=pymilvus_client) as docs:
        assert search(docs) == ["a"]
    assert pymilvus_client.has_collection(filled)


def test_the_callers_async_client_is_used_and_left_open(proxy, filled):
    async def main():
        client = AsyncMilvusClient(f"http://127.0.0.1:{proxy.port}", token=SECRET)
        async with AsyncHybridSearcher(f"milvus://127.0.0.1:1/{filled}", client=client) as docs:
            assert (await docs.search("pear", vector=[0, 0])).ids == ["a"]
        assert await client.has_collection(filled)
        await client.close()

    asyncio.run(main())
    assert all("authorization" in call.metadata for call in proxy.calls)


@pytest.fixture
def own_client(proxy):
    client = MilvusClient(f"http://127.0.0.1:{proxy.port}")
    yield client
    client.close()


def test_the_callers_client_cannot_overrun_the_deadline(proxy, own_client, connect, filled):
    with connect(proxy.url(filled), client=own_client) as docs:
        search(docs)
        # The client tries again by itself, and gives the second attempt the whole timeout anew.
        proxy.abort_next("HybridSearch", grpc.StatusCode.INTERNAL)
        proxy.stall_next("HybridSearch")
        with pytest.raises(DeadlineError):
            search(docs, timeout=0.5)
        assert docs.count() == 1


@pytest.mark.parametrize(("code", "error"), [(5, EngineUnavailableError), (1100, InvalidInputError), (1401, AuthError)])
def test_the_errors_of_the_callers_client_are_ours(proxy, own_client, filled, code, error):
    proxy.status_next("HybridSearch", 8)
    proxy.status_next("HybridSearch", code)
    with HybridSearcher(proxy.url(filled), client=own_client) as docs, pytest.raises(error, match=f"error {code}"):
        search(docs)


def test_every_call_goes_to_the_database_of_the_callers_client(proxy, connect, index_name):
    admin = MilvusClient(f"http://127.0.0.1:{proxy.port}")
    admin.create_database(index_name)
    proxy.databases.add(index_name)
    client = MilvusClient(f"http://127.0.0.1:{proxy.port}", db_name=index_name)
    with connect(proxy.url("docs"), client=client) as docs:
        docs.create(SCHEMA)
        docs.upsert([DOCUMENT])
        assert search(docs) == ["a"]
        assert (client.list_collections(), admin.has_collection("docs")) == (["docs"], False)
        docs.drop()
    client.close()
    admin.drop_database(index_name)
    admin.close()
    with pytest.raises(InvalidInputError, match="db_name"):
        connect(proxy.url("docs", query="db=other"), client=client)


def test_a_method_that_the_client_lacks_is_not_an_outage(proxy, own_client, filled, monkeypatch):
    tried = []
    monkeypatch.setattr(own_client, "search", lambda **arguments: tried.append(1) or own_client.renamed())
    with HybridSearcher(proxy.url(filled), client=own_client) as docs, pytest.raises(Exception) as raised:
        docs.search(vector=[0, 0])
    assert (getattr(raised.value, "transient", False), tried) == (False, [1])


def test_another_kind_of_client_is_refused():
    with (
        HybridSearcher("milvus://127.0.0.1:1/docs", client=object()) as docs,
        pytest.raises(InvalidInputError, match="MilvusClient"),
    ):
        docs.count()


def test_a_searcher_recovers_from_a_crash_of_the_server(private_server):
    server = private_server("milvus_server")
    with (
        HybridSearcher(server.url("docs")) as docs,
        background_loop() as loop,
        Blocking(AsyncHybridSearcher(server.url("docs")), loop) as awaited,
    ):
        docs.create(SCHEMA)
        docs.upsert([DOCUMENT])
        assert search(awaited) == ["a"]
        server.kill()
        for searcher in (docs, awaited):
            with pytest.raises(EngineUnavailableError):
                search(searcher, timeout=1)
        server.restart()
        assert search(docs) == search(awaited) == ["a"]


@pytest.mark.parametrize(
    "url",
    [
        "milvus://localhost/my-docs",
        "milvus://localhost/9lives",
        "milvus://localhost/" + "a" * 256,
        "milvus://localhost/db/docs",
        "milvus://localhost/docs?db=a%0Ab",
        "milvus://root@localhost/docs",
        "milvus://root:pw@localhost/docs?token=t",
        "milvus+lite://relative/docs",
        "milvus+lite:///docs",
        "milvus+lite:///folder/docs?token=t",
    ],
)
def test_a_bad_url_is_refused_before_connecting(url):
    with pytest.raises(InvalidInputError):
        HybridSearcher(url)
