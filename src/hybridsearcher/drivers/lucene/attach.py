"""Describing an index or alias from whatever this login may read of it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, cast

from hybridsearcher.analysis.analyzer import Analyzer, analyzer_for
from hybridsearcher.documents import put_at
from hybridsearcher.drivers.contract import Target
from hybridsearcher.drivers.declared import SCHEMA_FORMAT, left_out, read_stored, reconcile
from hybridsearcher.drivers.lucene.additions import records_in, with_additions
from hybridsearcher.drivers.lucene.analyzers import announced, describe_analyzer
from hybridsearcher.drivers.lucene.columns import (
    OBJECT_TYPES,
    TEXT_TYPES,
    column_of,
    common,
    entries,
    is_dynamic,
    mapping_from_capabilities,
    nested_entries,
    unmapped_column,
    vectors_within,
)
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.failures import RefusedError
from hybridsearcher.drivers.lucene.hosts import DEFAULT_PORT
from hybridsearcher.drivers.lucene.http import Http, Json, encode, index_path
from hybridsearcher.drivers.lucene.index import KEY, META, Cluster, Column, LuceneIndex
from hybridsearcher.drivers.lucene.index_notes import lacks_of, losses_of, notes_on
from hybridsearcher.drivers.lucene.mappings import write_alias_prefix
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import IndexNotFoundError, InvalidInputError, shown
from hybridsearcher.limits import MAX_WINDOW, Limits
from hybridsearcher.schema import RESERVED_PREFIX, OpaqueField, ScalarField, ScalarKind, Schema, TextField

KEYWORD_BYTES = 32_766
_SPARSE_BITS = 9


def read_members(name: str) -> Steps[dict[str, Json]]:
    """Each concrete index behind the name, with its mappings and, where they may be read, settings and aliases."""
    path = index_path(name)
    members: dict[str, Json] | None = yield Http("GET", f"{path}?flat_settings=true", tolerated=(403,))
    if members is None:
        reply = yield Http("GET", f"{path}/_field_caps?fields=*")
        mappings = mapping_from_capabilities(reply.get("fields", {}))
        members = {member: {"mappings": mappings} for member in reply.get("indices", ())}
    if not members:
        raise IndexNotFoundError(f"The index {shown(name)} does not exist.")
    if not all(isinstance(member, dict) and "mappings" in member for member in members.values()):
        raise InvalidInputError("The server's reply does not describe an index. Check the URL's host and port.")
    return members


def read_identity(index: LuceneIndex) -> Steps[str]:
    """For a login that may only read. The one reply that gives it an index's UUID is that of a refused search."""
    try:
        yield Http("POST", f"{index.path}/_search", encode({"size": 1, "sort": [f"{KEY}_absent"]}), tolerated=(403,))
        yield Http("GET", f"{index.path}/_field_caps?fields=_id")  # A refused login is not told of a missing index.
    except RefusedError as error:
        causes = error.detail.get("root_cause", ()) if isinstance(error.detail, dict) else ()
        uuids = {cause.get("index_uuid") for cause in causes} - {None}
        if len(uuids) == len(index.members):
            return f"{index.engine}:{','.join(sorted(uuids))}"
    return index.identity


