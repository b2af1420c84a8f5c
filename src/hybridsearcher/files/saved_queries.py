"""A query that was typed or saved as JSON."""

from __future__ import annotations

from typing import Any

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.query.arguments import Query


def query_from_json(data: Any) -> Query:
    """`Query.from_dict`, except that a filter which tests nothing is refused: a script's empty variable makes one."""
    if data == {}:
        raise InvalidInputError("The query is empty, and would match every document.")
    legs = data.get("legs") if isinstance(data, dict) else None
    for part in [data, *(legs if isinstance(legs, list) else ())]:
        if isinstance(part, dict) and "where" in part and part["where"] in (None, {}):
            raise InvalidInputError("where is null or empty and would pass every document. If so meant, leave it out.")
    return Query.from_dict(data)
