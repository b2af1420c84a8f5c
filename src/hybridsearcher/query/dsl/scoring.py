"""Clauses that score documents, as legs."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from hybridsearcher.filters import Filter, as_filter
from hybridsearcher.query.dsl.conditions import (
    BOOL_OPTIONS,
    condition,
    conditions,
    every,
    is_condition,
    one_of,
    required_should,
    restrictions,
)
from hybridsearcher.query.dsl.context import Context, Json, as_list, as_object, deeper, number, only_entry, whole
from hybridsearcher.query.legs import Dense, Leg, Text
from hybridsearcher.schema import TextField

_TEXT_OPTIONS = ("query", "operator", "fuzziness", "boost", "minimum_should_match", "slop", "lenient")
_MATCH_TYPES = {
    "match": "most_fields",
    "match_phrase": "phrase",
    "match_phrase_prefix": "phrase_prefix",
    "match_bool_prefix": "bool_prefix",
}
_SUMMED = ("most_fields", "cross_fields", "bool_prefix")
_BEST = ("best_fields", "phrase", "phrase_prefix")


@dataclass
class Scored:
    """What passes `where` and any leg finds, by the sum of their scores. With no legs, all that passes."""

    legs: list[Leg] = field(default_factory=list)
    where: Filter | None = None

    def narrowed(self, where: Filter | None) -> Scored:
        return Scored(self.legs, every([self.where, where]))

    def boosted(self, boost: Any) -> Scored:
        factor = number("boost", boost)
        return Scored([replace(leg, weight=leg.weight * factor) for leg in self.legs], self.where)


def united(context: Context, name: str, parts: list[Scored]) -> Scored:
    """The legs of them all. A filter that is not common to all stays with its own legs."""
    if len(parts) == 1:
        return parts[0]
    if not context.refused and not all(part.legs for part in parts):
        context.refuse(f"{name} with a clause that only filters")
    if parts and all(part.where == parts[0].where for part in parts):
        return Scored([leg for part in parts for leg in part.legs], parts[0].where)
    return Scored(
        [replace(leg, where=every([as_filter(leg.where), part.where])) for part in parts for leg in part.legs]
    )


def scored(context: Context, clause: object, depth: int) -> Scored:
    name, body = only_entry("A query", clause)
    depth = deeper(depth)
    if name == "bool":
        return _bool(context, context.options(name, body, BOOL_OPTIONS), depth)
    if is_condition(context, clause):
        return Scored([], condition(context, clause, depth))
    if name in _MATCH_TYPES:
        path, value = only_entry(name, body)
        options = context.options(name, value, _TEXT_OPTIONS) if isinstance(value, dict) else {"query": value}
        return _text(context, name, {**options, "fields": [path], "type": _MATCH_TYPES[name]})
    if name == "multi_match":
        return _text(context, name, context.options(name, body, (*_TEXT_OPTIONS, "fields", "type", "tie_breaker")))
    if name == "dis_max":
        body = context.options(name, body, ("queries", "boost", "tie_breaker"))
        parts = united(context, name, [scored(context, part, depth) for part in as_list(body.get("queries"))])
        if len(legs := _joined(parts.legs, _combine(context, name, body, "best"))) > 1:
            context.refuse("dis_max of different searches")
        return Scored(legs, parts.where).boosted(body.get("boost", 1))
    if name == "knn":
        return nearest(context, body, depth)
    if name == "nested" and isinstance(inner := as_object(name, body).get("query"), dict) and "knn" in inner:
        if context.options(name, body, ("path", "query", "score_mode", "inner_hits")).get("score_mode", "max") != "max":
            context.refuse("nested.score_mode")
        return scored(context, inner, depth)
    context.refuse(name)
    return Scored()


def _bool(context: Context, body: Json, depth: int) -> Scored:
    must = [scored(context, clause, depth) for clause in as_list(body.get("must"))]
    where = every([restrictions(context, body, depth), *(part.where for part in must)])
    searches = [part.legs for part in must if part.legs]
    if should := as_list(body.get("should")):
        required = required_should(context, body)
        if required and all(is_condition(context, clause) for clause in should):
            where = every([where, one_of(context, should, depth)])
        else:
            either = united(context, "bool.should", [scored(context, clause, depth) for clause in should])
            if not required:
                context.refuse("bool.should that only boosts")
            where = every([where, either.where])
            searches.append(_joined(either.legs, "sum"))
    if len(searches) > 1 and "bool.should that only boosts" not in context.refused:
        context.refuse("bool.must with several searches")
    return Scored(searches[0] if searches else [], where).boosted(body.get("boost", 1))


def _joined(legs: list[Leg], combine: Any) -> list[Leg]:
    """One text in several fields is one leg. Any other legs stay apart."""
    boosts: dict[str, float] = {}
    alike = []
    for leg in legs:
        if not isinstance(leg, Text) or not isinstance(leg.fields, dict) or boosts.keys() & leg.fields.keys():
            return legs
        if leg.match == "all" or (len(leg.fields) > 1 and leg.combine != combine):
            return legs
        boosts |= {path: boost * leg.weight for path, boost in leg.fields.items()}
        alike.append(replace(leg, fields=None, weight=1, combine=combine))
    same = len(alike) > 1 and all(leg == alike[0] for leg in alike)
    return [replace(alike[0], fields=boosts)] if same else legs


def _combine(context: Context, name: str, body: Json, default: str) -> Any:
    if "tie_breaker" not in body:
        return default
    if (tie_breaker := number("tie_breaker", body["tie_breaker"])) not in (0, 1):
        context.refuse(f"{name}.tie_breaker")
    return "sum" if tie_breaker else "best"


def _text(context: Context, name: str, body: Json) -> Scored:
    if (kind := str(body.get("type", "best_fields"))) not in (*_SUMMED, *_BEST):
        context.refuse(f"{name}.type")
    fewest, fuzziness = str(body.get("minimum_should_match", 1)), str(body.get("fuzziness", 0)).upper()
    for option, is_plain in (
        ("minimum_should_match", fewest in ("1", "100%")),
        ("fuzziness", fuzziness in ("0", "AUTO")),
        ("slop", str(body.get("slop", 0)) == "0"),
    ):
        if not is_plain:
            context.refuse(f"{name}.{option}")
    every_word = str(body.get("operator", "or")).lower() == "and" or fewest == "100%"
    boosts = _boosts(context, as_list(body.get("fields")))
    text = body.get("query")
    leg = Text(
        str(text) if isinstance(text, int | float) else text,  # type: ignore[arg-type]
        boosts or None,
        match="phrase" if kind.startswith("phrase") else "all" if every_word else "any",
        combine=_combine(context, name, body, "best" if kind in _BEST and len(boosts) != 1 else "sum"),
        prefix=kind.endswith("prefix"),
        typos=fuzziness == "AUTO",
    )
    return Scored([leg]).boosted(body.get("boost", 1))


def _boosts(context: Context, names: list[Any]) -> dict[str, float]:
    boosts: dict[str, float] = {}
    for entry in names:
        name, _, boost = str(entry).partition("^")
        paths = [name]
        if "*" not in name:
            if context.path(name) != name or context.kind(name) not in (None, "text"):
                context.refuse("text search in a keyword field or a subfield")
        elif context.schema is not None:
            paths = [path for path in context.schema.of_type(TextField) if fnmatchcase(path, name)]
        elif names == ["*"]:
            return {}
        if not paths or "*" in paths[0]:
            context.refuse("field pattern")
        boosts |= dict.fromkeys(paths, number("A field's boost", boost or 1))
    return boosts


def nearest(context: Context, body: Any, depth: int) -> Scored:
    """Elasticsearch names the field in the clause, and OpenSearch keys the clause by it."""
    if isinstance(as_object("knn", body).get("field"), str):
        path = body["field"]
        known = ("field", "query_vector", "k", "num_candidates", "filter", "boost", "inner_hits")
        body = context.options("knn", body, known)
        vector, candidates = body.get("query_vector"), body.get("num_candidates")
    else:
        path, body = only_entry("knn", body)
        body = context.options("knn", body, ("vector", "k", "filter", "boost", "method_parameters"))
        parameters = context.options("knn.method_parameters", body.get("method_parameters", {}), ("ef_search",))
        vector, candidates = body.get("vector"), parameters.get("ef_search")
    where = conditions(context, body.get("filter"), depth)
    if not isinstance(vector, list):
        if not context.refused:
            context.refuse("knn without a list of numbers")
        return Scored()
    window, candidates = (None if value is None else whole("knn's k", value) for value in (body.get("k"), candidates))
    leg = Dense(vector, path, candidates=candidates and max(candidates, window or 0), window=window)
    return Scored([leg], where).boosted(body.get("boost", 1))
