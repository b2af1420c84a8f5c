"""The table that we make for a schema, and the statements that make and extend it."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hybridsearcher import DenseField, InvalidInputError, Schema, TextField, UnsupportedError
from hybridsearcher.drivers import Field, analyzers_for, shown, sql, stored_schema
from hybridsearcher.drivers.postgresql.catalog import Column, Server, Table, TableIndex
from hybridsearcher.drivers.postgresql.postings import NUMBER, Companions
from hybridsearcher.drivers.postgresql.statements import literal, name

REST = "_hs_rest"
"""Whatever has no column, as `json`, which keeps numbers as they were written."""
KEYS = "_hs_keys"
"""The undeclared keys again, by dotted path, as `jsonb` for filters."""
COMMENT = re.compile(r"hybridsearcher ([0-9a-f]{12}) (.*)", re.S)

MAX_DIM = 16_000
_HNSW_DIM = 2_000
_HALF_HNSW_DIM = 4_000
OPERATOR_CLASSES = {"cosine": "cosine_ops", "l2": "l2_ops", "ip": "ip_ops"}
_PLAIN_NAME = re.compile(r"(?!_hs|(?:tableoid|[xc]m(?:in|ax)|ctid)$)[a-z_][a-z0-9_]{0,47}", re.I | re.A)
_TYPES = {
    "text": "text",
    "str": "text",
    "int": "int8",
    "float": "float8",
    "bool": "bool",
    "date": "date",
    "datetime": "timestamptz",
    "list[str]": "_text",
    "list[int]": "_int8",
    "list[float]": "_float8",
    "dense": "vector",
    "sparse": "jsonb",
}
_OPTIONS = {"text": {"text_config"}, "dense": {"index", "m", "ef_construction"}}


def column_names(schema: Schema) -> dict[str, str]:
    return sql.column_names(schema, _PLAIN_NAME)


def field_numbers(schema: Schema) -> dict[str, int]:
    """The number of each field. New fields come last, so the numbers never change."""
    return {path: number for number, path in enumerate(schema.leaves)}


def terms_column(column: str) -> str:
    """The analyser's terms, with a space before and after each."""
    return f"_hs_terms_{column}"


def list_column(column: str) -> str:
    """A text field's value when it is a list. The field's own column then has a line for each item."""
    return f"_hs_list_{column}"


def indexed(column: str, field: DenseField, pgvector: str, companions: Companions, row: str = "") -> str:
    """What HNSW holds of a vector. `row` is the table's alias and a dot.

    Many copies of one vector would link only to each other, and trap searches for other documents. So each row's is
    moved by a hair. Scores come from the column itself.
    """
    return comparable(f"{companions.jitter}({row}{column}, {row}{NUMBER})", field, pgvector)


def comparable(vector: str, field: DenseField, pgvector: str) -> str:
    """A vector in its index's type: half precision where it is too long for HNSW otherwise."""
    if not is_halved(field):
        return f"({vector}::{pgvector}.vector({field.dim}))"
    unit = f"{pgvector}.l2_normalize({vector})" if field.metric == "cosine" else vector
    return f"({unit}::{pgvector}.halfvec({field.dim}))"


def _define_jitter(function: str, pgvector: str) -> str:
    """Multiplies by two stretches of a fixed row of numbers near 1, which the document's number chooses."""
    draw = random.Random(0).random
    factors = ",".join(f"{1 + (draw() - 0.5) * 2e-4:.7f}" for _ in range(_HALF_HNSW_DIM + 1_000))
    stretches = (
        f"{pgvector}.subvector('[{factors}]'::{pgvector}.vector, ({start} % 997)::int + 1, {pgvector}.vector_dims(v))"
        for start in ("n", "(n / 997 * 31)")
    )
    product = f" OPERATOR({pgvector}.*) ".join(["v", *stretches])
    body = f"BEGIN RETURN {product}; END"
    return (
        f"CREATE OR REPLACE FUNCTION {function}(v {pgvector}.vector, n bigint) RETURNS {pgvector}.vector "
        f"LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS {literal(body)}"
    )


def is_halved(field: DenseField) -> bool:
    return _HNSW_DIM < field.dim <= _HALF_HNSW_DIM and has_hnsw(field)


def has_hnsw(field: DenseField) -> bool:
    return field.dim <= _HALF_HNSW_DIM and _own(field).get("index", True) is not False


