"""Exact nearest neighbours, in two passes.

The first pass reads one byte a component instead of four, and so bounds every score; the second scores, in float64,
only the documents that those bounds cannot rule out. With a document x = x' + e and a query q = q' + f, where x' and
q' are the rounded forms, q.x - q'.x' = q'.e + f.x, which by Cauchy-Schwarz is at most |q'||e| + |f||x| in size.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.layout import DENSE
from hybridsearcher.drivers.embedded.selection import cutoff, reaching
from hybridsearcher.schema import DenseField, Metric

_ROUNDING = 1e-5
"""Relative slack that covers all the float32 arithmetic around the bound, a dozen roundings of 6e-8 each."""
_BLOCK_VALUES = 2**17
_QUERIES_AT_ONCE = 16
_FITS_IN_CACHE = 16 * 2**20
_SHORT = 256
_FEWEST_PACKED = 1_000
_PASSES_BEFORE_PACKING = 3
"""Packing takes about as long as this many passes, so a program that searches once does without."""
_GATHERED_BELOW = 6
"""If under one in this many are allowed, copying those out is quicker than reading them all."""
_SMALLEST_STEP = np.finfo(np.float32).tiny


class Quantised(NamedTuple):
    """Vectors beside their rounded forms, `codes * scales`. For cosine, those are of the vectors at length one."""

    exact: NDArray[np.float32]
    norms: NDArray[np.float64]
    codes: NDArray[np.int8]
    scales: NDArray[np.float64]
    errors: NDArray[np.float64]
    """How far each rounded vector can be from the true one."""


class Vectors(NamedTuple):
    """One dense field of a segment: as `Quantised`, but with only the largest error and the largest length."""

    exact: NDArray[np.float32]
    norms: NDArray[np.float64]
    codes: NDArray[np.int8]
    scales: NDArray[np.float64]
    largest: NDArray[np.float64]
    present: NDArray[np.bool_]
    """Which slots have a vector; empty if all do."""


class VectorBuilder:
    def __init__(self, field: DenseField, capacity: int) -> None:
        self._field = field
        self._size = 0
        self._absent: list[int] = []
        rows, codes = np.empty((capacity, field.dim), np.float32), np.empty((capacity, field.dim), np.int8)
        self._columns: list[NDArray[Any]] = [rows, np.empty(capacity), codes, np.empty(capacity), np.empty(capacity)]

    def add(self, vectors: Sequence[Any]) -> None:
        """Each is packed floats, or None."""
        if None in vectors:
            self._absent += [self._size + at for at, vector in enumerate(vectors) if vector is None]
            filler = np.eye(1, self._field.dim, dtype=DENSE).tobytes()
            vectors = [vector or filler for vector in vectors]
        step = max(1, _BLOCK_VALUES // self._field.dim)  # Small enough to stay in the processor's cache.
        for at in range(0, len(vectors), step):
            block = np.frombuffer(b"".join(vectors[at : at + step]), DENSE).reshape(-1, self._field.dim)
            for whole, part in zip(self._columns, quantise(block, self._field.metric), strict=True):
                whole[self._size : self._size + len(block)] = part
            self._size += len(block)

    def finish(self) -> Vectors:
        exact, norms, codes, scales, errors = (whole[: self._size] for whole in self._columns)
        longest = 1.0 if self._field.metric == "cosine" else norms.max(initial=0)
        present = np.ones(self._size if self._absent else 0, np.bool_)
        present[self._absent] = False
        return Vectors(exact, norms, codes, scales, np.array([errors.max(initial=0), longest]), present)


def quantise(rows: NDArray[np.float32], metric: Metric) -> Quantised:
    norms = np.sqrt(np.asarray(numkong.dot(rows, rows)))
    steps = np.maximum(np.abs(rows).max(axis=1) / np.float32(127), _SMALLEST_STEP)
    scaled = rows / steps[:, None]
    rounded = np.rint(scaled)
    scales = steps.astype(np.float64)
    errors = np.asarray(numkong.euclidean(scaled, rounded)) * scales + _ROUNDING * norms
    if metric == "cosine":
        scales, errors = scales / norms, errors / norms
    return Quantised(rows, norms, rounded.astype(np.int8), scales, errors)


class Scanner:
    """The first pass over one segment's vectors, in the form that is quickest for their shape."""

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self._passes = 0
        self._packed: Any = None
        count, dim = vectors.codes.shape
        # Packed vectors take a quarter to a half of the time, unless they are long and must come from main memory.
        self._packs = count >= _FEWEST_PACKED and (dim <= _SHORT or vectors.codes.nbytes <= _FITS_IN_CACHE)

    @cached_property
    def halved_squares(self) -> NDArray[np.float64]:
        return self.vectors.norms * self.vectors.norms / 2

    @cached_property
    def narrow_scales(self) -> NDArray[np.float32]:
        """For cosine, where no scale is too large or too small for float32."""
        return self.vectors.scales.astype(np.float32)

    def products(self, queries: NDArray[np.int8], slots: NDArray[np.intp] | None) -> Iterator[NDArray[Any]]:
        codes = self.vectors.codes if slots is None else self.vectors.codes.take(slots, axis=0)
        if slots is None and self._packs and self._packed is None:
            self._passes += len(queries)
            if self._passes > _PASSES_BEFORE_PACKING:
                self._packed = numkong.dots_pack(codes, dtype="int8")
        for at in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[at : at + _QUERIES_AT_ONCE]
            if slots is None and self._packed is not None:
                yield from np.asarray(numkong.dots_packed(some, self._packed))
            elif len(some) == 1:
                yield np.asarray(numkong.dot(codes, some[0]))
            else:
                products = numkong.dots_packed(codes, numkong.dots_pack(some, dtype="int8"))
                yield from np.ascontiguousarray(np.asarray(products).T)


