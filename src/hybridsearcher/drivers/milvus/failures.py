"""What an error from Milvus or from gRPC means. The codes are those of the server's merr package."""

from __future__ import annotations

import re

from hybridsearcher.errors import (
    AuthError,
    DeadlineError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
    RequestTooLargeError,
    UnsupportedError,
)

_NOT_LOADED = (101, 103, 201, 202)
_NO_INDEX = 700
_MISSING = (100, 800)
_DENIED = (1400, 1401)
_BAD_INPUT = (102, 105, 109, 702, 802, 1100, 1101, 1102, 1700, 1701)
# Out of memory, too many requests, a rate limit and a late time tick: the request was turned away whole.
_THROTTLED = (3, 4, 8, 11)
_LEGACY_RATE_LIMIT = 49
# Not ready, a collection, channel or node that is recovering, and a second read that lost a race with a write.
_BUSY = (2, 106, 110, 503, 901, 902, 904, 905, 2200)
_LEGACY_ILLEGAL_ARGUMENT = 6
_LITE_NO_DATABASE = re.compile(r"database '.*' does not exist")
_TLS = re.compile(r"ssl|tls|handshake|certificate|peer name|hostname verification", re.IGNORECASE)


class NotLoadedError(EngineUnavailableError):
    """The collection must be loaded before it is read."""


class NoIndexError(UnsupportedError):
    """The collection has no index."""


def from_status(code: int, legacy_code: int, reason: str, retriable: bool) -> HybridSearchError:
    said = f"Milvus answered with error {code or legacy_code}: {reason[:400]!r}"
    if code in _MISSING or _LITE_NO_DATABASE.match(reason) or reason.startswith("can't find collection"):
        return IndexNotFoundError(said)
    if code in _NOT_LOADED or "collection not loaded" in reason[:80]:
        return NotLoadedError(said, transient=True)
    if code == _NO_INDEX:
        return NoIndexError(said)
    if code in _THROTTLED or legacy_code == _LEGACY_RATE_LIMIT:
        return EngineUnavailableError(said, throttled=True)
    if "exceed the limit size" in reason or "exceed the maxOutputSize" in reason:
        return RequestTooLargeError(said)
    if code in _DENIED:
        return AuthError(said)
    # A wrong metric, the sign of a collection that was created again, can come without its code.
    if code in _BAD_INPUT or code == legacy_code == _LEGACY_ILLEGAL_ARGUMENT or "metric type not match" in reason:
        return InvalidInputError(said)
    # Code 1 is "not ready" on the server, which marks it retriable, and any unexpected error on Lite.
    return EngineUnavailableError(said, transient=retriable or code in _BUSY)


def from_grpc(code: str, details: str, place: str, tls: bool) -> HybridSearchError:
    said = f"{code}: {details[:400]!r}"
    if code == "DEADLINE_EXCEEDED":
        return DeadlineError(f"Milvus at {place} did not answer in time.")
    if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
        return AuthError(f"Milvus at {place} refused the login or a privilege ({said}).")
    if code == "UNIMPLEMENTED":
        return UnsupportedError(f"The server at {place} is not Milvus, or lacks this call ({said}).")
    if code == "RESOURCE_EXHAUSTED" and "larger than max" in details:
        return RequestTooLargeError(f"The request or its reply is larger than Milvus allows ({said}).")
    if code == "RESOURCE_EXHAUSTED":
        return EngineUnavailableError(f"Milvus at {place} is limiting the rate of calls ({said}).", throttled=True)
    if code == "UNAVAILABLE" and tls and _TLS.search(details):
        return EngineUnavailableError(
            f"The TLS handshake with {place} failed ({said}). Give ?ca=FILE for a private authority, "
            "or ?tls=false for a server without TLS."
        )
    transient = code in ("UNAVAILABLE", "ABORTED", "CANCELLED", "INTERNAL")
    return EngineUnavailableError(f"The call to Milvus at {place} failed ({said}).", transient=transient)
