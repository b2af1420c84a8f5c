"""A reply's JSON as values."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson

from hybridsearcher.documents import put_at, value_at
from hybridsearcher.drivers.lucene.http import Http, Json
from hybridsearcher.values import packed

REPLY_BYTES = "_bytes"
"""Added to the reply to a search: its length, from which a scan sizes its next page."""
_HIT_START = b'{"_index":'


def read_reply(data: Any, request: Http) -> Any:
    """From a reply's body, or from what a caller's client has made of it."""
    if isinstance(data, bytes | str):
        reply = _with_raw_sources(data) if request.verbatim else parse(data, request.vectors)
        if isinstance(reply, dict) and "took" in reply and "hits" in reply:
            reply[REPLY_BYTES] = len(data)
        return reply
    if request.verbatim:
        return read_reply(_text_of(data), request)
    match data:
        case {"took": _, "hits": {"hits": [{"_source": _, "sort": _}, *_]}}:
            data[REPLY_BYTES] = len(_text_of(data))
    return data


def _with_raw_sources(data: bytes | str) -> Any:
    from hybridsearcher.drivers.lucene.raw_replies import parse_around_sources

    return parse_around_sources(data) or parse(data)


def _text_of(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # A lone surrogate, or an integer beyond 64 bits.
        return json.dumps(value).encode()


def parse(data: bytes | str, vectors: Sequence[str] = ()) -> Any:
    """None if it is not JSON. `vectors` are paths in the hits' `_source`, whose lists may then come as arrays."""
    if vectors:
        with suppress(orjson.JSONDecodeError):
            return _hit_by_hit(data.encode(errors="surrogatepass") if isinstance(data, str) else data, vectors)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data)  # It also takes the lone surrogates that other software can store.
        except ValueError:
            return None


def _hit_by_hit(data: bytes, vectors: Sequence[str]) -> Any:
    """Twice as quick as making all of a page's floats at once, since each hit's reuse the memory of the last one's.

    Text cannot hold `_HIT_START`, as its quotes are escaped. An object inside a document can, but a cut there leaves
    the piece before it unclosed, which raises.
    """
    head, *pieces = data.split(_HIT_START)
    if len(pieces) < 2:
        return orjson.loads(data)
    reply = orjson.loads(head + _HIT_START + pieces.pop())
    match reply:
        case {"docs": [{"_index": _}] as hits} | {"hits": {"hits": [{"_index": _}] as hits}}:
            hits[:0] = [_with_arrays(orjson.loads(_HIT_START + piece[:-1]), vectors) for piece in pieces]
            return reply
    return orjson.loads(data)


def _with_arrays(hit: Json, vectors: Sequence[str]) -> Json:
    source = hit.get("_source", {})
    for path in vectors:
        if type(numbers := value_at(source, path)) is list:
            with suppress(struct.error, OverflowError):
                put_at(source, path, packed(numbers))
    return hit
