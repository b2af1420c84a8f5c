"""The textbook score formulas: how one leg is normalised, and how the legs are then combined."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from hybridsearcher.fusion.legs import Id, ScoreKind


class Column(NamedTuple):
    """One leg after normalising. Its weight is above zero, and no id repeats."""

    ids: Sequence[Id]
    scores: Sequence[float]
    weight: float


Norm = Callable[[Sequence[float]], Sequence[float]]
Combine = Callable[[Sequence[Column]], dict[Id, float]]


def as_given(kind: ScoreKind | None, scores: Sequence[float]) -> Sequence[float]:
    return scores


class Formula(NamedTuple):
    """A family of score fusions: each leg goes through `transform` and one of `norms`, then all through a combine."""

    norms: Mapping[str, Norm]
    combines: Mapping[str, Combine]
    transform: Callable[[ScoreKind | None, Sequence[float]], Sequence[float]] = as_given
    drops_zero_scores: bool = False
    spellings: Mapping[str, str] = {}
    refused: frozenset[tuple[str, str]] = frozenset()


def unchanged(scores: Sequence[float]) -> Sequence[float]:
    return scores


def min_max(scores: Sequence[float]) -> Sequence[float]:
    ordered = sorted(scores)  # They come in order, so this is quicker than min and max.
    low, spread = ordered[0], ordered[-1] - ordered[0]
    return [(score - low) / spread for score in scores] if spread else [1.0] * len(scores)


def l2(scores: Sequence[float]) -> Sequence[float]:
    length = math.hypot(*scores)
    if length == math.inf:
        raise OverflowError
    return [score / length for score in scores] if length else scores


def z_score(scores: Sequence[float]) -> Sequence[float]:
    # The mean of equal scores can miss them by a rounding error, which the division would blow up.
    if min(scores) == max(scores):
        return [0.0] * len(scores)
    mean = math.fsum(scores) / len(scores)
    root = math.sqrt(len(scores))
    return [score * root for score in l2([score - mean for score in scores])]


def weighted_sum(columns: Sequence[Column]) -> dict[Id, float]:
    totals: dict[Id, float] = {}
    so_far = totals.get
    for ids, scores, weight in columns:
        terms = zip(ids, scores if weight == 1 else [weight * score for score in scores], strict=True)
        if not totals:
            totals.update(terms)
            continue
        for doc, term in terms:
            totals[doc] = so_far(doc, 0.0) + term
    return totals


def sum_times_legs(columns: Sequence[Column]) -> dict[Id, float]:
    found_by = Counter(chain.from_iterable(column.ids for column in columns))
    return {doc: total * found_by[doc] for doc, total in weighted_sum(columns).items()}


def weighted_max(columns: Sequence[Column]) -> dict[Id, float]:
    best: dict[Id, float] = {}
    for ids, scores, weight in columns:
        for doc, score in zip(ids, scores, strict=True):
            if doc not in best or weight * score > best[doc]:
                best[doc] = weight * score
    return best


TEXTBOOK = Formula(
    norms={"min_max": min_max, "l2": l2, "z_score": z_score, "none": unchanged},
    combines={"sum": weighted_sum, "mnz": sum_times_legs, "max": weighted_max},
)
