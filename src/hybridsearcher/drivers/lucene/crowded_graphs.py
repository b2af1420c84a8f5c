"""Noticing many equal vectors that were indexed as they are, by other software or by release 0.3.0.

They cut other documents off the graph (see `duplicate_vectors`), and a search that misses one usually shows no sign of
it. So a random sample of the vectors is read. A field found crowded is searched exactly, if that is affordable.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from time import monotonic

import numpy as np

from hybridsearcher.documents import Projection, value_at
from hybridsearcher.drivers.lucene.filters import matching, none_of
from hybridsearcher.drivers.lucene.index import DIGESTS, LuceneIndex
from hybridsearcher.drivers.lucene.legs import should_fill
from hybridsearcher.drivers.lucene.searching import count, hits_of, reply_to, total_of
from hybridsearcher.drivers.lucene.sources import source_filter, to_documents
from hybridsearcher.drivers.searches import DenseLeg, EngineLeg
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.fusion import Ranked

_SAMPLE = 256
_HARMFUL_COPIES = 64  # Groups of 40 hid nothing, and groups of 300 hid up to a third of the other documents.
_MOST_FOR_EXACT = 100_000
_SAMPLE_LIFETIME = 600.0


def unsampled(index: LuceneIndex, legs: Iterable[EngineLeg]) -> list[str]:
    if DIGESTS in index.helpers and not index.findings.foreign:
        return []
    paths = dict.fromkeys(leg.path for leg in legs if should_fill(leg) and leg.path in index.schema.leaves)
    return [path for path in paths if monotonic() >= index.findings.next_sample.get(path, 0)]


def sample(index: LuceneIndex, path: str) -> Steps[None]:
    if path not in index.unreadable:
        shifted = [none_of([{"exists": {"field": DIGESTS}}])] if DIGESTS in index.helpers else []
        holders = matching([{"exists": {"field": path}}, *shifted])
        body = {
            "query": {"function_score": {"query": holders, "random_score": {}, "boost_mode": "replace"}},
            "size": min(_SAMPLE, index.limits.window),
            "track_total_hits": True,
            "_source": source_filter(index, Projection((path,))),
        }
        reply = yield from reply_to(index, body)
        vectors = [value_at(document, path) for document in to_documents(index, hits_of(reply))]
        copies = Counter(np.asarray(vector, np.float32).tobytes() for vector in vectors if vector is not None)
        # Two alike may be chance.
        if (most := max(copies.values(), default=0)) > 2 and most * total_of(reply) >= _HARMFUL_COPIES * len(vectors):
            yield from mark(index, path)
    index.findings.next_sample[path] = monotonic() + _SAMPLE_LIFETIME


def shows_copies(index: LuceneIndex, leg: DenseLeg, found: Ranked) -> bool:
    """Whether the leg met a crowd that the sample missed, as it will in a large index."""
    if leg.path in index.findings.crowded or leg.path not in index.findings.next_sample:
        return False
    scores = found.scores or ()
    return any(first == last for first, last in zip(scores, scores[_HARMFUL_COPIES - 1 :], strict=False))


def mark(index: LuceneIndex, path: str) -> Steps[None]:
    index.findings.crowded[path] = (yield from count(index, None)) <= _MOST_FOR_EXACT


def needs_widening(index: LuceneIndex, leg: EngineLeg) -> bool:
    return should_fill(leg) and index.findings.crowded.get(leg.path, False)


def notes(index: LuceneIndex, legs: Iterable[EngineLeg]) -> Iterator[str]:
    remedy = "Run `hybridsearcher upgrade URL`" if index.own else "Copy it into an index that create makes"
    for path in dict.fromkeys(leg.path for leg in legs if isinstance(leg, DenseLeg) and not leg.exact):
        if (widened := index.findings.crowded.get(path)) is not None:
            effect = (
                "it is searched as thoroughly as the engine can" if widened else "only exact=True is sure to find them"
            )
            yield f"{path!r} holds many equal vectors, which can hide other documents, so {effect}. {remedy}."
