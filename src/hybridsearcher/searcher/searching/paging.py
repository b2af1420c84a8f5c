"""From a fused list to the ids of a page: groups, diversity, and going on past the first window.

The order of all the hits never depends on the offset, so pages neither repeat nor skip. It is the first fused list,
then what is new in the list of legs ten times as deep, and so on. Once legs can go no deeper, or where hits are
grouped, a filter leaves out what is settled instead.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from hybridsearcher.documents import Projection, value_at
from hybridsearcher.drivers.searches import DenseLeg, SparseLeg, TextLeg
from hybridsearcher.drivers.steps import Compute, Steps
from hybridsearcher.drivers.summaries import SummaryRequest, ValueKey, fields_holding, value_key, values_at
from hybridsearcher.filters import Filter, Test, any_of
from hybridsearcher.limits import MAX_FILTER_VALUES
from hybridsearcher.schema import Id
from hybridsearcher.searcher.conditions import NEVER, bind_filter, both
from hybridsearcher.searcher.reads import fetch
from hybridsearcher.searcher.searching.binding import BoundQuery, RankingLeg, finds_nothing
from hybridsearcher.searcher.searching.diversity import diverse_order
from hybridsearcher.searcher.searching.ranking import Search, fetch_legs, fuse_locally
from hybridsearcher.searcher.searching.summaries import summarize
from hybridsearcher.searcher.session import Index, Session

Scored: TypeAlias = tuple[Id, float]

_DEEPER = 10
_LEAST_READ = 100
_VALUES_A_TEST = MAX_FILTER_VALUES - 1


class _Kept:
    """The hits so far, in order: each once, and no more of a group than it may have."""

    def __init__(self, session: Session, index: Index, bound: BoundQuery) -> None:
        self._session, self._index, self._bound = session, index, bound
        self._path = bound.query.group_by
        self._sizes: Counter[ValueKey] = Counter()
        self._group_of: dict[Id, ValueKey | None] = {}
        self._seen: set[Id] = set()
        self.hits: list[Scored] = []

    @property
    def lacking(self) -> int:
        return max(self._bound.query.offset + self._bound.query.limit - len(self.hits), 0)

    def add(self, hits: Sequence[Scored], least: int = 0) -> Steps[bool]:
        """Take hits until the page is full and `least` have been looked at. Says whether any was new."""
        new = [hit for hit in hits if hit[0] not in self._seen]
        self._seen.update(key for key, _ in new)
        if self._path is None:
            self.hits += new
            return bool(new)
        start = 0
        while start < len(new) and (self.lacking or start < least):
            some = new[start : start + max(least, start, 2 * self.lacking, _LEAST_READ)]
            start += len(some)
            ids, fields = [key for key, _ in some], fields_holding(self._index.info, [self._path])
            documents = yield from fetch(self._session, self._index, ids, fields, self._bound.where)
            present = [hit for hit in some if hit[0] in documents]
            values = values_at(self._index.schema, [documents[key] for key, _ in present], self._path)
            for hit, value in zip(present, values, strict=True):
                self._admit(hit, value_key(value))
        return bool(new)

    def _admit(self, hit: Scored, group: ValueKey | None) -> None:
        if not self._is_full(group):
            self.hits.append(hit)
            self._group_of[hit[0]] = group
            self._sizes.update([group] if group else ())

    def _is_full(self, group: ValueKey | None) -> bool:
        return group is not None and self._sizes[group] >= self._bound.query.per_group

    def unsettled(self) -> Filter | None:
        """A filter for the documents that could still be added."""
        settled: dict[tuple[Any, int], list[Any]] = defaultdict(list)
        settled["id", 0] = [key for key, _ in self.hits if not self._is_full(self._group_of.get(key))]
        for rank, value in filter(self._is_full, self._sizes):
            settled[self._path, rank].append(value)
        tests = [
            self._is_one_of(path, values[start : start + _VALUES_A_TEST])
            for (path, _), values in settled.items()
            for start in range(0, len(values), _VALUES_A_TEST)
        ]
        return both(*(bind_filter(self._index, ~test) for test in tests))

    def _is_one_of(self, path: str, values: Sequence[Any]) -> Filter:
        among = Test(path, "in", tuple(values))
        if not self._index.schema.is_undeclared(path):
            return among
        # There "in" also finds the items of a list, but a document that holds a list is a group by itself.
        if isinstance(values[0], bool):
            return any_of(Test(path, "eq", value) for value in values)
        return among & Test(path, "gte", min(values))


def cut_page(search: Search) -> bool:
    """Take the page from the fused list. Return False if `arrange` must still group, diversify or deepen it."""
    query = search.bound.query
    search.page = search.fused[query.offset : query.offset + query.limit]
    if query.group_by is not None or query.diversity:
        return False
    return len(search.page) == query.limit or not search.window_full or query.is_sorted


def arrange(session: Session, index: Index, search: Search) -> Steps[None]:
    """Set the page of a search that is grouped or diversified, or that reaches past its fused list."""
    bound, query = search.bound, search.bound.query
    kept = _Kept(session, index, bound)
    if query.is_sorted:
        yield from _add_sorted(session, index, search, kept)
    else:
        head = dict(search.fused[: bound.rerank_depth or bound.window] if query.diversity else ())
        yield from kept.add(search.fused, len(head))
        if len(varied := [hit for hit in kept.hits if hit[0] in head]) > 2:
            kept.hits[: len(varied)] = yield from _diversified(session, index, bound, varied)
        if search.window_full:
            yield from _add_deeper(session, index, search, kept)
    search.page = kept.hits[query.offset : query.offset + query.limit]


def _diversified(session: Session, index: Index, bound: BoundQuery, hits: Sequence[Scored]) -> Steps[list[Scored]]:
    assert bound.page is not None and bound.page.diversity_path is not None
    query, path, ids = bound.query, bound.page.diversity_path, [key for key, _ in hits]
    documents = yield from fetch(session, index, ids, Projection((path,), arrays=True), bound.where)
    vectors = [value_at(documents.get(key, {}), path) for key in ids]
    choose = partial(
        diverse_order,
        [score for _, score in hits],
        vectors,
        query.diversity,
        query.offset + query.limit,
        are_cosines=[leg.kind for leg in bound.legs] == ["cosine"] and not bound.rerank_depth,
    )
    return [hits[at] for at in (yield Compute(choose))]


def _add_sorted(session: Session, index: Index, search: Search, kept: _Kept) -> Steps[None]:
    assert search.bound.page is not None and search.matches is not None
    matches, size = search.matches, _LEAST_READ
    while kept.lacking:
        rest, size = kept.unsettled(), min(max(size, 2 * kept.lacking), index.info.limits.window)
        legs = [replace(leg, where=both(leg.where, rest)) for leg in matches.legs]
        narrowed = replace(matches, where=both(matches.where, rest), legs=legs)
        request = SummaryRequest(narrowed, sort=search.bound.page.sort, limit=size)
        [summary] = yield from summarize(session, index, [request])
        if not (yield from kept.add([(key, 0.0) for key in summary.ids])) or len(summary.ids) < size:
            return
        size *= 2


def _add_deeper(session: Session, index: Index, search: Search, kept: _Kept) -> Steps[None]:
    bound, cap, floor = search.bound, index.info.limits.window, search.floor
    going = _legs_to_deepen(search)
    window = max((bound.legs[at].window for at in going), default=0)
    while going and kept.lacking:
        rest = kept.unsettled() if bound.query.group_by is not None or window >= cap else None
        window = min(window * _DEEPER, cap)
        legs = [
            _deepened(leg, window, rest) if at in going else _following(leg, window * len(going))
            for at, leg in enumerate(bound.legs)
        ]
        deeper = Search(replace(bound, legs=legs), search.plan)
        yield from fetch_legs(session, index, [deeper])
        fused: list[Scored] = yield Compute(partial(fuse_locally, deeper, None))
        if len(legs) > 1 or legs[0].kind is None:  # These scores are relative to their own list.
            fused = [(key, min(score, floor)) for key, score in fused]
        before = len(kept.hits)
        any_new = yield from kept.add(fused)
        search.later = [*search.later, (deeper, {key for key, _ in kept.hits[before:]}, rest is None)]
        floor = min(floor, kept.hits[-1][1]) if len(kept.hits) > before else floor
        if not deeper.window_full or (not any_new and rest is not None):
            return


def _legs_to_deepen(search: Search) -> list[int]:
    """The positions of the legs that can give more hits past their window.

    Text and sparse legs continue through their matches. Other legs go deeper only in a search that has neither.
    """
    bound = search.bound
    leading = {at: leg for at, leg in enumerate(bound.legs) if not (isinstance(leg, RankingLeg) and leg.only_found)}
    matching = [at for at, leg in leading.items() if isinstance(leg, TextLeg | SparseLeg) and not finds_nothing(leg)]
    open_ended = [at for at in matching or leading if not (bound.query.window or bound.given[at][0].window)]
    free = matching if matching and bound.query.group_by is not None else open_ended
    return [at for at in free if not search.legs or len(search.legs[at].ids) >= bound.legs[at].window]


def _deepened(leg: Any, window: int, rest: Filter | None) -> Any:
    leg = replace(leg, window=window, where=both(leg.where, rest))
    return replace(leg, candidates=max(leg.candidates, window)) if isinstance(leg, DenseLeg) and leg.candidates else leg


def _following(leg: Any, window: int) -> Any:
    """A leg that is not deepened, for the next round: an `only_found` ranking widens, and any other finds nothing."""
    follows = isinstance(leg, RankingLeg) and leg.only_found
    return replace(leg, window=window) if follows else replace(leg, where=NEVER)
