"""Filters as WHERE conditions.

SQL's NOT keeps an unknown unknown, which would drop nulls from a complement. So negation is pushed down to each test,
where it can ask for nulls outright.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hybridsearcher.filters import And, Filter, Not, Or, Test

SIGNS = {"eq": "=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}


def condition(where: Filter, spell: Callable[[Test], tuple[str, str]], *, negated: bool = False) -> str:
    """`spell` gives what a test is about and the test itself, which may be unknown only where the former is null.

    It may be given a "contains" whose value is a tuple, which means any of those items.
    """
    if isinstance(where, Not):
        return condition(where.part, spell, negated=not negated)
    if isinstance(where, Or):
        where = _any_item(where)
    if isinstance(where, And | Or):
        word = " AND " if isinstance(where, And) != negated else " OR "
        return f"({word.join(condition(part, spell, negated=negated) for part in where.parts)})"
    assert isinstance(where, Test)
    subject, test = spell(where)
    if where.op == "null":
        return f"{subject} IS NOT NULL" if negated else f"{subject} IS NULL"
    return f"({subject} IS NULL OR NOT ({test}))" if negated else test


def _any_item(where: Or) -> Filter:
    """What `isin` on a list was bound to, as one test again."""
    tests = [part for part in where.parts if isinstance(part, Test) and part.op == "contains"]
    if len(tests) < len(where.parts) or len({(test.path, type(test.value)) for test in tests}) > 1:
        return where
    return Test(tests[0].path, "contains", tuple(test.value for test in tests))


def values_of(test: Test) -> Sequence[Any]:
    return test.value if isinstance(test.value, tuple) else [test.value]


def where_clause(parts: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(parts)}" if parts else ""


def any_of(parts: Sequence[str]) -> str:
    return f"({' OR '.join(parts)})" if parts else "FALSE"
