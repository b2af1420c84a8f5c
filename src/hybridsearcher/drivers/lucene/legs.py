"""The parts of a leg that both engines spell alike, and reading a leg's hits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeGuard

from hybridsearcher.drivers.lucene.filters import clauses, matching
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.sources import ordered_keys, ranked_keys
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, NativeSearch, Refusal
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.fusion import Ranked, from_lucene_score
from hybridsearcher.limits import past_limit

MAX_CANDIDATES = 10_000
LARGE_GRAPH = 50_000
"""From this many documents on, one graph needs a wider search to find 99% of the nearest."""
_LEAST_CANDIDATES = 100
# An option could otherwise undo the leg's meaning, or replace a tenant's filter.
_OUR_KEYS = frozenset(
    {"query", "operator", "boost", "field", "vector", "query_vector", "k", "num_candidates", "filter"}
)
_THRESHOLDS = frozenset({"similarity", "min_score", "max_distance"})


def options_of(leg: EngineLeg) -> Json:
    if taken := _OUR_KEYS & leg.options.keys():
        raise InvalidInputError(f"The engine_options of leg {shown(leg.name)} cannot set {min(taken)!r}.")
    return dict(leg.options)


def least_score(leg: DenseLeg) -> float | None:
    """The `_score` that a threshold among the leg's options stands for, so that an exact search applies it too."""
    if not (named := _THRESHOLDS & leg.options.keys()):
        return None
    option = min(named)
    value = leg.options[option]
    if len(named) > 1 or isinstance(value, bool) or not isinstance(value, int | float):
        raise InvalidInputError(f"The engine_options of leg {shown(leg.name)} take one threshold, which is a number.")
    if option == "min_score":
        return value
    if leg.metric == "l2":  # OpenSearch's distance is squared, and Elasticsearch's is not.
        return 1 / (1 + (value * value if option == "similarity" else abs(value)))
    near = value if option == "similarity" else 1 - value if leg.metric == "cosine" else -value
    return max(0.0, (1 + near) / 2) if leg.metric == "cosine" else 1 + near if near >= 0 else 1 / (1 - near)


def candidates_of(index: LuceneIndex, leg: DenseLeg) -> int:
    """How wide a graph search is. One no wider than the window loses recall towards the window's end."""
    if leg.candidates is not None and leg.candidates > MAX_CANDIDATES:
        raise past_limit("The number of candidates", leg.candidates, MAX_CANDIDATES)
    factor = 3 if index.findings.documents >= LARGE_GRAPH else 1.5
    return leg.candidates or min(MAX_CANDIDATES, max(_LEAST_CANDIDATES, int(leg.window * factor)))


def should_fill(leg: EngineLeg) -> TypeGuard[DenseLeg]:
    """Whether the leg is a graph search that only a lack of documents ought to leave short of its window."""
    return isinstance(leg, DenseLeg) and not leg.exact and _THRESHOLDS.isdisjoint(leg.options)


def count_body(index: LuceneIndex, leg: DenseLeg) -> Json:
    """Counts the documents that the leg could find, and stops at its window."""
    query = matching([{"exists": {"field": leg.path}}, *clauses(index, leg.where)])
    return {"query": query, "size": 0, "track_total_hits": leg.window}


def summed(index: LuceneIndex, leg: EngineLeg, queries: list[Json]) -> Json:
    """The documents that pass the leg's filter and match any of the queries, by the sum of their scores."""
    if leg.where is None:
        return queries[0] if len(queries) == 1 else {"bool": {"should": queries}}
    return {"bool": {"should": queries, "minimum_should_match": 1, "filter": clauses(index, leg.where)}}


def ranked(index: LuceneIndex, leg: EngineLeg, hits: Sequence[Json]) -> Ranked:
    keys = ordered_keys(index, hits) if hits and "sort" in hits[0] else ranked_keys(index, hits)
    found = Ranked(keys, from_lucene_score(leg.kind, [hit["_score"] for hit in hits]))
    return found if index.direct else found.without_repeats()


def refuse_repeats(index: LuceneIndex) -> Refusal | None:
    if len(index.members) > 1:
        return Refusal("several_indexes", "The alias has several indexes, and the engine fuses a shared id as two.")
    if index.key is not None:
        return Refusal("id_field", "The engine fuses by its own _id, and id_field may give several documents one key.")
    return None


def equal_weights(search: NativeSearch) -> bool:
    return len({leg.weight for leg in search.legs}) == 1
