"""Whether a document that is at hand would pass a bound filter."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from hybridsearcher.documents import value_at
from hybridsearcher.documents.undeclared import type_of, undeclared_values
from hybridsearcher.filters import And, Filter, Not, Or, Test
from hybridsearcher.schema import Document, Schema

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "startswith": str.startswith,
}


def passes(schema: Schema, where: Filter | None, document: Document) -> bool:
    undeclared: dict[str, Any] = {}

    def holds(part: Filter) -> bool:
        if isinstance(part, Test):
            declared = part.path == "id" or part.path in schema.leaves
            if not declared and not undeclared:
                undeclared.update(undeclared_values(schema, document))
            return _holds(part, value_at(document, part.path) if declared else undeclared.get(part.path))
        if isinstance(part, Not):
            return not holds(part.part)
        assert isinstance(part, And | Or)
        return (all if isinstance(part, And) else any)(map(holds, part.parts))

    return where is None or holds(where)


def _holds(test: Test, value: Any) -> bool:
    if test.op == "null" or value is None:
        return (test.op == "null") == (value is None)
    if test.op in ("in", "contains"):
        wanted = test.value if test.op == "in" else (test.value,)
        items = value if type(value) is list else [value] if test.op == "in" else []
        return any(_comparable(item, wanted[0]) and item in wanted for item in items)
    return _comparable(value, test.value) and _COMPARISONS[test.op](value, test.value)


def _comparable(value: Any, operand: Any) -> bool:
    return not isinstance(value, list | dict) and type_of(value) == type_of(operand)
