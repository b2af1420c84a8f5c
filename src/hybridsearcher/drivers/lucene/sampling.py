"""What only the documents can show of an index that other software made."""

from __future__ import annotations

from dataclasses import replace

from hybridsearcher.documents import value_at
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.remarks import ROUTING
from hybridsearcher.drivers.lucene.searching import search_all
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError


def with_routing(index: LuceneIndex) -> Steps[LuceneIndex]:
    """A mapping need not require routing for documents to have it."""
    if index.own or ROUTING in index.losses:
        return index
    try:
        [routed] = yield from search_all(
            index, [{"query": {"exists": {"field": "_routing"}}, "size": 1, "_source": False}]
        )
    except AuthError:  # The login may only write.
        return index
    return replace(index, notes=(*index.notes, ROUTING), losses=index.losses | {ROUTING}) if routed else index


def hidden_vectors(index: LuceneIndex) -> Steps[frozenset[str]]:
    """Without the mapping, only a document can show that `_source` leaves a vector out."""
    paths = [path for path in index.by_kind["dense"] if "*" not in path]
    bodies = [
        {"query": {"exists": {"field": path}}, "size": 1, "_source": {"includes": [path], **index.source_extras}}
        for path in paths
    ]
    samples = yield from search_all(index, bodies)
    sources = {path: hits[0].get("_source", {}) for path, hits in zip(paths, samples, strict=True) if hits}
    return frozenset(path for path, source in sources.items() if source.get(path, value_at(source, path)) is None)
