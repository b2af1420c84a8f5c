"""Each feature through the sync and the async searcher, with integer ids.

No peer has all of these with the same meaning, so there is no ratio: a case is read beside the plain hybrid search. The
embedded engine always runs, and so does each server whose variable, such as HYBRIDSEARCHER_TEST_ELASTICSEARCH, is set.
"""

from __future__ import annotations

import asyncio
import itertools
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.harness import Contender, Result, in_rotation, race
from benchmarks.harness.data import synthetic_documents, texts, vectors
from benchmarks.servers import SERVERS
from hybridsearcher import (
    AsyncHybridSearcher,
    Condorcet,
    DenseField,
    F,
    Facet,
    HybridSearcher,
    Order,
    Query,
    Ranking,
    Schema,
    ScoreFusion,
    SparseField,
    Text,
    TextField,
    UnsupportedError,
)
from tests.servers import catalog
from tests.servers.server import Server

SCHEMA = Schema(
    {
        "text": TextField(),
        "title": TextField("en", prefixes=True, synonyms=[["wbab", "wcab wdab"]]),
        "embedding": DenseField(384),
        "terms": SparseField(),
        "year": int,
        "tenant": str,
        "price": float,
        "tags": list[str],
        "file": int,
        "meta": dict,
    },
    id_type=int,
)
_IN_LETTERS = str.maketrans("0123456789", "abcdefghij")  # Words with digits take no typos.
_CHUNKS_A_FILE = 100
_SCANNED = 3_000
_RANDOM = np.random.default_rng(0)


def run(quick: bool) -> Iterator[Result]:
    for size in (11_000,) if quick else (11_000, 114_000):
        with tempfile.TemporaryDirectory() as folder:
            yield from _features("embedded", f"{folder}/index", size)
    for name, label in SERVERS.items():
        if url := os.environ.get(catalog.variable(name)):
            yield from _features(label, Server.from_url(url).url(f"bench_{uuid.uuid4().hex[:12]}"), 11_000)


def _weights(count: int) -> dict[int, float]:
    return dict.fromkeys((_RANDOM.random(count) ** 3 * 30_000).astype(int).tolist(), 0.5)


def _documents(count: int) -> Iterator[dict[str, Any]]:
    for row in synthetic_documents(count, id_type=int):
        key = row["id"]
        yield row | {
            "title": " ".join(row["text"].split()[:5]).translate(_IN_LETTERS),
            "terms": _weights(30),
            "price": key * 7_919 % 10_000 / 100,
            "tags": [f"t{key % 7}", f"t{key % 30}"],
            "file": key // _CHUNKS_A_FILE,
            "meta": {"year": row["year"]},
        }


