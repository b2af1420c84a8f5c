"""Reading documents in the order in which each shard took them.

Every write gives its document the shard's next sequence number. So a position in that order never expires, needs no
point in time, and from the index's end finds exactly what has been written since. A document that is rewritten during a
scan is met again, and never missed.
"""

from __future__ import annotations

from typing import Any

from hybridsearcher.drivers.lucene.filters import matching
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.searching import hits_of
from hybridsearcher.drivers.lucene.sources import vectors_in
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.limits import INT64

START: Json = {"marks": {}, "shard": "", "after": -1}
"""A position: where each shard is to be read from, the shard being read, and the last number given from it."""
NO_SEQUENCE = {"changes": "A serverless service does not show its shards."}
_SPAN = 16
"""A page first looks within so many times its size, as an open range would have the shard sort all that is left."""


def _shard_name(index: LuceneIndex, member: int, number: int | str) -> str:
    """Name a shard by its index's UUID where that is known, so that a re-created index has other shards."""
    settings = index.settings[member] if index.settings else {}
    return f"{settings.get('index.uuid', index.members[member])}/{number}"


def end_position(index: LuceneIndex) -> Steps[Json | None]:
    """None if this login may not ask. The highest number in sight would not do: a lower one may still be on its way."""
    wanted = "filter_path=indices.*.shards.*.seq_no.local_checkpoint"
    stats = yield Http("GET", f"{index.path}/_stats/docs?level=shards&{wanted}", tolerated=(401, 403))
    if stats is None or (yield Http("POST", f"{index.path}/_refresh", tolerated=(403,))) is None:
        return None
    marks = {
        _shard_name(index, member, number): min(copy["seq_no"]["local_checkpoint"] for copy in copies)
        for member, name in enumerate(index.members)
        for number, copies in stats.get("indices", {}).get(name, {}).get("shards", {}).items()
    }
    return START | {"marks": marks}


def by_sequence(index: LuceneIndex, filters: list[Json], body: Json, position: Any) -> Steps[tuple[Json, list[Any]]]:
    """The next reply that has hits, and the position after each."""
    match position:
        case {"marks": dict(marks), "shard": str(current), "after": int(after)} if all(
            type(number) is int and number + 1 in range(INT64[-1] // 2) for number in (after, *marks.values())
        ):
            pass
        case _:
            raise InvalidInputError("The cursor does not come from a scan of this index.")
    for shard, (member, number) in sorted((yield from _shards(index)).items()):
        if shard < current:
            continue
        last = after if shard == current else marks.get(shard, -1)
        # A replica that copies segments can lag behind a refresh.
        lags = index.settings and index.settings[member].get("index.replication.type") == "SEGMENT"
        preference = f"_shards:{number}{'%7C_primary' if lags else ''}"
        target = f"{index.path}/_search?allow_partial_search_results=false&preference={preference}"
        for bounds in ({"gt": last, "lte": last + _SPAN * body["size"]}, {"gt": last}):
            within: list[Json] = [{"term": {"_index": index.members[member]}}, {"range": {"_seq_no": bounds}}, *filters]
            search = {"track_total_hits": False, **index.search_extras, **body, "sort": ["_seq_no"]}
            vectors = vectors_in(index, body["_source"])
            request = Http("POST", target, encode(search | {"query": matching(within)}), vectors=vectors)
            hits = hits_of(reply := (yield request))
            if len(hits) == body["size"] or (hits and "lte" not in bounds):
                positions = [{"marks": marks, "shard": shard, "after": hit["sort"][0]} for hit in hits]
                if len(hits) < body["size"]:  # It sorts just after this shard, so that no writer is chased for ever.
                    positions[-1]["shard"] = f"{shard} done"
                return reply, positions
    return {}, []


def _shards(index: LuceneIndex) -> Steps[dict[str, tuple[int, int]]]:
    """Each shard's place among the members, and its number, by its name."""
    counts = [int(settings.get("index.number_of_shards", 0)) for settings in index.settings or ()]
    if not counts or not all(counts):  # No member has more shards than all of them together.
        reply = yield Http("POST", f"{index.path}/_search", encode({"size": 0, "track_total_hits": False}))
        counts = [reply["_shards"]["total"]] * len(index.members)
    places = ((member, number) for member, count in enumerate(counts) for number in range(count))
    return {_shard_name(index, *place): place for place in places}
