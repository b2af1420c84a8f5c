"""What the drivers know of one index or alias, and of the cluster behind it."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

from hybridsearcher.drivers.declared import SCHEMA_FORMAT
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.pending_writes import PendingWrites
from hybridsearcher.drivers.searches import Refusal
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import RESERVED_PREFIX, Field, Schema

Version: TypeAlias = tuple[int, ...]

KEY = f"{RESERVED_PREFIX}_id"
"""A copy of the id with doc values: legs rank on it without reading stored fields, and scans sort on it."""
EMPTY_LISTS = f"{RESERVED_PREFIX}_empty"
"""The paths that hold an empty list, which the engine cannot tell from null."""
MICROSECONDS = f"{RESERVED_PREFIX}_micros"
"""Each datetime again as a number: `date` stops at milliseconds, and `date_nanos` starts in 1970."""
ODD_KEYS = f"{RESERVED_PREFIX}_odd"
"""As JSON text, the objects' undeclared keys that the engine would read as paths or refuse, and null vectors."""
TERMS = f"{RESERVED_PREFIX}_terms"
"""Each text field again, as the terms that our analyser makes of it."""
KEYS = f"{RESERVED_PREFIX}_keys"
"""The undeclared keys of objects, with their values. See `keys`."""
ADDED = f"{RESERVED_PREFIX}_added"
"""No document has it: the names of its properties record what `add_fields` added. See `additions`."""
DIGESTS = f"{RESERVED_PREFIX}_digests"
"""A checksum of each dense vector, by which a writer counts the copies of its own."""
WRITTEN_VECTORS = f"{RESERVED_PREFIX}_written"
"""The vector as it was written, where the graph holds it slightly shifted. See `duplicate_vectors`."""
SEAL = f"{RESERVED_PREFIX}_seal"
"""A keyword that is written as the number 1.00, and indexed as it is spelt. Whatever parses the document and stores it
again, as every update does, spells it 1.0 or 1. See `other_writers`."""
META = "hybridsearcher"
REMOVED = object()


def put_in_copy(source: Json, path: Sequence[str], value: Any) -> None:
    """Set a value, or take it out with `REMOVED`, without changing the objects that `source` shares with its caller."""
    for name in path[:-1]:
        source[name] = dict(source.get(name) or {})
        source = source[name]
    if value is REMOVED:
        del source[path[-1]]
    else:
        source[path[-1]] = value


def parse_version(text: str) -> Version:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """What this login could find out. An empty version is unknown."""

    version: Version = ()
    refusal: Refusal | None = None
    """Why the cluster fuses nothing at all."""
    serverless: bool = False
    """Whether the service lays out the shards itself, and tells nothing about them."""
    pending_writes: PendingWrites | None = None
    """Where there is no `_refresh`, the writes to wait for."""
    lacks: Mapping[str, str] = field(default_factory=dict)
    """The capabilities that no index has here, with the reason."""


@dataclass(frozen=True, slots=True)
class Column:
    """How the engine holds one field."""

    field: Field
    mapping: Json
    exact: str | None = None
    """The engine's field that holds the exact value, if any does."""
    longest: int | None = None
    """`exact` skips values of more characters than this."""
    obstacle: str = "it keeps no exact value"
    """Why there is no `exact`."""

    @property
    def pending(self) -> bool:
        return self.mapping["type"] == "unmapped" and self.exact is not None


@dataclass(slots=True)
class LastCheck:
    """When a reply last showed that the index is still the one described."""

    at: float = field(default_factory=time.monotonic)


@dataclass(slots=True)
class Findings:
    """What searches have found out about the documents. It outlives a description, and threads need no lock for it."""

    documents: int = 0
    """As last counted, up to `LARGE_GRAPH`, and those written since."""
    foreign: Json | None = None
    """If there are documents whose hidden fields are missing or out of date, the query for them."""
    stale_ids: frozenset[str] = frozenset()
    unlisted: bool = False
    """Whether too many are out of date to list, so that every changed document counts as such."""
    shards: int = 0
    read_up_to: dict[int, int] = field(default_factory=dict)
    """For each shard, the sequence number of the last changed document that was read."""
    next_look: float = 0.0
    crowded: dict[str, bool] = field(default_factory=dict)
    """The fields with many equal vectors, each with whether it is small enough to search exactly."""
    next_sample: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class LuceneIndex(IndexInfo):
    cluster: Cluster
    name: str
    path: str
    members: tuple[str, ...]
    """The concrete indexes behind the name."""
    columns: Mapping[str, Column]
    objects: Mapping[str, Json] = field(default_factory=dict)
    """The mappings of the objects by path, and under "" that of the whole document."""
    pending: frozenset[str] = frozenset()
    """Declared by the caller, and waiting for the dynamic mapping to meet a value."""
    own: bool
    """Whether it has this library's hidden fields."""
    helpers: frozenset[str] = frozenset()
    """Which of them: an index of an older format has fewer."""
    format: int = SCHEMA_FORMAT
    meta: Json = field(default_factory=dict)
    """The mapping's `_meta`, which can only be replaced whole."""
    unknown_synonyms: frozenset[str] = frozenset()
    """The text fields whose terms this login cannot make, as it may not read the stored schema."""
    bm25_factor: float = 1.0
    """What turns the engine's BM25 into ours."""
    stored: Schema
    """All the fields that the index has, whatever `schema=` says."""
    vector_holders: tuple[str, ...] = ()
    """The fields that are or hold vectors of any kind."""
    signature: Json = field(default_factory=dict)
    """What must not have changed for this description to hold."""
    last_check: LastCheck = field(default_factory=LastCheck, compare=False)
    findings: Findings = field(default_factory=Findings, compare=False, repr=False)
    key: str | None
    """The field presented as "id"; None for the engine's `_id`."""
    key_values: str | None
    """The field whose doc values hold every key."""
    source_id: bool = False
    """Whether a field named "id" is mapped beside `_id`. A new document repeats its `_id` there, as Haystack's do."""
    hides_id: bool = False
    """Whether a document may hold a field named "id" that is not the key, and that a write must keep."""
    settings: tuple[Json, ...] | None
    """Each member's settings, or None if this login may not read them."""
    alias_filter: Json | None = None
    direct: bool
    """Whether `_id` alone finds a document: one index, no alias filter, no other key and no custom routing."""
    routed: bool = False
    write_alias: str | None = None
    hidden_alias: str | None = None
    """The alias that `create` added. It is the `write_alias` unless the URL names another alias."""
    slow_source_filter: bool = False
    search_extras: Json = field(default_factory=dict)
    source_extras: Json = field(default_factory=dict)
    """What the engine needs in each search body, and in `_source` to return vectors."""

    @property
    def is_alias(self) -> bool:
        return self.members != (self.name,)

    @property
    def shards(self) -> int | None:
        return (self.settings and sum(int(member.get("index.number_of_shards", 1)) for member in self.settings)) or None

    @cached_property
    def by_kind(self) -> Mapping[str, tuple[str, ...]]:
        """The schema's paths for each kind of field that needs work on the way in or out."""
        return _by_kind(self.schema)

    @cached_property
    def stored_by_kind(self) -> Mapping[str, tuple[str, ...]]:
        return _by_kind(self.stored)


def _by_kind(schema: Schema) -> Mapping[str, tuple[str, ...]]:
    kinds = {path: leaf.kind.partition("[")[0] for path, leaf in schema.leaves.items()}
    return {
        kind: tuple(p for p in kinds if kinds[p] == kind) for kind in ("date", "datetime", "list", "dense", "sparse")
    }
