"""Making the documents within a filter exactly the given ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hybridsearcher.documents import ONLY_IDS
from hybridsearcher.documents.changes import same_value
from hybridsearcher.documents.matching import passes
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.steps import Compute, NextBatch, Steps
from hybridsearcher.errors import InvalidInputError, UnknownFieldError
from hybridsearcher.filters import Filter
from hybridsearcher.results import OnError, Progress, ReplaceResult
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.conditions import NEVER, bind_filter, both
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.writing.batches import Batch, label_of
from hybridsearcher.searcher.writing.deletes import delete
from hybridsearcher.searcher.writing.stored import keep_from_stored
from hybridsearcher.searcher.writing.upserts import Upsert


class Replace(Upsert):
    """One call of `replace`. Nothing is deleted until every new document is stored and can be found."""

    _result: ReplaceResult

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
        self._met: set[Id] = set()
        self._last: int | None = None  # How many documents the last batch has, if nothing stands against deleting.

    def _begin(self, index: Index) -> Steps[None]:
        for capability in ("write", "scan", "delete", *(["scoped_writes"] if self._scope is not None else [])):
            index.support.require(capability, "replace" if self._scope is None else "replace in a scoped view")
        if (within := bind_filter(index, both(self._scope, self._where))) is None:
            raise InvalidInputError("That filter passes every document. To replace them all, drop the index.")
        if self._stops and isinstance(self._documents, Sequence):
            yield from self._check_all(index)
        # The old ids are read before anything is written, so a call that races with this one cannot lose its new ids.
        yield from self._session.driver.refresh(index.info)
        position, more = None, within is not NEVER
        while more:
            page = yield from self._session.driver.scan(index.info, within, ONLY_IDS, position)
            self._old.update(document["id"] for document in page.documents)
            if more := page.more:
                position = page.positions[-1]
                yield NextBatch()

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
            if key in stored and key not in self._met and same_value(document, stored[key])
        }
        self._met.update(batch.documents)
        self._result.unchanged += len(unchanged)
        batch.leave_out(unchanged)

    def _write(self, batch: Batch) -> Steps[dict[Id, str]]:
        if batch.last and not (self._in_flight or self._result.rejected or batch.misfits):
            self._last = len(batch.documents)
        return super()._write(batch)

    def _store(self, documents: Sequence[Document]) -> Steps[WriteReply]:
        scope, last, self._last = bind_filter(self._index, self._scope), self._last, None
        if last == len(documents) and (gone := list(self._old - self._met)):
            within = bind_filter(self._index, both(self._scope, self._where))
            assert within is not None
            return self._session.driver.write_replacing(self._index.info, documents, scope, gone, within)
        if scope is None:
            return super()._store(documents)
        return self._session.driver.write_within(self._index.info, documents, scope)

    def _finish(self) -> Steps[None]:
        # After a rejection the old documents stay: one of them may be all that is left of the rejected one.
        if (gone := list(self._old - self._met)) and not self._result.rejected:
            yield NextBatch()
            if self._result.written:
                yield from self._session.driver.refresh(self._index.info)
            yield from delete(self._session, self._scope, gone, self._where, False, self._index)
            self._result.deleted = len(gone)
        yield from super()._finish()
