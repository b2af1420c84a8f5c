"""Reading documents by id and by filter."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from hybridsearcher.documents import Fields, Projection
from hybridsearcher.drivers.steps import Compute, NextBatch, Steps
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Filter
from hybridsearcher.query.legs import check_names
from hybridsearcher.schema import Document, Id
from hybridsearcher.searcher.conditions import NEVER, bind_filter
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.searcher.vectors.provenance import remember_texts
from hybridsearcher.values import as_bool, as_id

IDS_A_REQUEST = 1_000
_FINISHED = {"finished": True}


def fetch(
    session: Session, index: Index, ids: Sequence[Id], fields: Projection, where: Filter | None, *, stream: bool = False
) -> Steps[dict[Id, Document]]:
    """The documents that exist and pass a bound filter. As a `stream`, each request has the whole timeout."""
    distinct = [] if where is NEVER else list(dict.fromkeys(ids))
    found: dict[Id, Document] = {}
    for start in range(0, len(distinct), IDS_A_REQUEST):
        if start and stream:
            yield NextBatch()
        for document in (
            yield from session.driver.get(index.info, distinct[start : start + IDS_A_REQUEST], fields, where)
        ):
            remember_texts(index, document, fields)
            found[document["id"]] = index.present(document, fields)
    return found


def get(
    session: Session, scope: Filter | None, ids: Sequence[Id], fields: Fields, arrays: bool, index: Index
) -> Steps[list[Document]]:
    keys = [as_id(key, index.schema.id_type) for key in ids]
    where = bind_filter(index, scope)
    found = yield from fetch(session, index, keys, _projection(index, fields, arrays), where, stream=True)
    return [found[key] for key in keys if key in found]


def count(session: Session, where: Filter | None, index: Index) -> Steps[int]:
    index.support.require("count", "count")
    bound = bind_filter(index, where)
    return 0 if bound is NEVER else (yield from session.driver.count(index.info, bound))


def _projection(index: Index, fields: Fields, arrays: bool) -> Projection:
    if fields is None:
        chosen = index.whole
    elif isinstance(fields, Projection):
        chosen = replace(fields, exclude=(*fields.exclude, *index.info.unreadable))
    else:
        check_names("fields", fields)
        chosen = Projection.of(index.info, fields)
    return replace(chosen, arrays=True) if as_bool("arrays", arrays) else chosen


class ScanState:
    """Where a scan stands. The sync and async iterators only decide how `next_page` is run."""

    _lock_class: ClassVar[Callable[[], Any]]

    def __init__(
        self,
        session: Session,
        run: Callable[[Any], Any],
        where: Filter | None,
        fields: Fields,
        cursor: Any,
        arrays: bool,
    ) -> None:
        if (
            cursor is not None
            and cursor != _FINISHED
            and not (isinstance(cursor, Mapping) and set(cursor) == {"after"})
        ):
            raise InvalidInputError("That is not a scan's cursor. Pass the value of .cursor unchanged.")
        self._session, self._where, self._fields, self._arrays = session, where, fields, arrays
        self._run, self._turn = run, type(self)._lock_class()
        self._position = None if cursor is None else cursor.get("after")
        self._more = cursor != _FINISHED
        self._closed = False
        self._waiting: deque[tuple[Document, Any]] = deque()

    @property
    def cursor(self) -> dict[str, Any] | None:
        """JSON-safe. Given to `scan` with the same filter, it resumes after the last document yielded."""
        if not self._more and not self._waiting:
            return dict(_FINISHED)
        return None if self._position is None else {"after": self._position}

    def close(self) -> None:
        self._closed = True

    def _needs_page(self) -> bool:
        return self._more and not self._waiting and not self._closed

    def _take(self) -> Document | None:
        if self._closed or not self._waiting:
            return None
        document, self._position = self._waiting.popleft()
        return document

    def _keep(self, page: tuple[Iterable[tuple[Document, Any]], bool]) -> None:
        """Called by the iterator, not by the steps, so that a cancelled read changes nothing."""
        self._waiting.extend(page[0])
        self._more = page[1]

    def _next_page(self) -> Steps[tuple[Iterable[tuple[Document, Any]], bool]]:
        return self._session.with_index(partial(self._read, self._position))

    def _read(self, position: Any, index: Index) -> Steps[tuple[Iterable[tuple[Document, Any]], bool]]:
        index.support.require("scan", "scan")
        fields = _projection(index, self._fields, self._arrays)
        if (where := bind_filter(index, self._where)) is NEVER:
            return [], False
        page = yield from self._session.driver.scan(index.info, where, fields, position)
        documents = yield Compute(lambda: [index.present(document, fields) for document in page.documents])
        return zip(documents, page.positions, strict=True), page.more
