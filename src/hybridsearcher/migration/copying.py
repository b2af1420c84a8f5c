"""The copy: one thread reads while the target's `upsert` streams, and the checkpoint follows what it acknowledges."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from hybridsearcher.batching import Progress, batched
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.checkpoint import Checkpoint, options_digest
from hybridsearcher.migration.conversion import Conversion, Converted
from hybridsearcher.migration.landmarks import advance, candidates, vouches_for_target, why_astray
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.preflight import preflight
from hybridsearcher.migration.rejects import export
from hybridsearcher.migration.reports import MOST_LISTED, CopyReport
from hybridsearcher.migration.route import Route, read_ahead, refresh
from hybridsearcher.results import WriteResult
from hybridsearcher.schema import Document, Id

_FIRST_FIT_WITHIN = 10_000


@dataclass(slots=True)
class _Batch:
    """Documents on their way. They are settled once `upsert` has dealt with the first `end` that it was given."""

    items: list[Converted]
    read: int
    cursor: Any
    end: int
    digests: dict[Id, str]


class Copier:
    """One run of a copy. `ledger` has the rejected documents and, with a transform, the ids given out so far."""

    def __init__(self, route: Route, ledger: Ledger, checkpoint: Path | None, rejected_file: Path | None) -> None:
        self._route = route
        self._ledger = ledger
        self._path = checkpoint
        self._rejected_file = rejected_file
        self._notes: list[str] = []

    def copy(self, *, merge: bool, progress: Progress | None) -> CopyReport:
        started, route = time.monotonic(), self._route
        saved = self._resumable()
        refresh(route.source)
        is_ours = saved is not None and vouches_for_target(route, saved)
        checked = preflight(
            route,
            merge=merge or is_ours,
            sample=_FIRST_FIT_WITHIN,
            ids_sample=0 if is_ours else None,
            until_one_fits=True,
        )
        if checked.blockers or checked.schema is None:
            raise InvalidInputError(f"Nothing was copied. {' '.join([*self._notes, *checked.blockers])}")
        if not route.target.exists():
            route.target.create(checked.schema, engine_options=route.engine_options)
        conversion = route.conversion(route.source.describe().schema, route.target.describe().schema)
        state = saved if saved is not None and self._can_go_on(saved) else self._start()
        if state.finished:
            self._notes.append("This checkpoint's copy had already finished. audit(repair=True) finds later changes.")
        try:
            if state.rejected:
                self._retry_rejected(state, conversion)
            if not state.finished:
                self._stream(state, conversion, checked.documents, progress)
        finally:
            rejected_file = export(self._ledger, self._rejected_file)
        if not state.rejected:
            self._ledger.reset(None)
        return CopyReport(
            written=state.written,
            skipped=state.skipped,
            rejected_count=state.rejected,
            rejected={key: reason for key, reason, _ in islice(self._ledger.rejected(), MOST_LISTED)},
            rejected_file=rejected_file,
            resumed=state is saved,
            seconds=time.monotonic() - started,
            losses=checked.losses,
            notes=[*self._notes, *checked.notes],
        )

    def _resumable(self) -> Checkpoint | None:
        """The saved state, if the target is still the index that it was filling."""
        route = self._route
        if self._path is None or (saved := Checkpoint.load(self._path)) is None:
            return None
        identity = route.target.describe().identity if route.target.exists() else None
        for differs, what in (
            (saved.source_identity != route.source.describe().identity, f"from another source, {saved.source_url}"),
            (
                saved.target_identity != identity and saved.target_url != str(route.target.url),
                f"to another target, {saved.target_url}",
            ),
            (saved.options != options_digest(route), "with another schema, rename, transform or filter"),
        ):
            if differs:
                raise InvalidInputError(
                    f"The checkpoint {self._path} belongs to a copy {what}. Name another file, or delete it."
                )
        same_target = identity == saved.target_identity
        if why := why_astray(route, saved, self._ledger) if same_target else "The target was replaced":
            self._notes.append(f"{why} since the checkpoint, so the copy starts again.")
            return None
        return saved

    def _can_go_on(self, saved: Checkpoint) -> bool:
        needs_ledger = saved.rejected or (self._route.transform is not None and not saved.finished)
        if not self._ledger.belongs_to(saved.token):
            if needs_ledger:
                self._notes.append("The checkpoint's ledger of ids is gone, so the copy started again.")
                return False
            self._ledger.reset(saved.token)
        if saved.cursor is not None and not saved.finished:
            try:
                with self._route.source.scan(cursor=saved.cursor) as scan:
                    if next(scan, None) is None:  # Reaching the end may have used the cursor up.
                        saved.cursor = scan.cursor
            except InvalidInputError as error:
                self._notes.append(f"The source could not resume its scan, so the copy started again: {error}")
                return False
        return True

    def _start(self) -> Checkpoint:
        route = self._route
        state = Checkpoint(
            source_url=str(route.source.url),
            source_identity=route.source.describe().identity,
            target_url=str(route.target.url),
            target_identity=route.target.describe().identity,
            options=options_digest(route),
        )
        self._ledger.reset(state.token)
        self._save(state)
        return state

    def _save(self, state: Checkpoint) -> None:
        """The ledger goes first. If it is ahead after a kill, the same documents only make the same entries again."""
        state.rejected = self._ledger.rejected_count()
        if self._path is not None:
            self._ledger.commit()
            state.save(self._path)

    def _stream(self, state: Checkpoint, conversion: Conversion, total: int, progress: Progress | None) -> None:
        on_their_way: deque[_Batch] = deque()

        def documents(batches: Iterable[tuple[list[Document], Any]]) -> Iterator[Document]:
            sent = 0
            for batch, cursor in batches:
                digests = candidates(batch)
                items = self._prepare(conversion, batch)
                writable = [item.document for item in items if item.problem is None]
                sent += len(writable)
                on_their_way.append(_Batch(items, len(batch), cursor, sent, digests))
                yield from writable

        def settle(done: float, result: WriteResult) -> None:
            if not on_their_way or on_their_way[0].end > done:
                return
            while on_their_way and on_their_way[0].end <= done:
                batch = on_their_way.popleft()
                advance(state, self._account(state, batch.items, result), batch.digests)
                state.read += batch.read
                state.skipped += batch.read - len(batch.items)
                state.cursor = batch.cursor
            self._save(state)
            if progress is not None:
                progress(state.read, max(total, state.read))

        with read_ahead(self._route.source, cursor=state.cursor, arrays=self._route.arrays) as batches:
            result = self._route.target.upsert(documents(batches), on_error="collect", progress=settle)
        settle(float("inf"), result)
        state.finished = True
        self._save(state)

    def _retry_rejected(self, state: Checkpoint, conversion: Conversion) -> None:
        """An earlier run's rejects may since have been corrected, or deleted, in the source."""
        for ids in batched(key for key, _, _ in self._ledger.rejected()):
            items = conversion.of(self._route.source.get(ids))
            if self._route.transform is not None:
                self._release_stale_claims(conversion, items)
                self._ledger.claim(items)
            documents = [item.document for item in items if item.problem is None]
            self._account(state, items, self._route.target.upsert(documents, on_error="collect"))
            self._ledger.forgive(set(ids) - {item.source_id for item in items})
            self._save(state)

    def _release_stale_claims(self, conversion: Conversion, items: list[Converted]) -> None:
        """The document that took one of these ids first may have gone, or have another id by now."""
        claimants = self._ledger.claimants(item.target_id for item in items if item.problem is None)
        holders = conversion.of(self._route.source.get([key for key in claimants.values() if key is not None]))
        self._ledger.release(claimants.keys() - {item.target_id for item in holders if item.problem is None})

    def _prepare(self, conversion: Conversion, documents: Iterable[Document]) -> list[Converted]:
        items = conversion.of(documents)
        if self._route.transform is not None:
            self._ledger.claim(items)
        return items

    def _account(self, state: Checkpoint, items: list[Converted], result: WriteResult) -> list[Converted]:
        """Record what became of these documents, and give those that were written."""
        written = []
        for item in items:
            if (reason := item.problem or result.rejected.get(item.target_id)) is None:
                written.append(item)
            else:
                self._ledger.reject(item, reason)
        if state.rejected:
            self._ledger.forgive(item.source_id for item in written)
        state.written += len(written)
        return written
