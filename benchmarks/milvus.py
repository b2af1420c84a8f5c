"""Milvus Lite in this process: searching and loading, beside plain pymilvus and langchain-milvus.

The peers search a flushed collection of the same documents under Milvus's own BM25, whose k1 and statistics differ from
ours. One case has langchain-milvus search a collection that it loaded itself, which it does not flush.
"""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_milvus import BM25BuiltInFunction, Milvus
from pymilvus import AnnSearchRequest, DataType, Function, FunctionType, MilvusClient, RRFRanker

from benchmarks.harness import Contender, Result, in_rotation, overlap, race
from benchmarks.harness.data import synthetic_documents, texts, vectors
from hybridsearcher import DenseField, F, HybridSearcher, Query, Schema, TextField

DIM, WINDOW, LIMIT, BATCH = 384, 100, 10, 1_000
SCHEMA = Schema({"text": TextField(), "embedding": DenseField(DIM), "year": int, "tenant": str})
FIELDS = ["text", "year", "tenant"]
BM25 = "bm25"
QUERIES = dict(zip(texts(32, 5, seed=7), vectors(32, DIM, seed=7).tolist(), strict=True))
SEARCH_PARAMS = [{"metric_type": "COSINE", "params": {}}, {"metric_type": "BM25", "params": {}}]
WITHIN_A_TENTH = 1 / 1.1


class Known(Embeddings):
    """Looks the query's vector up, so that no model is timed."""

    def embed_query(self, text: str) -> list[float]:
        return QUERIES[text]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [QUERIES[text] for text in texts]


def run(quick: bool) -> Iterator[Result]:
    for size in (2_000,) if quick else (2_000, 20_000):
        with tempfile.TemporaryDirectory() as temporary:
            folder = f"{temporary}/lite.db"
            documents = [row | {"embedding": row["embedding"].tolist()} for row in synthetic_documents(size, dim=DIM)]
            with HybridSearcher(f"milvus+lite://{folder}/docs") as ours:
                ours.create(SCHEMA)
                ours.upsert(documents)
                client = MilvusClient(folder)
                yield loading(client, folder, documents)
                yield from searches(ours, client, folder, size, seconds=1 if quick else 8)
                yield each_on_its_own(ours, folder, documents)
                yield through_a_client(ours, client, folder, size)
                yield updating(ours, client, documents)
                yield undeclared_key(folder, documents)
                client.close()


def searches(ours: HybridSearcher, client: MilvusClient, folder: str, size: int, seconds: float) -> Iterator[Result]:
    store = Milvus(
        Known(),
        collection_name="plain",
        connection_args={"uri": folder},
        primary_field="id",
        vector_field=["embedding", BM25],
        builtin_function=BM25BuiltInFunction(output_field_names=BM25),
        search_params=SEARCH_PARAMS,
    )

    def raw(batch: list[str], expr: str | None = None) -> Any:
        legs = [
            AnnSearchRequest(batch, BM25, {}, WINDOW, expr=expr),
            AnnSearchRequest([QUERIES[text] for text in batch], "embedding", {}, WINDOW, expr=expr),
        ]
        found = client.hybrid_search("plain", legs, RRFRanker(), LIMIT, output_fields=FIELDS, timeout=30)
        return [[hit["id"] for hit in hits if hit["entity"]] for hits in found]

    for label, where, expr in (("search", None, None), ("filtered search", F("year") >= 2020, "year >= 2020")):

        def search(text: str, where: Any = where) -> Any:
            return ours.search(text, vector=QUERIES[text], where=where).ids

        def chain(text: str, expr: str | None = expr) -> Any:
            found = store.similarity_search(text, k=LIMIT, fetch_k=WINDOW, expr=expr, ranker_type="rrf")
            return [document.metadata["id"] for document in found]

        peers = [
            ("pymilvus", lambda text, expr=expr: raw([text], expr)[0], WITHIN_A_TENTH),
            ("langchain-milvus", chain, 1),
        ]
        for name, peer, goal in peers:
            yield race(
                f"{label}, {size:,} documents, against {name}",
                Contender("hybridsearcher", in_rotation(search, QUERIES)),
                [Contender(name, in_rotation(peer, QUERIES))],
                goal=goal,
                agree=overlap(0.8),
                seconds=seconds,
            )

    batch = [Query(text, vector=vector) for text, vector in QUERIES.items()]
    yield race(
        f"{len(batch)} searches at once, {size:,} documents",
        Contender("hybridsearcher", lambda: [key for hits in ours.search_many(batch) for key in hits.ids]),
        [Contender("pymilvus", lambda: list(itertools.chain(*raw(list(QUERIES)))))],
        goal=WITHIN_A_TENTH,
        agree=overlap(0.8),
        seconds=seconds,
    )


