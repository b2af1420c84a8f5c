"""The search calls to Milvus, as data. `requests.py` has the other calls."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from hybridsearcher.drivers.milvus.fielddata import decode, dense_bytes, sparse_bytes
from hybridsearcher.drivers.milvus.layout import TERMS, DataType
from hybridsearcher.drivers.milvus.requests import Consistency, Protos, ReadRpc, pairs
from hybridsearcher.errors import EngineUnavailableError
from hybridsearcher.fusion import Ranked


class TermWeights(dict[int, float]):
    """A sparse query that stands for text."""

    terms: Mapping[str, float]
    """The boost of each term, which `translate` shows beside the numbers."""


def _terms_shown(queries: Iterable[Any]) -> dict[str, Any]:
    terms = [dict(query.terms) for query in queries if isinstance(query, TermWeights)]
    return {"terms": terms} if terms else {}


class Ann(NamedTuple):
    """What the queries of one batch share in a search of one column."""

    column: str
    data_type: int
    """Of the queries: VARCHAR for BM25."""
    metric: str
    params: str
    """JSON."""
    limit: int
    expr: str

    def arguments(self, protos: Protos, queries: Sequence[Any]) -> dict[str, Any]:
        if self.data_type == DataType.VARCHAR:
            values = [text.encode() for text in queries]
        elif self.data_type == DataType.SPARSE_FLOAT_VECTOR:
            values = [sparse_bytes(weights) for weights in queries]
        else:
            values = [dense_bytes(self.data_type, vector) for vector in queries]
        group = protos.common.PlaceholderGroup(placeholders=[{"tag": "$0", "type": self.data_type, "values": values}])
        params = {
            "anns_field": self.column,
            "metric_type": self.metric,
            "params": self.params,
            "topk": str(self.limit),
            "round_decimal": "-1",
        }
        return {
            "dsl": self.expr,
            "dsl_type": "BoolExprV1",
            "nq": len(values),
            "placeholder_group": group.SerializeToString(),
            "search_params": pairs(params),
        }

    def _as_json(self, query: Any) -> Any:
        if self.data_type == DataType.SPARSE_FLOAT_VECTOR:
            return {str(key): weight for key, weight in query.items()}
        return query if self.data_type == DataType.VARCHAR else query.tolist()

    def show(self, queries: Sequence[Any], params_name: str, filter_name: str) -> dict[str, Any]:
        return {
            "data": list(map(self._as_json, queries)),
            "anns_field": self.column,
            params_name: {"metric_type": self.metric, "params": json.loads(self.params)},
            "limit": self.limit,
            filter_name: self.expr,
        }


class Found(NamedTuple):
    lists: list[Ranked]
    """The hits of each query."""
    terms: list[str]
    """Each hit's column of terms, if that was asked for."""


@dataclass(slots=True)
class _Ranking(ReadRpc):
    output_fields: Sequence[str]
    id_column: str | None
    """The output field to take ids from, where that is not the primary key."""
    consistency: Consistency

    def read(self, reply: Any) -> Found:
        results = reply.results
        scores, counts = list(results.scores), list(results.topks)
        if not scores:
            return Found([], [])
        if self.id_column is None:
            ids = list(getattr(results.ids, results.ids.WhichOneof("id_field")).data)
        else:
            ids = next((decode(data) for data in results.fields_data if data.field_name == self.id_column), [])
        if len(ids) != len(scores):
            raise EngineUnavailableError(f"Milvus answered with {len(ids)} ids and {len(scores)} scores.")
        lists = [
            Ranked(ids[end - count : end], scores[end - count : end])
            for count, end in zip(counts, accumulate(counts), strict=True)
        ]
        columns = (decode(data) for data in results.fields_data if data.field_name.startswith(TERMS))
        return Found(lists, next(columns, []))


@dataclass(slots=True)
class Search(_Ranking):
    """Shown as the arguments of `MilvusClient.search`."""

    method = "Search"
    ann: Ann
    queries: Sequence[Any]

    def message(self, protos: Protos) -> Any:
        return protos.milvus.SearchRequest(
            collection_name=self.collection,
            output_fields=self.output_fields,
            **self.ann.arguments(protos, self.queries),
            **self.consistency.arguments(),
        )

    def show(self) -> Any:
        return {
            "method": "search",
            "collection_name": self.collection,
            **self.ann.show(self.queries, "search_params", "filter"),
            **_terms_shown(self.queries),
            "output_fields": list(self.output_fields),
            **self.consistency.show(),
        }


class Ranker(NamedTuple):
    strategy: str
    params: str
    """JSON."""
    limit: int


@dataclass(slots=True)
class HybridSearch(_Ranking):
    """Shown as the arguments of `MilvusClient.hybrid_search`. The filter goes on each leg; the call has none."""

    method = "HybridSearch"
    ranker: Ranker
    legs: Sequence[tuple[Ann, Sequence[Any]]]

    def message(self, protos: Protos) -> Any:
        shared = {"collection_name": self.collection, **self.consistency.arguments()}
        return protos.milvus.HybridSearchRequest(
            requests=[ann.arguments(protos, queries) | shared for ann, queries in self.legs],
            rank_params=pairs(self.ranker._asdict() | {"round_decimal": "-1", "offset": "0"}),
            output_fields=self.output_fields,
            **shared,
        )

    def show(self) -> Any:
        return {
            "method": "hybrid_search",
            "collection_name": self.collection,
            "reqs": [ann.show(queries, "param", "expr") for ann, queries in self.legs],
            **_terms_shown(query for _, queries in self.legs for query in queries),
            "ranker": {"strategy": self.ranker.strategy, "params": json.loads(self.ranker.params)},
            "limit": self.ranker.limit,
            "output_fields": list(self.output_fields),
            **self.consistency.show(),
        }
