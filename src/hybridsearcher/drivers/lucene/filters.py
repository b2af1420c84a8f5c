"""Filters as query clauses. Whatever the mapping cannot answer exactly is refused."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import Any

from hybridsearcher.documents.undeclared import type_of
from hybridsearcher.drivers.columns import to_microseconds
from hybridsearcher.drivers.lucene.columns import TEXT_TYPES, unmapped_column
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import EMPTY_LISTS, KEYS, MICROSECONDS, Column, LuceneIndex
from hybridsearcher.drivers.lucene.keys import key_clause
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.filters import And, Filter, Not, Or, Test
from hybridsearcher.limits import INT64
from hybridsearcher.schema import ScalarField, ScalarKind

OPEN_ENDED = ("lt", "lte", "gt", "gte", "startswith")
"""The tests that a value too long for its keyword field could pass."""
_LOWEST = {"int": INT64[0], "float": -sys.float_info.max, "bool": False, "datetime": INT64[0], "date": "0001-01-01"}
_TYPES = {"int": "number", "float": "number", "bool": "bool"}


def clause(index: LuceneIndex, where: Filter) -> Json:
    """One level of `bool` for each level of the filter, so that depth 24 fits the engines' limit of 30."""
    if isinstance(where, Test):
        foreign = where.path in index.stored_by_kind["datetime"] and index.findings.foreign
        return _time_test(index, where, foreign) if foreign else _test(index, where)
    if isinstance(where, Not):
        return none_of([clause(index, where.part)])
    if isinstance(where, And):
        return {"bool": {"filter": [clause(index, part) for part in where.parts]}}
    assert isinstance(where, Or)
    return any_of(_with_values_gathered(clause(index, part) for part in where.parts))


def clauses(index: LuceneIndex, where: Filter | None) -> list[Json]:
    return [] if where is None else [clause(index, where)]


def matching(filters: Sequence[Json]) -> Json:
    """Never a bare `match_all` or `range`: OpenSearch 3 cuts those short by a count that includes deleted documents."""
    return {"bool": {"filter": filters or [{"match_all": {}}]}}


def none_of(queries: Sequence[Json]) -> Json:
    return {"bool": {"must_not": queries}}


def any_of(queries: Sequence[Json]) -> Json:
    return queries[0] if len(queries) == 1 else {"bool": {"should": queries, "minimum_should_match": 1}}


def _with_values_gathered(queries: Iterable[Json]) -> list[Json]:
    """Alternatives for one field as one query, which counts once against the limit on clauses."""
    values: dict[tuple[str, str], list[Any]] = {}
    others = []
    for query in queries:
        [(kind, body)] = query.items()
        if kind in ("term", "terms", "ids"):
            [(name, value)] = body.items()
            values.setdefault(("ids" if kind == "ids" else "terms", name), []).extend(
                [value] if kind == "term" else value
            )
        else:
            others.append(query)
    return [*({kind: {name: gathered}} for (kind, name), gathered in values.items()), *others]


def exact_field(index: LuceneIndex, path: str) -> str | None:
    """The engine's field that holds the exact values of a field that has a column."""
    column = index.columns[path]
    kind = index.schema.leaves.get(path, column.field).kind
    return f"{MICROSECONDS}.{path}" if index.own and kind == column.field.kind == "datetime" else column.exact


def column_for(index: LuceneIndex, test: Test) -> Column | None:
    """None where `_hs_keys` or `_id` answers the test."""
    if KEYS in index.helpers and index.stored.is_undeclared(test.path) and not isinstance(_values(test)[0], date):
        return None
    if test.path in index.columns or test.path == "id":
        return index.columns.get(test.path)
    kind: ScalarKind = "str" if test.op != "null" and isinstance(_values(test)[0], str) else "float"
    return unmapped_column(test.path, ScalarField(kind), index.columns, index.objects)


