"""One batch of queries on both sides: what changed for each, and what is to blame."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from hybridsearcher.evaluation import Qrels
from hybridsearcher.evaluation.metrics import Evaluator
from hybridsearcher.migration.comparison.alignment import at_common_depth
from hybridsearcher.migration.comparison.counts import CountChange, count_changes, count_overlap
from hybridsearcher.migration.comparison.experiments import (
    EXTRA,
    FILTER,
    FUSION,
    MISSING,
    UNKNOWN,
    Experiment,
    Step,
    departs_from_its_legs,
    described,
    leg_cause,
)
from hybridsearcher.migration.comparison.sides import Answer, IndexSide, Side
from hybridsearcher.migration.comparison.similarity import overlap, rank_biased_overlap
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Text
from hybridsearcher.schema import Id

_NOISE = 1e-9
_REREADS = 2
_COUNTS_TOLD = 3


@dataclass(slots=True)
class Effect:
    """What one cause does by itself: `moved` is 1 - RBO of the top hits, and `ndcg` the change in nDCG."""

    moved: float = 0.0
    ndcg: float | None = None

    def __str__(self) -> str:
        return f"moved the ranking by {self.moved:.1%}{f', nDCG {self.ndcg:+.3f}' if self.ndcg else ''}"


@dataclass(slots=True, kw_only=True)
class QueryChange:
    """One query on both sides. Ids are text. `overlap` and `rbo` are None if neither side found or counted anything."""

    id: str
    text: str | None
    old: Sequence[Id]
    new: Sequence[Id]
    overlap: float | None
    rbo: float | None
    missing: list[Id]
    """Old hits that the new index does not hold."""
    leg_overlap: dict[str, float | None]
    """None for a leg that only one side has."""
    empty_legs: list[str]
    """Legs that found something on the old side and nothing on the new."""
    counts: list[CountChange] | None = None
    """The total and the facet values that differ; None if the query counts nothing."""
    misfused: list[str] = field(default_factory=list)
    """The sides whose list is not the requested fusion of their own legs."""
    unsteady: str | None = None
    """Set if a side gave other hits when asked again: the leg that moved, or "unknown"."""
    effects: dict[str, Effect] = field(default_factory=dict)
    blame: str | None = None
    old_ndcg: float | None = None
    new_ndcg: float | None = None

    @property
    def ndcg_change(self) -> float | None:
        return None if self.old_ndcg is None or self.new_ndcg is None else self.new_ndcg - self.old_ndcg

    @property
    def evidence(self) -> str:
        """What the blame rests on, in a sentence or two."""
        facts = [f"The {name} leg went empty." for name in self.empty_legs]
        if self.missing:
            facts.append(f"The new index lacks {len(self.missing)} of the old hits.")
        facts += [f"The {side} side's list is not the requested fusion of its own legs." for side in self.misfused]
        if self.unsteady is not None:
            facts.append(f"Asked again, {unsteady_part(self.unsteady)} gave other hits.")
        facts += map(str, (self.counts or [])[:_COUNTS_TOLD])
        parts = [
            f"{described(cause)} ({effect})"
            for cause, effect in sorted(self.effects.items(), key=lambda pair: pair[0] != self.blame)
        ]
        if parts:
            facts.append(f"Each change by itself: {'; '.join(parts)}.")
        return " ".join(facts)

    def to_dict(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        effects = {cause: asdict(effect) for cause, effect in self.effects.items()}
        counts = None if self.counts is None else [change._asdict() for change in self.counts]
        return {**plain, "counts": counts, "effects": effects, "evidence": self.evidence}


def changes_of(
    old: Side, new: Side, queries: Mapping[str, Query], pairs: Sequence[tuple[Answer, Answer]], qrels: Qrels, k: int
) -> list[QueryChange]:
    """`pairs` has the old and the new answer to each query."""
    changed = [(before, after) for before, after in pairs if before.ranked.ids[:k] != after.ranked.ids[:k]]
    missing = _held_only_by(old, new, changed, k)
    extra = _held_only_by(new, old, [(after, before) for before, after in changed], k)
    changes, steps = [], []
    for (name, query), (before, after) in zip(queries.items(), pairs, strict=True):
        change = _change(name, query, before, after, k, missing)
        if change.old != change.new:
            for label, side, answer in (("old", old, before), ("new", new, after)):
                if isinstance(side, IndexSide) and departs_from_its_legs(answer, k):
                    if unsteady := _unsteady(side, answer, k):
                        change.unsteady = unsteady
                    else:
                        change.misfused.append(label)
        changes.append(change)
        lost, gained = _filtered_out(new, after, before, missing), _filtered_out(old, before, after, extra)
        experiment = Experiment(
            before,
            after,
            missing | lost if lost else missing,
            extra | gained if gained else extra,
            k,
            change.unsteady or FUSION,
        )
        # What lies outside a side's scope cannot be told from what it does not hold.
        by_filter = {
            MISSING: lost or after.scope not in (None, before.scope),
            EXTRA: gained or before.scope not in (None, after.scope),
        }
        steps.append(
            [step._replace(cause=FILTER) if by_filter.get(step.cause) else step for step in experiment.steps()]
        )
    _weigh(changes, steps, qrels, k)
    return changes


def unsteady_part(cause: str) -> str:
    return "one side" if cause == UNKNOWN else described(cause)


def strongest(effects: Mapping[str, Effect], *, got_worse: bool) -> str | None:
    """The cause that costs the most nDCG if quality fell, and otherwise the one that moves the hits most."""
    if got_worse and any((effect.ndcg or 0) < -_NOISE for effect in effects.values()):
        return min(effects, key=lambda cause: effects[cause].ndcg or 0)
    return max(effects, key=lambda cause: effects[cause].moved, default=None)


def _change(name: str, query: Query, old: Answer, new: Answer, k: int, missing: set[Id]) -> QueryChange:
    before, after = list(old.ranked.ids[:k]), list(new.ranked.ids[:k])
    was, now = at_common_depth(old, new) if old.query and new.query else ({}, {})
    legs = {leg: (was[leg].ids[:k], now[leg].ids[:k]) for leg in was}
    shared = old.legs.keys() & new.legs.keys()
    return QueryChange(
        id=name,
        text=query.text or next((leg.query for leg in query.legs or () if isinstance(leg, Text)), None),
        old=before,
        new=after,
        overlap=overlap(before, after) if before or after else count_overlap(old, new),
        rbo=rank_biased_overlap(before, after) if before or after else count_overlap(old, new),
        missing=[key for key in before if key in missing],
        leg_overlap={leg: overlap(*tops) if leg in shared else None for leg, tops in legs.items() if any(tops)},
        empty_legs=[leg for leg in legs if was[leg].ids and not now[leg].ids],
        counts=count_changes(old, new),
    )


def _filtered_out(side: Side, own: Answer, other: Answer, absent: set[Id]) -> set[Id]:
    """The documents that the other side found and that this one holds, but keeps out by a filter of its own."""
    if not isinstance(side, IndexSide) or own.settings is None or other.settings is None:
        return set()
    if own.settings.where is None or own.settings.where == other.settings.where:
        return set()
    found = {*other.ranked.ids, *(key for leg in other.legs.values() for key in leg.ids)} - absent
    return found - side.passing(found, own.settings.where)


def _held_only_by(side: Side, other: Side, pairs: Iterable[tuple[Answer, Answer]], k: int) -> set[Id]:
    """The documents that `side` found and that `other` does not hold at all."""
    found: set[Id] = set()
    found_by_other: set[Id] = set()
    for own, others in pairs:
        found.update(own.ranked.ids[:k], *(leg.ids for leg in own.legs.values() if others.legs))
        found_by_other.update(others.ranked.ids, *(leg.ids for leg in others.legs.values()))
    absent = other.absent(found - found_by_other)
    # On a live index, a document may have been deleted from both sides since it was found.
    return absent - side.absent(absent, again=True)


def _unsteady(side: IndexSide, answer: Answer, k: int) -> str | None:
    """The cause to blame if the side does not repeat itself, as approximate search and replicas may not.

    Its list and its legs came from two requests, so only a side that repeats both has shown that it fuses wrongly.
    """
    assert answer.query is not None
    for again in side.legs([answer.query] * _REREADS):
        for (name, leg), reread in zip(answer.legs.items(), again.values(), strict=True):
            if list(reread.ids) != list(leg.ids):
                return leg_cause(name)
    repeats = all(side.search_again(answer.query)[:k] == answer.ranked.ids[:k] for _ in range(_REREADS))
    return None if repeats else UNKNOWN


def _weigh(changes: Sequence[QueryChange], steps: Sequence[Sequence[Step]], qrels: Qrels, k: int) -> None:
    """Fill in each query's nDCG, effects and blame. All the judged rankings go to trec_eval in one call."""
    numbers: dict[tuple[str, tuple[Id, ...]], str] = {}
    for change, taken in zip(changes, steps, strict=True):
        if change.id in qrels:
            for ids in (change.old, change.new, *(ids for step in taken for ids in (step.before, step.after))):
                numbers.setdefault((change.id, tuple(ids)), str(len(numbers)))
    ndcg: dict[tuple[str, tuple[Id, ...]], float] = {}
    if numbers:
        evaluator = Evaluator({number: qrels[name] for (name, _), number in numbers.items()}, k)
        [values] = evaluator.measure({number: ids for (_, ids), number in numbers.items()}, ["ndcg"]).values()
        ndcg = {ranking: values[number] for ranking, number in numbers.items()}

    for change, taken in zip(changes, steps, strict=True):
        change.old_ndcg, change.new_ndcg = (ndcg.get((change.id, tuple(ids))) for ids in (change.old, change.new))
        effects: defaultdict[str, Effect] = defaultdict(Effect)
        for cause, before, after, weight in taken:
            effect = effects[cause]
            effect.moved += weight * (1 - rank_biased_overlap(before, after))
            if change.id in qrels:
                gain = ndcg[change.id, tuple(after)] - ndcg[change.id, tuple(before)]
                effect.ndcg = (effect.ndcg or 0.0) + weight * gain
        change.effects = dict(effects)
        change.blame = strongest(effects, got_worse=(change.ndcg_change or 0) < -_NOISE)
