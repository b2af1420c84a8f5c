"""Updates and writes that depend on what is stored. None uses a script, which a cluster may not run."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from hybridsearcher.documents import Projection, put_at, sets, value_at
from hybridsearcher.documents.changes import Change, merged
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.lucene import bulk
from hybridsearcher.drivers.lucene.fetching import hits_by_key, locate
from hybridsearcher.drivers.lucene.freshness import confirmed
from hybridsearcher.drivers.lucene.hidden import DERIVED
from hybridsearcher.drivers.lucene.http import Json, encode_lines
from hybridsearcher.drivers.lucene.index import MICROSECONDS, ODD_KEYS, TERMS, LuceneIndex
from hybridsearcher.drivers.lucene.searching import checked
from hybridsearcher.drivers.lucene.sources import key_of, source_filter, to_documents, to_source
from hybridsearcher.drivers.lucene.visibility import refresh
from hybridsearcher.drivers.steps import Compute, Steps
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Id

_ENGINE_RETRIES = 5
_SELF_CONTAINED = ("text", "str", "int", "float", "bool", "date", "datetime")
"""A new value of these kinds says all that the hidden fields need."""


def update(
    index: LuceneIndex, changes: Sequence[Change], where: Filter | None, writer: bulk.Writer
) -> Steps[WriteReply]:
    """Most changes go to the engine's own merge unread. The others name the version that they were worked out from."""
    plain = {name for name, node in index.schema.tree.items() if getattr(node, "kind", None) in _SELF_CONTAINED}
    replaced = _replaced_whole(index)
    groups: tuple[list[Change], ...] = [], [], []
    blind, partly, wholly = groups
    for change in changes:
        unread = index.direct and where is None and not change.expects and change.fields.keys() <= plain
        (blind if unread else partly if replaced.isdisjoint(change.fields) else wholly).append(change)
    reply, reads = WriteReply(), []
    if (partly or wholly) and (where is not None or not index.direct or index.source_extras):
        yield from refresh(index, tolerated=(403,))  # Only a search can find these, and it must see every write.
    for group in filter(None, groups[1:]):
        fields = Projection() if group is wholly else Projection(None, index.schema.vectors)
        found = yield from _read(index, [change.id for change in group], where, source_filter(index, fields))
        by_id = {change.id: change for change in group}
        pairs = list(zip(found, to_documents(index, found), strict=True))
        reply.absent += by_id.keys() - {stored["id"] for _, stored in pairs}
        reply.stale += (stale := {stored["id"] for _, stored in pairs if not by_id[stored["id"]].holds_for(stored)})
        reads += [(by_id[old["id"]], hit, old, group is wholly) for hit, old in pairs if old["id"] not in stale]

    def encode() -> bytes:
        lines: list[Json] = []
        for change in blind:
            address = {"_id": str(change.id), "retry_on_conflict": _ENGINE_RETRIES}
            lines += [{"update": address}, {"doc": _blind_patch(index, change)}]
        for change, hit, stored, whole in reads:
            document, address = merged(index.schema, stored, change.fields), bulk.version_of(index, hit)
            if whole:
                lines += [{"index": address}, _whole_source(index, change, hit["_source"], document, writer)]
            else:
                lines += [{"update": address}, {"doc": _patch(index, change, document)}]
        return encode_lines(lines)

    if keys := [*(change.id for change in blind), *(change.id for change, *_ in reads)]:
        yield from writer.send(index, keys, (yield Compute(encode)), reply)
    return reply


def _read(index: LuceneIndex, ids: Sequence[Id], where: Filter | None, source: Json | bool) -> Steps[list[Json]]:
    return confirmed(index, checked(index, [where], hits_by_key(index, ids, where, source, versions=True)))


def _replaced_whole(index: LuceneIndex) -> set[str]:
    """The top-level fields to which the engine's merge would give another meaning, or that hold a vector.

    It would merge a sparse vector or an opaque value, and in others' documents leave a key such as "a.b" beside "a".
    """
    paths = [path for path, leaf in index.schema.leaves.items() if leaf.kind in ("dense", "sparse", "opaque")]
    objects = [name for name, node in index.schema.tree.items() if isinstance(node, dict) and not index.own]
    return {path.partition(".")[0] for path in [*paths, *index.vector_holders, *objects]}


def _blind_patch(index: LuceneIndex, change: Change) -> Json:
    patch = to_source(index, {"id": change.id, **change.fields}, {})
    patch.pop("id", None)
    for name in (name for name, value in change.fields.items() if value is None and index.own):
        if name in index.term_analyzers:
            put_at(patch, f"{TERMS}.{name}", None)
        elif name in index.stored_by_kind["datetime"]:
            put_at(patch, f"{MICROSECONDS}.{name}", None)
    return patch


def _patch(index: LuceneIndex, change: Change, document: Document) -> Json:
    new = to_source(index, document, {})
    patch = {name: new[name] for name in change.fields if name in new}
    if index.own:
        for name in index.helpers & {*DERIVED, ODD_KEYS}:
            patch[name] = new.get(name)
        # The engine merges these two, so a value that has gone must be cleared by name.
        for holder, paths in ((TERMS, index.term_analyzers), (MICROSECONDS, index.stored_by_kind["datetime"])):
            patch.pop(holder, None)
            for path in (f"{holder}.{path}" for path in paths if sets(change.fields, path)):
                put_at(patch, path, value_at(new, path))
    return patch


def _whole_source(index: LuceneIndex, change: Change, old: Json, document: Document, writer: bulk.Writer) -> Json:
    if index.own:
        return writer.source_of(index, document, {})
    # What the change does not name keeps the spelling that other software gave it.
    new = to_source(index, document, {})
    kept = {name: value for name, value in old.items() if name.partition(".")[0] not in change.fields}
    return kept | {name: value for name, value in new.items() if name.partition(".")[0] in change.fields}


def write_within(
    index: LuceneIndex, documents: Sequence[Document], where: Filter, writer: bulk.Writer
) -> Steps[WriteReply]:
    """A document replaces the very version that passed the filter, or is created where its id is free."""
    keys = [document["id"] for document in documents]
    yield from refresh(index, tolerated=(403,))
    taken = {key_of(index, hit) for hit in (yield from locate(index, keys, None, False))}
    source = source_filter(index, Projection(("id",) if index.hides_id else ()))
    passing = {key_of(index, hit): hit for hit in (yield from _read(index, keys, where, source))}
    kept: dict[Id, Any] = {key: hit["_source"]["id"] for key, hit in passing.items() if "id" in hit.get("_source", {})}
    reply = WriteReply(outside=[key for key in keys if key in taken and key not in passing])
    if documents := [document for document in documents if document["id"] in passing or document["id"] not in taken]:
        keys = [document["id"] for document in documents]
        actions = [
            {"index": bulk.version_of(index, passing[key])} if key in passing else {"create": {"_id": str(key)}}
            for key in keys
        ]
        body = yield Compute(partial(writer.encode, index, actions, documents, kept))
        yield from writer.send(index, keys, body, reply)
    reply.busy += reply.stale
    reply.stale = []
    return reply
