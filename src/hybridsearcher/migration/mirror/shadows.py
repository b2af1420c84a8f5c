"""Repeating a sample of searches on the secondary, and comparing the hits."""

from __future__ import annotations

from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Filter
from hybridsearcher.migration.comparison import similarity
from hybridsearcher.migration.mirror.delivery import Delivery
from hybridsearcher.migration.mirror.queues import Calls, Job, JobQueue
from hybridsearcher.migration.mirror.report import Disagreement, MirrorReport
from hybridsearcher.query.arguments import Query
from hybridsearcher.schema import Id

_QUEUE = 100
_WORST_KEPT = 10
_IDS_ALONE = {"fields": [], "total": False, "facets": None, "highlight": None}


class _DroppedError(Exception):
    pass


class Shadows:
    def __init__(self, delivery: Delivery, queue: JobQueue, report: MirrorReport) -> None:
        self._delivery, self.queue, self._reports = delivery, queue, [report]

    def reporting_also_to(self, report: MirrorReport) -> Shadows:
        view = copy(self)
        view._reports = [*self._reports, report]
        return view

    def offer(self, scope: Filter | None, text: str | Query | None, options: Any, ids: list[Id]) -> None:
        """Queue one search that the primary answered with `ids`, or drop it. It neither waits nor raises."""
        if options.get("rerank", getattr(text, "rerank", None)) is not None:
            return  # The caller's scorer is not ours to run a second time, on another thread.
        with self.queue.changed:
            if self.queue.load >= _QUEUE:
                self._finished(_DroppedError())
                return
            try:
                # The caller may reuse its vector's buffer. Only the ids are compared.
                vector, legs = (options.get(name, getattr(text, name, None)) for name in ("vector", "legs"))
                options = {**options, "vector": _own(vector), "legs": deepcopy(legs), **_IDS_ALONE}
                query = replace(text, **options) if isinstance(text, Query) else Query(text, **options)
            except Exception as error:
                self._finished(error)
            else:
                self.queue.submit(Job(self._compare(scope, query, ids), 1, self._finished))

    def drop_waiting(self) -> None:
        self.queue.abandon(_DroppedError())

    def _compare(self, scope: Filter | None, query: Query, ours: list[Id]) -> Calls:
        delivery = self._delivery
        described = yield from delivery.described()
        try:
            if not delivery.mapping.ids_kept and described.source.schema.id_type is described.target.schema.id_type:
                raise _DroppedError  # The two sides' hits could not be matched.
            asked = described.query(query)
            view = delivery.owned(described)
            view = view if scope is None else view.scoped(delivery.mapping.route.renames.filter(scope))
        except InvalidInputError:  # It needs a field, or a model's vector, that the secondary does not have.
            raise _DroppedError from None
        theirs = (yield partial(view.search, asked)).ids
        overlap = similarity.overlap(list(map(str, ours)), list(map(str, theirs)))  # The id types may differ.
        with self.queue.changed:
            for report in self._reports:
                report.shadowed += 1
                report.overlap = (report.overlap or 0.0) + (overlap - (report.overlap or 0.0)) / report.shadowed
                if overlap < 1:
                    worst = [*report.worst, Disagreement(overlap, query.text, ours, theirs)]
                    report.worst = sorted(worst, key=lambda entry: entry.overlap)[:_WORST_KEPT]

    def _finished(self, error: BaseException | None) -> None:
        for report in self._reports:
            if isinstance(error, _DroppedError):
                report.shadows_dropped += 1
            elif error is not None:
                report.shadows_failed += 1
                report.last_shadow_error = str(error) or type(error).__name__


def _own(vector: Any) -> Any:
    return vector.copy() if hasattr(vector, "copy") else deepcopy(vector)
