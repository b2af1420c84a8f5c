"""The two ends of a migration and what happens between them: what preflight, copy, audit and a mirror share."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.migration.renames import Renames, Transform
from hybridsearcher.schema import EngineOptions, Id, Schema, Tree

if TYPE_CHECKING:
    from hybridsearcher.searcher import AnyEmbedder, HybridSearcher

MOST_PARTS = 10_000


class Part(NamedTuple):
    """One of several equal shares of the documents. An id's share is the same on every engine and machine."""

    number: int
    of: int

    def holds(self, key: Id) -> bool:
        return zlib.crc32(str(key).encode(errors="surrogatepass")) % self.of == self.number

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


@dataclass(frozen=True, kw_only=True)
class Route:
    """`Migration` describes the options."""

    source: HybridSearcher
    """Already scoped to `where`."""
    whole_source: HybridSearcher
    target: HybridSearcher
    schema: Schema | None = None
    renames: Renames = field(default_factory=lambda: Renames({}))
    transform: Transform | None = None
    target_where: Filter | None = None
    engine_options: EngineOptions | None = None
    reembed: Mapping[str, str | AnyEmbedder] = field(default_factory=dict)
    same_model: frozenset[str] = frozenset()
    target_fields: frozenset[str] = frozenset()
    updated_field: str | None = None
    faithful: bool | None = None
    described: HybridSearcher | None = None
    """The source as users see it, where `source` gives each document as its stored text, or cuts it into chunks."""
    verbatim: Tree | None = None
    """In a faithful copy, the fields that its filters name."""
    align: Callable[[bool], list[str]] = lambda extend: []
    """In a faithful copy, tells how the two definitions differ. Given True, it first adds the source's new fields."""
    chunks: str | None = None
    keywords: tuple[str, ...] = ()
    part: Part | None = None
    forward: Route | None = None
    """The migration that this one rolls back."""
    supplied: set[str] = field(default_factory=set)
    """The target's fields that documents were seen to fill, where no schema says so. Copies of the route share it."""

    @property
    def is_partial(self) -> bool:
        """Whether a filter says which documents belong to the migration."""
        return self.source.scope is not None or self.target_where is not None

    @property
    def arrays(self) -> bool:
        """Whether the source's vectors may be read as arrays, which is quicker. A transform is given lists."""
        return self.transform is None

    def in_part(self, ids: Iterable[Id]) -> list[Id]:
        return list(ids if self.part is None else filter(self.part.holds, ids))

    def counted(self, source_ids: Sequence[Id]) -> int:
        """How many of these the source's engine counts. It knows a document's chunks as one."""
        return len(source_ids) if self.chunks is None else sum(str(key).endswith("#0") for key in source_ids)

    def for_part(self, part: tuple[int, int] | None) -> Route:
        match part:
            case None:
                return self
            case (int(number), int(of)) if 0 <= number < of <= MOST_PARTS:
                return replace(self, part=Part(number, of) if of > 1 else None)
        raise InvalidInputError(
            f"part is a part's number, counted from 0, and the number of parts (at most {MOST_PARTS:,}). "
            f"Eight parts are (0, 8) to (7, 8); this is {shown(part)}."
        )
