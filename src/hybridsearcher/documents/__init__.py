"""Documents as plain data: checking them, reading them by path, cutting them down, changing and matching them."""

from hybridsearcher.documents.checking import DocumentChecker
from hybridsearcher.documents.paths import nest_dotted_keys, put_at, remove_at, sets, size_of, source_text, value_at
from hybridsearcher.documents.projection import HIDDEN, ONLY_IDS, STALE, STORED, Fields, Projection

__all__ = [
    "HIDDEN",
    "ONLY_IDS",
    "STALE",
    "STORED",
    "DocumentChecker",
    "Fields",
    "Projection",
    "nest_dotted_keys",
    "put_at",
    "remove_at",
    "sets",
    "size_of",
    "source_text",
    "value_at",
]
