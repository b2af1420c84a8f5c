"""Merging segments, since a vector search walks one graph for each."""

from __future__ import annotations

import math

from hybridsearcher.drivers.lucene.http import Http, Json
from hybridsearcher.drivers.lucene.index import LuceneIndex
from hybridsearcher.drivers.lucene.visibility import refresh
from hybridsearcher.drivers.steps import Backoff, NextBatch, Steps
from hybridsearcher.errors import DeadlineError, EngineUnavailableError

_SEGMENT_BYTES = 2 * 2**30
"""The engines stop merging a segment of over half their limit of 5 GB, so it would hold on to replaced documents."""
_LONGEST_PAUSE = 5


def merge_segments(index: LuceneIndex) -> Steps[None]:
    if index.cluster.serverless:  # The service does its own merging.
        return
    stored = (yield from _statistics(index, "store"))["primaries"]["store"]["size_in_bytes"]
    segments = max(1, math.ceil(stored / (index.shards or 1) / _SEGMENT_BYTES))
    try:
        yield Http("POST", f"{index.path}/_forcemerge?max_num_segments={segments}", idempotent=False)
    except DeadlineError:  # The merge goes on without its caller.
        yield NextBatch()
        while (yield from _statistics(index, "merge"))["total"]["merges"]["current"]:
            yield Backoff(_LONGEST_PAUSE, EngineUnavailableError("The engine is still merging.", throttled=True))
            yield NextBatch()
    yield NextBatch()
    yield from refresh(index)


def _statistics(index: LuceneIndex, metric: str) -> Steps[Json]:
    whole: Json = (yield Http("GET", f"{index.path}/_stats/{metric}?filter_path=_all"))["_all"]
    return whole
