"""The collection that `create` makes for a schema, held to the server's limits on every kind of Milvus."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hybridsearcher.analysis.analyzer import analyzers_for
from hybridsearcher.analysis.digest import digest
from hybridsearcher.drivers.declared import stored_schema
from hybridsearcher.drivers.milvus.layout import (
    DENSE_TYPES,
    DRAW,
    KEYS,
    MAX_VARCHAR_BYTES,
    METRICS,
    NO_VECTOR,
    NULLS,
    REST,
    TAGS,
    TERMS,
    USABLE_NAME,
    WEIGHTS,
    Collection,
    Column,
    DataType,
    Definition,
    Release,
)
from hybridsearcher.drivers.milvus.requests import CreateCollection, CreateIndex
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.limits import MAX_ID_BYTES, check_count
from hybridsearcher.schema import DenseField, Field, Schema, TextField

SCHEMA_PROPERTY = "hybridsearcher.schema"
CREATED_PROPERTY = "hybridsearcher.created"
ADDED_PROPERTY = "hybridsearcher.added."
BM25_PREFIX = "_hs_bm25_"
STANDARD_ANALYZER = {"type": "standard"}

_WHITESPACE_ANALYZER = {"tokenizer": "whitespace"}
_LITE_VARCHAR_LENGTH = 2**24
_DIMENSIONS = range(2, 32_768 + 1)
_MAX_ARRAY_ITEMS = 4_096
_DEFAULT_VECTOR_FIELDS = 4
_CREATE_OPTIONS = {
    "max_vector_fields": _DEFAULT_VECTOR_FIELDS,
    "max_fields": 64,
    "num_shards": 1,
    "consistency_level": "Bounded",
}
_FIELD_OPTIONS = ("analyzer_params", "index_type", "params", "is_partition_key")
_TYPES = {
    "text": DataType.VARCHAR,
    "str": DataType.VARCHAR,
    "int": DataType.INT64,
    "datetime": DataType.INT64,
    "float": DataType.DOUBLE,
    "bool": DataType.BOOL,
    "date": DataType.INT64,
    "dense": DataType.FLOAT_VECTOR,
    "sparse": DataType.SPARSE_FLOAT_VECTOR,
}


def column_names(schema: Schema) -> dict[str, str]:
    """Each field's column, by path. Collections are read by this rule, so it is part of the stored format."""
    return {
        path: path if USABLE_NAME.fullmatch(path) else f"_hs_{place}_{re.sub('[^A-Za-z0-9]', '_', path)[:100]}"
        for place, (path, leaf) in enumerate(schema.leaves.items())
        if leaf.kind != "opaque"
    }


def plan(name: str, release: Release, schema: Schema, options: Mapping[str, Any]) -> Definition:
    settings = _settings(options)
    names = column_names(schema)
    key = _varchar("id", MAX_ID_BYTES) if schema.id_type is str else Column("id", DataType.INT64)
    columns = [key, *(_column(column, path, schema.leaves[path], release) for path, column in names.items())]
    columns += [Column(REST, DataType.JSON), _array(f"{NULLS}_{secrets.token_hex(8)}", DataType.BOOL)]
    columns.append(Column(KEYS, DataType.JSON))
    by_name = {column.name: column for column in columns}

    own = _engine_analyzed(schema)
    analyzers = analyzers_for(schema, own)
    vectors = len(schema.vectors) + len(own) + bool(analyzers)
    _check_room("vector fields, counting one for each BM25 index", vectors, "max_vector_fields", settings)
    # One BM25 function reads one column. The fields that find no room for their own share the last.
    term_columns = min(len(analyzers), settings["max_vector_fields"] - vectors + 1)
    columns_on_a_server = len(by_name) + len(own) + 2 * term_columns + (not vectors)
    _check_room("columns, counting hidden ones", columns_on_a_server, "max_fields", settings)

    searched = {names[path]: by_name[names[path]].index for path in own}
    if release.python_lite:
        hidden = [_varchar(TAGS, _LITE_VARCHAR_LENGTH)]
        if analyzers:
            weights = Column(WEIGHTS, DataType.SPARSE_FLOAT_VECTOR, index=_sparse_index({}, "IP"))
            hidden += [_varchar(f"{TERMS}0", _LITE_VARCHAR_LENGTH), weights, Column(DRAW, DataType.INT32)]
    else:
        hidden = [_text(f"{TERMS}{number}", _WHITESPACE_ANALYZER, release) for number in range(term_columns)]
        searched |= {column.name: by_name[names[path]].index for column, path in zip(hidden, analyzers, strict=False)}
    by_name |= {column.name: column for column in hidden}
    for path in schema.of_type(TextField):
        by_name[names[path]] = replace(by_name[names[path]], index={})
    bm25 = {text: BM25_PREFIX + text for text in searched}
    for text, output in bm25.items():
        by_name[output] = Column(output, DataType.SPARSE_FLOAT_VECTOR, index=_sparse_index(searched[text], "BM25"))
    if not vectors:
        index = {"index_type": "FLAT", "metric_type": "L2"}
        by_name[NO_VECTOR] = Column(NO_VECTOR, DataType.FLOAT_VECTOR, params={"dim": "2"}, index=index)
    return Definition(name, key.name, by_name, bm25, stored_schema(schema, analyzers))


def options_like(definition: Definition) -> dict[str, Any]:
    """For a collection that takes the place of this one."""
    kinds = (*DENSE_TYPES, DataType.SPARSE_FLOAT_VECTOR)
    vectors = sum(column.type in kinds for column in definition.columns.values())
    return {
        # The server refuses more than it is set to allow.
        "max_fields": 10_000,
        "max_vector_fields": max(vectors, _DEFAULT_VECTOR_FIELDS),
        "num_shards": definition.shards,
        "consistency_level": definition.consistency_level,
    }


