"""What people would use instead: the vendors' SDKs by hand, Haystack and LlamaIndex.

A search is the BM25 top 100 and the cosine top 100, fused by RRF, as ten hits with their fields. Every peer leaves the
vectors out of its replies where it has a setting for that, and searches its graph no wider than the engine's default.
"""

from __future__ import annotations

import logging
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any
from unittest import mock

from benchmarks._server_data import Index, Question

os.environ.setdefault("HAYSTACK_TELEMETRY_ENABLED", "False")

Json = dict[str, Any]
Searcher = Callable[[Question], list[str]]
WINDOW, LIMIT = 100, 10
NO_VECTORS = {"excludes": ["embedding", "terms"]}
RRF_PIPELINE = {"phase_results_processors": [{"score-ranker-processor": {"combination": {"technique": "rrf"}}}]}


def dict_loop(legs: Iterable[Iterable[str]]) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for leg in legs:
        for rank, key in enumerate(leg, 61):
            scores[key] += 1 / rank
    return sorted(scores, key=scores.__getitem__, reverse=True)


class Sdk(ExitStack):
    """Hand-written code on the vendor's client, with the orjson serialiser where the vendor ships one."""

    def __init__(self, index: Index, *, with_orjson: bool = True) -> None:
        super().__init__()
        self.index, self.name, server = index, index.name, index.server
        self.is_opensearch = server.scheme == "opensearch"
        self.settings: Json = {"headers": server.login_headers, **({"ca_certs": server.ca} if server.ca else {})}
        if self.is_opensearch:
            import opensearchpy.helpers

            self.helpers, self._async_class = opensearchpy.helpers, opensearchpy.AsyncOpenSearch
            self._options = {**self.settings, "timeout": 300, "maxsize": 32, "pool_maxsize": 32}
            self.client = opensearchpy.OpenSearch(server.http, **self._options)
        else:
            import elasticsearch.helpers
            from elasticsearch.serializer import OrjsonSerializer

            self.helpers, self._async_class = elasticsearch.helpers, elasticsearch.AsyncElasticsearch
            speed = {"connections_per_node": 32, **({"serializer": OrjsonSerializer()} if with_orjson else {})}
            self._options = {**self.settings, "request_timeout": 300, **speed}
            self.client = elasticsearch.Elasticsearch(server.http, **self._options)
        self.callback(self.client.close)

    def async_client(self) -> Any:
        return self._async_class(self.index.server.http, **self._options)

    def legs(self, question: Question, where: Json | None = None, window: int = WINDOW) -> list[Json]:
        text: Json = {"match": {"content": question.text}}
        knn: Json = {"k": window, **({"filter": where} if where else {})}
        if self.is_opensearch:
            dense = {"query": {"knn": {"embedding": {"vector": question.floats, **knn}}}}
        else:
            dense = {"knn": {"field": "embedding", "query_vector": question.floats, **knn}}
        legs = [{"query": {"bool": {"must": text, "filter": where}} if where else text}, dense]
        if "terms" in self.index.corpus.schema.leaves:
            legs.append({"query": self._sparse(question.sparse)})
        return legs

    def _sparse(self, weights: dict[int, float]) -> Json:
        if not self.is_opensearch:
            return {"sparse_vector": {"field": "terms", "query_vector": {str(k): w for k, w in weights.items()}}}
        features = [{"field": f"terms.{term}", "boost": weight, "linear": {}} for term, weight in weights.items()]
        return {"bool": {"should": [{"rank_feature": feature} for feature in features]}}

    def lines(self, legs: Sequence[Json], window: int = WINDOW, source: Json | bool = NO_VECTORS) -> list[Json]:
        shared = {"size": window, "_source": source, "track_total_hits": False}
        return [line for leg in legs for line in ({}, leg | shared)]

    def msearch(
        self,
        question: Question,
        *,
        where: Json | None = None,
        window: int = WINDOW,
        page: slice = slice(LIMIT),
        promoted: Sequence[str] = (),
    ) -> list[str]:
        legs = self.legs(question, where, window)
        if promoted:
            legs.append({"query": {"ids": {"values": promoted}}})
        return fused_page(self.client.msearch(index=self.name, body=self.lines(legs, window)), page, promoted)

    def ids_then_mget(self, question: Question) -> list[str]:
        """Our own plan, written by hand."""
        keys = {"stored_fields": "_none_", "docvalue_fields": ["_hs_id"]}
        lines = self.lines([leg | keys for leg in self.legs(question)], source=False)
        replies = self.client.msearch(index=self.name, body=lines, filter_path="responses.hits.hits.fields")
        legs = ([hit["fields"]["_hs_id"][0] for hit in reply["hits"]["hits"]] for reply in replies["responses"])
        page = self.client.mget(index=self.name, body={"ids": dict_loop(legs)[:LIMIT]}, _source_excludes="embedding")
        return [document["_id"] for document in page["docs"]]

    def store_pipeline(self) -> None:
        self.client.search_pipeline.put(id=self.name, body=RRF_PIPELINE)
        self.callback(self.client.search_pipeline.delete, id=self.name)

    def native(self, question: Question) -> list[str]:
        """The `hybrid` query through a stored pipeline, as OpenSearch documents it."""
        hybrid = {"pagination_depth": WINDOW, "queries": [leg["query"] for leg in self.legs(question)]}
        body = {"query": {"hybrid": hybrid}, "size": LIMIT, "_source": NO_VECTORS}
        reply = self.client.search(index=self.name, body=body, params={"search_pipeline": self.name})
        return [hit["_id"] for hit in reply["hits"]["hits"]]

    def get(self, ids: Sequence[str]) -> list[str]:
        documents = self.client.mget(index=self.name, body={"ids": ids})["docs"]
        return [document["_id"] for document in documents if document["found"]]

    def scan(self) -> int:
        return sum(1 for _ in self.helpers.scan(self.client, index=self.name))

    def load(self, documents: Iterable[Json]) -> int:
        written, _ = self.helpers.bulk(self.client, self._actions(documents))
        self.client.indices.refresh(index=self.name)
        return written

    def _actions(self, documents: Iterable[Json]) -> Iterator[Json]:
        for document in documents:
            source = dict(document)
            yield {"_index": self.name, "_id": source.pop("id"), "_source": source}


