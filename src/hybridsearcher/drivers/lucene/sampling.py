"""What only the documents can show of an index."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hybridsearcher.documents import value_at
from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.lucene.filters import matching
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.index_notes import ROUTING
from hybridsearcher.drivers.lucene.legs import LARGE_GRAPH
from hybridsearcher.drivers.lucene.searching import reply_to, search_all, total_of
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError, UnsupportedError
from hybridsearcher.schema import ScalarField

_SAMPLE = 200


class Sample(NamedTuple):
    lists: frozenset[str] = frozenset()
    """The paths at which one of the first documents has a list."""
    routed: bool = False
    """Whether any document has a routing value, which a mapping need not require."""


def sample(index: LuceneIndex, *, lists: bool) -> Steps[Sample]:
    if index.own:
        return Sample()
    leaves = index.schema.leaves
    # A list of objects shows in any field inside it. Other texts and vectors are large, and tell nothing.
    paths = [p for p, leaf in leaves.items() if isinstance(leaf, ScalarField) or ("." in p and leaf.kind == "text")]
    bodies: list[Json] = [{"query": {"exists": {"field": "_routing"}}, "size": 1, "_source": False}]
    if lists and paths:
        bodies.append({"size": min(_SAMPLE, index.limits.window), "query": matching([]), "_source": paths})
    try:
        routed, *samples = yield from search_all(index, bodies)
    except (AuthError, UnsupportedError, IndexChangedError):  # The login may only write, or the index is closed.
        return Sample()
    found = (path for hits in samples for hit in hits for path in _lists_in(hit.get("_source", {})))
    return Sample(frozenset(found), bool(routed))


def count_documents(index: LuceneIndex) -> Steps[None]:
    body = {"query": matching([]), "size": 0, "track_total_hits": LARGE_GRAPH}
    with suppress(AuthError, UnsupportedError, IndexChangedError):  # The call that follows finds these too.
        index.findings.documents = total_of((yield from reply_to(replace(index, write_alias=None), body)))


def _lists_in(source: Json, prefix: str = "") -> Iterator[str]:
    for name, value in source.items():
        if isinstance(value, list):
            yield prefix + name
        elif isinstance(value, dict):
            yield from _lists_in(value, f"{prefix}{name}.")


def with_routing(index: LuceneIndex) -> LuceneIndex:
    return (
        index
        if ROUTING in index.losses
        else replace(index, notes=(*index.notes, ROUTING), losses=index.losses | {ROUTING})
    )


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
