"""Tables that other software made: LangChain's, LlamaIndex's, Haystack's, and any with a key column."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hybridsearcher import (
    DenseField,
    IndexNotFoundError,
    InvalidInputError,
    OpaqueField,
    ScalarField,
    Schema,
    TextField,
    UnsupportedError,
)
from hybridsearcher.drivers import TEXT_CAPABILITIES, Steps, Target, can_name_field, left_out, reconcile, shown, sql
from hybridsearcher.drivers.postgresql.catalog import Column, Server, Table
from hybridsearcher.drivers.postgresql.index import (
    INTEGER_BITS,
    VECTORS,
    Collection,
    PostgresIndex,
    TsVector,
    check_declared,
    ranking_notes,
)
from hybridsearcher.drivers.postgresql.layout import OPERATOR_CLASSES
from hybridsearcher.drivers.postgresql.statements import Parameters, Statement, Transaction, name

STRINGS = ("text", "varchar", "bpchar")
_KINDS: dict[str, Any] = {
    **dict.fromkeys(INTEGER_BITS, "int"),
    **dict.fromkeys((*STRINGS, "uuid", "enum"), "str"),
    **dict.fromkeys(("timestamp", "timestamptz"), "datetime"),
    **dict.fromkeys(("_text", "_varchar"), "list[str]"),
    **dict.fromkeys(("_int2", "_int4", "_int8"), "list[int]"),
    **dict.fromkeys(("_float4", "_float8"), "list[float]"),
    "bool": "bool",
    "date": "date",
}
# What else `schema=` may say that a column holds.
_ALSO_HOLDS = {
    **dict.fromkeys((*STRINGS, "tsvector"), ("text",)),
    **dict.fromkeys(("json", "jsonb"), ("object",)),
    **dict.fromkeys((*VECTORS, "_float4", "_float8"), ("dense",)),
}
# The columns by which a framework's table is known, and the one that holds its text.
_FRAMEWORKS = {
    ("collection_id", "cmetadata"): "document",
    ("langchain_id",): "content",
    ("node_id", "metadata_"): "text",
    ("blob_data", "meta"): "content",
}
_LANGUAGES = {
    "arabic": "ar",
    "danish": "da",
    "dutch": "nl",
    "english": "en",
    "finnish": "fi",
    "french": "fr",
    "german": "de",
    "greek": "el",
    "hindi": "hi",
    "hungarian": "hu",
    "indonesian": "id",
    "italian": "it",
    "norwegian": "no",
    "portuguese": "pt",
    "romanian": "ro",
    "russian": "ru",
    "spanish": "es",
    "swedish": "sv",
    "tamil": "ta",
    "turkish": "tr",
}
_CONFIG = re.compile(r"to_tsvector\('((?:[^']|'')+)'::regconfig")
_TOKEN = re.compile(r"""'(?:[^']|'')*'|::\w+|\w+\(|"((?:[^"]|"")+)"|(\w+)""")
_SAMPLE = 1_000
_LANGCHAIN_CONFIG = "pg_catalog.english"


