"""A field's values in one segment as arrays, for filters, facets and sorting."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.documents.undeclared import ValueType, type_of
from hybridsearcher.drivers.embedded.layout import stored_value
from hybridsearcher.drivers.embedded.tables import Values

_BYTES_A_VALUE = 80
_TYPES_IN_ORDER: tuple[ValueType, ...] = ("bool", "number", "str")


class Column(NamedTuple):
    """A code is a place in `values`, which are distinct and in order, so codes compare as their values do."""

    values: list[Any]
    """As the tables hold them, except that a bool is a bool."""
    spans: dict[ValueType, tuple[int, int]]
    """Where the values of each type start and end."""
    codes: NDArray[np.unsignedinteger[Any]]
    """Each slot's value. `len(values)` is null, and each higher code stands for one distinct list."""
    item_lists: NDArray[np.intp]
    item_codes: NDArray[np.intp]
    """The items of those lists, by list and then by code."""
    counts: NDArray[np.intp]
    """How many slots have each code."""

    @classmethod
    def of(cls, rows: NDArray[np.int64], found: Sequence[Values]) -> Column:
        """For a segment with these rows."""
        values: list[Any] = []
        spans, code_of = {}, {}
        for kind in _TYPES_IN_ORDER:
            distinct = sorted(set(chain.from_iterable(some.values for some in found if some.type == kind)))
            spans[kind] = len(values), len(values) + len(distinct)
            code_of[kind] = dict(zip(distinct, count(len(values))))
            values += map(bool, distinct) if kind == "bool" else distinct
        codes = np.full(len(rows), len(values), np.intp)
        items: dict[int, list[int]] = defaultdict(list)
        for some in found:
            slots = np.searchsorted(rows, some.rows)
            if some.type is None:
                codes[slots] = len(values) + 1
            elif some.are_items:
                for slot, code in zip(slots.tolist(), map(code_of[some.type].__getitem__, some.values), strict=True):
                    items[slot].append(code)
            else:
                codes[slots] = np.fromiter(map(code_of[some.type].__getitem__, some.values), np.intp, len(slots))
        held = [tuple(sorted(one)) for one in items.values()]
        lists = dict(zip(dict.fromkeys([(), *held]), count(len(values) + 1)))
        codes[list(items)] = list(map(lists.__getitem__, held))
        size = len(values) + 1 + len(lists)
        return cls(
            values,
            spans,
            codes.astype(np.min_scalar_type(size)),
            np.repeat(np.arange(len(values) + 1, size), list(map(len, lists))),
            np.fromiter(chain.from_iterable(lists), np.intp),
            np.bincount(codes, minlength=size),
        )

    @property
    def size(self) -> int:
        return _BYTES_A_VALUE * len(self.values) + self.codes.nbytes + 2 * self.item_codes.nbytes + self.counts.nbytes

    def around(self, value: Any) -> tuple[int, int, int, int]:
        """Where the codes of this value's type start, where those equal to it start and end, and where all end."""
        start, end = self.spans[type_of(value := stored_value(value))]
        at = bisect_left(self.values, value, start, end)
        return start, at, at + (at < end and self.values[at] == value), end

    def codes_of(self, values: Iterable[Any]) -> list[int]:
        """Of those of the values that it has."""
        return [at for _, at, after, _ in map(self.around, values) if after > at]

    def starting_with(self, prefix: str) -> tuple[int, int]:
        _, start, _, end = self.around(prefix)
        return start, bisect_right(self.values, prefix, start, end, key=lambda value: value[: len(prefix)])

    def between(self, start: int, end: int) -> NDArray[np.bool_]:
        """Which slots have a code in this range. One below it wraps round to a large number."""
        return (self.codes - start if start else self.codes) < end - start

    def among(self, scalars: Sequence[int], items: Sequence[int]) -> NDArray[np.bool_]:
        """Which slots have one of these codes, or a list with an item that has one of those."""
        wanted = np.zeros(len(self.counts), np.bool_)
        if len(self.item_codes) and items:
            wanted[items] = True
            lists = self.item_lists[wanted.take(self.item_codes)]
            wanted[items] = False
            wanted[lists] = True
        elif len(scalars) == 1:
            return np.asarray(self.codes == scalars[0])
        wanted[scalars] = True
        return wanted.take(self.codes)
