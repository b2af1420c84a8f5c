"""The record of the fields that `add_fields` gave an index of ours.

The stored schema is in `_meta`, which can only be replaced whole, so of two processes one would lose its field. The
engine does merge properties atomically. So each call adds an empty one too, whose name spells the new fields' schema.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Collection, Mapping
from typing import Any

from hybridsearcher.documents import value_at
from hybridsearcher.drivers.declared import Stored, read_stored, stored_schema
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import ADDED
from hybridsearcher.schema import Schema


def record_of(added: Schema, place: int, term_fields: Collection[str]) -> Json:
    """The properties that record these fields. `place` keeps the calls in order."""
    spelt = base64.urlsafe_b64encode(zlib.compress(stored_schema(added, term_fields).encode())).decode()
    return {ADDED: {"properties": {f"{place:05}-{spelt}": {"type": "object", "enabled": False}}}}


def records_in(mapping: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(sorted(value_at(mapping, f"properties.{ADDED}.properties") or ()))


def with_additions(stored: Stored, records: Collection[str]) -> Stored:
    tree, analyzers = dict(stored.schema.tree), dict(stored.analyzers)
    for record in records:
        added = read_stored(zlib.decompress(base64.urlsafe_b64decode(record.partition("-")[2])).decode())
        analyzers |= {path: analyzer for path, analyzer in added.analyzers.items() if path.split(".")[0] not in tree}
        tree |= {name: node for name, node in added.schema.tree.items() if name not in tree}
    return Stored(Schema(tree, stored.schema.id_type), stored.format, analyzers) if records else stored
