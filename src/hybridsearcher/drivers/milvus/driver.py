"""The Milvus driver's operations."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from hybridsearcher.capabilities import BASIC_CAPABILITIES, DOCUMENT_CAPABILITIES, TEXT_CAPABILITIES
from hybridsearcher.documents import Projection
from hybridsearcher.documents.changes import Change
from hybridsearcher.drivers.contract import AsyncTransport, Driver, Page, Target, Transport, WriteReply
from hybridsearcher.drivers.milvus import catalog, lifecycle, ranking, reading, rows, searching, writing
from hybridsearcher.drivers.milvus.attachment import Attachment
from hybridsearcher.drivers.milvus.filters import one_of
from hybridsearcher.drivers.milvus.layout import Collection
from hybridsearcher.drivers.milvus.requests import Delete, Exclusive, Flush
from hybridsearcher.drivers.milvus.schema import plan
from hybridsearcher.drivers.milvus.transport import AsyncMilvusTransport, Endpoint, MilvusTransport, is_async_client
from hybridsearcher.drivers.searches import EngineLeg, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.drivers.summaries import MatchingLeg, MatchPage
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import Document, Id, Schema

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,254}")
_CAPABILITIES = BASIC_CAPABILITIES | TEXT_CAPABILITIES - {"typos"} | DOCUMENT_CAPABILITIES | {"upgrade", "matches"}
# Lite indexes its unflushed rows anew for every search, and each flush makes a file.
_FLUSH_ROWS = 200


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
    capabilities = _CAPABILITIES.difference(catalog.CONDITIONAL_WRITES)
    url_options = frozenset({"tls", "ca", "token", "db", "id_field"})
    fuses_ties_by_id = False

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        name, self._endpoint = self._locate()
        self._attached = Attachment(_checked_name("collection", name), self._endpoint, target)
        self._unflushed = 0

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

    def inspect(self) -> Steps[Collection]:
        return self._attached.inspect()

    def prepare(self, index: Collection, legs: Sequence[EngineLeg]) -> Steps[None]:
        yield from searching.tally_for(self._attached, index, legs)

    def search(self, index: Collection, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        return searching.search(self._attached, index, legs)

    def notes(self, index: Collection, legs: Sequence[EngineLeg]) -> Sequence[str]:
        return list(ranking.notes(index, legs))

    def cuts_ties_by_id(self, index: Collection, leg: EngineLeg) -> bool:
        return ranking.cuts_ties_by_id(index, leg)

    def refuse_fusion(self, index: Collection, search: NativeSearch) -> Refusal | None:
        return ranking.refusal(index, search)

    def fusion_cap(self, index: Collection, search: NativeSearch) -> int:
        return min(search.longest, index.release.max_hits)

    def search_fused(self, index: Collection, searches: Sequence[NativeSearch]) -> Steps[list[Ranked | Refusal]]:
        return searching.search_fused(self._attached, index, searches)

    def scan_matches(self, index: Collection, leg: MatchingLeg, fields: Projection, position: Any) -> Steps[MatchPage]:
        return searching.scan_matches(self._attached, index, leg, fields, position)

    def get(
        self, index: Collection, ids: Sequence[Id], fields: Projection, where: Filter | None
    ) -> Steps[list[Document]]:
        return reading.get(self._attached, index, ids, fields, where)

    def count(self, index: Collection, where: Filter | None) -> Steps[int]:
        return reading.count(self._attached, index, where)

    def scan(self, index: Collection, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        return reading.scan(self._attached, index, where, fields, position)

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[IndexInfo]:
        attached = self._attached
        release = yield from attached.release()
        definition = plan(attached.name, release, schema, options)
        return catalog.describe(definition, release, identity=attached.identity, exclusive=attached.exclusive)

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        return lifecycle.create(self._attached, schema, options)

    def upgrade(self, index: Collection) -> Steps[bool]:
        return lifecycle.upgrade(self._attached, index)

    def add_fields(self, index: Collection, fields: Mapping[str, Any]) -> Steps[None]:
        return lifecycle.add_fields(self._attached, index, fields)

    def drop(self) -> Steps[None]:
        return lifecycle.drop(self._attached)

    def write(self, index: Collection, documents: Sequence[Document]) -> Steps[WriteReply]:
        self._unflushed += len(documents)
        return writing.write(self._attached, index, documents)

    def write_within(self, index: Collection, documents: Sequence[Document], where: Filter) -> Steps[WriteReply]:
        return self._exclusively(
            index, partial(writing.write_within, self._attached, index, documents, where), len(documents)
        )

    def update(self, index: Collection, changes: Sequence[Change], where: Filter | None) -> Steps[WriteReply]:
        return self._exclusively(index, partial(writing.update, self._attached, index, changes, where), len(changes))

    def _exclusively(self, index: Collection, steps: Callable[[], Steps[WriteReply]], count: int) -> Steps[WriteReply]:
        self._unflushed += count
        reply: WriteReply = yield Exclusive(index.name, steps)
        return reply

    def row_check(self, index: Collection) -> Callable[[Document], object]:
        return partial(rows.row_of, index)

    def delete(self, index: Collection, ids: Sequence[Id]) -> Steps[None]:
        return self._attached.change(index, Delete(index.name, one_of(index.release, index.key.name, ids)), len(ids))

    def optimize(self, index: Collection) -> Steps[None]:
        """A server seals, merges and indexes its segments by itself."""
        if index.release.python_lite and not index.parked:
            self._unflushed = 0
            yield Flush(index.name)

    def refresh(self, index: Collection) -> Steps[None]:
        if index.release.python_lite and self._unflushed >= _FLUSH_ROWS:
            self._unflushed = 0
            yield Flush(index.name)
        elif not index.release.lite:
            yield from self._attached.read_nothing(index)  # Other processes then see the writes too.


class MilvusLiteDriver(MilvusDriver):
    """`milvus+lite:///absolute/folder/collection`: Milvus Lite inside this process."""

    capabilities = _CAPABILITIES
    url_options = frozenset({"id_field"})

    def _locate(self) -> tuple[str, Endpoint]:
        url = self.target.url
        folder, _, name = url.path.rstrip("/").rpartition("/")
        if url.host or url.user or url.port or not folder.strip("/"):
            raise InvalidInputError("The URL must have the form milvus+lite:///ABSOLUTE/FOLDER/COLLECTION.")
        return name, Endpoint(os.path.abspath(folder), in_process=True, client=self.target.client)
