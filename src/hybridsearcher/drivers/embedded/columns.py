"""A field's values in one segment as arrays, for facets and sorting. They are read from the rows on first use."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.drivers.embedded.tables import Tables
from hybridsearcher.drivers.summaries import ValueKey, value_key, value_keys, values_at

_BYTES_A_KEY = 150


class Column(NamedTuple):
    """A code is a place in `keys`, which are distinct and in order, so codes compare as their values do."""

    keys: list[ValueKey]
    codes: NDArray[np.intp]
    """Each slot's value. `len(keys)` is null, and each higher code stands for one distinct list."""
    item_lists: NDArray[np.intp]
    item_codes: NDArray[np.intp]
    """The items of those lists, by list and then by code."""
    counts: NDArray[np.intp]
    """How many slots have each code."""

    @classmethod
    def of(cls, values: Sequence[Any]) -> Column:
        held = [frozenset(value_keys(value)) if type(value) is list else value_key(value) for value in values]
        distinct = set(held)
        lists = [one for one in distinct if isinstance(one, frozenset)]
        keys = sorted({one for one in distinct if isinstance(one, tuple)}.union(*lists))
        code_of = {one: code for code, one in enumerate([*keys, None, *lists])}
        codes = np.array([code_of[one] for one in held], np.intp)
        return cls(
            keys,
            codes,
            np.array([code_of[one] for one in lists for _ in one], np.intp),
            np.array([code_of[key] for one in lists for key in sorted(one)], np.intp),
            np.bincount(codes, minlength=len(code_of)),
        )

    @property
    def size(self) -> int:
        return _BYTES_A_KEY * len(self.keys) + self.codes.nbytes + 2 * self.item_codes.nbytes + self.counts.nbytes


def columns_of(segment: Segment, tables: Tables, paths: Collection[str]) -> dict[str, Column]:
    """Rows never change, so a column holds for as long as its segment does. A row that has gone reads as null."""
    found = {path: known for path in paths if (known := segment.columns.get(path)) is not None}
    if missing := {path: [None] * len(segment.rows) for path in paths if path not in found}:
        after, more = segment.after, True
        while more:
            records, more = tables.bodies_between(after, segment.last)
            if records:
                after = records[-1][0]
                slots = np.searchsorted(segment.rows, [row for row, _ in records]).tolist()
                documents = tables.layout.decode([record[1:] for record in records], ())
                for path, values in missing.items():
                    for slot, value in zip(slots, values_at(tables.layout.schema, documents, path), strict=True):
                        values[slot] = value
        for path, values in missing.items():
            found[path] = made = Column.of(values)
            segment.columns.keep(path, made, made.size)
    return found
