"""Sending requests through a vendor client's own connections, below its retries, sniffing and serialisers."""

from __future__ import annotations

import asyncio
import inspect
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any

from hybridsearcher.drivers.contract import Target
from hybridsearcher.drivers.interrupts import interruptible
from hybridsearcher.drivers.lucene.failures import check_whole, error_for
from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.lucene.replies import parse
from hybridsearcher.drivers.lucene.vendor import DEFAULT_PORT, Vendor, authorization
from hybridsearcher.drivers.lucene.wire import Wire
from hybridsearcher.drivers.sockets import deadline
from hybridsearcher.errors import DeadlineError, EngineUnavailableError, HybridSearchError


class _Exchange:
    def __init__(self, vendor: Vendor, target: Target) -> None:
        self._vendor = vendor
        self._owned = target.client is None
        url = target.url
        self._place = f"{url.host}:{url.port or DEFAULT_PORT}" if self._owned else "the client's host"
        self._plain = self._owned and not url.tls
        self._secrets = [*url.secrets, *(value.split()[-1] for value in authorization(url).values())]

    @contextmanager
    def _attempt(self, timeout: float) -> Iterator[None]:
        """Sets the deadline of one request, and turns whatever it fails with into this library's error."""
        token = deadline.set(time.monotonic() + timeout)
        try:
            yield
        except Exception as error:
            failure = self._failure(error)
            try:
                raise failure
            finally:
                failure.__context__ = None  # It may hold the login.
        finally:
            deadline.reset(token)

    @contextmanager
    def _node(self) -> Iterator[Any]:
        """The client's next node. The caller's pool is told how it fared, so that a retry goes to another."""
        node = self._vendor.node()
        try:
            yield node
        except Exception:
            if not self._owned and not _is_overdue():
                self._vendor.pool().mark_dead(node)
            raise
        if not self._owned:
            self._vendor.pool().mark_live(node)

    def _too_late(self) -> DeadlineError:
        return DeadlineError(f"{self._place} did not answer in time.")

    def _reply(self, request: Http, answer: Answer) -> Any:
        status, headers, data = answer
        if status in request.tolerated:
            return None
        reply = parse(data, request.vectors)
        if status >= 300:
            error = (
                reply.get("error") or reply.get("message") or reply.get("Message") if isinstance(reply, dict) else None
            )
            raise self._scrubbed(error_for(status, error, _retry_after(headers)))
        if not isinstance(reply, dict):
            raise EngineUnavailableError(
                f"The reply from {self._place} is cut off, or is not a search engine's JSON.",
                transient=data[:1] in (b"{", "{", b"", ""),
            )
        if request.method == "POST":  # Other replies have index names as keys.
            check_whole(reply)
        return reply

    def _scrubbed(self, error: HybridSearchError) -> HybridSearchError:
        """A gateway may quote the login that it refused."""
        message = str(error)
        for secret in self._secrets:
            message = message.replace(secret, "***")
        error.args = (message,)
        return error

    def _failure(self, error: Exception) -> HybridSearchError:
        causes = list(_chain(error))
        failure: HybridSearchError
        handshake = next((cause for cause in causes if _is_handshake_failure(cause)), None)
        if handshake is not None:
            failure = EngineUnavailableError(
                f"The TLS handshake with {self._place} failed: {handshake}. "
                "Add ?ca=FILE for a private certificate authority, or ?tls=false for a server without TLS."
            )
        elif _is_overdue():
            failure = self._too_late()
        else:
            root = causes[-1]
            hung_up = type(root).__name__ in ("RemoteDisconnected", "ServerDisconnectedError")
            hint = " If the server expects TLS, add ?tls=true." if hung_up and self._plain else ""
            detail = f": {root}" if isinstance(root, OSError) else ""
            failure = EngineUnavailableError(
                f"The connection to {self._place} failed ({type(root).__name__}{detail}).{hint}", transient=True
            )
        if not any(map(self._holds_login, causes)):
            failure.__cause__ = error
        return self._scrubbed(failure)

    def _holds_login(self, error: BaseException | None) -> bool:
        """Some of aiohttp's errors hold the request's headers, and others a broken reply, which may quote them."""
        if error is None:
            return False
        held = f"{error.args} {vars(error)}"
        quoted = hasattr(error, "request_info") or any(secret in held for secret in self._secrets)
        return quoted or self._holds_login(error.__context__)


