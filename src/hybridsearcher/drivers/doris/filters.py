"""Filters as WHERE conditions.

SQL's NOT keeps an unknown unknown, which would drop nulls from a complement. So negation is pushed down to each test,
where it can ask for nulls outright. None of this may use MATCH, which would add to the BM25 score.
"""

from __future__ import annotations

from hybridsearcher.drivers.doris.index import DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, literals, name
from hybridsearcher.drivers.doris.schema import REST
from hybridsearcher.errors import UnsupportedError, shown
from hybridsearcher.filters import And, Filter, Not, Or, Test

_SIGNS = {"eq": "=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_JSON_TYPES = {
    "str": ("STRING", ["string"]),
    "int": ("BIGINT", ["int", "bigint"]),
    "float": ("DOUBLE", ["int", "bigint", "largeint", "double"]),
    "bool": ("BOOLEAN", ["bool"]),
}


def conditions(index: DorisIndex, where: Filter | None) -> list[str]:
    """What a row must meet to be a document that passes `where`, to be joined with AND."""
    has_id = [] if index.key.required else [f"{name(index.key.name)} IS NOT NULL"]
    return has_id if where is None else [*has_id, _compile(index, where, negated=False)]


def where_clause(parts: list[str]) -> str:
    return f" WHERE {' AND '.join(parts)}" if parts else ""


def _compile(index: DorisIndex, where: Filter, *, negated: bool) -> str:
    if isinstance(where, Not):
        return _compile(index, where.part, negated=not negated)
    if isinstance(where, And | Or):
        word = " AND " if isinstance(where, And) != negated else " OR "
        return f"({word.join(_compile(index, part, negated=negated) for part in where.parts)})"
    assert isinstance(where, Test)
    column = index.key if where.path == "id" else index.columns.get(where.path)
    subject = name(column.name) if column else _inside_json(index, where.path)
    if where.op == "null":
        return f"{subject} IS NOT NULL" if negated else f"{subject} IS NULL"
    test = _test(subject, where, single_precision=column is not None and column.family == "float")
    return f"({subject} IS NULL OR NOT ({test}))" if negated else test


def _test(subject: str, test: Test, *, single_precision: bool) -> str:
    values = test.value if test.op == "in" else [test.value]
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
        return f"array_contains({subject}, {spelt[0]})"
    return f"{subject} IN ({', '.join(spelt)})" if test.op == "in" else f"{subject} {_SIGNS[test.op]} {spelt[0]}"


def _inside_json(index: DorisIndex, path: str) -> str:
    """A field that only `schema=` declares, inside a column of JSON."""
    steps = path.split(".")
    holder = REST if index.stored else index.columns[steps.pop(0)].name
    kind = index.schema.leaf(path).kind
    if kind not in _JSON_TYPES or any(mark in step for step in steps for mark in '"\\'):
        raise UnsupportedError(f"Doris cannot filter on the {kind} field {shown(path)}, which lies inside JSON.")
    arguments = f"TRY_CAST({name(holder)} AS JSON), " + literal("$" + "".join(f'."{step}"' for step in steps))
    target, types = _JSON_TYPES[kind]
    # Under strict casts, json_extract_bigint and its like fail the whole statement on one row of another type.
    value = f"json_extract_string({arguments})" if kind == "str" else f"TRY_CAST(json_extract({arguments}) AS {target})"
    return f"IF(json_type({arguments}) IN ({literals(types)}), {value}, NULL)"
