"""Totals, facets and sorted pages on Doris."""

from __future__ import annotations

from functools import partial

from hybridsearcher.drivers import sql
from hybridsearcher.drivers.doris.catalog import TableColumn
from hybridsearcher.drivers.doris.filters import conditions
from hybridsearcher.drivers.doris.index import DorisIndex
from hybridsearcher.drivers.doris.legs import matching
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.rows import read_id, scalar_reading
from hybridsearcher.drivers.doris.writes import has_id
from hybridsearcher.drivers.searches import TextLeg
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.drivers.summaries import Summary, SummaryRequest

_EACH = "LATERAL VIEW explode({0}) e AS v"


def summarize(index: DorisIndex, request: SummaryRequest) -> Steps[Summary | None]:
    matches = request.matches
    columns = {path: index.key if path == "id" else index.columns.get(path) for path in sql.paths_of(request)}
    # A MATCH cannot stand beside the subquery that a least score needs, in one OR.
    if not index.unique_ids or None in columns.values() or any(leg.min_score is not None for leg in matches.legs):
        return None
    where = conditions(index, matches.where)
    if not matches.everything:
        legs = [" AND ".join(matching(index, leg)) for leg in matches.legs if isinstance(leg, TextLeg)]
        where.append(sql.any_of([*legs, *([has_id(index, matches.ids)] if matches.ids else [])]))
    summary_fields = {path: _summary_field(index, path, column) for path, column in columns.items() if column}
    summary_query = sql.SummaryQuery(request, summary_fields, _EACH)
    return summary_query.read((yield index.read(summary_query.statement(index.path + sql.where_clause(where)))))


def _summary_field(index: DorisIndex, path: str, column: TableColumn) -> sql.SummaryField:
    item = TableColumn(column.name, column.type.removeprefix("array<").removesuffix(">"))
    selected, decode = scalar_reading(index, item, "{}")
    type_ = "STRING" if selected != "{}" else item.type if item.family == "datetime" else item.family
    spell = (lambda edge: f"CAST({literal(edge)} AS FLOAT)") if item.family == "float" else literal
    return sql.SummaryField(
        name(column.name), type_.upper(), spell, partial(read_id, index) if path == "id" else decode, selected
    )
