"""How a search of the source becomes a search of the target."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import as_filter
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.renames import Renames
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.facets import Facet
from hybridsearcher.query.legs import Dense, Leg, Order, Text
from hybridsearcher.schema import DenseField, Schema


def query_for_target(query: Query, renames: Renames, source: Schema, conversion: Conversion) -> Query:
    """Raises `InvalidInputError` for a search that the target cannot be given."""
    text = query.text or next((leg.query for leg in query.legs or () if isinstance(leg, Text)), None)
    only_vector = next(iter(source.of_type(DenseField)), "")

    def vector_path(path: str) -> str:
        return path if path in conversion.afresh else renames.kept(path)

    def vector_for(path: str, vector: Any) -> Any:
        path = vector_path(path)
        if isinstance(vector, str) or path not in {*conversion.withheld, *conversion.afresh}:
            return vector
        if text is None or path not in conversion.embedded:
            raise InvalidInputError(f"The query's vector is not of the model of {path!r}, and no text can replace it.")
        return text

    def filter_of(holder: Any) -> dict[str, Any]:
        return {} if (where := as_filter(holder.where)) is None else {"where": renames.filter(where)}

    def signed(key: str) -> str:
        return f"-{renames.kept(key[1:])}" if key.startswith("-") else renames.kept(key)

    def facet_for(facet: str | Facet) -> str | Facet:
        if isinstance(facet, str):
            return renames.kept(facet)
        return replace(facet, field=renames.kept(facet.field), **filter_of(facet))

    def leg_for(leg: Leg) -> Leg:
        changes = filter_of(leg)
        if isinstance(leg, Dense):
            changes["vector"] = vector_for(leg.field or only_vector, leg.vector)
            changes["field"] = leg.field and vector_path(leg.field)
        elif isinstance(leg, Text) and isinstance(leg.fields, Mapping):
            changes["fields"] = {renames.kept(path): boost for path, boost in leg.fields.items()}
        elif isinstance(leg, Text) and leg.fields:
            changes["fields"] = list(map(renames.kept, leg.fields))
        elif path := getattr(leg, "field", None):
            changes["field"] = signed(path) if isinstance(leg, Order) else renames.kept(path)
        return replace(leg, **changes)

    changes = filter_of(query)
    if query.vector is not None:
        changes["vector"] = vector_for(only_vector, query.vector)
    if query.legs:
        changes["legs"] = [leg_for(leg) for leg in query.legs]
    if query.fields:
        changes["fields"] = [new for path in query.fields if (new := renames.path(path))]
    for option, change in (("sort", signed), ("facets", facet_for), ("highlight", renames.kept)):
        if values := getattr(query, option):
            changes[option] = [change(value) for value in values]
    if query.group_by:
        changes["group_by"] = renames.kept(query.group_by)
    return replace(query, **changes)
