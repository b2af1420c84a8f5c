"""The tables of an index, and documents as their rows.

A row never changes. Replacing a document deletes its row and adds one with a higher number, and every write adds an
entry to `commits`, so whoever holds derived data can tell exactly what happened since.

Format 1 lacks the table `entries`, and so has no filters on undeclared keys.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from hybridsearcher.analysis.analyzer import analyzers_for
from hybridsearcher.documents import Projection, put_at, value_at
from hybridsearcher.documents.undeclared import ValueType, type_of, undeclared_values
from hybridsearcher.drivers.columns import from_microseconds, to_microseconds
from hybridsearcher.drivers.declared import stored_schema
from hybridsearcher.limits import past_limit
from hybridsearcher.schema import DenseField, Document, Schema

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"hySr")
MAX_FIELDS = 900
DENSE = np.dtype("<f4")
SPARSE = np.dtype([("dimension", "<u4"), ("weight", "<f4")])
ENTRIES = (
    "CREATE TABLE IF NOT EXISTS entries (row INTEGER, path TEXT, form INTEGER, value, "
    "PRIMARY KEY (row, path, form, value)) WITHOUT ROWID",
    "CREATE INDEX IF NOT EXISTS entries_by_value ON entries (path, form, value)",
)
SCALAR_FORMS: dict[ValueType, int] = {"str": 0, "number": 1, "bool": 2}
ITEM_FORMS: dict[ValueType, int] = {"str": 3, "number": 4, "bool": 5}
_LIST_OR_OBJECT = 6
FORMS: dict[int, tuple[ValueType | None, bool]] = {
    **{form: (kind, False) for kind, form in SCALAR_FORMS.items()},
    **{form: (kind, True) for kind, form in ITEM_FORMS.items()},
    _LIST_OR_OBJECT: (None, False),
}
"""The type of each form's values, and whether they are the items of a list."""
_TIMES: dict[str, type[date]] = {"date": date, "datetime": datetime}
_NOT_IN_A_COLUMN = ("text", "list[str]", "list[int]", "list[float]")


class DamagedRowError(ValueError):
    """A row is not what this format would hold."""


