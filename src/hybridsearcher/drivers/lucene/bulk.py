"""Writing and deleting through `_bulk`, which would create a missing index if it were let."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hybridsearcher.documents import ONLY_IDS
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.duplicate_vectors import DuplicateVectors
from hybridsearcher.drivers.lucene.failures import BUSY, error_for, reason_of
from hybridsearcher.drivers.lucene.fetching import hidden_ids, locate
from hybridsearcher.drivers.lucene.freshness import check
from hybridsearcher.drivers.lucene.http import Http, Json, encode_lines, index_path
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.scan import scan_hits
from hybridsearcher.drivers.lucene.sources import key_of, source_filter, to_source
from hybridsearcher.drivers.lucene.visibility import refresh
from hybridsearcher.drivers.steps import Backoff, Compute, NextBatch, Steps
from hybridsearcher.errors import AuthError, EngineUnavailableError, IndexNotFoundError, InvalidInputError
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Id

_REPLY = "filter_path=error,status,items.*.status,items.*.error"
_CONFLICT = 409


class Writer:
    """What one driver's writes remember between batches."""

    def __init__(self) -> None:
        self._duplicates = DuplicateVectors()
        self._unusable_aliases: set[str] = set()

    def write(self, index: LuceneIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
        keys = [document["id"] for document in documents]
        addresses: list[Json] = [{"_id": str(key)} for key in keys]
        copies: list[Json] = []
        if not index.direct:
            addresses, copies = yield from _addresses(index, keys)
        kept = (yield from hidden_ids(index, keys)) if index.hides_id else {}
        yield from self._duplicates.learn(index, documents)
        body = yield Compute(partial(self.encode, index, [{"index": at} for at in addresses], documents, kept))
        reply = yield from self.send(index, keys, body, WriteReply())
        reply.rejected |= dict.fromkeys(reply.stale, "The engine refused it, as a conflict of versions.")
        unwritten = {*reply.busy, *reply.rejected}
        yield from delete(index, [address_of(index, hit) for hit in copies if key_of(index, hit) not in unwritten])
        return reply

    def encode(
        self, index: LuceneIndex, actions: Sequence[Json], documents: Sequence[Document], kept: Mapping[Id, Any]
    ) -> bytes:
        pairs = zip(actions, documents, strict=True)
        return encode_lines(line for action, one in pairs for line in (action, self.source_of(index, one, kept)))

    def source_of(self, index: LuceneIndex, document: Document, kept: Mapping[Id, Any]) -> Json:
        source = to_source(index, document, kept)
        self._duplicates.jitter(index, document["id"], source)
        return source

    def send(self, index: LuceneIndex, keys: Sequence[Id], body: bytes, reply: WriteReply) -> Steps[WriteReply]:
        """Send an action for each key, and add those that failed to `reply`. One that met another version is stale."""
        items = yield from _send_writes(index, body, len(keys), self._unusable_aliases)
        for key, item in zip(keys, items, strict=True):
            if "error" not in item:
                continue
            error = error_for(item["status"], item["error"])
            if item["status"] == _CONFLICT:
                reply.stale.append(key)
            elif _is_missing(item):
                reply.absent.append(key)
            elif isinstance(error, EngineUnavailableError) and error.transient:
                reply.busy.append(key)
                reply.busy_reason = reason_of(item["error"])
            elif isinstance(error, InvalidInputError):
                reply.rejected[key] = f"The engine refused it ({reason_of(item['error'])})."
            else:
                raise error
        return reply


def _is_missing(item: Json) -> bool:
    return isinstance(error := item.get("error"), dict) and error.get("type") == "document_missing_exception"


def _addresses(index: LuceneIndex, keys: Sequence[Id]) -> Steps[tuple[list[Json], list[Json]]]:
    """Where each document is now, so that it is replaced there, and the hits that repeat one of the keys."""
    first: dict[Id, Json] = {}
    copies = []
    for hit in (yield from locate(index, keys, None, source_filter(index, ONLY_IDS))):
        if first.setdefault(key_of(index, hit), hit) is not hit:
            copies.append(hit)
    return [address_of(index, first[key]) if key in first else {"_id": _new_id(index, key)} for key in keys], copies


def _new_id(index: LuceneIndex, key: Id) -> str:
    """The `_id` for a new document. With `id_field` it is a hash, since the key could be another document's `_id`."""
    return str(key) if index.key is None else f"hs-{hashlib.sha256(str(key).encode()).hexdigest()[:32]}"


def address_of(index: LuceneIndex, hit: Json) -> Json:
    address = {"_id": hit["_id"]}
    if len(index.members) > 1:
        address |= {"_index": hit["_index"], "require_alias": False}
    return address | ({"routing": hit["_routing"]} if "_routing" in hit else {})


def version_of(index: LuceneIndex, hit: Json) -> Json:
    return address_of(index, hit) | {"if_seq_no": hit["_seq_no"], "if_primary_term": hit["_primary_term"]}


def _send_writes(index: LuceneIndex, body: bytes, count: int, unusable_aliases: set[str]) -> Steps[list[Json]]:
    if index.is_alias:
        return (yield from _send(index, f"{index.path}/_bulk?require_alias=true&", body, count))
    if (alias := index.write_alias) is not None and alias not in unusable_aliases:
        try:
            items = yield from _send(index, f"{index_path(alias)}/_bulk?require_alias=true&", body, count)
            if not all(map(_blames_alias, items)):
                return items
        except (AuthError, IndexNotFoundError):
            pass
        # The index is gone, which the check below finds, or this login or cluster cannot write through the alias.
        unusable_aliases.add(alias)
    yield from check(index, for_write=True)
    items = yield from _send(index, f"{index.path}/_bulk?", body, count)
    yield from check(index, for_write=True)  # Had it been dropped meanwhile, the batch would have made a new one.
    return items


def _blames_alias(item: Json) -> bool:
    return (item["status"] in (403, 404) and not _is_missing(item)) or "no write index" in str(item.get("error", ""))


def _send(index: LuceneIndex, target: str, body: bytes, count: int) -> Steps[list[Json]]:
    pending_writes = index.cluster.pending_writes
    reply = yield Http("POST", target + _REPLY if pending_writes is None else target.rstrip("?&"), body, lines=True)
    items = [outcome for item in reply.get("items", ()) for outcome in item.values()]
    if len(items) != count:
        raise EngineUnavailableError(f"The engine answered for {len(items)} of {count} documents.")
    if pending_writes is not None:
        pending_writes.add(items)
    return items


def delete(index: LuceneIndex, addresses: Sequence[Json]) -> Steps[int]:
    """Gives the number left alone because they changed after they were seen. A delete never creates an index."""
    conflicts = attempt = 0
    while addresses:
        lines = ({"delete": {k: v for k, v in address.items() if k != "require_alias"}} for address in addresses)
        items = yield from _send(index, f"{index.path}/_bulk?", encode_lines(lines), len(addresses))
        failed = [(address, item) for address, item in zip(addresses, items, strict=True) if "error" in item]
        conflicts += sum(item["status"] == _CONFLICT for _, item in failed)
        addresses = [address for address, item in failed if item["status"] in BUSY]
        errors = [error_for(item["status"], item["error"]) for _, item in failed if item["status"] != _CONFLICT]
        for error in errors:
            if not (isinstance(error, EngineUnavailableError) and error.transient):
                raise error
        if errors:
            yield Backoff(attempt := attempt + 1, errors[0])
    return conflicts


def delete_where(dialect: Dialect, index: LuceneIndex, where: Filter) -> Steps[None]:
    """Each delete names the version that matched. If a document changed meanwhile, the filter is asked again."""
    attempt = 0
    while True:
        yield from refresh(index, tolerated=(403,))
        position: Any = None
        conflicts, more = 0, True
        while more:
            fetch = {"_source": False, "seq_no_primary_term": True}
            hits, positions, more, _ = yield from scan_hits(dialect, index, where, fetch, position)
            conflicts += yield from delete(index, [version_of(index, hit) for hit in hits])
            position = positions[-1] if positions else None
            yield NextBatch()
        if not conflicts:
            return
        changing = EngineUnavailableError(f"{conflicts} matching documents kept changing, and were not deleted.")
        yield Backoff(attempt := attempt + 1, changing)
