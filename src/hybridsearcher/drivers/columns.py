"""Nested documents as rows, for engines with fixed columns."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from hybridsearcher.documents import put_at
from hybridsearcher.schema import Document, Schema, Tree
from hybridsearcher.values import EPOCH

_MICROSECOND = timedelta(microseconds=1)


def split(schema: Schema, document: Document) -> tuple[dict[str, Any], Document]:
    """Take a document apart into its declared values that are not null, by path, and the rest as JSON-safe data.

    Neither holds the id. The rest has undeclared keys, opaque fields, explicit Nones and empty objects, so that `join`
    restores the document.

    Args:
        schema: The index's fields.
        document: A checked document.
    """
    columns: dict[str, Any] = {}
    rest = _take_columns(schema.tree, document, "", columns)
    del rest["id"]
    return columns, rest


def join(key: str | int, columns: Mapping[str, Any], rest: Document) -> Document:
    """Restore the document that `split` took apart.

    Args:
        key: Its id.
        columns: Its declared values by path. One that is None is left out.
        rest: All the other values.
    """
    document = {"id": key, **rest}
    for path, value in columns.items():
        if value is not None:
            put_at(document, path, value)
    return document


def _take_columns(tree: Tree, values: Document, prefix: str, columns: dict[str, Any]) -> Document:
    rest = {}
    for name, value in values.items():
        node = tree.get(name)
        if isinstance(node, dict) and value:
            if inner := _take_columns(node, value, f"{prefix}{name}.", columns):
                rest[name] = inner
        elif node is None or value is None or isinstance(node, dict) or node.kind == "opaque":
            rest[name] = value
        else:
            columns[prefix + name] = value
    return rest


def to_microseconds(moment: datetime) -> int:
    """Convert a time to microseconds since 1970.

    Args:
        moment: A datetime with a time zone.
    """
    return (moment - EPOCH) // _MICROSECOND


def from_microseconds(count: int) -> datetime:
    """Convert microseconds since 1970 to a datetime in UTC.

    Args:
        count: The microseconds.
    """
    return EPOCH + count * _MICROSECOND
