"""Paging through an index: in key order where the key sorts, and otherwise through a point in time."""

from __future__ import annotations

from typing import Any, NamedTuple

from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.filters import clauses, matching
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.searching import hits_of, reply_to
from hybridsearcher.drivers.lucene.sources import key_request, missing_key, ranked_keys
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Filter
from hybridsearcher.limits import INT64
from hybridsearcher.schema import DenseField

KEEP_ALIVE = "30m"
_DOCUMENTS_A_PAGE = 1_000
_FIRST_PAGE = 100
_FLOATS_A_PAGE = 400_000


class HitPage(NamedTuple):
    hits: list[Json]
    positions: list[Any]
    more: bool


def scan_hits(dialect: Dialect, index: LuceneIndex, where: Filter | None, fetch: Json, position: Any) -> Steps[HitPage]:
    """The page after `position`. `fetch` says what each hit should hold."""
    floats = sum(field.dim for field in index.schema.of_type(DenseField).values()) if fetch["_source"] else 0
    size = min(_DOCUMENTS_A_PAGE, index.limits.window, max(20, _FLOATS_A_PAGE // max(floats, 1)))
    if position is None:  # Whoever only looks at the start, or writes as it reads, need not wait for a full page.
        size = min(size, _FIRST_PAGE)
    # A cursor is the caller's input, so the alias's filter cannot be left to the point in time that it names.
    filters = [*clauses(index, where), *filter(None, [index.alias_filter])]
    body = {"query": matching(filters), "size": size, **fetch}
    # Key order passes over a repeated key at the end of a page, where a delete must find every copy.
    unique = index.key is None and len(index.members) == 1
    if index.key_values is not None and (unique or "seq_no_primary_term" not in fetch):
        return (yield from _by_key(index, body, position))
    return (yield from _by_snapshot(dialect, index, body, position))


def _by_key(index: LuceneIndex, body: Json, position: Any) -> Steps[HitPage]:
    if position is not None:
        key_type = int if index.columns["id"].field.kind == "int" else str
        if type(position) is not key_type or (isinstance(position, int) and position not in INT64):
            raise _not_a_cursor()
        body["search_after"] = [position]
    # Even `_id` is a stored field, which can only be read by unpacking the document.
    keys_alone = body["_source"] is False and index.direct and "seq_no_primary_term" not in body
    body |= {"sort": [index.key_values], **(key_request(index) if keys_alone else {})}
    hits = hits_of((yield from reply_to(index, body)))
    if keys_alone:
        hits = [hit | {"_id": key} for hit, key in zip(hits, ranked_keys(index, hits), strict=True)]
    elif (
        hits and index.key is None and str(hits[-1]["sort"][0]) != hits[-1]["_id"]
    ):  # Documents without the key sort last.
        raise missing_key(index)
    return HitPage(hits, [hit["sort"][0] for hit in hits], len(hits) == body["size"])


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
    return HitPage(hits, positions, bool(hits))


def _not_a_cursor() -> InvalidInputError:
    return InvalidInputError("The cursor does not come from a scan of this index.")
