"""Documents as the cells of an INSERT, written so that nothing is cut."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime
from functools import partial
from typing import Any

import numpy as np
import orjson
import xxhash

from hybridsearcher.drivers import sql
from hybridsearcher.drivers.columns import split
from hybridsearcher.drivers.doris import legacy
from hybridsearcher.drivers.doris.catalog import STRING_BYTES, TableColumn
from hybridsearcher.drivers.doris.index import INTEGER_BITS, DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.requests import MAX_STATEMENT_BYTES
from hybridsearcher.drivers.doris.rows import holds_json, keys_of, unit, words_of
from hybridsearcher.drivers.doris.schema import (
    KEYS,
    REST,
    ann_copy,
    list_column,
    presence_column,
    words_column,
)
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import check_text
from hybridsearcher.schema import DenseField, Document, Id

Cells = dict[str, str]
"""SQL by column."""


def cells_of(index: DorisIndex, document: Document, *, vectors: bool = True) -> Cells:
    """A whole row. Raises `InvalidInputError` for a document that Doris would refuse or alter."""
    values, rest = split(index.stored, document) if index.stored else (document, {})
    # A column that `schema=` hides takes its default, unless the document brings the stored value.
    known = [path for path in index.columns if index.stored or path in values or path in index.schema.tree]
    known = [path for path in known if vectors or path not in index.schema.vectors]
    cells = cells_for(index, document["id"], {path: values.get(path) for path in known})
    if index.stored:
        cells[REST] = _json("The JSON of the undeclared keys", rest or None)
        if KEYS in index.table.columns:
            cells[KEYS] = _json("The JSON of the undeclared keys", keys_of(index, document) or None)
    check_text("The document as SQL", "".join(cells.values()), MAX_STATEMENT_BYTES - 2**16)
    return cells


def cells_for(index: DorisIndex, key: Id, values: Mapping[str, Any]) -> Cells:
    """The key, these fields by path, and the hidden columns that follow from them."""
    cells, columns = {index.key.name: _cell(index, "id", index.key, key)}, index.table.columns
    for path, value in values.items():
        column, is_list = index.columns[path].name, isinstance(value, list)
        cells[column] = _cell(index, path, columns[column], value)
        if not index.stored:
            continue
        if list_column(column) in columns:
            cells[list_column(column)] = _json(f"The field {path!r}", value if is_list else None)
        if words_column(column) in columns:
            cells[words_column(column)] = _analysed(path, words_of(index, path, value))
        if path in index.languages:
            cells[legacy.terms_column(column)] = _analysed(path, legacy.terms(index.languages[path], value or ""))
        if ann_copy(column) in columns:
            cells[ann_copy(column)] = literal(_for_ann(index.stored.of_type(DenseField)[path], key, value))
        if presence_column(column) in columns:
            cells[presence_column(column)] = literal(value is not None)
    return cells


def insert_into(index: DorisIndex, columns: tuple[str, ...]) -> str:
    return f"INSERT INTO {index.path} ({', '.join(map(name, columns))}) VALUES "


def _for_ann(field: DenseField, key: Id, vector: Any) -> Any:
    if vector is None:  # Many identical fillers would cut other vectors off the graph.
        return unit(np.random.default_rng(xxhash.xxh32_intdigest(str(key).encode())).standard_normal(field.dim, "f"))
    return unit(vector) if field.metric == "cosine" else vector


def _analysed(path: str, terms: str) -> str:
    check_text(f"The field {path!r}, once analysed,", terms, STRING_BYTES)
    return literal(terms or None)


def _cell(index: DorisIndex, path: str, column: TableColumn, value: Any) -> str:
    if value is None:
        if column.required:
            raise InvalidInputError(f"The field {path!r} is required: its Doris column is NOT NULL.")
    elif not index.stored:
        if holds_json(index, path, column):
            return _json(f"The field {path!r}", value, column.max_bytes)
        if not _fits(column, value):
            raise InvalidInputError(f"The field {path!r} is a Doris {column.type}, which cannot hold {shown(value)}.")
    elif column.family == "string" and isinstance(value, list):
        return literal("\n".join(value))
    return literal(value)


def _json(what: str, value: Any, max_bytes: int = STRING_BYTES) -> str:
    if value is None:
        return "NULL"
    text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS).decode()
    check_text(what, text, max_bytes)
    return literal(text)


def _fits(column: TableColumn, value: Any) -> bool:
    """Doris rounds even under strict casts."""
    family = column.family
    if family in INTEGER_BITS:
        return sql.fits_integer(value, INTEGER_BITS[family])
    if family == "float" and isinstance(value, float):
        return sql.fits_float32(value)
    if family == "datetime" and isinstance(value, datetime):
        return sql.fits_time(value, column.size or 0)
    if family == "decimal":
        return sql.fits_decimal(value, int(column.type.rstrip(")").partition(",")[2] or "0"))
    if family == "date":
        return type(value) is date or (isinstance(value, str) and len(value) == len("2000-01-01"))
    if isinstance(value, list):
        item = TableColumn(column.name, column.type.removeprefix("array<").removesuffix(">"))
        known = [one for one in value if one is not None]
        return not any(isinstance(one, dict | list) for one in known) and all(map(partial(_fits, item), known))
    return type(value) is not dict