class Scan:
    """Some queries on their way over the allowed vectors of one segment. They are answered in order."""

    def __init__(
        self, scanner: Scanner, queries: Quantised, metric: Metric, window: int, allowed: NDArray[np.bool_] | None
    ) -> None:
        self._vectors = vectors = scanner.vectors
        self._queries, self._metric, self._window = queries, metric, window
        if len(vectors.present):
            allowed = vectors.present if allowed is None else allowed & vectors.present
        total = len(vectors.norms)
        count = total if allowed is None else np.count_nonzero(allowed)
        self._slots = slots = None
        self._scores_all = count <= 2 * window
        if self._scores_all or count < total // _GATHERED_BELOW:
            self._slots = slots = np.arange(total) if allowed is None else allowed.nonzero()[0]
            allowed = None
        self._allowed = allowed
        self._scales = _at(scanner.narrow_scales if metric == "cosine" else vectors.scales, slots)
        self._halved_squares = _at(scanner.halved_squares, slots) if metric == "l2" else None
        self._products = scanner.products(queries.codes, slots)

    def nearest(self, at: int, floor: float) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Slots and exact scores that include the best `window` of those that reach `floor`, and all their ties."""
        vectors, queries, metric, window = self._vectors, self._queries, self._metric, self._window
        if self._scores_all and self._slots is not None:
            return self._slots, _exact_scores(vectors, self._slots, queries, at, metric)
        largest_error, largest_norm = vectors.largest.tolist()
        query_norm, query_error = 1.0 if metric == "cosine" else queries.norms.item(at), queries.errors.item(at)
        bound = (query_norm + query_error) * largest_error + query_error * largest_norm
        estimates = np.multiply(next(self._products), self._scales, dtype=self._scales.dtype)
        unit = queries.scales.item(at)  # What an estimate of 1 stands for.
        if self._halved_squares is not None:  # Nearer means a larger q.x - |x|^2 / 2, or (|q|^2 - distance^2) / 2.
            estimates *= unit
            estimates -= self._halved_squares
            bound, unit = bound + 1e-10 * (largest_norm + query_norm) ** 2, 1.0

        def lowest_estimate(score: float) -> float:
            lowest: float = (((query_norm**2 - score**2) / 2 if metric == "l2" else score) - bound) / unit
            return lowest

        cut = cutoff(estimates, window, self._allowed)
        found = reaching(estimates, max(cut - 2 * bound / unit, lowest_estimate(floor)), self._allowed)
        estimates, found = estimates.take(found), found if self._slots is None else self._slots.take(found)
        # The true scores of the likeliest give a higher floor than their bounds did, which halves the rest.
        likeliest = found[estimates >= cut]
        scores = _exact_scores(vectors, likeliest, queries, at, metric)
        if len(scores) >= window:
            floor = max(floor, np.partition(scores, -window).item(-window))
        others = found[(estimates < cut) & (estimates >= lowest_estimate(floor))]
        other_scores = _exact_scores(vectors, others, queries, at, metric)
        return np.concatenate([likeliest, others]), np.concatenate([scores, other_scores])


def _at(values: NDArray[Any], slots: NDArray[np.intp] | None) -> NDArray[Any]:
    return values if slots is None else values.take(slots)


def _exact_scores(
    vectors: Vectors, slots: NDArray[np.intp], queries: Quantised, at: int, metric: Metric
) -> NDArray[np.float64]:
    """Each row goes through the same kernel, which sums in float64, so equal vectors get equal scores."""
    kernel = numkong.euclidean if metric == "l2" else numkong.dot
    scores = np.empty(len(slots))
    step = max(1, 2 * _BLOCK_VALUES // vectors.exact.shape[1])
    for start in range(0, len(slots), step):
        scores[start : start + step] = kernel(
            vectors.exact.take(slots[start : start + step], axis=0), queries.exact[at]
        )
    if metric == "cosine":
        scores /= vectors.norms[slots] * queries.norms.item(at)
        return np.minimum(np.maximum(scores, -1.0), 1.0)
    return 0.0 - scores if metric == "l2" else scores
