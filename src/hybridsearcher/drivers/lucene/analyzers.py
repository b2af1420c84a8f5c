"""Who splits each text field into terms, this library or the engine, and how."""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping

from hybridsearcher.analysis.analyzer import VERSION, Analyzer, analyzer_for, analyzers_for
from hybridsearcher.documents import value_at
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import TERMS
from hybridsearcher.schema import Schema, TextField

_SHARED_WITH_TERMS = ("similarity", "norms")


def term_analyzers(engine: str, schema: Schema, mappings: Mapping[str, Json]) -> dict[str, Analyzer]:
    """Of the text fields whose terms we make: those for which, by their mappings, nobody chose the engine's."""
    filled = [entry.get("copy_to", []) for entry in mappings.values()]
    targets = {name for names in filled for name in ([names] if isinstance(names, str) else names)}
    theirs = [
        path
        for path, field in schema.of_type(TextField).items()
        if path in targets
        or "analyzer" in field.engine_options.get(engine, {})
        or mappings[path]["type"] != "text"
        or "search_analyzer" in mappings[path]
        or mappings[path].get("analyzer", "standard") not in ("standard", f"hs_{field.language}")
    ]
    return analyzers_for(schema, theirs)


def terms_mapping(field: TextField, visible: Json, *, announce: bool) -> Json:
    """With `announce`, it names its analyser in `meta`, which is all that a login with only `read` is shown."""
    mapping = {"type": "text", "analyzer": "whitespace", **{k: visible[k] for k in _SHARED_WITH_TERMS if k in visible}}
    settings = json.dumps([VERSION, field.language, field.fold_accents, field.prefixes])
    return mapping | ({"meta": {"settings": settings, "checksum": _checksum(field)}} if announce else {})


def announced(mappings: list[Json], path: str, declared: object) -> tuple[TextField, bool] | None:
    """The field as the `meta` of its terms describes it, and whether that is all of it: synonyms must be declared."""
    where = f".{TERMS}.{path}".replace(".", ".properties.")[1:]
    first, *others = (value_at(mapping, f"{where}.meta") for mapping in mappings)
    if not first or any(other != first for other in others):
        return None
    version, language, fold_accents, prefixes = json.loads(first["settings"])
    if version != VERSION:
        return None
    synonyms = declared.synonyms if isinstance(declared, TextField) else ()
    field = TextField(language, fold_accents=fold_accents, synonyms=synonyms, prefixes=prefixes)
    return field, _checksum(field) == first["checksum"]


def _checksum(field: TextField) -> str:
    return f"{zlib.crc32(analyzer_for(field).name.encode()):08x}"


def describe_analyzer(mapping: Json, settings: Json) -> str:
    """How the engine splits a text field and its queries. Two fields get the same words only if it does so alike."""
    indexing, searching = (_with_definition(name, settings) for name in analyzer_names(mapping, settings))
    return indexing if indexing == searching else f"{indexing}, and for queries {searching}"


def analyzer_names(mapping: Json, settings: Json) -> tuple[str, str]:
    indexing: str = mapping.get("analyzer", "default" if definition_of("analyzer", "default", settings) else "standard")
    usual = "analyzer" not in mapping and definition_of("analyzer", "default_search", settings)
    return indexing, mapping.get("search_analyzer") or ("default_search" if usual else indexing)


def definition_of(kind: str, name: str, settings: Json) -> Json:
    """What the index's own settings say of an analyser, or of a part of one. Empty for one that is built in."""
    prefix = f"index.analysis.{kind}.{name}."
    return {key.removeprefix(prefix): value for key, value in settings.items() if key.startswith(prefix)}


def _with_definition(name: str, settings: Json) -> str:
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
