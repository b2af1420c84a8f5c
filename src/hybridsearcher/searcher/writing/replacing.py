"""Making the documents within a filter exactly the given ones.

No engine can lock a filter, so calls that race are settled without a lock. A call that changed anything returns only
after a look at the index that finds nothing left to change. Whichever call made the last change therefore finds, and
leaves, exactly its own documents.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

from hybridsearcher.documents import ONLY_IDS
from hybridsearcher.documents.changes import same_value
from hybridsearcher.documents.matching import passes
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.steps import Backoff, Compute, NextBatch, Steps
from hybridsearcher.errors import EngineUnavailableError, InvalidInputError, UnknownFieldError
from hybridsearcher.filters import Filter
from hybridsearcher.results import OnError, Progress, ReplaceResult, WriteResult
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.conditions import NEVER, bind_filter, both
from hybridsearcher.searcher.reads import fetch
from hybridsearcher.searcher.session import Index, Session, logger
from hybridsearcher.searcher.writing.batches import Batch, label_of
from hybridsearcher.searcher.writing.deletes import delete
from hybridsearcher.searcher.writing.kept_batches import KeptBatches
from hybridsearcher.searcher.writing.stored import keep_from_stored
from hybridsearcher.searcher.writing.upserts import Upsert

_MOST_ROUNDS = 12


class Replace(Upsert):
    """One call of `replace`. Nothing is deleted until every new document is stored and can be found."""

    _result: ReplaceResult
    _kept: KeptBatches

    def __init__(
        self,
        session: Session,
        scope: Filter | None,
        documents: Any,
        where: Filter,
        wait: bool,
        on_error: OnError,
        progress: Progress | None,
    ) -> None:
        super().__init__(session, scope, documents, wait, on_error, progress)
        self._where = where
        self._result = ReplaceResult()
        self._old: set[Id] = set()
        self._last: int | None = None  # How many documents the last batch has, if nothing stands against deleting.

    def _run(self, index: Index) -> Steps[WriteResult]:
        with closing(KeptBatches()) as self._kept:
            return (yield from super()._run(index))

    def _begin(self, index: Index) -> Steps[None]:
        for capability in ("write", "scan", "delete", *(["scoped_writes"] if self._scope is not None else [])):
            index.support.require(capability, "replace" if self._scope is None else "replace in a scoped view")
        if bind_filter(index, both(self._scope, self._where)) is None:
            raise InvalidInputError("That filter passes every document. To replace them all, drop the index.")
        if self._stops and isinstance(self._documents, Sequence):
            yield from self._check_all(index)
        yield from self._session.driver.refresh(index.info)
        self._old = yield from self._ids_within()

    def _ids_within(self) -> Steps[set[Id]]:
        within, ids = bind_filter(self._index, both(self._scope, self._where)), set[Id]()
        position, more = None, within is not NEVER
        while more:
            page = yield from self._session.driver.scan(self._index.info, within, ONLY_IDS, position)
            ids.update(document["id"] for document in page.documents)
            if more := page.more:
                position = page.positions[-1]
                yield NextBatch()
        return ids

    def _check_all(self, index: Index) -> Steps[None]:
        """A list with a bad document changes nothing."""
        check = self._checker(index)

        def first_misfit() -> dict[Id, str]:
            for position, document in enumerate(self._documents, 1):
                try:
                    check(document)
                except InvalidInputError as error:
                    if self._may_be_new_field(error):
                        raise
                    return {label_of(document, position): str(error)}
            return {}

        try:
            self._misfits = yield Compute(first_misfit)
        except UnknownFieldError:
            yield from self._describe_again()
            self._described_again, check = True, self._checker(self._index)
            self._misfits = yield Compute(first_misfit)
        self._result.rejected |= self._misfits

    def _checker(self, index: Index) -> Callable[[Any], Document]:
        check, within = super()._checker(index), bind_filter(index, both(self._scope, self._where))

        def check_within(given: Any) -> Document:
            if not passes(index.schema, within, document := check(given)):
                raise InvalidInputError("It does not pass the filter of the documents that it is to replace.")
            return document

        return check_within

    def _keep(self, documents: Sequence[Document]) -> Steps[dict[Id, Document]]:
        index, scope = self._index, bind_filter(self._index, self._scope)
        return keep_from_stored(self._session, index, documents, scope, read=replace(index.whole, arrays=True))

    def _leave_out_unchanged(self, batch: Batch, stored: dict[Id, Document]) -> None:
        # A repeated id may have an earlier version on its way, so what is stored says nothing about it.
        unchanged = {
            key
            for key, document in batch.documents.items()
            if key in stored and key not in self._kept.batch_of and same_value(document, stored[key])
        }
        self._kept.add(batch.documents)
        self._result.unchanged += len(unchanged)
        batch.leave_out(unchanged)

    def _write(self, batch: Batch) -> Steps[dict[Id, str]]:
        if batch.last and not (self._in_flight or self._result.rejected or batch.misfits):
            self._last = len(batch.documents)
        return super()._write(batch)

    def _store(self, documents: Sequence[Document]) -> Steps[WriteReply]:
        scope, last, self._last = bind_filter(self._index, self._scope), self._last, None
        if last == len(documents) and (gone := list(self._old.difference(self._kept.batch_of))):
            within = bind_filter(self._index, both(self._scope, self._where))
            assert within is not None
            return self._session.driver.write_replacing(self._index.info, documents, scope, gone, within)
        if scope is None:
            return super()._store(documents)
        return self._session.driver.write_within(self._index.info, documents, scope)

    def _finish(self) -> Steps[None]:
        # After a rejection the old documents stay: one of them may be all that is left of the rejected one.
        if self._result.rejected:
            return (yield from super()._finish())
        yield from self._delete_others(self._old, unseen_writes=bool(self._result.written))
        if self._result.written or self._result.deleted:
            yield from self._outlast_other_writers()

    def _delete_others(self, present: set[Id], *, unseen_writes: bool) -> Steps[None]:
        if gone := list(present.difference(self._kept.batch_of)):
            yield NextBatch()
            if unseen_writes:
                yield from self._session.driver.refresh(self._index.info)
            yield from delete(self._session, self._scope, gone, self._where, False, self._index)
            self._result.deleted += len(gone)

    def _outlast_other_writers(self) -> Steps[None]:
        """Every deletion is followed by a look that restores this call's documents, even if the call then gives up."""
        for attempt in count(1):
            yield NextBatch()
            yield from self._session.driver.refresh(self._index.info)
            missing, changed = yield from self._restore(changed_too=False)
            ids_differ = missing or not (yield from self._ids_within()) <= self._kept.batch_of.keys()
            if self._result.rejected or not (ids_differ or changed):
                return
            message = "Other writers keep changing the documents within the filter, so they are not just this call's."
            if attempt == _MOST_ROUNDS:
                if ids_differ:
                    raise EngineUnavailableError(message, transient=True)
                return logger.warning(message)  # A steady stream of updates must not make every replace fail.
            yield Backoff(attempt, EngineUnavailableError(message, throttled=True))
            yield from self._restore(changed_too=True)
            yield from self._session.driver.refresh(self._index.info)
            if not self._result.rejected:
                yield from self._delete_others((yield from self._ids_within()), unseen_writes=False)

    def _restore(self, *, changed_too: bool) -> Steps[tuple[bool, bool]]:
        """Write again the documents that are missing. Says whether any was missing, and whether any was changed."""
        index, batches, any_missing, any_changed = self._index, iter(self._kept), False, False
        # An index that others made may round or rewrite a value, which would look like another writer's change.
        fields = index.without_vectors if index.support.has("analysis") else ONLY_IDS
        while (documents := (yield Compute(partial(next, batches, None)))) is not None:
            yield NextBatch()
            ids = [document["id"] for document in documents]
            stored = yield from fetch(self._session, index, ids, fields, bind_filter(index, self._scope))
            missing = [document for document in documents if document["id"] not in stored]
            changed = [one for one in documents if one["id"] in stored and _differs(one, stored[one["id"]])]
            any_missing, any_changed = any_missing or bool(missing), any_changed or bool(changed)
            if again := missing + (changed if changed_too else []):
                self._result.rejected |= yield from self._write(Batch({one["id"]: one for one in again}))
        return any_missing, any_changed


def _differs(given: Any, stored: Any) -> bool:
    """Only what both have counts, since vectors are not read and an ingest pipeline may add fields."""
    if type(given) is dict and type(stored) is dict:
        return any(_differs(value, stored[name]) for name, value in given.items() if name in stored)
    return not same_value(given, stored)
