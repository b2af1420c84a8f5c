"""Upserts, updates and deletes. Each waits for rows only in the order of their keys, so writers cannot deadlock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hybridsearcher import Filter, InvalidInputError, UnsupportedError
from hybridsearcher.drivers import Change, Compute, Document, Id, Projection, Steps, WriteReply, apply_changes, sql
from hybridsearcher.drivers.postgresql.catalog import Column
from hybridsearcher.drivers.postgresql.filters import conditions
from hybridsearcher.drivers.postgresql.index import PostgresIndex
from hybridsearcher.drivers.postgresql.reads import select
from hybridsearcher.drivers.postgresql.rows import RowReader, RowWriter
from hybridsearcher.drivers.postgresql.statements import Parameters, Statement, as_json, name

Rows = Mapping[Id, str]
"""Each document as JSON."""


class Deletion(NamedTuple):
    """The documents to delete, if they still pass the filter and every new one is stored."""

    ids: Sequence[Id]
    where: Filter


def write(
    index: PostgresIndex, documents: Sequence[Document], within: Filter | None, gone: Deletion | None = None
) -> Steps[WriteReply]:
    _check_writable(index)
    reply, writer = WriteReply(), RowWriter(index)
    rows = yield Compute(partial(_rows, writer, documents, reply.rejected))

    def statement(some: Rows) -> Statement:
        return _upsert(index, writer, within, some, gone if len(some) == len(documents) else None)

    missed = yield from _send(index, rows, statement, reply.rejected)
    if within is None:
        reply.rejected |= dict.fromkeys(missed, "Another collection of this table has a document with this id.")
    else:
        reply.outside = missed
    return reply


def update(
    index: PostgresIndex, changes: Sequence[Change], where: Filter | None, also: Iterable[str] = ()
) -> Steps[WriteReply]:
    """Reads the fields that change and those in `also`, and writes them back to each row that is still as it was."""
    _check_writable(index)
    names = {name for change in changes for name in change.fields}
    names |= {path.partition(".")[0] for path in also}
    reader = RowReader(index, Projection(("id", *names, *{path for change in changes for path in change.expects})))
    [found] = yield index.read(select(index, f"{reader.selected}, t.xmin::text", [c.id for c in changes], where))
    stored, versions = {row[0]: reader.document(row) for row in found}, {row[0]: row[-1] for row in found}
    documents, reply = apply_changes(index.stored or index.schema, changes, stored)
    writer = RowWriter(index, names)
    rows = yield Compute(partial(_rows, writer, documents, reply.rejected))
    if writer.columns:
        reply.stale += yield from _send(index, rows, partial(_update, index, writer, versions), reply.rejected)
    return reply


def delete(index: PostgresIndex, ids: Sequence[Id] | None, where: Filter | None, limit: int | None = None) -> Statement:
    _check_writable(index)
    bind = Parameters()
    tests = [*([] if ids is None else [index.has_id(ids, bind)]), *conditions(index, where, bind)]
    return bind.statement(f"DELETE FROM {index.source} WHERE {_locked(index, tests, limit)} RETURNING 1")


def _check_writable(index: PostgresIndex) -> None:
    if index.read_only:
        raise UnsupportedError(f"This table is read-only here. {index.read_only}")


def _rows(writer: RowWriter, documents: Sequence[Document], rejected: dict[Id, str]) -> Rows:
    rows = {}
    for document in documents:
        try:
            rows[document["id"]] = writer.row(document)
        except InvalidInputError as error:
            rejected[document["id"]] = str(error)
    return rows


def _send(
    index: PostgresIndex, rows: Rows, statement: Callable[[Rows], Statement], rejected: dict[Id, str]
) -> Steps[list[Id]]:
    """The ids that the statement passed over. A row that breaks a constraint fails them all, so halving finds it."""
    if not rows:
        return []
    try:
        [done] = yield index.change(statement(rows))
    except InvalidInputError as error:
        if len(items := list(rows.items())) == 1:
            rejected[items[0][0]] = str(error)
            return []
    else:
        changed = {key for (key,) in done}
        return [key for key in rows if key not in changed]
    missed = yield from _send(index, dict(items[: len(items) // 2]), statement, rejected)
    return missed + (yield from _send(index, dict(items[len(items) // 2 :]), statement, rejected))


def _upsert(
    index: PostgresIndex, writer: RowWriter, within: Filter | None, rows: Rows, gone: Deletion | None
) -> Statement:
    bind, key = Parameters(), index.key.sql
    assigned = _assigned(index, writer, bind)
    values = {key: f"r.{key}"} | assigned
    if index.collection:
        values["collection_id"] = index.collection.key(bind)
    changed = list(assigned) or [key]
    upsert = (
        f"INSERT INTO {index.table.path} AS t ({', '.join(values)}) OVERRIDING SYSTEM VALUE "
        f"SELECT {', '.join(values.values())} FROM {_records(index, rows, bind)} "
        f"ORDER BY r.{key} ON CONFLICT ({key}) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in changed)}"
        f"{sql.where_clause(conditions(index, within, bind))} RETURNING {index.id}"
    )
    if gone is None:
        return bind.statement(upsert)
    tests = [index.has_id(gone.ids, bind), *conditions(index, gone.where, bind)]
    # These come out of order, so a row that another writer holds is left for the searcher to delete next.
    free = _locked(index, [*tests, f"(SELECT count(*) FROM written) = {len(rows)}"], wait=False)
    return bind.statement(
        f"WITH written AS ({upsert}), gone AS (DELETE FROM {index.source} WHERE {free}) TABLE written"
    )


def _update(index: PostgresIndex, writer: RowWriter, versions: Mapping[Id, str], rows: Rows) -> Statement:
    bind, key = Parameters(), index.key.sql
    read = bind(as_json({id_: versions[id_] for id_ in rows}), "jsonb")
    assignments = (f"{column} = {value}" for column, value in _assigned(index, writer, bind).items())
    return bind.statement(
        f"UPDATE {index.source} SET {', '.join(assignments)} "
        f"FROM {_records(index, rows, bind)} WHERE {_locked(index, [index.has_id(list(rows), bind)])} "
        f"AND t.{key} = r.{key} AND t.xmin::text = {read} ->> r.{key}::text RETURNING {index.id}"
    )


def _records(index: PostgresIndex, rows: Rows, bind: Parameters) -> str:
    return f"json_populate_recordset(NULL::{index.table.path}, {bind('[' + ','.join(rows.values()) + ']', 'json')}) r"


def _assigned(index: PostgresIndex, writer: RowWriter, bind: Parameters) -> dict[str, str]:
    """The SQL of each column's new value, about the record `r`."""
    values = {column.sql: _value(column) for column in writer.columns}
    for column in writer.columns:
        if (tsvector := index.tsvectors.get(column.name)) and tsvector.fills:
            values[name(tsvector.fills)] = f"to_tsvector({bind(tsvector.config, 'regconfig')}, {values[column.sql]})"
    return values


def _value(column: Column) -> str:
    return f"coalesce(r.{column.sql}, {column.default})" if column.required and column.default else f"r.{column.sql}"


def _locked(index: PostgresIndex, tests: list[str], limit: int | None = None, *, wait: bool = True) -> str:
    """A test against an array of keys, which PostgreSQL works out in full before the statement changes a row."""
    key = f"t.{index.key.sql}"
    rows = f"SELECT {key} FROM {index.source}{sql.where_clause(tests)} ORDER BY {key} LIMIT {limit or 'ALL'}"
    return f"{key} = ANY(ARRAY({rows} FOR UPDATE{'' if wait else ' SKIP LOCKED'}))"
