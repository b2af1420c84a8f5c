"""Reading a whole table by id, in pages of bounded size."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.contract import Page
from hybridsearcher.drivers.doris.index import DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.rows import RowReader, read_id
from hybridsearcher.drivers.sql import PageSizer, where_clause
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.schema import Id
from hybridsearcher.values import as_int, as_str


class Scanner:
    """A position is the last id given whole, or `[id, n]` after the first n of the rows that may share an id."""

    def __init__(self) -> None:
        self._sizer = PageSizer()

    def page(self, index: DorisIndex, parts: list[str], fields: Projection, position: Any) -> Steps[Page]:
        """Of the rows that meet all of `parts`."""
        reader, key = RowReader(index, fields), name(index.key.name)
        if position is None:
            return (yield from self._read(index, reader, parts, 0))
        last, given = _checked(index, position)
        if given:
            page = yield from self._read(index, reader, [*parts, f"{key} = {literal(last)}"], given)
            if page.documents:
                return Page(page.documents, page.positions, more=True)
        return (yield from self._read(index, reader, [*parts, f"{key} > {literal(last)}"], 0))

    def _read(self, index: DorisIndex, reader: RowReader, parts: list[str], skip: int) -> Steps[Page]:
        key, asked = name(index.key.name), self._sizer.rows
        # In a table of ours, a repeat is one document that two writers added. In another, it may be other data.
        repeats = not index.unique_ids and index.stored is None
        sizes = yield index.read(
            f"SELECT {key}, {reader.size} FROM {index.path}{where_clause(parts)} "
            f"ORDER BY {key} LIMIT {asked} OFFSET {skip}"
        )
        if not sizes:
            return Page([], [], more=False)
        count = self._sizer.fitting(int(size) for _, size in sizes)
        more = count < len(sizes) or count == asked
        if more:
            self._sizer.adapt(count)
        # The bound keeps the costly order of repeated ids to this page's rows.
        bound = f"{key} <= {literal(read_id(index, sizes[count - 1][0]))}"
        order = [key, *(f"CAST({name(column.name)} AS STRING)" for column in index.columns.values() if repeats)]
        source = reader.select + where_clause([*parts, bound])
        rows = yield index.read(f"{source} ORDER BY {', '.join(order)} LIMIT {count + 1} OFFSET {skip}")
        if not rows:  # They were deleted in between.
            return (yield from self._read(index, reader, parts, skip))
        documents = reader.documents(rows[:count], every_row=repeats)
        positions: list[Any] = [document["id"] for document in documents]
        if repeats:
            given = skip
            for place, (row, following) in enumerate(pairwise(rows)):
                given = given + 1 if row[0] == following[0] else 0
                if given:
                    positions[place] = [positions[place], given]
        return Page(documents, positions, more=more or len(rows) > count)


def _checked(index: DorisIndex, position: Any) -> tuple[Id, int]:
    key, given = position if isinstance(position, list) and len(position) == 2 else (position, 0)
    if as_int("The cursor's position", given) < 0:
        raise InvalidInputError("That is not a scan's cursor. Pass the value of .cursor unchanged.")
    return (as_int if index.schema.id_type is int else as_str)("The cursor's position", key), given
