"""A copy that keeps the source's own definition and stored documents, so that its application's requests still work.

Both ends are swapped for views whose documents are the engine's stored text. Preflight, copy, follow and audit then
run as they always do.
"""

from __future__ import annotations

from dataclasses import replace

from hybridsearcher.errors import InvalidInputError
from hybridsearcher.migration.route import Route
from hybridsearcher.searcher import verbatim_obstacle, verbatim_views


def faithful_route(route: Route) -> Route:
    """The route as it is, unless it can be made faithful and the caller has not said otherwise."""
    if route.faithful is False:
        return route
    if (obstacle := _changes_documents(route) or verbatim_obstacle(route.whole_source, route.target)) is not None:
        if route.faithful:
            raise InvalidInputError(f"This copy cannot be faithful. {obstacle}")
        return route
    filters = [where for where in (route.source.scope, route.target_where) if where is not None]
    named = {test.path for where in filters for test in where.tests()} | {route.updated_field or "id"}
    names = {path.partition(".")[0] for path in named}
    filtered = {name: node for name, node in route.whole_source.describe().schema.tree.items() if name in names}
    old, new, align = verbatim_views(route.whole_source, route.target, filtered)
    return replace(
        route,
        source=old if route.source.scope is None else old.scoped(route.source.scope),
        whole_source=old,
        target=new,
        described=route.source,
        align=align,
        verbatim=filtered,
        same_model=frozenset(),
        forward=route.forward and faithful_route(route.forward),
    )


def _changes_documents(route: Route) -> str | None:
    options = {
        "schema": route.schema is not None,
        "rename": route.renames.moves,
        "transform": route.transform,
        "reembed": route.reembed,
        "chunks": route.chunks,
        "keywords": route.keywords,
        "target_fields": route.target_fields,
    }
    return next((f"It is given {name}, which changes the documents." for name, given in options.items() if given), None)
