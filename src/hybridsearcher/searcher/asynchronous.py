"""The async searcher: a thin shell that runs the shared operations."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

from hybridsearcher.analysis.analyzer import Token
from hybridsearcher.documents import Fields
from hybridsearcher.drivers.dsl import DslRequest, GivenRequest
from hybridsearcher.errors import HybridSearchError
from hybridsearcher.filters import Where
from hybridsearcher.fusion import Ranked
from hybridsearcher.query.arguments import Query, QueryOptions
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
from hybridsearcher.searcher.operations import AnySearcher, Operation
from hybridsearcher.searcher.reads import ScanState
from hybridsearcher.searcher.running.async_runner import AsyncRunner
from hybridsearcher.searcher.running.deadline import Deadline
from hybridsearcher.searcher.running.runner import finished_value
from hybridsearcher.searcher.running.tracing import span

T = TypeVar("T")


class AsyncHybridSearcher(AnySearcher):
    """The searcher for asyncio, with the same arguments and methods, awaited. See `HybridSearcher`.

    Nothing blocks the event loop. `upsert`, `update` and `replace` also take an async stream. A plain stream is read,
    and `progress` is called, on a worker thread.
    """

    _runner_class = AsyncRunner
    _runner: AsyncRunner

    async def create(
        self, schema: Schema, *, exist_ok: bool = False, engine_options: EngineOptions | None = None
    ) -> None:
        """See `HybridSearcher.create`."""
        await self._run(self._create(schema, exist_ok, engine_options))

    async def preview(self, schema: Schema, *, engine_options: EngineOptions | None = None) -> Description:
        """See `HybridSearcher.preview`."""
        return await self._run(self._preview(schema, engine_options))

    async def add_fields(self, fields: Mapping[str, Any]) -> None:
        """See `HybridSearcher.add_fields`."""
        await self._run(self._add_fields(fields))

    async def drop(self, *, missing_ok: bool = False) -> None:
        """See `HybridSearcher.drop`."""
        await self._run(self._drop(missing_ok))

    async def exists(self) -> bool:
        """See `HybridSearcher.exists`."""
        return await self._run(self._exists())

    async def describe(self) -> Description:
        """See `HybridSearcher.describe`."""
        return await self._run(self._describe())

    async def upgrade(self) -> bool:
        """See `HybridSearcher.upgrade`."""
        return await self._run(self._upgrade())

    async def optimize(self) -> None:
        """See `HybridSearcher.optimize`."""
        await self._run(self._optimize())

    async def analyze(self, text: str, *, field: str | None = None) -> list[Token]:
        """See `HybridSearcher.analyze`."""
        return await self._run(self._analyze(text, field))

    async def embed(self, docs: Sequence[Mapping[str, Any]], field: str) -> list[Any]:
        """See `HybridSearcher.embed`."""
        return await self._run(self._embed(docs, field))

    async def upsert(
        self,
        docs: Documents | AsyncIterable[Any],
        *,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
        vectors: Vectors = "auto",
    ) -> WriteResult:
        """See `HybridSearcher.upsert`."""
        return await self._run(self._upsert(_blocking(docs), wait, on_error, progress, vectors))

    async def update(
        self,
        changes: Documents | AsyncIterable[Any],
        *,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
    ) -> WriteResult:
        """See `HybridSearcher.update`."""
        return await self._run(self._update(_blocking(changes), wait, on_error, progress))

    async def replace(
        self,
        docs: Documents | AsyncIterable[Any],
        *,
        where: Where,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
    ) -> ReplaceResult:
        """See `HybridSearcher.replace`."""
        return await self._run(self._replace(_blocking(docs), where, wait, on_error, progress))

    async def delete(self, ids: Iterable[Id] | None = None, *, where: Where | None = None, wait: bool = True) -> None:
        """See `HybridSearcher.delete`."""
        await self._run(self._delete(ids, where, wait))

    async def refresh(self) -> None:
        """See `HybridSearcher.refresh`."""
        await self._run(self._refresh())

    async def get(self, ids: Iterable[Id], *, fields: Fields = None, arrays: bool = False) -> list[Document]:
        """See `HybridSearcher.get`."""
        return await self._run(self._get(ids, fields, arrays))

    async def count(self, where: Where | None = None) -> int:
        """See `HybridSearcher.count`."""
        return await self._run(self._count(where))

    def scan(
        self,
        where: Where | None = None,
        *,
        fields: Fields = None,
        cursor: Any = None,
        arrays: bool = False,
    ) -> AsyncScan:
        """See `HybridSearcher.scan`."""
        return AsyncScan(self._session, self._run, self._within(where), fields, cursor, arrays)

    async def change_mark(self) -> Any:
        """See `HybridSearcher.change_mark`."""
        return await self._run(self._change_mark())

    async def search_dsl(self, requests: Iterable[GivenRequest]) -> list[Hits | HybridSearchError]:
        """See `HybridSearcher.search_dsl`."""
        return await self._run(self._search_dsl(requests))

    async def resolve_dsl(self, requests: Iterable[GivenRequest]) -> list[DslRequest]:
        """See `HybridSearcher.resolve_dsl`."""
        return await self._run(self._resolve_dsl(requests))

    async def search(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Hits:
        """See `HybridSearcher.search`."""
        return await self._run(self._search(text, options))

    async def search_many(self, queries: Iterable[Query | str]) -> list[Hits]:
        """See `HybridSearcher.search_many`."""
        return await self._run(self._search_many(queries))

    async def search_legs(self, queries: Iterable[Query | str]) -> list[dict[str, Ranked]]:
        """See `HybridSearcher.search_legs`."""
        return await self._run(self._search_legs(queries))

    async def translate(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Translation:
        """See `HybridSearcher.translate`."""
        return await self._run(self._translate(text, options))

    async def verify(self, queries: Iterable[Query | str]) -> Verification:
        """See `HybridSearcher.verify`."""
        return await self._run(self._verify(queries))

    async def close(self) -> None:
        """See `HybridSearcher.close`."""
        if self._scope is None:
            await self._runner.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _run(self, operation: Operation[T]) -> T:
        with span(self._session, operation.name) as record:
            result = await self._runner.arun(
                operation.steps, Deadline(operation.timeout or self._timeout, operation.name)
            )
            record(result)
            return result


class AsyncScan(ScanState):
    """An async iterator of documents, and an async context manager. `cursor` resumes it."""

    _lock_class = asyncio.Lock

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Document:
        while self._needs_page():
            async with self._turn:
                if self._needs_page():  # Unless another task has just read it.
                    self._keep(await self._run(Operation("scan", self._next_page())))
        if (document := self._take()) is None:
            raise StopAsyncIteration
        return document

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()


def _blocking(docs: Documents | AsyncIterable[Any]) -> Documents:
    return _as_blocking_iterator(docs) if isinstance(docs, AsyncIterable) else docs


def _as_blocking_iterator(stream: AsyncIterable[T]) -> Iterator[T]:
    """Iterate over an async stream from a worker thread."""
    source, end = aiter(stream), object()
    while (item := finished_value(lambda: anext(source, end))) is not end:
        yield item
