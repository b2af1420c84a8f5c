"""What an engine may be able to do, by name. Drivers declare these, and the searcher refuses the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeAlias

from hybridsearcher.schema import DenseField, Schema, TextField

Capability: TypeAlias = str

CAPABILITIES: dict[Capability, str] = {
    "create": "create and drop an index",
    "write": "write documents",
    "delete": "delete documents",
    "count": "count documents",
    "scan": "scan documents",
    "reopen": "be reached by a second searcher",
    "cosine": "compare vectors by cosine",
    "ip": "compare vectors by inner product",
    "exact": "search vectors exactly",
    "sparse": "hold sparse vectors",
    "boosts": "boost text fields",
    "match_all": "require every word of a text",
    "matches": "find every match of a text or sparse leg, for totals, facets and sorting",
    "engine_highlights": "highlight fields that the engine's own analyser indexes",
    "analysis": "store the terms of hybridsearcher's analyser",
    "phrase": "match a phrase",
    "best_field": "score by the best text field",
    "prefix": "match an unfinished word",
    "typos": "allow for typos",
    "operators": "require phrases and exclude words",
    "engine_queries": "apply phrases, prefixes and the like to a field that the engine analyses itself",
    "upgrade": "upgrade an index in place",
    "optional_vectors": "hold a document that lacks a vector",
    "dates": "hold dates",
    "number_lists": "hold lists of numbers",
    "text_lists": "hold a list of strings in a text field",
    "key_filters": "filter on the undeclared keys of an object",
    "update": "change some fields of a document atomically",
    "conditional_updates": "merge an object, or renew a vector from stored text, in an update",
    "scoped_writes": "make a write depend on a filter",
    "add_fields": "add fields to an index",
    "changes": "list the documents written since a mark",
    "dsl": "run request bodies in the Query DSL",
    "verbatim": "give and take its own definition and stored documents, for a faithful copy",
    "nul": "store NUL in ids and values",
    "odd_names": "take any field name, such as one with quotes or spaces",
}
"""Each name, with words that follow "can" or "cannot"."""

BASIC_CAPABILITIES = frozenset(
    {"create", "write", "delete", "count", "scan", "reopen", "cosine", "ip", "exact", "sparse", "boosts", "match_all"}
    | {"nul", "odd_names"}
)
"""What a driver has unless it declares otherwise. This never grows, so a driver is never sent an option that is newer
than it is."""

TEXT_CAPABILITIES = frozenset({"analysis", "phrase", "best_field", "prefix", "typos", "operators"})
"""What a driver has once it stores the analyser's terms and runs all of a `TermQuery`."""

DOCUMENT_CAPABILITIES = frozenset(
    {"optional_vectors", "dates", "number_lists", "text_lists", "key_filters", "update", "scoped_writes", "add_fields"}
    | {"conditional_updates"}
)
"""Those for the types and the writes that applications need beyond the basic ones."""


def needs_of_schema(schema: Schema) -> Iterator[tuple[Capability, str]]:
    """The capabilities that an index with this schema needs, each with the path of a field that needs it."""
    for path, leaf in schema.leaves.items():
        if isinstance(leaf, TextField) and leaf.analysis_options:
            yield "analysis", path
        if path in schema.vectors and path not in schema.required_vectors:
            yield "optional_vectors", path
        if leaf.kind in ("date", "list[int]", "list[float]"):
            yield "dates" if leaf.kind == "date" else "number_lists", path
        if leaf.kind == "sparse":
            yield "sparse", path
        if isinstance(leaf, DenseField) and leaf.metric != "l2":
            yield leaf.metric, path
