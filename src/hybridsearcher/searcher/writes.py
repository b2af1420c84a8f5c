"""Writing and deleting: batches, their order, and what happens to a document that is refused."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, get_args

from hybridsearcher.documents import DocumentChecker, remove_at, size_of
from hybridsearcher.drivers.steps import Backoff, Compute, Join, NextBatch, Spawn, Steps
from hybridsearcher.errors import (
    EmbeddingError,
    EngineUnavailableError,
    InvalidDocumentError,
    InvalidInputError,
    RequestTooLargeError,
    WriteError,
    shown,
)
from hybridsearcher.filters import Filter, Test, together
from hybridsearcher.limits import INT64, MAX_ID_BYTES
from hybridsearcher.results import OnError, Progress, Vectors, WriteResult
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.conditions import NEVER, bind_filter, both
from hybridsearcher.searcher.embedding import embed_documents, embedded_paths
from hybridsearcher.searcher.keeping import keep_from_stored
from hybridsearcher.searcher.reads import IDS_A_REQUEST
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.values import as_id, wrong_type


@dataclass(slots=True)
class _Batch:
    documents: dict[Id, Document] = field(default_factory=dict)
    accepted: list[Id] = field(default_factory=list)
    """With repeats, so that the count of written documents does not depend on where batches end."""
    misfits: dict[Id, str] = field(default_factory=dict)
    read: int = 0
    """How many documents of the input have been read once this batch is."""
    last: bool = False

    def refuse(self, reasons: Mapping[Id, str]) -> None:
        self.misfits |= reasons
        self.documents = {key: document for key, document in self.documents.items() if key not in reasons}
        self.accepted = [key for key in self.accepted if key not in reasons]


class Upsert:
    """One call of `upsert`. The next batch is read while earlier ones are on their way."""

    def __init__(
        self,
        session: Session,
        documents: Iterable[Mapping[str, Any]],
        wait: bool,
        on_error: OnError,
        progress: Progress | None,
        vectors: Vectors,
    ) -> None:
        if isinstance(documents, str | bytes | Mapping) or not isinstance(documents, Iterable):
            raise wrong_type("The documents", "a list or stream of dicts", documents)
        if on_error not in ("raise", "collect"):
            raise InvalidInputError(f'on_error is "raise" or "collect", not {shown(on_error)}.')
        if vectors not in get_args(Vectors):
            raise InvalidInputError(f'vectors is "auto", "given" or "embed", not {shown(vectors)}.')
        self._vectors = vectors
        self._failures: list[EmbeddingError] = []
        self._session, self._documents, self._wait, self._progress = session, documents, wait, progress
        self._stops = on_error == "raise"
        self._result = WriteResult()
        self._batch_bytes = session.driver.batch_bytes
        self._in_flight: deque[tuple[_Batch, Any]] = deque()

    def steps(self) -> Steps[WriteResult]:
        return self._session.with_index(self._run, repeatable=False)

    def _run(self, index: Index) -> Steps[WriteResult]:
        index.support.require("write", "upsert")
        check = DocumentChecker(index.schema, index.info.limits, embedded_paths(self._session, index))
        source, batch = iter(self._documents), _Batch()
        # A short list is no stream: describing the index, writing and refreshing share the call's one deadline.
        stream = self._progress is not None or not isinstance(self._documents, Sequence)
        while not batch.last and not self._failed():
            batch = yield Compute(partial(self._read_batch, source, check, batch.read))
            stream = stream or not batch.last
            if unusable := (yield from self._complete(index, list(batch.documents.values()), stream)):
                batch.refuse(unusable)
                batch.last |= self._stops
            while self._in_flight and self._must_wait(batch):
                yield from self._settle_oldest()
            if self._failed():
                break
            if stream:
                yield NextBatch()
            if batch.last and not self._in_flight:
                yield from self._settle(batch, (yield from self._write(index, batch)))
            else:
                self._in_flight.append((batch, (yield Spawn(self._write(index, batch)))))
        while self._in_flight:
            yield from self._settle_oldest()
        if self._wait:
            if stream:
                yield NextBatch()
            yield from self._session.driver.refresh(index.info)
        if self._failed():
            if self._failures:
                raise self._error(EmbeddingError) from self._failures[0].__cause__
            misfit = self._result.rejected.keys() <= batch.misfits.keys()
            raise self._error(InvalidDocumentError if misfit else WriteError)
        return self._result

    def _complete(self, index: Index, documents: Sequence[Document], stream: bool) -> Steps[dict[Id, str]]:
        """Add what the caller left out. Gives the reason for each document that cannot be completed."""
        if stream:
            yield NextBatch()
        if self._vectors == "embed":
            for path in embedded_paths(self._session, index):
                for document in documents:
                    remove_at(document, path)
        yield from keep_from_stored(self._session, index, documents, vectors=self._vectors == "auto")
        return (yield from embed_documents(self._session, index, documents, self._failures, stop=self._stops))

    def _failed(self) -> bool:
        return self._stops and bool(self._result.rejected)

    def _must_wait(self, batch: _Batch) -> bool:
        # Two versions of one document must not race, or the earlier could win.
        return len(self._in_flight) >= self._session.driver.writes_in_flight or any(
            not sent.documents.keys().isdisjoint(batch.documents) for sent, _ in self._in_flight
        )

    def _read_batch(self, source: Iterator[Mapping[str, Any]], check: DocumentChecker, read: int) -> _Batch:
        batch, driver = _Batch(read=read), self._session.driver
        end, room = read + driver.batch_documents, self._batch_bytes
        for given in source:
            batch.read += 1
            try:
                document = check(given)
            except InvalidInputError as error:
                batch.misfits[_label(given, batch.read)] = str(error)
                if self._stops:
                    break
            else:
                batch.documents[document["id"]] = document
                batch.accepted.append(document["id"])
                room -= size_of(document.values())
            if batch.read >= end or room <= 0:
                return batch
        batch.last = True
        return batch

    def _write(self, index: Index, batch: _Batch) -> Steps[dict[Id, str]]:
        return self._send(index, list(batch.documents.values()))

    def _send(self, index: Index, waiting: list[Document]) -> Steps[dict[Id, str]]:
        """Write the documents, and give the reason for each that the engine refuses."""
        rejected: dict[Id, str] = {}
        attempt = 0
        while waiting:
            try:
                reply = yield from self._session.driver.write(index.info, waiting)
            except RequestTooLargeError as error:
                if not (half := len(waiting) // 2):
                    return rejected | {waiting[0]["id"]: str(error)}
                # So that later batches fit at once.
                self._batch_bytes = min(self._batch_bytes, sum(size_of(sent.values()) for sent in waiting) // 2)
                for part in (waiting[:half], waiting[half:]):
                    rejected |= yield from self._send(index, part)
                return rejected
            rejected |= reply.rejected
            attempt = attempt + 1 if len(reply.busy) == len(waiting) else 1
            busy = set(reply.busy)
            if waiting := [document for document in waiting if document["id"] in busy]:
                message = f"The engine is overloaded, and turns away {len(waiting):,} documents ({reply.busy_reason})."
                yield Backoff(attempt, EngineUnavailableError(message, throttled=True))
        return rejected

    def _settle_oldest(self) -> Steps[None]:
        batch, handle = self._in_flight.popleft()
        yield from self._settle(batch, (yield Join(handle)))

    def _settle(self, batch: _Batch, rejected: dict[Id, str]) -> Steps[None]:
        self._result.written += sum(key not in rejected for key in batch.accepted) if rejected else len(batch.accepted)
        self._result.rejected |= rejected | batch.misfits
        if self._progress is not None:
            yield Compute(partial(self._progress, batch.read, self._result))

    def _error(self, kind: type[WriteError]) -> WriteError:
        written, rejected = self._result.written, self._result.rejected
        key, reason = next(iter(rejected.items()))
        others = f" So were {len(rejected) - 1:,} more." if len(rejected) > 1 else ""
        message = f"The document {shown(key)} was refused: {reason}{others} Written before stopping: {written:,}."
        return kind(message, written=written, rejected=rejected)


def _label(document: object, position: int) -> Id:
    """The id, or where that is unusable, the document's place in the input."""
    key = document.get("id") if isinstance(document, Mapping) else None
    key = key.item() if key is not None and hasattr(key, "dtype") and not key.shape else key
    if isinstance(key, str) and 0 < len(key) <= 100 * MAX_ID_BYTES:
        return key.encode(errors="backslashreplace").decode()
    return key if type(key) is int and key in INT64 else f"#{position}"


def delete(
    session: Session, scope: Filter | None, ids: Sequence[Id] | None, where: Filter | None, wait: bool, index: Index
) -> Steps[None]:
    index.support.require("delete", "delete")
    driver = session.driver
    bound = bind_filter(index.info, both(scope, where))
    keys = list(dict.fromkeys(as_id(key, index.schema.id_type) for key in ids or ()))
    if bound is NEVER:
        return
    if ids is None:
        if bound is None:
            raise InvalidInputError("That filter passes every document. To delete them all, drop the index.")
        yield from driver.delete_where(index.info, bound)
    for start in range(0, len(keys), IDS_A_REQUEST):
        part = keys[start : start + IDS_A_REQUEST]
        if start:
            yield NextBatch()
        if bound is None:
            yield from driver.delete(index.info, part)
        else:
            yield from driver.delete_where(index.info, together([bound, Test("id", "in", tuple(part))]))
    if wait:
        yield from driver.refresh(index.info)