def _test(index: LuceneIndex, test: Test) -> Json:
    values = _values(test)
    if test.path == "id" and (test.op == "null" or "id" not in index.columns or _by_engine_id(index, test)):
        return _engine_id_test(test, values)
    if (column := column_for(index, test)) is None:
        return key_clause(test)
    kind: str = index.schema.leaves.get(test.path, column.field).kind
    name = exact_field(index, test.path) if test.path in index.columns else column.exact
    if name is None:
        raise _refusal(test, column.obstacle)
    if test.op == "null":
        return none_of(_presence(index, test, column, name, kind))
    kind = kind.removeprefix("list[").removesuffix("]")
    if test.path != "id" and test.path not in index.schema.leaves and type_of(values[0]) != _TYPES.get(kind, "str"):
        return {"match_none": {}}  # The searcher took it for a key of any type, and the mapping gives it another.
    if column.longest is not None:
        _check_length(test, column, values)
    if kind == "datetime" and isinstance(values[0], datetime):
        values = [_moment(index, test, column, value) for value in values]
    if test.op == "startswith":
        return {"prefix": {name: values[0]}}
    if test.op in OPEN_ENDED:
        # Lucene orders -0.0 before 0.0, where Python has them equal.
        bound = values[0] if kind != "float" or values[0] else -0.0 if test.op in ("lt", "gte") else 0.0
        return {"range": {name: {test.op: bound}}}
    if kind == "float" and 0 in values:
        values += [0.0, -0.0]
    return {"term": {name: values[0]}} if len(values) == 1 else {"terms": {name: values}}


def _time_test(index: LuceneIndex, test: Test, foreign: Json) -> Json:
    """What other software wrote has its time only in the visible field, which keeps whole milliseconds."""
    cut = [
        one.replace(microsecond=one.microsecond // 1000 * 1000) for one in _values(test) if isinstance(one, datetime)
    ]
    coarse = replace(test, value=tuple(cut) if test.op == "in" else cut[0]) if cut else test
    ours = {"bool": {"filter": _test(index, test), "must_not": foreign}}
    return any_of([ours, matching([_test(replace(index, own=False), coarse), foreign])])


def _by_engine_id(index: LuceneIndex, test: Test) -> bool:
    """Unlike our copy of it, `_id` is also on the documents that other software wrote."""
    return index.key is None and test.op in ("eq", "in") and all(value != "" for value in _values(test))


def _values(test: Test) -> list[Any]:
    return list(test.value) if test.op == "in" else [test.value]


def _engine_id_test(test: Test, values: list[Any]) -> Json:
    if test.op == "null":
        return {"match_none": {}}
    if test.op in OPEN_ENDED:
        raise _refusal(test, "the engine's _id can only be tested for equality; name a field with id_field")
    return {"ids": {"values": [str(value) for value in values]}}


def _presence(index: LuceneIndex, test: Test, column: Column, name: str, kind: str) -> list[Json]:
    """The queries of which any shows that the field is not null."""
    if column.longest is not None:
        if column.mapping["type"] not in TEXT_TYPES:
            raise _refusal(test, f"ignore_above makes a value of over {column.longest} characters look like null")
        name = test.path
    # `exists` would read a * in the name as a pattern.
    present = (
        {"range": {name: {"gte": _LOWEST.get(kind.removeprefix("list[").removesuffix("]"), "")}}}
        if "*" in name
        else {"exists": {"field": name}}
    )
    if not kind.startswith("list"):
        return [present]
    if not index.own:
        raise _refusal(test, "the engine cannot tell an empty list from null")
    return [present, {"term": {EMPTY_LISTS: test.path}}]


def _check_length(test: Test, column: Column, values: list[Any]) -> None:
    assert column.longest is not None
    skipped = f"it does not index values of over {column.longest} characters (ignore_above)"
    if test.op in OPEN_ENDED:
        # Beside a text field, `searching.checked` can look for such values. Alone, they leave no trace.
        if column.mapping["type"] not in TEXT_TYPES:
            raise _refusal(test, skipped)
    elif any(len(value.encode("utf-16-le")) > 2 * column.longest for value in values):  # Java counts UTF-16 units.
        raise _refusal(test, skipped)


def _moment(index: LuceneIndex, test: Test, column: Column, value: datetime) -> int | str:
    if index.own or column.field.kind == "int":
        return to_microseconds(value)
    if column.mapping["type"] == "date" and value.microsecond % 1000:
        raise _refusal(test, "it keeps whole milliseconds, and the filter's time is finer")
    return value.isoformat(timespec="microseconds")


def _refusal(test: Test, cause: str) -> UnsupportedError:
    return UnsupportedError(f"This index cannot apply that filter to {shown(test.path)}: {cause}.")
