"""Clauses that only select documents, as filters. None is a filter that every document passes."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from hybridsearcher.filters import F, Filter, all_of, any_of
from hybridsearcher.query.dsl.context import Context, Json, as_list, as_object, deeper, only_entry
from hybridsearcher.values import EPOCH

NOTHING = F("id").isin([])
BOOL_OPTIONS = ("must", "filter", "should", "must_not", "minimum_should_match", "boost", "adjust_pure_negative")
_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DATE_MATH = re.compile(r"now($|[-+/])|.*\|\|")


def every(filters: Iterable[Filter | None]) -> Filter | None:
    parts = [part for part in filters if part is not None]
    return all_of(parts) if parts else None


def is_condition(context: Context, clause: object, depth: int = 0) -> bool:
    """Whether it searches no text and no vector."""
    name, body = only_entry("A query", clause)
    if name == "bool":
        inner = (part for key in ("must", "should") for part in as_list(as_object(name, body).get(key)))
        return all(is_condition(context, part, deeper(depth)) for part in inner)
    if name == "match":
        return context.kind(context.path(only_entry(name, body)[0])) not in (None, "text")
    return name in _READERS


def conditions(context: Context, clauses: Any, depth: int) -> Filter | None:
    return every([condition(context, clause, depth) for clause in as_list(clauses)])


def condition(context: Context, clause: object, depth: int) -> Filter | None:
    name, body = only_entry("A query", clause)
    if name not in _READERS:
        context.refuse(f"{name} as a filter" if "match" in name or name == "knn" else name)
        return None
    return _READERS[name](context, name, body, deeper(depth))


def required_should(context: Context, body: Json) -> int:
    """How many of a bool's `should` clauses a document needs: none or one."""
    if not as_list(body.get("should")):
        return 0
    if (given := body.get("minimum_should_match")) is not None and str(given) not in ("0", "1"):
        context.refuse("bool.minimum_should_match")
    alone = not as_list(body.get("must")) and not as_list(body.get("filter"))
    return int(alone or str(given) == "1")


def restrictions(context: Context, body: Json, depth: int) -> Filter | None:
    """A bool's `filter` and `must_not`."""
    excluded = [condition(context, clause, depth) for clause in as_list(body.get("must_not"))]
    return every([conditions(context, body.get("filter"), depth), *(NOTHING if x is None else ~x for x in excluded)])


def one_of(context: Context, clauses: Any, depth: int) -> Filter | None:
    choices = [condition(context, clause, depth) for clause in as_list(clauses)]
    parts = [choice for choice in choices if choice is not None]
    return any_of(parts) if len(parts) == len(choices) else None


def _bool(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    body = context.options(name, body, BOOL_OPTIONS)
    should = one_of(context, body["should"], depth) if required_should(context, body) else None
    return every([conditions(context, body.get("must"), depth), restrictions(context, body, depth), should])


def _field_and_value(context: Context, name: str, body: Any, key: str) -> tuple[str, Any]:
    field, value = only_entry(name, body)
    path = context.path(field)
    if path == field and context.kind(path) == "text":  # It would test the analysed terms, and not the value.
        context.refuse("match as a filter" if name == "match" else f"{name} on analysed text")
    return path, context.options(name, value, (key, "boost")).get(key) if isinstance(value, dict) else value


def _term(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    path, value = _field_and_value(context, name, body, "query" if name == "match" else "value")
    kind = context.kind(path)
    if name == "match" and kind is None:
        context.refuse("match as a filter")
    # "in" is the one test that fits a single value and a list alike.
    return (
        F(path).isin([_typed(kind, value)])
        if kind is None or kind.startswith("list")
        else F(path) == _typed(kind, value)
    )


def _terms(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    field, values = only_entry(name, body, beside=("boost", "_name"))
    if not isinstance(values, list):
        context.refuse("terms lookup")
        return None
    path, _ = _field_and_value(context, name, {field: None}, "")
    return F(path).isin(_typed(context.kind(path), value) for value in values)


def _ids(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    values = as_list(context.options(name, body, ("values", "boost")).get("values"))
    return F("id").isin(_typed(context.kind("id"), value) for value in values)


def _range(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    field, bounds = only_entry(name, body)
    path, _ = _field_and_value(context, name, {field: None}, "")
    bounds = dict(context.options(name, bounds, (*_BOUNDS, "from", "to", "include_lower", "include_upper", "boost")))
    for old, flag, strict in (("from", "include_lower", "gt"), ("to", "include_upper", "lt")):  # As Java clients write.
        if old in bounds:
            bounds[f"{strict}e" if bounds.get(flag, True) else strict] = bounds[old]
    tests = []
    kind = context.kind(path)
    for bound, test in _BOUNDS.items():
        if (value := bounds.get(bound)) is None:
            continue
        if isinstance(value, str) and kind != "str" and _DATE_MATH.match(value):
            context.refuse("range with date math")
            continue
        if isinstance(value, str) and kind in ("datetime", None) and bound in ("gt", "lte") and _DAY.fullmatch(value):
            value += "T23:59:59.999999Z"  # The engines fill in the missing time so that these take in the whole day.
        tests.append(test(F(path), _typed(kind, value)))
    return every(tests) if tests else ~F(path).is_null()


def _exists(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    return ~F(context.path(context.options(name, body, ("field", "boost")).get("field"))).is_null()


def _prefix(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    path, value = _field_and_value(context, name, body, "value")
    return F(path).startswith(value)


def _constant(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    return conditions(context, context.options(name, body, ("filter", "boost")).get("filter"), depth)


def _all_or_none(context: Context, name: str, body: Any, depth: int) -> Filter | None:
    context.options(name, body, ("boost",))
    return None if name == "match_all" else NOTHING


def _typed(kind: str | None, value: Any) -> Any:
    """The value as the engines coerce it to the field's type. What they would refuse is left for the filter to."""
    kind = kind and kind.removeprefix("list[").removesuffix("]")
    with suppress(ValueError, OverflowError):
        if kind in ("int", "float") and isinstance(value, str):
            return int(value) if value.lstrip("-").isdecimal() else float(value)
        if kind == "bool" and value in ("true", "false"):
            return value == "true"
        if kind == "datetime" and type(value) is int:
            return EPOCH + timedelta(milliseconds=value)
        if kind in ("str", "text") and isinstance(value, int | float):
            return str(value).lower()
    return value


_READERS: dict[str, Callable[[Context, str, Any, int], Filter | None]] = {
    "bool": _bool,
    "term": _term,
    "match": _term,
    "terms": _terms,
    "ids": _ids,
    "range": _range,
    "exists": _exists,
    "prefix": _prefix,
    "constant_score": _constant,
    "match_all": _all_or_none,
    "match_none": _all_or_none,
}
