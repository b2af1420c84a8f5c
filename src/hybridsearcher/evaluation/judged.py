"""The queries that have judgements."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.qrels import Qrels, QrelsInput, as_qrels
from hybridsearcher.evaluation.queries import QueriesInput, as_queries
from hybridsearcher.query.arguments import Query

NOTHING_RELEVANT = "No relevant document was found for any query. Do the judgements use the same ids as the index?"


@dataclass(frozen=True)
class Judged:
    """`queries` and `qrels` have the same keys in the same order; `notes` says what was left out to make it so."""

    queries: dict[str, Query]
    qrels: Qrels
    notes: list[str]


def judged_queries(queries: QueriesInput, qrels: QrelsInput) -> Judged:
    asked, grades = as_queries(queries), as_qrels(qrels)
    both = {name: query for name, query in asked.items() if name in grades}
    if not both:
        raise InvalidInputError(
            f"No query has judgements: the query ids start {shown(list(islice(asked, 3)))} "
            f"and the judged ones {shown(list(islice(grades, 3)))}."
        )
    if browsing := next((name for name, query in both.items() if query.is_browsing), None):
        raise InvalidInputError(
            f"Query {shown(browsing)} has no text, vector or legs, so there is no ranking to judge."
        )
    notes = []
    if len(both) < len(asked):
        notes.append(f"Left out for lack of judgements: {len(asked) - len(both):,} of {len(asked):,} queries.")
    if len(both) < len(grades):
        notes.append(f"Not among the queries, so left out: {len(grades) - len(both):,} of {len(grades):,} judged ids.")
    return Judged(both, {name: grades[name] for name in both}, notes)
