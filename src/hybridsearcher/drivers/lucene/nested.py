"""The fields inside a `nested` one, whose vectors a dense leg can search."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybridsearcher.documents import put_at
from hybridsearcher.drivers.lucene.columns import OBJECT_TYPES, column_of, entries
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.schema import Schema


def with_nested(dialect: Dialect, index: LuceneIndex) -> LuceneIndex:
    nested, vectors = {}, {}
    for path in index.schema.leaves:
        if (mapping := index.columns[path].mapping)["type"] != "nested":
            continue
        fields: dict[str, Any] = {}
        for name, entry in entries(mapping):
            if entry["type"] in OBJECT_TYPES:
                put_at(fields, name, {})
                continue
            column = column_of(dialect, name, entry, (index.settings or [{}])[0])
            put_at(fields, name, column.field)
            if column.field.kind == "dense":
                vectors[f"{path}.{name}"] = replace(column, exact=None)
        fields.pop("id", None)
        nested[path] = Schema(fields)
    return replace(index, nested=nested, columns={**index.columns, **vectors}) if nested else index


def holder_of(index: LuceneIndex, path: str) -> str | None:
    """The nested field that a vector lies in."""
    return next((holder for holder in index.nested if path.startswith(f"{holder}.")), None)


def by_best_object(holder: str, query: Json) -> Json:
    """A query of the objects as one of their documents, each of which scores as its best object does."""
    return {"nested": {"path": holder, "score_mode": "max", "query": query}}


def scripted(index: LuceneIndex, path: str, filters: list[Json], scoring: Json) -> Json:
    """An exact search: `scoring` is a `script_score` but for its query."""
    present = {"exists": {"field": path}}
    if (holder := holder_of(index, path)) is None:
        return {"script_score": {"query": {"bool": {"filter": [present, *filters]}}, **scoring}}
    return {
        "bool": {"must": by_best_object(holder, {"script_score": {"query": present, **scoring}}), "filter": filters}
    }
