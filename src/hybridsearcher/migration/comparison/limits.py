"""Holding the figures to the thresholds, and saying how they stand against each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from hybridsearcher.errors import shown
from hybridsearcher.migration.comparison.changes import QueryChange, strongest
from hybridsearcher.migration.comparison.experiments import MISSING, leg_cause
from hybridsearcher.migration.comparison.figures import Figures, MetricChange, mean_of, total_effects
from hybridsearcher.migration.comparison.tables import counted

_ROUNDING = 1e-9


class Failure(NamedTuple):
    headline: str
    reason: str
    blame: str | None


def failures(figures: Figures) -> Iterator[Failure]:
    limits = figures.thresholds
    if (ndcg := figures.ndcg) and ndcg.change.mean < -limits.max_drop - _ROUNDING:
        headline = "Quality fell past the limit, though it may be noise" if ndcg.change.is_noise else "Search got worse"
        yield Failure(headline, told_quality(figures, ndcg), strongest(total_effects(figures.queries), got_worse=True))

    for queries, reason in _moved_too_far(figures):
        yield Failure("The results differ", reason, strongest(total_effects(queries), got_worse=False))

    hits = len({key for query in figures.queries for key in query.old})
    if len(figures.missing) > limits.max_missing * hits:
        examples = ", ".join(map(shown, figures.missing[:3]))
        reason = f"The new index lacks {len(figures.missing):,} of the {hits:,} documents in the old hits: {examples}"
        yield Failure("Documents are missing", f"{reason}{' and more' if figures.missing[3:] else ''}.", MISSING)

    for name in figures.legs:
        if leg_fails(figures, name):
            headline = f"The {name} leg went empty"
            yield Failure(headline, told_went_empty(figures, name), leg_cause(name))


def _moved_too_far(figures: Figures) -> Iterator[tuple[Sequence[QueryChange], str]]:
    """Results may move as far as they like only where judgements vouch for them."""
    limits, ndcg = figures.thresholds, figures.ndcg
    if not quality_holds(figures):
        if _too_low(figures, figures.overlap):
            reason = f"{told_overlap(figures, figures.queries)}; {told_min_overlap(figures)}."
            if ndcg and ndcg.change.mean >= -limits.max_drop:
                reason += f" The judgements do not rule out a drop in nDCG of more than {limits.max_drop:g}."
            yield figures.queries, reason
        return

    unjudged = [query for query in figures.queries if query.id not in figures.qrels]
    if _too_low(figures, mean_of(query.overlap for query in unjudged)):
        yield unjudged, f"{told_overlap(figures, unjudged, ' without judgements')}; {told_min_overlap(figures)}."

    # Any collection has a few hard queries whose hits churn, so these weigh only by their share of the judged ones.
    judged = [query for query in figures.queries if query.id in figures.qrels]
    unchanged_or_vouched = mean_of(query.overlap if scores_nothing(query) else 1.0 for query in judged)
    if _too_low(figures, unchanged_or_vouched):
        silent = list(filter(scores_nothing, judged))
        reason = (
            f"{told_overlap(figures, silent, ' with no relevant hit on either side')}, and judgements cannot vouch for "
            f"those. Even with the other judged queries counted as unchanged, overlap is {unchanged_or_vouched:.1%}; "
            f"{told_min_overlap(figures)}."
        )
        yield silent, reason


def scores_nothing(query: QueryChange) -> bool:
    """Whether the query has judgements that say nothing about either ranking."""
    return query.old_ndcg == query.new_ndcg == 0


def quality_holds(figures: Figures) -> bool:
    """Whether the judgements rule out a drop beyond the allowed one."""
    if (ndcg := figures.ndcg) is None or not ndcg.new:
        return False
    # One query gives no interval, so only a gain speaks for it.
    if ndcg.change.low is None:
        return ndcg.change.mean > 0
    return ndcg.change.low >= -figures.thresholds.max_drop - _ROUNDING


def leg_fails(figures: Figures, name: str) -> bool:
    """The other legs can hide a dead one, so it must still answer as large a share of queries as overlap demands."""
    leg = figures.legs[name]
    return _too_low(figures, 1 - leg.went_empty / leg.queries)


def _too_low(figures: Figures, share: float | None) -> bool:
    return share is not None and share < figures.thresholds.min_overlap - _ROUNDING


def told_went_empty(figures: Figures, name: str) -> str:
    leg = figures.legs[name]
    example = next(query.id for query in figures.queries if name in query.empty_legs)
    return (
        f"The {name} leg went empty for {leg.went_empty:,} of {leg.queries:,} queries, such as query {shown(example)}."
    )


def told_quality(figures: Figures, ndcg: MetricChange) -> str:
    return (
        f"Over {counted(len(figures.qrels), 'judged ')}, nDCG@{figures.k} went from {ndcg.old:.4f} to {ndcg.new:.4f} "
        f"({ndcg.change.mean:+.4f}, 95% interval {ndcg.interval}); the allowed drop is {figures.thresholds.max_drop:g}."
    )


def told_overlap(figures: Figures, queries: Sequence[QueryChange], which: str = "") -> str:
    overlaps = [query.overlap for query in queries if query.overlap is not None]
    return f"Over {counted(len(overlaps))}{which}, the top {figures.k} overlap by {fmean(overlaps):.1%} on average"


def told_min_overlap(figures: Figures) -> str:
    return f"at least {figures.thresholds.min_overlap:.1%} is required"
