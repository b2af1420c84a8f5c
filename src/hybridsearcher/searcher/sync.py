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
from hybridsearcher.searcher.running.deadline import Deadline
from hybridsearcher.searcher.running.tracing import span

T = TypeVar("T")


class HybridSearcher(AnySearcher):
    """One index on any engine. It connects on first use, and is safe to share between threads.

    Use it in a `with` block, or call `close` when you are done.

    Args:
        url: The engine and the index, such as `"opensearch://localhost:9200/books"`, a folder or `"memory://"`.
        client: Your own vendor client, for a login that a URL cannot express. The searcher never closes it.
        schema: The fields of an index that other software made, where the engine cannot describe them.
        id_field: The field that holds each document's id, if that is not the engine's own key.
        embedder: Makes vectors from text. It is an `Embedder`, or a function from a list of texts to their vectors.
        timeout: Seconds for a whole call, and for each batch of a stream.
    """

    def create(self, schema: Schema, *, exist_ok: bool = False, engine_options: EngineOptions | None = None) -> None:
        """Create the index.

        Args:
            schema: Its fields.
            exist_ok: Keep an index that already exists, if it has these fields.
            engine_options: Settings of the index for single engines, by engine name.
        """
        self._run(self._create(schema, exist_ok, engine_options))

    def preview(self, schema: Schema, *, engine_options: EngineOptions | None = None) -> Description:
        """Describe what `create` would make, or raise what it would raise. Nothing is written.

        Args:
            schema: The fields of the index.
            engine_options: As for `create`.
        """
        return self._run(self._preview(schema, engine_options))

    def add_fields(self, fields: Mapping[str, Any]) -> None:
        """Add optional fields in place. The documents that exist have null there.

        Args:
            fields: New top-level names with their types, as in a `Schema`. One that exists as given is no error.
        """
        self._run(self._add_fields(fields))

    def drop(self, *, missing_ok: bool = False) -> None:
        """Remove the index and its documents.

        Args:
            missing_ok: Do nothing if there is no such index, instead of raising `IndexNotFoundError`.
        """
        self._run(self._drop(missing_ok))

    def exists(self) -> bool:
        """Whether the index exists."""
        return self._run(self._exists())

    def describe(self) -> Description:
        """Read the index's engine, schema, limits and capabilities, and which fusions it runs natively."""
        return self._run(self._describe())

    def upgrade(self) -> bool:
        """Bring an index that an older release made to the current format, in place. False if it needed nothing.

        If it is interrupted, the index stays whole, and another call finishes the work.
        """
        return self._run(self._upgrade())

    def optimize(self) -> None:
        """Merge the index's segments, so that searches are faster, and wait until that is done.

        Call it after a large load or many deletes. Searches and writes may go on during and after it. The timeout
        applies to each step, not to the whole.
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
            vectors: For vectors that have a `source`. "auto" embeds new and changed text, unless it comes with a new
                vector; "given" stores a document's own vector without reading the stored one; "embed" embeds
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
        """Delete documents by id, by filter, or by both. An id that does not exist is no error.

        Args:
            ids: The ids to delete.
            where: Delete only documents that pass this filter. An empty filter is refused.
            wait: Whether the next search must see the result.
        """
        self._run(self._delete(ids, where, wait))

    def refresh(self) -> None:
        """Make writes that did not wait visible to the next search."""
        self._run(self._refresh())

    def get(self, ids: Iterable[Id], *, fields: Fields = None, arrays: bool = False) -> list[Document]:
        """Read documents by id, in the order asked. Ids that do not exist are left out.

        Args:
            ids: The ids to read.
            fields: The fields to return; by default all of them, vectors included.
            arrays: Give each dense vector as a float32 numpy array, which is quicker and an eighth of the size of a
                list.
        """
        return self._run(self._get(ids, fields, arrays))

    def count(self, where: Where | None = None) -> int:
        """Count documents.

        Args:
            where: Count only those that pass this filter.
        """
        return self._run(self._count(where))

    def scan(
        self,
        where: Where | None = None,
        *,
        fields: Fields = None,
        cursor: Any = None,
        arrays: bool = False,
    ) -> Scan:
        """Stream whole documents, in no promised order.

        Args:
            where: Give only those that pass this filter.
            fields: As for `get`.
            cursor: The `.cursor` of an earlier scan, to go on after the last document that it gave. It can be saved as
                JSON.
            arrays: As for `get`.
        """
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
        """Write this cluster's search pipelines into request bodies, so that another cluster can run them.

        Args:
            requests: As for `search_dsl`. Each comes back as a pair of its body and its URL parameters.
        """
        return self._run(self._resolve_dsl(requests))

    def search(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Hits:
        """Run one search, and return a page of hits.

        Each of `text`, `vector` and `sparse` makes a leg, which is one ranked list, and the legs are fused into one
        order. With no legs, the search browses: every document that passes `where` is a match.

        Args:
            text: The words to search for. With no `vector` or dense leg they are also embedded, where the index knows
                how. It may be a `Query` instead, which the other arguments then change.
            vector: The vector to find the nearest neighbours of.
            sparse: A sparse vector to search for, as `{dimension: weight}`.
            legs: Further legs, after those three.
            where: The filter that every hit passes. It applies to each leg before ranking.
            fusion: How the legs become one order; `RRF()` by default. A single leg is not fused, and keeps its own
                scores.
            window: How many hits each leg contributes. With none, it is 100 or `limit` if that is larger, and pages go
                on past it to offset 10,000.
            limit: How many hits the page has; 10 by default.
            offset: How many hits come before the page.
            fields: The fields to return; by default all but the vectors. `[]` gives ids and scores alone, and saves a
                request.
            explain: Whether to fill each hit's `ranks` and `leg_scores`. The search is then fused on the client.
            mode: Where to fuse. "auto", the default, may use the engine wherever that equals local fusion; "native"
                raises instead of falling back; "client" always fuses locally.
            timeout: Seconds for the whole search, in place of the searcher's.
            rerank: Called as `rerank(text, hits)`. It gives a score for each hit, which reorders them before paging.
            rerank_depth: How many hits to rerank; by default as many as the window. The rest keep their fused scores.
            min_similarity: The `min_score` of the dense leg that `text` or `vector` makes.
            total: Whether to count all the matches.
            facets: The fields, or `Facet` values, whose values to count over all the matches.
            sort: Orders all the matches by these fields, each after "-" for descending. Nulls are last and ties go by
                id.
            highlight: The text fields to give snippets of.
            group_by: Keeps only the best hits of each value of this field. A null is a group by itself.
            per_group: How many hits a group keeps; 1 by default.
            diversity: From 0 (off, the default) to 1, how far to prefer hits that are unlike those before them.
        """
        return self._run(self._search(text, options))

    def search_many(self, queries: Iterable[Query | str]) -> list[Hits]:
        """Run many searches in few requests, and return their pages in the same order.

        Args:
            queries: Each is a `Query` or a text. They are sent by the hundred, with the shortest timeout among them.
        """
        return self._run(self._search_many(queries))

    def search_legs(self, queries: Iterable[Query | str]) -> list[dict[str, Ranked]]:
        """Run the legs of each query without fusing them, and return their ids and scores by leg name.

        Args:
            queries: Each is a `Query` or a text.
        """
        return self._run(self._search_legs(queries))

    def translate(self, text: str | Query | None = None, **options: Unpack[QueryOptions]) -> Translation:
        """Show the plan and the requests that `search` would send to rank the legs. It never searches.

        Args:
            text: As for `search`.
            **options: Any other arguments of `search`.
        """
        return self._run(self._translate(text, options))

    def verify(self, queries: Iterable[Query | str]) -> Verification:
        """Check the engine's own fusion against local fusion of the same legs.

        An RRF score must agree to 1e-6 of itself. A score fusion gets 1e-6 of its top score, plus what normalising
        makes of the legs' float32 rounding.

        Args:
            queries: Each is a `Query` or a text.
        """
        return self._run(self._verify(queries))

    def close(self) -> None:
        """Release connections and threads. It may be called twice, and does nothing on a scoped view."""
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
