"""Deleting by id and by filter."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.drivers.steps import NextBatch, Steps
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Filter, Test, together
from hybridsearcher.schema import Id
from hybridsearcher.searcher.conditions import NEVER, bind_filter, both
from hybridsearcher.searcher.reads import IDS_A_REQUEST
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.values import as_id


def delete(
    session: Session, scope: Filter | None, ids: Sequence[Id] | None, where: Filter | None, wait: bool, index: Index
) -> Steps[None]:
    index.support.require("delete", "delete")
    driver = session.driver
    bound = bind_filter(index, both(scope, where))
    keys = list(dict.fromkeys(as_id(key, index.schema.id_type) for key in ids or ()))
    if bound is NEVER:
        return
    if ids is None:
        if bound is None:
            raise InvalidInputError("That filter passes every document. To delete them all, drop the index.")
        yield from driver.delete_where(index.info, bound)
    for start in range(0, len(keys), IDS_A_REQUEST):
        part = keys[start : start + IDS_A_REQUEST]
        if start:
            yield NextBatch()
        if bound is None:
            yield from driver.delete(index.info, part)
        else:
            yield from driver.delete_where(index.info, together([bound, Test("id", "in", tuple(part))]))
    if wait:
        yield from driver.refresh(index.info)
