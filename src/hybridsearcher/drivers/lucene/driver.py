"""The operations that are the same on OpenSearch and Elasticsearch."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from hybridsearcher.capabilities import BASIC_CAPABILITIES, DOCUMENT_CAPABILITIES, TEXT_CAPABILITIES
from hybridsearcher.documents import Projection
from hybridsearcher.documents.changes import Change
from hybridsearcher.drivers.contract import Page, Target, WriteReply
from hybridsearcher.drivers.dsl import DslRequest
from hybridsearcher.drivers.lucene import (
    attach,
    bulk,
    crowded_graphs,
    dsl,
    fetching,
    mappings,
    other_writers,
    sampling,
    searching,
    sequence,
    summaries,
    updates,
    visibility,
)
from hybridsearcher.drivers.lucene.connecting import HttpDriver
from hybridsearcher.drivers.lucene.failures import IndexExistsError
from hybridsearcher.drivers.lucene.freshness import confirmed
from hybridsearcher.drivers.lucene.highlights import highlight
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import Cluster, Findings, LuceneIndex, Version, parse_version
from hybridsearcher.drivers.lucene.legs import count_body, ranked, should_fill
from hybridsearcher.drivers.lucene.long_text import is_long, notes_on_text, rank_in_pieces
from hybridsearcher.drivers.lucene.matches import leg_matches
from hybridsearcher.drivers.lucene.merging import merge_segments
from hybridsearcher.drivers.lucene.nested import with_nested
from hybridsearcher.drivers.lucene.scan import scan_hits
from hybridsearcher.drivers.lucene.sources import (
    KeylessError,
    check_ranges,
    key_request,
    ordered_key_request,
    ranked_keys,
    source_filter,
    stored_keys,
    to_documents,
)
from hybridsearcher.drivers.lucene.upgrade import add_fields, upgrade
from hybridsearcher.drivers.lucene.verbatim import VerbatimDriver, obstacle_to_verbatim
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, NativeSearch, Refusal, SparseLeg, TextLeg
from hybridsearcher.drivers.steps import Steps, done
from hybridsearcher.drivers.summaries import MatchingLeg, MatchPage, Summary, SummaryRequest
from hybridsearcher.errors import (
    AuthError,
    EngineUnavailableError,
    HybridSearchError,
    InvalidInputError,
    UnsupportedError,
    shown,
)
from hybridsearcher.filters import Filter, Test
from hybridsearcher.fusion import Ranked
from hybridsearcher.results import Hits, IndexInfo, Snippet
from hybridsearcher.schema import Document, Id, Schema, Tree

NOT_OFFERED = (400, 401, 403, 404, 405, 410)
"""How a managed service or a login without cluster privileges is told that an endpoint is not for it."""
_CLUSTER_LIFETIME = 300.0
_CROWDED = Refusal("equal_vectors", "Many equal vectors can hide documents in the graph, so the dense leg is widened.")

T = TypeVar("T")


class LuceneDriver(HttpDriver):
    capabilities = (
        BASIC_CAPABILITIES
        | TEXT_CAPABILITIES
        | DOCUMENT_CAPABILITIES
        | {"engine_queries", "upgrade", "matches", "engine_highlights", "changes", "dsl", "verbatim"}
    )
    # As JSON a float takes about three times its four bytes, and small managed clusters stop at 10 MB a request.
    batch_bytes = 2**20
    writes_in_flight = 3  # With two, a server's threads idle while a reply is read and the next batch is encoded.
    fuses_ties_by_id = False

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._cluster: tuple[float, Cluster] | None = None
        self._writer = bulk.Writer()
        self._findings: dict[tuple[str, int], Findings] = {}
        self._page_sizes: dict[Projection, int] = {}

    @abstractmethod
    def probe_cluster(self) -> Steps[Cluster]:
        """What the cluster can do, as far as this login may ask. The index exists."""

    @abstractmethod
    def leg_section(self, index: LuceneIndex, leg: EngineLeg) -> Json:
        """The part of a search's body that finds and scores the leg's hits."""

    @abstractmethod
    def fused_body(self, index: LuceneIndex, search: NativeSearch) -> tuple[Json, float]:
        """The search that fuses on the server, and the factor that turns its scores into ours."""

    def oldest_node(self) -> Steps[Version]:
        """The lowest version in the cluster, or () if this login may not ask."""
        reply = yield Http("GET", "/_nodes/http?filter_path=nodes.*.version", tolerated=NOT_OFFERED)
        return min((parse_version(node["version"]) for node in (reply or {}).get("nodes", {}).values()), default=())

    def inspect(self) -> Steps[LuceneIndex]:
        members = yield from attach.read_members(self.name)
        if self._cluster is None or time.monotonic() > self._cluster[0]:
            cluster = yield from self.probe_cluster()
            self._cluster = time.monotonic() + _CLUSTER_LIFETIME, cluster
        index = attach.describe(self.dialect, self.target, self.name, self._cluster[1], members)
        seen = yield from sampling.sample(index, lists=self.target.schema is None)
        if seen.lists:
            index = attach.describe(
                self.dialect, self.target, self.name, index.cluster, members, seen.lists - {index.key}
            )
        if not index.created:
            identity = yield from attach.read_identity(index)
            index = replace(index, identity=identity, created="" if identity == index.identity else identity)
        if index.settings is None:
            index = replace(index, unreadable=(yield from sampling.hidden_vectors(index)))
        lacks = {**index.lacks, **index.cluster.lacks, **obstacle_to_verbatim(self.target, index)}
        key = index.identity, index.format
        findings = self._findings.get(key, index.findings)
        self._findings = {key: findings}
        index = with_nested(self.dialect, replace(index, lacks=lacks, findings=findings))
        if index.schema.vectors:
            yield from sampling.count_documents(index)
        return sampling.with_routing(index) if seen.routed else index

    def search(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        return _ranking(index, legs, lambda keyed: self._run_thoroughly(keyed, legs))

    def prepare(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Steps[None]:
        if other_writers.is_due(index):
            yield from other_writers.look(index)
        for path in crowded_graphs.unsampled(index, legs):
            yield from crowded_graphs.sample(index, path)

    def leg_hits(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Steps[list[list[Json]]]:
        return searching.search_all(index, [self._leg_body(index, leg) for leg in legs])

    def cuts_ties_by_id(self, index: LuceneIndex, leg: EngineLeg) -> bool:
        if isinstance(leg, DenseLeg):
            return not leg.exact  # A graph search does not promise to meet every tied document anyway.
        return index.key_values is not None and not (index.findings.foreign or is_long(index, leg))

    def widen(self, index: LuceneIndex, leg: DenseLeg) -> DenseLeg | None:
        # Many equal vectors leave parts of a graph unreachable, and an alias filter that is hidden from this login
        # is applied after the graph search.
        return replace(leg, exact=True) if should_fill(leg) and leg.path in index.schema.leaves else None

    def count_findable(self, index: LuceneIndex, legs: Sequence[DenseLeg]) -> Steps[list[int]]:
        replies = yield from searching.replies_to(index, [count_body(index, leg) for leg in legs])
        return list(map(searching.total_of, replies))

    def _leg_body(self, index: LuceneIndex, leg: EngineLeg) -> Json:
        statistics = searching.with_global_statistics(index) if isinstance(leg, TextLeg) else {}
        by_id = leg.ties_by_id and index.key_values is not None and not isinstance(leg, DenseLeg)
        keys = ordered_key_request(index) if by_id else key_request(index)
        return {**self.leg_section(index, leg), "size": leg.window, **keys, **statistics}

    def _run_thoroughly(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        found = yield from self._run_legs(index, [self._widened(index, leg) for leg in legs])
        for leg, hits in zip(legs, found, strict=True):
            if isinstance(leg, DenseLeg) and crowded_graphs.shows_copies(index, leg, hits):
                yield from crowded_graphs.mark(index, leg.path)
                return (yield from self._run_thoroughly(index, legs))
        return found

    def _widened(self, index: LuceneIndex, leg: EngineLeg) -> EngineLeg:
        is_crowded = crowded_graphs.needs_widening(index, leg)
        return (is_crowded and isinstance(leg, DenseLeg) and self.widen(index, leg)) or leg

    def _run_legs(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Steps[list[Ranked]]:
        long = {at: leg for at, leg in enumerate(legs) if isinstance(leg, TextLeg) and is_long(index, leg)}
        found = iter((yield from self.leg_hits(index, [leg for at, leg in enumerate(legs) if at not in long])))
        lists = []
        for at, leg in enumerate(legs):
            lists.append(
                (yield from rank_in_pieces(index, long[at])) if at in long else ranked(index, leg, next(found))
            )
        return lists

    def notes(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Sequence[str]:
        notes = [note for leg in legs if isinstance(leg, TextLeg) for note in notes_on_text(index, leg)]
        if any(isinstance(leg, SparseLeg) for leg in legs):
            bits = index.limits.sparse_bits
            fall = f"scores may be up to {index.limits.sparse_error:.1%} low"
            notes.append(f"The engine keeps {bits} significant bits of a sparse weight, so {fall}.")
        return [*notes, *crowded_graphs.notes(index, legs), *([other_writers.NOTE] if index.findings.foreign else ())]

    def refuse_crowded(self, index: LuceneIndex, search: NativeSearch) -> Refusal | None:
        return _CROWDED if any(crowded_graphs.needs_widening(index, leg) for leg in search.legs) else None

    def search_fused(self, index: LuceneIndex, searches: Sequence[NativeSearch]) -> Steps[Sequence[Ranked | Refusal]]:
        legs = [leg for search in searches for leg in search.legs]
        return _ranking(index, legs, lambda keyed: self._run_fused(keyed, searches))

    def _run_fused(self, index: LuceneIndex, searches: Sequence[NativeSearch]) -> Steps[list[Ranked | Refusal]]:
        bodies, factors = zip(*(self.fused_body(index, search) for search in searches), strict=True)
        found = yield from searching.search_all(index, [body | key_request(index) for body in bodies])
        fused: list[Ranked | Refusal] = []
        for search, hits, factor in zip(searches, found, factors, strict=True):
            scores = [hit.get("_score") for hit in hits]
            if None in scores or min(scores, default=0) < 0:  # type: ignore[type-var,operator]
                raise EngineUnavailableError("The engine returned the legs without fusing them.")
            ids = ranked_keys(index, hits)
            fused.append(self.refuse_crowded(index, search) or Ranked(ids, [hit["_score"] * factor for hit in hits]))
        return fused

    def get(
        self, index: LuceneIndex, ids: Sequence[Id], fields: Projection, where: Filter | None
    ) -> Steps[list[Document]]:
        return confirmed(index, searching.checked(index, [where], fetching.get(index, ids, fields, where)), bool)

    def count(self, index: LuceneIndex, where: Filter | None) -> Steps[int]:
        yield from other_writers.refuse_key_filters(index, where)
        return (yield from confirmed(index, searching.checked(index, [where], searching.count(index, where))))

    def scan(self, index: LuceneIndex, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        return confirmed(index, self._scan(index, where, fields, position))

    def _scan(self, index: LuceneIndex, where: Filter | None, fields: Projection, position: Any) -> Steps[Page]:
        yield from other_writers.refuse_key_filters(index, where)
        yield from searching.checked(index, [where], done(None))
        size = None if position is None else self._page_sizes.get(fields)
        page = yield from scan_hits(
            self.dialect, index, where, {"_source": source_filter(index, fields)}, position, size
        )
        self._page_sizes[fields] = page.size
        return Page(to_documents(index, page.hits, audit=fields.audit), page.positions, page.more)

    def scan_matches(self, index: LuceneIndex, leg: MatchingLeg, fields: Projection, position: Any) -> Steps[MatchPage]:
        if position is None:
            query = yield from searching.checked(
                index, [leg.where], leg_matches(index, leg, partial(self._query, index))
            )
            position = query, None, None
        query, after, size = position
        fetch: Json = {"_source": source_filter(index, fields)}
        fetch |= {} if leg.min_score is None else searching.with_global_statistics(index)
        page = yield from confirmed(index, scan_hits(self.dialect, index, None, fetch, after, size, query))
        return MatchPage(to_documents(index, page.hits), (query, page.positions[-1], page.size) if page.more else None)

    def summarize(self, index: LuceneIndex, requests: Sequence[SummaryRequest]) -> Steps[Sequence[Summary | None]]:
        filters = [one for r in requests for one in (r.matches.where, *(leg.where for leg in r.matches.legs))]
        read = partial(summaries.summarize, index, requests, partial(self._query, index))
        steps = other_writers.watched(index, read) if other_writers.is_due(index) else read()
        return confirmed(index, searching.checked(index, filters, steps))

    def _query(self, index: LuceneIndex, leg: MatchingLeg) -> Json:
        query: Json = self.leg_section(index, leg)["query"]
        return query

    def highlight(
        self, index: LuceneIndex, legs: Sequence[TextLeg], ids: Sequence[Id], paths: Sequence[str], where: Filter | None
    ) -> Steps[Mapping[Id, Mapping[str, Sequence[Snippet]]]]:
        return highlight(index, legs, ids, paths, where)

    def change_mark(self, index: LuceneIndex) -> Steps[Any]:
        return confirmed(index, sequence.end_position(index))

    def search_dsl(self, index: LuceneIndex, requests: Sequence[DslRequest]) -> Steps[list[Hits | HybridSearchError]]:
        return confirmed(index, dsl.search_dsl(index, requests))

    def resolve_dsl(self, index: LuceneIndex, requests: Sequence[DslRequest]) -> Steps[list[DslRequest]]:
        return dsl.resolve_dsl(index, requests)

    def verbatim(self, filtered: Tree) -> VerbatimDriver:
        return VerbatimDriver(self, filtered)

    def preview(self, schema: Schema, options: Mapping[str, Any]) -> Steps[IndexInfo]:
        cluster, body = yield from self._creation(schema, options)
        return attach.describe(self.dialect, Target(self.target.url), self.name, cluster, {self.name: body})

    def create(self, schema: Schema, options: Mapping[str, Any]) -> Steps[bool]:
        cluster, body = yield from self._creation(schema, options)
        try:
            yield from self.put_index(cluster, body)
        except IndexExistsError:
            return False
        except InvalidInputError as error:
            if "analy" in str(error) or "No handler for type" in str(error) or "Unknown filter type" in str(error):
                raise UnsupportedError(f"This server cannot analyse or index a field of the schema. {error}") from error
            raise
        return True

    def put_index(self, cluster: Cluster, body: Json, *, guarded: bool = True) -> Steps[None]:
        if guarded:
            with suppress(AuthError):  # The login may hold privileges on this name alone.
                yield Http("PUT", self.path, encode(mappings.with_write_alias(self.name, body)), idempotent=False)
                return
        yield Http("PUT", self.path, encode(body), idempotent=False)

    def _creation(self, schema: Schema, options: Mapping[str, Any]) -> Steps[tuple[Cluster, Json]]:
        cluster = yield from self.version()
        return cluster, mappings.creation_body(self.dialect, cluster, self.name, schema, options)

    def optimize(self, index: LuceneIndex) -> Steps[None]:
        return merge_segments(index)

    def upgrade(self, index: LuceneIndex) -> Steps[bool]:
        changed = yield from upgrade(self.dialect, index)
        self._findings = {}
        return changed

    def drop(self) -> Steps[None]:
        try:
            yield Http("DELETE", self.path, idempotent=False)
        except InvalidInputError as error:
            if "matches an alias" not in str(error):
                raise
            raise UnsupportedError(f"{shown(self.name)} is an alias. Drop an index by its own name.") from error

    def write(self, index: LuceneIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
        index.findings.documents += len(documents)
        return self._writer.write(index, documents)

    def write_within(self, index: LuceneIndex, documents: Sequence[Document], where: Filter) -> Steps[WriteReply]:
        return updates.write_within(index, documents, where, self._writer)

    def update(self, index: LuceneIndex, changes: Sequence[Change], where: Filter | None) -> Steps[WriteReply]:
        return updates.update(index, changes, where, self._writer)

    def add_fields(self, index: LuceneIndex, fields: Mapping[str, Any]) -> Steps[None]:
        return add_fields(self.dialect, index, fields)

    def row_check(self, index: LuceneIndex) -> Callable[[Document], object]:
        return partial(check_ranges, index)

    def delete(self, index: LuceneIndex, ids: Sequence[Id]) -> Steps[None]:
        if index.direct:
            yield from bulk.delete(index, [{"_id": str(key)} for key in ids])
        else:
            yield from self.delete_where(index, Test("id", "in", tuple(ids)))

    def delete_where(self, index: LuceneIndex, where: Filter) -> Steps[None]:
        yield from other_writers.refuse_key_filters(index, where)
        yield from confirmed(index, searching.checked(index, [where], done(None)))
        yield from bulk.delete_where(self.dialect, index, where)

    def refresh(self, index: LuceneIndex) -> Steps[None]:
        try:
            yield from visibility.refresh(index)
            index.findings.next_look = 0.0
        except AuthError as error:
            raise AuthError(f"The change is stored, but wait=True also needs to refresh the index. {error}") from error


def _ranking(
    index: LuceneIndex, legs: Sequence[EngineLeg], run: Callable[[LuceneIndex], Steps[list[T]]]
) -> Steps[list[T]]:
    def with_any_keys() -> Steps[list[T]]:
        for path in crowded_graphs.unsampled(index, legs):
            yield from crowded_graphs.sample(index, path)
        try:
            return (yield from run(index))
        except KeylessError:
            return (yield from run(stored_keys(index)))

    steps = other_writers.watched(index, with_any_keys) if other_writers.is_due(index) else with_any_keys()
    steps = searching.checked(index, (leg.where for leg in legs), steps)
    return confirmed(index, steps, lambda lists: any(isinstance(found, Ranked) and found.ids for found in lists))
