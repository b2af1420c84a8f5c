"""Totals, facets and sorted pages as searches and aggregations, wherever the engine's answer is exact."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from hybridsearcher.documents import ONLY_IDS
from hybridsearcher.drivers.columns import from_microseconds, to_microseconds
from hybridsearcher.drivers.lucene.columns import TEXT_TYPES
from hybridsearcher.drivers.lucene.filters import any_of, clauses, exact_field, matching, none_of
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import KEYS, LuceneIndex
from hybridsearcher.drivers.lucene.keys import holds_a_list, scalar_of, scalar_terms
from hybridsearcher.drivers.lucene.matches import Matcher, matches_query
from hybridsearcher.drivers.lucene.searching import check_members, hits_of, replies_to, total_of, with_global_statistics
from hybridsearcher.drivers.lucene.sources import key_of, source_filter, to_documents
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.drivers.summaries import UNDECLARED, FacetRequest, SortKey, Summary, SummaryRequest
from hybridsearcher.filters import Test

_VALUES_A_SHARD = 20_000
_TIE_ROOM = 500
_EXACT_IN_A_DOUBLE = 2**53


class _InexactError(Exception):
    """The engine cannot answer this request exactly, so the searcher streams its matches."""


class _Values(NamedTuple):
    """A field's doc values, and how they stand for its values."""

    name: str
    stored_as: str
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def summarize(index: LuceneIndex, requests: Sequence[SummaryRequest], matcher: Matcher) -> Steps[list[Summary | None]]:
    plans: list[_Plan | None] = []
    for request in requests:
        try:
            plans.append(_Plan(index, request, matcher))
        except _InexactError:
            plans.append(None)
    replies = iter((yield from replies_to(index, [body for plan in plans if plan for body in plan.bodies.values()])))
    return [plan.summary({part: next(replies) for part in plan.bodies}) if plan else None for plan in plans]


