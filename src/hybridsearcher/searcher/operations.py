"""Every public operation, once: its arguments checked and its steps chosen. The two searchers only run them."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from hybridsearcher.analysis.analyzer import Token
from hybridsearcher.documents import Fields
from hybridsearcher.drivers.contract import Driver
from hybridsearcher.drivers.dsl import DslRequest, GivenRequest
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import HybridSearchError, InvalidInputError, UnsupportedError
from hybridsearcher.filters import Filter, Where, as_filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.query.arguments import Query, QueryOptions, as_queries, as_query, check_timeout
from hybridsearcher.records import Documents
from hybridsearcher.results import (
    Description,
    Hits,
    OnError,
    Progress,
    ReplaceResult,
    Translation,
    Vectors,
    Verification,
    WriteResult,
)
from hybridsearcher.schema import Document, EngineOptions, Id, Schema
from hybridsearcher.searcher import engine_requests, indexes, reads
from hybridsearcher.searcher.conditions import both
from hybridsearcher.searcher.running.runner import Runner
from hybridsearcher.searcher.searching import search, verification
from hybridsearcher.searcher.searching.text import analyze
from hybridsearcher.searcher.session import Session
from hybridsearcher.searcher.vectors.embedders import AnyEmbedder, check_embedder
from hybridsearcher.searcher.vectors.embedding import vectors_of
from hybridsearcher.searcher.writing import deletes
from hybridsearcher.searcher.writing.replacing import Replace
from hybridsearcher.searcher.writing.updates import Update
from hybridsearcher.searcher.writing.upserts import Upsert
from hybridsearcher.values import as_id_list, as_str

T = TypeVar("T")


class Operation(NamedTuple, Generic[T]):
    name: str
    steps: Steps[T]
    timeout: float | None = None


class AnySearcher:
    """The state and logic that the sync and the async searcher share."""

    _runner_class: ClassVar[type[Runner]] = Runner

    def __init__(
        self,
        url: str | os.PathLike[str],
        *,
        client: Any = None,
        schema: Schema | None = None,
        id_field: str | None = None,
        embedder: AnyEmbedder | None = None,
        timeout: float = 30,
    ) -> None:
        check_timeout(timeout)
        self._timeout = timeout
        self._session = Session(url, client, schema, id_field, embedder)
        self._runner = self._runner_class(self._session.driver)
        self._scope: Filter | None = None

    @property
    def url(self) -> str:
        """The URL with its secrets masked."""
        return str(self._session.url)

    @property
    def scope(self) -> Filter | None:
        """The filter that every call of a scoped view carries."""
        return self._scope

    @property
    def embedder(self) -> AnyEmbedder | None:
        """The embedder that this searcher was given, if any."""
        return self._session.embedder

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r}){'' if self._scope is None else '.scoped(...)'}"

    def scoped(self, filter: Where) -> Self:
        """Return a view on the same connection that sees only the documents which pass a filter.

        An id outside the view looks absent. Views can be nested. A view refuses `upsert`, `create`, `add_fields` and
        `drop`, and closing it does nothing.

        Args:
            filter: The filter that every call of the view carries. An empty one is refused.
        """
        view = copy.copy(self)
        view._scope = both(self._scope, _restricting("scoped", filter))
        return view

    def with_embedder(self, embedder: AnyEmbedder | None) -> Self:
        """The same searcher with another embedder. They share the connection, so closing either closes both.

        Args:
            embedder: As for the constructor, or None for no embedder.
        """
        check_embedder(embedder)
        view = copy.copy(self)
        view._session = copy.copy(self._session)
        view._session.embedder = embedder
        return view

    def _with_driver(self, driver: Driver[Any]) -> Self:
        """A view on the same connection, through another driver of the same index."""
        view = copy.copy(self)
        view._session = self._session.with_driver(driver)
        return view

    def _change_mark(self) -> Operation[Any]:
        return Operation("change_mark", self._session.with_index(partial(engine_requests.change_mark, self._session)))

    def _search_dsl(self, requests: Iterable[GivenRequest]) -> Operation[list[Hits | HybridSearchError]]:
        return Operation("search_dsl", engine_requests.search_dsl(self._unscoped("run request bodies"), requests))

    def _resolve_dsl(self, requests: Iterable[GivenRequest]) -> Operation[list[DslRequest]]:
        return Operation("resolve_dsl", engine_requests.resolve_dsl(self._session, requests))

    def _unscoped(self, name: str) -> Session:
        if self._scope is not None:
            raise UnsupportedError(f"A scoped view cannot {name}: that could reach outside its scope.")
        return self._session

    def _create(self, schema: Schema, exist_ok: bool, engine_options: EngineOptions | None) -> Operation[None]:
        return Operation("create", indexes.create(self._unscoped("create"), schema, exist_ok, engine_options))

    def _preview(self, schema: Schema, engine_options: EngineOptions | None) -> Operation[Description]:
        return Operation("preview", indexes.preview(self._session, schema, engine_options))

    def _drop(self, missing_ok: bool) -> Operation[None]:
        return Operation("drop", indexes.drop(self._unscoped("drop"), missing_ok))

    def _upgrade(self) -> Operation[bool]:
        return Operation("upgrade", indexes.upgrade(self._unscoped("upgrade")))

    def _optimize(self) -> Operation[None]:
        return Operation("optimize", indexes.optimize(self._unscoped("optimize")))

    def _analyze(self, text: str, field: str | None) -> Operation[list[Token]]:
        return Operation("analyze", self._session.with_index(partial(analyze, as_str("The text", text), field)))

    def _embed(self, docs: Sequence[Mapping[str, Any]], field: str) -> Operation[list[Any]]:
        return Operation("embed", self._session.with_index(partial(vectors_of, self._session, docs, field)))

    def _exists(self) -> Operation[bool]:
        return Operation("exists", indexes.exists(self._session))

    def _describe(self) -> Operation[Description]:
        return Operation("describe", indexes.describe(self._session))

    def _add_fields(self, fields: Mapping[str, Any]) -> Operation[None]:
        return Operation("add_fields", indexes.add_fields(self._unscoped("add fields"), fields))

    def _upsert(
        self, docs: Documents, wait: bool, on_error: OnError, progress: Progress | None, vectors: Vectors
    ) -> Operation[WriteResult]:
        return Operation(
            "upsert", Upsert(self._unscoped("upsert"), None, docs, wait, on_error, progress, vectors).steps()
        )

    def _update(
        self, changes: Documents, wait: bool, on_error: OnError, progress: Progress | None
    ) -> Operation[WriteResult]:
        return Operation("update", Update(self._session, self._scope, changes, wait, on_error, progress).steps())

    def _replace(
        self, docs: Documents, where: Where, wait: bool, on_error: OnError, progress: Progress | None
    ) -> Operation[ReplaceResult]:
        within = _restricting("replace", where)
        return Operation("replace", Replace(self._session, self._scope, docs, within, wait, on_error, progress).steps())

    def _delete(self, ids: Iterable[Id] | None, where: Where | None, wait: bool) -> Operation[None]:
        if ids is None and where is None:
            raise InvalidInputError("delete needs ids or a filter. To delete every document, drop the index.")
        keys = None if ids is None else as_id_list(ids)
        condition = None if where is None else _restricting("delete", where)
        delete = partial(deletes.delete, self._session, self._scope, keys, condition, wait)
        return Operation("delete", self._session.with_index(delete))

    def _refresh(self) -> Operation[None]:
        return Operation("refresh", self._session.with_index(lambda index: self._session.driver.refresh(index.info)))

    def _get(self, ids: Iterable[Id], fields: Fields, arrays: bool) -> Operation[list[Document]]:
        get = partial(reads.get, self._session, self._scope, as_id_list(ids), fields, arrays)
        return Operation("get", self._session.with_index(get))

    def _count(self, where: Where | None) -> Operation[int]:
        return Operation("count", self._session.with_index(partial(reads.count, self._session, self._within(where))))

    def _within(self, where: Where | None) -> Filter | None:
        return both(self._scope, as_filter(where))

    def _search(self, text: str | Query | None, options: QueryOptions) -> Operation[Hits]:
        name, steps, timeout = self._batched("search", [as_query(text, options)], search.search)
        return Operation(name, _only(steps), timeout)

    def _translate(self, text: str | Query | None, options: QueryOptions) -> Operation[Translation]:
        name, steps, timeout = self._batched("translate", [as_query(text, options)], search.translate)
        return Operation(name, _only(steps), timeout)

    def _search_many(self, queries: Iterable[Query | str]) -> Operation[list[Hits]]:
        return self._batched("search_many", as_queries(queries), search.search)

    def _search_legs(self, queries: Iterable[Query | str]) -> Operation[list[dict[str, Ranked]]]:
        return self._batched("search_legs", as_queries(queries), search.search_legs)

    def _verify(self, queries: Iterable[Query | str]) -> Operation[Verification]:
        return Operation("verify", verification.verify(self._session, self._scope, as_queries(queries)))

    def _batched(self, name: str, queries: Sequence[Query], operation: search.BatchOperation[T]) -> Operation[list[T]]:
        timeout = min([query.timeout or self._timeout for query in queries], default=None)
        return Operation(name, search.in_batches(self._session, self._scope, queries, operation), timeout)


def _only(steps: Steps[list[T]]) -> Steps[T]:
    return (yield from steps)[0]


def _restricting(name: str, where: Where) -> Filter:
    if (parsed := as_filter(where)) is None:
        raise InvalidInputError(f"{name} needs a filter that tests something; an empty one would pass every document.")
    return parsed
