"""BM25 over the documents that exist, whatever was replaced or deleted before and however they fall into segments.

It has Lucene's parameters, statistics and rounding of long lengths, so that it ranks as the servers do.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.indexer import Part
from hybridsearcher.drivers.embedded.memo import Memo
from hybridsearcher.drivers.embedded.postings import among

K1 = 1.2
B = 0.75
_COMMON = 64
"""If over one document in this many has a term, its counts are looked up by slot, and its list is not searched."""


class Term(NamedTuple):
    text: str
    weight: float
    """No document scores this much for it."""
    lists: Sequence[tuple[NDArray[np.int32], NDArray[np.float32]]]
    """For each part, the slots that have it and how often, with those that no longer exist."""


class Bm25:
    """One text field at one commit. Both ways of scoring do the same arithmetic, so they agree to the last bit."""

    def __init__(self, parts: Sequence[Part], path: str) -> None:
        self._parts, self._path = parts, path
        self._postings = [part.segment.postings[path] for part in parts]
        self._gone = [None if part.alive is None else (~part.alive).nonzero()[0].astype(np.int32) for part in parts]
        self._documents = words = 0
        for part, postings, gone in zip(parts, self._postings, self._gone, strict=True):
            documents, total = part.segment.text_totals[path]
            lost = postings.lengths[:0] if gone is None else postings.lengths.take(gone)
            self._documents += documents - int(np.count_nonzero(lost))
            words += total - int(lost.sum())
        self._slope = K1 * B * self._documents / words if words else 0.0
        self._terms: Memo[str, Term] = Memo(16 * 2**20)
        self._scores: Memo[tuple[int, str], tuple[NDArray[np.intp] | None, NDArray[np.float64]]] = Memo(128 * 2**20)

    def term(self, text: str) -> Term:
        if (term := self._terms.get(text)) is None:
            lists, frequency = [postings.find(text) for postings in self._postings], 0
            for (slots, _), gone, postings in zip(lists, self._gone, self._postings, strict=True):
                frequency += len(slots) - (0 if gone is None else len(among(gone, slots, len(postings.lengths))))
            weight = (K1 + 1) * math.log(1 + (self._documents - frequency + 0.5) / (frequency + 0.5))
            self._terms.keep(text, term := Term(text, weight, lists), 300 + 300 * len(lists))
        return term

    def add_to_all(self, total: NDArray[np.float64], part: int, term: Term, factor: float) -> None:
        """`total` has a score for each slot of the part."""
        if (known := self._scores.get((part, term.text))) is None:
            narrow_slots, counts = term.lists[part]
            if not len(counts):
                return
            found = narrow_slots.astype(np.intp)
            known = found, _scores(term, self._saturations(part, found), counts)
            if 6 * len(found) > len(total):  # Adding a whole array is several times faster for each document.
                spread = np.zeros(len(total))
                spread[found] = known[1]
                known = None, spread
            self._scores.keep((part, term.text), known, 500 + known[1].nbytes + found.nbytes * (known[0] is not None))
        slots, scores = known
        scores = scores if factor == 1 else scores * factor
        if slots is None:
            total += scores
        else:
            np.add.at(total, slots, scores)

    def add_to_some(
        self, total: NDArray[np.float64], part: int, terms: Sequence[tuple[Term, float]], slots: NDArray[np.int32]
    ) -> None:
        """`total` has a score for each of these slots, which are in order. Each term comes with its factor."""
        saturations = self._saturations(part, slots)
        for term, factor in terms:
            holders, counts = term.lists[part]
            if _COMMON * len(holders) > len(self._postings[part].lengths):
                counts = self._parts[part].segment.counts_by_slot(self._path, term.text).take(slots)
            elif len(holders):
                places = holders.searchsorted(slots)
                counts = counts.take(places, mode="clip") * (holders.take(places, mode="clip") == slots)
            else:
                continue
            scores = _scores(term, saturations, counts)
            total += scores if factor == 1 else scores * factor

    def _saturations(self, part: int, slots: NDArray[Any]) -> NDArray[np.float64]:
        """The count at which a term earns half of its weight, in each of these documents."""
        saturations: NDArray[np.float64] = self._postings[part].rounded_lengths.take(slots)
        saturations *= self._slope
        saturations += K1 * (1 - B)
        return saturations


def _scores(term: Term, saturations: NDArray[np.float64], counts: NDArray[Any]) -> NDArray[np.float64]:
    exact = counts.astype(np.float64)
    exact /= saturations + exact
    exact *= term.weight
    return exact