def describe(
    dialect: Dialect, target: Target, name: str, cluster: Cluster, members: dict[str, Json], lists: Collection[str] = ()
) -> LuceneIndex:
    """`lists` are the paths at which documents were seen to hold a list, which no mapping tells."""
    mappings = [member["mappings"] for member in members.values()]
    readable = all("settings" in member for member in members.values())
    settings = tuple(member["settings"] for member in members.values()) if readable else None
    columns, objects = _columns(dialect, members)
    _add_lists(columns, objects, lists)
    stored = {mapping.get("_meta", {}).get(META) for mapping in mappings}
    own = all(KEY in mapping.get("properties", {}) for mapping in mappings)
    key = None if target.id_field == "_id" or (own and target.id_field == "id") else target.id_field
    key_column = _key_column(key, columns, mappings[0] if own else None)

    unknown_synonyms: frozenset[str] = frozenset()
    if (
        has_schema := own
        and len(stored) == len(set(map(records_in, mappings))) == 1
        and None not in stored
        and key is None
    ):
        found, layout, analyzers = with_additions(read_stored(stored.pop()), records_in(mappings[0]))
    else:
        layout = SCHEMA_FORMAT
        analyzers, unknown_synonyms = _add_announced(columns, mappings, target.schema) if own else ({}, frozenset())
        found = _schema(columns, objects, key, key_column)
    schema = reconcile(found, target.schema)
    if key_column is not None and schema.id_type is not found.id_type and (own or found.id_type is int):
        raise InvalidInputError(f"schema= has the wrong id_type: this index has {found.id_type.__name__} ids.")
    holders = objects | {"": mappings[0]}
    columns |= {p: unmapped_column(p, leaf, columns, holders) for p, leaf in schema.leaves.items() if p not in columns}
    may_hold_id = "id" in columns or "id" in objects or not all(map(is_dynamic, mappings))
    hides_id = may_hold_id and not own and key != "id" and all(_in_source("id", mapping) for mapping in mappings)
    source_id = key is None and columns.pop("id", None) is not None
    if key_column is not None:
        columns["id"] = key_column

    alias_filter = _alias_filter(name, members)
    aliases = [member.get("aliases", {}).get(name, {}) for member in members.values()]
    routed = any(mapping.get("_routing", {}).get("required") for mapping in mappings)
    one_shard = settings is not None and str(settings[0].get("index.number_of_shards")) == "1"
    plain_alias = readable and len(members) == 1 and name in next(iter(members.values())).get("aliases", {})
    plain_name = name in members or (plain_alias and not aliases[0].keys() - {"is_write_index"})
    search_extras, source_extras = dialect.extras(cluster, settings)
    streamed = name not in members and any("data_stream" in member for member in members.values())
    inner = [f"{path}.{below}" for path in schema.leaves for below, _ in nested_entries(columns[path].mapping)]
    hidden_alias = _hidden_alias(members)
    texts = {path: columns[path] for path in schema.of_type(TextField)}
    index = LuceneIndex(
        engine=dialect.engine,
        version=".".join(map(str, cluster.version)) or "unknown",
        schema=schema,
        identity=_identity(dialect, target, members),
        stores=frozenset(_identity(dialect, target, {member: body}) for member, body in members.items()),
        created=_identity(dialect, target, members) if settings and all("index.uuid" in s for s in settings) else "",
        analyzers={
            path: analyzers[path].name if path in analyzers else describe_analyzer(text.mapping, (settings or [{}])[0])
            for path, text in texts.items()
        },
        term_analyzers=analyzers,
        unknown_synonyms=unknown_synonyms,
        bm25_factor=dialect.bm25_factor(cluster, settings),
        format=layout,
        meta=mappings[0].get("_meta", {}),
        limits=_limits(schema, columns, settings),
        filterable_text=frozenset(path for path, text in texts.items() if text.exact),
        unreadable=frozenset(
            path for path in [*schema.leaves, *inner] if not all(_in_source(path, m) for m in mappings)
        ),
        hidden=frozenset(found.tree.keys() - schema.tree.keys()),
        read_only="it is a data stream, which only takes appends with ids of its own" if streamed else None,
        cluster=cluster,
        name=name,
        path=index_path(name),
        members=tuple(members),
        columns=columns,
        objects=holders,
        pending=frozenset(path for path, column in columns.items() if column.pending),
        own=own,
        helpers=frozenset.intersection(*(_helpers(mapping) for mapping in mappings)),
        stored=found if has_schema else Schema({**found.tree, **schema.tree}, schema.id_type),
        vector_holders=tuple(
            path for path, column in columns.items() if path in schema.vectors or vectors_within(column)
        ),
        signature=signature_of(name, members),
        key=key,
        key_values=key_column.exact if key_column is not None and _holds_every_key(key_column) else None,
        source_id=source_id,
        hides_id=hides_id,
        settings=settings,
        alias_filter=alias_filter,
        direct=plain_name and key is None and not routed and (own or one_shard),
        schemaless=not own and target.schema is None,
        learns_fields=settings is not None
        and all(str(mapping.get("dynamic", True)).lower() in ("true", "strict") for mapping in mappings),
        unique_ids=key is None and len(members) == 1 and (own or one_shard),
        routed=routed,
        write_alias=hidden_alias if name in members else None,
        hidden_alias=hidden_alias,
        slow_source_filter=dialect.slow_source_filter,
        search_extras=search_extras,
        source_extras=source_extras,
    )
    losses = [*left_out(found, schema), *losses_of(index, members), *dialect.read_back_notes(index)]
    return replace(
        index,
        lacks=lacks_of(index, has_schema),
        notes=(*notes_on(index), *dialect.notes(index), *losses),
        losses=frozenset(losses),
    )


def signature_of(name: str, members: dict[str, Json]) -> Json:
    """From the members' whole description, or from as little as `freshness` asks for."""
    signature = {}
    for member, body in members.items():
        settings, aliases = body.get("settings", {}), body.get("aliases", {})
        uuid = settings.get("index.uuid") or settings.get("index", {}).get("uuid")
        schema = body.get("mappings", {}).get("_meta", {}).get(META)
        if any(facts := (uuid, schema, aliases.get(name) or None, records_in(body.get("mappings", {})))):
            signature[member] = facts
    return signature


def _add_announced(
    columns: dict[str, Column], mappings: list[Json], declared: Schema | None
) -> tuple[dict[str, Analyzer], frozenset[str]]:
    """Without the stored schema: the analysers of fields with terms, and the fields whose synonyms are unknown."""
    analyzers, unknown = {}, set()
    for path, column in columns.items():
        if found := announced(mappings, path, declared and declared.leaves.get(path)):
            columns[path] = replace(column, field=found[0])
            if found[1]:
                analyzers[path] = analyzer_for(found[0])
            else:
                unknown.add(path)
    return analyzers, frozenset(unknown)


