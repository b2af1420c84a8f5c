"""Each server (for Doris without Docker, the stand-in) behind a proxy that spoils requests. Nothing here is timed."""

import asyncio
import itertools
import socket
import threading
from dataclasses import replace

import pytest

from hybridsearcher import AsyncHybridSearcher, DeadlineError, EngineUnavailableError, HybridSearcher
from hybridsearcher.searcher.running.deadline import MAX_RETRIES
from tests.reliability.proxy import HANGING, PASSING
from tests.reliability.support import (
    DOCUMENTS,
    PATIENCE,
    RANKING,
    SCHEMA,
    assert_nothing_left,
    document,
    done,
    eventually,
    opened,
    ranking,
    scanned,
)

pytestmark = pytest.mark.usefixtures("short_pauses")


def each_request(proxy, kind):
    """Spoil the first request of the loop's body, then the second, and so on until it has no more."""
    for position in itertools.count():
        proxy.spoil(kind, after=position)
        yield position
        if not proxy.struck:
            assert position, "the call made no request"
            return proxy.heal()


@pytest.mark.parametrize("kind", PASSING)
async def test_reads_survive_a_fault_on_any_request(docs, proxy, kind):
    for _ in each_request(proxy, kind):
        assert await ranking(docs) == RANKING
    for _ in each_request(proxy, kind):
        assert await done(docs.get(["b"])) == [DOCUMENTS[1]]
    for _ in each_request(proxy, kind):
        assert await scanned(docs, {"tenant": "red"}) == RANKING
    for _ in each_request(proxy, kind):
        assert await done(docs.exists())


async def test_a_lasting_fault_gets_our_retries_and_none_from_the_vendor(docs, proxy, caplog):
    caplog.set_level("DEBUG", "hybridsearcher")
    for kind in PASSING:
        caplog.clear()
        proxy.spoil(kind, times=100)
        with pytest.raises(EngineUnavailableError) as raised:
            await done(docs.count())
        assert raised.value.transient, kind
        assert len(proxy.arrivals) == 1 + MAX_RETRIES, kind
        assert sum(message.startswith("Retry ") for message in caplog.messages) == MAX_RETRIES
        proxy.heal()
        assert await ranking(docs) == RANKING


async def test_no_vendor_repeats_a_request_that_it_takes_for_harmless(docs, proxy, monkeypatch):
    monkeypatch.setattr("hybridsearcher.searcher.running.deadline.MAX_RETRIES", 0)
    proxy.spoil("reset")
    with pytest.raises(EngineUnavailableError):
        await done(docs.exists())  # A GET on a kept connection, which HTTP clients like to send again.


@pytest.mark.parametrize("server", ["opensearch2", "elasticsearch"], indirect=True)
async def test_retry_after_is_waited_for_or_handed_to_the_caller(docs, proxy):
    proxy.spoil("429", retry_after=1)
    assert await done(docs.count({"tenant": "red"})) == 3
    refused, repeated = proxy.arrivals
    assert repeated - refused >= 1

    proxy.spoil("429", retry_after=3600)
    with pytest.raises(EngineUnavailableError) as raised:
        await done(docs.count())
    assert (raised.value.retry_after, len(proxy.arrivals)) == (3600, 1)


@pytest.mark.parametrize("kind", HANGING)
async def test_a_hanging_call_ends_and_leaves_nothing(docs, proxy, kind):
    proxy.spoil(kind, times=100)
    with pytest.raises(DeadlineError):
        await ranking(docs, timeout=0.2)
    await assert_nothing_left(proxy)
    proxy.heal()
    assert await ranking(docs) == RANKING


@pytest.mark.parametrize("tls", ["false", "true"])
async def test_the_deadline_covers_connecting(searcher_class, proxy, index, tls):
    proxy.silent = True
    async with opened(searcher_class, proxy.server.url(index, tls=tls)) as docs:
        with pytest.raises(DeadlineError):
            await ranking(docs, timeout=0.2)
        await assert_nothing_left(proxy)


