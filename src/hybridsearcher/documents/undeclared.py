"""The keys inside an object that the schema does not declare, as filters see them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from hybridsearcher.limits import INT64
from hybridsearcher.schema import Schema

ValueType: TypeAlias = Literal["str", "number", "bool"]


def undeclared_values(schema: Schema, document: Mapping[str, Any]) -> dict[str, Any]:
    """Every undeclared key that is not null, by dotted path, for a driver to index.

    A value is a scalar, a list of scalars, or {} for an object. A number that is whole is an int. A key that holds a
    dot has the path that it spells, unless nested keys have that path too.

    Args:
        schema: The index's fields.
        document: A checked document.
    """
    found: dict[str, Any] = {}
    for name, node in schema.tree.items():
        if isinstance(node, dict) and type(value := document.get(name)) is dict:
            _collect(node, value, f"{name}.", found)
    return {path: value for path, value in found.items() if path not in schema.leaves} if found else found


def _collect(tree: Mapping[str, Any], values: Mapping[str, Any], prefix: str, found: dict[str, Any]) -> None:
    for name in sorted(values, key=lambda name: (name.count("."), name)) if "." in "".join(values) else values:
        node, value, path = tree.get(name), values[name], prefix + name
        if value is None or (node is not None and not isinstance(node, dict)):
            continue
        if type(value) is dict:
            if node is None:
                found.setdefault(path, {})
            _collect(node or {}, value, f"{path}.", found)
        elif type(value) is list:
            found.setdefault(path, [comparable(item) for item in value if isinstance(item, str | int | float)])
        else:
            found.setdefault(path, comparable(value))


def comparable(value: Any) -> Any:
    """One form for equal numbers, so that 2.0 finds 2."""
    return int(value) if type(value) is float and value.is_integer() and int(value) in INT64 else value


def type_of(value: str | float | bool) -> ValueType:
    """Return the type under which an undeclared value is indexed. A test matches only values of its own type.

    Args:
        value: A text, a number or a bool.
    """
    return "str" if isinstance(value, str) else "bool" if isinstance(value, bool) else "number"