def needs_columns(collection: Collection, extended: Schema) -> bool:
    """Whether the new fields of a schema cannot do with the columns that are there."""
    new = {path: leaf for path, leaf in extended.leaves.items() if path not in collection.found.leaves}
    return any(
        path in extended.vectors or _options(leaf) or (leaf.kind == "text" and not collection.term_places)
        for path, leaf in new.items()
    )


def added_properties(fields: Mapping[str, Any], earlier: int) -> dict[str, str]:
    """Each value is the field's place in the order, and its schema."""
    schemas = {name: Schema({name: node}) for name, node in fields.items()}
    return {
        ADDED_PROPERTY + digest(name): f"{place:06} {stored_schema(schema, analyzers_for(schema))}"
        for place, (name, schema) in enumerate(schemas.items(), earlier)
    }


def create_collection(
    definition: Definition, release: Release, schema: Schema, options: Mapping[str, Any]
) -> CreateCollection:
    settings = _settings(options)
    partition_keys = [
        name for path, name in column_names(schema).items() if _options(schema.leaves[path]).get("is_partition_key")
    ]
    # Lite 2 forgets properties.
    description = f"{SCHEMA_PROPERTY}={definition.stored_schema}" if release.old_lite else ""
    properties = {SCHEMA_PROPERTY: str(definition.stored_schema)}
    if definition.created:
        properties[CREATED_PROPERTY] = definition.created
    return CreateCollection(
        definition.name,
        definition,
        partition_keys,
        description,
        properties,
        settings["num_shards"],
        settings["consistency_level"],
    )


def create_indexes(definition: Definition) -> list[CreateIndex]:
    return [CreateIndex(definition.name, column) for column in definition.columns.values() if column.index]


def _settings(options: Mapping[str, Any]) -> dict[str, Any]:
    _check_names("create", options, tuple(_CREATE_OPTIONS))
    settings: dict[str, Any] = {**_CREATE_OPTIONS, **options}
    for name in ("max_vector_fields", "max_fields", "num_shards"):
        check_count(f"The Milvus option {name}", settings[name])
    if settings["consistency_level"] not in ("Strong", "Bounded", "Session", "Eventually"):
        raise InvalidInputError('consistency_level is "Strong", "Bounded", "Session" or "Eventually".')
    return settings


def _check_names(owner: str, options: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for name in options:
        if name not in known:
            raise InvalidInputError(f"Unknown Milvus option {shown(name)} for {owner}; it takes {', '.join(known)}.")


def _check_room(what: str, count: int, option: str, settings: Mapping[str, Any]) -> None:
    if count > settings[option]:
        raise UnsupportedError(
            f"This schema needs {count} {what}; a Milvus server allows {settings[option]}. If yours is set to allow "
            f'more, pass engine_options={{"milvus": {{"{option}": {count}}}}} to create.'
        )


def _options(leaf: Field) -> Mapping[str, Any]:
    return leaf.engine_options.get("milvus", {})


def _varchar(name: str, max_bytes: int = MAX_VARCHAR_BYTES, **params: str) -> Column:
    return Column(name, DataType.VARCHAR, params={"max_length": str(max_bytes), **params})


def _array(name: str, element: DataType, **params: str) -> Column:
    return Column(name, DataType.ARRAY, element, params={"max_capacity": str(_MAX_ARRAY_ITEMS), **params})


def _column(name: str, path: str, leaf: Field, release: Release) -> Column:
    options = _options(leaf)
    _check_names(f"the field {path!r}", options, _FIELD_OPTIONS)
    index = {option: options[option] for option in ("index_type", "params") if option in options}
    if leaf.kind.startswith("list["):
        item = leaf.kind.removeprefix("list[").removesuffix("]")
        params = {"max_length": str(MAX_VARCHAR_BYTES)} if item == "str" else {}
        return replace(_array(name, _TYPES[item], **params), index=index)
    column = Column(name, _TYPES[leaf.kind])
    if isinstance(leaf, TextField):
        # With the standard analyser, other programs can use text_match on the field.
        column = _text(name, options.get("analyzer_params") or STANDARD_ANALYZER, release)
    elif isinstance(leaf, DenseField):
        if leaf.dim not in _DIMENSIONS:
            raise UnsupportedError(f"{path!r} has {leaf.dim:,} dimensions; Milvus takes 2 to {_DIMENSIONS[-1]:,}.")
        column = replace(column, params={"dim": str(leaf.dim)})
        index = {"index_type": "FLAT" if release.lite else "AUTOINDEX", **index, "metric_type": METRICS[leaf.metric]}
    elif leaf.kind == "sparse":
        index = _sparse_index(index, "IP")
    elif leaf.kind == "str":
        column = _varchar(name)
    return replace(column, index=index)


def _engine_analyzed(schema: Schema) -> list[str]:
    return [path for path, leaf in schema.of_type(TextField).items() if _options(leaf).get("analyzer_params")]


def _text(name: str, analyzer: Mapping[str, Any], release: Release) -> Column:
    matches = analyzer in (STANDARD_ANALYZER, _WHITESPACE_ANALYZER) and not release.old_lite
    params = {"enable_analyzer": "true", "analyzer_params": json.dumps(analyzer)}
    return _varchar(name, MAX_VARCHAR_BYTES, **params, **({"enable_match": "true"} if matches else {}))


def _sparse_index(options: Mapping[str, Any], metric: str) -> dict[str, Any]:
    return {"index_type": "SPARSE_INVERTED_INDEX", **options, "metric_type": metric}
