"""Passing the primary's writes on to the secondary, in the order in which the primary took them.

A write joins the lane once the primary has acknowledged it. That is the primary's order unless two writes of one id
were on their way at once, or one failed halfway. Then only the primary knows the outcome, so the lane reads those
documents from it. No write to the primary ever waits for another.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from hybridsearcher.batching import batched
from hybridsearcher.errors import (
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    IndexNotFoundError,
    InvalidInputError,
    UnsupportedError,
    WriteError,
)
from hybridsearcher.limits import MAX_OBJECT_DEPTH
from hybridsearcher.migration.mirror.lanes import Calls, Job, Lane
from hybridsearcher.migration.mirror.report import MirrorReport
from hybridsearcher.migration.reports import MOST_LISTED
from hybridsearcher.results import Progress, WriteResult
from hybridsearcher.schema import Document, Id
from hybridsearcher.values import as_id

_PART = 1_000
_STALL = 10.0  # Seconds on one job after which streams stop waiting for the secondary.
_REFUSALS = (InvalidInputError, UnsupportedError, AuthError, IndexNotFoundError)

logger = logging.getLogger("hybridsearcher")


@dataclass(eq=False, slots=True)
class Write:
    """One call on its way to the primary. `broad` is a call that can touch any id."""

    broad: bool
    held: dict[Id, int] = field(default_factory=dict)
    """How often each id has been sent and not yet acknowledged."""
    contested: set[Id] = field(default_factory=set)
    done: Future[None] | None = None
    """Finishes when the secondary has dealt with the whole call."""


class Relay:
    """The searchers are both sync or both async: it never calls them, but has the lane do so."""

    def __init__(self, primary: Any, secondary: Any, lane: Lane, backlog: int, report: MirrorReport) -> None:
        self._primary, self._secondary, self.lane, self._backlog, self._report = (
            primary,
            secondary,
            lane,
            backlog,
            report,
        )
        self._writes: set[Write] = set()
        self.down = False
        """The secondary's last call met an outage."""

    @property
    def _lock(self) -> threading.Condition:
        return self.lane.changed

    def worth_waiting_for(self, write: Write) -> Future[None] | None:
        """Nothing while the secondary is down, or is still behind a write that a caller gave up waiting for."""
        return None if self.down or (self.lane.overdue and not self.lane.overdue.done()) else write.done

    def gave_up_on(self, done: Future[None]) -> None:
        self.lane.overdue = done

    @contextmanager
    def broad(self, repeat: Callable[[], Any]) -> Iterator[Write]:
        """Around a delete by filter, a create or a drop on the primary. `repeat` does it on the secondary."""
        with self._writing(broad=True) as write:
            try:
                yield write
            except _REFUSALS:
                raise
            except BaseException as error:
                self._miss((), 1, f"The primary may have done part of a call that then failed: {_told(error)}")
                raise
            with self._lock:
                self._submit(write, self._call(repeat, 1), (), 1)
                self._resync(write, write.contested)

    @contextmanager
    def deleting(self, ids: Collection[Any], wait: bool) -> Iterator[Write]:
        with self._writing() as write:
            keys = list(dict.fromkeys(key for key in map(_usable, ids) if key is not None))
            self._hold(write, keys)
            try:
                yield write
            except _REFUSALS:
                write.held.clear()
                raise
            with self._lock:
                if plain := [key for key in keys if key not in write.contested]:
                    delete = partial(self._secondary.delete, plain, wait=False)
                    self._submit(write, self._call(delete, len(plain)), plain, len(plain))
                self._release(write, keys, write.contested)
            if wait:
                self.refresh(write)

    @contextmanager
    def upserting(self, docs: Any, wait: bool, progress: Progress | None) -> Iterator[tuple[Write, Any, Progress]]:
        """Gives the stream and the progress function to hand to the primary's `upsert`."""
        sent: deque[tuple[Id | None, Document]] = deque()
        settled = written = 0

        def track(document: Any) -> Any:
            key = _usable(document.get("id")) if isinstance(document, Mapping) else None
            document = _snapshot(document)  # The caller may reuse its dict or its buffer for the next one.
            sent.append((key, document))
            self._hold(write, () if key is None else (key,))
            return document

        async def track_async(stream: AsyncIterable[Any]) -> AsyncIterator[Any]:
            async for document in stream:
                yield track(document)

        def acknowledged(done: int, result: WriteResult) -> None:
            nonlocal settled, written
            batch = [sent.popleft() for _ in range(done - settled)]
            self._pass_on(write, batch, result.rejected, result.written - written, more=bool(sent or settled))
            settled, written = done, result.written
            if progress is not None:
                progress(done, result)

        if isinstance(docs, AsyncIterable):
            docs = track_async(docs)
        elif isinstance(docs, Iterable) and not isinstance(docs, str | bytes | Mapping):
            docs = map(track, docs)
        with self._writing() as write:
            try:
                yield write, docs, acknowledged
            except (WriteError, AuthError, IndexNotFoundError):
                write.held.clear()  # What is not settled was either never sent, or refused.
                raise
            finally:
                if wait and written:
                    self.refresh(write)

    def refresh(self, write: Write) -> None:
        with self._lock:
            if not self.down and self.lane.load < self._backlog:
                self._submit(write, self._call(self._secondary.refresh, 0), (), 0)

    @contextmanager
    def _writing(self, *, broad: bool = False) -> Iterator[Write]:
        write = Write(broad)
        with self._lock:
            for other in self._writes if broad else ():
                other.contested.update(other.held)
                write.contested.update(other.held)
            self._writes.add(write)
        try:
            yield write
        finally:
            with self._lock:
                self._resync(write, write.held)
                self._writes.remove(write)

    def _hold(self, write: Write, keys: Iterable[Id]) -> None:
        with self._lock:
            for key in keys:
                write.held[key] = write.held.get(key, 0) + 1
                for other in self._writes:
                    if other is not write and (other.broad or key in other.held):
                        other.contested.add(key)
                        write.contested.add(key)

    def _release(self, write: Write, keys: list[Id], doubtful: Collection[Id]) -> None:
        self._resync(write, {key for key in keys if key in doubtful})
        for key in keys:
            write.held[key] -= 1
            if not write.held[key]:
                del write.held[key]
                write.contested.discard(key)

    def _pass_on(
        self, write: Write, batch: list[tuple[Id | None, Document]], rejected: Collection[Id], written: int, more: bool
    ) -> None:
        keys = [key for key, _ in batch if key is not None]
        refused = {key for key in keys if key in rejected}
        # One id was both refused and written, so the reply does not say which of its versions stands.
        unclear = refused if written != sum(key not in refused for key in keys) else set()
        for part in batched(((key, doc) for key, doc in batch if key is not None), _PART):
            with self._lock:
                if more or len(batch) > _PART:  # A stream slows to the secondary's pace, and leaves room for others.
                    self._wait_for_room()
                doubtful = write.contested | unclear
                if documents := {key: doc for key, doc in part if key not in refused and key not in doubtful}:
                    self._submit(write, self._upsert(list(documents.values())), list(documents), len(documents))
                self._release(write, [key for key, _ in part], doubtful)

    def _wait_for_room(self) -> None:
        left = self.lane.moved_at + _STALL - time.monotonic()
        self._lock.wait_for(lambda: self.down or self.lane.load <= self._backlog // 2, max(left, 0))

    def _resync(self, write: Write, keys: Collection[Id]) -> None:
        for part in batched(keys):
            self._submit(write, self._copy_from_primary(part), part, len(part))

    def _submit(self, write: Write, calls: Calls, keys: Collection[Id], size: int) -> None:
        if self.lane.load >= self._backlog:
            self._miss(keys, size, f"The backlog of {self._backlog:,} writes was full.")
            return
        job = Job(calls, size, partial(self._failed, keys, size))
        write.done = job.done
        self.lane.submit(job)

    def _call(self, call: Callable[[], Any], size: int) -> Calls:
        yield call
        self._arrived(size)

    def _upsert(self, documents: list[Document]) -> Calls:
        result = yield partial(self._secondary.upsert, documents, wait=False, on_error="collect")
        self._arrived(len(documents) - len(result.rejected))
        for key, reason in result.rejected.items():
            self._miss((key,), 1, reason)

    def _copy_from_primary(self, keys: list[Id]) -> Calls:
        id_type = (yield self._primary.describe).schema.id_type
        keys = [key for key in keys if type(key) is id_type]  # Any other was refused.
        documents = yield partial(self._primary.get, keys)
        if gone := set(keys) - {document["id"] for document in documents}:
            yield partial(self._secondary.delete, gone, wait=False)
        yield from self._upsert(documents)
        self._arrived(len(gone))

    def _arrived(self, size: int) -> None:
        with self._lock:
            self.down = False
            self._report.mirrored += size

    def _failed(self, keys: Collection[Id], size: int, error: BaseException) -> None:
        self.down = isinstance(error, EngineUnavailableError | DeadlineError)
        self._miss(keys, size, _told(error))

    def _miss(self, keys: Iterable[Id], size: int, reason: str) -> None:
        with self._lock:
            report, before = self._report, self._report.missed
            report.missed += size
            report.missed_ids += list(keys)[: MOST_LISTED - len(report.missed_ids)]
            report.last_error = reason
        if size and (not before or len(str(before)) < len(str(before + size))):  # At 1, 10, 100 and so on.
            logger.warning("Writes missed by %s so far: %d. %s", self._secondary.url, before + size, reason)


def _told(error: BaseException) -> str:
    return str(error) or type(error).__name__


def _usable(key: object) -> Id | None:
    try:
        return as_id(key, str if isinstance(key, str) else int)
    except InvalidInputError:
        return None


def _snapshot(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str | int | float | None) or depth > 2 * MAX_OBJECT_DEPTH:
        return value
    if isinstance(value, Mapping):
        return {key: _snapshot(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        flat = {*map(type, value)} <= {float, int, str}
        return list(value) if flat else [_snapshot(item, depth + 1) for item in value]
    return value.copy() if hasattr(value, "ndim") and hasattr(value, "copy") else value
