"""The summary that the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hybridsearcher.migration.comparison.experiments import described
from hybridsearcher.migration.comparison.figures import Figures


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    legend: str
    """What the columns mean, for a reader who does not work on search."""


def counted(queries: int, which: str = "") -> str:
    return f"{queries:,} {which}{'query' if queries == 1 else 'queries'}"


def percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


def tables_of(figures: Figures) -> Iterator[Table]:
    if figures.metrics:
        yield _quality(figures)
    if figures.causes:
        yield _causes(figures)
    yield _similarity(figures)
    if figures.skipped:
        legend = "What one side could not be asked. A request counts under each construct that it has."
        yield Table(
            "Requests that were not replayed", ["construct", "requests"], [*figures.unexpressed.items()], legend
        )
    if figures.old.latency or figures.new.latency:
        yield _latency(figures)


def _quality(figures: Figures) -> Table:
    labels = ["old", "new", "change", "95% interval", "queries better", "queries worse"]
    columns = [
        [m.old, m.new, f"{m.change.mean:+.4f}", m.interval, m.change.better, m.change.worse]
        for m in figures.metrics.values()
    ]
    return Table(
        f"Quality on {counted(len(figures.qrels), 'judged ')}",
        ["", *figures.metrics],
        list(zip(labels, *columns, strict=True)),
        "Each runs from 0 to 1. nDCG rewards relevant hits near the top, recall is the share of the relevant documents "
        "that were found, and MRR is one over the first relevant hit's rank. If the interval holds 0, the change may "
        "be chance.",
    )


def _causes(figures: Figures) -> Table:
    judged = bool(figures.qrels)
    rows = [
        [described(name), cause.queries, percent(cause.share), *([f"{cause.ndcg:+.4f}"] if judged else [])]
        for name, cause in figures.causes.items()
    ]
    return Table(
        "What moved the hits",
        ["cause", "queries blamed", "share of movement", *(["nDCG"] if judged else [])],
        rows,
        "A leg is one of the searches, such as by text or by vector, that the fusion merges into the results. Each "
        "cause was tried by itself. Its share of movement is its part of all the change in the rankings"
        f"{', and nDCG is what it did to the mean' if judged else ''}.",
    )


def _similarity(figures: Figures) -> Table:
    legs = [
        [f"{name} leg{' (one side only)' if leg.overlap is None else ''}", percent(leg.overlap), None, leg.went_empty]
        for name, leg in figures.legs.items()
    ]
    return Table(
        f"Similarity of the top {figures.k}",
        ["list", "overlap", "rank-biased", "went empty"],
        [["results", percent(figures.overlap), percent(figures.rbo), None], *legs],
        "Overlap is the share of the hits that both sides return. Rank-biased overlap also sees their order and counts "
        "the first places most; 100% is the same ranking. Went empty counts the queries for which a leg found "
        "something on the old side and nothing on the new.",
    )


def _latency(figures: Figures) -> Table:
    rows = [
        [label, f"{side.latency.p50_ms:.1f}", f"{side.latency.p95_ms:.1f}", side.latency.searches]
        for label, side in (("old", figures.old), ("new", figures.new))
        if side.latency
    ]
    legend = "Searches for ids only, sent one at a time. 95% of them took no longer than p95."
    return Table("Latency", ["side", "median ms", "p95 ms", "searches"], rows, legend)
