"""The calls that bring one of the primary's writes to the secondary. A queue carries them out."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from functools import partial
from typing import Any, TypeAlias

from hybridsearcher.filters import Filter
from hybridsearcher.migration.conversion import Converted
from hybridsearcher.migration.mirror.mapping import Described, DocumentMapping
from hybridsearcher.migration.mirror.queues import Calls
from hybridsearcher.migration.origins import with_new_models
from hybridsearcher.schema import Document, EngineOptions, Id, Schema, Tree
from hybridsearcher.searcher import verbatim_view

Outcome: TypeAlias = dict[Id, str]
"""Gets the reason for each document that the secondary did not take, by the primary's id."""


class Delivery:
    def __init__(self, primary: Any, secondary: Any, mapping: DocumentMapping) -> None:
        self.primary, self.secondary, self.mapping = primary, secondary, mapping
        self._views: list[Any] = []

    def described(self) -> Generator[Callable[[], Any], Any, Described]:
        return self.mapping.described(self.primary, self.secondary)

    def owned(self, described: Described) -> Any:
        """The part of the secondary that is this mirror's."""
        return self.secondary if described.owned is None else self.secondary.scoped(described.owned)

    def look(self) -> Calls:
        self.mapping.forget()
        yield from self.described()

    def create(self, schema: Schema, engine_options: EngineOptions | None, missed: Outcome) -> Calls:
        route = self.mapping.route
        schema = with_new_models(route, route.schema or route.renames.schema(schema), given=bool(route.schema))
        yield partial(
            self.secondary.create, schema, exist_ok=True, engine_options=route.engine_options or engine_options
        )
        self.mapping.forget()

    def add_fields(self, fields: Any, missed: Outcome) -> Calls:
        self.mapping.route.renames.apply(fields := dict(fields))
        if fields:
            yield partial(self.secondary.add_fields, fields)
        self.mapping.forget()

    def drop(self, missed: Outcome) -> Calls:
        yield partial(self.secondary.drop, missing_ok=True)
        self.mapping.forget()

    def refresh(self, missed: Outcome) -> Calls:
        yield self.secondary.refresh

    def delete(self, ids: list[Id], missed: Outcome) -> Calls:
        yield from self.described()
        yield partial(self.secondary.delete, ids, wait=False)

    def delete_where(self, ids: list[Id] | None, where: Filter | None, wait: bool, missed: Outcome) -> Calls:
        yield from self.described()
        renamed = None if where is None else self.mapping.route.renames.filter(where)
        yield partial(self.secondary.delete, ids, where=renamed, wait=wait)

    def upsert(self, documents: Mapping[Id, Document], missed: Outcome) -> Calls:
        described = yield from self.described()
        if described.reads_primary:
            yield from self.copy(list(documents), {}, missed)
        else:
            yield from self._write(
                described, [Converted(key, {**doc, "id": key}) for key, doc in documents.items()], missed
            )

    def copy(self, keys: list[Id], targets: Mapping[Id, Id | None], missed: Outcome) -> Calls:
        """Make the secondary agree with what the primary now holds under these ids."""
        described, where = (yield from self.described()), self.mapping.route.source.scope
        keys = [key for key in keys if type(key) is described.source.schema.id_type]  # Any other was refused.
        if where is not None or not described.source.unique_ids:  # Such a read is a search, which may lag.
            yield self.primary.refresh
        reader = self.primary if described.verbatim is None else self._verbatim_views(described.verbatim)[0]
        documents = yield partial((reader if where is None else reader.scoped(where)).get, keys)
        if described.verbatim is None:
            items = [item for item in map(described.convert, documents) if item is not None]
            yield from self._write(described, items, missed)
        else:
            items = [Converted(document["id"], document) for document in documents]
            writer = self._verbatim_views(described.verbatim)[1]
            missed |= (yield partial(writer.upsert, documents, wait=False, on_error="collect")).rejected
        kept = {item.source_id for item in items}
        gone = [targets.get(key, key if self.mapping.ids_kept else None) for key in keys if key not in kept]
        if ids := set(gone) - {None, *(item.target_id for item in items if item.problem is None)}:
            yield partial(self.owned(described).delete, ids, wait=False)

    def _verbatim_views(self, fields: Tree) -> list[Any]:
        self._views = self._views or [verbatim_view(side, fields) for side in (self.primary, self.secondary)]
        return self._views

    def _write(self, described: Described, items: list[Converted], missed: Outcome) -> Calls:
        conversion = described.conversion
        missed |= {item.source_id: reason for item in items if (reason := item.problem or described.stranded(item))}
        if not (writable := {item.target_id: item for item in items if item.problem is None}):
            return
        for item in writable.values():
            conversion.learn(item.document)
        if conversion.kept or conversion.embedded:
            for stored in (yield partial(self.secondary.get, list(writable))):
                conversion.carry_over(writable[stored["id"]].document, stored)
        documents = [item.document for item in writable.values()]
        result = yield partial(self.secondary.upsert, documents, wait=False, on_error="collect", vectors="given")
        for key, reason in result.rejected.items():
            missed.setdefault(writable[key].source_id if key in writable else key, reason)
