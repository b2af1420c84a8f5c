"""Replaying an application's own log of Elasticsearch or OpenSearch requests.

An engine that speaks that language gets each body as it is. Any other gets `Query.from_dsl` of it. A request that one
side cannot be given is left out on both, and counted under each construct that stood in the way.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from hybridsearcher.batching import batched
from hybridsearcher.errors import InvalidInputError, UnsupportedError, UntranslatableError, shown
from hybridsearcher.files import open_text
from hybridsearcher.files.json_rows import json_rows
from hybridsearcher.files.rows import Row, RowError, naming_places
from hybridsearcher.migration.comparison.sides import Answer, IndexSide, RunSide, Side, answer_from
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.dsl import is_request, is_unordered

if TYPE_CHECKING:
    from hybridsearcher.results import Hits

_LINES_LOOKED_AT = 20
_BATCH = 32
_SEARCH_KEYS = ("query", "query_text")


class Request(NamedTuple):
    body: dict[str, Any]
    params: dict[str, Any]
    """What stood in the URL, such as `routing`."""


def read_log(queries: Any) -> dict[str, Request] | None:
    """The requests by id or by line number, or None if these are plain queries.

    A record is a body, or has it under "body" beside an "id", a "routing" or other "params".
    """
    if isinstance(queries, str | os.PathLike):
        if not is_log(queries):
            return None
        with open_text(queries) as file, naming_places(os.fspath(queries)):
            return _requests(json_rows(file, one_a_line=True))
    if isinstance(queries, Mapping) and any(map(_is_logged, queries.values())):
        with naming_places("queries", "request"):
            return dict(zip(map(str, queries), _requests(enumerate(queries.values(), 1)).values(), strict=True))
    if isinstance(queries, list | tuple) and any(map(_is_logged, queries)):
        with naming_places("queries", "request"):
            return _requests(enumerate(queries, 1))
    return None


def is_log(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path):  # A pipe can be read only once.
        return False
    with open_text(path) as file:
        return any(map(_is_logged, _leading_records(file)))


def _leading_records(lines: Iterable[str]) -> Iterator[Any]:
    for line in islice(lines, _LINES_LOOKED_AT):
        with suppress(orjson.JSONDecodeError):
            yield orjson.loads(line)


def _is_logged(record: Any) -> bool:
    return is_request(record) or (isinstance(record, dict) and isinstance(record.get("body"), dict))


def _requests(rows: Iterable[Row]) -> dict[str, Request]:
    requests = {}
    for line, record in rows:
        if not isinstance(record, dict):
            raise RowError(line, f"a request is a JSON object, but this is {shown(record)}")
        body = dict(record)
        name, params = str(body.pop("id", line)), body.pop("params", {})
        routing = {"routing": body.pop("routing")} if "routing" in body else {}
        body = body.get("body", body)
        if not isinstance(body, dict) or not isinstance(params, dict):
            raise RowError(line, "body and params must be JSON objects")
        if name in requests:
            raise RowError(line, f"the id {shown(name)} appears twice")
        try:
            with suppress(UntranslatableError):
                Query.from_dsl(body)
        except InvalidInputError as error:
            raise RowError(line, str(error).rstrip(".")) from error
        requests[name] = Request(body, params | routing)
    return requests


class NativeSide(IndexSide):
    """An index that takes the requests as they are. It has no legs to show."""

    requests: Mapping[str, Request]

    def refusals(self, requests: Mapping[str, Request]) -> Iterator[tuple[str, list[str]]]:
        """Only sending a request shows whether the engine takes it, so this also keeps the answers."""
        self.requests = requests
        for names in batched(requests, _BATCH):
            for name, outcome in zip(names, self._send(names), strict=True):
                if isinstance(outcome, InvalidInputError | UnsupportedError):
                    yield name, _constructs(outcome, self.place)
                elif isinstance(outcome, Exception):
                    raise outcome
                else:
                    self.answered[name] = outcome
                    self.mentioned.update(_strings(requests[name].body))

    def warm_up(self, name: str, query: Query) -> None:
        pass

    def time(self, name: str, query: Query) -> None:
        started = perf_counter()
        self._send([name])
        self.seconds.append(perf_counter() - started)

    def answers(self, queries: Mapping[str, Query]) -> list[Answer]:
        return [self._answer(name, self.answered.pop(name)) for name in queries]

    def truncated_unordered(self) -> set[str]:
        """The requests in no order that have more matches than their page holds. Any of those could be on it."""
        answered = self.answered.items()
        return {name for name, hits in answered if is_unordered(self.requests[name].body) and hits.total != len(hits)}

    def uncompared(self, names: Iterable[str]) -> int:
        """How many of these requests have an aggregation that is no count of documents by bucket."""
        return sum(
            any(leaf and key not in self.answered[name].facets for key, leaf in _aggregations(self.requests[name].body))
            for name in names
        )

    def _answer(self, name: str, hits: Hits) -> Answer:
        body = self.requests[name].body
        # An engine gives aggregations in an order of its own, and the two sides' facets are paired by position.
        hits.facets = {key: hits.facets[key] for key, _ in _aggregations(body) if key in hits.facets}
        if name in self.counts_only:
            hits.clear()
        elif is_unordered(body):  # As every other engine browses.
            hits.sort(key=lambda hit: hit.id)
        return answer_from(hits, sorted_="sort" in body or is_unordered(body))

    def _send(self, names: list[str]) -> list[Hits | Exception]:
        pages = [(self._first_page_of(self.requests[name].body), self.requests[name].params) for name in names]
        return list(self.searcher.search_dsl(pages))

    def _first_page_of(self, body: dict[str, Any]) -> dict[str, Any]:
        body = {**body, "track_total_hits": True} if is_unordered(body) else body
        return {**body, "from": 0, "size": 0 if _only_counts(body) else max(self.k, int(body.get("size", 0)))}


def _aggregations(holder: Mapping[str, Any]) -> Iterator[tuple[str, bool]]:
    """Each name at any depth, in the request's order, and whether it holds no other."""
    for name, aggregation in (holder.get("aggs") or holder.get("aggregations") or {}).items():
        inner = list(_aggregations(aggregation))
        yield name, not inner
        yield from inner


