"""A search as a value: its arguments, its legs and facets, and reading one from an engine's own request."""
