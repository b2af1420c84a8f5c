"""The evidence for blame: get from the old ranking to the new one by changing one thing at a time.

The old legs lose the documents that the new index lacks, take the new order of ties, are swapped for the new legs,
gain the documents that only the new index has, and go through the new fusion. They are fused again after each change.
If the sides rerank differently, the old reranker comes off first and the new one goes on last.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from hybridsearcher.fusion import Ranked
from hybridsearcher.fusion.fuser import fused_lists
from hybridsearcher.migration.comparison.alignment import (
    aligned,
    at_common_depth,
    common_depths,
    shared_only_found,
    without,
)
from hybridsearcher.migration.comparison.sides import Answer, as_integer
from hybridsearcher.migration.comparison.ties import only_ties_differ, with_ties_as_in
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import cut_to_windows
from hybridsearcher.schema import Id

Legs: TypeAlias = Mapping[str, Ranked]

MISSING, EXTRA, TIES, FUSION, RERANKER, UNKNOWN = "missing", "extra", "ties", "fusion", "reranker", "unknown"
FILTER = "filter"
_OTHER_CAUSES = (FILTER, MISSING, EXTRA, TIES, FUSION, RERANKER, UNKNOWN)


class Step(NamedTuple):
    """The top hits before and after one change. Steps that try the same change share a weight of 1."""

    cause: str
    before: Sequence[Id]
    after: Sequence[Id]
    weight: float = 1.0


def leg_cause(name: str) -> str:
    """A leg is blamed by its name, unless that is also the name of another cause."""
    return f"{name} leg" if name in _OTHER_CAUSES else name


def described(cause: str) -> str:
    phrases = {
        MISSING: "missing documents",
        EXTRA: "documents that only the new index has",
        FILTER: "the filter",
        TIES: "the order of tied scores",
        FUSION: "the fusion",
        RERANKER: "the reranker",
        UNKNOWN: "a cause that cannot be traced",
    }
    return phrases.get(cause) or f"the {cause.removesuffix(' leg')} leg"


def departs_from_its_legs(answer: Answer, k: int) -> bool:
    """Whether the side returned something other than the fusion, as it was asked for, of its own legs."""
    if answer.query is None or answer.query.rerank:
        return False
    found = answer.ranked.ids[:k]
    if _fuse(answer, answer.legs, k).ids == found:
        return False
    expected = _fuse(answer, answer.legs, None)
    return len(found) < min(k, len(expected.ids)) or not only_ties_differ(expected, found)


@dataclass(slots=True)
class Experiment:
    """One query's two answers, and which of their documents the other index does not hold."""

    old: Answer
    new: Answer
    missing: Collection[Id]
    extra: Collection[Id]
    k: int
    last_cause: str = FUSION
    """What to blame when a side's list differs from its fused legs: the fusion, unless the side's results vary."""

    def steps(self) -> list[Step]:
        """The changes that moved the top hits."""
        before, after = self.old.ranked.ids[: self.k], self.new.ranked.ids[: self.k]
        if before == after:
            return []
        steps = self._by_legs(self.old.query, self.new.query) if self.old.query and self.new.query else self._by_lists()
        return [step for step in steps if step.before != step.after] or [Step(UNKNOWN, before, after)]

    def _by_lists(self) -> Iterator[Step]:
        """With no legs to swap, only missing documents and ties can be proved."""
        old, new, k = self.old.ranked, self.new.ranked, self.k
        kept, known = without(old, self.missing), without(new, self.extra)
        # What would have filled a gap is below the end of the list, so only the common depth can be held against it.
        depth = min([k, *(len(cut.ids) for cut, whole in ((kept, old), (known, new)) if cut is not whole)])
        before, after = kept.ids[:depth], known.ids[:depth]
        tied = len(before) == len(after) and (only_ties_differ(kept, after) or only_ties_differ(known, before))
        if kept is not old:
            yield Step(MISSING, old.ids[:k], kept.ids[:k])
        yield Step(TIES if tied else UNKNOWN, before, after)
        if known is not new:
            yield Step(EXTRA, known.ids[:k], new.ids[:k])

    def _by_legs(self, old_query: Query, new_query: Query) -> Iterator[Step]:
        old_legs, new_legs = at_common_depth(self.old, self.new)
        depths = common_depths(self.old, self.new)
        names = list(depths)
        # A ranking of only what the others found is the same list on both sides, and is narrowed at each fusing.
        following = shared_only_found(self.old, self.new)
        for name, whole in following.items():
            old_legs[name], new_legs[name] = without(whole, self.extra), without(whole, self.missing)
        kept, known = {}, {}
        for name in names:
            kept[name], known[name] = aligned(old_legs[name], new_legs[name], self.missing, self.extra, depths[name])
        windows, positions = list(depths.values()), list(map(names.index, following))

        def narrowed(legs: Legs) -> Legs:
            return dict(zip(legs, cut_to_windows(list(legs.values()), windows, positions)[0], strict=True))

        def top(legs: Legs) -> Sequence[Id]:
            return _fuse(self.old, narrowed(legs), self.k, self.new).ids

        tied = {name: with_ties_as_in(leg, known[name]) for name, leg in kept.items()}

        @cache
        def with_new(swapped: frozenset[str]) -> Sequence[Id]:
            return top({name: (known if name in swapped else tied)[name] for name in names})

        every = frozenset(name for name in names if tied[name] != known[name])
        none: frozenset[str] = frozenset()
        without_missing = with_new(none) if kept == tied else top(kept)
        start = without_missing if old_legs == kept else top(old_legs)
        end = with_new(every) if new_legs == known else top(new_legs)

        # A reranker that both sides share is no change, and then only the lists that it was given can be traced.
        reranks_alike = _reranking(old_query) == _reranking(new_query)
        old_fused, new_fused = self._before_reranking(self.old), self._before_reranking(self.new)
        if not reranks_alike:
            yield Step(RERANKER, self.old.ranked.ids[: self.k], old_fused)
        yield Step(self._fusing_cause(narrowed(old_legs), start, old_fused), old_fused, start)
        yield Step(MISSING, start, without_missing)
        yield Step(TIES, without_missing, with_new(none))
        for name in filter(every.__contains__, names):
            # Both as the first leg to change and as the last, so that the order of the legs does not matter.
            yield Step(leg_cause(name), with_new(none), with_new(frozenset([name])), 0.5)
            yield Step(leg_cause(name), with_new(every - {name}), with_new(every), 0.5)
        yield Step(EXTRA, with_new(every), end)
        yield Step(self._fusing_cause(narrowed(new_legs), end, new_fused), end, new_fused)
        if not reranks_alike:
            yield Step(RERANKER, new_fused, self.new.ranked.ids[: self.k])

    def _before_reranking(self, answer: Answer) -> Sequence[Id]:
        ranked = _fuse(answer, answer.legs, self.k) if answer.query and answer.query.rerank else answer.ranked
        return ranked.ids[: self.k]

    def _fusing_cause(self, legs: Legs, expected: Sequence[Id], found: Sequence[Id]) -> str:
        """Why a side's fused list is not what the old settings make of its legs."""
        if found != expected and len(found) == len(expected):
            # Another fusion may well break a tie of the old one, and is then the cause.
            same_settings = _settings(self.old) == _settings(self.new)
            if same_settings and only_ties_differ(_fuse(self.old, legs, None, self.new), found):
                return TIES
        return self.last_cause


