"""From figures to a verdict that claims no more than they show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from hybridsearcher.errors import shown
from hybridsearcher.evaluation.judged import NOTHING_RELEVANT
from hybridsearcher.migration.comparison.changes import QueryChange, unsteady_part
from hybridsearcher.migration.comparison.experiments import MISSING, UNKNOWN, described, leg_cause
from hybridsearcher.migration.comparison.figures import Figures
from hybridsearcher.migration.comparison.limits import checks, lacks_evidence, quality_holds
from hybridsearcher.migration.comparison.tables import counted
from hybridsearcher.migration.comparison.wording import (
    describe_empty_leg,
    describe_failure,
    describe_min_overlap,
    describe_overlap,
    describe_quality,
)

Status: TypeAlias = Literal["passed", "failed", "inconclusive"]

_FIELD_KINDS = {"text": "text", "dense": "vector", "sparse": "sparse vector"}


class Verdict(NamedTuple):
    status: Status
    headline: str
    reasons: list[str]
    blame: str | None


def decide(figures: Figures) -> Verdict:
    status, headline, reasons, blame = _outcome(figures)
    if figures.ndcg and (quality := describe_quality(figures, figures.ndcg)) not in reasons:
        reasons.append(quality)
    mover = next(iter(figures.causes), None)
    if blame is not None and blame != mover:
        reasons.append(f"The failure is blamed on {described(blame)}.")
    if mover is not None:
        reasons.append(_main_cause(figures, mover))
    reservations = []
    if (counts := figures.counts)["totals_changed"] or counts["facets_changed"]:
        reservations.append("totals or facets changed")
        reasons.append(
            f"Of the {counted(counts['queries'])} with a total or facets, the total changed for "
            f"{counts['totals_changed']:,} and a facet for {counts['facets_changed']:,}."
        )
    if figures.skipped:
        reservations.append("not every request was replayed")
        commonest = ", ".join(f"{name} ({count:,})" for name, count in islice(figures.unexpressed.items(), 5))
        given = len(figures.skipped) + len(figures.queries)
        reasons.append(f"{len(figures.skipped):,} of {given:,} requests could not be replayed: {commonest}.")
    if figures.unsearched:
        reservations.append("not every field was searched")
        fields = " or ".join(
            f"the {_FIELD_KINDS.get(kind, kind)} field {shown(path)}" for path, kind in figures.unsearched.items()
        )
        reasons.append(f"No query searched {fields}, so a fault there would not show.")
    if reservations and status == "passed":
        headline += f", but {' and '.join(reservations)}"
    return Verdict(status, headline, reasons, blame)


def notes(figures: Figures) -> Iterator[str]:
    """What a reader should know whichever way the verdict went."""
    total = len(figures.queries)
    yield from figures.run_notes
    was, now = figures.old.documents, figures.new.documents
    if was is not None and now is not None and was != now:
        yield f"The indexes hold different numbers of documents: {was:,} in the old and {now:,} in the new."
    if altered := len(figures.excerpts.altered):
        yield f"The text differs between the sides for {altered:,} of the documents in the hits."
    if 0 < len(figures.qrels) < total:
        yield f"{total - len(figures.qrels):,} of {total:,} queries have no judgements, and are held to overlap alone."
    if blank := _blank(figures):
        yield f"Neither side found anything for {blank:,} of {total:,} queries, which are left out of the overlap."
    if unseen := figures.changes_judged[1]:
        yield f"{unseen:,} of {total:,} queries changed but have no relevant hit on either side, which nDCG misses."
    for check in checks(figures):
        if check.rule == "leg" and not check.broken and figures.legs[check.leg].went_empty:
            yield describe_empty_leg(figures, check.leg)
    for side, count in Counter(side for query in figures.queries for side in query.misfused).items():
        yield f"For {count:,} of {total:,} queries, the {side} side's list is not the requested fusion of its own legs."
    for cause, count in Counter(query.unsteady for query in figures.queries if query.unsteady).items():
        yield f"For {count:,} of {total:,} queries, {unsteady_part(cause)} gave other hits when asked again."
    if MISSING in figures.causes and any(leg_cause(name) in figures.causes for name in figures.legs):
        yield "Missing documents also shift BM25's statistics, which can move a text leg a little."
    if any(UNKNOWN in query.effects and not query.unsteady for query in figures.queries):
        why = "a reranked, sorted or grouped list is not made again from its legs"
        if figures.has_run or figures.is_replay:
            why = f"{'a saved run' if figures.has_run else 'a request that is sent as it is'} has no legs to swap"
        yield f"Some changes cannot be traced: {why}."


def _outcome(figures: Figures) -> Verdict:
    if broken := [check for check in checks(figures) if check.broken]:
        told = [describe_failure(figures, check) for check in broken]
        return Verdict("failed", told[0][0], [reason for _, reason in told], broken[0].blame)
    blame = next(iter(figures.causes), None)
    if doubt := _doubt(figures):
        return Verdict("inconclusive", "Nothing is shown either way", [doubt], blame)
    overlap = describe_overlap(figures, figures.queries)
    if (ndcg := figures.ndcg) is None:
        moved = figures.causes or figures.overlap != 1
        headline = "The results are similar" if moved else "The results are the same"
        reasons = [
            f"{overlap}; {describe_min_overlap(figures)}.",
            "Without judgements, this says nothing about quality.",
        ]
        return Verdict("passed", headline, reasons, blame)
    reasons = [describe_quality(figures, ndcg), f"{overlap}."]
    if figures.causes and (ndcg.change.low is None or not quality_holds(figures)):
        reasons.append("The mean is within the allowed drop, but these queries cannot rule out a larger one.")
        return Verdict("passed", "Quality is within the limit on average", reasons, blame)
    if ndcg.change.mean < 0 and not ndcg.change.is_noise:
        return Verdict("passed", "Quality fell, but within the limit", reasons, blame)
    return Verdict("passed", "No regression on the judged queries", reasons, blame)


def _main_cause(figures: Figures, mover: str) -> str:
    if mover != UNKNOWN:
        return f"The main cause of change is {described(mover)}."
    if figures.has_run:
        return "A saved run holds only the final rankings, so most of the change cannot be traced to a leg."
    return "Most of the change cannot be traced to a leg, to the documents or to the fusion."


def _doubt(figures: Figures) -> str | None:
    """Why a comparison that breaks no rule is still inconclusive, or None."""
    total = len(figures.queries)
    if 2 * (blank := _blank(figures)) > total:
        return f"Neither side found anything for {blank:,} of {total:,} queries. Are the indexes loaded?"
    if len(figures.skipped) > figures.thresholds.max_skipped * (total + len(figures.skipped)):
        return "The requests that were replayed pass. To accept that as a pass, raise max_skipped (--max-skipped)."
    needed = [query for query in figures.queries if not figures.qrels or query.id in figures.qrels]
    given = len(needed) + figures.left_out
    if 2 * (unanswered := figures.left_out + sum(map(_has_no_baseline, needed))) > given:
        which = "judged " if figures.qrels else ""
        return f"The old side found nothing for {unanswered:,} of {counted(given, which)}, so it is no baseline."
    if (ndcg := figures.ndcg) and not ndcg.old and not ndcg.new:
        return NOTHING_RELEVANT
    if lacks_evidence(figures):
        seen, unseen = figures.changes_judged
        return (
            f"{describe_overlap(figures, figures.queries)}. Of the {counted(seen + unseen, 'judged ')} that changed, "
            f"{unseen:,} had no relevant hit on either side, which leaves too few to show that quality held."
        )
    return None


def _has_no_baseline(query: QueryChange) -> bool:
    """A query that only counts has no hits on either side, and still an overlap."""
    return not query.old and bool(query.new or query.overlap is None)


def _blank(figures: Figures) -> int:
    return sum(query.overlap is None for query in figures.queries)
