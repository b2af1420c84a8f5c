"""OpenSearch's mappings, settings and points in time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hybridsearcher.drivers.lucene.dialect import Dialect
from hybridsearcher.drivers.lucene.http import Http, Json, encode
from hybridsearcher.drivers.lucene.index import Cluster, LuceneIndex
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import UnsupportedError
from hybridsearcher.schema import DenseField, Metric

SPACES: dict[Metric, str] = {"cosine": "cosinesimil", "l2": "l2", "ip": "innerproduct"}
CONCURRENCY = "search.concurrent_segment_search"
_DERIVED_SOURCE = "index.knn.derived_source.enabled"
_METRICS = {space: metric for metric, space in SPACES.items()}


class OpenSearchDialect(Dialect):
    engine = "opensearch"
    max_dimensions = 16_000
    sparse_type = "rank_features"
    sparse_types = ("rank_features",)
    snapshot_order = "_doc"
    snapshot_ties = True
    first_with_snapshots = (2, 4)
    slow_source_filter = True
    not_in_vector_names = ' "*\\<|,>/?'

    def dense_mapping(self, field: DenseField) -> Json:
        # Lucene's graph needs no native library, filters while it searches, and returns vectors as they were written.
        method = {"name": "hnsw", "engine": "lucene", "space_type": SPACES[field.metric]}
        return {"type": "knn_vector", "dimension": field.dim, "method": method}

    def dense_field(self, mapping: Json, settings: Json) -> DenseField | None:
        if (
            mapping["type"] != "knn_vector"
            or "dimension" not in mapping
            or mapping.get("data_type", "float") != "float"
        ):
            return None
        spaces = (mapping.get("method", {}).get("space_type"), mapping.get("space_type"))
        space = next((s for s in spaces if s and s != "undefined"), settings.get("index.knn.space_type", "l2"))
        return DenseField(int(mapping["dimension"]), _METRICS[space]) if space in _METRICS else None

    def index_settings(self, cluster: Cluster, *, dense: bool) -> Json:
        if cluster.serverless:
            return {"index.knn": True} if dense else {}
        # Concurrent search takes each leg's depth from every slice, which would rule out native fusion.
        settings: Json = {f"index.{CONCURRENCY}.mode": "none"}
        if dense:
            settings["index.knn"] = True
            # With vectors rebuilt from the graph, as 3.x has by default, one scroll by anybody breaks every later read.
            if not cluster.version or cluster.version >= (2, 19):
                settings[_DERIVED_SOURCE] = False
        return settings

    def extras(self, cluster: Cluster, settings: Sequence[Json] | None) -> tuple[Json, Json]:
        # A default pipeline would change the legs but not the native search, whose own pipeline replaces it.
        unknown = settings is None and not cluster.serverless and not () < cluster.version < (2, 9)
        piped = unknown or any("index.search.default_pipeline" in member for member in settings or ())
        return {"search_pipeline": "_none"} if piped else {}, {}

    def bm25_factor(self, cluster: Cluster, settings: Sequence[Json] | None) -> float:
        # Version 3 dropped the factor k1 + 1 from its default similarity.
        members = settings or ()
        is_3 = cluster.version >= (3,) or any(created_on(member) >= 3_00_00_00 for member in members)
        return 2.2 if is_3 and not any("index.similarity.default.type" in member for member in members) else 1.0

    def check_takes_vectors(self, index: LuceneIndex) -> None:
        if any(str(member.get("index.knn")).lower() != "true" for member in index.settings or ()):
            raise UnsupportedError(
                "The index was made without index.knn, which OpenSearch cannot switch on later. "
                "Copy it into a new index that has the vector."
            )

    def notes(self, index: LuceneIndex) -> Iterator[str]:
        if _derives_vectors(index):
            yield "Vectors come from derived source. On OpenSearch 3.5, a scroll by another client can break reads."

    def read_back_notes(self, index: LuceneIndex) -> Iterator[str]:
        if _derives_vectors(index):
            for path, field in index.schema.of_type(DenseField).items():
                engine = index.columns[path].mapping.get("method", {}).get("engine", "faiss")
                if field.metric == "cosine" and engine == "faiss":
                    yield f"{path!r} reads back as a unit vector, rebuilt from the Faiss index."

    def open_snapshot(self, index: LuceneIndex, keep_alive: str) -> Steps[str]:
        target = f"{index.path}/_search/point_in_time?keep_alive={keep_alive}&allow_partial_pit_creation=false"
        return str((yield Http("POST", target))["pit_id"])

    def close_snapshot(self, snapshot: str) -> Steps[None]:
        yield Http("DELETE", "/_search/point_in_time", encode({"pit_id": [snapshot]}), tolerated=(403, 404))


def created_on(settings: Json) -> int:
    """The version that made an index, as in 2_19_01_99."""
    return int(settings.get("index.version.created", 0)) & ~0x08000000


def _derives_vectors(index: LuceneIndex) -> bool:
    by_default = str(index.cluster.version >= (3,))
    derived = (member.get(_DERIVED_SOURCE, by_default) for member in index.settings or ())
    return bool(index.by_kind["dense"]) and any(str(setting).lower() == "true" for setting in derived)
