"""Filters as SQLite conditions on the `documents` table. Every value is a bound parameter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from hybridsearcher.documents.undeclared import type_of
from hybridsearcher.drivers.embedded.layout import ITEM_FORMS, SCALAR_FORMS, Layout, stored_value
from hybridsearcher.filters import And, Filter, Not, Or, Test

_COMPARISONS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_MEMBERSHIPS = ("eq", "in", "contains")
_CHAIN = 100
_MANY_COMPARISONS = 500


def marks(count: int) -> str:
    return ",".join("?" * count)


def condition(layout: Layout, where: Filter | None, *, row_by_row: bool = False) -> tuple[str, list[Any]]:
    """SQL that is true for the documents that pass, and false or NULL for the others; and its parameters.

    `row_by_row` is for a statement that picks its rows by other means: its cost then follows their number alone.
    """
    if where is None:
        return "1", []
    compiler = _Compiler(layout, row_by_row)
    # The "+" keeps the planner away from an index that the filter could use.
    return f"{'+' * row_by_row}({compiler.sql(where)})", compiler.parameters


class _Compiler:
    def __init__(self, layout: Layout, row_by_row: bool) -> None:
        self._layout = layout
        self._row_by_row = row_by_row
        self._comparisons = 0
        self.parameters: list[Any] = []

    def sql(self, where: Filter) -> str:
        if isinstance(where, Test):
            return self._membership([where]) if where.op in _MEMBERSHIPS else self._test(where)
        if isinstance(where, Not):
            return _complement(self.sql(where.part))
        assert isinstance(where, And | Or)
        return self._group(where)

    def _group(self, group: And | Or) -> str:
        # "Any of these values" and "none of these" become one look-up for each field, however they were spelt.
        excluding = isinstance(group, And)
        members: dict[tuple[str, str], list[Test]] = defaultdict(list)
        parts = []
        for part in sorted(group.parts, key=lambda part: -part.size):
            test = part.part if isinstance(part, Not) else part
            if isinstance(part, Not) == excluding and isinstance(test, Test) and test.op in _MEMBERSHIPS:
                members[test.path, self._forms(test)].append(test)
            else:
                parts.append(self.sql(part))
        for tests in members.values():
            parts.append(_complement(self._membership(tests)) if excluding else self._membership(tests))
        # SQLite allows an expression 1,000 deep, where a chain counts its length, and before 3.46 a parser stack of
        # 100. So the largest part goes first, where it costs least of the stack, and the others in chains of chains.
        joint = " AND " if excluding else " OR "
        first, *rest = (f"({part})" for part in parts)
        while len(rest) > 8:
            rest = [f"({joint.join(rest[at : at + _CHAIN])})" for at in range(0, len(rest), _CHAIN)]
        return joint.join([first, *rest])

    def _membership(self, tests: Sequence[Test]) -> str:
        values = [value for test in tests for value in (test.value if test.op == "in" else [test.value])]
        self.parameters += map(stored_value, values)
        among = f"IN ({marks(len(values))})"
        if forms := self._forms(tests[0]):
            return self._has_entry(tests[0].path, f"form IN ({forms}) AND {'+' * self._row_by_row}value {among}")
        column = self._column(tests[0])
        if tests[0].op == "contains":
            among = among if len(values) > 1 else "= ?"
            if self._row_by_row:  # With the "+", a row's few items are read, and not a long list of values looked up.
                own = f"items.row = documents.row AND field = '{column}'"
                return f"EXISTS (SELECT 1 FROM items WHERE {own} AND +value {among})"
            return f"row IN (SELECT row FROM items WHERE field = '{column}' AND value {among})"
        return f"{column} {among}" if len(values) > 1 else f"{column} = {self._mark()}"

    def _forms(self, test: Test) -> str:
        """The forms of the entries that could pass, or "" for a field that has none."""
        if test.path == "id" or self._layout.kinds.get(test.path) not in (None, "list[int]", "list[float]"):
            return ""
        kind = type_of(test.value[0] if test.op == "in" else test.value)
        item, scalar = ITEM_FORMS[kind], SCALAR_FORMS[kind]
        return f"{scalar}, {item}" if test.op == "in" else str(item if test.op == "contains" else scalar)

    def _has_entry(self, path: str, test: str) -> str:
        # In hex, the key is no SQL, and takes none of a statement's limited parameters.
        entries = f"FROM entries WHERE path = CAST(x'{path.encode().hex()}' AS TEXT) AND {test}"
        if self._row_by_row:
            return f"EXISTS (SELECT 1 {entries} AND entries.row = documents.row)"
        return f"row IN (SELECT row {entries})"

    def _test(self, test: Test) -> str:
        if test.path == "id" or test.path in self._layout.columns:
            return f"{self._column(test)} IS NULL" if test.op == "null" else self._comparison(self._column(test), test)
        if test.op == "null":
            return _complement(self._has_entry(test.path, "1"))
        value = "+value" if self._row_by_row else "value"
        return self._has_entry(test.path, f"form = {self._forms(test)} AND {self._comparison(value, test)}")

    def _comparison(self, column: str, test: Test) -> str:
        if test.op == "startswith":
            # A range of bytes, since LIKE has wildcards and stops at NUL. No UTF-8 text holds the byte FF.
            low, high = self._operand(test.value), self._operand(test.value.encode() + b"\xff")
            return f"{column} BETWEEN {low} AND CAST({high} AS TEXT)"
        return f"{column} {_COMPARISONS[test.op]} {self._operand(test.value)}"

    def _column(self, test: Test) -> str:
        return "id" if test.path == "id" else self._layout.columns[test.path]

    def _operand(self, value: Any) -> str:
        self.parameters.append(stored_value(value))
        return self._mark()

    def _mark(self) -> str:
        self._comparisons += 1
        # SQLite takes quadratic time to hoist constants out of its loop; this has the same value but looks variable.
        return "?" if self._comparisons <= _MANY_COMPARISONS else "coalesce(?, row)"


def _complement(sql: str) -> str:
    """Unlike NOT, this is true of NULL, which makes the logic two-valued."""
    return f"({sql}) IS NOT 1"
