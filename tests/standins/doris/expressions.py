"""Expressions over a whole column at a time, in SQL's three-valued logic."""

import json
import operator
import re
import zlib
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from decimal import Decimal
from functools import partial

import numpy as np

from tests.standins.doris.syntax import Node
from tests.standins.doris.text import TextIndex
from tests.standins.doris.values import Json, Refused, Type, cast, compact, divide

AGGREGATES = {"min": min, "max": max, "sum": sum, "count": len, "count_distinct": lambda values: len(set(values))}
DISTANCES = ("l2_distance", "inner_product", "cosine_distance", "l2_distance_approximate", "inner_product_approximate")
_SIGNS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
}


def _extract(convert, json_null=None):
    def extract(document, path):
        value = json.loads(document)
        for quoted, bare in re.findall(r'\.(?:"((?:[^"\\]|\\.)*)"|(\w+))', path):
            if not isinstance(value, dict) or (bare or quoted) not in value:
                return None
            value = value[bare or quoted]
        return json_null if value is None else convert(value)

    return extract


def _json_type(value):
    if type(value) is int:
        return "int" if abs(value) < 2**31 else "bigint" if -(2**63) <= value < 2**63 else "largeint"
    return {bool: "bool", float: "double", str: "string", list: "array", dict: "object"}[type(value)]


def _contains(wanted, value):
    if isinstance(value, list):
        return any(_contains(wanted, item) for item in value)
    return type(value) is type(wanted) and value == wanted


_CASTS_OF_JSON = {"json_extract_bigint": "bigint", "json_extract_double": "double", "json_extract_bool": "boolean"}
_FUNCTIONS = {  # Each gives NULL for a NULL argument.
    "array_contains": lambda items, item: bool(item in items),
    "arrays_overlap": lambda items, others: not set(items).isdisjoint(others),
    "array_distinct": lambda items: list(dict.fromkeys(items)),
    "starts_with": str.startswith,
    "crc32": lambda text: zlib.crc32(text.encode()),
    "format": lambda pattern, value: pattern.format(value),
    "json_extract_string": _extract(lambda v: v if isinstance(v, str) else compact(v), json_null="null"),
    "json_extract": _extract(lambda v: Json(compact(v)), json_null=Json("null")),
    "json_type": _extract(_json_type, json_null="null"),
    "length": lambda text: len(text.encode()),
    "array_size": len,
    "instr": lambda text, part: text.find(part) + 1,
    "greatest": max,
    "nullif": lambda value, other: None if value == other else value,
    "json_contains": lambda document, wanted, path: _extract(partial(_contains, json.loads(wanted)), False)(
        document, path
    ),
    "concat": lambda *parts: "".join(parts),
}


