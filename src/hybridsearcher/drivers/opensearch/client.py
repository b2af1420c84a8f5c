"""The caller's opensearch-py client, used through its transport."""

from __future__ import annotations

from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.lucene.vendor import Vendor, host_behind
from hybridsearcher.drivers.propagation import trace_headers
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.extras import needs_extra


class OpenSearchVendor(Vendor):
    loggers = ("opensearch", "opensearchpy.trace")

    def __init__(self, client: Any) -> None:
        with needs_extra("opensearch"):
            import opensearchpy

        self.asynchronous = isinstance(client, getattr(opensearchpy, "AsyncOpenSearch", ()))
        if not self.asynchronous and not isinstance(client, opensearchpy.OpenSearch):
            raise InvalidInputError(f"client= must be an OpenSearch or AsyncOpenSearch, not {type(client).__name__}.")
        self.failures = (opensearchpy.ConnectionError, opensearchpy.SerializationError)
        self._transport_error = opensearchpy.TransportError
        super().__init__(client)

    def perform(self, request: Http, timeout: float) -> Any:
        path, _, query = request.target.partition("?")
        return self.client.transport.perform_request(
            request.method,
            path,
            params={**dict(parse_qsl(query)), "request_timeout": timeout},
            body=request.body and request.body.decode(),  # Every serialiser lets text through, but not bytes.
            headers={**trace_headers.get(), "content-type": request.media_type, "accept": "application/json"},
        )

    def answer(self, outcome: Any) -> Answer:
        return 200, {}, outcome

    def refusal(self, error: Exception) -> Answer | None:
        if isinstance(error, self._transport_error) and isinstance(error.status_code, int):
            return error.status_code, {}, error.info or error.error
        return None

    def leave_out(self, error: BaseException) -> None:
        """The client does so itself only with `retry_on_timeout`."""
        transport = self.client.transport
        if connection := host_behind(error, getattr(transport.connection_pool, "connections", ())):
            with suppress(self._transport_error):  # It may sniff, and that may fail too.
                transport.mark_dead(connection)
