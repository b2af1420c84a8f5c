"""A schema as the body that creates its index."""

from __future__ import annotations

import json
import secrets
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from hybridsearcher.documents import put_at
from hybridsearcher.drivers.declared import stored_schema
from hybridsearcher.drivers.languages import BIGRAM_LANGUAGES, SNOWBALL_STEMMERS
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.http import MAX_NAME_BYTES, Http, Json, encode
from hybridsearcher.drivers.lucene.index import (
    DIGESTS,
    EMPTY_LISTS,
    KEY,
    META,
    MICROSECONDS,
    ODD_KEYS,
    WRITTEN_VECTORS,
    Cluster,
)
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.schema import DenseField, Field, Schema, TextField, Tree

_LONG = {"type": "long", "coerce": False}
_PLAIN_MAPPINGS: dict[str, Json] = {
    "str": {"type": "keyword"},
    "list[str]": {"type": "keyword"},
    "int": _LONG,
    "float": {"type": "double", "coerce": False},
    "bool": {"type": "boolean"},
    "datetime": {"type": "date"},
    "opaque": {"type": "object", "enabled": False},
}
# The engines' own names, which for these languages are Snowball's. Their "english" is the older Porter stemmer.
_STEMMERS = {code: name for code, name in SNOWBALL_STEMMERS.items() if code not in ("ar", "el", "ta")}
_STEMMERS["en"] = "porter2"
_METADATA_FIELDS = {
    *("_id", "_index", "_source", "_routing", "_ignored", "_seq_no", "_version", "_primary_term", "_field_names"),
    *("_doc_count", "_nested_path", "_data_stream_timestamp", "_feature", "_tier", "_tsid"),
}
_SHORTHANDS = {"shards": "index.number_of_shards", "replicas": "index.number_of_replicas"}
_SECTIONS = ("settings", "mappings", "aliases")
_MAX_FIELDS = 1_000


def write_alias_prefix(name: str) -> str:
    return f"{name}-hs-"


def creation_body(dialect: Dialect, cluster: Cluster, name: str, schema: Schema, options: Mapping[str, Any]) -> Json:
    if name != name.lower():
        raise InvalidInputError(f"The index name {shown(name)} must be in lower case.")
    if unknown := options.keys() - {*_SHORTHANDS, *_SECTIONS}:
        raise InvalidInputError(
            f"engine_options for create takes {', '.join([*_SHORTHANDS, *_SECTIONS])}, not {shown(min(unknown))}."
        )
    if not all(isinstance(options.get(section, {}), Mapping) for section in _SECTIONS):
        raise InvalidInputError(f"In engine_options, each of {', '.join(_SECTIONS)} is a mapping.")
    for path in schema.of_type(DenseField):
        if refused := set(path) & set(dialect.not_in_vector_names):
            raise UnsupportedError(f"The engine refuses {min(refused)!r} in the name of a vector field: {shown(path)}.")
    if taken := _METADATA_FIELDS & schema.tree.keys():
        raise UnsupportedError(f"The engine keeps the field name {min(taken)!r} for itself.")

    settings: Json = {} if cluster.serverless else {"index.number_of_shards": 1}
    settings |= dialect.index_settings(cluster, dense=bool(schema.of_type(DenseField)))
    for language in languages(dialect, schema):
        settings |= _flatten({"analysis": _analysis(language)})
    settings |= _flatten(options.get("settings", {}))
    settings |= {setting: options[option] for option, setting in _SHORTHANDS.items() if option in options}

    properties = _properties(dialect, schema.tree) | _hidden_properties(schema)
    fields = _count_fields(properties)
    if fields > _MAX_FIELDS:
        settings.setdefault("index.mapping.total_fields.limit", fields)
    mappings = {"dynamic": "strict", "_meta": {META: stored_schema(schema)}, "properties": properties}
    return {
        "settings": settings,
        "mappings": merged(mappings, options.get("mappings", {})),
        "aliases": dict(options.get("aliases", {})),
    }


def with_write_alias(name: str, body: Json) -> Json:
    """Only a write through an alias can be told never to create the index. The suffix tells one life from the next."""
    alias = write_alias_prefix(name) + secrets.token_hex(4)
    return body if len(alias.encode()) > MAX_NAME_BYTES else merged(body, {"aliases": {alias: {"is_hidden": True}}})


def merged(ours: Json, theirs: Mapping[str, Any]) -> Json:
    result = dict(ours)
    for name, value in theirs.items():
        both = isinstance(value, Mapping) and isinstance(result.get(name), dict)
        result[name] = merged(result[name], value) if both else value
    return result


