"""The Milvus driver's operations."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.contract import (
    AsyncTransport,
    Driver,
    IndexChangedError,
    Page,
    Target,
    Transport,
    WriteReply,
)
from hybridsearcher.drivers.milvus import catalog, ranking, rows
from hybridsearcher.drivers.milvus.failures import NoIndexError, NotLoadedError
from hybridsearcher.drivers.milvus.filters import both, expression, literal, one_of, passes
from hybridsearcher.drivers.milvus.layout import DYNAMIC, LITE, MAX_HITS, Collection, DataType, Release
from hybridsearcher.drivers.milvus.requests import STRONG, Consistency, HybridSearch, Plain, Rpc, Search, query
from hybridsearcher.drivers.milvus.schema import Definition, create_collection, create_indexes, plan
from hybridsearcher.drivers.milvus.transport import AsyncMilvusTransport, Endpoint, MilvusTransport, is_async_client
from hybridsearcher.drivers.searches import EngineLeg, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Compute, NextBatch, Steps, gather
from hybridsearcher.errors import (
    AuthError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
    UnsupportedError,
    shown,
)
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import DenseField, Document, Id, Schema
from hybridsearcher.values import as_int, as_str

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,254}")
_LOADED = 3
_SCAN_ROWS = 1_000
_SCAN_VECTOR_BYTES = 8 * 2**20
_DYNAMIC_SAMPLE = 200
_CALLS_AT_ONCE = 8
# Lite indexes its unflushed text anew for every search. Each flush makes a segment with BM25 statistics of its own,
# so it waits for enough rows to make those sound.
_FLUSH_ROWS = 1_000
# Twice the staleness that Milvus's default consistency allows.
_SESSION_SECONDS = 10.0


def _checked_name(what: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInputError(
            f"{shown(name)} cannot name a Milvus {what}: use up to 255 letters, digits and underscores, "
            "and start with no digit."
        )
    return name


class MilvusDriver(Driver[Collection]):
    """`milvus://user:password@host:19530/collection`, with `?token=` and `?db=`."""

    engine = "milvus"
    url_options = frozenset({"tls", "ca", "token", "db", "id_field"})

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        name, self._endpoint = self._locate()
        self._name = _checked_name("collection", name)
        self._unflushed = 0
        self._last_write = (0, 0.0)  # Milvus's timestamp for it, and when reads stop asking for it.

    def _locate(self) -> tuple[str, Endpoint]:
        url = self.target.url
        [name] = url.segments("collection")
        token, database = url.options.get("token"), url.options.get("db")
        if url.user is not None and (token or url.password is None):
            raise InvalidInputError("A Milvus URL takes either user:password@ or ?token=.")
        host = f"[{url.host}]" if ":" in str(url.host) else url.host
        return name, Endpoint(
            f"{host}:{url.port or 19530}",
            tls=url.tls,
            ca=url.ca,
            database=database and _checked_name("database", database),
            login=token or (url.user and f"{url.user}:{url.password}"),
            secrets=tuple(url.secrets),
            client=self.target.client,
        )

    def connect(self) -> Transport:
        return MilvusTransport(self._endpoint)

    def connect_async(self) -> AsyncTransport | None:
        client = self.target.client
        # Opening a Lite folder blocks, as does the caller's own sync client.
        on_loop = not self._endpoint.in_process if client is None else is_async_client(client)
        return AsyncMilvusTransport(self._endpoint) if on_loop else None

    def _call(self, method: str, **arguments: str) -> Plain:
        return Plain(method, {"collection_name": self._name, **arguments})

    def _release(self) -> Steps[Release]:
        try:
            return Release((yield Plain("GetVersion")).version)
        except UnsupportedError:
            return Release(f"{LITE}-2")

    def _identity(self) -> str:
        place = self._endpoint.place.replace("localhost:", "127.0.0.1:")
        return f"milvus:{place}/{self._endpoint.database or 'default'}/{self._name}"

    def _definition(self) -> Steps[Definition]:
        try:
            described = yield self._call("DescribeCollection")
        except IndexNotFoundError as error:
            raise IndexNotFoundError(f"There is no collection {self._name} at {self._endpoint.place}.") from error
        indexes = []
        # With schema=, the login need not be allowed to read the indexes.
        with suppress(NoIndexError, *([] if self.target.schema is None else [AuthError])):
            indexes = (yield self._call("DescribeIndex")).index_descriptions
        return catalog.read_definition(self._name, described, indexes)

    def inspect(self) -> Steps[Collection]:
        release = yield from self._release()
        definition = yield from self._definition()
        sample: Sequence[Any] = ()
        if definition.dynamic and definition.stored_schema is None and self.target.schema is None:
            request = query(self._name, "", [DYNAMIC], self._consistency(), limit=_DYNAMIC_SAMPLE, iterator="True")
            sample = rows.read_columns((yield from self._read(request)).fields_data).get(DYNAMIC, ())
        return catalog.describe(
            definition,
            release,
            identity=self._identity(),
            id_field=self.target.id_field,
            declared=self.target.schema,
            dynamic_sample=[row for row in sample if row],
        )

    def _load(self) -> Steps[None]:
        yield self._call("LoadCollection")
        while (yield self._call("GetLoadState")).state != _LOADED:
            yield Compute(partial(time.sleep, 0.1))

    def _read(self, request: Rpc) -> Steps[Any]:
        try:
            return (yield request)
        except NotLoadedError:
            yield from self._load()
        return (yield request)

    def _send(self, index: Collection, request: Rpc) -> Steps[Any]:
        """A request that was built for `index`, which somebody may have replaced since."""
        try:
            return (yield from self._read(request))
        except InvalidInputError as error:
            if (yield from self.inspect()) != index:
                raise IndexChangedError(f"The collection {self._name} has changed.") from error
            raise

    def _consistency(self) -> Consistency:
        timestamp, until = self._last_write
        return Consistency("Session", timestamp) if timestamp and time.monotonic() < until else Consistency()

    def _change(self, index: Collection, request: Rpc) -> Steps[None]:
        reply = yield from self._send(index, request)
        self._last_write = (max(reply.timestamp, self._last_write[0]), time.monotonic() + _SESSION_SECONDS)

    def _hits(
        self, index: Collection, batches: Sequence[tuple[Search | HybridSearch, list[int]]]
    ) -> Steps[list[Ranked]]:
        hits: dict[int, Ranked] = {}
        for start in range(0, len(batches), _CALLS_AT_ONCE):
            wave = batches[start : start + _CALLS_AT_ONCE]
            replies = yield from gather([self._send(index, request) for request, _ in wave])
            for (_, places), reply in zip(wave, replies, strict=True):
                hits.update(zip(places, ranking.read_hits(index, reply, len(places)), strict=True))
        return [hits[place] for place in range(len(hits))]

    def search(self, index: Collection, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        parts = [ranking.parts(index, leg) for leg in legs]
        batches = ranking.searches(index, [part for own in parts for part in own], self._consistency())
        hits = iter((yield from self._hits(index, batches)))
        return [
            ranking.leg_result(leg, own, list(islice(hits, len(own)))) for leg, own in zip(legs, parts, strict=True)
        ]

    def notes(self, index: Collection, legs: Sequence[EngineLeg]) -> Sequence[str]:
        return list(ranking.notes(index, legs))

    def refuse_fusion(self, index: Collection, search: NativeSearch) -> Refusal | None:
        return ranking.refusal(index, search)

    def fusion_cap(self, index: Collection, search: NativeSearch) -> int:
        return min(search.longest, MAX_HITS)

    def search_fused(self, index: Collection, searches: Sequence[NativeSearch]) -> Steps[list[Ranked]]:
        return self._hits(index, ranking.fusions(index, searches, self._consistency()))

    def _columns(self, index: Collection, request: Plain) -> Steps[dict[str, list[Any]]]:
        return rows.read_columns((yield from self._send(index, request)).fields_data)

    def get(
        self, index: Collection, ids: Sequence[Id], fields: Projection, where: Filter | None
    ) -> Steps[list[Document]]:
        expr, names = one_of(index.release, index.key.name, ids), rows.output_fields(index, fields)
        # Lite looks up a bare list of keys, but scans the whole collection once a filter is added; so that is run here.
        here = where if index.ours and index.release.python_lite else None
        if here is None:
            expr = both(expr, expression(index, where))
        else:
            tested = Projection(tuple({test.path for test in here.tests()}))
            names = list(dict.fromkeys(names + rows.output_fields(index, tested)))
        columns = yield from self._columns(index, query(self._name, expr, names, self._consistency()))
        return [document for document in rows.documents(index, columns) if here is None or passes(here, document)]

    def count(self, index: Collection, where: Filter | None) -> Steps[int]:
        columns = yield from self._columns(index, query(self._name, expression(index, where), ["count(*)"], STRONG))
        return int(columns["count(*)"][0])

    def scan(self, index: Collection, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        primary, after = index.primary, ""
        if position is not None:
            check = as_str if primary.type == DataType.VARCHAR else as_int
            after = f"{primary.name} > {literal(index.release, check('The position in a cursor', position))}"
        floats = sum(dense.dim for path, dense in index.schema.of_type(DenseField).items() if fields.wants(path))
        size = min(_SCAN_ROWS, 1 + _SCAN_VECTOR_BYTES // (4 * floats + 1))
        expr, names = both(after, expression(index, where)), rows.output_fields(index, fields)
        # "iterator" puts the rows in key order. The extra row tells whether there are more.
        columns = yield from self._columns(
            index, query(self._name, expr, names, STRONG, limit=size + 1, iterator="True")
        )
        keys = columns.get(primary.name, [])
        return Page(rows.documents(index, columns)[:size], keys[:size], len(keys) > size)

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[IndexInfo]:
        release = yield from self._release()
        return catalog.describe(plan(self._name, release, schema, options), release, identity=self._identity())

    def _exists(self) -> Steps[bool]:
        with suppress(IndexNotFoundError):
            yield self._call("DescribeCollection")
            return True
        return False

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        release = yield from self._release()
        definition = plan(self._name, release, schema, options)
        if (yield from self._exists()):
            return False
        try:
            yield create_collection(definition, release, schema, options)
        except HybridSearchError as error:
            if re.search("already exists|duplicate collection", str(error)):
                return False
            raise
        try:
            for request in create_indexes(definition):  # noqa: UP028 - a list cannot be sent the replies
                yield request
            yield from self._load()
        except HybridSearchError:
            yield NextBatch()
            with suppress(HybridSearchError):
                yield self._call("DropCollection")
            raise
        return True

    def drop(self) -> Steps[None]:
        yield from self._definition()  # Milvus drops a missing collection without a word.
        yield self._call("DropCollection")

    def write(self, index: Collection, documents: Sequence[Document]) -> Steps[WriteReply]:
        if index.read_only:
            raise UnsupportedError(f"Documents cannot be written to {self._name}: {index.read_only}.")
        stale: dict[Id, Any] = {}
        if index.dynamic and index.release.python_lite:
            # Lite's upsert keeps the dynamic fields that the new row lacks, so they are set to null.
            ids = one_of(index.release, index.key.name, [document["id"] for document in documents])
            old = yield from self._columns(index, query(self._name, ids, [index.key.name, DYNAMIC], STRONG))
            stale = dict(zip(old.get(index.key.name, ()), old.get(DYNAMIC, ()), strict=True))
        request, rejected = yield Compute(partial(rows.upsert, index, documents, stale))
        if request:
            yield from self._change(index, request)
            self._unflushed += request.rows
        return WriteReply(rejected)

    def row_check(self, index: Collection) -> Callable[[Document], object]:
        return partial(rows.row_of, index)

    def delete(self, index: Collection, ids: Sequence[Id]) -> Steps[None]:
        return self._change(index, self._call("Delete", expr=one_of(index.release, index.key.name, ids)))

    def refresh(self, index: Collection) -> Steps[None]:
        if index.release.python_lite and self._unflushed >= _FLUSH_ROWS:
            self._unflushed = 0
            yield Plain("Flush", {"collection_names": [self._name]})
        elif not index.release.lite:
            # A strong read returns once the query nodes have the writes, so that other processes see them too.
            any_key = one_of(index.release, index.primary.name, [index.some_key])
            yield from self._send(index, query(self._name, any_key, [index.primary.name], STRONG))
