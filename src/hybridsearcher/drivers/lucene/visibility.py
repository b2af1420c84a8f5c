"""Making acknowledged writes searchable: by a refresh, or on a service without one, by waiting until they are."""

from __future__ import annotations

from hybridsearcher.drivers.lucene.http import Http
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.steps import Steps


def refresh(index: LuceneIndex, *, tolerated: tuple[int, ...] = ()) -> Steps[None]:
    if index.cluster.pending_writes is None:
        yield Http("POST", f"{index.path}/_refresh", tolerated=tolerated)
    else:
        yield from index.cluster.pending_writes.wait(index.members, index.limits.window)
