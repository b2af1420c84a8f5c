"""Completing, from its documents, the schema of an index whose engine does not know all that they hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from datetime import date, datetime
from itertools import islice
from typing import Any

from hybridsearcher.analysis.languages import LANGUAGES
from hybridsearcher.documents import Projection, put_at, value_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.migration.route import Route
from hybridsearcher.results import Description
from hybridsearcher.schema import (
    Field,
    OpaqueField,
    ScalarField,
    Schema,
    TextField,
    Tree,
    can_name_field,
)

_KINDS = {str: "str", int: "int", float: "float", bool: "bool", date: "date", datetime: "datetime", dict: "object"}
_LISTABLE = ("str", "int", "float")
_LONGEST_KEYWORD = 8_000  # Characters, at up to four bytes each, that every engine can hold as an exact value.
_MOST_NEW_FIELDS = 1_000


class _Seen:
    """The kinds of value in one field."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self.lists = self.long = False

    def add(self, value: Any) -> None:
        self.lists |= (listed := type(value) is list)
        for item in value if listed else (value,):
            self.kinds.add(_KINDS.get(type(item), "other"))
            self.long |= type(item) is str and len(item) > _LONGEST_KEYWORD


def inferred_schema(route: Route, source: Description, sample: int | None, notes: list[str]) -> Schema:
    """The source's schema with the lists and the fields that its documents show. `notes` is told of each change."""
    seen: defaultdict[tuple[str, ...], _Seen] = defaultdict(_Seen)
    most = len(source.schema.leaves) + _MOST_NEW_FIELDS

    def look(tree: Tree, holder: Mapping[str, Any], path: tuple[str, ...]) -> None:
        for name, value in holder.items():
            node, place = tree.get(name), (*path, name)
            if type(value) is dict and isinstance(node, dict):
                look(node, value, place)
            elif value is not None and (node is not None or (not path and (len(seen) < most or place in seen))):
                seen[place].add(value)

    with route.source.scan(fields=Projection(exclude=source.schema.vectors)) as scan:
        for document in islice(scan, sample):
            look(source.schema.tree, document, ())
    tree = deepcopy(source.schema.tree)
    for place in sorted(seen, key=len, reverse=True):  # A field inside an object, before the object itself changes.
        holder: Any = tree
        for name in place[:-1]:
            holder = holder[name]
        if (field := _completed(place[-1], node := holder.get(place[-1]), seen[place])) != node:
            holder[place[-1]] = field
            kind = "an object" if isinstance(field, dict) else "JSON" if field.kind == "opaque" else field.kind
            notes.append(f"From the source's documents, {shown('.'.join(place))} is declared as {kind}.")
    return _with_languages(Schema(tree, source.schema.id_type), source.analyzers)


def _completed(name: str, node: Field | Tree | None, seen: _Seen) -> Any:
    if node is None:
        return _new_field(seen) if can_name_field(name) else None
    if isinstance(node, dict):
        return OpaqueField() if seen.lists else node
    if not isinstance(node, ScalarField):
        return node
    # Any other odd value is one document's fault. That document is rejected, and the field stays fit for filters.
    kind: Any = "float" if node.kind == "int" and "float" in seen.kinds else node.kind
    if seen.lists and not kind.startswith("list"):
        if kind not in _LISTABLE:
            return OpaqueField()
        kind = f"list[{kind}]"
    return replace(node, kind=kind)


def _new_field(seen: _Seen) -> Any:
    kinds = {"float"} if seen.kinds == {"int", "float"} else seen.kinds or {"str"}
    kind: Any = min(kinds)
    if len(kinds) > 1 or kind == "other" or seen.long or (seen.lists and kind not in _LISTABLE):
        return OpaqueField()
    return {} if kind == "object" else ScalarField(f"list[{kind}]" if seen.lists else kind)  # type: ignore[arg-type]


def _with_languages(schema: Schema, analyzers: Mapping[str, str]) -> Schema:
    """An engine's stock analyser is named after its language."""
    codes = {language.stemmer: code for code, language in LANGUAGES.items()}

    def with_language(path: str, field: Field) -> Field:
        if isinstance(field, TextField) and field.language is None and analyzers.get(path, "") in codes:
            return replace(field, language=codes[analyzers[path]])
        return field

    return schema.with_leaves(with_language)


def keyword_path(path: str) -> str:
    """Where a copy keeps the exact value of a text field."""
    return f"{path}_keyword"


def with_keywords(schema: Schema, paths: Iterable[str]) -> Schema:
    tree = deepcopy(schema.tree)
    for path in paths:
        if not isinstance(schema.leaf(path), TextField) or value_at(tree, keyword_path(path)) is not None:
            raise InvalidInputError(f"keywords must name text fields, and {keyword_path(path)!r} must be a new name.")
        put_at(tree, keyword_path(path), ScalarField("list[str]"))
    return Schema(tree, schema.id_type)