@dataclass
class Frame:
    """Some rows of a table or of a derived table, by position."""

    source: object
    positions: list
    variables: dict
    short_floats: bool
    scores: np.ndarray | None = None
    groups: list | None = None
    run: object = None  # Runs a subquery.
    aliases: dict = field(default_factory=dict)

    def only(self, positions):
        return replace(self, positions=positions, groups=None, aliases={})

    def where(self, node):
        return self.only([p for p, keep in zip(self.positions, self.column(node), strict=True) if keep])

    def sorted(self, keys):
        """Row numbers in order. Ties come newest first, since Doris promises nothing about them."""
        rows = list(reversed(range(len(self.positions))))
        for node, descending in reversed(keys):
            values = self.column(node)
            if None in values:
                values = [(value is not None, value) for value in values]
            rows.sort(key=values.__getitem__, reverse=descending)
        return rows

    def column(self, node):
        if constant(node) and len(self.positions) != 1:
            return self.only([0]).column(node) * len(self.positions)
        if node.op == "literal":
            return [node.value]
        if (node.op in ("compare", "in") or node.value == "array_contains") and node.args and self._indexed(node):
            node = replace(node, args=tuple(map(_up_to_nul, node.args)))
        return getattr(self, "_" + node.op)(node)

    def _each(self, function, nodes):
        columns = [self.column(node) for node in nodes]
        try:
            return [None if any(v is None for v in row) else function(*row) for row in zip(*columns, strict=True)]
        except TypeError as error:
            raise Refused(f"can not find a compatible function signature: {error}") from None

    def _column(self, node):
        if node.value.lower() in self.aliases:
            return self.aliases[node.value.lower()]
        values = self.source.values(node.value)
        return [values[position] for position in self.positions]

    def _variable(self, node):
        if node.value not in self.variables:
            raise Refused(f"Unknown system variable '{node.value}'")
        return [self.variables[node.value]] * len(self.positions)

    def _cast(self, node):
        strict = self.variables["enable_strict_cast"] and node.op == "cast"
        return [cast(v, node.value, strict=strict, short_floats=self.short_floats) for v in self.column(node.args[0])]

    _try_cast = _cast

    def _arithmetic(self, node):
        return self._each(lambda left, right: _SIGNS[node.value](*_alike(left, right)), node.args)

    def _compare(self, node):
        results = self._arithmetic(node)
        if node.value in ("<", "<=", ">", ">=") and self._indexed(node):  # Strings past ignore_above are not indexed.
            too_long = [isinstance(value, str) and len(value.encode()) > 256 for value in self.column(node.args[0])]
            return [False if missed else result for missed, result in zip(too_long, results, strict=True)]
        return results

    def _indexed(self, node):
        subject = node.args[0]
        return subject.op == "column" and hasattr(self.source, "index") and self.source.index(subject.value, "INVERTED")

    def _in(self, node):
        values = self.column(node.args[0])
        sample = next((value for value in values if value is not None), None)
        one = self.only([0])
        options = {_alike(sample, one.column(option)[0])[1] for option in node.args[1:]}
        otherwise = None if None in options else False
        return [None if value is None else value in options or otherwise for value in values]

    def _in_query(self, node):
        found = {row[0] for row in self.run(node.value).rows}
        return [None if value is None else value in found for value in self.column(node.args[0])]

    def _nulls_last(self, node):
        return [(value is None, value) for value in self.column(node.args[0])]

    def _is_null(self, node):
        return [value is None for value in self.column(node.args[0])]

    def _not(self, node):
        return self._each(operator.not_, node.args)

    def _and(self, node):
        rows = zip(*map(self.column, node.args), strict=True)
        return [False if False in row else None if None in row else True for row in rows]

    def _or(self, node):
        rows = zip(*map(self.column, node.args), strict=True)
        return [True if True in row else None if None in row else False for row in rows]

    def _row_number(self, node):
        numbers = [0] * len(self.positions)
        for number, row in enumerate(self.sorted(list(zip(node.args, node.value, strict=True))), 1):
            numbers[row] = number
        return numbers

    def _match(self, node):
        return self.search(node)[0][self.positions].tolist()

    def search(self, node):
        column, query = node.args
        if column.op != "column" or query.op != "literal" or not hasattr(self.source, "index"):
            raise Refused("Only support match left operand is SlotRef, right operand is Literal.")
        index = self.source.index(column.value, "INVERTED")
        properties = index.properties if index else {"parser": "english"}
        key = ("text", column.value.lower())
        texts = self.source.cached(key, lambda: TextIndex(self.source.values(column.value), properties))
        return texts.search(query.value, node.value)

    def _call(self, node):
        name = node.value
        if name == "score":
            return list(self.scores[self.positions])
        if name in _CASTS_OF_JSON:
            return self._cast(Node("cast", (replace(node, value="json_extract"),), Type(_CASTS_OF_JSON[name])))
        if name in DISTANCES:
            return self._distances(name, *node.args)
        if name in AGGREGATES:
            rows = [position for group in self.groups for position in group]
            values = rows if node.args[0].op == "star" else self.only(rows).column(node.args[0])
            by_row = dict(zip(rows, values, strict=True))
            known = [[by_row[row] for row in group if by_row[row] is not None] for group in self.groups]
            return [AGGREGATES[name](group) if group or "count" in name else None for group in known]
        if name in ("if", "coalesce"):
            rows = zip(*map(self.column, node.args), strict=True)
            if name == "if":
                return [yes if test else no for test, yes, no in rows]
            return [next((value for value in row if value is not None), None) for row in rows]
        if name not in _FUNCTIONS:
            raise Refused(f"Can not found function '{name}'")
        return self._each(_FUNCTIONS[name], node.args)

    def _distances(self, name, column, query):
        (vector,) = self.only([0]).column(query)
        if vector is None:
            raise Refused("Ann query vector cannot be NULL")
        if not len(vector):
            raise Refused("Ann topn query vector cannot be empty")
        vector, rows = np.array(vector, np.float32), self.column(column)
        if any(row is None for row in rows):
            raise Refused(f"[INVALID_ARGUMENT]First argument for function {name} cannot be null")
        if other := {len(row) for row in rows} - {len(vector)}:
            raise Refused(f"Ann topn query vector dimension {len(vector)} does not match index dimension {other.pop()}")
        matrix = np.array(rows, np.float32).reshape(len(rows), len(vector))
        if name.startswith("l2"):
            matrix -= vector
            return list(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)))
        products = np.einsum("ij,j->i", matrix, vector)
        if name == "cosine_distance":
            lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix)) * np.linalg.norm(vector)
            return list(1 - np.divide(products, lengths, out=np.full_like(products, -1), where=lengths > 0))
        return list(products)


def _up_to_nul(node):
    """An inverted index measures the value that it is asked for with strnlen."""
    is_text = node.op == "literal" and isinstance(node.value, str)
    return replace(node, value=node.value.partition("\0")[0]) if is_text else node


def constant(node):
    return node.op == "literal" or (node.op == "cast" and constant(node.args[0]))


def _alike(left, right):
    """Both operands in the type that Doris would compare them in."""
    if type(left) is type(right) or left is None or right is None:
        return left, right
    if type(left) is date and isinstance(right, str):
        return left, date.fromisoformat(right)
    if isinstance(left, date) and isinstance(right, str | date):
        return datetime.fromisoformat(str(left)), datetime.fromisoformat(str(right))
    numbers = (int, float, Decimal, np.floating)
    floating = any(isinstance(value, float | np.floating | str) for value in (left, right))
    if floating and (isinstance(left, numbers) or isinstance(right, numbers)):
        return float(left), float(right)
    return left, right
