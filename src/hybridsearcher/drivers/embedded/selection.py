"""Finding the highest scores without sorting them all."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Scored: TypeAlias = tuple[NDArray[Any], NDArray[np.float64]]
"""Slots, and the score of each."""


def cutoff(scores: NDArray[Any], count: int, allowed: NDArray[np.bool_] | None = None) -> float:
    """A score that `count` of the allowed reach, and usually few more; minus infinity if no more are allowed."""
    if allowed is not None:
        # Picking out many scores is slow, and those that matter are nearly always among the best of all.
        if 8 * (size := int(np.count_nonzero(allowed))) > len(scores):
            best = reaching(scores, cutoff(scores, 3 * count * len(scores) // (2 * size) + 16), allowed)
            if len(best) > count:
                return cutoff(scores.take(best), count)
        return cutoff(scores.take(allowed.nonzero()[0]), count)
    if len(scores) <= count:
        return -np.inf
    groups = max(8 * count, 512)
    if len(scores) >= 4 * groups:
        # The best of each group is a different document, so the cut among those is no higher than the true cut.
        scores = scores[: len(scores) // groups * groups].reshape(-1, groups).max(axis=0)
    else:
        scores = scores.copy()
    scores.partition(-count)
    return float(scores[-count])


def reaching(scores: NDArray[Any], least: float, allowed: NDArray[np.bool_] | None) -> NDArray[np.intp]:
    """The allowed slots that score at least this."""
    enough = scores >= least
    if allowed is not None:
        enough &= allowed
    return enough.nonzero()[0]
