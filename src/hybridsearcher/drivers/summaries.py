"""Totals, facets and sorted pages as a driver receives them, and the order of values that they all share."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple, TypeAlias

from hybridsearcher.documents import Projection, value_at
from hybridsearcher.documents.undeclared import undeclared_values
from hybridsearcher.drivers.searches import SparseLeg, TextLeg
from hybridsearcher.filters import Filter
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import Document, Id, Schema

MatchingLeg: TypeAlias = TextLeg | SparseLeg
"""A leg that matches documents at any depth. Its `window` does not apply, but its `where` and `min_score` do."""

UNDECLARED = "undeclared"
"""The kind of a key inside a `dict`, whose values may be of any type."""


class MatchPage(NamedTuple):
    """Some of a leg's matches.

    Attributes:
        documents: The matches, with the fields that were asked for.
        position: What to give back for the next ones, or None after the last.
    """

    documents: list[Document]
    position: Any


@dataclass(frozen=True, slots=True)
class Matches:
    """The documents that pass `where` and, unless `everything` is set, match one of `legs` or have one of `ids`.

    Attributes:
        legs: The text and sparse legs.
        everything: Whether the search browses, so that the filter alone decides.
    """

    where: Filter | None
    """Each leg's own `where` includes it."""
    legs: Sequence[MatchingLeg] = ()
    ids: Sequence[Id] = ()
    """Distinct, and may be many thousands. There is a leg or an id, unless `everything` is set."""
    everything: bool = False


class SortKey(NamedTuple):
    """One field to order by. Nulls come last either way, and text compares by code point.

    Attributes:
        path: The field's dotted path, or "id" for the key.
        descending: Whether the largest value comes first.
    """

    path: str
    kind: str
    """As in the schema, and never a list; "str" for one of `filterable_text`; or `UNDECLARED`."""
    descending: bool = False


class FacetRequest(NamedTuple):
    """Count documents by value, or by range. A document counts once for each, and nulls are left out.

    Attributes:
        path: The field's dotted path.
    """

    path: str
    kind: str
    """As for a `SortKey`, but it may be a list."""
    limit: int
    """How many values to give: by falling count, and then by rising value."""
    edges: Sequence[Any] | None = None
    """Values of the field's type, which never fall. They make `len(edges) + 1` ranges, each with its lower end."""


@dataclass(frozen=True, slots=True)
class SummaryRequest:
    """What to work out over all the matches of one search, exactly.

    Attributes:
        matches: The documents to cover.
        total: Whether to count them.
        facets: The facets to count.
        offset: How many matches come before the sorted page.
        limit: How many that page has.
    """

    matches: Matches
    total: bool = False
    facets: Sequence[FacetRequest] = ()
    sort: Sequence[SortKey] = ()
    """Empty if no sorted page is wanted. Otherwise the last key is the id."""
    offset: int = 0
    limit: int = 0
    fields: Projection | None = None
    """When set, the searcher will next read these fields of the page, unless the summary brings its documents."""
    page: Sequence[Id] = ()
    """The ids of that page, if there is no `sort` to decide them."""


@dataclass(frozen=True, slots=True)
class Summary:
    """The answer to a `SummaryRequest`. What was not asked for is not read.

    Attributes:
        total: The number of matches.
    """

    total: int = 0
    facets: Sequence[Sequence[Any]] = ()
    """For each facet, its (value, count) pairs in order; or with `edges`, the count of every range.

    Values are as in a document: a bool is a bool, and a datetime is in UTC.
    """
    ids: Sequence[Id] = ()
    """The sorted page."""
    documents: Sequence[Document] = ()
    """Any documents of the page that pass `matches.where`, as `get` gives them. This only saves a request."""


def fields_holding(index: IndexInfo, paths: Iterable[str]) -> Projection:
    """What to read for `values_at`. An undeclared key may have a dot in its name, so its whole object is read."""
    return Projection.of(
        index, [path.partition(".")[0] if index.schema.is_undeclared(path) else path for path in paths]
    )


def values_at(schema: Schema, documents: Iterable[Document], path: str) -> list[Any]:
    """Each document's value, as a filter sees it."""
    if "." not in path:
        return [document.get(path) for document in documents]
    if schema.is_undeclared(path):
        return [undeclared_values(schema, document).get(path) for document in documents]
    return [value_at(document, path) for document in documents]


ValueKey: TypeAlias = tuple[int, Any]
"""A value behind the rank of its type, so that an undeclared key's values compare, and True is not 1."""
_TYPE_RANKS = {bool: 0, int: 1, float: 1, str: 2, datetime: 3, date: 4}


def value_key(value: object) -> ValueKey | None:
    """None for a null, a list or an object, none of which has a place in an order."""
    rank = _TYPE_RANKS.get(type(value))
    return None if rank is None else (rank, value)


def value_keys(value: object) -> set[ValueKey]:
    """The distinct values that a facet counts for one document."""
    return set(filter(None, map(value_key, value if isinstance(value, list) else [value])))


def most_common(counts: Mapping[ValueKey, int], limit: int) -> list[tuple[Any, int]]:
    return [(key[1], count) for key, count in heapq.nsmallest(limit, counts.items(), lambda item: (-item[1], item[0]))]


def in_order(rows: Iterable[Sequence[ValueKey | None]], keys: Sequence[SortKey]) -> list[Sequence[Any]]:
    """Rows that hold a value for each of the keys, sorted by them."""
    ordered: list[Sequence[Any]] = list(rows)
    for at, key in reversed(list(enumerate(keys))):
        nulls = [row for row in ordered if row[at] is None]
        ordered = sorted((row for row in ordered if row[at]), key=lambda row: row[at], reverse=key.descending) + nulls
    return ordered
