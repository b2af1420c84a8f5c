"""`tune`: the best fusion, weights and window for a set of judged queries, and whether the gain is real."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

from hybridsearcher.batching import Progress
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.code import legs_by_name, search_code
from hybridsearcher.evaluation.grid import Grid, held_out_scores, score_settings
from hybridsearcher.evaluation.judged import NOTHING_RELEVANT, batches, judged_queries
from hybridsearcher.evaluation.metrics import METRICS, Judge
from hybridsearcher.evaluation.qrels import QrelsInput, as_qrels
from hybridsearcher.evaluation.queries import QueriesInput
from hybridsearcher.evaluation.runs import Run, check_runs, legs_of
from hybridsearcher.evaluation.significance import paired_difference
from hybridsearcher.evaluation.trials import Trial, Tuning
from hybridsearcher.fusion import RRF, Fusion, Ranked

if TYPE_CHECKING:
    from hybridsearcher.legs import Leg
    from hybridsearcher.query import Query
    from hybridsearcher.searcher import HybridSearcher


def tune(
    searcher: HybridSearcher,
    queries: QueriesInput,
    qrels: QrelsInput,
    k: int = 10,
    *,
    metric: str = "ndcg",
    folds: int = 5,
    fusions: Sequence[Fusion] | None = None,
    weights: Sequence[Sequence[float]] | None = None,
    windows: Sequence[int] | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """Try every combination of `fusions`, `weights` (one row a trial, in leg order) and `windows` against plain RRF.

    Each query's legs are fetched once, at the deepest window. `progress` gets (steps done, total).
    """
    judged, grid = judged_queries(queries, qrels), Grid(k, fusions, weights, windows)
    _check(len(judged.queries), metric, folds)
    report: Progress = progress or (lambda done, total: None)
    runs: defaultdict[str, Run] = defaultdict(dict)
    examples: dict[str, Leg] = {}
    fetched, count = 0, len(judged.queries)
    for batch in batches(judged.queries):
        found = searcher.search_legs([_at_depth(query, grid.deepest) for query in batch.values()])
        for name, legs in zip(batch, found, strict=True):
            for leg, ranked in legs.items():
                runs[leg][name] = ranked
            if not examples.keys() >= legs.keys():
                examples |= legs_by_name(batch[name], legs)
        _check_legs(len(runs))
        fetched += len(batch)
        report(fetched, 2 * count)

    tuning = tune_runs(
        runs,
        judged.qrels,
        k,
        metric=metric,
        folds=folds,
        fusions=fusions,
        weights=weights,
        windows=windows,
        progress=lambda done, total: report(count + count * done // total, 2 * count),
    )
    return replace(tuning, code=search_code(tuning.best, examples), notes=judged.notes + tuning.notes)


def tune_runs(
    runs: Mapping[str, Mapping[str, Ranked]],
    qrels: QrelsInput,
    k: int = 10,
    *,
    metric: str = "ndcg",
    folds: int = 5,
    fusions: Sequence[Fusion] | None = None,
    weights: Sequence[Sequence[float]] | None = None,
    windows: Sequence[int] | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """`tune` for runs that exist already, by name. Every query in `qrels` counts."""
    if not isinstance(runs, Mapping):
        raise InvalidInputError(f'runs must map a name to each run, as in {{"text": run}}, not {shown(runs)}.')
    grades, grid = as_qrels(qrels), Grid(k, fusions, weights, windows)
    check_runs(runs.values())
    _check(len(grades), metric, folds)
    _check_legs(len(runs))
    legs = {query: legs_of(runs.values(), query) for query in grades}
    scored = all(leg.scores or not leg.ids for found in legs.values() for leg in found)
    settings = grid.settings(len(runs), scored=scored)
    scores = []
    for row in score_settings(legs, settings, Judge(grades, k), metric):
        scores.append(row)
        if progress:
            progress(len(scores), len(settings))

    trials = [
        Trial(fusion, dict(zip(runs, shares, strict=True)), window, fmean(row))
        for (window, fusion, shares), row in zip(settings, scores, strict=True)
    ]
    baseline = trials[0]
    trials.sort(key=lambda trial: -trial.score)
    best, folds = trials[0], min(folds, len(grades))
    held_out = held_out_scores(scores, folds)
    options = f"fusion={best.fusion!r}, weights={list(best.weights.values())}"
    return Tuning(
        metric=f"{metric}@{k}",
        queries=len(grades),
        folds=folds,
        baseline=baseline,
        trials=trials,
        cross_validated=fmean(held_out),
        gain=paired_difference(scores[0], held_out),
        code=f"fuse_runs(runs, {options}, window={best.window})",
        notes=[] if best.score else [NOTHING_RELEVANT],
    )


def _at_depth(query: Query, window: int) -> Query:
    legs = query.legs and [replace(leg, window=None) for leg in query.legs]
    return replace(query, legs=legs, window=window, fusion=RRF(), mode="auto", limit=1, offset=0, rerank=None)


def _check(queries: int, metric: object, folds: object) -> None:
    if not isinstance(metric, str) or metric not in METRICS:
        raise InvalidInputError(f"metric must be one of {', '.join(map(repr, METRICS))}, not {shown(metric)}.")
    if type(folds) is not int or folds < 2:
        raise InvalidInputError(f"folds must be a whole number of at least 2, not {shown(folds)}.")
    if queries < 2:
        raise InvalidInputError("Tuning needs at least two judged queries: some to choose on, and some to check on.")


def _check_legs(legs: int) -> None:
    if legs < 2:
        raise InvalidInputError(
            "There is only one leg, so there is no fusion to tune. Give the queries vectors, or the index a model."
        )
