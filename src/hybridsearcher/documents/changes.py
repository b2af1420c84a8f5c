"""What an update does to a document, and whether a document is as it was."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hybridsearcher.documents import value_at
from hybridsearcher.schema import Document, Id, Schema


@dataclass(slots=True)
class Change:
    """An update of one document.

    Attributes:
        id: The document's id.
    """

    id: Id
    fields: Document
    """The new values, checked, without the id. `merged` gives their meaning."""
    expects: Mapping[str, Any] = field(default_factory=dict)
    """The stored values, by dotted path, from which the searcher worked out `fields`. Usually there are none."""

    def holds_for(self, stored: Document) -> bool:
        """Whether a document still has the values that this change `expects`.

        Args:
            stored: The document as it is stored.
        """
        return all(same_value(value_at(stored, path), value) for path, value in self.expects.items())


def merged(schema: Schema, stored: Document, fields: Document) -> Document:
    """Return a document after an update. Objects are merged at every depth; any other value, None too, replaces.

    Args:
        schema: The index's fields.
        stored: The document as it is stored.
        fields: The new values.
    """
    return _merged(schema.tree, stored, fields)


def _merged(tree: Mapping[str, Any], stored: Document, fields: Document) -> Document:
    result = dict(stored)
    for name, value in fields.items():
        node = tree.get(name, {})
        both_objects = isinstance(node, dict) and type(value) is dict and type(stored.get(name)) is dict
        result[name] = _merged(node, stored[name], value) if both_objects else value
    return result


def same_value(one: Any, other: Any) -> bool:
    """Stricter than ==, since 1, 1.0 and True each read back as written. Vectors are arrays on both sides."""
    if type(one) is not type(other):
        return False
    if type(one) is dict:
        return one.keys() == other.keys() and all(same_value(value, other[name]) for name, value in one.items())
    if type(one) is list:
        return len(one) == len(other) and all(map(same_value, one, other))
    return bool((one == other).all() if hasattr(one, "shape") else one == other)
