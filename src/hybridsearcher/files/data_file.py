"""A file of rows in any supported format, which can be read more than once."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.files.csv_rows import csv_rows, find_separator
from hybridsearcher.files.json_rows import json_rows
from hybridsearcher.files.rows import Row, naming_places
from hybridsearcher.files.text import DEFAULT_ENCODING, open_bytes, open_text

Progress = Callable[[float], None]

_FORMAT_BY_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "csv"}
_NOT_ROWS = {b"PK\x03\x04": "a spreadsheet or zip archive", b"\x1f\x8b": "compressed", b"%PDF": "a PDF"}
_ROWS_PER_REPORT = 256


class DataFile:
    """JSON Lines, JSON, CSV, TSV or Parquet, told by the file's suffix or else by how it starts."""

    def __init__(self, path: str | os.PathLike[str], *, encoding: str = DEFAULT_ENCODING, name: str = "") -> None:
        self.path = Path(path)
        self.name = name or os.fspath(path)
        self.notes: dict[str, None] = {}  # In order, and once each however often the file is read.
        self.separator = ""
        self.id_column: str | None = None  # Known from the first row on, where the format itself says.
        self._encoding = encoding
        self.format = self._find_format()
        self._unit = "row" if self.format == "parquet" else "line"
        if self.format == "csv":
            with self.naming_places(), self._open_text() as text:
                self.separator = find_separator(text)

    def _open_text(self) -> AbstractContextManager[TextIO]:
        advice = ", or name the one it has with --encoding, such as cp1252 or utf-16"
        return open_text(self.path, encoding=self._encoding, advice=advice)

    def _find_format(self) -> str:
        with open_bytes(self.path) as raw:
            start = raw.read(4)
        if start == b"PAR1" or self.path.suffix.lower() == ".parquet":
            return "parquet"
        for mark, what in _NOT_ROWS.items():
            if start.startswith(mark):
                raise InvalidInputError(f"{self.name} is {what}. Give it as JSON Lines, JSON, CSV or Parquet.")
        with self._open_text() as text:
            looks_like_json = text.read(4096).lstrip().startswith(("{", "["))
        return _FORMAT_BY_SUFFIX.get(self.path.suffix.lower(), "json" if looks_like_json else "csv")

    def note(self, message: str) -> None:
        """Record something about how the file was read that its owner should hear."""
        self.notes[message] = None

    def place(self, number: int) -> str:
        return f"{self._unit} {number}"

    def naming_places(self) -> AbstractContextManager[None]:
        return naming_places(self.name, self._unit)

    def rows(self, progress: Progress | None = None) -> Iterator[Row]:
        """Each row with its line number. `progress` is called now and then with the share of the file read so far."""
        with self.naming_places(), self._open() as (raw, rows):
            size = self.path.stat().st_size
            for count, (place, row) in enumerate(rows):
                if progress and count % _ROWS_PER_REPORT == 0:
                    progress(raw.tell() / size)
                yield place, self._unwrapped(row)

    def _unwrapped(self, row: dict[str, Any]) -> dict[str, Any]:
        if not (
            isinstance(row.get("_source"), dict)
            and "_id" in row
            and all(key[:1] == "_" or key == "sort" for key in row)
        ):
            return row
        self.id_column = "_id"
        self.note("The rows are Elasticsearch or OpenSearch hits, so each document is the _source, with its _id.")
        return {**row["_source"], "_id": row["_id"]}

    @contextmanager
    def _open(self) -> Iterator[tuple[BinaryIO, Iterator[Row]]]:
        if self.format == "parquet":
            from hybridsearcher.files.parquet_rows import parquet_rows

            with open_bytes(self.path) as raw:
                yield raw, parquet_rows(raw)
        else:
            with self._open_text() as text:
                if self.format == "csv":
                    yield text.buffer, csv_rows(text, self.separator, self.note)
                else:
                    yield text.buffer, json_rows(text, one_a_line=self.format == "jsonl", exact_fractions=True)
