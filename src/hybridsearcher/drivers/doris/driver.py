"""The Doris driver's operations."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hybridsearcher.capabilities import BASIC_CAPABILITIES, DOCUMENT_CAPABILITIES, TEXT_CAPABILITIES
from hybridsearcher.documents import Projection
from hybridsearcher.documents.changes import Change
from hybridsearcher.drivers import sql
from hybridsearcher.drivers.contract import Driver, Page, Target, Transport, WriteReply
from hybridsearcher.drivers.doris import alterations, summaries, updates, writes
from hybridsearcher.drivers.doris.catalog import Release, Table, creation_query, read_table, release_of, table_queries
from hybridsearcher.drivers.doris.cells import cells_of
from hybridsearcher.drivers.doris.filters import conditions
from hybridsearcher.drivers.doris.index import DorisIndex, attach
from hybridsearcher.drivers.doris.legs import hint, matching, scan_of
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.requests import Sql
from hybridsearcher.drivers.doris.rows import RowReader, read_id
from hybridsearcher.drivers.doris.scans import Scanner
from hybridsearcher.drivers.doris.schema import create_table, design_table
from hybridsearcher.drivers.searches import EngineLeg, NativeSearch, Refusal, TextLeg
from hybridsearcher.drivers.sql import where_clause
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.drivers.summaries import MatchingLeg, MatchPage, Summary, SummaryRequest
from hybridsearcher.errors import IndexNotFoundError, InvalidInputError, UnsupportedError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import MAX_LEGS, Ranked
from hybridsearcher.schema import Document, Id, Schema

_OLDEST = (4, 0, 0)
_TABLE_NAME = re.compile(r"[^\W\d_][\w-]{0,63}")
_TOO_FEW_BACKENDS = re.compile(r"replication num should be less than(?:.*available backend num is (\d+))?")


class DorisDriver(Driver[DorisIndex]):
    engine = "doris"
    url_options = frozenset({"tls", "ca", "version", "pool_size"})
    fuses_ties_by_id = False  # Only if a tie ends within the rows that a leg reads past its window.
    capabilities = (
        (BASIC_CAPABILITIES - {"sparse"})
        | (TEXT_CAPABILITIES - {"typos"})
        | (DOCUMENT_CAPABILITIES - {"scoped_writes", "conditional_updates"})
        | {"upgrade", "matches"}
    )
    tie_tolerance = sql.TIE_TOLERANCE
    batch_bytes = 2**20  # As SQL, a float takes about three times its four bytes, and a cosine vector goes twice.

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        url = target.url
        self._database, self._table = url.segments("database", "table")
        self._path = f"{name(self._database)}.{name(self._table)}"
        self._port = url.port or 9030
        self._release = release_of(url.options.get("version", ""))
        if "version" in url.options and self._release is None:
            raise InvalidInputError("The URL option version is a Doris release such as 4.1.4.")
        if not re.fullmatch(r"[1-9][0-9]{0,2}", pool_size := url.options.get("pool_size", "16")):
            raise InvalidInputError("The URL option pool_size is a number of connections from 1 to 999.")
        self._pool_size = int(pool_size)
        self._scanner = Scanner()

    def connect(self) -> Transport:
        from hybridsearcher.drivers.doris.transport import BorrowedTransport, PooledTransport

        if self.target.client is None:
            return PooledTransport(self.target.url, self._port, self._pool_size)
        return BorrowedTransport(self.target.url, self._port, self.target.client)

    def inspect(self) -> Steps[DorisIndex]:
        version, release, cloud = yield from self._version()
        replies = []
        for query in table_queries(self._database, self._table):
            replies.append((yield Sql(query)))
        table = read_table(*replies)
        made = yield Sql(creation_query(self._database, self._table, table))
        index = self._attach(table, self.target, version, release)
        return replace(index, created=str(made[0][0]) if made else "", cloud=cloud)

    def search(self, index: DorisIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        scans = [scan_of(index, leg) for leg in legs]
        groups = [scans[start : start + MAX_LEGS] for start in range(0, len(scans), MAX_LEGS)]
        return [ranked for group in (yield from gather([_run_legs(index, g) for g in groups])) for ranked in group]

    def cuts_ties_by_id(self, index: DorisIndex, leg: EngineLeg) -> bool:
        return not isinstance(leg, TextLeg)

    def refuse_fusion(self, index: DorisIndex, search: NativeSearch) -> Refusal | None:
        return sql.refuse_fusion(search)

    def search_fused(self, index: DorisIndex, searches: Sequence[NativeSearch]) -> Steps[list[Ranked]]:
        return gather([_run_fused(index, search) for search in searches])

    def get(
        self, index: DorisIndex, ids: Sequence[Id], fields: Projection, where: Filter | None
    ) -> Steps[list[Document]]:
        reader = RowReader(index, fields)
        rows = yield index.read(reader.select + where_clause([writes.has_id(index, ids), *conditions(index, where)]))
        return reader.documents(rows)

    def count(self, index: DorisIndex, where: Filter | None) -> Steps[int]:
        source, key = index.path + where_clause(conditions(index, where)), name(index.key.name)
        if not index.unique_ids:
            source = f"(SELECT {key} FROM {source} GROUP BY {key}) ids"
        rows = yield index.read(f"SELECT COUNT(*) FROM {source}")
        return int(rows[0][0])

    def scan(self, index: DorisIndex, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        return self._scanner.page(index, conditions(index, where), fields, position)

    def scan_matches(self, index: DorisIndex, leg: MatchingLeg, fields: Projection, position: Any) -> Steps[MatchPage]:
        assert isinstance(leg, TextLeg)
        page = yield from self._scanner.page(index, matching(index, leg), fields, position)
        documents = list({document["id"]: document for document in page.documents}.values())
        return MatchPage(documents, documents[-1]["id"] if page.more else None)

    def summarize(self, index: DorisIndex, requests: Sequence[SummaryRequest]) -> Steps[list[Summary | None]]:
        return gather([summaries.summarize(index, request) for request in requests])

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[DorisIndex]:
        if not _TABLE_NAME.fullmatch(self._table):
            raise InvalidInputError(
                f"A Doris table's name is a letter and up to 63 letters, digits, _ or -, unlike {shown(self._table)}."
            )
        version, release, _ = yield from self._version()
        target = replace(self.target, schema=None, id_field=None)
        return self._attach(design_table(schema, options, release), target, version, release)

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        table = (yield from self.preview(schema, options)).table
        properties = dict(options.get("properties", {}))
        database_made = False
        while True:  # Doris names what is lacking only by refusing. Each lack is mended once.
            try:
                yield Sql(create_table(self._path, table, options.get("buckets", 1), properties), idempotent=False)
                return True
            except IndexNotFoundError:
                if database_made:
                    raise
            except InvalidInputError as error:
                if "already exists" in str(error):
                    return False
                shortage = _TOO_FEW_BACKENDS.search(str(error))
                if not shortage or properties.keys() & {"replication_num", "replication_allocation"}:
                    raise
                properties["replication_num"] = max(1, int(shortage[1] or 1))
                continue
            yield Sql(f"CREATE DATABASE IF NOT EXISTS {name(self._database)}")
            database_made = True

    def drop(self) -> Steps[None]:
        yield Sql(f"DROP TABLE {self._path}", idempotent=False)

    def write(self, index: DorisIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
        return writes.write(index, documents)

    def row_check(self, index: DorisIndex) -> Callable[[Document], object]:
        return partial(cells_of, index)

    def update(self, index: DorisIndex, changes: Sequence[Change], where: Filter | None) -> Steps[WriteReply]:
        return updates.update(index, changes)

    def add_fields(self, index: DorisIndex, fields: Mapping[str, Any]) -> Steps[None]:
        return alterations.add_fields(index, fields, self.inspect)

    def upgrade(self, index: DorisIndex) -> Steps[bool]:
        return alterations.upgrade(index, self.inspect)

    def delete(self, index: DorisIndex, ids: Sequence[Id]) -> Steps[None]:
        return writes.delete(index, ids)

    def _version(self) -> Steps[tuple[str, Release, bool]]:
        [(comment, sql_mode)] = yield Sql("SELECT @@version_comment, @@sql_mode")
        if "NO_BACKSLASH_ESCAPES" in str(sql_mode).upper():
            raise UnsupportedError(
                "The connection given as client= must not have NO_BACKSLASH_ESCAPES in its sql_mode."
            )
        cloud = "Cloud Mode" in comment
        if (release := self._release or release_of(comment)) is None:
            return "unknown", _OLDEST, cloud  # What is safe there is safe everywhere.
        version = ".".join(map(str, release))
        if release < _OLDEST:
            raise UnsupportedError(f"Doris {version} has no BM25 scores or vector indexes; they came with 4.0.")
        return version, release, cloud

    def _attach(self, table: Table, target: Target, version: str, release: Release) -> DorisIndex:
        host = "127.0.0.1" if target.url.host == "localhost" else target.url.host
        identity = f"doris://{host}:{self._port}/{self._database}/{self._table}"
        names = self._database, self._table
        return attach(table, target, names=names, version=version, release=release, identity=identity)


def _run_legs(index: DorisIndex, scans: Sequence[sql.Scan]) -> Steps[list[Ranked]]:
    # As a FLOAT, a score would print too short before 4.1.4.
    rows = yield index.read(sql.separate(scans, "DOUBLE", hint(scans)))
    return sql.read_legs(scans, rows, partial(read_id, index))


def _run_fused(index: DorisIndex, search: NativeSearch) -> Steps[Ranked]:
    scans = [scan_of(index, leg) for leg in search.legs]
    return sql.read_fused((yield index.read(sql.fused(scans, search, literal, hint(scans)))), partial(read_id, index))
