"""A file of rows in any supported format, which can be read more than once."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import AbstractContextManager, closing
from io import BufferedReader
from pathlib import Path
from typing import TextIO

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.files.csv_rows import csv_rows, find_separator
from hybridsearcher.files.dumps import Dump
from hybridsearcher.files.json_rows import json_rows
from hybridsearcher.files.rows import Row, naming_places
from hybridsearcher.files.text import DEFAULT_ENCODING, as_text, decompressed, format_suffix, open_bytes

Progress = Callable[[float], None]

_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "csv"}
_NOT_ROWS = {
    (0, b"%PDF"): "a PDF",
    (0, b"\xd0\xcf\x11\xe0"): "a spreadsheet",
    (0, b"PAR1"): "Parquet inside a compressed file",
    (257, b"ustar"): "a tar archive",
}
_ROWS_PER_REPORT = 256


class DataFile:
    """JSON Lines, JSON, CSV, TSV or Parquet, told by the file's suffix or else by how it starts.

    `fields` are those of the index that it is for, if that exists.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        encoding: str = DEFAULT_ENCODING,
        name: str = "",
        fields: Collection[str] = (),
    ) -> None:
        self.path = Path(path)
        self.name = name or os.fspath(path)
        self.notes: dict[str, None] = {}  # In order, and once each however often the file is read.
        self.separator = ""
        self.dump = Dump(self.note, fields)
        self._encoding = encoding
        self.format = self._find_format()
        self._unit = "row" if self.format == "parquet" else "line"
        if self.format == "csv":
            with self.naming_places(), open_bytes(self.path) as raw, self._as_text(raw) as text:
                self.separator = find_separator(text)

    def _as_text(self, raw: BufferedReader) -> AbstractContextManager[TextIO]:
        advice = ", or name the one it has with --encoding, such as cp1252 or utf-16"
        return as_text(raw, self.name, self._encoding, advice)

    def _find_format(self) -> str:
        suffix = format_suffix(self.path)
        with open_bytes(self.path) as raw:
            if raw.peek(4).startswith(b"PAR1") or self.path.suffix.lower() == ".parquet":
                return "parquet"
            with decompressed(raw, self.name) as data:
                start = data.read(512)
        for (offset, mark), what in _NOT_ROWS.items():
            if start.startswith(mark, offset):
                raise InvalidInputError(f"{self.name} is {what}. Give it as JSON Lines, JSON, CSV or Parquet.")
        with open_bytes(self.path) as raw, self._as_text(raw) as text:
            looks_like_json = text.read(4096).lstrip().startswith(("{", "["))
        return _FORMAT_BY_SUFFIX.get(suffix, "json" if looks_like_json else "csv")

    def note(self, message: str) -> None:
        """Record something about how the file was read that its owner should hear."""
        self.notes[message] = None

    def place(self, number: int) -> str:
        return f"{self._unit} {number}"

    def naming_places(self) -> AbstractContextManager[None]:
        return naming_places(self.name, self._unit)

    def rows(self, progress: Progress | None = None) -> Iterator[Row]:
        """Each row with its line number. `progress` is called now and then with the share of the file read so far."""
        with self.naming_places(), open_bytes(self.path) as raw, closing(self._records(raw)) as records:
            size = self.path.stat().st_size
            for count, row in enumerate(self.dump.documents(records)):
                if progress and count % _ROWS_PER_REPORT == 0 and not raw.closed:
                    progress(raw.tell() / size)
                yield row

    def _records(self, raw: BufferedReader) -> Generator[Row]:
        if self.format == "parquet":
            from hybridsearcher.files.parquet_rows import parquet_rows

            yield from parquet_rows(raw)
            return
        with self._as_text(raw) as text:
            if self.format == "csv":
                yield from csv_rows(text, self.separator, self.note)
            else:
                yield from json_rows(text, one_a_line=self.format == "jsonl", exact_fractions=True)