def _helpers(mapping: Json) -> frozenset[str]:
    return frozenset(name for name in mapping.get("properties", {}) if name.startswith(RESERVED_PREFIX))


def _columns(dialect: Dialect, members: dict[str, Json]) -> tuple[dict[str, Column], dict[str, Json]]:
    columns: dict[str, Column] = {}
    objects: dict[str, Json] = {}
    for member in members.values():
        for path, entry in entries(member["mappings"]):
            if entry["type"] in OBJECT_TYPES:
                objects[path] = entry
            else:
                column = column_of(dialect, path, entry, member.get("settings", {}))
                columns[path] = common(columns[path], column) if path in columns else column
    return columns, objects


def _add_lists(columns: dict[str, Column], objects: dict[str, Json], lists: Collection[str]) -> None:
    """A list of objects, or of a kind that has no list type here, is one opaque value."""
    for path in sorted(lists):
        if path in objects:
            for inner in [inner for inner in (*columns, *objects) if inner == path or inner.startswith(f"{path}.")]:
                columns.pop(inner, None)
                objects.pop(inner, None)
            columns[path] = Column(
                OpaqueField("list of objects"), {"type": "object"}, obstacle="it is a list of objects"
            )
        elif (column := columns.get(path)) and column.field.kind in ("str", "int", "float"):
            columns[path] = replace(column, field=ScalarField(cast(ScalarKind, f"list[{column.field.kind}]")))
        elif column and column.field.kind in ("bool", "date", "datetime"):
            kind = f"list of {column.field.kind}"
            columns[path] = Column(OpaqueField(kind), column.mapping, obstacle=f"it is a {kind}")


def _key_column(key: str | None, columns: dict[str, Column], own_mapping: Json | None) -> Column | None:
    if key is None:
        if own_mapping is None:
            return None
        entry = own_mapping["properties"][KEY]
        return Column(Schema({"key": int if entry["type"] == "long" else str}).leaves["key"], entry, KEY)
    column = columns.get(key)
    if column is None or column.exact is None or column.field.kind not in ("str", "text", "int"):
        raise InvalidInputError(f"id_field must name a keyword or integer field of the index, unlike {shown(key)}.")
    return column


def _holds_every_key(column: Column) -> bool:
    return (
        column.longest is None and column.mapping["type"] not in TEXT_TYPES and column.mapping.get("doc_values", True)
    )


def _schema(columns: dict[str, Column], objects: dict[str, Json], key: str | None, key_column: Column | None) -> Schema:
    fields: dict[str, Any] = {}
    for path in objects:
        put_at(fields, path, {})
    for path, column in columns.items():
        put_at(fields, path, column.field)
    for name in ("id", key):
        fields.pop(name or "", None)
    return Schema(fields, int if key_column is not None and key_column.field.kind == "int" else str)


def _alias_filter(name: str, members: dict[str, Json]) -> Json | None:
    filters = {member: body.get("aliases", {}).get(name, {}).get("filter") for member, body in members.items()}
    if not any(filters.values()):
        return None
    each = [
        {"bool": {"filter": [{"term": {"_index": member}}, *([query] if query else [])]}}
        for member, query in filters.items()
    ]
    return {"bool": {"should": each, "minimum_should_match": 1}}


def _hidden_alias(members: dict[str, Json]) -> str | None:
    (member, body), *others = members.items()
    ours = (alias for alias in body.get("aliases", {}) if alias.startswith(write_alias_prefix(member)))
    return None if others else next(ours, None)


def _identity(dialect: Dialect, target: Target, members: dict[str, Json]) -> str:
    address = f"{target.url.host}:{target.url.port or DEFAULT_PORT}"
    marks = (body.get("settings", {}).get("index.uuid", f"{address}/{member}") for member, body in members.items())
    return f"{dialect.engine}:{','.join(sorted(marks))}"


def _limits(schema: Schema, columns: dict[str, Column], settings: tuple[Json, ...] | None) -> Limits:
    windows = [int(member.get("index.max_result_window", MAX_WINDOW)) for member in settings or ()]
    keywords = (path for path in schema.leaves if columns[path].mapping["type"] == "keyword")
    value_bytes = {path: KEYWORD_BYTES for path in keywords if columns[path].longest is None}
    return Limits(window=min([MAX_WINDOW, *windows]), value_bytes=value_bytes, sparse_bits=_SPARSE_BITS)


def _in_source(path: str, mapping: Json) -> bool:
    source = mapping.get("_source", {})

    def covered(patterns: list[str]) -> bool:
        return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"{pattern}.*") for pattern in patterns)

    included = covered(source.get("includes") or ["*"])
    return bool(source.get("enabled", True)) and included and not covered(source.get("excludes", []))
