"""Haystack's filters as ours."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from haystack.errors import FilterError

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import F, Filter, all_of, any_of
from hybridsearcher.integrations.bridge import COMPARISONS, Bridge

_ORDERINGS = ("<", "<=", ">", ">=")
_TESTS: Mapping[str, Callable[[F, Any], Filter]] = {
    **COMPARISONS,
    "not in": lambda subject, values: ~subject.isin(values),
}
_GROUPS: Mapping[str, Callable[[Iterable[Filter]], Filter]] = {
    "AND": all_of,
    "OR": any_of,
    "NOT": lambda parts: ~all_of(parts),
}


class InvalidFilterError(InvalidInputError, FilterError):
    """Both this library's error for bad input and Haystack's for a bad filter."""


def as_where(bridge: Bridge, filters: Mapping[str, Any] | None) -> Filter | None:
    """None and `{}` are no filter, as everywhere in Haystack."""
    try:
        return None if filters is None or filters == {} else _converted(bridge, filters)
    except InvalidInputError as error:
        raise InvalidFilterError(str(error)) from error


def _converted(bridge: Bridge, node: Any) -> Filter:
    operator = str(node.get("operator")) if isinstance(node, Mapping) else ""
    if operator in _GROUPS and isinstance(node.get("conditions"), list):
        return _GROUPS[operator](_converted(bridge, part) for part in node["conditions"])
    if operator not in _TESTS or not isinstance(node.get("field"), str) or "value" not in node:
        raise InvalidInputError(f"Not a Haystack filter: {shown(node)}.")
    own = {"id": "id", "content": bridge.text_field}
    subject, value = F(own.get(node["field"]) or bridge.path(node["field"].removeprefix("meta."))), node["value"]
    if operator in ("in", "not in") and not isinstance(value, list):
        raise InvalidInputError(f"The operator {operator!r} takes a list, not {shown(value)}.")
    if value is None:
        return any_of([]) if operator in _ORDERINGS else subject.is_null() if operator == "==" else ~subject.is_null()
    if operator in _ORDERINGS and isinstance(value, str):
        try:
            datetime.fromisoformat(value)
        except ValueError:
            raise InvalidInputError(f"Haystack orders only numbers and ISO 8601 dates, not {shown(value)}.") from None
    return _TESTS[operator](subject, value)
