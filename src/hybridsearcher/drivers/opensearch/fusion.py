"""When the `hybrid` query equals local fusion of its legs, and the request that runs it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex
from hybridsearcher.drivers.lucene.legs import equal_weights, refuse_repeats
from hybridsearcher.drivers.lucene.text import CLAUSE_LIMIT, clause_count, filter_clauses
from hybridsearcher.drivers.opensearch.dialect import CONCURRENCY
from hybridsearcher.drivers.opensearch.queries import leg_query
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, NativeSearch, Refusal, SparseLeg, TextLeg
from hybridsearcher.fusion import RRF, ScoreFusion

MAX_LEGS = 5
LARGE_INDEX = 5_000
"""Documents. From here on, scoring every match costs more than sending the legs' ids to the client."""
# Each RRF term is rounded to ten decimals, which is within 1e-6 of it only while k + rank stays under this.
_MAX_DENOMINATOR = 10_060
# Too small to change any other float32 score.
_LIFT = {"constant_score": {"filter": {"match_all": {}}, "boost": 1e-30}}
_SMALLEST_FACTOR = 1e-20


@dataclass(frozen=True, kw_only=True)
class OpenSearchCluster(Cluster):
    concurrency: Concurrency | None = None
    """None if this login may not read the cluster's settings."""


class Concurrency(NamedTuple):
    """The cluster's settings for concurrent segment search: those that somebody set, and the server's own."""

    chosen: Json
    defaults: Json


def concurrency_in(layers: Json | None) -> Concurrency | None:
    defaults, persistent, transient = (
        (layers or {}).get(layer, {}).get("search", {}).get("concurrent_segment_search", {})
        for layer in ("defaults", "persistent", "transient")
    )
    return Concurrency(persistent | transient, defaults) if defaults or persistent or transient else None


def is_concurrent(settings: Json, cluster: Concurrency | None) -> bool | None:
    """In the server's order: the index's mode, the cluster's, the index's older switch, the cluster's, the default."""
    if (mode := settings.get(f"index.{CONCURRENCY}.mode")) is not None:
        return bool(mode != "none")
    if cluster is None:
        return None
    if "mode" in cluster.chosen:
        return bool(cluster.chosen["mode"] != "none")
    # The defaults include what a node's own file sets, which the server counts as chosen. Only "auto" can be either.
    if cluster.defaults.get("mode") == "all":
        return True
    if (enabled := settings.get(f"index.{CONCURRENCY}.enabled", cluster.chosen.get("enabled"))) is not None:
        return str(enabled).lower() == "true"
    return bool(cluster.defaults.get("mode", "none") != "none" or cluster.defaults.get("enabled") == "true")


def scores_every_match(index: LuceneIndex) -> bool:
    """Whether the index can be fused natively by a version whose `hybrid` skips no document, as a leg alone does."""
    return index.cluster.version < (3, 1) and not (_refuse_cluster(index) or _refuse_index(index))


def refuse(index: LuceneIndex, search: NativeSearch) -> Refusal | None:
    fusion = search.fusion
    if not isinstance(fusion, RRF) and not (isinstance(fusion, ScoreFusion) and fusion.formula == "opensearch"):
        return Refusal("no_native_fusion", f"OpenSearch has RRF and ScoreFusion.opensearch(), but not {fusion!r}.")
    return (
        _refuse_cluster(index) or _refuse_index(index) or _refuse_legs(index, search) or _refuse_formula(index, search)
    )


def _refuse_cluster(index: LuceneIndex) -> Refusal | None:
    version = index.cluster.version
    if index.cluster.refusal is not None:
        return index.cluster.refusal
    if not version:
        return Refusal("unknown_version", "This login may not read the version, on which OpenSearch's fusion depends.")
    if version < (2, 19):
        return Refusal("old_version", f"OpenSearch {index.version} cannot set the depth of a leg; 2.19 can.")
    if (3, 1) <= version < (3, 5):
        return Refusal("lossy_version", f"The hybrid query of OpenSearch {index.version} can lose matches.")
    return None


def _refuse_index(index: LuceneIndex) -> Refusal | None:
    if index.settings is None:
        return Refusal("unreadable_settings", "This login may not read the index's settings, such as its shards.")
    if refusal := refuse_repeats(index):
        return refusal
    if index.shards != 1:
        return Refusal("several_shards", f"OpenSearch takes each leg's window from each of the {index.shards} shards.")
    if index.alias_filter is not None:
        return Refusal("filtered_alias", "OpenSearch rewrites a hybrid query that comes through a filtered alias.")
    cluster = index.cluster.concurrency if isinstance(index.cluster, OpenSearchCluster) else None
    concurrent = is_concurrent(index.settings[0], cluster)
    if concurrent is None:
        return Refusal("unreadable_settings", "This login may not read whether concurrent segment search is on.")
    if concurrent:
        return Refusal("concurrent_segments", "Concurrent segment search takes each leg's window from every slice.")
    return None


