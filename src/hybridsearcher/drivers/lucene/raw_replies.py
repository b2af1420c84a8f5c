"""Parsing a reply's hits while each `_source` stays the bytes that it came as."""

from typing import Any, TypedDict

import msgspec


class _Hit(TypedDict, total=False):
    _index: str
    _id: str
    _routing: str
    _source: msgspec.Raw
    sort: list[Any]
    found: bool
    error: Any


class _Hits(TypedDict, total=False):
    hits: list[_Hit]


class _Reply(TypedDict, total=False):
    took: int
    timed_out: bool
    _shards: dict[str, Any]
    pit_id: str
    hits: _Hits
    docs: list[_Hit]


_decode = msgspec.json.Decoder(_Reply).decode


def parse_around_sources(data: bytes | str) -> Any:
    """None for anything but the hits of a search or a multi-get."""
    try:
        reply = _decode(data)
    except ValueError:
        return None
    return reply if "hits" in reply or "docs" in reply else None
