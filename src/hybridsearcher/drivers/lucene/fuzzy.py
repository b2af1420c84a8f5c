"""How the engine finds the terms of a fuzzy query. Both ways find them all, but the default keeps only 50."""

from __future__ import annotations

from typing import Any


class _Rewrite(str):
    """Known by its identity, so that no user's value is taken for it."""

    __slots__ = ()


AS_CLAUSES = _Rewrite("top_terms_boost_1000000")
"""Each term becomes a clause, so too many fail the search. It builds its automaton once, and not for each segment."""


def without_clauses(query: Any) -> Any:
    """The query in the slower way, which has no limit."""
    if isinstance(query, dict):
        return {name: without_clauses(value) for name, value in query.items()}
    if isinstance(query, list):
        return list(map(without_clauses, query))
    return "constant_score" if query is AS_CLAUSES else query


def has_clauses(query: Any) -> bool:
    parts = query.values() if isinstance(query, dict) else query if isinstance(query, list) else ()
    return query is AS_CLAUSES or any(map(has_clauses, parts))
