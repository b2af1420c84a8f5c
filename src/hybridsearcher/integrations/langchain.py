"""A LangChain retriever and vector store (extra `langchain`)."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self, Unpack

from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.extras import needs_extra
from hybridsearcher.filters import And, Filter, Not, Or, Test, Where, all_of, any_of, as_filter
from hybridsearcher.integrations.bridge import Bridge, Passage, narrowed
from hybridsearcher.integrations.jobs import Job, call, run, run_async
from hybridsearcher.limits import MAX_WINDOW
from hybridsearcher.models.agreement import SAMPLE, agreement
from hybridsearcher.query.arguments import Query, QueryOptions
from hybridsearcher.query.defaults import default_window, legs_by_name
from hybridsearcher.query.legs import Dense
from hybridsearcher.schema import DenseField, Schema, TextField
from hybridsearcher.searcher import HybridSearcher
from hybridsearcher.values import as_float

with needs_extra("langchain"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.embeddings import Embeddings
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnableConfig
    from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

_LEAST_AGREEMENT = 0.95
_Scored = list[tuple[Document, float]]


class HybridVectorStore(VectorStore):
    """Hybrid search behind LangChain's interface. The searcher embeds, with its `embedder` or the index's model.

    A method's `filter` names metadata keys.

    Args:
        docs: A sync or async searcher, a scoped view or a mirror.
        text_field: The field that holds `page_content`.
        metadata_field: The object that holds `metadata`.
        options: Arguments of every search, such as `fusion`. With `where` the store is a scoped view: it reads and
            deletes only within it, and cannot add documents.
    """

    def __init__(
        self, docs: Any, *, text_field: str = "text", metadata_field: str = "metadata", **options: Unpack[QueryOptions]
    ) -> None:
        self.docs = docs
        self._bridge = Bridge(docs, text_field, metadata_field, options)
        self._view = self._bridge.view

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
        """Add texts to an index, which is created if it is missing, and return a store of it.

        Args:
            texts: The texts to add.
            embedding: Makes their vectors.
            metadatas: The metadata of each text. Any key can be filtered.
            ids: The id of each text.
            url: The index.
            filterable: Types for some metadata keys, which their values must then have.
        """
        docs = HybridSearcher(url, embedder=embedding)
        try:
            if docs.exists():
                _check_embedding(docs, embedding)
            else:
                # Loaders give blank pages, which have no vector.
                required = "optional_vectors" in docs.preview(Schema({"text": TextField()})).lacks
                vector = DenseField(len(embedding.embed_query("dimension")), source="text", required=required)
                fields = {"text": TextField(), "embedding": vector, "metadata": filterable or dict}
                docs.create(Schema(fields), exist_ok=True)
            store = cls(docs)
            store.add_texts(texts, metadatas, ids=ids)
        except BaseException:
            docs.close()
            raise
        return store

    def as_retriever(self, **kwargs: Any) -> VectorStoreRetriever:
        """Return a retriever of this store. The filter of a call narrows the retriever's own.

        Args:
            **kwargs: LangChain's `search_type` and `search_kwargs`. Search arguments may also stand outside the latter.
        """
        loose = {name: kwargs.pop(name) for name in list(kwargs) if name not in VectorStoreRetriever.model_fields}
        kwargs["search_kwargs"] = _merged(kwargs.get("search_kwargs") or {}, loose)
        return _StoreRetriever(**dict(super().as_retriever(**kwargs)))

    def add_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        return self._bridge.run(self._add(documents, **kwargs))

    async def aadd_documents(self, documents: list[Document], **kwargs: Any) -> list[str]:
        return await self._bridge.run_async(self._add(documents, **kwargs))

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        return self._bridge.run(self._delete(ids, **kwargs))

    async def adelete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        return await self._bridge.run_async(self._delete(ids, **kwargs))

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return self._bridge.run(self._get(self._view, ids))

    async def aget_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return await self._bridge.run_async(self._get(self._view, ids))

    def similarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(self._bridge.run(self._search(query, None, k, **kwargs)))

    async def asimilarity_search(self, query: str, k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(await self._bridge.run_async(self._search(query, None, k, **kwargs)))

    def similarity_search_with_score(self, query: str, k: int = 4, **kwargs: Any) -> _Scored:
        return _scored(self._bridge.run(self._search(query, None, k, **kwargs)))

    async def asimilarity_search_with_score(self, query: str, k: int = 4, **kwargs: Any) -> _Scored:
        return _scored(await self._bridge.run_async(self._search(query, None, k, **kwargs)))

    def similarity_search_by_vector(self, embedding: list[float], k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(self._bridge.run(self._search(None, embedding, k, **kwargs)))

    async def asimilarity_search_by_vector(self, embedding: list[float], k: int = 4, **kwargs: Any) -> list[Document]:
        return _documents(await self._bridge.run_async(self._search(None, embedding, k, **kwargs)))

    def similarity_search_with_relevance_scores(self, query: str, k: int = 4, **kwargs: Any) -> _Scored:
        """Return documents in hybrid order, each with its vector similarity from 0 to 1.

        Args:
            query: The text to search for.
            k: The most documents to return.
            **kwargs: `score_threshold`, `filter`, and other arguments of `search`.
        """
        return self._bridge.run(self._relevant(query, k, **kwargs))

    async def asimilarity_search_with_relevance_scores(self, query: str, k: int = 4, **kwargs: Any) -> _Scored:
        return await self._bridge.run_async(self._relevant(query, k, **kwargs))

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        """Return documents that are relevant and unlike each other.

        Args:
            query: The text to search for.
            k: The most documents to return.
            fetch_k: The window of the legs.
            lambda_mult: From 0, the most varied, to 1. The search's `diversity` is 1 minus this.
            **kwargs: `filter`, and other arguments of `search`.
        """
        return self._bridge.run(self._diverse(query, None, k, fetch_k, lambda_mult, **kwargs))

    async def amax_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        return await self._bridge.run_async(self._diverse(query, None, k, fetch_k, lambda_mult, **kwargs))

    def max_marginal_relevance_search_by_vector(
        self, embedding: list[float], k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        return self._bridge.run(self._diverse(None, embedding, k, fetch_k, lambda_mult, **kwargs))

    async def amax_marginal_relevance_search_by_vector(
        self, embedding: list[float], k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        return await self._bridge.run_async(self._diverse(None, embedding, k, fetch_k, lambda_mult, **kwargs))

    def _add(
        self, documents: list[Document], ids: Sequence[str | None] | None = None, batch_size: int | None = None
    ) -> Job[list[str]]:
        """`batch_size` is what LangChain's indexing API passes; the searcher chooses its own."""
        if ids is not None and len(ids) != len(documents):
            raise InvalidInputError(f"There are {len(ids)} ids for {len(documents)} documents.")
        keys = [key or str(uuid.uuid4()) for key in ids or [document.id for document in documents]]
        pairs = zip(keys, documents, strict=True)
        yield from call(self._view.upsert, [self._bridge.record(key, d.page_content, d.metadata) for key, d in pairs])
        return keys

    def _delete(self, ids: list[str] | None, filter: Where | None = None) -> Job[bool]:
        where = filter if as_filter(filter) is None else _on_metadata(self._bridge, filter)
        yield from call(self._view.delete, ids, where=where)
        return True

    def _get(self, view: Any, ids: Sequence[Any]) -> Job[list[Document]]:
        found = yield from call(view.get, ids, fields=self._bridge.fields)
        return _documents([self._bridge.passage(record["id"], record) for record in found])

    def _search(
        self, text: str | None, vector: list[float] | None, k: int, filter: Where | None = None, **options: Any
    ) -> Job[list[Passage]]:
        if "score_threshold" in options:
            raise InvalidInputError(
                'score_threshold needs relevance scores: use search_type="similarity_score_threshold" or '
                "similarity_search_with_relevance_scores. min_similarity cuts the vector leg of any search."
            )
        return self._bridge.search(text, [_on_metadata(self._bridge, filter)], vector=vector, limit=k, **options)

    def _diverse(
        self,
        text: str | None,
        vector: list[float] | None,
        k: int,
        fetch_k: int,
        lambda_mult: float,
        **options: Any,
    ) -> Job[list[Document]]:
        if not 0 <= as_float("lambda_mult", lambda_mult) <= 1:
            raise InvalidInputError(f"lambda_mult is from 0 (most diverse) to 1 (most relevant), not {lambda_mult}.")
        found = self._search(text, vector, k, window=max(fetch_k, k), diversity=1 - lambda_mult, **options)
        return _documents((yield from found))

    def _relevant(
        self, text: str, k: int, score_threshold: float | None = None, filter: Where | None = None, **options: Any
    ) -> Job[_Scored]:
        """A hit that only its words found has no similarity to hold against the threshold, and is left out."""
        least = 0.0 if score_threshold is None else as_float("score_threshold", score_threshold)
        bridge, where = self._bridge, _on_metadata(self._bridge, filter)
        schema, query = (yield from bridge.schema()), Query(text, **{**bridge.options, **options})
        legs = legs_by_name(query, schema, self.docs.embedder)
        dense = [name for name, leg in legs.items() if isinstance(leg, Dense)]
        if not dense or any(field.metric == "l2" for field in schema.of_type(DenseField).values()):
            raise UnsupportedError("Relevance scores need a query that is embedded, and cosine or ip vectors.")
        window = query.window or default_window(k, MAX_WINDOW)
        options |= {"window": window, "fields": bridge.fields if query.rerank else (), "explain": True}
        hits = yield from bridge.hits(text, [where], limit=min(len(legs) * window, MAX_WINDOW), **options)
        scores = ((hit.id, (hit.leg_scores or {})[dense[0]]) for hit in hits)
        clipped = ((key, min(max(score, 0.0), 1.0)) for key, score in scores if score is not None)
        kept = dict(islice(((key, score) for key, score in clipped if score >= least), k))
        documents = yield from self._get(self._view if where is None else self._view.scoped(where), list(kept))
        by_id = {str(key): score for key, score in kept.items()}
        return [(document, by_id[str(document.id)]) for document in documents]


