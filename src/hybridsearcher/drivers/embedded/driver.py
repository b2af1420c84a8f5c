"""The embedded engine as a driver. A request is a call on the store, which the transport makes."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hybridsearcher.capabilities import BASIC_CAPABILITIES, DOCUMENT_CAPABILITIES, TEXT_CAPABILITIES
from hybridsearcher.documents import Projection
from hybridsearcher.documents.changes import Change
from hybridsearcher.drivers.contract import Driver, Page, Target, Transport, WriteReply
from hybridsearcher.drivers.declared import left_out, reconcile, until_upgraded
from hybridsearcher.drivers.embedded import writes
from hybridsearcher.drivers.embedded.layout import FORMAT, Layout
from hybridsearcher.drivers.embedded.sketches import MISS_CHANCE
from hybridsearcher.drivers.embedded.snapshot import Snapshot
from hybridsearcher.drivers.embedded.store import Store
from hybridsearcher.drivers.embedded.summaries import summarize
from hybridsearcher.drivers.embedded.tables import Tables, new_token
from hybridsearcher.drivers.embedded.where import condition
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, TextLeg
from hybridsearcher.drivers.steps import NextBatch, Request, Steps, done
from hybridsearcher.drivers.summaries import Summary, SummaryRequest
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import Filter
from hybridsearcher.fusion import Ranked
from hybridsearcher.results import IndexInfo
from hybridsearcher.schema import Document, Id, Schema
from hybridsearcher.url import Url
from hybridsearcher.values import as_id

T = TypeVar("T")

_PAGE_DOCUMENTS = 1_000
_LARGEST_BOOST = 1e100


@dataclass(frozen=True, kw_only=True)
class EmbeddedIndex(IndexInfo):
    layout: Layout
    large: bool


@dataclass(slots=True)
class StoreCall(Request):
    name: str
    run: Callable[[Store, float], Any]
    """Takes the store and the deadline."""
    details: Callable[[], Mapping[str, Any]] = dict

    def show(self) -> Any:
        return {"operation": self.name, **self.details()}


@dataclass(slots=True)
class StoreTransport:
    store: Store

    def send(self, request: StoreCall, timeout: float) -> Any:
        return request.run(self.store, time.monotonic() + timeout)

    def close(self) -> None:
        self.store.close()


class EmbeddedDriver(Driver[EmbeddedIndex]):
    engine = "embedded"
    capabilities = BASIC_CAPABILITIES | TEXT_CAPABILITIES | DOCUMENT_CAPABILITIES | {"upgrade", "matches"}
    index_lifetime = 0.0  # Another process may drop the index at any time, and looking costs microseconds.
    batch_documents = 10_000  # Each batch waits for the disk once.
    batch_bytes = 8 * 2**20  # A write holds its batch several times over.
    writes_in_flight = 1

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        if target.client is not None:
            raise InvalidInputError("The embedded engine takes no client.")
        if target.id_field not in (None, "id"):
            raise InvalidInputError('The key of an embedded index is always "id", so it takes no id_field.')
        self._folder = _folder_of(target.url)
        self._memory = None if self._folder else Store(None)
        self._memory_identity = f"memory:{new_token()}"
        self._described: EmbeddedIndex | None = None

    def connect(self) -> Transport:
        return StoreTransport(self._memory or Store(self._folder))

    def inspect(self) -> Steps[EmbeddedIndex]:
        layout, large = yield StoreCall("inspect", Store.inspect)
        described = self._described
        if described is None or described.layout is not layout or described.large != large:
            self._described = described = self._describe(layout, self.target.schema, large)
        return described

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[IndexInfo]:
        return done(self._describe(self._new_layout(schema, options), None, large=False))

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        layout = self._new_layout(schema, options)
        return _call("create", lambda store, deadline: store.create(layout, deadline))

    def upgrade(self, index: EmbeddedIndex) -> Steps[bool]:
        # Terms are derived data here, so every format gets those of the current analyser.
        after = 0 if index.layout.format < FORMAT else None
        while after is not None:
            after = yield from _alter(partial(Tables.upgrade_some, after=after))
            yield NextBatch()
        return index.layout.format < FORMAT

    def drop(self) -> Steps[None]:
        return _call("drop", Store.drop)

    def notes(self, index: EmbeddedIndex, legs: Sequence[EngineLeg]) -> Sequence[str]:
        return [
            f"The index is large, so the leg {leg.name!r} may miss a neighbour, with a chance of at most "
            f"{MISS_CHANCE:.1%} for each. Dense(exact=True) compares every vector."
            for leg in legs
            if index.large and isinstance(leg, DenseLeg) and not leg.exact
        ]

    def search(self, index: EmbeddedIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        _check_legs(legs)
        ranked: list[Ranked] = yield StoreCall(
            "search",
            lambda store, deadline: store.search(index.layout, legs, deadline),
            lambda: {"legs": [_show_leg(index.layout, leg) for leg in legs]},
        )
        return ranked

    def summarize(self, index: EmbeddedIndex, requests: Sequence[SummaryRequest]) -> Steps[Sequence[Summary | None]]:
        _check_legs([leg for request in requests for leg in request.matches.legs])

        def work(snapshot: Snapshot, tables: Tables) -> list[Summary]:
            return [summarize(snapshot, tables, request) for request in requests]

        summaries: list[Summary] = yield StoreCall(
            "summarize",
            lambda store, deadline: store.read_indexed(index.layout, work, deadline),
            lambda: {"requests": [_show_summary(index.layout, request) for request in requests]},
        )
        return summaries

    def get(
        self, index: EmbeddedIndex, ids: Sequence[Id], fields: Projection, where: Filter | None
    ) -> Steps[list[Document]]:
        return _read("get", index, lambda tables: tables.get(ids, fields, where))

    def count(self, index: EmbeddedIndex, where: Filter | None) -> Steps[int]:
        return _read("count", index, lambda tables: tables.count(where))

    def scan(self, index: EmbeddedIndex, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        try:
            after = None if position is None else as_id(position, index.schema.id_type)
        except InvalidInputError as error:
            raise InvalidInputError("The cursor does not come from a scan of this index.") from error
        documents, more = yield from _read(
            "scan", index, lambda tables: tables.page(where, fields, after, _PAGE_DOCUMENTS)
        )
        return Page(documents, [document["id"] for document in documents], more)

    def write(self, index: EmbeddedIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
        return _write("write", index, partial(writes.store, index.schema, documents, None), len(documents))

    def write_within(self, index: EmbeddedIndex, documents: Sequence[Document], where: Filter) -> Steps[WriteReply]:
        return _write("write", index, partial(writes.store, index.schema, documents, where), len(documents))

    def update(self, index: EmbeddedIndex, changes: Sequence[Change], where: Filter | None) -> Steps[WriteReply]:
        # A transaction holds the whole documents, which may be far larger than their changes.
        reply = WriteReply()
        for start in range(0, len(changes), _PAGE_DOCUMENTS):
            part = changes[start : start + _PAGE_DOCUMENTS]
            done_now = yield from _write("update", index, partial(writes.update, part, where), len(part))
            reply.absent += done_now.absent
            reply.stale += done_now.stale
        return reply

    def add_fields(self, index: EmbeddedIndex, fields: Mapping[str, Any]) -> Steps[None]:
        self._new_layout(index.layout.schema.extended(fields), {})
        return _alter(partial(Tables.add_fields, fields=fields))

    def delete(self, index: EmbeddedIndex, ids: Sequence[Id]) -> Steps[None]:
        return _write("delete", index, lambda tables: tables.replace(ids, []), len(ids))

    def delete_where(self, index: EmbeddedIndex, where: Filter) -> Steps[None]:
        most = self.batch_documents
        request = StoreCall("delete", lambda store, deadline: store.delete_some(index.layout, where, most, deadline))
        while (yield request) == most:
            yield NextBatch()

    def refresh(self, index: EmbeddedIndex) -> Steps[None]:
        # Every search sees every commit, so this only moves work from the first search to the load.
        while (yield StoreCall("index", lambda store, deadline: store.index_some(index.layout, deadline))):
            yield NextBatch()

    def optimize(self, index: EmbeddedIndex) -> Steps[None]:
        start = yield from _read("head", index, Tables.head)
        while (yield StoreCall("optimize", lambda store, deadline: store.compact_some(index.layout, start, deadline))):
            yield NextBatch()

    def _new_layout(self, schema: Schema, options: Mapping[str, Any]) -> Layout:
        for given in (options, *(leaf.engine_options.get(self.engine) for leaf in schema.leaves.values())):
            if given:
                raise _no_options(given)
        return Layout(schema)

    def _describe(self, layout: Layout, declared: Schema | None, large: bool) -> EmbeddedIndex:
        schema = reconcile(layout.schema, declared)
        # Unlike a server, this engine knows its whole schema, so a caller's can leave fields out but change none.
        if schema.id_type is not layout.schema.id_type:
            raise InvalidInputError(f"schema= has another id_type than the index's, {layout.schema.id_type.__name__}.")
        for path, leaf in schema.leaves.items():
            if (found := layout.schema.leaf(path)).kind != leaf.kind:
                raise InvalidInputError(f"schema= declares {path!r} as {leaf!r}, but the index has {found!r}.")
        losses = left_out(layout.schema, schema)
        lacks = until_upgraded({"key_filters", "add_fields"}) if layout.format < FORMAT else {}
        return EmbeddedIndex(
            lacks=lacks if self._folder else {"reopen": "An index in memory belongs to one searcher."},
            notes=tuple(losses),
            losses=frozenset(losses),
            engine=self.engine,
            version=f"{layout.format} (SQLite {sqlite3.sqlite_version})",
            schema=schema,
            identity=f"file:{os.path.realpath(self._folder)}" if self._folder else self._memory_identity,
            analyzers={path: analyzer.name for path, analyzer in layout.analyzers.items()},
            term_analyzers=layout.analyzers,
            created=str(layout.token or ""),
            hidden=frozenset(layout.schema.tree.keys() - schema.tree.keys()),
            layout=layout,
            large=large,
        )


def _folder_of(url: Url) -> Path | None:
    if url.scheme == "memory":
        if url.host or url.path.strip("/") or url.user is not None or url.port is not None:
            raise InvalidInputError("memory:// takes no name: each searcher has an index of its own.")
        return None
    if url.host not in (None, "localhost") or url.user is not None or url.port is not None or not url.path:
        raise InvalidInputError("Give an embedded index as a folder's path, or as file:///absolute/folder.")
    if "\0" in url.path:
        raise InvalidInputError("A folder's path cannot hold a NUL character.")
    return Path(os.path.expanduser(url.path)).absolute()


def _call(name: str, run: Callable[[Store, float], T]) -> Steps[T]:
    result: T = yield StoreCall(name, run)
    return result


def _read(name: str, index: EmbeddedIndex, work: Callable[[Tables], T]) -> Steps[T]:
    return _call(name, lambda store, deadline: store.read(index.layout, work, deadline))


def _write(name: str, index: EmbeddedIndex, work: Callable[[Tables], T], count: int) -> Steps[T]:
    return _call(name, lambda store, deadline: store.write(index.layout, work, count, deadline))


def _alter(work: Callable[[Tables], T]) -> Steps[T]:
    return _call("alter", lambda store, deadline: store.alter(work, deadline))


def _no_options(options: Mapping[str, Any]) -> InvalidInputError:
    return InvalidInputError(f"The embedded engine has no engine_options, so it does not know {shown(list(options))}.")


def _check_legs(legs: Sequence[EngineLeg]) -> None:
    for leg in legs:
        if leg.options:
            raise _no_options(leg.options)
        if isinstance(leg, TextLeg) and max(leg.boosts.values()) > _LARGEST_BOOST:
            raise InvalidInputError(f"A boost is past the limit of {_LARGEST_BOOST}, and scores could overflow.")


def _show_summary(layout: Layout, request: SummaryRequest) -> dict[str, Any]:
    return {
        "legs": [_show_leg(layout, leg) for leg in request.matches.legs],
        "where": None if request.matches.where is None else request.matches.where.to_dict(),
        "facets": [facet.path for facet in request.facets],
        "sort": ["-" * key.descending + key.path for key in request.sort],
    }


def _show_leg(layout: Layout, leg: EngineLeg) -> dict[str, Any]:
    request: dict[str, Any] = {"name": leg.name, "window": leg.window}
    if isinstance(leg, TextLeg):
        terms = leg.terms.to_dict() if leg.terms else {}
        request["bm25"] = {**terms, "boosts": dict(leg.boosts), "combine": leg.combine}
    elif isinstance(leg, DenseLeg):
        request["dense"] = {"field": leg.path, "metric": leg.metric, "vector": leg.vector.tolist()}
    else:
        request["sparse"] = {"field": leg.path, "weights": {str(key): value for key, value in leg.weights.items()}}
    if leg.where is not None:
        sql, values = condition(layout, leg.where)
        request["where"] = {
            "sql": sql,
            "parameters": [{"hex": value.hex()} if isinstance(value, bytes) else value for value in values],
            "columns": {
                layout.columns[test.path]: test.path for test in leg.where.tests() if test.path in layout.columns
            },
        }
    return request
