"""The async mirror."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, Self, Unpack

from hybridsearcher.analysis.analyzer import Token
from hybridsearcher.documents import Fields
from hybridsearcher.errors import HybridSearchError, WriteError
from hybridsearcher.filters import Where, as_filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.migration.mirror.queues import TaskQueue
from hybridsearcher.migration.mirror.relay import Write
from hybridsearcher.migration.mirror.report import MirrorReport
from hybridsearcher.migration.mirror.shared import CLOSE_WAIT, LOOK_WAIT, MirrorBase
from hybridsearcher.query.arguments import Query, QueryOptions, as_queries
from hybridsearcher.records import Documents
from hybridsearcher.results import (
    Description,
    Hits,
    OnError,
    Progress,
    ReplaceResult,
    Translation,
    Vectors,
    Verification,
    WriteResult,
)
from hybridsearcher.schema import Document, EngineOptions, Id, Schema
from hybridsearcher.searcher import DslRequest, GivenRequest
from hybridsearcher.searcher.asynchronous import AsyncHybridSearcher, AsyncScan
from hybridsearcher.values import as_id_list


class AsyncMirror(MirrorBase[AsyncHybridSearcher]):
    """The mirror of two `AsyncHybridSearcher`s, with the same arguments and methods, awaited. See `Mirror`."""

    _queue_class = TaskQueue
    _context_method = "__aenter__"

    async def create(
        self, schema: Schema, *, exist_ok: bool = False, engine_options: EngineOptions | None = None
    ) -> None:
        """See `Mirror.create`."""
        with self._creating(schema, engine_options) as write:
            await self.primary.create(schema, exist_ok=exist_ok, engine_options=engine_options)
        await self._linger(write)
        await self._ready()

    async def preview(self, schema: Schema, *, engine_options: EngineOptions | None = None) -> Description:
        """See `Mirror.preview`."""
        return await self.primary.preview(schema, engine_options=engine_options)

    async def drop(self, *, missing_ok: bool = False) -> None:
        """See `Mirror.drop`."""
        with self._dropping() as write:
            await self.primary.drop(missing_ok=missing_ok)
        await self._linger(write)

    async def exists(self) -> bool:
        """See `Mirror.exists`."""
        return await self.primary.exists()

    async def describe(self) -> Description:
        """See `Mirror.describe`."""
        return await self.primary.describe()

    async def upgrade(self) -> bool:
        """See `Mirror.upgrade`."""
        return await self.primary.upgrade()

    async def optimize(self) -> None:
        """See `Mirror.optimize`."""
        await self.primary.optimize()
        await self.secondary.optimize()

    async def change_mark(self) -> Any:
        """See `Mirror.change_mark`."""
        return await self.primary.change_mark()

    async def search_dsl(self, requests: Iterable[GivenRequest]) -> list[Hits | HybridSearchError]:
        """See `Mirror.search_dsl`."""
        return await self.primary.search_dsl(requests)

    async def resolve_dsl(self, requests: Iterable[GivenRequest]) -> list[DslRequest]:
        """See `Mirror.resolve_dsl`."""
        return await self.primary.resolve_dsl(requests)

    async def analyze(self, text: str, *, field: str | None = None) -> list[Token]:
        """See `Mirror.analyze`."""
        return await self.primary.analyze(text, field=field)

    async def add_fields(self, fields: Mapping[str, Any]) -> None:
        """See `Mirror.add_fields`."""
        await self._ready()
        with self._adding(fields) as write:
            await self.primary.add_fields(fields)
        await self._linger(write)

    async def embed(self, docs: Sequence[Mapping[str, Any]], field: str) -> list[Any]:
        """See `Mirror.embed`."""
        return await self.primary.embed(docs, field)

    async def upsert(
        self,
        docs: Documents | AsyncIterable[Any],
        *,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
        vectors: Vectors = "auto",
    ) -> WriteResult:
        """See `Mirror.upsert`."""
        async with self._storing(docs, wait, progress, whole=True) as (_, tracked, acknowledged):
            return await self.primary.upsert(
                tracked, wait=wait, on_error=on_error, progress=acknowledged, vectors=vectors
            )

    async def update(
        self,
        changes: Documents | AsyncIterable[Any],
        *,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
    ) -> WriteResult:
        """See `Mirror.update`."""
        async with self._storing(changes, wait, progress, whole=False) as (_, tracked, acknowledged):
            return await self.primary.update(tracked, wait=wait, on_error=on_error, progress=acknowledged)

    async def replace(
        self,
        docs: Documents | AsyncIterable[Any],
        *,
        where: Where,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
    ) -> ReplaceResult:
        """See `Mirror.replace`."""
        async with self._storing(docs, wait, progress, whole=False, replacing=True) as (write, tracked, acknowledged):
            if as_filter(where) is not None:  # The primary refuses any other.
                await self._list(write, None, where)
            return await self.primary.replace(tracked, where=where, wait=wait, on_error=on_error, progress=acknowledged)

    async def delete(self, ids: Iterable[Id] | None = None, *, where: Where | None = None, wait: bool = True) -> None:
        """See `Mirror.delete`."""
        ids = None if ids is None else as_id_list(ids)
        await self._ready()
        with self._deleting(ids, where, wait) as write:
            if self._must_list(ids, where):
                await self._list(write, ids, where)
            await self.primary.delete(ids, where=where, wait=wait)
        await self._linger(write)

    async def refresh(self) -> None:
        """See `Mirror.refresh`."""
        await self.primary.refresh()
        self._relay.refresh(write := Write(broad=False))
        await self._linger(write)

    async def get(self, ids: Iterable[Id], *, fields: Fields = None, arrays: bool = False) -> list[Document]:
        """See `Mirror.get`."""
        return await self.primary.get(ids, fields=fields, arrays=arrays)

    async def count(self, where: Where | None = None) -> int:
        """See `Mirror.count`."""
        return await self.primary.count(where)

    def scan(
        self,
        where: Where | None = None,
        *,
        fields: Fields = None,
        cursor: Any = None,
        arrays: bool = False,
    ) -> AsyncScan:
        """See `Mirror.scan`."""
        return self.primary.scan(where, fields=fields, cursor=cursor, arrays=arrays)

    async def search(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Hits:
        """See `Mirror.search`."""
        hits = await self.primary.search(text, **options)
        if self._random() < self._share:
            self._shadows.offer(self.scope, text, options, hits.ids)
        return hits

    async def search_many(self, queries: Iterable[Query | str]) -> list[Hits]:
        """See `Mirror.search_many`."""
        queries = as_queries(queries)
        results = await self.primary.search_many(queries)
        self._shadow_some(queries, results)
        return results

    async def search_legs(self, queries: Iterable[Query | str]) -> list[dict[str, Ranked]]:
        """See `Mirror.search_legs`."""
        return await self.primary.search_legs(queries)

    async def translate(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Translation:
        """See `Mirror.translate`."""
        return await self.primary.translate(text, **options)

    async def verify(self, queries: Iterable[Query | str]) -> Verification:
        """See `Mirror.verify`."""
        return await self.primary.verify(queries)

    async def flush(self, timeout: float = CLOSE_WAIT) -> MirrorReport:
        """See `Mirror.flush`."""
        await _finish(self._unfinished(), timeout)
        return self.report()

    async def close(self) -> None:
        """See `Mirror.close`."""
        if self.scope is None:
            await _finish(*self._last_writes())
            self._abandon_writes()

    async def __aenter__(self) -> Self:
        await self._ready()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _ready(self) -> None:
        self._relay.queue.attach()  # The primary reports progress from a worker thread, which cannot find the loop.
        await _finish(self._first_look(), LOOK_WAIT)
        self._relay.refuse_one_index()

    @asynccontextmanager
    async def _storing(
        self, docs: Any, wait: bool, progress: Progress | None, *, whole: bool, replacing: bool = False
    ) -> AsyncIterator[tuple[Write, Any, Progress]]:
        await self._ready()
        try:
            with self._relay.storing(docs, wait, progress, whole=whole, replacing=replacing) as tracking:
                yield tracking
        except WriteError:
            await self._linger(tracking[0])  # For the documents before the refused one.
            raise
        await self._linger(tracking[0])

    async def _list(self, write: Write, ids: list[Id] | None, where: Where | None) -> None:
        """Note the documents that a call is about to delete or replace."""
        await self.primary.refresh()
        if ids is not None:
            for document in await self.primary.get(ids, fields=self._listed_fields):
                self._relay.expect(write, document)
            return
        async with self.primary.scan(where, fields=self._listed_fields) as scan:
            async for document in scan:
                self._relay.expect(write, document)

    async def _linger(self, write: Write) -> None:
        if (done := self._relay.worth_waiting_for(write)) and not await _finish([done], self._patience):
            self._relay.gave_up_on(done)


async def _finish(jobs: list[Future[None]], timeout: float) -> bool:
    """Whether they all finish in time. They run on, whatever becomes of the caller."""
    waiting = [asyncio.wrap_future(job) for job in jobs if not job.done()]
    return not waiting or not (await asyncio.wait(waiting, timeout=timeout))[1]
