"""`fuse`: the fuser for callers' own lists, with its input checked."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence, Set
from itertools import islice
from numbers import Integral
from operator import countOf
from typing import Any, TypeVar, cast, get_args

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.fusion.fuser import fuse_ranked
from hybridsearcher.fusion.legs import MAX_LEGS, Ranked, ScoreKind
from hybridsearcher.fusion.methods import RRF, Fusion, non_negative

IdT = TypeVar("IdT", bound=str | int)

_DEFAULT_FUSION = RRF()
_KINDS = get_args(ScoreKind)


def fuse(
    legs: Iterable[Sequence[IdT] | Mapping[IdT, float]],
    *,
    fusion: Fusion = _DEFAULT_FUSION,
    weights: Sequence[float] | None = None,
    limit: int | None = None,
    kinds: Sequence[ScoreKind | None] | None = None,
) -> list[tuple[IdT, float]]:
    """Fuse ranked lists into one list of (id, score), best first. Equal scores order by id.

    Args:
        legs: Up to 32 lists. Each is a sequence of ids, best first, or a mapping from id to a higher-is-better score,
            in which equal scores keep their order. Ids are all `str` or all `int`.
        fusion: `RRF()`, a `ScoreFusion` or `Condorcet()`.
        weights: One finite number of at least 0 for each leg; 1 by default. They are not rescaled.
        limit: How many results to return; by default the whole union of the legs.
        kinds: What each leg's scores are ("bm25", "cosine", "l2", "ip" or "sparse"), for an engine's own formula.
    """
    if isinstance(legs, Iterator):  # A stream is read no further than it takes to refuse it.
        legs = list(islice(legs, MAX_LEGS + 1))
    given = _listed("legs", legs)
    weights = check_options(len(given), fusion, weights, limit)
    ranked = [_as_ranked(number, leg) for number, leg in enumerate(given, 1)]
    _check_ids(ranked)
    if kinds is not None:
        ranked = with_kinds(ranked, kinds)
    return cast("list[tuple[IdT, float]]", fuse_ranked(ranked, fusion, weights, limit))


def check_options(legs: int, fusion: object, weights: object, limit: object) -> list[float]:
    """Refuse options that cannot fuse that many legs, and return one weight for each."""
    if legs > MAX_LEGS:
        raise InvalidInputError(f"{legs} legs are past the limit of {MAX_LEGS} legs.")
    if not isinstance(fusion, Fusion):
        raise InvalidInputError(f"fusion must be RRF(), ScoreFusion() or Condorcet(), not {shown(fusion)}.")
    if limit is not None and (not isinstance(limit, (int, Integral)) or isinstance(limit, bool) or limit < 0):
        raise InvalidInputError(f"limit must be a whole number of at least 0, or None, not {shown(limit)}.")
    if weights is None:
        return [1.0] * legs
    checked = [non_negative("A weight", weight) for weight in _one_each("weights", weights, legs)]
    if sum(checked) == math.inf:
        raise InvalidInputError("The weights are too large to add up.")
    return checked


def with_kinds(legs: Sequence[Ranked], kinds: object) -> list[Ranked]:
    """The legs, each with its kind of score from the caller's `kinds`."""
    listed = _one_each("kinds", kinds, len(legs))
    for kind in listed:
        if kind is not None and kind not in _KINDS:
            raise InvalidInputError(f"A kind must be one of {', '.join(map(repr, _KINDS))}, not {shown(kind)}.")
    return [leg._replace(kind=kind) for leg, kind in zip(legs, listed, strict=True)]


def _listed(what: str, values: Any) -> Sequence[Any]:
    if type(values) is list or type(values) is tuple:
        return values
    if hasattr(values, "tolist"):  # Arrays convert their own items to Python's types.
        values = values.tolist()
    unordered = isinstance(values, (Set, Mapping)) and not isinstance(values, KeysView)
    if unordered or isinstance(values, (str, bytes, bytearray)) or not isinstance(values, Iterable):
        raise InvalidInputError(f"{what} must be a list, not the {type(values).__name__} {shown(values)}.")
    return list(values)


def _one_each(what: str, values: object, legs: int) -> Sequence[Any]:
    listed = _listed(what, values)
    if len(listed) != legs:
        raise InvalidInputError(f"{what} needs one value for each leg: there are {legs} legs and {len(listed)} {what}.")
    return listed


def _as_ranked(number: int, leg: Any) -> Ranked:
    if type(leg) is list:
        return Ranked(leg)
    if not isinstance(leg, Mapping):
        return Ranked(_listed(f"Leg {number} (ids, best first, or a mapping from id to score)", leg))
    if not _finite(leg.values()):
        doc, score = next(pair for pair in leg.items() if not _finite(pair[1:]))
        raise InvalidInputError(f"Leg {number} gives {shown(doc)} the score {shown(score)}, not a finite number.")
    # The sort is stable, so equal scores keep the caller's order, as an engine's ties do.
    return Ranked(sorted(leg, key=leg.__getitem__, reverse=True), sorted(map(float, leg.values()), reverse=True))


def _finite(scores: Iterable[Any]) -> bool:
    try:
        return all(map(math.isfinite, scores))
    except (TypeError, ValueError, OverflowError):
        return False


def _check_ids(legs: Sequence[Ranked]) -> None:
    try:
        for leg in legs:
            "".join(leg.ids)  # type: ignore[arg-type]  # The fastest test that every item is a str.
        return
    except TypeError:
        if all(countOf(map(type, leg.ids), int) == len(leg.ids) for leg in legs):
            return
    examples: dict[str, object] = {}
    for number, leg in enumerate(legs, 1):
        for doc in {type(doc): doc for doc in leg.ids}.values():
            if isinstance(doc, bool) or not isinstance(doc, (str, Integral)):
                raise InvalidInputError(f"An id must be a str or an int, but leg {number} holds {shown(doc)}.")
            examples["str" if isinstance(doc, str) else "int"] = doc
    if len(examples) > 1:
        raise InvalidInputError(
            f"Ids must be all str or all int, but the legs hold {shown(examples['str'])} and {shown(examples['int'])}."
        )