def _only_counts(body: dict[str, Any]) -> bool:
    """Whether the request asks for no hits. The order of those is often the engine's own, and nobody sees it."""
    return body.get("size") == 0


def native_if_able(side: Side) -> Side:
    if isinstance(side, IndexSide) and "dsl" in side.description.capabilities:
        return NativeSide(side.name, side.searcher, side.k)
    return side


def replayable(
    requests: Mapping[str, Request], old: Side, new: Side
) -> tuple[dict[str, Query], dict[str, Query], dict[str, list[str]]]:
    """The requests that both sides take, as each is to be asked, and what stood in the way of each of the others."""
    obstacles: dict[str, list[str]] = {}
    if isinstance(old, NativeSide):  # Only the old cluster knows the search pipelines that a request names.
        resolved = old.searcher.resolve_dsl(requests.values())
        requests = {name: Request(*request) for name, request in zip(requests, resolved, strict=True)}
    asked = []
    for side in (old, new):
        queries = {name: Query(_label(request.body)) for name, request in requests.items()}
        if isinstance(side, NativeSide):
            refusals = dict(side.refusals(requests))
        else:
            refusals = {} if isinstance(side, RunSide) else _translate(side, requests, queries)
        for name, constructs in refusals.items():
            obstacles[name] = list(dict.fromkeys([*obstacles.get(name, ()), *constructs]))
        asked.append(queries)
    counts_only = {name for name, request in requests.items() if _only_counts(request.body)}
    counts_only = counts_only.union(
        *(side.truncated_unordered() for side in (old, new) if isinstance(side, NativeSide))
    )
    for side in (old, new):
        if isinstance(side, IndexSide):
            side.counts_only = counts_only
    before, after = ({name: query for name, query in each.items() if name not in obstacles} for each in asked)
    return before, after, {name: obstacles[name] for name in requests if name in obstacles}


def _translate(side: IndexSide, requests: Mapping[str, Request], queries: dict[str, Query]) -> dict[str, list[str]]:
    refusals = {}
    for name, request in requests.items():
        # Routing limits a search to some shards, which is no rule about documents that another engine could follow.
        constructs = [f"the {key} parameter" for key in request.params if key == "routing"]
        try:
            body = {**request.body, "track_total_hits": True} if is_unordered(request.body) else request.body
            queries[name] = Query.from_dsl(body, schema=side.description.schema)
            side.check(queries[name])
        except (InvalidInputError, UnsupportedError) as error:
            constructs += _constructs(error, side.place)
        if constructs:
            refusals[name] = constructs
    return refusals


def _constructs(error: Exception, place: str) -> list[str]:
    return error.constructs if isinstance(error, UntranslatableError) else [f"refused {place}: {str(error)[:160]}"]


def _label(body: Any) -> str:
    """The text that the request searches for, to show beside its results."""
    pending = [body.get("query"), body.get("retriever")]
    while pending:
        if isinstance(clause := pending.pop(0), list):
            pending += clause
        elif isinstance(clause, dict):
            for key, value in clause.items():
                if key.startswith("match") and isinstance(value, dict):
                    pending += [{"query": text} if isinstance(text, str) else text for text in value.values()]
                elif key in _SEARCH_KEYS and isinstance(value, str):
                    return value[:200].encode(errors="replace").decode()
                elif key not in ("filter", "must_not", "vector", "query_vector"):  # A report never quotes a filter.
                    pending.append(value)
    return ""


def _strings(body: Any) -> Iterator[str]:
    """Every key and text of the search, among which are the fields that it reaches."""
    pending = [body.get(key) for key in ("query", "knn", "retriever", "post_filter", "sort", "aggs", "aggregations")]
    while pending:
        if isinstance(value := pending.pop(), dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str):
            yield value.partition("^")[0]
