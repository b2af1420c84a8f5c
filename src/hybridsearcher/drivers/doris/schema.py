"""The table that we make for a schema, and its CREATE TABLE."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

import xxhash

from hybridsearcher.analysis.analyzer import Analyzer, analyzers_for
from hybridsearcher.drivers import sql
from hybridsearcher.drivers.declared import Stored, read_stored, stored_schema
from hybridsearcher.drivers.doris.catalog import Release, Table, TableColumn
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import MAX_ID_BYTES, check_count
from hybridsearcher.schema import RESERVED_PREFIX, DenseField, Field, Schema, TextField

ANN_ON_UNIQUE_KEY = (4, 1, 4)
REST = f"{RESERVED_PREFIX}_rest"
"""JSON text of whatever has no column. A JSON column would normalise its numbers."""
KEYS = f"{RESERVED_PREFIX}_keys"
"""The undeclared keys again, as flat JSON for filters."""

_MARK = "hybridsearcher schema "
_PLAIN_NAME = re.compile(rf"(?!{RESERVED_PREFIX}|__doris|mva?_)[a-z_][a-z0-9_]{{0,127}}", re.I | re.A)
TYPES = {
    "text": "string",
    "str": "string",
    "int": "bigint",
    "float": "double",
    "bool": "boolean",
    "date": "date",
    "datetime": "datetime(6)",
    "list[str]": "array<string>",
    "list[int]": "array<bigint>",
    "list[float]": "array<double>",
    "dense": "array<float>",
}
_PLAIN_WORDS = {"parser": "unicode", "stopwords": "none", "lower_case": "true"}
# Despite its name, this parser only splits runs of ASCII letters and digits, so it keeps our terms whole.
_OUR_TERMS = {"parser": "english", "lower_case": "true", "support_phrase": "true"}
_FILTER_INDEXED = ("string", "bigint", "boolean", "date", "datetime", "array<string>", "array<bigint>")


def column_names(schema: Schema) -> dict[str, str]:
    return sql.column_names(schema, _PLAIN_NAME)


def ann_copy(column: str) -> str:
    """An ANN index has no cosine metric and takes no NULL, so it gets a copy: at length 1, or else a filler."""
    return f"{RESERVED_PREFIX}_unit_{column}"


def presence_column(column: str) -> str:
    """Whether the ANN copy is of a real vector."""
    return f"{RESERVED_PREFIX}_has_{column}"


def words_column(column: str) -> str:
    return f"{RESERVED_PREFIX}_words_{column}"


def list_column(column: str) -> str:
    """JSON text of a list that its own column cannot give back: texts, or floats with all their digits."""
    return f"{RESERVED_PREFIX}_list_{column}"


def revision_column(number: int) -> str:
    """An empty column whose comment has the schema after `add_fields`. Only one writer can add each name."""
    return f"{RESERVED_PREFIX}_schema_{number}"


def revisions(table: Table) -> int:
    return sum(column.startswith(revision_column(0)[:-1]) for column in table.columns)


def key_name(path: str) -> str:
    """Doris's JSON takes keys of up to 255 bytes, and its paths have no escapes."""
    return "k" + xxhash.xxh3_128_hexdigest(path.encode())


def stored_in(table: Table) -> Stored | None:
    if not table.comment.startswith(_MARK):
        return None
    comment = table.column_comments.get(revision_column(revisions(table)), table.comment)
    try:
        stored = base64.b64decode(comment.removeprefix(_MARK)).decode()
    except ValueError:
        stored = ""  # Reported as damaged.
    return read_stored(stored)


def analyzers_of(schema: Schema) -> dict[str, Analyzer]:
    own = {"parser", "analyzer", "built_in_analyzer"}
    return analyzers_for(schema, [path for path, leaf in schema.of_type(TextField).items() if own & _own(leaf).keys()])


