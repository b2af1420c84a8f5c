"""Repeating a sample of searches on the secondary, and comparing the hits."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from hybridsearcher.migration.comparison import similarity
from hybridsearcher.migration.mirror.lanes import Calls, Job, Lane
from hybridsearcher.migration.mirror.report import Disagreement, MirrorReport
from hybridsearcher.query import Query
from hybridsearcher.schema import Id

_QUEUE = 100
_WORST_KEPT = 10


class _DroppedError(Exception):
    pass


class Shadows:
    def __init__(self, lane: Lane, report: MirrorReport) -> None:
        self.lane = lane
        self._report = report

    def offer(self, secondary: Any, text: str | Query | None, options: Any, ids: list[Id]) -> None:
        """Queue one search that the primary answered with `ids`, or drop it. It neither waits nor raises."""
        if options.get("rerank", getattr(text, "rerank", None)) is not None:
            return  # The caller's scorer is not ours to run a second time, on another thread.
        with self.lane.changed:
            if self.lane.load >= _QUEUE:
                self._report.shadows_dropped += 1
                return
            try:
                # The caller may reuse its vector's buffer. Only the ids are compared.
                vector, legs = (options.get(name, getattr(text, name, None)) for name in ("vector", "legs"))
                options = {**options, "vector": _own(vector), "legs": deepcopy(legs), "fields": []}
                query = replace(text, **options) if isinstance(text, Query) else Query(text, **options)
            except Exception as error:
                self._failed(error)
            else:
                self.lane.submit(Job(self._compare(secondary, query, ids), 1, self._failed))

    def drop_waiting(self) -> None:
        self.lane.abandon(_DroppedError())

    def _compare(self, secondary: Any, query: Query, ours: list[Id]) -> Calls:
        theirs = (yield partial(secondary.search, query)).ids
        overlap = similarity.overlap(list(map(str, ours)), list(map(str, theirs)))  # The id types may differ.
        with self.lane.changed:
            report = self._report
            report.shadowed += 1
            report.overlap = (report.overlap or 0.0) + (overlap - (report.overlap or 0.0)) / report.shadowed
            if overlap < 1:
                worst = [*report.worst, Disagreement(overlap, query.text, ours, theirs)]
                report.worst = sorted(worst, key=lambda entry: entry.overlap)[:_WORST_KEPT]

    def _failed(self, error: BaseException) -> None:
        if isinstance(error, _DroppedError):
            self._report.shadows_dropped += 1
        else:
            self._report.shadows_failed += 1
            self._report.last_shadow_error = str(error) or type(error).__name__


def _own(vector: Any) -> Any:
    return vector.copy() if hasattr(vector, "copy") else deepcopy(vector)
