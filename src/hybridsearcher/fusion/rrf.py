"""Reciprocal rank fusion."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

from hybridsearcher.fusion.legs import Id, first_places

# Above the rounding error of 32 terms, and below the least gap between two-leg scores at depth 10,000.
RRF_TOLERANCE = 1e-14

_DEEPEST_CACHED = 1 << 14


def rrf_scores(
    rankings: Sequence[Sequence[Id]], k: float, weights: Sequence[float], limit: int | None
) -> dict[Id, float]:
    """The score of every document, or with a `limit` of at least those that can reach it.

    Both ways add terms in leg order, so that a limit cannot change even the last bit of a score.
    """
    if limit and (head := _head_depth(rankings, k, weights, limit)):
        legs = [_term_by_id(ids, k, weight) for ids, weight in zip(rankings, weights, strict=True)]
        return _scores_of_two(legs[0], legs[1], limit, head) if len(legs) == 2 else _scores_of_heads(legs, head)

    scores: dict[Id, float] = {}
    for ids, weight in zip(rankings, weights, strict=True):
        if not scores:
            scores = _term_by_id(ids, k, weight)
            continue
        so_far = scores.get
        for doc, term in _with_terms(first_places(ids), k, weight):
            scores[doc] = so_far(doc, 0.0) + term
    return scores


def _scores_of_heads(legs: Sequence[dict[Id, float]], head: int) -> dict[Id, float]:
    scores = dict.fromkeys(chain.from_iterable([islice(leg, head) for leg in legs]), 0.0)
    for leg in legs:
        for doc in filter(leg.__contains__, scores):
            scores[doc] += leg[doc]
    return scores


def _scores_of_two(first: dict[Id, float], second: dict[Id, float], limit: int, head: int) -> dict[Id, float]:
    """Past the first `limit` of its leg, a document can reach the top only if the other leg found it too."""
    scores = dict(islice(first.items(), limit))
    scores.update(islice(second.items(), limit))
    for one, other in (first, second), (second, first):
        for doc in filter(other.__contains__, islice(one, head)):
            scores[doc] = first[doc] + second[doc]
    return scores


def _head_depth(rankings: Sequence[Sequence[Id]], k: float, weights: Sequence[float], limit: int) -> int:
    """The rank that a document needs in some leg to reach the top `limit`; 0 where knowing it saves no time."""
    entries = sum(map(len, rankings))
    if entries <= 3 * (k + limit) * len(rankings):
        return 0
    # The heaviest leg alone lifts `limit` documents to this score.
    weight = max(weights)
    assured = weight / (k + limit)
    if assured < 1e-300 or len(set(rankings[weights.index(weight)][:limit])) < limit:
        return 0
    # Below this rank in every leg, even a document that they all found falls short of it.
    head = sum(weights) / assured * (1 + 1e-9) - k + 1
    return int(head) if head * len(rankings) ** 2 < entries else 0


def _term_by_id(ids: Sequence[Id], k: float, weight: float) -> dict[Id, float]:
    terms = dict(_with_terms(ids, k, weight))
    return terms if len(terms) == len(ids) else dict(_with_terms(first_places(ids), k, weight))


def _with_terms(ids: Sequence[Id], k: float, weight: float) -> Iterator[tuple[Id, float]]:
    depth = len(ids)
    terms = _terms(k, weight, depth) if depth >= _DEEPEST_CACHED else _cached(k, weight, 1 << depth.bit_length())
    return zip(ids, terms)  # noqa: B905 - cached terms run past the end of the leg


def _terms(k: float, weight: float, depth: int) -> list[float]:
    return [weight / (k + rank) for rank in range(1, depth + 1)]


_cached = lru_cache(maxsize=64)(_terms)
