"""Fusing legs that are already validated."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import compress, product

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.fusion.formulas import Column
from hybridsearcher.fusion.legs import Id, Ranked
from hybridsearcher.fusion.methods import RRF, Fusion, ScoreFusion, formula_of
from hybridsearcher.fusion.rrf import RRF_TOLERANCE, rrf_scores
from hybridsearcher.fusion.ties import best_first

# Normalising subtracts nearby numbers, so it rounds more coarsely than a sum of reciprocals does.
_SCORE_TOLERANCE = 1e-12
_FLOAT32_ERROR = 2**-22  # Two units in the last place: an engine rounds a score once to keep it and once to print it.


def fuse_ranked(
    legs: Sequence[Ranked], fusion: Fusion, weights: Sequence[float], limit: int | None
) -> list[tuple[Id, float]]:
    """Fuse legs that are already `Ranked` values, as `fuse` does.

    Args:
        legs: The ranked lists.
        fusion: `RRF()`, a `ScoreFusion` or `Condorcet()`.
        weights: One number for each leg.
        limit: How many results to return, or None for all.
    """
    ids, scores = fused_lists(legs, fusion, weights, limit)
    return list(zip(ids, scores, strict=True))


def fused_lists(
    legs: Sequence[Ranked], fusion: Fusion, weights: Sequence[float], limit: int | None
) -> tuple[list[Id], list[float]]:
    """`fuse_ranked` as a list of ids and a list of scores, for callers that keep or score whole runs."""
    if isinstance(fusion, RRF):
        return best_first(rrf_scores([leg.ids for leg in legs], fusion.k, weights, limit), limit, RRF_TOLERANCE)

    legs = [leg.without_repeats() for leg in legs]
    if isinstance(fusion, ScoreFusion):
        scores, noise = _combined_scores(legs, fusion, weights)
    else:
        from hybridsearcher.fusion.condorcet import copeland_scores  # It loads numpy.

        scores, noise = copeland_scores([leg.ids for leg in compress(legs, weights)], list(filter(None, weights))), 0.0
    for leg, weight in zip(legs, weights, strict=True):
        if not weight:
            scores = dict.fromkeys(leg.ids, 0.0) | scores
    return best_first(scores, limit, _SCORE_TOLERANCE, noise)


def rounding_margins(legs: Sequence[Ranked], fusion: ScoreFusion, weights: Sequence[float]) -> dict[Id, float]:
    """How far each fused score can move when the legs' scores are only as exact as float32.

    Normalising divides by a leg's spread, so close scores magnify their rounding many times. It is measured by fusing
    again with each leg's scores moved against their neighbours (and so the mean), and against the leg's two ends.
    """
    legs = [leg.without_repeats() for leg in legs]
    exact, _ = _combined_scores(legs, fusion, weights)
    margins = dict.fromkeys(exact, 0.0)
    for number, leg in enumerate(legs, 1):
        places = range(len(leg.ids))
        patterns = [[(-1) ** at for at in places], [1 if 0 < at < places[-1] else -1 for at in places]]
        moved = [
            _combined_scores(legs, fusion, weights, {number: [sign * error for sign in signs]})[0]
            for signs, error in product(patterns, (_FLOAT32_ERROR, -_FLOAT32_ERROR))
        ]
        for key, score in exact.items():
            margins[key] += max(abs(scores[key] - score) for scores in moved)
        if fusion.norm == "z_score" and leg.scores and len(leg.scores) == 2:
            # Two scores have the same z-scores wherever they are, so only the rounding of their mean is left to add.
            one, other = formula_of(fusion).transform(leg.kind, leg.scores)
            for key in margins.keys() & leg.ids if one != other else ():
                margins[key] += weights[number - 1] * _FLOAT32_ERROR * abs((one + other) / (one - other))
    return margins


def _combined_scores(
    legs: Sequence[Ranked],
    fusion: ScoreFusion,
    weights: Sequence[float],
    errors: Mapping[int, Sequence[float]] | None = None,
) -> tuple[dict[Id, float], float]:
    """The fused scores of the legs that have weight, and how far rounding may have moved one that is near zero.

    `errors`, by leg number, are relative changes to make to that leg's scores.
    """
    formula = formula_of(fusion)
    columns = []
    try:
        for number, ((ids, scores, kind), weight) in enumerate(zip(legs, weights, strict=True), 1):
            if scores is None and ids:
                raise InvalidInputError(
                    f"{fusion!r} fuses scores, but leg {number} is only an order of ids. "
                    "Give it scores, or use RRF() or Condorcet(), which need only ranks."
                )
            if weight:
                scores = formula.transform(kind, scores) if scores else ()
                if errors and number in errors:
                    scores = [score * (1 + error) for score, error in zip(scores, errors[number], strict=True)]
                if formula.drops_zero_scores and not all(scores):
                    ids, scores = list(compress(ids, scores)), list(filter(None, scores))
                columns.append(Column(ids, formula.norms[fusion.norm](scores) if scores else (), weight))
        fused = formula.combines[fusion.combine](columns)
        if not math.isfinite(sum(fused.values())):
            raise OverflowError
    except (OverflowError, ZeroDivisionError):
        raise InvalidInputError(f"The scores or weights are too large or too small for {fusion!r}.") from None
    # Only terms of opposite sign cancel, which leaves an error that is large beside their sum.
    noise = 1e-15 * sum(-weight * min(scores[-1], 0.0) for _, scores, weight in columns if scores)
    return fused, noise
