"""Reading an Elasticsearch or OpenSearch request body as the settings of a `Query`."""

from hybridsearcher.query.dsl.requests import is_request, is_unordered, settings_from_dsl

__all__ = ["is_request", "is_unordered", "settings_from_dsl"]
