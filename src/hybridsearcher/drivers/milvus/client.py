"""The calls to Milvus, made through the public methods of the caller's `MilvusClient`."""

from __future__ import annotations

import json
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson

from hybridsearcher.drivers.milvus import requests
from hybridsearcher.drivers.milvus.fielddata import dense_bytes, read_time, unpack_vectors
from hybridsearcher.drivers.milvus.layout import DENSE_TYPES, DYNAMIC, TERMS, Column, DataType
from hybridsearcher.drivers.milvus.search_requests import Ann, Found, HybridSearch, Search
from hybridsearcher.fusion import Ranked

Calls = Generator[tuple[str, dict[str, Any]], Any, Any]
"""Yields a method's name and arguments, and is sent what it returned, so that it serves the async client too."""

_PACKED = (DataType.FLOAT16_VECTOR, DataType.BFLOAT16_VECTOR, DataType.BINARY_VECTOR, DataType.INT8_VECTOR)


def calls(pymilvus: Any, request: requests.Rpc) -> Calls:
    named = {"collection_name": request.collection}
    match request:
        case Search(ann=ann):
            arguments = ann.show([], "search_params", "filter") | {"data": _queries(ann, request.queries)}
            return _hits(request, (yield "search", _reading(request) | arguments))
        case HybridSearch():
            return _hits(request, (yield "hybrid_search", _reading(request) | _fusion(pymilvus, request)))
        case requests.Query():
            return (yield from _query(request))
        case requests.Upsert():
            yield (
                "upsert",
                named
                | {"data": [_row(request.columns, row) for row in request.rows], "partial_update": request.partial},
            )
            return 0  # The client keeps the timestamp itself.
        case requests.Delete():
            yield "delete", named | {"filter": request.expr}
            return 0
        case requests.GetVersion():
            return (yield "get_server_version", {})
        case requests.Describe():
            return (yield "describe_collection", named)
        case requests.DescribeIndexes():
            indexes = {}
            for name in (yield "list_indexes", named):
                if index := (yield "describe_index", named | {"index_name": name}):
                    indexes[index["field_name"]] = index
            return indexes
        case requests.IsLoaded():
            return (yield "get_load_state", named)["state"] == requests.LOADED
        case requests.Load():
            yield "load_collection", named
        case requests.Drop():
            yield "drop_collection", named
        case requests.ListCollections():
            return (yield "list_collections", {})
        case requests.Rename():
            yield "rename_collection", {"old_name": request.collection, "new_name": request.new_name}
        case requests.SetProperties():
            yield "alter_collection_properties", named | {"properties": dict(request.properties)}
        case requests.Flush():
            yield "flush", named
        case requests.CreateCollection():
            yield "create_collection", named | _collection(pymilvus, request)
        case requests.CreateIndex(column=column):
            params = pymilvus.MilvusClient.prepare_index_params(column.name, index_name=column.name, **column.index)
            yield "create_index", named | {"index_params": params}
        case _:
            raise TypeError(f"{type(request).__name__} has no method of MilvusClient.")
    return None


def _reading(request: Search | HybridSearch | requests.Query) -> dict[str, Any]:
    fields = list(request.output_fields)
    return {"collection_name": request.collection, "output_fields": fields, **request.consistency.show()}


def _queries(ann: Ann, queries: Sequence[Any]) -> list[Any]:
    if ann.data_type == DataType.SPARSE_FLOAT_VECTOR:
        return list(map(dict, queries))
    return [_vector(ann.data_type, query) for query in queries] if ann.data_type in DENSE_TYPES else list(queries)


def _vector(data_type: int, values: Any) -> Any:
    vector = np.asarray(values, np.float32)
    if data_type == DataType.BFLOAT16_VECTOR:
        return dense_bytes(data_type, vector)
    return vector.astype(np.float16) if data_type == DataType.FLOAT16_VECTOR else vector.tolist()


def _fusion(pymilvus: Any, request: HybridSearch) -> dict[str, Any]:
    params = json.loads(request.ranker.params)
    ranker = pymilvus.RRFRanker(params["k"]) if "k" in params else pymilvus.WeightedRanker(*params["weights"])
    legs = [ann.show([], "param", "expr") | {"data": _queries(ann, queries)} for ann, queries in request.legs]
    return {"reqs": [pymilvus.AnnSearchRequest(**leg) for leg in legs], "ranker": ranker, "limit": request.ranker.limit}


def _hits(request: Search | HybridSearch, result: Any) -> Found:
    column = request.id_column
    lists = [
        Ranked([hit["entity"][column] for hit in hits] if column else list(hits.ids), list(hits.distances))
        for hits in result
    ]
    names = [name for name in request.output_fields if name.startswith(TERMS)]
    return Found(lists, [hit["entity"][name] for name in names for hits in result for hit in hits])


def _query(request: requests.Query) -> Calls:
    arguments, known = _reading(request) | {"filter": request.expr}, request.definition.columns
    if request.limit:
        if request.definition.number and not request.definition.strong:
            # The client drops the consistency level of an iterator, so a plain read first makes the server catch up.
            yield "query", arguments | {"output_fields": [request.definition.primary], "limit": 1}
        arguments |= {"limit": request.limit, "iterator": "True"}
    rows = list((yield "query", arguments))
    columns = {
        name: _values(known.get(name), [row[name] for row in rows])
        for name in request.output_fields
        if name != DYNAMIC and (not rows or name in rows[0])
    }
    if DYNAMIC in request.output_fields:
        columns[DYNAMIC] = [{name: value for name, value in row.items() if name not in known} for row in rows]
    return columns


def _values(column: Column | None, values: list[Any]) -> list[Any]:
    return values if column is None else [None if value is None else _value(column, value) for value in values]


def _value(column: Column, value: Any) -> Any:
    if column.type == DataType.FLOAT_VECTOR and isinstance(value, Sequence) and not isinstance(value, str):
        return np.asarray(value, np.float32)
    if column.type in _PACKED:
        return unpack_vectors(column.type, b"".join(value), int(column.params["dim"]))[0]
    if column.type == DataType.ARRAY and not isinstance(value, str | int | float):
        return list(value)
    return read_time(value) if column.type == DataType.TIMESTAMPTZ else value


def _row(columns: Sequence[Column], row: Mapping[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for column in columns:
        if (value := row.get(column.name)) is None:
            continue
        if column.name == DYNAMIC:
            given = orjson.loads(value) | given
        elif column.type == DataType.JSON:
            given[column.name] = value.decode()  # The client takes a string for JSON text.
        elif column.type in DENSE_TYPES:
            given[column.name] = _vector(column.type, value)
        else:
            given[column.name] = list(value) if column.type == DataType.ARRAY else value
    return given


def _collection(pymilvus: Any, request: requests.CreateCollection) -> dict[str, Any]:
    schema = pymilvus.MilvusClient.create_schema(description=request.description)
    for column in request.definition.columns.values():
        params = {key: json.loads(value) for key, value in column.params.items()}
        if column.element:
            params["element_type"] = pymilvus.DataType(column.element)
        primary, partition_key = column.name == request.definition.primary, column.name in request.partition_keys
        schema.add_field(column.name, column.type, is_primary=primary, is_partition_key=partition_key, **params)
    for text, output in request.definition.bm25.items():
        schema.add_function(pymilvus.Function(output, pymilvus.FunctionType.BM25, [text], [output]))
    return {
        "schema": schema,
        "properties": dict(request.properties),
        "num_shards": request.shards,
        "consistency_level": request.consistency_level,
    }
