"""A source with nested vectors, seen as one document a chunk, for an engine that has no nested fields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from hybridsearcher.documents import Fields, Projection, put_at, remove_at, value_at
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Filter, Where
from hybridsearcher.migration.route import Route
from hybridsearcher.results import Description
from hybridsearcher.schema import DenseField, Document, Id, ScalarField, Schema, SparseField

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher, Scan

PARENT = "parent_id"


def chunked_route(route: Route, path: str) -> Route:
    source, whole = (cast("HybridSearcher", Chunks(side, path)) for side in (route.source, route.whole_source))
    return replace(
        route,
        source=source,
        whole_source=source if route.source is route.whole_source else whole,
        described=route.source,
    )


class Chunks:
    """As much of a searcher as a migration asks of its source. Filters and counts are those of the parents.

    A chunk has the id "PARENT#N", its parent's other fields, the parent's id in `parent_id`, and its own fields in an
    object under the nested field's name. A parent with no chunks gives "PARENT#0" without that object.
    """

    def __init__(self, parents: HybridSearcher, path: str) -> None:
        self._parents, self._path = parents, path
        self.url, self.embedder = parents.url, parents.embedder
        self.count, self.refresh, self.change_mark = parents.count, parents.refresh, parents.change_mark
        described = parents.describe()
        if path not in described.nested:
            has = f"It has {shown(list(described.nested))[1:-1]}." if described.nested else "It has none."
            raise InvalidInputError(f"chunks must name a nested field of the source, unlike {shown(path)}. {has}")
        if PARENT in described.schema.tree:
            raise InvalidInputError(f"The source has a field {PARENT!r}, which a chunk needs for its parent's id.")
        self._inner, self._id_type = described.nested[path], described.schema.id_type

    @property
    def scope(self) -> Filter | None:
        return self._parents.scope

    def describe(self) -> Description:
        parents = self._parents.describe()
        tree = deepcopy(parents.schema.tree)
        optional = self._inner.with_leaves(
            lambda _, field: replace(field, required=False) if isinstance(field, DenseField | SparseField) else field
        )
        put_at(tree, self._path, optional.tree)
        # The engine's own account of the nested field no longer holds.
        lost = {note for note in parents.losses if f"nested field {self._path!r}" in note}
        return replace(
            parents,
            schema=Schema({**tree, PARENT: ScalarField("str")}),
            schemaless=True,
            notes=tuple(note for note in parents.notes if note not in lost),
            losses=parents.losses - lost,
        )

    def get(self, ids: Iterable[Id], *, fields: Fields = None, arrays: bool = False) -> list[Document]:
        wanted = list(ids)
        names = dict.fromkeys(str(key).rpartition("#")[0] for key in wanted)
        keys: list[Any] = [name for name in names if name]
        if self._id_type is int:
            keys = [int(name) for name in keys if name.removeprefix("-").isdecimal() and len(name) < 20]
        parents = self._parents.get(keys, fields=self._to_read(fields), arrays=arrays)
        found = {chunk["id"]: chunk for parent in parents for chunk in self.split(parent, fields, arrays)}
        return [found[key] for key in wanted if key in found]

    def scan(
        self, where: Where | None = None, *, fields: Fields = None, cursor: Any = None, arrays: bool = False
    ) -> ChunkScan:
        within = cursor if isinstance(cursor, dict) and "chunk" in cursor else {"parents": cursor, "chunk": None}
        parents = self._parents.scan(where, fields=self._to_read(fields), cursor=within["parents"], arrays=arrays)
        return ChunkScan(self, parents, within["chunk"], fields, arrays)

    def split(self, parent: Document, fields: Fields, arrays: bool) -> list[Document]:
        entries = value_at(parent, self._path)
        entries = [entry for entry in (entries if isinstance(entries, list) else [entries]) if entry is not None]
        remove_at(parent, self._path)
        chunks = []
        for number, entry in enumerate(entries or [None]):
            chunk: Document = {"id": f"{parent['id']}#{number}"}
            if fields != []:
                chunk = {**deepcopy(parent), **chunk, PARENT: str(parent["id"])}
                if entry is not None:
                    put_at(chunk, self._path, self._typed(entry, arrays))
            chunks.append(chunk)
        return chunks

    def _to_read(self, fields: Fields) -> Fields:
        """Even the ids of the chunks can only be had by counting them."""
        if isinstance(fields, Projection):
            return replace(fields, exclude=tuple(p for p in fields.exclude if not p.startswith(f"{self._path}.")))
        return None if fields is None else [self._path]

    def _typed(self, entry: Any, arrays: bool) -> Any:
        """The engine gives a chunk as plain JSON. A value that does not fit stays, for the target to reject."""
        for path, field in self._inner.leaves.items():
            with suppress(TypeError, ValueError, OverflowError, OSError):
                if (value := value_at(entry, path)) is None:
                    continue
                if isinstance(field, DenseField):
                    vector = np.array(value, np.float32)
                    put_at(entry, path, vector if arrays else vector.tolist())
                elif field.kind == "datetime":
                    time = (
                        datetime.fromisoformat(value)
                        if type(value) is str
                        else datetime.fromtimestamp(value / 1000, UTC)
                    )
                    put_at(entry, path, time if time.tzinfo else time.replace(tzinfo=UTC))
        return entry


class ChunkScan:
    """Its cursor within a parent is the parents' cursor before that one, with the id of the last chunk given."""

    def __init__(self, chunks: Chunks, parents: Scan, after: str | None, fields: Fields, arrays: bool) -> None:
        self._parents = parents
        self.cursor: Any = parents.cursor if after is None else {"parents": parents.cursor, "chunk": after}
        self._documents = self._read(chunks, after, fields, arrays)

    def _read(self, chunks: Chunks, after: str | None, fields: Fields, arrays: bool) -> Iterator[Document]:
        before = self._parents.cursor
        for parent in self._parents:
            documents = chunks.split(parent, fields, arrays)
            ids = [document["id"] for document in documents]
            for document in documents[ids.index(after) + 1 if after in ids else 0 :]:
                self.cursor = {"parents": before, "chunk": document["id"]}
                yield document
            before, after = self._parents.cursor, None
        self.cursor = self._parents.cursor

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Document:
        return next(self._documents)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._parents.close()
