"""A schema as a table, with the type names that `load --type` takes."""

from __future__ import annotations

from collections.abc import Mapping

from hybridsearcher.cli.output import print_table
from hybridsearcher.documents import value_at
from hybridsearcher.files.schemas import kinds_of
from hybridsearcher.schema import DenseField, OpaqueField, Schema, TextField


def print_schema(schema: Schema, *, title: str, notes: Mapping[str, str]) -> None:
    """`notes`, by field path, stand in for what the schema itself says of those fields."""
    rows = [["id", "int" if schema.id_type is int else "exact", notes.get("id", "")]]
    for path, kind in kinds_of(schema).items():
        rows.append([path, kind, notes.get(path) or _settings(value_at(schema.tree, path))])
    print_table(["field", "type", ""], rows, title=title)


def _settings(field: object) -> str:
    if isinstance(field, TextField):
        settings = {
            f"language {field.language}": field.language,
            "accents folded" if field.fold_accents else "accents kept": field.fold_accents is not None,
            f"{len(field.synonyms)} synonym groups": field.synonyms,
            "prefixes": field.prefixes,
        }
        return ", ".join(words for words, holds in settings.items() if holds)
    if isinstance(field, DenseField):
        made = f", from {' + '.join(field.source)} by {field.model or 'an embedder'}" if field.source else ""
        return f"{field.dim} dimensions, {field.metric}{made}{'' if field.required else ', optional'}"
    return field.engine_type if isinstance(field, OpaqueField) else ""
