"""Documents to and from rows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from itertools import accumulate
from typing import Any

import numpy as np
import orjson
from xxhash import xxh3_64_intdigest

from hybridsearcher.documents import Projection
from hybridsearcher.documents.undeclared import undeclared_values
from hybridsearcher.drivers.columns import from_microseconds, join, split
from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.milvus import fielddata, keys, terms, weights
from hybridsearcher.drivers.milvus.layout import (
    ALL_TEXT,
    DENSE_TYPES,
    DRAW,
    DRAWS,
    DYNAMIC,
    FILLERS,
    KEYS,
    MAX_JSON_BYTES,
    MAX_VARCHAR_BYTES,
    NO_VECTOR,
    REST,
    TAGS,
    WEIGHTS,
    Collection,
    Column,
    DataType,
)
from hybridsearcher.drivers.milvus.requests import Upsert
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.limits import check_text, past_limit
from hybridsearcher.schema import Document, Id

_INTEGER_BITS: dict[int, int] = {DataType.INT8: 8, DataType.INT16: 16, DataType.INT32: 32}
_LARGEST: dict[int, float] = {DataType.FLOAT: 3.4028234663852886e38, DataType.FLOAT16_VECTOR: 65_504.0}
_BREAKS_OLD_LITE = re.compile("['\\n\\r\\0]")
_PYTHON_TYPES: dict[int, type] = {
    **dict.fromkeys((*_INTEGER_BITS, DataType.INT64), int),
    **dict.fromkeys((DataType.FLOAT, DataType.DOUBLE), float),
    **dict.fromkeys(DENSE_TYPES, np.ndarray),
    DataType.BOOL: bool,
    DataType.VARCHAR: str,
    DataType.ARRAY: list,
    DataType.SPARSE_FLOAT_VECTOR: dict,
}
# Keys of `REST`: the values of the fields that were added later, and the item lengths of lists in text fields.
_ADDED, _ITEMS = "_hs_added", "_hs_items"
_WRITABLE = {*fielddata.SCALAR_SLOTS, *DENSE_TYPES, DataType.SPARSE_FLOAT_VECTOR}


def upsert(
    collection: Collection, documents: Sequence[Document], stale: Mapping[Id, Iterable[str]], kept: frozenset[str]
) -> tuple[Upsert | None, dict[Id, str]]:
    """The request for the documents that fit, and why the others do not.

    `stale` has dynamic fields to clear, and `kept` names columns to leave as they are.
    """
    columns = [collection.key, *collection.columns.values(), *collection.internal.values()]
    columns = [column for column in columns if column.name not in kept]
    if unknown := [column.name for column in columns if column.type not in _WRITABLE]:
        raise UnsupportedError(f"Documents cannot be written: the column {unknown[0]!r} has a type that is only read.")
    if collection.dynamic:
        columns.append(Column(DYNAMIC, DataType.JSON))
    rows, rejected = [], {}
    for document in documents:
        try:
            rows.append(row_of(collection, document, stale.get(document["id"], ()), kept))
        except InvalidInputError as error:
            rejected[document["id"]] = str(error)
    if not rows:
        return None, rejected
    floats: dict[str, bytes] = {}
    data = [fielddata.encode(column, [row.get(column.name) for row in rows], floats) for column in columns]
    return Upsert(collection.name, columns, rows, data, floats, partial=bool(kept)), rejected


def row_of(
    collection: Collection, document: Document, stale: Iterable[str] = (), kept: frozenset[str] = frozenset()
) -> dict[str, Any]:
    """Raises `InvalidInputError` for a document that Milvus would refuse or alter."""
    if collection.release.old_lite and _BREAKS_OLD_LITE.search(str(document["id"])):
        raise InvalidInputError("Milvus Lite 2 cannot keep an id with an apostrophe, a line break or NUL.")
    return _our_row(collection, document, kept) if collection.ours else _foreign_row(collection, document, stale)


def _our_row(collection: Collection, document: Document, kept: frozenset[str]) -> dict[str, Any]:
    values, rest = split(collection.found, document)
    nulls = [False] * len(collection.null_flags)
    row = {"id": document["id"], collection.nulls: nulls, NO_VECTOR: (0.0, 0.0)}
    for path, column in collection.columns.items():
        if (value := values.get(path)) is None:
            if column.name in kept:
                continue
            if column.name not in collection.null_flags:
                raise InvalidInputError(f"The vector {path!r} is required.")
            nulls[collection.null_flags[column.name]] = True
            value = FILLERS[column.type] if column.type in FILLERS else _vector_filler(column)
        elif isinstance(value, date):
            value = keys.as_number(value)
        elif column.type == DataType.SPARSE_FLOAT_VECTOR:
            _check_sparse(path, value)
        elif column.type == DataType.VARCHAR and type(value) is list:
            rest.setdefault(_ITEMS, {})[path] = list(map(len, value))
            value = " ".join(value)
        row[column.name] = value
    if added := {path: keys.as_number(value) for path, value in values.items() if path not in collection.columns}:
        rest[_ADDED] = added
    row[REST] = _json("The JSON of the fields that have no column", rest) if rest else b"{}"
    if KEYS in collection.internal:
        row |= _filter_columns(collection, document, values, added)
    if collection.term_places and WEIGHTS not in kept:
        row |= _term_columns(collection, values)
    if DRAW in collection.internal:
        row[DRAW] = xxh3_64_intdigest(str(document["id"]).encode()) % DRAWS
    if collection.joined:
        row[ALL_TEXT] = text = "\n".join(filter(None, map(values.get, collection.joined)))
        check_text(f"The joined text of {', '.join(map(repr, collection.joined))}", text, MAX_VARCHAR_BYTES)
    return row


def _vector_filler(column: Column) -> Any:
    """A stand-in for a missing vector. It is random, since many equal vectors would cut a graph index in pieces."""
    return np.random.default_rng().random(int(column.params["dim"]), np.float32) if "dim" in column.params else {0: 1.0}


def _filter_columns(
    collection: Collection, document: Document, values: Mapping[str, Any], added: Mapping[str, Any]
) -> dict[str, Any]:
    loose = undeclared_values(collection.found, document)
    loose |= {path: value for path, value in added.items() if path not in collection.term_places}
    row: dict[str, Any] = {KEYS: _json("The JSON that filters read", keys.entries(loose)) if loose else b"{}"}
    if TAGS in collection.internal:
        for path, column in collection.columns.items():
            if path in values and column.name in collection.null_flags and path not in collection.term_places:
                loose[path] = values[path] if column.type == DataType.ARRAY else []
        row[TAGS] = f" {' '.join(keys.tags(loose))} "
    return row


def _term_columns(collection: Collection, values: Mapping[str, Any]) -> dict[str, Any]:
    texts: dict[str, Any] = terms.column_texts(collection, values)
    if collection.weighted:
        return texts | {WEIGHTS: weights.row_weights(*texts.values())}
    for column, text in texts.items():
        if len(text) > MAX_VARCHAR_BYTES // 4:
            paths = [repr(path) for path, place in collection.term_places.items() if place.column == column]
            check_text(f"The list of the terms of {', '.join(paths)}", text, MAX_VARCHAR_BYTES)
    return texts


def _foreign_row(collection: Collection, document: Document, stale: Iterable[str]) -> dict[str, Any]:
    others = dict(document)
    row = {collection.key.name: others.pop("id")}
    for name, column in (*collection.columns.items(), *collection.internal.items()):
        if (value := others.pop(name, None)) is not None:
            row[name] = _foreign_value(column, value)
        elif not (column.nullable or column.has_default):
            raise InvalidInputError(f"The field {name!r} is required: its column allows no null.")
    if collection.dynamic:
        row[DYNAMIC] = _json("The JSON of the dynamic fields", dict.fromkeys(stale) | others)
    elif others:
        raise InvalidInputError(f"The collection has no column for the field {next(iter(others))!r}.")
    return row


def _foreign_value(column: Column, value: Any) -> Any:
    what = f"The field {column.name!r}"
    if column.type == DataType.JSON:
        return _json(what, value)
    if isinstance(value, date):
        return value.isoformat() if column.type == DataType.TIMESTAMPTZ else keys.as_number(value)
    if column.type == DataType.SPARSE_FLOAT_VECTOR:
        _check_sparse(column.name, value)
    elif column.type == DataType.ARRAY:
        if not isinstance(value, list):
            raise InvalidInputError(f"{what} must be a list.")
        if len(value) > (capacity := int(column.params.get("max_capacity", len(value)))):
            raise past_limit(f"The length of {column.name!r}", len(value), capacity, " items")
        for item in value:
            _check_fits(f"An item of {column.name!r}", column.element, item)
    else:
        _check_fits(what, column.type, value)
    return value


def _check_fits(what: str, data_type: int, value: Any) -> None:
    """The schema's checks know nothing of narrow numbers, nor of the items of an opaque array."""
    if data_type in _INTEGER_BITS or data_type == DataType.INT64:
        half = 1 << (_INTEGER_BITS.get(data_type, 64) - 1)
        fits = type(value) is int and -half <= value < half
    elif data_type in (DataType.FLOAT, DataType.DOUBLE):
        fits = type(value) in (int, float) and abs(value) <= _LARGEST.get(data_type, float("inf"))
    elif data_type in DENSE_TYPES:
        fits = hasattr(value, "dtype") and abs(value).max() <= _LARGEST.get(data_type, float("inf"))
    else:
        fits = type(value) is (bool if data_type == DataType.BOOL else str)
    if not fits:
        raise InvalidInputError(f"{what} does not fit its column's type, {DataType(data_type).name}.")


