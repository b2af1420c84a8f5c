"""The embedded engines that `benchmarks.embedded` compares, behind one small interface.

A hybrid search is the BM25 top 100 and the cosine top 100, fused by RRF, as ten hits with their text. The vectors have
length one, so the peers may use the inner product, which is their cheapest metric.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from hybridsearcher import Dense, DenseField, HybridSearcher, Schema, TextField

DEPTH = 100
PAGE = 10
Documents = list[dict[str, Any]]


class Ours:
    name = "hybridsearcher"

    def load(self, folder: Path, documents: Documents) -> None:
        self.searcher = HybridSearcher(folder)
        self.searcher.create(Schema({"text": TextField(), "embedding": DenseField(len(documents[0]["embedding"]))}))
        self.searcher.upsert(documents)

    def search(self, text: str, vector: Any) -> list[str]:
        return self.searcher.search(text, vector=vector).ids

    def nearest(self, vector: Any, exact: bool = False) -> list[str]:
        return self.searcher.search(legs=[Dense(vector, exact=exact)], limit=DEPTH, fields=[]).ids

    def close(self) -> None:
        self.searcher.close()


class Zvec:
    """It has one number for the depth and the page, so it returns 100 rows."""

    def __init__(self, quantised: bool = False) -> None:
        import zvec

        self.name = "zvec int8" if quantised else "zvec exact"
        self._zvec = zvec
        self._precision = zvec.QuantizeType.INT8 if quantised else zvec.QuantizeType.UNDEFINED
        self._fusion = zvec.RrfReRanker(60)

    def load(self, folder: Path, documents: Documents) -> None:
        zvec = self._zvec
        flat = zvec.FlatIndexParam(zvec.MetricType.IP, self._precision)
        text = zvec.FieldSchema("text", zvec.DataType.STRING, index_param=zvec.FtsIndexParam())
        vector = zvec.VectorSchema("embedding", zvec.DataType.VECTOR_FP32, len(documents[0]["embedding"]), flat)
        self._collection = zvec.create_and_open(str(folder), zvec.CollectionSchema("docs", [text], [vector]))
        for start in range(0, len(documents), 1_000):
            self._collection.insert(
                [
                    zvec.Doc(row["id"], vectors={"embedding": row["embedding"]}, fields={"text": row["text"]})
                    for row in documents[start : start + 1_000]
                ]
            )
        self._collection.optimize()

    def search(self, text: str, vector: Any) -> list[str]:
        zvec = self._zvec
        legs = [zvec.Query("text", fts=zvec.Fts(match_string=text)), zvec.Query("embedding", vector=vector)]
        rows = self._collection.query(legs, topk=DEPTH, reranker=self._fusion, output_fields=["text"])
        return [row.id for row in rows[:PAGE]]

    def nearest(self, vector: Any) -> list[str]:
        leg = self._zvec.Query("embedding", vector=vector)
        return [row.id for row in self._collection.query(leg, topk=DEPTH, output_fields=[])]

    def close(self) -> None:
        del self._collection


class Lance:
    """It has one number for the depth and the page, so it returns 100 rows."""

    def __init__(self, graph: bool = False) -> None:
        os.environ.setdefault("LANCEDB_LOG", "error")  # Or its time would include two warnings for each search.
        import lancedb
        from lancedb.rerankers import RRFReranker

        self.name = "LanceDB HNSW" if graph else "LanceDB exact"
        self._lancedb, self._graph, self._fusion = lancedb, graph, RRFReranker(60)

    def load(self, folder: Path, documents: Documents) -> None:
        import pyarrow as pa
        from lancedb.index import FTS, HnswSq

        matrix = np.stack([row["embedding"] for row in documents])
        columns = {name: [row[name] for row in documents] for name in ("id", "text")}
        rows = pa.table({**columns, "embedding": pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])})
        self._table = self._lancedb.connect(folder).create_table("docs", rows)
        self._table.create_index("text", config=FTS(stem=False, remove_stop_words=False, ascii_folding=False))
        if self._graph:
            self._table.create_index("embedding", config=HnswSq(distance_type="dot"))

    def search(self, text: str, vector: Any) -> list[str]:
        query = self._table.search(query_type="hybrid").vector(vector).text(text).rerank(self._fusion)
        return self._run(query.select(["id", "text"]))[:PAGE]

    def nearest(self, vector: Any) -> list[str]:
        return self._run(self._table.search(vector).select(["id", "_distance"]))

    def _run(self, query: Any) -> list[str]:
        query = query.distance_type("dot").limit(DEPTH)
        return (query.ef(4 * DEPTH).refine_factor(2) if self._graph else query).to_arrow()["id"].to_pylist()

    def close(self) -> None:
        del self._table


class MilvusLite:
    name = "Milvus Lite"

    def __init__(self) -> None:
        import pymilvus

        self._milvus = pymilvus

    def load(self, folder: Path, documents: Documents) -> None:
        milvus, types = self._milvus, self._milvus.DataType
        self._file = f"{folder}.db"
        self._client = milvus.MilvusClient(self._file)
        schema = self._client.create_schema()
        schema.add_field("id", types.VARCHAR, max_length=64, is_primary=True)
        schema.add_field("text", types.VARCHAR, max_length=65_535, enable_analyzer=True)
        schema.add_field("terms", types.SPARSE_FLOAT_VECTOR)
        schema.add_field("embedding", types.FLOAT_VECTOR, dim=len(documents[0]["embedding"]))
        schema.add_function(milvus.Function("bm25", milvus.FunctionType.BM25, ["text"], ["terms"]))
        indexes = self._client.prepare_index_params()
        indexes.add_index("terms", "SPARSE_INVERTED_INDEX", metric_type="BM25")
        indexes.add_index("embedding", "FLAT", metric_type="IP")
        self._client.create_collection("docs", schema=schema, index_params=indexes)
        for start in range(0, len(documents), 5_000):
            self._client.insert("docs", documents[start : start + 5_000])
        self._client.flush("docs")

    def search(self, text: str, vector: Any) -> list[str]:
        request = self._milvus.AnnSearchRequest
        legs = [request([text], "terms", {}, DEPTH), request([vector], "embedding", {}, DEPTH)]
        [hits] = self._client.hybrid_search("docs", legs, self._milvus.RRFRanker(60), PAGE, output_fields=["text"])
        return [hit["id"] for hit in hits]

    def nearest(self, vector: Any) -> list[str]:
        return [hit["id"] for hit in self._client.search("docs", [vector], anns_field="embedding", limit=DEPTH)[0]]

    def close(self) -> None:
        from milvus_lite.server_manager import server_manager_instance

        self._client.close()
        server_manager_instance.release_server(self._file)
