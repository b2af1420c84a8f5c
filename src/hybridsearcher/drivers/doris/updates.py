"""Updates as partial loads.

Doris fills in the other columns as it commits, so loads of different columns never undo each other. It has no
conditional write, so a change that depends on a stored value is refused.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from hybridsearcher.documents.changes import Change, same_value
from hybridsearcher.drivers.contract import WriteReply
from hybridsearcher.drivers.doris.cells import Cells, cells_for
from hybridsearcher.drivers.doris.failures import MissingRowError
from hybridsearcher.drivers.doris.index import DorisIndex
from hybridsearcher.drivers.doris.rows import holds_json
from hybridsearcher.drivers.doris.writes import inserts, stored_ids
from hybridsearcher.drivers.steps import Compute, Steps
from hybridsearcher.errors import InvalidInputError, UnsupportedError, shown
from hybridsearcher.schema import Id


def update(index: DorisIndex, changes: Sequence[Change]) -> Steps[WriteReply]:
    reply = WriteReply()
    rows = yield Compute(partial(_rows, index, changes, reply.rejected))
    present = yield from stored_ids(index, [change.id for change in changes])
    reply.absent = [key for key in rows if key not in present]
    rows = {key: cells for key, cells in rows.items() if key in present and len(cells) > 1}
    if not (yield from load_columns(index, list(rows.values()))):
        reply.stale = list(rows)
    return reply


def load_columns(index: DorisIndex, rows: Sequence[Cells]) -> Steps[bool]:
    """False if one of the rows has just been deleted. Then only some of the others may have been changed."""
    try:
        for statement in inserts(index, rows):
            yield index.load(statement, partial=True)
    except MissingRowError:
        return False
    return True


def _rows(index: DorisIndex, changes: Sequence[Change], rejected: dict[Id, str]) -> dict[Id, Cells]:
    rows = {}
    for change in changes:
        values = dict(_by_column(index, change.fields, ""))
        if unset := sorted(change.expects.keys() - values.keys()):
            raise _refusal(f"makes a vector from the stored {shown(unset[0])}", "Give all of the vector's sources.")
        if values.keys().isdisjoint(index.schema.vectors):
            # Written again, a text that was unchanged could part from the vector of another writer's text.
            values = {
                path: value
                for path, value in values.items()
                if path not in change.expects or not same_value(value, change.expects[path])
            }
        try:
            rows[change.id] = cells_for(index, change.id, values)
        except InvalidInputError as error:
            rejected[change.id] = str(error)
    return rows


def _by_column(index: DorisIndex, fields: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        path = prefix + name
        column = None if "." in name else index.columns.get(path)
        if column and not (isinstance(value, dict) and holds_json(index, path, column)):
            yield path, value
        elif index.stored and isinstance(value, dict) and value:
            yield from _by_column(index, value, f"{path}.")
        else:
            raise _refusal(f"changes {shown(path)}, which shares a column of JSON,", "Upsert the whole document.")


def _refusal(what: str, advice: str) -> UnsupportedError:
    return UnsupportedError(
        f"An update that {what} needs the capability 'conditional_updates', which this doris index lacks. "
        f"Doris has no conditional write, so it could undo another writer's change. {advice}"
    )
