"""The rules that a comparison must keep to pass. `wording` puts them into words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from hybridsearcher.migration.comparison.changes import QueryChange, strongest
from hybridsearcher.migration.comparison.experiments import MISSING, leg_cause
from hybridsearcher.migration.comparison.figures import Figures, mean_of, total_effects

_ROUNDING = 1e-9
_ENOUGH_EVIDENCE = 10


class Check(NamedTuple):
    """How the figures stand against one rule, and what is to blame if it is broken."""

    rule: Literal["quality", "overlap", "missing", "leg"]
    broken: bool
    blame: str | None
    leg: str = ""


def checks(figures: Figures) -> Iterator[Check]:
    """Each rule that applies, the gravest first."""
    limits = figures.thresholds
    if ndcg := figures.ndcg:
        fell = ndcg.change.mean < -limits.max_drop - _ROUNDING
        yield Check("quality", fell, strongest(total_effects(figures.queries), got_worse=True))
    held = held_to_overlap(figures)
    moved = _too_low(figures, mean_of(query.overlap for query in held))
    yield Check("overlap", moved, strongest(total_effects(held), got_worse=False))
    if figures.new.engine:
        yield Check("missing", len(figures.missing) > limits.max_missing * figures.old_hits, MISSING)
    for name, leg in figures.legs.items():
        # The other legs can hide a dead one, so it must still answer as large a share of queries as overlap demands.
        yield Check("leg", _too_low(figures, 1 - leg.went_empty / leg.queries), leg_cause(name), name)


def held_to_overlap(figures: Figures) -> Sequence[QueryChange]:
    """The queries that must meet the minimum overlap.

    Judged queries are exempt if quality holds, or if too few of them show whether it does.
    """
    if quality_holds(figures) or lacks_evidence(figures):
        return [query for query in figures.queries if query.id not in figures.qrels]
    return figures.queries


def quality_holds(figures: Figures) -> bool:
    """Whether the judgements rule out a drop beyond the allowed one."""
    if (ndcg := figures.ndcg) is None or not ndcg.new:
        return False
    # One query gives no interval, so only a gain speaks for it.
    if ndcg.change.low is None:
        return ndcg.change.mean > 0
    return ndcg.change.low >= -figures.thresholds.max_drop - _ROUNDING


def lacks_evidence(figures: Figures) -> bool:
    """Whether the results differ, and nDCG sees too few of the changes for its interval to mean anything."""
    seen, unseen = figures.changes_judged
    return _too_low(figures, figures.overlap) and seen < min(_ENOUGH_EVIDENCE, unseen)


def _too_low(figures: Figures, share: float | None) -> bool:
    return share is not None and share < figures.thresholds.min_overlap - _ROUNDING
