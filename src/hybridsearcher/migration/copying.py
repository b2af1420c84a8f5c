"""The copy: deciding where it starts, and keeping the checkpoint in step with what the target acknowledges."""

from __future__ import annotations

import time

from hybridsearcher.batching import Progress, batched, optimize_after_load
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.changes import can_follow, current_mark
from hybridsearcher.migration.checkpoint import Checkpoint, document_digest, options_digest
from hybridsearcher.migration.other_data import lies_outside_the_filter
from hybridsearcher.migration.preflight import preflight
from hybridsearcher.migration.progress_files import ProgressFiles, load_checkpoint, target_is_gone
from hybridsearcher.migration.provenance import conversion_for
from hybridsearcher.migration.reading import Fetcher, RateLimit, refresh
from hybridsearcher.migration.reports import CopyReport
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.transfer import Batch, Transfer
from hybridsearcher.schema import Schema

_FIRST_FIT_WITHIN = 10_000


class Copier:
    """One run of a copy."""

    def __init__(self, route: Route, files: ProgressFiles) -> None:
        self._route, self._files, self._ledger = route, files, files.ledger
        self._notes: list[str] = []
        self.shared: bool | None = None
        """Whether the target also holds other data where the copy writes, once that is known."""

    def copy(self, *, merge: bool, workers: int, rate: RateLimit, progress: Progress | None) -> CopyReport:
        started, route, files = time.monotonic(), self._route, self._files
        saved = self._resumable()
        refresh(route.source)
        checked = preflight(
            route,
            merge=merge or saved is not None,
            sample=_FIRST_FIT_WITHIN,
            ids_sample=None if saved is None else 0,
            until_one_fits=True,
        )
        if checked.blockers or checked.schema is None:
            raise InvalidInputError(f"Nothing was copied. {' '.join([*self._notes, *checked.blockers])}")
        self.shared = saved.shared if saved is not None else False
        if merge and not self.shared and not lies_outside_the_filter(route):
            self.shared = True
        created = create_target(route, checked.schema)
        if saved is not None and not saved.finished:
            route.align(True)
        conversion = conversion_for(route, route.source.describe().schema, route.target.describe().schema)
        state = saved if saved is not None and self._can_go_on(saved) else self._start()
        state.shared = self.shared
        if state.finished:
            self._notes.append("This checkpoint's copy had already finished. follow() brings over later changes.")
        transfer = Transfer(route, conversion, self._ledger, state, workers, rate)
        to_retry = state.rejected
        # An index that others are filling or already searching is left as it is.
        new = (created or (saved is not None and not state.finished and not self.shared)) and route.part is None
        try:
            if not state.finished:
                self._stream(state, transfer, checked.documents, progress)
            if to_retry:
                self._retry_rejected(state, transfer)
        finally:
            rejected = files.export_rejected()
        if new:
            self._notes += optimize_after_load(route.target)
        if not state.rejected and not (state.tracked and can_follow(route, route.source.describe())):
            self._ledger.reset(None)
        return CopyReport(
            written=state.written,
            skipped=state.skipped,
            resumed=state is saved,
            seconds=time.monotonic() - started,
            losses=checked.losses,
            notes=[*self._notes, *checked.notes],
            **rejected,
        )

    def _resumable(self) -> Checkpoint | None:
        """The saved state, if the target still holds its work."""
        route = self._route
        if (saved := load_checkpoint(route, self._files.path)) is None:
            return None
        if target_is_gone(route, saved):
            why = "The target was replaced"
        else:
            refresh(route.target)
            held = route.target.count()
            if saved.written and not held:
                why = "The target was emptied"
            elif not saved.finished and transform_changed(route, saved):
                why = "The transform has changed"
            else:
                if held < saved.written and not saved.finished:
                    self._rescan(saved, "The target holds fewer documents than were written")
                return saved
        self._notes.append(f"{why} since the checkpoint, so the copy starts again.")
        return None

    def _can_go_on(self, saved: Checkpoint) -> bool:
        route = self._route
        if not self._ledger.belongs_to(saved.token):
            if saved.rejected or (route.transform is not None and not saved.finished):
                self._notes.append("The checkpoint's ledger of ids is gone, so the copy started again.")
                return False
            self._ledger.reset(saved.token)
            saved.tracked = False
        if saved.source_created is None and not saved.finished:
            self._notes.append(
                "The checkpoint is from an earlier release, which could not tell whether either index was made again. "
                "The audit shows whether they are equal."
            )
        saved.source_created, saved.target_created = route.source.describe().created, route.target.describe().created
        if saved.finished:
            return True
        self._ledger.mark_unacknowledged(saved.batches)
        if saved.cursor is not None:
            try:
                with route.source.scan(fields=[], cursor=saved.cursor) as scan:
                    if next(scan, None) is None:  # Reaching the end may have used the cursor up.
                        saved.cursor = scan.cursor
            except InvalidInputError:
                self._rescan(saved, "The source could not resume its scan")
        return True

    def _rescan(self, state: Checkpoint, why: str) -> None:
        self._notes.append(f"{why}, so the copy read the source's ids again, and wrote what the target lacked.")
        state.cursor, state.rescanning = None, True
        state.read = state.written = state.skipped = 0

    def _start(self) -> Checkpoint:
        route = self._route
        source, target = route.source.describe(), route.target.describe()
        state = Checkpoint(
            source_url=str(route.source.url),
            source_identity=source.identity,
            source_created=source.created,
            target_url=str(route.target.url),
            target_identity=target.identity,
            target_created=target.created,
            options=options_digest(route),
            shared=self.shared,
            tracked=self._files.path is not None,
            mark=None if self._files.path is None else current_mark(route, source),
            marked_by=route.updated_field,
        )
        self._ledger.reset(state.token)
        self._files.save(state)
        return state

    def _stream(self, state: Checkpoint, transfer: Transfer, total: int, progress: Progress | None) -> None:
        share = total if self._route.part is None else total // self._route.part.of

        def settled(batch: Batch) -> None:
            state.read += batch.read
            state.written += batch.written
            state.skipped += batch.skipped
            state.cursor = batch.cursor
            self._files.save(state)
            if progress is not None:
                progress(state.read, max(share, state.read))

        transfer.scan(settled, skip_copied=state.rescanning, cursor=state.cursor)
        refresh(self._route.target)
        state.finished = True
        self._files.save(state)

    def _retry_rejected(self, state: Checkpoint, transfer: Transfer) -> None:
        def settled(batch: Batch) -> None:
            state.written += batch.written
            self._files.save(state)

        transfer.replaces = True
        transfer.send((key for key, _, _ in self._ledger.rejected()), settled)
        for ids in batched(key for key, _, _ in self._ledger.rejected()):  # Some may have left the source.
            self._ledger.forgive(set(ids) - {document["id"] for document in self._route.source.get(ids, fields=[])})
        refresh(self._route.target)
        self._files.save(state)


def create_target(route: Route, schema: Schema) -> bool:
    """False if it exists already."""
    if missing := not route.target.exists():  # Another part may be doing the same.
        route.target.create(schema, exist_ok=True, engine_options=route.engine_options)
    return missing


def transform_changed(route: Route, saved: Checkpoint) -> bool:
    """The digest of the options cannot see into a transform's closure, nor into the functions that it calls."""
    if not saved.samples:
        return False
    conversion = conversion_for(route, route.source.describe().schema, route.target.describe().schema)
    documents = Fetcher(arrays=False).by_id(route.source, [key for key, _, _ in saved.samples])
    for key, before, after in saved.samples:
        if key in documents and document_digest(documents[key]) == before:
            item = conversion(documents.pop(key))
            if document_digest(None if item is None else item.document) != after:
                return True
    return False
