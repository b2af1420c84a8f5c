"""Passing the primary's writes on to the secondary, in the order in which the primary took them.

A write joins the queue once the primary has acknowledged it. That is the primary's order unless two writes of one id
were on their way at once, or one failed halfway. Then only the primary knows the outcome, so the queue reads those
documents from it, as it does for an update, and wherever the secondary gets them in another form.
No write to the primary ever waits for another.
"""

from __future__ import annotations

import copy
import logging
import threading
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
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
from hybridsearcher.migration.mirror.delivery import Delivery, Outcome
from hybridsearcher.migration.mirror.mapping import ONE_INDEX
from hybridsearcher.migration.mirror.queues import Calls, Job, JobQueue
from hybridsearcher.migration.mirror.report import MirrorReport
from hybridsearcher.migration.reports import MOST_LISTED
from hybridsearcher.records import as_mapping, rows_of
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
    targets: dict[Id, Id | None] = field(default_factory=dict)
    """The secondary's id for each document that the call may delete."""
    done: Future[None] | None = None
    """Finishes when the secondary has dealt with the whole call."""


class Relay:
    """The searchers are both sync or both async: it never calls them, but has the queue do so."""

    def __init__(self, delivery: Delivery, queue: JobQueue, backlog: int, report: MirrorReport) -> None:
        self._delivery, self.queue, self._backlog, self._reports = delivery, queue, backlog, [report]
        self._writes: set[Write] = set()
        self._root = self

    def reporting_also_to(self, report: MirrorReport) -> Relay:
        """The same relay for a scoped view, whose own report has only what went through it."""
        view = copy.copy(self)
        view._reports = [*self._reports, report]
        return view

    @property
    def _lock(self) -> threading.Condition:
        return self.queue.changed

    def worth_waiting_for(self, write: Write) -> Future[None] | None:
        """Nothing while the secondary is down, or is still behind a write that a caller gave up waiting for."""
        return None if self.queue.down or (self.queue.overdue and not self.queue.overdue.done()) else write.done

    def gave_up_on(self, done: Future[None]) -> None:
        self.queue.overdue = done

    def look_at_both(self) -> Future[None]:
        """Have both indexes described, which shows whether they are one."""
        self.queue.submit(job := Job(self._delivery.look(), 0, lambda error: None))
        return job.done

    def refuse_one_index(self) -> None:
        if self._delivery.mapping.one_index:
            raise InvalidInputError(ONE_INDEX)

    @contextmanager
    def broad(self, repeat: Callable[[Outcome], Calls]) -> Iterator[Write]:
        """Around a delete by filter, or a change to the index itself. `repeat` does it on the secondary."""
        with self._writing(broad=True) as write:
            try:
                yield write
            except _REFUSALS:
                raise
            except BaseException as error:
                self._miss((), 1, f"The primary may have done part of a call that then failed: {_told(error)}")
                raise
            with self._lock:
                self._submit(write, repeat, (), 1)

    @contextmanager
    def rereading(self, wait: bool) -> Iterator[Write]:
        """Around a call that may delete the documents given to `expect`. The primary is asked what became of them."""
        with self._writing(broad=True) as write:
            yield write
        if wait:
            self.refresh(write)

    def expect(self, write: Write, document: Document) -> None:
        key = document["id"]
        write.targets[key] = self._delivery.mapping.target_id(document)
        self._hold(write, [key])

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
                    self._submit(write, partial(self._delivery.delete, plain), plain, len(plain))
                self._release(write, keys, write.contested)
            if wait:
                self.refresh(write)

    @contextmanager
    def storing(
        self, docs: Any, wait: bool, progress: Progress | None, *, whole: bool, replacing: bool = False
    ) -> Iterator[tuple[Write, Any, Progress]]:
        """Gives the documents and the progress function to hand to the primary.

        Unless they are `whole`, as an upsert's are, what the primary made of them is read back.
        """
        sent: deque[tuple[Id | None, Document | None]] = deque()
        settled = written = 0

        def track(document: Any) -> Any:
            fields = as_mapping(document)
            key = None if fields is None else _usable(fields.get("id"))
            if whole and fields is not None:
                document = _snapshot(fields)  # The caller may reuse its dict or its buffer for the next one.
            sent.append((key, document if whole else None))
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

        rows = track_async(docs) if isinstance(docs, AsyncIterable) else map(track, rows_of(docs))
        try:
            with self._writing(broad=replacing) as write:
                try:
                    # `replace` checks a whole list before it writes any of it, which it cannot do for a stream.
                    listed = replacing and isinstance(docs, Sequence)
                    yield write, [track(document) for document in docs] if listed else rows, acknowledged
                except (WriteError, AuthError, IndexNotFoundError):
                    write.held.clear()  # What is not settled was either never sent, or refused.
                    raise
        finally:
            if wait and (written or replacing):
                self.refresh(write)

    def refresh(self, write: Write) -> None:
        with self._lock:
            if not self.queue.down and self.queue.load < self._backlog:
                self._submit(write, self._delivery.refresh, (), 0)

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
                if broad:  # These are other callers' documents, which a scoped view's report must not name.
                    self._root._resync(write, write.contested - write.held.keys())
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
        self,
        write: Write,
        batch: list[tuple[Id | None, Document | None]],
        rejected: Collection[Id],
        written: int,
        more: bool,
    ) -> None:
        keys = [key for key, _ in batch if key is not None]
        refused = {key for key in keys if key in rejected}
        # One id was both refused and written, so the reply does not say which of its versions stands.
        unclear = refused if written > sum(key not in refused for key in keys) else set()
        for part in batched(((key, doc) for key, doc in batch if key is not None), _PART):
            with self._lock:
                if more or len(batch) > _PART:  # A stream slows to the secondary's pace, and leaves room for others.
                    self._wait_for_room()
                doubtful = write.contested | unclear | {key for key, doc in part if doc is None and key not in refused}
                documents = {key: doc for key, doc in part if doc and key not in refused and key not in doubtful}
                if documents:
                    self._submit(write, partial(self._delivery.upsert, documents), list(documents), len(documents))
                self._release(write, [key for key, _ in part], doubtful)

    def _wait_for_room(self) -> None:
        left = self.queue.moved_at + _STALL - time.monotonic()
        self._lock.wait_for(lambda: self.queue.down or self.queue.load <= self._backlog // 2, max(left, 0))

    def _resync(self, write: Write, keys: Collection[Id]) -> None:
        for part in batched(keys):
            self._submit(write, partial(self._delivery.copy, part, write.targets), part, len(part))

    def _submit(self, write: Write, deliver: Callable[[Outcome], Calls], keys: Collection[Id], size: int) -> None:
        if self.queue.load >= self._backlog:
            self._miss(keys, size, f"The backlog of {self._backlog:,} writes was full.")
            return
        for report in self._reports:
            report.pending += size
        missed: Outcome = {}
        job = Job(deliver(missed), size, partial(self._finished, keys, size, missed))
        write.done = job.done
        self.queue.submit(job)

    def _finished(self, keys: Collection[Id], size: int, missed: Outcome, error: BaseException | None) -> None:
        self.queue.down = isinstance(error, EngineUnavailableError | DeadlineError)
        for report in self._reports:
            report.pending -= size
            report.mirrored += 0 if error else size - len(missed)
        if error is not None:
            self._miss(keys, size, _told(error))
        else:
            for key, reason in missed.items():
                self._miss((key,), 1, reason)

    def _miss(self, keys: Collection[Id], size: int, reason: str) -> None:
        with self._lock:
            before = self._reports[0].missed
            for report in self._reports:
                report.missed += size
                report.missed_ids += list(keys)[: MOST_LISTED - len(report.missed_ids)]
                report.last_error = reason
        if size and (not before or len(str(before)) < len(str(before + size))):  # At 1, 10, 100 and so on.
            logger.warning("Writes missed by %s so far: %d. %s", self._delivery.secondary.url, before + size, reason)


def _told(error: BaseException) -> str:
    return str(error) or type(error).__name__


def _usable(key: object) -> Id | None:
    try:
        return as_id(key, int if isinstance(key, Integral) else str)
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
