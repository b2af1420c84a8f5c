"""opensearch-py's connections."""

from __future__ import annotations

from typing import Any

from hybridsearcher.drivers.contract import Target
from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.lucene.vendor import CONNECTIONS, DEFAULT_PORT, Vendor, authorization, tls_context
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.extras import needs_extra

_EVERY_STATUS = range(300, 600)


class OpenSearchVendor(Vendor):
    loggers = ("opensearch", "opensearchpy.trace")

    async def prepare(self) -> None:
        if not self.client.transport._async_init_called:  # The async client makes its connections on first use.
            await self.client.transport._async_call()

    def pool(self) -> Any:
        return self.client.transport.connection_pool

    def node(self) -> Any:
        return self.pool().get_connection()

    def perform(self, node: Any, request: Http, timeout: float) -> Any:
        path, _, query = request.target.partition("?")
        parameters = dict(pair.split("=") for pair in query.split("&") if pair)
        headers = {"content-type": request.media_type, "accept": "application/json"}
        return node.perform_request(
            request.method, path, parameters, request.body, timeout=timeout, ignore=_EVERY_STATUS, headers=headers
        )

    def answer(self, outcome: Answer) -> Answer:
        return outcome


def vendor_for(target: Target, *, asynchronous: bool) -> Vendor | None:
    with needs_extra("opensearch"):
        import opensearchpy

        if asynchronous and target.client is None:
            from opensearchpy import AsyncOpenSearch

    if (client := target.client) is not None:
        is_async = isinstance(client, getattr(opensearchpy, "AsyncOpenSearch", ()))
        if not is_async and not isinstance(client, opensearchpy.OpenSearch):
            raise InvalidInputError(f"client= must be an OpenSearch or AsyncOpenSearch, not {type(client).__name__}.")
        return OpenSearchVendor(client) if is_async == asynchronous else None

    url = target.url
    settings: dict[str, Any] = {
        "hosts": [{"host": url.host, "port": url.port or DEFAULT_PORT}],
        "headers": authorization(url),
        "max_retries": 0,
        **({"use_ssl": True, "ssl_context": tls_context(url)} if url.tls else {}),
    }
    if asynchronous:
        return OpenSearchVendor(AsyncOpenSearch(maxsize=CONNECTIONS, **settings))
    return OpenSearchVendor(opensearchpy.OpenSearch(pool_maxsize=CONNECTIONS, **settings))