def each_on_its_own(ours: HybridSearcher, folder: str, documents: list[dict[str, Any]]) -> Result:
    store = Milvus(
        Known(),
        collection_name="langchain",
        connection_args={"uri": folder},
        vector_field=["dense", "sparse"],
        builtin_function=BM25BuiltInFunction(),
        search_params=SEARCH_PARAMS,
        index_params=[
            {"metric_type": "COSINE", "index_type": "FLAT"},
            {"metric_type": "BM25", "index_type": "SPARSE_INVERTED_INDEX"},
        ],
    )
    store.add_embeddings(
        [row["text"] for row in documents],
        [row["embedding"] for row in documents],
        [{"year": row["year"], "tenant": row["tenant"]} for row in documents],
        ids=[row["id"] for row in documents],
    )

    def chain(text: str) -> list[str]:
        return [
            found.metadata["pk"] for found in store.similarity_search(text, LIMIT, fetch_k=WINDOW, ranker_type="rrf")
        ]

    return race(
        f"search, {len(documents):,} documents, each on the collection that it loaded",
        Contender("hybridsearcher", in_rotation(lambda text: ours.search(text, vector=QUERIES[text]).ids, QUERIES)),
        [Contender("langchain-milvus", in_rotation(chain, QUERIES))],
        goal=1,
        agree=overlap(0.8),
    )


def through_a_client(ours: HybridSearcher, client: MilvusClient, folder: str, size: int) -> Result:
    def search(docs: HybridSearcher, text: str) -> Any:
        return docs.search(text, vector=QUERIES[text]).ids

    with HybridSearcher(f"milvus+lite://{folder}/docs", client=client) as given:
        return race(
            f"search through client=, {size:,} documents",
            Contender("client=", in_rotation(partial(search, given), QUERIES)),
            [Contender("URL", in_rotation(partial(search, ours), QUERIES))],
            goal=1 / 1.15,
            seconds=2,
        )


def updating(ours: HybridSearcher, client: MilvusClient, documents: list[dict[str, Any]]) -> Result:
    changes = [{"id": row["id"], "year": 1999} for row in documents[:10_000]]

    def raw() -> int:
        batches = (changes[start : start + BATCH] for start in range(0, len(changes), BATCH))
        written = sum(client.upsert("plain", batch, partial_update=True)["upsert_count"] for batch in batches)
        client.flush("plain", timeout=300)
        return int(written)

    return race(
        f"update {len(changes):,} of {len(documents):,} documents",
        Contender("hybridsearcher", lambda: ours.update(changes).written, memory=_skip),
        [Contender("pymilvus", raw, memory=_skip)],
        goal=1,
        rounds=3,
    )


def undeclared_key(folder: str, documents: list[dict[str, Any]]) -> Result:
    with HybridSearcher(f"milvus+lite://{folder}/keys") as docs:
        docs.create(Schema({**SCHEMA.fields, "metadata": dict}))
        docs.upsert(row | {"metadata": {"tenant": row["tenant"]}} for row in documents)

        def search(path: str, text: str) -> Any:
            return docs.search(text, vector=QUERIES[text], where=F(path) == documents[0]["tenant"]).ids

        return race(
            f"filter on an undeclared key, {len(documents):,} documents",
            Contender("undeclared", in_rotation(partial(search, "metadata.tenant"), QUERIES)),
            [Contender("declared", in_rotation(partial(search, "tenant"), QUERIES))],
            goal=1 / 1.5,
            seconds=2,
        )


def plain_collection(client: MilvusClient) -> None:
    """An empty collection named "plain", as somebody would make it for `SCHEMA` with pymilvus."""
    client.drop_collection("plain")
    schema = client.create_schema()
    schema.add_field("id", DataType.VARCHAR, is_primary=True, max_length=512)
    schema.add_field("text", DataType.VARCHAR, max_length=65_535, enable_analyzer=True)
    schema.add_field("embedding", DataType.FLOAT_VECTOR, dim=DIM)
    schema.add_field("year", DataType.INT64)
    schema.add_field("tenant", DataType.VARCHAR, max_length=65_535)
    schema.add_field("bm25", DataType.SPARSE_FLOAT_VECTOR)
    schema.add_function(Function("bm25", FunctionType.BM25, ["text"], ["bm25"]))
    indexes = client.prepare_index_params()
    indexes.add_index("embedding", "FLAT", metric_type="COSINE")
    indexes.add_index("bm25", "SPARSE_INVERTED_INDEX", metric_type="BM25")
    client.create_collection("plain", schema=schema, index_params=indexes)


def loading(client: MilvusClient, folder: str, documents: list[dict[str, Any]]) -> Result:
    """Each ends with a flush, without which Lite indexes the text again for every search."""

    def raw() -> int:
        batches = (documents[start : start + BATCH] for start in range(0, len(documents), BATCH))
        written = sum(client.upsert("plain", batch, timeout=300)["upsert_count"] for batch in batches)
        client.flush("plain", timeout=300)
        return int(written)

    with HybridSearcher(f"milvus+lite://{folder}/loaded", timeout=300) as ours:

        def our_collection() -> None:
            client.drop_collection("loaded")
            ours.create(SCHEMA)

        return race(
            f"load {len(documents):,} documents",
            Contender("hybridsearcher", lambda: ours.upsert(documents).written, before=our_collection, memory=_skip),
            [Contender("pymilvus", raw, before=partial(plain_collection, client), memory=_skip)],
            goal=1,
            rounds=6,
        )


def _skip() -> None:
    """Lite's own memory, in this process, would swamp the client's."""
