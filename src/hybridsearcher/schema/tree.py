"""`Schema`: a tree of fields and the type of the ids, with its JSON form."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from hybridsearcher.errors import InvalidInputError, UnknownFieldError, shown
from hybridsearcher.limits import (
    MAX_OBJECT_DEPTH,
    check_text,
    past_limit,
)
from hybridsearcher.schema.fields import DenseField, Field, OpaqueField, ScalarField, ScalarKind, SparseField, TextField

Id: TypeAlias = str | int
Document: TypeAlias = dict[str, Any]
Tree: TypeAlias = "dict[str, Field | Tree]"
FieldT = TypeVar("FieldT", bound=Field)

RESERVED_PREFIX = "_hs"
"""Drivers name their own hidden columns with this."""

_SCALAR_KINDS: dict[Any, ScalarKind] = {
    str: "str",
    int: "int",
    float: "float",
    bool: "bool",
    date: "date",
    datetime: "datetime",
    list[str]: "list[str]",
    list[int]: "list[int]",
    list[float]: "list[float]",
}
_CLASSES: dict[str, Any] = {cls.kind: cls for cls in (TextField, DenseField, SparseField, OpaqueField)}


class Schema:
    """The fields of an index.

    A name has no dot, and does not start with `$` or `_hs`.

    Args:
        fields: The type of each field by name: a `TextField`, `DenseField` or `SparseField`, or a plain type such as
            `int` or `list[str]`. A nested mapping declares an object, and `dict` is an object with nothing declared.
        id_type: The type of the ids, `str` or `int`.

    Attributes:
        tree: The declaration, with every type as a field object.
        leaves: Those field objects by dotted path.
    """

    def __init__(self, fields: Mapping[str, Any], id_type: type[str] | type[int] = str) -> None:
        if id_type is not str and id_type is not int:
            raise InvalidInputError(f"id_type is str or int, not {shown(id_type)}.")
        if not isinstance(fields, Mapping):
            raise InvalidInputError(f"A schema maps names to field types, not {shown(fields)}.")
        if "id" in fields:
            raise InvalidInputError('"id" is every document\'s key and is not declared; give its type as id_type.')
        self.id_type = id_type
        self.tree = _parse_object(fields, "")
        self.fields = _declaration(self.tree)
        self.leaves: dict[str, Field] = dict(_leaves(self.tree, ""))
        for path, dense in self.of_type(DenseField).items():
            for name in dense.source or ():
                if name not in self.leaves or self.leaves[name].kind not in ("text", "str"):
                    raise InvalidInputError(f"The source of {path!r} names {shown(name)}, which is not a text field.")

    def of_type(self, cls: type[FieldT]) -> dict[str, FieldT]:
        """The fields of one class, by dotted path.

        Args:
            cls: A class such as `TextField`.
        """
        return {path: leaf for path, leaf in self.leaves.items() if isinstance(leaf, cls)}

    @cached_property
    def vectors(self) -> tuple[str, ...]:
        """The paths of the dense and sparse fields."""
        return tuple(path for path, leaf in self.leaves.items() if leaf.kind in ("dense", "sparse"))

    @cached_property
    def required_vectors(self) -> tuple[str, ...]:
        """The paths of the vectors that every document must have."""
        return tuple(path for path in self.vectors if getattr(self.leaves[path], "required", True))

    def is_undeclared(self, path: str) -> bool:
        """Whether the path names a key inside an object that the schema does not declare.

        Args:
            path: A dotted path.
        """
        node: Field | Tree = self.tree
        for name in path.split(".", MAX_OBJECT_DEPTH + 1):
            if not isinstance(node, dict):
                return False
            if name not in node:
                return node is not self.tree
            node = node[name]
        return False

    def extended(self, fields: Mapping[str, Any]) -> Schema:
        """Return the schema with further top-level fields at its end.

        Args:
            fields: Their types by name. A field that the schema already has must have the same type.
        """
        for name, node in _parse_object(fields, "").items():
            if isinstance(self.tree.get(name), dict) and self.tree[name] != node:
                raise InvalidInputError(
                    f"The object {name!r} exists. Any key inside it can be stored and filtered without being added."
                )
            if self.tree.get(name, node) != node:
                raise InvalidInputError(f"The field {name!r} exists as {_as_code(self.tree[name])}.")
        added = {name: node for name, node in fields.items() if name not in self.tree}
        return Schema({**self.tree, **added}, self.id_type)

    def with_leaves(self, change: Callable[[str, Field], Field]) -> Schema:
        """Return the schema with each field replaced.

        Args:
            change: Called as `change(path, field)`, and returns the new field.
        """

        def changed(tree: Tree, prefix: str) -> Tree:
            return {
                name: changed(node, f"{prefix}{name}.") if isinstance(node, dict) else change(prefix + name, node)
                for name, node in tree.items()
            }

        return Schema(changed(self.tree, ""), self.id_type)

    def leaf(self, path: str) -> Field:
        """The field at a path. An unknown one raises `InvalidInputError`.

        Args:
            path: A dotted path.
        """
        try:
            return self.leaves[path]
        except KeyError:
            raise self.unknown_field(path) from None

    def unknown_field(self, path: object) -> InvalidInputError:
        """The error to raise for a field that the schema does not have.

        Args:
            path: The path that was asked for.
        """
        *parents, name = str(path).split(".", MAX_OBJECT_DEPTH)
        holder: Any = self.tree
        for parent in parents:
            holder = holder.get(parent) if isinstance(holder, dict) else None
        if isinstance(holder, dict) and isinstance(holder.get(name), dict):
            return InvalidInputError(f"{shown(path)} is an object; name a field inside it by its dotted path.")
        close = difflib.get_close_matches(str(path)[:200], self.leaves, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The schema declares {shown(list(self.leaves))}."
        if parents and isinstance(holder, dict):
            hint += " An object's undeclared keys can be filtered, but only declared fields can be searched."
        return UnknownFieldError(f"Unknown field {shown(path)}. {hint}")

    def to_dict(self) -> dict[str, Any]:
        """The same data in a form that JSON can hold."""
        return {"id_type": self.id_type.__name__, "fields": _object_to_dict(self.tree)}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Schema:
        """Read a schema from its JSON form.

        Args:
            data: What `to_dict` gave.
        """
        try:
            return cls(_object_from_dict(data["fields"]), int if data["id_type"] == "int" else str)
        except (KeyError, TypeError, AttributeError, RecursionError) as error:
            lack = f"{error} is missing or unknown" if isinstance(error, KeyError) else f"it is {shown(data)}"
            raise InvalidInputError(f"Not a schema in the form that Schema.to_dict() gives: {lack}.") from error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and (self.tree, self.id_type) == (other.tree, other.id_type)

    def __hash__(self) -> int:
        return hash(frozenset(self.leaves.items()))

    def __repr__(self) -> str:
        return f"Schema({_as_code(self.tree)}{', id_type=int' if self.id_type is int else ''})"


def can_name_field(name: str) -> bool:
    """Whether a schema could declare a top-level field with this name.

    Args:
        name: A column's or a key's name.
    """
    return name not in ("", "id") and "." not in name and not name.startswith(("$", RESERVED_PREFIX))


def _parse_object(fields: Mapping[str, Any], prefix: str) -> Tree:
    if prefix.count(".") > MAX_OBJECT_DEPTH:
        raise past_limit("The depth of a schema's objects", prefix.count("."), MAX_OBJECT_DEPTH)
    tree: Tree = {}
    for name, declared in fields.items():
        if not isinstance(name, str) or not name or "." in name or name.startswith(("$", RESERVED_PREFIX)):
            raise InvalidInputError(
                f"{shown(name)} cannot name a field: a name is text with no dot (nest a mapping for an object), "
                f'and does not start with "$" or "{RESERVED_PREFIX}".'
            )
        check_text(f"The field name {shown(name)}", name)
        if isinstance(declared, Field):
            tree[name] = declared
        elif isinstance(declared, Mapping):
            tree[name] = _parse_object(declared, f"{prefix}{name}.")
        elif declared is dict:
            tree[name] = {}
        elif kind := next((kind for type_, kind in _SCALAR_KINDS.items() if type_ == declared), None):
            tree[name] = ScalarField(kind)
        else:
            raise InvalidInputError(
                f"The field {shown(prefix + name)} has the type {shown(declared)}. Use TextField(), DenseField(dim), "
                f"SparseField(), {', '.join(_SCALAR_KINDS.values())}, dict or a nested mapping."
            )
    return tree


def _is_plain(node: Field) -> bool:
    return isinstance(node, ScalarField) and not node.engine_options


def _declaration(tree: Tree) -> dict[str, Any]:
    types: dict[str, Any] = {kind: type_ for type_, kind in _SCALAR_KINDS.items()}
    return {
        name: (_declaration(node) or dict) if isinstance(node, dict) else types[node.kind] if _is_plain(node) else node
        for name, node in tree.items()
    }


def _as_code(node: Field | Tree) -> str:
    if not isinstance(node, dict):
        return node.kind if _is_plain(node) else repr(node)
    return "{" + ", ".join(f"{name!r}: {_as_code(child)}" for name, child in node.items()) + "}" if node else "dict"


def _leaves(tree: Tree, prefix: str) -> Iterator[tuple[str, Field]]:
    for name, node in tree.items():
        if isinstance(node, dict):
            yield from _leaves(node, f"{prefix}{name}.")
        else:
            yield prefix + name, node


def _object_to_dict(tree: Tree) -> dict[str, Any]:
    return {
        name: {"kind": "object", "fields": _object_to_dict(node)}
        if isinstance(node, dict)
        else {"kind": node.kind} | {key: _as_json(value) for key, value in node._settings().items()}
        for name, node in tree.items()
    }


def _as_json(setting: Any) -> Any:
    return [_as_json(item) for item in setting] if isinstance(setting, tuple) else setting


def _object_from_dict(data: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, entry in data.items():
        if entry["kind"] == "object":
            fields[name] = _object_from_dict(entry["fields"])
        elif entry["kind"] in _CLASSES:
            fields[name] = _CLASSES[entry["kind"]](**{key: value for key, value in entry.items() if key != "kind"})
        else:
            fields[name] = ScalarField(**entry)
    return fields