@pytest.mark.parametrize("server", ["opensearch2", "elasticsearch", "doris", "postgresql"], indirect=True)
async def test_the_deadline_covers_looking_the_host_up(searcher_class, server, index, monkeypatch):
    answered, look_up = threading.Event(), socket.getaddrinfo
    waited_out = []

    def slow_look_up(*arguments, **options):
        waited_out.append(not answered.wait(PATIENCE))
        return look_up(*arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slow_look_up)
    async with opened(searcher_class, replace(server, host="localhost").url(index)) as docs:
        try:
            with pytest.raises(DeadlineError):
                await ranking(docs, timeout=0.2)
        finally:
            answered.set()
        assert await ranking(docs) == RANKING
    assert waited_out and not any(waited_out)


@pytest.mark.parametrize("stage", ["connecting", *HANGING])
async def test_a_cancelled_call_leaves_nothing(proxy, index, stage):
    if (stage, proxy.server.scheme) == ("connecting", "milvus"):
        pytest.skip("gRPC cannot cancel a handshake; it ends at the call's deadline, which the test above covers")
    async with opened(AsyncHybridSearcher, proxy.server.url(index), timeout=600) as docs:
        if stage == "connecting":
            proxy.silent = True
        else:
            await ranking(docs)
            proxy.spoil(stage, times=100)
        call = asyncio.create_task(ranking(docs))
        await eventually(lambda: proxy.hanging, "the call hangs")
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        await assert_nothing_left(proxy)
        proxy.heal()
        assert await ranking(docs) == RANKING


async def test_close_ends_every_connection(docs, proxy):
    assert proxy.connections
    await done(docs.close())
    await done(docs.close())
    await eventually(lambda: not proxy.connections, "every connection is closed")


async def test_an_acknowledged_write_is_stored_whichever_request_fails(docs, proxy, server, index, request):
    keys = (f"{request.node.callspec.id}-{number}" for number in itertools.count())
    with HybridSearcher(server.url(index)) as witness:
        for kind in ("reset", "lost_reply", "429"):
            written = []
            for _ in each_request(proxy, kind):
                written.append(document(next(keys)))
                assert (await done(docs.upsert(written[-1:]))).written == 1
            assert witness.get([one["id"] for one in written]) == written
            for position in each_request(proxy, kind):
                key = written[position % len(written)]["id"]
                await done(docs.delete([key]))
                assert witness.get([key]) == []


async def test_create_and_drop_never_misreport_a_lost_reply(searcher_class, proxy, server, index_name):
    """A blind retry would find its own work done, and say "already exists" or "does not exist"."""
    async with opened(searcher_class, proxy.server.url(index_name)) as docs:
        with HybridSearcher(server.url(index_name)) as witness:
            try:
                for _ in each_request(proxy, "lost_reply"):
                    witness.drop(missing_ok=True)
                    try:
                        await done(docs.create(SCHEMA))
                    except EngineUnavailableError:
                        await done(docs.create(SCHEMA, exist_ok=True))
                witness.upsert(DOCUMENTS)
                assert await ranking(witness) == RANKING
                for _ in each_request(proxy, "lost_reply"):
                    witness.create(SCHEMA, exist_ok=True)
                    try:
                        await done(docs.drop())
                    except EngineUnavailableError:
                        await done(docs.drop(missing_ok=True))
                    assert not witness.exists()
            finally:
                witness.drop(missing_ok=True)


@pytest.mark.parametrize("server", ["opensearch2"], indirect=True)
async def test_a_short_upsert_has_one_deadline_and_a_stream_has_one_a_batch(docs, proxy, monkeypatch):
    # By this clock each request takes half the timeout. An upsert looks for equal vectors, writes and refreshes.
    monkeypatch.setattr("hybridsearcher.searcher.running.deadline.monotonic", lambda: 15.0 * len(proxy.arrivals))
    with pytest.raises(DeadlineError):
        await done(docs.upsert([document("e")]))
    assert (await done(docs.upsert(iter([document("e")])))).written == 1