class _Plan:
    """The searches for one request. They are apart so that the engine can cache the counts, and run them at once."""

    def __init__(self, index: LuceneIndex, request: SummaryRequest, matcher: Matcher) -> None:
        self._index, self._request = index, request
        self._sorts_on_key = index.key_values is not None and not index.findings.foreign
        self._doubts: list[Json] = []
        """Queries for the documents that the engine would count or sort wrongly."""
        self._facets = list(map(self._counted, request.facets))
        self.bodies: dict[str, Json] = {}
        if (query := matches_query(index, request.matches, matcher)) is None:
            raise _InexactError
        if request.total or request.facets:
            aggs = {
                str(at): self._aggregation(*pair)
                for at, pair in enumerate(zip(request.facets, self._facets, strict=True))
            }
            self.bodies["counts"] = {"query": query, "size": 0, "track_total_hits": request.total}
            self.bodies["counts"] |= {"aggs": aggs} if aggs else {}
        if request.sort:
            self.bodies["page"] = {"query": query, **self._sorting()}
        elif (
            request.fields is not None
            and request.page
            and index.unique_ids
            and len(request.page) <= index.limits.window
        ):
            page = [*clauses(index, Test("id", "in", tuple(request.page))), *clauses(index, request.matches.where)]
            self.bodies["page"] = {"query": matching(page), "size": len(request.page), "_source": self._source()}
        if self._doubts:
            self.bodies["doubts"] = {"query": matching([any_of(self._doubts), query]), "size": 0, "track_total_hits": 1}
        if any(leg.min_score is not None for leg in request.matches.legs):
            self.bodies = {part: body | with_global_statistics(index) for part, body in self.bodies.items()}

    def _source(self) -> Json | bool:
        return source_filter(self._index, self._request.fields or ONLY_IDS)

    def _counted(self, facet: FacetRequest) -> _Values:
        index, ranged = self._index, facet.edges is not None
        if ranged or KEYS not in index.helpers or index.findings.foreign or not index.stored.is_undeclared(facet.path):
            return self._values(facet.path, facet.kind, ranged=ranged)
        self._doubts.append(holds_a_list(facet.path))  # An item has another term than the same value alone.
        return _Values(KEYS, "keyword", _same, partial(scalar_of, facet.path))

    def _values(self, path: str, kind: str, *, ranged: bool = False) -> _Values:
        column = self._index.columns.get(path)
        name = exact_field(self._index, path) if column and kind != UNDECLARED else None
        if column is None or name is None or path in self._index.pending:
            raise _InexactError
        entry = column.mapping.get("fields", {}).get(name.rpartition(".")[2], column.mapping)
        stored_as, item = entry["type"], kind.removeprefix("list[").removesuffix("]")
        if entry.get("doc_values") is False or stored_as in ("half_float", "date_nanos", "wildcard", "unmapped"):
            raise _InexactError
        if column.longest is not None:
            if column.mapping["type"] not in TEXT_TYPES or path == "id":
                raise _InexactError
            self._doubts.append(matching([{"exists": {"field": path}}, none_of([{"exists": {"field": name}}])]))
        if item in ("date", "datetime"):
            if item == "date" != column.field.kind or (name != column.exact and self._index.findings.foreign):
                raise _InexactError
            scale = 1 if name != column.exact or stored_as != "date" else 1_000

            def encode(value: date) -> int:
                moment = value if isinstance(value, datetime) else datetime.combine(value, time(), UTC)
                return -(-to_microseconds(moment) // scale)

            def decode(number: int) -> date:
                moment = from_microseconds(number * scale)
                return moment if item == "datetime" else moment.date()

            return _Values(name, "long" if scale == 1 else "date", encode, decode)
        if item == "float" and not ranged:
            self._doubts.append({"range": {name: {"gte": -0.0, "lt": 0.0}}})  # To Lucene, -0.0 is less than 0.0.
        if stored_as == "float":
            return _Values(
                name, stored_as, lambda value: float(np.float32(min(max(value, -3e38), 3e38))), _from_float32
            )
        return _Values(name, stored_as, _same, bool if item == "bool" else _same)

    def _aggregation(self, facet: FacetRequest, values: _Values) -> Json:
        if facet.edges is None:
            if facet.limit > _VALUES_A_SHARD:
                raise _InexactError
            deep = {} if self._index.shards == 1 else {"shard_size": _VALUES_A_SHARD}
            field = scalar_terms(facet.path) if values.name == KEYS else {"field": values.name}
            return {"terms": {**field, "size": facet.limit, **deep}}
        edges = list(map(values.encode, facet.edges))
        if any(isinstance(edge, int) and abs(edge) >= _EXACT_IN_A_DOUBLE for edge in edges):
            raise _InexactError  # The aggregation compares doubles.
        ranges = [
            {
                "key": str(at),
                **({"from": edges[at - 1]} if at else {}),
                **({"to": edges[at]} if at < len(edges) else {}),
            }
            for at in range(len(edges) + 1)
        ]
        millis = {"format": "epoch_millis"} if values.stored_as == "date" else {}
        return {"range": {"field": values.name, "ranges": ranges, "keyed": True, **millis}}

    def _sorting(self) -> Json:
        index, request = self._index, self._request
        depth = request.offset + request.limit
        if depth > index.limits.window:
            raise _InexactError
        if self._sorts_on_key:
            order = list(map(self._order, request.sort))
            return {"sort": order, "from": request.offset, "size": request.limit, "_source": self._source()}
        # The engine will not sort on `_id`, so ties are put in order here, if the last of them is within reach.
        if len(request.sort) == 1:
            raise _InexactError
        size = min(depth + _TIE_ROOM, index.limits.window)
        return {
            "sort": list(map(self._order, request.sort[:-1])),
            "size": size,
            "_source": source_filter(index, ONLY_IDS),
        }

    def _order(self, key: SortKey) -> Json:
        values = self._values(key.path, key.kind)
        if key.kind == "int" and key.path != "id":  # A null sorts as the extreme number, and would tie with it.
            bits = 63 if values.stored_as == "long" else 31
            if values.stored_as in ("long", "integer"):
                self._doubts.append({"term": {values.name: -(2**bits) if key.descending else 2**bits - 1}})
        options = {"order": "desc" if key.descending else "asc", "missing": "_last", "unmapped_type": values.stored_as}
        return {values.name: options}

    def summary(self, replies: dict[str, Json]) -> Summary | None:
        index, request = self._index, self._request
        if "doubts" in replies and total_of(replies["doubts"]):
            return None
        facets: list[Sequence[Any]] = []
        for at, (facet, values) in enumerate(zip(request.facets, self._facets, strict=True)):
            result = replies["counts"]["aggregations"][str(at)]
            if facet.edges is not None:
                facets.append([result["buckets"][str(n)]["doc_count"] for n in range(len(facet.edges) + 1)])
            elif result["doc_count_error_upper_bound"]:
                return None
            else:
                facets.append([(values.decode(bucket["key"]), bucket["doc_count"]) for bucket in result["buckets"]])
                if any(value is None for value, _ in facets[-1]):
                    return None
        total = total_of(replies["counts"]) if request.total else 0
        hits = hits_of(replies.get("page", {}))
        check_members(index, hits)
        if request.sort and not self._sorts_on_key:
            depth = request.offset + request.limit
            if len(hits) == self.bodies["page"]["size"] and hits[depth - 1]["sort"] == hits[-1]["sort"]:
                return None
            ties = ([key_of(index, hit) for hit in tie] for _, tie in groupby(hits, lambda hit: hit["sort"]))
            ids = [key for tie in ties for key in sorted(tie, reverse=request.sort[-1].descending)]
            return Summary(total, facets, ids[request.offset : depth])
        documents = to_documents(index, hits)
        return Summary(total, facets, [document["id"] for document in documents], documents if request.fields else ())


def _same(value: Any) -> Any:
    return value


def _from_float32(value: float) -> float:
    """The shortest number that the field would store as this one, which is most likely what was written."""
    return float(str(np.float32(value)))
