"""Paging through an index: in key order where the key sorts, and otherwise through a point in time."""

from __future__ import annotations

import hashlib
from typing import Any, NamedTuple

from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.filters import clauses, matching, none_of
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import KEY, LuceneIndex
from hybridsearcher.drivers.lucene.replies import REPLY_BYTES
from hybridsearcher.drivers.lucene.searching import hits_of, reply_to
from hybridsearcher.drivers.lucene.sequence import START, by_sequence
from hybridsearcher.drivers.lucene.sources import key_request, missing_key, ranked_keys
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.limits import INT64

KEEP_ALIVE = "30m"
_DOCUMENTS_A_PAGE = 1_000
_KEYS_A_PAGE = 5_000
_BYTES_A_PAGE = 5 * 2**20
_FIRST_PAGE = 32
_GROWTH = 8
_MARK_LENGTH = 12


class HitPage(NamedTuple):
    hits: list[Json]
    positions: list[Any]
    more: bool
    size: int = _FIRST_PAGE
    """How many hits the next page should ask for, to stay within its bytes."""


def scan_hits(
    dialect: Dialect,
    index: LuceneIndex,
    where: Filter | None,
    fetch: Json,
    position: Any,
    size: int | None = None,
    query: Json | None = None,
) -> Steps[HitPage]:
    """The page after `position`. `fetch` says what each hit should hold, and `size` comes from the page before."""
    keys_alone = fetch == {"_source": False}
    size = (size or _FIRST_PAGE) if fetch["_source"] else _KEYS_A_PAGE if keys_alone else _DOCUMENTS_A_PAGE
    # A cursor is the caller's input, so the alias's filter cannot be left to the point in time that it names.
    filters = [*clauses(index, where), *filter(None, [index.alias_filter, query])]
    body = {"size": min(size, index.limits.window), **fetch}
    if isinstance(position, dict):
        return (yield from _by_sequence(index, filters, body, position))
    # A delete must find every copy of a key, however many there are.
    if index.key_values is not None and (index.unique_ids or "seq_no_primary_term" not in fetch):
        if not (index.key_values == KEY and isinstance(position, list) and len(position) == 4):
            if (page := (yield from _by_key(index, filters, body, position))) is not None:
                return page
            position = None
        filters.append(_without(KEY))
    if position is None and () < index.cluster.version < dialect.first_with_snapshots:
        return (yield from _by_sequence(index, filters, body, START))
    return (yield from _by_snapshot(dialect, index, body | {"query": matching(filters)}, position))


def _by_sequence(index: LuceneIndex, filters: list[Json], body: Json, position: Any) -> Steps[HitPage]:
    reply, positions = yield from by_sequence(index, filters, body, position)
    return HitPage(hits_of(reply), positions, bool(positions), next_size(reply, body["size"]))


def next_size(reply: Json, asked: int) -> int:
    """Nothing tells a document's size before it is read, so pages start small and follow what they have met."""
    fitting = _BYTES_A_PAGE * len(hits_of(reply)) // max(reply.get(REPLY_BYTES, 0), 1)
    return int(max(1, min(_DOCUMENTS_A_PAGE, _GROWTH * asked, fitting)))


