"""Documents as rows: JSON objects that PostgreSQL turns into a table's records, and reading them back exactly."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import orjson

from hybridsearcher import DenseField, InvalidInputError
from hybridsearcher.drivers import STALE, Document, Projection, join, shown, split, sql, undeclared_values, value_at
from hybridsearcher.drivers.postgresql.catalog import Column
from hybridsearcher.drivers.postgresql.index import INTEGER_BITS, VECTORS, PostgresIndex, is_uuid
from hybridsearcher.drivers.postgresql.layout import KEYS, REST, is_halved, list_column, terms_column
from hybridsearcher.drivers.postgresql.statements import as_json, name

_NATIVE = {*INTEGER_BITS, "float8", "bool", "_int2", "_int4", "_int8", "_float8", "_text"}
_FIXED_SIZE = {*INTEGER_BITS, "float4", "float8", "bool", "date", "timestamp", "timestamptz", "uuid"}
_NUL = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")
_LARGEST_HALF = 65_000
_LONGEST_ITEM = 2_700  # What an entry of a GIN index can hold.
_Decode = Callable[[Any], Any]


class RowReader:
    """The select list for some fields, and the documents in its rows. Further columns may follow it."""

    def __init__(self, index: PostgresIndex, fields: Projection) -> None:
        self._index, self._audits = index, fields.audit and index.stored is not None
        columns = [(path, column) for path, column in index.columns.items() if fields.wants(path)]
        if index.stored:  # A text's list comes later, and so takes the place of its lines.
            lists = [(path, index.table.columns.get(list_column(column.name))) for path, column in columns]
            columns += [(path, column) for path, column in lists if column]
        plans = [(path, *_reading(index, path, column)) for path, column in columns]
        self._decoders = [(path, decode) for path, _, decode in plans]
        self._has_rest = index.stored is not None and fields.include != ()
        selected = [index.id, *(text for _, text, _ in plans), *[f"t.{REST}::text"] * self._has_rest]
        if self._audits:
            selected += [f"t.{KEYS}::text", *(f"t.{name(column)}" for column in _terms_columns(index).values())]
        self.selected = ", ".join(selected)
        sizes = [_size(column) for _, column in columns if column.type not in _FIXED_SIZE]
        self.size = " + ".join([*sizes, *[_size(Column(REST, "json"))] * self._has_rest, "0::int8"])

    def document(self, row: Sequence[Any]) -> Document:
        end = len(self._decoders) + 1
        cells = zip(self._decoders, row[1:end], strict=True)
        columns = {path: decode(value) if decode else value for (path, decode), value in cells if value is not None}
        document = join(row[0], columns, orjson.loads(row[end]) if self._has_rest and row[end] else {})
        if self._audits and self._is_stale(document, *row[end + 1 :]):
            document[STALE] = "plain SQL wrote it, so its terms or its keys for filters are out of date"
        return document

    def _is_stale(self, document: Document, keys: str | None, *terms: Any) -> bool:
        index = self._index
        assert index.stored
        stored = zip(index.term_analyzers, terms, strict=False)
        return json.loads(keys or "{}", parse_int=float) != json.loads(
            as_json(undeclared_values(index.stored, document)), parse_int=float
        ) or any(_terms(index, path, value_at(document, path)) != found for path, found in stored)


def _size(column: Column) -> str:
    if column.type in VECTORS:
        return f"coalesce(pg_column_size(t.{column.sql}), 0)::int8"
    return f"coalesce(octet_length(t.{column.sql}::text), 0)::int8"


def _reading(index: PostgresIndex, path: str, column: Column) -> tuple[str, _Decode | None]:
    value, pgvector = f"t.{column.sql}", index.server.pgvector
    if column.type in VECTORS:
        whole = f"{pgvector}.vector_send({value}::{pgvector}.vector)"
        return whole, _vector if path in index.schema.vectors or index.stored else lambda data: _vector(data).tolist()
    if column.type in ("json", "jsonb"):
        return f"{value}::text", _sparse if index.stored else json.loads
    if column.type in ("timestamptz", "timestamp"):
        return finite(f"({value} AT TIME ZONE 'UTC')" if column.type == "timestamptz" else value), in_utc
    if column.type == "date":
        return finite(value), None
    if column.type == "numeric" and column.holds_floats:
        return f"{value}::float8", None
    if column.type in ("float4", "_float4"):  # Its shortest spelling is the number that was written.
        return f"{value}::text::float8{'[]' * (column.type == '_float4')}", None
    return value if column.type in _NATIVE else f"{value}::text{'[]' * (column.type == '_varchar')}", None


def finite(time: str) -> str:
    """Python has no infinite date or time, so its last and first stand for them."""
    return f"CASE {time} WHEN 'infinity' THEN '{datetime.max}' WHEN '-infinity' THEN '{datetime.min}' ELSE {time} END"


def in_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC)


def _vector(data: bytes) -> Any:
    return np.frombuffer(data, ">f4", offset=4).astype(np.float32)


def _sparse(text: str) -> dict[int, float]:
    return {int(dimension): float(weight) for dimension, weight in json.loads(text).items()}


class RowWriter:
    """Writes the top-level fields in `names`, or else all that a document can give."""

    def __init__(self, index: PostgresIndex, names: Collection[str] | None = None) -> None:
        self._index = index
        self._fields = {
            path: column
            for path, column in index.columns.items()
            if not column.generated
            and (_is_written(index, path, column) if names is None else path.partition(".")[0] in names)
        }
        self._terms = {path: column for path, column in _terms_columns(index).items() if path in self._fields}
        self._lists = {
            path: copy
            for path, column in self._fields.items()
            if index.stored and (copy := list_column(column.name)) in index.table.columns
        }
        self._vectors = [column.name for column in self._fields.values() if column.type in VECTORS]
        hidden = [*self._terms.values(), *self._lists.values(), *([REST, KEYS] if index.stored else [])]
        self.columns = [*self._fields.values(), *(index.table.columns[column] for column in hidden)]
        """Those that a row gives, besides the key."""

    def row(self, document: Document) -> str:
        """Raises `InvalidInputError` for a document that PostgreSQL would refuse or alter."""
        index = self._index
        values, rest = split(index.stored, document) if index.stored else (document, {})
        row = {index.key.name: document["id"]} | {
            column.name: values.get(path) for path, column in self._fields.items()
        }
        if index.stored:
            for path, column in self._terms.items():
                row[column] = _terms(index, path, values.get(path))
            for path, column in self._lists.items():
                if isinstance(lines := values.get(path), list):
                    row[column], row[self._fields[path].name] = lines, "\n".join(lines)
            row[REST], row[KEYS] = rest or None, undeclared_values(index.stored, document) or None
            for path, value in values.items():
                _check_indexable(index.stored.leaves[path], path, value)
        else:
            for path, theirs in [("id", index.key), *self._fields.items()]:
                _check_fits(path, theirs, document.get(path))
        for column in self._vectors:  # In quotes, the server's JSON parser passes over it in half the time.
            if row[column] is not None:
                row[column] = as_json(row[column])
        text = as_json(row)
        if "\\u0000" in text and _NUL.search(text):
            raise InvalidInputError("The document holds a NUL character, which PostgreSQL cannot store.")
        return text


def _is_written(index: PostgresIndex, path: str, column: Column) -> bool:
    """A column that `schema=` hides keeps its value, but PostgreSQL checks NOT NULL before it finds the stored row."""
    needed = column.required and column.default is None and not column.identity
    return index.stored is not None or needed or (path in index.schema.tree and not column.identity)


def _terms_columns(index: PostgresIndex) -> dict[str, str]:
    return {path: terms_column(index.columns[path].name) for path in index.term_analyzers}


def _terms(index: PostgresIndex, path: str, value: Any) -> str | None:
    terms = index.term_analyzers[path].terms(value)
    return f" {terms} " if terms else None


def _check_indexable(leaf: Any, path: str, value: Any) -> None:
    if isinstance(leaf, DenseField) and is_halved(leaf) and leaf.metric != "cosine":
        if np.abs(value).max() > _LARGEST_HALF:
            raise InvalidInputError(
                f"The field {path!r} is indexed in half precision, which ends at {_LARGEST_HALF:,}."
            )
    elif leaf.kind == "list[str]" and any(len(item.encode()) > _LONGEST_ITEM for item in value):
        raise InvalidInputError(f"An item of {path!r} is past the limit of {_LONGEST_ITEM:,} bytes.")


def _check_fits(path: str, column: Column, value: Any) -> None:
    if value is None:
        if column.required and column.default is None:
            raise InvalidInputError(f"The field {path!r} is required: its column is NOT NULL.")
    elif not _fits(column.type, column.modifier, value):
        raise InvalidInputError(f"The field {path!r} is a {column.type} column, which cannot hold {shown(value)}.")


def _fits(type_: str, modifier: int, value: Any) -> bool:
    if type_.startswith("_") and isinstance(value, list):
        return all(item is None or _fits(type_[1:], modifier, item) for item in value)
    if type_ in INTEGER_BITS:
        return sql.fits_integer(value, INTEGER_BITS[type_])
    if type_ == "float4" and isinstance(value, float):
        return sql.fits_float32(value)
    if type_ == "halfvec":
        with np.errstate(over="ignore"):
            return bool(np.array_equal(np.asarray(value, np.float16), value))
    if type_ in ("timestamp", "timestamptz") and modifier >= 0 and isinstance(value, datetime):
        return sql.fits_time(value, modifier)
    if type_ == "numeric" and modifier >= 0:
        digits = np.format_float_positional(value) if isinstance(value, float) else value
        return sql.fits_decimal(digits, (modifier - 4) & 0x7FF)
    if type_ in ("varchar", "bpchar") and isinstance(value, str):  # Spaces past the end would be cut without an error.
        return (modifier < 0 or len(value) <= modifier - 4) and not (type_ == "bpchar" and value.endswith(" "))
    return type_ != "uuid" or is_uuid(value)
