"""Several searches in one `_msearch` request."""

from __future__ import annotations

from collections.abc import Sequence

from hybridsearcher.drivers.lucene.failures import check_whole, error_for
from hybridsearcher.drivers.lucene.http import Http, Json, encode_lines
from hybridsearcher.drivers.steps import Backoff, Steps
from hybridsearcher.errors import EngineUnavailableError, RequestTooLargeError


def multi_search(path: str, header: Json, bodies: Sequence[Json]) -> Steps[list[Json]]:
    """The reply to each body. Only the searches that the engine turned away are sent again."""
    found: dict[int, Json] = {}
    attempt = 0
    while waiting := [at for at in range(len(bodies)) if at not in found]:
        busy = None
        replies = yield from _send(path, header, [bodies[at] for at in waiting])
        for at, reply in zip(waiting, replies, strict=True):
            if "error" not in reply:
                check_whole(reply)
                found[at] = reply
                continue
            busy = error_for(reply.get("status", 500), reply["error"])
            if not (isinstance(busy, EngineUnavailableError) and busy.transient):
                raise busy
        if busy is not None:
            yield Backoff(attempt := attempt + 1, busy)
    return [found[at] for at in range(len(bodies))]


def _send(path: str, header: Json, bodies: Sequence[Json]) -> Steps[list[Json]]:
    lines = encode_lines(line for body in bodies for line in (header, body))
    try:
        replies: list[Json] = (yield Http("POST", f"{path}/_msearch", lines, lines=True)).get("responses", [])
    except RequestTooLargeError:
        if not (half := len(bodies) // 2):
            raise
        return (yield from _send(path, header, bodies[:half])) + (yield from _send(path, header, bodies[half:]))
    if len(replies) != len(bodies):
        raise EngineUnavailableError(f"The engine answered {len(replies)} of {len(bodies)} searches.")
    return replies
