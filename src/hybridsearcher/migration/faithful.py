"""Copying between OpenSearch and Elasticsearch so that the application's own requests work on the target."""

from __future__ import annotations

from hybridsearcher.migration.route import Route


def faithful_route(route: Route) -> Route:
    return route
