"""Noticing the documents of our index that other software wrote or changed, whose hidden fields cannot be trusted.

One that it wrote has no `KEY`. One that it changed has a broken `SEAL`, but so has one that we updated, and only
reading them tells the two apart. The look runs beside a search, at most as often as an index refreshes by default.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, TypeVar

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.lucene.filters import any_of, matching, none_of
from hybridsearcher.drivers.lucene.hidden import stale_fields
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import KEY, KEYS, META, SEAL, TERMS, LuceneIndex
from hybridsearcher.drivers.lucene.searching import hits_of, on_shard, replies_to, reply_to, total_of
from hybridsearcher.drivers.lucene.sources import source_filter, to_documents
from hybridsearcher.drivers.steps import Compute, Steps, gather
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.filters import Filter

T = TypeVar("T")

NOTE = (
    "Other software has written or changed documents here. Until `hybridsearcher upgrade URL` mends them, their text "
    "is matched without stems or synonyms, and filters on undeclared keys do not see what it wrote."
)
_PAUSE = 1.0
_PAUSES_A_LOOK = 50  # So that looking takes at most 2% of the time.
_READ_A_LOOK = 500
_MOST_IDS = 10_000
_KEYLESS = none_of([{"exists": {"field": KEY}}])
_BROKEN_SEAL = {"terms": {SEAL: ["1.0", "1"]}}

logger = logging.getLogger("hybridsearcher")


def is_due(index: LuceneIndex) -> bool:
    return index.own and index.key is None and monotonic() >= index.findings.next_look


def watched(index: LuceneIndex, read: Callable[[], Steps[T]]) -> Steps[T]:
    """Read beside a look at the index, and again if that finds something new."""
    before = index.findings.foreign
    both: list[Steps[Any]] = [read(), look(index)]
    result: T = (yield from gather(both))[0]
    return result if index.findings.foreign == before else (yield from read())


def refuse_key_filters(index: LuceneIndex, where: Filter | None) -> Steps[None]:
    """Before a call that has no plan in which to say that its filter may be wrong."""
    paths = [test.path for test in where.tests()] if where is not None and index.own else []
    keys = [path for path in paths if KEYS in index.helpers and index.stored.is_undeclared(path)]
    if (keys or any(path in index.stored_by_kind["datetime"] for path in paths)) and is_due(index):
        yield from look(index)
    if keys and index.findings.foreign:
        raise UnsupportedError(f"This index cannot apply that filter to {shown(keys[0])}. {NOTE}")


def look(index: LuceneIndex) -> Steps[None]:
    findings, started = index.findings, monotonic()
    known, shards = findings.foreign, (yield from _shards_to_read(index))
    if findings.next_look:  # Until the first look has ended, no call may go without one.
        findings.next_look = started + _PAUSE
    index = replace(index, schema=index.stored)
    source = source_filter(index, Projection(None, index.schema.vectors, audit=True))
    bodies: list[Json] = [{"query": matching([known or _KEYLESS]), "size": 0, "track_total_hits": 1}]
    size = min(max(_READ_A_LOOK // (shards or 1), 50), index.limits.window)
    for shard in range(shards):
        newer = matching([_BROKEN_SEAL, {"range": {"_seq_no": {"gt": findings.read_up_to.get(shard, -1)}}}])
        bodies.append(
            {"query": newer, "size": size, "sort": [{"_seq_no": "desc"}], "_source": source, **on_shard(shard)}
        )
    counted, *replies = yield from replies_to(index, bodies)
    stale, unlisted = (set(findings.stale_ids), findings.unlisted) if total_of(counted) else (set(), False)
    for hits in filter(None, map(hits_of, replies)):
        found = yield Compute(partial(_stale_ids, index, hits))
        stale = stale.difference(hit["_id"] for hit in hits) | found
        unlisted |= bool(found) and (len(hits) == size or len(stale) > _MOST_IDS)
    findings.stale_ids, findings.unlisted = frozenset(() if unlisted else stale), unlisted
    findings.foreign = _foreign(findings.stale_ids, unlisted) if stale or total_of(counted) else None
    findings.read_up_to |= {at: hits[0]["sort"][0] for at, hits in enumerate(map(hits_of, replies)) if hits}
    findings.next_look = (ended := monotonic()) + max(_PAUSE, min(_PAUSES_A_LOOK * (ended - started), 30))
    if findings.foreign and not known:
        logger.warning("%s: %s", index.name, NOTE)


def _shards_to_read(index: LuceneIndex) -> Steps[int]:
    """Each shard numbers its own writes. Zero where changed documents cannot be listed in that order, or judged."""
    if SEAL not in index.helpers or "changes" in index.lacks or len(index.members) > 1 or index.unknown_synonyms:
        return 0
    index.findings.shards = index.shards or index.findings.shards
    if not index.findings.shards:
        index.findings.shards = (yield from reply_to(index, {"size": 0}))["_shards"]["total"]
    return index.findings.shards


def _stale_ids(index: LuceneIndex, hits: Sequence[Json]) -> set[str]:
    stale = set()
    for hit, document in zip(hits, to_documents(index, hits), strict=True):
        fields = stale_fields(index, document, hit["_source"])
        if TERMS in fields or (fields and META in index.meta):  # Without the stored schema, only the terms are known.
            stale.add(hit["_id"])
    return stale


def _foreign(stale_ids: frozenset[str], unlisted: bool) -> Json:
    """A document that is written again gets a whole seal, and so leaves this at once."""
    listed = [matching([_BROKEN_SEAL, {"ids": {"values": sorted(stale_ids)}}])] if stale_ids else []
    return any_of([_KEYLESS, *([_BROKEN_SEAL] if unlisted else listed)])
