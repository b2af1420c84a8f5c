"""Calls that only some engines have: marks among their writes, and searches in their own language."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from hybridsearcher.drivers.dsl import DslRequest, GivenRequest
from hybridsearcher.drivers.steps import NextBatch, Steps
from hybridsearcher.errors import HybridSearchError
from hybridsearcher.results import Hits
from hybridsearcher.searcher.session import Index, Session
from hybridsearcher.values import wrong_type

_REQUESTS_A_BATCH = 32


def change_mark(session: Session, index: Index) -> Steps[Any]:
    index.support.require("changes", "change_mark")
    position = yield from session.driver.change_mark(index.info)
    return None if position is None else {"after": position}


def search_dsl(session: Session, given: Iterable[GivenRequest]) -> Steps[list[Hits | HybridSearchError]]:
    def run(batch: list[DslRequest], index: Index) -> Steps[list[Hits | HybridSearchError]]:
        index.support.require("dsl", "search_dsl")
        return session.driver.search_dsl(index.info, batch)

    requests, found = _requests(given), []
    for start in range(0, len(requests), _REQUESTS_A_BATCH):
        found += yield from session.with_index(partial(run, requests[start : start + _REQUESTS_A_BATCH]))
        yield NextBatch()
    return found


def resolve_dsl(session: Session, given: Iterable[GivenRequest]) -> Steps[list[DslRequest]]:
    requests = _requests(given)

    def run(index: Index) -> Steps[list[DslRequest]]:
        index.support.require("dsl", "resolve_dsl")
        return session.driver.resolve_dsl(index.info, requests)

    return session.with_index(run)


def _requests(given: Iterable[GivenRequest]) -> list[DslRequest]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise wrong_type("The requests", "a list of request bodies", given)
    requests = []
    for request in given:
        match request:
            case Mapping():
                requests.append(DslRequest(dict(request), {}))
            case (Mapping() as body, Mapping() | None as parameters):
                requests.append(DslRequest(dict(body), dict(parameters or {})))
            case _:
                raise wrong_type("Each request", "a body, or a pair of a body and its parameters", request)
    return requests
