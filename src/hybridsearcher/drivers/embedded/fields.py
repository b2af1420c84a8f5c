"""The filterable fields of one segment: their columns, and which slots pass a filter.

Rows never change, so both hold for as long as the segment does. A row that has gone reads as null.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.columns import Column
from hybridsearcher.drivers.embedded.memo import Memo
from hybridsearcher.drivers.embedded.tables import Rows, Tables
from hybridsearcher.filters import And, Filter, Not, Or, Test

_SECONDS_TO_READ_A_ROW = 5e-7
_ROWS_TO_START_READING = 200
_MOST_TESTS = 64
"""Each test is a pass over a column, so a filter with more is left to SQLite's indexes."""


class Fields:
    def __init__(self, span: Rows, rows: NDArray[np.int64]) -> None:
        self._span, self._rows = span, rows
        self._masks: Memo[Filter, NDArray[np.bool_]] = Memo(16 * 2**20)
        self._columns: Memo[str, Column] = Memo(256 * 2**20)
        self._spent: Memo[str, float] = Memo(2**20)

    def column(self, tables: Tables, path: str) -> Column:
        if (column := self._columns.get(path)) is None:
            column = Column.of(self._rows, tables.values(path, self._span))
            self._columns.keep(path, column, column.size)
            self._spent.pop(path, None)
        return column

    def mask(self, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which slots hold one of these rows."""
        after, last, _ = self._span
        rows = rows[(rows > after) & (rows <= last)]
        if last - after > 16 * len(self._rows):
            return np.isin(self._rows, rows)
        marked = np.zeros(last - after + 1, np.bool_)
        marked[rows - after] = True
        return marked[self._rows - after]

    def passing(self, tables: Tables, where: Filter) -> NDArray[np.bool_]:
        """SQLite runs the filters on a field until they have taken as long as reading its column would.

        So a program that searches once reads no column, and one that goes on soon has them all.
        """
        if (mask := self._masks.get(where)) is not None:
            return mask
        unread = {test.path for test in where.tests()} - self._columns.keys()
        cost = _SECONDS_TO_READ_A_ROW * (len(self._rows) + _ROWS_TO_START_READING)
        if _tests_in(where) <= _MOST_TESTS and all(self._spent.get(path, 0.0) >= cost for path in unread):
            mask = self._passing(tables, where)
        else:
            started = perf_counter()
            mask = self.mask(tables.passing(where, self._span))
            for path in unread:
                self._spent.keep(path, self._spent.get(path, 0.0) + perf_counter() - started, 200)
        self._masks.keep(where, mask, mask.nbytes + 200 * where.size)
        return mask

    def _passing(self, tables: Tables, where: Filter) -> NDArray[np.bool_]:
        if isinstance(where, Test):
            return _passing_test(self.column(tables, where.path), where)
        if isinstance(where, Not):
            return ~self._passing(tables, where.part)
        assert isinstance(where, And | Or)
        mask = np.full(len(self._rows), isinstance(where, And))
        combine = np.logical_and if isinstance(where, And) else np.logical_or
        for part in self._parts(tables, where):
            combine(mask, part, out=mask)
        return mask

    def _parts(self, tables: Tables, group: And | Or) -> Iterator[NDArray[np.bool_]]:
        items, others = _items_apart(group)
        for path, values in items.items():
            column = self.column(tables, path)
            yield column.among([], column.codes_of(values))
        for part in others:
            yield self._passing(tables, part)


def _items_apart(group: And | Or) -> tuple[dict[str, list[Any]], Sequence[Filter]]:
    """The items of which a list may have any, by field, since those take one pass; and the other parts."""
    items, others = defaultdict(list), []
    for part in group.parts:
        if isinstance(group, Or) and isinstance(part, Test) and part.op == "contains":
            items[part.path].append(part.value)
        else:
            others.append(part)
    return items, others


def _tests_in(where: Filter) -> int:
    if isinstance(where, And | Or):
        items, others = _items_apart(where)
        return len(items) + sum(map(_tests_in, others))
    return _tests_in(where.part) if isinstance(where, Not) else 1


def _passing_test(column: Column, test: Test) -> NDArray[np.bool_]:
    if test.op == "null":
        return column.among([len(column.values)], [])
    if test.op == "in":
        return column.among(codes := column.codes_of(test.value), codes)
    if test.op == "contains":
        return column.among([], column.codes_of([test.value]))
    if test.op == "startswith":
        return column.between(*column.starting_with(test.value))
    start, at, after, end = column.around(test.value)
    ranges = {"lt": (start, at), "lte": (start, after), "eq": (at, after), "gte": (at, end), "gt": (after, end)}
    return column.between(*ranges[test.op])
