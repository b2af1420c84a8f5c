"""Running a text leg's terms over the segments of one commit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.analysis.terms import Clause, Fuzzy, TermQuery
from hybridsearcher.drivers.embedded.bm25 import Bm25, Term
from hybridsearcher.drivers.embedded.indexer import Part
from hybridsearcher.drivers.embedded.memo import Memo
from hybridsearcher.drivers.embedded.postings import union
from hybridsearcher.drivers.embedded.selection import Scored, cutoff
from hybridsearcher.drivers.searches import TextLeg

_NO_TERMS = TermQuery({})
_LARGE = 20_000
"""In a smaller segment, scoring every slot is quicker than choosing some."""
_SLOTS_FOR_ONE_CHOSEN = 16
"""Scoring a chosen slot takes about as long as scoring this many with all the others."""


class TextIndex:
    """What the text legs of one commit share."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._bm25: dict[str, Bm25] = {}
        self._matches: Memo[tuple[int, Clause], NDArray[np.int32]] = Memo(32 * 2**20)

    def bm25(self, path: str) -> Bm25:
        if path not in self._bm25:
            self._bm25[path] = Bm25(self.parts, path)
        return self._bm25[path]

    def matching(self, part: int, clauses: Iterable[Clause]) -> NDArray[np.bool_]:
        """Which slots of a part match any of the clauses."""
        segment = self.parts[part].segment
        mask = np.zeros(len(segment.rows), np.bool_)
        for clause in clauses:
            if (slots := self._matches.get((part, clause))) is None:
                postings = segment.postings[clause.path]
                slots = postings.near(clause) if isinstance(clause, Fuzzy) else postings.phrase(clause.terms)
                self._matches.keep((part, clause), slots, 500 + slots.nbytes)
            mask[slots] = True
        return mask


class TextScorer:
    """One leg. It finds the slots that are `admitted` and have a score above 0."""

    def __init__(self, index: TextIndex, leg: TextLeg) -> None:
        self._index, self._leg = index, leg
        self._query = query = leg.terms or _NO_TERMS
        self._fields: list[tuple[str, Bm25, list[tuple[Term, float]]]] = []
        # In a fixed order, so that the rounding of the sum does not depend on the order of the words.
        for path, counts in sorted(query.counts.items()):
            bm25, boost = index.bm25(path), leg.boosts[path]
            self._fields.append((path, bm25, [(bm25.term(text), boost * counts[text]) for text in sorted(counts)]))

    def admitted(self, part: int, allowed: NDArray[np.bool_] | None) -> NDArray[np.bool_] | None:
        """Those of the allowed slots that have what the query requires, and nothing that it excludes."""
        masks = [self._index.matching(part, clauses) for clauses in self._query.required]
        if self._query.excluded:
            masks.append(~self._index.matching(part, self._query.excluded))
        for mask in masks:
            allowed = mask if allowed is None else np.logical_and(mask, allowed, out=mask)
        return allowed

    def scores(self, part: int, slots: NDArray[np.int32] | None = None) -> NDArray[np.float64]:
        """Of these slots, which are in order, or of every slot."""
        total = np.zeros(len(self._index.parts[part].segment.rows if slots is None else slots))
        for path, bm25, terms in self._fields:
            score = total if self._leg.combine == "sum" else np.zeros(len(total))
            if slots is None:
                for term, factor in terms:
                    bm25.add_to_all(score, part, term, factor)
            else:
                bm25.add_to_some(score, part, terms, slots)
            for bonus in self._query.bonuses.get(path, ()):
                earning = self._index.matching(part, bonus.any_of)
                score += self._leg.boosts[path] * bonus.score * (earning if slots is None else earning.take(slots))
            if score is not total:
                np.maximum(total, score, out=total)
        return total

    def matching(self, part: int) -> NDArray[np.bool_]:
        """Which slots have a score above 0, without working it out."""
        mask = np.zeros(len(self._index.parts[part].segment.rows), np.bool_)
        for path, _, terms in self._fields:
            for term, _ in terms:
                mask[term.lists[part][0]] = True
            for bonus in self._query.bonuses.get(path, ()):
                mask |= self._index.matching(part, bonus.any_of)
        return mask

    def candidates(self, part: int, admitted: NDArray[np.bool_] | None, floor: float) -> Scored | None:
        """A few slots that include all of the leg's best which reach `floor`; None if every slot should be scored.

        As in MaxScore, a document needs one of the rarer terms if all the others together cannot reach the floor.
        """
        size = len(self._index.parts[part].segment.rows)
        if size < _LARGE:
            return None
        most, share = size // _SLOTS_FOR_ONE_CHOSEN, 1.0
        if admitted is not None:
            if (count := int(np.count_nonzero(admitted))) <= most // 3:
                return self._scored(part, admitted.nonzero()[0].astype(np.int32))
            share = count / size
        if self._query.bonuses or not self._fields:
            return None
        terms = [(term.weight * factor, term.lists[part][0]) for _, _, some in self._fields for term, factor in some]
        bounds, lists = zip(*sorted(terms, key=lambda term: -term[0]), strict=True)
        sizes = [share * total for total in accumulate(map(len, lists))]

        def having_one_of(count: int) -> Scored | None:
            if count and sizes[count - 1] > most:
                return None
            slots = union(lists[:count])
            return self._scored(part, slots if admitted is None else slots[admitted.take(slots)])

        def needed(floor: float) -> int:
            return sum(reach * (1 + 1e-9) >= floor for reach in accumulate(reversed(bounds)))

        if floor > 0:
            return having_one_of(needed(floor))
        enough = 1 + sum(total < 1.25 * self._leg.window for total in sizes[:-1])
        if (found := having_one_of(enough)) is None or (count := needed(cutoff(found[1], self._leg.window))) <= enough:
            return found
        return having_one_of(count)

    def _scored(self, part: int, slots: NDArray[np.int32]) -> Scored:
        return slots, self.scores(part, slots)