def _check_sparse(path: str, weights: Mapping[int, float]) -> None:
    if not weights:
        raise InvalidInputError(f"The sparse vector {path!r} is empty, which Milvus cannot store.")


def _json(what: str, value: object) -> bytes:
    encoded = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    if len(encoded) > MAX_JSON_BYTES:
        raise past_limit(what, len(encoded), MAX_JSON_BYTES, " bytes")
    return encoded


def output_fields(collection: Collection, fields: Projection) -> list[str]:
    """Always named: asked for none, Lite returns every column."""
    names = [collection.key.name, collection.primary.name]
    if fields.include != ():
        names += [column.name for path, column in collection.columns.items() if fields.wants(path)]
        names += [REST, collection.nulls] if collection.ours else [DYNAMIC] if collection.dynamic else []
    return list(dict.fromkeys(names))


def check_reply(collection: Collection, names: Iterable[str], columns: Mapping[str, list[Any]]) -> None:
    """Raises if the rows are not of the collection described. Lite passes over a column that it does not have."""
    if not any(columns.values()):
        return
    for name in names:
        if (column := collection.definition.columns.get(name)) is None:
            continue
        first = next((value for value in columns.get(name, ()) if value is not None), None)
        if name not in columns or not (first is None or isinstance(first, _PYTHON_TYPES.get(column.type, object))):
            raise IndexChangedError(f"The column {name!r} of the collection {collection.name} has changed.")


