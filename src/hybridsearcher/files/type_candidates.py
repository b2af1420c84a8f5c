"""The types that a column could have. Each value rules out those that it does not fit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

from hybridsearcher.errors import shown
from hybridsearcher.files import values
from hybridsearcher.files.dates import TooPreciseError, count_unit, read_datetime
from hybridsearcher.files.numbers import read_float, read_int

Kind = Literal[
    "text", "exact", "int", "float", "bool", "date", "datetime", "list", "list[int]", "list[float]", "vector", "sparse",
    "object", "opaque",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
Reader = Callable[[Any], Any]
Readers = dict[str, Reader]  # By the spelling that each one reads: a decimal mark, or the order of day and month.


@dataclass(frozen=True)
class Spelling:
    """How a file writes its values. Where two ways are possible, the values themselves must tell which it is."""

    all_text: bool = False
    decimal_marks: tuple[str, ...] = (".",)
    day_first: tuple[bool, ...] = (True, False)
    for_index: bool = False
    """Whether the kinds are those of an existing index, which a value cannot widen."""
    lacks: Collection[str] = ()
    """The capabilities that a new index would lack. No kind that needs one is guessed."""

    def readers(self, kind: Kind, *, told: bool = False) -> Readers:
        """Two-digit years are read only if the order of day and month is `told`, or is the only one."""
        if kind in ("int", "float"):
            read = read_int if kind == "int" else read_float
            return {mark: partial(read, decimal_mark=mark) for mark in self.decimal_marks}
        if kind == "date":
            read_date = partial(read_datetime, short_years=told or len(self.day_first) == 1)
            return {
                "day-first" if order else "month-first": partial(read_date, day_first=order) for order in self.day_first
            }
        others: dict[Kind, Reader] = {
            "bool": values.read_bool,
            "text": values.read_text,
            "list": values.read_list,
            "list[int]": partial(values.read_numbers, read=read_int),
            "list[float]": partial(values.read_numbers, read=read_float),
            "vector": values.read_vector,
            "sparse": values.read_sparse,
            "object": values.read_object,
            "opaque": values.read_json_cell if self.all_text else values.read_json,
        }
        return {"": others.get(kind, values.read_string)}


class TypeCandidates:
    """`fits` has the kinds that are still possible, each with the readers that every value so far has passed."""

    def __init__(self, spelling: Spelling, kinds: Iterable[Kind]) -> None:
        self.fits = {kind: spelling.readers(kind) for kind in kinds}
        self.misfits: dict[Kind, tuple[int, str]] = {}  # The place and the value that ruled each kind out.
        self._spelling = spelling
        self._doubts: dict[Kind, tuple[int, Any]] = {}
        self._if_told: dict[Kind, Readers] = {}  # Ruled out as a guess, but an option would get them.
        self._too_precise = ""

    def read(self, kind: Kind, place: int, value: Any) -> Any:
        """The value as `kind`, dropping the readers that it does not pass. If it passes none, their error is raised."""
        readers = self.fits[kind]
        if len(readers) == 1:
            [read] = readers.values()
            return read(value)
        results, cause = _results(readers, value)
        if not results:
            raise cause
        first, *others = results.values()
        if not others:
            self.fits[kind] = {way: readers[way] for way in results}
        elif first != others[0]:
            self._doubts.setdefault(kind, (place, value))
        return first

    def doubt(self, kind: Kind) -> tuple[int, Any] | None:
        """The first place and value that two readers, both still possible, read differently."""
        return self._doubts.get(kind) if len(self.fits.get(kind, ())) > 1 else None

    def reader(self, kind: Kind) -> Reader:
        return next(iter((self.fits.get(kind) or self._spelling.readers(kind)).values()))

    def rule_out(self, kind: Kind, place: int, value: Any, cause: ValueError | None = None) -> None:
        ways = self.fits.pop(kind)
        self.misfits[kind] = (place, shown(value))
        if kind in ("int", "float", "date") and not (kind == "date" and count_unit(value)):
            told = self._spelling.readers(kind, told=True)
            self._if_told[kind] = {way: told[way] for way in ways}
        if isinstance(cause, TooPreciseError):
            self._too_precise = str(cause)

    def try_options(self, value: Any) -> None:
        """Also test the value against the types that only an option selects, so that `remedy` names one that works."""
        if self._if_told:
            self._if_told = {
                kind: {way: readers[way] for way in results}
                for kind, readers in self._if_told.items()
                if (results := _results(readers, value)[0])
            }

    def remedy(self, path: str) -> str:
        """How to get numbers or dates from a column that is kept as strings."""
        for kind in ("int", "float"):
            if kind in self._if_told:
                return f"To compare it by size, add --type {path}={kind}"
        if orders := self._if_told.get("date"):
            return f"To read it as dates, add --type {path}=date with --dates {' or --dates '.join(orders)}"
        if self._too_precise:
            return f"That is {self._too_precise}; to compare it as one, save it with six decimals at most"
        return (
            "To compare it by size, save each value as a plain number (1299.00, 17 digits at most) or date (2024-01-31)"
        )


def _results(readers: Readers, value: Any) -> tuple[dict[str, Any], ValueError]:
    """What each reader that takes the value makes of it, and why the last of the others does not."""
    results, cause = {}, ValueError()
    for way, read in readers.items():
        try:
            results[way] = read(value)
        except ValueError as error:
            cause = error
    return results, cause