def _cases(size: int) -> dict[str, Callable[[Any], Any]]:
    """Each takes either searcher."""
    pairs = zip(texts(500, 6), vectors(500, 384), strict=True)
    queries = [Query(text, vector=vector) for text, vector in pairs]
    query = in_rotation(lambda one: one, queries)
    sparse = in_rotation(dict, [_weights(20) for _ in queries])
    ids = in_rotation(list, _RANDOM.integers(size, size=(500, 100)).tolist())
    rare, common, fresh = F("tenant") == "t7", F("year") > 2001, itertools.count(3_000)
    written = list(_documents(1_000))
    titles = in_rotation(str, [text.translate(_IN_LETTERS) for text in texts(500, 2)])
    phrases = in_rotation(str, [" ".join(row["text"].split()[7:10]) for row in written])

    def text(words: Callable[[], str], field: str, **options: Any) -> Callable[[Any], Any]:
        return lambda docs: docs.search(legs=[Text(words(), [field], **options)])

    def page(**options: Any) -> Callable[[Any], Any]:
        return lambda docs: docs.search(query(), **options)

    def prices(count: int) -> list[dict[str, Any]]:
        return [{"id": key, "price": float(next(fresh))} for key in _RANDOM.choice(size, count, replace=False).tolist()]

    def one_chunk_edited() -> list[dict[str, Any]]:
        return [written[0] | {"text": f"edit {next(fresh)}"}, *written[1:_CHUNKS_A_FILE]]

    return {
        "hybrid search": lambda docs: docs.search(query()),
        "text leg": lambda docs: docs.search(query().text),
        "dense leg": lambda docs: docs.search(vector=query().vector),
        "sparse leg": lambda docs: docs.search(sparse=sparse()),
        "min-max fusion": lambda docs: docs.search(query(), fusion=ScoreFusion()),
        "Condorcet fusion": lambda docs: docs.search(query(), fusion=Condorcet()),
        "a filter that passes 1%": lambda docs: docs.search(query(), where=rare),
        "a filter that passes 92%": lambda docs: docs.search(query(), where=common),
        "a new filter each time, 1%": lambda docs: docs.search(query(), where=rare & (F("year") < next(fresh))),
        "a new filter each time, 92%": lambda docs: docs.search(query(), where=common & (F("year") < next(fresh))),
        "Ranking of 100": lambda docs: docs.search(query(), legs=[Ranking(ids())]),
        "explain": lambda docs: docs.search(query(), explain=True),
        "a page at 2,000": lambda docs: docs.search(query(), window=4_000, offset=2_000),
        "a phrase": text(phrases, "text", match="phrase"),
        "all the words": text(phrases, "text", match="all"),
        "operators": text(lambda: f'"{phrases()}" w9 -w50', "text", operators=True),
        "a prefix": text(lambda: titles()[:-1], "title", prefix=True),
        "typos": text(titles, "title", typos=True),
        "synonyms": text(lambda: f"wbab {titles()}", "title"),
        "a total": page(total=True),
        "three facets": page(facets=["tenant", "tags", Facet("price", ranges=[10, 50])]),
        "sorted": page(sort=["-price"]),
        "browsing, sorted": lambda docs: docs.search(where=common, sort=["price"]),
        "highlights": page(highlight=["text"]),
        "groups": page(group_by="tenant"),
        "diversity": page(diversity=0.3),
        "an Order leg": page(legs=[Order("-price")]),
        "a page past the window": page(offset=500),
        "a new filter on an undeclared key": lambda docs: docs.search(
            query(), where=F("meta.year").isin([2001, next(fresh)])
        ),
        "a facet on an undeclared key": page(facets=["meta.year"]),
        "search_many of 100": lambda docs: docs.search_many(queries[:100]),
        "get 100": lambda docs: docs.get(ids()),
        "count, 92%": lambda docs: docs.count(common),
        f"scan {_SCANNED:,}": lambda docs: _scan(docs.scan(F("id") < _SCANNED)),
        f"scan {_SCANNED:,} as arrays": lambda docs: _scan(docs.scan(F("id") < _SCANNED, arrays=True)),
        "upsert 1,000": lambda docs: docs.upsert(written),
        "update a price": lambda docs: docs.update(prices(1)),
        "update 1,000 prices": lambda docs: docs.update(prices(1_000)),
        f"replace {_CHUNKS_A_FILE} chunks, one changed": lambda docs: docs.replace(
            one_chunk_edited(), where=F("file") == 0
        ),
        "add a field": lambda docs: docs.add_fields({f"extra{next(fresh)}": int}),
    }


def _scan(documents: Any) -> Any:
    async def count() -> int:
        return sum([1 async for _ in documents])

    return count() if hasattr(documents, "__aiter__") else sum(1 for _ in documents)


def _features(engine: str, url: str, size: int) -> Iterator[Result]:
    with HybridSearcher(url, timeout=300) as docs, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        waiting, wait = AsyncHybridSearcher(url, timeout=300), runner.get_loop().run_until_complete
        docs.create(SCHEMA)
        try:
            docs.upsert(_documents(size))
            for case, call in _cases(size).items():
                contenders = {"sync": lambda call=call: call(docs), "async": lambda call=call: wait(call(waiting))}
                first, second = (Contender(name, run, lambda _: None) for name, run in contenders.items())
                seconds = 0 if case == "add a field" else 0.3  # An index takes only so many.
                with suppress(UnsupportedError):
                    timed = race(f"{engine}, {size:,} documents, {case}", first, [second], seconds=seconds)
                    yield replace(timed, ratio=None)
        finally:
            wait(waiting.close())
            docs.drop()
