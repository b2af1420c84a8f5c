"""A query's legs as the searcher ran them, worked out from the names and kinds that `search_legs` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hybridsearcher.fusion import Ranked
from hybridsearcher.legs import Dense, Leg, Ranking, Sparse, Text
from hybridsearcher.query import Query
from hybridsearcher.schema import DenseField, Schema


def legs_by_name(query: Query, found: Mapping[str, Ranked], schema: Schema, embedder: object) -> dict[str, Leg]:
    """The query's legs under the names that the searcher gave them, with the shorthand ones written out."""
    legs: list[Leg] = []
    shorthand = list(found.items())[: len(found) - len(query.legs or ())]
    for name, ranked in shorthand:
        if ranked.kind == "bm25":
            legs.append(Text(query.text or ""))
        elif ranked.kind == "sparse":
            legs.append(Sparse(query.sparse or {}))
        elif query.vector is not None:
            legs.append(Dense(query.vector))
        else:
            legs.append(_embedded(query.text or "", name, schema.of_type(DenseField), embedder))
    return dict(zip(found, [*legs, *(query.legs or ())], strict=True))


def leg_settings(leg: Leg) -> dict[str, Any]:
    """What decides the leg's order, in its JSON form: not its name, nor the weight and window that fusion gives it."""
    [settings] = Query(legs=[leg]).to_dict()["legs"]
    return {key: value for key, value in settings.items() if key not in ("name", "weight", "window")}


def follows_others(leg: Leg | None) -> bool:
    """Whether the leg holds only what the other legs found, and so changes with their depth."""
    return isinstance(leg, Ranking) and leg.only_found


def found_by_others(legs: Sequence[Ranked], followers: Mapping[int, int]) -> list[Ranked]:
    """The legs, with each follower cut down to what the others hold. `followers` maps its position to its window."""
    if not followers:
        return list(legs)
    found = {key for at, leg in enumerate(legs) if at not in followers for key in leg.ids}
    return [
        Ranked([key for key in leg.ids if key in found][: followers[at]]) if at in followers else leg
        for at, leg in enumerate(legs)
    ]


def _embedded(text: str, name: str, fields: Mapping[str, DenseField], embedder: object) -> Dense:
    if len(fields) == 1:
        return Dense(text)
    paths = [path for path, field in fields.items() if field.is_embedded(embedder)]
    # Text that is embedded for several fields gives a leg for each, named after its field.
    return Dense(text, paths[0]) if len(paths) == 1 else Dense(text, name, name=name)
