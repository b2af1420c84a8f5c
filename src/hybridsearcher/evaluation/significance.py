"""Whether a difference between two systems on the same queries is more than noise."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.extras import needs_extra

_SAME = 1e-12


@dataclass(frozen=True)
class Difference:
    """How a metric changed over a set of queries.

    Attributes:
        mean: The mean change.
        low: The lower end of its confidence interval, or None for a single query.
        high: The upper end.
        confidence: The level of the interval.
        better: How many queries got better.
        worse: How many got worse.
        same: How many did not change.
    """

    mean: float
    low: float | None
    high: float | None
    confidence: float
    better: int
    worse: int
    same: int

    @property
    def is_noise(self) -> bool:
        """The interval does not rule out that nothing changed."""
        return self.low is None or self.high is None or self.low <= 0 <= self.high

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {**asdict(self), "is_noise": self.is_noise}


def paired_difference(before: Sequence[float], after: Sequence[float], confidence: float = 0.95) -> Difference:
    """Return the mean change between two sets of values, with Student's paired interval.

    Args:
        before: One value for each query.
        after: The new values, in the same order.
        confidence: The level of the interval.
    """
    if len(before) != len(after) or len(before) == 0:
        raise InvalidInputError(f"Both sides need one value a query, but they have {len(before)} and {len(after)}.")
    if not 0 < confidence < 1:
        raise InvalidInputError(f"confidence must be between 0 and 1, not {shown(confidence)}.")
    changes = [0.0 if abs(new - old) < _SAME else float(new - old) for old, new in zip(before, after, strict=True)]
    if not all(map(math.isfinite, changes)):
        raise InvalidInputError("Every value must be a finite number.")
    count, mean = len(changes), statistics.fmean(changes)
    low = high = None
    if count > 1:
        with needs_extra("eval"):
            from scipy.special import stdtrit

        reach = float(stdtrit(count - 1, (1 + confidence) / 2)) * statistics.stdev(changes) / math.sqrt(count)
        low, high = mean - reach, mean + reach
    better, worse = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    return Difference(mean, low, high, confidence, better, worse, count - better - worse)
