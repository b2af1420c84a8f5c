"""What reading one request shares: the index's fields, if they are known, and all that could not be expressed."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import MAX_FILTER_DEPTH, past_limit
from hybridsearcher.schema import Schema

Json: TypeAlias = Mapping[str, Any]


class Context:
    def __init__(self, schema: Schema | None) -> None:
        self.schema = schema
        self.refused: dict[str, None] = {}

    def refuse(self, construct: str) -> None:
        """Reading goes on, so that the error can name every such construct."""
        self.refused[construct[:80]] = None

    def options(self, name: str, body: object, known: Collection[str]) -> Json:
        """The body of a clause. Any option but the `known` ones is refused, so that none is ignored."""
        for option in (body := as_object(name, body)):
            if option not in known and option != "_name":
                self.refuse(f"{name}.{option}" if name else option)
        return body

    def path(self, name: object) -> str:
        """Our name for a field. A keyword subfield holds its parent's value."""
        if not isinstance(name, str):
            raise InvalidInputError(f"A field's name must be text, not {shown(name)}.")
        if name == "_id":
            return "id"
        parent, _, last = name.rpartition(".")
        if self.schema is None:
            return parent if parent and last == "keyword" else name
        if parent in self.schema.leaves and name not in self.schema.leaves:
            if last not in ("keyword", "raw"):
                self.refuse("subfield")
            # A migration's `keywords` option keeps a text's exact value under this name.
            return exact if (exact := f"{parent}_keyword") in self.schema.leaves else parent
        return name

    def kind(self, path: str) -> str | None:
        if self.schema is None:
            return None
        if path == "id":
            return self.schema.id_type.__name__
        return leaf.kind if (leaf := self.schema.leaves.get(path)) else None


def as_object(name: str, value: object) -> Json:
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"{name or 'A request'} must be a JSON object, not {shown(value)}.")
    return value


def as_list(value: Any) -> list[Any]:
    """The engines take one item in place of a list of one."""
    return [] if value is None else value if isinstance(value, list) else [value]


def only_entry(name: str, value: object, beside: Collection[str] = ()) -> tuple[str, Any]:
    entries = [entry for entry in as_object(name, value).items() if entry[0] not in beside]
    if len(entries) != 1:
        raise InvalidInputError(f"{name} must have exactly one key, unlike {shown(value)}.")
    return entries[0]


def number(name: str, value: Any) -> float:
    """The engines also take a number in quotes."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError(f"{name} must be a number, not {shown(value)}.") from None


def whole(name: str, value: Any) -> int:
    if not (parsed := number(name, value)).is_integer():
        raise InvalidInputError(f"{name} must be a whole number, not {shown(value)}.")
    return int(parsed)


def deeper(depth: int) -> int:
    if depth >= MAX_FILTER_DEPTH:
        raise past_limit("The depth of the request's clauses", depth + 1, MAX_FILTER_DEPTH)
    return depth + 1
