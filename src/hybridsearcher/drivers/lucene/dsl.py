"""Running search bodies that were written for either engine. Only their vector and fusion syntax is translated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from hybridsearcher.drivers.dsl import DslRequest
from hybridsearcher.drivers.lucene.dsl_syntax import Fused, for_engine, is_hybrid
from hybridsearcher.drivers.lucene.failures import RefusedError
from hybridsearcher.drivers.lucene.http import Http, Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.multisearch import each_reply
from hybridsearcher.drivers.lucene.searching import hits_of, preference
from hybridsearcher.drivers.lucene.sources import key_of
from hybridsearcher.drivers.searches import FusionRefusedError
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import HybridSearchError, InvalidInputError, UnsupportedError, shown
from hybridsearcher.fusion import fuse
from hybridsearcher.results import Hit, Hits, Plan

_IN_HEADER = frozenset({"routing", "preference", "search_type", "request_cache"})
_IN_BODY = frozenset({"size", "from", "track_total_hits", "terminate_after", "search_pipeline"})
_WITHOUT_EFFECT = frozenset({"pretty", "human", "filter_path", "typed_keys", "timeout", "error_trace", "index"})
_AS_GIVEN = Plan("single", "request_body", "The engine ran the request.")
_FUSED_HERE = Plan("client", "request_body", "The engine lacks this fusion, so its parts ran alone.")


def search_dsl(index: LuceneIndex, requests: Sequence[DslRequest]) -> Steps[list[Hits | HybridSearchError]]:
    plans: list[tuple[Json, Json | Fused] | HybridSearchError] = []
    for request in requests:
        try:
            plans.append(_plan(index, request))
        except (InvalidInputError, UnsupportedError) as error:
            plans.append(error)
        except (TypeError, AttributeError, KeyError, ValueError) as error:
            plans.append(InvalidInputError(f"The request's vector or fusion syntax is malformed ({error!r})."))
    searches = [(plan[0], body) for plan in plans if isinstance(plan, tuple) for body in _bodies(plan[1])]
    replies = iter((yield from _replies(index, searches)))
    return [
        _outcome(index, plan[1], [next(replies) for _ in _bodies(plan[1])]) if isinstance(plan, tuple) else plan
        for plan in plans
    ]


def _plan(index: LuceneIndex, request: DslRequest) -> tuple[Json, Json | Fused]:
    body, parameters = dict(request.body), request.parameters
    if unknown := parameters.keys() - _IN_HEADER - _IN_BODY - _WITHOUT_EFFECT:
        raise UnsupportedError(f"The URL parameter {shown(min(unknown))} cannot be replayed.")
    if "pit" in body:
        raise UnsupportedError("A pit cannot be replayed: it names a moment of the index that has passed.")
    for name in parameters.keys() & _IN_BODY:
        body[name] = int(value) if isinstance(value := parameters[name], str) and value.isdecimal() else value
    if body.get("stored_fields") in ("_none_", ["_none_"]):  # The hits would have no ids.
        body = body | {"stored_fields": [], "_source": False}
    if index.key is not None:
        body["_source"] = True
    header = {"allow_partial_search_results": False, "preference": preference()}
    header |= {name: parameters[name] for name in parameters.keys() & _IN_HEADER}
    return header, for_engine(body, index.engine, fuses=index.cluster.refusal is None)


def _bodies(search: Json | Fused) -> list[Json]:
    return search.bodies if isinstance(search, Fused) else [search]


def _replies(index: LuceneIndex, searches: Sequence[tuple[Json, Json]]) -> Steps[list[Json | HybridSearchError]]:
    """A body that the engine cannot read fails its whole request, which is then halved until that body is alone."""
    try:
        return (yield from each_reply(index.path, searches))
    except (RefusedError, FusionRefusedError) as error:
        if not (half := len(searches) // 2):
            return [error if isinstance(error, RefusedError) else UnsupportedError(error.refusal.reason)]
    return (yield from _replies(index, searches[:half])) + (yield from _replies(index, searches[half:]))


def _outcome(
    index: LuceneIndex, search: Json | Fused, outcomes: list[Json | HybridSearchError]
) -> Hits | HybridSearchError:
    replies = []
    for outcome in outcomes:
        if isinstance(outcome, HybridSearchError):
            return outcome
        replies.append(outcome)
    if isinstance(search, Fused):
        legs = [hits_of(reply) for reply in replies[: len(search.weights)]]
        by_key = {key_of(index, hit): hit for hits in legs for hit in hits}
        scores = [{key_of(index, hit): hit["_score"] for hit in hits} for hits in legs]
        hits = [
            Hit(key, score, by_key[key].get("_source", {}))
            for key, score in search.page_of(fuse(search.ranked(scores), fusion=search.fusion, weights=search.weights))
        ]
    else:
        hits = [
            Hit(key_of(index, hit), hit.get("_score") or 0.0, hit.get("_source", {})) for hit in hits_of(replies[0])
        ]
    total = replies[-1].get("hits", {}).get("total", {})
    exact = total.get("value") if total.get("relation") == "eq" else None
    plan = _FUSED_HERE if isinstance(search, Fused) else _AS_GIVEN
    return Hits(hits, plan, False, {}, exact, _facets(replies[-1].get("aggregations", {})))


def _facets(aggregations: Json) -> dict[str, dict[Any, int]]:
    """Each aggregation's buckets by its name, also where a `nested` or `filter` one holds it."""
    facets = {}
    for name, result in aggregations.items():
        if not isinstance(result, dict):
            continue
        if isinstance(buckets := result.get("buckets"), dict):
            facets[name] = {key: bucket["doc_count"] for key, bucket in buckets.items()}
        elif buckets is not None:
            facets[name] = {_bucket_key(bucket): bucket["doc_count"] for bucket in buckets}
        elif "doc_count" in result:
            facets |= _facets(result)
    return facets


def _bucket_key(bucket: Json) -> Any:
    if (text := bucket.get("key_as_string")) in ("true", "false"):
        return text == "true"
    return str(key) if isinstance(key := bucket.get("key"), dict | list) else key


def resolve_dsl(index: LuceneIndex, requests: Sequence[DslRequest]) -> Steps[list[DslRequest]]:
    """A pipeline that this login may not read keeps its name. The index's default one matters only to `hybrid`."""
    default = (index.settings or [{}])[0].get("index.search.default_pipeline")
    stored: dict[str, Json | None] = {}
    resolved = []
    for body, parameters in requests:
        name = parameters.get("search_pipeline", body.get("search_pipeline", default if is_hybrid(body) else None))
        if isinstance(name, str) and name != "_none" and index.engine == "opensearch":
            if name not in stored:
                target = f"/_search/pipeline/{quote(name, safe='')}"
                stored[name] = ((yield Http("GET", target, tolerated=(400, 401, 403, 404))) or {}).get(name)
            if (pipeline := stored[name]) is not None:
                body = body | {"search_pipeline": pipeline}
                parameters = {key: value for key, value in parameters.items() if key != "search_pipeline"}
        resolved.append(DslRequest(body, parameters))
    return resolved
