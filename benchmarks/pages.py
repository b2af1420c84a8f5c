"""A whole results page on the embedded engine, beside a plain search of the same queries."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import Any

from benchmarks.harness import Contender, Result, in_rotation, race
from benchmarks.harness.data import real_documents, real_queries, vectors
from hybridsearcher import DenseField, F, Facet, HybridSearcher, Order, Query, Schema, TextField

SCHEMA = Schema(
    {"text": TextField("en"), "embedding": DenseField(384), "brand": str, "tags": list[str], "price": float}
)
FACETS = ["brand", "tags", Facet("price", ranges=[10, 50, 100])]
PAGE: dict[str, Any] = {"total": True, "facets": FACETS, "highlight": ["text"]}
MOST_TIMES_A_SEARCH = 3
CASES: dict[str, tuple[dict[str, Any], float | None]] = {
    "a total, three facets and highlights": (PAGE, MOST_TIMES_A_SEARCH),
    "the same, filtered": ({**PAGE, "where": F("price") < 60}, MOST_TIMES_A_SEARCH),
    "the same, sorted": ({**PAGE, "sort": ["price"]}, MOST_TIMES_A_SEARCH),
    "the same, by text alone": ({**PAGE, "vector": None}, MOST_TIMES_A_SEARCH),
    "groups": ({"group_by": "brand"}, None),
    "diversity": ({"diversity": 0.3}, None),
    "an Order leg": ({"legs": [Order("-price", 0.5)]}, None),
    "a page at offset 500": ({"offset": 500}, None),
}


def run(quick: bool) -> Iterator[Result]:
    words = list(real_queries("vaswani").values())
    queries = [Query(text, vector=vector) for text, vector in zip(words, vectors(len(words), 384), strict=True)]
    for copies in (1,) if quick else (1, 10):
        with tempfile.TemporaryDirectory() as folder, HybridSearcher(folder, timeout=300) as docs:
            docs.create(SCHEMA)
            size = docs.upsert(_documents(copies)).written
            for case, (options, ceiling) in CASES.items():
                shared = {name: value for name, value in options.items() if name in ("where", "vector")}
                page = _searching("the page", docs, [replace(query, **options) for query in queries])
                plain = _searching("a plain search", docs, [replace(query, **shared) for query in queries])
                yield race(f"{size:,} documents, {case}", page, [plain], goal=ceiling and 1 / ceiling)


def _documents(copies: int) -> Iterator[dict[str, Any]]:
    random = Random(0)
    for document in real_documents("vaswani", copies=copies):
        tags = [f"t{random.randrange(30)}" for _ in range(random.randrange(4))]
        price = round(random.lognormvariate(3.5, 1), 2)
        yield {**document, "brand": f"b{int(random.paretovariate(0.5)) % 200}", "tags": tags, "price": price}


def _searching(name: str, docs: HybridSearcher, queries: list[Query]) -> Contender:
    return Contender(name, in_rotation(docs.search, queries), len)
