"""Sending searches, and checking that the index can answer their filters."""

from __future__ import annotations

import os
import socket
import time
import zlib
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.lucene.failures import ClauseLimitError
from hybridsearcher.drivers.lucene.filters import OPEN_ENDED, clauses, column_for, matching, none_of
from hybridsearcher.drivers.lucene.fuzzy import has_clauses, without_clauses
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import Column, LuceneIndex
from hybridsearcher.drivers.lucene.multisearch import multi_search
from hybridsearcher.drivers.lucene.sources import vectors_in
from hybridsearcher.drivers.steps import Steps, gather
from hybridsearcher.errors import IndexNotFoundError, UnsupportedError, shown
from hybridsearcher.filters import Filter

T = TypeVar("T")

_SEARCHES_A_REQUEST = 64
_SEARCH_TYPE, _PREFERENCE = _PARAMETERS = "search_type", "preference"


def preference() -> str:
    """Replicas differ in their statistics and graphs. A process keeps to one, so that its pages agree."""
    return _preference_of(os.getpid())


@cache
def _preference_of(process: int) -> str:
    return f"hs{zlib.crc32(f'{socket.gethostname()}:{process}'.encode()):08x}"


def hits_of(reply: Json) -> list[Json]:
    hits: list[Json] = reply.get("hits", {}).get("hits", [])
    return hits


def total_of(reply: Json) -> int:
    return int(reply["hits"]["total"]["value"])


def search_all(index: LuceneIndex, bodies: Sequence[Json]) -> Steps[list[list[Json]]]:
    """The hits of each search."""
    found = [hits_of(reply) for reply in (yield from replies_to(index, bodies))]
    check_members(index, (hit for hits in found for hit in hits))
    return found


def check_members(index: LuceneIndex, hits: Iterable[Json]) -> None:
    if index.is_alias and not {hit["_index"] for hit in hits} <= set(index.members):
        raise IndexChangedError("The alias now leads to another index.")


def reply_to(index: LuceneIndex, body: Json) -> Steps[Json]:
    return (yield from replies_to(index, [body]))[0]


def replies_to(index: LuceneIndex, bodies: Sequence[Json]) -> Steps[list[Json]]:
    """The reply to each search, in as few requests as suits the engine."""
    try:
        whole = [_completed(index, body) for body in bodies]
        replies = yield from _send_searches(index, whole)
    except ClauseLimitError:
        if not has_clauses(list(bodies)):
            raise
        return (yield from replies_to(index, without_clauses(list(bodies))))
    except IndexNotFoundError as error:
        if index.write_alias is None:
            raise
        raise IndexChangedError("The index was dropped, and may have been created again.") from error
    if any("indices_boost" in body for body in whole):
        index.last_check.at = time.monotonic()
    return replies


def _completed(index: LuceneIndex, body: Json) -> Json:
    """No `filter_path` is added: hits without stored fields are small, and trimming them costs more than it saves."""
    whole = {"track_total_hits": False, **index.search_extras, **body}
    # This changes no score, but fails the search once the index is replaced, as its alias goes with it.
    if index.write_alias is not None and "pit" not in body and "retriever" not in body:
        whole["indices_boost"] = [{index.write_alias: 1}]
    return whole


def with_global_statistics(index: LuceneIndex) -> Json:
    """For a body that scores our terms. Otherwise each shard would weigh a word by its own documents alone."""
    return {_SEARCH_TYPE: "dfs_query_then_fetch"} if index.term_analyzers and (index.shards or 1) > 1 else {}


def on_shard(number: int) -> Json:
    """For a body that searches one shard."""
    return {_PREFERENCE: f"_shards:{number}"}


def _send_searches(index: LuceneIndex, bodies: Sequence[Json]) -> Steps[list[Json]]:
    types = [{name: body.pop(name) for name in _PARAMETERS if name in body} for body in bodies]
    if len(bodies) == 1:
        target = "/_search?allow_partial_search_results=false" + "".join(f"&{k}={v}" for k, v in types[0].items())
        if "pit" not in bodies[0]:  # A point in time knows its index and its replicas.
            target = index.path + target + ("" if _PREFERENCE in types[0] else f"&preference={preference()}")
        return [(yield Http("POST", target, encode(bodies[0]), vectors=vectors_in(index, bodies[0].get("_source"))))]
    header = {"allow_partial_search_results": False, "preference": preference()}
    searches = [(header | kind, body) for kind, body in zip(types, bodies, strict=True)]
    found = []
    for start in range(0, len(bodies), _SEARCHES_A_REQUEST):
        found += yield from multi_search(index.path, searches[start : start + _SEARCHES_A_REQUEST])
    return found


def checked(index: LuceneIndex, filters: Iterable[Filter | None], steps: Steps[T]) -> Steps[T]:
    """Run `steps`, unless the index's present contents would make one of the filters miss documents."""
    doubts: dict[str, Column] = {}
    if not index.own or index.pending:
        for test in (test for where in filters if where is not None for test in where.tests()):
            column = column_for(index, test)
            if column and (column.pending or (column.longest is not None and test.op in OPEN_ENDED)):
                doubts[test.path] = column
    if not doubts:
        return (yield from steps)
    operations: list[Steps[T | None]] = [steps, *(_dispel(index, *doubt) for doubt in doubts.items())]
    result: T = (yield from gather(operations))[0]  # type: ignore[assignment]
    return result


def _dispel(index: LuceneIndex, path: str, column: Column) -> Steps[None]:
    present: list[Json] = [{"exists": {"field": (index.key or path) if path == "id" else path}}]
    if not column.pending:
        present.append(none_of([{"exists": {"field": column.exact}}]))
    if not (yield from _total(index, matching(present))):
        return
    if column.pending:
        raise IndexChangedError(f"The index has gained a mapping for {shown(path)}.")
    raise UnsupportedError(
        f"This index cannot apply that filter to {shown(path)}: some values are longer than the "
        f"{column.longest} characters that it indexes (ignore_above), and would be missed."
    )


def count(index: LuceneIndex, where: Filter | None) -> Steps[int]:
    return (yield from _total(index, matching(clauses(index, where))))


def _total(index: LuceneIndex, query: Json) -> Steps[int]:
    return total_of((yield from reply_to(index, {"query": query, "size": 0, "track_total_hits": True})))
