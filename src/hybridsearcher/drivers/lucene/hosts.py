"""What a URL says about reaching a cluster: its hosts, their proxies, the path prefix, the login and TLS."""

from __future__ import annotations

import base64
import itertools
import re
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import randrange
from urllib.parse import unquote, urlsplit

from hybridsearcher.drivers import sockets
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.url import Url, authority, is_loopback

CONNECTIONS = 128
"""The most that are kept open to one host. They are made as callers need them."""
DEFAULT_PORT = 9200
_FIRST_REST, _LONGEST_REST = 60.0, 1800.0
# A part that starts otherwise would make the prefix an endpoint of another index, as in /other/_doc.
_PREFIX_PART = re.compile(r"[A-Za-z0-9][\w.~-]*", re.ASCII)


def split_path(url: Url) -> tuple[str, str]:
    """The path prefix of a gateway, which is empty or starts with a slash, and the index's name."""
    *prefix, last = url.path.strip("/").split("/")
    [name] = replace(url, path=last).segments("index")
    if not all(map(_PREFIX_PART.fullmatch, prefix)):
        raise InvalidInputError(
            f"The URL must have the form {url.scheme}://HOST:PORT/INDEX or {url.scheme}://HOST:PORT/PREFIX/INDEX. "
            "Each part of a prefix starts with a letter or digit, and holds only those and . _ - ~"
        )
    return "".join(f"/{part}" for part in prefix), name


def authorization(url: Url) -> dict[str, str]:
    if key := url.options.get("api_key"):
        if url.user is not None:
            raise InvalidInputError("Give either a user and password or api_key in the URL, not both.")
        # The key comes either encoded already, or as id:secret.
        plain = ":" in key or not (key.isascii() and key.isprintable())
        return {"authorization": f"ApiKey {_base64(key) if plain else key}"}
    return {} if url.user is None else {"authorization": _basic(url.user, url.password or "")}


def _basic(user: str, password: str) -> str:
    return f"Basic {_base64(f'{user}:{password}')}"


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


@dataclass(frozen=True)
class Proxy:
    name: str
    port: int
    headers: dict[str, str] = field(repr=False)


def _proxy_for(name: str, port: int, tls: bool) -> Proxy | None:
    """From HTTPS_PROXY or HTTP_PROXY, unless NO_PROXY names the host. Plain text for this machine stays on it."""
    from urllib.request import getproxies_environment, proxy_bypass

    scheme = "https" if tls else "http"
    address = getproxies_environment().get(scheme)
    if not address or (not tls and is_loopback(name)) or proxy_bypass(authority(name, port)):
        return None
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"http://{address}")
        if parts.scheme == "http" and parts.hostname:
            login = parts.username and _basic(unquote(parts.username), unquote(parts.password or ""))
            return Proxy(parts.hostname, parts.port or 80, {"proxy-authorization": login} if login else {})
    raise UnsupportedError(f"{scheme.upper()}_PROXY must have the form http://HOST:PORT. Or name {name} in NO_PROXY.")


class Host:
    def __init__(self, name: str, port: int, tls: bool) -> None:
        self.name, self.port = name, port
        self.proxy = _proxy_for(name, port, tls)
        with suppress(UnicodeError):  # Such a name does not resolve either, which the first request will say.
            name = name.encode("idna").decode()
        self.address = authority(name, port)
        self.header = authority(name, None if port == (443 if tls else 80) else port)
        self.rests_until = self._rest = 0.0

    def __str__(self) -> str:
        proxy = f" through the proxy {authority(self.proxy.name, self.proxy.port)}" if self.proxy else ""
        return self.address + proxy

    def answered(self) -> None:
        self.rests_until = self._rest = 0.0

    def failed(self) -> None:
        if (now := time.monotonic()) >= self.rests_until:  # Callers that failed together count once.
            self._rest = min(2 * self._rest, _LONGEST_REST) or _FIRST_REST
        self.rests_until = now + self._rest


class Hosts:
    """The URL's hosts, which take turns. One that failed rests for as long as another has not."""

    def __init__(self, url: Url) -> None:
        self.all = [Host(name, port or DEFAULT_PORT, url.tls) for name, port in url.hosts]
        self.prefix = split_path(url)[0]
        self.tls = _tls_context(url.ca) if url.tls else None
        self.headers = {
            "user-agent": "hybridsearcher",
            "accept": "application/json",
            "accept-encoding": "identity",
            **authorization(url),
        }
        self._turns = itertools.count(randrange(len(self.all)))

    def next(self) -> Host:
        now = time.monotonic()
        live = [host for host in self.all if host.rests_until <= now] or self.all
        return live[next(self._turns) % len(live)]


def _tls_context(ca: str | None) -> ssl.SSLContext:
    """Without `ca` it also trusts certifi's authorities, as the vendors' clients do."""
    context = sockets.tls_context(ca)
    if ca is None:
        import certifi

        context.load_verify_locations(certifi.where())
    return context
