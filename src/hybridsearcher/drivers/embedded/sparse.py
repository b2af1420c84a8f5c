"""Running a sparse leg over the segments of one commit."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.indexer import Part
from hybridsearcher.drivers.searches import SparseLeg


class SparseScorer:
    """It has the methods of a `TextScorer`, but no conditions, and it always scores every slot."""

    def __init__(self, parts: Sequence[Part], leg: SparseLeg) -> None:
        self._parts, self._path, self._weights = parts, leg.path, sorted(leg.weights.items())

    def admitted(self, part: int, allowed: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
        return allowed

    def candidates(self, part: int, admitted: NDArray[np.bool_] | None, floor: float) -> None:
        return None

    def scores(self, part: int) -> NDArray[np.float64]:
        segment = self._parts[part].segment
        total = np.zeros(len(segment.rows))
        for dimension, weight in self._weights:
            holders, weights = segment.postings[self._path].find(dimension)
            np.add.at(total, holders, np.multiply(weights, weight, dtype=np.float64))
        return total

    def matching(self, part: int) -> NDArray[np.bool_]:
        return self.scores(part) > 0
