"""Exact nearest neighbours, in two passes.

The first pass reads one byte a component instead of four, and so bounds every score; the second scores, in float64,
only the documents that those bounds cannot rule out. With a document x = x' + e and a query q = q' + f, where x' and
q' are the rounded forms, q.x - q'.x' = q'.e + f.x, which by Cauchy-Schwarz is at most |q'||e| + |f||x| in size.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.layout import DENSE
from hybridsearcher.drivers.embedded.selection import cutoff
from hybridsearcher.schema import DenseField, Metric

_ROUNDING = 1e-5
"""Relative slack that covers all the float32 arithmetic around the bound, a dozen roundings of 6e-8 each."""
_BLOCK_VALUES = 2**17
_QUERIES_AT_ONCE = 16
_FITS_IN_CACHE = 8 * 2**20
_LOWEST = -sys.float_info.max
_SMALLEST_STEP = np.finfo(np.float32).tiny


class Rounded(NamedTuple):
    """Vectors beside their rounded forms, `codes * scales`. For cosine, those are of the vectors at length one."""

    exact: NDArray[np.float32]
    norms: NDArray[np.float64]
    codes: NDArray[np.int8]
    scales: NDArray[np.float64]
    errors: NDArray[np.float64]
    """How far each rounded vector can be from the true one."""


class Vectors(NamedTuple):
    """One dense field of a segment: as `Rounded`, but with only the largest error and the largest length."""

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


def quantise(rows: NDArray[np.float32], metric: Metric) -> Rounded:
    norms = np.sqrt(np.asarray(numkong.dot(rows, rows)))
    steps = np.maximum(np.abs(rows).max(axis=1) / np.float32(127), _SMALLEST_STEP)
    scaled = rows / steps[:, None]
    rounded = np.rint(scaled)
    scales = steps.astype(np.float64)
    errors = np.asarray(numkong.euclidean(scaled, rounded)) * scales + _ROUNDING * norms
    if metric == "cosine":
        scales, errors = scales / norms, errors / norms
    return Rounded(rows, norms, rounded.astype(np.int8), scales, errors)


def nearest(
    vectors: Vectors, queries: Rounded, metric: Metric, window: int, allowed: NDArray[np.bool_] | None
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float64]]]:
    """For each query, slots and exact scores that include the best `window` and all that tie with them."""
    total = len(vectors.norms)
    if len(vectors.present):
        allowed = vectors.present if allowed is None else allowed & vectors.present
    count = total if allowed is None else np.count_nonzero(allowed)
    slots = barred = None
    if count <= 4 * window or count < total // 4:
        slots = np.arange(total) if allowed is None else allowed.nonzero()[0]
        if count <= 4 * window:
            yield from ((slots, _exact_scores(vectors, slots, queries, at, metric)) for at in range(len(queries.norms)))
            return
        codes, scales, norms = (whole.take(slots, axis=0) for whole in (vectors.codes, vectors.scales, vectors.norms))
    else:
        codes, scales, norms = vectors.codes, vectors.scales, vectors.norms
        barred = None if allowed is None else (~allowed).nonzero()[0]
    largest_error, largest_norm = vectors.largest.tolist()
    halved_squares = norms * norms / 2 if metric == "l2" else None
    for at, products in enumerate(_products(codes, queries.codes)):
        query_norm = 1.0 if metric == "cosine" else queries.norms.item(at)
        query_error = queries.errors.item(at)
        bound = (query_norm + query_error) * largest_error + query_error * largest_norm
        estimates = products * scales
        estimates *= queries.scales.item(at)
        if halved_squares is not None:  # Nearer means a larger q.x - |x|^2 / 2, which is (|q|^2 - distance^2) / 2.
            estimates -= halved_squares
            bound += 1e-10 * (largest_norm + query_norm) ** 2
        if barred is not None:
            estimates[barred] = -np.inf
        cut = cutoff(estimates, window)
        found = (estimates >= max(cut - 2 * bound, _LOWEST)).nonzero()[0]
        estimates, found = estimates[found], found if slots is None else slots[found]
        # The true scores of the likeliest give a higher floor than their bounds did, which halves the rest.
        likeliest = found[estimates >= cut]
        scores = _exact_scores(vectors, likeliest, queries, at, metric)
        least = np.partition(scores, -window).item(-window)
        least = (query_norm**2 - least**2) / 2 if metric == "l2" else least
        others = found[(estimates < cut) & (estimates >= least - bound)]
        other_scores = _exact_scores(vectors, others, queries, at, metric)
        yield np.concatenate([likeliest, others]), np.concatenate([scores, other_scores])


def _products(codes: NDArray[Any], queries: NDArray[np.int8]) -> Iterator[NDArray[Any]]:
    if len(queries) == 1 and codes.nbytes > _FITS_IN_CACHE:  # This kernel streams from memory twice as fast.
        yield np.asarray(numkong.dot(codes, queries[0]))
        return
    for at in range(0, len(queries), _QUERIES_AT_ONCE):
        packed = numkong.dots_pack(queries[at : at + _QUERIES_AT_ONCE], dtype="int8")
        yield from np.ascontiguousarray(np.asarray(numkong.dots_packed(codes, packed)).T)


def _exact_scores(
    vectors: Vectors, slots: NDArray[np.intp], queries: Rounded, at: int, metric: Metric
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
