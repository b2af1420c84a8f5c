"""The one final order: by score, and equal scores by id."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from math import inf, isqrt

from hybridsearcher.fusion.legs import Id


def order_ties(ids: Sequence[Id], scores: Sequence[float], tolerance: float) -> list[tuple[Id, float]]:
    """Sort a list that an engine fused, by score and then by id.

    Args:
        ids: The fused ids.
        scores: Their scores.
        tolerance: How far below a tie's highest score, relatively, another still counts as equal. Float32 splits exact
            ties.
    """
    return list(zip(*best_first(dict(zip(ids, scores, strict=True)), None, tolerance), strict=True))


def best_first(
    scores: Mapping[Id, float], limit: int | None, tolerance: float, noise: float = 0.0
) -> tuple[list[Id], list[float]]:
    """The top `limit` ids and their scores. `tolerance` is the relative width of a tie, `noise` an absolute one on top.

    Each tie is measured from its highest score, so nothing further down can change it: a limit always gives a prefix.
    """
    if not scores or limit == 0:
        return [], []
    reachable: Iterable[Id] = scores
    if limit is not None and 2 * limit < len(scores):
        # The last place among the first few is a floor for the last place among all, and far cheaper to find.
        last = sorted(islice(scores.values(), 2 * isqrt(limit * len(scores))))[-limit]
        cut = last - 2 * (abs(last) * tolerance + noise)
        reachable = [doc for doc, score in scores.items() if score >= cut]
    ids = sorted(reachable, key=scores.__getitem__, reverse=True)
    ordered = list(map(scores.__getitem__, ids))

    widest = max(ordered[0], -ordered[-1]) * tolerance + noise  # Spares most scores the exact test.
    long_ties: dict[int, int] = {}
    start, top = 0, inf
    for place, score in enumerate(ordered):
        if top - score > widest or (score != top and top - score > abs(top) * tolerance + noise):
            if limit is not None and place >= limit:
                break
            start, top = place, score
            continue
        ordered[place] = top
        if place - start > 1:
            long_ties[start] = place + 1
        elif ids[place] < ids[start]:  # type: ignore[operator]  # Ids are all str or all int.
            ids[start], ids[place] = ids[place], ids[start]
    for start, end in long_ties.items():
        ids[start:end] = sorted(ids[start:end])
    return (ids, ordered) if limit is None else (ids[:limit], ordered[:limit])
