"""A search in the Query DSL."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias


class DslRequest(NamedTuple):
    body: dict[str, Any]
    parameters: dict[str, Any]
    """Those of the request's URL, such as `routing`."""


GivenRequest: TypeAlias = Mapping[str, Any] | tuple[Mapping[str, Any], Mapping[str, Any] | None]