def design_table(schema: Schema, options: Mapping[str, Any], release: Release) -> Table:
    _check_options(options)
    model, analyzers = options.get("model", "unique").upper(), analyzers_of(schema)
    columns = [TableColumn("id", "bigint" if schema.id_type is int else f"varchar({MAX_ID_BYTES})", required=True)]
    text_indexes, ann_indexes = {}, {}
    for path, column in column_names(schema).items():
        leaf = schema.leaves[path]
        columns.append(TableColumn(column, TYPES[leaf.kind], required=path in schema.required_vectors))
        if leaf.kind in ("text", "list[float]"):
            columns.append(TableColumn(list_column(column), "string"))
        if isinstance(leaf, TextField):
            text_indexes[column] = {
                **(_PLAIN_WORDS if path in analyzers else {}),
                **_own(leaf),
                "support_phrase": "true",
            }
            if path in analyzers:
                columns.append(TableColumn(words_column(column), "string"))
                text_indexes[words_column(column)] = _OUR_TERMS
        elif isinstance(leaf, DenseField) and (model == "DUPLICATE" or release >= ANN_ON_UNIQUE_KEY):
            if not leaf.required:
                columns.append(TableColumn(presence_column(column), "boolean"))
            if leaf.metric == "cosine" or not leaf.required:
                column = ann_copy(column)
                columns.append(TableColumn(column, TYPES["dense"], required=True))
            metric = "l2_distance" if leaf.metric == "l2" else "inner_product"
            ann_indexes[column] = {"index_type": "hnsw", "metric_type": metric, "dim": str(leaf.dim), **_own(leaf)}
    return Table(
        columns={column.name: column for column in (*columns, TableColumn(REST, "string"), TableColumn(KEYS, "json"))},
        model=model,
        keys=["id"],
        merge_on_write=model == "UNIQUE",
        sequenced=False,
        # Base64, because SHOW CREATE TABLE does not give quotes and backslashes back as they were written.
        comment=_MARK + base64.b64encode(stored_schema(schema, analyzers).encode()).decode(),
        one_tablet=options.get("buckets", 1) == 1,
        text_indexes=text_indexes,
        ann_indexes=ann_indexes,
    )


def create_table(path: str, table: Table, buckets: int, properties: Mapping[str, Any]) -> str:
    lines = [definition(column) for column in table.columns.values()]
    lines += [f"INDEX {index} ({name(column)}) USING {kind}" for index, column, kind in indexes(table)]
    if table.merge_on_write:
        properties = {**properties, "enable_unique_key_merge_on_write": True}
    members = ",\n  ".join(lines)
    return (
        f"CREATE TABLE {path} (\n  {members}\n) ENGINE=OLAP\n{table.model} KEY(`id`)\n"
        f"COMMENT {literal(table.comment)}\nDISTRIBUTED BY HASH(`id`) BUCKETS {buckets}{_properties(properties)}"
    )


def definition(column: TableColumn) -> str:
    return f"{name(column.name)} {column.type.upper()} {'NOT NULL' if column.required else 'NULL'}"


def indexes(table: Table) -> Iterator[tuple[str, str, str]]:
    """Each index's name, column and kind."""
    for column in table.columns.values():
        index = f"idx_{xxhash.xxh32_hexdigest(column.name.encode())}"
        if column.name in table.ann_indexes:
            yield index, column.name, f"ANN{_properties(table.ann_indexes[column.name])}"
        elif (
            column.family in _FILTER_INDEXED
            and column.name not in ("id", REST)
            and not column.name.startswith(list_column(""))
        ):
            # Without an index on a filter's column, an ANN search reads every vector.
            yield index, column.name, f"INVERTED{_properties(table.text_indexes.get(column.name, {}))}"


def _check_options(options: Mapping[str, Any]) -> None:
    for option in options.keys() - {"model", "buckets", "properties"}:
        raise InvalidInputError(f"Unknown Doris option {shown(option)}; create takes model, buckets and properties.")
    if options.get("model", "unique") not in ("unique", "duplicate"):
        raise InvalidInputError(f'The Doris option model is "unique" or "duplicate", not {shown(options["model"])}.')
    if not isinstance(options.get("properties", {}), Mapping):
        raise InvalidInputError("The Doris option properties is a mapping of table properties.")
    check_count("The Doris option buckets", options.get("buckets", 1))


def _own(leaf: Field) -> dict[str, str]:
    return {key: _spelt(value) for key, value in leaf.engine_options.get("doris", {}).items()}


def _spelt(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _properties(properties: Mapping[str, Any]) -> str:
    pairs = ", ".join(f"{literal(str(key))} = {literal(_spelt(value))}" for key, value in properties.items())
    return f" PROPERTIES({pairs})" if pairs else ""
