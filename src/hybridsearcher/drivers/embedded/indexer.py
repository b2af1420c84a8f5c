"""Keeping the segments level with SQLite, at a cost that follows what changed and not the size of the index.

Work is done a chunk of rows at a time and can stop between any two, so a short timeout loses none of it.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded import segment as segments
from hybridsearcher.drivers.embedded.cache import SegmentCache
from hybridsearcher.drivers.embedded.segment import Segment, SegmentBuilder
from hybridsearcher.drivers.embedded.tables import Commit, Tables

_GROWTH = 4
"""A segment is merged with the newer ones once it is no more than this many times their size."""
_MERGED_AT_ONCE = 2**20
"""New rows take along older segments up to this weight. Heavier merges are spread over later searches."""


class Part(NamedTuple):
    """A segment, and which of its slots still exist at `commit`: None if all do."""

    segment: Segment
    commit: Commit
    alive: NDArray[np.bool_] | None
    size: int

    @classmethod
    def of(cls, segment: Segment) -> Part:
        return cls(segment, segment.commit, None, len(segment.rows))

    @property
    def weight(self) -> int:
        return self.segment.weight * self.size // max(len(self.segment.rows), 1)

    def at(self, tables: Tables, head: Commit) -> Part:
        if self.commit == head:
            return self
        removed = tables.removed_since(self.commit)
        if not len(removed) or not (gone := self.segment.fields.mask(removed)).any():
            return self._replace(commit=head)
        alive = ~gone if self.alive is None else self.alive & ~gone
        return Part(self.segment, head, alive, int(np.count_nonzero(alive)))


class Indexer:
    """Holds parts that cover the rows from the first on, without gaps.

    It is used only inside a transaction, and `follow` comes first in each.
    """

    def __init__(self, cache: SegmentCache | None) -> None:
        self._cache = cache
        self._head = Commit(-1, 0, 0)
        self._extending: SegmentBuilder | None = None
        self._merging: SegmentBuilder | None = None
        self.parts: list[Part] = []

    @property
    def backlog(self) -> int:
        """How many rows no segment covers."""
        return self._head.last_row - (self.parts[-1].segment.last if self.parts else 0)

    def follow(self, tables: Tables, head: Commit) -> None:
        """Take note of removals, and of segments that other processes have saved. Builds nothing."""
        if head == self._head:
            return
        if not tables.descends_from(self._head):
            self.parts, self._extending, self._merging = [], None, None
        known = {part.segment.after: part for part in self.parts}
        saved = self._cache.saved() if self._cache else []
        parts: list[Part] = []
        while True:
            after = parts[-1].segment.last if parts else 0
            part = known.get(after)
            if self._cache and (better := self._cache.find(saved, tables, after, part.segment if part else None)):
                part = Part.of(better)
            if part is None:
                break
            parts.append(part.at(tables, head))
        self.parts, self._head = parts, head

    def extend(self, tables: Tables) -> bool:
        """Index a chunk of the backlog. False if there was none."""
        if not self.backlog:
            self._extending = None
            return False
        if self._extending is None or self._extending.last <= self._head.last_row - self.backlog:
            start, size, weight = len(self.parts), self.backlog, 0
            settled = self._merging.last if self._merging else 0
            for part in reversed(self.parts):
                weight += part.weight
                if part.size > _GROWTH * size or weight > _MERGED_AT_ONCE or part.segment.after < settled:
                    break
                start, size = start - 1, size + part.size
            after = self.parts[start - 1].segment.last if start else 0
            self._extending = SegmentBuilder(tables, self._head, after, self._head.last_row)
        # Let go of meanwhile: an interruption would leave it half changed.
        builder, self._extending = self._extending, None
        self._extending = self._advance(tables, builder)
        return True

    def merge(self, tables: Tables) -> bool:
        """Do a chunk of the work that keeps segments few and free of deleted rows. False if there was none."""
        return self._merge(tables, self._due_for_merging)

    def compact(self, tables: Tables, start: Commit) -> bool:
        """Do a chunk of the work that leaves the rows of `start` in the fewest segments, and none of the deleted ones.

        Later writes add no work, so this ends however many there are. False if there was none.
        """
        if self._head.last_row - self.backlog < start.last_row and self.extend(tables):
            return True
        return self._merge(tables, lambda: self._due_for_compacting(start))

    def _merge(self, tables: Tables, choose: Callable[[], list[Part]]) -> bool:
        builder, self._merging = self._merging, None
        if builder is None:
            if not (due := choose()):
                return False
            builder = SegmentBuilder(tables, self._head, due[0].segment.after, due[-1].segment.last)
        self._merging = self._advance(tables, builder)
        return True

    def _due_for_merging(self) -> list[Part]:
        for end in range(len(self.parts), 0, -1):
            last = self.parts[end - 1]
            start, size, weight = end - 1, last.size, last.weight
            for part in reversed(self.parts[:start]):
                weight += part.weight
                if part.size > _GROWTH * size or weight >= segments.MAX_WEIGHT:
                    break
                start, size = start - 1, size + part.size
            if start < end - 1 or 2 * last.size < len(last.segment.rows):
                return self.parts[start:end]
        return []

    def _due_for_compacting(self, start: Commit) -> list[Part]:
        parts = [part for part in self.parts if part.segment.after < start.last_row]
        for at, first in enumerate(parts):
            count = sum(weight < segments.MAX_WEIGHT for weight in accumulate(part.weight for part in parts[at:]))
            if count > 1 or (first.alive is not None and first.segment.commit.version < start.version):
                return parts[at : at + max(count, 1)]
        return []

    def _advance(self, tables: Tables, builder: SegmentBuilder) -> SegmentBuilder | None:
        """The builder, unless it has finished and its segment is in place."""
        if (segment := builder.advance(tables)) is None:
            return builder
        parts = [part for part in self.parts if part.segment.last <= segment.after]
        if (parts[-1].segment.last if parts else 0) == segment.after and tables.descends_from(segment.commit):
            parts.append(Part.of(segment).at(tables, self._head))
            for part in self.parts:
                if part.segment.after == parts[-1].segment.last:
                    parts.append(part)
            if self._cache:
                mapped = self._cache.store([part.segment for part in parts])
                parts = [part._replace(segment=segment) for part, segment in zip(parts, mapped, strict=True)]
            self.parts = parts
        return None
