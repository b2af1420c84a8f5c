"""Schemas that an engine cannot work out for itself: ours, stored beside the index, and the caller's `schema=`."""

from __future__ import annotations

import json
from typing import Any

from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.schema import DenseField, Field, Schema

SCHEMA_FORMAT = 1


def stored_schema(schema: Schema) -> str:
    """The schema as ASCII JSON with its format version, to keep in the engine. A string keeps the order of fields."""
    try:
        return json.dumps({"format": SCHEMA_FORMAT, **schema.to_dict()}, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"engine_options must hold only JSON values: {error}.") from error


def read_stored_schema(stored: str) -> Schema:
    try:
        data: dict[str, Any] = json.loads(stored)
        version = data["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise UnsupportedError("The schema that hybridsearcher stored with this index is damaged.") from error
    if version != SCHEMA_FORMAT:
        raise UnsupportedError(
            f"This index has schema format {version!r}; this release reads {SCHEMA_FORMAT}. Upgrade hybridsearcher."
        )
    return Schema.from_dict(data)


def reconcile(found: Schema, declared: Schema | None) -> Schema:
    """The caller's schema if there is one, unless it contradicts what the engine reports.

    A field that the engine does not list passes: a dynamic mapping may not have met it yet.
    """
    if declared is None:
        return found
    for path, leaf in declared.leaves.items():
        if path in found.leaves and not _can_be_read_as(found.leaves[path], leaf):
            raise InvalidInputError(f"schema= declares {path!r} as {leaf!r}, but the index has {found.leaves[path]!r}.")
    return declared


def left_out(found: Schema, declared: Schema) -> list[str]:
    """A note, for `IndexInfo.losses`, if the caller's schema hides fields that the engine has."""
    hidden = [name for name in found.tree if name not in declared.tree]
    return [f"schema= leaves out {', '.join(map(repr, hidden))}, which documents are read without."] if hidden else []


def _can_be_read_as(found: Field, declared: Field) -> bool:
    if isinstance(found, DenseField) and isinstance(declared, DenseField):
        return (found.dim, found.metric) == (declared.dim, declared.metric)
    kinds = {found.kind, declared.kind}
    return len(kinds) == 1 or "opaque" in kinds or kinds <= {"text", "str", "list[str]"} or kinds == {"int", "datetime"}
