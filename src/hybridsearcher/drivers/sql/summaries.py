"""A total, facets and a sorted page as one statement, which finds the matches once."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hybridsearcher.drivers.sql.ranking import Rows
from hybridsearcher.drivers.summaries import FacetRequest, Summary, SummaryRequest, most_common, value_key

_TOTAL, _PAGE = -1, -2


@dataclass(frozen=True, slots=True)
class SummaryField:
    """A field that can be counted and sorted in SQL. For a list, the members after `sql` are about one item."""

    sql: str
    """Compares as the searcher's values do."""
    type: str
    """The type of what `selected` gives."""
    spell: Callable[[Any], str]
    decode: Callable[[Any], Any]
    selected: str = "{}"
    """How to select a value so that it arrives whole."""


class SummaryQuery:
    """`fields` has the request's paths and "id". `each` joins `{0}`, a list, so that `e.v` is each of its items."""

    def __init__(self, request: SummaryRequest, fields: Mapping[str, SummaryField], each: str) -> None:
        self._request, self._fields, self._each = request, fields, each
        self._columns = {path: f"c{number}" for number, path in enumerate(fields)}

    def statement(self, source: str) -> str:
        """`source` is the table with a WHERE that only the matches pass."""
        columns = ", ".join(f"{self._fields[path].sql} AS {column}" for path, column in self._columns.items())
        return f"WITH m AS (SELECT {columns} FROM {source})\n" + "\nUNION ALL ".join(self._parts())

    def read(self, rows: Rows) -> Summary:
        parts: dict[int, list[Any]] = {part: [] for part in range(_PAGE, len(self._request.facets))}
        for part, *rest in rows:
            parts[part].append(rest)
        return Summary(
            sum(count for count, *_ in parts[_TOTAL]),
            [self._counts(facet, parts[part]) for part, facet in enumerate(self._request.facets)],
            [self._value("id", row) for row in sorted(parts[_PAGE], key=lambda row: row[1])],
        )

    def _counts(self, facet: FacetRequest, rows: Rows) -> list[Any]:
        if facet.edges is not None:
            by_range = {place: count for count, place, *_ in rows}
            return [by_range.get(place, 0) for place in range(len(facet.edges) + 1)]
        counts = {key: row[0] for row in rows if (key := value_key(self._value(facet.path, row)))}
        return most_common(counts, facet.limit)

    def _value(self, path: str, row: Any) -> Any:
        return self._fields[path].decode(row[2 + list(self._fields).index(path)])

    def _parts(self) -> Iterator[str]:
        request = self._request
        if request.total:
            yield f"{self._select(_TOTAL, count='COUNT(*)')} FROM m"
        for part, facet in enumerate(request.facets):
            yield self._facet(part, facet)
        if request.sort:
            order = ", ".join(
                f"{self._columns[key.path]} {'DESC' if key.descending else 'ASC'} NULLS LAST" for key in request.sort
            )
            page = f"SELECT * FROM m ORDER BY {order} LIMIT {request.limit:d} OFFSET {request.offset:d}"
            place = f"ROW_NUMBER() OVER (ORDER BY {order})"
            yield f"{self._select(_PAGE, place=place, path='id', value=self._columns['id'])} FROM ({page}) sorted"

    def _facet(self, part: int, facet: FacetRequest) -> str:
        value, source, count = self._columns[facet.path], "m", "COUNT(*)"
        if facet.kind.startswith("list"):
            value, source, count = "v", f"m {self._each.format(value)}", "COUNT(DISTINCT k)"
        group = value
        if facet.edges is not None:
            spell = self._fields[facet.path].spell
            below = " ".join(f"WHEN {value} < {spell(edge)} THEN {place}" for place, edge in enumerate(facet.edges))
            group = f"CASE {below} ELSE {len(facet.edges)} END"
        values = f"SELECT {self._columns['id']} AS k, {group} AS g FROM {source} WHERE {value} IS NOT NULL"
        counted = f"SELECT g, {count} AS n FROM ({values}) found GROUP BY g"
        if facet.edges is not None:
            return f"{self._select(part, count='n', place='g')} FROM ({counted}) f{part}"
        best = f"{counted} ORDER BY n DESC, g LIMIT {facet.limit:d}"
        return f"{self._select(part, count='n', path=facet.path, value='g')} FROM ({best}) f{part}"

    def _select(self, part: int, *, count: str = "0", place: str = "0", path: str = "", value: str = "") -> str:
        """Every part has a column for each field, so that values keep their types."""
        values = (
            field.selected.replace("{}", value) if own == path else f"CAST(NULL AS {field.type})"
            for own, field in self._fields.items()
        )
        named = ", ".join(f"{sql} AS v{number}" for number, sql in enumerate(values))
        return f"SELECT {part} AS part, {count} AS n, {place} AS place, {named}"


def paths_of(request: SummaryRequest) -> list[str]:
    return list(dict.fromkeys(["id", *(facet.path for facet in request.facets), *(key.path for key in request.sort)]))
