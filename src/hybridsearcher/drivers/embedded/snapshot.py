"""Running legs on the index as it was at one commit. Needs no lock."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.best import Best
from hybridsearcher.drivers.embedded.dense import LARGE_INDEX, nearest
from hybridsearcher.drivers.embedded.indexer import Part
from hybridsearcher.drivers.embedded.layout import Layout
from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.drivers.embedded.selection import cutoff, reaching
from hybridsearcher.drivers.embedded.sparse import SparseScorer
from hybridsearcher.drivers.embedded.tables import Commit, Tables
from hybridsearcher.drivers.embedded.text import TextIndex, TextScorer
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
        self._approximates = sum(part.size for part in parts) >= LARGE_INDEX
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
        alike: dict[tuple[str, int, int | None, bool, Filter | None], dict[int, DenseLeg]] = defaultdict(dict)
        for at, leg in enumerate(legs):
            if isinstance(leg, DenseLeg):
                alike[leg.path, leg.window, leg.candidates, leg.exact, leg.where][at] = leg
            else:
                yield at, self._positive(self._scorer(leg), allowed[leg.where], leg.window)
        for (*_, where), group in alike.items():
            yield from zip(group, self._dense(list(group.values()), allowed[where]), strict=True)

    def _dense(self, legs: Sequence[DenseLeg], allowed: Allowed) -> Iterator[Ranked]:
        return nearest([part.segment for part in self._filled], allowed, legs, self._approximates and not legs[0].exact)

    def _scorer(self, leg: TextLeg | SparseLeg) -> TextScorer | SparseScorer:
        return TextScorer(self._text, leg) if isinstance(leg, TextLeg) else SparseScorer(self._filled, leg)

    def _positive(self, scorer: TextScorer | SparseScorer, allowed: Allowed, window: int) -> Ranked:
        """The best of the documents that score anything."""
        best = Best(window, _SMALLEST)
        for at, part in enumerate(self._filled):
            admitted = scorer.admitted(at, allowed[at])
            if (chosen := scorer.candidates(at, admitted, best.floor if best.full else 0.0)) is None:
                scores = scorer.scores(at)
                least = best.floor if best.full else max(cutoff(scores, window, admitted), _SMALLEST)
                chosen = (found := reaching(scores, least, admitted)), scores.take(found)
            best.add(part.segment, *chosen)
        return best.ranked(window)