class SyncTransport(_Exchange):
    """For a client of our own."""

    def __init__(self, vendor: Vendor, target: Target) -> None:
        super().__init__(vendor, target)
        node = vendor.node()
        agent = {"user-agent": node.headers["user-agent"], "accept": "application/json"}
        self._wire = Wire(node.pool, agent | authorization(target.url))

    def send(self, request: Http, timeout: float) -> Any:
        with self._attempt(timeout):
            answer = self._wire.exchange(request)
        return self._reply(request, answer)

    def close(self) -> None:
        self._vendor.client.close()


class BorrowedTransport(_Exchange):
    """For the caller's blocking client, which limits each read but not the whole reply, and is not ours to change."""

    def send(self, request: Http, timeout: float) -> Any:
        outcome: Future[Any] = Future()
        threading.Thread(target=self._send_to, args=(outcome, request, timeout), daemon=True).start()
        ended = threading.Event()
        outcome.add_done_callback(lambda _: ended.set())
        with interruptible(ended.set):
            ended.wait(timeout)
        if not outcome.done():
            raise self._too_late()
        return outcome.result()

    def _send_to(self, outcome: Future[Any], request: Http, timeout: float) -> None:
        try:
            with self._attempt(timeout), self._node() as node:
                answer = self._vendor.answer(self._vendor.perform(node, request, max(timeout, 0.001)))
            outcome.set_result(self._reply(request, answer))
        except Exception as error:
            outcome.set_exception(error)

    def close(self) -> None:
        """It is the caller's to close."""


class AsyncTransport(_Exchange):
    async def send(self, request: Http, timeout: float) -> Any:
        with self._attempt(timeout):
            async with asyncio.timeout(timeout):  # aiohttp rounds its own limit up to a whole second.
                await self._vendor.prepare()
                with self._node() as node:
                    if self._owned and node.session is None:
                        await _open_session(node)
                    answer = self._vendor.answer(await self._vendor.perform(node, request, timeout + 1))
        return self._reply(request, answer)

    async def close(self) -> None:
        if self._owned:
            await self._vendor.prepare()
            await self._vendor.client.close()


async def _open_session(node: Any) -> None:
    """Left to itself, aiohttp sends a GET, PUT or DELETE again when the connection drops: even one that creates."""
    if inspect.isawaitable(opening := node._create_aiohttp_session()):
        await opening
    node.session._retry_connection = False


def _is_overdue() -> bool:
    return time.monotonic() >= deadline.get() - 0.002  # A timer can fire that much early.


def _retry_after(headers: Mapping[str, str]) -> float | None:
    text = headers.get("retry-after", "")
    try:
        return float(text) if text.isdigit() else max(0.0, parsedate_to_datetime(text).timestamp() - time.time())
    except ValueError:
        return None


def _chain(error: BaseException) -> Iterator[BaseException]:
    """The error and what it wraps, outermost first. The vendors keep that in several places."""
    seen: set[int] = set()
    current: BaseException | None = error
    while current is not None and id(current) not in seen:
        seen.add(id(current))
        yield current
        wrapped = [current.__cause__, *getattr(current, "errors", ()), *current.args]
        current = next((item for item in wrapped if isinstance(item, BaseException)), None)


def _is_handshake_failure(error: BaseException) -> bool:
    """A TLS connection that is merely dropped is a reset like any other."""
    dropped = isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError)
    return isinstance(error, ssl.SSLError | ssl.CertificateError) and not dropped
