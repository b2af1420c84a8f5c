"""The settings that `tune` tries, and scoring them all on legs that were fetched once."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import NamedTuple

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.evaluation.metrics import Evaluator, check_k
from hybridsearcher.fusion import RRF, Condorcet, Fusion, Ranked, ScoreFusion
from hybridsearcher.fusion.api import check_options
from hybridsearcher.fusion.fuser import fused_lists
from hybridsearcher.limits import MAX_WINDOW
from hybridsearcher.query.defaults import default_window
from hybridsearcher.query.legs import cut_to_windows

_RANK_FUSIONS: tuple[Fusion, ...] = (*(RRF(k) for k in (60, 30, 10, 3, 120)), Condorcet())
_SCORE_FUSIONS = (ScoreFusion("min_max", "sum"), ScoreFusion("min_max", "mnz"), ScoreFusion("z_score", "sum"))
_MOST_WEIGHTINGS = 40


class Setting(NamedTuple):
    window: int
    fusion: Fusion
    weights: tuple[float, ...]


class Fetched(NamedTuple):
    """One query's legs at the deepest window. `followers` has the positions of those that follow the others."""

    legs: Sequence[Ranked]
    followers: Sequence[int] = ()
    only_leg: Ranked | None = None
    """Set if the query has one leg, which a search returns as it is, whatever the setting."""
    uncut: Sequence[int] = ()
    """The positions of `Order` legs, which a search's window does not cut."""

    def at(self, window: int) -> list[Ranked]:
        windows = [MAX_WINDOW if at in self.uncut else window for at in range(len(self.legs))]
        return cut_to_windows(self.legs, windows, self.followers)[0]


@dataclass(frozen=True)
class Grid:
    """The caller's choices for `tune`; `None` takes the default for that axis."""

    k: int
    fusions: Sequence[Fusion] | None
    weights: Sequence[Sequence[float]] | None
    windows: Sequence[int] | None
    deepest_allowed: int = MAX_WINDOW

    def __post_init__(self) -> None:
        check_k(self.k)
        for axis in ("fusions", "weights", "windows"):
            values = getattr(self, axis)
            if values is not None and not (isinstance(values, (list, tuple, range)) and values):
                raise InvalidInputError(f"{axis} must be a list of the values to try, not {shown(values)}.")
        for fusion in self.fusions or ():
            check_options(0, fusion, None, None)
        for window in self.windows or ():
            if type(window) is not int or not self.k <= window <= MAX_WINDOW:
                raise InvalidInputError(f"A window must be from k ({self.k}) to {MAX_WINDOW:,}, not {shown(window)}.")

    @property
    def deepest(self) -> int:
        return max(self._plain_window, *self._windows())

    def settings(self, legs: int, *, scored: bool) -> list[Setting]:
        """Plain RRF first, then from the plainest on, since the first of equally good settings wins."""
        fusions = self.fusions or (_RANK_FUSIONS + _SCORE_FUSIONS if scored else _RANK_FUSIONS)
        weights = [tuple(check_options(legs, RRF(), row, None)) for row in self.weights or _weightings(legs)]
        plain = Setting(self._plain_window, RRF(), (1.0,) * legs)
        return list(dict.fromkeys([plain, *map(Setting._make, product(self._windows(), fusions, weights))]))

    @property
    def _plain_window(self) -> int:
        return default_window(self.k, self.deepest_allowed)

    def _windows(self) -> Sequence[int]:
        others = (max(min(window, self.deepest_allowed), self.k) for window in (30, 200))
        return self.windows or [self._plain_window, *others]


def _weightings(legs: int) -> list[Sequence[float]]:
    """Equal weights, then every split of 1 into tenths, or into coarser parts where the legs are many."""
    parts = next((parts for parts in (10, 5, 4, 2) if math.comb(parts + legs - 1, parts) <= _MOST_WEIGHTINGS), 1)
    splits = [
        tuple(owners.count(leg) / parts for leg in range(legs))
        for owners in combinations_with_replacement(range(legs), parts)
    ]
    return [(1.0,) * legs, *sorted((split for split in splits if len(set(split)) > 1), key=max)]


def score_settings(
    fetched: Mapping[str, Fetched], settings: Sequence[Setting], evaluator: Evaluator, metric: str
) -> Iterator[list[float]]:
    """For each setting, the metric's value for every judged query."""
    unfused = {query: found.only_leg.ids for query, found in fetched.items() if found.only_leg is not None}
    depth = 0
    cut: dict[str, list[Ranked]] = {}
    for window, fusion, weights in settings:
        if window != depth:
            depth, cut = window, {query: found.at(window) for query, found in fetched.items() if query not in unfused}
        rankings = {query: fused_lists(found, fusion, weights, evaluator.k)[0] for query, found in cut.items()}
        (values,) = evaluator.measure(unfused | rankings, [metric]).values()
        yield list(values.values())


def held_out_scores(scores: Sequence[Sequence[float]], folds: int) -> list[float]:
    """Each query's score under the setting that did best on the other folds. `scores` has a row for each setting."""
    order = list(range(len(scores[0])))
    random.Random(0).shuffle(order)  # Neighbouring queries are often on one topic.
    held_out = [0.0] * len(order)
    for fold in range(folds):
        tested = order[fold::folds]
        training = set(order).difference(tested)
        winner = max(scores, key=lambda row: math.fsum(map(row.__getitem__, training)))
        for query in tested:
            held_out[query] = winner[query]
    return held_out
