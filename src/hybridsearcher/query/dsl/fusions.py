"""The ways in which a request joins several searches: `hybrid`, `rank`, retrievers, and the plain sum of scores."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from hybridsearcher.fusion import RRF, Fusion, ScoreFusion
from hybridsearcher.query.dsl.conditions import conditions
from hybridsearcher.query.dsl.context import Context, Json, as_list, as_object, deeper, number, only_entry, whole
from hybridsearcher.query.dsl.scoring import Scored, nearest, scored, united

_SUM = ScoreFusion(norm="none")


class Search(NamedTuple):
    found: Scored
    fusion: Fusion | None = None
    window: int | None = None


def search_of(context: Context, body: Json) -> Search:
    query = body.get("query")
    if "retriever" in body:
        if body.keys() & {"query", "knn", "rank"}:
            context.refuse("retriever beside a query")
        return _retriever(context, body["retriever"], 0)
    if isinstance(query, dict) and "hybrid" in query:
        if body.keys() & {"knn", "rank"}:
            context.refuse("hybrid beside knn or rank")
        return _hybrid(context, only_entry("A query", query)[1], body.get("search_pipeline"))
    if "search_pipeline" in body:
        context.refuse("search_pipeline")
    parts = [] if query is None else [scored(context, query, 0)]
    parts += [nearest(context, clause, 0) for clause in as_list(body.get("knn"))]
    if "rank" not in body:
        return _summed(united(context, "knn", parts) if parts else Scored())
    name, options = only_entry("rank", body["rank"])
    if name != "rrf":
        context.refuse(f"rank.{name}")
    return _rrf(context, context.options("rrf", options, ("rank_constant", "rank_window_size", "window_size")), parts)


def _summed(found: Scored) -> Search:
    return Search(found, _SUM if len(found.legs) > 1 else None)


def _lists(context: Context, name: str, parts: list[Scored], weights: list[Any] | None = None) -> Scored:
    """Each part is one ranked list. A boost inside it changes neither ranks nor normalised scores."""
    if any(len(part.legs) > 1 for part in parts):
        context.refuse(f"{name} with a sum of searches inside")
    if weights is not None and len(weights) != len(parts):
        context.refuse(f"{name} with weights that do not match its searches")
        weights = None
    weighted = [
        Scored([replace(leg, weight=number("A weight", weight)) for leg in part.legs], part.where)
        for part, weight in zip(parts, weights or [1] * len(parts), strict=True)
    ]
    return united(context, name, weighted)


def _window(options: Json, *names: str) -> int | None:
    return next((whole(name, options[name]) for name in names if name in options), None)


def _rrf(context: Context, options: Json, parts: list[Scored], weights: list[Any] | None = None) -> Search:
    fusion = RRF(number("rank_constant", options.get("rank_constant", 60)))
    return Search(_lists(context, "rrf", parts, weights), fusion, _window(options, "rank_window_size", "window_size"))


def _retriever(context: Context, retriever: Any, depth: int) -> Search:
    name, body = only_entry("A retriever", retriever)
    depth = deeper(depth)
    if name == "knn":
        return Search(nearest(context, body, depth))
    if name == "standard":
        body = context.options(name, body, ("query", "filter"))
        found = scored(context, body["query"], depth) if "query" in body else Scored()
        return _summed(found.narrowed(conditions(context, body.get("filter"), depth)))
    if name not in ("rrf", "linear"):
        context.refuse(f"retriever.{name}")
        return Search(Scored())
    own = "rank_constant" if name == "rrf" else "normalizer"
    body = context.options(name, body, ("retrievers", "rank_window_size", "filter", own))
    entries = [
        context.options(name, entry, ("retriever", "weight", "normalizer"))
        if "retriever" in entry
        else {"retriever": entry}
        for entry in (as_object("A retriever", entry) for entry in as_list(body.get("retrievers")))
    ]
    parts = [_retriever(context, entry["retriever"], depth).found for entry in entries]
    weights = [entry.get("weight", 1) for entry in entries]
    if name == "rrf":
        search = _rrf(context, body, parts, weights)
    else:
        norms = {str(entry.get("normalizer", body.get("normalizer", "none"))) for entry in entries}
        if len(norms) != 1:
            context.refuse("linear with several normalizers")
        fusion = ScoreFusion.elasticsearch(
            min(norms, default="none").replace("minmax", "min_max").removesuffix("_norm")
        )
        search = Search(_lists(context, name, parts, weights), fusion, _window(body, "rank_window_size"))
    return search._replace(found=search.found.narrowed(conditions(context, body.get("filter"), depth)))


def _hybrid(context: Context, body: Any, pipeline: Any) -> Search:
    """A pipeline that is stored on the server cannot be seen from the request, which then names no fusion."""
    body = context.options("hybrid", body, ("queries", "filter", "pagination_depth"))
    parts = [scored(context, clause, 1) for clause in as_list(body.get("queries"))]
    fusion: Fusion | None = None
    weights = None
    known = ("phase_results_processors", "description")
    processors = (
        context.options("search_pipeline", pipeline, known).get(known[0]) if isinstance(pipeline, dict) else None
    )
    for processor in as_list(processors):
        name, options = only_entry("A processor", processor)
        options = context.options(name, options, ("normalization", "combination", "tag", "description"))
        combination = context.options(
            name, options.get("combination", {}), ("technique", "parameters", "rank_constant")
        )
        parameters = context.options(name, combination.get("parameters", {}), ("weights", "rank_constant"))
        weights = as_list(parameters.get("weights")) or None
        if name == "score-ranker-processor":
            fusion = RRF(number("rank_constant", combination.get("rank_constant", parameters.get("rank_constant", 60))))
        elif name == "normalization-processor":
            norm = context.options(name, options.get("normalization", {}), ("technique",)).get("technique", "min_max")
            fusion = ScoreFusion.opensearch(norm, str(combination.get("technique", "arithmetic")).removesuffix("_mean"))
        else:
            context.refuse(name)
    found = _lists(context, "hybrid", parts, weights).narrowed(conditions(context, body.get("filter"), 1))
    return Search(found, fusion, _window(body, "pagination_depth"))
