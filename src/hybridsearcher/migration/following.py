"""Catching up with what other writers did to the source since a copy.

Inserts and updates come from a scan of the changed documents. No engine lists its deletes, so they are the ids that
the ledger says were sent and that the source no longer has. Nothing else in the target is ever deleted that way.
"""

from __future__ import annotations

import time

from hybridsearcher.batching import Progress, batched
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.migration.auditing import Auditor
from hybridsearcher.migration.changes import can_follow, changed_since, current_mark
from hybridsearcher.migration.checkpoint import Checkpoint
from hybridsearcher.migration.copying import transform_changed
from hybridsearcher.migration.fit import require_fit
from hybridsearcher.migration.ownership import owned_part
from hybridsearcher.migration.progress_files import ProgressFiles, load_checkpoint, target_is_gone
from hybridsearcher.migration.provenance import conversion_for
from hybridsearcher.migration.reading import RateLimit, id_batches, refresh
from hybridsearcher.migration.reports import FollowReport
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.survey import lost_by_source
from hybridsearcher.migration.transfer import Batch, Transfer


class Follower:
    """One catch-up. The mark moves only at its end, so one that is interrupted is done again."""

    def __init__(self, route: Route, files: ProgressFiles, workers: int, rate: RateLimit) -> None:
        self._route, self._files, self._ledger, self._rate = route, files, files.ledger, rate
        self._source = route.source.describe()
        if not can_follow(route, self._source):
            raise UnsupportedError(
                f"This {self._source.engine} index cannot list its changes. Name a datetime or a number that every "
                "write raises as updated_field (--updated-field), or catch up with audit(repair=True)."
            )
        self._state = self._finished_copy()
        self._target = route.target.describe()
        self._conversion = conversion_for(route, self._source.schema, self._target.schema)
        require_fit(route, self._source, self._target, self._conversion, "Nothing was written.")
        self._transfer = Transfer(route, self._conversion, self._ledger, self._state, workers, rate)
        self._transfer.replaces = True
        self._transfer.skips_repeats = route.updated_field is not None  # The documents at the mark come every time.
        self._written = 0
        self._notes: list[str] = []

    def follow(self, progress: Progress | None) -> FollowReport:
        started, route, state, ledger = time.monotonic(), self._route, self._state, self._ledger
        if not ledger.belongs_to(state.token):
            ledger.reset(state.token)
            state.tracked = False
        untracked = not state.tracked
        if untracked or state.marked_by != route.updated_field:
            self._notes.append("The checkpoint does not say where the source stood, so every document was read once.")
            state.mark, state.tracked = None, True
        mark = current_mark(route, self._source)
        changes = changed_since(route, state.mark)
        self._notes += route.align(True)

        def settled(batch: Batch) -> None:
            self._written += batch.written
            if progress is not None:
                progress(self._written, self._written)

        try:
            if state.rejected:
                self._transfer.send((key for key, _, _ in ledger.rejected()), self._count)
            self._transfer.scan(settled, **changes)
            self._delete_what_is_gone(mark)
            if route.updated_field is not None:
                self._write_what_has_no_mark()
            refresh(route.target)
            if untracked:
                self._repair_ids()
            else:
                self._note_other_writers()
            state.mark, state.marked_by = mark, route.updated_field
            state.source_created, state.target_created = self._source.created, self._target.created
            self._files.save(state)
        finally:
            rejected = self._files.export_rejected()
        seconds = time.monotonic() - started
        return FollowReport(
            written=self._written, deleted=self._transfer.deleted, seconds=seconds, notes=self._notes, **rejected
        )

    def _finished_copy(self) -> Checkpoint:
        route, path = self._route, self._files.path
        if (saved := load_checkpoint(route, path)) is None or not saved.finished:
            raise InvalidInputError(f"There is no finished copy to follow in {path}. Run the copy with it first.")
        if target_is_gone(route, saved):
            raise InvalidInputError(f"The target was replaced since the copy in {path}. Run the copy again.")
        if transform_changed(route, saved):
            raise InvalidInputError(f"The transform has changed since the copy in {path}. Repair the target with it.")
        return saved

    def _delete_what_is_gone(self, mark: object) -> None:
        route, ledger, transfer = self._route, self._ledger, self._transfer
        counts_agree = route.part is None and route.chunks is None and route.source.count() == ledger.sent_count()
        # Every insert up to the mark is in the ledger, so with no later write, equal counts mean equal sets.
        if counts_agree and route.updated_field is None and current_mark(route, self._source) == mark:
            return
        keeps = route.transform is None and self._conversion.watched_kept
        transfer.owned = owned_part(route, self._target, keeps_filter_fields=keeps) or route.target
        refresh(route.target)
        for ids in batched(key for _, gone in lost_by_source(route, self._source, ledger) for key in gone):
            self._rate.wait(len(ids))
            transfer.delete(ledger.sent(ids))
            ledger.forget(ids)

    def _write_what_has_no_mark(self) -> None:
        """A writer may have left `updated_field` out of a new document, or given it an old value."""
        route, ledger = self._route, self._ledger
        if route.part is None and route.chunks is None and route.source.count() <= ledger.sent_count():
            return
        for ids in map(route.in_part, id_batches(route.source)):
            if unsent := set(ids) - ledger.sent(ids).keys():
                self._transfer.send(unsent, self._count)

    def _count(self, batch: Batch) -> None:
        self._written += batch.written

    def _note_other_writers(self) -> None:
        """What they did is left alone: it may be the application's, done after it switched to the target."""
        route = self._route
        if self._state.shared or route.is_partial or route.part or self._ledger.rejected_count():
            return
        if (held := route.target.count()) != (written := self._ledger.written_count()):
            self._notes.append(
                f"The target has {held:,} documents, and this move wrote {written:,}, so something else writes to it. "
                "That was left alone. To make the target equal to the source, use audit(repair=True) (--repair)."
            )

    def _repair_ids(self) -> None:
        """Without a ledger there is no other way to find deletes. What goes is first saved."""
        auditor = Auditor(self._route, unshared=False, sending=self._ledger.record_repaired)
        deletes = False if self._state.shared else None
        report = auditor.audit(sample=0, repair=True, delete_extra=deletes, workers=1, rate=self._rate, progress=None)
        if report.deleted_file:
            self._notes.append(
                f"The documents that only the target had were deleted, and are in {report.deleted_file}."
            )
        elif report.extra:
            self._notes.append(
                f"The target has {report.counts['extra']:,} documents that the source lacks and this copy never sent, "
                f"such as {shown(report.extra[0])}. They were kept. To delete them, use audit(repair=True) (--repair)."
            )
        self._written += auditor.written
        self._transfer.deleted += auditor.deleted
