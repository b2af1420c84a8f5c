"""From what Milvus says of a collection, ours or anybody's, to its schema."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from types import GenericAlias
from typing import Any

from hybridsearcher.analysis.analyzer import Analyzer
from hybridsearcher.capabilities import TEXT_CAPABILITIES
from hybridsearcher.drivers.declared import left_out, read_stored, reconcile, until_upgraded
from hybridsearcher.drivers.milvus import keys
from hybridsearcher.drivers.milvus.layout import (
    ALL_TEXT,
    DENSE_TYPES,
    MAX_VARCHAR_BYTES,
    METRICS,
    TERMS,
    Collection,
    Column,
    DataType,
    Definition,
    Release,
    TermPlace,
)
from hybridsearcher.drivers.milvus.schema import (
    ADDED_PROPERTY,
    BM25_PREFIX,
    CREATED_PROPERTY,
    SCHEMA_PROPERTY,
    column_names,
)
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.limits import MAX_ID_BYTES, Limits
from hybridsearcher.query.legs import default_text_fields
from hybridsearcher.schema import (
    DenseField,
    OpaqueField,
    Schema,
    SparseField,
    TextField,
    can_name_field,
)

CONDITIONAL_WRITES = ("update", "conditional_updates", "scoped_writes")
_BM25_FUNCTION = 1
_CONSISTENCY_LEVELS = {0: "Strong", 1: "Session", 3: "Eventually"}
_SINCE_FORMAT_2 = (TEXT_CAPABILITIES - {"typos"}) | {"text_lists", "key_filters", "add_fields"}
_INDEX_FACTS = ("index_type", "metric_type")
_PLAIN_TYPES: dict[int, Any] = {
    DataType.BOOL: bool,
    **dict.fromkeys((DataType.INT8, DataType.INT16, DataType.INT32, DataType.INT64), int),
    **dict.fromkeys((DataType.FLOAT, DataType.DOUBLE), float),
    DataType.VARCHAR: str,
}
_LIST_TYPES = {element: GenericAlias(list, kind) for element, kind in _PLAIN_TYPES.items() if kind is not bool}
_ANY_JSON = OpaqueField("JSON")
_METRIC_NAMES: dict[Any, Any] = {theirs: ours for ours, theirs in METRICS.items()}


def read_definition(name: str, described: Mapping[str, Any], indexes: Mapping[str, Mapping[str, Any]]) -> Definition:
    """From the results of `Describe` and `DescribeIndexes`."""
    fields = [field for field in described["fields"] if not field.get("is_dynamic")]
    columns = {
        field["name"]: Column(
            field["name"],
            int(field["type"]),
            int(field.get("element_type", 0)),
            field.get("nullable", False),
            "default_value" in field,
            _params(field),
            {key: value for key, value in indexes.get(field["name"], {}).items() if key in _INDEX_FACTS},
        )
        for field in fields
    }
    primary = next(field["name"] for field in fields if field.get("is_primary"))
    bm25 = {
        function["input_field_names"][0]: function["output_field_names"][0]
        for function in described["functions"]
        if function["type"] == _BM25_FUNCTION
    }
    # Lite 2 does not list functions.
    bm25 |= {name.removeprefix(BM25_PREFIX): name for name in columns if name.startswith(BM25_PREFIX)}
    read_only = None
    if described["auto_id"]:
        read_only = "Milvus makes up its keys (auto_id), so an upsert would store each document under a new id"
    elif len(bm25) < len(described["functions"]):
        read_only = "Milvus computes some of its vectors itself"
    stored = described["properties"].get(SCHEMA_PROPERTY)
    if stored is None and described["description"].startswith(f"{SCHEMA_PROPERTY}="):
        stored = described["description"].partition("=")[2]
    added = sorted(value for key, value in described["properties"].items() if key.startswith(ADDED_PROPERTY))
    return Definition(
        name,
        primary,
        columns,
        bm25,
        stored,
        dynamic=described["enable_dynamic_field"],
        read_only=read_only,
        number=described["collection_id"],
        consistency_level=_CONSISTENCY_LEVELS.get(described["consistency_level"], "Bounded"),
        shards=described["num_shards"] or 1,
        aliases=tuple(described["aliases"]),
        added=tuple(value.partition(" ")[2] for value in added),
        created=described["properties"].get(CREATED_PROPERTY, ""),
    )


def describe(
    definition: Definition,
    release: Release,
    *,
    identity: str,
    id_field: str | None = None,
    declared: Schema | None = None,
    dynamic: Mapping[str, Any] | None = None,
    created: str = "",
    file_stamp: str = "",
    exclusive: bool = False,
    parked: bool = False,
) -> Collection:
    """`dynamic` has the type of each dynamic field that is known."""
    dynamic = dynamic or {}
    key, read_only = _key(definition, id_field), definition.read_only
    if key.name != definition.primary:
        read_only = f"Milvus replaces rows by the primary key {definition.primary!r}, not by id_field"
    if parked:
        read_only = "it is being rebuilt. If that was stopped, run `hybridsearcher upgrade URL` to finish it"
    analyzers: dict[str, Analyzer] = {}
    term_places = {}
    if definition.stored_schema is None:
        found = _foreign_schema(definition, key, dynamic)
        names = {name: name for name in found.leaves if name in definition.columns}
    else:
        found, _, first_analyzers = read_stored(definition.stored_schema)
        analyzers |= first_analyzers
        names = column_names(found)
        if missing := [path for path, name in names.items() if name not in definition.columns]:
            raise UnsupportedError(f"The collection has lost the column of {missing[0]!r} since it was created.")
        last = sum(name.startswith(TERMS) for name in definition.columns) - 1
        for place, path in enumerate(analyzers):
            term_places[path] = TermPlace(f"{TERMS}{min(place, last)}", f"{place}:" if place > last else "")
        for added in map(read_stored, definition.added):
            found, analyzers = found.extended(added.schema.tree), analyzers | dict(added.analyzers)
            term_places |= {path: TermPlace(f"{TERMS}{last}", f"{keys.key(path)[:6]}:") for path in added.analyzers}
    # What rows happen to hold cannot contradict the caller.
    reconcile_with = found if definition.stored_schema else _foreign_schema(definition, key, {})
    schema = found if declared is None else reconcile(reconcile_with, declared)
    columns = {path: definition.columns[name] for path, name in names.items()}
    shown_names = {key.name, *names.values(), *definition.bm25.values()}
    internal = {name: column for name, column in definition.columns.items() if name not in shown_names}
    texts = {path: column for path, column in columns.items() if path in found.of_type(TextField)}
    bm25 = {
        path: definition.bm25[name] for path, name in (names | {ALL_TEXT: ALL_TEXT}).items() if name in definition.bm25
    }
    joined = tuple(default_text_fields(found)) if ALL_TEXT in bm25 else ()
    losses = left_out(found, schema)
    if "id" in definition.columns and key.name != "id":
        losses.append('The column "id" is not the key, and is read only with id_field="id".')
    elif "id" in dynamic:
        losses.append('The key is presented as "id", which hides the dynamic field of that name.')
    notes = _notes(
        definition, release, joined, [path for path in texts if path not in bm25 and path not in analyzers], read_only
    )
    return Collection(
        engine="milvus",
        version=release.version,
        schema=schema,
        identity=identity,
        created=created,
        hidden=frozenset(found.tree.keys() - schema.tree.keys()),
        analyzers={path: column.params.get("analyzer_params", "standard") for path, column in texts.items()}
        | {path: analyzer.name for path, analyzer in analyzers.items()},
        term_analyzers=analyzers,
        lacks=_lacks(definition, release, exclusive=exclusive, parked=parked),
        limits=Limits(
            id_bytes=min(MAX_ID_BYTES, int(key.params.get("max_length", MAX_ID_BYTES))),
            value_bytes=_numbers(columns, "max_length"),
            list_items=_numbers(columns, "max_capacity"),
        ),
        filterable_text=frozenset(() if definition.stored_schema else texts),
        schemaless=definition.stored_schema is None and declared is None and definition.dynamic,
        unique_ids=key.name == definition.primary,
        notes=(*notes, *losses),
        losses=frozenset(losses),
        name=definition.name,
        release=release,
        ours=definition.stored_schema is not None,
        primary=definition.columns[definition.primary],
        key=key,
        columns=columns,
        internal=internal,
        bm25=bm25,
        joined=joined,
        found=found,
        term_places=term_places,
        parked=parked,
        definition=definition,
        file_stamp=file_stamp,
        read_only=read_only,
    )


def _lacks(definition: Definition, release: Release, *, exclusive: bool, parked: bool) -> dict[str, str]:
    lacks = {}
    if definition.stored_schema is None:
        foreign = (_SINCE_FORMAT_2 - {"key_filters"}) | {"upgrade"}
        lacks = dict.fromkeys(
            sorted(foreign), "Other software made the collection. Copy it to one that `create` makes."
        )
    elif not definition.mark:
        lacks = until_upgraded(_SINCE_FORMAT_2)
    if parked:
        lacks |= dict.fromkeys(("delete", "add_fields"), "The collection is being rebuilt.")
    if release.old_lite:
        lacks |= dict.fromkeys(("upgrade", "add_fields"), "Milvus Lite 2 can neither rename nor alter a collection.")
        lacks["operators"] = "Milvus Lite 2 cannot negate a test."
    if not exclusive:
        reason = (
            "Milvus has no conditional write, so this is safe only in a Lite folder, which one process has to itself."
        )
        lacks |= dict.fromkeys(CONDITIONAL_WRITES, reason)
    return lacks


def _params(field: Mapping[str, Any]) -> dict[str, str]:
    # Lite forgets how long the items of an array may be.
    implied = {"max_length": str(MAX_VARCHAR_BYTES)} if field.get("element_type") == DataType.VARCHAR else {}
    return implied | {key: str(value) for key, value in field["params"].items()}


def _numbers(columns: Mapping[str, Column], param: str) -> dict[str, int]:
    return {path: int(column.params[param]) for path, column in columns.items() if param in column.params}


def _key(definition: Definition, id_field: str | None) -> Column:
    if definition.stored_schema is not None and id_field not in (None, definition.primary):
        raise InvalidInputError("id_field is for collections that hybridsearcher did not create.")
    key = definition.columns.get(id_field or definition.primary)
    if key is None or _PLAIN_TYPES.get(key.type) not in (str, int) or key.nullable:
        raise InvalidInputError(f"id_field {shown(id_field)} is not a VARCHAR or integer column that allows no null.")
    return key


def _foreign_schema(definition: Definition, key: Column, dynamic: Mapping[str, Any]) -> Schema:
    fields = {
        name: TextField() if name in definition.bm25 else _foreign_type(column)
        for name, column in definition.columns.items()
        if column is not key and name not in definition.bm25.values() and can_name_field(name)
    }
    others = {name: kind for name, kind in dynamic.items() if name not in definition.columns and can_name_field(name)}
    return Schema(fields | others, _PLAIN_TYPES[key.type])


def _foreign_type(column: Column) -> Any:
    metric = _METRIC_NAMES.get(column.index.get("metric_type"))
    if column.type in DENSE_TYPES and metric:
        return DenseField(int(column.params["dim"]), metric, required=not column.nullable)
    if column.type == DataType.SPARSE_FLOAT_VECTOR:
        return SparseField(required=not column.nullable)
    if column.type == DataType.ARRAY and column.element in _LIST_TYPES:
        return _LIST_TYPES[column.element]
    if column.type == DataType.TIMESTAMPTZ:
        return datetime
    name = next((known.name for known in DataType if known == column.type), f"type {column.type}")
    return _PLAIN_TYPES.get(column.type) or OpaqueField(name)


def learn_types(known: Mapping[str, Any], rows: Iterable[Mapping[str, Any] | None]) -> dict[str, Any]:
    """The types of the dynamic fields, widened to cover these rows."""
    types = dict(known)
    for row in rows:
        for name, value in (row or {}).items():
            if value is None:
                continue
            kind: Any = type(value)
            if kind is list:
                kind = list[str] if all(isinstance(item, str) for item in value) else _ANY_JSON
            if (before := types.setdefault(name, kind)) != kind:
                types[name] = float if before in (int, float) and kind in (int, float) else _ANY_JSON
    return types


def _notes(
    definition: Definition, release: Release, joined: Sequence[str], unindexed: Sequence[str], read_only: str | None
) -> Iterable[str]:
    if joined:
        yield f"The text fields {', '.join(joined)} are searched as one text, of at most 65,535 bytes in all."
    if unindexed:
        yield f"No vector field was left to search {', '.join(unindexed)} alone. Upgrading the collection mends that."
    if release.python_lite and definition.bm25:
        yield "Milvus Lite's own BM25 keeps statistics for each segment, so it ranks late documents too low."
    if definition.dynamic:
        yield "The schema lists the dynamic fields that have been met so far. Documents are read with all of theirs."
    if read_only:
        yield f"Documents cannot be written: {read_only}."
