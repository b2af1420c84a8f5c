"""Choosing which of a document's fields to return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from hybridsearcher.documents.paths import put_at, remove_at, value_at
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import RESERVED_PREFIX, Document, Field, Tree

_ABSENT = object()


@dataclass(frozen=True, slots=True)
class Projection:
    """Which fields to return. The id always comes too.

    A dotted path may name a whole object, or an undeclared key inside one.

    Attributes:
        include: The paths to return, or None for all.
        exclude: The paths to leave out of those.
    """

    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    arrays: bool = field(default=False, compare=False)
    """Whether the caller takes dense vectors as numpy arrays. A driver need not look at it."""
    audit: bool = field(default=False, compare=False)
    """Whether a driver should set `STALE` in each document that it would not index as it now stands."""

    @classmethod
    def of(cls, index: IndexInfo, fields: Sequence[str]) -> Projection:
        """Check the caller's choice of fields against the index, and return it as a projection.

        Args:
            index: What `inspect` found.
            fields: The paths that the caller asked for.
        """
        for path in fields:
            node: Field | Tree | None = index.schema.tree
            for depth, name in enumerate(path.split(".")):
                if isinstance(node, dict) and (name in node or depth):
                    node = node.get(name)
                elif node is not None and path != "id" and getattr(node, "kind", None) != "opaque":
                    raise index.schema.unknown_field(path)
            if path in index.unreadable:
                raise UnsupportedError(f"This index can search {shown(path)} but does not keep it to return.")
        return cls(tuple(dict.fromkeys(path for path in fields if path != "id")))

    def wants(self, path: str) -> bool:
        """Whether anything at or below `path` is returned.

        Args:
            path: A dotted path.
        """
        return path not in self.exclude and (
            self.include is None
            or any(
                chosen == path or chosen.startswith(f"{path}.") or path.startswith(f"{chosen}.")
                for chosen in self.include
            )
        )

    def apply(self, document: Document) -> Document:
        """Cut a document down to these fields.

        Args:
            document: A document that may hold more. It may be changed, and the result can share parts with it.
        """
        if self.include is not None:
            whole, document = document, {"id": document["id"]}
            for path in self.include:
                if path in whole:
                    document[path] = whole[path]
                elif (value := value_at(whole, path, _ABSENT)) is not _ABSENT:
                    put_at(document, path, value)
        for path in self.exclude:
            remove_at(document, path)
        return document


ONLY_IDS = Projection(include=())
STORED = Projection(audit=True)
"""As the `fields` of `get` or `scan`: all that the engine stores, for an audit. Two more keys may then come."""
HIDDEN = f"{RESERVED_PREFIX}_hidden"
"""Holds the stored fields that the searcher's `schema=` leaves out."""
STALE = f"{RESERVED_PREFIX}_stale"
"""Says why the engine's index of the document disagrees with its content. Writing the document again mends that."""

Fields: TypeAlias = Sequence[str] | Projection | None
