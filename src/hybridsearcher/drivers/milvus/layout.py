"""Where a collection keeps each field: what filters, rows and searches need to know of it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import Schema

MAX_HITS = 16_384
MAX_VARCHAR_BYTES = 65_535
MAX_JSON_BYTES = 65_536

LITE = "milvus_lite"
"""How Lite's version starts."""

DYNAMIC = "$meta"
# The hidden columns of a collection that we created.
REST = "_hs_rest"
NULLS = "_hs_nulls"
"""From format 2 its name ends in the creation mark, so a request that was built for an earlier collection fails."""
KEYS = "_hs_keys"
TERMS = "_hs_terms_"
ALL_TEXT = "_hs_text"
"""Only in format 1: the top-level text fields, joined."""
# Only on Lite.
WEIGHTS = "_hs_weights"
TAGS = "_hs_tags"
DRAW = "_hs_draw"
DRAWS = 2**31
"""`DRAW` is a hash of the id below this, by which the rows are cut into random slices."""
NO_VECTOR = "_hs_no_vector"

METRICS = {"cosine": "COSINE", "l2": "L2", "ip": "IP"}

# Words of the expression language, and the server's system fields.
_RESERVED = (
    "and|or|not|in|like|is|null|exists|iso|interval|true|false|rowid|timestamp|threshold|minimum_should_match"
    "|random_sample|element_filter|(json|array|st|match)_.*|.*_match.*"
)
USABLE_NAME = re.compile(rf"(?!({_RESERVED})$)[a-z][a-z0-9_]{{0,199}}", re.IGNORECASE | re.ASCII)


class DataType(IntEnum):
    """The column types that have a meaning here, by their numbers in Milvus's schema.proto."""

    BOOL = 1
    INT8 = 2
    INT16 = 3
    INT32 = 4
    INT64 = 5
    FLOAT = 10
    DOUBLE = 11
    VARCHAR = 21
    ARRAY = 22
    JSON = 23
    TEXT = 25
    TIMESTAMPTZ = 26
    BINARY_VECTOR = 100
    FLOAT_VECTOR = 101
    FLOAT16_VECTOR = 102
    BFLOAT16_VECTOR = 103
    SPARSE_FLOAT_VECTOR = 104
    INT8_VECTOR = 105


DENSE_TYPES = (DataType.FLOAT_VECTOR, DataType.FLOAT16_VECTOR, DataType.BFLOAT16_VECTOR)

FILLERS: dict[int, Any] = {
    DataType.BOOL: False,
    DataType.INT64: 0,
    DataType.DOUBLE: 0.0,
    DataType.VARCHAR: "",
    DataType.ARRAY: (),
}
"""What our columns hold for null. A flag in the `NULLS` array tells it apart, which keeps filters two-valued: Milvus's
own nulls follow different rules from release to release, and 2.5 allows none in a text column."""


@dataclass(frozen=True)
class Release:
    """The kind of Milvus that answers: a server, Lite 3 (written in Python) or Lite 2 (the server's C++ core)."""

    version: str

    @cached_property
    def number(self) -> tuple[int, ...]:
        if self.zilliz and (line := re.search(r"Milvus (\d+)\.(\d+)", self.version)):
            return int(line[1]), int(line[2]), 999  # It names no patch, and is kept at the newest.
        found = re.search(r"\d+(\.\d+)+", self.version)
        return tuple(map(int, found[0].split("."))) if found else ()

    @cached_property
    def zilliz(self) -> bool:
        return "zilliz" in self.version.lower() or "compatible with milvus" in self.version.lower()

    @property
    def max_hits(self) -> int:
        """For one query. Zilliz Cloud does not tell its plan, so the limits of Free and Serverless apply to all."""
        return 1_024 if self.zilliz else MAX_HITS

    @property
    def max_queries(self) -> int:
        """For one call."""
        return 10 if self.zilliz else 256

    @cached_property
    def lite(self) -> bool:
        return self.version.startswith(LITE)

    @cached_property
    def python_lite(self) -> bool:
        return self.lite and self.number >= (3,)

    @cached_property
    def old_lite(self) -> bool:
        return self.lite and not self.python_lite


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    type: int
    element: int = 0
    nullable: bool = False
    has_default: bool = False
    params: Mapping[str, str] = field(default_factory=dict)
    index: Mapping[str, Any] = field(default_factory=dict)
    """The parameters of its index, such as index_type and metric_type."""


@dataclass(frozen=True)
class Definition:
    """A collection in Milvus's terms, as planned here or as the engine describes it."""

    name: str
    primary: str
    columns: Mapping[str, Column]
    """By name."""
    bm25: Mapping[str, str]
    """The output column of each BM25 function, by its input column."""
    stored_schema: str | None
    dynamic: bool = False
    read_only: str | None = None
    number: int = 0
    """The server's id for it. Lite has none."""
    consistency_level: str = "Bounded"
    shards: int = 1
    aliases: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    """The stored schema of each field that was added without a column, in order."""
    created: str = ""
    """The creation mark that it took over when it was rebuilt."""

    @property
    def strong(self) -> bool:
        return self.consistency_level == "Strong"

    @cached_property
    def nulls(self) -> str:
        return next((name for name in self.columns if name.startswith(NULLS)), NULLS)

    @cached_property
    def mark(self) -> str:
        return self.nulls.removeprefix(NULLS).lstrip("_")


class TermPlace(NamedTuple):
    """Where a text field's terms are. See `terms.py`."""

    column: str
    prefix: str


@dataclass(frozen=True, kw_only=True)
class Collection(IndexInfo):
    name: str
    release: Release
    ours: bool
    found: Schema
    """The collection's own schema, whatever the caller declares."""
    primary: Column
    key: Column
    """The column presented as "id": the primary key, unless `id_field` names another."""
    columns: Mapping[str, Column]
    """By path. A declared path that is not here lies inside a JSON column, or among the dynamic fields."""
    internal: Mapping[str, Column]
    """By name: the columns that are no field of the schema."""
    bm25: Mapping[str, str]
    """The column to search, by the path of a text field or by `ALL_TEXT`."""
    joined: tuple[str, ...] = ()
    """The text fields that `ALL_TEXT` holds."""
    term_places: Mapping[str, TermPlace]
    parked: bool = False
    """Whether it is being rebuilt, and so has another name."""
    definition: Definition = field(repr=False)
    file_stamp: str = ""
    """For a Lite folder, what changes whenever the collection is made or altered."""

    @cached_property
    def nulls(self) -> str:
        return self.definition.nulls

    @property
    def dynamic(self) -> bool:
        return self.definition.dynamic

    @cached_property
    def weighted(self) -> bool:
        """Whether text is scored by `weights.py`, and not by Milvus's BM25."""
        return WEIGHTS in self.internal

    @cached_property
    def null_flags(self) -> Mapping[str, int]:
        """Each column's place in `NULLS`, by name."""
        required = self.found.required_vectors
        flagged = [column.name for path, column in self.columns.items() if self.ours and path not in required]
        return {name: place for place, name in enumerate(flagged)}

    @property
    def some_key(self) -> str | int:
        """A value of the primary key's type."""
        return "" if self.primary.type == DataType.VARCHAR else 0