def attach_foreign(server: Server, table: Table, target: Target, identity: str) -> Steps[PostgresIndex]:
    if table.kind not in "rpm":
        raise UnsupportedError(f"{table.path} is not a table or a materialized view.")
    key = _key(table, target.id_field)
    collection, created = yield from _collection(server, table, target.url.options.get("collection"))
    config = (chosen := target.url.options.get("text_config")) or server.text_config
    tsvectors = _tsvectors(table, config, chosen or _LANGCHAIN_CONFIG)
    derived = {found.sql for path, found in tsvectors.items() if table.columns[path].type != "tsvector"}
    others = [
        column
        for column in table.columns.values()
        if column != key and f"t.{column.sql}" not in derived and not (collection and column.name == "collection_id")
    ]
    columns = {column.name: column for column in others if can_name_field(column.name)}
    sampled = yield from _sample(server, table, columns, collection)
    declared = target.schema.tree if target.schema else {}
    fields = {
        path: _field(table, c, tsvectors.get(path), sampled.get(path), declared.get(path))
        for path, c in columns.items()
    }
    found = Schema(fields, int if key.type in INTEGER_BITS else str)
    schema = reconcile(found, target.schema)
    _check_columns(schema, found, columns)
    tsvectors = {path: tsvectors.get(path) or TsVector(config) for path in schema.of_type(TextField)}
    approximate = frozenset(path for path in schema.of_type(DenseField) if _metric(table, columns[path]))
    unique = any(index.unique and index.column == key.name and len(index.keys) == 1 for index in table.indexes)
    losses = left_out(found, schema)
    if nameless := [column.name for column in others if column.name not in columns]:
        losses.append(f"The columns {shown(nameless)} cannot be fields under their names, and are not read.")
    ours_only = [*TEXT_CAPABILITIES, "text_lists", "add_fields", "upgrade"]
    return PostgresIndex(
        engine="postgresql",
        version=server.version,
        schema=schema,
        identity=identity + (f"?collection={collection.name}" if collection else ""),
        created=created,
        analyzers={path: f"PostgreSQL's {tsvector.config}" for path, tsvector in tsvectors.items()},
        lacks=dict.fromkeys(ours_only, "Other software made this table. Copy it to a new one."),
        hidden=frozenset(found.tree.keys() - schema.tree.keys()),
        filterable_text=frozenset(path for path in tsvectors if columns[path].type in STRINGS),
        unreadable=frozenset(path for path in tsvectors if columns[path].type == "tsvector"),
        unique_ids=unique,
        read_only=_why_read_only(table, key, unique),
        notes=(*ranking_notes(tsvectors), *_notes(table, schema, tsvectors, approximate), *losses),
        losses=frozenset(losses),
        server=server,
        table=table,
        key=key,
        columns={path: column for path, column in columns.items() if column.type != "tsvector"},
        tsvectors=tsvectors,
        approximate=approximate,
        collection=collection,
    )


def _key(table: Table, id_field: str | None) -> Column:
    primary = [index.column for index in table.indexes if index.primary and len(index.keys) == 1]
    if (key := table.columns.get(id_field or next(iter(primary), None) or "id")) is None:
        lack = f"no column {shown(id_field)}" if id_field else "no single key column. Name one with id_field"
        raise InvalidInputError(f"The table has {lack}; it has {shown(list(table.columns))}.")
    if _kind(key) not in ("int", "str") or key.type == "enum":
        raise UnsupportedError(f"The {key.type} column {key.name!r} cannot hold ids. Name another with id_field.")
    return key


def _collection(server: Server, table: Table, wanted: str | None) -> Steps[tuple[Collection | None, str]]:
    """With the creation mark."""
    if table.name != "langchain_pg_embedding" or "collection_id" not in table.columns:
        if wanted is not None:
            raise InvalidInputError("The URL option collection is for the table langchain_pg_embedding.")
        return None, str(table.oid)
    path = table.beside("langchain_pg_collection")
    query = Statement(
        f"SELECT name::text, uuid::text FROM {path} WHERE $1::text IN (name, '') LIMIT 20", [wanted or ""]
    )
    [rows] = yield Transaction([query], grant=server.grant(f"SELECT ON {path}"))
    if not rows:
        raise IndexNotFoundError(f"LangChain has no collection {shown(wanted) if wanted else 'yet'} in this database.")
    if len(rows) > 1:
        raise InvalidInputError(f"Add ?collection=NAME to the URL, to choose among {shown([row[0] for row in rows])}.")
    return Collection(rows[0][0], path), rows[0][1]


def _sample(
    server: Server, table: Table, columns: Mapping[str, Column], collection: Collection | None
) -> Steps[dict[str, Any]]:
    """What the types leave open: the length of a vector, and whether JSON holds objects."""
    bind, asked = Parameters(), {}
    for path, column in columns.items():
        if column.type in ("json", "jsonb"):
            answer, rows = f"bool_and({column.type}_typeof(v) IN ('object', 'null'))", _SAMPLE
        elif column.type in VECTORS and column.modifier < 0:
            answer, rows = f"max({server.pgvector}.vector_dims(v))", 1
        else:
            continue
        where = [f"{column.sql} IS NOT NULL", *([f"collection_id = {collection.key(bind)}"] if collection else [])]
        some = f"SELECT {column.sql} AS v FROM {table.path}{sql.where_clause(where)} LIMIT {rows}"
        asked[path] = f"(SELECT {answer} FROM ({some}) sample)"
    if not asked:
        return {}
    grant = server.grant(f"SELECT ON {table.path}")
    [[row]] = yield Transaction([bind.statement(f"SELECT {', '.join(asked.values())}")], grant=grant)
    return dict(zip(asked, row, strict=True))


