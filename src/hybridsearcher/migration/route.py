"""The two ends of a migration and what happens between them: what preflight, copy and audit share."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hybridsearcher.batching import batched
from hybridsearcher.errors import AuthError, UnsupportedError
from hybridsearcher.filters import Filter
from hybridsearcher.migration.conversion import Conversion, Renames, Transform
from hybridsearcher.schema import Document, EngineOptions, Schema

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

_BATCHES_AHEAD = 4


@dataclass(frozen=True, kw_only=True)
class Route:
    source: HybridSearcher
    """Already scoped to `where`."""
    whole_source: HybridSearcher
    target: HybridSearcher
    schema: Schema | None
    renames: Renames
    transform: Transform | None
    target_where: Filter | None
    engine_options: EngineOptions | None

    @property
    def is_partial(self) -> bool:
        """Whether a filter says which documents belong to the migration."""
        return self.source.scope is not None or self.target_where is not None

    @property
    def arrays(self) -> bool:
        """Whether the source's vectors may be read as arrays, which is quicker. A transform is given lists."""
        return self.transform is None

    def conversion(self, source: Schema, target: Schema) -> Conversion:
        return Conversion(source, target, self.renames, self.transform, self.source.scope)


def refresh(searcher: HybridSearcher) -> None:
    """Let a scan see every acknowledged write, if this login may ask for that."""
    with suppress(AuthError, UnsupportedError):
        searcher.refresh()


@contextmanager
def read_ahead(
    searcher: HybridSearcher, *, fields: Sequence[str] | None = None, cursor: Any = None, arrays: bool = False
) -> Iterator[Iterator[tuple[list[Document], Any]]]:
    """Batches of a scan, each with the cursor that resumes after it. A thread reads a few ahead of the caller."""
    ready: queue.Queue[tuple[list[Document], Any] | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
    unwanted = threading.Event()

    def read() -> None:
        try:
            with searcher.scan(fields=fields, cursor=cursor, arrays=arrays) as scan:
                for batch in batched(scan):
                    ready.put((batch, scan.cursor))
                    if unwanted.is_set():
                        return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    def take() -> Iterator[tuple[list[Document], Any]]:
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
