"""PostgreSQL: our BM25 and RRF beside the usual `ts_rank_cd` statements and langchain-postgres, on Vaswani.

Needs the extra `embed`. The first run embeds the collection, and keeps the vectors in the test servers' cache. Only the
full run has the collection ten times over, and takes about half an hour.
"""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np
import orjson
import psycopg

from benchmarks.harness import Contender, Result, at_most, in_rotation, race
from benchmarks.harness.data import dataset, real_documents, real_queries
from benchmarks.harness.memory import traced_peak
from benchmarks.servers import started
from hybridsearcher import AsyncHybridSearcher, DenseField, HybridSearcher, Schema, TextField
from hybridsearcher.evaluation import measure, read_qrels
from hybridsearcher.models import OnnxEmbedder
from tests.servers import install
from tests.servers.postgresql import connect
from tests.servers.server import Server

MODEL, DIM, WINDOW = "Xenova/all-MiniLM-L6-v2", 384, 100
TSVECTOR = "to_tsvector('english', text)"
ALL_WORDS = "plainto_tsquery('english', %(text)s)"
ANY_WORD = f"replace({ALL_WORDS}::text, '&', '|')::tsquery"
RECIPE = """
WITH query AS MATERIALIZED (SELECT {query} AS q),
words AS (SELECT id, row_number() OVER (ORDER BY s DESC) AS r FROM
  (SELECT id, ts_rank_cd(tsv, q) AS s FROM {table}, query WHERE tsv @@ q ORDER BY s DESC LIMIT 100) best),
near AS (SELECT id, row_number() OVER (ORDER BY d) AS r FROM
  (SELECT id, embedding <=> %(vector)s::vector AS d FROM {table} ORDER BY d LIMIT 100) best),
fused AS (SELECT id, coalesce(1.0 / (60 + words.r), 0) + coalesce(1.0 / (60 + near.r), 0) AS s
  FROM words FULL JOIN near USING (id) ORDER BY s DESC LIMIT 10)
SELECT id, text FROM fused JOIN {table} USING (id) ORDER BY s DESC"""

Query = tuple[str, Any]


class NoEmbedder:
    """The vectors are given."""


def run(quick: bool) -> Iterator[Result]:
    documents, queries = _vaswani()
    with ExitStack() as stack:
        server = started(stack, "postgresql")
        for copies in (1,) if quick else (1, 10):
            for hnsw in (True, False):
                yield _load(server, documents[: 2_000 if quick else None], copies, hnsw)
            yield from _searches(server, documents, queries, copies)


def _vaswani() -> tuple[list[dict[str, Any]], dict[str, Query]]:
    documents, texts = list(real_documents("vaswani")), real_queries("vaswani")

    def embed(folder: Any) -> None:
        model = OnnxEmbedder(MODEL)
        folder.mkdir()
        np.save(folder / "documents.npy", np.float32(model.embed_documents([row["text"] for row in documents])))
        np.save(folder / "queries.npy", np.float32([model.embed_query(text) for text in texts.values()]))

    folder = install.installed("vaswani-minilm", embed)
    for document, vector in zip(documents, np.load(folder / "documents.npy"), strict=True):
        document["embedding"] = vector
    return documents, dict(zip(texts, zip(texts.values(), np.load(folder / "queries.npy"), strict=True), strict=True))


def _schema(hnsw: bool) -> Schema:
    return Schema(
        {"text": TextField("en"), "embedding": DenseField(DIM, engine_options={"postgresql": {"index": hnsw}})}
    )


def _alchemy_url(server: Server) -> str:
    return server.url().replace("postgresql:", "postgresql+psycopg:")


def _load(server: Server, documents: Sequence[dict[str, Any]], copies: int, hnsw: bool) -> Result:
    """PGVector is langchain-postgres's faster loader. It has no text index, so it gets one.

    One copy goes into an empty table each time. Several go into a growing one, in turns, and the median copy counts.
    """
    from langchain_postgres import PGVector

    name = f"bench_{uuid.uuid4().hex[:8]}"
    with HybridSearcher(server.url(name), timeout=600) as docs, connect(server) as connection:
        store = PGVector(NoEmbedder(), connection=_alchemy_url(server), collection_name=name, embedding_length=DIM)
        indexes = ["gin (to_tsvector('english', document))", *["hnsw (embedding vector_cosine_ops)"] * hnsw]
        for number, index in enumerate(indexes):
            connection.execute(f"CREATE INDEX {name}_{number} ON langchain_pg_embedding USING {index}")
        docs.create(_schema(hnsw))

        def theirs(rows: list[dict[str, Any]]) -> None:
            for start in range(0, len(rows), 1_000):
                part = rows[start : start + 1_000]
                texts, vectors, ids = ([row[key] for row in part] for key in ("text", "embedding", "id"))
                store.add_embeddings(texts, vectors, ids=ids)

        def contender(label: str, table: str, load: Callable[[Any], Any], form: Callable[[Any], Any]) -> Contender:
            source, rows = _copied(documents, copies), []

            def prepare() -> None:
                if copies == 1:
                    connection.execute(f"TRUNCATE {table}")
                given = documents if copies == 1 else islice(source, len(documents))
                rows[:] = [row | {"embedding": form(row["embedding"])} for row in given]

            return Contender(label, lambda: load(rows), lambda _: None, prepare, lambda: None)

        try:
            return race(
                f"load {len(documents) * copies:,} documents, {'with' if hnsw else 'without'} HNSW",
                contender("hybridsearcher", name, docs.upsert, np.asarray),
                [contender("langchain-postgres", "langchain_pg_embedding", theirs, np.ndarray.tolist)],
                goal=2,
                seconds=0,
                rounds=3 if copies == 1 else copies - 1,  # The first copy warms up.
            )
        finally:
            docs.drop()
            store.drop_tables()