class Layout:
    """Where each field of a schema is kept. Columns are numbered, so no name of the user's reaches SQL.

    `documents` has what filters read, and is narrow so that they scan it quickly; `items` has the items of lists of
    strings; `entries` has undeclared keys and the items of other lists, each with the form of its value; `contents` has
    each document as JSON, and its vectors.
    """

    def __init__(self, schema: Schema, token: int = 0, format: int = FORMAT) -> None:
        if len(schema.leaves) > MAX_FIELDS:
            raise past_limit("The number of fields in an embedded index", len(schema.leaves), MAX_FIELDS)
        self.schema = schema
        self.format = format
        self.token = token
        """Drawn at random when the index was made."""
        self.stored = stored_schema(schema)
        self.analyzers = analyzers_for(schema)
        self.columns = {path: f"f{number}" for number, path in enumerate(schema.leaves)}
        self.kinds = {path: leaf.kind for path, leaf in schema.leaves.items()}
        self._filtered = [path for path, kind in self.kinds.items() if kind not in ("dense", "sparse", "opaque")]
        self._times = {path: _TIMES[kind] for path, kind in self.kinds.items() if kind in _TIMES}
        self._number_lists = [path for path, kind in self.kinds.items() if kind in ("list[int]", "list[float]")]
        self._has_objects = any(isinstance(node, dict) for node in schema.tree.values())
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
        yield from ENTRIES
        yield from self._indexes(self._filtered)

    def additions(self, paths: Sequence[str]) -> Iterator[str]:
        """What gives an index these fields, which are the last of the schema."""
        for path in paths:
            if path in self._filtered or path in self.schema.vectors:
                table = "documents" if path in self._filtered else "contents"
                yield f"ALTER TABLE {table} ADD COLUMN {self.columns[path]}"
        yield from self._indexes([path for path in paths if path in self._filtered])

    def _indexes(self, paths: Sequence[str]) -> Iterator[str]:
        for path in paths:
            if self.kinds[path] not in _NOT_IN_A_COLUMN:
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
            if path in self._times:
                values = list(map(stored_value, values))
            elif self.kinds[path] in _NOT_IN_A_COLUMN:  # Enough to tell null.
                values = [None if value is None else 1 for value in values]
            filtered.append(values)
        vectors: list[list[Any]] = []
        for path in self.schema.vectors:
            pack = _packed_dense if self.kinds[path] == "dense" else _packed_sparse
            vectors.append([None if vector is None else pack(vector) for vector in column(documents, path)])
        bodies: Iterable[Document] = documents
        for path in self.schema.vectors:
            bodies = map(_without, bodies, repeat(path))
        return filtered, [list(map(bytearray, map(orjson.dumps, bodies))), *vectors]

    def items(self, rows: range, documents: Sequence[Document]) -> Iterator[tuple[int, str, str]]:
        for path in self.lists:
            for row, values in zip(rows, column(documents, path), strict=True):
                for value in set(values or ()):
                    yield row, self.columns[path], value

    def entries(self, rows: Sequence[int], documents: Sequence[Document]) -> Iterator[tuple[int, str, int, Any]]:
        if not (self._has_objects or self._number_lists):
            return
        for row, document in zip(rows, documents, strict=True):
            lists = {path: items for path in self._number_lists if (items := value_at(document, path))}
            for path, value in (undeclared_values(self.schema, document) | lists).items():
                if isinstance(value, list | dict):
                    yield row, path, _LIST_OR_OBJECT, 0
                    yield from ((row, path, *item) for item in {(ITEM_FORMS[type_of(item)], item) for item in value})
                else:
                    yield row, path, SCALAR_FORMS[type_of(value)], value

    def wanted_vectors(self, fields: Projection) -> list[str]:
        return [path for path in self.schema.vectors if fields.wants(path)]

    def check_vectors(self, path: str, blobs: Sequence[Any]) -> None:
        leaf = self.schema.leaves[path]
        if path not in self.schema.required_vectors:
            blobs = [blob for blob in blobs if blob is not None]
        for size in set(map(len, blobs)) if set(map(type, blobs)) <= {bytes} else [-1]:
            if size != leaf.dim * DENSE.itemsize if isinstance(leaf, DenseField) else size % SPARSE.itemsize:
                raise DamagedRowError(f"a vector of {path!r} has the wrong size")

    def decode(self, records: Sequence[Sequence[Any]], vectors: Sequence[str]) -> list[Document]:
        """Documents from records of a body and these vectors."""
        documents = [orjson.loads(record[0]) for record in records]
        for path, kind in self._times.items():
            for document, moment in zip(documents, column(documents, path), strict=True):
                if moment is not None:
                    put_at(document, path, kind.fromisoformat(moment))
        for at, path in enumerate(vectors, 1):
            dense, blobs = self.kinds[path] == "dense", [record[at] for record in records]
            self.check_vectors(path, blobs)
            for document, blob in zip(documents, blobs, strict=True):
                if blob is not None:
                    vector = np.frombuffer(blob, DENSE) if dense else dict(np.frombuffer(blob, SPARSE).tolist())
                    put_at(document, path, vector)
        return documents


def stored_value(value: Any) -> Any:
    """A filterable value as its column holds it."""
    return (
        to_microseconds(value)
        if isinstance(value, datetime)
        else value.toordinal()
        if isinstance(value, date)
        else value
    )


def restored_value(kind: str, value: Any) -> Any:
    return from_microseconds(value) if kind == "datetime" else date.fromordinal(value) if kind == "date" else value


def _packed_dense(vector: Any) -> bytearray:
    return bytearray(np.asarray(vector, DENSE))


def _packed_sparse(weights: dict[int, float]) -> bytes:
    return np.array(list(weights.items()), SPARSE).tobytes()


def column(documents: Sequence[Document], path: str) -> list[Any]:
    if "." in path:
        return [value_at(document, path) for document in documents]
    return [document.get(path) for document in documents]


def _without(document: Document, path: str) -> Document:
    """A copy that lacks the value at `path`, unless that is null. The caller may still need the original."""
    name, _, rest = path.partition(".")
    if document.get(name) is None:
        return document
    copy = document.copy()
    if rest:
        copy[name] = _without(copy[name], rest)
    else:
        del copy[name]
    return copy
