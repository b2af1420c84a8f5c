"""The calls to Milvus, as data, each with its gRPC message and the reading of its reply.

`client.py` makes the same calls through the caller's `MilvusClient`, with the same results.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

from hybridsearcher.drivers.milvus.fielddata import decode, dense_bytes, sparse_bytes
from hybridsearcher.drivers.milvus.layout import Column, DataType, Definition
from hybridsearcher.drivers.steps import Request, Steps
from hybridsearcher.errors import EngineUnavailableError
from hybridsearcher.fusion import Ranked

LOADED = 3


class Protos(NamedTuple):
    common: Any
    milvus: Any
    schema: Any


@dataclass(slots=True)
class Rpc(Request):
    """One call of Milvus's gRPC service."""

    method: ClassVar[str]
    changes_rows: ClassVar[bool] = False
    collection: str

    @property
    def only_reads(self) -> bool:
        """Whether Lite can run it beside a write."""
        return False

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {"collection_name": self.collection}

    def message(self, protos: Protos) -> Any:
        return getattr(protos.milvus, f"{self.method}Request")(**self.arguments(protos))

    def read(self, reply: Any) -> Any:
        return None

    def show(self) -> Any:
        return {"method": self.method, "collection_name": self.collection}


class _Read(Rpc):
    only_reads = True


@dataclass(frozen=True, slots=True)
class Consistency:
    """With no level, the collection's own applies. "Session" sees every write up to `timestamp`."""

    level: str | None = None
    timestamp: int = 0

    def arguments(self) -> dict[str, Any]:
        if self.level is None:
            return {"use_default_consistency": True, "guarantee_timestamp": 1}
        return {"consistency_level": self.level, "guarantee_timestamp": self.timestamp}

    def show(self) -> dict[str, Any]:
        return {} if self.level is None else {"consistency_level": self.level}


STRONG = Consistency("Strong")


def pairs(values: Mapping[str, Any]) -> list[dict[str, str]]:
    return [
        {"key": key, "value": value if isinstance(value, str) else json.dumps(value)} for key, value in values.items()
    ]


def _mapping(pairs: Iterable[Any]) -> dict[str, str]:
    return {pair.key: pair.value for pair in pairs}


class GetVersion(_Read):
    method = "GetVersion"

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {}

    def read(self, reply: Any) -> str:
        return str(reply.version)


@dataclass(slots=True)
class Describe(Rpc):
    """Gives what `MilvusClient.describe_collection` would."""

    method = "DescribeCollection"
    again: bool = False
    """Lite opens a collection when it is first described."""

    @property
    def only_reads(self) -> bool:
        return self.again

    def read(self, reply: Any) -> dict[str, Any]:
        schema = reply.schema
        fields = [
            {
                "name": field.name,
                "type": field.data_type,
                "element_type": field.element_type,
                "nullable": field.nullable,
                "is_primary": field.is_primary_key,
                "is_dynamic": field.is_dynamic,
                "params": _mapping(field.type_params),
                **({"default_value": field.default_value} if field.HasField("default_value") else {}),
            }
            for field in schema.fields
        ]
        names = ("type", "input_field_names", "output_field_names")
        return {
            "fields": fields,
            "functions": [{name: getattr(function, name) for name in names} for function in schema.functions],
            "auto_id": schema.autoID or any(field.autoID for field in schema.fields),
            "description": schema.description,
            "enable_dynamic_field": schema.enable_dynamic_field,
            "properties": _mapping(reply.properties),
            "collection_id": reply.collectionID,
            "consistency_level": reply.consistency_level,
            "num_shards": reply.shards_num,
            "aliases": reply.aliases,
        }


class DescribeIndexes(_Read):
    """Gives the parameters of each index, by its column."""

    method = "DescribeIndex"

    def read(self, reply: Any) -> dict[str, dict[str, str]]:
        return {index.field_name: _mapping(index.params) for index in reply.index_descriptions}


class Load(Rpc):
    method = "LoadCollection"


class IsLoaded(_Read):
    method = "GetLoadState"

    def read(self, reply: Any) -> bool:
        return bool(reply.state == LOADED)


class Drop(Rpc):
    method = "DropCollection"


class ListCollections(Rpc):
    method = "ShowCollections"

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {}

    def read(self, reply: Any) -> list[str]:
        return list(reply.collection_names)


@dataclass(slots=True)
class Rename(Rpc):
    method = "RenameCollection"
    repeatable = False
    new_name: str

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {"oldName": self.collection, "newName": self.new_name}


@dataclass(slots=True)
class SetProperties(Rpc):
    method = "AlterCollection"
    properties: Mapping[str, str]

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {"collection_name": self.collection, "properties": pairs(self.properties)}


@dataclass(slots=True)
class Exclusive(Rpc):
    """Steps that the transport runs while every other write to the Lite folder waits. Gives their result."""

    method = "Exclusive"
    steps: Callable[[], Steps[Any]]


