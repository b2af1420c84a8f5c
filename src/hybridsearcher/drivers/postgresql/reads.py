"""Documents by id, in pages, and summed up."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hybridsearcher import Filter, InvalidInputError
from hybridsearcher.drivers import Document, Id, Page, Projection, Steps, Summary, SummaryRequest, sql
from hybridsearcher.drivers.postgresql.catalog import Column
from hybridsearcher.drivers.postgresql.filters import comparable, conditions
from hybridsearcher.drivers.postgresql.index import PostgresIndex
from hybridsearcher.drivers.postgresql.legs import SETTINGS, document_key, matching
from hybridsearcher.drivers.postgresql.rows import RowReader, finite, in_utc
from hybridsearcher.drivers.postgresql.statements import Parameters, Statement

_ROW = '(t.tableoid::text || t.ctid::text) COLLATE "C"'
"""Tells apart the rows that share an id."""
_EACH = ", unnest({}) e (v)"


def get(index: PostgresIndex, ids: Sequence[Id], fields: Projection, where: Filter | None) -> Steps[list[Document]]:
    reader = RowReader(index, fields)
    [rows] = yield index.read(select(index, reader.selected, ids, where))
    return _distinct(reader, rows)


def select(index: PostgresIndex, selected: str, ids: Sequence[Id], where: Filter | None) -> Statement:
    bind = Parameters()
    tests = [index.has_id(ids, bind), *conditions(index, where, bind)]
    return bind.statement(f"SELECT {selected} FROM {index.source}{sql.where_clause(tests)}")


def page(
    index: PostgresIndex,
    sizer: sql.PageSizer,
    tests: Callable[[Parameters], list[str]],
    fields: Projection,
    position: Any,
) -> Steps[Page]:
    """A position is the last id, or where ids may repeat, that and its row. A row that is past the page is not sent."""
    reader, bind, asked = RowReader(index, fields), Parameters(), sizer.rows
    order, where = [f"t.{index.key.sql}", *[_ROW] * (not index.unique_ids)], tests(bind)
    if position is not None:
        key, *row = _checked(index, position)
        after = [bind(key, index.key_type), *(bind(text, "text") for text in row)]
        where += [f"{order[0]} >= {after[0]}", f"({', '.join(order)}) > ({', '.join(after)})"]
    next_rows = (
        f"SELECT t.*, {'NULL' if index.unique_ids else _ROW} AS _hs_row, {reader.size} AS _hs_size "
        f"FROM {index.source}{sql.where_clause(where)} ORDER BY {', '.join(order)} LIMIT {asked}"
    )
    in_order = f"ORDER BY t.{index.key.sql}, _hs_row"
    [rows] = yield index.read(
        bind.statement(
            f"SELECT {reader.selected}, _hs_row, _hs_found FROM (SELECT *, count(*) OVER () AS _hs_found, "
            f"sum(_hs_size) OVER ({in_order}) - _hs_size AS _hs_before FROM ({next_rows}) t) t "
            f"WHERE _hs_before < {sizer.bytes} {in_order}"
        ),
        settings=SETTINGS,
    )
    if more := bool(rows) and (rows[0][-1] == asked or rows[0][-1] > len(rows)):
        sizer.adapt(len(rows))
    positions = [row[0] if index.unique_ids else [row[0], row[-2]] for row in rows]
    return Page([reader.document(row) for row in rows], positions, more)


def _checked(index: PostgresIndex, position: Any) -> list[Any]:
    parts = [position] if index.unique_ids else position
    types = [index.schema.id_type, *[str] * (not index.unique_ids)]
    if not isinstance(parts, list) or list(map(type, parts)) != types or not index.can_hold(parts[0]):
        raise InvalidInputError("The cursor's position is not one of this index. Pass the value of .cursor unchanged.")
    return parts


def summarize(index: PostgresIndex, requests: Sequence[SummaryRequest]) -> Steps[list[Summary | None]]:
    """In one round trip, which also brings the documents of each page whose ids are known."""
    plans = {at: plan for at, request in enumerate(requests) if (plan := _plan(index, request))}
    readers = {at: RowReader(index, fields) for at in plans if (fields := requests[at].fields) and requests[at].page}
    statements = [statement for _, statement in plans.values()]
    statements += [
        select(index, r.selected, requests[at].page, requests[at].matches.where) for at, r in readers.items()
    ]
    replies = (yield index.read(*statements, settings=SETTINGS)) if plans else []
    summaries = {at: plan.read(rows) for (at, (plan, _)), rows in zip(plans.items(), replies, strict=False)}
    for (at, reader), rows in zip(readers.items(), replies[len(plans) :], strict=True):
        summaries[at] = Summary(summaries[at].total, summaries[at].facets, summaries[at].ids, _distinct(reader, rows))
    return [summaries.get(at) for at in range(len(requests))]


def _plan(index: PostgresIndex, request: SummaryRequest) -> tuple[sql.SummaryQuery, Statement] | None:
    bind, matches = Parameters(), request.matches
    columns = {path: index.key if path == "id" else index.columns.get(path) for path in sql.paths_of(request)}
    if not index.unique_ids or None in columns.values():
        return None
    where = conditions(index, matches.where, bind)
    if not matches.everything:
        found = [f"({matching(index, leg, bind)})" for leg in matches.legs]
        if matches.ids:
            found.append(f"SELECT {document_key(index)} FROM {index.source} WHERE {index.has_id(matches.ids, bind)}")
        where.append(f"{document_key(index)} IN ({' UNION ALL '.join(found)})")
    summary_fields = {path: _summary_field(column, bind) for path, column in columns.items() if column}
    summary_query = sql.SummaryQuery(request, summary_fields, _EACH)
    return summary_query, bind.statement(summary_query.statement(index.source + sql.where_clause(where)))


def _summary_field(column: Column, bind: Parameters) -> sql.SummaryField:
    value, type_ = comparable(column)

    def spell(edge: Any) -> str:
        return bind(edge, type_)

    if type_ == "timestamptz":
        return sql.SummaryField(value, "timestamp", spell, in_utc, finite("({} AT TIME ZONE 'UTC')"))
    selected = {"int8": "{}::int8", "date": finite("{}")}.get(type_, "{}")
    return sql.SummaryField(value + ' COLLATE "C"' * (type_ == "text"), type_, spell, lambda found: found, selected)


def _distinct(reader: RowReader, rows: sql.Rows) -> list[Document]:
    return [reader.document(row) for row in {row[0]: row for row in reversed(rows)}.values()]
