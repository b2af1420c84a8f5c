"""Copy and audit beside plain SDK loops, their memory at ten times the size, and what a Mirror adds to a search.

Start the servers with HYBRIDSEARCHER_TEST_FULL_SPEED=1, or they, and not the clients, set the pace.
"""

from __future__ import annotations

import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from benchmarks._server_data import Corpus, usual
from benchmarks.harness import Contender, Result, Skip, at_most, peak_memory, race
from benchmarks.harness.data import synthetic_documents, texts, vectors
from hybridsearcher import DenseField, HybridSearcher, Schema, TextField
from hybridsearcher.migration import Migration, Mirror
from tests.servers.server import Server

SERVERS = ("HYBRIDSEARCHER_TEST_ELASTICSEARCH", "HYBRIDSEARCHER_TEST_OPENSEARCH2")
DIM, BATCH = 384, 1_000
MEMORY_DIM = 32  # A short vector leaves least to hide any growth with the number of documents.


def schema(dim: int = DIM) -> Schema:
    return Schema({"text": TextField(), "embedding": DenseField(dim), "year": int, "tenant": str})


def run(quick: bool) -> Iterator[Result]:
    yield mirror_overhead(2_000 if quick else 20_000)
    urls = [os.environ.get(name) for name in SERVERS]
    if not all(urls):
        raise Skip(f"set {' and '.join(SERVERS)}; `python -m tests.servers elasticsearch opensearch2` starts both")
    servers = [Server.from_url(url) for url in urls]
    size = 3_000 if quick else 20_000
    uniform = Corpus(
        f"{size:,} documents with random vectors", schema(), lambda: synthetic_documents(size, dim=DIM), []
    )
    for corpus in usual(size), uniform:
        yield from copying(*servers, corpus, warm_up=0 if quick else 45)
    yield from memory(*servers, (5_000, 50_000) if quick else (20_000, 200_000))


def _index(stack: ExitStack, server: Server) -> tuple[str, HybridSearcher]:
    name = f"bench_{uuid.uuid4().hex[:12]}"
    docs = stack.enter_context(HybridSearcher(server.url(name), timeout=300))
    stack.callback(docs.drop, missing_ok=True)
    return name, docs


def copying(source: Server, target: Server, corpus: Corpus, warm_up: float) -> Iterator[Result]:
    """Both contenders fill an index of the same mapping, made before the clock starts, and end with a refresh."""
    import elasticsearch.helpers
    import opensearchpy.helpers

    with ExitStack() as stack:
        (old_name, old), (new_name, new) = _index(stack, source), _index(stack, target)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        reader = stack.enter_context(elasticsearch.Elasticsearch(source.http, request_timeout=300))
        writer = stack.enter_context(opensearchpy.OpenSearch(target.http, timeout=300))
        old.create(corpus.schema)
        size = old.upsert(corpus.documents()).written

        def empty_target() -> None:
            new.drop(missing_ok=True)
            new.create(corpus.schema)

        def scan() -> Iterator[dict[str, Any]]:
            return elasticsearch.helpers.scan(reader, index=old_name, size=BATCH)

        def scan_and_bulk() -> int:
            actions = ({"_index": new_name, "_id": hit["_id"], "_source": hit["_source"]} for hit in scan())
            written, _ = opensearchpy.helpers.bulk(writer, actions, chunk_size=BATCH)
            writer.indices.refresh(index=new_name)
            return int(written)

        def copy() -> int:
            return Migration(old, new).copy(f"{folder}/{uuid.uuid4().hex}.json").written

        # A JVM that is still compiling takes the core that a serial loop leaves idle, and that a copy would use.
        warm = time.perf_counter() + warm_up
        while time.perf_counter() < warm:
            for fill in copy, copy, scan_and_bulk:
                empty_target()
                fill()

        yield race(
            f"copy {corpus.label}, Elasticsearch to OpenSearch",
            Contender("hybridsearcher", copy, before=empty_target, memory=_unmeasured),
            [Contender("SDK scan and bulk", scan_and_bulk, before=empty_target, memory=_unmeasured)],
            goal=2,
            rounds=5,
        )

        def scan_and_mget() -> bool:
            hits, equal = scan(), True
            while batch := {hit["_id"]: hit["_source"] for _, hit in zip(range(BATCH), hits, strict=False)}:
                found = writer.mget(index=new_name, body={"ids": list(batch)})["docs"]
                equal &= all(batch[doc["_id"]] == doc["_source"] for doc in found)
            return equal and writer.count(index=new_name)["count"] == size

        yield race(
            f"audit {corpus.label}, Elasticsearch against OpenSearch",
            Contender("hybridsearcher", lambda: Migration(old, new).audit().ok, memory=_unmeasured),
            [Contender("SDK scan and mget", scan_and_mget, memory=_unmeasured)],
        )


def _unmeasured() -> None:
    """`memory` measures it, in a process of its own."""


def migrate(step: str, source: str, target: str) -> None:
    with HybridSearcher(source, timeout=300) as old, HybridSearcher(target, timeout=300) as new:
        # With a transform, the copy too has to remember every id.
        if not getattr(Migration(old, new, transform=dict), step)().ok:
            raise RuntimeError(f"The {step} did not pass.")


def memory(source: Server, target: Server, sizes: tuple[int, int]) -> Iterator[Result]:
    peaks: dict[str, list[float]] = {"copy": [], "audit": []}
    for size in sizes:
        with ExitStack() as stack:
            (old_name, old), (new_name, _) = _index(stack, source), _index(stack, target)
            old.create(schema(MEMORY_DIM))
            old.upsert(synthetic_documents(size, dim=MEMORY_DIM))
            for step, measured in peaks.items():
                measured.append(peak_memory(migrate, step, source.url(old_name), target.url(new_name)) / 2**20)
    for step, (small, large) in peaks.items():
        yield at_most(
            f"{step} memory, {sizes[1]:,} documents ({small:.0f} MiB at {sizes[0]:,})", large, 1.2 * small, "MiB"
        )


def mirror_overhead(size: int) -> Result:
    """The worst case: a fast primary, and a secondary that computes in the same process. Shadows are timed too."""
    queries = list(zip(texts(500, 5, seed=7), vectors(500, DIM, seed=7), strict=True))
    with HybridSearcher("memory://") as old, HybridSearcher("memory://") as new, Mirror(old, new) as mirror:
        mirror.create(schema())
        mirror.upsert(synthetic_documents(size, dim=DIM))
        mirror.flush()

        def seconds(docs: Any) -> float:
            start = time.process_time()
            for text, vector in queries:
                docs.search(text, vector=vector)
            mirror.flush()
            return time.process_time() - start

        seconds(old), seconds(new)
        ratios = []
        for turn in range(20):
            taken = {docs: seconds(docs) for docs in ((old, mirror) if turn % 2 else (mirror, old))}
            ratios.append(taken[mirror] / taken[old])
    case = f"processor time of a search through Mirror, {size:,} documents"
    return at_most(case, 100 * float(np.median(ratios)), 105, "% of the primary's")
