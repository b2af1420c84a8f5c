"""Totals, facets and sorted pages: what to ask for, and who works it out."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from hybridsearcher.documents import ONLY_IDS
from hybridsearcher.drivers.searches import SparseLeg, TextLeg
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.drivers.summaries import Matches, Summary, SummaryRequest
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.schema import Id
from hybridsearcher.searcher.conditions import NEVER
from hybridsearcher.searcher.searching.binding import finds_nothing
from hybridsearcher.searcher.searching.page_options import BoundFacet
from hybridsearcher.searcher.searching.ranking import Search
from hybridsearcher.searcher.searching.tally import Tally, summarize_locally
from hybridsearcher.searcher.session import Index, Session


def matches_of(search: Search) -> Matches:
    """The matches of a search whose legs have run, and whose fused list has not been rearranged yet."""
    bound = search.bound
    if not bound.legs:
        return Matches(bound.where, everything=bound.where is not NEVER)
    legs: list[TextLeg | SparseLeg] = []
    # A native list also holds the best of the text and sparse legs, which are matches anyway.
    ids: list[Id] = [key for key, _ in search.fused] if search.plan.mode == "native" else []
    for at, leg in enumerate(bound.legs):
        found = search.legs[at].ids if search.legs else ()
        if not isinstance(leg, TextLeg | SparseLeg):
            ids += found
        elif not finds_nothing(leg):
            legs.append(leg)
    return Matches(bound.where, legs, list(dict.fromkeys(ids)))


def summarize_pages(session: Session, index: Index, searches: Sequence[Search]) -> Steps[None]:
    """Give each search its total, its facets and its sorted page, in one call on the driver."""
    asked = [(search, *request) for search in searches for request in _requests(search)]
    summaries = yield from summarize(session, index, [request for _, request, _ in asked])
    for (search, request, facets), summary in zip(asked, summaries, strict=True):
        if request.total:
            search.total = summary.total
        if request.sort:
            search.page = [(key, 0.0) for key in summary.ids]
        if request.fields is not None:
            search.documents = {found["id"]: index.present(found, request.fields) for found in summary.documents}
        for facet, counts in zip(facets, summary.facets if facets else (), strict=True):
            search.facets[facet.request.path] = _as_dict(facet, counts)


def summarize(session: Session, index: Index, requests: Sequence[SummaryRequest]) -> Steps[list[Summary]]:
    """On the engine where it can, and otherwise from a stream of the matches."""
    sent = [request for request in requests if _can_match(request.matches)]
    replies = (yield from session.driver.summarize(index.info, sent)) if sent else ()
    found = dict(zip(map(id, sent), replies, strict=True))
    if left := [request for request in sent if found[id(request)] is None]:
        local = yield from gather([summarize_locally(session, index, request) for request in left])
        found.update(zip(map(id, left), local, strict=True))
    return [found.get(id(request)) or Tally(index.schema, request).summary() for request in requests]


def _can_match(matches: Matches) -> bool:
    return matches.everything or bool(matches.legs or matches.ids)


def _requests(search: Search) -> list[tuple[SummaryRequest, list[BoundFacet]]]:
    bound, query = search.bound, search.bound.query
    assert bound.page is not None and search.matches is not None
    search.facets = {facet.request.path: {} for facet in bound.page.facets}
    own = [facet for facet in bound.page.facets if facet.where == bound.where]
    sort = () if query.group_by is not None else bound.page.sort
    requests = []
    if query.total or own or sort:
        request = SummaryRequest(
            search.matches,
            query.total,
            [facet.request for facet in own],
            sort,
            query.offset if sort else 0,
            query.limit if sort else 0,
            bound.read if bound.read != ONLY_IDS and (sort or search.page) else None,
            [key for key, _ in search.page],
        )
        requests.append((request, own))
    for variant in search.variants:
        facets = [facet for facet in bound.page.facets if facet.where == variant.bound.where]
        requests.append((SummaryRequest(matches_of(variant), facets=[facet.request for facet in facets]), facets))
    return requests


def _as_dict(facet: BoundFacet, counts: Sequence[Any]) -> dict[Any, int]:
    if facet.ends:
        return dict(zip(pairwise([None, *facet.ends, None]), counts, strict=True))
    if len(by_value := dict(counts)) < len(counts):
        raise InvalidInputError(
            f"{shown(facet.request.path)} holds both bools and the numbers 0 or 1, which one facet cannot tell apart."
        )
    return by_value
