"""Which column identifies a row, and the id that each row gets."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from hybridsearcher.errors import shown
from hybridsearcher.files.names import find_column, hints_of
from hybridsearcher.files.numbers import read_int
from hybridsearcher.files.rows import ID_NAMES, RowError
from hybridsearcher.files.values import is_missing, read_json, read_string

_SURE_NAMES = ID_NAMES[:2]
_WHOLE = re.compile(r"-?(0|[1-9]\d*)(\.0+)?")
_ROUNDED = re.compile(r"\d\.\d+[eE]\+\d+")


class Ids:
    """The ids in one column, or with no column a digest of each row, so that loading it again changes nothing.

    A column that is only `guessed` to be the id must not repeat. `in_table` says that every value comes as text.
    """

    def __init__(self, column: str | None, id_type: type | None, *, guessed: bool, in_table: bool) -> None:
        self.column = column
        self.repeats = 0
        self._guessed = guessed
        self._type = id_type
        self._all_ints = True
        self._all_whole = in_table
        self._first_place = 0
        self._first_repeat: tuple[int, str] | None = None
        self._first_with_zeros: tuple[int, str] | None = None
        self._seen: set[str] = set()

    @property
    def type(self) -> type:
        """Text, unless the file itself writes every id as a number: in CSV, 7 may stand beside 007 tomorrow."""
        return self._type or (int if self._all_ints else str)

    def observe(self, place: int, row: Mapping[str, Any]) -> None:
        self._first_place = self._first_place or place
        if self.column is None and (late := next((name for name in _SURE_NAMES if row.get(name) is not None), None)):
            raise RowError(self._first_place, f"this document has no {late}, but later ones do")
        key = str(self._read(place, row, self._type or str))
        value = row.get(self.column or "")
        self._all_ints = self._all_ints and type(value) is int and value.bit_length() < 64
        self._all_whole = self._all_whole and bool(_WHOLE.fullmatch(key))
        if self._all_whole and "." in key:
            self._first_with_zeros = self._first_with_zeros or (place, key)
        if key in self._seen:
            if self._guessed:
                raise RowError(place, f"{self.column} looks like the id, but {shown(key)} repeats. Name one with --id")
            self.repeats += 1
            self._first_repeat = self._first_repeat or (place, key)
        self._seen.add(key)

    def settle(self) -> None:
        if self._all_whole and self._first_with_zeros:
            place, key = self._first_with_zeros
            if len({each.partition(".")[0] for each in self._seen}) < len(self._seen):
                raise RowError(
                    place, f"the id is {shown(key)}, and some ids differ only by such a .0. Spell them alike"
                )
        self._seen.clear()

    def notes(self, place: Callable[[int], str]) -> Iterator[str]:
        if self._all_whole and self._first_with_zeros:
            number, key = self._first_with_zeros
            yield f"The id {shown(key)} ({place(number)}) is read as {key.partition('.')[0]}, as every id is whole."
        if self._first_repeat:
            number, key = self._first_repeat
            yield (
                f"{self.repeats:,} of the rows replace an earlier row with the same id, "
                f"first {shown(key)} on {place(number)}."
            )

    def read(self, place: int, row: Mapping[str, Any]) -> str | int:
        key = self._read(place, row, self.type)
        return key.partition(".")[0] if self._all_whole and isinstance(key, str) else key

    def _read(self, place: int, row: Mapping[str, Any], id_type: object) -> str | int:
        if self.column is None:
            if id_type is int:
                raise RowError(place, "the index has whole-number ids, but no column is named id. Name one with --id")
            content = {key: value for key, value in row.items() if not is_missing(value)}
            try:
                return hashlib.blake2b(
                    orjson.dumps(read_json(content), None, orjson.OPT_SORT_KEYS), digest_size=10
                ).hexdigest()
            except ValueError as error:
                raise RowError(place, f"a value is {error}") from None
        value = row.get(self.column)
        if isinstance(value, dict) and value.keys() == {"$oid"}:  # As MongoDB exports it.
            value = value["$oid"]
        if is_missing(value) or (isinstance(value, str) and not value):
            raise RowError(place, f"this row has no {self.column}")
        try:
            if isinstance(value, bool | list | dict):
                raise ValueError("neither text nor a whole number")
            if isinstance(value, str) and _ROUNDED.fullmatch(value):
                raise ValueError("a number that a spreadsheet has rounded. Export that column as text")
            number = read_int(value, ".") if id_type is int or isinstance(value, float) else None
            if id_type is not int:
                return read_string(value if number is None else number)
            if number is None or (isinstance(value, str) and not _WHOLE.fullmatch(value)):
                raise ValueError("text, and the index has whole-number ids")
        except ValueError as error:
            raise RowError(place, f"the id is {shown(value)}, which is {error}") from None
        return number


class IdChoice:
    """Finds the id column: the one `named`, the one that an index's ids are from, one named id, or a key.

    A key, such as product_id, is taken only if every row has its own. `index_keys` are the fields of an index that
    repeat its ids, and None where there are no stored documents to go by.
    """

    def __init__(
        self,
        place: int,
        first: Mapping[str, Any],
        named: str | None,
        id_type: type | None,
        index_keys: Sequence[str] | None,
        *,
        in_table: bool,
    ) -> None:
        # LangChain's documents, for one, are saved with an id of null.
        columns = [name for name, value in first.items() if value is not None or in_table or named]
        self.column = find_column(columns, [named] if named else ID_NAMES)
        if named and self.column is None:
            raise RowError(place, f"there is no column {shown(named)} for the id, only {shown(columns)}")
        guessed = not named and (self.column or "id").lower() not in _SURE_NAMES
        self._index_key = find_column(columns, index_keys or ()) if guessed or self.column is None else None
        self._plain = Ids(
            self._index_key or self.column, id_type, guessed=guessed and not self._index_key, in_table=in_table
        )
        self._place = place
        self._columns = columns
        keys = [name for name in columns if hints_of(name) & {"key", "own key"}]
        self._keys = {
            name: Ids(name, id_type, guessed=True, in_table=in_table)
            for name in (keys if self.column is None and index_keys is None else ())
        }
        self._ruled_out: tuple[str, int] | None = None

    def observe(self, place: int, row: Mapping[str, Any]) -> None:
        for name, ids in list(self._keys.items()):
            try:
                ids.observe(place, row)
            except RowError:
                del self._keys[name]
                self._ruled_out = self._ruled_out or (name, place)
        self._plain.observe(place, row)

    def settle(self, note: Callable[[str], None], place: Callable[[int], str]) -> Ids:
        best = [name for name in self._keys if name == self._columns[0]]
        best = best or [name for name in self._keys if "own key" in hints_of(name)][:1] or list(self._keys)
        if len(best) > 1:
            raise RowError(self._place, f"each of {', '.join(best)} could be the id. Name one with --id")
        ids = self._keys[best[0]] if best else self._plain
        ids.settle()
        if best:
            note(f"No column is named id, so the ids are from {best[0]}. To use another column, name it with --id.")
        elif ids.column is None:
            why = (
                f", and {self._ruled_out[0]} is empty or repeats ({place(self._ruled_out[1])})"
                if self._ruled_out
                else ""
            )
            note(
                f"No column is named id{why}, so each id is a digest of its row, and a row that changes "
                "is loaded as a new document. Name a column with --id."
            )
        for message in ids.notes(place):
            note(message)
        return ids


def key_fields(documents: Iterable[Mapping[str, Any]]) -> list[str] | None:
    """The fields that repeat the id in each of an index's documents; None if there are no documents."""
    keys = None
    for document in documents:
        same = [name for name, value in document.items() if name != "id" and _spelt(value) == str(document["id"])]
        keys = same if keys is None else [name for name in keys if name in same]
    return keys


def _spelt(value: object) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
