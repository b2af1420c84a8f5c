"""An HTTP request as data, and the index name that goes in its path."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import quote

import orjson

from hybridsearcher.drivers.steps import Request
from hybridsearcher.errors import InvalidInputError, shown

Json: TypeAlias = dict[str, Any]
Answer: TypeAlias = tuple[int, Mapping[str, str], Any]
"""A reply's status, its headers by their lower-case names, and its body, which a caller's client has parsed."""

MAX_NAME_BYTES = 255
# Even percent-encoded, these would make a name a pattern, a list, date arithmetic, a remote cluster or an endpoint.
_NOT_ONE_NAME = re.compile(r'^[-_+]|^\.\.?$|[\\/*?"<>|,#: \x00-\x1f]')
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_UTC_Z


@dataclass(slots=True)
class Http(Request):
    """The reply is the parsed body. A failure raises, unless its status is `tolerated`: the reply is then None."""

    method: str
    target: str
    body: bytes | None = None
    lines: bool = False
    tolerated: tuple[int, ...] = ()
    idempotent: bool = True
    vectors: Sequence[str] = ()
    """The dense fields that the reply's hits hold."""
    verbatim: bool = False
    """Whether each hit's `_source` is wanted as JSON text."""

    @property
    def repeatable(self) -> bool:
        return self.idempotent

    @property
    def media_type(self) -> str:
        return "application/x-ndjson" if self.lines else "application/json"

    def show(self) -> Json:
        shown_request: Json = {"method": self.method, "path": self.target}
        if self.body is not None:
            values = [orjson.loads(line) for line in self.body.splitlines()]
            shown_request["body"] = values if self.lines else values[0]
        return shown_request


def encode(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=_OPTIONS)
    except orjson.JSONEncodeError as error:
        raise InvalidInputError(f"engine_options must hold only JSON values: {error}.") from error


def encode_lines(values: Iterable[object]) -> bytes:
    return b"\n".join([*map(encode, values), b""])


def index_path(name: str) -> str:
    """The path of exactly this index or alias."""
    if _NOT_ONE_NAME.search(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise InvalidInputError(
            f"{shown(name)} cannot name one index. A name has at most {MAX_NAME_BYTES} bytes, does not start with "
            '_ - or +, is not . or .., and holds no space or any of \\ / * ? " < > | , # :'
        )
    return f"/{quote(name, safe='')}"
