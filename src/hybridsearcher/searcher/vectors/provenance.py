"""Which text each recently read vector was stored with, so that it is known when it comes back beside another.

All the searchers of a process share this, because a document that one reads may be written through another.
"""

from __future__ import annotations

from typing import Any

from hybridsearcher.documents import Projection, source_text, value_at
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.session import Index

_MOST_VECTORS = 50_000
_read_with: dict[int, tuple[Id, int]] = {}
"""By the hash of a vector, the id of its document and the hash of its text. Threads need no lock for it."""


def remember_texts(index: Index, document: Document, fields: Projection) -> None:
    """For a document as a driver gave it."""
    for path, field in index.derived.items():
        if (vector := value_at(document, path)) is not None and all(map(fields.wants, field.source or ())):
            if len(_read_with) >= _MOST_VECTORS:
                _read_with.clear()
            _read_with[_key(index, path, vector)] = document["id"], hash(source_text(document, field))


def read_with_other_text(index: Index, path: str, vector: Any, text: str) -> Id | None:
    """The id of the document that had this vector and another text, if one was read."""
    key, known = _read_with.get(_key(index, path, vector), (None, hash(text)))
    return None if known == hash(text) else key


def _key(index: Index, path: str, vector: Any) -> int:
    import numpy as np

    return hash((index.info.identity, index.info.created, path, np.asarray(vector, np.float32).tobytes()))