class Flush(Rpc):
    method = "Flush"
    changes_rows = True

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {"collection_names": [self.collection]}


@dataclass(slots=True)
class CreateCollection(Rpc):
    method = "CreateCollection"
    repeatable = False
    definition: Definition
    partition_keys: Sequence[str]
    description: str
    properties: Mapping[str, str]
    shards: int
    consistency_level: str

    def arguments(self, protos: Protos) -> dict[str, Any]:
        fields = [
            {
                "name": column.name,
                "data_type": column.type,
                "element_type": column.element,
                "type_params": pairs(column.params),
                "is_primary_key": column.name == self.definition.primary,
                "is_partition_key": column.name in self.partition_keys,
                "is_function_output": column.name in self.definition.bm25.values(),
            }
            for column in self.definition.columns.values()
        ]
        functions = [
            {"name": output, "type": "BM25", "input_field_names": [text], "output_field_names": [output]}
            for text, output in self.definition.bm25.items()
        ]
        schema = protos.schema.CollectionSchema(
            name=self.collection, description=self.description, fields=fields, functions=functions
        )
        return {
            "collection_name": self.collection,
            "schema": schema.SerializeToString(),
            "properties": pairs(self.properties),
            "shards_num": self.shards,
            "consistency_level": self.consistency_level,
        }


@dataclass(slots=True)
class CreateIndex(Rpc):
    method = "CreateIndex"
    column: Column

    def arguments(self, protos: Protos) -> dict[str, Any]:
        name, params = self.column.name, pairs(self.column.index)
        return {"collection_name": self.collection, "field_name": name, "index_name": name, "extra_params": params}


@dataclass(slots=True)
class Upsert(Rpc):
    """Gives Milvus's timestamp for the write."""

    method = "Upsert"
    changes_rows = True
    columns: Sequence[Column]
    rows: Sequence[Mapping[str, Any]]
    encoded: Sequence[Mapping[str, Any]]
    """The same values, as the fields of FieldData messages."""
    floats: Mapping[str, bytes]
    """The data of the float vector columns, by name."""
    partial: bool = False

    def message(self, protos: Protos) -> Any:
        request = protos.milvus.UpsertRequest(
            collection_name=self.collection,
            num_rows=len(self.rows),
            fields_data=self.encoded,
            partial_update=self.partial,
        )
        for column in request.fields_data:
            if floats := self.floats.get(column.field_name):
                # A FloatArray has the wire form of one bytes item, which spares making a Python float of each number.
                column.vectors.float_vector.MergeFromString(protos.schema.BytesArray(data=[floats]).SerializeToString())
        return request

    def read(self, reply: Any) -> int:
        return int(reply.timestamp)


@dataclass(slots=True)
class Delete(Rpc):
    """Gives Milvus's timestamp for the write."""

    method = "Delete"
    changes_rows = True
    expr: str

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {"collection_name": self.collection, "expr": self.expr}

    def read(self, reply: Any) -> int:
        return int(reply.timestamp)


@dataclass(slots=True)
class Query(_Read):
    """Gives the values of each column, by name."""

    method = "Query"
    definition: Definition
    expr: str
    output_fields: Sequence[str]
    consistency: Consistency
    limit: int | None = None
    """With a limit, the rows come in key order."""

    def arguments(self, protos: Protos) -> dict[str, Any]:
        return {
            "collection_name": self.collection,
            "expr": self.expr,
            "output_fields": self.output_fields,
            "query_params": pairs({"limit": self.limit, "iterator": "True"} if self.limit else {}),
            **self.consistency.arguments(),
        }

    def read(self, reply: Any) -> dict[str, list[Any]]:
        return {data.field_name: decode(data) for data in reply.fields_data}

    def show(self) -> Any:
        return {
            "method": "query",
            "collection_name": self.collection,
            "filter": self.expr,
            "output_fields": list(self.output_fields),
            **self.consistency.show(),
        }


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


@dataclass(slots=True)
class _Ranking(_Read):
    """Gives the hits of each query."""

    output_fields: Sequence[str]
    id_column: str | None
    """The output field to take ids from, where that is not the primary key."""
    consistency: Consistency

    def read(self, reply: Any) -> list[Ranked]:
        results = reply.results
        scores, counts = list(results.scores), list(results.topks)
        if not scores:
            return []
        if self.id_column is None:
            ids = list(getattr(results.ids, results.ids.WhichOneof("id_field")).data)
        else:
            ids = next((decode(data) for data in results.fields_data if data.field_name == self.id_column), [])
        if len(ids) != len(scores):
            raise EngineUnavailableError(f"Milvus answered with {len(ids)} ids and {len(scores)} scores.")
        return [
            Ranked(ids[end - count : end], scores[end - count : end])
            for count, end in zip(counts, accumulate(counts), strict=True)
        ]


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
