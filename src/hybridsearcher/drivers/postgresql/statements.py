"""The one kind of request, a transaction, and the only ways in which a name or a value enters its SQL."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from hybridsearcher import InvalidInputError
from hybridsearcher.drivers import Request


class NameTakenError(InvalidInputError):
    """The statement would make a table that exists."""


def name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For definitions, which take no parameters. It means the same under any setting."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def as_json(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS).decode()


class Statement(NamedTuple):
    sql: str
    parameters: Sequence[Any] = ()


class Parameters:
    """The values of one statement. Calling it with a value and its type gives a placeholder, marked by NULs."""

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._known: dict[tuple[Any, str], str] = {}

    def __call__(self, value: Any, type_: str) -> str:
        key = (tuple(value) if isinstance(value, list) else value, type_)
        if key not in self._known:
            self._values.append(value)
            self._known[key] = f"\0{len(self._values) - 1}\0::{type_}"
        return self._known[key]

    def number(self, value: float) -> str:
        return self(value, "float8")

    def statement(self, sql: str) -> Statement:
        """Numbers the placeholders that the SQL really has, since PostgreSQL refuses a value that is not used."""
        pieces, used = sql.split("\0"), dict[str, int]()
        pieces[1::2] = [f"${used.setdefault(place, len(used) + 1)}" for place in pieces[1::2]]
        return Statement("".join(pieces), [self._values[int(place)] for place in used])


class Guard(NamedTuple):
    """The table that statements were written for, and how to see that it is still the same."""

    path: str
    describe: Callable[[str], str]
    """`catalog.mark_of` or `catalog.shape_of`."""
    expected: str


@dataclass(frozen=True, slots=True)
class Transaction(Request):
    """Statements that take effect together or not at all. The reply has the rows of each."""

    statements: Sequence[Statement]
    guard: Guard | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """They end with the transaction, so nothing is left on a connection that a pooler hands on."""
    writes: bool = False
    exclusive: bool = False
    """Whether to wait for sole use of the guard's table, before checking it."""
    alone: bool = False
    """Whether its one statement cannot run in a transaction."""
    idempotent: bool = True
    grant: str = ""
    """What to run if a privilege is missing."""

    @property
    def repeatable(self) -> bool:
        return self.idempotent

    def show(self) -> dict[str, Any]:
        statements = [{"sql": sql, "parameters": orjson.loads(as_json(values))} for sql, values in self.statements]
        return {"settings": dict(self.settings), "statements": statements}
