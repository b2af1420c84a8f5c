"""The embedded engine's filters, phrases and facets, beside zvec and LanceDB at a recall of 0.99, on clustered vectors.

A million products take the peers many minutes to index, so that size runs only if HYBRIDSEARCHER_BENCH_MILLION is set.
If HYBRIDSEARCHER_BENCH_KEEP names a folder, the indexes stay there, and a later run searches them without loading.
"""

from __future__ import annotations

import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._embedded_peers import DEPTH
from benchmarks._shop_peers import Lance, Ours, Peer, Search, Zvec
from benchmarks.embedded import LEAST_RECALL
from benchmarks.harness import Contender, Result, overlap, race
from benchmarks.harness.data import texts

_CLUSTERS = 300
_QUERIES = 300
_QUERY_SEED = 2**31


def run(quick: bool) -> Iterator[Result]:
    for size in (11_000,) if quick else (11_000, 114_000):
        yield from beside_peers(size, 384, [Zvec(graph=False), Zvec(graph=True), Lance(graph=False), Lance(graph=True)])
    if os.environ.get("HYBRIDSEARCHER_BENCH_MILLION"):
        yield from beside_peers(1_000_000, 128, [Zvec(graph=True), Lance(graph=True)])


def clustered(count: int, dim: int, seed: int) -> Any:
    """Unit vectors around topics of unequal size, with a cosine of about 0.5 within one, as a text model gives."""
    fixed, random = np.random.default_rng(0), np.random.default_rng(seed)
    centres, shares = fixed.standard_normal((_CLUSTERS, dim), np.float32), fixed.lognormal(size=_CLUSTERS)
    topics = random.choice(_CLUSTERS, count, p=shares / shares.sum())
    matrix = centres[topics] + random.standard_normal((count, dim), np.float32)
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


def products(count: int, dim: int) -> Iterator[dict[str, Any]]:
    for start in range(0, count, 1_000):
        random = np.random.default_rng(start + 1)
        prices, tenants = random.uniform(1, 101, 1_000).round(2).tolist(), random.integers(50, size=1_000).tolist()
        brands = (random.zipf(1.3, 1_000) % 200).tolist()
        rows = zip(texts(1_000, 40, start + 1), clustered(1_000, dim, start + 1), prices, tenants, brands, strict=True)
        for number, (text, vector, price, tenant, brand) in enumerate(rows, start):
            labels = {"price": price, "tenant": f"t{tenant}", "brand": f"b{brand}"}
            yield {"id": str(number), "text": text, "embedding": vector, **labels}


def cases(dim: int) -> dict[str, Callable[[], Iterator[Search]]]:
    """Each gives the same endless searches whenever it is called. No filter comes twice, so no cache answers it."""
    vectors = clustered(_QUERIES, dim, _QUERY_SEED)
    words = texts(_QUERIES, 4, _QUERY_SEED)
    phrases = [" ".join(text.split()[7:10]) for text in texts(1_000, 40, 1)[:_QUERIES]]
    # Words that a few percent of the products have, since a peer must list every match to count it.
    rarer = [f"w{one} w{other}" for one, other in np.random.default_rng(0).integers(100, 3_000, (_QUERIES, 2))]

    def searches(queries: Sequence[str], options: Callable[[int], dict[str, Any]]) -> Callable[[], Iterator[Search]]:
        return lambda: (Search(queries[n % _QUERIES], vectors[n % _QUERIES], **options(n)) for n in itertools.count())

    return {
        "no filter": searches(words, lambda n: {}),
        "a new filter that passes 1%": searches(words, lambda n: {"below": 51 + n / 1e4, "tenant": f"t{n % 50}"}),
        "a new filter that passes 10%": searches(words, lambda n: {"below": 11 + n / 1e4}),
        "a new filter that passes 70%": searches(words, lambda n: {"below": 71 + n / 1e4}),
        "a phrase": searches(phrases, lambda n: {"phrase": True}),
        "a facet": searches(rarer, lambda n: {}),
    }


def beside_peers(size: int, dim: int, peers: Sequence[Any]) -> Iterator[Result]:
    ours, loads, label = Ours(), [], f"{size:,} x {dim}"
    with ExitStack() as stack:
        root = os.environ.get("HYBRIDSEARCHER_BENCH_KEEP") or stack.enter_context(tempfile.TemporaryDirectory())
        for engine in (ours, *peers):
            if not (folder := Path(root, f"{size}x{dim}", engine.name.replace(" ", "-"))).exists():
                loads.append(f"{engine.name} {_seconds_to_load(engine, folder, size, dim):.1f} s")
            engine.open(folder)
            stack.enter_context(closing(engine))
        if loads:
            yield Result(f"{label}, one load each, with making the data", None, None, "", note=", ".join(loads))
        for case, searches in cases(dim).items():
            samples = itertools.islice(searches(), 10**3, 10**3 + 30)
            truths = [(search, set(ours.nearest(search, exact=True))) for search in samples]
            recalls = {ours: _recall(ours, truths), **{peer: _tuned_recall(peer, truths) for peer in peers}}
            first, *accurate = [
                _contender(engine, searches(), facet=case == "a facet")
                for engine in (ours, *peers)
                if engine is ours or recalls[engine] >= LEAST_RECALL
            ]
            note = f"dense recall@{DEPTH}: " + ", ".join(f"{peer.name} {found:.3f}" for peer, found in recalls.items())
            yield race(f"{label}, {case}", first, accurate, goal=2, agree=overlap(0.5), rounds=30, note=note)


def _seconds_to_load(engine: Any, folder: Path, size: int, dim: int) -> float:
    folder.parent.mkdir(parents=True, exist_ok=True)
    start = time.perf_counter()
    engine.load(folder, products(size, dim), dim)
    engine.close()
    return time.perf_counter() - start


def _recall(engine: Any, truths: Sequence[tuple[Search, set[str]]]) -> float:
    return float(np.mean([len(truth & set(engine.nearest(search))) / len(truth) for search, truth in truths]))


def _tuned_recall(peer: Peer, truths: Sequence[tuple[Search, set[str]]]) -> float:
    """Leaves the peer at the least effort that is accurate enough."""
    for _ in peer.efforts():
        if (recall := _recall(peer, truths)) >= LEAST_RECALL:
            break
    return recall


def _contender(engine: Any, searches: Iterator[Search], *, facet: bool) -> Contender:
    call = engine.brands if facet else engine.search
    return Contender(engine.name, lambda: call(next(searches)), memory=lambda: None)
