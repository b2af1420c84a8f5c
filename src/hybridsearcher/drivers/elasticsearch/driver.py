"""The Elasticsearch driver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hybridsearcher.drivers.elasticsearch import fusion, queries
from hybridsearcher.drivers.elasticsearch.client import ElasticsearchVendor
from hybridsearcher.drivers.elasticsearch.dialect import ElasticsearchCluster, ElasticsearchDialect, facts
from hybridsearcher.drivers.lucene.driver import NOT_OFFERED, LuceneDriver
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex, Version, parse_version
from hybridsearcher.drivers.lucene.legs import MAX_CANDIDATES
from hybridsearcher.drivers.lucene.sequence import NO_SEQUENCE
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, FusionRefusedError, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError, InvalidInputError, UnsupportedError

_NOTHING: Json = {"standard": {"query": {"match_none": {}}}}
_WEIGHTED = [{"retriever": _NOTHING, "weight": 1.0}] * 2
_SCRIPT = {"query": {"script_score": {"query": {"ids": {"values": ["0"]}}, "script": {"source": "1"}}}}


class ElasticsearchDriver(LuceneDriver):
    engine = "elasticsearch"
    url_options = frozenset({"tls", "ca", "api_key"})
    dialect = ElasticsearchDialect()
    vendor = ElasticsearchVendor

    def version(self) -> Steps[Cluster]:
        # The nodes come first: some builds answer the root with a status for which a client counts the host as dead.
        target = "/_nodes/http?filter_path=nodes.*.version,nodes.*.build_flavor"
        try:
            reply = yield Http("GET", target, tolerated=(400, 401, 403, 404, 405))
        except UnsupportedError as error:
            if "serverless" in str(error):
                return Cluster(serverless=True)
            reply = None
        nodes = (reply or {}).get("nodes", {}).values()
        oldest = min((parse_version(node["version"]) for node in nodes), default=())
        if any("build_flavor" in node for node in nodes):  # OpenSearch has none.
            return Cluster(version=oldest)
        about = ((yield Http("GET", "/", tolerated=NOT_OFFERED)) or {}).get("version", {})
        if about.get("distribution") == "opensearch":
            raise InvalidInputError("This server is OpenSearch. Start the URL with opensearch://")
        if about.get("build_flavor") == "serverless":  # Its number says nothing of its features.
            return Cluster(serverless=True)
        return Cluster(version=oldest or parse_version(about.get("number", "")))

    def probe_cluster(self) -> Steps[Cluster]:
        """Searches that find nothing need only the right to read, and show what the licence and version allow."""
        cluster = yield from self.version()
        version = cluster.version
        refusal, at_least = None, version
        try:
            yield from self._accepts(_fusing("rrf", [_NOTHING] * 2))
            at_least = version or (yield from self._lowest_possible_version())
        except FusionRefusedError as error:
            refusal = error.refusal
        vectors = {"query": {"match_none": {}}, "_source": {"exclude_vectors": False}}
        return ElasticsearchCluster(
            version=version,
            serverless=cluster.serverless,
            lacks=NO_SEQUENCE if cluster.serverless else {},
            refusal=refusal,
            at_least=at_least,
            scripts=(yield from self._accepts(_SCRIPT)),
            may_hide_vectors=version >= (9, 2) if version else (yield from self._accepts(vectors)),
        )

    def _lowest_possible_version(self) -> Steps[Version]:
        if (yield from self._accepts(_fusing("rrf", _WEIGHTED), missing_is_refusal=False)):
            return fusion.WEIGHTED_RRF
        linear = yield from self._accepts(_fusing("linear", _WEIGHTED), missing_is_refusal=False)
        return fusion.LINEAR if linear else ()

    def _accepts(self, body: Json, *, missing_is_refusal: bool = True) -> Steps[bool]:
        try:
            yield Http("POST", f"{self.path}/_search?filter_path=took,error", encode({"size": 1, **body}))
        except FusionRefusedError:
            if missing_is_refusal:
                raise
            return False
        except (InvalidInputError, AuthError):  # A login that may only write must still be able to.
            return False
        return True

    def leg_section(self, index: LuceneIndex, leg: EngineLeg) -> Json:
        return queries.leg_section(index, leg)

    def leg_hits(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Steps[list[list[Json]]]:
        plain = [leg for leg in legs if not queries.needs_missing_scripts(index, leg)]
        found = iter((yield from super().leg_hits(index, plain)))
        results = []
        for leg in legs:
            if isinstance(leg, DenseLeg) and queries.needs_missing_scripts(index, leg):
                results.append((yield from queries.exact_without_scripts(index, leg)))
            else:
                results.append(next(found))
        return results

    def widen(self, index: LuceneIndex, leg: DenseLeg) -> DenseLeg | None:
        wider = super().widen(index, leg)
        if wider and queries.quantisation(index, leg) and not facts(index).scripts:
            return replace(leg, candidates=MAX_CANDIDATES)
        return wider

    def notes(self, index: LuceneIndex, legs: Sequence[EngineLeg]) -> Sequence[str]:
        return [
            *super().notes(index, legs),
            *(
                f"{leg.path!r} is quantised ({kind}), so its scores are only near the metric's."
                for leg in legs
                if isinstance(leg, DenseLeg) and not leg.exact and (kind := queries.quantisation(index, leg))
            ),
        ]

    def refuse_fusion(self, index: LuceneIndex, search: NativeSearch) -> Refusal | None:
        return fusion.refuse(index, search) or self.refuse_crowded(index, search)

    def fusion_cap(self, index: LuceneIndex, search: NativeSearch) -> int:
        return fusion.window_of(search)

    def fused_body(self, index: LuceneIndex, search: NativeSearch) -> tuple[Json, float]:
        return fusion.fused_body(index, search)


def _fusing(kind: str, children: list[Json]) -> Json:
    return {"retriever": {kind: {"rank_window_size": 1, "retrievers": children}}}
