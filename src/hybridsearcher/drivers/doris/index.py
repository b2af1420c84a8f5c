"""Any table, ours or somebody else's, seen as an index."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hybridsearcher.analysis.analyzer import Analyzer
from hybridsearcher.capabilities import TEXT_CAPABILITIES, Capability
from hybridsearcher.drivers.contract import Target
from hybridsearcher.drivers.declared import SCHEMA_FORMAT, Stored, left_out, reconcile, until_upgraded
from hybridsearcher.drivers.doris import legacy
from hybridsearcher.drivers.doris.catalog import Release, Table, TableColumn, analyser_of
from hybridsearcher.drivers.doris.quoting import name as quoted
from hybridsearcher.drivers.doris.requests import Guard, Sql
from hybridsearcher.drivers.doris.schema import (
    ANN_ON_UNIQUE_KEY,
    analyzers_of,
    ann_copy,
    column_names,
    stored_in,
    words_column,
)
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.limits import MAX_ID_BYTES, Limits
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import DenseField, OpaqueField, ScalarField, ScalarKind, Schema, TextField, can_name_field

INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64, "largeint": 128}
_KINDS: dict[str, ScalarKind] = {
    **dict.fromkeys(INTEGER_BITS, "int"),
    "string": "str",
    "float": "float",
    "double": "float",
    "boolean": "bool",
    "datetime": "datetime",
    "date": "date",
    "array<string>": "list[str]",
    **{f"array<{integer}>": "list[int]" for integer in INTEGER_BITS},
    "array<float>": "list[float]",
    "array<double>": "list[float]",
}
_NEEDS_OUR_COLUMNS = (TEXT_CAPABILITIES - {"typos"}) | {"text_lists", "add_fields"}
# What else `schema=` may say that a column holds.
_ALSO_HOLDS = {
    "string": ("text", "object"),
    "json": ("object",),
    "variant": ("object",),
    "array<float>": ("dense",),
    "array<double>": ("dense",),
}


@dataclass(frozen=True, kw_only=True)
class DorisIndex(IndexInfo):
    names: tuple[str, str]  # The database and the table.
    cloud: bool = False
    release: Release
    table: Table
    key: TableColumn
    columns: Mapping[str, TableColumn]
    """By path, with those that `schema=` hides. In somebody else's table, an object is one column of JSON."""
    stored: Schema | None
    """The schema that we created the table with."""
    format: int
    languages: Mapping[str, str | None]
    """The text fields whose stems a format 1 table keeps."""

    @cached_property
    def path(self) -> str:
        return ".".join(map(quoted, self.names))

    @cached_property
    def writing_analyzers(self) -> Mapping[str, Analyzer]:
        """Those of `term_analyzers`, and those whose columns an unfinished upgrade has added."""
        if self.stored is None or self.format == SCHEMA_FORMAT:
            return self.term_analyzers
        analyzers = analyzers_of(self.stored).items()
        return {path: ours for path, ours in analyzers if words_column(self.columns[path].name) in self.table.columns}

    @cached_property
    def nameless(self) -> list[TableColumn]:
        """The columns of somebody else's table whose names no field can have."""
        named = {self.key, *self.columns.values()}
        return [] if self.stored else [column for column in self.table.columns.values() if column not in named]

    def read(self, statement: str) -> Sql:
        return Sql(statement, guard=self._guard)

    def load(self, statement: str, *, idempotent: bool = True, partial: bool = False) -> Sql:
        return Sql(statement, idempotent, self._guard, loads=True, partial=partial)

    @cached_property
    def _guard(self) -> Guard:
        return Guard(f"SHOW CREATE TABLE {self.path}", self.table.shape)


def attach(
    table: Table, target: Target, *, names: tuple[str, str], version: str, release: Release, identity: str
) -> DorisIndex:
    kept = stored_in(table)
    stored, analyzers = (kept.schema, kept.analyzers) if kept else (None, {})
    key = _key(table, target.id_field)
    id_type = int if key.family in INTEGER_BITS else str
    if stored:
        if key.name != "id":
            raise InvalidInputError('This table was made by hybridsearcher and its key is "id"; leave id_field out.')
        columns = {field: _column(table, column) for field, column in column_names(stored).items()}
        found = stored
    else:
        columns = {name: column for name, column in table.columns.items() if column != key and can_name_field(name)}
        found = Schema({name: _field(table, column) for name, column in columns.items()}, id_type)
    schema = reconcile(found, target.schema)
    if target.schema:
        _check_declared(schema, found, columns, id_type)
    if stored:
        for field in schema.leaves.keys() - stored.leaves.keys():
            if schema.leaves[field].kind in ("date", "datetime", "dense", "sparse"):
                raise InvalidInputError(f"schema= declares {field!r}, which this table keeps as plain JSON.")
    languages = {
        field: text.language
        for field, text in (stored.of_type(TextField) if stored else {}).items()
        if field not in analyzers and legacy.terms_column(columns[field].name) in table.columns
    }
    losses = left_out(found, schema)
    if not stored and (nameless := [name for name in table.columns if name != key.name and name not in columns]):
        losses.append(f"The columns {shown(nameless)} cannot be fields under their names, and are not read.")
    return DorisIndex(
        engine="doris",
        version=version,
        schema=schema,
        identity=identity,
        analyzers={
            field: analyser_of(table.text_indexes[column.name])
            for field, column in columns.items()
            if column.name in table.text_indexes
        }
        | {field: legacy.analyser_name(language) for field, language in languages.items()}
        | {field: analyzer.name for field, analyzer in analyzers.items()},
        term_analyzers=analyzers,
        lacks=_lacks(table, key, kept),
        limits=Limits(
            id_bytes=min(key.max_bytes, MAX_ID_BYTES),
            value_bytes={field: column.max_bytes for field, column in columns.items() if "string" in column.family},
        ),
        filterable_text=frozenset(() if stored else schema.of_type(TextField)),
        hidden=frozenset(found.tree.keys() - schema.tree.keys()),
        unique_ids=_is_unique(table, key),
        read_only=_why_read_only(table, key),
        notes=(*_notes(table, key, schema, columns, release), *losses),
        losses=frozenset(losses),
        names=names,
        format=kept.format if kept else 0,
        release=release,
        table=table,
        key=key,
        columns=columns,
        stored=stored,
        languages=languages,
    )