def languages(dialect: Dialect, schema: Schema) -> list[str]:
    """Those that need an analyser of ours."""
    fields = schema.of_type(TextField).values()
    chosen = (field.language for field in fields if "analyzer" not in field.engine_options.get(dialect.engine, {}))
    return sorted({language for language in chosen if language})


def check_language(language: str) -> Steps[None]:
    """Ask the server, which may lack the analysis module. A login that may not ask finds out at `create`."""
    body = {"tokenizer": "standard", "filter": _token_filters(language), "text": "a"}
    try:
        yield Http("POST", "/_analyze", encode(body), tolerated=(403, 404))
    except InvalidInputError as error:
        raise UnsupportedError(f"This server cannot analyse the language {language!r}. {error}") from error


def describe_analyzer(mapping: Json, settings: Json) -> str:
    """How the engine splits a text field and its queries. Two fields get the same words only if it does so alike."""
    indexing, searching = (_with_definition(name, settings) for name in analyzer_names(mapping, settings))
    return indexing if indexing == searching else f"{indexing}, and for queries {searching}"


def analyzer_names(mapping: Json, settings: Json) -> tuple[str, str]:
    indexing = mapping.get("analyzer", "default" if definition_of("analyzer", "default", settings) else "standard")
    usual = "analyzer" not in mapping and definition_of("analyzer", "default_search", settings)
    return indexing, mapping.get("search_analyzer", "default_search" if usual else indexing)


def definition_of(kind: str, name: str, settings: Json) -> Json:
    """What the index's own settings say of an analyser, or of a part of one. Empty for one that is built in."""
    prefix = f"index.analysis.{kind}.{name}."
    return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}


def _with_definition(name: str, settings: Json) -> str:
    language = name.removeprefix("hs_")
    if name != language and language in _STEMMERS:
        return f"standard tokenizer, lower case, Snowball stemmer ({_STEMMERS[language]})"
    if name != language and language in BIGRAM_LANGUAGES:
        return "standard tokenizer, lower case, CJK bigrams"
    if not (analyzer := definition_of("analyzer", name, settings)):
        return name
    steps = [
        (part, definition_of(kind, part, settings))
        for kind in ("char_filter", "tokenizer", "filter")
        for part in ([analyzer[kind]] if isinstance(analyzer.get(kind), str) else analyzer.get(kind, []))
    ]
    whole = zlib.crc32(json.dumps([analyzer, steps], sort_keys=True).encode())
    types = ", ".join(definition.get("type", part) for part, definition in steps) or analyzer.get("type")
    return f"{name} ({types}; definition {whole:08x})"


def _token_filters(language: str) -> list[Any]:
    if language in BIGRAM_LANGUAGES:
        return ["cjk_width", "lowercase", "cjk_bigram"]
    if language in _STEMMERS:
        return ["lowercase", {"type": "stemmer", "language": _STEMMERS[language]}]
    raise UnsupportedError(
        f"The language {shown(language)} is not one of {', '.join(sorted([*_STEMMERS, *BIGRAM_LANGUAGES]))}. "
        'Name an analyser of the engine in engine_options: {"analyzer": ...}.'
    )


def _analysis(language: str) -> Json:
    name, filters = f"hs_{language}", _token_filters(language)
    chain = [name if isinstance(step, dict) else step for step in filters]
    return {
        "filter": {name: filters[-1]} if language in _STEMMERS else {},
        "analyzer": {name: {"type": "custom", "tokenizer": "standard", "filter": chain}},
    }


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
        mapping = {"type": "text", "analyzer": f"hs_{leaf.language}" if leaf.language else "standard"}
    else:
        mapping = {"type": dialect.sparse_type} if leaf.kind == "sparse" else _PLAIN_MAPPINGS[leaf.kind]
    return merged(mapping, leaf.engine_options.get(dialect.engine, {}))


def _hidden_properties(schema: Schema) -> Json:
    hidden: Json = {
        KEY: _LONG if schema.id_type is int else {"type": "keyword"},
        EMPTY_LISTS: {"type": "keyword"},
        ODD_KEYS: _PLAIN_MAPPINGS["opaque"],
        DIGESTS: _LONG,
        WRITTEN_VECTORS: _PLAIN_MAPPINGS["opaque"],
    }
    for path, leaf in schema.leaves.items():
        if leaf.kind == "datetime":
            put_at(hidden, f"{MICROSECONDS}.{path}".replace(".", ".properties."), _LONG)
    return hidden


def _count_fields(properties: Json) -> int:
    return sum(1 + _count_fields(node.get("properties") or node.get("fields") or {}) for node in properties.values())