@dataclass(frozen=True)
class Design:
    schema: Schema
    server: Server
    namespace: str
    name: str
    token: str

    def table(self) -> Table:
        """As the catalogue will describe it."""
        analyzers = analyzers_for(self.schema, self._engine_analysed())
        columns = [Column("id", "int8" if self.schema.id_type is int else "text", required=True)]
        for path, column in column_names(self.schema).items():
            leaf = self.schema.leaves[path]
            self._check(path, leaf)
            columns.append(Column(column, _TYPES[leaf.kind], leaf.dim if isinstance(leaf, DenseField) else -1))
            columns += [Column(list_column(column), "_text")] * (leaf.kind == "text")
            columns += [Column(terms_column(column), "text")] * (path in analyzers)
        columns += [Column(REST, "json"), Column(KEYS, "jsonb"), Column(NUMBER, "int8", required=True, identity=True)]
        return Table(
            self.namespace,
            self.name,
            {column.name: column for column in columns},
            [TableIndex("btree", ["id"], "id", "", unique=True, primary=True)],
            comment=f"hybridsearcher {self.token} {stored_schema(self.schema, analyzers)}",
        )

    def create(self) -> list[str]:
        table = self.table()
        columns = ", ".join(map(self._definition, table.columns.values()))
        return [
            # Rows stay whole up to a page, since a vector that is stored apart costs an index lookup to read.
            f"CREATE TABLE {table.path} ({columns}, PRIMARY KEY (id)) WITH (toast_tuple_target = 8160)",
            f"CREATE UNIQUE INDEX ON {table.path} ({NUMBER}) INCLUDE (id)",
            f"CREATE INDEX ON {table.path} USING gin ({KEYS} jsonb_path_ops) WHERE {KEYS} IS NOT NULL",
            *self._indexes(table, {}),
            *Companions.of(table, self.token).create(table.path, *self._indexed(table)),
            f"COMMENT ON TABLE {table.path} IS {literal(table.comment)}",
        ]

    def extend(self, old: Table) -> list[str]:
        table = self.table()
        new = [column for column in table.columns.values() if column.name not in old.columns]
        return [
            *(f"ALTER TABLE {table.path} ADD COLUMN {self._definition(column)}" for column in new),
            *self._indexes(table, old.columns),
            Companions.of(table, self.token).define_trigger(*self._indexed(table)),
            f"COMMENT ON TABLE {table.path} IS {literal(table.comment)}",
        ]

    def _engine_analysed(self) -> list[str]:
        return [path for path, leaf in self.schema.of_type(TextField).items() if text_config(leaf)]

    def _indexed(self, table: Table) -> tuple[dict[int, str], dict[int, str]]:
        numbers, names = field_numbers(self.schema), column_names(self.schema).items()
        return (
            {numbers[path]: terms_column(column) for path, column in names if terms_column(column) in table.columns},
            {numbers[path]: column for path, column in names if self.schema.leaves[path].kind == "sparse"},
        )

    def _definition(self, column: Column) -> str:
        if column.type == "vector":
            return f"{column.sql} {self.server.pgvector}.vector({column.modifier})"
        spelt = column.type[1:] + "[]" if column.type.startswith("_") else column.type
        collation = ' COLLATE "C"' * spelt.startswith("text")  # The order of code points.
        return f"{column.sql} {spelt}{collation}{' GENERATED ALWAYS AS IDENTITY' * column.identity}"

    def _indexes(self, table: Table, existing: Mapping[str, Column]) -> Iterator[str]:
        companions = Companions.of(table, self.token)
        if any(map(has_hnsw, self.schema.of_type(DenseField).values())):
            yield _define_jitter(companions.jitter, str(self.server.pgvector))
        for path, column in column_names(self.schema).items():
            if column not in existing and (index := self._index(name(column), self.schema.leaves[path], companions)):
                yield f"CREATE INDEX ON {table.path} USING {index}"

    def _index(self, column: str, leaf: Field, companions: Companions) -> str | None:
        if isinstance(leaf, DenseField):
            if not has_hnsw(leaf):
                return None
            pgvector, half = str(self.server.pgvector), is_halved(leaf)
            key = indexed(column, leaf, pgvector, companions)
            operators = f"{pgvector}.{'halfvec' if half else 'vector'}_{OPERATOR_CLASSES[leaf.metric]}"
            settings = ", ".join(f"{key} = {value:d}" for key, value in _own(leaf).items() if key != "index")
            return f"hnsw ({key} {operators})" + f" WITH ({settings})" * bool(settings)
        if isinstance(leaf, TextField):
            config = text_config(leaf)
            return config and f"gin (to_tsvector({literal(config)}::regconfig, {column}))"
        if leaf.kind in ("sparse", "bool"):
            return None
        # SP-GiST takes a string of any length, where a B-tree stops at a third of a page.
        return f"{'spgist' if leaf.kind == 'str' else 'gin' if leaf.kind.startswith('list') else 'btree'} ({column})"

    def _check(self, path: str, leaf: Field) -> None:
        known = _OPTIONS.get(leaf.kind, set())
        for option, value in _own(leaf).items():
            if option not in known or type(value) is not {"text_config": str, "index": bool}.get(option, int):
                raise InvalidInputError(
                    f"The field {shown(path)} has the PostgreSQL option {shown(option)}={shown(value)}. A text field "
                    "takes text_config (a name), and a dense one takes index (a bool), m and ef_construction."
                )
        if isinstance(leaf, DenseField):
            if self.server.pgvector is None:
                raise UnsupportedError(
                    f"The field {shown(path)} needs pgvector. Install it, and run in this database: "
                    "CREATE EXTENSION vector;"
                )
            if leaf.dim > MAX_DIM:
                raise UnsupportedError(f"{shown(path)} has {leaf.dim:,} dimensions, and pgvector takes {MAX_DIM:,}.")


def text_config(leaf: TextField) -> str | None:
    return _own(leaf).get("text_config")


def _own(leaf: Field) -> Mapping[str, Any]:
    return leaf.engine_options.get("postgresql", {})
