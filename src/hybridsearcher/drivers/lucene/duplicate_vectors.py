"""Keeping many copies of one vector from cutting documents off an HNSW graph.

Lucene links a vector to a neighbour only if no earlier neighbour is as close to that one, so a copy links to nothing
but another copy. Many copies then trap searches, and the insertions that would have linked other documents. So
past the first few, each copy is indexed with a little noise, and the document keeps the vector that was written.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hybridsearcher.documents import value_at
from hybridsearcher.drivers.lucene.filters import matching, none_of
from hybridsearcher.drivers.lucene.http import Json
from hybridsearcher.drivers.lucene.index import DIGESTS, WRITTEN_VECTORS, LuceneIndex, put_in_copy
from hybridsearcher.drivers.lucene.searching import reply_to
from hybridsearcher.drivers.lucene.sources import vectors_of
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError
from hybridsearcher.schema import Document, Id

_MAX_EXACT_COPIES = 16
"""So many copies are harmless, as a search considers at least 100 candidates. They stay exact, and so they tie."""
_SHIFT = 2e-6  # Of the vector's length, in each dimension: some thirty times what a float32 score can show.
_WARM_UP_DOCUMENTS = 1_000
_MAX_DIGESTS = 2**16


class DuplicateVectors:
    """Counts the vectors that a writer has sent. Threads share it without a lock: a lost count only delays a shift."""

    def __init__(self) -> None:
        self._holders: dict[int, tuple[Id, ...]] = {}
        self._frequent: set[int] = set()
        self._seen = 0

    def learn(self, index: LuceneIndex, documents: Sequence[Document]) -> Steps[None]:
        """Ask the index which of these vectors are frequent, until the writer has seen enough to know by itself."""
        if self._seen >= _WARM_UP_DOCUMENTS or DIGESTS not in index.helpers:
            return
        self._seen += len(documents)
        if not (digests := list({_digest(v) for document in documents for v in vectors_of(index, document)})):
            return
        others = none_of([{"ids": {"values": [str(document["id"]) for document in documents]}}])
        common = {"terms": {"field": DIGESTS, "min_doc_count": _MAX_EXACT_COPIES, "size": len(digests)}}
        body = {"query": matching([{"terms": {DIGESTS: digests}}, others]), "size": 0, "aggs": {"common": common}}
        try:
            reply = yield from reply_to(replace(index, write_alias=None), body)  # The write checks the index.
        except AuthError:  # The login may only write.
            return
        self._frequent.update(bucket["key"] for bucket in value_at(reply, "aggregations.common.buckets", ()))

    def jitter(self, index: LuceneIndex, key: Id, source: Json) -> None:
        """Add the digests of the vectors in `source`, and shift those that have too many copies."""
        if DIGESTS not in index.helpers:
            return
        for path in index.by_kind["dense"]:
            if not isinstance(vector := value_at(source, path), np.ndarray):
                continue
            source[DIGESTS] = [*source.get(DIGESTS, ()), digest := _digest(vector)]
            if self._needs_jitter(digest, key):
                put_in_copy(source, path.split("."), _jittered(vector, key))
                written = base64.b64encode(vector.astype("<f4").tobytes()).decode()
                put_in_copy(source, [WRITTEN_VECTORS, *path.split(".")], written)

    def _needs_jitter(self, digest: int, key: Id) -> bool:
        holders = self._holders.get(digest, ())
        if key in holders:
            return False
        if len(holders) >= _MAX_EXACT_COPIES or digest in self._frequent:
            return True
        if len(self._holders) >= _MAX_DIGESTS:
            repeated = [(known, keys) for known, keys in list(self._holders.items()) if len(keys) > 1]
            self._holders = dict(repeated[-_MAX_DIGESTS // 2 :])
        self._holders[digest] = (*holders, key)
        return False


def _digest(vector: Any) -> int:
    return zlib.crc32(np.asarray(vector, "<f4").tobytes())


def _jittered(vector: Any, key: Id) -> Any:
    noise = np.random.default_rng(zlib.crc32(str(key).encode())).standard_normal(len(vector))
    return (vector + noise * (_SHIFT * (np.linalg.norm(vector.astype(np.float64)) or 1.0))).astype(np.float32)
