"""Elasticsearch's mappings, settings and points in time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex, Version
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.schema import DenseField, Metric

_SIMILARITIES: dict[Metric, str] = {"cosine": "cosine", "l2": "l2_norm", "ip": "max_inner_product"}
# `dot_product` holds unit vectors only, and scores them as `cosine` does.
_METRICS: dict[str, Metric] = {name: metric for metric, name in _SIMILARITIES.items()} | {"dot_product": "cosine"}
_HIDES_VECTORS = "index.mapping.exclude_source_vectors"


@dataclass(frozen=True, kw_only=True)
class ElasticsearchCluster(Cluster):
    at_least: Version = ()
    """The version, or where that is unknown, the lowest that would have answered the probes as this cluster did."""
    scripts: bool = True
    may_hide_vectors: bool = False


def facts(index: LuceneIndex) -> ElasticsearchCluster:
    assert isinstance(index.cluster, ElasticsearchCluster)
    return index.cluster


class ElasticsearchDialect(Dialect):
    engine = "elasticsearch"
    max_dimensions = 4_096
    sparse_type = "sparse_vector"
    sparse_types = ("sparse_vector", "rank_features")
    snapshot_order = "_shard_doc"
    snapshot_ties = False
    first_with_snapshots = (7, 12)

    def dense_mapping(self, field: DenseField) -> Json:
        return {
            "type": "dense_vector",
            "dims": field.dim,
            "index": True,
            "similarity": _SIMILARITIES[field.metric],
            "index_options": {"type": "hnsw"},  # The default is quantised, and its scores are only near the metric's.
        }

    def dense_field(self, mapping: Json, settings: Json) -> DenseField | None:
        if mapping["type"] != "dense_vector" or "dims" not in mapping or mapping.get("element_type") in ("byte", "bit"):
            return None
        metric = _METRICS.get(mapping.get("similarity", "cosine"))
        return DenseField(int(mapping["dims"]), metric) if metric else None

    def index_settings(self, cluster: Cluster, *, dense: bool) -> Json:
        # Vectors rebuilt from the index are rounded.
        return {_HIDES_VECTORS: False} if cluster.version >= (9, 2) else {}

    def extras(self, cluster: Cluster, settings: Sequence[Json] | None) -> tuple[Json, Json]:
        kept = settings is not None and all(str(member.get(_HIDES_VECTORS)).lower() == "false" for member in settings)
        hidden = isinstance(cluster, ElasticsearchCluster) and cluster.may_hide_vectors and not kept
        return {}, {"exclude_vectors": False} if hidden else {}

    def read_back_notes(self, index: LuceneIndex) -> Iterator[str]:
        if index.source_extras:
            for path in index.by_kind["sparse"]:
                yield f"If the index was made on 9.2 or later, {path!r} reads back with 9 significant bits a weight."

    def open_snapshot(self, index: LuceneIndex, keep_alive: str) -> Steps[str]:
        return str((yield Http("POST", f"{index.path}/_pit?keep_alive={keep_alive}"))["id"])

    def close_snapshot(self, snapshot: str) -> Steps[None]:
        yield Http("DELETE", "/_pit", encode({"id": snapshot}), tolerated=(403, 404))
