"""Upserts and deletes, in the ways that each table model makes safe."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.doris.catalog import TableColumn
from hybridsearcher.drivers.doris.cells import Cells, cells_of, insert_into
from hybridsearcher.drivers.doris.index import DorisIndex
from hybridsearcher.drivers.doris.quoting import literal, literals, name
from hybridsearcher.drivers.doris.rows import NamelessReader, read_id
from hybridsearcher.drivers.steps import Compute, Steps
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.schema import Document, Id

_USUAL_STATEMENT_BYTES = 8 * 2**20
_CANNOT_REPLACE = (
    "This id is already stored, and a DUPLICATE KEY table cannot replace a row without the risk of losing it. "
    "Delete the document first."
)


def write(index: DorisIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
    _check_writable(index)
    reply = WriteReply()
    if not index.unique_ids:
        reply.rejected = dict.fromkeys((yield from stored_ids(index, _ids(documents))), _CANNOT_REPLACE)
    kept = {}
    if index.nameless and index.unique_ids:
        reader = NamelessReader(index)
        kept = reader.cells((yield index.read(f"{reader.select} WHERE {has_id(index, _ids(documents))}")))
    for statement in (yield Compute(partial(_statements, index, documents, kept, reply.rejected))):
        yield index.load(statement, idempotent=index.unique_ids)
    return reply


def delete(index: DorisIndex, ids: Sequence[Id]) -> Steps[None]:
    _check_writable(index)
    if not (index.table.merge_on_write and index.table.ann_indexes):
        yield index.load(f"DELETE FROM {index.path} WHERE {has_id(index, ids)}")
        return
    # DELETE would load rows with empty vectors, which an ANN index refuses. These rows have whole ones.
    present = yield from stored_ids(index, ids)
    required = [column for column in index.table.columns.values() if column.required and column != index.key]
    names = ", ".join(name(column.name) for column in (index.key, *required))
    fillers = ", ".join(_filler(index, column) for column in required)
    head = f"INSERT INTO {index.path} ({names}, __DORIS_DELETE_SIGN__) VALUES "
    for statement in _packed(head, (f"({literal(key)}, {fillers}, 1)" for key in present)):
        yield index.load(statement)


def stored_ids(index: DorisIndex, ids: Sequence[Id]) -> Steps[set[Id]]:
    rows = yield index.read(f"SELECT {name(index.key.name)} FROM {index.path} WHERE {has_id(index, ids)}")
    return {read_id(index, key) for (key,) in rows}


def has_id(index: DorisIndex, ids: Iterable[Id]) -> str:
    return f"{name(index.key.name)} IN ({literals(ids)})"


def _ids(documents: Sequence[Document]) -> list[Id]:
    return [document["id"] for document in documents]


def _check_writable(index: DorisIndex) -> None:
    if index.read_only:
        raise UnsupportedError(f"This Doris table is read-only here: {index.read_only}.")


def _statements(
    index: DorisIndex, documents: Sequence[Document], kept: Mapping[Id, Cells], rejected: dict[Id, str]
) -> list[str]:
    rows = []
    for document in documents:
        if document["id"] not in rejected:
            try:
                rows.append(cells_of(index, document) | kept.get(document["id"], {}))
            except InvalidInputError as error:
                rejected[document["id"]] = str(error)
    return inserts(index, rows)


def inserts(index: DorisIndex, rows: Sequence[Cells]) -> list[str]:
    """Rows that have the same columns share statements."""
    groups = defaultdict(list)
    for cells in rows:
        groups[tuple(cells)].append(f"({', '.join(cells.values())})")
    return [statement for columns, group in groups.items() for statement in _packed(insert_into(index, columns), group)]


def _packed(head: str, rows: Iterable[str]) -> Iterator[str]:
    """As few statements as hold the rows. Doris stores all of a statement's rows or none."""
    batch: list[str] = []
    size = 0
    for row in rows:
        length = len(row) if row.isascii() else len(row.encode())
        if batch and size + length > _USUAL_STATEMENT_BYTES:
            yield head + ",\n".join(batch)
            batch, size = [], 0
        batch.append(row)
        size += length
    if batch:
        yield head + ",\n".join(batch)


def _filler(index: DorisIndex, column: TableColumn) -> str:
    if ann := index.table.ann_indexes.get(column.name):
        return literal(np.ones(int(ann["dim"]), np.float32))
    if column.family.startswith("array"):
        return literal([])
    fillers = {"string": "", "date": "2000-01-01", "datetime": "2000-01-01", "json": "{}", "variant": "{}"}
    return literal(fillers.get(column.family, 0))
