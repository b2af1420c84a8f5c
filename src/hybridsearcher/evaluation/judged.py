"""What `evaluate`, `tune` and `compare` share: the queries that have judgements, sent in batches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from hybridsearcher.batching import batched
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.evaluation.qrels import Qrels, QrelsInput, as_qrels
from hybridsearcher.evaluation.queries import QueriesInput, as_queries
from hybridsearcher.query import Query

T = TypeVar("T")

NOTHING_RELEVANT = "No relevant document was found for any query. Do the judgements use the same ids as the index?"

_BATCH = 32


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
    notes = []
    if len(both) < len(asked):
        notes.append(f"Left out for lack of judgements: {len(asked) - len(both):,} of {len(asked):,} queries.")
    if len(both) < len(grades):
        notes.append(f"Not among the queries, so left out: {len(grades) - len(both):,} of {len(grades):,} judged ids.")
    return Judged(both, {name: grades[name] for name in both}, notes)


def first_page(query: Query, limit: int) -> Query:
    """Only a reranker needs fields."""
    return replace(query, limit=limit, offset=0, fields=query.fields if query.rerank else ())


def batches(queries: Mapping[str, Query]) -> Iterator[dict[str, Query]]:
    """Small enough for a progress bar to move, large enough to share round trips."""
    return map(dict, batched(queries.items(), _BATCH))


@contextmanager
def naming_query(name: str, place: str = "") -> Iterator[None]:
    """Says which query an error is about. An outage or a time-out is no query's fault, and passes unchanged."""
    try:
        yield
    except (InvalidInputError, UnsupportedError) as error:
        kind = InvalidInputError if isinstance(error, InvalidInputError) else UnsupportedError
        raise kind(f"Query {shown(name)}{place and f' {place}'}: {error}") from error


def send_batch(send: Callable[[list[Query]], list[T]], batch: Mapping[str, Query], place: str = "") -> dict[str, T]:
    """Each query's result by its id. A refused batch is sent again one query at a time, to name the one at fault."""
    try:
        return dict(zip(batch, send(list(batch.values())), strict=True))
    except (InvalidInputError, UnsupportedError):
        for name, query in batch.items():
            with naming_query(name, place):
                send([query])
        raise
