"""Noticing that an index is no longer the one that was described."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from hybridsearcher.drivers.contract import IndexChangedError
from hybridsearcher.drivers.declared import read_stored
from hybridsearcher.drivers.lucene.attach import read_identity, signature_of
from hybridsearcher.drivers.lucene.http import Http, Json
from hybridsearcher.drivers.lucene.index import ADDED, META, LuceneIndex
from hybridsearcher.drivers.steps import Steps
from hybridsearcher.errors import AuthError, DeadlineError, EngineUnavailableError, IndexNotFoundError

T = TypeVar("T")

_QUICKEST_REBUILD = 0.02
"""Seconds. To drop an index, create it and make a document searchable takes a cluster longer than this."""
_SIGNATURE = f"filter_path=*.settings.index.uuid,*.aliases,*.mappings._meta.{META},*.mappings.properties.{ADDED}"


def confirmed(index: LuceneIndex, steps: Steps[T], has_hits: Callable[[T], bool] | None = None) -> Steps[T]:
    """The result of `steps`, once it is known to come from the index as described.

    A search of an index of ours proves that as it runs, and so costs no further request. An alias can be swapped in
    no time, so there a recent check is enough only with hits, whose indexes `steps` have checked.
    """
    try:
        result = yield from steps
    except (IndexChangedError, IndexNotFoundError, EngineUnavailableError, DeadlineError, AuthError):
        raise
    except Exception:  # Whatever else went wrong, the cause may be a request or a reply for another mapping.
        yield from _confirm(index, recent_will_do=not index.is_alias)
        raise
    yield from _confirm(index, recent_will_do=not index.is_alias or (has_hits is not None and has_hits(result)))
    return result


def _confirm(index: LuceneIndex, *, recent_will_do: bool) -> Steps[None]:
    if not recent_will_do or time.monotonic() - index.last_check.at > _QUICKEST_REBUILD:
        yield from check(index)


def check(index: LuceneIndex, *, for_write: bool = False) -> Steps[None]:
    """A write can go on when fields have been added, as its documents merely lack them."""
    if not any("index.uuid" in settings for settings in index.settings or ()):
        same = (yield from read_identity(index)) == index.identity
    else:
        # Any node can answer. Elasticsearch 9 lets it by itself, and warns if it is asked to.
        local = "local=true&" if () < index.cluster.version < (9,) else ""
        now = signature_of(index.name, (yield Http("GET", f"{index.path}?{local}{_SIGNATURE}")))
        same = now == index.signature or (for_write and _layouts(now) == _layouts(index.signature))
    if not same:
        raise IndexChangedError("The index was replaced, or its fields or its alias have changed.")
    if not for_write:
        index.last_check.at = time.monotonic()


def _layouts(signature: Json) -> Json:
    return {member: (uuid, stored and read_stored(stored).format) for member, (uuid, stored, *_) in signature.items()}
