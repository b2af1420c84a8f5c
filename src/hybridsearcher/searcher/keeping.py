"""What a write takes over from the stored document: fields that `schema=` hides, and vectors of unchanged text."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError
from hybridsearcher.schema import Document
from hybridsearcher.searcher.embedding import match_vectors_to_text
from hybridsearcher.searcher.reads import fetch
from hybridsearcher.searcher.session import Index, Session


def keep_from_stored(session: Session, index: Index, documents: Sequence[Document], *, vectors: bool) -> Steps[None]:
    """One read serves both. With no `schema=` and no derived vectors to compare, there is none."""
    derived = index.derived if vectors else {}
    paths = [name for path, field in derived.items() for name in (path, *(field.source or ()))]
    paths = [path for path in paths if path not in index.info.unreadable]
    if index.declared:
        needed = {path.partition(".")[0] for path in paths}
        unneeded = (name for name in index.schema.tree if name not in needed)
        fields = Projection(None, (*unneeded, *index.info.unreadable), arrays=True)
    elif paths:
        fields = Projection(tuple(paths), arrays=True)
    else:
        return
    try:
        stored = yield from fetch(session, index, [document["id"] for document in documents], fields, None)
    except AuthError:
        if index.info.hidden:
            raise
        return  # A login that may only write has not read a vector to send back.
    if derived:
        match_vectors_to_text(index, documents, stored)
    if index.declared:
        for document in documents:
            for name, value in stored.get(document["id"], {}).items():
                if name.partition(".")[0] not in index.schema.tree:
                    document.setdefault(name, value)
