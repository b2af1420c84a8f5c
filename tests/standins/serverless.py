"""Stand-ins for the two serverless services: proxies that apply their documented rules in front of a real server.

They show that the drivers keep to those rules, not that the services accept the requests.
"""

import json
from dataclasses import replace

from tests.standins.fusion.messages import Reply, encode, illegal, refusal
from tests.standins.fusion.proxy import Proxy


def _flat(settings, prefix=""):
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield "index." + (prefix + name).removeprefix("index.")


def _creates(request):
    return request.method == "PUT" and len(request.segments) == 1


def _describes(request):
    return request.method == "GET" and (len(request.segments) == 1 or "_settings" in request.segments)


class ElasticServerlessStandIn(Proxy):
    """No cluster or node APIs, few index settings, none of them shown, and a version number that means nothing."""

    reply_headers = (("X-Elastic-Product", "Elasticsearch"),)
    INTERNAL = frozenset({"_nodes", "_cluster", "_stats", "_xpack", "_flush", "_forcemerge", "_segments", "_close"})
    SETTINGS = (
        "analysis.",
        "refresh_interval",
        "max_result_window",
        "mapping.total_fields.limit",
        "similarity.",
        "sort.",
    )

    def answer(self, request):
        if not request.segments:
            return Reply(200, {"name": "serverless", "version": {"number": "8.11.0", "build_flavor": "serverless"}})
        if self.INTERNAL.intersection(request.segments):
            reason = f"Request for uri [{request.path}] exists but is not available when running in serverless mode"
            raise refusal("api_not_available_exception", reason, status=410)
        if _creates(request):
            names = _flat((request.body or {}).get("settings", {}))
            if refused := [name for name in names if not name.removeprefix("index.").startswith(self.SETTINGS)]:
                raise illegal(f"Settings [{','.join(refused)}] are not available when running in serverless mode")
        elif _describes(request):
            return Reply(200, {name: member | {"settings": {}} for name, member in self.fetch(request).items()})
        return None


class AmazonServerlessStandIn(Proxy):
    """`kind` is "search", "classic" (vector) or "nextgen" (vector). It checks no signature.

    The real server keeps Lucene's graph behind every vector field, and refreshes by its own interval.
    """

    ENDPOINTS = frozenset(
        {"_search", "_msearch", "_mget", "_bulk", "_count", "_field_caps", "_mapping", "_settings", "_analyze"}
        | {"point_in_time", "_alias", "_aliases"}
    )
    SETTINGS = ("analysis.", "knn", "max_result_window", "mapping.total_fields.limit", "similarity.", "number_of_")

    def __init__(self, real, kind, refresh_interval="200ms"):
        super().__init__(real)
        self.kind, self.refresh_interval = kind, refresh_interval

    def answer(self, request):
        names_an_index = len(request.segments) == 1 and not request.endpoint.startswith("_")
        if not (names_an_index or request.endpoint in self.ENDPOINTS) or request.segments[0] in ("_cluster", "_nodes"):
            return Reply(404, b"")
        if "scroll" in request.params:
            return Reply(404, b"")
        if request.params.get("refresh", "false") != "false":
            raise refusal("status_exception", f"{request.params['refresh']} refresh policy is not supported.")
        if _creates(request):
            return self._create(request)
        if _describes(request):
            members = json.dumps(self.fetch(request))
            return Reply(200, json.loads(members.replace('"engine": "lucene"', '"engine": "faiss"')))
        if self.kind == "classic" and b'"script"' in request.data:
            raise illegal("cannot execute [inline] scripts")
        if self.kind == "classic" and request.endpoint == "_bulk" and "_id" in request.body[0].get("index", ()):
            error = {
                "type": "illegal_argument_exception",
                "reason": "Document ID is not supported in create/index operation request",
            }
            items = [{"index": {**line["index"], "status": 400, "error": error}} for line in request.body[::2]]
            return Reply(200, {"errors": True, "items": items})
        return None

    def _create(self, request):
        body = request.body
        names = [name.removeprefix("index.") for name in _flat(body.get("settings", {}))]
        if refused := [name for name in names if not name.startswith(self.SETTINGS) or "derived" in name]:
            raise illegal(f"unknown setting [index.{refused[0]}]")
        self._check_vectors(body.get("mappings", {}))
        body["settings"] = body.get("settings", {}) | {"index.refresh_interval": self.refresh_interval}
        return Reply(200, self.fetch(replace(request, data=encode(body))))

    def _check_vectors(self, mapping):
        for entry in mapping.get("properties", {}).values():
            self._check_vectors(entry)
        if mapping.get("type") != "knn_vector":
            return
        engine = mapping.get("method", {}).get("engine")
        if self.kind == "search":
            raise illegal("KNN features not supported on SEARCH collection type")
        if self.kind == "nextgen" and engine is not None:
            raise illegal("Field parameter 'engine' is not supported")
        if engine == "lucene":
            raise refusal("mapper_parsing_exception", "Lucene engine is not supported")
        mapping["method"] = {"name": "hnsw", **mapping.get("method", {}), "engine": "lucene"}
