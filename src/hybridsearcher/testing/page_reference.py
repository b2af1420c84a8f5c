"""What facets, sorting, groups and diversity mean, in plain Python that shares no code with the library."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cmp_to_key
from itertools import pairwise
from typing import Any

from hybridsearcher.testing.reference import similarity

Documents = Sequence[Mapping[str, Any]]


def value_of(document: Any, path: str) -> Any:
    for name in path.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document


def facet(documents: Documents, path: str, limit: int, ranges: Sequence[Any] | None) -> list[tuple[Any, int]]:
    values = [value_of(document, path) for document in documents]
    held = [set(value) if isinstance(value, list) else {value} - {None} for value in values]
    if ranges is None:
        counts = Counter(value for some in held for value in some)
        return sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:limit]
    return [
        (
            (low, high),
            sum(any((low is None or low <= one) and (high is None or one < high) for one in some) for some in held),
        )
        for low, high in pairwise([None, *ranges, None])
    ]


def in_order(documents: Documents, sort: Sequence[str]) -> list[Any]:
    """The ids, sorted by these fields."""

    def compare(first: Mapping[str, Any], second: Mapping[str, Any]) -> int:
        for name in [*sort, "id"]:
            one, other = value_of(first, name.lstrip("-")), value_of(second, name.lstrip("-"))
            if one != other:
                if one is None or other is None:
                    return 1 if one is None else -1
                return -1 if (one < other) != name.startswith("-") else 1
        return 0

    return [document["id"] for document in sorted(documents, key=cmp_to_key(compare))]


def grouped(ids: Sequence[Any], by_id: Mapping[Any, Mapping[str, Any]], path: str, size: int) -> list[Any]:
    met: Counter[Any] = Counter()
    kept = []
    for key in ids:
        met[value := value_of(by_id[key], path)] += 1
        if value is None or met[value] <= size:
            kept.append(key)
    return kept


def diverse(hits: Sequence[tuple[Any, float]], vectors: Mapping[Any, Sequence[float]], diversity: float) -> list[Any]:
    """The ids by maximal marginal relevance, with the scores scaled to run from 0 to 1."""
    low, high = hits[-1][1], hits[0][1]
    left = {key: (score - low) / (high - low) for key, score in hits[1:]}
    chosen = [hits[0][0]]

    def gain(key: Any) -> float:
        likeness = max(similarity("cosine", vectors[key], vectors[other]) for other in chosen)
        return (1 - diversity) * left[key] - diversity * likeness

    while left:
        chosen.append(max(left, key=gain))
        del left[chosen[-1]]
    return chosen
