"""Writing a stream of the source's documents to the target. Copy and follow both do it.

Each worker feeds one streaming `upsert` from the shared scan. Batches finish in any order, and are handed to the
caller in the scan's order, so that a cursor never passes a document that the target has not acknowledged.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hybridsearcher.migration.checkpoint import Checkpoint, document_digest
from hybridsearcher.migration.conversion import Conversion, Converted
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.reading import Fetcher, RateLimit, read_ahead
from hybridsearcher.migration.route import Route
from hybridsearcher.results import WriteResult
from hybridsearcher.schema import Document, Id


@dataclass(slots=True)
class Batch:
    """Some of the source's documents, or only their `ids`, and in the end what became of them."""

    documents: list[Document]
    ids: list[Id]
    cursor: Any = None
    number: int = 0
    read: int = 0
    written: int = 0
    skipped: int = 0
    digests: dict[Id, str] = field(default_factory=dict)


@dataclass(slots=True)
class _Sent:
    """Documents on their way. They are settled once `upsert` has dealt with the first `end` that it was given."""

    batch: Batch
    items: list[Converted] | None
    """None marks the end of the batch."""
    end: int


class Transfer:
    """`ledger` gets the rejected documents, the ids that a transform gives out, and with `tracked` all that is sent."""

    def __init__(
        self, route: Route, conversion: Conversion, ledger: Ledger, state: Checkpoint, workers: int, rate: RateLimit
    ) -> None:
        self._route, self._conversion, self._ledger, self._state = route, conversion, ledger, state
        self._workers, self._rate = workers, rate
        self.fetcher = Fetcher(arrays=route.arrays)
        self._lock = threading.Lock()  # For the ledger, the checkpoint and the transform.
        self._reading = threading.Lock()
        self._numbered = state.batches
        self._finished: dict[int, Batch] = {}
        self._errors: list[BaseException] = []
        self.replaces = False
        """Whether the target may hold an earlier version, perhaps under another id, and vectors worth keeping."""
        self.skips_repeats = False
        """Whether to pass over a version that was sent before. The target's may be newer, after a cut-over."""
        self.owned = route.target
        """The part of the target in which documents may be deleted."""
        self.deleted = 0

    def scan(self, settled: Callable[[Batch], None], *, skip_copied: bool = False, **options: Any) -> None:
        """Write what a scan of the source with these options gives."""
        route = self._route
        by_id = skip_copied or route.part is not None or self._workers > 1
        options |= {"fields": [] if by_id else None, "arrays": route.arrays}
        most = self._rate.batch * min(route.part.of if route.part else 1, 20)

        def batch_of(documents: list[Document], cursor: Any) -> Batch:
            if not by_id:
                return Batch(documents, [], cursor)
            batch = Batch([], route.in_part(document["id"] for document in documents), cursor)
            return self._without_copied(batch) if skip_copied else batch

        with read_ahead(route.source, most, **options) as batches:
            self._run((batch_of(*batch) for batch in batches), settled, self._workers)

    def send(self, ids: Iterable[Id], settled: Callable[[Batch], None]) -> None:
        """Write those of these documents that the source has."""
        self._run((Batch([], part) for part in self.fetcher.batched(ids)), settled, 1)

    def delete(self, targets: dict[Id, Id | None]) -> None:
        """Remove what was sent for these source ids, unless its target id has since gone to another document."""
        ids = [key for key in targets.values() if key is not None]
        if self._route.transform is not None:
            ids = [key for key, holder in self._ledger.claimants(ids).items() if holder is None or holder in targets]
            self._ledger.release(ids)
        if ids := [document["id"] for document in self.owned.get(ids, fields=[])]:
            self._route.target.delete(ids, wait=False)
            self.deleted += len(ids)

    def _without_copied(self, batch: Batch) -> Batch:
        with self._lock:
            sent = self._ledger.sent(batch.ids, settled=True)
        ids = [key for key in sent.values() if key is not None]
        present = {document["id"] for document in self._route.target.get(ids, fields=[])}
        done = {key for key, target in sent.items() if target is None or target in present}
        batch.ids = [key for key in batch.ids if key not in done]
        batch.read, batch.written, batch.skipped = len(done), len(present), len(done) - len(present)
        return batch

    def _run(self, batches: Iterator[Batch], settled: Callable[[Batch], None], workers: int) -> None:
        def work() -> None:
            try:
                # A target fills its own batch before it sends any, which would undo an even rate.
                while self._stream(islice(self._take(batches), 1 if self._rate.rate else None), settled):
                    pass
            except BaseException as error:
                self._errors.append(error)

        others = [threading.Thread(target=work, name="hybridsearcher-copy", daemon=True) for _ in range(workers - 1)]
        for thread in others:
            thread.start()
        work()
        for thread in others:
            while thread.is_alive():
                try:
                    thread.join()
                except KeyboardInterrupt as error:  # They still use the ledger, and stop at their next batch.
                    self._errors.append(error)
        if self._errors:
            raise self._errors[0]

    def _take(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        while not self._errors:
            with self._reading:
                if (batch := next(batches, None)) is None:
                    return
                batch.number = self._numbered = self._numbered + 1
            yield batch

    def _stream(self, batches: Iterator[Batch], settled: Callable[[Batch], None]) -> bool:
        """One `upsert`. Gives whether there was any batch."""
        on_their_way: deque[_Sent] = deque()
        taken = False
        last: tuple[float, WriteResult] = 0, WriteResult()

        def documents() -> Iterator[Document]:
            nonlocal taken
            end = 0
            for batch in batches:
                taken = True
                parts, batch.documents = [batch.documents], []
                for part in self.fetcher.batches(self._route.source, batch.ids) if batch.ids else parts:
                    self._rate.wait(len(part))
                    items = self._prepare(batch, part)
                    writable = [item.document for item in items if item.problem is None]
                    on_their_way.append(_Sent(batch, items, end := end + len(writable)))
                    if not batch.ids:  # Its only part. The target may never ask for a document after it.
                        on_their_way.append(_Sent(batch, None, end))
                    yield from writable
                if batch.ids:
                    on_their_way.append(_Sent(batch, None, end))
                acknowledged(*last)  # Batches with nothing to write would otherwise pile up.

        def acknowledged(done: float, result: WriteResult) -> None:
            nonlocal last
            last = done, result
            with self._lock:
                while on_their_way and on_their_way[0].end <= done:
                    sent = on_their_way.popleft()
                    if sent.items is None:
                        self._finished[sent.batch.number] = sent.batch
                    else:
                        self._account(sent.batch, sent.items, result)
                while (batch := self._finished.pop(self._state.batches + 1, None)) is not None:
                    self._state.batches = batch.number
                    settled(batch)

        result = self._route.target.upsert(
            documents(), wait=False, on_error="collect", progress=acknowledged, vectors="given"
        )
        acknowledged(float("inf"), result)
        return taken

    def _prepare(self, batch: Batch, documents: list[Document]) -> list[Converted]:
        route, conversion, ledger = self._route, self._conversion, self._ledger
        with self._lock:
            if self.skips_repeats:
                batch.digests |= {document["id"]: document_digest(document) for document in documents}
                documents = [doc for doc in documents if not ledger.has_digest(doc["id"], batch.digests[doc["id"]])]
            ids = [document["id"] for document in documents]
            before = document_digest(documents[-1]) if documents and route.transform is not None else None
            items = conversion.of(documents)
            batch.read += len(ids)
            batch.skipped += len(ids) - len(items)
            if self._state.rejected:  # The transform may now leave out a document that the target refused.
                ledger.forgive(set(ids).difference(item.source_id for item in items))
            targets: dict[Id, Id | None] = dict.fromkeys(ids)
            targets |= {item.source_id: item.target_id for item in items if item.problem is None}
            if before is not None:
                after = items[-1].document if items and items[-1].source_id == ids[-1] else None
                self._state.add_sample(ids[-1], before, document_digest(after))
                if self.replaces:
                    self.delete({key: old for key, old in ledger.sent(ids).items() if old != targets[key]})
                    self._release_stale_claims(items)
                ledger.claim(items)
                targets |= {item.source_id: None for item in items if item.problem is not None}
            if self._state.tracked:
                # Ahead of the write, or a kill could leave a document in the target that no catch-up would delete.
                ledger.record_sent(targets.items(), batch.number)
                ledger.commit()
        if conversion.kept or (self.replaces and conversion.embedded):
            wanted = {item.target_id: item.document for item in items if item.problem is None}
            for key, stored in self.fetcher.by_id(route.target, wanted).items():
                conversion.carry_over(wanted[key], stored)
        return items

    def _release_stale_claims(self, items: list[Converted]) -> None:
        """The document that took one of these ids first may have gone, or have another id by now."""
        asking = {item.target_id: item.source_id for item in items if item.problem is None}
        rivals = {key: held for key, held in self._ledger.claimants(asking).items() if held not in (None, asking[key])}
        ids = [held for held in rivals.values() if held is not None]
        holders = self._conversion.of(self.fetcher.by_id(self._route.source, ids).values())
        self._ledger.release(rivals.keys() - {item.target_id for item in holders if item.problem is None})

    def _account(self, batch: Batch, items: list[Converted], result: WriteResult) -> None:
        written = []
        for item in items:
            if (reason := item.problem or result.rejected.get(item.target_id)) is None:
                written.append(item.source_id)
            else:
                self._ledger.reject(item, reason)
        if self._state.rejected:
            self._ledger.forgive(written)
        if batch.digests:
            self._ledger.record_digests((key, batch.digests[key]) for key in written)
        batch.written += len(written)
