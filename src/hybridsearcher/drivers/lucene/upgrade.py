"""Changing an index of ours in place: new fields, and the hidden fields of the current format."""

from __future__ import annotations

import secrets
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.declared import SCHEMA_FORMAT, stored_schema
from hybridsearcher.drivers.lucene import bulk, mappings
from hybridsearcher.drivers.lucene.additions import record_of
from hybridsearcher.drivers.lucene.analyzers import term_analyzers
from hybridsearcher.drivers.lucene.columns import entries
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.hidden import staleness
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import DIGESTS, META, LuceneIndex
from hybridsearcher.drivers.lucene.scan import scan_hits
from hybridsearcher.drivers.lucene.sources import source_filter, to_documents, vectors_of
from hybridsearcher.drivers.lucene.visibility import refresh
from hybridsearcher.drivers.steps import Backoff, Compute, NextBatch, Steps
from hybridsearcher.errors import EngineUnavailableError, UnsupportedError, WriteError, shown
from hybridsearcher.schema import DenseField, Schema


def upgrade(dialect: Dialect, index: LuceneIndex) -> Steps[bool]:
    """Searches keep to the old fields until every document has the new ones, so a kill at any point is harmless.

    On an index of the current format, it mends the documents that other software wrote.
    """
    index = replace(index, schema=index.stored)
    if index.unreadable:
        raise UnsupportedError(f"An upgrade writes each document again, and would lose {shown(min(index.unreadable))}.")
    outdated = index.format < SCHEMA_FORMAT
    if outdated:
        visible = {path: column.mapping for path, column in index.columns.items()}
        analyzers = term_analyzers(dialect.engine, index.stored, visible)
        hidden = mappings.hidden_properties(index.stored, visible, analyzers, announce=False)
        yield from put_mapping(index, hidden)
        new = replace(index, helpers=frozenset(hidden), term_analyzers=analyzers)
        yield from _rewrite_stale(dialect, new)
        hidden = mappings.hidden_properties(index.stored, visible, analyzers)
        index = yield from _publish(new, hidden)
    # Other writers did not fill the new fields until now.
    return (yield from _rewrite_stale(dialect, index)) or outdated


def put_mapping(index: LuceneIndex, properties: Json, meta: Json | None = None) -> Steps[None]:
    needed = len(index.columns) + 2 * mappings.count_fields(properties)
    allowed = int((index.settings or [{}])[0].get(mappings.FIELD_LIMIT, mappings.USUAL_FIELD_LIMIT))
    if needed > allowed:
        yield Http("PUT", f"{index.path}/_settings", encode({mappings.FIELD_LIMIT: allowed + needed}))
    yield Http("PUT", f"{index.path}/_mapping", encode({"properties": properties, **({"_meta": meta} if meta else {})}))


def _publish(index: LuceneIndex, properties: Json) -> Steps[LuceneIndex]:
    stored = stored_schema(index.stored, index.term_analyzers)
    yield from put_mapping(index, properties, {**index.meta, META: stored})
    alias = yield from _rename_alias(index)
    signature = {member: (uuid, stored, *rest) for member, (uuid, _, *rest) in index.signature.items()}
    return replace(index, write_alias=index.write_alias and alias, signature=signature)


def _rename_alias(index: LuceneIndex) -> Steps[str | None]:
    """By its hidden alias having gone, other searchers notice a change at once."""
    if index.hidden_alias is None:
        return None
    [name] = index.members
    prefix = mappings.write_alias_prefix(name)
    alias = prefix + secrets.token_hex(4)
    # By pattern, since another process may just have renamed it.
    actions = [
        {"remove": {"index": name, "alias": f"{prefix}*"}},
        {"add": {"index": name, "alias": alias, "is_hidden": True}},
    ]
    return alias if (yield Http("POST", "/_aliases", encode({"actions": actions}), tolerated=(403, 404))) else None


def add_fields(dialect: Dialect, index: LuceneIndex, fields: Mapping[str, Any]) -> Steps[None]:
    whole = index.stored.extended(fields) if index.own else Schema({**index.stored.tree, **fields})
    added = Schema({name: whole.tree[name] for name in whole.tree if name in fields or _feeds(whole, fields, name)})
    added_paths = [path for path in added.leaves if path.partition(".")[0] in fields]
    if any(added.leaves[path].kind == "dense" for path in added_paths):
        dialect.check_takes_vectors(index)
    properties = {name: entry for name, entry in mappings.visible_properties(dialect, added).items() if name in fields}
    if not index.own:
        if unkept := [
            p
            for p in added_paths
            if getattr(added.leaves[p], "language", None) or getattr(added.leaves[p], "origin", None)
        ]:
            raise UnsupportedError(
                f"Other software made this index, so it cannot record the language, source or model of {unkept[0]!r}."
            )
        return (yield from put_mapping(index, properties))
    visible = dict(entries({"properties": properties}))
    plain = Schema({name: node for name, node in _without_sources(added).tree.items() if name in fields}, whole.id_type)
    analyzers = term_analyzers(dialect.engine, plain, visible)
    hidden = mappings.hidden_properties(plain, visible, analyzers)
    yield from put_mapping(index, properties | hidden | record_of(added, len(whole.tree), analyzers))
    yield from _rename_alias(index)


def _feeds(schema: Schema, fields: Collection[str], name: str) -> bool:
    """Whether one of these fields is a vector that is made from the top-level field `name`."""
    vectors = (field for path, field in schema.of_type(DenseField).items() if path.partition(".")[0] in fields)
    return any(source.partition(".")[0] == name for field in vectors for source in field.source or ())


def _without_sources(schema: Schema) -> Schema:
    return schema.with_leaves(lambda _, leaf: DenseField(leaf.dim) if isinstance(leaf, DenseField) else leaf)


def _rewrite_stale(dialect: Dialect, index: LuceneIndex) -> Steps[bool]:
    """Each write names the version that was read, so it never undoes another's. True if any was needed."""
    fetch = {"_source": source_filter(index, Projection()), "seq_no_primary_term": True}
    writer, wrote, attempt = bulk.Writer(), False, 0
    while True:
        yield from refresh(index)
        position, size, more, left = None, None, True, 0
        while more:
            hits, positions, more, size = yield from scan_hits(dialect, index, None, fetch, position, size)
            position = positions[-1] if positions else None
            stale = [
                (hit, document)
                for hit, document in zip(hits, to_documents(index, hits), strict=True)
                if staleness(index, document, hit["_source"])
                or (DIGESTS not in hit["_source"] and vectors_of(index, document))
            ]
            if stale:
                actions, documents = [{"index": bulk.version_of(index, hit)} for hit, _ in stale], [d for _, d in stale]
                body = yield Compute(partial(writer.encode, index, actions, documents, {}))
                reply = yield from writer.send(index, [document["id"] for document in documents], body, WriteReply())
                if reply.rejected:
                    key, reason = next(iter(reply.rejected.items()))
                    raise WriteError(
                        f"{shown(key)} could not be written again. {reason}", written=0, rejected=reply.rejected
                    )
                wrote, left = True, left + len(reply.busy) + len(reply.stale)
            yield NextBatch()
        if not left:
            yield from refresh(index)
            return wrote
        busy = EngineUnavailableError(f"{left:,} documents kept changing or were turned away. Upgrade again.")
        yield Backoff(attempt := attempt + 1, busy)
