"""What every transport makes of a reply or a failure."""

from __future__ import annotations

import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hybridsearcher.drivers.lucene.failures import check_whole, error_for
from hybridsearcher.drivers.lucene.hosts import Hosts, authorization
from hybridsearcher.drivers.lucene.http import Answer, Http
from hybridsearcher.drivers.lucene.replies import read_reply
from hybridsearcher.drivers.lucene.wire import HungUpError
from hybridsearcher.drivers.sockets import deadline
from hybridsearcher.errors import DeadlineError, EngineUnavailableError, HybridSearchError
from hybridsearcher.url import Url

# The vendors' clients report whatever goes wrong in a request, in a signer for one, as a failed connection.
_BUGS = (TypeError, AttributeError, NameError, LookupError, ImportError, AssertionError, NotImplementedError)


class Exchange:
    """`failures` are the errors that mean a broken connection or reply. `place` names the host in messages."""

    def __init__(self, url: Url, failures: tuple[type[Exception], ...], hosts: Hosts | None = None) -> None:
        self._failures = failures
        self._plain = hosts is not None and not url.tls
        logins = [authorization(url), *(host.proxy.headers for host in (hosts.all if hosts else ()) if host.proxy)]
        self._secrets = [*url.secrets, *(value.split()[-1] for login in logins for value in login.values())]

    @contextmanager
    def attempt(self, place: object, timeout: float) -> Iterator[None]:
        """Sets the deadline of one request, and turns whatever it fails with into this library's error."""
        token = deadline.set(time.monotonic() + timeout)
        try:
            yield
        except HybridSearchError:
            raise
        except Exception as error:
            failure = self._failure(place, error)
            try:
                raise failure
            finally:
                failure.__context__ = None  # It may hold the login.
        finally:
            deadline.reset(token)

    def too_late(self, place: object) -> DeadlineError:
        return DeadlineError(f"There was no answer in time from {place}.")

    def reply(self, place: object, request: Http, answer: Answer) -> Any:
        status, headers, data = answer
        if status in request.tolerated:
            return None
        reply = read_reply(data, request)
        if status >= 300:
            body = reply if isinstance(reply, dict) else {}
            error = body.get("error") or body.get("message") or body.get("Message")
            raise self._scrubbed(error_for(status, error, _retry_after(headers)))
        if not isinstance(reply, dict):
            raise EngineUnavailableError(
                f"The reply from {place} is cut off, or is not a search engine's JSON.",
                transient=not data or (isinstance(data, bytes | str) and data[:1] in (b"{", "{")),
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

    def _failure(self, place: object, error: Exception) -> HybridSearchError:
        causes = list(_chain(error))
        root = causes[-1]
        failure: HybridSearchError
        if handshake := next(filter(_is_handshake_failure, causes), None):
            failure = EngineUnavailableError(
                f"The TLS handshake with {place} failed: {handshake}. "
                "Add ?ca=FILE for a private certificate authority, or ?tls=false for a server without TLS."
            )
        elif isinstance(root, _BUGS) or not isinstance(error, self._failures):
            failure = EngineUnavailableError(f"The request could not be made ({type(root).__name__}: {root}).")
        elif is_overdue():
            failure = self.too_late(place)
        else:
            hint = " If the server expects TLS, add ?tls=true." if self._plain and isinstance(root, HungUpError) else ""
            detail = f": {root}" if isinstance(root, OSError) else ""
            failure = EngineUnavailableError(
                f"The connection to {place} failed ({type(root).__name__}{detail}).{hint}", transient=True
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


def is_overdue() -> bool:
    return time.monotonic() >= deadline.get() - 0.002  # A timer can fire that much early.


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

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
