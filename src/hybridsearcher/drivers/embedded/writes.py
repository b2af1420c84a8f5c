"""Each kind of write, as the work of one transaction."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.documents import ONLY_IDS, Projection, value_at
from hybridsearcher.documents.changes import Change
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.embedded.tables import Tables
from hybridsearcher.drivers.updates import apply_changes
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Schema


def store(schema: Schema, documents: Sequence[Document], where: Filter | None, tables: Tables) -> WriteReply:
    """Replace documents that fit the caller's `schema`, unless the stored one does not pass the filter."""
    reply = WriteReply()
    for path in tables.layout.schema.required_vectors:
        if path not in schema.leaves:  # Only a document that is already stored has brought it along.
            lacking = [document["id"] for document in documents if value_at(document, path) is None]
            reply.rejected |= dict.fromkeys(lacking, f"The vector {path!r} is required, but schema= leaves it out.")
    if where is not None:
        outside = tables.get([document["id"] for document in documents], ONLY_IDS, ~where)
        reply.outside = [document["id"] for document in outside]
    refused = {*reply.rejected, *reply.outside}
    kept = [document for document in documents if document["id"] not in refused]
    tables.replace([document["id"] for document in kept], kept)
    return reply


def update(changes: Sequence[Change], where: Filter | None, tables: Tables) -> WriteReply:
    stored = {document["id"]: document for document in tables.get([one.id for one in changes], Projection(), where)}
    changed, reply = apply_changes(tables.layout.schema, changes, stored)
    tables.replace([document["id"] for document in changed], changed)
    return reply
