"""Several searches in one `_msearch` request."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.drivers.lucene.failures import check_whole, error_for
from hybridsearcher.drivers.lucene.http import Http, Json, encode_lines
from hybridsearcher.drivers.steps import Backoff, Steps
from hybridsearcher.errors import EngineUnavailableError, HybridSearchError, RequestTooLargeError


def multi_search(path: str, searches: Sequence[tuple[Json, Json]]) -> Steps[list[Json]]:
    """The reply to each header and body. If one of them fails, that is raised."""
    replies = []
    for outcome in (yield from each_reply(path, searches)):
        if isinstance(outcome, HybridSearchError):
            raise outcome
        replies.append(outcome)
    return replies


def each_reply(path: str, searches: Sequence[tuple[Json, Json]]) -> Steps[list[Json | HybridSearchError]]:
    """The reply to each header and body, or its error. Only the searches that were turned away are sent again."""
    found: dict[int, Json | HybridSearchError] = {}
    attempt = 0
    while waiting := [at for at in range(len(searches)) if at not in found]:
        busy = None
        replies = yield from _send(path, [searches[at] for at in waiting])
        for at, reply in zip(waiting, replies, strict=True):
            if "error" not in reply:
                check_whole(reply)
                found[at] = reply
                continue
            error = error_for(reply.get("status", 500), reply["error"])
            if isinstance(error, EngineUnavailableError) and error.transient:
                busy = error
            else:
                found[at] = error
        if busy is not None:
            yield Backoff(attempt := attempt + 1, busy)
    return [found[at] for at in range(len(searches))]


def _send(path: str, searches: Sequence[tuple[Json, Json]]) -> Steps[list[Json]]:
    lines = encode_lines(line for search in searches for line in search)
    try:
        replies: list[Json] = (yield Http("POST", f"{path}/_msearch", lines, lines=True)).get("responses", [])
    except RequestTooLargeError:
        if not (half := len(searches) // 2):
            raise
        return (yield from _send(path, searches[:half])) + (yield from _send(path, searches[half:]))
    if len(replies) != len(searches):
        raise EngineUnavailableError(f"The engine answered {len(replies)} of {len(searches)} searches.")
    return replies
