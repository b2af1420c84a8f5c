"""Each kind of leg as an Elasticsearch query or `knn` section. The same one serves a leg alone and in a retriever."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from hybridsearcher.drivers.elasticsearch.dialect import facts
from hybridsearcher.drivers.lucene.filters import clauses
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.legs import (
    MAX_CANDIDATES,
    candidates_of,
    least_score,
    options_of,
    summed,
)
from hybridsearcher.drivers.lucene.nested import holder_of, scripted
from hybridsearcher.drivers.lucene.searching import search_all
from hybridsearcher.drivers.lucene.sources import key_request
from hybridsearcher.drivers.lucene.text import text_query
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, TextLeg
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import UnsupportedError, shown

# Each gives the `_score` that `knn` would.
_SCRIPTS = {
    "cosine": "Math.max(0.0, (1.0 + cosineSimilarity(params.vector, params.field)) / 2.0)",
    "l2": "double d = l2norm(params.vector, params.field); return 1.0 / (1.0 + d * d);",
    "ip": "double p = dotProduct(params.vector, params.field); return p < 0 ? 1.0 / (1.0 - p) : 1.0 + p;",
}


def leg_section(index: LuceneIndex, leg: EngineLeg) -> Json:
    """{"query": ...} or {"knn": ...}."""
    if isinstance(leg, TextLeg):
        return {"query": text_query(index, leg)}
    if not isinstance(leg, DenseLeg):
        # The `sparse_vector` query scores the same, but is newer and on some indexes prunes dimensions by default.
        shared = options_of(leg)
        terms = [{"value": str(name), "boost": weight, **shared} for name, weight in leg.weights.items()]
        return {"query": summed(index, leg, [{"term": {leg.path: term}} for term in terms])}
    filters = clauses(index, leg.where)
    if not is_exhaustive(index, leg):
        return {"knn": _knn(index, leg, filters)}
    script = {"source": _SCRIPTS[leg.metric], "params": {"field": leg.path, "vector": leg.vector}}
    threshold = {} if (least := least_score(leg)) is None else {"min_score": least}
    return {"query": scripted(index, leg.path, filters, {"script": script, **threshold})}


def is_exhaustive(index: LuceneIndex, leg: DenseLeg) -> bool:
    return leg.exact or not _has_graph(index, leg)


def _has_graph(index: LuceneIndex, leg: DenseLeg) -> bool:
    """A search has had a `knn` section since 8.4, and a field has had a graph by default since 8.11."""
    if () < (version := index.cluster.version) < (8, 4):
        return False
    by_default = not () < version < (8, 11) or index.settings is None
    return bool(index.columns[leg.path].mapping.get("index", by_default))


def needs_missing_scripts(index: LuceneIndex, leg: EngineLeg) -> bool:
    return isinstance(leg, DenseLeg) and is_exhaustive(index, leg) and not facts(index).scripts


def quantisation(index: LuceneIndex, leg: DenseLeg) -> str | None:
    kind: str = index.columns[leg.path].mapping.get("index_options", {}).get("type", "hnsw")
    return None if kind in ("hnsw", "flat") else kind


def _knn(index: LuceneIndex, leg: DenseLeg, filters: list[Json]) -> Json:
    vector: Any = leg.vector
    if index.columns[leg.path].mapping.get("similarity") == "dot_product":
        vector = vector / np.linalg.norm(vector)
    knn = {"field": leg.path, "query_vector": vector, "k": leg.window, "num_candidates": candidates_of(index, leg)}
    return knn | ({"filter": filters} if filters else {}) | options_of(leg)


def exact_without_scripts(index: LuceneIndex, leg: DenseLeg) -> Steps[list[Json]]:
    """Lucene compares every vector when no more pass the filter than it has candidates, so search in such slices."""
    if not _has_graph(index, leg) or quantisation(index, leg) or holder_of(index, leg.path):
        raise UnsupportedError(f"An exact search of {shown(leg.path)} needs Painless, which this cluster does not run.")
    newest = {"size": 1, "sort": [{"_seq_no": "desc"}], "_source": False}
    last = [hit["sort"][0] for hit in (yield from search_all(index, [newest]))[0]]
    wide, filters, keys = replace(leg, candidates=MAX_CANDIDATES), clauses(index, leg.where), key_request(index)
    slices = [
        {"range": {"_seq_no": {"gte": start, "lt": start + MAX_CANDIDATES}}}
        for start in range(0, max(last, default=-1) + 1, MAX_CANDIDATES)
    ]
    bodies = [{"knn": _knn(index, wide, [*filters, part]), "size": leg.window, **keys} for part in slices]
    hits = [hit for part in (yield from search_all(index, bodies)) for hit in part]
    return sorted(hits, key=lambda hit: -hit["_score"])[: leg.window]
