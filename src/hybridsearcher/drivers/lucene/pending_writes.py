"""Waiting for writes to be searchable, on a service that has no `_refresh`."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence

from hybridsearcher.drivers.lucene.http import Http, Json, encode, index_path
from hybridsearcher.drivers.steps import Backoff, Steps
from hybridsearcher.errors import EngineUnavailableError

_WATCHED = 1_000
"""A shard shows its writes in order, so once the latest are searchable, all are."""


class PendingWrites:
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

    def wait(self, members: Sequence[str], window: int) -> Steps[None]:
        watched = self._writes
        waiting = {place: write for place, write in watched.items() if place[0] in members}
        target, attempt = ",".join(index_path(member)[1:] for member in members), 0
        try:
            while waiting:
                ids = [key for _, key in waiting]
                size = min(len(ids) * len(members), window)
                body = {"query": {"ids": {"values": ids}}, "size": size, "version": True, "_source": False}
                hits = (yield Http("POST", f"/{target}/_search", encode(body)))["hits"]["hits"]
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
