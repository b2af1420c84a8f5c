"""The OpenSearch driver."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hybridsearcher.drivers.contract import Target, WriteReply
from hybridsearcher.drivers.lucene.driver import NOT_OFFERED, LuceneDriver
from hybridsearcher.drivers.lucene.failures import NO_IDS, NoIdsError, RefusedError
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex, parse_version
from hybridsearcher.drivers.lucene.legs import MAX_CANDIDATES
from hybridsearcher.drivers.lucene.pending_writes import PendingWrites
from hybridsearcher.drivers.lucene.sampling import count_documents
from hybridsearcher.drivers.lucene.sequence import NO_SEQUENCE
from hybridsearcher.drivers.opensearch import fusion, serverless
from hybridsearcher.drivers.opensearch.client import OpenSearchVendor
from hybridsearcher.drivers.opensearch.dialect import CONCURRENCY, OpenSearchDialect
from hybridsearcher.drivers.opensearch.queries import leg_query
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, FusionRefusedError, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.schema import Document


class OpenSearchDriver(LuceneDriver):
    engine = "opensearch"
    url_options = frozenset({"tls", "ca"})
    dialect = OpenSearchDialect()
    vendor = OpenSearchVendor

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._pending_writes = PendingWrites()
        self._refused: dict[str, str] = {}

    def version(self) -> Steps[Cluster]:
        try:
            about = ((yield Http("GET", "/", tolerated=(400, 401, 403))) or {}).get("version", {})
        except UnsupportedError:
            if (yield from serverless.has_no_refresh(self.path)):
                return Cluster(serverless=True)
            about = {}
        if about.get("distribution") == "opensearch":
            return Cluster(version=parse_version(about["number"]))
        if "build_flavor" in about and parse_version(about["number"]) > (7, 10, 2):
            raise InvalidInputError("This server is Elasticsearch. Start the URL with elasticsearch://")
        # In compatibility mode the root claims 7.10.2.
        return Cluster(version=(yield from self.oldest_node()))

    def probe_cluster(self) -> Steps[Cluster]:
        if (cluster := (yield from self.version())).serverless:
            return fusion.OpenSearchCluster(
                serverless=True,
                refusal=Refusal("unreadable_settings", "Amazon OpenSearch Serverless does not say how it shards."),
                pending_writes=self._pending_writes,
                lacks={**(yield from serverless.missing_scripts(self.path)), **NO_SEQUENCE},
            )
        version = cluster.version
        target = f"/_cluster/settings?include_defaults=true&filter_path=*.{CONCURRENCY}"
        layers = yield Http("GET", target, tolerated=NOT_OFFERED)
        return fusion.OpenSearchCluster(
            version=version, refusal=(yield from self._probe()), concurrency=fusion.concurrency_in(layers)
        )

    def _probe(self) -> Steps[Refusal | None]:
        """An empty hybrid search needs only the right to read, and shows whether the plugin is there."""
        body = {
            "query": {"hybrid": {"queries": [{"match_none": {}}]}},
            "search_pipeline": {"phase_results_processors": [{"normalization-processor": {}}]},
            "_source": False,
        }
        try:
            yield Http("POST", f"{self.path}/_search?filter_path=took,error", encode(body), tolerated=(403,))
        except FusionRefusedError as error:
            return error.refusal
        except InvalidInputError as error:
            return Refusal("no_fusion_module", f"This cluster does not run a hybrid query here. {error}")
        return None

    def inspect(self) -> Steps[LuceneIndex]:
        index = yield from super().inspect()
        if not index.schema.vectors and fusion.scores_every_match(index):  # One with vectors is counted already.
            yield from count_documents(index)
        return replace(index, lacks={**index.lacks, **self._refused})

    def put_index(self, cluster: Cluster, body: Json, *, guarded: bool = True) -> Steps[None]:
        if cluster.serverless:
            return (yield from serverless.put_index(self.path, body))
        # index.knn cannot be set later, when add_fields may bring a vector. A server without the plugin refuses it.
        ready = self.dialect.index_settings(cluster, dense=True) | body["settings"]
        if guarded and ready != body["settings"]:
            with suppress(RefusedError):
                return (yield from super().put_index(cluster, body | {"settings": ready}))
        yield from super().put_index(cluster, body, guarded=guarded)

    def write(self, index: LuceneIndex, documents: Sequence[Document]) -> Steps[WriteReply]:
        try:
            return (yield from super().write(index, documents))
        except NoIdsError:  # Nothing but a write shows this.
            self._refused["write"] = NO_IDS
            raise

    def widen(self, index: LuceneIndex, leg: DenseLeg) -> DenseLeg | None:
        wider = super().widen(index, leg)
        return replace(leg, candidates=MAX_CANDIDATES) if wider and "exact" in index.lacks else wider

    def leg_section(self, index: LuceneIndex, leg: EngineLeg) -> Json:
        return {"query": leg_query(index, leg)}

    def refuse_fusion(self, index: LuceneIndex, search: NativeSearch) -> Refusal | None:
        return fusion.refuse(index, search) or self.refuse_crowded(index, search)

    def fuses_slowly(self, index: LuceneIndex, search: NativeSearch) -> str | None:
        has_words = not all(isinstance(leg, DenseLeg) for leg in search.legs)
        if has_words and index.findings.documents >= fusion.LARGE_INDEX and fusion.scores_every_match(index):
            return f"The hybrid query of OpenSearch {index.version} scores every match, which is slow on a large index."
        return None

    def fused_body(self, index: LuceneIndex, search: NativeSearch) -> tuple[Json, float]:
        return fusion.fused_body(index, search)