def _refuse_legs(index: LuceneIndex, search: NativeSearch) -> Refusal | None:
    legs = search.legs
    if len(legs) > MAX_LEGS:
        return Refusal("too_many_legs", f"OpenSearch fuses at most {MAX_LEGS} legs, not {len(legs)}.")
    if len({leg.window for leg in legs}) > 1:
        return Refusal("per_leg_windows", "OpenSearch gives every leg the same window.")
    if sum(_clauses(index, leg) for leg in legs) > CLAUSE_LIMIT:
        return Refusal(
            "too_many_clauses", f"Together the legs may pass OpenSearch's limit of {CLAUSE_LIMIT:,} clauses."
        )
    if any(min(_factors(leg)) < _SMALLEST_FACTOR for leg in legs):
        return Refusal("zero_scores", "A leg's scores could round to 0, and OpenSearch does not fuse such hits.")
    if not 0 < sum(leg.weight for leg in legs) < math.inf:
        return Refusal("weights", "OpenSearch needs weights that can be scaled to a sum of 1.")
    return None


def _refuse_formula(index: LuceneIndex, search: NativeSearch) -> Refusal | None:
    fusion, version = search.fusion, index.cluster.version
    if isinstance(fusion, RRF):
        if not isinstance(fusion.k, int) or fusion.k < 1 or fusion.k + search.legs[0].window > _MAX_DENOMINATOR:
            reason = (
                f"OpenSearch needs a whole k from 1, and rounds too coarsely past k + window = {_MAX_DENOMINATOR:,}."
            )
            return Refusal("rank_constant", reason)
        if fusion.k > 10_000:
            return Refusal("rank_constant", "OpenSearch takes a k of at most 10,000.")
        if version < (3, 1) and not equal_weights(search):
            return Refusal("weights", f"The RRF of OpenSearch {index.version} has no weights.")
    elif isinstance(fusion, ScoreFusion) and fusion.norm == "z_score" and version < (3, 0):
        return Refusal("old_version", f"OpenSearch {index.version} has no z_score; 3.0 has.")
    if search.longest > index.limits.window:
        return Refusal("result_window", f"The fused list could pass the index's limit of {index.limits.window:,} hits.")
    return None


def _clauses(index: LuceneIndex, leg: EngineLeg) -> int:
    if isinstance(leg, TextLeg):
        return clause_count(index, leg)
    return filter_clauses(leg) + (len(leg.weights) if isinstance(leg, SparseLeg) else 3)


def _factors(leg: EngineLeg) -> list[float]:
    return (
        [1.0] if isinstance(leg, DenseLeg) else list((leg.boosts if isinstance(leg, TextLeg) else leg.weights).values())
    )


def fused_body(index: LuceneIndex, search: NativeSearch) -> tuple[Json, float]:
    fusion, legs = search.fusion, search.legs
    queries = [leg_query(index, leg) for leg in legs]
    total = math.fsum(leg.weight for leg in legs)
    weights = {} if equal_weights(search) else {"parameters": {"weights": [leg.weight / total for leg in legs]}}
    if isinstance(fusion, RRF):
        # `hybrid` drops a hit that scores 0, as the opposite vector does. Lifted, it keeps its rank.
        queries = [
            {"bool": {"must": query, "should": _LIFT}} if isinstance(leg, DenseLeg) else query
            for leg, query in zip(legs, queries, strict=True)
        ]
        # Before 3.1 a constant in the newer place is ignored in silence.
        constant: Json = {"rank_constant": fusion.k}
        shape = {"parameters": constant} if index.cluster.version < (3, 1) else constant | weights
        processor: Json = {"score-ranker-processor": {"combination": {"technique": "rrf", **shape}}}
        factor = total if weights else legs[0].weight
    else:
        assert isinstance(fusion, ScoreFusion)
        combination = {"technique": f"{fusion.combine}_mean", **weights}
        processor = {
            "normalization-processor": {"normalization": {"technique": fusion.norm}, "combination": combination}
        }
        factor = 1.0
    return {
        "query": {"hybrid": {"pagination_depth": legs[0].window, "queries": queries}},
        "size": search.size,
        "search_pipeline": {"phase_results_processors": [processor]},
    }, factor
