"""The columns of a row, or of an object inside it, and the field name that each one gets."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.files.columns import Column
from hybridsearcher.files.names import comparable
from hybridsearcher.files.rows import RowError
from hybridsearcher.files.type_candidates import Kind, Spelling
from hybridsearcher.files.values import is_missing, read_json

_FIELD_NAME = re.compile(r"[^\W\d_]\w{0,63}")
_MOST_KEYS = 64  # An object with more is a map, whose keys are data rather than fields.
_DEEPEST = 3


class Group:
    """The keys inside one object. A key that gets no column of its own is stored as it is."""

    def __init__(self, prefix: str, spelling: Spelling, declared: Mapping[str, Kind], *, guess: bool) -> None:
        self.columns: dict[Any, Column] = {}
        self._groups: dict[Any, Group] = {}
        self._prefix = prefix
        self._spelling = spelling
        self._declared = declared
        self._guess = guess and prefix.count(".") <= _DEEPEST

    def observe(self, place: int, mapping: Mapping[Any, Any]) -> None:
        for key, value in mapping.items():
            column = self.columns.get(key) or self._add(place, key)
            if column and (inner := column.observe(place, value)):
                if key not in self._groups:
                    spelling = replace(self._spelling, all_text=False, decimal_marks=(".",))
                    self._groups[key] = Group(f"{column.path}.", spelling, self._declared, guess=self._guess)
                self._groups[key].observe(place, inner)

    def _add(self, place: int, key: Any) -> Column | None:
        if self._guess and len(self.columns) >= _MOST_KEYS:
            self._guess = False
            self.columns = {key: column for key, column in self.columns.items() if column.path in self._declared}
        path = f"{self._prefix}{key}"
        if isinstance(key, str) and (
            (self._guess and _FIELD_NAME.fullmatch(key)) or (path in self._declared and "." not in key)
        ):
            self.columns[key] = Column(path, self._spelling, self._declared.get(path))
        return self.columns.get(key)

    def settle(self) -> None:
        for key, column in list(self.columns.items()):
            kind = column.settle()
            if not self._keeps(column):
                del self.columns[key]
            if kind != "object" or key not in self.columns:
                self._groups.pop(key, None)
        for group in self._groups.values():
            group.settle()

    def _keeps(self, column: Column) -> bool:
        worth_a_field = column.filled and column.is_uniform and column.kind not in ("vector", "sparse", "opaque")
        return bool(worth_a_field) or column.path in self._declared

    def walk(self) -> Iterator[Column]:
        """Every column, each object followed by those inside it."""
        for key, column in self.columns.items():
            yield column
            if key in self._groups:
                yield from self._groups[key].walk()

    def read(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        return {
            str(key): self._read(key, value) if key in self.columns else read_json(value)
            for key, value in mapping.items()
        }

    def _read(self, key: Any, value: Any) -> Any:
        value = self.columns[key].read(value)
        return self._groups[key].read(value) if key in self._groups and value else value


class RowGroup(Group):
    """The top level, where every column becomes a field and so needs a plain name."""

    _MOST_COLUMNS = 500

    def __init__(
        self, spelling: Spelling, stated: Mapping[str, Kind], existing: Mapping[str, Kind] | None, skip: Sequence[str]
    ) -> None:
        """`stated` are the kinds that the user gives by column, and `existing` those of the index's fields."""
        super().__init__("", spelling, stated if existing is None else existing, guess=existing is None)
        self.ignored: set[str] = set()
        self._stated = {comparable(name): kind for name, kind in stated.items() if existing is None}
        self._skip = set(map(comparable, skip))
        self._by_spelling = {comparable(name): name for name in existing or () if "." not in name}
        self._unknown: set[str] = set()

    def observe(self, place: int, mapping: Mapping[Any, Any]) -> None:
        super().observe(place, mapping)
        for key in self._unknown:
            if not is_missing(mapping.get(key)):
                known = ", ".join(sorted(self._by_spelling.values()))
                raise RowError(
                    place,
                    f"the index has no field {shown(key)} (it has {known}). Add it with add-fields, "
                    "leave the column out with --skip, "
                    "or if it holds the ids, name it with --id",
                )

    def _add(self, place: int, key: Any) -> Column | None:
        if key in self.ignored or key in self._unknown:
            return None
        if comparable(key) in self._skip:
            self.ignored.add(key)
            return None
        if len(self.columns) + len(self._unknown) >= self._MOST_COLUMNS:
            raise RowError(place, f"{shown(key)} is past the limit of {self._MOST_COLUMNS} columns")
        name = self._name_for(key)
        if self._guess or name in self._declared:
            twin = next((other for other, column in self.columns.items() if column.path.lower() == name.lower()), None)
            if twin is not None:
                raise RowError(
                    place, f"{shown(twin)} and {shown(key)} would both be the field {name}. Rename one, or --skip it"
                )
            kind = self._declared.get(name) or self._stated.get(comparable(key))
            self.columns[key] = Column(name, self._spelling, kind)
        else:
            self._unknown.add(key)
        return self.columns.get(key)

    def _name_for(self, key: str) -> str:
        if key in self._by_spelling.values():
            return key
        # A header is a label, so its case carries no meaning; a JSON key is a name that programs already use.
        name = key if _FIELD_NAME.fullmatch(key) and not self._spelling.all_text else comparable(key)
        name = "source_id" if name.lower() == "id" else name if _FIELD_NAME.fullmatch(name) else _made_name(name)
        return self._by_spelling.get(comparable(key)) or self._by_spelling.get(comparable(name), name)

    def check_names(self, names: Iterable[str], file_name: str) -> None:
        """Refuse a correction that names no column, which would otherwise do nothing."""
        keys = [*self.columns, *self.ignored, *self._unknown]
        known = {*map(comparable, keys), *(comparable(column.path) for column in self.walk())}
        for name in names:
            if comparable(name) not in known:
                raise InvalidInputError(f"{file_name} has no column {shown(name)}. It has {', '.join(keys)}.")

    def _keeps(self, column: Column) -> bool:
        return True

    def nulls(self, mapping: Mapping[Any, Any]) -> dict[str, None]:
        """The fields that the row itself sets to null."""
        return {column.path: None for key, column in self.columns.items() if key in mapping and mapping[key] is None}

    def read(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        return {
            column.path: value
            for key, column in self.columns.items()
            if (value := self._read(key, mapping.get(key))) is not None
        }


def _made_name(name: str) -> str:
    """A valid name that is the same at every load, for one that is too long or starts with no letter."""
    if _FIELD_NAME.fullmatch(prefixed := f"column_{name}"):
        return prefixed
    return f"column_{zlib.crc32(name.encode(errors='replace')):08x}"
