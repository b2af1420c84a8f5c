"""More callers than threads, on the engines that the async searcher serves from worker threads."""

import asyncio
import threading

import pytest

from hybridsearcher import AsyncHybridSearcher, DeadlineError
from hybridsearcher.searcher.running import runner
from tests.reliability.support import DOCUMENTS, PATIENCE, RANKING, SCHEMA, ranking

THREADS = 2


@pytest.fixture
async def docs(monkeypatch):
    monkeypatch.setattr(runner, "_MAX_THREADS", THREADS)
    async with AsyncHybridSearcher("memory://", timeout=PATIENCE) as docs:
        await docs.create(SCHEMA)
        await docs.upsert(DOCUMENTS)
        yield docs


async def test_a_burst_leaves_threads_for_the_models_that_it_waits_for(docs):
    burst = [ranking(docs, rerank=lambda text, hits: range(len(hits))) for _ in range(10 * THREADS)]
    assert await asyncio.gather(*burst) == [RANKING[::-1]] * len(burst)


async def test_the_deadline_covers_waiting_for_a_thread(docs):
    release = threading.Event()

    def slow(text, hits):
        release.wait(PATIENCE)
        return range(len(hits))

    ahead = [asyncio.create_task(ranking(docs, rerank=slow)) for _ in range(THREADS)]
    await asyncio.sleep(0)
    with pytest.raises(DeadlineError, match="free thread"):
        await ranking(docs, timeout=0.05)
    release.set()
    assert await asyncio.gather(*ahead) == [RANKING[::-1]] * THREADS
