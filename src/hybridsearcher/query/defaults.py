"""What a query leaves unsaid: the legs that `text`, `vector` and `sparse` stand for, their names, and the window."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import Dense, Leg, Sparse, Text, default_text_fields
from hybridsearcher.schema import DenseField, Schema

LegT = TypeVar("LegT", bound=Leg)

_DEFAULT_WINDOW = 100
_TEXT, _DENSE = Text(""), Dense("")


def default_window(limit: int, deepest_allowed: int) -> int:
    """How deep the legs go in a search that sets no window, on an index with this cap."""
    return max(min(_DEFAULT_WINDOW, deepest_allowed), limit)


def legs_by_name(query: Query, schema: Schema, embedder: object) -> dict[str, Leg]:
    """The legs that the query runs on such an index, with those that `text`, `vector` and `sparse` stand for."""
    dense = (
        [_default_leg(_DENSE, vector=query.vector)]
        if query.vector is not None
        else _embedded_legs(query, schema, embedder)
    )
    if query.min_similarity is not None:
        if not dense and (query.text is None or query.text.strip()):
            raise InvalidInputError(
                "min_similarity applies to the dense leg that text or vector makes, and this search has none. "
                "Give a leg of your own its min_score."
            )
        dense = [dataclasses.replace(leg, min_score=query.min_similarity) for leg in dense]
    legs: list[Leg] = []
    # An index of vectors alone can still be searched by text that is embedded.
    if query.text is not None and (query.vector is not None or not dense or default_text_fields(schema)):
        legs.append(_default_leg(_TEXT, query=query.text))
    legs += dense
    if query.sparse is not None:
        legs.append(Sparse(query.sparse))
    legs += query.legs or ()
    return dict(zip(_names(legs), legs, strict=True))


def _default_leg(model: LegT, **checked: Any) -> LegT:
    """For values that `Query` has checked. Making a leg in the usual way would be a twentieth of a fast search."""
    leg = object.__new__(type(model))
    vars(leg).update(vars(model), **checked)
    return leg


def _embedded_legs(query: Query, schema: Schema, embedder: object) -> list[Dense]:
    if not query.text or not query.text.strip() or any(isinstance(leg, Dense) for leg in query.legs or ()):
        return []
    # Every search by text alone comes here, and `of_type` would walk all the fields.
    fields = {path: leaf for path in schema.vectors if isinstance(leaf := schema.leaves[path], DenseField)}
    if len(fields) == 1:
        return [Dense(query.text) for field in fields.values() if field.model or embedder]
    paths = [path for path, field in fields.items() if field.is_embedded(embedder)]
    if not paths and fields and embedder:
        raise InvalidInputError(
            f"The index has several vectors ({', '.join(fields)}); say which the embedder serves, "
            "with legs=[Text(text), Dense(text, field=...)]."
        )
    return [Dense(query.text, path, name=path if len(paths) > 1 else None) for path in paths]


def _names(legs: Sequence[Leg]) -> list[str]:
    given = [leg.name for leg in legs if leg.name is not None]
    taken = set(given)
    if len(taken) < len(given):
        repeated = next(name for name in given if given.count(name) > 1)
        raise InvalidInputError(f"Two legs are named {shown(repeated)}; names must be unique.")
    names = []
    for leg in legs:
        name, number = leg.name or leg.kind, 1
        while leg.name is None and name in taken:
            name = f"{leg.kind}_{(number := number + 1)}"
        taken.add(name)
        names.append(name)
    return names
