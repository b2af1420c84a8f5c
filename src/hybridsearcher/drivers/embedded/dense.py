"""Running dense legs over the segments of one commit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.best import Best
from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.drivers.embedded.selection import cutoff
from hybridsearcher.drivers.embedded.sketches import Votes
from hybridsearcher.drivers.embedded.vectors import Quantised, Scan, quantise
from hybridsearcher.drivers.searches import DenseLeg
from hybridsearcher.fusion import Ranked

LARGE_INDEX = 50_000
"""With fewer documents, no search uses the sketches, so every one is exact."""
_QUERIES_AT_ONCE = 16
_GATHERED_BELOW = 4
"""If under one slot in this many is wanted, copying those out is quicker than reading them all."""
_VOTES_ABOVE = 8
"""If under one slot in this many is allowed, reading those is quicker than counting votes."""


def nearest(
    segments: Sequence[Segment], allowed: Sequence[NDArray[np.bool_] | None], legs: Sequence[DenseLeg], sketch: bool
) -> Iterator[Ranked]:
    """The hits of legs that differ only in their vectors. With `sketch`, they may leave vectors unread."""
    window = legs[0].window
    leg = replace(legs[0], window=legs[0].candidates) if sketch and legs[0].candidates else legs[0]
    for start in range(0, len(legs), _QUERIES_AT_ONCE):
        queries = quantise(np.array([one.vector for one in legs[start : start + _QUERIES_AT_ONCE]]), leg.metric)
        searches = [_Search(segment, mask, leg, queries) for segment, mask in zip(segments, allowed, strict=True)]
        sketched = [search for search in searches if sketch and search.gains_by_sketch]
        bests = [Best(leg.window) for _ in queries.exact]
        unsettled: dict[_Search, list[int]] = {search: [] for search in sketched}
        for at, best in enumerate(bests) if sketched else ():
            for search in _settle(sketched, at, best, leg.window):
                unsettled[search].append(at)
        for search in searches:
            search.read_all(unsettled.get(search, list(range(len(bests)))), bests)
        yield from (best.ranked(window) for best in bests)


def _settle(searches: Sequence[_Search], at: int, best: Best, window: int) -> Iterator[_Search]:
    """Search these segments by their sketches. Gives those in which too many vectors remain."""
    votes = [search.votes(at) for search in searches]
    # What the leaders of the votes score is a floor for the last hit, which tells how many votes a hit must have.
    leaders = [search.assured(at, vote.leaders(2 * window)) for search, vote in zip(searches, votes, strict=True)]
    floor = cutoff(np.concatenate(leaders), window)
    for search, vote in zip(searches, votes, strict=True):
        if (slots := vote.candidates(max(floor, best.floor), search.most_gathered)) is None:
            yield search
        else:
            search.read(at, slots, best, floor)


class _Search:
    """Some queries, and the allowed vectors of one segment."""

    def __init__(self, segment: Segment, allowed: NDArray[np.bool_] | None, leg: DenseLeg, queries: Quantised) -> None:
        self._segment, self._leg, self._queries = segment, leg, queries
        self._vectors = vectors = segment.vectors[leg.path]
        self._scan = Scan(vectors, queries, leg.metric)
        if len(vectors.present):
            allowed = vectors.present if allowed is None else allowed & vectors.present
        self._allowed, size = allowed, len(vectors.norms)
        self._count = size if allowed is None else int(np.count_nonzero(allowed))
        self._gathers = self._count < size // _GATHERED_BELOW
        self.most_gathered = min(size // _GATHERED_BELOW, self._count)
        self.gains_by_sketch = leg.path in segment.sketches and self._count > max(size // _VOTES_ABOVE, 16 * leg.window)

    def votes(self, at: int) -> Votes:
        sketches, longest = self._segment.sketches[self._leg.path], self._vectors.largest.item(1)
        query, length = self._queries.exact[at], self._queries.norms.item(at)
        return Votes(sketches, self._allowed, query, length, self._leg.metric, longest)

    def assured(self, at: int, slots: NDArray[np.intp]) -> NDArray[np.float64]:
        [estimates] = self._scan.estimates([at], slots)
        return self._scan.assured(at, estimates)

    def read(self, at: int, slots: NDArray[np.intp], best: Best, floor: float) -> None:
        [estimates] = self._scan.estimates([at], slots)
        found = self._scan.nearest(at, estimates, slots, None, self._leg.window, max(floor, best.floor))
        best.add(self._segment, *found)

    def read_all(self, chosen: list[int], bests: Sequence[Best]) -> None:
        if not chosen:
            return
        scan, window, allowed, slots = self._scan, self._leg.window, self._allowed, None
        if self._count <= 2 * window:
            slots = np.arange(self._count) if allowed is None else allowed.nonzero()[0]
            for at in chosen:
                bests[at].add(self._segment, slots, scan.scores(at, slots))
            return
        if self._gathers and allowed is not None:
            slots, allowed = allowed.nonzero()[0], None
        for at, estimates in zip(chosen, scan.estimates(chosen, slots), strict=True):
            bests[at].add(self._segment, *scan.nearest(at, estimates, slots, allowed, window, bests[at].floor))
