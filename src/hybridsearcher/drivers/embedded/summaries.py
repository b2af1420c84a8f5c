"""Totals, facets and sorted pages, from masks of the matches and the segments' columns."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hybridsearcher.drivers.embedded.columns import Column, columns_of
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


class _Matched(NamedTuple):
    """The matches in one segment."""

    segment: Segment
    mask: NDArray[np.bool_]
    slots: NDArray[np.intp]
    columns: Mapping[str, Column]


def summarize(snapshot: Snapshot, tables: Tables, request: SummaryRequest) -> Summary:
    paths = {facet.path for facet in request.facets} | {key.path for key in request.sort[:-1]}
    parts = [
        _Matched(segment, mask, slots, columns_of(segment, tables, paths))
        for segment, mask in snapshot.matching(tables, request.matches)
        if len(slots := mask.nonzero()[0])
    ]
    facets = [_ranges(parts, facet) if facet.edges else _most_common(parts, facet) for facet in request.facets]
    page = request.page
    if request.sort:
        depth = request.offset + request.limit
        rows = [row for part in parts for row in _first(part, request.sort, depth)]
        page = [row[-1][1] for row in in_order(rows, request.sort)[request.offset : depth]]
    documents = tables.get(page, request.fields, request.matches.where) if request.fields else ()
    return Summary(sum(len(part.slots) for part in parts), facets, page, documents)


def _most_common(parts: Sequence[_Matched], facet: FacetRequest) -> list[tuple[Any, int]]:
    if not parts:
        return []
    (keys, counts), *others = (_counts(part, facet.path) for part in parts)
    totals: Counter[ValueKey] = Counter()
    for other_keys, other_counts in others:
        totals.update({other_keys[code]: other_counts.item(code) for code in other_counts.nonzero()[0].tolist()})
    # A value that only the first and largest segment has can win only if it is among the best there.
    for key in totals:
        if (code := bisect_left(keys, key)) < len(keys) and keys[code] == key:
            totals[key] += counts.item(code)
    codes = counts.nonzero()[0]
    best = codes[np.argsort(-counts[codes], kind="stable")[: facet.limit]].tolist()
    if not totals:
        return [(keys[code][1], counts.item(code)) for code in best]
    return most_common({**{keys[code]: counts.item(code) for code in best}, **totals}, facet.limit)


def _counts(part: _Matched, path: str) -> tuple[list[ValueKey], NDArray[np.intp]]:
    keys, codes, item_slots, item_codes = part.columns[path]
    if not len(item_slots):
        return keys, np.bincount(codes.take(part.slots), minlength=len(keys) + 1)[:-1]
    counts = np.bincount(item_codes, part.mask.take(item_slots), len(keys)).astype(np.intp)
    return keys, counts + np.bincount(codes.take(part.slots), minlength=len(keys) + 1)[:-1]


def _ranges(parts: Sequence[_Matched], facet: FacetRequest) -> list[int]:
    edges: list[Any] = list(map(value_key, facet.edges or ()))
    # Values of other types lie before the first of these bounds and from the last on, and are left out.
    bounds = [(edges[0][0],), *edges, (edges[0][0] + 1,)]
    counts = np.zeros(len(bounds) + 1, np.intp)
    for part in parts:
        keys, codes, item_slots, item_codes = part.columns[facet.path]
        starts = [0, *(bisect_left(keys, bound) for bound in bounds), len(keys) + 1]
        sizes = [end - start for start, end in pairwise(starts)]
        range_of = np.arange(len(counts)).repeat(sizes)
        counts += np.bincount(range_of.take(codes.take(part.slots)), minlength=len(counts))
        if len(item_slots):
            matched = part.mask.take(item_slots)
            pairs = item_slots[matched] * len(counts) + range_of.take(item_codes[matched])
            counts += np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] % len(counts), minlength=len(counts))
    return counts[1:-1].tolist()  # type: ignore[no-any-return]


def _first(part: _Matched, sort: Sequence[SortKey], depth: int) -> list[list[ValueKey | None]]:
    """The segment's first matches in this order, each as its values for the keys."""
    slots = part.slots
    if len(slots) > 2 * depth:
        places = _places(part, sort[0], slots)
        slots = slots[places <= np.partition(places, depth - 1)[depth - 1]]
    slots = slots[np.lexsort([_places(part, key, slots) for key in reversed(sort)])[:depth]]
    values: list[list[ValueKey | None]] = []
    for key in sort[:-1]:
        keys, codes, _, _ = part.columns[key.path]
        values.append([keys[code] if code < len(keys) else None for code in codes.take(slots).tolist()])
    values.append([value_key(part.segment.ids[slot]) for slot in slots.tolist()])
    return list(map(list, zip(*values, strict=True)))


def _places(part: _Matched, key: SortKey, slots: NDArray[np.intp]) -> NDArray[np.intp]:
    """Numbers that rise in the key's order."""
    if key.path == "id":
        ranks = part.segment.id_ranks.take(slots)
        return -ranks if key.descending else ranks
    keys, codes, _, _ = part.columns[key.path]
    codes = codes.take(slots)
    return np.where(codes < len(keys), -codes, codes + 1) if key.descending else codes
