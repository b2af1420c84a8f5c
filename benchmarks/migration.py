"""Copy and audit beside plain SDK loops, their memory at ten times the size, and what a Mirror adds to a search.

Start the servers with HYBRIDSEARCHER_TEST_FULL_SPEED=1, or they, and not the clients, set the pace.
"""

from __future__ import annotations

import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks._copy_peers import SERVERS, SdkIndex, new_index, upsert_to_milvus
from benchmarks._server_data import Corpus, usual
from benchmarks.harness import Contender, Result, Skip, at_most, peak_memory, race
from benchmarks.harness.data import synthetic_documents, texts, vectors
from hybridsearcher import DenseField, HybridSearcher, Schema, TextField
from hybridsearcher.migration import Migration, Mirror
from tests.servers.server import Server

DIM = 384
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
    warm_up = 0 if quick else 45
    for corpus in usual(size), uniform:
        yield from copying(*servers, corpus, warm_up)
    yield from copying(*reversed(servers), usual(size), warm_up)
    yield to_milvus_lite(servers[0], uniform)
    yield from memory(*servers, (5_000, 50_000) if quick else (20_000, 200_000))


def _copy(old: HybridSearcher, new: HybridSearcher, folder: str) -> int:
    return Migration(old, new).copy(f"{folder}/{uuid.uuid4().hex}.json").written


def _empty(docs: HybridSearcher, schema: Schema) -> None:
    docs.drop(missing_ok=True)
    docs.create(schema)


def copying(source: Server, target: Server, corpus: Corpus, warm_up: float) -> Iterator[Result]:
    """Both contenders fill an index of the same mapping, made before the clock starts, and end with a refresh."""
    with ExitStack() as stack:
        (old_name, old), (new_name, new) = new_index(stack, source), new_index(stack, target)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        reader, writer, quick_reader, quick_writer = (
            stack.enter_context(SdkIndex(server, name, with_orjson=with_orjson))
            for with_orjson in (False, True)
            for server, name in ((source, old_name), (target, new_name))
        )
        old.create(corpus.schema)
        old.upsert(corpus.documents())
        filling = partial(Contender, before=partial(_empty, new, corpus.schema), memory=_unmeasured)
        ours = filling("hybridsearcher", partial(_copy, old, new, folder))
        plain = filling("SDK scan and bulk", lambda: writer.bulk(reader.scan()))
        tuned = filling("SDK scan and bulk, with orjson", lambda: quick_writer.bulk(quick_reader.scan()))

        # A JVM that is still compiling takes the core that a serial loop leaves idle, and that a copy would use.
        warm = time.perf_counter() + warm_up
        while time.perf_counter() < warm:
            for contender in ours, ours, plain:
                contender.before()
                contender.run()

        case = f"{corpus.label}, {source.scheme} to {target.scheme}"
        yield race(f"copy {case}", ours, [plain], goal=2, rounds=7)
        yield race(f"copy {case}, SDK with orjson", ours, [tuned], rounds=5)
        yield race(
            f"audit {case}",
            Contender("hybridsearcher", lambda: Migration(old, new).audit().ok, memory=_unmeasured),
            [Contender("SDK scan and mget", lambda: writer.holds_exactly(reader.scan()), memory=_unmeasured)],
        )


def to_milvus_lite(source: Server, corpus: Corpus) -> Result:
    from pymilvus import MilvusClient

    from benchmarks.milvus import plain_collection

    with ExitStack() as stack:
        old_name, old = new_index(stack, source)
        old.create(corpus.schema)
        old.upsert(corpus.documents())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        new = stack.enter_context(HybridSearcher(f"milvus+lite://{folder}/lite.db/docs", timeout=300))
        new.create(corpus.schema)
        reader = stack.enter_context(SdkIndex(source, old_name))
        client = stack.enter_context(closing(MilvusClient(f"{folder}/lite.db")))

        def scan_and_upsert() -> int:
            return upsert_to_milvus(client, "plain", reader.scan(), list(corpus.schema.leaves))

        filling = partial(Contender, memory=_unmeasured)
        return race(
            f"copy {corpus.label}, {source.scheme} to Milvus Lite",
            filling("hybridsearcher", partial(_copy, old, new, folder), before=partial(_empty, new, corpus.schema)),
            [filling("SDK scan and upsert", scan_and_upsert, before=partial(plain_collection, client))],
            goal=2,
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
            (old_name, old), (new_name, _) = new_index(stack, source), new_index(stack, target)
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

        def seconds(docs: Any) -> NDArray[np.float64]:
            start = time.perf_counter(), time.process_time()
            for text, vector in queries:
                docs.search(text, vector=vector)
            mirror.flush()
            return np.subtract((time.perf_counter(), time.process_time()), start)

        seconds(old), seconds(new)
        ratios = []
        for turn in range(60):
            taken = {docs: seconds(docs) for docs in ((old, mirror) if turn % 2 else (mirror, old))}
            ratios.append(taken[mirror] / taken[old])
    elapsed, processor = 100 * np.median(ratios, axis=0)
    result = at_most(f"a search through Mirror, {size:,} documents", float(elapsed), 105, "% of the primary's time")
    return replace(result, note=f"{result.note}; {processor:.1f} % of its processor time")
