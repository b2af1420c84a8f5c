"""`compare`: its arguments, and the order in which the two sides are asked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import UTC, datetime
from itertools import islice
from typing import Any, cast

from hybridsearcher.batching import Progress
from hybridsearcher.errors import HybridSearchError, InvalidInputError, UnsupportedError, shown
from hybridsearcher.evaluation import Qrels, as_queries
from hybridsearcher.evaluation.judged import judged_queries
from hybridsearcher.evaluation.metrics import check_k
from hybridsearcher.evaluation.qrels import QrelsInput
from hybridsearcher.evaluation.queries import QueriesInput
from hybridsearcher.evaluation.sending import batches, naming_query
from hybridsearcher.migration.comparison.changes import QueryChange, changes_of
from hybridsearcher.migration.comparison.excerpts import Excerpts, read_excerpts
from hybridsearcher.migration.comparison.figures import SideSummary, Thresholds, worst_first
from hybridsearcher.migration.comparison.pairing import under_old_names
from hybridsearcher.migration.comparison.replay import NativeSide, native_if_able, read_log, replayable
from hybridsearcher.migration.comparison.report import Comparison
from hybridsearcher.migration.comparison.setups import Configurations
from hybridsearcher.migration.comparison.sides import IndexSide, RunSide, Side, SideInput, as_side
from hybridsearcher.query.arguments import Query, QueryOptions
from hybridsearcher.values import wrong_type

_TIMED_QUERIES = 50


def compare(
    old: SideInput,
    new: SideInput,
    queries: QueriesInput | Sequence[Mapping[str, Any]] | Mapping[Any, Mapping[str, Any]],
    qrels: QrelsInput | None = None,
    k: int = 10,
    max_drop: float = 0.01,
    min_overlap: float = 0.8,
    *,
    max_missing: float = 0.0,
    max_skipped: float = 0.0,
    parent_field: str | None = None,
    new_settings: QueryOptions | Callable[[Query], Query] | None = None,
    excerpts: bool = True,
    progress: Progress | None = None,
) -> Comparison:
    """Run the same queries on two sides, and say how far the hits moved, whether they got worse, and why.

    The result is inconclusive, and not `ok`, if the old side or the judgements give too little to go by.

    Args:
        old: A searcher, or a TREC run as a file or a mapping.
        new: The other side, in the same forms.
        queries: Queries as `evaluate` takes them, or a log of Elasticsearch or OpenSearch request bodies.
        qrels: Judgements, as `evaluate` takes them. Without them, only the similarity of the hits is measured.
        k: How many hits of each query count.
        max_drop: Fail if mean nDCG falls by more than this.
        min_overlap: Fail if mean overlap is below this, where no judgements rule out a fall. Also fail if a leg still
            finds something for less than this share of its queries.
        max_missing: Fail if the new index lacks more than this share of the old hits.
        max_skipped: The share of a log's requests that may be left out, because one side cannot run them.
        parent_field: If the new index holds one document for each chunk, the field with the chunk's old id.
        new_settings: Search options for the new side only, or a function that changes each `Query` for it.
        excerpts: Whether to read the start of each hit's text, for `to_html`.
        progress: Called as `progress(done, total)`.
    """
    check_k(k)
    thresholds = Thresholds(max_drop, min_overlap, max_missing, max_skipped)
    requests = read_log(queries)
    if requests is None and not (given := as_queries(cast(QueriesInput, queries))):
        raise InvalidInputError("There are no queries to compare.")
    old_side, new_side = as_side("old", old, k), as_side("new", new, k, parent_field)
    skipped: dict[str, list[str]] = {}
    if requests is None:
        given_anew = given
    else:
        old_side = native_if_able(old_side)
        new_side = native_if_able(new_side) if new_settings is None and parent_field is None else new_side
        given, given_anew, skipped = replayable(requests, old_side, new_side)
        if not given:
            constructs = Counter(name for names in skipped.values() for name in names).most_common(10)
            told = ", ".join(f"{name} ({count:,})" for name, count in constructs)
            raise UnsupportedError(f"None of the {len(requests):,} requests can be put to both sides: {told}.")
    if new_settings is not None and isinstance(new_side, RunSide):
        raise InvalidInputError("The new side is a saved run, so it cannot be searched with other settings.")
    asked, notes = _covered(given, old_side, new_side)
    if isinstance(old_side, NativeSide) and (count := old_side.uncompared(asked)):
        notes.append(f"{count:,} of the requests have metrics or aggregations inside buckets, which were not compared.")
    grades: Qrels = {}
    left_out = len(given) - len(asked)
    if qrels is not None:
        all_grades = judged_queries(given, qrels).qrels
        grades = judged_queries(asked, all_grades).qrels
        left_out = len(all_grades) - len(grades)
    asked_anew = {name: _with_settings(name, given_anew[name], new_settings) for name in asked}
    if isinstance(old_side, RunSide) and (depth := max(len(old_side.run[name].ids) for name in asked)) < k:
        # Otherwise the new side would be credited with hits that the run was too shallow to list.
        notes.append(f"The old run stops at rank {depth}, so the top {depth} are compared and not the top {k}.")
        k = depth

    _time_in_turns([(old_side, asked), (new_side, asked_anew)])
    changes: list[QueryChange] = []
    setups = Configurations(old_side, new_side)
    for batch in batches(asked):
        answers = old_side.answers(batch), new_side.answers({name: asked_anew[name] for name in batch})
        pairs = [(before, under_old_names(before, after)) for before, after in zip(*answers, strict=True)]
        changes += changes_of(old_side, new_side, batch, pairs, grades, k)
        for pair in pairs:
            setups.add(*pair)
        if progress:
            progress(len(changes), len(asked))

    changes = worst_first(changes)
    texts = Excerpts()
    if excerpts:
        try:
            texts = read_excerpts(old_side, new_side, changes)
        except HybridSearchError as error:  # They are only shown, and not worth a finished comparison.
            notes.append(f"The hits' text could not be read. {error}")
    return Comparison(
        old=SideSummary.of(old_side),
        new=SideSummary.of(new_side),
        date=datetime.now(UTC).replace(microsecond=0),
        k=k,
        thresholds=thresholds,
        queries=changes,
        left_out=left_out,
        skipped=skipped,
        is_replay=isinstance(old_side, NativeSide) or isinstance(new_side, NativeSide),
        qrels=grades,
        differences=setups.differences,
        unsearched=setups.unsearched,
        run_notes=notes,
        excerpts=texts,
    )


def _covered(asked: dict[str, Query], old: Side, new: Side) -> tuple[dict[str, Query], list[str]]:
    """The queries to compare. A gap in a run never counts in the new side's favour."""
    notes = []
    for label, side in (("old", old), ("new", new)):
        if not isinstance(side, RunSide):
            continue
        listed = {name: query for name, query in asked.items() if name in side.run and side.run[name].ids}
        if not listed:
            raise InvalidInputError(
                f"The {label} run has hits for none of the queries: their ids start {shown(list(islice(asked, 3)))} "
                f"and the run's {shown(list(islice(side.run, 3)))}."
            )
        if gaps := len(asked) - len(listed):
            outcome = "are left out" if side is old else "count as having found nothing"
            notes.append(f"The {label} run has no hits for {gaps:,} of {len(asked):,} queries, which {outcome}.")
        asked = listed if side is old else asked
    return asked, notes


def _with_settings(name: str, query: Query, settings: QueryOptions | Callable[[Query], Query] | None) -> Query:
    if settings is None:
        return query
    if callable(settings):
        with naming_query(name):
            if not isinstance(changed := settings(query), Query):
                raise wrong_type("What new_settings returns", "a Query", changed)
        return changed
    if not isinstance(settings, Mapping):
        raise wrong_type("new_settings", "a mapping of search options, or a function from Query to Query", settings)
    if unknown := settings.keys() - {setting.name for setting in fields(Query)}:
        raise InvalidInputError(f"new_settings has {shown(unknown.pop())}, which is not an option of a search.")
    return replace(query, **settings)


def _time_in_turns(sides: Sequence[tuple[Side, Mapping[str, Query]]]) -> None:
    """Send an even sample of the queries one at a time, since a batch has no latency for each query."""
    names = list(sides[0][1])
    count = min(len(names), _TIMED_QUERIES)
    turns = [(side, queries) for side, queries in sides if isinstance(side, IndexSide)]
    for side, queries in turns:
        side.warm_up(names[-1], queries[names[-1]])
    for number in range(count):
        name = names[number * len(names) // count]
        for side, queries in turns:
            side.time(name, queries[name])
        turns.reverse()
