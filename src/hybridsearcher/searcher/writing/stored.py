"""What a write keeps of the stored document: fields that `schema=` hides, and vectors of unchanged text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hybridsearcher.documents import Projection, value_at
from hybridsearcher.documents.changes import same_value
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.reads import fetch
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.vectors.embedding import match_vectors_to_text


def keep_from_stored(
    session: Session,
    index: Index,
    documents: Sequence[Document],
    scope: Filter | None,
    *,
    vectors: bool = True,
    read: Projection | None = None,
) -> Steps[dict[Id, Document]]:
    """Complete the documents from one read, of `read` or else only what is needed, and give what was read."""
    if (fields := read or _needed(index, vectors)) is None:
        return {}
    try:
        fields = replace(fields, include=None) if index.declared else fields
        stored = yield from fetch(session, index, [document["id"] for document in documents], fields, scope)
    except AuthError:
        if index.info.hidden:
            raise
        return {}  # A login that may only write has not read a vector to send back.
    if vectors:
        match_vectors_to_text(session, index, index.derived, documents, stored)
    if index.declared:
        for document in documents:
            for name, value in stored.get(document["id"], {}).items():
                if name.partition(".")[0] not in index.schema.tree:
                    document.setdefault(name, value)
    return stored


def stale_hidden_vectors(index: Index, documents: Sequence[Document], stored: Mapping[Id, Document]) -> dict[Id, str]:
    """Find the documents whose new text would outdate a vector that `schema=` hides. Return a reason for each."""
    return {
        document["id"]: cannot_renew(path, name)
        for path, names in index.hidden_sources.items()
        for document in documents
        if (vector := value_at(old := stored.get(document["id"], {}), path)) is not None
        and same_value(value_at(document, path), vector)
        for name in names
        if value_at(document, name) != value_at(old, name)
    }


def cannot_renew(path: str, name: str) -> str:
    return (
        f"The vector {path!r} is made from {name!r}, and would be left with the old text. "
        "Declare that vector and all of its source in schema=, or leave schema= out."
    )


def _needed(index: Index, vectors: bool) -> Projection | None:
    derived = index.derived if vectors else {}
    paths = {name for path, field in derived.items() for name in (path, *(field.source or ()))} - index.info.unreadable
    if not index.declared:
        return Projection(tuple(sorted(paths)), arrays=True) if paths else None
    paths.update(name for path, names in index.hidden_sources.items() for name in (path, *names))
    unneeded = index.schema.tree.keys() - {path.partition(".")[0] for path in paths}
    return Projection(None, (*sorted(unneeded), *index.info.unreadable), arrays=True)
