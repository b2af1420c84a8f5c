"""Changing an index of ours in place: new fields, and the hidden fields of the current format."""

from __future__ import annotations

import secrets
from collections.abc import Collection
from dataclasses import replace

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.declared import SCHEMA_FORMAT, stored_schema
from hybridsearcher.drivers.lucene import bulk, mappings
from hybridsearcher.drivers.lucene.analyzers import term_analyzers
from hybridsearcher.drivers.lucene.crowds import Crowds
from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.hidden import staleness
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import DIGESTS, META, LuceneIndex
from hybridsearcher.drivers.lucene.scan import scan_hits
from hybridsearcher.drivers.lucene.sources import source_filter, to_documents, vectors_of
from hybridsearcher.drivers.lucene.visibility import refresh
from hybridsearcher.drivers.steps import Backoff, NextBatch, Steps
from hybridsearcher.errors import EngineUnavailableError, UnsupportedError, WriteError, shown
from hybridsearcher.schema import Schema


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
        index = yield from publish(new, index.stored, analyzers, hidden)
    # Other writers did not fill the new fields until now.
    return (yield from _rewrite_stale(dialect, index)) or outdated


def put_mapping(index: LuceneIndex, properties: Json, meta: Json | None = None) -> Steps[None]:
    needed = len(index.columns) + 2 * mappings.count_fields(properties)
    allowed = int((index.settings or [{}])[0].get(mappings.FIELD_LIMIT, mappings.USUAL_FIELD_LIMIT))
    if needed > allowed:
        yield Http("PUT", f"{index.path}/_settings", encode({mappings.FIELD_LIMIT: allowed + needed}))
    yield Http("PUT", f"{index.path}/_mapping", encode({"properties": properties, **({"_meta": meta} if meta else {})}))


def publish(index: LuceneIndex, schema: Schema, term_fields: Collection[str], properties: Json) -> Steps[LuceneIndex]:
    """Store the schema with its fields, and rename the hidden alias, by which other searchers notice at once."""
    stored = stored_schema(schema, term_fields)
    yield from put_mapping(index, properties, {**index.meta, META: stored})
    [name] = index.members
    alias = index.write_alias
    if alias is not None:
        alias = mappings.write_alias_prefix(name) + secrets.token_hex(4)
        actions = [
            {"add": {"index": name, "alias": alias, "is_hidden": True}},
            {"remove": {"index": name, "alias": index.write_alias}},
        ]
        # Should another process have renamed it first, that serves as well.
        if (yield Http("POST", "/_aliases", encode({"actions": actions}), tolerated=(403, 404))) is None:
            alias = None
    signature = {member: (uuid, stored, options) for member, (uuid, _, options) in index.signature.items()}
    return replace(index, write_alias=alias, signature=signature)


def _rewrite_stale(dialect: Dialect, index: LuceneIndex) -> Steps[bool]:
    """Each write names the version that was read, so it never undoes another's. True if any was needed."""
    fetch = {"_source": source_filter(index, Projection()), "seq_no_primary_term": True}
    crowds, wrote, attempt = Crowds(), False, 0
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
                reply, conflicts = yield from bulk.replace_versions(index, stale, crowds)
                if reply.rejected:
                    key, reason = next(iter(reply.rejected.items()))
                    raise WriteError(
                        f"{shown(key)} could not be written again. {reason}", written=0, rejected=reply.rejected
                    )
                wrote, left = True, left + len(reply.busy) + len(conflicts)
            yield NextBatch()
        if not left:
            yield from refresh(index)
            return wrote
        busy = EngineUnavailableError(f"{left:,} documents kept changing or were turned away. Upgrade again.")
        yield Backoff(attempt := attempt + 1, busy)
