"""Filters as WHERE conditions.

SQL's NOT keeps an unknown unknown, which would drop nulls from a complement. So negation is pushed down to each test,
where it can ask for nulls outright.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hybridsearcher.filters import And, Filter, Not, Or, Test

SIGNS = {"eq": "=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}


def condition(where: Filter, spell: Callable[[Test], tuple[str, str]], *, negated: bool = False) -> str:
    """`spell` gives what a test is about and the test itself, which may be unknown only where the former is null."""
    if isinstance(where, Not):
        return condition(where.part, spell, negated=not negated)
    if isinstance(where, And | Or):
        word = " AND " if isinstance(where, And) != negated else " OR "
        return f"({word.join(condition(part, spell, negated=negated) for part in where.parts)})"
    assert isinstance(where, Test)
    subject, test = spell(where)
    if where.op == "null":
        return f"{subject} IS NOT NULL" if negated else f"{subject} IS NULL"
    return f"({subject} IS NULL OR NOT ({test}))" if negated else test


def where_clause(parts: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(parts)}" if parts else ""


def any_of(parts: Sequence[str]) -> str:
    return f"({' OR '.join(parts)})" if parts else "FALSE"
