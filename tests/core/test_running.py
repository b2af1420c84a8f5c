"""Retries, deadlines, cancellation, closing and forking."""

import asyncio
import os
import threading

import pytest

from hybridsearcher import (
    AsyncHybridSearcher,
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    HybridSearcher,
    InvalidInputError,
)
from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.interrupts import interruptible
from hybridsearcher.searcher.running.deadline import MAX_RETRIES, Deadline
from tests.core.scripted import SCHEMA, Script, forever, our_threads

URL = "scripted://host/docs"


def busy(**options):
    return EngineUnavailableError("busy", transient=True, **options)


def test_a_transient_failure_is_retried(connect):
    script = Script(first={"text": [busy(), busy()]})
    assert connect(script).search("x").ids == ["a", "b"]
    assert script.times("text") == 3


def test_retries_are_bounded(connect):
    script = Script(replies={"text": busy()})
    with pytest.raises(EngineUnavailableError, match="busy"):
        connect(script).search("x")
    assert script.times("text") == 1 + MAX_RETRIES


@pytest.mark.parametrize("error", [AuthError("no"), EngineUnavailableError("shard failed"), DeadlineError("late")])
def test_other_failures_are_neither_retried_nor_a_fallback(connect, error):
    script = Script(native=True, replies={"fused": error})
    with pytest.raises(type(error)):
        connect(script).search("x", vector=[1, 0])
    assert [request.name for request in script.sent] == ["inspect", "fused"]


def test_an_unsafe_request_is_not_repeated(connect):
    script = Script(first={"create": [busy()]})
    with pytest.raises(EngineUnavailableError):
        connect(script).create(SCHEMA)
    assert script.times("create") == 1


def test_retry_after_is_honoured_or_the_call_gives_up_at_once(connect):
    assert Deadline(30).pause(1, busy(retry_after=7)) >= 7
    script = Script(first={"text": [busy(retry_after=3600)]})
    with pytest.raises(EngineUnavailableError):
        connect(script).search("x")
    assert script.times("text") == 1


def test_pauses_grow_and_are_jittered():
    pauses = [[Deadline(30).pause(attempt, busy()) for _ in range(20)] for attempt in (1, 3)]
    assert max(pauses[0]) < min(pauses[1])
    assert len(set(pauses[0])) > 1


def test_a_foreign_exception_is_chained_not_raised(connect):
    with pytest.raises(EngineUnavailableError) as raised:
        connect(Script(replies={"text": KeyError("vendor")})).search("x")
    assert isinstance(raised.value.__cause__, KeyError)


def test_a_replaced_index_is_inspected_again(connect):
    script = Script(first={"text": [IndexChangedError()]})
    assert connect(script).search("x").ids == ["a", "b"]
    assert script.times("inspect") == 2


def test_the_deadline_covers_a_stuck_embedder(connect):
    release = threading.Event()

    class Stuck:
        embed_documents = None

        def embed_query(self, text):
            release.wait()

    docs = connect(Script(), embedder=Stuck())
    docs.exists()
    try:
        with pytest.raises(DeadlineError, match="embedding"):
            docs.search("x", timeout=0.3)
        assert docs.search("x", vector=[1, 0]).ids == ["b", "a", "c"]
        docs.close()  # Does not wait for the embedder.
    finally:
        release.set()


def stall_until_interrupted(started, stopped):
    def stall(_):
        with interruptible(stopped.set):
            started.set()
            stopped.wait()
        raise busy()

    return stall


def test_a_failed_leg_interrupts_its_sibling():
    started, stopped = threading.Event(), threading.Event()

    def fail(_):
        started.wait()
        raise AuthError("no")

    script = Script(replies={"text": fail, "dense": stall_until_interrupted(started, stopped)})
    with HybridSearcher(URL, client=script) as docs, pytest.raises(AuthError):
        docs.search("x", vector=[1, 0])
    assert stopped.is_set()
    assert script.times("dense") == 1


def test_cancelling_interrupts_a_blocking_transport():
    started, stopped = threading.Event(), threading.Event()
    script = Script(replies={"text": stall_until_interrupted(started, stopped)})

    async def main():
        async with AsyncHybridSearcher(URL, client=script) as docs:
            search = asyncio.create_task(docs.search("x"))
            await asyncio.to_thread(started.wait)
            search.cancel()
            with pytest.raises(asyncio.CancelledError):
                await search

    asyncio.run(main())
    assert stopped.is_set()


def test_a_timed_out_async_search_leaves_no_task():
    async def main():
        script = Script(has_async=True, replies={"text": forever, "dense": forever})
        async with AsyncHybridSearcher(URL, client=script) as docs:
            await docs.exists()
            with pytest.raises(DeadlineError):
                await docs.search("x", vector=[1, 0], timeout=0.1)
            assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())


def test_close_is_idempotent_final_and_ends_the_threads(connect):
    before, script = our_threads(), Script()
    docs = connect(script)
    docs.search("x", vector=[1, 0])
    docs.close()
    docs.close()
    assert (script.connects, script.closed) == (1, 1)
    assert our_threads() <= before
    with pytest.raises(InvalidInputError, match="closed"):
        docs.search("x")


def test_closing_a_view_leaves_the_connection_open():
    with HybridSearcher(URL, client=Script()) as docs:
        with docs.scoped({"team": "red"}) as view:
            view.search("x")
        assert docs.search("x").ids == ["a", "b"]


@pytest.mark.parametrize("has_async", [True, False])
def test_an_async_searcher_outlives_its_event_loop(has_async):
    docs = AsyncHybridSearcher(URL, client=Script(has_async=has_async))
    assert [asyncio.run(docs.search("x")).ids for _ in range(2)] == [["a", "b"]] * 2
    asyncio.run(docs.close())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_connects_afresh_and_leaves_the_parents_connection_alone():
    script = Script()
    with HybridSearcher(URL, client=script, timeout=10) as docs:
        expected = docs.search("x", vector=[1, 0]).ids
        if (child := os.fork()) == 0:
            try:
                same = docs.search("x", vector=[1, 0]).ids == expected
                os._exit(0 if same and (script.connects, script.closed) == (2, 0) else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        assert docs.search("x", vector=[1, 0]).ids == expected


@pytest.mark.parametrize("has_async", [True, False])
def test_the_callers_code_runs_off_the_loop_and_may_be_async(has_async):
    threads = []

    class Embedder:
        def embed_query(self, text):
            threads.append(threading.current_thread())
            return [1.0, 0.0]

        def embed_documents(self, texts):
            return [self.embed_query(text) for text in texts]

    async def backwards(text, hits):
        return range(len(hits))

    async def stream():
        for key in "abcd":
            yield {"id": key, "body": key}

    async def main():
        async with AsyncHybridSearcher(URL, client=Script(has_async=has_async), embedder=Embedder()) as docs:
            assert (await docs.upsert(stream())).written == 4
            assert (await docs.search("x", rerank=backwards)).ids == ["c", "a", "b"]

    asyncio.run(main())
    assert len(threads) == 5
    assert threading.main_thread() not in threads
    with HybridSearcher(URL, client=Script()) as docs, pytest.raises(InvalidInputError, match="AsyncHybridSearcher"):
        docs.search("x", rerank=backwards)
