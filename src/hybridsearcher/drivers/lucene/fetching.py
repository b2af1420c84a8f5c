"""Finding documents by their keys."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.lucene.filters import clauses, matching
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.searching import check_members, hits_of, reply_to
from hybridsearcher.drivers.lucene.sources import key_of, source_filter, to_documents, vectors_in
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.filters import Filter, Test
from hybridsearcher.schema import Document, Id

_PLAIN_NAMES = re.compile(r"[A-Za-z0-9_.-]+")
_LONGEST_QUERY = 2_000


def get(index: LuceneIndex, ids: Sequence[Id], fields: Projection, where: Filter | None) -> Steps[list[Document]]:
    hits = yield from hits_by_key(index, ids, where, source_filter(index, fields))
    check_members(index, hits)
    return to_documents(index, hits, audit=fields.audit)


def hidden_ids(index: LuceneIndex, ids: Sequence[Id]) -> Steps[dict[Id, Any]]:
    """What these documents hold in a field of their own named "id"."""
    hits = yield from hits_by_key(index, ids, None, source_filter(index, Projection(include=("id",))))
    return {key_of(index, hit): hit["_source"]["id"] for hit in hits if "id" in hit.get("_source", {})}


def hits_by_key(
    index: LuceneIndex, ids: Sequence[Id], where: Filter | None, source: Json | bool, *, versions: bool = False
) -> Steps[list[Json]]:
    """One hit for each key that exists; with `versions`, every hit that was met, each with its sequence number."""
    if index.direct and where is None and not (isinstance(source, dict) and source.keys() & index.source_extras):
        # Unlike a search, this sees a write at once. It knows nothing of alias filters, though.
        reply = yield _multi_get(index, [str(key) for key in ids], source)
        return [hit for hit in reply["docs"] if hit["found"]]
    hits = yield from locate(index, ids, where, source, versions=versions)
    return hits if versions else list({key_of(index, hit): hit for hit in reversed(hits)}.values())


def _multi_get(index: LuceneIndex, ids: list[str], source: Json | bool) -> Http:
    """A filter in the URL is compiled once, not once a document. Only plain names stay text there."""
    vectors = vectors_in(index, source)
    if isinstance(source, bool):
        return Http("POST", f"{index.path}/_mget?_source={str(source).lower()}", encode({"ids": ids}), vectors=vectors)
    if all(_PLAIN_NAMES.fullmatch("".join(names)) for names in source.values()):
        query = "&".join(f"_source_{part}={','.join(names)}" for part, names in source.items())
        # Below the top level, `filter_path` would also drop an object that held nothing else.
        if index.slow_source_filter and source.keys() == {"excludes"} and "." not in query:
            query = "filter_path=" + ",".join(f"-docs._source.{name}" for name in source["excludes"])
        if len(query) <= _LONGEST_QUERY:
            return Http("POST", f"{index.path}/_mget?{query}", encode({"ids": ids}), vectors=vectors)
    body = {"docs": [{"_id": key, "_source": source} for key in ids]}
    return Http("POST", f"{index.path}/_mget", encode(body), vectors=vectors)


def locate(
    index: LuceneIndex, ids: Sequence[Id], where: Filter | None, source: Json | bool, *, versions: bool = False
) -> Steps[list[Json]]:
    """The hits for these keys, at least one for each that exists. Several indexes, or `id_field`, can repeat a key."""
    found: list[Json] = []
    filters = clauses(index, where)
    while ids:
        size = min(index.limits.window, 2 * len(ids))
        query = matching([*clauses(index, Test("id", "in", tuple(ids))), *filters])
        body = {"query": query, "size": size, "_source": source, **({"seq_no_primary_term": True} if versions else {})}
        hits = hits_of((yield from reply_to(index, body)))
        found += hits
        seen = {key_of(index, hit) for hit in hits}
        rest = [key for key in ids if key not in seen]
        ids = rest if len(hits) == size and len(rest) < len(ids) else []
    return found