class _StoreRetriever(VectorStoreRetriever):
    """LangChain's own lets a call's arguments replace the retriever's, its filter among them."""

    def invoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        return super().invoke(input, config, **_merged(self.search_kwargs, kwargs))

    async def ainvoke(self, input: str, config: RunnableConfig | None = None, **kwargs: Any) -> list[Document]:
        return await super().ainvoke(input, config, **_merged(self.search_kwargs, kwargs))


class HybridRetriever(BaseRetriever):
    """A retriever whose `invoke(text, k=, filter=)` runs one hybrid search.

    Args:
        docs: A sync or async searcher, a scoped view or a mirror.
        k: How many documents to return.
        filter: A filter on metadata keys, which that of a call narrows.
        text_field: The field that holds `page_content`.
        metadata_field: The object that holds `metadata`, or None for all the other fields.
        options: Further arguments of every search, such as `fusion`.
    """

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
        return _documents(run(self.docs, self._search(query, **kwargs)))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **kwargs: Any
    ) -> list[Document]:
        return _documents(await run_async(self.docs, self._search(query, **kwargs)))

    def _search(
        self, query: str, k: int | None = None, filter: Where | None = None, verbose: bool = False, **changes: Any
    ) -> Job[list[Passage]]:
        """`verbose` is LangChain's own, which it passes on."""
        options: Any = self.options
        bridge = Bridge(self.docs, self.text_field, self.metadata_field, options)
        filters = [_on_metadata(bridge, where) for where in (self.filter, filter)]
        return bridge.search(query, filters, limit=self.k if k is None else k, **changes)


