"""The two engines' ways of writing a vector search and a fusion, each in the other's words."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.legs import MAX_CANDIDATES
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.fusion import RRF, Fusion, ScoreFusion
from hybridsearcher.schema import Id

_HOLDERS = {
    "bool": ("must", "should", "filter", "must_not"),
    "dis_max": ("queries",),
    "hybrid": ("queries",),
    "boosting": ("positive", "negative"),
    "constant_score": ("filter",),
    **dict.fromkeys(("nested", "function_score", "script_score", "has_child", "has_parent"), ("query",)),
}
"""The queries that hold others, and where."""
_LEAST_CANDIDATES = 100
_NOT_AFTER_FUSION = ("sort", "search_after", "collapse", "rescore", "post_filter", "min_score")
_NORMS = {"minmax": "min_max", "l2_norm": "l2", "none": "none"}


@dataclass
class Fused:
    """A fusion that the engine lacks. `bodies` has one for each weight, and then one for the total and aggregations."""

    bodies: list[Json]
    fusion: Fusion
    weights: list[float]
    page: slice

    def ranked(self, scores: list[dict[Id, float]]) -> list[Any]:
        """RRF takes each leg in the engine's own order of ties."""
        return [list(leg) for leg in scores] if isinstance(self.fusion, RRF) else list(scores)

    def page_of(self, fused: list[tuple[Id, float]]) -> list[tuple[Id, float]]:
        return fused[self.page]


def is_hybrid(body: Json) -> bool:
    return isinstance(body.get("query"), Mapping) and "hybrid" in body["query"]


def for_engine(body: Json, engine: str, *, fuses: bool) -> Json | Fused:
    """`fuses` says whether the cluster has its engine's own fusion."""
    to_opensearch = engine == "opensearch"
    size = int(body.get("size", 10))

    def rewritten(query: Any) -> Any:
        return _rewritten(query, lambda knn: _opensearch_knn(knn, size) if to_opensearch else _elasticsearch_knn(knn))

    if "query" in body:
        body = body | {"query": rewritten(body["query"])}
    if is_hybrid(body):
        return body if to_opensearch and fuses else _from_hybrid(body)
    if not to_opensearch and (pipeline := body.get("search_pipeline")) is not None:
        _processors(pipeline)  # Those that only fuse do nothing to this request.
        body = {name: value for name, value in body.items() if name != "search_pipeline"}
    if "retriever" in body and (to_opensearch or not fuses):
        return _from_retriever(body, rewritten, to_opensearch)
    if "rank" in body and (to_opensearch or not fuses):
        return _from_rank(body, rewritten, to_opensearch)
    if "knn" in body and to_opensearch:
        # A top-level search adds its scores to the query's.
        parts = [rewritten({"knn": knn}) for knn in _listed(body["knn"])] + _listed(body.get("query", []))
        return _without(body, "knn") | {"query": parts[0] if len(parts) == 1 else {"bool": {"should": parts}}}
    return body


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value]


def _without(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}


def _only(what: str, given: Json, *known: str) -> None:
    if unknown := given.keys() - {*known, "_name"}:
        raise UnsupportedError(f"{what} with {shown(min(unknown))} cannot be translated for the other engine.")


def _rewritten(query: Any, knn: Callable[[Json], Json]) -> Any:
    if isinstance(query, list):
        return [_rewritten(item, knn) for item in query]
    if not isinstance(query, dict) or len(query) != 1:
        return query
    [(kind, inner)] = query.items()
    if kind == "knn":
        return {"knn": knn(inner)}
    held = {name: _rewritten(inner[name], knn) for name in _HOLDERS.get(kind, ()) if name in inner}
    return {kind: inner | held} if held else query


def _is_elasticsearch_knn(knn: Json) -> bool:
    return isinstance(knn.get("field"), str)


def _elasticsearch_knn(knn: Json) -> Json:
    if _is_elasticsearch_knn(knn):
        return knn
    [(path, given)] = knn.items()
    _only("knn", given, "vector", "k", "filter", "boost", "method_parameters", "rescore")
    wide = max(given["k"], given.get("method_parameters", {}).get("ef_search", _LEAST_CANDIDATES))
    shared = {name: given[name] for name in ("k", "filter", "boost") if name in given}
    return {"field": path, "query_vector": given["vector"], "num_candidates": min(wide, MAX_CANDIDATES), **shared}


def _opensearch_knn(knn: Json, size: int) -> Json:
    if not _is_elasticsearch_knn(knn):
        return knn
    _only("knn", knn, "field", "query_vector", "k", "num_candidates", "filter", "boost", "rescore_vector")
    given = {"vector": knn["query_vector"], "k": knn.get("k", knn.get("num_candidates", size))}
    if filters := _listed(knn.get("filter", [])):
        given["filter"] = {"bool": {"filter": filters}}
    return {knn["field"]: given | ({"boost": knn["boost"]} if "boost" in knn else {})}


def _processors(pipeline: Any) -> list[Json]:
    if pipeline == "_none":
        return []
    if not isinstance(pipeline, dict):
        raise UnsupportedError(f"The search_pipeline {shown(pipeline)} is not in the request. See resolve_dsl.")
    for processor in (*pipeline.get("request_processors", ()), *pipeline.get("response_processors", ())):
        raise UnsupportedError(f"A search_pipeline with {shown(min(processor))} cannot be translated.")
    return list(pipeline.get("phase_results_processors", ()))


