"""The loops that a team would write on the vendors' clients to copy an index and to check the copy."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import orjson

from hybridsearcher import HybridSearcher
from hybridsearcher.batching import batched
from tests.servers.server import Server

SERVERS = ("HYBRIDSEARCHER_TEST_ELASTICSEARCH", "HYBRIDSEARCHER_TEST_OPENSEARCH2")
BATCH = 1_000


def new_index(stack: ExitStack, server: Server) -> tuple[str, HybridSearcher]:
    name = f"bench_{uuid.uuid4().hex[:12]}"
    docs = stack.enter_context(HybridSearcher(server.url(name), timeout=300))
    stack.callback(docs.drop, missing_ok=True)
    return name, docs


class SdkIndex(ExitStack):
    """One index through its vendor's client."""

    def __init__(self, server: Server, name: str, *, with_orjson: bool = False) -> None:
        super().__init__()
        self.name, self._scheme = name, server.scheme
        if server.scheme == "opensearch":
            import opensearchpy.helpers

            class Orjson(opensearchpy.JSONSerializer):  # Only Elasticsearch's client ships one.
                def loads(self, s: str) -> Any:
                    return orjson.loads(s)

                def dumps(self, data: Any) -> Any:
                    return data if isinstance(data, str | bytes) else orjson.dumps(data).decode()

            options = {"serializer": Orjson()} if with_orjson else {}
            self.helpers, client = opensearchpy.helpers, opensearchpy.OpenSearch(server.http, timeout=300, **options)
        else:
            import elasticsearch.helpers
            from elasticsearch.serializer import OrjsonSerializer

            options = {"serializer": OrjsonSerializer()} if with_orjson else {}
            self.helpers = elasticsearch.helpers
            client = elasticsearch.Elasticsearch(server.http, request_timeout=300, **options)
        self.client = self.enter_context(client)

    def create(self, dim: int) -> None:
        """For `synthetic_documents`, with a plain HNSW graph on either engine."""
        settings: dict[str, Any] = {"number_of_replicas": 0}
        vector = {"type": "dense_vector", "dims": dim, "index_options": {"type": "hnsw"}}
        if self._scheme == "opensearch":
            settings["knn"] = True
            method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
            vector = {"type": "knn_vector", "dimension": dim, "method": method}
        types = {"text": {"type": "text"}, "year": {"type": "long"}, "tenant": {"type": "keyword"}, "embedding": vector}
        self.client.indices.create(index=self.name, body={"settings": settings, "mappings": {"properties": types}})

    def load(self, documents: Iterable[dict[str, Any]]) -> None:
        """With floats no longer than float32 needs. Longer ones would slow a peer that parses them."""
        sources = (orjson.loads(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)) for document in documents)
        self.bulk({"_id": source.pop("id"), "_source": source} for source in sources)

    def delete(self, ids: Iterable[str]) -> None:
        self.helpers.bulk(self.client, ({"_op_type": "delete", "_index": self.name, "_id": key} for key in ids))
        self.client.indices.refresh(index=self.name)

    def scan(self) -> Iterator[dict[str, Any]]:
        return self.helpers.scan(self.client, index=self.name, size=BATCH)

    def bulk(self, hits: Iterator[dict[str, Any]]) -> int:
        actions = ({"_index": self.name, "_id": hit["_id"], "_source": hit["_source"]} for hit in hits)
        written, _ = self.helpers.bulk(self.client, actions, chunk_size=BATCH)
        self.client.indices.refresh(index=self.name)
        return int(written)

    def holds_exactly(self, hits: Iterator[dict[str, Any]]) -> bool:
        equal, seen = True, 0
        for batch in batched(hits, BATCH):
            found = self.client.mget(index=self.name, body={"ids": [hit["_id"] for hit in batch]})["docs"]
            equal &= all(hit["_source"] == doc["_source"] for hit, doc in zip(batch, found, strict=True))
            seen += len(batch)
        return equal and self.client.count(index=self.name)["count"] == seen


def upsert_to_milvus(client: Any, collection: str, hits: Iterator[dict[str, Any]], fields: list[str]) -> int:
    written = 0
    for batch in batched(hits, BATCH):
        rows = [{"id": hit["_id"], **{name: hit["_source"][name] for name in fields}} for hit in batch]
        written += client.upsert(collection, rows, timeout=300)["upsert_count"]
    client.flush(collection, timeout=300)
    return written
