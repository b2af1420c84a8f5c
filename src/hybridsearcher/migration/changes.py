"""Which of the source's documents have changed: by the engine's sequence numbers, or by a field that writers set."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from hybridsearcher.documents import value_at
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import F
from hybridsearcher.migration.reading import refresh
from hybridsearcher.migration.route import Route
from hybridsearcher.results import Description


def can_follow(route: Route, source: Description) -> bool:
    return route.updated_field is not None or "changes" in source.capabilities


def current_mark(route: Route, source: Description) -> Any:
    """A JSON value. A scan that starts after this call sees every change that `changed_since` it would not give."""
    if (path := route.updated_field) is None:
        return route.source.change_mark() if "changes" in source.capabilities else None
    if (kind := source.schema.leaf(path).kind) not in ("datetime", "int", "float"):
        raise InvalidInputError(f"updated_field must name a datetime or a number, unlike {path!r}.")
    refresh(route.source)
    # One mistyped date would otherwise put the mark beyond every later write.
    past = F(path) <= datetime.now(UTC) if kind == "datetime" else None
    hits = (route.described or route.source).search(where=past, sort=[f"-{path}"], limit=1, fields=[path])
    latest = value_at(hits[0].fields, path) if hits else None
    return latest.isoformat() if isinstance(latest, datetime) else latest


def changed_since(route: Route, mark: Any) -> dict[str, Any]:
    """The options of a scan that gives the documents changed at or after the mark."""
    if mark is None:
        return {}
    if route.updated_field is None:
        return {"cursor": mark}
    return {"where": F(route.updated_field) >= (datetime.fromisoformat(mark) if isinstance(mark, str) else mark)}
