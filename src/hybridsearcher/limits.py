"""The library's own limits, and the lower ones that an engine may add."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from hybridsearcher.errors import InvalidInputError, shown

MAX_WINDOW = 10_000
MAX_OFFSET = 10_000
MAX_FACETS = 32
MAX_FACET_EDGES = 100
MAX_SORT_FIELDS = 8
MAX_QUERY_BYTES = 128 * 1024
MAX_FILTER_DEPTH = 24
MAX_FILTER_VALUES = 10_000
MAX_ID_BYTES = 512
MAX_OBJECT_DEPTH = 20
MAX_SYNONYMS = 10_000
MAX_SYNONYM_GROUP = 32
MAX_SYNONYM_BYTES = 200
INT64 = range(-(2**63), 2**63)
SPARSE_DIMENSIONS = range(2**32 - 1)


@dataclass(frozen=True, slots=True)
class Limits:
    """What one index can hold. `None` and an absent path mean that the engine sets no limit.

    Attributes:
        window: The deepest that a leg can go.
        id_bytes: The most UTF-8 bytes of an id.
        list_items: The most items of each list, by field path.
    """

    window: int = MAX_WINDOW
    id_bytes: int = MAX_ID_BYTES
    value_bytes: Mapping[str, int] = field(default_factory=dict)
    """UTF-8 bytes by field path: of the text, or of each item of a list."""
    list_items: Mapping[str, int] = field(default_factory=dict)
    sparse_vectors: bool = True
    """False has the same effect as leaving "sparse" out of the driver's capabilities."""
    sparse_bits: int = 24
    """The significant bits with which a sparse weight is searched. A float32 has 24."""

    @property
    def sparse_error(self) -> float:
        """The largest share of a sparse score that the dropped bits can cost."""
        return 2.0 ** (1 - self.sparse_bits)


def past_limit(what: str, size: int, limit: int, unit: str = "") -> InvalidInputError:
    return InvalidInputError(f"{what} is {size:,}{unit}, past the limit of {limit:,}{unit}.")


def check_text(what: str, text: str, max_bytes: int | None = None) -> None:
    """Refuse text that is not Unicode, or is longer than `max_bytes` in UTF-8."""
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise InvalidInputError(f"{what} holds a lone surrogate, which is not valid Unicode.") from None
    if max_bytes is not None and size > max_bytes:
        raise past_limit(what, size, max_bytes, " bytes")


def check_count(what: str, value: object, *, least: int = 1, most: int = MAX_WINDOW) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value < least or value not in INT64:
        raise InvalidInputError(f"{what} must be a whole number of at least {least}, not {shown(value)}.")
    if value > most:
        raise past_limit(what, value, most)
