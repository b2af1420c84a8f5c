"""What the sync and the async mirror have in common."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from random import Random
from typing import Any, ClassVar, Generic, Self, TypeVar

from hybridsearcher.errors import HybridSearchError, InvalidInputError, UnsupportedError, shown
from hybridsearcher.filters import Filter, Where, as_filter, together
from hybridsearcher.limits import INT64, check_count
from hybridsearcher.migration.mirror.delivery import Delivery
from hybridsearcher.migration.mirror.mapping import DocumentMapping
from hybridsearcher.migration.mirror.queues import JobQueue
from hybridsearcher.migration.mirror.relay import Relay, Write
from hybridsearcher.migration.mirror.report import MirrorReport
from hybridsearcher.migration.mirror.shadows import Shadows
from hybridsearcher.migration.route import Route
from hybridsearcher.query.arguments import Query
from hybridsearcher.results import Hits
from hybridsearcher.schema import EngineOptions, Id, Schema
from hybridsearcher.searcher import AnyEmbedder, AnySearcher
from hybridsearcher.values import as_float

SearcherT = TypeVar("SearcherT", bound=AnySearcher)

CLOSE_WAIT = 30.0
LOOK_WAIT = 5.0


class MirrorBase(Generic[SearcherT]):
    _queue_class: ClassVar[type[JobQueue]]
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
        mapping: DocumentMapping | None = None,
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
        ends: tuple[Any, Any] = primary, secondary  # A plain mirror's route is only asked for their embedders.
        self._mapping = mapping or DocumentMapping(Route(source=ends[0], whole_source=ends[0], target=ends[1]))
        self._delivery = Delivery(primary, secondary, self._mapping)
        self._relay = Relay(self._delivery, self._queue_class(), backlog, self._report)
        self._shadows = Shadows(self._delivery, self._queue_class(), self._report)
        self._looked: list[Future[None]] = []
        self._opened()

    def _opened(self) -> None:
        """The end of construction."""

    def _first_look(self) -> list[Future[None]]:
        """What to wait for before the first write, and after a create, to know that the two indexes are not one."""
        if self._looked:
            return []
        self._looked.append(self._relay.look_at_both())
        return self._looked[:]

    @property
    def url(self) -> str:
        """The primary's URL, with its secrets masked."""
        return self.primary.url

    @property
    def scope(self) -> Filter | None:
        """The primary's scope."""
        return self.primary.scope

    @property
    def embedder(self) -> AnyEmbedder | None:
        """The primary's embedder."""
        return self.primary.embedder

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.primary!r}, {self.secondary!r})"

    def scoped(self, filter: Where) -> Self:
        """Return a view with the filter on both sides, and a report of its own. See `HybridSearcher.scoped`."""
        view = copy.copy(self)
        view.primary, view._report = self.primary.scoped(filter), MirrorReport()
        if not self._mapping.route.renames.moves:
            view.secondary = self.secondary.scoped(filter)
        view._relay = self._relay.reporting_also_to(view._report)
        view._shadows = self._shadows.reporting_also_to(view._report)
        return view

    def with_embedder(self, embedder: AnyEmbedder | None) -> Self:
        """See `HybridSearcher.with_embedder`."""
        raise UnsupportedError("Give each searcher its embedder, and then mirror the two.")

    def report(self) -> MirrorReport:
        """The counts so far. It does no I/O; `flush` first to include what is still queued."""
        with self._relay.queue.changed, self._shadows.queue.changed:
            report = copy.deepcopy(self._report)
            report.pending = min(report.pending, self._relay.queue.load)  # A forked child starts with an empty queue.
        return report

    def _creating(self, schema: Schema, engine_options: EngineOptions | None) -> AbstractContextManager[Write]:
        self._looked.clear()
        return self._relay.broad(partial(self._delivery.create, schema, engine_options))

    def _adding(self, fields: Mapping[str, Any]) -> AbstractContextManager[Write]:
        return self._relay.broad(partial(self._delivery.add_fields, copy.deepcopy(fields)))

    def _dropping(self) -> AbstractContextManager[Write]:
        return self._relay.broad(self._delivery.drop)

    def _must_list(self, ids: list[Id] | None, where: Where | None) -> bool:
        """Whether the documents of a delete have to be read first. One with no ids or filter is refused anyway."""
        return (ids is not None or as_filter(where) is not None) and not self._mapping.repeats(self._within(where))

    def _within(self, where: Where | None) -> Filter | None:
        filters = [part for part in (self.scope, as_filter(where)) if part is not None]
        return together(filters) if filters else None

    @property
    def _listed_fields(self) -> list[str] | None:
        return [] if self._mapping.ids_kept else None

    def _deleting(self, ids: list[Id] | None, where: Where | None, wait: bool) -> AbstractContextManager[Write]:
        if self._must_list(ids, where):
            return self._relay.rereading(wait)
        if ids is not None and self._within(where) is None:
            return self._relay.deleting(ids, wait)
        return self._relay.broad(partial(self._delivery.delete_where, ids, self._within(where), wait))

    def _shadow_some(self, queries: Iterable[Query | str], results: Iterable[Hits]) -> None:
        for query, hits in zip(queries, results, strict=True):
            if self._random() < self._share:
                self._shadows.offer(self.scope, query, {}, hits.ids)

    def _unfinished(self) -> list[Future[None]]:
        return [
            queue.last for queue in (self._relay.queue, self._shadows.queue) if queue.last and not queue.last.done()
        ]

    def _last_writes(self) -> tuple[list[Future[None]], float]:
        """What `close` waits for, and for how long. Shadows are not worth a wait."""
        self._shadows.drop_waiting()
        last = self._relay.queue.last
        return [last] if last else [], self._patience if self._relay.queue.down else CLOSE_WAIT

    def _abandon_writes(self) -> None:
        self._relay.queue.abandon(HybridSearchError("The mirror was closed before the secondary took the write."))
