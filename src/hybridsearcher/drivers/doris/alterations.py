"""Changing a table of ours in place: adding fields, and bringing format 1 up to date.

Columns and indexes come first, and the stored schema changes last, so a run that is killed can be repeated.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any

from hybridsearcher.documents import STALE, Projection
from hybridsearcher.drivers.declared import SCHEMA_FORMAT
from hybridsearcher.drivers.doris import legacy
from hybridsearcher.drivers.doris.catalog import Table, TableColumn
from hybridsearcher.drivers.doris.cells import Cells, cells_of
from hybridsearcher.drivers.doris.failures import ColumnExistsError
from hybridsearcher.drivers.doris.index import DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, name
from hybridsearcher.drivers.doris.requests import Sql
from hybridsearcher.drivers.doris.scans import Scanner
from hybridsearcher.drivers.doris.schema import (
    KEYS,
    definition,
    design_table,
    indexes,
    revision_column,
    revisions,
    words_column,
)
from hybridsearcher.drivers.doris.updates import load_columns
from hybridsearcher.drivers.steps import Backoff, Compute, NextBatch, Steps
from hybridsearcher.errors import EngineUnavailableError, UnsupportedError, shown
from hybridsearcher.schema import Document, Schema

Inspect = Callable[[], Steps[DorisIndex]]
_NO_ANN = (4, 0, 0)  # An ANN index needs a vector in every row, so none is added to a table that exists.


def add_fields(index: DorisIndex, fields: Mapping[str, Any], inspect: Inspect) -> Steps[None]:
    while True:
        assert index.stored
        if (schema := index.stored.extended(fields)) == index.stored:
            return
        try:
            wanted = yield from _make_room(index, schema, inspect)
            revision = definition(TableColumn(revision_column(revisions(index.table) + 1), "boolean"))
            yield _alter(index, f"ADD COLUMN {revision} COMMENT {literal(wanted.comment)}")
            return
        except ColumnExistsError:  # Another process came first.
            index = yield from inspect()


def upgrade(index: DorisIndex, inspect: Inspect) -> Steps[bool]:
    assert index.stored
    if index.format == SCHEMA_FORMAT:
        return (yield from _fill(index))  # Plain SQL may have written rows without their terms.
    wanted = yield from _make_room(index, index.stored, inspect)
    index = yield from inspect()
    # Writers fill the new columns from here on. A pass can still race with one, so the last pass changes nothing.
    while (yield from _fill(index)):
        pass
    yield _alter(index, f"MODIFY COMMENT {literal(wanted.comment)}")
    for path in index.languages:
        yield _alter(index, f"DROP COLUMN {name(legacy.terms_column(index.columns[path].name))}")
    return True


def _make_room(index: DorisIndex, schema: Schema, inspect: Inspect) -> Steps[Table]:
    wanted, table = design_table(schema, {}, _NO_ANN), index.table
    for column in wanted.columns.values():
        if (found := table.columns.get(column.name)) and found.family != column.family:
            raise UnsupportedError(f"The table has a {found.type} column {shown(found.name)} in the way. Drop it.")
    if new := [column for column in wanted.columns.values() if column.name not in table.columns]:
        yield _alter(index, f"ADD COLUMN ({', '.join(map(definition, new))})")
    in_use = {column.name for column in index.columns.values()} | set(map(words_column, _analysed_columns(index)))
    for index_name, column_name, kind in indexes(wanted):
        if column_name in in_use:
            continue
        yield NextBatch()
        if column_name not in table.indexed:
            yield _alter(index, f"ADD INDEX {index_name} ({name(column_name)}) USING {kind}")
        for attempt in count(1):
            if column_name in (yield from inspect()).table.indexed:
                break
            yield _pause(attempt)
        if not index.cloud:  # There, adding an index also builds it.
            yield from _build(index, index_name)
    return wanted


def _analysed_columns(index: DorisIndex) -> list[str]:
    return [index.columns[path].name for path in index.term_analyzers]


def _build(index: DorisIndex, index_name: str) -> Steps[None]:
    """A new index covers only new rows until it is built."""
    yield Sql(f"BUILD INDEX {index_name} ON {index.path}", idempotent=False)
    database, table = index.names
    for attempt in count(1):
        jobs = yield Sql(f"SHOW BUILD INDEX FROM {name(database)} WHERE TableName = {literal(table)}")
        if all(job[7] in ("FINISHED", "CANCELLED") for job in jobs):
            return
        yield _pause(attempt)


def _fill(index: DorisIndex) -> Steps[bool]:
    """Write the new columns wherever they do not follow from the document. False if they all do."""
    scanner, position, changed = Scanner(), None, False
    assert index.stored
    fields = Projection(None, index.stored.vectors, audit=True)
    while True:
        yield NextBatch()
        page = yield from scanner.page(index, [], fields, position)
        if rows := (yield Compute(partial(_mended, index, page.documents))):
            yield from load_columns(index, rows)
            changed = True
        if not page.more:
            return changed
        position = page.positions[-1]


def _mended(index: DorisIndex, documents: list[Document]) -> list[Cells]:
    columns = ["id", KEYS, *(words_column(index.columns[path].name) for path in index.writing_analyzers)]
    stale = [document for document in documents if document.pop(STALE, None)]
    return [
        {column: cells[column] for column in columns} for cells in (cells_of(index, d, vectors=False) for d in stale)
    ]


def _alter(index: DorisIndex, clause: str) -> Sql:
    return Sql(f"ALTER TABLE {index.path} {clause}", idempotent=False)


def _pause(attempt: int) -> Backoff:
    return Backoff(attempt, EngineUnavailableError("Doris is still building an index. Call again.", throttled=True))
