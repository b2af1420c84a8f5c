"""Searching: validate, embed, plan, rank, fuse, rerank, page, fields."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, TypeAlias, TypeVar

from hybridsearcher.drivers.steps import Call, Compute, NextBatch, Request, Spawn, Steps, gather
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.models import OnnxEmbedder
from hybridsearcher.query.arguments import Query, as_query
from hybridsearcher.results import Hits, Translation
from hybridsearcher.searcher.searching.binding import RankingLeg, bind_query
from hybridsearcher.searcher.searching.hits import pages, rerank
from hybridsearcher.searcher.searching.paging import arrange, cut_page
from hybridsearcher.searcher.searching.planner import UNFUSED, is_fallback, plan_search, with_driver_notes
from hybridsearcher.searcher.searching.ranking import Search, fetch_early, fetch_legs, first_requests, fuse_locally
from hybridsearcher.searcher.searching.summaries import matches_of, summarize_pages
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.vectors.embedding import embed_queries
from hybridsearcher.values import packed

T = TypeVar("T")
BatchOperation: TypeAlias = Callable[[Session, Filter | None, Sequence[Query], Index], Steps[list[T]]]

QUERIES_A_BATCH = 100
# More can take long enough to hold up an event loop, or to pass the deadline.
_IDS_FUSED_INLINE = 2_000


def in_batches(
    session: Session,
    scope: Filter | None,
    queries: Sequence[Query],
    operation: BatchOperation[T],
    size: int = QUERIES_A_BATCH,
) -> Steps[list[T]]:
    results: list[T] = []
    for start in range(0, len(queries), size):
        if start:
            yield NextBatch()
        results += yield from session.with_index(partial(operation, session, scope, queries[start : start + size]))
    return results


def prepare(session: Session, scope: Filter | None, queries: Sequence[Query], index: Index) -> Steps[list[Search]]:
    bound = [bind_query(session, index, scope, query) for query in queries]
    yield from embed_queries(session, index, bound)
    return [Search(query, plan_search(session, index, query)) for query in bound]


def _prepare_and_start(
    session: Session, scope: Filter | None, queries: Sequence[Query], index: Index
) -> Steps[list[Search]]:
    """The caller's embedder usually waits for a network, so the legs that need no vector run meanwhile."""
    if session.embedder is None or isinstance(session.embedder, OnnxEmbedder):
        return (yield from prepare(session, scope, queries, index))
    bound = [bind_query(session, index, scope, query) for query in queries]
    for query in bound:
        for leg, _ in query.unembedded:
            leg.vector = packed([1.0] * index.searchable_dense[leg.path].dim)  # Enough to plan with.
    searches = [Search(query, plan_search(session, index, query)) for query in bound]
    early = [one for one in searches if one.bound.unembedded and one.plan.mode == "client" and one.bound.ranks]
    yield from gather([embed_queries(session, index, bound), *([fetch_early(session, index, early)] if early else [])])
    return searches


def search(session: Session, scope: Filter | None, queries: Sequence[Query], index: Index) -> Steps[list[Hits]]:
    started = perf_counter()
    searches = yield from _prepare_and_start(session, scope, queries, index)
    prepared = perf_counter()
    yield from gather(first_requests(session, index, _with_variants(searches)))
    ranked = perf_counter()
    if sum(len(leg.ids) for one in searches for leg in one.legs) > _IDS_FUSED_INLINE:
        yield Call(partial(_fuse, session, searches), "fusing")
    else:
        _fuse(session, searches)
    fused = perf_counter()
    for one in searches:
        if one.bound.rerank_depth:
            yield from rerank(session, index, one)
    reranked = perf_counter()
    if unfinished := [one for one in searches if not cut_page(one)]:
        yield from gather([arrange(session, index, one) for one in unfinished])
    found = yield from pages(session, index, searches)
    ended = perf_counter()
    timings = {
        "prepare": prepared - started,
        "rank": ranked - prepared,
        "fuse": fused - ranked,
        "rerank": reranked - fused,
        "fetch": ended - reranked,
        "total": ended - started,
    }
    return [
        Hits(
            page,
            with_driver_notes(session, index, one.bound, one.plan),
            one.window_full,
            timings,
            one.total,
            one.facets,
        )
        for one, page in zip(searches, found, strict=True)
    ]


def _with_variants(searches: Sequence[Search]) -> list[Search]:
    """The searches, and their legs under the filter of each facet that has its own."""
    every = list(searches)
    for one in searches:
        if page := one.bound.page:
            others = dict.fromkeys(facet.where for facet in page.facets if facet.where != one.bound.where)
            one.variants = [Search(one.bound.under(where), UNFUSED) for where in others]
            every += one.variants
    return every


def _fuse(session: Session, searches: Sequence[Search]) -> None:
    for one in searches:
        if one.plan.mode != "native" and one.plan.code != UNFUSED.code:
            one.fused = fuse_locally(one, one.bound.depth)
        one.floor = one.fused[-1][1] if one.fused else 0.0
        if one.bound.page and one.bound.page.summarizes:
            one.matches = matches_of(one)
        if is_fallback(one.plan):
            session.log_fallback(one.plan)


def search_legs(
    session: Session, scope: Filter | None, queries: Sequence[Query], index: Index
) -> Steps[list[dict[str, Ranked]]]:
    searches = yield from prepare(session, scope, [as_query(one.plain(), {"mode": "client"}) for one in queries], index)
    yield from fetch_legs(session, index, searches)
    return [{leg.name: found for leg, found in zip(one.bound.legs, one.legs, strict=True)} for one in searches]


def translate(
    session: Session, scope: Filter | None, queries: Sequence[Query], index: Index
) -> Steps[list[Translation]]:
    [one] = yield from prepare(session, scope, queries, index)
    yield from session.driver.prepare(index.info, [leg for leg in one.bound.legs if not isinstance(leg, RankingLeg)])
    one.plan = plan_search(session, index, one.bound)  # With what the driver has just read.
    requests = _unsent(gather(first_requests(session, index, _with_variants([one]))))
    if not requests and one.bound.page and one.bound.page.summarizes:
        one.matches = matches_of(one)
        requests = _unsent(summarize_pages(session, index, [one]))
    return [Translation(with_driver_notes(session, index, one.bound, one.plan), requests)]


def _unsent(steps: Steps[Any]) -> list[Any]:
    """The requests that these steps make before they first need a reply."""
    beside: list[Any] = []
    try:
        step = next(steps)
        while isinstance(step, Spawn | Compute | NextBatch):
            if isinstance(step, Spawn):
                beside += _unsent(step.steps)
            step = steps.send(step.function() if isinstance(step, Compute) else None)
    except StopIteration:
        return beside
    steps.close()
    return [step.show(), *beside] if isinstance(step, Request) else beside
