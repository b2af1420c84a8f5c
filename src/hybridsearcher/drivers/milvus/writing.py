"""Writing documents, and the writes that depend on what is stored."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.documents.changes import Change
from hybridsearcher.documents.matching import passes
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.milvus import reading, rows
from hybridsearcher.drivers.milvus.attachment import Attachment
from hybridsearcher.drivers.milvus.filters import one_of
from hybridsearcher.drivers.milvus.layout import DYNAMIC, WEIGHTS, Collection
from hybridsearcher.drivers.steps import Compute, Steps
from hybridsearcher.drivers.updates import apply_changes
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Id


def write(
    attached: Attachment, index: Collection, documents: Sequence[Document], kept: frozenset[str] = frozenset()
) -> Steps[WriteReply]:
    """`kept` names columns to leave as they are."""
    if index.read_only:
        raise UnsupportedError(f"Documents cannot be written to {attached.name}: {index.read_only}.")
    if not documents:
        return WriteReply()
    stale: dict[Id, Any] = {}
    if index.dynamic and index.release.python_lite:
        # Lite's upsert keeps the dynamic fields that the new row lacks, so they are set to null.
        ids = one_of(index.release, index.key.name, [document["id"] for document in documents])
        old = yield from attached.columns(index, ids, [index.key.name, DYNAMIC])
        stale = dict(zip(old.get(index.key.name, ()), old.get(DYNAMIC, ()), strict=True))
    request, rejected = yield Compute(partial(rows.upsert, index, documents, stale, kept))
    if request:
        yield from attached.change(index, request, 0 if WEIGHTS in kept else len(request.rows))
    return WriteReply(rejected)


def update(
    attached: Attachment, index: Collection, changes: Sequence[Change], where: Filter | None
) -> Steps[WriteReply]:
    """To be run while no other write can be."""
    named = {path.partition(".")[0] for change in changes for path in (*change.fields, *change.expects)}
    unread = tuple(
        path for path in index.found.required_vectors if index.ours and "." not in path and path not in named
    )
    kept = {index.columns[path].name for path in unread}
    if index.weighted and not any(path.partition(".")[0] in named for path in index.term_places):
        kept |= {WEIGHTS, *(place.column for place in index.term_places.values())}
    found = yield from reading.get(attached, index, [change.id for change in changes], Projection(None, unread), where)
    stored = {document["id"]: document for document in found}
    documents, skipped = apply_changes(index.found, changes, stored)
    reply = yield from write(attached, index, documents, frozenset(kept))
    reply.absent, reply.stale = skipped.absent, skipped.stale
    return reply


def write_within(
    attached: Attachment, index: Collection, documents: Sequence[Document], where: Filter
) -> Steps[WriteReply]:
    """To be run while no other write can be."""
    tested = Projection(tuple({test.path for test in where.tests()}))
    stored = yield from reading.get(attached, index, [document["id"] for document in documents], tested, None)
    outside = {document["id"] for document in stored if not passes(index.schema, where, document)}
    reply = yield from write(attached, index, [document for document in documents if document["id"] not in outside])
    reply.outside = list(outside)
    return reply
