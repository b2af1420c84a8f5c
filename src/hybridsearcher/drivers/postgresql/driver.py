"""The PostgreSQL driver's operations."""

from __future__ import annotations

import re
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hybridsearcher import AuthError, Filter, IndexNotFoundError, InvalidInputError, Ranked, Schema, UnsupportedError
from hybridsearcher.drivers import (
    BASIC_CAPABILITIES,
    DOCUMENT_CAPABILITIES,
    STALE,
    TEXT_CAPABILITIES,
    AsyncTransport,
    Change,
    Document,
    Driver,
    EngineLeg,
    Id,
    IndexChangedError,
    MatchingLeg,
    MatchPage,
    NativeSearch,
    NextBatch,
    Page,
    Projection,
    Refusal,
    Steps,
    Summary,
    SummaryRequest,
    Target,
    Transport,
    WriteReply,
    gather,
    needs_extra,
    shown,
    sql,
)
from hybridsearcher.drivers.postgresql import catalog, legs, reads, writes
from hybridsearcher.drivers.postgresql.catalog import Server, Table
from hybridsearcher.drivers.postgresql.filters import conditions
from hybridsearcher.drivers.postgresql.foreign import attach_foreign
from hybridsearcher.drivers.postgresql.index import PostgresIndex, attach_own
from hybridsearcher.drivers.postgresql.layout import COMMENT, Design
from hybridsearcher.drivers.postgresql.postings import Companions
from hybridsearcher.drivers.postgresql.rows import RowWriter
from hybridsearcher.drivers.postgresql.statements import NameTakenError, Parameters, Statement, Transaction, name

_LONGEST_NAME = 63
_LEGS_A_STATEMENT = 8
_DELETED_AT_ONCE = 5_000


