"""Inverted lists, for the terms of a text field and the dimensions of a sparse one."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.analysis import Analyzer
from hybridsearcher.drivers.embedded.layout import SPARSE
from hybridsearcher.drivers.embedded.words import number_words


class Postings(NamedTuple):
    """The documents that hold `terms[i]` are `slots[starts[i]:starts[i + 1]]`; `values` are their counts or weights."""

    terms: list[Any]
    starts: NDArray[np.int64]
    slots: NDArray[np.int32]
    values: NDArray[np.float32]
    lengths: NDArray[np.int64]
    """Of each document, in terms."""
    rounded_lengths: NDArray[np.float64]

    def find(self, term: str | int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        at = bisect_left(self.terms, term)
        start, end = self.starts[at : at + 2] if at < len(self.terms) and self.terms[at] == term else (0, 0)
        return self.slots[start:end], self.values[start:end]


class _Builder:
    """Collects chunks of (term number, slot, value), each sorted by term, and deals them out to their lists."""

    def __init__(self) -> None:
        self._lengths: list[int] = []
        self._chunks: list[tuple[NDArray[Any], NDArray[Any], NDArray[np.int32], NDArray[np.float32]]] = []

    def _keys(self, numbers: NDArray[Any], sizes: Sequence[int] | NDArray[np.intp]) -> Any:
        first = len(self._lengths)
        return numbers.astype(np.uint64) << 32 | np.repeat(np.arange(first, first + len(sizes), dtype=np.uint64), sizes)

    def _add_chunk(self, keys: NDArray[np.uint64], values: NDArray[Any], lengths: Sequence[int]) -> None:
        numbers, sizes = _runs(keys >> 32)
        self._chunks.append((numbers.astype(np.int64), sizes, keys.astype(np.int32), values.astype(np.float32)))
        self._lengths += lengths

    def _finish(self, terms: list[Any], places: Sequence[NDArray[Any]]) -> Postings:
        """`places` has, for each chunk, where its term numbers are in `terms`."""
        starts = np.zeros(len(terms) + 1, np.int64)
        for place, (_, sizes, _, _) in zip(places, self._chunks, strict=True):
            starts[place + 1] += sizes
        np.cumsum(starts, out=starts)
        all_slots, all_values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        free = starts[:-1].copy()
        for place, (_, sizes, slots, values) in zip(places, self._chunks, strict=True):
            targets = np.repeat(free[place] - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(slots))
            all_slots[targets], all_values[targets] = slots, values
            free[place] += sizes
        lengths = np.array(self._lengths, np.int64)
        return Postings(terms, starts, all_slots, all_values, lengths, _rounded(lengths))


class TextBuilder(_Builder):
    def __init__(self, analyzer: Analyzer) -> None:
        super().__init__()
        self._analyzer = analyzer
        self._words = _Vocabulary(analyzer)

    def add(self, texts: Sequence[str | None]) -> None:
        spaced, uncounted = zip(*[self._analyzer.indexed(text or "") for text in texts], strict=True)
        numbers, sizes = number_words(spaced, self._words.__getitem__)
        keys = self._keys(numbers, sizes)
        keys.sort()
        self._add_chunk(*_runs(keys), (sizes - uncounted).tolist())

    def finish(self) -> Postings:
        terms = sorted(self._words.terms)
        place = np.argsort(np.fromiter(map(self._words.terms.__getitem__, terms), np.int64, len(terms)))
        return self._finish(terms, [place[numbers] for numbers, *_ in self._chunks])


class SparseBuilder(_Builder):
    def add(self, vectors: Sequence[bytes]) -> None:
        pairs = np.frombuffer(b"".join(vectors), SPARSE)
        sizes = [len(vector) // SPARSE.itemsize for vector in vectors]
        keys = self._keys(pairs["dimension"], sizes)
        order = np.argsort(keys)
        self._add_chunk(keys[order], pairs["weight"][order], sizes)

    def finish(self) -> Postings:
        used = [numbers for numbers, *_ in self._chunks]
        dimensions = _runs(np.sort(np.concatenate([np.empty(0, np.int64), *used])))[0]
        return self._finish(dimensions.tolist(), [np.searchsorted(dimensions, numbers) for numbers in used])


class _Vocabulary(dict[bytes, int]):
    """The number of each word's term."""

    def __init__(self, analyzer: Analyzer) -> None:
        self._analyzer = analyzer
        self.terms: dict[str, int] = {}

    def __missing__(self, word: bytes) -> int:
        self[word] = number = self.terms.setdefault(self._analyzer.term(word.decode()), len(self.terms))
        return number


def _runs(ordered: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values of a sorted array, and how often each occurs."""
    changes = np.ones(len(ordered) + 1, np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:-1])
    edges = changes.nonzero()[0]
    return ordered[edges[:-1]], edges[1:] - edges[:-1]


def _rounded(lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """Lucene and tantivy keep a length in one byte: of what exceeds 24, the four highest bits."""
    excess = np.maximum(lengths - 24, 0)
    dropped = np.maximum(np.frexp(excess)[1] - 4, 0)
    return np.asarray(lengths - excess + (excess >> dropped << dropped), np.float64)
