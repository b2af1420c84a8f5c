"""Text options, updates, undeclared keys and results pages on the Lucene servers, beside hand-written SDK code.

The servers are chosen and started as in `servers`, whose `load` case times loading. The SDK searches the text field
itself, under the engine's analyser, and we search its terms. HYBRIDSEARCHER_BENCH_LARGE=1 adds 114,000 documents.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from benchmarks._server_data import Corpus, Index, Question, empty_index, filled_index, synthetic
from benchmarks._server_peers import LIMIT, NO_VECTORS, WINDOW, Json, Sdk, dict_loop
from benchmarks.harness import Contender, Result, in_rotation, overlap, race
from benchmarks.harness.data import real_documents, real_queries
from benchmarks.servers import LARGE, SERVERS, chosen_servers, started
from hybridsearcher import DenseField, F, Facet, Schema, Text, TextField

FIELDS = {"embedding": DenseField(384), "brand": str, "tags": list[str], "price": float, "meta": dict}
EDGES = [10, 50, 100]
_RANGES = [{"to": 10}, {"from": 10, "to": 50}, {"from": 50, "to": 100}, {"from": 100}]
_AGGS = {
    "brand": {"terms": {"field": "brand"}},
    "tags": {"terms": {"field": "tags"}},
    "price": {"range": {"field": "price", "ranges": _RANGES}},
}


def run(quick: bool) -> Iterator[Result]:
    for name in chosen_servers(quick):
        with ExitStack() as stack:
            server = started(stack, name)
            for size in (2_000,) if quick else (11_000, 114_000) if os.environ.get(LARGE) else (11_000,):
                with filled_index(server, _catalogue(size)) as index, Sdk(index) as sdk:
                    for result in _cases(index, sdk, size):
                        yield replace(result, case=f"{SERVERS[name]}, {size:,} documents, {result.case}")


def _cases(index: Index, sdk: Sdk, size: int) -> Iterator[Result]:
    yield from _pages(index, sdk)
    yield from _keys(index)
    if size < 100_000:
        yield from _texts(index, sdk)
        yield _growth(index)
        yield _update(index, sdk, min(size, 10_000))


def _catalogue(size: int) -> Corpus:
    """Vaswani's texts and queries, with synthetic vectors and a shop's fields."""
    vectors, texts = synthetic(size), [row["text"] for row in real_documents("vaswani", dim=1)]

    def documents() -> Iterator[Json]:
        random = Random(0)
        for row, text in zip(vectors.documents(), itertools.cycle(texts)):
            brand, price = f"b{int(random.paretovariate(0.5)) % 200}", round(random.lognormvariate(3.5, 1), 2)
            tags = [f"t{random.randrange(30)}" for _ in range(random.randrange(4))]
            shop = {"brand": brand, "tags": tags, "price": price, "meta": {"brand": brand, "price": price}}
            yield {"id": row["id"], "content": text, "embedding": row["embedding"], **shop}

    asked = zip(vectors.questions, real_queries("vaswani").values(), strict=False)
    questions = [replace(question, text=text.lower()) for question, text in asked]
    return Corpus("a catalogue", Schema({"content": TextField(prefixes=True), **FIELDS}), documents, questions)


def _race(case: str, index: Index, goal: float, calls: dict[str, Callable[[Question], Any]], **options: Any) -> Result:
    questions = index.corpus.questions
    for call in calls.values():  # The JVM compiles a path only after many calls.
        for question in questions:
            call(question)
    ours, *peers = (Contender(name, in_rotation(call, questions), memory=lambda: None) for name, call in calls.items())
    return race(case, ours, peers, goal=goal, seconds=2, rounds=10, **options)


def _pages(index: Index, sdk: Sdk) -> Iterator[Result]:
    facets = ["brand", "tags", Facet("price", ranges=EDGES)]
    highlight = {"fields": {"content": {"fragment_size": 200, "number_of_fragments": 3}}}

    def ours(question: Question, *, hybrid: bool) -> list[int]:
        vector = question.vector if hybrid else None
        hits = index.docs.search(question.text, vector=vector, total=True, facets=facets, highlight=["content"])
        return [hits.total or 0, *hits.facets["price"].values()]

    def counts(reply: Json) -> list[int]:
        ranges = reply["aggregations"]["price"]["buckets"]
        return [reply["hits"]["total"]["value"], *(bucket["doc_count"] for bucket in ranges)]

    def text_page(question: Question) -> list[int]:
        body = {"query": {"match": {"content": question.text}}, "_source": NO_VECTORS, "highlight": highlight}
        return counts(sdk.client.search(index=sdk.name, body=body | {"track_total_hits": True, "aggs": _AGGS}))

    def hybrid_page(question: Question) -> list[int]:
        """The legs' ids; then the counts over all the matches, with the page's documents and their highlights."""
        legs = sdk.legs(question)
        replies = sdk.client.msearch(index=sdk.name, body=sdk.lines(legs, WINDOW, source=False))["responses"]
        found = [[hit["_id"] for hit in reply["hits"]["hits"]] for reply in replies]
        body = {
            "query": {"bool": {"should": [legs[0]["query"], {"ids": {"values": found[1]}}]}},
            "post_filter": {"ids": {"values": dict_loop(found)[:LIMIT]}},
            "_source": NO_VECTORS,
            "highlight": highlight,
            "aggs": _AGGS,
            "track_total_hits": False,
        }
        ranges = sdk.client.search(index=sdk.name, body=body)["aggregations"]["price"]["buckets"]
        return [sum(bucket["doc_count"] for bucket in ranges), *(bucket["doc_count"] for bucket in ranges)]

    def close(one: list[int], other: list[int]) -> bool:  # Two graph searches may differ in a few documents.
        return all(abs(a - b) <= 10 for a, b in zip(one, other, strict=True))

    # The questions come round again, and a cached count would hide its cost.
    index.server.call("PUT", f"/{index.name}/_settings", {"index.requests.cache.enable": False})
    for kind, peer in (("hybrid", hybrid_page), ("text", text_page)):
        calls = {"hybridsearcher": partial(ours, hybrid=kind == "hybrid"), "SDK": peer}
        yield _race(f"a {kind} page with a total, three facets and highlights", index, 1, calls, agree=close)


def _keys(index: Index) -> Iterator[Result]:
    def search(prefix: str, ranged: bool, numbers: Iterator[int], question: Question) -> list[Any]:
        # A filter that comes again is cached, which would hide its cost.
        number = next(numbers)
        where = F(f"{prefix}price") < 33 + number / 1e6 if ranged else F(f"{prefix}brand").isin(["b7", f"x{number}"])
        return index.docs.search(question.text, vector=question.vector, where=where).ids

    for ranged, case in ((False, "equality"), (True, "a range that half pass")):
        names = {"undeclared": "meta.", "declared": ""}
        calls = {name: partial(search, prefix, ranged, itertools.count()) for name, prefix in names.items()}
        yield _race(f"a filter on an undeclared key, {case}", index, 1 / 1.5, calls, agree=overlap(0.8))


def _texts(index: Index, sdk: Sdk) -> Iterator[Result]:
    def words(question: Question) -> str:
        return " ".join(sorted(question.text.split(), key=len)[-2:])

    cases: dict[str, tuple[Callable[[Question], str], Json, str, Json]] = {
        "a phrase": (lambda question: " ".join(question.text.split()[:2]), {"match": "phrase"}, "match_phrase", {}),
        "a prefix": (lambda question: words(question)[:-2], {"prefix": True}, "match_bool_prefix", {}),
        "typos": (lambda question: words(question)[:-1] + "x", {"typos": True}, "match", {"fuzziness": "AUTO:4,8"}),
    }
    for case, (text, options, kind, extras) in cases.items():

        def ours(question: Question, text: Any = text, options: Json = options) -> int:
            return len(index.docs.search(legs=[Text(text(question), **options)]))

        def theirs(question: Question, text: Any = text, kind: str = kind, extras: Json = extras) -> int:
            body = {"query": {kind: {"content": {"query": text(question), **extras}}}, "_source": NO_VECTORS}
            return len(sdk.client.search(index=sdk.name, body=body | {"track_total_hits": False})["hits"]["hits"])

        yield _race(case, index, 1 / 1.5, {"hybridsearcher": ours, "SDK": theirs})


def _growth(index: Index) -> Result:
    """The size of the text alone, in one segment, with its terms and under the engine's analyser only."""
    texts = [{"id": row["id"], "content": row["content"]} for row in index.corpus.documents()]
    theirs = TextField(engine_options={index.server.scheme: {"analyzer": "standard"}})
    fields = {"engine": theirs, "plain": TextField(), "English": TextField("en"), "prefixes": TextField(prefixes=True)}
    sizes = {}
    for name, field in fields.items():
        with empty_index(index.server, replace(index.corpus, schema=Schema({"content": field}))) as small:
            small.docs.upsert(texts)
            small.merge()
            segments = small.server.call("GET", f"/_cat/segments/{small.name}?format=json&bytes=b")
            sizes[name] = max(int(segment["size"]) for segment in segments)
    note = ", ".join(f"{name} {size / sizes['engine']:.2f}x" for name, size in sizes.items() if name != "engine")
    return Result("size of the text with its terms", None, None, "", note=f"{note} of {sizes['engine'] / 1e6:.1f} MB")


def _update(index: Index, sdk: Sdk, count: int) -> Result:
    prices = itertools.count(1.0)

    def ours() -> int:
        price = next(prices)
        return index.docs.update({"id": str(number), "price": price} for number in range(count)).written

    def theirs() -> int:
        shared = {"_op_type": "update", "_index": sdk.name, "doc": {"price": next(prices)}}
        written, _ = sdk.helpers.bulk(sdk.client, (shared | {"_id": str(number)} for number in range(count)))
        sdk.client.indices.refresh(index=sdk.name)
        return int(written)

    first, second = (Contender(n, call, memory=lambda: None) for n, call in (("hybridsearcher", ours), ("SDK", theirs)))
    return race(f"update {count:,} prices", first, [second], goal=1, seconds=0, rounds=1)
