"""Documents as rows: writing values so that nothing is cut, and reading them back exactly."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from hybridsearcher.documents import Projection, put_at, value_at
from hybridsearcher.drivers.columns import join, split
from hybridsearcher.drivers.doris.catalog import STRING_BYTES, TableColumn
from hybridsearcher.drivers.doris.index import INTEGER_BITS, DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.requests import MAX_STATEMENT_BYTES
from hybridsearcher.drivers.doris.schema import REST, terms_column, unit_column
from hybridsearcher.drivers.doris.terms import terms
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.limits import check_text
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


class RowReader:
    """The select list for some fields, and the documents in its rows."""

    def __init__(self, index: DorisIndex, fields: Projection) -> None:
        self._index = index
        plans = {path: _reading(index, path, column) for path, column in index.columns.items() if fields.wants(path)}
        self._decoders = [(path, decode) for path, (_, decode) in plans.items()]
        # Written back, an absent value would take the column's default.
        self._nulls = dict.fromkeys(() if index.stored else plans.keys() - index.schema.tree.keys())
        self._has_rest = index.stored is not None and fields.include != ()
        selected = [name(index.key.name), *(sql for sql, _ in plans.values()), *[name(REST)] * self._has_rest]
        self.select = f"SELECT {', '.join(selected)} FROM {index.path}"
        sizes = [_size(index.columns[path]) for path in plans] + [_size(TableColumn(REST, "string"))] * self._has_rest
        self.size = " + ".join(filter(None, sizes)) or "0"
        """SQL for about how many bytes a row has, where that can be many."""

    def documents(self, rows: Sequence[Sequence[Any]], *, every_row: bool = False) -> list[Document]:
        """In a table that repeats ids, the first row of each, unless `every_row` is wanted."""
        documents: dict[object, Document] = {}
        for place, (key, *values) in enumerate(rows):
            rest = values.pop() if self._has_rest else None
            columns = {
                path: decode(value)
                for (path, decode), value in zip(self._decoders, values, strict=True)
                if value is not None
            }
            document = join(read_id(self._index, key), columns, orjson.loads(rest) if rest else {})
            document = {**self._nulls, **document}
            documents.setdefault(place if every_row else key, document)
        return list(documents.values())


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
        return f"CAST({sql} AS JSON)", json.loads
    if _holds_json(index, path, column):
        return sql, _json_reader(index, path)
    if family == "double" and short_floats:
        return f"format('{{:.17g}}', {sql})", float
    if family == "datetime":
        return sql, lambda moment: moment.replace(tzinfo=UTC) if isinstance(moment, datetime) else None
    plain: dict[str, _Decode] = {"boolean": bool, "float": float, "double": float, **dict.fromkeys(INTEGER_BITS, int)}
    return sql, plain.get(family, str)


def _vector(text: str) -> NDArray[np.float32]:
    return np.array(orjson.loads(text), np.float32)


def _holds_json(index: DorisIndex, path: str, column: TableColumn) -> bool:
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

    def cells(self, rows: Sequence[Sequence[Any]]) -> dict[Id, list[str]]:
        return {
            read_id(self._index, key): [
                literal(value if value is None or column.family in ("json", "variant") else decode(value))
                for column, (_, decode), value in zip(self._index.nameless, self._plans, values, strict=True)
            ]
            for key, *values in rows
        }


class RowWriter:
    """The head of an INSERT, and each document's row for it."""

    def __init__(self, index: DorisIndex) -> None:
        self._index = index
        self._units = {
            path: copy
            for path, column in index.columns.items()
            if (copy := unit_column(column.name)) in index.table.columns
        }
        names = [index.key.name, *(column.name for column in index.columns.values()), *self._units.values()]
        names += [terms_column(index.columns[path].name) for path in index.languages]
        names += [column.name for column in index.nameless]
        self.head = f"INSERT INTO {index.path} ({', '.join(map(name, names + [REST] * bool(index.stored)))}) VALUES "

    def row(self, document: Document, nameless: Sequence[str] = ()) -> str:
        """Raises `InvalidInputError` for a document that Doris would refuse or alter.

        `nameless` has the stored row's cells for the columns of that kind.
        """
        index = self._index
        values, rest = split(index.stored, document) if index.stored else (document, {})
        cells = [self._cell("id", index.key, document["id"])]
        cells += [
            self._cell(path, column, values.get(path))
            if index.stored or path in values or path in index.schema.tree
            else "DEFAULT"
            for path, column in index.columns.items()
        ]
        cells += [literal(unit(values[path])) for path in self._units]
        for path, language in index.languages.items():
            analysed = terms(language, values.get(path, ""))
            check_text(f"The field {path!r}, once analysed,", analysed, STRING_BYTES)
            cells.append(literal(analysed or None))
        cells += nameless or ["DEFAULT"] * len(index.nameless)
        if index.stored:
            cells.append(_json_cell("The JSON of the undeclared keys", rest, STRING_BYTES) if rest else "NULL")
        row = f"({', '.join(cells)})"
        check_text("The document as SQL", row, MAX_STATEMENT_BYTES - len(self.head.encode()))
        return row

    def _cell(self, path: str, column: TableColumn, value: Any) -> str:
        if value is None:
            if column.required:
                raise InvalidInputError(f"The field {path!r} is required: its Doris column is NOT NULL.")
        elif not self._index.stored:
            if _holds_json(self._index, path, column):
                return _json_cell(f"The field {path!r}", value, column.max_bytes)
            if not _fits(column, value):
                raise InvalidInputError(
                    f"The field {path!r} is a Doris {column.type}, which cannot hold {shown(value)}."
                )
        return literal(value)


def _json_cell(what: str, value: Any, max_bytes: int) -> str:
    text = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS).decode()
    check_text(what, text, max_bytes)
    return literal(text)


def _fits(column: TableColumn, value: Any) -> bool:
    """Whether a column that we did not design holds the value unchanged. Doris rounds even under strict casts."""
    family = column.family
    if family in INTEGER_BITS:
        return isinstance(value, int) and (value if value >= 0 else ~value).bit_length() < INTEGER_BITS[family]
    if family == "float" and isinstance(value, float):
        with np.errstate(over="ignore"):
            return value in (float(np.float32(value)), float(str(np.float32(value))))
    if family == "datetime" and isinstance(value, datetime):
        return bool(value.microsecond % 10 ** (6 - (column.size or 0)) == 0)
    if family == "decimal":
        places = column.type.rstrip(")").partition(",")[2] or "0"
        return "e" not in str(value).lower() and len(str(value).partition(".")[2].rstrip("0")) <= int(places)
    if family == "date":
        return isinstance(value, str) and len(value) == len("2000-01-01")
    return (
        not any(isinstance(item, dict | list) for item in value) if isinstance(value, list) else type(value) is not dict
    )
