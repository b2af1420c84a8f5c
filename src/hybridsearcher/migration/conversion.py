"""How the source's documents become the target's."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from hybridsearcher.documents import HIDDEN, STALE, put_at, remove_at, value_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.migration.inference import keyword_path
from hybridsearcher.migration.origins import foreign_vectors
from hybridsearcher.migration.renames import Transform
from hybridsearcher.migration.route import Route
from hybridsearcher.results import Description
from hybridsearcher.schema import DenseField, Document, Id, OpaqueField, Schema, TextField
from hybridsearcher.values import as_id, as_json, wrong_type


@dataclass(slots=True)
class Converted:
    """One source document as the target should hold it. With a `problem`, it cannot be written at all."""

    source_id: Id
    document: Document
    problem: str | None = None
    hidden: Document = field(default_factory=dict)
    """What the source stores beyond its `schema=`, where that was read, less what is dropped by name."""

    @property
    def target_id(self) -> Id:
        key: Id = self.document["id"]
        return key


def is_open_ended(source: Description) -> bool:
    """Whether its documents may hold top-level fields that its schema does not list."""
    return source.schemaless and not source.learns_fields


class Conversion:
    """Renames, removes vectors of another origin, transforms, and gives values the shapes of the target's fields.

    It remembers whether the transform has yet changed an id or a field of the filter. The vectors in `proven` pass
    although the schemas do not say that their origins are the same. A source that is `open_ended` may hold any field.
    """

    def __init__(
        self, route: Route, source: Schema, target: Schema, proven: Collection[str] = (), *, open_ended: bool = False
    ) -> None:
        self._route, self._target = route, target
        renames, renamed = route.renames, route.renames.schema(source)
        self.ids_kept = source.id_type is target.id_type
        watched = route.source.scope
        paths = {renames.path(test.path) for test in watched.tests()} if watched is not None else set()
        self._watched = [path for path in paths if path is not None]
        self.watched_kept = all(path == "id" or path in target.leaves for path in paths)
        dense = target.of_type(DenseField)
        self._derived = {path: leaf for path, leaf in dense.items() if leaf.source}
        self._no_longer_dense = [path for path in source.of_type(DenseField) if renames.path(path) not in dense]

        lists = [path for path, leaf in target.leaves.items() if leaf.kind.startswith("list")]
        kinds = {path: leaf.kind for path, leaf in renamed.leaves.items()}
        self._listed = [path for path in lists if not kinds.get(path, "").startswith("list")]
        self._as_json = [
            path
            for path in target.of_type(OpaqueField)
            if kinds.get(path) in ("date", "datetime") or isinstance(value_at(renamed.tree, path), dict)
        ]
        names = {path: keyword_path(path) for path in renamed.of_type(TextField)}
        self._keywords = {path: name for path, name in names.items() if name in lists and name not in kinds}

        foreign = {path: surely for path, surely in foreign_vectors(route, renamed, target) if path not in proven}
        self.withheld = list(foreign)
        """The source's vectors that must not reach the target."""
        self.embedded = {path: leaf for path, leaf in dense.items() if leaf.is_embedded(route.target.embedder)}
        """The vectors that the target makes where a document has none."""
        self.in_doubt = [path for path, surely in foreign.items() if not surely and path not in self.embedded]
        """Those of `withheld` that the target cannot make, and whose origin is only unknown."""

        dropped = {old for old, new in renames.moves.items() if new is None}
        self.excused = route.target_fields | ((dropped & set(target.vectors)) - self.embedded.keys())
        """The target's own fields that the caller has named as such."""
        self.afresh = {*route.reembed, *dropped} & self.embedded.keys()
        """The vectors that the caller has asked the target to make."""
        filled = {*renamed.tree, *dropped, *(new.partition(".")[0] for new in renames.moves.values() if new)}
        filled |= set(self._keywords.values())
        if route.forward is not None and route.forward.transform is not None:
            filled = set()  # The new index has a field for whatever that transform dropped, with no values in it.
        unfilled = target.tree.keys() - filled - self.embedded.keys()
        may_fill = bool(route.transform or open_ended)
        self.target_only = {*(() if may_fill else unfilled), *self.withheld, *self.excused} - self.embedded.keys()
        """Fields that the source has nothing to put in."""
        self._unknown = unfilled - self.target_only
        self._declared = renamed.tree.keys()

    @property
    def unseen(self) -> set[str]:
        """Fields that a transform or an open-ended source could fill, but that no document has filled so far."""
        return self._unknown - self._route.supplied

    @property
    def kept(self) -> set[str]:
        """Fields that no write erases."""
        return self.target_only | self.unseen

    def learn(self, document: Document) -> None:
        """A null counts where it was put there on purpose, and not by the source's schema."""
        for name in self.unseen & document.keys():
            if document[name] is not None or name not in self._declared:
                self._route.supplied.add(name)

    @property
    def reshapes(self) -> bool:
        """Whether the two schemas alone call for a change to documents."""
        return bool(self.withheld or self._listed or self._as_json or self._keywords)

    def __call__(self, document: Document) -> Converted | None:
        """None where the transform leaves the document out. The document given is used up."""
        source_id, route = document["id"], self._route
        document.pop(STALE, None)
        hidden = document.pop(HIDDEN, None)
        for path in self._no_longer_dense:
            if hasattr(vector := value_at(document, path), "tolist"):
                put_at(document, path, vector.tolist())
        if route.renames.moves:
            try:
                route.renames.apply(document)
            except InvalidInputError as error:
                return Converted(source_id, document, str(error))
        for path in self.withheld:
            remove_at(document, path)
        item = Converted(source_id, document) if route.transform is None else self._changed(route.transform, document)
        if item is not None:
            self._reshape(item.document)
            if self._unknown:
                self.learn(item.document)
            if hidden:
                item.hidden = {name: value for name, value in hidden.items() if route.renames.path(name)}
        return item

    def _reshape(self, document: Document) -> None:
        for path, name in self._keywords.items():
            if (text := value_at(document, path)) is not None:
                put_at(document, name, list(text) if isinstance(text, list) else [text])
        for path in self._listed:
            if not isinstance(value := value_at(document, path), list | tuple | None) and not hasattr(value, "tolist"):
                put_at(document, path, [value])
        for path in self._as_json:
            if (value := value_at(document, path)) is not None:
                with suppress(InvalidInputError):  # The target rejects it, with the reason.
                    put_at(document, path, as_json(path, value))

    def of(self, documents: Iterable[Document]) -> list[Converted]:
        return [item for item in map(self, documents) if item is not None]

    def carry_over(self, document: Document, stored: Document, outdated: Collection[str] = ()) -> None:
        """Give a document the target's own values from the one that it replaces, but no vector of another text."""
        derived = self._derived
        for path in {*self.kept, *self.embedded}.difference(outdated):
            if value_at(document, path) is None and (value := value_at(stored, path)) is not None:
                texts = derived[path].source or () if path in derived else ()
                if all(value_at(document, name) == value_at(stored, name) for name in texts):
                    put_at(document, path, value)

    def _changed(self, transform: Transform, document: Document) -> Converted | None:
        source_id, part = document["id"], self._route.part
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
            result["id"] = as_id(result.get("id"), self._target.id_type)
        except InvalidInputError as error:
            return Converted(source_id, result, f"After the transform: {error}")
        if result["id"] != source_id:
            self.ids_kept = False
            if part is not None and str(result["id"]) != str(source_id):
                raise InvalidInputError(
                    f"The transform changes the id {shown(source_id)} to {shown(result['id'])}. Parts are chosen by "
                    "id, and could not see two documents get the same one. Use workers in place of part."
                )
        if before != [value_at(result, path) for path in self._watched]:
            self.watched_kept = False
        return Converted(source_id, result)