def fused_page(reply: Any, page: slice = slice(LIMIT), promoted: Sequence[str] = ()) -> list[str]:
    legs = [[hit["_id"] for hit in leg["hits"]["hits"]] for leg in reply["responses"]]
    if promoted:
        legs[-1] = [key for key in promoted if key in legs[-1]]
    return dict_loop(legs)[page]


def haystack(sdk: Sdk) -> Searcher:
    """Its retrievers and joiner, called directly: a Pipeline around them only adds time."""
    from haystack import Document
    from haystack.components.joiners import DocumentJoiner

    # In an index of its own Haystack finds the id among the fields. Spare it hashing each hit to make one up.
    sdk.enter_context(mock.patch.object(Document, "_create_id", lambda document: document.meta["_hs_id"]))
    place = {"hosts": sdk.index.server.http, "index": sdk.name, **sdk.settings}
    if sdk.is_opensearch:
        from haystack_integrations.components.retrievers import opensearch
        from haystack_integrations.document_stores.opensearch import OpenSearchDocumentStore

        store: Any = OpenSearchDocumentStore(create_index=False, **place)
        match = {"query": {"match": {"content": "$query"}}, "track_total_hits": False}
        text = opensearch.OpenSearchBM25Retriever(document_store=store, top_k=WINDOW, custom_query=match)
        dense = opensearch.OpenSearchEmbeddingRetriever(document_store=store, top_k=WINDOW)
    else:
        from haystack_integrations.components.retrievers import elasticsearch
        from haystack_integrations.document_stores.elasticsearch import ElasticsearchDocumentStore

        # Haystack greets the server with `GET /`, which the packaged Elasticsearch does not serve.
        sdk.enter_context(mock.patch.object(type(sdk.client), "info"))
        store = ElasticsearchDocumentStore(**place)
        text = elasticsearch.ElasticsearchBM25Retriever(document_store=store, top_k=WINDOW, fuzziness="0")
        dense = elasticsearch.ElasticsearchEmbeddingRetriever(document_store=store, top_k=WINDOW, num_candidates=150)
    joiner = DocumentJoiner(join_mode="reciprocal_rank_fusion", top_k=LIMIT)

    def search(question: Question) -> list[str]:
        legs = [text.run(question.text)["documents"], dense.run(question.floats)["documents"]]
        return [document.id for document in joiner.run(legs)["documents"]]

    return search


def llama_index(sdk: Sdk, *, native: bool) -> Searcher:
    """Its hybrid mode needs fusion on the server. Without that it runs each leg, and a dict loop fuses them."""
    from llama_index.core.vector_stores.types import VectorStoreQuery, VectorStoreQueryMode

    # It would warn of each hit that it did not write itself, and the server of its spelling of `excludes`.
    logging.getLogger("llama_index").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", message="Deprecated field")
    if sdk.is_opensearch:
        from llama_index.vector_stores.opensearch import OpensearchVectorClient, OpensearchVectorStore

        dim = sdk.index.corpus.schema.leaves["embedding"].dim
        options = {"os_client": sdk.client, "search_pipeline": sdk.name, "excluded_source_fields": ["embedding"]}
        client = OpensearchVectorClient(
            sdk.index.server.http, sdk.name, dim, os_async_client=sdk.async_client(), **options
        )
        text = dense = OpensearchVectorStore(client)
    else:
        from llama_index.vector_stores import elasticsearch

        text, dense = (
            elasticsearch.ElasticsearchStore(sdk.name, sdk.async_client(), retrieval_strategy=strategy)
            for strategy in (elasticsearch.AsyncBM25Strategy(), elasticsearch.AsyncDenseVectorStrategy())
        )
        sdk.callback(text.close)
        sdk.callback(dense.close)

    def narrow(body: Json, _: Any) -> Json:
        return body | ({"knn": body["knn"] | {"num_candidates": 150}} if "knn" in body else {})

    def ask(store: Any, question: Question, mode: VectorStoreQueryMode) -> list[str]:
        query = VectorStoreQuery(question.floats, WINDOW, query_str=question.text, mode=mode)
        return store.query(query, custom_query=narrow).ids

    if native:
        return lambda question: ask(dense, question, VectorStoreQueryMode.HYBRID)[:LIMIT]
    legs = [(text, VectorStoreQueryMode.TEXT_SEARCH), (dense, VectorStoreQueryMode.DEFAULT)]
    return lambda question: dict_loop(ask(store, question, mode) for store, mode in legs)[:LIMIT]
