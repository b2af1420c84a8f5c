"""A whole request: its search, and the page, order, fields and aggregations that it asks for."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from hybridsearcher.errors import UntranslatableError
from hybridsearcher.query.dsl.conditions import conditions, every, is_condition
from hybridsearcher.query.dsl.context import Context, Json, as_list, as_object, number, only_entry, whole
from hybridsearcher.query.dsl.fusions import search_of
from hybridsearcher.query.facets import Facet
from hybridsearcher.query.legs import Leg
from hybridsearcher.schema import Schema

_SEARCH = ("query", "knn", "retriever", "rank", "search_pipeline", "post_filter", "min_score")
_PAGE = ("size", "from", "sort", "aggs", "aggregations", "track_total_hits", "highlight", "collapse", "timeout")
_FIELDS = ("_source", "fields", "docvalue_fields", "stored_fields")
# These add details to a reply, and change neither its hits nor its counts.
_DETAILS = ("explain", "profile", "version", "seq_no_primary_term", "track_scores", "stats")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60}


def is_request(record: object) -> bool:
    """Whether a JSON record is a request body, by a key that a `Query`'s own JSON form never has."""
    return isinstance(record, dict) and (
        isinstance(record.get("query"), dict)
        or not record.keys().isdisjoint(("knn", "retriever", "aggs", "aggregations"))
    )


def is_unordered(body: Json) -> bool:
    """Whether a request only filters and names no order, so that each engine lists its hits as it pleases."""
    if body.keys() & {"knn", "retriever", "rescore"} or as_list(body.get("sort")) not in ([], ["_doc"]):
        return False
    query = body.get("query", {"match_all": {}})
    return only_entry("A query", query)[0].startswith("geo_") or is_condition(Context(None), query)


def settings_from_dsl(body: object, schema: Schema | None) -> dict[str, Any]:
    """The arguments of the equivalent `Query`. See `Query.from_dsl`."""
    context = Context(schema)
    request = context.options("", body, (*_SEARCH, *_PAGE, *_FIELDS, *_DETAILS))
    found, fusion, window = search_of(context, request)
    post_filter = conditions(context, request.get("post_filter"), 0)
    facets = _facets(context, request.get("aggs", request.get("aggregations", {})))
    if post_filter is not None:
        facets = [replace(facet, where={} if found.where is None else found.where) for facet in facets]
    limit, offset = max(1, whole("size", request.get("size", 10))), whole("from", request.get("from", 0))
    settings: dict[str, Any] = {
        "legs": _with_min_score(context, found.legs, request.get("min_score")) or None,
        "where": every([found.where, post_filter]),
        "fusion": fusion,
        "window": window and max(window, offset + limit),
        "limit": limit,
        "offset": offset,
        "sort": _sort(context, as_list(request.get("sort"))) or None,
        "facets": facets or None,
        "total": request.get("track_total_hits") is True,
        "fields": _fields(context, request),
        "highlight": _highlight(context, request["highlight"]) if "highlight" in request else None,
        "timeout": _timeout(context, request["timeout"]) if "timeout" in request else None,
    }
    if "collapse" in request:
        settings["group_by"] = context.path(context.options("collapse", request["collapse"], ("field",)).get("field"))
    if context.refused:
        raise UntranslatableError(list(context.refused))
    return {name: value for name, value in settings.items() if value is not None}


def _with_min_score(context: Context, legs: list[Leg], min_score: Any) -> list[Leg]:
    if min_score is not None and number("min_score", min_score) > 0:
        context.refuse("min_score")  # Engines scale both BM25 and similarities in their own ways.
    # The weight of a lone leg changes no order.
    return [replace(legs[0], weight=1.0)] if len(legs) == 1 and legs[0].weight else legs


def _sort(context: Context, entries: list[Any]) -> list[str]:
    keys = []
    for entry in entries:
        name, options = (entry, {}) if isinstance(entry, str) else only_entry("A sort", entry)
        if name.startswith("_") and name not in ("_score", "_id", "_doc"):
            context.refuse(f"sort by {name}")
            continue
        known = ("order", "missing", "unmapped_type", "format")
        options = {"order": options} if isinstance(options, str) else context.options("sort", options, known)
        if options.get("missing", "_last") != "_last":
            context.refuse("sort.missing")
        descending = str(options.get("order", "desc" if name == "_score" else "asc")).lower() == "desc"
        keys.append("-" * descending + context.path(name))
    if keys in (["-_score"], ["-_score", "id"], ["_doc"]):  # Ties go by id anyway, and "_doc" asks for no order.
        return []
    if any(key.removeprefix("-") in ("_score", "_doc") for key in keys):
        context.refuse("sort by both _score and fields")
    return keys


def _facets(context: Context, aggregations: Any) -> list[Facet]:
    facets = []
    for aggregation in as_object("aggs", aggregations).values():
        if as_object("An aggregation", aggregation).keys() & {"aggs", "aggregations"}:
            context.refuse("aggregation inside another")
        name, body = only_entry("An aggregation", aggregation, beside=("meta", "aggs", "aggregations"))
        if name != "terms":
            context.refuse(f"{name} aggregation")
            continue
        body = context.options("terms aggregation", body, ("field", "size", "shard_size", "order", "min_doc_count"))
        by_count = as_list(body.get("order")) in ([], [{"_count": "desc"}], [{"_count": "desc"}, {"_key": "asc"}])
        if not by_count or body.get("min_doc_count", 1) != 1:
            context.refuse(f"terms aggregation.{'min_doc_count' if by_count else 'order'}")
        if "field" in body:
            facets.append(Facet(context.path(body["field"]), whole("An aggregation's size", body.get("size", 10))))
        elif not context.refused:
            context.refuse("terms aggregation without a field")
    if len({facet.field for facet in facets}) < len(facets):
        context.refuse("two aggregations of one field")
    return facets


def _fields(context: Context, request: Json) -> list[str] | None:
    """None gives every field but the vectors, which is never less than an exclusion or a pattern asks for."""
    source = request.get("_source", True)
    source = source.get("includes", True) if isinstance(source, dict) else source
    if source is True:
        return None
    entries = [*as_list(source or None), *(entry for key in _FIELDS[1:] for entry in as_list(request.get(key)))]
    names = [context.path(entry.get("field") if isinstance(entry, dict) else entry) for entry in entries]
    return None if any("*" in name for name in names) else [name for name in names if name != "_none_"]


def _highlight(context: Context, body: Any) -> list[str]:
    """How the engine would cut and mark the snippets is a matter of display."""
    fields = as_list(as_object("highlight", body).get("fields"))
    return [context.path(name) for entry in fields for name in as_object("highlight.fields", entry)]


def _timeout(context: Context, text: Any) -> float | None:
    if match := re.fullmatch(r"([1-9]\d{0,5})(ms|s|m)", str(text)):
        return int(match[1]) * _SECONDS[match[2]]
    context.refuse("timeout")
    return None
