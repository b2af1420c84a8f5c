"""The engines' error replies as this library's errors."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.searches import FusionRefusedError, Refusal
from hybridsearcher.errors import (
    AuthError,
    EngineUnavailableError,
    HybridSearchError,
    IndexNotFoundError,
    InvalidInputError,
    RequestTooLargeError,
    UnsupportedError,
)

BUSY = (429, 502, 503, 504)
NO_IDS = (
    "This Amazon OpenSearch Serverless collection takes no document ids. "
    "Use a search collection, or a NextGen vector collection."
)
_LONGEST_REASON = 400
_NO_LICENCE = re.compile(r"license is non-compliant for \[(Reciprocal Rank Fusion|linear retriever)")
_NO_MODULE = re.compile(
    r"unknown retriever \[(rrf|linear)\]|unknown query \[hybrid\]|no \[query\] registered for \[hybrid\]"
    r"|Invalid processor type (score-ranker|normalization)-processor|hybrid query is (currently )?disabled",
    re.IGNORECASE,
)
_CLAUSE_CAP = re.compile(r"maxClauseCount is set to (\d+)")
_DISK_FULL = re.compile(r"flood-stage watermark|index read-only / allow delete")
_MULTI_ACTION = re.compile(r"no permissions for \[indices:data/(read/mget|read/msearch|write/bulk)\]")
_EXPIRED = ("search_context_missing_exception", "No search context found")


class ClauseLimitError(InvalidInputError):
    """The query has more clauses than the engine allows."""


class IndexExistsError(InvalidInputError):
    """An index or alias already has the name."""


class RefusedError(InvalidInputError):
    """Any other HTTP 400. `detail` is the reply's own account of it."""

    detail: Any = None


class NoIdsError(UnsupportedError):
    """The service chooses every `_id` itself, so a document could never be replaced."""


class SnapshotExpiredError(InvalidInputError):
    """The engine no longer holds a scan's point in time."""


def _causes(error: Any) -> Iterator[str]:
    """Every "type: reason" in an error, outermost first. Some replies give a bare string in place of an object."""
    if isinstance(error, str):
        yield error
    elif isinstance(error, list):
        for item in error:
            yield from _causes(item)
    elif isinstance(error, dict):
        if isinstance(error.get("reason"), str):
            yield f"{error.get('type', 'error')}: {error['reason']}"
        for key in ("root_cause", "failed_shards", "suppressed", "caused_by"):
            yield from _causes(error.get(key))
        if isinstance(error.get("reason"), dict):
            yield from _causes(error["reason"])


def reason_of(error: Any) -> str:
    """The outermost and the innermost cause, on one line."""
    causes = [cause for cause in _causes(error) if not cause.endswith("all shards failed")] or ["no reason given"]
    return "; ".join(" ".join(cause[:_LONGEST_REASON].split()) for cause in dict.fromkeys([causes[0], causes[-1]]))


def error_for(status: int, error: Any, retry_after: float | None = None) -> HybridSearchError:
    everything, reason = "\n".join(_causes(error)), reason_of(error)
    if status == 403 and _NO_LICENCE.search(everything):
        return FusionRefusedError(Refusal("licence", f"This cluster's licence does not cover fusion ({reason})."))
    if status == 400 and _NO_MODULE.search(everything):
        return FusionRefusedError(Refusal("no_fusion_module", f"This cluster has no such fusion ({reason})."))
    if cap := _CLAUSE_CAP.search(everything):  # OpenSearch may give this as a 500.
        return ClauseLimitError(
            f"The query is past the engine's limit of {int(cap[1]):,} clauses (maxClauseCount). "
            "Each word counts once a field, as does each sparse dimension and each test of a filter."
        )
    if status == 413:
        return RequestTooLargeError("The request is past the engine's size limit (http.max_content_length).")
    if _DISK_FULL.search(everything):  # It comes as a 429, but waiting does not cure it.
        return EngineUnavailableError(f"The engine takes no writes until its disk has room ({reason}).")
    if any(sign in everything for sign in _EXPIRED):
        return SnapshotExpiredError("The cursor has expired: the engine no longer holds its snapshot. Scan again.")
    if status == 404 and "index_not_found_exception" in everything:
        return IndexNotFoundError(f"The index does not exist ({reason}).")
    if "resource_already_exists_exception" in everything or "already exists as alias" in everything:
        return IndexExistsError(f"The index already exists ({reason}).")
    if ("cluster_block_exception" in everything and status in (400, 403)) or "index_closed_exception" in everything:
        return UnsupportedError(f"The index is closed or blocked ({reason}).")
    if status in (401, 403):
        what = "The login was refused" if status == 401 else "The login lacks a privilege"
        hint = (
            " Give its role the cluster permission cluster_composite_ops." if _MULTI_ACTION.search(everything) else ""
        )
        return AuthError(f"{what} (HTTP {status}, {reason}).{hint}")
    if "Document ID is not supported" in everything:
        return NoIdsError(f"Writing needs the capability 'write', which this index lacks. {NO_IDS}")
    if "KNN features not supported" in everything:
        return UnsupportedError(f"This collection holds no vectors. Use a vector search collection ({reason}).")
    if status in (400, 409):
        refused = RefusedError(f"The engine refused the request ({reason}).")
        refused.detail = error
        return refused
    if status < 500 and status not in (408, 429):
        return UnsupportedError(f"The server does not serve this request (HTTP {status}, {reason}).")
    return EngineUnavailableError(
        f"The engine {'is overloaded or not ready' if status in BUSY else 'failed'} (HTTP {status}, {reason}).",
        transient=status in (408, *BUSY),
        throttled=status == 429,
        retry_after=retry_after,
    )


def proxy_refusal(place: str, status: int) -> HybridSearchError:
    message = f"The connection to {place} was refused by that proxy (HTTP {status})."
    if status == 407:
        return AuthError(f"{message} Give its login in HTTPS_PROXY.")
    return EngineUnavailableError(f"{message} To go around it, name the host in NO_PROXY.", transient=status in BUSY)


def check_whole(reply: Json) -> None:
    """Raise for a failure that came inside an HTTP 200: of a shard, or of one document."""
    for document in reply.get("docs", ()):
        if "error" in document:
            raise error_for(_status_of(document["error"]), document["error"])
    if (shards := reply.get("_shards")) and shards.get("failed"):
        failure = error_for(500, shards.get("failures"))
        if not isinstance(failure, EngineUnavailableError):
            raise failure
        raise EngineUnavailableError(
            f"{shards['failed']} shard(s) failed, so the result would be partial ({reason_of(shards.get('failures'))})."
        )
    if reply.get("timed_out"):
        raise EngineUnavailableError("The search timed out on a shard, so the result would be partial.")


def _status_of(error: Any) -> int:
    """`_mget` gives each document's error without a status."""
    kind = error.get("type", "") if isinstance(error, dict) else ""
    return {
        "index_not_found_exception": 404,
        "security_exception": 403,
        "illegal_argument_exception": 400,
        "no_shard_available_action_exception": 503,
    }.get(kind, 429 if kind.endswith("rejected_execution_exception") else 500)
