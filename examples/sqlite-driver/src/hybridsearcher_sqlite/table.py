"""How an index is laid out: a column for each declared field, and an FTS5 table for each text field."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from hybridsearcher import Schema, TextField, UnsupportedError
from hybridsearcher.drivers import Document, IndexInfo, from_microseconds, join, split, to_microseconds

_TOKENIZERS = {None: "unicode61 remove_diacritics 0", "en": "porter unicode61 remove_diacritics 0"}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "datetime": from_microseconds,
    "dense": json.loads,
    "list[str]": json.loads,
}


def encode(value: Any) -> Any:
    """A checked value as a column holds it."""
    if isinstance(value, datetime):
        return to_microseconds(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    return json.dumps(value) if isinstance(value, list) else value


@dataclass(frozen=True, kw_only=True)
class Table(IndexInfo):
    columns: dict[str, str]
    """By path. Columns are numbered, so a user's field name never reaches SQL."""

    @classmethod
    def of(cls, schema: Schema, identity: str) -> Table:
        analyzers = {}
        for path, text in schema.of_type(TextField).items():
            if text.language not in _TOKENIZERS:
                raise UnsupportedError(f"The sqlite driver cannot analyse the language {text.language!r} of {path!r}.")
            analyzers[path] = _TOKENIZERS[text.language]
        return cls(
            engine="sqlite",
            version=sqlite3.sqlite_version,
            schema=schema,
            identity=identity,
            analyzers=analyzers,
            columns={path: f"c{number}" for number, path in enumerate(schema.leaves)},
        )

    def definitions(self) -> Iterator[str]:
        yield f"CREATE TABLE docs ({', '.join(['place INTEGER PRIMARY KEY, id UNIQUE, rest', *self.columns.values()])})"
        for path, tokenizer in self.analyzers.items():
            column = self.columns[path]
            yield f"CREATE VIRTUAL TABLE words_{column} USING fts5(text, tokenize='{tokenizer}')"
            yield (
                f"CREATE TRIGGER add_{column} AFTER INSERT ON docs "
                f"BEGIN INSERT INTO words_{column} (rowid, text) VALUES (new.place, new.{column}); END"
            )
            yield (
                f"CREATE TRIGGER remove_{column} AFTER DELETE ON docs "
                f"BEGIN DELETE FROM words_{column} WHERE rowid = old.place; END"
            )

    def to_row(self, document: Document) -> list[Any]:
        values, rest = split(self.schema, document)
        return [None, document["id"], json.dumps(rest), *(encode(values.get(path)) for path in self.columns)]

    def from_row(self, row: Sequence[Any]) -> Document:
        _, key, rest, *stored = row
        values = {
            path: _DECODERS[leaf.kind](value) if leaf.kind in _DECODERS else value
            for (path, leaf), value in zip(self.schema.leaves.items(), stored, strict=True)
            if value is not None
        }
        return join(key, values, json.loads(rest))
