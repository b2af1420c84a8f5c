"""A field's values in one segment as arrays, for facets and sorting. They are read from the rows on first use."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.layout import column
from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.drivers.embedded.tables import Tables
from hybridsearcher.drivers.summaries import ValueKey, value_key, value_keys

_BYTES_A_KEY = 150


class Column(NamedTuple):
    """A code is a place in `keys`, which are distinct and in order, so codes compare as their values do."""

    keys: list[ValueKey]
    codes: NDArray[np.intp]
    """Each slot's value, or `len(keys)` for one that has no single value."""
    item_slots: NDArray[np.intp]
    item_codes: NDArray[np.intp]
    """The distinct items of the slots that hold a list, by slot and then by code."""

    @classmethod
    def of(cls, values: Sequence[Any]) -> Column:
        singles = list(map(value_key, values))
        lists = [(slot, value) for slot, value in enumerate(values) if type(value) is list]
        items = [(slot, key) for slot, value in lists for key in sorted(value_keys(value))]
        keys = sorted({*filter(None, singles), *(key for _, key in items)})
        code_of: dict[ValueKey | None, int] = {key: code for code, key in enumerate([*keys, None])}
        return cls(
            keys,
            np.array([code_of[key] for key in singles], np.intp),
            np.array([slot for slot, _ in items], np.intp),
            np.array([code_of[key] for _, key in items], np.intp),
        )

    @property
    def size(self) -> int:
        return _BYTES_A_KEY * len(self.keys) + self.codes.nbytes + 2 * self.item_codes.nbytes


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
                    for slot, value in zip(slots, column(documents, path), strict=True):
                        values[slot] = value
        for path, values in missing.items():
            found[path] = made = Column.of(values)
            segment.columns.keep(path, made, made.size)
    return found
