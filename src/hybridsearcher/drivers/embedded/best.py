"""Collecting one leg's hits from every segment."""

from __future__ import annotations

import math
from operator import neg
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.fusion import Ranked


class Best:
    """The best `window` hits so far that score at least `floor`, with ties in order of id."""

    def __init__(self, window: int, floor: float = -math.inf) -> None:
        self._window = window
        self._found: list[tuple[Segment, NDArray[Any], NDArray[np.float64]]] = []
        self._highest = np.empty(0)
        self.floor = floor
        """No lower score can get in. The largest segment comes first, so few documents of the others do."""
        self.full = False

    def add(self, segment: Segment, slots: NDArray[Any], scores: NDArray[np.float64]) -> None:
        if not len(scores):
            return
        self._found.append((segment, slots, scores))
        self._highest = highest = np.concatenate([self._highest, scores])
        if len(highest) >= self._window:
            highest.partition(-self._window)
            self._highest = highest[-self._window :]
            if (last := highest.item(-self._window)) >= self.floor:
                self.floor, self.full = last, True

    def ranked(self, most: int) -> Ranked:
        lists = [
            segment.best(slots.take(kept), scores.take(kept), most)
            for segment, slots, scores in self._found
            if len(kept := (scores >= self.floor).nonzero()[0])
        ]
        if len(lists) == 1:
            return Ranked(*lists[0])
        hits = sorted(hit for ids, scores in lists for hit in zip(map(neg, scores), ids, strict=True))[:most]
        return Ranked([key for _, key in hits], [-cost for cost, _ in hits])
