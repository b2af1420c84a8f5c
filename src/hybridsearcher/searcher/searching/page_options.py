"""Checking the options of a results page against an index."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

from hybridsearcher.documents import Projection
from hybridsearcher.drivers.searches import DenseLeg, SparseLeg, TextLeg
from hybridsearcher.drivers.summaries import UNDECLARED, FacetRequest, SortKey
from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.filters import F, Filter, Test, as_filter
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.facets import Facet
from hybridsearcher.searcher.conditions import bind_filter, both
from hybridsearcher.searcher.session import Index
from hybridsearcher.values import as_int

_ORDERED_KINDS = ("int", "float", "datetime", "date", "list[int]", "list[float]", UNDECLARED)


class BoundFacet(NamedTuple):
    request: FacetRequest
    where: Filter | None
    """The scope, with the facet's own filter or else the search's."""
    ends: Sequence[Any]
    """What the caller calls the edges. Those of the request are rounded for a field of whole numbers."""


@dataclass(slots=True)
class PageOptions:
    summarizes: bool
    """Whether anything is worked out over all the matches."""
    facets: Sequence[BoundFacet]
    sort: Sequence[SortKey]
    """Empty for a page in order of relevance. Otherwise it ends with the id."""
    diversity_path: str | None
    """The vectors by which hits are alike."""


def bind_page(
    index: Index, scope: Filter | None, where: Filter | None, query: Query, legs: Sequence[object]
) -> PageOptions:
    facets = [_bind_facet(index, scope, where, facet) for facet in query.facet_list]
    sort = [bind_sort_key(index, "sort by", name) for name in query.sort or ()]
    if sort or not legs:
        last = next((at for at, key in enumerate(sort) if key.path == "id"), None)
        sort = [*sort, bind_sort_key(index, "sort by", "id")] if last is None else sort[: last + 1]
    summarizes = bool(query.total or facets or sort)
    if summarizes and any(isinstance(leg, TextLeg | SparseLeg) for leg in legs):
        index.support.require("matches", "A total" if query.total else "A facet" if facets else "Sorting")
    if query.group_by is not None and _kind(index, "group by", query.group_by) == UNDECLARED:
        index.support.require("key_filters", f"Grouping by the undeclared key {shown(query.group_by)}")
    for path in query.highlight or ():
        if (kind := index.schema.leaf(path).kind) != "text":
            raise InvalidInputError(f"Cannot highlight the {kind} field {shown(path)}; only a TextField has words.")
    return PageOptions(summarizes, facets, sort, _diversity_path(index, legs) if query.diversity else None)


def bind_sort_key(index: Index, use: str, name: str) -> SortKey:
    path = name.removeprefix("-")
    return SortKey(path, _kind(index, use, path), path != name)


def with_highlighted(index: Index, fields: Projection, paths: Sequence[str]) -> Projection:
    """The fields to read for a page that returns `fields` and highlights `paths`."""
    checked = Projection.of(index.info, paths).include or ()
    return fields if fields.include is None else replace(fields, include=tuple(dict.fromkeys(fields.include + checked)))


def _kind(index: Index, use: str, path: str, *, lists: bool = False) -> str:
    if path == "id":
        return index.schema.id_type.__name__
    if path in index.info.filterable_text:
        return "str"
    if index.schema.is_undeclared(path):
        return UNDECLARED
    kind = index.schema.leaf(path).kind
    if kind in ("text", "dense", "sparse", "opaque") or (kind.startswith("list") and not lists):
        need = "a field that can be filtered" if lists else "one number, time, bool or str (keyword) for each document"
        raise InvalidInputError(f"Cannot {use} the {kind} field {shown(path)}: that needs {need}.")
    return kind


def _bind_facet(index: Index, scope: Filter | None, where: Filter | None, facet: Facet) -> BoundFacet:
    path = facet.field
    kind = _kind(index, "count the values of", path, lists=True)
    if facet.where is not None:
        where = both(scope, bind_filter(index, as_filter(facet.where)))
    if facet.ranges is None:
        return BoundFacet(FacetRequest(path, kind, facet.limit), where, ())
    if kind not in _ORDERED_KINDS:
        raise InvalidInputError(f"The {kind} field {shown(path)} has no ranges; they need numbers or times.")
    edges = [_edge(index, path, kind, end) for end in facet.ranges]
    ends: list[Any] = edges if kind in ("datetime", "date") else list(facet.ranges)
    if any(low >= high for low, high in pairwise(ends)):
        raise InvalidInputError(f"The ranges of the facet {shown(path)} must rise, unlike {shown(facet.ranges)}.")
    return BoundFacet(FacetRequest(path, kind, facet.limit, edges), where, ends)


def _edge(index: Index, path: str, kind: str, end: Any) -> Any:
    """The least value of the field's type that reaches `end`."""
    test = F(path) >= end
    assert isinstance(test, Test)
    if kind in ("datetime", "date"):
        return bind_filter(index, test).value  # type: ignore[union-attr]
    if not isinstance(test.value, int | float):
        raise InvalidInputError(f"The ranges of the facet {shown(path)} must be numbers, not {shown(end)}.")
    if "int" in kind:
        return as_int(f"A range end for {shown(path)}", math.ceil(test.value))
    return float(test.value) if "float" in kind else test.value


def _diversity_path(index: Index, legs: Sequence[object]) -> str:
    paths = [leg.path for leg in legs if isinstance(leg, DenseLeg)][:1] or list(index.dense)
    if len(paths) != 1:
        have = f"several ({', '.join(paths)}); add a Dense leg on the one to use" if paths else "none"
        raise InvalidInputError(f"diversity compares dense vectors, and the index has {have}.")
    Projection.of(index.info, paths)
    return paths[0]
