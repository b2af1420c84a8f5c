"""Inverted lists, for the terms of a text field and the dimensions of a sparse one."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.analysis.analyzer import Analyzer, TextValue
from hybridsearcher.analysis.terms import Fuzzy
from hybridsearcher.drivers.embedded.layout import SPARSE
from hybridsearcher.drivers.embedded.words import number_words

_MANY_TERMS = 2**20
_FEW_DOCUMENTS = 64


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
        start, end = (0, 0) if (at := self._place(term)) < 0 else self.starts[at : at + 2].tolist()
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
        slots, size = self.find(terms[rarest])[0], len(self.lengths)
        for at in others:
            # Reading a document's terms costs as much as ruling out dozens by another list.
            if len(slots) > _FEW_DOCUMENTS and 2 * len(holders := self.find(terms[at])[0]) < size:
                slots = among(slots, holders, size)
        if 16 * len(slots) > size:  # Comparing the whole array is many times faster for each term.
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

    def _keys(self, numbers: NDArray[Any], sizes: Sequence[int] | NDArray[np.intp], most: int) -> Any:
        """Each number, which is below `most`, above its document's place in the chunk. Narrow keys sort faster."""
        bits = len(sizes).bit_length()
        kind = np.uint32 if most << bits <= 2**32 else np.uint64
        keys = np.left_shift(numbers, bits, dtype=kind)
        keys |= np.repeat(np.arange(len(sizes), dtype=kind), sizes)
        return keys

    def _add_chunk(self, keys: NDArray[Any], values: NDArray[Any], lengths: Sequence[int]) -> None:
        bits = len(lengths).bit_length()
        numbers, sizes = _runs(keys >> bits)
        slots = (keys & 2**bits - 1).astype(np.int32)
        slots += len(self._lengths)
        self._chunks.append((numbers.astype(np.int64), sizes, slots, values.astype(np.float32)))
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
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._known = _Chunks(analyzer, self._numbers)
        self._sequences: list[NDArray[np.uint32]] = [np.empty(0, np.uint32)]
        self._sizes: list[NDArray[np.intp]] = [np.zeros(1, np.intp)]

    def add(self, values: Sequence[TextValue]) -> None:
        if len(self._known.extras.numbers) > _MANY_TERMS:  # In text without spaces, few chunks come twice.
            self._known = _Chunks(self._analyzer, self._numbers)
        chunks, sizes = self._known.of(values)
        words, word_sizes = self._known.words.of(chunks, sizes)
        extras, extra_sizes = self._known.extras.of(chunks, sizes)
        keys = self._keys(words, word_sizes, len(self._numbers))
        if len(extras):
            keys = np.concatenate([keys, self._keys(extras, extra_sizes, len(self._numbers))])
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
        keys = self._keys(pairs["dimension"], sizes, 2**32)
        order = np.argsort(keys)
        self._add_chunk(keys[order], pairs["weight"][order], sizes)

    def finish(self) -> Postings:
        used = [numbers for numbers, *_ in self._chunks]
        dimensions = _runs(np.sort(np.concatenate([np.empty(0, np.int64), *used])))[0]
        places = [np.searchsorted(dimensions, numbers) for numbers in used]
        return self._finish(dimensions.tolist(), places, np.empty(0, np.uint8), np.empty(0, np.int64))


class _Lists:
    """A list of term numbers for each chunk."""

    def __init__(self) -> None:
        self.numbers, self.lengths = np.empty(0, np.uint32), np.empty(0, np.intp)

    def extend(self, lists: Sequence[str], number_of: Callable[[str], int]) -> None:
        """In each list, every term is followed by a space."""
        terms = "".join(lists).split()
        self.numbers = np.append(self.numbers, np.fromiter(map(number_of, terms), np.uint32, len(terms)))
        self.lengths = np.append(self.lengths, np.fromiter(map(str.count, lists, repeat(" ")), np.intp, len(lists)))

    def of(self, chunks: NDArray[np.uint32], sizes: NDArray[np.intp]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """The lists of these chunks in a row, and their total length for each text, which has `sizes` chunks."""
        if not len(self.numbers):
            return np.empty(0, np.uint32), np.zeros_like(sizes)
        if (self.lengths == 1).all():
            return self.numbers.take(chunks), sizes
        starts, lengths = self.lengths.cumsum() - self.lengths, self.lengths.take(chunks)
        before = np.concatenate([[0], lengths.cumsum()])
        used = lengths.nonzero()[0]
        found = self.numbers.take(_ranges(starts.take(chunks.take(used)), lengths.take(used)))
        return found, np.diff(before[sizes.cumsum()], prepend=0)


class _Chunks:
    """Numbers each distinct stretch of text between spaces, and analyses it once."""

    def __init__(self, analyzer: Analyzer, numbers: dict[str, int]) -> None:
        self._analyzer, self._number_of = analyzer, numbers.__getitem__
        self._known: dict[bytes, int] = defaultdict(count().__next__)
        self.words, self.extras = _Lists(), _Lists()

    def of(self, values: Sequence[TextValue]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """The numbers of the values' chunks, and how many each value has."""
        analyzer, before = self._analyzer, len(self._known)
        # A synonym can span chunks, so such a field is analysed whole, and each of its terms is a chunk.
        texts = map(str.encode, map(analyzer.terms, values)) if analyzer.groups else map(analyzer.spaced, values)
        found = number_words(list(texts), self._known.__getitem__)
        new = list(islice(reversed(self._known), len(self._known) - before))[::-1]
        words, extras = (
            ([f"{text.decode()} " for text in new], [""] * len(new)) if analyzer.groups else analyzer.chunks(new)
        )
        self.words.extend(words, self._number_of)
        self.extras.extend(extras, self._number_of)
        return found


def among(one: NDArray[np.int32], other: NDArray[np.int32], size: int) -> NDArray[np.int32]:
    """The slots that two ordered lists share, in a segment of this size."""
    short, long = (one, other) if len(one) < len(other) else (other, one)
    if 16 * len(short) <= len(long) + size // 32:
        return short.compress(long.take(long.searchsorted(short), mode="clip") == short)
    marked = np.zeros(size, np.bool_)
    marked[short] = True
    return long[marked.take(long)]


def union(lists: Sequence[NDArray[np.int32]]) -> NDArray[np.int32]:
    """Of ordered lists, in order."""
    return lists[0] if len(lists) == 1 else _runs(np.sort(np.concatenate([np.empty(0, np.int32), *lists])))[0]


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
