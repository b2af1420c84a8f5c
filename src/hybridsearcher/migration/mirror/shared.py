"""What the sync and the async mirror have in common."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from random import Random
from typing import Any, ClassVar, Generic, Self, TypeVar

from hybridsearcher.errors import HybridSearchError, InvalidInputError, shown
from hybridsearcher.filters import Filter, Where, as_filter
from hybridsearcher.limits import INT64, check_count
from hybridsearcher.migration.mirror.lanes import Lane
from hybridsearcher.migration.mirror.relay import Relay, Write
from hybridsearcher.migration.mirror.report import MirrorReport
from hybridsearcher.migration.mirror.shadows import Shadows
from hybridsearcher.query import Query
from hybridsearcher.results import Hits
from hybridsearcher.schema import EngineOptions, Id, Schema
from hybridsearcher.searcher import AnySearcher, Embedder
from hybridsearcher.values import as_float

SearcherT = TypeVar("SearcherT", bound=AnySearcher)

CLOSE_WAIT = 30.0


class MirrorBase(Generic[SearcherT]):
    _lane_class: ClassVar[type[Lane]]
    _context_method: ClassVar[str]
    """Tells a sync searcher from an async one."""

    def __init__(
        self,
        primary: SearcherT,
        secondary: SearcherT,
        shadow: float = 0.01,
        *,
        patience: float = 2.0,
        backlog: int = 10_000,
    ) -> None:
        for searcher in (primary, secondary):
            if not hasattr(searcher, "search") or not hasattr(searcher, self._context_method):
                raise InvalidInputError(
                    "Mirror takes two HybridSearchers and AsyncMirror two AsyncHybridSearchers, "
                    f"not {type(searcher).__name__}."
                )
            if searcher.scope is not None:
                raise InvalidInputError("Mirror the whole indexes, and then call scoped() on the mirror.")
        if primary is secondary:
            raise InvalidInputError("The primary and the secondary are the same searcher.")
        if not 0 <= as_float("shadow", shadow) <= 1:
            raise InvalidInputError(f"shadow is the share of searches to repeat, from 0 to 1, not {shown(shadow)}.")
        if not 0 <= as_float("patience", patience) <= 86_400:
            raise InvalidInputError(f"patience is in seconds, from 0 to a day, not {shown(patience)}.")
        check_count("backlog", backlog, most=INT64[-1])
        self.primary, self.secondary = primary, secondary
        self._share, self._patience = shadow, patience
        self._random = Random().random  # Not the module's, whose sequence the caller may have seeded.
        self._report = MirrorReport()
        self._relay = Relay(primary, secondary, self._lane_class(), backlog, self._report)
        self._shadows = Shadows(self._lane_class(), self._report)

    @property
    def url(self) -> str:
        return self.primary.url

    @property
    def scope(self) -> Filter | None:
        return self.primary.scope

    @property
    def embedder(self) -> Embedder | None:
        return self.primary.embedder

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.primary!r}, {self.secondary!r})"

    def scoped(self, filter: Where) -> Self:
        """A view that carries the filter on both sides, and shares this mirror's queues and report."""
        view = copy.copy(self)
        view.primary, view.secondary = self.primary.scoped(filter), self.secondary.scoped(filter)
        return view

    def report(self) -> MirrorReport:
        """The counts so far. It does no I/O; `flush` first to include what is still queued."""
        with self._relay.lane.changed, self._shadows.lane.changed:
            report = copy.deepcopy(self._report)
            report.pending = self._relay.lane.load
        return report

    def _creating(self, schema: Schema, engine_options: EngineOptions | None) -> AbstractContextManager[Write]:
        secondary: Any = self.secondary
        return self._relay.broad(partial(secondary.create, schema, exist_ok=True, engine_options=engine_options))

    def _dropping(self) -> AbstractContextManager[Write]:
        secondary: Any = self.secondary
        return self._relay.broad(partial(secondary.drop, missing_ok=True))

    def _deleting(self, ids: list[Id] | None, where: Where | None, wait: bool) -> AbstractContextManager[Write]:
        if ids is not None and where is None and self.scope is None:
            return self._relay.deleting(ids, wait)
        secondary: Any = self.secondary
        return self._relay.broad(partial(secondary.delete, ids, where=as_filter(where), wait=wait))

    def _shadow_some(self, queries: Iterable[Query | str], results: Iterable[Hits]) -> None:
        for query, hits in zip(queries, results, strict=True):
            if self._random() < self._share:
                self._shadows.offer(self.secondary, query, {}, hits.ids)

    def _unfinished(self) -> list[Future[None]]:
        return [lane.last for lane in (self._relay.lane, self._shadows.lane) if lane.last and not lane.last.done()]

    def _last_writes(self) -> tuple[list[Future[None]], float]:
        """What `close` waits for, and for how long. Shadows are not worth a wait."""
        self._shadows.drop_waiting()
        last = self._relay.lane.last
        return [last] if last else [], self._patience if self._relay.down else CLOSE_WAIT

    def _abandon_writes(self) -> None:
        self._relay.lane.abandon(HybridSearchError("The mirror was closed before the secondary took the write."))
