"""A searcher's hold on its collection: finding and describing it, and sending requests that were built for it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from hybridsearcher.analysis.digest import digest
from hybridsearcher.drivers.contract import IndexChangedError, Target
from hybridsearcher.drivers.milvus import catalog, rows
from hybridsearcher.drivers.milvus.failures import NoIndexError, NotLoadedError
from hybridsearcher.drivers.milvus.filters import both, literal, one_of
from hybridsearcher.drivers.milvus.layout import DYNAMIC, LITE, Collection, Definition, Release
from hybridsearcher.drivers.milvus.lite import DamagedError
from hybridsearcher.drivers.milvus.paging import MAX_ROWS, PageSizes
from hybridsearcher.drivers.milvus.requests import (
    STRONG,
    Consistency,
    Describe,
    DescribeIndexes,
    GetVersion,
    IsLoaded,
    Load,
    Query,
    Rpc,
)
from hybridsearcher.drivers.milvus.statistics import Statistics, statistics_of
from hybridsearcher.drivers.milvus.transport import Endpoint, is_async_client
from hybridsearcher.drivers.steps import Compute, Steps
from hybridsearcher.errors import (
    AuthError,
    EngineUnavailableError,
    IndexNotFoundError,
    InvalidInputError,
    RequestTooLargeError,
    UnsupportedError,
)
from hybridsearcher.schema import Document, Id

Columns = dict[str, list[Any]]

# Milvus cannot list its dynamic fields, so this many rows are read for them, once. Any later read adds more.
_DYNAMIC_ROWS = 10_000
# Twice the staleness that Milvus's default consistency allows.
_SESSION_SECONDS = 10.0


class Attachment:
    def __init__(self, name: str, endpoint: Endpoint, target: Target) -> None:
        self.name, self.endpoint, self._target = name, endpoint, target
        self._stem = name if len(name) <= 220 else f"{name[:200]}_{digest(name)}"
        self.parked_name = f"{self._stem}_hs_old"
        """Its name while it is being rebuilt. It is read there, and nobody writes to it."""
        self.successor_prefix = f"{self._stem}_hs_new_"
        self._page_sizes = PageSizes()
        self._dynamic: tuple[object, Mapping[str, Any]] = (None, {})  # Of which collection, and their types.
        self._last_write = (0, 0.0)  # Milvus's timestamp for it, and when reads stop asking for it.
        self._statistics: Statistics | None = None

    @cached_property
    def identity(self) -> str:
        if self.endpoint.in_process:
            return f"milvus:{os.path.realpath(self.endpoint.place)}/{self.name}"
        place = self.endpoint.place.replace("localhost:", "127.0.0.1:")
        return f"milvus:{place}/{self.endpoint.database or 'default'}/{self.name}"

    @property
    def exclusive(self) -> bool:
        """Whether all other writers can be kept waiting, which holds for a folder: only one process can open it."""
        return self.endpoint.in_process and not is_async_client(self.endpoint.client)

    def release(self) -> Steps[Release]:
        if self.endpoint.in_process:
            # Known without opening the folder, which `preview` must not create.
            from importlib.metadata import PackageNotFoundError, version

            with suppress(PackageNotFoundError):
                return Release(f"{LITE}-{version('milvus-lite')}")
        try:
            return Release((yield GetVersion(self.name)))
        except UnsupportedError:
            return Release(f"{LITE}-2")

    def _file_stamp(self, name: str) -> str:
        """Lite gives a collection no id and no time of creation, but writes this file when it makes or alters one."""
        if self.endpoint.in_process:
            with suppress(OSError):
                return f"{os.stat(f'{self.endpoint.place}/collections/{name}/schema.json').st_mtime_ns:x}"
        return ""

    def definition(self, *, indexes: bool = True, again: bool = False) -> Steps[Definition]:
        # The second look is for a rebuild that ends between the first two.
        for name in (self.name, self.parked_name, self.name):
            try:
                described, found = (yield Describe(name, again)), {}
                if indexes:
                    # With schema=, the login need not be allowed to read the indexes.
                    with suppress(NoIndexError, *([] if self._target.schema is None else [AuthError])):
                        found = yield DescribeIndexes(name)
                return catalog.read_definition(name, described, found)
            except IndexNotFoundError as error:
                missing = error
            except AuthError:
                if name == self.name:
                    raise
        raise IndexNotFoundError(f"There is no collection {self.name} at {self.endpoint.place}.") from missing

    def inspect(self) -> Steps[Collection]:
        stamps = {name: self._file_stamp(name) for name in (self.name, self.parked_name)}
        release = yield from self.release()
        definition = yield from self.definition()
        stamp = stamps[definition.name]
        created = definition.created or definition.mark or (str(definition.number) if definition.number else stamp)
        dynamic = (yield from self._dynamic_types(release, definition, created)) if definition.dynamic else {}
        return catalog.describe(
            definition,
            release,
            identity=self.identity,
            id_field=self._target.id_field,
            declared=self._target.schema,
            dynamic=dynamic,
            created=created,
            file_stamp=stamp,
            exclusive=self.exclusive,
            parked=definition.name != self.name,
        )

    def _dynamic_types(self, release: Release, definition: Definition, created: str) -> Steps[Mapping[str, Any]]:
        owner, types = self._dynamic
        if owner == (created, definition):
            return types
        types, last, seen, names = {}, None, 0, [definition.primary, DYNAMIC]
        while seen < _DYNAMIC_ROWS:
            page = yield from self._page(self._read, release, definition, "", names, last, MAX_ROWS)
            if not (keys := page.get(definition.primary)):
                break
            types, last, seen = catalog.learn_types(types, page.get(DYNAMIC, ())), keys[-1], seen + len(keys)
        # A small collection is read again at each inspection, which also covers one that was made again unnoticed.
        self._dynamic = ((created, definition) if seen > MAX_ROWS else None, types)
        return types

    def load(self, name: str) -> Steps[None]:
        yield Load(name)
        while not (yield IsLoaded(name)):
            yield Compute(partial(time.sleep, 0.1))

    def _read(self, request: Rpc) -> Steps[Any]:
        try:
            return (yield request)
        except NotLoadedError:
            yield from self.load(request.collection)
        return (yield request)

    def send(self, index: Collection, request: Rpc) -> Steps[Any]:
        """A request that was built for `index`, which somebody may have changed or replaced since."""
        # A write names the column that has the mark, so it fails by itself.
        if not (request.method == "Upsert" and index.definition.mark) and index.file_stamp != self._file_stamp(
            index.name
        ):
            yield from self.definition(indexes=False)  # It may be gone.
            raise IndexChangedError(f"The collection {self.name} has changed.")
        try:
            return (yield from self._read(request))
        except RequestTooLargeError:
            raise
        except (InvalidInputError, IndexNotFoundError, EngineUnavailableError) as error:
            if not getattr(error, "transient", False) and not index.name.startswith(self.successor_prefix):
                yield from self.check_unchanged(index)
            raise

    def check_unchanged(self, index: Collection) -> Steps[None]:
        before = index.definition
        now = yield from self.definition(indexes=not before.mark, again=True)
        if (
            (now.name, now.mark, now.added) != (before.name, before.mark, before.added)
            if before.mark
            else now != before
        ):
            raise IndexChangedError(f"The collection {self.name} has changed.")

    def consistency(self, index: Collection) -> Consistency:
        timestamp, until = self._last_write
        if index.definition.strong or time.monotonic() >= until:
            return Consistency()
        return Consistency("Session", timestamp or 1)

    def statistics(self, index: Collection) -> Statistics:
        self._statistics = statistics_of(self.identity, index.definition.mark)  # This reference keeps it alive.
        return self._statistics

    def change(self, index: Collection, request: Rpc, rows_changed: int) -> Steps[None]:
        if index.parked:
            raise UnsupportedError(f"The collection {self.name} cannot be changed: {index.read_only}.")
        try:
            try:
                timestamp = yield from self.send(index, request)
            except DamagedError:
                yield from self.read_nothing(index)  # This finds out whether Lite has been restarted.
                timestamp = yield from self.send(index, request)
        finally:
            self.statistics(index).changed += rows_changed
        self._last_write = (max(timestamp, self._last_write[0]), time.monotonic() + _SESSION_SECONDS)

    def read_nothing(self, index: Collection) -> Steps[None]:
        """A strong read, which returns once a server's query nodes have every write so far."""
        yield from self.columns(
            index, one_of(index.release, index.primary.name, [index.some_key]), [index.primary.name]
        )

    def columns(
        self, index: Collection, expr: str, names: Sequence[str], consistency: Consistency = STRONG
    ) -> Steps[Columns]:
        return self.send(index, Query(index.name, index.definition, expr, names, consistency))

    def page(
        self, index: Collection, expr: str, names: Sequence[str], last: Id | None, most: int = MAX_ROWS
    ) -> Steps[Columns]:
        """The rows that follow the key `last`, in order.

        A server removes repeated keys after it applies the limit, so only an empty page is the end.
        """
        return self._page(partial(self.send, index), index.release, index.definition, expr, names, last, most)

    def _page(
        self,
        send: Callable[[Rpc], Steps[Columns]],
        release: Release,
        definition: Definition,
        expr: str,
        names: Sequence[str],
        last: Id | None,
        most: int,
    ) -> Steps[Columns]:
        if last is not None:
            expr = both(f"{definition.primary} > {literal(release, last)}", expr)
        size = min(most, self._page_sizes.rows(definition, names))
        while True:
            try:
                page = yield from send(Query(definition.name, definition, expr, names, STRONG, size))
            except RequestTooLargeError:
                if not (size := size // 4):
                    raise
            else:
                self._page_sizes.note(names, page)
                return page

    def documents(self, index: Collection, names: Sequence[str], columns: Columns) -> list[Document]:
        rows.check_reply(index, names, columns)
        if DYNAMIC in columns:
            owner, types = self._dynamic
            self._dynamic = owner, catalog.learn_types(types, columns[DYNAMIC])
        return rows.documents(index, columns)
