"""The collection that `create` makes for a schema, held to the server's limits on every kind of Milvus."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from hybridsearcher.drivers.declared import stored_schema
from hybridsearcher.drivers.milvus.layout import (
    ALL_TEXT,
    MAX_VARCHAR_BYTES,
    METRICS,
    NO_VECTOR,
    NULLS,
    REST,
    USABLE_NAME,
    Column,
    DataType,
    Definition,
    Release,
)
from hybridsearcher.drivers.milvus.requests import CreateCollection, CreateIndex
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.legs import default_text_fields
from hybridsearcher.limits import MAX_ID_BYTES, check_count
from hybridsearcher.schema import DenseField, Field, Schema, TextField

SCHEMA_PROPERTY = "hybridsearcher.schema"
BM25_PREFIX = "_hs_bm25_"
STANDARD_ANALYZER = {"type": "standard"}

_DIMENSIONS = range(2, 32_768 + 1)
_MAX_ARRAY_ITEMS = 4_096
_CREATE_OPTIONS = {"max_vector_fields": 4, "max_fields": 64, "num_shards": 1, "consistency_level": "Bounded"}
_FIELD_OPTIONS = ("analyzer_params", "index_type", "params", "is_partition_key")
_TYPES = {
    "text": DataType.VARCHAR,
    "str": DataType.VARCHAR,
    "int": DataType.INT64,
    "datetime": DataType.INT64,
    "float": DataType.DOUBLE,
    "bool": DataType.BOOL,
    "list[str]": DataType.ARRAY,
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
    by_name = {column.name: column for column in columns}

    # One BM25 function reads one column, so the default search needs the text fields joined in another.
    needed, optional = [names[path] for path in schema.of_type(TextField)], []
    texts = [names[path] for path in default_text_fields(schema)]
    analyzers = {by_name[text].params["analyzer_params"] for text in texts}
    if len(texts) > 1 and len(analyzers) == 1:
        by_name[ALL_TEXT] = _varchar(ALL_TEXT, enable_analyzer="true", analyzer_params=analyzers.pop())
        needed, optional = [ALL_TEXT, *(text for text in needed if text not in texts)], texts
    vectors = len(schema.vectors) + len(needed)
    _check_room("vector fields, counting one for each BM25 index", vectors, "max_vector_fields", settings)
    searched = needed + optional[: settings["max_vector_fields"] - vectors]

    bm25 = {text: BM25_PREFIX + text for text in searched}
    for text, output in bm25.items():
        index = {"index_type": "SPARSE_INVERTED_INDEX", **by_name[text].index, "metric_type": "BM25"}
        by_name[output] = Column(output, DataType.SPARSE_FLOAT_VECTOR, index=index)
    for text in (*needed, *optional):
        by_name[text] = replace(by_name[text], index={})
    if not vectors:
        index = {"index_type": "FLAT", "metric_type": "L2"}
        by_name[NO_VECTOR] = Column(NO_VECTOR, DataType.FLOAT_VECTOR, params={"dim": "2"}, index=index)
    _check_room("columns, counting hidden ones", len(by_name), "max_fields", settings)
    return Definition(name, key.name, by_name, bm25, stored_schema(schema))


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
    column = Column(name, _TYPES[leaf.kind])
    if isinstance(leaf, TextField):
        analyzer = options.get("analyzer_params") or _analyzer(path, leaf.language, release)
        column = _varchar(name, enable_analyzer="true", analyzer_params=json.dumps(analyzer))
        if analyzer == STANDARD_ANALYZER and not release.old_lite:
            column = replace(column, params={**column.params, "enable_match": "true"})
    elif isinstance(leaf, DenseField):
        if leaf.dim not in _DIMENSIONS:
            raise UnsupportedError(f"{path!r} has {leaf.dim:,} dimensions; Milvus takes 2 to {_DIMENSIONS[-1]:,}.")
        column = replace(column, params={"dim": str(leaf.dim)})
        index = {"index_type": "FLAT" if release.lite else "AUTOINDEX", **index, "metric_type": METRICS[leaf.metric]}
    elif leaf.kind == "sparse":
        index = {"index_type": "SPARSE_INVERTED_INDEX", **index, "metric_type": "IP"}
    elif leaf.kind == "str":
        column = _varchar(name)
    elif leaf.kind == "list[str]":
        column = _array(name, DataType.VARCHAR, max_length=str(MAX_VARCHAR_BYTES))
    return replace(column, index=index)


def _analyzer(path: str, language: str | None, release: Release) -> Mapping[str, Any]:
    if language is None:
        return STANDARD_ANALYZER
    if release.python_lite:
        if language == "zh" and find_spec("jieba"):
            return {"tokenizer": "jieba"}
        offer = 'Milvus Lite has no stemmer, and segments only "zh", with the jieba package installed'
    elif language == "en":
        return {"type": "english"}
    elif language == "zh":
        return {"tokenizer": "jieba", "filter": ["lowercase", "cnalphanumonly"]}
    elif language in ("ja", "ko") and release.number >= (2, 5, 11):
        return {"tokenizer": "icu", "filter": ["lowercase", "removepunct"]}
    else:
        offer = 'Milvus serves "en" and "zh", and from 2.5.11 "ja" and "ko"'
    raise UnsupportedError(
        f"The language {shown(language)} of {path!r} cannot be served: {offer}. Leave the language out, or give "
        'the field engine_options={"milvus": {"analyzer_params": ...}}.'
    )
