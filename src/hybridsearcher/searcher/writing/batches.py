"""What every kind of write shares: batches, their order, and what happens to a document that is refused."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from hybridsearcher.documents import size_of
from hybridsearcher.documents.changes import Change
from hybridsearcher.drivers.contract import IndexChangedError, WriteReply
from hybridsearcher.drivers.steps import Backoff, Compute, Join, NextBatch, Spawn, Steps, done
from hybridsearcher.errors import (
    EmbeddingError,
    EngineUnavailableError,
    InvalidDocumentError,
    InvalidInputError,
    RequestTooLargeError,
    UnknownFieldError,
    WriteError,
    shown,
)
from hybridsearcher.filters import Filter
from hybridsearcher.limits import INT64, MAX_ID_BYTES
from hybridsearcher.records import as_mapping, rows_of
from hybridsearcher.results import OnError, Progress, WriteResult
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.values import as_json, wrong_type

Item = TypeVar("Item", Document, Change)
T = TypeVar("T")


@dataclass(slots=True)
class Batch:
    documents: dict[Id, Document] = field(default_factory=dict)
    accepted: list[Document] = field(default_factory=list)
    """With repeats, so that the count of written documents does not depend on where batches end."""
    misfits: dict[Id, str] = field(default_factory=dict)
    read: int = 0
    """How many documents of the input have been read once this batch is."""
    size: int = 0
    last: bool = False
    doubtful: list[Any] = field(default_factory=list)
    """A document with a field that the index may have gained since it was described."""

    def leave_out(self, ids: Collection[Id]) -> None:
        if ids:
            self.documents = {key: document for key, document in self.documents.items() if key not in ids}
            self.accepted = [document for document in self.accepted if document["id"] not in ids]


class BatchedWrite(ABC):
    """One call that writes. The next batch is read while earlier ones are on their way."""

    _index: Index

    def __init__(
        self,
        session: Session,
        scope: Filter | None,
        documents: Any,
        wait: bool,
        on_error: OnError,
        progress: Progress | None,
    ) -> None:
        self._documents = rows_of(documents)
        if on_error not in ("raise", "collect"):
            raise InvalidInputError(f'on_error is "raise" or "collect", not {shown(on_error)}.')
        if progress is not None and not callable(progress):
            raise wrong_type("progress", "a function of a count and the result so far", progress)
        self._session, self._scope, self._wait, self._progress = session, scope, wait, progress
        self._stops = on_error == "raise"
        # A short list is no stream: describing the index, writing and refreshing share the call's one deadline.
        self._stream = progress is not None or not isinstance(self._documents, Sequence)
        self._result = WriteResult()
        self._misfits: dict[Id, str] = {}
        self._failures: list[EmbeddingError] = []
        self._described_again = False
        self._batch_bytes = session.driver.batch_bytes
        self._in_flight: deque[tuple[Batch, Any]] = deque()

    @abstractmethod
    def _begin(self, index: Index) -> Steps[None]:
        """Refuse what the index cannot do."""

    @abstractmethod
    def _checker(self, index: Index) -> Callable[[Any], Document]: ...

    def _complete(self, batch: Batch) -> Steps[dict[Id, str]]:
        """Add what the caller left out. Gives the reason for each document that cannot be completed."""
        return done({})

    @abstractmethod
    def _write(self, batch: Batch) -> Steps[dict[Id, str]]:
        """Gives the reason for each document that is refused."""

    def _finish(self) -> Steps[None]:
        if self._wait:
            yield from self._next_batch()
            yield from self._session.driver.refresh(self._index.info)

    def steps(self) -> Steps[Any]:
        return self._session.with_index(self._run, repeatable=False)

    def _run(self, index: Index) -> Steps[WriteResult]:
        self._index = index
        yield from self._on_current_index(lambda: self._begin(self._index))
        source, batch, check = iter(self._documents), Batch(), self._checker(self._index)
        while not batch.last and not self._failed():
            batch = yield Compute(partial(self._fill, Batch(read=batch.read), source, check))
            if batch.doubtful:
                yield from self._next_batch()
                yield from self._describe_again()
                self._described_again, check = True, self._checker(self._index)
                yield Compute(partial(self._fill, batch, chain([batch.doubtful.pop()], source), check))
            self._stream |= not batch.last
            yield from self._next_batch()
            if unusable := (yield from self._on_current_index(partial(self._complete, batch))):
                batch.misfits |= unusable
                batch.leave_out(unusable)
                batch.last |= self._stops
            while self._in_flight and self._must_wait(batch):
                yield from self._settle_oldest()
            if self._failed():
                break
            yield from self._next_batch()
            if batch.last and not self._in_flight:
                yield from self._settle(batch, (yield from self._write(batch)))
            else:
                self._in_flight.append((batch, (yield Spawn(self._write(batch)))))
        while self._in_flight:
            yield from self._settle_oldest()
        yield from self._on_current_index(self._finish)
        if self._failed():
            if self._failures:
                raise self._error(EmbeddingError) from self._failures[0].__cause__
            raise self._error(
                InvalidDocumentError if self._result.rejected.keys() <= self._misfits.keys() else WriteError
            )
        return self._result

    def _next_batch(self) -> Steps[None]:
        if self._stream:
            yield NextBatch()

    def _describe_again(self) -> Steps[None]:
        """Go on with the index as it is now, if it is the same one and has at most gained fields."""
        known, index = self._index, (yield from self._session.index(fresh=True))
        if index.info.created != known.info.created or not index.schema.leaves.items() >= known.schema.leaves.items():
            raise IndexChangedError("The index was replaced.")
        self._index = index

    def _on_current_index(self, part: Callable[[], Steps[T]]) -> Steps[T]:
        """Run a part of the call, and again if the description that it used proves out of date."""
        for _ in range(3):
            try:
                return (yield from part())
            except IndexChangedError:
                if not self._index.info.created:
                    raise
            yield from self._describe_again()
        return (yield from part())

    def _may_be_new_field(self, error: InvalidInputError) -> bool:
        return isinstance(error, UnknownFieldError) and not self._described_again

    def _failed(self) -> bool:
        return self._stops and bool(self._result.rejected)

    def _must_wait(self, batch: Batch) -> bool:
        # Two versions of one document must not race, or the earlier could win.
        return len(self._in_flight) >= self._session.driver.writes_in_flight or any(
            not sent.documents.keys().isdisjoint(batch.documents) for sent, _ in self._in_flight
        )

    def _fill(self, batch: Batch, source: Iterator[Any], check: Callable[[Any], Document]) -> Batch:
        most = self._session.driver.batch_documents
        for given in source:
            try:
                document = check(given)
            except InvalidInputError as error:
                if self._may_be_new_field(error):
                    batch.doubtful.append(given)
                    return batch
                batch.read += 1
                batch.misfits[label_of(given, batch.read)] = str(error)
                if self._stops:
                    break
            else:
                batch.read += 1
                batch.documents[document["id"]] = document
                batch.accepted.append(document)
                batch.size += size_of(document.values())
            if len(batch.accepted) + len(batch.misfits) >= most or batch.size >= self._batch_bytes:
                return batch
        batch.last = True
        return batch

    def _send(self, waiting: list[Item], send: Callable[[Sequence[Item]], Steps[WriteReply]]) -> Steps[WriteReply]:
        """Send until nothing is turned away for load, for its size or for an outdated description."""
        total, attempt = WriteReply(), 0
        while waiting:
            try:
                reply = yield from self._on_current_index(partial(send, waiting))
            except RequestTooLargeError as error:
                if not (half := len(waiting) // 2):
                    return _added(total, WriteReply({_id_of(waiting[0]): str(error)}))
                # So that later batches fit at once.
                size = sum(size_of((item.fields if isinstance(item, Change) else item).values()) for item in waiting)
                self._batch_bytes = min(self._batch_bytes, size // 2)
                for part in (waiting[:half], waiting[half:]):
                    _added(total, (yield from self._send(part, send)))
                return total
            _added(total, reply)
            attempt = attempt + 1 if len(reply.busy) == len(waiting) else 1
            busy = set(reply.busy)
            if waiting := [item for item in waiting if _id_of(item) in busy] if busy else []:
                message = f"The engine is overloaded, and turns away {len(waiting):,} documents ({reply.busy_reason})."
                yield Backoff(attempt, EngineUnavailableError(message, throttled=True))
        return total

    def _settle_oldest(self) -> Steps[None]:
        batch, handle = self._in_flight.popleft()
        yield from self._settle(batch, (yield Join(handle)))

    def _settle(self, batch: Batch, rejected: dict[Id, str]) -> Steps[None]:
        batch.leave_out(rejected)
        self._result.written += len(batch.accepted)
        self._result.rejected |= rejected | batch.misfits
        self._misfits = batch.misfits or self._misfits
        if self._progress is not None:
            yield Compute(partial(self._progress, batch.read, self._result))

    def _error(self, kind: type[WriteError]) -> WriteError:
        written, rejected = self._result.written, self._result.rejected
        key, reason = next(iter(rejected.items()))
        others = f" So were {len(rejected) - 1:,} more." if len(rejected) > 1 else ""
        message = f"The document {shown(key)} was refused: {reason}{others} Written before stopping: {written:,}."
        return kind(message, written=written, rejected=rejected)


def _id_of(item: Document | Change) -> Id:
    return item.id if isinstance(item, Change) else item["id"]


def _added(total: WriteReply, reply: WriteReply) -> WriteReply:
    total.rejected |= reply.rejected
    total.absent += reply.absent
    total.stale += reply.stale
    total.outside += reply.outside
    return total


def label_of(document: object, position: int) -> Id:
    """The id, or where that is unusable, the document's place in the input."""
    key = (as_mapping(document) or {}).get("id")
    if not isinstance(key, str):
        try:
            key = as_json("An id", key)
        except InvalidInputError:
            key = None
    if isinstance(key, str) and 0 < len(key) <= 100 * MAX_ID_BYTES:
        return key.encode(errors="backslashreplace").decode()
    return key if type(key) is int and key in INT64 else f"#{position}"
