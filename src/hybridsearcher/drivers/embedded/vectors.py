"""Exact nearest neighbours, in two passes.

The first pass reads one byte a component instead of four, and so bounds every score; the second scores, in float64,
only the documents that those bounds cannot rule out. With a document x = x' + e and a query q = q' + f, where x' and
q' are the rounded forms, q.x - q'.x' = q'.e + f.x, which by Cauchy-Schwarz is at most |q'||e| + |f||x| in size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import simsimd
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.layout import DENSE
from hybridsearcher.drivers.embedded.selection import Scored, cutoff, reaching
from hybridsearcher.schema import DenseField, Metric

_ROUNDING = 1e-5
"""Relative slack that covers all the float32 arithmetic around the bound, a dozen roundings of 6e-8 each."""
_FLOAT32_STEP = 2.0**-23
"""A sum of n products in float32 is off by less than n times this, relative to the two vectors' lengths."""
_BLOCK_VALUES = 2**16
_READ_BYTES = 2**21
_COPIED_BYTES = 2**17
_SMALLEST_STEP = np.finfo(np.float32).tiny


class Quantised(NamedTuple):
    """Vectors beside their rounded forms, `(codes - zero) * scales`. For cosine, those are at length one."""

    exact: NDArray[np.float32]
    norms: NDArray[np.float64]
    codes: NDArray[np.uint8]
    """Unsigned, since their product takes half as long as that of signed bytes."""
    scales: NDArray[np.float64]
    shifts: NDArray[np.float64]
    """The product of two rows of codes, less the shift of each, is the product of the two less their zeros."""
    errors: NDArray[np.float64]
    """How far each rounded vector can be from the true one."""


class Vectors(NamedTuple):
    """One dense field of a segment: as `Quantised`, but with only the largest error and the largest length."""

    exact: NDArray[np.float32]
    norms: NDArray[np.float64]
    codes: NDArray[np.uint8]
    scales: NDArray[np.float64]
    shifts: NDArray[np.float64]
    largest: NDArray[np.float64]
    present: NDArray[np.bool_]
    """Which slots have a vector; empty if all do."""


