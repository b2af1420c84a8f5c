"""From fused lists to pages of hits: reranking, paging, explanations and fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

from hybridsearcher.documents import ONLY_IDS, Projection
from hybridsearcher.drivers.steps import Call, Compute, Steps, gather
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Filter
from hybridsearcher.results import Hit
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.reads import fetch
from hybridsearcher.searcher.searching.highlights import ask_engine, engine_paths, highlight
from hybridsearcher.searcher.searching.ranking import Search
from hybridsearcher.searcher.searching.summaries import summarize_pages
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.values import as_float


def rerank(session: Session, index: Index, search: Search) -> Steps[None]:
    """Reorder the head by the caller's scorer, which sees every field but the vectors, and any vector asked for."""
    bound = search.bound
    assert bound.query.rerank is not None and bound.text is not None
    seen = index.without_vectors
    fields = index.whole if any(bound.fields.wants(path) for path in index.schema.vectors) else seen
    head = _as_hits(search, search.fused[: bound.rerank_depth])
    [head] = yield from _with_fields(session, index, [head], fields, bound.where)
    scores: list[Any] = []
    if head:
        scored = yield Call(partial(bound.query.rerank, bound.text, head), "reranking")
        scores = list(scored) if hasattr(scored, "__iter__") else []
    if len(scores) != len(head):
        raise InvalidInputError(f"rerank must return one score for each of the {len(head)} hits, not {len(scores)}.")
    rescored = [(hit.id, as_float("A rerank score", score)) for hit, score in zip(head, scores, strict=True)]
    search.fused[: bound.rerank_depth] = sorted(rescored, key=lambda hit: -hit[1])


def pages(session: Session, index: Index, searches: Sequence[Search]) -> Steps[list[list[Hit]]]:
    highlighted = [search for search in searches if search.bound.query.highlight]
    if not highlighted:
        return (yield from _filled_pages(session, index, searches))
    # The engine highlights a ranked page while its fields are read. A sorted one is not known until then.
    asking = [search for search in highlighted if engine_paths(index, search)]
    early: list[Steps[Any]] = [ask_engine(session, index, search) for search in asking if search.page]
    late = [ask_engine(session, index, search) for search in asking if not search.page]
    found: list[list[Hit]] = (yield from gather([_filled_pages(session, index, searches), *early]))[0]
    yield from gather(late)
    for search, page in zip(searches, found, strict=True):
        if search.bound.query.highlight:
            yield Compute(partial(highlight, index, search, page))
    return found


def _filled_pages(session: Session, index: Index, searches: Sequence[Search]) -> Steps[list[list[Hit]]]:
    if summarized := [search for search in searches if search.matches is not None]:
        yield from summarize_pages(session, index, summarized)
    found = [_as_hits(search, search.page) for search in searches]
    # The filter is applied again as fields are read: a document that changed since it was ranked must not leak.
    alike: dict[tuple[Projection, Filter | None], list[int]] = {}
    for position, search in enumerate(searches):
        if search.documents and all(key in search.documents for key, _ in search.page):
            _fill(found[position], search.documents)
        elif search.bound.read != ONLY_IDS:
            alike.setdefault((search.bound.read, search.bound.where), []).append(position)
    filled = yield from gather(
        [_with_fields(session, index, [found[at] for at in group], *key) for key, group in alike.items()]
    )
    for group, group_pages in zip(alike.values(), filled, strict=True):
        for position, page in zip(group, group_pages, strict=True):
            found[position] = page
    return found


def _as_hits(search: Search, fused: Sequence[tuple[Id, float]]) -> list[Hit]:
    if not search.bound.query.explain:
        return [Hit(key, score, {}) for key, score in fused]
    hits = [Hit(key, score, {}, {}, {}) for key, score in fused]
    _explain(search, hits, with_ranks=True)
    for deeper, added, with_ranks in search.later:
        _explain(deeper, [hit for hit in hits if hit.id in added], with_ranks=with_ranks)
    return hits


def _explain(search: Search, hits: Sequence[Hit], *, with_ranks: bool) -> None:
    for leg, ranked in zip(search.bound.legs, search.legs, strict=True):
        ids, scores, _ = ranked.without_repeats()
        ranks = dict(zip(ids, range(1, len(ids) + 1), strict=True))
        for hit in hits:
            assert hit.ranks is not None and hit.leg_scores is not None
            rank = ranks.get(hit.id)
            hit.ranks[leg.name] = rank if with_ranks else None
            hit.leg_scores[leg.name] = None if rank is None or scores is None else float(scores[rank - 1])


def _with_fields(
    session: Session, index: Index, lists: Sequence[list[Hit]], fields: Projection, where: Filter | None
) -> Steps[list[list[Hit]]]:
    """The same lists with their fields, less any document that has gone since it was ranked."""
    documents = yield from fetch(session, index, [hit.id for hits in lists for hit in hits], fields, where)
    return [_fill([hit for hit in hits if hit.id in documents], documents) for hits in lists]


def _fill(hits: list[Hit], documents: Mapping[Id, Document]) -> list[Hit]:
    for hit in hits:
        document = documents[hit.id]
        hit.fields = deepcopy(document) if document.pop("id", None) is None else document
    return hits
