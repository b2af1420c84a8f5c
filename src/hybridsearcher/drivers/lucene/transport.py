"""The four transports: blocking and async, to the URL's hosts or through the caller's client."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from hybridsearcher.drivers.interrupts import ends_within
from hybridsearcher.drivers.lucene.exchange import Exchange, is_overdue
from hybridsearcher.drivers.lucene.hosts import Host, Hosts
from hybridsearcher.drivers.lucene.http import Http
from hybridsearcher.drivers.lucene.vendor import Vendor
from hybridsearcher.drivers.lucene.wire import Wire
from hybridsearcher.drivers.threads import Workers
from hybridsearcher.extras import needs_extra
from hybridsearcher.url import Url

_CLIENTS_HOST = "the client's host"
_MAX_CLIENT_THREADS = 1_024


@contextmanager
def _watching(host: Host) -> Iterator[None]:
    """A call that is cancelled before its deadline says nothing about the host."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, Exception) or is_overdue():
            host.failed()
        raise
    host.answered()


class SyncTransport:
    def __init__(self, url: Url) -> None:
        self._hosts = Hosts(url)
        self._wire = Wire(self._hosts)
        self._exchange = Exchange(url, self._wire.failures, self._hosts)

    def send(self, request: Http, timeout: float) -> Any:
        host = self._hosts.next()
        with self._exchange.attempt(host, timeout), _watching(host):
            answer = self._wire.exchange(host, request)
        return self._exchange.reply(host, request, answer)

    def close(self) -> None:
        self._wire.close()


class AsyncTransport:
    def __init__(self, url: Url) -> None:
        with needs_extra(url.scheme):
            from hybridsearcher.drivers.lucene.async_wire import AsyncWire

        self._hosts = Hosts(url)
        self._wire = AsyncWire(self._hosts)
        self._exchange = Exchange(url, self._wire.failures, self._hosts)

    async def send(self, request: Http, timeout: float) -> Any:
        host = self._hosts.next()
        with self._exchange.attempt(host, timeout), _watching(host):
            async with asyncio.timeout(timeout):
                answer = await self._wire.exchange(host, request)
        return self._exchange.reply(host, request, answer)

    async def close(self) -> None:
        await self._wire.close()


class _Borrowed:
    def __init__(self, url: Url, vendor: Vendor) -> None:
        self._vendor = vendor
        self._exchange = Exchange(url, (OSError, *vendor.failures))

    def _refusal(self, error: BaseException) -> Any:
        """The reply that the client raised for. Any other error is raised again."""
        if isinstance(error, Exception) and (answer := self._vendor.refusal(error)):
            return answer
        if is_overdue():
            self._vendor.leave_out(error)
        raise error


class BorrowedTransport(_Borrowed):
    """A blocking client limits each read but not the whole reply, so it runs on a thread that we can leave behind."""

    def __init__(self, url: Url, vendor: Vendor) -> None:
        super().__init__(url, vendor)
        self._threads = Workers("hybridsearcher-client", _MAX_CLIENT_THREADS)

    def send(self, request: Http, timeout: float) -> Any:
        work = self._threads.submit(copy_context().run, self._send, request, timeout)
        # A little longer, so that the client has left a hung host out before the next call picks one.
        if not ends_within(work, timeout * 1.04):
            work.cancel()
            raise self._exchange.too_late(_CLIENTS_HOST)
        return work.result()

    def _send(self, request: Http, timeout: float) -> Any:
        with self._exchange.attempt(_CLIENTS_HOST, timeout):
            try:
                answer = self._vendor.answer(self._vendor.perform(request, timeout))
            except Exception as error:
                answer = self._refusal(error)
        return self._exchange.reply(_CLIENTS_HOST, request, answer)

    def close(self) -> None:
        """The client is the caller's to close."""
        self._threads.close()


class AsyncBorrowedTransport(_Borrowed):
    async def send(self, request: Http, timeout: float) -> Any:
        with self._exchange.attempt(_CLIENTS_HOST, timeout):
            async with asyncio.timeout(timeout):  # aiohttp rounds its own limit up to a whole second.
                try:
                    answer = self._vendor.answer(await self._vendor.perform(request, timeout + 1))
                except (Exception, asyncio.CancelledError) as error:
                    answer = self._refusal(error)
        return self._exchange.reply(_CLIENTS_HOST, request, answer)

    async def close(self) -> None:
        """The client is the caller's to close."""
