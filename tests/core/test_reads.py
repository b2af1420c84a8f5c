"""Reading through the core, on the embedded engine."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from hybridsearcher import AsyncHybridSearcher, DeadlineError, F, HybridSearcher, InvalidInputError, Schema, TextField
from hybridsearcher.searcher.searching import search

SIZE = 2_500


@pytest.fixture(scope="module")
def docs(tmp_path_factory):
    with HybridSearcher(tmp_path_factory.mktemp("reads") / "index") as docs:
        docs.create(Schema({"body": TextField(), "n": int, "meta": {"at": datetime}}, id_type=int))
        at = datetime(2024, 1, 2, tzinfo=UTC)
        docs.upsert({"id": n, "body": "pear", "n": n, "meta": {"at": at, "free": 1}} for n in range(SIZE))
        yield docs


def test_a_scan_shared_by_threads_or_tasks_yields_each_document_once(docs):
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(list, [docs.scan(fields=[])] * 4))

    async def drain(scan):
        return [document async for document in scan]

    async def main():
        async with AsyncHybridSearcher(docs.url) as shared:
            return await asyncio.gather(*map(drain, [shared.scan(fields=[])] * 4))

    for found in (parts, asyncio.run(main())):
        assert sorted(document["id"] for part in found for document in part) == list(range(SIZE))


def test_a_scope_does_not_use_up_the_filters_limit(docs):
    assert docs.scoped(F("n") < 5).count(F("n").isin(range(10_000))) == 5


def test_the_deadline_covers_a_large_fusion(docs, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(search, "fuse_locally", lambda *_: release.wait())
    try:
        with pytest.raises(DeadlineError):
            docs.search("pear", window=SIZE, timeout=0.5)
    finally:
        release.set()


def test_hits_have_a_json_form(docs):
    [hit] = json.loads(json.dumps(docs.search("pear", limit=1).to_dict()))["hits"]
    assert hit["fields"]["meta"] == {"at": "2024-01-02T00:00:00Z", "free": 1}


@pytest.mark.parametrize(("path", "cause"), [("meta", "is an object"), ("meta.at.free", "Unknown field")])
def test_a_filter_on_an_object_says_what_is_wrong(docs, path, cause):
    with pytest.raises(InvalidInputError, match=cause):
        docs.count(F(path).is_null())
