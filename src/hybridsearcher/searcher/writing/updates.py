"""Changing some fields of stored documents, on the engine's atomic or conditional write."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from itertools import count

from hybridsearcher.documents import DocumentChecker, Projection, put_at, remove_at, sets, value_at
from hybridsearcher.documents.changes import Change, merged
from hybridsearcher.documents.matching import passes
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.steps import Backoff, Steps, done
from hybridsearcher.errors import EngineUnavailableError
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.conditions import NEVER, bind_filter
from hybridsearcher.searcher.reads import fetch
from hybridsearcher.searcher.session import Index
from hybridsearcher.searcher.vectors.embedding import embed_documents, embedded_paths, match_vectors_to_text
from hybridsearcher.searcher.writing.batches import Batch, BatchedWrite
from hybridsearcher.searcher.writing.stored import cannot_renew

_ABSENT = "No document has this id, and an update never creates one."
_LEAVES_SCOPE = "The update would move the document out of this view's scope."


class Update(BatchedWrite):
    """One call of `update`. Most changes need no read; one that does is applied only if what was read still holds."""

    def _begin(self, index: Index) -> Steps[None]:
        index.support.require("update", "update")
        if self._scope is not None:
            index.support.require("scoped_writes", "update in a scoped view")
        return done(None)

    def _checker(self, index: Index) -> DocumentChecker:
        embedded, text_lists = embedded_paths(self._session, index), index.support.has("text_lists")
        return DocumentChecker(index.schema, index.info.limits, embedded, text_lists=text_lists, partial=True)

    def _write(self, batch: Batch) -> Steps[dict[Id, str]]:
        # The updates of one document are applied in turn, since two of them cannot always be merged into one.
        turns: dict[int, list[Document]] = defaultdict(list)
        seen: Counter[Id] = Counter()
        for patch in batch.accepted:
            turns[seen[patch["id"]]].append(patch)
            seen[patch["id"]] += 1
        rejected: dict[Id, str] = {}
        for patches in turns.values():
            rejected |= yield from self._apply([patch for patch in patches if patch["id"] not in rejected])
        return rejected

    def _apply(self, patches: Sequence[Document]) -> Steps[dict[Id, str]]:
        rejected: dict[Id, str] = {}
        scope = bind_filter(self._index, self._scope)
        if scope is NEVER:
            return {patch["id"]: _ABSENT for patch in patches}
        for attempt in count(1):
            changes = yield from self._on_current_index(partial(self._changes, patches, scope, rejected))
            reply = yield from self._send(changes, partial(self._update, scope))
            rejected |= reply.rejected | dict.fromkeys(reply.absent, _ABSENT)
            stale = set(reply.stale)
            if not (patches := [patch for patch in patches if patch["id"] in stale]):
                break
            if attempt > 1:
                message = f"Other writers keep changing {len(patches):,} of these documents."
                yield Backoff(min(attempt - 1, 3), EngineUnavailableError(message, throttled=True))
        return rejected

    def _update(self, scope: Filter | None, changes: Sequence[Change]) -> Steps[WriteReply]:
        return self._session.driver.update(self._index.info, changes, scope)

    def _changes(
        self, patches: Sequence[Document], scope: Filter | None, rejected: dict[Id, str]
    ) -> Steps[list[Change]]:
        """The patches with the vectors that their new text needs. Those that cannot be applied go to `rejected`."""
        index = self._index
        scoped = {test.path.partition(".")[0] for test in scope.tests()} - {"id"} if scope is not None else set()
        for path, names in index.hidden_sources.items():
            rejected |= {
                patch["id"]: cannot_renew(path, name)
                for patch in patches
                for name in names
                if sets(patch, name) and not sets(patch, path)
            }
        changes = {
            patch["id"]: Change(patch["id"], _without_id(patch)) for patch in patches if patch["id"] not in rejected
        }
        needs = {key: paths for key, change in changes.items() if (paths := _depends_on(index, scoped, change.fields))}
        if not needs:
            return list(changes.values())
        paths = {path for paths in needs.values() for path in paths}
        vectors = [path for path, field in index.derived.items() if paths.issuperset(field.source or ())]
        fields = Projection(tuple({*paths, *vectors} - index.info.unreadable), arrays=True)
        stored = yield from fetch(self._session, index, list(needs), fields, scope)
        after: dict[Id, Document] = {}
        for key, paths in needs.items():
            if key not in stored:
                rejected[key] = _ABSENT
                continue
            changes[key].expects = {path: value_at(stored[key], path) for path in paths}
            after[key] = merged(index.schema, stored[key], changes[key].fields)
            if not scoped.isdisjoint(changes[key].fields) and not passes(index.schema, scope, after[key]):
                rejected[key] = _LEAVES_SCOPE
        for path in vectors:
            touched = [
                key for key in after if key not in rejected and _touches_vector(index, path, changes[key].fields)
            ]
            rejected |= yield from self._renew_vector(path, [changes[key] for key in touched], stored, after)
        return [change for key, change in changes.items() if key not in rejected]

    def _renew_vector(
        self, path: str, changes: Sequence[Change], stored: dict[Id, Document], after: dict[Id, Document]
    ) -> Steps[dict[Id, str]]:
        """Add the vector to each change whose text is new, or None where an optional one cannot be made."""
        field = {path: self._index.derived[path]}
        documents = [deepcopy(after[change.id]) for change in changes]
        for change, document in zip(changes, documents, strict=True):
            if value_at(change.fields, path) is None:
                remove_at(document, path)
        chosen = {one.id for one in changes if not any(sets(one.fields, name) for name in field[path].source or ())}
        match_vectors_to_text(self._session, self._index, field, documents, stored, chosen)
        unusable = yield from embed_documents(
            self._session, self._index, field, documents, self._failures, stop=self._stops
        )
        for change, document in zip(changes, documents, strict=True):
            vector = value_at(document, path)
            if vector is not value_at(stored[change.id], path) or sets(change.fields, path):
                change.fields = deepcopy(change.fields)
                put_at(change.fields, path, vector)
        return unusable


def _without_id(patch: Document) -> Document:
    return {name: value for name, value in patch.items() if name != "id"}


def _depends_on(index: Index, scoped: set[str], fields: Document) -> set[str]:
    """The stored values that decide what else this patch must change, or whether it may be applied."""
    paths = set() if scoped.isdisjoint(fields) else set(scoped)
    for path, field in index.derived.items():
        if _touches_vector(index, path, fields):
            paths.update(field.source or ())
    return paths


def _touches_vector(index: Index, path: str, fields: Document) -> bool:
    """Whether the patch gives the vector or changes its text. To clear an optional one needs no more than that."""
    field = index.derived[path]
    if any(sets(fields, name) for name in field.source or ()):
        return True
    return sets(fields, path) and (field.required or value_at(fields, path) is not None)
