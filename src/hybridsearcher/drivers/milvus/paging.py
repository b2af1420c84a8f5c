"""How many rows to read at once, so that a page is limited in bytes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hybridsearcher.documents import size_of
from hybridsearcher.drivers.milvus.layout import DENSE_TYPES, MAX_VARCHAR_BYTES, Column, DataType, Definition

MAX_ROWS = 1_000
_PAGE_BYTES = 16 * 2**20


class PageSizes:
    """Milvus limits a read by rows alone. The first page allows for full columns, and the next follows the last."""

    def __init__(self) -> None:
        self._row_bytes: dict[tuple[str, ...], int] = {}

    def rows(self, definition: Definition, names: Sequence[str]) -> int:
        size = self._row_bytes.get(tuple(names)) or sum(_full_size(definition.columns.get(name)) for name in names)
        return max(2, _PAGE_BYTES // size)

    def note(self, names: Sequence[str], columns: Mapping[str, list[Any]]) -> None:
        if rows := max(map(len, columns.values()), default=0):
            step = 1 + rows // 50
            sample = [values[::step] for values in columns.values()]
            self._row_bytes[tuple(names)] = 1 + size_of(sample) // max(map(len, sample))


def _full_size(column: Column | None) -> int:
    if column is None or column.type in (DataType.JSON, DataType.TEXT, DataType.SPARSE_FLOAT_VECTOR):
        return MAX_VARCHAR_BYTES
    return 4 * int(column.params["dim"]) if column.type in DENSE_TYPES else int(column.params.get("max_length", 8))
