"""BM25 as a sparse inner product, for Milvus Lite, whose own BM25 scores each segment by itself.

A term adds idf x (k1 + 1) x saturation x average / (average + spread), where

    saturation = frequency / (frequency + k1 (1 - b))        spread = k1 b x length / (frequency + k1 (1 - b))

belong to the document, and idf and the average length belong to the whole collection. So that a stored row never
depends on other rows, each term has a dimension for each of 16 spreads, an octave apart. A row shares the saturation
between the two nearest, and a query gives every one its weight under the statistics of the moment. The result is within
1% of BM25 for a field of up to twice the average length, and within 7% for any. The rows' side is a stored format.
"""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from hybridsearcher.drivers.milvus.search_requests import TermWeights
from hybridsearcher.drivers.milvus.terms import NEXT_FIELD, prefix_of

K1, B = 1.2, 0.75
_SPREADS = [2.0**power for power in range(-1, 15)]
_NO_TERMS = {0: 1.0}  # A sparse vector cannot be empty, and no term has this dimension.


@lru_cache(maxsize=2**17)
def _first_dimension(token: str) -> int:
    return (1 + xxh3_64_intdigest(token.encode()) % (2**32 // len(_SPREADS) - 2)) * len(_SPREADS)


def _rounded(length: int) -> int:
    """A text's length rounded as Lucene stores it, so that documents tie where they do on other engines."""
    dropped = max((length - 24).bit_length() - 4, 0)
    return length if length < 24 else 24 + ((length - 24) >> dropped << dropped)


@lru_cache(maxsize=2**12)
def _shares(frequency: int, length: int) -> tuple[int, float, float]:
    damped = frequency + K1 * (1 - B)
    place = min(max(math.log2(K1 * B * length / damped / _SPREADS[0]), 0), len(_SPREADS) - 1)
    lower = min(int(place), len(_SPREADS) - 2)
    return lower, (1 - place + lower) * frequency / damped, (place - lower) * frequency / damped


def row_weights(text: str) -> dict[int, float]:
    """For the content of the column of terms."""
    weights = {}
    for field in text.split(NEXT_FIELD):
        length = _rounded(len(held := field.split()))
        for token, frequency in Counter(held).items():
            lower, share, upper_share = _shares(frequency, length)
            weights[dimension := _first_dimension(token) + lower] = share
            weights[dimension + 1] = upper_share
    return weights or _NO_TERMS


class Tally:
    """The statistics of a collection, counted from `wanted` of its `slices`, which are equal and random."""

    def __init__(self, rows: int, slices: int, wanted: int) -> None:
        self.rows, self.slices = rows, slices
        self._scale = slices / wanted
        self._pending = list(range(wanted))
        self._lock = threading.Lock()
        self._with_token: Counter[str] = Counter()
        self._with_field: Counter[str] = Counter()
        self._lengths: Counter[str] = Counter()
        self._met: set[str] = set()
        self._owners: Counter[int] = Counter()

    def next_slice(self) -> int | None:
        """One that is still to be counted. Searches that ask at the same time get different ones."""
        with self._lock:
            if not self._pending:
                return None
            self._pending.append(self._pending.pop(0))
            return self._pending[-1]

    def add(self, number: int, texts: Iterable[str]) -> None:
        with self._lock:
            if number not in self._pending:
                return
            for text in texts:
                for held in filter(None, map(str.split, text.split(NEXT_FIELD))):
                    self._with_token.update(set(held))
                    self._with_field[prefix := prefix_of(held[0])] += 1
                    self._lengths[prefix] += len(held)
            if self._pending == [number]:
                self._meet(self._with_token.keys())
            self._pending.remove(number)

    def meet(self, texts: Iterable[str]) -> None:
        """Learn the terms of some hits, which may be newer than the count or outside its slices."""
        tokens = set(" ".join(texts).split())
        with self._lock:
            self._meet(tokens)

    def _meet(self, tokens: Set[str]) -> None:
        self._owners.update(map(_first_dimension, new := tokens - self._met))
        self._met |= new

    def collides(self, token: str) -> bool:
        """Whether another term that was met has this one's dimensions."""
        with self._lock:
            return self._owners[_first_dimension(token)] > (token in self._met)

    def query_weights(self, boosts: Mapping[str, float]) -> TermWeights:
        """For the boost of each token."""
        weights = TermWeights()
        weights.terms = boosts
        for token, boost in boosts.items():
            counted = self._with_field[prefix := prefix_of(token)] or 1
            average = self._lengths[prefix] / counted or 1.0
            # A term that was not met may be in a row written since, or in one of the slices left out.
            documents, having = counted * self._scale, max(self._with_token[token] * self._scale, 1)
            weight = boost * (K1 + 1) * math.log(1 + (documents - having + 0.5) / (having + 0.5))
            for dimension, spread in enumerate(_SPREADS, _first_dimension(token)):
                weights[dimension] = weights.get(dimension, 0.0) + weight * average / (average + spread)
        return weights