def _fuse(side: Answer, legs: Legs, limit: int | None, other: Answer | None = None) -> Ranked:
    """Fuse legs as `side` would. A leg that it does not have keeps the weight that `other` gives it."""
    assert side.query is not None
    if len(legs) == 1:
        ids, scores, _ = next(iter(legs.values())).without_repeats()
        return Ranked(list(ids[:limit]), scores and scores[:limit])
    weights = side.weights if other is None else other.weights | side.weights
    in_order = [weights[name] for name in legs]
    if not side.integer_ids:
        return Ranked(*fused_lists(list(legs.values()), side.query.fusion, in_order, limit))
    # Equal scores order by id, and 9 comes before 10 only as a number.
    ids, scores = fused_lists(list(legs.values()), side.query.fusion, in_order, None)
    reach = len(ids) if limit is None or limit >= len(ids) else sum(score >= scores[limit - 1] for score in scores)
    order = sorted(range(reach), key=lambda place: (-scores[place], as_integer(ids[place]) or 0))[:limit]
    return Ranked([ids[place] for place in order], scores[:limit])


def _settings(answer: Answer) -> object:
    return answer.query and (answer.query.fusion, answer.windows, answer.weights)


def _reranking(query: Query) -> object:
    return query.rerank and (query.rerank, query.rerank_depth)
