"""The one kind of request: an SQL statement, whose reply is its rows."""

from __future__ import annotations

from dataclasses import dataclass

from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.doris.catalog import Rows, shape_of
from hybridsearcher.drivers.steps import Request

MAX_STATEMENT_BYTES = 16 * 2**20 - 1024  # Within the default max_allowed_packet.


@dataclass(frozen=True, slots=True)
class Guard:
    """The table that a statement was written for. Another program may have made it again with other columns."""

    query: str
    shape: str

    def check(self, definition: Rows) -> None:
        if shape_of(definition[0][1]) != self.shape:
            raise IndexChangedError("The Doris table has another definition now.")


@dataclass(frozen=True, slots=True)
class Sql(Request):
    text: str
    idempotent: bool = True
    guard: Guard | None = None
    loads: bool = False
    """Whether it changes rows."""
    partial: bool = False
    """Whether it is an INSERT that changes only the columns that it names, in rows that exist."""

    @property
    def repeatable(self) -> bool:
        return self.idempotent

    def show(self) -> str:
        return f"{self.text};"
