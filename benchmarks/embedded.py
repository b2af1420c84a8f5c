"""The embedded engine: load and search beside zvec, LanceDB and Milvus Lite."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._embedded_peers import DEPTH, Documents, Lance, MilvusLite, Ours, Zvec
from benchmarks.harness import Contender, Result, at_most, in_rotation, overlap, peak_memory, race
from benchmarks.harness.data import real_documents, real_queries, synthetic_documents, texts, vectors
from hybridsearcher import (
    DenseField,
    HybridSearcher,
    Query,
    Schema,
    TextField,
)

LEAST_RECALL = 0.99
FAST_LOADERS = ("zvec exact", "LanceDB exact")
Queries = list[tuple[str, Any]]


def run(quick: bool) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        yield from vaswani(root, quick)
        shapes = {"768 dimensions": (768, 60), "1,536 dimensions": (1_536, 60), "20 KB documents": (384, 4_000)}
        for shape, (dim, words) in shapes.items():
            size = (2_000 if quick else 20_000) // (4 if words > 1_000 else 1)
            documents = [
                {name: row[name] for name in ("id", "text", "embedding")}
                for row in synthetic_documents(size, dim=dim, words=words)
            ]
            queries = list(zip(texts(200, 6), vectors(200, dim), strict=True))
            yield from beside_peers(f"{size:,} documents, {shape}", root, documents, queries, [Zvec(), Lance()])
        if not quick:
            peak = peak_memory(load_a_stream, str(root / "stream"))
            yield at_most("memory to load and search 100,000 x 384", peak / 1e6, 1_000, "MB")


def vaswani(root: Path, quick: bool) -> Iterator[Result]:
    words = list(real_queries("vaswani").values())
    queries = list(zip(itertools.cycle(words), vectors(1_000, 384), strict=False))
    costs = []
    for copies in (1,) if quick else (1, 10):
        documents = list(real_documents("vaswani", copies=copies))
        size = f"{len(documents):,} documents"
        peers = [Zvec(), Lance()] if quick else [Zvec(), Zvec(quantised=True), Lance(), Lance(graph=True), MilvusLite()]
        yield from beside_peers(size, root, documents, queries, peers)
        alone, after_write, many = by_itself(size, root / f"alone-{copies}", documents, queries)
        yield from (alone, after_write, many)
        costs.append((alone.timings[0].p50, after_write.timings[0].p50))
    if not quick:
        search_growth, write_growth = np.divide(costs[1], costs[0]).tolist()
        yield at_most("growth of a write then a search, at ten times the size", write_growth, search_growth, "times")


def beside_peers(size: str, root: Path, documents: Documents, queries: Queries, peers: list[Any]) -> Iterator[Result]:
    """A load ends with the first search, so that no engine gains by putting work off."""
    engines = [Ours(), *peers]
    with ExitStack() as stack:
        opened = {engine: stack.enter_context(ExitStack()) for engine in engines}

        def loader(engine: Any) -> Contender:
            folders = []

            def clear() -> None:
                opened[engine].close()
                folders.append(Path(tempfile.mkdtemp(dir=root)))
                opened[engine].callback(shutil.rmtree, folders[-1])

            def load() -> None:
                engine.load(folders[-1] / "index", documents)
                opened[engine].callback(engine.close)
                engine.search(*queries[0])

            return Contender(engine.name, load, before=clear, memory=lambda: None)

        # Peers that load several times slower than another do so once, untimed, to be searched.
        timed = [engine for engine in engines if engine is engines[0] or engine.name in FAST_LOADERS]
        yield race(f"load, {size}", loader(engines[0]), list(map(loader, timed[1:])), goal=1, rounds=2)
        for contender in (loader(engine) for engine in engines if engine not in timed):
            contender.before()
            contender.run()

        recalls = {peer: recall(peer, engines[0], queries) for peer in engines}
        ours, *accurate = [
            Contender(engine.name, in_rotation(lambda query, engine=engine: engine.search(*query), queries))
            for engine in engines
            if engine is engines[0] or recalls[engine] >= LEAST_RECALL
        ]
        note = f"dense recall@{DEPTH}: " + ", ".join(f"{peer.name} {found:.3f}" for peer, found in recalls.items())
        # Engines break ties in their own ways, and ten copies of each text make many.
        yield race(f"search, {size}", ours, accurate, goal=2, agree=overlap(0.5), seconds=3, rounds=30, note=note)


def recall(peer: Any, ours: Ours, queries: Queries) -> float:
    shared = [len(set(peer.nearest(vector)) & set(ours.nearest(vector, exact=True))) for _, vector in queries[:20]]
    return float(np.mean(shared)) / DEPTH


def by_itself(size: str, folder: Path, documents: Documents, queries: Queries) -> tuple[Result, Result, Result]:
    ours = Ours()
    ours.load(folder, documents)
    with ours.searcher as searcher:
        batch = [Query(text, vector=vector) for text, vector in queries[:100]]
        many = race(
            f"search_many of 100, {size}",
            Contender("hybridsearcher", lambda: searcher.search_many(batch)),
            [Contender("a loop of search", lambda: [searcher.search(query) for query in batch])],
            goal=2,
            rounds=10,
        )
        search = in_rotation(lambda query: ours.search(*query), queries)
        write = in_rotation(lambda document: searcher.upsert([document]), documents)
        alone = race(f"search alone, {size}", Contender("hybridsearcher", search))
        after_write = race(f"a write then a search, {size}", Contender("hybridsearcher", lambda: (write(), search())))
    return alone, after_write, many


def load_a_stream(folder: str) -> None:
    with HybridSearcher(folder) as docs:
        docs.create(Schema({"text": TextField(), "embedding": DenseField(384), "year": int, "tenant": str}))
        docs.upsert(synthetic_documents(100_000))
        docs.search("w1 w200", vector=vectors(1, 384)[0])
