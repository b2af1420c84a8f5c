"""The Doris driver's operations."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hybridsearcher.capabilities import BASIC_CAPABILITIES
from hybridsearcher.documents import Projection
from hybridsearcher.drivers.contract import Driver, Page, Target, Transport, WriteReply
from hybridsearcher.drivers.doris import ranking, writes
from hybridsearcher.drivers.doris.catalog import Release, Table, creation_query, read_table, release_of, table_queries
from hybridsearcher.drivers.doris.filters import conditions, where_clause
from hybridsearcher.drivers.doris.index import DorisIndex, attach
from hybridsearcher.drivers.doris.legs import notes_on, scan_of
from hybridsearcher.drivers.doris.quoting import name
from hybridsearcher.drivers.doris.requests import Sql
from hybridsearcher.drivers.doris.rows import RowReader, RowWriter, read_id
from hybridsearcher.drivers.doris.scans import Scanner
from hybridsearcher.drivers.doris.schema import create_table, design_table
from hybridsearcher.drivers.searches import EngineLeg, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.errors import IndexNotFoundError, InvalidInputError, UnsupportedError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import MAX_LEGS, RRF, Ranked
from hybridsearcher.fusion.rrf import RRF_TOLERANCE
from hybridsearcher.schema import Document, Id, Schema

_OLDEST = (4, 0, 0)
_TABLE_NAME = re.compile(r"[^\W\d_][\w-]{0,63}")
_TOO_FEW_BACKENDS = re.compile(r"replication num should be less than(?:.*available backend num is (\d+))?")


class DorisDriver(Driver[DorisIndex]):
    engine = "doris"
    url_options = frozenset({"tls", "ca", "version", "pool_size"})
    capabilities = BASIC_CAPABILITIES - {"sparse"}
    tie_tolerance = RRF_TOLERANCE  # Doris adds the same doubles in the same order as the local fuser.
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
        version, release = yield from self._version()
        replies = []
        for query in table_queries(self._database, self._table):
            replies.append((yield Sql(query)))
        table = read_table(*replies)
        made = yield Sql(creation_query(self._database, self._table, table))
        return replace(self._attach(table, self.target, version, release), created=str(made[0][0]) if made else "")

    def search(self, index: DorisIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        scans = [scan_of(index, leg) for leg in legs]
        groups = [scans[start : start + MAX_LEGS] for start in range(0, len(scans), MAX_LEGS)]
        return [ranked for group in (yield from gather([_run_legs(index, g) for g in groups])) for ranked in group]

    def notes(self, index: DorisIndex, legs: Sequence[EngineLeg]) -> Sequence[str]:
        return [note for leg in legs for note in notes_on(leg)]

    def refuse_fusion(self, index: DorisIndex, search: NativeSearch) -> Refusal | None:
        if isinstance(search.fusion, RRF):
            return None
        return Refusal("fusion_not_native", f"Only RRF is fused in SQL on Doris, not {search.fusion!r}.")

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
        return self._scanner.page(index, where, fields, position)

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[DorisIndex]:
        if not _TABLE_NAME.fullmatch(self._table):
            raise InvalidInputError(
                f"A Doris table's name is a letter and up to 63 letters, digits, _ or -, unlike {shown(self._table)}."
            )
        version, release = yield from self._version()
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
        return RowWriter(index).row

    def delete(self, index: DorisIndex, ids: Sequence[Id]) -> Steps[None]:
        return writes.delete(index, ids)

    def _version(self) -> Steps[tuple[str, Release]]:
        [(comment, sql_mode)] = yield Sql("SELECT @@version_comment, @@sql_mode")
        if "NO_BACKSLASH_ESCAPES" in str(sql_mode).upper():
            raise UnsupportedError(
                "The connection given as client= must not have NO_BACKSLASH_ESCAPES in its sql_mode."
            )
        if (release := self._release or release_of(comment)) is None:
            return "unknown", _OLDEST  # What is safe there is safe everywhere.
        version = ".".join(map(str, release))
        if release < _OLDEST:
            raise UnsupportedError(f"Doris {version} has no BM25 scores or vector indexes; they came with 4.0.")
        return version, release

    def _attach(self, table: Table, target: Target, version: str, release: Release) -> DorisIndex:
        host = "127.0.0.1" if target.url.host == "localhost" else target.url.host
        identity = f"doris://{host}:{self._port}/{self._database}/{self._table}"
        return attach(table, target, path=self._path, version=version, release=release, identity=identity)


def _run_legs(index: DorisIndex, scans: Sequence[ranking.Scan]) -> Steps[list[Ranked]]:
    found: list[list[tuple[int, Any, float]]] = [[] for _ in scans]
    for leg, key, rank, score in (yield index.read(ranking.separate(scans))):
        found[leg].append((rank, key, score))
    return [
        Ranked(
            [read_id(index, key) for _, key, _ in rows],
            [scan.base + scan.factor * score for _, _, score in rows],
            scan.kind,
        )
        for scan, rows in zip(scans, map(sorted, found), strict=True)
    ]


def _run_fused(index: DorisIndex, search: NativeSearch) -> Steps[Ranked]:
    assert isinstance(search.fusion, RRF)
    scans = [scan_of(index, leg) for leg in search.legs]
    rows = yield index.read(ranking.fused(scans, [leg.weight for leg in search.legs], search.fusion.k))
    return Ranked([read_id(index, key) for key, _ in rows], [score for _, score in rows])
