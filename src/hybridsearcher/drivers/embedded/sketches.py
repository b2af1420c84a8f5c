"""Ruling out most of a large segment's vectors by 63 bits of each, with a known chance of losing a neighbour.

A sketch records on which side of 512 random planes a vector lies, as in SimHash. A query picks the 63 planes from which
it is furthest, and each gives a vote to the documents on its side. If a plane's normal has the product z with the
query, a document at the angle a gets that vote with the chance Phi(|z| / tan(a)), independently of the other votes. So
a least score gives a largest angle, and that a count of votes which a hit nearly always has. The chance lies in the
planes alone, so it holds for any data. Where neighbours are hardly nearer than the rest, few documents are ruled out.

The planes go through the mean of the vectors, since many models put all texts on one side of the origin. The bits of
one plane are stored together, so that one operation counts for 64 documents.
"""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.vectors import Vectors
from hybridsearcher.schema import Metric

MISS_CHANCE = 0.002
"""At most, for the last hit of a leg. For a better one it is lower."""
_FEWEST_VECTORS = 16_384
"""Reading fewer takes hardly longer than counting their votes."""
_SAMPLE = 2_000
_LEAST_USEFUL_COSINE = 0.25
"""A neighbour at a wider angle needs so few votes that half of all documents have them."""
_PLANES = 512
_VOTES = 63
_BLOCK = 512
_SHELL_ENDS = (0.02, 0.15, 0.5, 1.0)
"""The share of the vectors that lies within each shell around the mean."""

Bits: TypeAlias = NDArray[np.uint64]
"""Its last axis has a bit for each slot."""


class Sketches(NamedTuple):
    """For cosine, these are of the vectors at length one."""

    mean: NDArray[np.float64]
    normals: NDArray[np.float32]
    sides: Bits
    """For each plane, the vectors on the side to which its normal points."""
    radii: NDArray[np.float64]
    shells: Bits
    """The vectors whose distance from the mean is between two radii. A shorter one can be near at a wider angle."""


