"""Reading documents back from rows, exactly."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from hybridsearcher.analysis.analyzer import in_ascii
from hybridsearcher.documents import STALE, Projection, put_at, value_at
from hybridsearcher.documents.undeclared import undeclared_values
from hybridsearcher.drivers.columns import join
from hybridsearcher.drivers.doris.catalog import TableColumn
from hybridsearcher.drivers.doris.index import INTEGER_BITS, DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.schema import KEYS, REST, key_name, list_column, words_column
from hybridsearcher.schema import Document, Id

_FULL_FLOATS = (4, 1, 4)  # Earlier releases print too few digits to give a float back.
_JSON_ITEMS = {f"array<{item}>" for item in ("string", "boolean", "float", "double", *INTEGER_BITS)}

_Decode = Callable[[Any], Any]


def unit(vector: NDArray[np.float32]) -> NDArray[np.float32]:
    exact = vector.astype(np.float64)
    scaled: NDArray[np.float64] = exact / np.linalg.norm(exact)
    return scaled.astype(np.float32)


def read_id(index: DorisIndex, value: Any) -> Id:
    key: Id = index.schema.id_type(value)  # LARGEINT arrives as text.
    return key


def words_of(index: DorisIndex, path: str, value: Any) -> str:
    return in_ascii(index.writing_analyzers[path].terms(value, typos=False))


def keys_of(index: DorisIndex, document: Document) -> dict[str, Any]:
    assert index.stored
    return {key_name(path): value for path, value in undeclared_values(index.stored, document).items()}


class RowReader:
    """The select list for some fields, and the documents in its rows."""

    def __init__(self, index: DorisIndex, fields: Projection) -> None:
        self._index = index
        columns = {path: column for path, column in index.columns.items() if fields.wants(path)}
        plans = [(path, *_reading(index, path, column)) for path, column in columns.items()]
        if index.stored:  # A list's exact copy comes later, and so takes the place of the column's value.
            copies = {path: list_column(column.name) for path, column in columns.items()}
            plans += [(path, name(copy), orjson.loads) for path, copy in copies.items() if copy in index.table.columns]
        self._decoders = [(path, decode) for path, _, decode in plans]
        # Written back, an absent value would take the column's default.
        self._nulls = dict.fromkeys(() if index.stored else columns.keys() - index.schema.tree.keys())
        self._has_rest = index.stored is not None and fields.include != ()
        self._audits = fields.audit and index.stored is not None and KEYS in index.table.columns
        selected = [name(index.key.name), *(sql for _, sql, _ in plans), *[name(REST)] * self._has_rest]
        if self._audits:
            selected += [
                name(KEYS),
                *(name(words_column(index.columns[path].name)) for path in index.writing_analyzers),
            ]
        self.select = f"SELECT {', '.join(selected)} FROM {index.path}"
        sizes = [*map(_size, columns.values()), *[_size(TableColumn(REST, "string"))] * self._has_rest]
        self.size = " + ".join(filter(None, sizes)) or "0"
        """SQL for about how many bytes a row has, where that can be many."""

    def documents(self, rows: Sequence[Sequence[Any]], *, every_row: bool = False) -> list[Document]:
        """In a table that repeats ids, the first row of each, unless `every_row` is wanted."""
        documents: dict[object, Document] = {}
        end = len(self._decoders)
        for place, (key, *values) in enumerate(rows):
            rest = self._has_rest and values[end]
            columns = {
                path: decode(value)
                for (path, decode), value in zip(self._decoders, values, strict=False)
                if value is not None
            }
            document = join(read_id(self._index, key), columns, orjson.loads(rest) if rest else self._nulls)
            if self._audits and self._is_stale(document, *values[end + 1 :]):
                document[STALE] = "plain SQL wrote it, so its terms or its keys for filters are out of date"
            documents.setdefault(place if every_row else key, document)
        return list(documents.values())

    def _is_stale(self, document: Document, keys: str | None, *words: str | None) -> bool:
        index = self._index
        return keys_of(index, document) != json.loads(keys or "{}") or any(
            words_of(index, path, value_at(document, path)) != (stored or "")
            for path, stored in zip(index.writing_analyzers, words, strict=True)
        )


def _size(column: TableColumn) -> str | None:
    if column.family in ("array<float>", "array<double>"):
        return f"COALESCE(array_size({name(column.name)}), 0) * 16"
    if column.family == "string" or column.family.startswith(("array", "json", "variant", "map", "struct")):
        return f"COALESCE(length(CAST({name(column.name)} AS STRING)), 0)"
    return None


def _reading(index: DorisIndex, path: str, column: TableColumn) -> tuple[str, _Decode]:
    sql, family, short_floats = name(column.name), column.family, index.release < _FULL_FLOATS
    if path in index.schema.vectors or (
        family == "array<float>" and (index.stored or column.name in index.table.ann_indexes)
    ):
        return f"CAST({sql} AS ARRAY<DOUBLE>)" if short_floats else sql, _vector
    if family in _JSON_ITEMS:  # As they are, Doris prints the strings in an array without escaping them.
        return f"CAST({sql} AS JSON)", _floats if family in ("array<float>", "array<double>") else json.loads
    if holds_json(index, path, column):
        return sql, _json_reader(index, path)
    return scalar_reading(index, column, sql)


def scalar_reading(index: DorisIndex, column: TableColumn, sql: str) -> tuple[str, _Decode]:
    family = column.family
    if family == "date":
        return sql, lambda day: day if isinstance(day, date) else None
    if family == "double" and index.release < _FULL_FLOATS:
        return f"format('{{:.17g}}', {sql})", float
    if family == "datetime":
        return sql, lambda moment: moment.replace(tzinfo=UTC) if isinstance(moment, datetime) else None
    plain: dict[str, _Decode] = {"boolean": bool, "float": float, "double": float, **dict.fromkeys(INTEGER_BITS, int)}
    return sql, plain.get(family, str)


def _floats(text: str) -> Any:
    return json.loads(text, parse_int=float)


def _vector(text: str) -> NDArray[np.float32]:
    return np.array(orjson.loads(text), np.float32)


def holds_json(index: DorisIndex, path: str, column: TableColumn) -> bool:
    return column.family in ("json", "variant") or isinstance(index.schema.tree.get(path), dict)


def _json_reader(index: DorisIndex, field: str) -> _Decode:
    times = [p for p, leaf in index.schema.leaves.items() if leaf.kind == "datetime" and p.startswith(f"{field}.")]

    def read(text: str) -> Any:
        try:
            holder = {field: json.loads(text)}
            for path in times:
                if isinstance(spelt := value_at(holder, path), str):
                    moment = datetime.fromisoformat(spelt)
                    put_at(holder, path, moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))
        except ValueError:
            return text  # A string column can hold anything, whatever schema= says.
        return holder[field]

    return read


class NamelessReader:
    """What a write must put back into the columns that are no fields."""

    def __init__(self, index: DorisIndex) -> None:
        self._index = index
        self._plans = [_reading(index, "", column) for column in index.nameless]
        self.select = f"SELECT {', '.join([name(index.key.name), *(sql for sql, _ in self._plans)])} FROM {index.path}"

    def cells(self, rows: Sequence[Sequence[Any]]) -> dict[Id, dict[str, str]]:
        return {
            read_id(self._index, key): {
                column.name: literal(value if value is None or column.family in ("json", "variant") else decode(value))
                for column, (_, decode), value in zip(self._index.nameless, self._plans, values, strict=True)
            }
            for key, *values in rows
        }
