"""The figures over all the queries of a comparison."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cached_property
from math import ceil
from statistics import fmean, median

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation import Difference, Qrels, paired_difference
from hybridsearcher.evaluation.metrics import Evaluator
from hybridsearcher.migration.comparison.changes import Effect, QueryChange
from hybridsearcher.migration.comparison.excerpts import Excerpts
from hybridsearcher.migration.comparison.sides import RunSide, Side
from hybridsearcher.schema import Id
from hybridsearcher.values import as_float

_WORST_LISTED = 10


@dataclass(frozen=True)
class Thresholds:
    max_drop: float
    min_overlap: float
    max_missing: float
    max_skipped: float = 0.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 <= as_float(name, value) <= 1:
                raise InvalidInputError(f"{name} must be from 0 to 1, not {shown(value)}.")


@dataclass(frozen=True)
class Latency:
    """Milliseconds for one search at a time, ids only, over a sample of the queries."""

    p50_ms: float
    p95_ms: float
    searches: int


@dataclass(frozen=True)
class SideSummary:
    """`name` is a URL with its secrets masked, or a run's path. A run has none of the rest."""

    name: str
    engine: str | None = None
    latency: Latency | None = None
    documents: int | None = None

    @classmethod
    def of(cls, side: Side) -> SideSummary:
        if isinstance(side, RunSide):
            return cls(side.label)
        taken = sorted(1000 * seconds for seconds in side.seconds)
        latency = Latency(median(taken), taken[ceil(0.95 * len(taken)) - 1], len(taken))
        return cls(side.label, f"{side.description.engine} {side.description.version}", latency, side.count())


@dataclass(frozen=True)
class MetricChange:
    old: float
    new: float
    change: Difference

    @property
    def interval(self) -> str:
        low, high = self.change.low, self.change.high
        return "unknown" if low is None or high is None else f"{low:+.4f} to {high:+.4f}"


@dataclass(frozen=True)
class Cause:
    """The queries blamed on a cause, its share of all movement, and what it does to mean nDCG."""

    queries: int
    share: float
    ndcg: float | None


@dataclass(frozen=True)
class LegChange:
    """The mean overlap of a leg's own top k, and the number of queries for which it went empty."""

    overlap: float | None
    """None if only one side has the leg."""
    went_empty: int
    queries: int


