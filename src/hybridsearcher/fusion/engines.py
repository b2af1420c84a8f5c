"""The engines' own score formulas, quirks included, and the mapping between their scores and ours."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Sequence
from itertools import compress

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.fusion.formulas import Column, Formula, l2, min_max, unchanged, weighted_sum, z_score
from hybridsearcher.fusion.legs import Id, ScoreKind

_OPENSEARCH_LEAST_SCORE = 0.001
_ELASTICSEARCH_EPSILON = 1e-6


def to_lucene_score(kind: ScoreKind | None, scores: Sequence[float]) -> Sequence[float]:
    """Convert this library's scores to the `_score` of OpenSearch and Elasticsearch.

    Args:
        kind: What the scores measure. With None, they are left as they are.
        scores: The scores of one leg.
    """
    if kind == "cosine":
        return [max((1 + score) / 2, 0.0) for score in scores]
    if kind == "l2":
        return [1 / (1 + score * score) for score in scores]
    if kind == "ip":
        return [1 + score if score >= 0 else 1 / (1 - score) for score in scores]
    return scores


def from_lucene_score(kind: ScoreKind | None, scores: Sequence[float]) -> Sequence[float]:
    """Convert the `_score` values of OpenSearch or Elasticsearch to this library's scores.

    Args:
        kind: What the scores measure. With None, they are left as they are.
        scores: The scores of one leg.
    """
    if kind == "cosine":
        return [2 * score - 1 for score in scores]
    # A distance or product beyond float32 arrives as a score of 0.
    if kind == "l2":
        return [0.0 - math.sqrt(max(1 / (score or 1e-45) - 1, 0.0)) for score in scores]
    if kind == "ip":
        return [score - 1 if score >= 1 else 1 - 1 / (score or 1e-45) for score in scores]
    return scores


def from_milvus_score(kind: ScoreKind | None, scores: Sequence[float]) -> Sequence[float]:
    """Convert a Milvus search's distances to this library's scores. Its L2 is squared, and Lite negates BM25.

    Args:
        kind: What the scores measure. With None, they are left as they are.
        scores: The scores of one leg.
    """
    if kind == "l2":
        return [0.0 - math.sqrt(max(score, 0.0)) for score in scores]
    if kind == "bm25":
        return [abs(score) for score in scores]
    return scores


def _milvus_curve(kind: ScoreKind | None, scores: Sequence[float]) -> Sequence[float]:
    if kind is None:
        raise InvalidInputError(
            "ScoreFusion.milvus() bends each kind of score by its own curve, so every leg needs a kind, "
            'such as kinds=["bm25", "cosine"].'
        )
    if kind == "cosine":
        return [(1 + score) / 2 for score in scores]
    if kind == "bm25":
        return [2 * math.atan(score) / math.pi for score in scores]
    if kind == "l2":
        return [1 - 2 * math.atan(score * score) / math.pi for score in scores]
    return [0.5 + math.atan(score) / math.pi for score in scores]


def _opensearch_min_max(scores: Sequence[float]) -> Sequence[float]:
    # Only an exact zero is lifted, so a hit just above the worst one ranks below it.
    return [score or _OPENSEARCH_LEAST_SCORE for score in min_max(scores)]


def _opensearch_z_score(scores: Sequence[float]) -> Sequence[float]:
    # It uses the sample deviation, and gives a score that equals the mean in float32 the leg's raw maximum.
    count, top = len(scores), max(scores)
    to_sample = math.sqrt((count - 1) / count)
    mean, *singles = array("f", [math.fsum(scores) / count, *scores])
    return [
        top if single == mean else z * to_sample if z > 0 else _OPENSEARCH_LEAST_SCORE
        for single, z in zip(singles, z_score(scores), strict=True)
    ]


def _arithmetic_mean(columns: Sequence[Column]) -> dict[Id, float]:
    total = math.fsum(column.weight for column in columns)
    return weighted_sum([Column(ids, scores, weight / total) for ids, scores, weight in columns])


def _mean_through(
    there: Callable[[float], float], back: Callable[[float], float], columns: Sequence[Column]
) -> dict[Id, float]:
    """A weighted mean taken on another scale. Legs that miss a document, or give it no positive score, are left out."""
    means = {doc: 0.0 for column in columns for doc in column.ids}
    terms, ones = [], []
    for ids, scores, weight in columns:
        counted = list(compress(ids, (score > 0 for score in scores)))
        terms.append(Column(counted, [there(score) for score in scores if score > 0], weight))
        ones.append(Column(counted, [1.0] * len(counted), weight))
    weights = weighted_sum(ones)
    return means | {doc: back(total / weights[doc]) for doc, total in weighted_sum(terms).items()}


def _geometric_mean(columns: Sequence[Column]) -> dict[Id, float]:
    return _mean_through(math.log, math.exp, columns)


def _harmonic_mean(columns: Sequence[Column]) -> dict[Id, float]:
    return _mean_through(lambda score: 1 / score, lambda mean: 1 / mean, columns)


def _elasticsearch_min_max(scores: Sequence[float]) -> Sequence[float]:
    return [1.0] * len(scores) if max(scores) - min(scores) < _ELASTICSEARCH_EPSILON else min_max(scores)


def _elasticsearch_l2(scores: Sequence[float]) -> Sequence[float]:
    return scores if math.hypot(*scores) < _ELASTICSEARCH_EPSILON else l2(scores)


ENGINE_FORMULAS = {
    "opensearch": Formula(
        norms={"min_max": _opensearch_min_max, "l2": l2, "z_score": _opensearch_z_score},
        combines={"arithmetic": _arithmetic_mean, "geometric": _geometric_mean, "harmonic": _harmonic_mean},
        transform=to_lucene_score,
        drops_zero_scores=True,
        spellings={"arithmetic_mean": "arithmetic", "geometric_mean": "geometric", "harmonic_mean": "harmonic"},
        refused=frozenset({("z_score", "geometric"), ("z_score", "harmonic")}),
    ),
    "milvus": Formula(norms={"arctan": unchanged}, combines={"sum": weighted_sum}, transform=_milvus_curve),
    "elasticsearch": Formula(
        norms={"min_max": _elasticsearch_min_max, "l2": _elasticsearch_l2, "none": unchanged},
        combines={"sum": weighted_sum},
        transform=to_lucene_score,
        spellings={"minmax": "min_max", "l2_norm": "l2"},
    ),
}
