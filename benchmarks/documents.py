"""Replacing chunks and filtering on undeclared keys, on the embedded engine."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Contender, Result, at_most, peak_memory, race
from benchmarks.harness.data import real_documents, synthetic_documents
from hybridsearcher import DenseField, F, Filter, Hits, HybridSearcher, Schema, TextField

MODEL = "Xenova/all-MiniLM-L6-v2"


def run(quick: bool) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        yield _replace(f"{folder}/chunks")
        for size in (11_000,) if quick else (11_000, 114_000):
            yield from _keys(f"{folder}/keys{size}", size)
        if not quick:
            small, large = (peak_memory(_update_all, f"{folder}/keys{size}", size) for size in (11_000, 114_000))
            yield at_most("memory that updating 114,000 takes beyond 11,000", (large - small) / 1e6, 100, "MB")


def _replace(url: str) -> Result:
    texts = [row["text"] for row in itertools.islice(real_documents("vaswani", dim=2), 1_000)]
    edits = itertools.count()

    def chunks() -> list[dict[str, str]]:
        edit = next(edits)
        changed = (f"{text} {edit}" if at % 100 == 0 else text for at, text in enumerate(texts))
        return [{"id": str(at), "text": text, "file": "guide"} for at, text in enumerate(changed)]

    with HybridSearcher(url) as docs:
        docs.create(Schema({"text": TextField(), "v": DenseField(384, source="text", model=MODEL), "file": str}))
        return race(
            "replace 1,000 chunks of which 10 changed",
            Contender("replace", lambda: docs.replace(chunks(), where=F("file") == "guide"), lambda _: docs.count()),
            [
                Contender(
                    "embed and upsert them all", lambda: docs.upsert(chunks(), vectors="embed"), lambda _: docs.count()
                )
            ],
            goal=20,
            rounds=1,
        )


def _keys(url: str, size: int) -> Iterator[Result]:
    with HybridSearcher(url, timeout=300) as docs:
        docs.create(
            Schema({"text": TextField(), "embedding": DenseField(384), "year": int, "tenant": str, "meta": dict})
        )
        docs.upsert(row | {"meta": {"year": row["year"], "tenant": row["tenant"]}} for row in synthetic_documents(size))
        filters = {
            "1% pass": lambda prefix, fresh: (F(f"{prefix}tenant") == "t7") & (F("id") != str(fresh)),
            "half pass": lambda prefix, fresh: F(f"{prefix}year").isin([*range(2000, 2012), fresh]),
        }
        for case, where in filters.items():
            contenders = []
            for name, prefix in (("undeclared", "meta."), ("declared", "")):
                # A filter that comes again is remembered, which would hide its cost.
                fresh = map(partial(where, prefix), itertools.count(10**7))
                search = partial(_search, docs, fresh)
                contenders.append(Contender(name, search, lambda hits: hits.ids))
            yield race(
                f"a new filter on an undeclared key, {case}, {size:,}", contenders[0], contenders[1:], goal=1 / 1.5
            )


def _search(docs: HybridSearcher, filters: Iterator[Filter]) -> Hits:
    return docs.search("w9 w99", where=next(filters))


def _update_all(url: str, size: int) -> None:
    with HybridSearcher(url, timeout=300) as docs:
        docs.update(({"id": str(number), "year": 1999} for number in range(size)), wait=False)
