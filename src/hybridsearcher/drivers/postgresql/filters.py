"""Filters as conditions on the table `t`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from hybridsearcher import Filter
from hybridsearcher.drivers import Test, sql, type_of
from hybridsearcher.drivers.postgresql.catalog import Column
from hybridsearcher.drivers.postgresql.index import INTEGER_BITS, PostgresIndex, is_uuid
from hybridsearcher.drivers.postgresql.layout import KEYS
from hybridsearcher.drivers.postgresql.statements import Parameters, as_json

_ORDERED = ("lt", "lte", "gt", "gte", "startswith")


def conditions(index: PostgresIndex, where: Filter | None, bind: Parameters) -> list[str]:
    """What a row must meet to be a document that passes `where`, to be joined with AND."""
    # Under row security any condition will do: it makes a leg that reads postings look at the rows too.
    parts = [] if index.key.required and not index.table.row_security else [f"t.{index.key.sql} IS NOT NULL"]
    parts += [f"t.collection_id = {index.collection.key(bind)}"] if index.collection else []
    return parts if where is None else [*parts, sql.condition(where, partial(_spell, index, bind))]


def comparable(column: Column) -> tuple[str, str]:
    """The column as the searcher's values compare, and the type of such a value or of an item."""
    item, array = column.type.removeprefix("_"), "[]" * column.type.startswith("_")
    subject = f"t.{column.sql}"
    if item == "float4":  # A real that reads back as 0.1 does not equal the double 0.1.
        return f"{subject}::text::float8{array}", "float8"
    if item == "numeric":
        return f"{subject}::float8", "float8"
    if item in INTEGER_BITS:
        return f"{subject}::int8[]" if array else subject, "int8"
    if item == "timestamp":
        return f"({subject} AT TIME ZONE 'UTC')", "timestamptz"
    if item in ("float8", "bool", "date", "timestamptz"):
        return subject, item
    return f"{subject}::text{array}", "text"


def _spell(index: PostgresIndex, bind: Parameters, test: Test) -> tuple[str, str]:
    if (column := index.key if test.path == "id" else index.columns.get(test.path)) is None:
        return _inside_json(index, bind, test)
    subject, type_ = comparable(column)
    if test.op == "null":
        return subject, ""
    if test.op in _ORDERED:
        return subject, _ordered(subject, type_, test, bind)
    values = _storable(test)
    if column.type == "uuid":  # As text, it could not use its index.
        return subject, f"t.{column.sql} = ANY({bind(list(filter(is_uuid, values)), 'uuid[]')})"
    if column.type.startswith("_"):
        return subject, f"{subject} && {bind(values, f'{type_}[]')}"
    if len(values) == 1:
        return subject, f"{subject} = {bind(values[0], type_)}"
    return subject, f"{subject} = ANY({bind(values, f'{type_}[]')})"


def _storable(test: Test) -> list[Any]:
    return [value for value in sql.values_of(test) if not (isinstance(value, str) and "\0" in value)]


def _ordered(subject: str, type_: str, test: Test, bind: Parameters) -> str:
    op, value = test.op, test.value
    if type_ == "text":
        subject += ' COLLATE "C"'
        if "\0" in value:  # No stored text has a NUL, so none lies between this one and its start.
            if op == "startswith":
                return "FALSE"
            op, value = "lte" if op in ("lt", "lte") else "gt", value.partition("\0")[0]
    return f"{subject} {'^@' if op == 'startswith' else sql.SIGNS[op]} {bind(value, type_)}"


def _inside_json(index: PostgresIndex, bind: Parameters, test: Test) -> tuple[str, str]:
    if "\0" in test.path:
        return "NULL", "FALSE"
    first, *steps = test.path.split(".")
    holder, steps = (f"t.{KEYS}", [test.path]) if index.stored else (f"t.{index.columns[first].sql}::jsonb", steps)
    value = f"({holder} #> {bind(steps, 'text[]')})"
    subject = f"NULLIF({value}, 'null')"
    if test.op == "null":
        return subject, ""
    if test.op in _ORDERED:
        kind, type_ = ("string", "text") if type_of(test.value) == "str" else ("number", "numeric")
        bound = test if kind == "string" else Test(test.path, test.op, repr(test.value))
        compared = _ordered(f"({value} #>> '{{}}')::{type_}", type_, bound, bind)
        return subject, f"CASE WHEN jsonb_typeof({value}) = '{kind}' THEN {compared} ELSE FALSE END"
    # Containment is what a GIN index answers. It tells a value from a list that holds it.
    forms: dict[str, list[Callable[[Any], Any]]] = {"eq": [_itself], "contains": [_listed], "in": [_itself, _listed]}
    wanted = [form(one) for one in _storable(test) for form in forms[test.op]]
    nested = [as_json(reduce(lambda inner, step: {step: inner}, reversed(steps), one)) for one in wanted]
    return subject, f"{holder} @> ANY({bind(nested, 'jsonb[]')})"


def _itself(value: Any) -> Any:
    return value


def _listed(value: Any) -> Any:
    return [value]
