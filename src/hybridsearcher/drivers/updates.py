"""Updates for drivers that read the stored documents, change them and write them back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hybridsearcher.documents.changes import Change, merged
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.schema import Document, Id, Schema


def apply_changes(
    schema: Schema, changes: Sequence[Change], stored: Mapping[Id, Document]
) -> tuple[list[Document], WriteReply]:
    """Return the documents to write back, and a reply that lists the absent and the stale ones.

    Args:
        schema: The index's fields.
        changes: The updates.
        stored: The documents as they are stored, by id.
    """
    documents, reply = [], WriteReply()
    for change in changes:
        if change.id not in stored:
            reply.absent.append(change.id)
        elif not change.holds_for(stored[change.id]):
            reply.stale.append(change.id)
        else:
            documents.append(merged(schema, stored[change.id], change.fields))
    return documents, reply
