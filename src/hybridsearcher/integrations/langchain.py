"""A LangChain retriever and vector store (extra `langchain`)."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self, Unpack

from hybridsearcher.documents import put_at
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.extras import needs_extra
from hybridsearcher.filters import And, Filter, Not, Or, Test, Where, all_of, any_of, as_filter, together
from hybridsearcher.integrations.bridge import Bridge, Passage, Pending
from hybridsearcher.models.agreement import SAMPLE, agreement
from hybridsearcher.query import QueryOptions
from hybridsearcher.schema import DenseField, Schema, TextField
from hybridsearcher.searcher import HybridSearcher

with needs_extra("langchain"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnableConfig
    from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

_LEAST_AGREEMENT = 0.95


class HybridVectorStore(VectorStore):
    """Hybrid search behind LangChain's interface. The searcher embeds, with its `embedder` or the index's model.

    `filter` names metadata keys. `options`, such as `fusion` or `where`, apply to every search. With
    `where` the store is a scoped view: it reads and deletes only within it, and cannot add documents.
    """

    def __init__(
        self, docs: Any, *, text_field: str = "text", metadata_field: str = "metadata", **options: Unpack[QueryOptions]
    ) -> None:
        self.docs = docs
        self._metadata_field = metadata_field
        self._bridge = Bridge(docs, text_field, metadata_field, options)
        self._view = docs if (where := options.get("where")) is None else docs.scoped(where)

    @classmethod
    def from_texts(  # type: ignore[override]  # Typed options in place of LangChain's **kwargs.
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        url: str = "memory://",
        filterable: dict[str, Any] | None = None,
    ) -> Self:
        """Make the index if it is missing. `filterable` gives the type of each metadata key that filters may name."""
        docs = HybridSearcher(url, embedder=embedding)
        vector = DenseField(len(embedding.embed_query("dimension")), source="text")
        docs.create(Schema({"text": TextField(), "embedding": vector, "metadata": filterable or dict}), exist_ok=True)
        _check_embedding(docs, embedding)
        store = cls(docs)
        store.add_texts(texts, metadatas, ids=ids)
        return store

    def as_retriever(self, **kwargs: Any) -> VectorStoreRetriever:
        """A call's filter narrows the retriever's. Search arguments may also stand outside `search_kwargs`."""
        loose = {name: kwargs.pop(name) for name in list(kwargs) if name not in VectorStoreRetriever.model_fields}
        kwargs["search_kwargs"] = _narrowed(kwargs.get("search_kwargs") or {}, loose)
        return _StoreRetriever(**dict(super().as_retriever(**kwargs)))

    def add_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        return self._add(documents, **kwargs).now()

    async def aadd_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        return await self._add(documents, **kwargs).awaited()

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        return self._delete(ids, **kwargs).now()

    async def adelete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        return await self._delete(ids, **kwargs).awaited()

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return self._get(ids).now()

    async def aget_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return await self._get(ids).awaited()

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(_search(self._bridge, query, None, k, **kwargs).now())

    async def asimilarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(await _search(self._bridge, query, None, k, **kwargs).awaited())

    def similarity_search_with_score(self, query: str, k: int = 4, **kwargs: Any) -> list[tuple[Document, float]]:
        return _scored(_search(self._bridge, query, None, k, **kwargs).now())

    async def asimilarity_search_with_score(
        self, query: str, k: int = 4, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        return _scored(await _search(self._bridge, query, None, k, **kwargs).awaited())

    def similarity_search_by_vector(self, embedding: list[float], k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(_search(self._bridge, None, embedding, k, **kwargs).now())

    async def asimilarity_search_by_vector(self, embedding: list[float], k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(await _search(self._bridge, None, embedding, k, **kwargs).awaited())

    def _add(
        self, documents: list[Document], ids: Sequence[str | None] | None = None, batch_size: int | None = None
    ) -> Pending[list[str]]:
        """`batch_size` is what LangChain's indexing API passes; the searcher chooses its own."""
        if ids is not None and len(ids) != len(documents):
            raise InvalidInputError(f"There are {len(ids)} ids for {len(documents)} documents.")
        keys = [key or str(uuid.uuid4()) for key in ids or [document.id for document in documents]]
        records: list[dict[str, Any]] = [{"id": key} for key in keys]
        for record, document in zip(records, documents, strict=True):
            put_at(record, self._bridge.text_field, document.page_content)
            put_at(record, self._metadata_field, document.metadata)
        return Pending(self._view.upsert, [records], lambda _: keys)

    def _delete(self, ids: list[str] | None, filter: Where | None = None) -> Pending[bool]:
        where = filter if as_filter(filter) is None else _on_metadata(self._bridge, filter)
        return Pending(self._view.delete, [ids], lambda _: True, {"where": where})

    def _get(self, ids: Sequence[str]) -> Pending[list[Document]]:
        def read(found: list[dict[str, Any]]) -> list[Document]:
            return _documents([self._bridge.passage(record["id"], record) for record in found])

        return Pending(self._view.get, [ids], read, {"fields": self._bridge.fields})


