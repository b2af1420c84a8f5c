"""Checking a document against a schema, and choosing which of its fields to return."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from hybridsearcher import values
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.limits import Limits, past_limit
from hybridsearcher.records import as_mapping
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import RESERVED_PREFIX, DenseField, Document, Field, Schema, Tree

_Check: TypeAlias = Callable[[Any], Any]
_PLAIN_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "int": values.as_int,
    "float": values.as_float,
    "bool": values.as_bool,
    "date": values.as_date,
    "datetime": values.as_datetime,
    "sparse": values.as_sparse,
    "opaque": values.as_json,
}
_ITEM_CHECKS: dict[str, Callable[[str, Any], Any]] = {"list[int]": values.as_int, "list[float]": values.as_float}
_ABSENT = object()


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


class DocumentChecker:
    """Gives a checked copy of a document, or raises `InvalidInputError` with the cause.

    In the copy a dense vector is a float32 array and a datetime is in UTC. Vectors named in `optional` may be absent.
    A `partial` document is an update, which may leave out any field, but cannot clear a vector that is required.
    """

    def __init__(
        self,
        schema: Schema,
        limits: Limits,
        optional: Sequence[str] = (),
        *,
        text_lists: bool = True,
        partial: bool = False,
    ) -> None:
        self._text_lists, self._partial = text_lists, partial
        self._schema = schema
        self._limits = limits
        self._required = [path for path in schema.required_vectors if path not in optional]
        self._checks = self._object_checks(schema.tree, "")
        self._checks["id"] = lambda key: values.as_id(key, schema.id_type, limits.id_bytes)

    def __call__(self, given: Any) -> Document:
        if (document := given if type(given) is dict else as_mapping(given, only_set=self._partial)) is None:
            raise values.wrong_type("A document", 'a dict with an "id"', given)
        if document.get("id") is None:
            raise InvalidInputError('The document has no "id".')
        checked = {}
        for name, value in document.items():
            if (check := self._checks.get(name)) is None:
                raise self._schema.unknown_field(name)
            checked[name] = None if value is None else check(value)
        for path in self._required:
            if (
                checked.get(path) is None
                and value_at(checked, path) is None
                and (not self._partial or sets(checked, path))
            ):
                raise InvalidInputError(f"The vector {path!r} is required.")
        return checked

    def _object_checks(self, tree: Tree, prefix: str) -> dict[str, _Check]:
        return {
            name: partial(_as_object, prefix + name, self._object_checks(node, f"{prefix}{name}."))
            if isinstance(node, dict)
            else self._leaf_check(prefix + name, node)
            for name, node in tree.items()
        }

    def _leaf_check(self, path: str, leaf: Field) -> _Check:
        what, max_bytes = f"The field {path!r}", self._limits.value_bytes.get(path)
        if isinstance(leaf, DenseField):
            return lambda value: values.as_dense(what, value, leaf)
        if leaf.kind == "text":
            return partial(_as_text, what, max_bytes, self._text_lists)
        if leaf.kind == "str":
            return lambda value: values.as_str(what, value, max_bytes)
        if leaf.kind.startswith("list"):
            check = _ITEM_CHECKS.get(leaf.kind) or partial(values.as_str, max_bytes=max_bytes)
            return partial(_as_items, path, check, self._limits.list_items.get(path))
        return partial(_PLAIN_CHECKS[leaf.kind], what)


def _as_text(what: str, max_bytes: int | None, lists: bool, value: Any) -> str | list[str]:
    if type(value) is str or not (isinstance(value, list | tuple) or getattr(value, "ndim", 0)):
        return values.as_str(what, value, max_bytes)
    if not lists:
        raise InvalidInputError(f"{what} must be a str: this index lacks the capability 'text_lists'.")
    items = [values.as_str(f"{what} has an item that", item) for item in values.as_list(what, value)]
    values.as_str(what, " ".join(items), max_bytes)
    return items


def _as_items(path: str, check: Callable[[str, Any], Any], max_items: int | None, value: Any) -> list[Any]:
    items = values.as_list(f"The field {path!r}", value)
    if max_items is not None and len(value) > max_items:
        raise past_limit(f"The length of {path!r}", len(value), max_items, " items")
    what = f"An item of {path!r}"
    return [check(what, item) for item in items]


def _as_object(path: str, checks: Mapping[str, _Check], value: object) -> Document:
    if (mapping := as_mapping(value)) is None:
        raise values.wrong_type(f"The field {path!r}", "a dict", value)
    checked = {}
    for name, item in values.with_text_keys(f"The field {path!r}", mapping).items():
        if name in checks:
            checked[name] = None if item is None else checks[name](item)
        else:
            checked[name] = values.as_json(f"The field '{path}.{name[:80]}'", item)
    return checked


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