class VectorBuilder:
    def __init__(self, field: DenseField, capacity: int) -> None:
        self.field = field
        self._size = 0
        self._absent: list[int] = []
        rows, codes = np.empty((capacity, field.dim), np.float32), np.empty((capacity, field.dim), np.uint8)
        self._columns: list[NDArray[Any]] = [rows, np.empty(capacity), codes, *np.empty((3, capacity))]

    def add(self, vectors: Sequence[Any]) -> None:
        """Each is packed floats, or None."""
        if None in vectors:
            self._absent += [self._size + at for at, vector in enumerate(vectors) if vector is None]
            filler = np.eye(1, self.field.dim, dtype=DENSE).tobytes()
            vectors = [vector or filler for vector in vectors]
        step = max(1, _BLOCK_VALUES // self.field.dim)  # Small enough to stay in the processor's cache.
        for at in range(0, len(vectors), step):
            block = np.frombuffer(b"".join(vectors[at : at + step]), DENSE).reshape(-1, self.field.dim)
            for whole, part in zip(self._columns, quantise(block, self.field.metric), strict=True):
                whole[self._size : self._size + len(block)] = part
            self._size += len(block)

    def finish(self) -> Vectors:
        exact, norms, codes, scales, shifts, errors = (whole[: self._size] for whole in self._columns)
        longest = 1.0 if self.field.metric == "cosine" else norms.max(initial=0)
        present = np.ones(self._size if self._absent else 0, np.bool_)
        present[self._absent] = False
        return Vectors(exact, norms, codes, scales, shifts, np.array([errors.max(initial=0), longest]), present)


def quantise(rows: NDArray[np.float32], metric: Metric) -> Quantised:
    dim, wide = rows.shape[1], rows.astype(np.float64)
    zero = _zero(dim)
    norms = np.sqrt(_by_row(simsimd.dot, wide, wide))
    steps = np.maximum(np.maximum.reduce(np.abs(rows), axis=1) / np.float32(zero), _SMALLEST_STEP)
    scaled = rows / steps[:, None]
    rounded = np.rint(scaled)
    scales = steps.astype(np.float64)
    errors = np.sqrt(_by_row(simsimd.sqeuclidean, scaled, rounded) * (1 + dim * _FLOAT32_STEP)) * scales
    errors += _ROUNDING * norms
    if metric == "cosine":
        scales, errors = scales / norms, errors / norms
    shifts = np.multiply(np.add.reduce(rounded, axis=1), zero, dtype=np.float64) + zero * zero * dim / 2
    rounded += zero
    return Quantised(rows, norms, rounded.astype(np.uint8), scales, shifts, errors)


def _zero(dim: int) -> int:
    """The code of 0, and half of the largest. The product of two rows of codes must fit in 31 bits."""
    return 127 if dim <= 2**15 else 63


def _by_row(kernel: Callable[..., Any], rows: NDArray[Any], other: NDArray[Any]) -> NDArray[np.float64]:
    """Each row goes through the same kernel, so equal vectors get equal results."""
    # Not with `out=`, which loses a reference to None at each call, and so ends Python 3.11 in time.
    return np.asarray(kernel(rows, other))


def _by_slot(
    kernel: Callable[..., Any], rows: NDArray[Any], slots: NDArray[np.intp] | None, queries: NDArray[Any]
) -> NDArray[np.float64]:
    """For each query, its result with the rows at these slots, or with all. The rows are taken in the queries' type.

    They are read from memory once, in blocks that stay in the processor's cache for all the queries.
    """
    results = np.empty((len(queries), len(rows if slots is None else slots)))
    step = max(1, (_READ_BYTES if slots is None else _COPIED_BYTES) * len(queries) // queries.nbytes)
    for start in range(0, results.shape[1], step):
        block = rows[start : start + step] if slots is None else rows.take(slots[start : start + step], axis=0)
        block = block.astype(queries.dtype, copy=False)
        for at in range(len(queries)):
            results[at, start : start + step] = _by_row(kernel, block, queries[at])
    return results


class Scan:
    """Some queries, and the vectors of one segment."""

    def __init__(self, vectors: Vectors, queries: Quantised, metric: Metric) -> None:
        self._vectors, self._queries, self._metric = vectors, queries, metric

    def estimates(self, chosen: list[int], slots: NDArray[np.intp] | None) -> NDArray[np.float64]:
        """For each chosen query, the first pass over these slots, or over all."""
        vectors, queries = self._vectors, self._queries
        estimates = _by_slot(simsimd.dot, vectors.codes, slots, queries.codes.take(chosen, axis=0))
        estimates -= _at(vectors.shifts, slots)
        estimates -= queries.shifts.take(chosen)[:, None]
        estimates *= _at(vectors.scales, slots)
        if self._metric == "l2":  # Nearer means a larger q.x - |x|^2 / 2, or (|q|^2 - distance^2) / 2.
            estimates *= queries.scales.take(chosen)[:, None]
            estimates -= np.square(_at(vectors.norms, slots)) / 2
        return estimates

    def assured(self, at: int, estimates: NDArray[np.float64]) -> NDArray[np.float64]:
        """The least that documents with these estimates score."""
        bound, unit = self._precision(at)
        lowest = estimates * unit - bound
        return -np.sqrt(self._queries.norms.item(at) ** 2 - 2 * lowest) if self._metric == "l2" else lowest

    def nearest(
        self,
        at: int,
        estimates: NDArray[np.float64],
        slots: NDArray[np.intp] | None,
        allowed: NDArray[np.bool_] | None,
        window: int,
        floor: float,
    ) -> Scored:
        """Of the `allowed` estimates, the best `window` that reach `floor`, all their ties, and a few more."""
        bound, unit = self._precision(at)

        def lowest_estimate(score: float) -> float:
            if self._metric == "l2":
                score = (self._queries.norms.item(at) ** 2 - score**2) / 2
            return (score - bound) / unit

        cut = cutoff(estimates, window, allowed)
        found = reaching(estimates, max(cut - 2 * bound / unit, lowest_estimate(floor)), allowed)
        estimates, found = estimates.take(found), found if slots is None else slots.take(found)
        if len(found) <= 1.5 * window:
            return found, self.scores(at, found)
        # The true scores of the likeliest give a higher floor than their bounds did, which halves the rest.
        likeliest = found[estimates >= cut]
        scores = self.scores(at, likeliest)
        if len(scores) >= window:
            floor = max(floor, np.partition(scores, -window).item(-window))
        others = found[(estimates < cut) & (estimates >= lowest_estimate(floor))]
        return np.concatenate([likeliest, others]), np.concatenate([scores, self.scores(at, others)])

    def scores(self, at: int, slots: NDArray[np.intp]) -> NDArray[np.float64]:
        """The second pass."""
        kernel = simsimd.sqeuclidean if self._metric == "l2" else simsimd.dot
        scores = _by_slot(kernel, self._vectors.exact, slots, self._queries.exact[at, None].astype(np.float64)).ravel()
        if self._metric == "cosine":
            scores /= self._vectors.norms.take(slots) * self._queries.norms.item(at)
            return np.minimum(np.maximum(scores, -1.0), 1.0)
        return 0.0 - np.sqrt(scores) if self._metric == "l2" else scores

    def _precision(self, at: int) -> tuple[float, float]:
        """How far an estimate can be off, and what an estimate of 1 stands for."""
        queries, (error, norm) = self._queries, self._vectors.largest.tolist()
        query_norm, query_error = 1.0 if self._metric == "cosine" else queries.norms.item(at), queries.errors.item(at)
        bound = (query_norm + query_error) * error + query_error * norm
        if self._metric == "l2":
            return bound + 1e-10 * (norm + query_norm) ** 2, 1.0
        return bound, queries.scales.item(at)


def _at(values: NDArray[Any], slots: NDArray[np.intp] | None) -> NDArray[Any]:
    return values if slots is None else values.take(slots)