def _tsvectors(table: Table, default: str, langchain_config: str) -> dict[str, TsVector]:
    """By column. A tsvector whose sources the catalogue does not tell is a field itself."""
    found = {
        text: TsVector(default)
        for marks, text in _FRAMEWORKS.items()
        if table.columns.keys() >= {*marks, text} and table.columns[text].type in STRINGS
    }
    is_langchains = "langchain_id" in table.columns and "content" in found
    for index in table.indexes:
        if (config := _CONFIG.search(index.keys[0])) and (sources := _sources(table, index.keys[0])):
            # Unqualified, the expression's columns are those of `t`, the nearest table.
            found |= dict.fromkeys(sources, TsVector(config[1].replace("''", "'"), index.keys[0], sources))
    for column in table.columns.values():
        if column.type != "tsvector":
            continue
        if is_langchains and column.name == "content_tsv" and not column.generated:
            # LangChain fills this column itself, as it writes a row.
            found["content"] = TsVector(langchain_config, f"t.{column.sql}", ("content",), column.name)
        elif trigger := table.text_triggers.get(column.name):
            found |= dict.fromkeys(trigger[1:], TsVector(trigger[0], f"t.{column.sql}", tuple(trigger[1:])))
        else:
            config = _CONFIG.search(expression := column.default or "") if column.generated else None
            sources = _sources(table, expression) if config else ()
            tsvector = TsVector(
                config[1].replace("''", "'") if config else default, f"t.{column.sql}", sources or (column.name,)
            )
            found |= dict.fromkeys(tsvector.sources, tsvector)
    return found


def _sources(table: Table, expression: str) -> tuple[str, ...]:
    """The columns that an expression reads, if they are all text."""
    names = dict.fromkeys(quoted.replace('""', '"') or bare for quoted, bare in _TOKEN.findall(expression))
    read = [table.columns[found] for found in names if found in table.columns]
    usable = all(column.type in STRINGS and can_name_field(column.name) for column in read)
    return tuple(column.name for column in read if usable)


def _metric(table: Table, column: Column) -> Any:
    """The metric of the column's first vector index."""
    classes = (index.operator_class for index in table.indexes if index.column == column.name)
    metrics = (
        metric for found in classes for metric, end in OPERATOR_CLASSES.items() if found == f"{column.type}_{end}"
    )
    return next(metrics, None)


def _field(table: Table, column: Column, tsvector: TsVector | None, sampled: Any, declared: Any) -> Any:
    if tsvector:
        return TextField(_LANGUAGES.get(tsvector.config.removeprefix("pg_catalog.")))
    if column.type in VECTORS:
        said = declared if isinstance(declared, DenseField) else None
        dim = column.modifier if column.modifier > 0 else sampled or (said and said.dim)
        # Without an index, nothing in the table says how its vectors are compared.
        metric = _metric(table, column) or (said.metric if said else "cosine")
        return DenseField(dim, metric, required=column.required) if dim else OpaqueField(column.type)
    if column.type in ("json", "jsonb") and sampled is not False and not isinstance(declared, OpaqueField):
        return dict
    if (kind := _kind(column)) and not isinstance(declared, DenseField):
        return ScalarField(kind)
    return OpaqueField(column.type)


def _kind(column: Column) -> Any:
    return "float" if column.holds_floats else _KINDS.get(column.type)


def _check_columns(declared: Schema, found: Schema, columns: Mapping[str, Column]) -> None:
    check_declared(declared, found)
    for path, node in declared.tree.items():
        kind, column = "object" if isinstance(node, dict) else node.kind, columns[path]
        if kind not in ("opaque", _kind(column), *_ALSO_HOLDS.get(column.type, ())):
            raise InvalidInputError(f"schema= declares {path!r} as {kind}, but its column is {column.type}.")


def _why_read_only(table: Table, key: Column, unique: bool) -> str | None:
    if table.kind == "m":
        return "It is a materialized view."
    return None if unique else f"No unique index covers {key.name!r} alone, so a write could not replace a row by it."


def _notes(
    table: Table, schema: Schema, tsvectors: Mapping[str, TsVector], approximate: frozenset[str]
) -> Iterator[str]:
    for path, leaf in schema.of_type(DenseField).items():
        if path not in approximate:
            yield f"{path!r} has no vector index, so every vector is read, and compared by {leaf.metric}."
    for path, tsvector in tsvectors.items():
        if tsvector.sql is None:
            index = f"CREATE INDEX ON {table.path} USING gin (to_tsvector('{tsvector.config}', {name(path)}));"
            yield f"{path!r} has no text index, so every row is analysed for each search. To add one: {index}"
