"""The OpenSearch driver."""

from __future__ import annotations

from hybridsearcher.drivers.lucene.driver import NOT_OFFERED, LuceneDriver
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex, parse_version
from hybridsearcher.drivers.opensearch import fusion
from hybridsearcher.drivers.opensearch.client import OpenSearchVendor
from hybridsearcher.drivers.opensearch.dialect import CONCURRENCY, OpenSearchDialect
from hybridsearcher.drivers.opensearch.queries import leg_query
from hybridsearcher.drivers.searches import EngineLeg, FusionRefusedError, NativeSearch, Refusal
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import InvalidInputError


class OpenSearchDriver(LuceneDriver):
    engine = "opensearch"
    url_options = frozenset({"tls", "ca"})
    dialect = OpenSearchDialect()
    vendor = OpenSearchVendor

    def version(self) -> Steps[Cluster]:
        about = ((yield Http("GET", "/", tolerated=NOT_OFFERED)) or {}).get("version", {})
        if about.get("distribution") == "opensearch":
            return Cluster(version=parse_version(about["number"]))
        if "build_flavor" in about and parse_version(about["number"]) > (7, 10, 2):
            raise InvalidInputError("This server is Elasticsearch. Start the URL with elasticsearch://")
        # In compatibility mode the root claims 7.10.2.
        return Cluster(version=(yield from self.oldest_node()))

    def survey(self) -> Steps[Cluster]:
        version = (yield from self.version()).version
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

    def leg_section(self, index: LuceneIndex, leg: EngineLeg) -> Json:
        return {"query": leg_query(index, leg)}

    def refuse_fusion(self, index: LuceneIndex, search: NativeSearch) -> Refusal | None:
        return fusion.refuse(index, search)

    def fused_body(self, index: LuceneIndex, search: NativeSearch) -> tuple[Json, float]:
        return fusion.fused_body(index, search)
