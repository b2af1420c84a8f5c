"""Moving and dropping fields, in documents, schemas and filters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeAlias

from hybridsearcher.documents import put_at, remove_at, value_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import And, Filter, Not, Or, Test
from hybridsearcher.schema import MODEL_SETTINGS, DenseField, Document, Schema
from hybridsearcher.values import as_str, wrong_type

Transform: TypeAlias = Callable[[Document], Document | None]
_ABSENT = object()


def without_origin(field: DenseField) -> DenseField:
    unset: dict[str, Any] = dict.fromkeys(("source", "model", *MODEL_SETTINGS))
    return replace(field, **unset)


class Renames:
    """Moves fields or whole objects, all at once, so that two can swap names. A new name of None drops the field."""

    def __init__(self, moves: Mapping[str, str | None]) -> None:
        if not isinstance(moves, Mapping):
            raise wrong_type("rename", "a mapping from old field names to new ones", moves)
        for name in [*moves, *(new for new in moves.values() if new is not None)]:
            if as_str("A name in rename", name) == "id":
                raise InvalidInputError('rename cannot move "id". To change ids, use a transform.')
        # Deepest first: a field leaves its object before the object itself moves.
        self.moves = dict(sorted(moves.items(), key=lambda move: (-move[0].count("."), move[0])))

    def path(self, path: str) -> str | None:
        for old, new in self.moves.items():
            if path == old or path.startswith(f"{old}."):
                return None if new is None else new + path[len(old) :]
        return path

    def kept(self, path: str) -> str:
        """The new name of a field that is still needed."""
        if (new := self.path(path)) is None:
            raise InvalidInputError(f"The field {shown(path)} is dropped, so the target cannot search or filter it.")
        return new

    def apply(self, tree: Document) -> None:
        """Change a document, or a schema's tree, in place."""
        taken = []
        for old, new in self.moves.items():
            value = value_at(tree, old, _ABSENT)
            remove_at(tree, old)
            if new is not None and value is not _ABSENT:
                taken.append((new, value))
        for new, value in sorted(taken, key=lambda move: move[0].count(".")):
            parents = [new[:end] for end, letter in enumerate(new) if letter == "."]
            if value_at(tree, new) is not None or any(not isinstance(value_at(tree, p), dict | None) for p in parents):
                raise InvalidInputError(f"Renaming a field to {shown(new)} would overwrite another.")
            put_at(tree, new, value)

    def undeclared(self, schema: Schema) -> list[str]:
        """The old names that are neither declared nor inside a declared object. Such a field can only be dropped."""
        return [
            old
            for old in self.moves
            if value_at(schema.tree, old) is None and not isinstance(schema.tree.get(old.partition(".")[0]), dict)
        ]

    def schema(self, schema: Schema) -> Schema:
        tree = deepcopy(schema.tree)
        for old in self.undeclared(schema):
            if self.moves[old] is not None:
                raise schema.unknown_field(old)
        for path, dense in schema.of_type(DenseField).items():
            sources = [new for name in dense.source or () if (new := self.path(name))]
            whole = len(sources) == len(dense.source or ())
            put_at(tree, path, replace(dense, source=sources) if whole else without_origin(dense))
        self.apply(tree)
        return Schema(tree, schema.id_type)

    def filter(self, where: Filter) -> Filter:
        """The same filter on the new names."""
        if isinstance(where, Test):
            return replace(where, path=self.kept(where.path))
        if isinstance(where, Not):
            return Not(self.filter(where.part))
        assert isinstance(where, And | Or)
        return type(where)(tuple(self.filter(part) for part in where.parts))
