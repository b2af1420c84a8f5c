"""Filters as WHERE conditions. None of this may use MATCH, which would add to the BM25 score."""

from __future__ import annotations

from functools import partial

import orjson

from hybridsearcher.drivers.doris.index import DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, literals, name
from hybridsearcher.drivers.doris.schema import KEYS, REST, key_name
from hybridsearcher.drivers.sql import SIGNS, any_of, condition, values_of
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.filters import Filter, Test

_JSON_TYPES = {
    "str": ("STRING", ["string"]),
    "int": ("BIGINT", ["int", "bigint"]),
    "float": ("DOUBLE", ["int", "bigint", "largeint", "double"]),
    "bool": ("BOOLEAN", ["bool"]),
}


def conditions(index: DorisIndex, where: Filter | None) -> list[str]:
    """What a row must meet to be a document that passes `where`, to be joined with AND."""
    has_id = [] if index.key.required else [f"{name(index.key.name)} IS NOT NULL"]
    return has_id if where is None else [*has_id, condition(where, partial(_spell, index))]


def _spell(index: DorisIndex, test: Test) -> tuple[str, str]:
    if column := index.key if test.path == "id" else index.columns.get(test.path):
        return name(column.name), _test(name(column.name), test, single_precision="float" in column.family)
    if test.path not in index.schema.leaves:
        return _undeclared(index, test)
    # A field that only `schema=` declares, inside a column of JSON.
    if (kind := index.schema.leaf(test.path).kind) not in _JSON_TYPES:
        raise UnsupportedError(f"Doris cannot filter on the {kind} field {shown(test.path)}, which lies inside JSON.")
    subject = _typed(*_place(index, test.path), kind)
    return subject, _test(subject, test)


def _test(subject: str, test: Test, *, single_precision: bool = False) -> str:
    if test.op == "null":
        return ""
    values = values_of(test)
    spelt = [literal(value) for value in values]
    if single_precision:  # A FLOAT that reads back as 0.1 does not equal the DOUBLE 0.1.
        spelt = [f"CAST({value} AS FLOAT)" for value in spelt]
    if test.op == "startswith":
        return f"starts_with({subject}, {spelt[0]})"
    # An inverted index reads a value only up to a NUL, and holds no string past 256 bytes for a range to find.
    # A function around the column makes Doris test the stored values instead.
    ranged = test.op not in ("eq", "in", "contains") and test.path != "id"
    if isinstance(values[0], str) and (ranged or any("\0" in value for value in values)):
        subject = f"array_distinct({subject})" if test.op == "contains" else f"concat({subject}, '')"
    if test.op == "contains":
        if len(values) == 1 or single_precision:
            return any_of([f"array_contains({subject}, {value})" for value in spelt])
        return f"arrays_overlap({subject}, {literal(list(values))})"
    return f"{subject} IN ({', '.join(spelt)})" if test.op == "in" else f"{subject} {SIGNS[test.op]} {spelt[0]}"


def _undeclared(index: DorisIndex, test: Test) -> tuple[str, str]:
    holder, path = (name(KEYS), literal(f"$.{key_name(test.path)}")) if index.stored else _place(index, test.path)
    subject = f"NULLIF(json_type({holder}, {path}), 'null')"
    if test.op in ("in", "contains"):  # json_contains finds an equal value, or an equal item of a list.
        wanted = (orjson.dumps(value).decode() for value in values_of(test))
        found = any_of([f"json_contains({holder}, CAST({literal(value)} AS JSON), {path})" for value in wanted])
        return subject, found if test.op == "in" else f"({subject} = 'array' AND {found})"
    if test.op == "null":
        return subject, ""
    # As a BIGINT where both are integers, since a DOUBLE would round the long ones.
    kinds = ["int", "float"] if type(test.value) is int else [type(test.value).__name__]
    return subject, f"COALESCE({', '.join(_test(_typed(holder, path, kind), test) for kind in kinds)}, FALSE)"


def _place(index: DorisIndex, path: str) -> tuple[str, str]:
    """The JSON that holds a nested key, and the key's path in it."""
    steps = path.split(".")
    holder = REST if index.stored else index.columns[steps.pop(0)].name
    if any(mark in step for step in steps for mark in '"\\'):
        raise UnsupportedError(f"Doris cannot filter on {shown(path)}: a JSON path takes no quote or backslash.")
    return f"TRY_CAST({name(holder)} AS JSON)", literal("$" + "".join(f'."{step}"' for step in steps))


def _typed(holder: str, path: str, kind: str) -> str:
    """The value if it is of this kind, and otherwise NULL."""
    target, types = _JSON_TYPES[kind]
    # Under strict casts, json_extract_bigint and its like fail the whole statement on one row of another type.
    arguments = f"{holder}, {path}"
    value = f"json_extract_string({arguments})" if kind == "str" else f"TRY_CAST(json_extract({arguments}) AS {target})"
    return f"IF(json_type({arguments}) IN ({literals(types)}), {value}, NULL)"
