"""Running a text leg's terms over the segments of one commit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.analysis.terms import Clause, Fuzzy, TermQuery
from hybridsearcher.drivers.embedded.bm25 import Bm25, TermScores
from hybridsearcher.drivers.embedded.indexer import Part
from hybridsearcher.drivers.embedded.memo import Memo
from hybridsearcher.drivers.searches import TextLeg

_NO_TERMS = TermQuery({})


class TextScorer:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._bm25: dict[str, Bm25] = {}
        self._matches: Memo[tuple[int, Clause], NDArray[np.int32]] = Memo(32 * 2**20)

    def scores(self, leg: TextLeg) -> Iterator[NDArray[np.float64]]:
        """For each part, the score of every slot, which is 0 where the leg does not find it."""
        query, fields = leg.terms or _NO_TERMS, []
        # In a fixed order, so that the rounding of the sum does not depend on the order of the words.
        for path, counts in sorted(query.counts.items()):
            if path not in self._bm25:
                self._bm25[path] = Bm25(self._parts, path)
            term, boost = self._bm25[path].term, leg.boosts[path]
            fields.append((path, boost, [(term(text), boost * count) for text, count in sorted(counts.items())]))
        for at, part in enumerate(self._parts):
            total = np.zeros(len(part.segment.rows))
            for path, boost, terms in fields:
                score = total if leg.combine == "sum" else np.zeros(len(total))
                for scores, factor in terms:
                    _add(score, scores[at], factor)
                for bonus in query.bonuses.get(path, ()):
                    score += boost * bonus.score * self._matching(at, bonus.any_of)
                if score is not total:
                    np.maximum(total, score, out=total)
            for clauses in query.required:
                total *= self._matching(at, clauses)
            if query.excluded:
                total *= ~self._matching(at, query.excluded)
            yield total

    def _matching(self, at: int, clauses: Iterable[Clause]) -> NDArray[np.bool_]:
        """Which slots of a part match any of the clauses."""
        segment = self._parts[at].segment
        mask = np.zeros(len(segment.rows), np.bool_)
        for clause in clauses:
            if (slots := self._matches.get((at, clause))) is None:
                postings = segment.postings[clause.path]
                slots = postings.near(clause) if isinstance(clause, Fuzzy) else postings.phrase(clause.terms)
                self._matches.keep((at, clause), slots, 500 + slots.nbytes)
            mask[slots] = True
        return mask


def _add(total: NDArray[np.float64], term: TermScores, factor: float) -> None:
    scores = term.scores if factor == 1 else term.scores * factor
    if term.slots is None:
        total += scores
    else:
        np.add.at(total, term.slots, scores)
