"""The `elasticsearch` client's nodes. Its API methods would send a media type that only its own major version takes."""

from __future__ import annotations

from typing import Any

from hybridsearcher.drivers.contract import Target
from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.lucene.vendor import CONNECTIONS, DEFAULT_PORT, Vendor, authorization, tls_context
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.extras import needs_extra


class ElasticsearchVendor(Vendor):
    loggers = ("elastic_transport.node",)

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        # The login lives in the client's headers, which its nodes do not know.
        self._headers = {**client._headers, "accept": "application/json"}

    def pool(self) -> Any:
        return self.client.transport.node_pool

    def node(self) -> Any:
        return self.pool().get()

    def perform(self, node: Any, request: Http, timeout: float) -> Any:
        headers = self._headers | {"content-type": request.media_type}
        return node.perform_request(request.method, request.target, request.body, headers, timeout)

    def answer(self, outcome: Any) -> Answer:
        return outcome.meta.status, outcome.meta.headers, outcome.body


def vendor_for(target: Target, *, asynchronous: bool) -> Vendor | None:
    with needs_extra("elasticsearch"):
        from elasticsearch import AsyncElasticsearch, Elasticsearch

        if asynchronous and target.client is None:
            import aiohttp  # noqa: F401

    if (client := target.client) is not None:
        if not isinstance(client, Elasticsearch | AsyncElasticsearch):
            raise InvalidInputError(
                f"client= must be an Elasticsearch or AsyncElasticsearch, not {type(client).__name__}."
            )
        return ElasticsearchVendor(client) if isinstance(client, AsyncElasticsearch) == asynchronous else None

    url = target.url
    settings: dict[str, Any] = {
        "hosts": [{"scheme": "https" if url.tls else "http", "host": url.host, "port": url.port or DEFAULT_PORT}],
        "headers": authorization(url),
        "connections_per_node": CONNECTIONS,
        "max_retries": 0,
        **({"ssl_context": tls_context(url)} if url.tls else {}),
    }
    vendor = ElasticsearchVendor(AsyncElasticsearch(**settings) if asynchronous else Elasticsearch(**settings))
    vendor.node()._log_request = _no_log  # It decodes every body, even when nothing is logged.
    return vendor


def _no_log(**details: object) -> None:
    return