class PostgresDriver(Driver[PostgresIndex]):
    engine = "postgresql"
    url_options = frozenset({"tls", "ca", "pool_size", "schema", "collection", "text_config"})
    capabilities = (BASIC_CAPABILITIES - {"nul"}) | TEXT_CAPABILITIES | DOCUMENT_CAPABILITIES | {"upgrade", "matches"}
    tie_tolerance = sql.TIE_TOLERANCE
    batch_documents = 500

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        url = target.url
        self._database, self._table = url.segments("database", "table")
        self._namespace, self._port = url.options.get("schema"), url.port or 5432
        for part in filter(None, (self._database, self._table, self._namespace)):
            if len(part.encode()) > _LONGEST_NAME or "\0" in part:  # PostgreSQL would cut it, and reach another table.
                raise InvalidInputError(f"A name in PostgreSQL has up to {_LONGEST_NAME} bytes, unlike {shown(part)}.")
        if any("\0" in part for part in (url.user or "", url.password or "", *url.options.values())):
            raise InvalidInputError("PostgreSQL takes no NUL in a login or an option.")
        if not re.fullmatch(r"[1-9][0-9]{0,2}", pool_size := url.options.get("pool_size", "16")):
            raise InvalidInputError("The URL option pool_size is a number of connections from 1 to 999.")
        self._pool_size, self._sizer = int(pool_size), sql.PageSizer()

    def connect(self) -> Transport:
        with needs_extra("postgresql"):
            from hybridsearcher.drivers.postgresql.connections import Address
            from hybridsearcher.drivers.postgresql.transport import PostgresTransport

        address = Address(self.target.url, self._port, self._database)
        return PostgresTransport(address, self.target.client, self._pool_size)

    def connect_async(self) -> AsyncTransport | None:
        with needs_extra("postgresql"):
            from hybridsearcher.drivers.postgresql.async_transport import AsyncPostgresTransport
            from hybridsearcher.drivers.postgresql.connections import Address

        client = self.target.client
        # psycopg cannot wait on the event loop that Windows has by default.
        if sys.platform == "win32" if client is None else not hasattr(client, "__aenter__"):
            return None
        return AsyncPostgresTransport(Address(self.target.url, self._port, self._database), client, self._pool_size)

    def inspect(self) -> Steps[PostgresIndex]:
        server, table = yield from self._existing()
        identity = self._identity(table)
        if "collection" not in self.target.url.options and (own := attach_own(server, table, self.target, identity)):
            return own
        return (yield from attach_foreign(server, table, self.target, identity))

    def search(self, index: PostgresIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        groups = [legs[start : start + _LEGS_A_STATEMENT] for start in range(0, len(legs), _LEGS_A_STATEMENT)]
        return [ranked for group in (yield from gather([_run_legs(index, g) for g in groups])) for ranked in group]

    def refuse_fusion(self, index: PostgresIndex, search: NativeSearch) -> Refusal | None:
        return sql.refuse_fusion(search)

    def search_fused(self, index: PostgresIndex, searches: Sequence[NativeSearch]) -> Steps[list[Ranked]]:
        return gather([_run_fused(index, search) for search in searches])

    def get(
        self, index: PostgresIndex, ids: Sequence[Id], fields: Projection, where: Filter | None
    ) -> Steps[list[Document]]:
        return reads.get(index, ids, fields, where)

    def count(self, index: PostgresIndex, where: Filter | None) -> Steps[int]:
        bind = Parameters()
        counted = "*" if index.unique_ids else f"DISTINCT t.{index.key.sql}"
        query = f"SELECT count({counted}) FROM {index.source}{sql.where_clause(conditions(index, where, bind))}"
        [[(count,)]] = yield index.read(bind.statement(query))
        return int(count)

    def scan(self, index: PostgresIndex, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        return reads.page(index, self._sizer, partial(conditions, index, where), fields, position)

    def scan_matches(
        self, index: PostgresIndex, leg: MatchingLeg, fields: Projection, position: Any
    ) -> Steps[MatchPage]:
        def found(bind: Parameters) -> list[str]:
            matches = f"{legs.document_key(index)} IN ({legs.matching(index, leg, bind)})"
            return [matches, *conditions(index, leg.where, bind)]

        page = yield from reads.page(index, self._sizer, found, fields, position)
        documents = {document["id"]: document for document in page.documents}
        if position is not None and not index.unique_ids:
            documents.pop(position[0], None)
        return MatchPage(list(documents.values()), page.positions[-1] if page.more else None)

    def summarize(self, index: PostgresIndex, requests: Sequence[SummaryRequest]) -> Steps[list[Summary | None]]:
        return reads.summarize(index, requests)

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[PostgresIndex]:
        design = yield from self._design(schema, options)
        table = design.table()
        index = attach_own(
            design.server, table, replace(self.target, schema=None, id_field=None), self._identity(table)
        )
        assert index is not None
        return index

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        design = yield from self._design(schema, options)
        statements, namespace = design.create(), name(design.namespace)
        grant = design.server.grant(f"CREATE ON SCHEMA {namespace}")
        if (yield from self._look_up())[1] is not None:
            return False
        try:
            yield Transaction(list(map(Statement, statements)), writes=True, idempotent=False, grant=grant)
        except NameTakenError:
            return False
        except IndexNotFoundError as error:
            raise UnsupportedError(f"The database has no such schema. Run: CREATE SCHEMA {namespace};") from error
        return True

    def drop(self) -> Steps[None]:
        server, table = yield from self._existing()
        statements, needed = [Statement(f"DROP TABLE {table.path}")], name(table.owner)
        if "collection" in self.target.url.options or not (mark := COMMENT.fullmatch(table.comment)):
            if collection := (yield from self.inspect()).collection:  # The table holds other collections too.
                statements = [Statement(f"DELETE FROM {collection.table} WHERE name = $1", [collection.name])]
                needed = f"DELETE ON {collection.table}"
        else:
            statements += map(Statement, Companions.of(table, mark[1]).drop())
        yield Transaction(statements, writes=True, idempotent=False, grant=server.grant(needed))

    def write(self, index: PostgresIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
        return writes.write(index, documents, None)

    def write_within(self, index: PostgresIndex, documents: Sequence[Document], where: Filter) -> Steps[WriteReply]:
        return writes.write(index, documents, where)

    def write_replacing(
        self,
        index: PostgresIndex,
        documents: Sequence[Document],
        scope: Filter | None,
        gone: Sequence[Id],
        within: Filter,
    ) -> Steps[WriteReply]:
        return writes.write(index, documents, scope, writes.Deletion(gone, within))

    def update(self, index: PostgresIndex, changes: Sequence[Change], where: Filter | None) -> Steps[WriteReply]:
        return writes.update(index, changes, where)

    def row_check(self, index: PostgresIndex) -> Callable[[Document], object]:
        return RowWriter(index).row

    def delete(self, index: PostgresIndex, ids: Sequence[Id]) -> Steps[None]:
        yield index.change(writes.delete(index, ids, None))

    def delete_where(self, index: PostgresIndex, where: Filter) -> Steps[None]:
        while len((yield index.change(writes.delete(index, None, where, _DELETED_AT_ONCE)))[0]) == _DELETED_AT_ONCE:
            yield NextBatch()

    def add_fields(self, index: PostgresIndex, fields: Mapping[str, Any]) -> Steps[None]:
        while True:
            assert index.stored
            table, schema = index.table, index.stored.extended(fields)
            statements = Design(schema, index.server, table.namespace, table.name, index.token).extend(table)
            grant = index.server.grant(name(table.owner))
            try:
                yield replace(index.change(*map(Statement, statements)), exclusive=True, grant=grant)
                return
            except IndexChangedError:  # Another process came first.
                index = yield from self.inspect()

    def upgrade(self, index: PostgresIndex) -> Steps[bool]:
        """There is one format so far. This indexes the rows that plain SQL wrote."""
        assert index.stored
        position, mended = None, False
        while True:
            page = yield from self.scan(index, None, Projection(None, index.stored.vectors, audit=True), position)
            if stale := [document["id"] for document in page.documents if STALE in document]:
                # A row that has changed again by now was indexed by its writer, or is left for the next run.
                yield from writes.update(index, [Change(key, {}) for key in stale], None, also=index.term_analyzers)
                mended = True
            if not page.more:
                return mended
            position = page.positions[-1]
            yield NextBatch()

    def optimize(self, index: PostgresIndex) -> Steps[None]:
        """What autovacuum would soon do: postings are then read from their index alone, and plans fit the data."""
        server, table = yield from self._existing()
        if not table.may_maintain:
            grant = server.grant(name(table.owner))
            raise AuthError(f"Only its owner may vacuum {table.path}. Have an administrator run: {grant}")
        for path in [table.path, *([index.companions.postings, index.companions.counts] if index.stored else [])]:
            yield NextBatch()
            yield Transaction([Statement(f"VACUUM (ANALYZE, INDEX_CLEANUP OFF) {path}")], writes=True, alone=True)

    def _look_up(self) -> Steps[tuple[Server, Table | None]]:
        queries, user = [catalog.SERVER_QUERY, catalog.table_query(self._namespace, self._table)], self.target.url.user
        grant = self._namespace and f"GRANT USAGE ON SCHEMA {name(self._namespace)} TO {name(user or 'your role')};"
        [server], tables = yield Transaction(queries, grant=grant or "")
        return catalog.read_server(server), catalog.read_table(tables[0][0]) if tables else None

    def _existing(self) -> Steps[tuple[Server, Table]]:
        server, table = yield from self._look_up()
        if table is None:
            raise IndexNotFoundError(f"The database {shown(self._database)} has no table {shown(self._table)}.")
        return server, table

    def _design(self, schema: Schema, options: Mapping[str, Any]) -> Steps[Design]:
        if options:
            raise InvalidInputError(f"create takes no engine_options for PostgreSQL, unlike {shown(dict(options))}.")
        if "collection" in self.target.url.options:
            raise UnsupportedError("Only LangChain makes its collections. Leave ?collection= out to make a table.")
        server, _ = yield from self._look_up()
        return Design(
            schema, server, self._namespace or server.namespace or "public", self._table, secrets.token_hex(6)
        )

    def _identity(self, table: Table) -> str:
        host = "127.0.0.1" if self.target.url.host == "localhost" else self.target.url.host
        return f"postgresql://{host}:{self._port}/{self._database}/{table.path}"


def _run_legs(index: PostgresIndex, some: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
    bind = Parameters()
    scans = [legs.scan_of(index, leg, bind) for leg in some]
    [rows] = yield index.read(bind.statement(sql.separate(scans, "float8")), settings=legs.settings_for(scans))
    return sql.read_legs(scans, rows, index.schema.id_type)


def _run_fused(index: PostgresIndex, search: NativeSearch) -> Steps[Ranked]:
    bind = Parameters()
    scans = [legs.scan_of(index, leg, bind) for leg in search.legs]
    statement = bind.statement(sql.fused(scans, search, bind.number))
    [rows] = yield index.read(statement, settings=legs.settings_for(scans))
    return sql.read_fused(rows, index.schema.id_type)
