"""A schema as the body that creates its index."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from hybridsearcher.documents import put_at
from hybridsearcher.drivers.declared import stored_schema
from hybridsearcher.drivers.lucene.analyzers import term_analyzers, terms_mapping
from hybridsearcher.drivers.lucene.columns import entries
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.http import MAX_NAME_BYTES, Json
from hybridsearcher.drivers.lucene.index import (
    DIGESTS,
    EMPTY_LISTS,
    KEY,
    KEYS,
    META,
    MICROSECONDS,
    ODD_KEYS,
    SEAL,
    TERMS,
    WRITTEN_VECTORS,
    Cluster,
)
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.schema import DenseField, Field, Schema, TextField, Tree

_LONG = {"type": "long", "coerce": False}
_PLAIN_MAPPINGS: dict[str, Json] = {
    "str": {"type": "keyword"},
    "int": _LONG,
    "float": {"type": "double", "coerce": False},
    "bool": {"type": "boolean"},
    "datetime": {"type": "date"},
    "date": {"type": "date", "format": "strict_date"},
    "opaque": {"type": "object", "enabled": False},
}
_METADATA_FIELDS = {
    *("_id", "_index", "_source", "_routing", "_ignored", "_seq_no", "_version", "_primary_term", "_field_names"),
    *("_doc_count", "_nested_path", "_data_stream_timestamp", "_feature", "_tier", "_tsid"),
}
_SHORTHANDS = {"shards": "index.number_of_shards", "replicas": "index.number_of_replicas"}
_SECTIONS = ("settings", "mappings", "aliases")
FIELD_LIMIT = "index.mapping.total_fields.limit"
USUAL_FIELD_LIMIT = 1_000


def write_alias_prefix(name: str) -> str:
    return f"{name}-hs-"


def creation_body(dialect: Dialect, cluster: Cluster, name: str, schema: Schema, options: Mapping[str, Any]) -> Json:
    settings: Json = {} if cluster.serverless else {"index.number_of_shards": 1}
    settings |= dialect.index_settings(cluster, dense=bool(schema.of_type(DenseField)))
    settings |= chosen_settings(name, options)

    mappings = merged(
        {"dynamic": "strict", "properties": visible_properties(dialect, schema)}, options.get("mappings", {})
    )
    visible = dict(entries(mappings))
    analyzers = term_analyzers(dialect.engine, schema, visible)
    ours = {
        "_meta": {META: stored_schema(schema, analyzers)},
        "properties": hidden_properties(schema, visible, analyzers),
    }
    mappings = merged(ours, mappings)
    if (fields := count_fields(mappings["properties"])) > USUAL_FIELD_LIMIT:
        settings.setdefault(FIELD_LIMIT, fields)
    return {
        "settings": settings,
        "mappings": mappings,
        "aliases": dict(options.get("aliases", {})),
    }


def chosen_settings(name: str, options: Mapping[str, Any]) -> Json:
    """The settings among the `engine_options` of `create`, once those and the name are checked."""
    if name != name.lower():
        raise InvalidInputError(f"The index name {shown(name)} must be in lower case.")
    if unknown := options.keys() - {*_SHORTHANDS, *_SECTIONS}:
        raise InvalidInputError(
            f"engine_options for create takes {', '.join([*_SHORTHANDS, *_SECTIONS])}, not {shown(min(unknown))}."
        )
    if not all(isinstance(options.get(section, {}), Mapping) for section in _SECTIONS):
        raise InvalidInputError(f"In engine_options, each of {', '.join(_SECTIONS)} is a mapping.")
    shorthands = {setting: options[option] for option, setting in _SHORTHANDS.items() if option in options}
    return _flatten(options.get("settings", {})) | shorthands


def visible_properties(dialect: Dialect, schema: Schema) -> Json:
    for path in schema.of_type(DenseField):
        if refused := set(path) & set(dialect.not_in_vector_names):
            raise UnsupportedError(f"The engine refuses {min(refused)!r} in the name of a vector field: {shown(path)}.")
    if taken := _METADATA_FIELDS & schema.tree.keys():
        raise UnsupportedError(f"The engine keeps the field name {min(taken)!r} for itself.")
    return _properties(dialect, schema.tree)


def with_write_alias(name: str, body: Json) -> Json:
    """Add a hidden alias for writes, since only a write through an alias can be told never to create the index.

    Its random suffix tells this index from a later one with the same name.
    """
    alias = write_alias_prefix(name) + secrets.token_hex(4)
    return body if len(alias.encode()) > MAX_NAME_BYTES else merged(body, {"aliases": {alias: {"is_hidden": True}}})


def merged(ours: Json, theirs: Mapping[str, Any]) -> Json:
    result = dict(ours)
    for name, value in theirs.items():
        both = isinstance(value, Mapping) and isinstance(result.get(name), dict)
        result[name] = merged(result[name], value) if both else value
    return result


def _flatten(settings: Mapping[str, Any]) -> Json:
    def entries(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            if isinstance(value, Mapping):
                yield from entries(value, f"{prefix}{name}.")
            else:
                yield f"index.{(prefix + name).removeprefix('index.')}", value

    return dict(entries(settings, ""))


def _properties(dialect: Dialect, tree: Tree) -> Json:
    properties = {}
    for name, node in tree.items():
        if name.isspace():
            raise UnsupportedError(f"The engine refuses a field name of white space alone, such as {shown(name)}.")
        if not isinstance(node, dict):
            properties[name] = _leaf_mapping(dialect, node)
        elif node:
            properties[name] = {"dynamic": False, "properties": _properties(dialect, node)}
        else:
            properties[name] = _PLAIN_MAPPINGS["opaque"]
    return properties


def _leaf_mapping(dialect: Dialect, leaf: Field) -> Json:
    if isinstance(leaf, DenseField):
        if leaf.dim > dialect.max_dimensions:
            raise UnsupportedError(
                f"A vector of {leaf.dim:,} dimensions is past the engine's limit of {dialect.max_dimensions:,}."
            )
        mapping = dialect.dense_mapping(leaf)
    elif isinstance(leaf, TextField):
        mapping = {"type": "text", "analyzer": "standard"}  # For other tools. Our searches use the field's terms.
    elif leaf.kind == "sparse":
        mapping = {"type": dialect.sparse_type}
    else:
        mapping = _PLAIN_MAPPINGS[leaf.kind.removeprefix("list[").removesuffix("]")]
        if leaf.kind.startswith("list") or leaf.kind == "date":  # Also for a login that sees only `_field_caps`.
            mapping = mapping | {"meta": {"kind": leaf.kind}}
    return merged(mapping, leaf.engine_options.get(dialect.engine, {}))


def hidden_properties(
    schema: Schema, visible: Mapping[str, Json], term_fields: Collection[str], *, announce: bool = True
) -> Json:
    hidden: Json = {
        KEY: _LONG if schema.id_type is int else {"type": "keyword"},
        EMPTY_LISTS: {"type": "keyword"},
        ODD_KEYS: _PLAIN_MAPPINGS["opaque"],
        KEYS: {"type": "keyword"},
        SEAL: {"type": "keyword", "doc_values": False},
        DIGESTS: _LONG,
        WRITTEN_VECTORS: _PLAIN_MAPPINGS["opaque"],
    }
    for path, leaf in schema.leaves.items():
        if leaf.kind == "datetime":
            put_at(hidden, f"{MICROSECONDS}.{path}".replace(".", ".properties."), _LONG)
        elif isinstance(leaf, TextField) and path in term_fields:
            terms = terms_mapping(leaf, visible[path], announce=announce)
            put_at(hidden, f"{TERMS}.{path}".replace(".", ".properties."), terms)
    return hidden


def count_fields(properties: Json) -> int:
    return sum(1 + count_fields(node.get("properties") or node.get("fields") or {}) for node in properties.values())
