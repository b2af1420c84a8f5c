"""Schemas that an engine cannot work out for itself: ours, stored beside the index, and the caller's `schema=`."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hybridsearcher.analysis.analyzer import VERSION, Analyzer, analyzer_for
from hybridsearcher.capabilities import Capability
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.schema import DenseField, Field, Schema, TextField

SCHEMA_FORMAT = 2
# An engine's mapping may not tell these apart.
_ALIKE = ({"int", "datetime"}, {"date", "datetime"}, {"int", "list[int]"}, {"float", "list[float]"})


class Stored(NamedTuple):
    """What was kept beside an index. Its `format` also says how the driver laid the index out."""

    schema: Schema
    format: int
    analyzers: Mapping[str, Analyzer]
    """Of the text fields whose terms the index stores, by path: its `IndexInfo.term_analyzers`."""


def stored_schema(schema: Schema, term_fields: Collection[str] = ()) -> str:
    """Return the schema as ASCII JSON with its format version, to keep in the engine.

    It is a string so that the engine keeps the order of the fields.

    Args:
        schema: The index's fields.
        term_fields: The paths whose terms the index stores. They are recorded with the analyser's version.
    """
    data = {"format": SCHEMA_FORMAT, **schema.to_dict()}
    if term_fields:
        data["analysis"] = {"version": VERSION, "fields": list(term_fields)}
    try:
        return json.dumps(data, separators=(",", ":"), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(f"engine_options must hold only JSON values: {error}.") from error


def read_stored_schema(stored: str) -> Schema:
    """Read only the schema that was kept with an index.

    Args:
        stored: What `stored_schema` gave.
    """
    return read_stored(stored).schema


def read_stored(stored: str) -> Stored:
    """Read the schema, format and analysers that were kept with an index. A newer format is refused.

    Args:
        stored: What `stored_schema` gave.
    """
    try:
        data: dict[str, Any] = json.loads(stored)
        version = data["format"]
        analysis = data.get("analysis", {"version": VERSION, "fields": []})
        terms_version, term_fields = analysis["version"], list(analysis["fields"])
    except (ValueError, KeyError, TypeError) as error:
        raise UnsupportedError("The schema that hybridsearcher stored with this index is damaged.") from error
    if version not in range(1, SCHEMA_FORMAT + 1):
        raise UnsupportedError(
            f"This index has schema format {version!r}; this release reads up to {SCHEMA_FORMAT}. "
            "Upgrade hybridsearcher."
        )
    schema = Schema.from_dict(data)
    if terms_version != VERSION:
        raise UnsupportedError(
            f"This index has the terms of analyser {terms_version!r}; this release makes those of {VERSION}. "
            "Upgrade hybridsearcher."
        )
    analyzers = {path: analyzer_for(leaf) for path, leaf in schema.of_type(TextField).items() if path in term_fields}
    return Stored(schema.with_leaves(_embedded_by_export_alone) if version == 1 else schema, version, analyzers)


def until_upgraded(capabilities: Collection[Capability]) -> dict[Capability, str]:
    """Return the `IndexInfo.lacks` of an index in an older format.

    Args:
        capabilities: What it can do only once it is upgraded.
    """
    reason = "The index has the format of an older release. Run `hybridsearcher upgrade URL`, or call upgrade()."
    return dict.fromkeys(sorted(capabilities), reason)


def _embedded_by_export_alone(path: str, leaf: Field) -> Field:
    """The vectors of a format 1 index were made without the settings of any base model, and new ones must match."""
    return replace(leaf, base_model="", precision="float32") if isinstance(leaf, DenseField) and leaf.origin else leaf


class PartialSchema(Schema):
    """A caller's schema that has some text which a vector is made from, but not that vector or the rest of its text."""

    def __init__(self, schema: Schema, hidden_sources: Mapping[str, Sequence[str]]) -> None:
        super().__init__(schema.tree, schema.id_type)
        self.hidden_sources = hidden_sources
        """For each such vector, the paths of its text that the schema has."""


def reconcile(found: Schema, declared: Schema | None) -> Schema:
    """Return the caller's schema if there is one, or raise if it contradicts what the engine reports.

    A field that the engine does not list passes, since a dynamic mapping may not have met it yet.

    Args:
        found: The schema that the engine reports.
        declared: The caller's `schema=`.
    """
    if declared is None:
        return found
    for path, leaf in declared.leaves.items():
        if path in found.leaves and not _can_be_read_as(found.leaves[path], leaf):
            raise InvalidInputError(f"schema= declares {path!r} as {leaf!r}, but the index has {found.leaves[path]!r}.")
    origins = {path: leaf for path, leaf in found.of_type(DenseField).items() if leaf.origin}

    def with_origin(path: str, leaf: Field) -> Field:
        if not isinstance(leaf, DenseField) or (stored := origins.get(path)) is None:
            return leaf
        source = leaf.source or (stored.source if declared.leaves.keys() >= set(stored.source or ()) else None)
        return replace(leaf, source=source, model=leaf.model or stored.model, **stored.model_settings)

    schema = declared.with_leaves(with_origin) if origins.keys() & declared.leaves.keys() else declared
    hidden = {
        path: seen
        for path, leaf in origins.items()
        if not getattr(schema.leaves.get(path), "source", None)
        and (seen := [name for name in leaf.source or () if name in schema.leaves])
    }
    return PartialSchema(schema, hidden) if hidden else schema


def left_out(found: Schema, declared: Schema) -> list[str]:
    """A note, for `IndexInfo.losses`, if the caller's schema hides fields that the engine has.

    Args:
        found: The schema that the engine reports.
        declared: The caller's `schema=`.
    """
    hidden = [name for name in found.tree if name not in declared.tree]
    return [f"schema= leaves out {', '.join(map(repr, hidden))}, which documents are read without."] if hidden else []


def _can_be_read_as(found: Field, declared: Field) -> bool:
    if isinstance(found, DenseField) and isinstance(declared, DenseField):
        return found.fits(declared)
    if isinstance(found, TextField) and isinstance(declared, TextField):
        # The terms are those that the index was made with, so another setting could only be ignored.
        return all(getattr(found, name) == getattr(declared, name) for name in declared.analysis_options)
    kinds = {found.kind, declared.kind}
    return len(kinds) == 1 or "opaque" in kinds or kinds <= {"text", "str", "list[str]"} or kinds in _ALIKE
