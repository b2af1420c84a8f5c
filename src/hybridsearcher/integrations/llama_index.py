"""A LlamaIndex retriever and vector store (extra `llama-index`)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from hybridsearcher.documents import put_at
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.extras import needs_extra
from hybridsearcher.filters import F, Filter, all_of, any_of
from hybridsearcher.integrations.bridge import COMPARISONS, Bridge, Passage, unless_unwritten
from hybridsearcher.integrations.jobs import Job, call, scan
from hybridsearcher.query.arguments import QueryOptions
from hybridsearcher.query.legs import Dense, Leg, Text
from hybridsearcher.schema import DenseField, OpaqueField, Schema

with needs_extra("llama-index"):
    from llama_index.core.bridge.pydantic import PrivateAttr
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import BaseNode, MetadataMode, NodeWithScore, QueryBundle, TextNode
    from llama_index.core.vector_stores import FilterCondition, MetadataFilter, MetadataFilters
    from llama_index.core.vector_stores.types import (
        BasePydanticVectorStore,
        VectorStoreQuery,
        VectorStoreQueryMode,
        VectorStoreQueryResult,
    )
    from llama_index.core.vector_stores.utils import metadata_dict_to_node, node_to_metadata_dict

# The store's own fields: a node's type, relationships and templates, and the document that it was cut from.
_NODE, _SOURCE = "node", "ref_doc_id"
# Whether each query mode has a text leg, and a dense one.
_MODES = {
    "default": (False, True),
    "mmr": (False, True),
    "hybrid": (True, True),
    "text_search": (True, False),
    "sparse": (True, False),
}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


_TESTS: Mapping[str, Callable[[F, Any], Filter]] = {
    **COMPARISONS,
    "nin": lambda subject, values: ~subject.isin(values),
    "contains": F.contains,
    "any": lambda subject, items: any_of(map(subject.contains, _items(items))),
    "all": lambda subject, items: all_of(map(subject.contains, _items(items))),
}


class HybridRetriever(BaseRetriever):
    """One hybrid search for each query. The searcher embeds it, unless the `QueryBundle` has an embedding.

    Args:
        docs: A sync or async searcher, a scoped view or a mirror.
        similarity_top_k: How many nodes to return.
        filters: Tests of metadata keys.
        text_field: The field that holds a node's text.
        metadata_field: The object that holds its metadata, or None for all the other fields.
        options: Arguments of every search, such as `fusion` or `where`.
    """

    def __init__(
        self,
        docs: Any,
        *,
        similarity_top_k: int = 10,
        filters: MetadataFilters | None = None,
        text_field: str = "text",
        metadata_field: str | None = "metadata",
        **options: Unpack[QueryOptions],
    ) -> None:
        super().__init__()
        self.similarity_top_k = similarity_top_k
        self._bridge = Bridge(docs, text_field, metadata_field, options)
        self._filter = None if filters is None else _converted(filters, self._bridge.path)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._bridge.run(self._search(query_bundle))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await self._bridge.run_async(self._search(query_bundle))

    def _search(self, bundle: QueryBundle) -> Job[list[NodeWithScore]]:
        passages = yield from self._bridge.search(
            bundle.query_str, [self._filter], vector=bundle.embedding, limit=self.similarity_top_k
        )
        return [NodeWithScore(node=_plain_node(passage), score=passage.score) for passage in passages]


class HybridVectorStore(BasePydanticVectorStore):
    """Nodes in any engine. The first `add` creates the index if it is missing.

    An index that embeds its own text does so for nodes and queries alike, and LlamaIndex's vectors stay out of it.

    Args:
        docs: A sync or async searcher, a scoped view or a mirror.
        text_field: The field that holds a node's text.
        metadata_field: The object that holds its metadata.
        vector_field: The field that holds its embedding.
        options: Arguments of every search, such as `fusion`. With `where` the store is a scoped view: it reads and
            deletes only within it, and cannot add nodes.
    """

    stores_text: bool = True
    _bridge: Bridge = PrivateAttr()
    _view: Any = PrivateAttr()
    _vector_field: str = PrivateAttr()

    def __init__(
        self,
        docs: Any,
        *,
        text_field: str = "text",
        metadata_field: str = "metadata",
        vector_field: str = "embedding",
        **options: Unpack[QueryOptions],
    ) -> None:
        super().__init__(stores_text=True)
        self._bridge = Bridge(docs, text_field, metadata_field, options)
        self._view, self._vector_field = self._bridge.view, vector_field

    @classmethod
    def class_name(cls) -> str:
        return "HybridVectorStore"

    @property
    def client(self) -> Any:
        return self._bridge.docs

    def add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        return self._bridge.run(self._add(nodes))

    async def async_add(self, nodes: Sequence[BaseNode], **kwargs: Any) -> list[str]:
        return await self._bridge.run_async(self._add(nodes))

    def query(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        """Search for nodes.

        Args:
            query: LlamaIndex's query.
            **kwargs: Arguments of `search`, from a retriever's `vector_store_kwargs`. A `where` narrows the store's.
        """
        return self._bridge.run(self._query(query, **kwargs))

    async def aquery(self, query: VectorStoreQuery, **kwargs: Any) -> VectorStoreQueryResult:
        return await self._bridge.run_async(self._query(query, **kwargs))

    def get_nodes(self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None) -> list[BaseNode]:
        return self._bridge.run(unless_unwritten(self._get(node_ids, filters), []))

    async def aget_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None
    ) -> list[BaseNode]:
        return await self._bridge.run_async(unless_unwritten(self._get(node_ids, filters), []))

    def delete(self, ref_doc_id: str, **delete_kwargs: Any) -> None:
        self._bridge.run(self._delete(None, F(_SOURCE) == ref_doc_id))

    async def adelete(self, ref_doc_id: str, **delete_kwargs: Any) -> None:
        await self._bridge.run_async(self._delete(None, F(_SOURCE) == ref_doc_id))

    def delete_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **delete_kwargs: Any
    ) -> None:
        self._bridge.run(self._delete(node_ids, self._where(filters)))

    async def adelete_nodes(
        self, node_ids: list[str] | None = None, filters: MetadataFilters | None = None, **delete_kwargs: Any
    ) -> None:
        await self._bridge.run_async(self._delete(node_ids, self._where(filters)))

    def clear(self) -> None:
        self._bridge.run(self._bridge.clear())

    async def aclear(self) -> None:
        await self._bridge.run_async(self._bridge.clear())

    def _add(self, nodes: Sequence[BaseNode]) -> Job[list[str]]:
        if not nodes:
            return []
        needed: dict[str, Any] = {_NODE: OpaqueField(), _SOURCE: str}
        if size := next((len(node.embedding) for node in nodes if node.embedding), 0):
            needed[self._vector_field] = DenseField(size, required=False)
        embeds = self._bridge.embeds((yield from self._bridge.prepare(needed)), self._vector_field)
        records = []
        for node in nodes:
            record = self._bridge.record(node.node_id, node.get_content(MetadataMode.NONE), node.metadata)
            rest = node_to_metadata_dict(node.model_copy(update={"metadata": {}}), remove_text=True)
            if node.embedding and not embeds:
                put_at(record, self._vector_field, node.embedding)
            records.append(record | {_NODE: rest, _SOURCE: node.ref_doc_id})
        yield from call(self._view.upsert, records)
        return [node.node_id for node in nodes]

    def _query(self, query: VectorStoreQuery, **options: Any) -> Job[VectorStoreQueryResult]:
        schema = yield from self._bridge.schema()
        filters = [
            options.pop("where", None),
            self._where(query.filters),
            # An index that keeps its nodes here passes an empty list of ids, and means no limit by it.
            F("id").isin(query.node_ids) if query.node_ids else None,
            None if query.doc_ids is None else F(_SOURCE).isin(query.doc_ids),
        ]
        threshold = options.pop("mmr_threshold", query.mmr_threshold)
        if query.mode == "mmr":
            options["diversity"] = 0.5 if threshold is None else 1 - threshold
        limit = (query.mode == "hybrid" and query.hybrid_top_k) or query.similarity_top_k
        options = {"legs": self._legs(query, schema), "limit": limit, "fields": self._fields(schema), **options}
        passages = yield from self._bridge.search(None, filters, **options)
        return VectorStoreQueryResult(
            [_node(passage) for passage in passages],
            [passage.score or 0.0 for passage in passages],
            [passage.id for passage in passages],
        )

    def _legs(self, query: VectorStoreQuery, schema: Schema) -> list[Leg]:
        mode = VectorStoreQueryMode(query.mode).value
        if mode not in _MODES:
            raise UnsupportedError(f"The query mode {mode!r} is not offered. Use {', '.join(_MODES)}.")
        by_text, by_vector = _MODES[mode]
        path = query.embedding_field or self._vector_field
        subject = query.query_str if self._bridge.embeds(schema, path) else query.query_embedding
        if (by_text and query.query_str is None) or (by_vector and subject is None):
            lacking = "query_embedding" if query.query_str is not None else "query_str"
            raise InvalidInputError(f"On this index, a query in the mode {mode!r} needs a {lacking}.")
        weights = (1 - query.alpha, query.alpha) if by_text and by_vector and query.alpha is not None else (1, 1)
        legs: list[Leg] = []
        if by_text and weights[0]:
            legs.append(Text(query.query_str or "", weight=weights[0], window=query.sparse_top_k))
        if by_vector and weights[1] and subject is not None:
            legs.append(Dense(subject, path, weight=weights[1]))
        return legs

    def _get(self, node_ids: list[str] | None, filters: MetadataFilters | None) -> Job[list[BaseNode]]:
        fields, where = self._fields((yield from self._bridge.schema())), self._where(filters)
        view = self._view if where is None else self._view.scoped(where)
        found = yield from scan(view, fields=fields) if node_ids is None else call(view.get, node_ids, fields=fields)
        return [_node(self._bridge.passage(record["id"], record)) for record in found]

    def _delete(self, node_ids: list[str] | None, where: Filter | None) -> Job[None]:
        if node_ids is None and (where is None or next(where.tests(), None) is None):
            raise InvalidInputError("Give node ids, or filters that test something. To delete every node, use clear().")
        return unless_unwritten(call(self._view.delete, node_ids, where=where), None)

    def _where(self, filters: MetadataFilters | None) -> Filter | None:
        return None if filters is None else _converted(filters, self._path)

    def _path(self, key: str) -> str:
        return key if key == _SOURCE else self._bridge.path(key)

    def _fields(self, schema: Schema) -> list[str]:
        return [*(self._bridge.fields or ()), *([_NODE] if _NODE in schema.leaves else [])]


def _converted(node: MetadataFilter | MetadataFilters, path: Callable[[str], str]) -> Filter:
    if isinstance(node, MetadataFilters):
        parts = (_converted(part, path) for part in node.filters)
        if node.condition in (FilterCondition.AND, None):
            return all_of(parts)
        # LlamaIndex's NOT means that none of the parts holds.
        return any_of(parts) if node.condition == FilterCondition.OR else ~any_of(parts)
    if (test := _TESTS.get(node.operator.value)) is None:
        raise UnsupportedError(
            f"The filter operator {node.operator.value!r} has no equal on every engine. Use {', '.join(_TESTS)}, "
            "or where= with a hybridsearcher filter."
        )
    return test(F(path(node.key)), node.value)


def _plain_node(passage: Passage) -> TextNode:
    return TextNode(id_=passage.id, text=passage.text or "", metadata=passage.metadata)


def _node(passage: Passage) -> BaseNode:
    if not passage.others.get(_NODE):  # Something other than this store wrote it.
        return _plain_node(passage)
    node = metadata_dict_to_node(passage.others[_NODE], passage.text or "")
    node.metadata = passage.metadata
    return node
