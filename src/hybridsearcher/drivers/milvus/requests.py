"""The calls to Milvus, as data, each with its gRPC message and the reading of its reply.

`client.py` makes the same calls through the caller's `MilvusClient`, with the same results.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from hybridsearcher.drivers.milvus.fielddata import decode
from hybridsearcher.drivers.milvus.layout import Column, Definition
from hybridsearcher.drivers.steps import Request, Steps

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


class ReadRpc(Rpc):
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


class GetVersion(ReadRpc):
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


class DescribeIndexes(ReadRpc):
    """Gives the parameters of each index, by its column."""

    method = "DescribeIndex"

    def read(self, reply: Any) -> dict[str, dict[str, str]]:
        return {index.field_name: _mapping(index.params) for index in reply.index_descriptions}


class Load(Rpc):
    method = "LoadCollection"


class IsLoaded(ReadRpc):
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
class Query(ReadRpc):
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