def _copied(documents: Sequence[dict[str, Any]], copies: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    yield from documents
    for copy in range(1, copies):
        for row in documents:
            vector = np.float32(row["embedding"] + random.normal(0, 0.02, DIM))
            yield row | {"id": f"{row['id']}-{copy}", "embedding": vector}


def _searches(
    server: Server, documents: Sequence[dict[str, Any]], queries: dict[str, Query], copies: int
) -> Iterator[Result]:
    name, size = f"bench_{uuid.uuid4().hex[:8]}", f"{len(documents) * copies:,} documents"
    with HybridSearcher(server.url(name), timeout=600) as docs, connect(server) as connection:
        docs.create(_schema(hnsw=True))
        try:
            peak = traced_peak(lambda: docs.upsert(_copied(documents, copies)))
            yield at_most(f"memory of loading {size}", peak / 1e6, 50, "MB")
            docs.optimize()
            for statement in (
                f"CREATE TABLE {name}_peer AS SELECT id, text, embedding, {TSVECTOR} AS tsv FROM {name}",
                f"ALTER TABLE {name}_peer ADD PRIMARY KEY (id)",
                f"CREATE INDEX ON {name}_peer USING gin (tsv)",
                "SET maintenance_work_mem = '512MB'",
                f"CREATE INDEX ON {name}_peer USING hnsw (embedding vector_cosine_ops)",
                f"VACUUM ANALYZE {name}_peer",
            ):
                connection.execute(statement)
            yield from _race_searches(server, name, size, queries, judge=copies == 1)
        finally:
            docs.drop()
            connection.execute(f"DROP TABLE IF EXISTS {name}_peer")


def _race_searches(server: Server, name: str, size: str, queries: dict[str, Query], judge: bool) -> Iterator[Result]:
    with HybridSearcher(server.url(name)) as docs, connect(server) as connection, asyncio.Runner() as loop:
        awaited = AsyncHybridSearcher(server.url(name))
        awaited_connection = loop.run(psycopg.AsyncConnection.connect(server.url(), autocommit=True))
        connection.execute(wide := f"SET hnsw.ef_search = {WINDOW}")
        loop.run(awaited_connection.execute(wide))

        def recipe(query: str, asked: Query) -> tuple[str, dict[str, str]]:
            values = {"text": asked[0], "vector": orjson.dumps(asked[1].tolist()).decode()}
            return RECIPE.format(query=query, table=f"{name}_peer"), values

        async def awaited_recipe(asked: Query) -> list[str]:
            return [row[0] for row in await (await awaited_connection.execute(*recipe(ANY_WORD, asked))).fetchall()]

        searches: dict[str, Callable[[Query], list[str]]] = {
            "hybridsearcher": lambda asked: docs.search(asked[0], vector=asked[1], window=WINDOW).ids,
            "ts_rank_cd, any word": lambda asked: [row[0] for row in connection.execute(*recipe(ANY_WORD, asked))],
            "ts_rank_cd, all words": lambda asked: [row[0] for row in connection.execute(*recipe(ALL_WORDS, asked))],
            "langchain-postgres": _langchain(server, f"{name}_peer"),
            "hybridsearcher, async": lambda asked: (
                loop.run(awaited.search(asked[0], vector=asked[1], window=WINDOW)).ids
            ),
            "ts_rank_cd, any word, async": lambda asked: loop.run(awaited_recipe(asked)),
        }
        qrels, quality = read_qrels(dataset("vaswani") / "qrels" / "test.tsv"), {}
        for contender, search in searches.items() if judge else ():
            found = {key: search(asked) for key, asked in queries.items()}
            quality[contender] = fmean(measure(found, qrels)["ndcg@10"].values())
        for *pair, goal in [
            ("hybridsearcher", "ts_rank_cd, any word", 2),
            ("hybridsearcher, async", "ts_rank_cd, any word, async", 2),
            ("hybridsearcher", "ts_rank_cd, all words", None),
            ("hybridsearcher", "langchain-postgres", None),
        ]:
            ours, peer = (Contender(key, in_rotation(searches[key], queries.values())) for key in pair)
            # Each ranks in its own way, so the answers are judged and not compared.
            note = f"nDCG@10 {quality[ours.name]:.3f} against {quality[peer.name]:.3f}" if judge else ""
            # Queries differ much in cost, so each side gets through all of them.
            yield race(
                f"search, {size}", ours, [peer], goal=goal, agree=lambda *_: True, rounds=len(queries), note=note
            )
        loop.run(awaited.close())
        loop.run(awaited_connection.close())


def _langchain(server: Server, table: str) -> Callable[[Query], list[str]]:
    from langchain_postgres import PGEngine, PGVectorStore
    from langchain_postgres.v2.hybrid_search_config import HybridSearchConfig, reciprocal_rank_fusion
    from langchain_postgres.v2.indexes import HNSWQueryOptions

    engine, wide = PGEngine.from_connection_string(_alchemy_url(server)), HNSWQueryOptions(ef_search=WINDOW)
    windows = {"primary_top_k": WINDOW, "secondary_top_k": WINDOW, "fusion_function": reciprocal_rank_fusion}
    columns = {"id_column": "id", "content_column": "text"}
    store = PGVectorStore.create_sync(engine, NoEmbedder(), table, index_query_options=wide, **columns)

    def search(asked: Query) -> list[str]:
        config = HybridSearchConfig(tsv_column="tsv", fts_query=asked[0], **windows)
        return [
            found.id for found in store.similarity_search_by_vector(asked[1].tolist(), 10, hybrid_search_config=config)
        ]

    return search