def documents(collection: Collection, columns: Mapping[str, list[Any]]) -> list[Document]:
    ids = columns.get(collection.key.name, [])
    cells = {
        path: _values(collection, path, columns)
        for path, column in collection.columns.items()
        if column.name in columns
    }
    if DYNAMIC in columns:
        rests = [
            {name: value for name, value in (fields or {}).items() if value is not None and name != "id"}
            for fields in columns[DYNAMIC]
        ]
    else:
        rests = columns.get(REST) or [{}] * len(ids)
    return [
        _document(collection, key, dict(zip(cells, values, strict=True)), rest)
        for key, rest, *values in zip(ids, rests, *cells.values(), strict=True)
    ]


def _document(collection: Collection, key: Id, values: dict[str, Any], rest: Document) -> Document:
    if collection.ours and rest:
        for path, lengths in rest.pop(_ITEMS, {}).items():
            if (text := values.get(path)) is not None:
                ends = accumulate(length + 1 for length in lengths)
                values[path] = [text[end - 1 - length : end - 1] for length, end in zip(lengths, ends, strict=True)]
        for path, value in rest.pop(_ADDED, {}).items():
            if path not in collection.found.leaves:
                raise IndexChangedError(f"The collection {collection.name} has the new field {path!r}.")
            values[path] = _from_numbers(collection, path, [value])[0]
    return join(key, values, rest)


def _from_numbers(collection: Collection, path: str, values: list[Any]) -> list[Any]:
    kind = (collection.schema.leaves.get(path) or collection.found.leaves[path]).kind
    if kind == "date":
        return [None if value is None else date(1970, 1, 1) + timedelta(value) for value in values]
    return [None if value is None else from_microseconds(value) for value in values] if kind == "datetime" else values


def _values(collection: Collection, path: str, columns: Mapping[str, list[Any]]) -> list[Any]:
    column = collection.columns[path]
    values = columns[column.name]
    if (place := collection.null_flags.get(column.name)) is not None:
        values = [
            None if nulls[place] else value for value, nulls in zip(values, columns[collection.nulls], strict=True)
        ]
    return _from_numbers(collection, path, values) if column.type == DataType.INT64 else values
