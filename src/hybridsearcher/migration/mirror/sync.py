"""The blocking mirror."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import contextmanager
from typing import Any, Self, Unpack

from hybridsearcher.analysis.analyzer import Token
from hybridsearcher.documents import Fields
from hybridsearcher.errors import HybridSearchError, WriteError
from hybridsearcher.filters import Where, as_filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.migration.mirror.queues import ThreadQueue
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
from hybridsearcher.searcher import DslRequest, GivenRequest, HybridSearcher, Scan
from hybridsearcher.values import as_id_list


class Mirror(MirrorBase[HybridSearcher]):
    """A searcher that writes to two indexes, and answers from the first.

    It has the methods of `HybridSearcher`. Nothing that happens on the secondary raises: `report` counts it.

    Args:
        primary: The searcher that answers.
        secondary: The searcher that gets the same writes, in the same order.
        shadow: The share of the searches that also run on the secondary, to compare their hits.
        patience: Seconds that a write waits for the secondary, before it returns with the rest queued.
        backlog: How many documents may be queued. Past that, writes to the secondary are missed.
        mapping: How documents change on the way. `Migration.mirror` sets it.
    """

    _queue_class = ThreadQueue
    _context_method = "__enter__"

    def create(self, schema: Schema, *, exist_ok: bool = False, engine_options: EngineOptions | None = None) -> None:
        """See `HybridSearcher.create`."""
        with self._creating(schema, engine_options) as write:
            self.primary.create(schema, exist_ok=exist_ok, engine_options=engine_options)
        self._linger(write)
        self._ready()

    def preview(self, schema: Schema, *, engine_options: EngineOptions | None = None) -> Description:
        """See `HybridSearcher.preview`."""
        return self.primary.preview(schema, engine_options=engine_options)

    def drop(self, *, missing_ok: bool = False) -> None:
        """Remove both indexes. See `HybridSearcher.drop`."""
        with self._dropping() as write:
            self.primary.drop(missing_ok=missing_ok)
        self._linger(write)

    def exists(self) -> bool:
        """See `HybridSearcher.exists`."""
        return self.primary.exists()

    def describe(self) -> Description:
        """See `HybridSearcher.describe`."""
        return self.primary.describe()

    def upgrade(self) -> bool:
        """Upgrade the primary's index. See `HybridSearcher.upgrade`."""
        return self.primary.upgrade()

    def optimize(self) -> None:
        """Optimize the primary and then the secondary, while writes go on. See `HybridSearcher.optimize`."""
        self.primary.optimize()
        self.secondary.optimize()

    def change_mark(self) -> Any:
        """See `HybridSearcher.change_mark`."""
        return self.primary.change_mark()

    def search_dsl(self, requests: Iterable[GivenRequest]) -> list[Hits | HybridSearchError]:
        """See `HybridSearcher.search_dsl`."""
        return self.primary.search_dsl(requests)

    def resolve_dsl(self, requests: Iterable[GivenRequest]) -> list[DslRequest]:
        """See `HybridSearcher.resolve_dsl`."""
        return self.primary.resolve_dsl(requests)

    def analyze(self, text: str, *, field: str | None = None) -> list[Token]:
        """See `HybridSearcher.analyze`."""
        return self.primary.analyze(text, field=field)

    def add_fields(self, fields: Mapping[str, Any]) -> None:
        """See `HybridSearcher.add_fields`."""
        self._ready()
        with self._adding(fields) as write:
            self.primary.add_fields(fields)
        self._linger(write)

    def embed(self, docs: Sequence[Mapping[str, Any]], field: str) -> list[Any]:
        """See `HybridSearcher.embed`."""
        return self.primary.embed(docs, field)

    def upsert(
        self,
        docs: Documents,
        *,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
        vectors: Vectors = "auto",
    ) -> WriteResult:
        """See `HybridSearcher.upsert`."""
        with self._storing(docs, wait, progress, whole=True) as (_, tracked, acknowledged):
            return self.primary.upsert(tracked, wait=wait, on_error=on_error, progress=acknowledged, vectors=vectors)

    def update(
        self, changes: Documents, *, wait: bool = True, on_error: OnError = "raise", progress: Progress | None = None
    ) -> WriteResult:
        """See `HybridSearcher.update`."""
        with self._storing(changes, wait, progress, whole=False) as (_, tracked, acknowledged):
            return self.primary.update(tracked, wait=wait, on_error=on_error, progress=acknowledged)

    def replace(
        self,
        docs: Documents,
        *,
        where: Where,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
    ) -> ReplaceResult:
        """See `HybridSearcher.replace`."""
        with self._storing(docs, wait, progress, whole=False, replacing=True) as (write, tracked, acknowledged):
            if as_filter(where) is not None:  # The primary refuses any other.
                self._list(write, None, where)
            return self.primary.replace(tracked, where=where, wait=wait, on_error=on_error, progress=acknowledged)

    def delete(self, ids: Iterable[Id] | None = None, *, where: Where | None = None, wait: bool = True) -> None:
        """See `HybridSearcher.delete`."""
        ids = None if ids is None else as_id_list(ids)
        self._ready()
        with self._deleting(ids, where, wait) as write:
            if self._must_list(ids, where):
                self._list(write, ids, where)
            self.primary.delete(ids, where=where, wait=wait)
        self._linger(write)

    def refresh(self) -> None:
        """See `HybridSearcher.refresh`."""
        self.primary.refresh()
        self._relay.refresh(write := Write(broad=False))
        self._linger(write)

    def get(self, ids: Iterable[Id], *, fields: Fields = None, arrays: bool = False) -> list[Document]:
        """See `HybridSearcher.get`."""
        return self.primary.get(ids, fields=fields, arrays=arrays)

    def count(self, where: Where | None = None) -> int:
        """See `HybridSearcher.count`."""
        return self.primary.count(where)

    def scan(
        self,
        where: Where | None = None,
        *,
        fields: Fields = None,
        cursor: Any = None,
        arrays: bool = False,
    ) -> Scan:
        """See `HybridSearcher.scan`."""
        return self.primary.scan(where, fields=fields, cursor=cursor, arrays=arrays)

    def search(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Hits:
        """See `HybridSearcher.search`."""
        hits = self.primary.search(text, **options)
        if self._random() < self._share:
            self._shadows.offer(self.scope, text, options, hits.ids)
        return hits

    def search_many(self, queries: Iterable[Query | str]) -> list[Hits]:
        """See `HybridSearcher.search_many`."""
        queries = as_queries(queries)
        results = self.primary.search_many(queries)
        self._shadow_some(queries, results)
        return results

    def search_legs(self, queries: Iterable[Query | str]) -> list[dict[str, Ranked]]:
        """See `HybridSearcher.search_legs`."""
        return self.primary.search_legs(queries)

    def translate(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Translation:
        """See `HybridSearcher.translate`."""
        return self.primary.translate(text, **options)

    def verify(self, queries: Iterable[Query | str]) -> Verification:
        """See `HybridSearcher.verify`."""
        return self.primary.verify(queries)

    def flush(self, timeout: float = CLOSE_WAIT) -> MirrorReport:
        """Wait for the writes and shadow searches that are queued now, and return the report.

        Args:
            timeout: The most seconds to wait.
        """
        futures.wait(self._unfinished(), timeout)
        return self.report()

    def close(self) -> None:
        """Finish the queued writes. The two searchers are the caller's, and stay open."""
        if self.scope is None:
            futures.wait(*self._last_writes())
            self._abandon_writes()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _opened(self) -> None:
        self._ready()

    def _ready(self) -> None:
        futures.wait(self._first_look(), LOOK_WAIT)
        self._relay.refuse_one_index()

    @contextmanager
    def _storing(
        self, docs: Any, wait: bool, progress: Progress | None, *, whole: bool, replacing: bool = False
    ) -> Iterator[tuple[Write, Any, Progress]]:
        self._ready()
        try:
            with self._relay.storing(docs, wait, progress, whole=whole, replacing=replacing) as tracking:
                yield tracking
        except WriteError:
            self._linger(tracking[0])  # For the documents before the refused one.
            raise
        self._linger(tracking[0])

    def _list(self, write: Write, ids: list[Id] | None, where: Where | None) -> None:
        """Note the documents that a call is about to delete or replace."""
        self.primary.refresh()
        if ids is not None:
            for document in self.primary.get(ids, fields=self._listed_fields):
                self._relay.expect(write, document)
            return
        with self.primary.scan(where, fields=self._listed_fields) as scan:
            for document in scan:
                self._relay.expect(write, document)

    def _linger(self, write: Write) -> None:
        if (done := self._relay.worth_waiting_for(write)) and futures.wait([done], self._patience).not_done:
            self._relay.gave_up_on(done)
