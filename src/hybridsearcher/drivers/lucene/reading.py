"""Sending searches, and fetching and counting documents."""

from __future__ import annotations

import os
import re
import socket
import zlib
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.lucene.filters import OPEN_ENDED, clauses, matching, none_of
from hybridsearcher.drivers.lucene.http import Http, Json, encode, encode_lines
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.sources import key_of, source_filter, to_documents
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.errors import EngineUnavailableError, IndexNotFoundError, UnsupportedError, shown
from hybridsearcher.filters import Filter, Test
from hybridsearcher.schema import Document, Id

T = TypeVar("T")

_SEARCHES_A_REQUEST = 64
_PLAIN_NAMES = re.compile(r"[A-Za-z0-9_.-]+")
_LONGEST_QUERY = 2_000


@cache
def _preference(process: int) -> str:
    """Replicas differ in their statistics and graphs. A process keeps to one, so that its pages agree."""
    return f"hs{zlib.crc32(f'{socket.gethostname()}:{process}'.encode()):08x}"


def search_request(index: LuceneIndex, body: Json) -> Http:
    """No `filter_path`: hits without stored fields are small, and trimming them costs more than it saves."""
    place = "" if "pit" in body else index.path
    target = f"{place}/_search?allow_partial_search_results=false"
    if place:
        target += f"&preference={_preference(os.getpid())}"
    return Http("POST", target, encode({"track_total_hits": False, **index.search_extras, **body}))


def hits_of(reply: Json) -> list[Json]:
    hits: list[Json] = reply.get("hits", {}).get("hits", [])
    return hits


def total_of(reply: Json) -> int:
    return int(reply["hits"]["total"]["value"])


def same_life(index: LuceneIndex) -> Json:
    """Changes no score, but fails a search once the index is replaced, as its alias goes with it."""
    return {} if index.write_alias is None else {"indices_boost": [{index.write_alias: 1}]}


def search_all(index: LuceneIndex, bodies: Sequence[Json]) -> Steps[list[list[Json]]]:
    """The hits of each search."""
    found = [hits_of(reply) for reply in (yield from replies_to(index, bodies))]
    if index.is_alias and not {hit["_index"] for hits in found for hit in hits} <= set(index.members):
        raise IndexChangedError("The alias now leads to another index.")
    return found


def replies_to(index: LuceneIndex, bodies: Sequence[Json]) -> Steps[list[Json]]:
    """The reply to each search, in as few requests as suits the engine."""
    try:
        return (yield from _send_searches(index, bodies))
    except IndexNotFoundError as error:
        if index.write_alias is not None and any("indices_boost" in body for body in bodies):
            raise IndexChangedError("The index was dropped, and may have been created again.") from error
        raise


def _send_searches(index: LuceneIndex, bodies: Sequence[Json]) -> Steps[list[Json]]:
    if len(bodies) == 1:
        return [(yield search_request(index, bodies[0]))]
    header = {"allow_partial_search_results": False, "preference": _preference(os.getpid())}
    found = []
    for start in range(0, len(bodies), _SEARCHES_A_REQUEST):
        batch = bodies[start : start + _SEARCHES_A_REQUEST]
        lines = (
            line for body in batch for line in (header, {"track_total_hits": False, **index.search_extras, **body})
        )
        replies = (yield Http("POST", f"{index.path}/_msearch", encode_lines(lines), lines=True)).get("responses", ())
        if len(replies) != len(batch):
            raise EngineUnavailableError(f"The engine answered {len(replies)} of {len(batch)} searches.")
        found += replies
    return found


def checked(index: LuceneIndex, filters: Iterable[Filter | None], steps: Steps[T]) -> Steps[T]:
    """Run `steps`, unless the index's present contents would make one of the filters miss documents."""
    doubts: set[str] = set()
    if not index.own or index.pending:
        for test in (test for where in filters if where is not None for test in where.tests()):
            column = index.columns.get(test.path)
            if test.path in index.pending or (column and column.longest is not None and test.op in OPEN_ENDED):
                doubts.add(test.path)
    if not doubts:
        return (yield from steps)
    operations: list[Steps[T | None]] = [steps, *(_dispel(index, path) for path in sorted(doubts))]
    result: T = (yield from gather(operations))[0]  # type: ignore[assignment]
    return result


