"""Creating and dropping a collection, adding fields to it, and rebuilding it in another layout."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.milvus import catalog, reading, writing
from hybridsearcher.drivers.milvus.attachment import Attachment
from hybridsearcher.drivers.milvus.layout import Collection, Definition, Release
from hybridsearcher.drivers.milvus.requests import Drop, Flush, ListCollections, Rename, SetProperties
from hybridsearcher.drivers.milvus.schema import (
    added_properties,
    create_collection,
    create_indexes,
    needs_columns,
    options_like,
    plan,
)
from hybridsearcher.drivers.steps import NextBatch, Steps
from hybridsearcher.errors import HybridSearchError, IndexNotFoundError, InvalidInputError, UnsupportedError, shown
from hybridsearcher.schema import Schema


def create(attached: Attachment, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
    release = yield from attached.release()
    definition = plan(attached.name, release, schema, options)
    with suppress(IndexNotFoundError):
        yield from attached.definition(indexes=False)
        return False
    return (yield from _make(attached, definition, release, schema, options))


def _make(
    attached: Attachment, definition: Definition, release: Release, schema: Schema, options: Mapping[str, Any]
) -> Steps[bool]:
    try:
        yield create_collection(definition, release, schema, options)
    except HybridSearchError as error:
        if re.search("already exists|duplicate collection", str(error)):
            return False
        raise
    try:
        for request in create_indexes(definition):  # noqa: UP028 - a list cannot be sent the replies
            yield request
        yield from attached.load(definition.name)
    except HybridSearchError:
        yield NextBatch()
        with suppress(HybridSearchError):
            yield Drop(definition.name)
        raise
    return True


def drop(attached: Attachment) -> Steps[None]:
    definition = yield from attached.definition(indexes=False)  # Milvus drops a missing collection without a word.
    if definition.created or definition.name != attached.name:
        yield from _drop_leftovers(attached, definition)
    yield Drop(definition.name)


def _drop_leftovers(attached: Attachment, current: Definition) -> Steps[None]:
    """What a rebuild that was killed has left. The old collection goes only if its successor has the name."""
    names = yield ListCollections(attached.name)
    succeeded = current.created and current.name == attached.name and attached.name in names
    for name in names:
        if name.startswith(attached.successor_prefix) or (name == attached.parked_name and succeeded):
            yield Drop(name)


def upgrade(attached: Attachment, index: Collection) -> Steps[bool]:
    if index.definition.mark and not index.parked:
        yield from _drop_leftovers(attached, index.definition)
        return False
    yield from _rebuild(attached, index, {})
    return True


def add_fields(attached: Attachment, index: Collection, fields: Mapping[str, Any]) -> Steps[None]:
    extended = index.found.extended(fields)
    added = {name: node for name, node in extended.tree.items() if name not in index.found.tree}
    if needs_columns(index, extended):
        yield from _rebuild(attached, index, added)
    elif added:
        # Each has a property of its own, so two processes that add at once cannot undo each other.
        yield SetProperties(index.name, added_properties(added, len(index.definition.added)))
        if (now := (yield from attached.inspect()).found).extended(added) != now:
            raise UnsupportedError(f"The collection {attached.name} was replaced while fields were added to it.")


def _rebuild(attached: Attachment, index: Collection, fields: Mapping[str, Any]) -> Steps[None]:
    """Milvus cannot add a vector column to rows that exist, so they are copied to a collection that takes the name.

    The old one is renamed first. Searchers find it there and go on reading, and no write can reach it and be lost.
    """
    if index.definition.aliases:
        alias = index.definition.aliases[0]
        raise UnsupportedError(
            f"The collection must be rebuilt, which its alias {alias!r} would not follow. Drop that."
        )
    _successor(attached, index, fields)  # A schema that cannot be is refused before anything changes.
    yield from _drop_leftovers(attached, index.definition)
    if not index.parked:
        yield Rename(attached.name, attached.parked_name)
    new = None
    try:
        old = yield from attached.inspect()
        new, options = _successor(attached, replace(old, created=index.created), fields)
        yield NextBatch()
        yield from _make(attached, new.definition, new.release, new.found, options)
        yield from _copy(attached, replace(old, schema=old.found), new)
        yield NextBatch()
        yield Rename(new.name, attached.name)
    except HybridSearchError:
        yield NextBatch()
        with suppress(HybridSearchError):
            yield Rename(attached.parked_name, attached.name)
            if new:
                yield Drop(new.name)
        raise
    yield Drop(attached.parked_name)


def _successor(attached: Attachment, old: Collection, fields: Mapping[str, Any]) -> tuple[Collection, dict[str, Any]]:
    schema = old.found.extended(fields)
    options = options_like(old.definition)
    definition = plan("", old.release, schema, options)
    definition = replace(definition, name=attached.successor_prefix + definition.mark, created=old.created or "1")
    return catalog.describe(definition, old.release, identity=attached.identity), options


def _copy(attached: Attachment, old: Collection, new: Collection) -> Steps[None]:
    position, copied = None, 0
    while (page := (yield from reading.scan(attached, old, None, Projection(None), position))).documents:
        for key, reason in (yield from writing.write(attached, new, page.documents)).rejected.items():
            raise InvalidInputError(
                f"The collection was left as it was, because of the document {shown(key)}. {reason}"
            )
        position, copied = page.positions[-1], copied + len(page.documents)
        yield NextBatch()
    if new.release.python_lite:
        yield Flush(new.name)  # Renaming would do it, and keep quiet about a failure.
    if (count := (yield from reading.count(attached, old, None))) != copied:
        raise UnsupportedError(
            f"The collection was left as it was: it counts {count:,} rows, and {copied:,} were read."
        )
