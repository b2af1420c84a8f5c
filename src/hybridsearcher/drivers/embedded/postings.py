"""Inverted lists, for the terms of a text field and the dimensions of a sparse one."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.analysis.analyzer import Analyzer, TextValue
from hybridsearcher.analysis.terms import Fuzzy
from hybridsearcher.drivers.embedded.layout import SPARSE
from hybridsearcher.drivers.embedded.words import number_words

_MANY_TERMS = 2**20


class Postings(NamedTuple):
    """The documents that hold `terms[i]` are `slots[starts[i]:starts[i + 1]]`; `values` are their counts or weights."""

    terms: list[Any]
    starts: NDArray[np.int64]
    slots: NDArray[np.int32]
    values: NDArray[np.float32]
    lengths: NDArray[np.int64]
    """Of each document, in terms."""
    rounded_lengths: NDArray[np.float64]
    sequence: NDArray[np.unsignedinteger[Any]]
    """The terms of every document in order, as places in `terms`, for phrases. Empty for a sparse field."""
    offsets: NDArray[np.int64]
    """Where each document starts in `sequence`, and where the last one ends."""

    def find(self, term: str | int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        start, end = (0, 0) if (at := self._place(term)) < 0 else self.starts[at : at + 2]
        return self.slots[start:end], self.values[start:end]

    def phrase(self, terms: Sequence[str]) -> NDArray[np.int32]:
        """The slots that have these terms in a row. Some may be repeated."""
        if len(terms) == 1:
            return self.find(terms[0])[0]
        places = list(map(self._place, terms))
        if min(places) < 0:
            return self.slots[:0]
        rarest, *others = sorted(
            range(len(terms)), key=lambda at: self.starts[places[at] + 1] - self.starts[places[at]]
        )
        slots = self.find(terms[rarest])[0]
        if 16 * len(slots) > len(self.lengths):  # Comparing the whole array is many times faster for each term.
            found = (self.sequence == places[rarest]).nonzero()[0]
        else:
            found = _ranges(self.offsets[slots], self.offsets[slots + 1] - self.offsets[slots])
            found = found[self.sequence[found] == places[rarest]]
        found = found[found >= rarest] - rarest
        for at in others:
            found = found[self.sequence.take(found + at, mode="clip") == places[at]]
        after = np.searchsorted(self.offsets, found, "right")
        return np.asarray(after[found + len(terms) <= self.offsets[after]] - 1, np.int32)

    def near(self, fuzzy: Fuzzy) -> NDArray[np.int32]:
        """The slots that have a term which matches. Some may be repeated."""
        first, last = (bisect_left(self.terms, fuzzy.term[: fuzzy.fixed] + end) for end in ("", chr(0x10FFFF)))
        places = first + np.array(fuzzy.among(self.terms[first:last] if fuzzy.fixed else self.terms), np.intp)
        return self.slots[_ranges(self.starts[places], self.starts[places + 1] - self.starts[places])]

    def _place(self, term: str | int) -> int:
        at = bisect_left(self.terms, term)
        return at if at < len(self.terms) and self.terms[at] == term else -1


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

    def _finish(
        self, terms: list[Any], places: Sequence[NDArray[Any]], sequence: NDArray[Any], offsets: NDArray[np.int64]
    ) -> Postings:
        """`places` has, for each chunk, where its term numbers are in `terms`."""
        starts = np.zeros(len(terms) + 1, np.int64)
        for place, (_, sizes, _, _) in zip(places, self._chunks, strict=True):
            starts[place + 1] += sizes
        np.cumsum(starts, out=starts)
        all_slots, all_values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
        free = starts[:-1].copy()
        for place, (_, sizes, slots, values) in zip(places, self._chunks, strict=True):
            targets = _ranges(free[place], sizes)
            all_slots[targets], all_values[targets] = slots, values
            free[place] += sizes
        lengths = np.array(self._lengths, np.int64)
        return Postings(terms, starts, all_slots, all_values, lengths, _rounded(lengths), sequence, offsets)


class TextBuilder(_Builder):
    def __init__(self, analyzer: Analyzer) -> None:
        super().__init__()
        self._analyzer = analyzer
        self._numbers = _Numbers()
        self._known = _Chunks(analyzer, self._numbers)
        self._sequences: list[NDArray[np.uint32]] = [np.empty(0, np.uint32)]
        self._sizes: list[NDArray[np.intp]] = [np.zeros(1, np.intp)]

    def add(self, values: Sequence[TextValue]) -> None:
        if len(self._known.extras.numbers) > _MANY_TERMS:  # In text without spaces, few chunks come twice.
            self._known = _Chunks(self._analyzer, self._numbers)
        chunks, sizes = number_words(list(map(self._known.spaced, values)), self._known.__getitem__)
        words, word_sizes = self._known.words.of(chunks, sizes)
        extras, extra_sizes = self._known.extras.of(chunks, sizes)
        keys = np.concatenate([self._keys(words, word_sizes), self._keys(extras, extra_sizes)])
        keys.sort()
        self._add_chunk(*_runs(keys), (word_sizes + extra_sizes).tolist())
        self._sequences.append(words)
        self._sizes.append(word_sizes)

    def finish(self) -> Postings:
        terms = sorted(self._numbers)
        place = np.argsort(np.fromiter(map(self._numbers.__getitem__, terms), np.int64, len(terms)))
        narrow = place.astype(np.min_scalar_type(len(terms)))
        sequence = np.concatenate([narrow.take(numbers) for numbers in self._sequences])
        places = [place[numbers] for numbers, *_ in self._chunks]
        return self._finish(terms, places, sequence, np.concatenate(self._sizes).cumsum(dtype=np.int64))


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
        places = [np.searchsorted(dimensions, numbers) for numbers in used]
        return self._finish(dimensions.tolist(), places, np.empty(0, np.uint8), np.empty(0, np.int64))


class _Numbers(dict[str, int]):
    def __missing__(self, term: str) -> int:
        self[term] = number = len(self)
        return number


class _Lists:
    """A list of term numbers for each chunk."""

    def __init__(self) -> None:
        self.numbers, self.starts = array("I"), array("q", [0])

    def of(self, chunks: NDArray[np.uint32], sizes: NDArray[np.intp]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """The lists of these chunks in a row, and their total length for each text, which has `sizes` chunks."""
        if not self.numbers:
            return np.empty(0, np.uint32), np.zeros_like(sizes)
        numbers, starts = np.array(self.numbers, np.uint32), np.array(self.starts, np.int64)
        lengths = np.diff(starts)
        if (lengths == 1).all():
            return numbers.take(chunks), sizes
        lengths = lengths.take(chunks)
        before = np.concatenate([[0], lengths.cumsum()])
        used = lengths.nonzero()[0]
        found = numbers.take(_ranges(starts.take(chunks.take(used)), lengths.take(used)))
        return found, np.diff(before[sizes.cumsum()], prepend=0)


class _Chunks(dict[bytes, int]):
    """Numbers each distinct stretch of text between spaces, and analyses it once."""

    def __init__(self, analyzer: Analyzer, numbers: _Numbers) -> None:
        self._analyzer, self._number = analyzer, numbers.__getitem__
        self.words, self.extras = _Lists(), _Lists()

    def spaced(self, value: TextValue) -> bytes:
        # A synonym can span chunks, so such a field is analysed whole, and each of its terms is a chunk.
        return self._analyzer.terms(value).encode() if self._analyzer.groups else self._analyzer.spaced(value)

    def __missing__(self, text: bytes) -> int:
        words, extras = (text.decode(), "") if self._analyzer.groups else self._analyzer.chunk(text)[:2]
        for lists, terms in ((self.words, words), (self.extras, extras)):
            if terms:
                lists.numbers.extend(map(self._number, terms.split()))
            lists.starts.append(len(lists.numbers))
        self[text] = number = len(self)
        return number


def _ranges(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    """The ranges of these starts and sizes, in a row."""
    places: NDArray[np.int64] = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    places += np.arange(len(places))
    return places


def _runs(ordered: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct values of a sorted array, and how often each occurs."""
    changes = np.ones(len(ordered) + 1, np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=changes[1:-1])
    edges = changes.nonzero()[0]
    return ordered[edges[:-1]], edges[1:] - edges[:-1]


def _rounded(lengths: NDArray[np.int64]) -> NDArray[np.float64]:
    """Lucene keeps a length in one byte: of what exceeds 24, the four highest bits."""
    excess = np.maximum(lengths - 24, 0)
    dropped = np.maximum(np.frexp(excess)[1] - 4, 0)
    return np.asarray(lengths - excess + (excess >> dropped << dropped), np.float64)
