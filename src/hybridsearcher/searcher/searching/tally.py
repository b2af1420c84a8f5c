"""Totals, facets and sorting on the client, for any engine that does not work them out itself."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.steps import Compute, Steps
from hybridsearcher.drivers.summaries import (
    FacetRequest,
    Matches,
    Summary,
    SummaryRequest,
    fields_holding,
    in_order,
    most_common,
    value_key,
    value_keys,
    values_at,
)
from hybridsearcher.schema import Document, Id, Schema
from hybridsearcher.searcher.reads import IDS_A_REQUEST
from hybridsearcher.searcher.session import Index, Session


class Tally:
    """Takes the matches a page at a time, and holds only the counts and the head of the order."""

    def __init__(self, schema: Schema, request: SummaryRequest) -> None:
        self._schema = schema
        self._request = request
        self._total = 0
        self._counts: list[Counter[Any]] = [Counter() for _ in request.facets]
        self._head: list[Sequence[Any]] = []
        self._depth = request.offset + request.limit

    def add(self, documents: Sequence[Document]) -> None:
        self._total += len(documents)
        for facet, counts in zip(self._request.facets, self._counts, strict=True):
            edges = facet.edges and list(filter(None, map(value_key, facet.edges)))
            for value in values_at(self._schema, documents, facet.path):
                keys = value_keys(value)
                counts.update({bisect_right(edges, key) for key in keys if key[0] == edges[0][0]} if edges else keys)
        if sort := self._request.sort:
            columns = [map(value_key, values_at(self._schema, documents, key.path)) for key in sort]
            self._head += zip(*columns, strict=True)
            if len(self._head) > 2 * self._depth:
                self._head = in_order(self._head, sort)[: self._depth]

    def summary(self) -> Summary:
        request = self._request
        rows = in_order(self._head, request.sort)[request.offset : self._depth]
        return Summary(self._total, list(map(_counted, request.facets, self._counts)), [row[-1][1] for row in rows])


def _counted(facet: FacetRequest, counts: Counter[Any]) -> Sequence[Any]:
    return [counts[at] for at in range(len(facet.edges) + 1)] if facet.edges else most_common(counts, facet.limit)


def summarize_locally(session: Session, index: Index, request: SummaryRequest) -> Steps[Summary]:
    if request.matches.everything and not request.facets and not request.sort:
        index.support.require("count", "A total with no legs")
        return Summary((yield from session.driver.count(index.info, request.matches.where)))
    paths = [*(facet.path for facet in request.facets), *(key.path for key in request.sort)]
    tally = Tally(index.schema, request)
    yield from _read_matches(session, index, request.matches, fields_holding(index.info, paths), tally.add)
    return tally.summary()


def _read_matches(
    session: Session, index: Index, matches: Matches, fields: Projection, take: Callable[[list[Document]], None]
) -> Steps[None]:
    """Give each match to `take` once. Memory is flat, but for the ids of a leg that another leg follows."""
    driver, position = session.driver, None
    if matches.everything:
        index.support.require("scan", "Browsing")
    while matches.everything:
        page = yield from driver.scan(index.info, matches.where, fields, position)
        yield Compute(partial(take, page.documents))
        if not page.more:
            return
        position = page.positions[-1]
    unmet = set(matches.ids)
    met: set[Id] = set()
    for leg in matches.legs:
        while True:
            documents, position = yield from driver.scan_matches(index.info, leg, fields, position)
            yield Compute(partial(take, [document for document in documents if document["id"] not in met]))
            ids = [document["id"] for document in documents]
            unmet.difference_update(ids)
            if leg is not matches.legs[-1]:
                met.update(ids)
            if position is None:
                break
    rest = [key for key in matches.ids if key in unmet]
    for start in range(0, len(rest), IDS_A_REQUEST):
        take((yield from driver.get(index.info, rest[start : start + IDS_A_REQUEST], fields, matches.where)))
