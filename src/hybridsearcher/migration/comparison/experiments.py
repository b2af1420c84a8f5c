"""The evidence for blame: get from the old ranking to the new one by changing one thing at a time.

The old legs lose the documents that the new index lacks, take the new order of ties, are swapped for the new legs,
gain the documents that only the new index has, and go through the new fusion. They are fused again after each change.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import NamedTuple, TypeAlias

from hybridsearcher.evaluation.runs import NOTHING
from hybridsearcher.fusion import Ranked
from hybridsearcher.fusion.fuser import fused_lists
from hybridsearcher.migration.comparison.sides import Answer, as_integer
from hybridsearcher.migration.comparison.ties import only_ties_differ, with_ties_as_in
from hybridsearcher.query import DEFAULT_WINDOW, Query
from hybridsearcher.schema import Id

Legs: TypeAlias = Mapping[str, Ranked]

MISSING, EXTRA, TIES, FUSION, UNKNOWN = "missing", "extra", "ties", "fusion", "unknown"
_OTHER_CAUSES = (MISSING, EXTRA, TIES, FUSION, UNKNOWN)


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
        TIES: "the order of tied scores",
        FUSION: "the fusion",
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
    """What is charged with a gap between a side's list and its fused legs; not the fusion, if the side is unsteady."""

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
        kept, known = _without(old, self.missing), _without(new, self.extra)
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
        names = list({**self.old.legs, **self.new.legs})
        old_legs = {name: self.old.legs.get(name, NOTHING) for name in names}
        new_legs = {name: self.new.legs.get(name, NOTHING) for name in names}
        # The window is a setting of the fusion: no leg is blamed for having been asked to go deeper.
        if _window(old_query) != _window(new_query):
            depth = min(_window(old_query), _window(new_query))
            old_legs, new_legs = (
                {name: leg.head(depth) for name, leg in legs.items()} for legs in (old_legs, new_legs)
            )
        kept = {name: _without(leg, self.missing) for name, leg in old_legs.items()}
        known = {name: _without(leg, self.extra) for name, leg in new_legs.items()}
        tied = {name: with_ties_as_in(leg, known[name]) for name, leg in kept.items()}

        @cache
        def with_new(swapped: frozenset[str]) -> Sequence[Id]:
            return self._top({name: (known if name in swapped else tied)[name] for name in names})

        every = frozenset(name for name in names if tied[name] != known[name])
        none: frozenset[str] = frozenset()
        without_missing = with_new(none) if kept == tied else self._top(kept)
        start = without_missing if old_legs == kept else self._top(old_legs)
        end = with_new(every) if new_legs == known else self._top(new_legs)

        reranked = bool(old_query.rerank or new_query.rerank)  # Then only the lists that it was given can be traced.
        if not reranked:
            yield self._fusing(old_legs, start, self.old)
        yield Step(MISSING, start, without_missing)
        yield Step(TIES, without_missing, with_new(none))
        for name in filter(every.__contains__, names):
            # Both as the first leg to change and as the last, so that the order of the legs does not matter.
            yield Step(leg_cause(name), with_new(none), with_new(frozenset([name])), 0.5)
            yield Step(leg_cause(name), with_new(every - {name}), with_new(every), 0.5)
        yield Step(EXTRA, with_new(every), end)
        if not reranked:
            yield self._fusing(new_legs, end, self.new)

    def _fusing(self, legs: Legs, expected: Sequence[Id], answer: Answer) -> Step:
        """The step between what a side returned and what the old settings make of its legs."""
        found = answer.ranked.ids[: self.k]
        cause = self.last_cause
        if found != expected and len(found) == len(expected):
            # Another fusion may well break a tie of the old one, and is then the cause.
            same_settings = _settings(self.old) == _settings(self.new)
            if same_settings and only_ties_differ(_fuse(self.old, legs, None, self.new), found):
                cause = TIES
        return Step(cause, found, expected) if answer is self.old else Step(cause, expected, found)

    def _top(self, legs: Legs) -> Sequence[Id]:
        return _fuse(self.old, legs, self.k, self.new).ids


def _fuse(side: Answer, legs: Legs, limit: int | None, other: Answer | None = None) -> Ranked:
    """Fuse legs as `side` would. A leg that it does not have keeps the weight that `other` gives it."""
    assert side.query is not None
    if len(legs) == 1:
        ids, scores, _ = next(iter(legs.values())).without_repeats()
        return Ranked(list(ids[:limit]), scores and scores[:limit])
    weights = _weights(side) if other is None or len(legs) == len(side.legs) else _weights(other) | _weights(side)
    in_order = [weights[name] for name in legs]
    if not side.integer_ids:
        return Ranked(*fused_lists(list(legs.values()), side.query.fusion, in_order, limit))
    # Equal scores order by id, and 9 comes before 10 only as a number.
    ids, scores = fused_lists(list(legs.values()), side.query.fusion, in_order, None)
    reach = len(ids) if limit is None or limit >= len(ids) else sum(score >= scores[limit - 1] for score in scores)
    order = sorted(range(reach), key=lambda place: (-scores[place], as_integer(ids[place]) or 0))[:limit]
    return Ranked([ids[place] for place in order], scores[:limit])


def _weights(answer: Answer) -> dict[str, float]:
    """The legs that a query spells out come last; those that stand for `text`, `vector` and `sparse` weigh 1."""
    given = [float(leg.weight) for leg in (answer.query and answer.query.legs) or ()]
    return dict(zip(answer.legs, [1.0] * (len(answer.legs) - len(given)) + given, strict=True))


def _window(query: Query) -> int:
    return query.window or max(DEFAULT_WINDOW, query.limit)


def _settings(answer: Answer) -> object:
    return answer.query and (answer.query.fusion, _window(answer.query), _weights(answer))


def _without(ranked: Ranked, unwanted: Collection[Id]) -> Ranked:
    if not unwanted or all(keep := [key not in unwanted for key in ranked.ids]):
        return ranked
    return Ranked(list(compress(ranked.ids, keep)), ranked.scores and list(compress(ranked.scores, keep)), ranked.kind)