def _by_key(index: LuceneIndex, filters: list[Json], body: Json, position: Any) -> Steps[HitPage | None]:
    """None once only documents without our copy of the key are left, which other software wrote.

    A position is the key. Where keys can repeat it is [key, a mark for each document given with that key]: the engines
    have no tie-breaker that lasts, but `_id`, which they will not sort on.
    """
    key, marks = position if isinstance(position, list) and len(position) == 2 else (position, "")
    body = body | {"sort": [index.key_values]}
    if position is not None:
        key_type = int if index.columns["id"].field.kind == "int" else str
        if type(key) is not key_type or (isinstance(key, int) and key not in INT64) or not isinstance(marks, str):
            raise _not_a_cursor()
        if marks:
            filters = [*filters, none_of([{"range": {index.key_values: {"lt": key}}}])]
        else:
            body["search_after"] = [key]
    given = {marks[start : start + _MARK_LENGTH] for start in range(0, len(marks), _MARK_LENGTH)}
    # Even `_id` is a stored field, which can only be read by unpacking the document.
    keys_alone = body["_source"] is False and index.direct and "seq_no_primary_term" not in body
    size = min(body["size"] + len(given), index.limits.window)
    reply = yield from reply_to(
        index, body | {"query": matching(filters), "size": size, **(key_request(index) if keys_alone else {})}
    )
    found = hits_of(reply)
    hits = [hit for hit in found if _has_key(index, hit)]
    keyless = len(hits) < len(found)
    if not keyless and len(found) < size and position is not None:  # OpenSearch's search_after may pass over them.
        probe = {"query": matching([*filters, _without(index.key_values)]), "size": 1, "_source": False}
        keyless = bool(hits_of((yield from reply_to(index, probe))))
    if keyless and index.key is not None:
        raise missing_key(index)
    more = len(found) == size or keyless
    if keys_alone:
        hits = [hit | {"_id": key} for hit, key in zip(hits, ranked_keys(index, hits), strict=True)]
    if given:
        hits = [hit for hit in hits if hit["sort"][0] != key or _mark(hit) not in given]
    if more and not hits:
        if keyless:
            return None
        raise UnsupportedError(
            f"At least {size:,} documents have the id {shown(key)}, and the index gives no more at once "
            "(index.max_result_window). id_field should name a unique field."
        )
    positions = []
    for hit in hits:
        marks = "" if index.unique_ids else (marks if hit["sort"][0] == key else "") + _mark(hit)
        key = hit["sort"][0]
        positions.append([key, marks] if marks else key)
    return HitPage(hits, positions, more, next_size(reply, body["size"]))


def _without(field: str | None) -> Json:
    return none_of([{"exists": {"field": field}}])


def _has_key(index: LuceneIndex, hit: Json) -> bool:
    """Whether the hit has a value for the sort key. One without sorts last: as null, or as the largest number."""
    if (value := hit["sort"][0]) == INT64[-1]:
        return "fields" in hit or hit.get("_id") == str(value) or index.key is not None
    return value is not None


def _mark(hit: Json) -> str:
    address = f"{hit['_index']} {hit.get('_routing')} {hit['_id']}".encode(errors="surrogatepass")
    return hashlib.blake2b(address, digest_size=_MARK_LENGTH // 2).hexdigest()


def _by_snapshot(dialect: Dialect, index: LuceneIndex, body: Json, position: Any) -> Steps[HitPage]:
    """A position is [snapshot, sort value, hits passed with that value, whether the last]. Shards can share a value."""
    match position:
        case None:
            snapshot, value, passed = (yield from dialect.open_snapshot(index, KEEP_ALIVE)), 0, 0
        case [str(snapshot), int(), int(), True]:
            yield from dialect.close_snapshot(snapshot)
            return HitPage([], [], False)
        case [str(snapshot), int(value), int(passed), False] if value in INT64 and 0 <= passed < index.limits.window:
            pass
        case _:
            raise _not_a_cursor()
    if passed and not dialect.snapshot_ties:
        body["search_after"], passed = [value], 0
    elif value:
        body["search_after"] = [value - 1]
    size = min(body["size"], index.limits.window - passed)
    body |= {"pit": {"id": snapshot, "keep_alive": KEEP_ALIVE}, "sort": [dialect.snapshot_order], "size": passed + size}
    reply = yield from reply_to(index, body)
    snapshot, hits = reply.get("pit_id", snapshot), hits_of(reply)[passed:]
    if any(hit["_index"] not in index.members for hit in hits):
        raise _not_a_cursor()
    if not hits:
        yield from dialect.close_snapshot(snapshot)
    positions = []
    for hit in hits:
        value, passed = hit["sort"][0], passed + 1 if hit["sort"][0] == value else 1
        positions.append([snapshot, value, passed, False])
    # The snapshot stays open until the caller has taken the last document, so that every earlier position resumes.
    if 0 < len(hits) < size:
        positions[-1][-1] = True
    return HitPage(hits, positions, bool(hits), next_size(reply, size))


def _not_a_cursor() -> InvalidInputError:
    return InvalidInputError("The cursor does not come from a scan of this index.")
