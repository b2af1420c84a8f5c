"""An index as a platform team would have made it with the vendor's SDK, and the requests of its application."""

import contextlib
from random import Random

from elasticsearch import Elasticsearch
from opensearchpy import OpenSearch

TENANTS = ("acme", "bolt", "cask", "dune", "echo")
WORDS = ["sofa", "couch", "lamp", "table", "chair", "shelf", "rug", "desk", "oak", "pine", "steel", "linen"]
VECTOR = {
    "type": "knn_vector",
    "dimension": 4,
    "method": {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil", "parameters": {"m": 24}},
}
DEFINITION = {
    "settings": {
        "index": {"number_of_shards": 3, "number_of_replicas": 0, "knn": True, "max_result_window": 20_000},
        "analysis": {
            "filter": {"furniture": {"type": "synonym", "synonyms": ["sofa, couch"]}},
            "analyzer": {"shop": {"type": "custom", "tokenizer": "standard", "filter": ["lowercase", "furniture"]}},
        },
    },
    "mappings": {
        "_routing": {"required": True},
        "properties": {
            "title": {"type": "text", "analyzer": "shop", "fields": {"raw": {"type": "keyword"}}},
            "body": {"type": "text"},
            "tenant": {"type": "keyword"},
            "sizes": {"type": "integer"},
            "place": {"type": "geo_point"},
            "added": {"type": "date", "format": "yyyy/MM/dd"},
            "embedding": VECTOR,
            "chunks": {
                "type": "nested",
                "properties": {"text": {"type": "text"}, "page": {"type": "integer"}, "vector": VECTOR},
            },
        },
    },
}


def source_of(number, version=0):
    random = Random(f"{number} {version}")

    def words(count):
        return " ".join(random.choices(WORDS, k=count))

    def vector():
        return [round(random.uniform(-1, 1), 4) for _ in range(4)]

    return {
        "title": f"{words(2)} {number}",
        "body": words(random.randint(3, 12)),
        "tenant": TENANTS[number % len(TENANTS)],
        "sizes": random.sample(range(20), random.randint(0, 3)),
        "place": {"lat": round(random.uniform(45, 55), 3), "lon": round(random.uniform(0, 10), 3)},
        "added": f"2025/{random.randint(1, 12):02}/01",
        "embedding": vector(),
        "chunks": [{"text": words(4), "page": page, "vector": vector()} for page in range(random.randint(1, 3))],
    }


def sdk(server):
    if server.scheme == "opensearch":
        return OpenSearch(server.http, timeout=120)
    return Elasticsearch(server.http, request_timeout=120)


def write(client, index, sources, deleted=()):
    """`sources` and `deleted` are by number."""
    lines = [{"delete": {"_id": f"p{n}", "routing": TENANTS[n % len(TENANTS)]}} for n in deleted]
    for number, source in sources.items():
        lines += [{"index": {"_id": f"p{number}", "routing": source["tenant"]}}, source]
    if isinstance(client, OpenSearch):
        reply = client.bulk(body=lines, index=index)
    else:  # The client's own methods ask for its major version, which an older server refuses.
        kinds = {"content-type": "application/x-ndjson", "accept": "application/json"}
        reply = client.transport.perform_request("POST", f"/{index}/_bulk", body=lines, headers=kinds).body
    assert not reply["errors"], reply


@contextlib.contextmanager
def products(server, name, count):
    """Gives the alias `name` of a filled index on OpenSearch."""
    with contextlib.closing(sdk(server)) as client:
        client.indices.create(index=f"{name}_v1", body=DEFINITION | {"aliases": {name: {}}})
        try:
            write(client, name, {number: source_of(number) for number in range(count)})
            client.indices.refresh(index=name)
            yield name
        finally:
            client.indices.delete(index=f"{name}_v1")


BY_TITLE = {"size": 1_000, "sort": ["title.raw"], "_source": False}
IN_CHUNK = {"bool": {"must": [{"match": {"chunks.text": "oak"}}, {"term": {"chunks.page": 1}}]}}
REQUESTS = {
    "nested": ({"query": {"nested": {"path": "chunks", "query": IN_CHUNK}}, **BY_TITLE}, {}),
    "geo": ({"query": {"geo_distance": {"distance": "200km", "place": {"lat": 50, "lon": 5}}}, **BY_TITLE}, {}),
    "keyword": ({"query": {"prefix": {"title.raw": "sofa "}}, **BY_TITLE}, {}),
    "integer list": ({"query": {"terms": {"sizes": [3, 4]}}, **BY_TITLE}, {}),
    "date format": ({"query": {"range": {"added": {"gte": "2025/10/01"}}}, **BY_TITLE}, {}),
    "routed": ({"query": {"term": {"tenant": "bolt"}}, **BY_TITLE}, {"routing": "bolt"}),
    "one shard": ({"query": {"match_all": {}}, **BY_TITLE}, {"routing": "acme"}),
}


def answers(server, index):
    """Each request's ids, asked without the product."""
    server.call("POST", f"/{index}/_refresh")
    found = {}
    for name, (body, parameters) in REQUESTS.items():
        query = "".join(f"?{key}={value}" for key, value in parameters.items())
        found[name] = [hit["_id"] for hit in server.call("POST", f"/{index}/_search{query}", body)["hits"]["hits"]]
    return found


def stored(server, index):
    server.call("POST", f"/{index}/_refresh")
    hits = server.call("POST", f"/{index}/_search", {"size": 10_000})["hits"]["hits"]
    return sorted(((hit["_id"], hit.get("_routing"), hit["_source"]) for hit in hits), key=lambda row: row[0])
