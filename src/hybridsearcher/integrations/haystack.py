"""A Haystack retriever component, and the document store (extra `haystack`)."""

# No `from __future__ import annotations`: Haystack builds a component's sockets from its evaluated type hints.
from typing import Any, Self

from hybridsearcher.extras import needs_extra
from hybridsearcher.integrations.bridge import Bridge
from hybridsearcher.integrations.jobs import Job
from hybridsearcher.query.arguments import Query, QueryOptions

with needs_extra("haystack"):
    from haystack import Document, component, default_from_dict, default_to_dict
    from haystack.dataclasses import SparseEmbedding
    from haystack.utils import Secret

    from hybridsearcher.integrations.haystack_filters import as_where
    from hybridsearcher.integrations.haystack_store import HybridDocumentStore, opened, saved

__all__ = ["HybridDocumentStore", "HybridRetriever"]


@component
class HybridRetriever:
    """One hybrid search a run.

    Args:
        docs: A `HybridDocumentStore`, a searcher, or a `Secret` that gives a URL. To be saved with a pipeline, it or
            its store needs the `Secret`.
        top_k: How many documents to return.
        filters: Haystack filters, which those of a run narrow.
        text_field: The field that holds `content`. A store has its own.
        metadata_field: The object that holds `meta`, or None for all the other fields. A store has its own.
        options: Further arguments of every search, such as `fusion`.
    """

    def __init__(
        self,
        docs: Any,
        *,
        top_k: int = 10,
        filters: dict[str, Any] | None = None,
        text_field: str = "text",
        metadata_field: str | None = "metadata",
        options: QueryOptions | None = None,
    ) -> None:
        if isinstance(docs, HybridDocumentStore):
            self.docs, text_field, metadata_field = docs.docs, docs.text_field, docs.metadata_field
        else:
            self.docs = opened(docs)
        self._given, self.top_k, self.filters = docs, top_k, filters
        self._bridge = Bridge(self.docs, text_field, metadata_field, options or {})

    @component.output_types(documents=list[Document])
    def run(
        self,
        query: str,
        query_embedding: list[float] | None = None,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        query_sparse_embedding: SparseEmbedding | None = None,
    ) -> dict[str, list[Document]]:
        """Search, and return the documents under the key "documents".

        Args:
            query: The text to search for.
            query_embedding: Its vector, from an embedder earlier in the pipeline.
            filters: Haystack filters, which narrow the retriever's own.
            top_k: How many documents to return, in place of the retriever's.
            query_sparse_embedding: The query's sparse vector.
        """
        return self._bridge.run(self._search(query, query_embedding, query_sparse_embedding, filters, top_k))

    @component.output_types(documents=list[Document])
    async def run_async(
        self,
        query: str,
        query_embedding: list[float] | None = None,
        filters: dict[str, Any] | None = None,
        top_k: int | None = None,
        query_sparse_embedding: SparseEmbedding | None = None,
    ) -> dict[str, list[Document]]:
        """See `run`."""
        search = self._search(query, query_embedding, query_sparse_embedding, filters, top_k)
        return await self._bridge.run_async(search)

    def to_dict(self) -> dict[str, Any]:
        """The component's settings, for saving a pipeline."""
        is_store = isinstance(self._given, HybridDocumentStore)
        return default_to_dict(
            self,
            docs=self._given.to_dict()["init_parameters"]["docs"] if is_store else saved(self._given),
            top_k=self.top_k,
            filters=self.filters,
            text_field=self._bridge.text_field,
            metadata_field=self._bridge.metadata_field,
            options=Query("", **self._bridge.options).to_dict(),
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Make the component from its saved settings.

        Args:
            data: What `to_dict` gave.
        """
        given = data["init_parameters"]
        query = Query.from_dict(given["options"])
        options = {name: getattr(query, name) for name in given["options"] if name != "text"}
        parameters = {**given, "docs": Secret.from_dict(dict(given["docs"])), "options": options}
        return default_from_dict(cls, {**data, "init_parameters": parameters})

    def _search(
        self,
        text: str,
        vector: list[float] | None,
        sparse: SparseEmbedding | None,
        filters: dict[str, Any] | None,
        top_k: int | None,
    ) -> Job[dict[str, list[Document]]]:
        changes: QueryOptions = {"vector": vector, "limit": self.top_k if top_k is None else top_k}
        if sparse is not None:
            changes["sparse"] = dict(zip(sparse.indices, sparse.values, strict=True))
        wheres = [as_where(self._bridge, given) for given in (self.filters, filters)]
        passages = yield from self._bridge.search(text, wheres, **changes)
        return {"documents": [Document(id=p.id, content=p.text, meta=p.metadata, score=p.score) for p in passages]}
