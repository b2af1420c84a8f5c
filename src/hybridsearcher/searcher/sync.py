"""The blocking searcher: a thin shell that runs the shared operations."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar, Unpack

from hybridsearcher.analysis.analyzer import Token
from hybridsearcher.documents import Fields
from hybridsearcher.drivers.dsl import DslRequest, GivenRequest
from hybridsearcher.errors import HybridSearchError
from hybridsearcher.filters import Where
from hybridsearcher.fusion import Ranked
from hybridsearcher.query import Query, QueryOptions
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
from hybridsearcher.searcher.deadline import Deadline
from hybridsearcher.searcher.operations import AnySearcher, Operation
from hybridsearcher.searcher.reads import ScanState
from hybridsearcher.searcher.tracing import span

T = TypeVar("T")


class HybridSearcher(AnySearcher):
    """One index on any engine. It connects on first use, and is safe to share between threads.

    `client` is the caller's own vendor client, which is never closed here. `schema` and `id_field` say what an index
    made by other software cannot. `timeout` covers a whole call, and each batch of a stream.
    """

    def create(self, schema: Schema, *, exist_ok: bool = False, engine_options: EngineOptions | None = None) -> None:
        """Make the index. With `exist_ok`, one that exists is kept if it has these fields."""
        self._run(self._create(schema, exist_ok, engine_options))

    def preview(self, schema: Schema, *, engine_options: EngineOptions | None = None) -> Description:
        """What `create` would make of this schema, or the error that it would raise. Nothing is written."""
        return self._run(self._preview(schema, engine_options))

    def add_fields(self, fields: Mapping[str, Any]) -> None:
        """Add optional fields in place. The documents that exist have null there.

        Args:
            fields: New top-level names with their types, as in a `Schema`. One that exists as given is no error.
        """
        self._run(self._add_fields(fields))

    def drop(self, *, missing_ok: bool = False) -> None:
        """Remove the index and its documents."""
        self._run(self._drop(missing_ok))

    def exists(self) -> bool:
        return self._run(self._exists())

    def describe(self) -> Description:
        """The engine, the schema, the analysers, and which fusions run natively and why."""
        return self._run(self._describe())

    def upgrade(self) -> bool:
        """Bring an index that an older release made to the current format, in place. False if it needed nothing.

        If it is interrupted, the index stays whole, and another call finishes the work.
        """
        return self._run(self._upgrade())

    def optimize(self) -> None:
        """Merge the index's segments, so that searches are faster, and wait until that is done.

        Call it after a large load or many deletes. Searches and writes may go on during and after it.
        """
        self._run(self._optimize())

    def analyze(self, text: str, *, field: str | None = None) -> list[Token]:
        """The terms that a text field makes of this text, with their offsets.

        Args:
            text: Any text.
            field: The field's path. It may be left out if the top-level text fields are all analysed alike.
        """
        return self._run(self._analyze(text, field))

    def embed(self, docs: Sequence[Mapping[str, Any]], field: str) -> list[Any]:
        """The vectors that a write would make of these documents' text, or None where it is blank. Nothing is stored.

        Args:
            docs: Documents, or just their text fields.
            field: The path of a vector that has a `source`.
        """
        return self._run(self._embed(docs, field))

    def upsert(
        self,
        docs: Documents,
        *,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
        vectors: Vectors = "auto",
    ) -> WriteResult:
        """Store whole documents, in the place of any with the same ids.

        Args:
            docs: A list or stream of dicts, dataclasses or pydantic models, or a pandas, Polars or Arrow table.
            wait: Whether the next search must see them.
            on_error: "raise" stops at a document that is refused; "collect" goes on, and lists it in the result.
            progress: Called as `progress(done, result)` when the engine has acknowledged the first `done` documents.
            vectors: For vectors that have a `source`. "auto" embeds new and changed text, unless the document brings
                a new vector; "given" stores a document's own vector without reading the stored one; "embed" embeds
                every text afresh.
        """
        return self._run(self._upsert(docs, wait, on_error, progress, vectors))

    def update(
        self, changes: Documents, *, wait: bool = True, on_error: OnError = "raise", progress: Progress | None = None
    ) -> WriteResult:
        """Change the given fields of stored documents and keep the rest. An id that is absent is rejected.

        Args:
            changes: Each has an "id" and the new values. An object is merged, and None clears a field.
            wait: Whether the next search must see them.
            on_error: "raise" stops at a change that is refused; "collect" goes on, and lists it in the result.
            progress: As for `upsert`.
        """
        return self._run(self._update(changes, wait, on_error, progress))

    def replace(
        self,
        docs: Documents,
        *,
        where: Where,
        wait: bool = True,
        on_error: OnError = "raise",
        progress: Progress | None = None,
    ) -> ReplaceResult:
        """Make the documents that pass a filter exactly these. Unchanged ones are neither embedded nor written.

        Args:
            docs: As for `upsert`. Each must pass `where`.
            where: Which documents they replace, such as the chunks of one file.
            wait: Whether the next search must see the result.
            on_error: As for `upsert`. After any rejection, no old document is deleted.
            progress: As for `upsert`.
        """
        return self._run(self._replace(docs, where, wait, on_error, progress))

    def delete(self, ids: Iterable[Id] | None = None, *, where: Where | None = None, wait: bool = True) -> None:
        """Delete by id, by filter, or those of the ids that pass the filter. Absent ids are no error."""
        self._run(self._delete(ids, where, wait))

    def refresh(self) -> None:
        """Make writes that did not wait visible to the next search."""
        self._run(self._refresh())

    def get(self, ids: Iterable[Id], *, fields: Fields = None, arrays: bool = False) -> list[Document]:
        """The documents that exist, in the order asked; whole, vectors included, unless `fields` says otherwise.

        With `arrays`, a dense vector is a float32 numpy array and not a list.
        """
        return self._run(self._get(ids, fields, arrays))

    def count(self, where: Where | None = None) -> int:
        return self._run(self._count(where))

    def scan(
        self,
        where: Where | None = None,
        *,
        fields: Fields = None,
        cursor: Any = None,
        arrays: bool = False,
    ) -> Scan:
        """Stream whole documents in no promised order. `fields` and `arrays` are as for `get`."""
        return Scan(self._session, self._run, self._within(where), fields, cursor, arrays)

    def change_mark(self) -> Any:
        """A cursor from which `scan` gives the documents that are written after this call. Deletes are not listed.

        It is JSON-safe and does not expire. Two marks are equal only if nothing was written or deleted between them.
        It is None for a login that may not read the shards' statistics or refresh them.
        """
        return self._run(self._change_mark())

    def search_dsl(self, requests: Iterable[GivenRequest]) -> list[Hits | HybridSearchError]:
        """Run search bodies in the Query DSL, on either of the engines that have it.

        Only the other engine's vector and fusion syntax is translated. A request that fails gives its error in the
        place of its hits. `.facets` has the buckets of each aggregation, by its name.

        Args:
            requests: Each is a body, or a pair of a body and its URL parameters, such as `routing`.
        """
        return self._run(self._search_dsl(requests))

    def resolve_dsl(self, requests: Iterable[GivenRequest]) -> list[DslRequest]:
        """The requests as (body, parameters), with this cluster's search pipelines written into the bodies.

        Another cluster can then run them. `requests` is as for `search_dsl`.
        """
        return self._run(self._resolve_dsl(requests))

    def search(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Hits:
        """One hybrid search. It takes the arguments of `Query`, or a `Query` and any arguments to change in it."""
        return self._run(self._search(text, options))

    def search_many(self, queries: Iterable[Query | str]) -> list[Hits]:
        """Many searches in few requests. Each hundred has the shortest timeout among the queries."""
        return self._run(self._search_many(queries))

    def search_legs(self, queries: Iterable[Query | str]) -> list[dict[str, Ranked]]:
        """Each query's legs by name, unfused and without fields."""
        return self._run(self._search_legs(queries))

    def translate(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Translation:
        """The plan and the requests that `search` would send to rank the legs. It never searches."""
        return self._run(self._translate(text, options))

    def verify(self, queries: Iterable[Query | str]) -> Verification:
        """Compare the engine's own fusion with local fusion of the same legs."""
        return self._run(self._verify(queries))

    def close(self) -> None:
        """Release connections and threads. It may be called twice."""
        if self._scope is None:
            self._runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, operation: Operation[T]) -> T:
        with span(self._session, operation.name) as record:
            result = self._runner.run(operation.steps, Deadline(operation.timeout or self._timeout, operation.name))
            record(result)
            return result


class Scan(ScanState):
    """An iterator of documents, and a context manager. `cursor` resumes it."""

    _lock_class = threading.Lock

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Document:
        with self._turn:
            while self._needs_page():
                self._keep(self._run(Operation("scan", self._next_page())))
            document = self._take()
        if document is None:
            raise StopIteration
        return document

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
