"""Embedding documents and queries, and recording where an index's vectors come from."""