def _merged(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    filters = {name: narrowed(own.get(name), given.get(name)) for name in ("filter", "where")}
    return own | given | {name: where for name, where in filters.items() if where is not None}


def _check_embedding(docs: HybridSearcher, embedding: Embeddings) -> None:
    """LangChain's embeddings do not say which model they run, so a few stored texts are embedded again."""
    with docs.scan(fields=["text", "embedding"]) as scan:
        stored = ((each["embedding"], [each["text"]]) for each in scan if each.get("embedding") and each.get("text"))
        cosine = agreement(embedding, list(islice(stored, SAMPLE)))
    if cosine < _LEAST_AGREEMENT:
        raise InvalidInputError(
            f"The vectors at {docs.url} were not made by this embedding (their cosine with its own is {cosine:.2f}). "
            "Give the one that made them, or a new index."
        )


def _on_metadata(bridge: Bridge, where: Where | None) -> Filter | None:
    def moved(node: Any) -> Filter:
        if isinstance(node, Test):
            return replace(node, path=bridge.path(node.path))
        if isinstance(node, And | Or):
            return (all_of if isinstance(node, And) else any_of)(map(moved, node.parts))
        return Not(moved(node.part))

    return None if (parsed := as_filter(where)) is None else moved(parsed)


def _documents(passages: Sequence[Passage]) -> list[Document]:
    return [Document(passage.text or "", id=passage.id, metadata=passage.metadata) for passage in passages]


def _scored(passages: Sequence[Passage]) -> _Scored:
    return [(document, passage.score or 0.0) for document, passage in zip(_documents(passages), passages, strict=True)]
