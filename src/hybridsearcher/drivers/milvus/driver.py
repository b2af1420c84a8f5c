"""The Milvus driver's operations."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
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
from hybridsearcher.drivers.milvus.layout import DYNAMIC, LITE, Collection, DataType, Definition, Release
from hybridsearcher.drivers.milvus.lite import DamagedError
from hybridsearcher.drivers.milvus.paging import MAX_ROWS, PageSizes
from hybridsearcher.drivers.milvus.requests import (
    STRONG,
    Consistency,
    Delete,
    Describe,
    DescribeIndexes,
    Drop,
    Flush,
    GetVersion,
    HybridSearch,
    IsLoaded,
    Load,
    Query,
    Rpc,
    Search,
)
from hybridsearcher.drivers.milvus.schema import create_collection, create_indexes, plan
from hybridsearcher.drivers.milvus.transport import AsyncMilvusTransport, Endpoint, MilvusTransport, is_async_client
from hybridsearcher.drivers.searches import EngineLeg, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Compute, NextBatch, Steps, gather
from hybridsearcher.errors import (
    AuthError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
    RequestTooLargeError,
    UnsupportedError,
    shown,
)
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import Document, Id, Schema
from hybridsearcher.values import as_int, as_str

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,254}")
# Milvus cannot list its dynamic fields, so this many rows are read for them, once. Any later read adds more.
_DYNAMIC_ROWS = 10_000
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
        self._page_sizes = PageSizes()
        self._dynamic: tuple[object, Mapping[str, Any]] = (None, {})  # Of which collection, and their types.
        self._last_write = (0, 0.0)  # Milvus's timestamp for it, and when reads stop asking for it.

    def _locate(self) -> tuple[str, Endpoint]:
        url = self.target.url
        [name] = url.segments("collection")
        token, database = url.options.get("token"), url.options.get("db")
        if url.user is not None and (token or url.password is None):
            raise InvalidInputError("A Milvus URL takes either user:password@ or ?token=.")
        if database and self.target.client is not None:
            raise InvalidInputError("With client=, leave ?db= out and give the database as the client's db_name.")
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

    def _release(self) -> Steps[Release]:
        try:
            return Release((yield GetVersion(self._name)))
        except UnsupportedError:
            return Release(f"{LITE}-2")

    @cached_property
    def _identity(self) -> str:
        place = self._endpoint.place.replace("localhost:", "127.0.0.1:")
        return f"milvus:{place}/{self._endpoint.database or 'default'}/{self._name}"

    def _file_stamp(self) -> str:
        return ""

    def _described(self, *, again: bool = False) -> Steps[Mapping[str, Any]]:
        try:
            described: Mapping[str, Any] = yield Describe(self._name, again)
        except IndexNotFoundError as error:
            raise IndexNotFoundError(f"There is no collection {self._name} at {self._endpoint.place}.") from error
        return described

    def _definition(self, *, again: bool = False) -> Steps[Definition]:
        described, indexes = (yield from self._described(again=again)), {}
        # With schema=, the login need not be allowed to read the indexes.
        with suppress(NoIndexError, *([] if self.target.schema is None else [AuthError])):
            indexes = yield DescribeIndexes(self._name)
        return catalog.read_definition(self._name, described, indexes)

    def inspect(self) -> Steps[Collection]:
        stamp = self._file_stamp()
        release = yield from self._release()
        definition = yield from self._definition()
        created = definition.mark or (str(definition.number) if definition.number else stamp)
        dynamic = (yield from self._dynamic_types(release, definition, created)) if definition.dynamic else {}
        return catalog.describe(
            definition,
            release,
            identity=self._identity,
            id_field=self.target.id_field,
            declared=self.target.schema,
            dynamic=dynamic,
            created=created,
            file_stamp=stamp,
        )

    def _dynamic_types(self, release: Release, definition: Definition, created: str) -> Steps[Mapping[str, Any]]:
        owner, types = self._dynamic
        if owner == (created, definition):
            return types
        types, last, seen, names = {}, None, 0, [definition.primary, DYNAMIC]
        while seen < _DYNAMIC_ROWS:
            page = yield from self._page(self._read, release, definition, "", names, last)
            if not (keys := page.get(definition.primary)):
                break
            types, last, seen = catalog.learn_types(types, page.get(DYNAMIC, ())), keys[-1], seen + len(keys)
        # A small collection is read again at each inspection, which also covers one that was made again unnoticed.
        self._dynamic = ((created, definition) if seen > MAX_ROWS else None, types)
        return types

    def _load(self, name: str) -> Steps[None]:
        yield Load(name)
        while not (yield IsLoaded(name)):
            yield Compute(partial(time.sleep, 0.1))

    def _read(self, request: Rpc) -> Steps[Any]:
        try:
            return (yield request)
        except NotLoadedError:
            yield from self._load(request.collection)
        return (yield request)

    def _send(self, index: Collection, request: Rpc) -> Steps[Any]:
        """A request that was built for `index`, which somebody may have replaced since."""
        try:
            return (yield from self._read(request))
        except RequestTooLargeError:
            raise
        except (InvalidInputError, EngineUnavailableError) as error:
            if not getattr(error, "transient", False):
                yield from self._check_unchanged(index)
            raise

    def _check_unchanged(self, index: Collection) -> Steps[None]:
        if index.definition.mark:
            now = catalog.read_definition(self._name, (yield from self._described(again=True)), {})
            same = (now.mark, now.stored_schema) == (index.definition.mark, index.definition.stored_schema)
        else:
            same = (yield from self._definition(again=True)) == index.definition
        if not same:
            raise IndexChangedError(f"The collection {self._name} has changed.")

    def _consistency(self, index: Collection) -> Consistency:
        timestamp, until = self._last_write
        if index.definition.strong or time.monotonic() >= until:
            return Consistency()
        return Consistency("Session", timestamp or 1)

    def _change(self, index: Collection, request: Rpc) -> Steps[None]:
        try:
            timestamp = yield from self._send(index, request)
        except DamagedError:
            yield from self._read_nothing(index)  # This finds out whether Lite has been restarted.
            timestamp = yield from self._send(index, request)
        self._last_write = (max(timestamp, self._last_write[0]), time.monotonic() + _SESSION_SECONDS)

    def _read_nothing(self, index: Collection) -> Steps[None]:
        any_key = one_of(index.release, index.primary.name, [index.some_key])
        yield from self._columns(index, any_key, [index.primary.name], STRONG)

    def _hits(
        self, index: Collection, batches: Sequence[tuple[Search | HybridSearch, list[int]]]
    ) -> Steps[list[Ranked]]:
        hits: dict[int, Ranked] = {}
        for start in range(0, len(batches), _CALLS_AT_ONCE):
            wave = batches[start : start + _CALLS_AT_ONCE]
            replies = yield from gather([self._send(index, request) for request, _ in wave])
            for (_, places), lists in zip(wave, replies, strict=True):
                if not any(found.ids for found in lists):
                    lists = [Ranked([], []) for _ in places]
                if len(lists) != len(places):
                    raise EngineUnavailableError(f"Milvus answered {len(lists)} of {len(places)} queries.")
                hits.update(zip(places, lists, strict=True))
        if batches and index.release.python_lite and not index.file_stamp:
            # A server refuses a search by another metric than its index's. Lite runs it.
            yield from self._check_unchanged(index)
        return [hits[place] for place in range(len(hits))]

    def _search_parts(self, index: Collection, parts: Sequence[ranking.Part]) -> Steps[list[Ranked]]:
        return self._hits(index, ranking.searches(index, parts, self._consistency(index)))

    def search(self, index: Collection, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        parts = [ranking.parts(index, leg) for leg in legs]
        flat = [part for own in parts for part in own]
        found = yield from self._search_parts(index, [ranking.first_call(index, part) for part in flat])
        for place, part in enumerate(flat):
            latest = found[place]
            while len(latest.ids) == index.release.max_hits and len(found[place].ids) < part.ann.limit:
                ids, scores = found[place].ids, found[place].scores or ()
                [latest] = yield from self._search_parts(index, [ranking.next_call(index, part, ids)])
                found[place] = Ranked([*ids, *latest.ids], [*scores, *(latest.scores or ())])
        hits = iter(found)
        return [
            ranking.leg_result(leg, own, list(islice(hits, len(own)))) for leg, own in zip(legs, parts, strict=True)
        ]

    def notes(self, index: Collection, legs: Sequence[EngineLeg]) -> Sequence[str]:
        return list(ranking.notes(index, legs))

    def refuse_fusion(self, index: Collection, search: NativeSearch) -> Refusal | None:
        return ranking.refusal(index, search)

    def fusion_cap(self, index: Collection, search: NativeSearch) -> int:
        return min(search.longest, index.release.max_hits)

    def search_fused(self, index: Collection, searches: Sequence[NativeSearch]) -> Steps[list[Ranked]]:
        return self._hits(index, ranking.fusions(index, searches, self._consistency(index)))

    def _columns(
        self, index: Collection, expr: str, names: Sequence[str], consistency: Consistency
    ) -> Steps[dict[str, list[Any]]]:
        return self._send(index, Query(self._name, index.definition, expr, names, consistency))

    def _documents(self, index: Collection, names: Sequence[str], columns: Mapping[str, list[Any]]) -> list[Document]:
        rows.check_reply(index, names, columns)
        if DYNAMIC in columns:
            owner, types = self._dynamic
            self._dynamic = owner, catalog.learn_types(types, columns[DYNAMIC])
        return rows.documents(index, columns)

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
        try:
            columns = yield from self._columns(index, expr, names, self._consistency(index))
        except RequestTooLargeError:
            if not (half := len(ids) // 2):
                raise
            first = yield from self.get(index, ids[:half], fields, where)
            return first + (yield from self.get(index, ids[half:], fields, where))
        documents = self._documents(index, names, columns)
        return [document for document in documents if here is None or passes(here, document)]

    def count(self, index: Collection, where: Filter | None) -> Steps[int]:
        return int((yield from self._columns(index, expression(index, where), ["count(*)"], STRONG))["count(*)"][0])

    def _page(
        self,
        send: Callable[[Rpc], Steps[Any]],
        release: Release,
        definition: Definition,
        expr: str,
        names: Sequence[str],
        last: Id | None,
    ) -> Steps[dict[str, list[Any]]]:
        """The next rows in key order. A server removes repeated keys after it applies the limit, so only an empty page
        is the end."""
        if last is not None:
            expr = both(f"{definition.primary} > {literal(release, last)}", expr)
        size = self._page_sizes.rows(definition, names)
        while True:
            try:
                page: dict[str, list[Any]] = yield from send(
                    Query(definition.name, definition, expr, names, STRONG, size)
                )
            except RequestTooLargeError:
                if not (size := size // 4):
                    raise
            else:
                self._page_sizes.note(names, page)
                return page

    def scan(self, index: Collection, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        if position is not None:
            position = (as_str if index.primary.type == DataType.VARCHAR else as_int)(
                "The position in a cursor", position
            )
        expr, names = expression(index, where), rows.output_fields(index, fields)
        page = yield from self._page(partial(self._send, index), index.release, index.definition, expr, names, position)
        keys = page.get(index.primary.name, [])
        return Page(self._documents(index, names, page), keys, more=bool(keys))

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[IndexInfo]:
        release = yield from self._release()
        return catalog.describe(plan(self._name, release, schema, options), release, identity=self._identity)

    def _exists(self) -> Steps[bool]:
        with suppress(IndexNotFoundError):
            yield Describe(self._name)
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
            yield from self._load(self._name)
        except HybridSearchError:
            yield NextBatch()
            with suppress(HybridSearchError):
                yield Drop(self._name)
            raise
        return True

    def drop(self) -> Steps[None]:
        yield from self._described()  # Milvus drops a missing collection without a word.
        yield Drop(self._name)

    def write(self, index: Collection, documents: Sequence[Document]) -> Steps[WriteReply]:
        if index.read_only:
            raise UnsupportedError(f"Documents cannot be written to {self._name}: {index.read_only}.")
        stale: dict[Id, Any] = {}
        if index.dynamic and index.release.python_lite:
            # Lite's upsert keeps the dynamic fields that the new row lacks, so they are set to null.
            ids = one_of(index.release, index.key.name, [document["id"] for document in documents])
            old = yield from self._columns(index, ids, [index.key.name, DYNAMIC], STRONG)
            stale = dict(zip(old.get(index.key.name, ()), old.get(DYNAMIC, ()), strict=True))
        request, rejected = yield Compute(partial(rows.upsert, index, documents, stale))
        if request:
            yield from self._change(index, request)
            self._unflushed += len(request.rows)
        return WriteReply(rejected)

    def row_check(self, index: Collection) -> Callable[[Document], object]:
        return partial(rows.row_of, index)

    def delete(self, index: Collection, ids: Sequence[Id]) -> Steps[None]:
        return self._change(index, Delete(self._name, one_of(index.release, index.key.name, ids)))

    def refresh(self, index: Collection) -> Steps[None]:
        if index.release.python_lite and self._unflushed >= _FLUSH_ROWS:
            self._unflushed = 0
            yield Flush(self._name)
        elif not index.release.lite:
            # A strong read returns once the query nodes have the writes, so that other processes see them too.
            yield from self._read_nothing(index)
