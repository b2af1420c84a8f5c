"""Reading documents by id and by filter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hybridsearcher.documents import Projection
from hybridsearcher.documents.matching import passes
from hybridsearcher.drivers.contract import Page
from hybridsearcher.drivers.milvus import rows
from hybridsearcher.drivers.milvus.attachment import Attachment
from hybridsearcher.drivers.milvus.filters import both, expression, one_of
from hybridsearcher.drivers.milvus.layout import Collection, DataType
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import RequestTooLargeError
from hybridsearcher.filters import Filter
from hybridsearcher.schema import Document, Id
from hybridsearcher.values import as_int, as_str


def get(
    attached: Attachment, index: Collection, ids: Sequence[Id], fields: Projection, where: Filter | None
) -> Steps[list[Document]]:
    expr, names = one_of(index.release, index.key.name, ids), rows.output_fields(index, fields)
    # Lite looks up a bare list of keys, but scans the whole collection once a filter is added; so that is run here.
    here = where if index.ours and index.release.python_lite else None
    if here is None:
        expr = both(expr, expression(index, where))
    else:
        tested = Projection(tuple({test.path for test in here.tests()}))
        names = list(dict.fromkeys(names + rows.output_fields(index, tested)))
    try:
        columns = yield from attached.columns(index, expr, names, attached.consistency(index))
    except RequestTooLargeError:
        if not (half := len(ids) // 2):
            raise
        first = yield from get(attached, index, ids[:half], fields, where)
        return first + (yield from get(attached, index, ids[half:], fields, where))
    return [document for document in attached.documents(index, names, columns) if passes(index.found, here, document)]


def count(attached: Attachment, index: Collection, where: Filter | None) -> Steps[int]:
    return int((yield from attached.columns(index, expression(index, where), ["count(*)"]))["count(*)"][0])


def scan(
    attached: Attachment, index: Collection, where: Filter | None, fields: Projection, position: Any
) -> Steps[Page]:
    if position is not None:
        check = as_str if index.primary.type == DataType.VARCHAR else as_int
        position = check("The position in a cursor", position)
    names = rows.output_fields(index, fields)
    page = yield from attached.page(index, expression(index, where), names, position)
    keys = page.get(index.primary.name, [])
    return Page(attached.documents(index, names, page), keys, more=bool(keys))
