"""The rules of `limits` in words: what each requires, and how it was broken."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean

from hybridsearcher.errors import shown
from hybridsearcher.migration.comparison.changes import QueryChange
from hybridsearcher.migration.comparison.figures import Figures, MetricChange
from hybridsearcher.migration.comparison.limits import Check, checks, held_to_overlap
from hybridsearcher.migration.comparison.tables import counted


def requirements(figures: Figures) -> list[str]:
    """What this comparison has to meet to pass."""
    limits = figures.thresholds
    least = f"at least {limits.min_overlap:.1%}"
    excuse = ", except on judged queries if enough of them show that quality held" if figures.qrels else ""
    share = f"at most {100 * limits.max_missing:g}%" if limits.max_missing else "none"
    phrases = {
        "quality": f"nDCG falls by at most {limits.max_drop:g}",
        "overlap": f"overlap of {least}{excuse}",
        "missing": f"{share} of the old hits missing from the new index",
        "leg": f"each leg still finds something for {least} of its queries",
    }
    return list(dict.fromkeys(phrases[check.rule] for check in checks(figures)))


def describe_failure(figures: Figures, check: Check) -> tuple[str, str]:
    """A headline and a reason."""
    ndcg, max_drop = figures.ndcg, figures.thresholds.max_drop
    match check.rule:
        case "quality":
            assert ndcg is not None
            noise = "Quality fell past the limit, though it may be noise"
            return noise if ndcg.change.is_noise else "Search got worse", describe_quality(figures, ndcg)
        case "overlap":
            held = held_to_overlap(figures)
            unjudged_only = len(held) < len(figures.queries)
            overlap = describe_overlap(figures, held, " without judgements" if unjudged_only else "")
            reason = f"{overlap}; {describe_min_overlap(figures)}."
            if ndcg and not unjudged_only and ndcg.change.mean >= -max_drop:
                reason += f" The judgements do not rule out a drop in nDCG of more than {max_drop:g}."
            return "The results differ", reason
        case "missing":
            missing = figures.missing
            examples = f"{', '.join(map(shown, missing[:3]))}{' and more' if missing[3:] else ''}"
            lacking = f"{len(missing):,} of the {figures.old_hits:,} documents in the old hits"
            return "Documents are missing", f"The new index lacks {lacking}: {examples}."
        case "leg":
            return f"The {check.leg} leg went empty", describe_empty_leg(figures, check.leg)


def describe_empty_leg(figures: Figures, name: str) -> str:
    leg = figures.legs[name]
    example = next(query.id for query in figures.queries if name in query.empty_legs)
    return (
        f"The {name} leg went empty for {leg.went_empty:,} of {leg.queries:,} queries, such as query {shown(example)}."
    )


def describe_quality(figures: Figures, ndcg: MetricChange) -> str:
    return (
        f"Over {counted(len(figures.qrels), 'judged ')}, nDCG@{figures.k} went from {ndcg.old:.4f} to {ndcg.new:.4f} "
        f"({ndcg.change.mean:+.4f}, 95% interval {ndcg.interval}); the allowed drop is {figures.thresholds.max_drop:g}."
    )


def describe_overlap(figures: Figures, queries: Sequence[QueryChange], which: str = "") -> str:
    overlaps = [query.overlap for query in queries if query.overlap is not None]
    return f"Over {counted(len(overlaps))}{which}, the top {figures.k} overlap by {fmean(overlaps):.1%} on average"


def describe_min_overlap(figures: Figures) -> str:
    return f"at least {figures.thresholds.min_overlap:.1%} is required"
