"""What filters, similarities and RRF mean, in plain Python that shares no code with the library."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$lt": operator.lt,
    "$lte": operator.le,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$startswith": str.startswith,
}
_COMPLEMENTS = {"$ne": "$eq", "$nin": "$in"}


def passing(where: Mapping[str, Any] | None, documents: Iterable[Mapping[str, Any]]) -> list[Any]:
    """The sorted ids of the documents that pass a filter in its JSON form."""
    return sorted(document["id"] for document in documents if where is None or _passes(where, document))


def _passes(where: Mapping[str, Any], document: Mapping[str, Any]) -> bool:
    return all(_entry_holds(key, entry, document) for key, entry in where.items())


def _entry_holds(key: str, entry: Any, document: Mapping[str, Any]) -> bool:
    if key == "$not":
        return not _passes(entry, document)
    if key in ("$and", "$or"):
        return (all if key == "$and" else any)(_passes(part, document) for part in entry)
    value: Any = document
    for name in key.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return all(_holds(value, name, operand) for name, operand in entry.items())


def _holds(value: Any, name: str, operand: Any) -> bool:
    if name == "$null":
        return (value is None) is operand
    if name in _COMPLEMENTS:
        return not _holds(value, _COMPLEMENTS[name], operand)
    if name == "$in":
        return any(_holds(value, "$eq", one) or _holds(value, "$contains", one) for one in operand)
    if name == "$contains":
        return isinstance(value, list) and any(_holds(item, "$eq", operand) for item in value)
    same_type = type(value) is type(operand) or {type(value), type(operand)} == {int, float}
    return same_type and _TESTS[name](value, operand)


def updated(document: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    """The document after an update, for a schema with no sparse or opaque field."""
    return {**document} | {
        name: updated(document[name], value) if type(value) is type(document.get(name)) is dict else value
        for name, value in patch.items()
    }


def similarity(metric: str, query: Sequence[float], vector: Sequence[float]) -> float:
    if metric == "l2":
        return -math.dist(query, vector)
    product = math.fsum(map(operator.mul, query, vector))
    return product if metric == "ip" else product / (math.hypot(*query) * math.hypot(*vector))


def rrf(legs: Sequence[Sequence[Any]], weights: Sequence[float], k: float) -> list[tuple[Any, float]]:
    """Summed as fractions, so that a tie is exact."""
    sums: dict[Any, Fraction] = defaultdict(Fraction)
    for ids, weight in zip(legs, weights, strict=True):
        for rank, key in enumerate(dict.fromkeys(ids), 1):
            sums[key] += Fraction(weight) / (Fraction(k) + rank)
    return sorted(((key, float(total)) for key, total in sums.items()), key=lambda hit: (-hit[1], hit[0]))
