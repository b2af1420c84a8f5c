"""Running legs on the index as it was at one commit. Needs no lock."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import neg
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.indexer import Part
from hybridsearcher.drivers.embedded.layout import Layout
from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.drivers.embedded.selection import cutoff, reaching
from hybridsearcher.drivers.embedded.sparse import SparseScorer
from hybridsearcher.drivers.embedded.tables import Commit, Tables
from hybridsearcher.drivers.embedded.text import TextIndex, TextScorer
from hybridsearcher.drivers.embedded.vectors import Scan, quantise
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, SparseLeg, TextLeg
from hybridsearcher.drivers.summaries import Matches
from hybridsearcher.errors import DeadlineError
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked

Allowed: TypeAlias = Sequence[NDArray[np.bool_] | None]
"""For each part, the slots that a leg may find: None for all."""
_SMALLEST = math.ulp(0.0)


class Snapshot:
    def __init__(self, layout: Layout, parts: Sequence[Part], commit: Commit) -> None:
        self.commit = commit
        self.settled = False
        """Whether its segments are known to need no merging."""
        self.parts = parts
        self._layout = layout
        self._filled = [part for part in parts if part.size]
        self._alive = [part.alive for part in self._filled]
        self._text = TextIndex(self._filled)

    def allowed(self, tables: Tables, where: Filter | None) -> Allowed:
        if where is None:
            return self._alive
        masks = [part.segment.fields.passing(tables, where) for part in self._filled]
        return [mask if alive is None else mask & alive for mask, alive in zip(masks, self._alive, strict=True)]

    def matching(self, tables: Tables, matches: Matches) -> list[tuple[Segment, NDArray[np.bool_]]]:
        """Each segment, with which of its slots match."""
        segments = [part.segment for part in self._filled]
        masks = [np.full(len(segment.rows), matches.everything) for segment in segments]
        for segment, mask in zip(segments, masks, strict=True) if matches.ids else ():
            mask[[slot for slot in map(segment.slot_of.get, matches.ids) if slot is not None]] = True
        for leg in matches.legs:
            scorer, least = self._scorer(leg), max(leg.min_score or 0.0, _SMALLEST)
            for at, allowed in enumerate(self.allowed(tables, leg.where)):
                found = scorer.scores(at) >= least if leg.min_score else scorer.matching(at)
                admitted = scorer.admitted(at, allowed)
                masks[at] |= found if admitted is None else found & admitted
        for mask, allowed in zip(masks, self.allowed(tables, matches.where), strict=True):
            if allowed is not None:
                mask &= allowed
        return list(zip(segments, masks, strict=True))

    def search(
        self, legs: Sequence[EngineLeg], allowed: Mapping[Filter | None, Allowed], deadline: float
    ) -> list[Ranked]:
        results = {}
        for at, ranked in self._run(legs, allowed):
            if time.monotonic() > deadline:
                raise DeadlineError("The search ran past its timeout.")
            results[at] = ranked
        return [results[at] for at in range(len(legs))]

    def _run(self, legs: Sequence[EngineLeg], allowed: Mapping[Filter | None, Allowed]) -> Iterator[tuple[int, Ranked]]:
        # Dense legs that differ only in their vector share one pass over the documents.
        alike: dict[tuple[str, int, Filter | None], dict[int, DenseLeg]] = defaultdict(dict)
        for at, leg in enumerate(legs):
            if isinstance(leg, DenseLeg):
                alike[leg.path, leg.window, leg.where][at] = leg
            else:
                yield at, self._positive(self._scorer(leg), allowed[leg.where], leg.window)
        for (_, _, where), group in alike.items():
            yield from zip(group, self._dense(list(group.values()), allowed[where]), strict=True)

    def _dense(self, legs: Sequence[DenseLeg], allowed: Allowed) -> Iterator[Ranked]:
        path, metric, window = legs[0].path, legs[0].metric, legs[0].window
        queries = quantise(np.array([leg.vector for leg in legs]), metric)
        scans = [
            (part.segment, Scan(part.segment.scanners[path], queries, metric, window, mask))
            for part, mask in zip(self._filled, allowed, strict=True)
        ]
        for at in range(len(legs)):
            best = _Best(window)
            for segment, scan in scans:
                best.add(segment, *scan.nearest(at, best.floor))
            yield best.ranked

    def _scorer(self, leg: TextLeg | SparseLeg) -> TextScorer | SparseScorer:
        return TextScorer(self._text, leg) if isinstance(leg, TextLeg) else SparseScorer(self._filled, leg)

    def _positive(self, scorer: TextScorer | SparseScorer, allowed: Allowed, window: int) -> Ranked:
        """The best of the documents that score anything."""
        best = _Best(window)
        for at, part in enumerate(self._filled):
            admitted = scorer.admitted(at, allowed[at])
            chosen = scorer.candidates(at, admitted, best.floor)
            scores, admitted = scorer.scores(at, chosen), admitted if chosen is None else None
            least = best.floor if best.floor > 0 else max(cutoff(scores, window, admitted), _SMALLEST)
            if len(found := reaching(scores, least, admitted)):
                best.add(part.segment, found if chosen is None else chosen.take(found), scores.take(found))
        return best.ranked


class _Best:
    """The best hits of the segments so far, with ties in order of id."""

    def __init__(self, window: int) -> None:
        self._window = window
        self.ranked = Ranked([], [])
        self.floor = -math.inf
        """No lower score can get in. The largest segment comes first, so few documents of the others do."""

    def add(self, segment: Segment, slots: NDArray[Any], values: NDArray[np.float64]) -> None:
        if not self.ranked.ids:
            ids, scores = segment.best(slots, values, self._window)
        elif len(kept := (values >= self.floor).nonzero()[0]):
            new_ids, new_scores = segment.best(slots[kept], values[kept], self._window)
            costs = map(neg, [*(self.ranked.scores or ()), *new_scores])
            hits = sorted(zip(costs, [*self.ranked.ids, *new_ids], strict=True))[: self._window]
            ids, scores = [key for _, key in hits], [-cost for cost, _ in hits]
        else:
            return
        self.ranked = Ranked(ids, scores)
        if len(ids) == self._window:
            self.floor = scores[-1]
