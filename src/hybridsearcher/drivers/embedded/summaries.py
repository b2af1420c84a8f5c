"""Totals, facets and sorted pages, from masks of the matches and the segments' columns."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.columns import Column
from hybridsearcher.drivers.embedded.layout import restored_value
from hybridsearcher.drivers.embedded.segment import Segment
from hybridsearcher.drivers.embedded.snapshot import Snapshot
from hybridsearcher.drivers.embedded.tables import Tables
from hybridsearcher.drivers.summaries import (
    FacetRequest,
    SortKey,
    Summary,
    SummaryRequest,
    ValueKey,
    in_order,
    most_common,
    value_key,
)


class _Matched:
    """The matches in one segment."""

    def __init__(self, segment: Segment, mask: NDArray[np.bool_], size: int, columns: Mapping[str, Column]) -> None:
        self.segment, self.mask, self.size, self.columns = segment, mask, size, columns
        self._most = 2 * size > len(mask)
        self._fewer = (~mask if self._most else mask).nonzero()[0] if columns else ()

    def counts(self, column: Column) -> NDArray[np.intp]:
        """How many have each code. Where most slots match, it is quicker to count the others."""
        counts = np.bincount(column.codes.take(self._fewer), minlength=len(column.counts))
        return column.counts - counts if self._most else counts


def summarize(snapshot: Snapshot, tables: Tables, request: SummaryRequest) -> Summary:
    paths = {facet.path for facet in request.facets} | {key.path for key in request.sort[:-1]}
    parts = [
        _Matched(segment, mask, size, {path: segment.fields.column(tables, path) for path in paths})
        for segment, mask in snapshot.matching(tables, request.matches)
        if (size := int(np.count_nonzero(mask)))
    ]
    facets = [_ranges(parts, facet) if facet.edges else _most_common(parts, facet) for facet in request.facets]
    page = request.page
    if request.sort:
        depth = request.offset + request.limit
        rows = [row for part in parts for row in _first(part, request.sort, depth)]
        page = [row[-1][1] for row in in_order(rows, request.sort)[request.offset : depth]]
    documents = tables.get(page, request.fields, request.matches.where) if request.fields else ()
    return Summary(sum(part.size for part in parts), facets, page, documents)


def _most_common(parts: Sequence[_Matched], facet: FacetRequest) -> list[tuple[Any, int]]:
    if not parts:
        return []
    (column, counts), *others = (_counts(part, facet.path) for part in parts)
    best: dict[Any, int] = {}
    for kind, (start, end) in column.spans.items():
        totals: dict[Any, int] = {}
        for other, other_counts in others:
            codes = _counted(other_counts, *other.spans[kind])
            for value, count in zip(
                map(other.values.__getitem__, codes.tolist()), other_counts[codes].tolist(), strict=True
            ):
                totals[value] = totals.get(value, 0) + count
        for value in totals:
            if (code := bisect_left(column.values, value, start, end)) < end and column.values[code] == value:
                totals[value] += counts.item(code)
        if start < end:
            # A value that only the first and largest segment has can win only if it is among the best there.
            codes = _counted(counts, start, end)
            for code in codes[np.argsort(-counts[codes], kind="stable")[: facet.limit]].tolist():
                totals.setdefault(column.values[code], counts.item(code))
        least = heapq.nlargest(facet.limit, totals.values())[-1] if len(totals) > facet.limit else 0
        best |= {value_key(value): count for value, count in totals.items() if count >= least}
    return [(restored_value(facet.kind, value), count) for value, count in most_common(best, facet.limit)]


def _counted(counts: NDArray[np.intp], start: int, end: int) -> NDArray[np.intp]:
    return start + counts[start:end].nonzero()[0]


def _counts(part: _Matched, path: str) -> tuple[Column, NDArray[np.intp]]:
    column = part.columns[path]
    counts = part.counts(column)
    by_key = counts[: len(column.values)]
    if len(column.item_codes):
        by_key += np.bincount(column.item_codes, counts.take(column.item_lists), len(by_key)).astype(np.intp)
    return column, by_key


def _ranges(parts: Sequence[_Matched], facet: FacetRequest) -> list[int]:
    edges = facet.edges or ()
    totals = [0] * (len(edges) + 1)
    for part in parts:
        column = part.columns[facet.path]
        counts = part.counts(column)
        first, *_, last = column.around(edges[0])  # Values of other types lie outside, and are left out.
        for at, (start, end) in enumerate(pairwise([first, *(column.around(edge)[1] for edge in edges), last])):
            totals[at] += int(counts[start:end].sum())
            if len(column.item_codes):
                lists = column.item_lists[(column.item_codes >= start) & (column.item_codes < end)]
                totals[at] += int(counts.take(lists[np.diff(lists, prepend=-1) != 0]).sum())
    return totals


def _first(part: _Matched, sort: Sequence[SortKey], depth: int) -> list[list[ValueKey | None]]:
    """The segment's first matches in this order, each as its values for the keys."""
    slots = part.mask.nonzero()[0]
    if len(slots) > 2 * depth:
        places = _places(part, sort[0], slots)
        slots = slots[places <= np.partition(places, depth - 1)[depth - 1]]
    slots = slots[np.lexsort([_places(part, key, slots) for key in reversed(sort)])[:depth]]
    values: list[list[ValueKey | None]] = []
    for key in sort[:-1]:
        held, _, codes, *_ = part.columns[key.path]
        values.append([value_key(held[code]) if code < len(held) else None for code in codes.take(slots).tolist()])
    values.append([value_key(part.segment.ids[slot]) for slot in slots.tolist()])
    return list(map(list, zip(*values, strict=True)))


def _places(part: _Matched, key: SortKey, slots: NDArray[np.intp]) -> NDArray[np.intp]:
    """An integer for each slot that sorts as the key does, with nulls last."""
    if key.path == "id":
        ranks = part.segment.id_ranks.take(slots)
        return -ranks if key.descending else ranks
    column = part.columns[key.path]
    codes, null = column.codes.take(slots).astype(np.intp), len(column.values)
    return np.where(codes < null, -codes if key.descending else codes, null)