@dataclass(frozen=True, kw_only=True)
class Figures:
    """Everything that a comparison measured.

    Attributes:
        old: The old side's name, document count and latency.
        new: The same for the new side.
        date: When the comparison ran, in UTC.
        thresholds: The limits that decide the verdict.
        differences: How the two set-ups differ, in sentences.
        is_replay: Whether the queries were a log of requests.
        queries: Every query with both its rankings, the worst first.
        qrels: The judgements.
        run_notes: Notes made while the queries ran.
        excerpts: The start of each hit's text.
    """

    old: SideSummary
    new: SideSummary
    date: datetime
    k: int
    """The depth that was compared: less than was asked for, if the old side is a shallower run."""
    thresholds: Thresholds
    differences: Sequence[str]
    unsearched: Mapping[str, str]
    """The kind of each text or vector field that no query searched, by path."""
    left_out: int
    """How many queries the old run has no hits for; with judgements, only the judged ones."""
    skipped: Mapping[str, Sequence[str]] = field(repr=False)
    """The requests of a log that one side could not be given, each with the constructs that stood in the way."""
    is_replay: bool
    queries: Sequence[QueryChange] = field(repr=False)
    qrels: Qrels = field(repr=False)
    run_notes: Sequence[str] = field(repr=False)
    excerpts: Excerpts = field(repr=False)

    @property
    def has_run(self) -> bool:
        """Whether either side is a saved run."""
        return self.old.engine is None or self.new.engine is None

    @cached_property
    def unexpressed(self) -> dict[str, int]:
        """How many requests each construct kept out, the commonest first."""
        return dict(Counter(name for constructs in self.skipped.values() for name in constructs).most_common())

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many queries have a total or facets, and for how many of them each changed."""
        counting = [query.counts for query in self.queries if query.counts is not None]
        return {
            "queries": len(counting),
            "totals_changed": sum(any(change.facet is None for change in changes) for changes in counting),
            "facets_changed": sum(any(change.facet is not None for change in changes) for changes in counting),
        }

    @cached_property
    def overlap(self) -> float | None:
        """The mean over the queries for which either side found something."""
        return mean_of(query.overlap for query in self.queries)

    @cached_property
    def rbo(self) -> float | None:
        """The mean rank-biased overlap, which also sees the order of the hits."""
        return mean_of(query.rbo for query in self.queries)

    @cached_property
    def metrics(self) -> dict[str, MetricChange]:
        """nDCG, recall and MRR over the judged queries; empty without judgements."""
        if not self.qrels:
            return {}
        evaluator, names = Evaluator(self.qrels, self.k), ("ndcg", "recall", "mrr")
        old = evaluator.measure({query.id: query.old for query in self.queries}, names)
        new = evaluator.measure({query.id: query.new for query in self.queries}, names)
        columns = {name: (list(old[name].values()), list(new[name].values())) for name in old}
        return {
            name: MetricChange(fmean(before), fmean(after), paired_difference(before, after))
            for name, (before, after) in columns.items()
        }

    @property
    def ndcg(self) -> MetricChange | None:
        """The change in nDCG, or None without judgements."""
        return self.metrics.get(f"ndcg@{self.k}")

    @cached_property
    def legs(self) -> dict[str, LegChange]:
        """How each leg changed, by name."""
        overlaps: defaultdict[str, list[float | None]] = defaultdict(list)
        for query in self.queries:
            for name, value in query.leg_overlap.items():
                overlaps[name].append(value)
        emptied = Counter(name for query in self.queries for name in query.empty_legs)
        return {name: LegChange(mean_of(values), emptied[name], len(values)) for name, values in overlaps.items()}

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """Whatever moved any hit, the largest share first."""
        effects = total_effects(self.queries)
        blamed = Counter(query.blame for query in self.queries)
        moved = sum(effect.moved for effect in effects.values())
        return {
            cause: Cause(
                blamed[cause], effect.moved / moved, (effect.ndcg or 0) / len(self.qrels) if self.qrels else None
            )
            for cause, effect in sorted(effects.items(), key=lambda pair: -pair[1].moved)
        }

    @cached_property
    def missing(self) -> list[Id]:
        """The old side's hits that the new index does not hold."""
        return list(dict.fromkeys(key for query in self.queries for key in query.missing))

    @cached_property
    def old_hits(self) -> int:
        """How many documents the old side returned."""
        return len({key for query in self.queries for key in query.old})

    @cached_property
    def changes_judged(self) -> tuple[int, int]:
        """Of the judged queries that changed, how many have a relevant hit on some side, and how many have none."""
        changed = [query for query in self.queries if query.id in self.qrels and query.old != query.new]
        seen = sum(bool(query.old_ndcg or query.new_ndcg) for query in changed)
        return seen, len(changed) - seen

    @property
    def worst(self) -> list[QueryChange]:
        """Up to ten queries that got worse, or that changed if they have no judgements."""
        changed = [query for query in self.queries if query.old != query.new or query.empty_legs or query.counts]
        worse = [
            query
            for query in changed
            if query.ndcg_change is None or query.ndcg_change < 0 or query.empty_legs or query.counts
        ]
        return worse[:_WORST_LISTED]


def worst_first(changes: Iterable[QueryChange]) -> list[QueryChange]:
    return sorted(
        changes, key=lambda query: (query.ndcg_change or 0, 1 if query.rbo is None else query.rbo, not query.empty_legs)
    )


def mean_of(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def total_effects(queries: Iterable[QueryChange]) -> dict[str, Effect]:
    totals: defaultdict[str, Effect] = defaultdict(Effect)
    for query in queries:
        for cause, effect in query.effects.items():
            totals[cause].moved += effect.moved
            totals[cause].ndcg = (totals[cause].ndcg or 0) + (effect.ndcg or 0)
    return totals