class _StoreRetriever(VectorStoreRetriever):
    """LangChain's own lets a call's arguments replace the retriever's, its filter among them."""

    def invoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        return super().invoke(input, config, **_narrowed(self.search_kwargs, kwargs))

    async def ainvoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        return await super().ainvoke(input, config, **_narrowed(self.search_kwargs, kwargs))


def _narrowed(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    filters = [where for each in (own, given) if (where := as_filter(each.get("filter"))) is not None]
    return own | given | ({"filter": together(filters)} if filters else {})


class HybridRetriever(BaseRetriever):
    """`invoke(text, k=, filter=)` runs one hybrid search. `options` are further arguments of `search`."""

    docs: Any
    k: int = 4
    filter: Any = None
    text_field: str = "text"
    metadata_field: str | None = "metadata"
    options: dict[str, Any] = {}  # noqa: RUF012  # Pydantic copies defaults.
    model_config = {"extra": "forbid"}  # noqa: RUF012  # Otherwise a misspelt filter would be ignored.

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        return _documents(self._search(query, **kwargs).now())

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        return _documents(await self._search(query, **kwargs).awaited())

    def _search(
        self, query: str, k: int | None = None, filter: Where | None = None, verbose: bool = False
    ) -> Pending[list[Passage]]:
        """`verbose` is LangChain's own, which it passes on."""
        options: Any = self.options
        bridge = Bridge(self.docs, self.text_field, self.metadata_field, options)
        filters = [_on_metadata(bridge, where) for where in (self.filter, filter)]
        return bridge.search(query, None, self.k if k is None else k, filters)


def _check_embedding(docs: HybridSearcher, embedding: Embeddings) -> None:
    """LangChain's embeddings do not say which model they run, so a few stored texts are embedded again."""
    with docs.scan(fields=["text", "embedding"]) as scan:
        stored = ((each["embedding"], [each["text"]]) for each in scan if each.get("embedding") and each.get("text"))
        cosine = agreement(embedding, list(islice(stored, SAMPLE)))
    if cosine < _LEAST_AGREEMENT:
        docs.close()
        raise InvalidInputError(
            f"The vectors at {docs.url} were not made by this embedding (their cosine with its own is {cosine:.2f}). "
            "Give the one that made them, or a new index."
        )


def _search(
    bridge: Bridge, text: str | None, vector: list[float] | None, k: int, filter: Where | None = None
) -> Pending[list[Passage]]:
    return bridge.search(text, vector, k, [_on_metadata(bridge, filter)])


def _on_metadata(bridge: Bridge, where: Where | None) -> Filter | None:
    def moved(node: Any) -> Filter:
        if isinstance(node, Test):
            return replace(node, path=bridge.path(node.path))
        if isinstance(node, And | Or):
            return (all_of if isinstance(node, And) else any_of)(map(moved, node.parts))
        return Not(moved(node.part))

    return None if (parsed := as_filter(where)) is None else moved(parsed)


def _documents(passages: Sequence[Passage]) -> list[Document]:
    return [Document(passage.text, id=passage.id, metadata=passage.metadata) for passage in passages]


def _scored(passages: Sequence[Passage]) -> list[tuple[Document, float]]:
    return [(document, passage.score or 0.0) for document, passage in zip(_documents(passages), passages, strict=True)]