def _from_hybrid(body: Json) -> Fused:
    hybrid = body["query"]["hybrid"]
    _only("hybrid", hybrid, "queries", "pagination_depth", "filter")
    if not (processors := _processors(body.get("search_pipeline", "_none"))):
        raise UnsupportedError("hybrid needs the search_pipeline that fuses it. See resolve_dsl.")
    [(kind, settings)] = processors[0].items()
    combination, normalization = settings.get("combination", {}), settings.get("normalization", {})
    parameters = combination.get("parameters", {})
    _only("A normalization", normalization, "technique")
    fusion: Fusion
    if kind == "score-ranker-processor":
        fusion = RRF(combination.get("rank_constant", parameters.get("rank_constant", 60)))
    else:
        mean = combination.get("technique", "arithmetic_mean").removesuffix("_mean")
        fusion = ScoreFusion.opensearch(normalization.get("technique", "min_max"), mean)
    legs = [{"query": _filtered(query, hybrid.get("filter", []))} for query in hybrid["queries"]]
    depth = hybrid.get("pagination_depth", int(body.get("size", 10)))
    return _fused(body, legs, fusion, parameters.get("weights"), depth, cut=False)


def _filtered(query: Json, filters: Any) -> Json:
    """Add filters to a query. A knn query takes them inside, so that they apply during the graph search."""
    if not (filters := _listed(filters)):
        return query
    if "knn" not in query:
        return {"bool": {"must": query, "filter": filters}}
    if _is_elasticsearch_knn(knn := query["knn"]):
        return {"knn": knn | {"filter": [*_listed(knn.get("filter", [])), *filters]}}
    [(path, given)] = knn.items()
    return {"knn": {path: given | {"filter": {"bool": {"filter": [*_listed(given.get("filter", [])), *filters]}}}}}


def _from_retriever(body: Json, rewritten: Callable[[Any], Any], to_opensearch: bool) -> Json | Fused:
    def leg(retriever: Json, filters: Any) -> Json:
        [(kind, given)] = retriever.items()
        if kind == "knn":
            return _knn_leg(_filtered({"knn": given}, filters)["knn"], rewritten, to_opensearch)
        if kind != "standard":
            raise UnsupportedError(f"The retriever {shown(kind)} cannot be translated.")
        _only("A standard retriever", given, "query", "filter")
        query = rewritten(given.get("query", {"match_all": {}}))
        return {"query": _filtered(query, [*_listed(given.get("filter", [])), *_listed(filters)])}

    [(kind, given)] = body["retriever"].items()
    if kind not in ("rrf", "linear"):
        return _without(body, "retriever") | leg(body["retriever"], []) if to_opensearch else body
    _only(kind, given, "retrievers", "rank_constant", "rank_window_size", "window_size", "filter", "normalizer")
    children = [child if "retriever" in child else {"retriever": child} for child in given["retrievers"]]
    norms = {child.get("normalizer", given.get("normalizer", "none")) for child in children}
    if len(norms) > 1:
        raise UnsupportedError("linear with a normalizer for each retriever cannot be translated.")
    fusion = RRF(given.get("rank_constant", 60)) if kind == "rrf" else ScoreFusion.elasticsearch(_NORMS[norms.pop()])
    legs = [leg(child["retriever"], given.get("filter", [])) for child in children]
    return _fused(body, legs, fusion, [child.get("weight", 1) for child in children], _window(given, body), cut=True)


def _from_rank(body: Json, rewritten: Callable[[Any], Any], to_opensearch: bool) -> Fused:
    _only("rank", body["rank"], "rrf")
    legs = [{"query": rewritten(search["query"])} for search in body.get("sub_searches", ())]
    legs += [{"query": query} for query in _listed(body.get("query", []))]
    legs += [_knn_leg(knn, rewritten, to_opensearch) for knn in _listed(body.get("knn", []))]
    given = body["rank"]["rrf"]
    return _fused(body, legs, RRF(given.get("rank_constant", 60)), None, _window(given, body), cut=True)


def _knn_leg(knn: Json, rewritten: Callable[[Any], Any], to_opensearch: bool) -> Json:
    """A top-level knn search as a leg. Its `k` is for the whole index, but a query's is per shard, hence `size`."""
    leg = {"query": rewritten({"knn": knn})} if to_opensearch else {"knn": knn}
    return leg | ({"size": knn["k"]} if "k" in knn else {})


def _window(given: Json, body: Json) -> int:
    return int(given.get("rank_window_size") or given.get("window_size") or max(10, int(body.get("size", 10))))


def _fused(
    body: Json, legs: list[Json], fusion: Fusion, weights: list[float] | None, depth: int, *, cut: bool
) -> Fused:
    """With `cut`, the fused list ends at the depth too."""
    for name in _NOT_AFTER_FUSION:
        if name in body:
            raise UnsupportedError(f"A fusion with {name} cannot be translated.")
    start = int(body.get("from", 0))
    end = start + int(body.get("size", 10))
    fetch = {name: body[name] for name in ("_source",) if name in body} | {"track_total_hits": False}
    bodies = [leg | fetch | {"size": min(depth, leg.get("size", depth))} for leg in legs]
    matches = [leg["query"] if "query" in leg else {"knn": leg["knn"]} for leg in legs]
    summary: Json = {name: body[name] for name in ("aggs", "aggregations", "track_total_hits") if name in body}
    bodies.append({"query": {"bool": {"should": matches}}, "size": 0, **summary})
    return Fused(bodies, fusion, weights or [1.0] * len(legs), slice(start, min(end, depth) if cut else end))