def _dispel(index: LuceneIndex, path: str) -> Steps[None]:
    column = index.columns[path]
    present: list[Json] = [{"exists": {"field": (index.key or path) if path == "id" else path}}]
    if path not in index.pending:
        present.append(none_of([{"exists": {"field": column.exact}}]))
    if not (yield from _total(index, matching(present))):
        return
    if path in index.pending:
        raise IndexChangedError(f"The index has gained a mapping for {shown(path)}.")
    raise UnsupportedError(
        f"This index cannot apply that filter to {shown(path)}: some values are longer than the "
        f"{column.longest} characters that it indexes (ignore_above), and would be missed."
    )


def count(index: LuceneIndex, where: Filter | None) -> Steps[int]:
    return (yield from _total(index, matching(clauses(index, where))))


def _total(index: LuceneIndex, query: Json) -> Steps[int]:
    return total_of((yield search_request(index, {"query": query, "size": 0, "track_total_hits": True})))


def get(index: LuceneIndex, ids: Sequence[Id], fields: Projection, where: Filter | None) -> Steps[list[Document]]:
    return to_documents(index, (yield from _hits_by_key(index, ids, where, source_filter(index, fields))))


def hidden_ids(index: LuceneIndex, ids: Sequence[Id]) -> Steps[dict[Id, Any]]:
    """What these documents hold in a field of their own named "id"."""
    hits = yield from _hits_by_key(index, ids, None, source_filter(index, Projection(include=("id",))))
    return {key_of(index, hit): hit["_source"]["id"] for hit in hits if "id" in hit.get("_source", {})}


def _hits_by_key(index: LuceneIndex, ids: Sequence[Id], where: Filter | None, source: Json | bool) -> Steps[list[Json]]:
    if index.direct and where is None and not (isinstance(source, dict) and source.keys() & index.source_extras):
        # Unlike a search, this sees a write at once. It knows nothing of alias filters, though.
        reply = yield _multi_get(index, [str(key) for key in ids], source)
        return [hit for hit in reply["docs"] if hit["found"]]
    hits = yield from locate(index, ids, where, source)
    return list({key_of(index, hit): hit for hit in reversed(hits)}.values())


def _multi_get(index: LuceneIndex, ids: list[str], source: Json | bool) -> Http:
    """A filter in the URL is compiled once, not once a document. Only plain names stay text there."""
    if isinstance(source, dict) and all(_PLAIN_NAMES.fullmatch("".join(names)) for names in source.values()):
        query = "&".join(f"_source_{part}={','.join(names)}" for part, names in source.items())
        if index.slow_source_filter and source.keys() == {"excludes"} and "." not in query:
            query = "filter_path=" + ",".join(f"-docs._source.{name}" for name in source["excludes"])
        if len(query) <= _LONGEST_QUERY:
            return Http("POST", f"{index.path}/_mget?{query}", encode({"ids": ids}))
    return Http("POST", f"{index.path}/_mget", encode({"docs": [{"_id": key, "_source": source} for key in ids]}))


def locate(index: LuceneIndex, ids: Sequence[Id], where: Filter | None, source: Json | bool) -> Steps[list[Json]]:
    """The hits for these keys, at least one for each that exists. Several indexes, or `id_field`, can repeat a key."""
    found: list[Json] = []
    filters = clauses(index, where)
    while ids:
        size = min(index.limits.window, 2 * len(ids))
        query = matching([*clauses(index, Test("id", "in", tuple(ids))), *filters])
        hits = hits_of((yield search_request(index, {"query": query, "size": size, "_source": source})))
        found += hits
        seen = {key_of(index, hit) for hit in hits}
        rest = [key for key in ids if key not in seen]
        ids = rest if len(hits) == size and len(rest) < len(ids) else []
    return found
