"""Which column identifies a row, and the id that each row gets."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from hybridsearcher.errors import shown
from hybridsearcher.files.names import find_column
from hybridsearcher.files.numbers import read_int
from hybridsearcher.files.rows import ID_NAMES, RowError
from hybridsearcher.files.values import read_json, read_string

_SURE_NAMES = ID_NAMES[:2]


class Ids:
    """With no id column, an id is a digest of the row: loading it again changes nothing, and no other is replaced."""

    def __init__(self, place: int, columns: Iterable[str], named: str | None, id_type: type | None) -> None:
        self.column = find_column(columns, [named] if named else ID_NAMES)
        if named and self.column is None:
            raise RowError(place, f"there is no column {shown(named)} for the id, only {shown(list(columns))}")
        self.repeats = 0
        self.first_repeat: tuple[int, str] | None = None
        self._guessed = not named and (self.column or "id").lower() not in _SURE_NAMES
        self._first_place = place
        self._type = id_type
        self._all_ints = True
        self._seen: set[str] = set()

    @property
    def type(self) -> type:
        """Text, unless the file itself writes every id as a number: in CSV, 7 may stand beside 007 tomorrow."""
        return self._type or (int if self._all_ints else str)

    def observe(self, place: int, row: Mapping[str, Any]) -> None:
        if self.column is None and (late := next((name for name in _SURE_NAMES if name in row), None)):
            raise RowError(self._first_place, f"this document has no {late}, but later ones do")
        key = self._read(place, row, self._type or str)
        value = row.get(self.column or "")
        self._all_ints = self._all_ints and type(value) is int and value.bit_length() < 64
        if str(key) in self._seen:
            if self._guessed:
                raise RowError(place, f"{self.column} looks like the id, but {shown(key)} repeats. Name one with --id")
            self.repeats += 1
            self.first_repeat = self.first_repeat or (place, shown(key))
        self._seen.add(str(key))

    def read(self, place: int, row: Mapping[str, Any]) -> str | int:
        return self._read(place, row, self.type)

    def _read(self, place: int, row: Mapping[str, Any], id_type: object) -> str | int:
        if self.column is None:
            if id_type is int:
                raise RowError(place, "the index has whole-number ids, but no column is named id. Name one with --id")
            content = orjson.dumps(
                read_json({k: v for k, v in row.items() if v is not None}), None, orjson.OPT_SORT_KEYS
            )
            return hashlib.blake2b(content, digest_size=10).hexdigest()
        value = row.get(self.column)
        if isinstance(value, dict) and value.keys() == {"$oid"}:  # As MongoDB exports it.
            value = value["$oid"]
        if value is None or value == "":
            raise RowError(place, f"this row has no {self.column}")
        try:
            if isinstance(value, bool | list | dict):
                raise ValueError("neither text nor a whole number")
            number = read_int(value, ".") if id_type is int or isinstance(value, float) else None
            if id_type is not int:
                return read_string(value if number is None else number)
            if number is None or (isinstance(value, str) and str(number) != value):
                raise ValueError("text, and the index has whole-number ids")
        except ValueError as error:
            raise RowError(place, f"the id is {shown(value)}, which is {error}") from None
        return number
