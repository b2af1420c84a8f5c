"""Making acknowledged writes searchable: by a refresh, or on a service without one, by waiting until they are."""

from __future__ import annotations

import threading
from collections.abc import Iterable

from hybridsearcher.drivers.lucene.http import Http, Json, encode, index_path
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.searching import hits_of
from hybridsearcher.drivers.steps import Backoff, Steps
from hybridsearcher.errors import EngineUnavailableError

_WATCHED = 1_000
"""A shard shows its writes in order, so once the latest are searchable, all are."""


class Unseen:
    """The latest writes that no search has yet shown: by index and `_id`, the version and whether it is a delete."""

    def __init__(self) -> None:
        self._writes: dict[tuple[str, str], tuple[int, bool]] = {}
        self._lock = threading.Lock()

    def add(self, items: Iterable[Json]) -> None:
        latest = {
            (item["_index"], item["_id"]): (item["_version"], item["result"] == "deleted")
            for item in items
            if item.get("result") in ("created", "updated", "deleted")
        }
        with self._lock:
            earlier = [write for write in self._writes.items() if write[0] not in latest]
            self._writes = dict([*earlier, *latest.items()][-_WATCHED:])

    def wait(self, index: LuceneIndex) -> Steps[None]:
        watched = self._writes
        waiting = {place: write for place, write in watched.items() if place[0] in index.members}
        target, attempt = ",".join(index_path(member)[1:] for member in index.members), 0
        try:
            while waiting:
                ids = [key for _, key in waiting]
                size = min(len(ids) * len(index.members), index.limits.window)
                body = {"query": {"ids": {"values": ids}}, "size": size, "version": True, "_source": False}
                hits = hits_of((yield Http("POST", f"/{target}/_search", encode(body))))
                shown = {(hit["_index"], hit["_id"]): hit["_version"] for hit in hits}
                waiting = {
                    place: (version, deleted)
                    for place, (version, deleted) in waiting.items()
                    if (shown[place] < version if place in shown else not deleted)
                }
                if waiting:
                    late = "The change is stored, but not yet searchable. Give a longer timeout, or wait=False."
                    yield Backoff(attempt := attempt + 1, EngineUnavailableError(late, throttled=True))
        except EngineUnavailableError:
            self._forget(watched)  # One that somebody else has deleted would fail every later wait too.
            raise
        self._forget(watched)

    def _forget(self, watched: dict[tuple[str, str], tuple[int, bool]]) -> None:
        with self._lock:
            self._writes = {place: write for place, write in self._writes.items() if watched.get(place) != write}


def refresh(index: LuceneIndex, *, tolerated: tuple[int, ...] = ()) -> Steps[None]:
    if index.cluster.unseen is None:
        yield Http("POST", f"{index.path}/_refresh", tolerated=tolerated)
    else:
        yield from index.cluster.unseen.wait(index)
