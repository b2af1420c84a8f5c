"""How the source's schema, filters and documents become the target's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from hybridsearcher.documents import put_at, remove_at, value_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import And, Filter, Not, Or, Test
from hybridsearcher.schema import DenseField, Document, Id, Schema
from hybridsearcher.values import as_id, as_str, wrong_type

Transform: TypeAlias = Callable[[Document], Document | None]
_ABSENT = object()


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

    def schema(self, schema: Schema) -> Schema:
        tree = deepcopy(schema.tree)
        for old in self.moves:
            inside_an_object = "." in old and isinstance(tree.get(old.partition(".")[0]), dict)
            if value_at(tree, old) is None and not inside_an_object:
                raise schema.unknown_field(old)
        for path, dense in schema.of_type(DenseField).items():
            sources = [new for name in dense.source or () if (new := self.path(name))]
            whole = len(sources) == len(dense.source or ())
            put_at(tree, path, replace(dense, source=sources) if whole else replace(dense, source=None, model=None))
        self.apply(tree)
        return Schema(tree, schema.id_type)

    def filter(self, where: Filter) -> Filter:
        """The same filter on the new names. No field of it may have been dropped."""
        if isinstance(where, Test):
            return replace(where, path=self.path(where.path) or where.path)
        if isinstance(where, Not):
            return Not(self.filter(where.part))
        assert isinstance(where, And | Or)
        return type(where)(tuple(self.filter(part) for part in where.parts))


@dataclass(slots=True)
class Converted:
    """One source document as the target should hold it. With a `problem`, it cannot be written at all."""

    source_id: Id
    document: Document
    problem: str | None = None

    @property
    def target_id(self) -> Id:
        key: Id = self.document["id"]
        return key


class Conversion:
    """Renames, then transforms. It remembers whether the transform has yet changed an id or a `watched` field."""

    def __init__(
        self, source: Schema, target: Schema, renames: Renames, transform: Transform | None, watched: Filter | None
    ) -> None:
        self.renames = renames
        self.transform = transform
        self._id_type = target.id_type
        self.ids_kept = source.id_type is target.id_type
        paths = {renames.path(test.path) for test in watched.tests()} if watched is not None else set()
        self._watched = [path for path in paths if path is not None]
        self.watched_kept = all(path == "id" or path in target.leaves for path in paths)
        self.reembedded = _outdated_vectors(renames.schema(source), target)
        kept = target.of_type(DenseField)
        self._no_longer_dense = [path for path in source.of_type(DenseField) if renames.path(path) not in kept]

    def __call__(self, document: Document) -> Converted | None:
        """None where the transform leaves the document out. The document given is used up."""
        source_id = document["id"]
        for path in self._no_longer_dense:
            if hasattr(vector := value_at(document, path), "tolist"):
                put_at(document, path, vector.tolist())
        if self.renames.moves:
            try:
                self.renames.apply(document)
            except InvalidInputError as error:
                return Converted(source_id, document, str(error))
        for path in self.reembedded:
            remove_at(document, path)
        return Converted(source_id, document) if self.transform is None else self._transformed(self.transform, document)

    def of(self, documents: Iterable[Document]) -> list[Converted]:
        return [item for item in map(self, documents) if item is not None]

    def _transformed(self, transform: Transform, document: Document) -> Converted | None:
        source_id = document["id"]
        before = [deepcopy(value_at(document, path)) for path in self._watched]
        try:
            result: Any = transform(document)
        except Exception as error:
            error.add_note(f"The transform raised this for the document {shown(source_id)}.")
            raise
        if result is None:
            return None
        if not isinstance(result, Mapping):
            raise wrong_type("What a transform returns", "a document or None", result)
        result = dict(result)
        try:
            result["id"] = as_id(result.get("id"), self._id_type)
        except InvalidInputError as error:
            return Converted(source_id, result, f"After the transform: {error}")
        if result["id"] != source_id:
            self.ids_kept = False
        if before != [value_at(result, path) for path in self._watched]:
            self.watched_kept = False
        return Converted(source_id, result)


def _outdated_vectors(source: Schema, target: Schema) -> list[str]:
    """Vectors that the target must make afresh, because it embeds queries with another model than made them."""
    outdated = []
    for path, new in target.of_type(DenseField).items():
        old = source.leaves.get(path)
        if new.source and isinstance(old, DenseField):
            other_model = None not in (old.model, new.model) and old.model != new.model
            if other_model or old.dim != new.dim or (old.source and old.source != new.source):
                outdated.append(path)
    return outdated
