"""Rows from JSON Lines, a JSON array, or an object that wraps one, in memory that does not grow with the file."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from hybridsearcher.errors import shown
from hybridsearcher.files.dumps import documents_in_reply
from hybridsearcher.files.json_numbers import JSON_DECODER, parse_json, quote_long_fractions
from hybridsearcher.files.numbers import has_too_many_digits
from hybridsearcher.files.rows import ID_NAMES, Row, RowError

_CHUNK = 1 << 20
_LONGEST_VALUE = 64 << 20
_NOT_SPACE = re.compile(r"\S")
_decode = JSON_DECODER.raw_decode


def json_rows(text: TextIO, *, one_a_line: bool, exact_fractions: bool = False) -> Iterator[Row]:
    """The layout is told from the content, as exports named .json often hold JSON Lines.

    With `exact_fractions`, a key's value that a float would round comes as text.
    """
    head = text.read(_CHUNK).lstrip()
    text.seek(0)
    first, _, rest = head.partition("\n")
    by_line = not head.startswith("[") and (one_a_line or (first.rstrip().endswith("}") and rest.lstrip()[:1] == "{"))
    for line, value in _lines(text, exact_fractions) if by_line else _Scanner(text, exact_fractions).records():
        if not isinstance(value, dict):
            raise RowError(line, f"a document is a JSON object, but this is {shown(value)}")
        yield line, value


def _lines(text: TextIO, exact_fractions: bool) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text, 1):
        if line.isspace():
            continue
        try:
            value = parse_json(line, exact_fractions=exact_fractions)
        except json.JSONDecodeError as error:
            raise _malformed(number, error, error.colno) from error
        yield number, value


def _malformed(line: int, error: json.JSONDecodeError, column: int | None = None) -> RowError:
    near = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    where = (f" at column {column}" if column else "") + (f", near {shown(near)}" if near else "")
    return RowError(line, f"not valid JSON ({error.msg}{where})")


def _unrounded(value: Any, source: str) -> Any:
    if isinstance(value, float):
        return source if has_too_many_digits(source) else value
    kept = quote_long_fractions(source)
    return value if kept is source else JSON_DECODER.decode(kept)


class _Scanner:
    """Walks the outer brackets of a JSON text and leaves each value inside them to the standard decoder."""

    def __init__(self, text: TextIO, exact_fractions: bool) -> None:
        self._text = text
        self._exact_fractions = exact_fractions
        self._buffer = ""
        self._at = 0
        self._line = 1

    def records(self) -> Iterator[tuple[int, Any]]:
        while opening := self._peek():
            if self._take("["):
                yield from self._items()
            elif opening == "{":
                yield from self._object()
            else:
                yield self._value()

    def _items(self) -> Iterator[tuple[int, Any]]:
        for _ in self._members("]"):
            yield self._value()

    def _object(self) -> Iterator[tuple[int, Any]]:
        """The objects in the one list that this object wraps, or else the object itself."""
        start = self._line
        fields: dict[str, Any] = {}
        wrapped = None
        self._take("{")
        for _ in self._members("}"):
            line, key = self._value()
            if not isinstance(key, str) or not self._take(":"):
                raise RowError(line, "not valid JSON (expected a quoted key and a colon)")
            if not self._take("["):
                fields[key] = self._value(of_key=True)[1]
            elif self._peek() != "{" or not fields.keys().isdisjoint((*ID_NAMES, "ids")):
                fields[key] = [item for _, item in self._items()]
            elif wrapped is not None:
                raise RowError(line, f"both {shown(wrapped)} and {shown(key)} could be the documents; keep one list")
            else:
                wrapped = key
                yield from self._items()
        if wrapped is None:
            by_id = fields and all(isinstance(value, dict) for value in fields.values()) and "_id" not in fields
            if by_id and documents_in_reply(fields) is None:
                raise RowError(start, "this is an object of objects. Save the documents as a list, each with its id")
            yield start, fields
        elif not fields.keys().isdisjoint((*ID_NAMES, "ids")):
            raise RowError(start, f"the document could be this object or each in {shown(wrapped)}; put them in [ ]")

    def _members(self, closing: str) -> Iterator[None]:
        while not self._take(closing):
            yield
            if not self._take(",") and self._peek() != closing:
                found = shown(self._peek()) if self._peek() else "the end of the file"
                raise RowError(self._line, f"not valid JSON (expected , or {closing} but found {found})")

    def _value(self, *, of_key: bool = False) -> tuple[int, Any]:
        self._peek()
        line = self._line
        while True:
            try:
                value, end = _decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                if len(self._buffer) < _LONGEST_VALUE and self._read_more():  # It may only be cut off.
                    continue
                raise _malformed(line + self._buffer.count("\n", self._at, error.pos), error) from error
            except (RecursionError, ValueError) as error:
                raise RowError(line, "the JSON is nested too deeply or holds too long a number") from error
            if end + 2 < len(self._buffer) or not self._read_more():  # A number may go on in the next chunk.
                if self._exact_fractions and (of_key or isinstance(value, dict)):
                    value = _unrounded(value, self._buffer[self._at : end])
                self._advance(end)
                return line, value

    def _peek(self) -> str:
        """The next character that is not white space; empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self._buffer, self._at)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found.group()

    def _take(self, character: str) -> bool:
        taken = self._peek() == character
        self._at += taken
        return taken

    def _advance(self, end: int) -> None:
        self._line += self._buffer.count("\n", self._at, end)
        self._at = end

    def _read_more(self) -> bool:
        more = self._text.read(max(_CHUNK, len(self._buffer) - self._at))
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