def ann_column(table: Table, column: str) -> str | None:
    """The column whose ANN index serves a vector field."""
    return next((indexed for indexed in (ann_copy(column), column) if indexed in table.ann_indexes), None)


def _lacks(table: Table, key: TableColumn, kept: Stored | None) -> dict[Capability, str]:
    lacks: dict[Capability, str] = {}
    if kept is None:
        lacks |= dict.fromkeys(
            [*_NEEDS_OUR_COLUMNS, "upgrade"], "Other software made this table. Copy it to a new one."
        )
    elif kept.format < SCHEMA_FORMAT:
        lacks |= until_upgraded({*_NEEDS_OUR_COLUMNS, "key_filters"})
        if not table.merge_on_write:
            lacks = dict.fromkeys(lacks, "An older release made this table. Copy it to a new one.")
    if not table.merge_on_write or _why_read_only(table, key):
        reason = "Doris changes single columns only in a merge-on-write table whose key is the id."
        lacks |= dict.fromkeys(["update", "upgrade"], reason)
    return lacks


def _is_unique(table: Table, key: TableColumn) -> bool:
    return table.model != "DUPLICATE" and list(table.keys) == [key.name]


def _why_read_only(table: Table, key: TableColumn) -> str | None:
    if table.model == "AGGREGATE" or table.sequenced or (table.model == "UNIQUE" and not _is_unique(table, key)):
        return (
            f"it does not replace rows by {key.name!r} alone, as a UNIQUE KEY table with that one key and no "
            "sequence column does"
        )
    return None


def _column(table: Table, wanted: str) -> TableColumn:
    for column in table.columns.values():
        if column.name.lower() == wanted.lower():
            return column
    raise InvalidInputError(f"The Doris table has no column {shown(wanted)}; it has {shown(list(table.columns))}.")


def _key(table: Table, id_field: str | None) -> TableColumn:
    one_key = len(table.keys) == 1
    if id_field is None:
        # A DUPLICATE KEY only sorts the rows, so a column called id says more.
        if "id" in map(str.lower, table.columns) and not (one_key and table.model != "DUPLICATE"):
            id_field = "id"
        elif one_key:
            id_field = table.keys[0]
        else:
            raise InvalidInputError("This Doris table has no single key column. Name one with id_field.")
    key = _column(table, id_field)
    if _KINDS.get(key.family) not in ("int", "str"):
        raise UnsupportedError(f"The {key.type} column {key.name!r} cannot hold ids. Name another with id_field.")
    return key


def _field(table: Table, column: TableColumn) -> Any:
    if ann := table.ann_indexes.get(column.name):
        return DenseField(int(ann["dim"]), "l2" if ann["metric_type"] == "l2_distance" else "ip")
    if column.name in table.text_indexes and column.family == "string":
        return TextField()
    return ScalarField(_KINDS[column.family]) if column.family in _KINDS else OpaqueField(column.type)


def _check_declared(declared: Schema, found: Schema, columns: Mapping[str, TableColumn], id_type: type) -> None:
    if declared.id_type is not id_type:
        raise InvalidInputError(f"schema= needs id_type={id_type.__name__}, the type of this Doris table's key.")
    for field, node in declared.tree.items():
        kind = "object" if isinstance(node, dict) else node.kind
        if field not in found.tree:
            raise InvalidInputError(f"schema= declares {shown(field)}, but the Doris table has no such column.")
        column = columns.get(field)
        if column and kind not in ("opaque", _KINDS.get(column.family), *_ALSO_HOLDS.get(column.family, ())):
            raise InvalidInputError(f"schema= declares {field!r} as {kind}, but its Doris column is {column.type}.")


def _notes(
    table: Table, key: TableColumn, schema: Schema, columns: Mapping[str, TableColumn], release: Release
) -> Iterator[str]:
    if table.model == "DUPLICATE":
        yield (
            "DUPLICATE KEY table: Doris cannot replace a row atomically, so upsert adds new ids and refuses stored "
            "ones. Delete a document first to replace it."
        )
    elif table.model == "UNIQUE" and _is_unique(table, key):
        yield "UNIQUE KEY table: an upsert replaces each document atomically."
    for field in schema.of_type(DenseField):
        if field in columns and not ann_column(table, columns[field].name):
            early = table.model == "UNIQUE" and release < ANN_ON_UNIQUE_KEY
            why = " Before 4.1.4, only DUPLICATE KEY tables take one, and there a failed upsert could lose a document."
            yield f"{field!r} has no ANN index, so its search is exact and reads every vector.{why if early else ''}"
    if table.text_indexes and not table.one_tablet:
        yield "Doris computes BM25 statistics for each tablet, and this table may have several."
