"""Sending a set of queries in batches, so that an error names the query at fault."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from hybridsearcher.batching import batched
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.query.arguments import Query

T = TypeVar("T")

_BATCH = 32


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
