"""The embedded engines that `benchmarks.shop` compares, behind one small interface.

A search is the BM25 top 100 and the cosine top 100 of the products that pass a filter, fused by RRF. Neither peer has
facets, so each lists the brands of all the text's matches, and those are counted with the brands of the nearest 100.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks._embedded_peers import DEPTH, PAGE
from hybridsearcher import Dense, DenseField, F, Facet, Filter, HybridSearcher, Schema, Text, TextField
from hybridsearcher.batching import batched

BRANDS = 5
Products = Iterable[dict[str, Any]]


class Search(NamedTuple):
    text: str
    vector: Any
    phrase: bool = False
    tenant: str | None = None
    below: float | None = None
    """A price."""

    @property
    def filter(self) -> Filter | None:
        if self.below is None:
            return None
        cheap = F("price") < self.below
        return cheap if self.tenant is None else cheap & (F("tenant") == self.tenant)

    @property
    def sql(self) -> str | None:
        if self.below is None:
            return None
        return f"price < {self.below!r}" + ("" if self.tenant is None else f" AND tenant = '{self.tenant}'")


class Ours:
    name = "hybridsearcher"

    def load(self, folder: Path, products: Products, dim: int) -> None:
        self.open(folder)
        fields = {"text": TextField(), "embedding": DenseField(dim), "price": float, "tenant": str, "brand": str}
        self.searcher.create(Schema(fields))
        self.searcher.upsert(products)
        self.searcher.optimize()

    def open(self, folder: Path) -> None:
        self.searcher = HybridSearcher(folder, timeout=600)

    def search(self, search: Search) -> list[str]:
        if search.phrase:
            return self.searcher.search(legs=[Text(search.text, match="phrase")], vector=search.vector).ids
        return self.searcher.search(search.text, vector=search.vector, where=search.filter).ids

    def brands(self, search: Search) -> list[str]:
        hits = self.searcher.search(search.text, vector=search.vector, facets=[Facet("brand", BRANDS)])
        return list(hits.facets["brand"])

    def nearest(self, search: Search, exact: bool = False) -> list[str]:
        return self.searcher.search(
            legs=[Dense(search.vector, exact=exact)], where=search.filter, limit=DEPTH, fields=[]
        ).ids

    def close(self) -> None:
        self.searcher.close()


class Peer:
    """`effort` is the breadth of a graph search, which the suite raises until the recall is enough."""

    graph: bool
    effort = DEPTH

    def efforts(self) -> Iterator[None]:
        for factor in (1, 1.5, 2, 3, 4, 8, 16) if self.graph else (1,):
            self.effort = int(factor * DEPTH)
            yield


class Zvec(Peer):
    """It has one number for the depth and the page, so it returns 100 rows."""

    _MOST_ROWS = 100_000

    def __init__(self, graph: bool) -> None:
        import zvec

        self.name = "zvec HNSW" if graph else "zvec exact"
        self._zvec, self.graph, self._fusion = zvec, graph, zvec.RrfReRanker(60)

    def load(self, folder: Path, products: Products, dim: int) -> None:
        zvec, types = self._zvec, self._zvec.DataType
        metric = zvec.MetricType.IP
        index = zvec.HnswIndexParam(metric, m=16, ef_construction=100) if self.graph else zvec.FlatIndexParam(metric)
        fields = [
            zvec.FieldSchema("text", types.STRING, index_param=zvec.FtsIndexParam()),
            zvec.FieldSchema("price", types.DOUBLE, index_param=zvec.InvertIndexParam(enable_range_optimization=True)),
            zvec.FieldSchema("tenant", types.STRING, index_param=zvec.InvertIndexParam()),
            zvec.FieldSchema("brand", types.STRING),
        ]
        schema = zvec.CollectionSchema("docs", fields, [zvec.VectorSchema("embedding", types.VECTOR_FP32, dim, index)])
        self._collection, names = zvec.create_and_open(str(folder), schema), [field.name for field in fields]
        for batch in batched(products, 1_000):
            self._collection.insert(
                [
                    zvec.Doc(
                        row["id"], vectors={"embedding": row["embedding"]}, fields={name: row[name] for name in names}
                    )
                    for row in batch
                ]
            )
        self._collection.optimize()

    def open(self, folder: Path) -> None:
        self._collection = self._zvec.open(str(folder))

    def search(self, search: Search) -> list[str]:
        legs = [self._text(search), self._dense(search)]
        rows = self._collection.query(
            legs, topk=DEPTH, filter=search.sql, reranker=self._fusion, output_fields=["text"]
        )
        return [row.id for row in rows[:PAGE]]

    def brands(self, search: Search) -> list[str]:
        self.search(search)
        legs = ((self._text(search), self._MOST_ROWS), (self._dense(search), DEPTH))
        rows = (row for leg, most in legs for row in self._collection.query(leg, topk=most, output_fields=["brand"]))
        return _most_common({row.id: row.fields["brand"] for row in rows}.values())

    def nearest(self, search: Search) -> list[str]:
        rows = self._collection.query(self._dense(search), topk=DEPTH, filter=search.sql, output_fields=[])
        return [row.id for row in rows]

    def _text(self, search: Search) -> Any:
        words = {"query_string": f'"{search.text}"'} if search.phrase else {"match_string": search.text}
        return self._zvec.Query("text", fts=self._zvec.Fts(**words))

    def _dense(self, search: Search) -> Any:
        param = self._zvec.HnswQueryParam(ef=self.effort) if self.graph else None
        return self._zvec.Query("embedding", vector=search.vector, param=param)

    def close(self) -> None:
        del self._collection


class Lance(Peer):
    """It has one number for the depth and the page, so it returns 100 rows."""

    def __init__(self, graph: bool) -> None:
        os.environ.setdefault("LANCEDB_LOG", "error")  # Or its time would include two warnings for each search.
        import lancedb
        from lancedb.rerankers import RRFReranker

        self.name = "LanceDB HNSW" if graph else "LanceDB exact"
        self._lancedb, self.graph, self._fusion = lancedb, graph, RRFReranker(60)

    def load(self, folder: Path, products: Products, dim: int) -> None:
        import pyarrow as pa
        from lancedb.index import FTS, Bitmap, BTree, HnswSq

        batches = []
        for batch in batched(products, 10_000):
            matrix = np.stack([row["embedding"] for row in batch])
            columns = {name: [row[name] for row in batch] for name in batch[0] if name != "embedding"}
            batches.append(pa.table({**columns, "embedding": pa.FixedSizeListArray.from_arrays(matrix.ravel(), dim)}))
        self._table = self._lancedb.connect(folder).create_table("docs", pa.concat_tables(batches))
        text = FTS(with_position=True, stem=False, remove_stop_words=False, ascii_folding=False)
        graph = {"embedding": HnswSq(distance_type="dot", m=16, ef_construction=100)} if self.graph else {}
        for name, config in {"text": text, "price": BTree(), "tenant": Bitmap(), **graph}.items():
            self._table.create_index(name, config=config)

    def open(self, folder: Path) -> None:
        self._table = self._lancedb.connect(folder).open_table("docs")
        self._size = self._table.count_rows()

    def search(self, search: Search) -> list[str]:
        from lancedb.query import PhraseQuery

        text = PhraseQuery(search.text, "text") if search.phrase else search.text
        query = self._table.search(query_type="hybrid").vector(search.vector).text(text).rerank(self._fusion)
        return self._run(query.select(["id", "text"]), search)["id"].to_pylist()[:PAGE]

    def brands(self, search: Search) -> list[str]:
        self.search(search)
        matches = self._table.search(search.text, query_type="fts").select(["id", "brand", "_score"]).limit(self._size)
        nearest = self._run(self._table.search(search.vector).select(["id", "brand", "_distance"]), search)
        pairs = (
            zip(*rows.select(["id", "brand"]).to_pydict().values(), strict=True)
            for rows in (matches.to_arrow(), nearest)
        )
        return _most_common({key: brand for rows in pairs for key, brand in rows}.values())

    def nearest(self, search: Search) -> list[str]:
        return self._run(self._table.search(search.vector).select(["id", "_distance"]), search)["id"].to_pylist()

    def _run(self, query: Any, search: Search) -> Any:
        query = query.distance_type("dot").limit(DEPTH)
        query = query if search.sql is None else query.where(search.sql, prefilter=True)
        return (query.ef(2 * self.effort).refine_factor(2) if self.graph else query).to_arrow()

    def close(self) -> None:
        del self._table


def _most_common(brands: Iterable[str]) -> list[str]:
    return [brand for brand, _ in Counter(brands).most_common(BRANDS)]
