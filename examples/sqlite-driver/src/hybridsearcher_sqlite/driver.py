"""The operations. Each is a generator that yields a request and is sent the reply."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hybridsearcher import RRF, Filter, InvalidInputError, Ranked, Schema, UnsupportedError
from hybridsearcher.drivers import (
    BASIC_CAPABILITIES,
    Document,
    Driver,
    EngineLeg,
    Id,
    NativeSearch,
    Page,
    Projection,
    Refusal,
    Steps,
    Target,
    WriteReply,
    done,
    read_stored_schema,
    stored_schema,
)
from hybridsearcher_sqlite.sql import Builder
from hybridsearcher_sqlite.table import Table
from hybridsearcher_sqlite.transport import SqliteTransport, Statement, Transaction

_PAGE = 500


class SqliteDriver(Driver[Table]):
    engine = "sqlite"
    capabilities = BASIC_CAPABILITIES - {"sparse"}
    tie_tolerance = 1e-13  # SQLite fuses in float64.
    index_lifetime = 0.0  # Inspecting is cheap here, so an index that was replaced is never misread.
    writes_in_flight = 1

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.path = Path(target.url.path)
        if target.url.host or not self.path.is_absolute():
            raise InvalidInputError("The URL must have the form sqlite:///absolute/path/file.db.")
        if target.client is not None or target.id_field is not None:
            raise InvalidInputError("The sqlite driver reads only its own files, so it takes no client or id_field.")

    def connect(self) -> SqliteTransport:
        return SqliteTransport(self.path)

    def inspect(self) -> Steps[Table]:
        [[(stored,)]] = yield Transaction([("SELECT stored FROM hybridsearcher_schema", ())])
        schema = read_stored_schema(stored)
        if self.target.schema not in (None, schema):
            raise InvalidInputError(f"schema= differs from the one that this index was created with, {schema!r}.")
        return Table.of(schema, str(self.path))

    def search(self, index: Table, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        statements = [(sql := Builder(index)).statement(sql.leg(leg)) for leg in legs]
        return (yield from _ranked(statements))

    def get(self, index: Table, ids: Sequence[Id], fields: Projection, where: Filter | None) -> Steps[list[Document]]:
        sql = Builder(index)
        select = f"SELECT * FROM docs WHERE id IN ({sql.bind(*ids)}) AND {sql.where(where)}"
        [rows] = yield Transaction([sql.statement(select)])
        return list(map(index.from_row, rows))

    # The four methods above make a read-only driver. The rest is optional.

    def refuse_fusion(self, index: Table, search: NativeSearch) -> Refusal | None:
        if isinstance(search.fusion, RRF):
            return None
        return Refusal("unsupported_fusion", "The sqlite driver has SQL for RRF only.")

    def search_fused(self, index: Table, searches: Sequence[NativeSearch]) -> Steps[list[Ranked]]:
        statements = []
        for search in searches:
            assert isinstance(search.fusion, RRF)
            sql = Builder(index)
            statements.append(sql.statement(sql.rrf(search.legs, search.fusion.k)))
        return (yield from _ranked(statements))

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[Table]:
        if options:
            raise InvalidInputError(f"The sqlite driver takes no engine_options, not {list(options)}.")
        return done(Table.of(schema, str(self.path)))

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        table = yield from self.preview(schema, options)
        statements: list[Statement] = [
            ("CREATE TABLE hybridsearcher_schema AS SELECT ? stored", [stored_schema(schema)])
        ]
        statements += [(definition, ()) for definition in table.definitions()]
        try:
            yield Transaction(statements, writes=True, creates_file=True)
        except UnsupportedError as error:
            if "hybridsearcher_schema already exists" not in str(error):
                raise
            return False
        return True

    def drop(self) -> Steps[None]:
        index = yield from self.inspect()
        tables = ["hybridsearcher_schema", "docs", *(f"words_{index.columns[path]}" for path in index.analyzers)]
        yield Transaction([(f"DROP TABLE {table}", ()) for table in tables], writes=True)

    def write(self, index: Table, documents: Sequence[Document]) -> Steps[WriteReply]:
        statements = [_deletion(index, [document["id"] for document in documents])]
        for row in map(index.to_row, documents):
            statements.append((f"INSERT INTO docs VALUES ({', '.join('?' * len(row))})", row))
        yield Transaction(statements, writes=True)
        return WriteReply()

    def delete(self, index: Table, ids: Sequence[Id]) -> Steps[None]:
        yield Transaction([_deletion(index, ids)], writes=True)

    def count(self, index: Table, where: Filter | None) -> Steps[int]:
        sql = Builder(index)
        [[(count,)]] = yield Transaction([sql.statement(f"SELECT count(*) FROM docs WHERE {sql.where(where)}")])
        return int(count)

    def scan(self, index: Table, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        if position is not None and type(position) is not index.schema.id_type:
            raise InvalidInputError("This cursor does not come from a scan of this index.")
        sql = Builder(index)
        after = "TRUE" if position is None else f"id > {sql.bind(position)}"
        select = f"SELECT * FROM docs WHERE {after} AND {sql.where(where)} ORDER BY id LIMIT {_PAGE}"
        [rows] = yield Transaction([sql.statement(select)])
        documents = list(map(index.from_row, rows))
        return Page(documents, [document["id"] for document in documents], more=len(documents) == _PAGE)


def _ranked(statements: Sequence[Statement]) -> Steps[list[Ranked]]:
    replies = yield Transaction(statements)
    return [Ranked([key for key, _ in rows], [score for _, score in rows]) for rows in replies]


def _deletion(index: Table, ids: Sequence[Id]) -> Statement:
    sql = Builder(index)
    return sql.statement(f"DELETE FROM docs WHERE id IN ({sql.bind(*ids)})")
