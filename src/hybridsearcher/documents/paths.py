"""Reading and changing the values of a document by their dotted paths."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from hybridsearcher.schema import DenseField, Document, Tree


def value_at(document: Mapping[str, Any], path: str, default: Any = None) -> Any:
    """Return the value at a dotted path.

    Args:
        document: Any document.
        path: A dotted path.
        default: What to return if the path ends early.
    """
    value: Any = document
    for name in path.split("."):
        if not isinstance(value, Mapping) or name not in value:
            return default
        value = value[name]
    return value


def sets(fields: Mapping[str, Any], path: str) -> bool:
    """Whether an update with these fields sets the value at a dotted path, or clears an object that holds it."""
    name, _, rest = path.partition(".")
    return name in fields and (not rest or fields[name] is None or sets(fields[name], rest))


def put_at(document: Document, path: str, value: Any) -> None:
    """Set the value at a dotted path, and make any objects on the way.

    Args:
        document: The document to change.
        path: A dotted path.
        value: The new value.
    """
    *parents, name = path.split(".")
    for parent in parents:
        if not isinstance(document.get(parent), dict):
            document[parent] = {}
        document = document[parent]
    document[name] = value


def remove_at(document: Document, path: str) -> None:
    if "." not in path:
        document.pop(path, None)
        return
    parent, _, name = path.rpartition(".")
    if isinstance(holder := value_at(document, parent), dict):
        holder.pop(name, None)


def source_text(document: Mapping[str, Any], field: DenseField) -> str:
    """The text that the vector is made from."""
    values = (value_at(document, path) for path in field.source or ())
    return " ".join(filter(None, (" ".join(value) if isinstance(value, list) else value for value in values)))


def nest_dotted_keys(tree: Tree, holder: Document) -> None:
    """Turn {"a.b": 1} into {"a": {"b": 1}}, where the schema declares that path and nothing is in its way."""
    for name in [name for name in holder if "." in name and value_at(tree, name) is not None]:
        if _is_free(holder, name.split(".")):
            put_at(holder, name, holder.pop(name))
    for name, value in holder.items():
        if type(value) is dict and isinstance(branch := tree.get(name), dict):
            nest_dotted_keys(branch, value)


def _is_free(holder: object, path: list[str]) -> bool:
    return bool(path) and isinstance(holder, dict) and (path[0] not in holder or _is_free(holder[path[0]], path[1:]))


def size_of(values: Iterable[Any]) -> int:
    """About how many bytes the values take, at four for each float of an array."""
    size = 0
    for value in values:
        if (kind := type(value)) is str:
            size += len(value) if value.isascii() else 3 * len(value)
        elif kind is dict:
            size += size_of(value) + size_of(value.values())
        else:
            size += size_of(value) if kind is list else getattr(value, "nbytes", 8)
    return size
