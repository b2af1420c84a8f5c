"""A vendor's client as the transports need it, and the login and TLS settings for one that we make."""

from __future__ import annotations

import base64
import logging
import ssl
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from hybridsearcher.drivers import sockets
from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.url import Url

CONNECTIONS = 128
"""Kept open by a client of our own. They are made as callers need them."""
DEFAULT_PORT = 9200


def authorization(url: Url) -> dict[str, str]:
    if key := url.options.get("api_key"):
        if url.user is not None:
            raise InvalidInputError("Give either a user and password or api_key in the URL, not both.")
        # The key comes either encoded already, or as id:secret.
        plain = ":" in key or not (key.isascii() and key.isprintable())
        return {"authorization": f"ApiKey {_base64(key) if plain else key}"}
    return {} if url.user is None else {"authorization": f"Basic {_base64(f'{url.user}:{url.password or str()}')}"}


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def tls_context(url: Url) -> ssl.SSLContext:
    """Without `ca` it also trusts certifi's authorities, as the vendors' clients do."""
    context = sockets.tls_context(url.ca)
    if url.ca is None:
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def _is_not_ours(record: logging.LogRecord) -> bool:
    return not sockets.deadline.get()


class Vendor(ABC):
    """What differs between the two vendors' clients. A sync and an async client differ only in what is awaited."""

    loggers: ClassVar[tuple[str, ...]]
    """These print request and reply bodies. They stay silent for our requests, and only for ours."""

    def __init__(self, client: Any) -> None:
        self.client = client
        for name in self.loggers:
            logging.getLogger(name).addFilter(_is_not_ours)

    async def prepare(self) -> None:
        """Whatever an async client does before its first request."""
        return

    @abstractmethod
    def pool(self) -> Any:
        """The client's pool of nodes, with `mark_dead` and `mark_live`."""

    @abstractmethod
    def node(self) -> Any: ...

    @abstractmethod
    def perform(self, node: Any, request: Http, timeout: float) -> Any: ...

    @abstractmethod
    def answer(self, outcome: Any) -> Answer: ...
