"""A table as an index: what every request needs to know, and the description of a table of ours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

from hybridsearcher import DenseField, InvalidInputError, Schema, TextField
from hybridsearcher.drivers import Id, IndexInfo, Target, left_out, read_stored, reconcile, shown
from hybridsearcher.drivers.postgresql import layout
from hybridsearcher.drivers.postgresql.catalog import Column, Server, Table, mark_of, shape_of
from hybridsearcher.drivers.postgresql.postings import Companions
from hybridsearcher.drivers.postgresql.statements import Guard, Parameters, Statement, Transaction

INTEGER_BITS = {"int2": 16, "int4": 32, "int8": 64}
VECTORS = ("vector", "halfvec")


class TsVector(NamedTuple):
    """How PostgreSQL's own text search sees a field."""

    config: str
    sql: str | None = None
    """A column that holds it already, about `t`."""
    sources: tuple[str, ...] = ()
    """The fields that this column is made of."""
    fills: str | None = None
    """The name of that column, if it is up to each writer to fill it."""


class Collection(NamedTuple):
    """The rows of LangChain's shared table that are one index."""

    name: str
    table: str

    def key(self, bind: Parameters) -> str:
        return f"(SELECT uuid FROM {self.table} WHERE name = {bind(self.name, 'text')})"


@dataclass(frozen=True, kw_only=True)
class PostgresIndex(IndexInfo):
    server: Server
    table: Table
    key: Column
    columns: Mapping[str, Column]
    """By path, with those that `schema=` hides. In somebody else's table, an object is one column of JSON."""
    stored: Schema | None = None
    """The schema of a table of ours."""
    token: str = ""
    tsvectors: Mapping[str, TsVector] = field(default_factory=dict)
    approximate: frozenset[str] = frozenset()
    """The dense fields that have a vector index."""
    collection: Collection | None = None

    @cached_property
    def companions(self) -> Companions:
        return Companions.of(self.table, self.token)

    @cached_property
    def numbers(self) -> Mapping[str, int]:
        assert self.stored
        return layout.field_numbers(self.stored)

    @cached_property
    def source(self) -> str:
        """Every statement calls the table `t`."""
        return f"{self.table.path} t"

    @cached_property
    def key_type(self) -> str:
        return "int8" if self.key.type in INTEGER_BITS else "uuid" if self.key.type == "uuid" else "text"

    @cached_property
    def id(self) -> str:
        """The key as a document's id, which sorts as ties do."""
        return f"t.{self.key.sql}::int8" if self.key_type == "int8" else f't.{self.key.sql}::text COLLATE "C"'

    def can_hold(self, key: Id) -> bool:
        return is_uuid(key) if self.key_type == "uuid" else isinstance(key, int) or "\0" not in key

    def has_id(self, ids: Sequence[Id], bind: Parameters) -> str:
        return f"t.{self.key.sql} = ANY({bind(list(filter(self.can_hold, ids)), f'{self.key_type}[]')})"

    def read(self, *statements: Statement, settings: Mapping[str, str] | None = None) -> Transaction:
        return Transaction(statements, self._guard, settings or {}, grant=self._grant("SELECT"))

    def change(self, *statements: Statement) -> Transaction:
        return Transaction(statements, self._guard, writes=True, grant=self._grant("SELECT, INSERT, UPDATE, DELETE"))

    def _grant(self, privileges: str) -> str:
        tables = [self.table.path, *([self.companions.postings, self.companions.counts] if self.stored else [])]
        tables += [self.collection.table] if self.collection else []
        return self.server.grant(f"{privileges} ON {', '.join(tables)}")

    @cached_property
    def _guard(self) -> Guard:
        table = self.table
        return Guard(table.path, mark_of, table.mark) if self.stored else Guard(table.path, shape_of, table.shape)


def is_uuid(value: Any) -> bool:
    """Whether a uuid column would give this very text back."""
    try:
        return bool(str(UUID(value)) == value)
    except (ValueError, AttributeError):
        return False


def attach_own(server: Server, table: Table, target: Target, identity: str) -> PostgresIndex | None:
    """The index for a table that this library made, or None for any other."""
    if not (mark := layout.COMMENT.fullmatch(table.comment)):
        return None
    if target.id_field not in (None, "id"):
        raise InvalidInputError('This table was made by hybridsearcher and its key is "id"; leave id_field out.')
    stored, _, analyzers = read_stored(mark[2])
    names = layout.column_names(stored)
    if lost := [column for column in names.values() if column not in table.columns]:
        raise InvalidInputError(f"The column {shown(lost[0])} of this index has been dropped or renamed.")
    schema = reconcile(stored, target.schema)
    check_declared(schema, stored)
    texts = stored.of_type(TextField)
    tsvectors = {path: TsVector(config) for path, leaf in texts.items() if (config := layout.text_config(leaf))}
    losses = left_out(stored, schema)
    return PostgresIndex(
        engine="postgresql",
        version=server.version,
        schema=schema,
        identity=identity,
        created=mark[1] if table.oid else "",
        analyzers={path: f"PostgreSQL's {tsvector.config}" for path, tsvector in tsvectors.items()}
        | {path: analyzer.name for path, analyzer in analyzers.items()},
        term_analyzers=analyzers,
        hidden=frozenset(stored.tree.keys() - schema.tree.keys()),
        notes=(*_vector_notes(stored), *ranking_notes(tsvectors), *losses),
        losses=frozenset(losses),
        server=server,
        table=table,
        key=table.columns["id"],
        columns={path: table.columns[column] for path, column in names.items()},
        stored=stored,
        token=mark[1],
        tsvectors=tsvectors,
        approximate=frozenset(path for path, leaf in stored.of_type(DenseField).items() if layout.has_hnsw(leaf)),
    )


def check_declared(declared: Schema, found: Schema) -> None:
    if declared.id_type is not found.id_type:
        raise InvalidInputError(f"schema= needs id_type={found.id_type.__name__}, the type of this table's key.")
    for unknown in declared.tree.keys() - found.tree.keys():
        raise InvalidInputError(f"schema= declares {shown(unknown)}, but the table has no such column.")
    for path, leaf in declared.leaves.items():
        if path not in found.leaves and leaf.kind in ("date", "datetime", "dense", "sparse", "text"):
            raise InvalidInputError(f"schema= declares {shown(path)} as {leaf.kind}, but the table keeps it as JSON.")


def ranking_notes(tsvectors: Mapping[str, TsVector]) -> Iterator[str]:
    if tsvectors:
        yield f"{', '.join(map(repr, tsvectors))}: ranked by PostgreSQL's ts_rank, which is not BM25."


def _vector_notes(schema: Schema) -> Iterator[str]:
    for path, leaf in schema.of_type(DenseField).items():
        if layout.is_halved(leaf):
            yield f"{path!r} is indexed in half precision, as HNSW takes 2,000 dimensions. Its scores are exact."
        elif not layout.has_hnsw(leaf):
            yield f"{path!r} has no vector index, so its search is exact and reads every vector."
