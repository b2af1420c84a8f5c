"""A LlamaIndex retriever (extra `llama-index`)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from hybridsearcher.errors import UnsupportedError
from hybridsearcher.extras import needs_extra
from hybridsearcher.filters import F, Filter, all_of, any_of
from hybridsearcher.integrations.bridge import COMPARISONS, Bridge, Passage, Pending
from hybridsearcher.query import QueryOptions

with needs_extra("llama-index"):
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, QueryBundle, TextNode
    from llama_index.core.vector_stores import FilterCondition, MetadataFilter, MetadataFilters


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

    `options`, such as `fusion` or `where`, apply to every search.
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
        self._filter = None if filters is None else self._convert(filters)

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return _nodes(self._search(query_bundle).now())

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return _nodes(await self._search(query_bundle).awaited())

    def _search(self, bundle: QueryBundle) -> Pending[list[Passage]]:
        return self._bridge.search(bundle.query_str, bundle.embedding, self.similarity_top_k, [self._filter])

    def _convert(self, node: MetadataFilter | MetadataFilters) -> Filter:
        if isinstance(node, MetadataFilters):
            parts = map(self._convert, node.filters)
            if node.condition in (FilterCondition.AND, None):
                return all_of(parts)
            # LlamaIndex's NOT means that none of the parts holds.
            return any_of(parts) if node.condition == FilterCondition.OR else ~any_of(parts)
        if (test := _TESTS.get(node.operator.value)) is None:
            raise UnsupportedError(
                f"The filter operator {node.operator.value!r} has no equal on every engine. Use {', '.join(_TESTS)}, "
                "or where= with a hybridsearcher filter."
            )
        return test(F(self._bridge.path(node.key)), node.value)


def _nodes(passages: Sequence[Passage]) -> list[NodeWithScore]:
    return [
        NodeWithScore(node=TextNode(id_=key, text=text, metadata=metadata), score=score)
        for key, text, metadata, score in passages
    ]
