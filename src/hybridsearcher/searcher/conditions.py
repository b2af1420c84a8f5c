"""Checking a filter against an index: each value takes its field's type, and constant parts are folded away."""

from __future__ import annotations

import math
from datetime import UTC, date, datetime
from typing import Any

from hybridsearcher import values
from hybridsearcher.documents.undeclared import comparable, type_of
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import And, Filter, Not, Or, Test, any_of, together
from hybridsearcher.results import IndexInfo
from hybridsearcher.searcher.session import Index

NEVER = Or(())
"""What is left of a filter that no document can pass. It is answered without asking the engine."""

_ORDERED = ("eq", "in", "lt", "lte", "gt", "gte", "null")
_OPERATORS = {
    "str": (*_ORDERED, "startswith"),
    "int": _ORDERED,
    "float": _ORDERED,
    "date": _ORDERED,
    "datetime": _ORDERED,
    "bool": ("eq", "in", "null"),
    **dict.fromkeys(("list[str]", "list[int]", "list[float]"), ("contains", "in", "null")),
}
_KINDS = {"str": "str", "number": "float", "bool": "bool"}


def bind_filter(index: Index, where: Any) -> Filter | None:
    """The filter as a driver takes it: None if every document passes, `NEVER` if none can."""
    if where is None:
        return None
    if isinstance(where, Test):
        return _bind_test(index, where)
    if isinstance(where, Not):
        part = bind_filter(index, where.part)
        return NEVER if part is None else None if part is NEVER else ~part
    parts = [bind_filter(index, part) for part in where.parts]
    if isinstance(where, And):
        return both(*parts)
    possible = [part for part in parts if part is not None and part is not NEVER]
    return None if any(part is None for part in parts) else any_of(possible) if possible else NEVER


def both(*filters: Filter | None) -> Filter | None:
    parts = [part for part in filters if part is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    return NEVER if any(part is NEVER for part in parts) else together(parts)


def _bind_test(index: Index, test: Test) -> Filter | None:
    path, op = test.path, test.op
    if index.schema.is_undeclared(path):
        return _bind_undeclared(index, test)
    kind = _kind(index.info, path)
    if op not in _OPERATORS[kind]:
        offered = " ".join(f"${name}" for name in _OPERATORS[kind])
        raise InvalidInputError(f"The {kind} field {shown(path)} has no test ${op}; it has {offered}.")
    if op == "null":
        return NEVER if path == "id" else test
    what = f"A filter value for {path!r}"
    item = kind.removeprefix("list[").removesuffix("]")
    if op in ("in", "contains"):
        whole = [
            value for value in (test.value if op == "in" else [test.value]) if item != "int" or not _is_fraction(value)
        ]
        if not (members := tuple(dict.fromkeys(_typed(what, item, value) for value in whole))):
            return NEVER
        return Test(path, op, members) if item == kind else any_of(Test(path, "contains", value) for value in members)
    if kind == "int" and _is_fraction(test.value):
        rounding = math.ceil if op in ("lt", "gte") else math.floor
        return NEVER if op == "eq" else Test(path, op, rounding(test.value))
    value = _typed(what, kind, test.value)
    if op == "startswith" and not value:
        return bind_filter(index, ~Test(path, "null", True))
    return Test(path, op, value)


def _bind_undeclared(index: Index, test: Test) -> Filter | None:
    """The value's own type decides what it can match, so the values of one "in" are made to share a type."""
    index.support.require("key_filters", f"A filter on the undeclared key {shown(test.path)}")
    what = f"A filter value for {shown(test.path)}"
    if test.op == "in":
        by_type: dict[str, dict[Any, None]] = {}
        for value in (comparable(values.as_json(what, value)) for value in test.value):
            by_type.setdefault(type_of(value), {})[value] = None
        return any_of(Test(test.path, "in", tuple(members)) for members in by_type.values()) if by_type else NEVER
    value = comparable(values.as_json(what, test.value))
    if test.op not in (*_OPERATORS[_KINDS[type_of(value)]], "contains"):
        raise InvalidInputError(f"{what} is a {type_of(value)}, which has no test ${test.op}.")
    return Test(test.path, "gte", "") if (test.op, value) == ("startswith", "") else Test(test.path, test.op, value)


def _kind(index: IndexInfo, path: str) -> str:
    if path == "id":
        return index.schema.id_type.__name__
    kind = "str" if path in index.filterable_text else index.schema.leaf(path).kind
    if kind == "text":
        raise InvalidInputError(
            f"{shown(path)} is a text field: it is searched by word and keeps no exact value to filter on. "
            "Filters need a str (keyword) field."
        )
    if kind not in _OPERATORS:
        raise InvalidInputError(f"The {kind} field {shown(path)} cannot be filtered.")
    return kind


def _is_fraction(value: object) -> bool:
    return isinstance(value, float) and not value.is_integer()


def _typed(what: str, kind: str, value: Any) -> Any:
    if kind == "int":
        return values.as_int(what, int(value) if isinstance(value, float) else value)
    if kind == "float":
        return values.as_float(what, value)
    if kind == "bool":
        return values.as_bool(what, value)
    if kind == "date":
        try:
            return values.as_date(what, date.fromisoformat(value) if isinstance(value, str) else value)
        except ValueError:
            raise values.wrong_type(what, "a date or ISO 8601 text such as 2024-05-17", value) from None
    if kind != "datetime":
        return values.as_str(what, value)
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise values.wrong_type(what, "a datetime or ISO 8601 text such as 2024-05-17T09:30:00Z", value) from None
        value = value if value.tzinfo else value.replace(tzinfo=UTC)
    return values.as_datetime(what, value)
