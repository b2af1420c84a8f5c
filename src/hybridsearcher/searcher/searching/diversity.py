"""Maximal marginal relevance: each next hit is relevant, and unlike those before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


def diverse_order(
    scores: Sequence[float], vectors: Sequence[Any], diversity: float, picks: int, *, are_cosines: bool
) -> list[int]:
    """The positions of hits that come best first, with the first `picks` chosen and the rest as they were.

    Scores are scaled to run from 0 to 1, unless they are cosines like the likeness that they are weighed against.
    A hit whose vector is None is like no other.
    """
    import numpy as np

    relevance = np.array(scores, np.float64)
    if not are_cosines:
        relevance = (relevance - relevance.min()) / (np.ptp(relevance) or 1.0)
    dim = next((len(vector) for vector in vectors if vector is not None), 1)
    unit = np.array([np.zeros(dim) if vector is None else vector for vector in vectors], np.float64)
    unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), np.finfo(np.float64).tiny)
    gain = (1 - diversity) * relevance
    likeness = np.full(len(scores), -1.0)
    chosen = [0]
    while len(chosen) < min(picks, len(scores)):
        gain[chosen[-1]] = -np.inf
        likeness = np.maximum(likeness, unit @ unit[chosen[-1]])
        # Rounded, so that hits which tie but for the arithmetic keep their order.
        chosen.append(int(np.argmax(np.round(gain - diversity * likeness, 12))))
    return [*chosen, *sorted(set(range(len(scores))).difference(chosen))]
