"""`tune`: the best fusion, weights and window for a set of judged queries, and whether the gain is real."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING

from hybridsearcher.batching import Progress
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.code import search_code
from hybridsearcher.evaluation.grid import Fetched, Grid, held_out_scores, score_settings
from hybridsearcher.evaluation.judged import NOTHING_RELEVANT, judged_queries
from hybridsearcher.evaluation.metrics import METRICS, Evaluator
from hybridsearcher.evaluation.qrels import Qrels, QrelsInput, as_qrels
from hybridsearcher.evaluation.queries import QueriesInput
from hybridsearcher.evaluation.runs import NOTHING, check_runs, legs_of
from hybridsearcher.evaluation.sending import batches, naming_query, send_batch
from hybridsearcher.evaluation.significance import paired_difference
from hybridsearcher.evaluation.trials import Trial, Tuning
from hybridsearcher.fusion import RRF, Fusion, Ranked
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.defaults import legs_by_name
from hybridsearcher.query.legs import LEG_CLASSES, Leg, Order, follows_others

if TYPE_CHECKING:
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
    """Find the fusion, weights and window that score best, and say whether they beat plain RRF by more than noise.

    Each query's legs are fetched once, at the deepest window, and every combination is then tried on the client.

    Args:
        searcher: The index to search.
        queries: A file of queries, a mapping from id to a `Query` or a text, or a list of those, numbered from 1.
        qrels: A file of judgements, or each document's grade by query, as in `{"q1": {"doc": 1}}`.
        k: How many hits of each query are judged.
        metric: "ndcg", "recall", "mrr" or "map".
        folds: How many parts the queries are split into for cross-validation.
        fusions: The methods to try. By default, `RRF` with k of 3, 10, 30, 60 and 120; `Condorcet()`; and, if every leg
            has scores, min-max with sum and mnz, and z-score with sum.
        weights: The rows of weights to try. By default, equal ones and every split of 1 into tenths for two legs, or
            coarser parts for more. A row has one weight for each leg, in the order of the first query that has them
            all; if none has, text, dense, sparse and then rankings.
        windows: The windows to try. By default 30, 100 and 200, each at least `k` and at most the engine's cap.
        progress: Called as `progress(done, total)`.
    """
    judged, grid = judged_queries(queries, qrels), Grid(k, fusions, weights, windows)
    _check(len(judged.queries), metric, folds)
    report: Progress = progress or (lambda done, total: None)
    description, count = searcher.describe(), len(judged.queries)
    grid = replace(grid, deepest_allowed=description.limits.window)
    found: dict[str, dict[str, Ranked]] = {}
    for batch in batches(judged.queries):
        deep = {name: _at_depth(query, grid.deepest, grid.deepest_allowed) for name, query in batch.items()}
        found |= send_batch(searcher.search_legs, deep)
        report(len(found), 2 * count)
    asked = {name: legs_by_name(query, description.schema, searcher.embedder) for name, query in judged.queries.items()}
    names = _leg_order(asked)
    _check_legs(len(names))

    tuning = _try_grid(
        names,
        {name: _fetched(names, asked[name], legs) for name, legs in found.items()},
        judged.qrels,
        grid,
        metric,
        folds,
        lambda done, total: report(count + count * done // total, 2 * count),
    )
    notes = [*judged.notes, *_absent_legs(names, asked), *tuning.notes]
    return replace(tuning, code=search_code(tuning.recommended, k, judged.queries, asked), notes=notes)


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
    """Tune the fusion of saved runs. Every query in `qrels` counts.

    The other arguments are the same as for an index. See `tune`.

    Args:
        runs: The runs by name, as `read_run` gives them.
    """
    if not isinstance(runs, Mapping):
        raise InvalidInputError(f'runs must map a name to each run, as in {{"text": run}}, not {shown(runs)}.')
    grades, grid = as_qrels(qrels), Grid(k, fusions, weights, windows)
    check_runs(runs.values())
    _check(len(grades), metric, folds)
    _check_legs(len(runs))
    fetched = {query: Fetched(legs_of(runs.values(), query)) for query in grades}
    tuning = _try_grid(list(runs), fetched, grades, grid, metric, folds, progress)
    trial = tuning.recommended
    options = f"fusion={trial.fusion!r}, weights={list(trial.weights.values())}, window={trial.window}"
    return replace(tuning, code=f"fuse_runs(runs, {options})")


def _try_grid(
    names: Sequence[str],
    fetched: Mapping[str, Fetched],
    grades: Qrels,
    grid: Grid,
    metric: str,
    folds: int,
    progress: Progress | None,
) -> Tuning:
    scored = all(leg.scores or not leg.ids for found in fetched.values() for leg in found.legs)
    settings = grid.settings(len(names), scored=scored)
    scores = []
    for row in score_settings(fetched, settings, Evaluator(grades, grid.k), metric):
        scores.append(row)
        if progress:
            progress(len(scores), len(settings))

    trials = [
        Trial(fusion, dict(zip(names, shares, strict=True)), window, fmean(row))
        for (window, fusion, shares), row in zip(settings, scores, strict=True)
    ]
    baseline = trials[0]
    trials.sort(key=lambda trial: -trial.score)
    best, folds = trials[0], min(folds, len(grades))
    held_out = held_out_scores(scores, folds)
    return Tuning(
        metric=f"{metric}@{grid.k}",
        queries=len(grades),
        folds=folds,
        baseline=baseline,
        trials=trials,
        cross_validated=fmean(held_out),
        gain=paired_difference(scores[0], held_out),
        code="",
        notes=[] if best.score else [NOTHING_RELEVANT],
    )


def _at_depth(query: Query, window: int, deepest_allowed: int) -> Query:
    """A leg that follows the others is fetched whole, since at a shallower window its later ids move up."""
    legs = query.legs and [replace(leg, window=deepest_allowed if follows_others(leg) else None) for leg in query.legs]
    return replace(query.plain(), legs=legs, window=window, fusion=RRF(), mode="auto", limit=1, offset=0, rerank=None)


def _leg_order(asked: Mapping[str, Mapping[str, Leg]]) -> list[str]:
    """The order of the first query that has every leg; failing that, text, dense, sparse and then rankings."""
    kinds: dict[str, type[Leg]] = {}
    for query, legs in asked.items():
        for name, leg in legs.items():
            if kinds.setdefault(name, type(leg)) is not type(leg):
                with naming_query(query):
                    raise InvalidInputError(
                        f"The leg {shown(name)} is a {leg.kind} leg here but a {kinds[name].kind} leg in an earlier "
                        "query, so one search call cannot serve both. Give them different names."
                    )
    complete = next((legs for legs in asked.values() if len(legs) == len(kinds)), None)
    return list(complete or sorted(kinds, key=lambda name: LEG_CLASSES.index(kinds[name])))


def _fetched(names: Sequence[str], asked: Mapping[str, Leg], found: Mapping[str, Ranked]) -> Fetched:
    return Fetched(
        [found.get(name, NOTHING) for name in names],
        [at for at, name in enumerate(names) if follows_others(asked.get(name))],
        next(iter(found.values())) if len(found) == 1 else None,
        [at for at, name in enumerate(names) if isinstance(asked.get(name), Order)],
    )


def _absent_legs(names: Sequence[str], asked: Mapping[str, Mapping[str, Leg]]) -> Iterator[str]:
    for name in names:
        if absent := sum(name not in legs for legs in asked.values()):
            yield f"{absent:,} of {len(asked):,} queries have no {name} leg. Leave it out of the call for such a query."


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
