"""Exchanges with the hosts of a URL on an event loop, through aiohttp."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from hybridsearcher.drivers import sockets
from hybridsearcher.drivers.lucene.failures import proxy_refusal
from hybridsearcher.drivers.lucene.hosts import CONNECTIONS, Host, Hosts
from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.lucene.wire import HungUpError
from hybridsearcher.drivers.propagation import trace_headers
from hybridsearcher.url import authority


class AsyncWire:
    failures = (OSError, aiohttp.ClientError)

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._session: aiohttp.ClientSession | None = None

    async def exchange(self, host: Host, request: Http) -> Answer:
        session = self._session = self._session or self._open()
        tls, proxy = self._hosts.tls, host.proxy
        headers = {**self._hosts.headers, **trace_headers.get(), "content-type": request.media_type}
        url = URL(f"{'https' if tls else 'http'}://{host.header}{self._hosts.prefix}{request.target}", encoded=True)
        try:
            async with session.request(
                request.method,
                url,
                data=request.body,
                headers=headers | proxy.headers if proxy and not tls else headers,
                allow_redirects=False,
                proxy=f"http://{authority(proxy.name, proxy.port)}" if proxy else None,
                proxy_headers=proxy.headers if proxy and tls else None,
            ) as reply:
                return reply.status, reply.headers, await reply.read()
        except aiohttp.ClientHttpProxyError as error:
            status = error.status  # Raised outside, since this error holds the proxy's login.
        raise proxy_refusal(str(host), status)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        connector = aiohttp.TCPConnector(
            limit=0, limit_per_host=CONNECTIONS, ssl=self._hosts.tls or True, resolver=_Resolver()
        )
        return aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_only_once],
        )


async def _only_once(
    request: aiohttp.ClientRequest, send: Callable[[aiohttp.ClientRequest], Awaitable[aiohttp.ClientResponse]]
) -> aiohttp.ClientResponse:
    """After either of these errors aiohttp would send a GET, PUT or DELETE again, even one that creates an index."""
    try:
        return await send(request)
    except aiohttp.ServerDisconnectedError:
        raise HungUpError("the server hung up without a reply") from None
    except aiohttp.ClientOSError as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


class _Resolver(AbstractResolver):
    """The event loop's own lookups need its default threads, which are gone once the main thread has ended."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await asyncio.wrap_future(sockets.look_up(host, port))
        numeric = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(hostname=host, host=address[0], port=port, family=kind, proto=protocol, flags=numeric)
            for kind, _, protocol, _, address in found
        ]

    async def close(self) -> None:
        return
