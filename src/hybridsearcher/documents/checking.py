"""Checking a document against a schema."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from hybridsearcher import values
from hybridsearcher.documents.paths import sets, value_at
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.limits import Limits, past_limit
from hybridsearcher.records import as_mapping
from hybridsearcher.schema import DenseField, Document, Field, Schema, Tree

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
    if type(value) is str or not (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0):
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
