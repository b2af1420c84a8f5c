"""Haystack's `DocumentStore` protocol."""

from __future__ import annotations

from typing import Any, Self

from haystack import Document, default_from_dict, default_to_dict
from haystack.dataclasses import SparseEmbedding
from haystack.document_stores.errors import DuplicateDocumentError
from haystack.document_stores.types import DuplicatePolicy
from haystack.utils import Secret

from hybridsearcher.documents import put_at, value_at
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.integrations.bridge import Bridge, unless_unwritten
from hybridsearcher.integrations.haystack_filters import InvalidFilterError, as_where
from hybridsearcher.integrations.jobs import Job, call, scan
from hybridsearcher.schema import DenseField, SparseField
from hybridsearcher.searcher import HybridSearcher

_SPARSE = "sparse_embedding"
_Filters = dict[str, Any]


class HybridDocumentStore:
    """Haystack documents in any engine. The first write creates the index if it is missing.

    Args:
        docs: A sync or async searcher, a scoped view, a mirror, or a `Secret` that gives a URL. Only the last can be
            saved with a pipeline.
        text_field: The field that holds `content`.
        metadata_field: The object that holds `meta`.
        vector_field: The field that holds `embedding`.
    """

    def __init__(
        self, docs: Any, *, text_field: str = "text", metadata_field: str = "metadata", vector_field: str = "embedding"
    ) -> None:
        self._given, self.docs = docs, opened(docs)
        self.text_field, self.metadata_field, self.vector_field = text_field, metadata_field, vector_field
        self._bridge = Bridge(self.docs, text_field, metadata_field, {})

    def to_dict(self) -> dict[str, Any]:
        """The store's settings, for saving a pipeline."""
        names = {name: getattr(self, name) for name in ("text_field", "metadata_field", "vector_field")}
        return default_to_dict(self, docs=saved(self._given), **names)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Make the store from its saved settings.

        Args:
            data: What `to_dict` gave.
        """
        parameters = {**data["init_parameters"], "docs": Secret.from_dict(dict(data["init_parameters"]["docs"]))}
        return default_from_dict(cls, {**data, "init_parameters": parameters})

    def write_documents(self, documents: list[Document], policy: DuplicatePolicy = DuplicatePolicy.NONE) -> int:
        """Store documents, and return how many were written.

        Args:
            documents: The documents to store.
            policy: What to do with an id that exists. With none, the new document replaces the old.
        """
        return self._bridge.run(self._write(documents, policy))

    async def write_documents_async(
        self, documents: list[Document], policy: DuplicatePolicy = DuplicatePolicy.NONE
    ) -> int:
        """See `write_documents`."""
        return await self._bridge.run_async(self._write(documents, policy))

    def filter_documents(self, filters: _Filters | None = None) -> list[Document]:
        """Return the documents that pass the filters.

        Args:
            filters: Haystack filters.
        """
        return self._bridge.run(unless_unwritten(self._filter(as_where(self._bridge, filters)), []))

    async def filter_documents_async(self, filters: _Filters | None = None) -> list[Document]:
        """See `filter_documents`."""
        return await self._bridge.run_async(unless_unwritten(self._filter(as_where(self._bridge, filters)), []))

    def count_documents(self) -> int:
        """Count all the documents."""
        return self._bridge.run(self._count(None))

    async def count_documents_async(self) -> int:
        """See `count_documents`."""
        return await self._bridge.run_async(self._count(None))

    def count_documents_by_filter(self, filters: _Filters) -> int:
        """Count the documents that pass the filters.

        Args:
            filters: Haystack filters.
        """
        return self._bridge.run(self._count(as_where(self._bridge, filters)))

    async def count_documents_by_filter_async(self, filters: _Filters) -> int:
        """See `count_documents_by_filter`."""
        return await self._bridge.run_async(self._count(as_where(self._bridge, filters)))

    def delete_documents(self, document_ids: list[str]) -> None:
        """Delete documents by id.

        Args:
            document_ids: The ids to delete.
        """
        self._bridge.run(unless_unwritten(call(self.docs.delete, document_ids), None))

    async def delete_documents_async(self, document_ids: list[str]) -> None:
        """See `delete_documents`."""
        await self._bridge.run_async(unless_unwritten(call(self.docs.delete, document_ids), None))

    def delete_all_documents(self) -> None:
        """Delete every document, and keep the index."""
        self._bridge.run(self._bridge.clear())

    async def delete_all_documents_async(self) -> None:
        """See `delete_all_documents`."""
        await self._bridge.run_async(self._bridge.clear())

    def delete_by_filter(self, filters: _Filters) -> int:
        """Delete the documents that pass the filters, and return how many did so just before.

        Args:
            filters: Haystack filters.
        """
        return self._bridge.run(self._delete(self._restricting(filters)))

    async def delete_by_filter_async(self, filters: _Filters) -> int:
        """See `delete_by_filter`."""
        return await self._bridge.run_async(self._delete(self._restricting(filters)))

    def update_by_filter(self, filters: _Filters, meta: dict[str, Any]) -> int:
        """Change the metadata of the documents that pass the filters, and return how many those are.

        Args:
            filters: Haystack filters.
            meta: The keys to merge into each document's `meta`.
        """
        return self._bridge.run(unless_unwritten(self._update(self._restricting(filters), meta), 0))

    async def update_by_filter_async(self, filters: _Filters, meta: dict[str, Any]) -> int:
        """See `update_by_filter`."""
        return await self._bridge.run_async(unless_unwritten(self._update(self._restricting(filters), meta), 0))

    def _restricting(self, filters: _Filters) -> Filter:
        where = as_where(self._bridge, filters)
        if where is None or next(where.tests(), None) is None:
            raise InvalidFilterError("This filter tests nothing, so it could change every document.")
        return where

    def _write(self, documents: list[Document], policy: DuplicatePolicy) -> Job[int]:
        if not isinstance(documents, list) or not all(isinstance(document, Document) for document in documents):
            raise InvalidInputError(f"documents must be a list of Haystack documents, not {shown(documents)}.")
        records = [self._record(document) for document in documents]
        if not records:
            return 0
        needed: dict[str, Any] = {}
        for document in documents:
            if document.embedding is not None and self.vector_field not in needed:
                needed[self.vector_field] = DenseField(len(document.embedding), required=False)
            if document.sparse_embedding is not None:
                needed[_SPARSE] = SparseField(required=False)
        schema = yield from self._bridge.prepare(needed)
        if self.vector_field in needed and self._bridge.embeds(schema, self.vector_field):
            raise InvalidInputError(
                f"The index makes {self.vector_field!r} with its own model, and these documents bring embeddings of "
                "unknown origin. Take the embedders out of the pipeline, or use an index whose vector has no source."
            )
        if policy in (DuplicatePolicy.SKIP, DuplicatePolicy.FAIL):
            records = yield from self._new(records, policy)
        yield from call(self.docs.upsert, records)
        return len(records)

    def _record(self, document: Document) -> dict[str, Any]:
        for name in ("blob", "multivector_embedding"):
            if getattr(document, name, None) is not None:
                raise UnsupportedError(f"Document {shown(document.id)} has a {name}, which this store would lose.")
        record = self._bridge.record(document.id, document.content, document.meta)
        if document.embedding is not None:
            put_at(record, self.vector_field, document.embedding)
        if (sparse := document.sparse_embedding) is not None:
            record[_SPARSE] = dict(zip(sparse.indices, sparse.values, strict=True))
        return record

    def _new(self, records: list[dict[str, Any]], policy: DuplicatePolicy) -> Job[list[dict[str, Any]]]:
        stored = yield from call(self.docs.get, [record["id"] for record in records], fields=())
        taken, new = {document["id"] for document in stored}, []
        for record in records:
            if record["id"] not in taken:
                taken.add(record["id"])
                new.append(record)
            elif policy == DuplicatePolicy.FAIL:
                raise DuplicateDocumentError(f"The id {shown(record['id'])} is taken, so nothing was written.")
        return new

    def _filter(self, where: Filter | None) -> Job[list[Document]]:
        schema = yield from self._bridge.schema(fresh=True)
        # The index's own vectors stay in it, so that what is read can be written back.
        vectors = [path for path in (self.vector_field, _SPARSE) if not self._bridge.embeds(schema, path)]
        fields = [self.text_field, self.metadata_field, *(path for path in vectors if path in schema.leaves)]
        return [self._document(record) for record in (yield from scan(self.docs, where, fields=fields))]

    def _document(self, record: dict[str, Any]) -> Document:
        passage, sparse = self._bridge.passage(record["id"], record), record.get(_SPARSE)
        return Document(
            id=passage.id,
            content=passage.text,
            meta=passage.metadata,
            embedding=value_at(record, self.vector_field),
            sparse_embedding=None if sparse is None else SparseEmbedding(list(sparse), list(sparse.values())),
        )

    def _count(self, where: Filter | None) -> Job[int]:
        return unless_unwritten(call(self.docs.count, where), 0)

    def _delete(self, where: Filter) -> Job[int]:
        count = yield from self._count(where)
        yield from unless_unwritten(call(self.docs.delete, where=where), None)
        return count

    def _update(self, where: Filter, meta: dict[str, Any]) -> Job[int]:
        changes = [{"id": record["id"]} for record in (yield from scan(self.docs, where, fields=()))]
        for change in changes:
            put_at(change, self.metadata_field, meta)
        written: int = (yield from call(self.docs.update, changes)).written
        return written


def opened(docs: Any) -> Any:
    return HybridSearcher(docs.resolve_value() or "") if isinstance(docs, Secret) else docs


def saved(docs: Any) -> dict[str, Any]:
    if not isinstance(docs, Secret):
        raise UnsupportedError('To save this component, give it Secret.from_env_var("HYBRIDSEARCHER_URL").')
    return docs.to_dict()
