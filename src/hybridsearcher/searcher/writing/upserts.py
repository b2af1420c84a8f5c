"""Storing whole documents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, get_args

from hybridsearcher.documents import DocumentChecker, remove_at
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.steps import Steps, done
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.results import OnError, Progress, Vectors
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.vectors.embedding import embed_documents, embedded_paths
from hybridsearcher.searcher.writing.batches import Batch, BatchedWrite
from hybridsearcher.searcher.writing.stored import keep_from_stored, stale_hidden_vectors


class Upsert(BatchedWrite):
    """One call of `upsert`."""

    def __init__(
        self,
        session: Session,
        scope: Filter | None,
        documents: Any,
        wait: bool,
        on_error: OnError,
        progress: Progress | None,
        vectors: Vectors = "auto",
    ) -> None:
        super().__init__(session, scope, documents, wait, on_error, progress)
        if vectors not in get_args(Vectors):
            raise InvalidInputError(f'vectors is "auto", "given" or "embed", not {shown(vectors)}.')
        self._vectors = vectors

    def _begin(self, index: Index) -> Steps[None]:
        index.support.require("write", "upsert")
        return done(None)

    def _checker(self, index: Index) -> Callable[[Any], Document]:
        embedded = embedded_paths(self._session, index)
        return DocumentChecker(index.schema, index.info.limits, embedded, text_lists=index.support.has("text_lists"))

    def _complete(self, batch: Batch) -> Steps[dict[Id, str]]:
        index = self._index
        if self._vectors == "embed":
            for path in embedded_paths(self._session, index):
                for document in batch.documents.values():
                    remove_at(document, path)
        documents = list(batch.documents.values())
        stored = yield from self._keep(documents)
        unusable = yield from embed_documents(
            self._session, index, index.derived, documents, self._failures, stop=self._stops
        )
        unusable |= stale_hidden_vectors(index, documents, stored)
        self._leave_out_unchanged(batch, {key: old for key, old in stored.items() if key not in unusable})
        return unusable

    def _keep(self, documents: Sequence[Document]) -> Steps[dict[Id, Document]]:
        return keep_from_stored(self._session, self._index, documents, None, vectors=self._vectors == "auto")

    def _leave_out_unchanged(self, batch: Batch, stored: dict[Id, Document]) -> None:
        """Drop unchanged documents from the batch. An upsert reads too little to know which, so it keeps them all."""

    def _write(self, batch: Batch) -> Steps[dict[Id, str]]:
        reply = yield from self._send(list(batch.documents.values()), self._store)
        return reply.rejected | dict.fromkeys(reply.outside, "The id is taken outside this view's scope.")

    def _store(self, documents: Sequence[Document]) -> Steps[WriteReply]:
        return self._session.driver.write(self._index.info, documents)
