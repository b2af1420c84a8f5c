"""Each kind of leg as an OpenSearch query. The same query serves a leg alone and inside `hybrid`."""

from __future__ import annotations

from hybridsearcher.drivers.lucene.filters import clauses, matching
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.legs import candidates_of, least_score, options_of, summed
from hybridsearcher.drivers.lucene.nested import by_best_object, holder_of, scripted
from hybridsearcher.drivers.lucene.text import text_query
from hybridsearcher.drivers.opensearch.dialect import SPACES, created_on
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg, TextLeg
from hybridsearcher.errors import UnsupportedError, shown

_FIRST_TO_FILTER: dict[str, tuple[int, ...]] = {"lucene": (2, 4), "faiss": (2, 9)}
_VERSION_2_19 = 2_19_00_00


def leg_query(index: LuceneIndex, leg: EngineLeg) -> Json:
    if isinstance(leg, TextLeg):
        return text_query(index, leg)
    if isinstance(leg, DenseLeg):
        return _dense_query(index, leg)
    # `neural_sparse` scores the same, but needs a plugin and refuses weights above 64.
    shared = {"linear": {}, **options_of(leg)}
    features = [{"field": f"{leg.path}.{name}", "boost": weight, **shared} for name, weight in leg.weights.items()]
    return summed(index, leg, [{"rank_feature": feature} for feature in features])


def _dense_query(index: LuceneIndex, leg: DenseLeg) -> Json:
    # The engine applies an alias's filter after the graph search, which would leave the window short.
    filters = [*clauses(index, leg.where), *filter(None, [index.alias_filter])]
    if not leg.exact and _has_graph(index, leg, filtered=bool(filters)):
        # The search is as wide as k on every version, and `size` or the depth then cuts it to the window.
        # A threshold takes the place of k: the engine refuses both together.
        width = {"k": candidates_of(index, leg)} if least_score(leg) is None else {}
        knn = {"vector": leg.vector, **width, **options_of(leg)}
        query = {"knn": {leg.path: knn | ({"filter": matching(filters)} if filters else {})}}
        return by_best_object(holder, query) if (holder := holder_of(index, leg.path)) else query
    if "exact" in index.lacks:
        raise UnsupportedError(
            f"This search of {shown(leg.path)} needs the capability 'exact', as the field's graph cannot run it. "
            + index.lacks["exact"]
        )
    parameters = {"field": leg.path, "query_value": leg.vector, "space_type": SPACES[leg.metric]}
    scoring: Json = {"script": {"lang": "knn", "source": "knn_score", "params": parameters}}
    if leg.metric == "cosine" and _predates_2_19(index):  # There the script gives 1 + cos, not half of it.
        scoring["boost"] = 0.5
    threshold = {} if (least := least_score(leg)) is None else {"min_score": least}
    return scripted(index, leg.path, filters, scoring | threshold)


def _has_graph(index: LuceneIndex, leg: DenseLeg, *, filtered: bool) -> bool:
    if any(str(member.get("index.knn")).lower() != "true" for member in index.settings or ()):
        return False
    default_engine = "nmslib" if _predates_2_19(index) else "faiss"
    engine = index.columns[leg.path].mapping.get("method", {}).get("engine", default_engine)
    too_old = () < index.cluster.version < _FIRST_TO_FILTER.get(engine, ())
    return not filtered or (engine != "nmslib" and not too_old)


def _predates_2_19(index: LuceneIndex) -> bool:
    return any(0 < created_on(member) < _VERSION_2_19 for member in index.settings or ())