def sketch(vectors: Vectors, metric: Metric) -> Sketches | None:
    """None if there are too few vectors to gain by it, or if they have no near neighbours."""
    size, dim = vectors.exact.shape
    present = vectors.present if len(vectors.present) else np.ones(size, np.bool_)
    if np.count_nonzero(present) < _FEWEST_VECTORS:
        return None

    def points(slots: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        rows = vectors.exact[slots].astype(np.float64)
        if metric == "cosine":
            rows /= vectors.norms[slots, None]
        return rows

    slots = present.nonzero()[0]
    sample = points(slots[:: 1 + len(slots) // _SAMPLE])
    mean = sample.mean(axis=0)
    directions, _ = _directions(sample, mean)
    cosines = directions[: _SAMPLE // 10] @ directions.T
    np.fill_diagonal(cosines, -1)
    if np.quantile(cosines.max(axis=1), 0.9) < _LEAST_USEFUL_COSINE:
        return None
    normals = np.random.default_rng(dim).standard_normal((_PLANES, dim), np.float32)
    sides, distances = np.empty((_PLANES, -(-size // 64)), np.uint64), np.empty(size)
    for start in range(0, size, _BLOCK):
        directions, distances[start : start + _BLOCK] = _directions(points(slice(start, start + _BLOCK)), mean)
        sides[:, start // 64 : (start + _BLOCK) // 64] = _packed(normals @ directions.T > 0)
    radii = np.quantile(distances[present], (0, *_SHELL_ENDS))
    shells = [present & (inner <= distances) & (distances <= outer) for inner, outer in pairwise(radii)]
    return Sketches(mean, normals, sides, radii, _packed(np.array(shells)))


def _directions(
    points: NDArray[np.float64], mean: NDArray[np.float64]
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The direction of each point from the mean, and its distance."""
    offsets = points - mean
    distances = np.maximum(np.sqrt(np.vecdot(offsets, offsets)), 1e-150)
    offsets /= distances[:, None]
    return offsets.astype(np.float32), distances


class Votes:
    """One query's votes for the allowed vectors of a segment, of which none is longer than `longest`."""

    def __init__(
        self,
        sketches: Sketches,
        allowed: NDArray[np.bool_] | None,
        query: NDArray[np.float32],
        length: float,
        metric: Metric,
        longest: float,
    ) -> None:
        self._radii: list[float] = sketches.radii.tolist()
        self._shells = sketches.shells if allowed is None else sketches.shells & _packed(allowed)
        self._members: Bits = np.bitwise_or.reduce(self._shells)
        self._metric = metric
        self._squares = (1.0 if metric == "cosine" else length**2) + longest**2
        point = query.astype(np.float64) / (length if metric == "cosine" else 1)
        direction, distance = _directions(point[None], sketches.mean)
        self._distance, heights = distance.item(), np.vecdot(sketches.normals, direction)
        order, below = heights.argsort(), _VOTES // 2
        planes = np.concatenate([order[:below], order[below - _VOTES :]])
        heights[order[:below]] *= -1
        self._heights = heights.take(planes)
        votes = sketches.sides.take(planes, axis=0)
        np.invert(votes[:below], out=votes[:below])
        self._digits = _summed(votes)
        self._leading = 0

    def leaders(self, count: int) -> NDArray[np.intp]:
        """The `count` slots with the most votes, and those that tie with the last."""
        tied, ahead, self._leading = self._members.copy(), np.zeros(len(self._members), np.uint64), 0
        for place, digit in reversed(list(enumerate(self._digits))):
            higher = tied & digit
            if (found := _count(higher)) >= count:
                tied, self._leading = higher, self._leading + 2**place
            else:
                ahead |= higher
                tied ^= higher
                count -= found
        return _slots(ahead | tied)

    def candidates(self, floor: float, most: int) -> NDArray[np.intp] | None:
        """The leaders, and the slots that may score `floor` or more. None if they are more than `most`."""
        reach = floor**2 if self._metric == "l2" else self._squares - 2 * floor  # The square of the distance.
        slopes = [self._slope(reach, *radii) for radii in pairwise(self._radii)]
        # Votes with unequal chances fall short no more often than votes with their mean (Hoeffding, 1956).
        chances = np.interp(np.multiply.outer(slopes, self._heights), *_normal_distribution(), left=0)
        needs = np.minimum(_least_chances().searchsorted(np.add.reduce(chances, axis=1) / _VOTES), self._leading)
        having = {votes: self._at_least(votes) for votes in set(needs.tolist())}
        found = np.zeros(len(self._members), np.uint64)
        for shell, votes in zip(self._shells, needs.tolist(), strict=True):
            found |= shell & having[votes]
        return _slots(found) if _count(found) <= most else None

    def _slope(self, reach: float, inner: float, outer: float) -> float:
        """The least 1 / tan(a) for a vector of this shell within reach of the query. Negative if a can be obtuse."""
        spare = self._distance**2 - reach
        radius = min(max(math.sqrt(max(spare, 0)), inner), outer)  # Where the angle can be widest.
        if spare + radius**2 <= 0:
            return -1.0
        cosine = min((spare + radius**2) / (2 * self._distance * radius), 0.999)
        return cosine / math.sqrt(1 - cosine**2)

    def _at_least(self, votes: int) -> Bits:
        enough = self._digits[0] if votes & 1 else self._members
        for place, digit in enumerate(self._digits[1:], 1):
            enough = enough & digit if votes >> place & 1 else enough | digit
        return enough


@cache
def _normal_distribution() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Points of Phi from 0 on. It is concave there, so a line between two of them errs on the safe side."""
    points = np.linspace(0, 5, 101)
    return points, np.array([(1 + math.erf(point / math.sqrt(2))) / 2 for point in points.tolist()])


@cache
def _least_chances() -> NDArray[np.float64]:
    """For each count of votes from 1, the chance for one vote at which fewer are as rare as `MISS_CHANCE`."""
    chances, counts = np.linspace(0, 1, 1_001)[:, None], np.arange(_VOTES)
    ways = np.array([math.comb(_VOTES, count) for count in counts], np.float64)
    at_most = (ways * chances**counts * (1 - chances) ** (_VOTES - counts)).cumsum(axis=1)
    return np.asarray(chances.take((at_most <= MISS_CHANCE).argmax(axis=0)))


def _summed(votes: Bits) -> list[Bits]:
    """The binary digits of each slot's sum of 2^n - 1 rows, lowest first. The rows are overwritten."""
    count = (len(votes) + 1) // 2
    digits, spare = [votes[:count]], votes[count:]
    while count := count // 2:
        # Add one half of the numbers to the other, with a spare row as the first carry of each sum.
        carry, spare, sums = spare[:count], spare[count:], []
        for digit in digits:
            one, other = digit[:count], digit[count:]
            other ^= one
            one ^= carry
            carry ^= other
            one |= other
            one ^= carry
            sums.append(carry)
            carry = one
        digits = [*sums, carry]
    return [digit[0].copy() for digit in digits]


def _packed(mask: NDArray[np.bool_]) -> Bits:
    size = mask.shape[-1]
    packed = np.zeros((*mask.shape[:-1], -(-size // 64) * 8), np.uint8)
    packed[..., : -(-size // 8)] = np.packbits(mask, axis=-1)
    return packed.view(np.uint64)


def _count(bits: Bits) -> int:
    return int(np.add.reduce(np.bitwise_count(bits), dtype=np.uint32))


def _slots(bits: Bits) -> NDArray[np.intp]:
    octets = bits.view(np.uint8)
    used = (octets != 0).nonzero()[0]
    places = np.unpackbits(octets.take(used)).view(np.bool_).nonzero()[0]
    return np.asarray(used.take(places >> 3) << 3 | places & 7)
