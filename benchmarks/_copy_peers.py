"""The loops that a team would write on the vendors' clients to copy an index and to check the copy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from hybridsearcher.batching import batched
from tests.servers.server import Server

BATCH = 1_000


class SdkIndex(ExitStack):
    """One index through its vendor's client. Only Elasticsearch's ships a serialiser that uses orjson."""

    def __init__(self, server: Server, name: str, *, with_orjson: bool = False) -> None:
        super().__init__()
        self.name = name
        if server.scheme == "opensearch":
            import opensearchpy.helpers

            self.helpers, client = opensearchpy.helpers, opensearchpy.OpenSearch(server.http, timeout=300)
        else:
            import elasticsearch.helpers
            from elasticsearch.serializer import OrjsonSerializer

            options = {"serializer": OrjsonSerializer()} if with_orjson else {}
            self.helpers = elasticsearch.helpers
            client = elasticsearch.Elasticsearch(server.http, request_timeout=300, **options)
        self.client = self.enter_context(client)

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
