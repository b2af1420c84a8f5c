"""A table as Doris describes it, and the statements that ask for that description."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hybridsearcher.drivers.doris.quoting import literal, name

Rows = Sequence[Sequence[Any]]
Release = tuple[int, ...]

_PROPERTY = re.compile(r'"([^"]*)"\s*=\s*"([^"]*)"')
_MODEL = re.compile(r"^\) ENGINE=OLAP\n(UNIQUE|DUPLICATE|AGGREGATE) KEY\((.*)\)$", re.M)
_COMMENT = re.compile(r"^COMMENT ['\"](.*)['\"]$", re.M)
_COLUMN_COMMENT = re.compile(r"^  `([^`]+)` .* COMMENT ['\"](.*)['\"],?$", re.M)
STRING_BYTES = 1 << 20  # The default of the backend's string_type_length_soft_limit_bytes.


@dataclass(frozen=True)
class TableColumn:
    name: str
    type: str  # Lower-case, as in "varchar(64)" or "array<float>".
    required: bool = False

    @cached_property
    def family(self) -> str:
        """The type without its sizes, under one of its names."""
        if self.type == "tinyint(1)":
            return "boolean"
        bare = re.sub(r"\([\d, ]*\)|v[23]\b", "", self.type)
        return re.sub(r"\b(?:text|varchar|char)\b", "string", bare).replace("jsonb", "json")

    @cached_property
    def size(self) -> int | None:
        found = re.search(r"\((\d+)", self.type)
        return int(found[1]) if found else None

    @property
    def max_bytes(self) -> int:
        return min(self.size or STRING_BYTES, STRING_BYTES) if "string" in self.family else STRING_BYTES


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, TableColumn]
    model: str
    keys: Sequence[str]
    merge_on_write: bool
    sequenced: bool  # A sequence column, and not the order of writes, decides which row wins.
    comment: str
    one_tablet: bool
    text_indexes: Mapping[str, Mapping[str, str]]  # Tokenised inverted indexes: properties by column.
    ann_indexes: Mapping[str, Mapping[str, str]]
    partitioned: bool = False  # Or a view, which has no partition of its own either.
    shape: str = ""
    indexed: frozenset[str] = frozenset()
    column_comments: Mapping[str, str] = field(default_factory=dict)


def release_of(text: str) -> Release | None:
    """The version in `@@version_comment`. A build from source says 0.0.0, which tells nothing."""
    found = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
    return tuple(map(int, found.groups())) if found and found[0] != "0.0.0" else None


def shape_of(ddl: str) -> str:
    """The columns, indexes, keys and comment of a CREATE TABLE. What follows them changes as partitions come and go."""
    return re.split(r"^(?:(?:AUTO )?PARTITION BY|DISTRIBUTED BY)", ddl, maxsplit=1, flags=re.M)[0]


def creation_query(database: str, table: str, found: Table) -> str:
    """Its first cell differs once the table is made again. Only an administrator may read a table's own id."""
    if found.partitioned:
        return f"SELECT CREATE_TIME FROM information_schema.tables {_about(database, table)}"
    return f"SHOW PARTITIONS FROM {name(database)}.{name(table)}"


def _about(database: str, table: str) -> str:
    return f"WHERE TABLE_SCHEMA = {literal(database)} AND TABLE_NAME = {literal(table)}"


def table_queries(database: str, table: str) -> list[str]:
    path = f"{name(database)}.{name(table)}"
    return [
        f"SHOW CREATE TABLE {path}",
        f"SHOW INDEX FROM {path}",
        "SELECT COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE FROM information_schema.columns "
        f"{_about(database, table)} ORDER BY ORDINAL_POSITION",
    ]


def read_table(definition: Rows, indexes: Rows, columns: Rows) -> Table:
    """From the replies to `table_queries`."""
    ddl = definition[0][1]
    model = _MODEL.search(ddl)
    tail = ddl[model.end() :] if model else ""
    comment = _COMMENT.search(tail)
    spelling = {row[0].lower(): row[0] for row in columns}
    text_indexes, ann_indexes = {}, {}
    for row in indexes:
        column = str(spelling.get(row[4].lower(), row[4]))
        kind, properties = row[10], dict(_PROPERTY.findall(row[12] or ""))
        if kind == "ANN":
            ann_indexes[column] = properties
        elif kind == "INVERTED" and analyser_of(properties) != "none":
            text_indexes[column] = properties
    variants = re.findall(r"^  `([^`]+)` variant\b", ddl, re.M | re.I)  # information_schema may call these "unknown".
    return Table(
        columns={
            column: TableColumn(column, "variant" if column in variants else kind.lower(), nullable == "NO")
            for column, kind, nullable in columns
        },
        model=model[1] if model else "DUPLICATE",
        keys=[spelling.get(key.lower(), key) for key in re.findall(r"`([^`]+)`", model[2])] if model else [],
        merge_on_write='"enable_unique_key_merge_on_write" = "true"' in tail,
        sequenced='"function_column.sequence_' in tail,
        comment=comment[1] if comment else "",
        one_tablet="PARTITION BY" not in tail and bool(re.search(r"BUCKETS 1$", tail, re.M)),
        text_indexes=text_indexes,
        ann_indexes=ann_indexes,
        partitioned=not model or "PARTITION BY" in tail,
        shape=shape_of(ddl),
        indexed=frozenset(str(spelling.get(row[4].lower(), row[4])) for row in indexes),
        column_comments=dict(_COLUMN_COMMENT.findall(ddl)),
    )


def analyser_of(properties: Mapping[str, str]) -> str:
    return properties.get("analyzer") or properties.get("built_in_analyzer") or properties.get("parser") or "none"
