"""Format 1: the tables of an index, and documents as their rows.

A row never changes. Replacing a document deletes its row and adds one with a higher number, and every write adds an
entry to `commits`, so whoever holds derived data can tell exactly what happened since.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from hybridsearcher.analysis.analyzer import analyzers_for
from hybridsearcher.documents import Projection, put_at, value_at
from hybridsearcher.drivers.columns import to_microseconds
from hybridsearcher.drivers.declared import stored_schema
from hybridsearcher.limits import past_limit
from hybridsearcher.schema import DenseField, Document, Schema

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"hySr")
MAX_FIELDS = 900
DENSE = np.dtype("<f4")
SPARSE = np.dtype([("dimension", "<u4"), ("weight", "<f4")])


class DamagedRowError(ValueError):
    """A row is not what this format would hold."""


class Layout:
    """Where each field of a schema is kept. Columns are numbered, so no name of the user's reaches SQL.

    `documents` has what filters read, and is narrow so that they scan it quickly; `items` has the items of lists;
    `contents` has each document as JSON, and its vectors.
    """

    def __init__(self, schema: Schema, token: int = 0) -> None:
        if len(schema.leaves) > MAX_FIELDS:
            raise past_limit("The number of fields in an embedded index", len(schema.leaves), MAX_FIELDS)
        self.schema = schema
        self.token = token
        """Drawn at random when the index was made."""
        self.stored = stored_schema(schema)
        self.analyzers = analyzers_for(schema)
        self.columns = {path: f"f{number}" for number, path in enumerate(schema.leaves)}
        self.kinds = {path: leaf.kind for path, leaf in schema.leaves.items()}
        self._filtered = [path for path, kind in self.kinds.items() if kind not in ("dense", "sparse", "opaque")]
        self._times = [path for path, kind in self.kinds.items() if kind == "datetime"]
        self.lists = [path for path, kind in self.kinds.items() if kind == "list[str]"]

    def definitions(self) -> Iterator[str]:
        yield f"PRAGMA application_id = {APPLICATION_ID}"
        yield f"PRAGMA user_version = {FORMAT}"
        yield "CREATE TABLE definition (schema TEXT NOT NULL, token INTEGER NOT NULL, made_folder INTEGER NOT NULL)"
        yield "CREATE TABLE commits (version INTEGER PRIMARY KEY, token INTEGER, last_row INTEGER, removed BLOB)"
        # The columns have no type, so SQLite converts no value.
        yield f"CREATE TABLE documents (row INTEGER PRIMARY KEY, id NOT NULL UNIQUE{self.listed(self._filtered)})"
        yield f"CREATE TABLE contents (row INTEGER PRIMARY KEY, body{self.listed(self.schema.vectors)})"
        yield "CREATE TABLE items (row INTEGER, field TEXT, value TEXT, PRIMARY KEY (row, field, value)) WITHOUT ROWID"
        yield "CREATE INDEX items_by_value ON items (field, value)"
        for path in self._filtered:
            if self.kinds[path] not in ("text", "list[str]"):
                yield f"CREATE INDEX by_{self.columns[path]} ON documents ({self.columns[path]})"

    def listed(self, paths: Sequence[str]) -> str:
        """The columns of these paths, each after a comma."""
        return "".join(f", {self.columns[path]}" for path in paths)

    def encode(self, documents: Sequence[Document]) -> tuple[list[list[Any]], list[list[Any]]]:
        """The columns of `documents` and of `contents`, without the row numbers.

        Blobs are bytearrays, which sqlite3 binds at once, while for bytes it first looks for an adapter.
        """
        filtered = [column(documents, "id")]
        for path in self._filtered:
            values = column(documents, path)
            if self.kinds[path] == "datetime":
                values = [None if value is None else to_microseconds(value) for value in values]
            elif self.kinds[path] in ("text", "list[str]"):  # Enough to tell null.
                values = [None if value is None else 1 for value in values]
            filtered.append(values)
        vectors: list[list[Any]] = []
        for path in self.schema.vectors:
            if self.kinds[path] == "dense":
                vectors.append([bytearray(np.asarray(vector, DENSE)) for vector in column(documents, path)])
            else:
                vectors.append([np.array(list(pairs.items()), SPARSE).tobytes() for pairs in column(documents, path)])
        bodies: Iterable[Document] = documents
        for path in self.schema.vectors:
            bodies = map(_without, bodies, repeat(path))
        return filtered, [list(map(bytearray, map(orjson.dumps, bodies))), *vectors]

    def items(self, rows: range, documents: Sequence[Document]) -> Iterator[tuple[int, str, str]]:
        for path in self.lists:
            for row, values in zip(rows, column(documents, path), strict=True):
                for value in set(values or ()):
                    yield row, self.columns[path], value

    def wanted_vectors(self, fields: Projection) -> list[str]:
        return [path for path in self.schema.vectors if fields.wants(path)]

    def check_vectors(self, path: str, blobs: Sequence[Any]) -> None:
        leaf = self.schema.leaves[path]
        for size in set(map(len, blobs)) if set(map(type, blobs)) <= {bytes} else [-1]:
            if size != leaf.dim * DENSE.itemsize if isinstance(leaf, DenseField) else size % SPARSE.itemsize:
                raise DamagedRowError(f"a vector of {path!r} has the wrong size")

    def decode(self, records: Sequence[Sequence[Any]], vectors: Sequence[str]) -> list[Document]:
        """Documents from records of a body and these vectors."""
        documents = [orjson.loads(record[0]) for record in records]
        for path in self._times:
            for document, moment in zip(documents, column(documents, path), strict=True):
                if moment is not None:
                    put_at(document, path, datetime.fromisoformat(moment))
        for at, path in enumerate(vectors, 1):
            dense, blobs = self.kinds[path] == "dense", [record[at] for record in records]
            self.check_vectors(path, blobs)
            for document, blob in zip(documents, blobs, strict=True):
                put_at(
                    document, path, np.frombuffer(blob, DENSE) if dense else dict(np.frombuffer(blob, SPARSE).tolist())
                )
        return documents


def column(documents: Sequence[Document], path: str) -> list[Any]:
    if "." in path:
        return [value_at(document, path) for document in documents]
    return [document.get(path) for document in documents]


def _without(document: Document, path: str) -> Document:
    """A copy that lacks the value at `path`. The caller may still need the original."""
    name, _, rest = path.partition(".")
    copy = document.copy()
    if rest:
        copy[name] = _without(copy[name], rest)
    else:
        del copy[name]
    return copy
