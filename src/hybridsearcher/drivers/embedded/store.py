"""One index: its database, and the derived data that follows it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.embedded.cache import SegmentCache
from hybridsearcher.drivers.embedded.database import Database
from hybridsearcher.drivers.embedded.dense import LARGE_INDEX
from hybridsearcher.drivers.embedded.indexer import Indexer
from hybridsearcher.drivers.embedded.layout import Layout
from hybridsearcher.drivers.embedded.locks import seconds_until
from hybridsearcher.drivers.embedded.snapshot import Allowed, Snapshot
from hybridsearcher.drivers.embedded.tables import Commit, Tables
from hybridsearcher.drivers.searches import EngineLeg
from hybridsearcher.errors import DeadlineError, HybridSearchError
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked

T = TypeVar("T")

_CLOSING_SECONDS = 10.0
_SPARE_SECONDS = 0.5
_MANY_WRITES = 256
_MANY_PARTS = 32


class Store:
    """Each operation takes the layout that its caller saw, and refuses to run on an index that has another."""

    def __init__(self, folder: Path | None) -> None:
        self._database = Database(folder)
        self._cache = SegmentCache(folder) if folder else None
        self._indexer = Indexer(self._cache)
        self._indexing = threading.Lock()
        self._snapshot: Snapshot | None = None
        self._size: tuple[Commit, int] | None = None
        self._unindexed_writes = 0
        self._has_loaded = False

    def inspect(self, deadline: float) -> tuple[Layout, bool]:
        """The layout, and whether the index is large."""
        layout, head = self._database.latest(deadline)
        if head.last_row < LARGE_INDEX:
            return layout, False
        if (size := self._size) is None or size[0] != head:
            self._size = size = self._database.read(lambda tables: (tables.head(), tables.size(size)), deadline)
        return layout, size[1] >= LARGE_INDEX

    def create(self, layout: Layout, deadline: float) -> bool:
        return self._database.create(layout, deadline)

    def drop(self, deadline: float) -> None:
        made_folder = self._database.drop(deadline)
        self._forget()
        if self._cache:
            self._cache.keep_only([])
        if made_folder and self._database.folder:
            with suppress(OSError):  # It holds files that are not ours.
                self._database.folder.rmdir()

    def read(self, layout: Layout, work: Callable[[Tables], T], deadline: float) -> T:
        return self._database.read(lambda tables: work(_unchanged(tables, layout)), deadline)

    def read_indexed(self, layout: Layout, work: Callable[[Snapshot, Tables], T], deadline: float) -> T:
        return self.read(layout, lambda tables: work(self._current(tables, deadline), tables), deadline)

    def write(self, layout: Layout, work: Callable[[Tables], T], count: int, deadline: float) -> T:
        """Change about `count` documents in one transaction."""
        result = self._database.write(lambda tables: work(_unchanged(tables, layout)), deadline)
        self._count_writes(count)
        return result

    def alter(self, work: Callable[[Tables], T], deadline: float) -> T:
        return self._database.alter(work, deadline)

    def delete_some(self, layout: Layout, where: Filter, most: int, deadline: float) -> int:
        """Finds and deletes in one transaction, so a document that has just stopped passing is safe."""

        def delete(tables: Tables) -> int:
            ids = _unchanged(tables, layout).matching(where, most)
            tables.replace(ids, [])
            return len(ids)

        deleted = self._database.write(delete, deadline)
        self._count_writes(deleted)
        return deleted

    def _count_writes(self, count: int) -> None:
        self._unindexed_writes += count
        self._has_loaded |= self._unindexed_writes >= _MANY_WRITES

    def search(self, layout: Layout, legs: Sequence[EngineLeg], deadline: float) -> list[Ranked]:
        def prepare(tables: Tables) -> tuple[Snapshot, dict[Filter | None, Allowed]]:
            snapshot = self._current(tables, deadline)
            return snapshot, {where: snapshot.allowed(tables, where) for where in {leg.where for leg in legs}}

        snapshot, allowed = self.read(layout, prepare, deadline)
        return snapshot.search(legs, allowed, deadline)

    def index_some(self, layout: Layout, deadline: float) -> bool:
        """After many writes, index a chunk of them, so that the next search need not. False when there is no more."""
        return self._unindexed_writes >= _MANY_WRITES and self.read(
            layout, partial(self._index_some, deadline), deadline
        )

    def compact_some(self, layout: Layout, start: Commit, deadline: float) -> bool:
        """Do a chunk of the work that optimizes the rows which existed at `start`. False when there is no more."""

        def work(tables: Tables) -> bool:
            with self._indexers_turn(deadline):
                self._indexer.follow(tables, tables.head())
                if self._snapshot is not None:
                    self._snapshot.settled = False  # So that the next search takes up the new segments.
                return self._indexer.compact(tables, start)

        return self.read(layout, work, deadline)

    def close(self) -> None:
        if self._cache and self._has_loaded:
            # Leave the folder in good shape for the next process. If that fails, nothing is lost but its time.
            deadline = time.monotonic() + _CLOSING_SECONDS
            with suppress(HybridSearchError):
                while time.monotonic() < deadline and self._database.read(partial(self._tidy_some, deadline), deadline):
                    pass
        self._database.close()
        self._forget()

    def _forget(self) -> None:
        self._indexer, self._snapshot = Indexer(self._cache), None
        self._unindexed_writes, self._has_loaded = 0, False

    @contextmanager
    def _indexers_turn(self, deadline: float) -> Iterator[None]:
        if not self._indexing.acquire(timeout=seconds_until(deadline)):
            raise self._database.out_of_time()
        try:
            yield
        finally:
            self._indexing.release()

    def _index_some(self, deadline: float, tables: Tables) -> bool:
        with self._indexers_turn(deadline):
            self._indexer.follow(tables, tables.head())
            if not (worked := self._indexer.extend(tables)):
                self._unindexed_writes = 0
            return worked

    def _tidy_some(self, deadline: float, tables: Tables) -> bool:
        if self._index_some(deadline, tables):
            return True
        with self._indexers_turn(deadline):
            return self._indexer.merge(tables)

    def _current(self, tables: Tables, deadline: float) -> Snapshot:
        """A snapshot of the latest commit, indexing what is new.

        Readers that overlap see one commit, since a commit waits for them all. So they can share the indexer.
        """
        head, snapshot = tables.head(), self._snapshot
        if snapshot is not None and snapshot.commit == head and (snapshot.settled or self._indexing.locked()):
            return snapshot
        with self._indexers_turn(deadline):
            snapshot, indexer, merged = self._snapshot, self._indexer, False
            indexer.follow(tables, head)
            # Merging can wait: for a process that searches more than once, and for a search with time to spare.
            if snapshot and (deadline - time.monotonic() > _SPARE_SECONDS or len(indexer.parts) > _MANY_PARTS):
                merged = not indexer.merge(tables)
            while indexer.extend(tables):
                if indexer.backlog and time.monotonic() > deadline:
                    raise DeadlineError("Indexing ran past the timeout. The next call goes on where this one stopped.")
            if snapshot is None or snapshot.parts is not indexer.parts:
                self._snapshot = snapshot = Snapshot(tables.layout, indexer.parts, head)
                self._unindexed_writes, merged = 0, False
            snapshot.settled = merged
            return snapshot


def _unchanged(tables: Tables, layout: Layout) -> Tables:
    if tables.layout is not layout and tables.layout.stored != layout.stored:
        raise IndexChangedError("The index has another schema now.")
    return tables
