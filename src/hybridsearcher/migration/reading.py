"""Reading many documents, in batches that are limited both in number and in bytes."""

from __future__ import annotations

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from hybridsearcher.batching import BATCH, batched
from hybridsearcher.documents import Fields, size_of
from hybridsearcher.errors import AuthError, InvalidInputError, UnsupportedError, shown
from hybridsearcher.filters import F
from hybridsearcher.schema import Document, Id
from hybridsearcher.values import as_float

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

T = TypeVar("T")
R = TypeVar("R")
Batches: TypeAlias = Iterator[tuple[list[Document], Any]]
"""Each batch comes with the cursor that resumes the scan after it."""

_BATCH_BYTES = 2 * 2**20
_BATCHES_AHEAD = 4
READS_AT_ONCE = 2
_FIRST_REQUEST = 16
_SMALL_GROUP = 32


def refresh(searcher: HybridSearcher) -> None:
    """Let a scan see every acknowledged write, if this login may ask for that."""
    with suppress(AuthError, UnsupportedError):
        searcher.refresh()


def by_size(documents: Iterable[Document], most: int) -> Iterator[list[Document]]:
    batch, room = [], _BATCH_BYTES
    for document in documents:
        batch.append(document)
        room -= size_of(document.values())
        if room <= 0 or len(batch) >= most:
            yield batch
            batch, room = [], _BATCH_BYTES
    if batch:
        yield batch


@contextmanager
def read_ahead(searcher: HybridSearcher, most: int, **options: Any) -> Iterator[Batches]:
    """A scan with these options, in batches of at most `most`. A thread reads a few ahead of the caller."""
    ready: queue.Queue[tuple[list[Document], Any] | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
    unwanted = threading.Event()

    def read() -> None:
        try:
            with searcher.scan(**options) as scan:
                for batch in by_size(scan, most):
                    ready.put((batch, scan.cursor))
                    if unwanted.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def take() -> Batches:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item

    reader = threading.Thread(target=read, name="hybridsearcher-scan", daemon=True)
    reader.start()
    try:
        yield take()
    finally:
        unwanted.set()
        with suppress(queue.Empty):  # Makes room for the reader's last items.
            while True:
                ready.get_nowait()
        reader.join()


def id_batches(searcher: HybridSearcher, **options: Any) -> Iterator[list[Id]]:
    with read_ahead(searcher, 4 * BATCH, fields=[], **options) as batches:
        for batch, _ in batches:
            yield [document["id"] for document in batch]


def overlapped(read: Callable[[T], R], items: Iterable[T], most: int = READS_AT_ONCE) -> Iterator[tuple[T, R]]:
    """Each item with its result, in order, while other threads read the next few. The caller's thread takes `items`."""
    asked: deque[tuple[T, Future[R]]] = deque()
    with ThreadPoolExecutor(most, thread_name_prefix="hybridsearcher-read") as readers:
        for item in items:
            asked.append((item, readers.submit(read, item)))
            if len(asked) > most:
                item, result = asked.popleft()
                yield item, result.result()
        yield from ((item, result.result()) for item, result in asked)


def absent(searcher: HybridSearcher, ids: list[Id], *, unique_ids: bool, share: float = 0) -> list[Id]:
    """Those of these distinct ids that the index does not hold, as of its last refresh.

    Counting them is quickest, unless so large a `share` of all ids is known to be gone that the count would come up
    short anyway. Where ids can repeat, `get` may have to unpack whole documents, so it is kept for small groups.
    """
    if not (unique_ids and share * len(ids) >= 1) and (not ids or searcher.count(F("id").isin(ids)) == len(ids)):
        return []
    if unique_ids or len(ids) <= _SMALL_GROUP:
        found = {document["id"] for document in searcher.get(ids, fields=[])}
        return [key for key in ids if key not in found]
    size = max(_SMALL_GROUP, len(ids) // 8)
    return [key for group in batched(ids, size) for key in absent(searcher, group, unique_ids=False)]


class Fetcher:
    """Gets documents by id. Their size is not known beforehand, so each request is sized by the replies so far."""

    def __init__(self, *, arrays: bool) -> None:
        self._arrays = arrays
        self._request = _FIRST_REQUEST

    def batched(self, items: Iterable[T]) -> Iterator[list[T]]:
        """Lists of as many items, each standing for a document, as should be held at once."""
        stream = iter(items)
        while batch := list(islice(stream, self._request)):
            yield batch

    def batches(self, searcher: HybridSearcher, ids: Iterable[Id], fields: Fields = None) -> Iterator[list[Document]]:
        for part in self.batched(ids):
            documents = searcher.get(part, fields=fields, arrays=self._arrays)
            if size := sum(size_of(document.values()) for document in documents):
                self._request = max(1, min(BATCH, 4 * self._request, _BATCH_BYTES * len(documents) // size))
            else:
                self._request = min(BATCH, 2 * self._request)
            yield documents

    def by_id(self, searcher: HybridSearcher, ids: Iterable[Id], fields: Fields = None) -> dict[Id, Document]:
        return {document["id"]: document for batch in self.batches(searcher, ids, fields) for document in batch}


class RateLimit:
    """Holds all its callers together to `rate` documents a second, or to no limit."""

    def __init__(self, rate: float | None) -> None:
        if rate is not None and as_float("max_rate", rate) <= 0:
            raise InvalidInputError(f"max_rate is in documents a second, above 0, not {shown(rate)}.")
        self.rate = rate
        self.batch = BATCH if rate is None else max(1, min(BATCH, int(rate / 4)))
        """Small enough that the load stays even within a second."""
        self._lock = threading.Lock()
        self._free_at = time.monotonic()

    def wait(self, documents: int) -> None:
        if self.rate is not None:
            with self._lock:
                now, share = time.monotonic(), documents / self.rate
                self._free_at = due = max(now, self._free_at + share)  # Idle time is not saved up for a burst.
            time.sleep(due - now)
