"""The caller's `elasticsearch` client, used through its `perform_request`."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.lucene.vendor import Vendor, host_behind
from hybridsearcher.drivers.propagation import trace_headers
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.extras import needs_extra

# The client rewrites the plain types to ask for its own major version, which an older server refuses.
_JSON, _LINES = "application/vnd.elasticsearch+json", "application/vnd.elasticsearch+x-ndjson"
_EVERY_STATUS = range(300, 600)
_TIMEOUT_STEP = 1.01


class ElasticsearchVendor(Vendor):
    loggers = ("elastic_transport.node",)

    def __init__(self, client: Any) -> None:
        with needs_extra("elasticsearch"):
            import elasticsearch

        self.asynchronous = isinstance(client, elasticsearch.AsyncElasticsearch)
        if not self.asynchronous and not isinstance(client, elasticsearch.Elasticsearch):
            kind = type(client).__name__
            raise InvalidInputError(f"client= must be an Elasticsearch or AsyncElasticsearch, not {kind}.")
        self.failures = (elasticsearch.TransportError,)
        self._errors = elasticsearch
        # `options` is the only way to give one request a timeout, and takes longer than the request's own code.
        self._limited = lru_cache(64)(
            lambda step: client.options(request_timeout=_TIMEOUT_STEP**step, max_retries=0, ignore_status=_EVERY_STATUS)
        )
        super().__init__(client)

    def perform(self, request: Http, timeout: float) -> Any:
        client = self._limited(math.ceil(math.log(timeout, _TIMEOUT_STEP)))
        headers = {**trace_headers.get(), "accept": _JSON, "content-type": _LINES if request.lines else _JSON}
        return client.perform_request(request.method, request.target, headers=headers, body=request.body)

    def answer(self, outcome: Any) -> Answer:
        return outcome.meta.status, outcome.meta.headers, outcome.body

    def refusal(self, error: Exception) -> Answer | None:
        if isinstance(error, self._errors.UnsupportedProductError):
            raise UnsupportedError("The client found that this server is not Elasticsearch.") from None
        return None

    def leave_out(self, error: BaseException) -> None:
        """The client has done so if its own timeout came first."""
        pool = self.client.transport.node_pool
        if not isinstance(error, self._errors.ConnectionTimeout) and (node := host_behind(error, pool.all())):
            pool.mark_dead(node)
