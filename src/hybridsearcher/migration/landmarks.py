"""A few of the documents last copied, by which a rerun tells whether the target still holds this copy's work."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from itertools import islice

import orjson

from hybridsearcher.migration.checkpoint import Checkpoint
from hybridsearcher.migration.conversion import Converted
from hybridsearcher.migration.faults import FaultFinder
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import Document, Id

_KEPT = 20
_FROM_A_BATCH = 10
_ANY_VALUE = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


def candidates(batch: Sequence[Document]) -> dict[Id, str]:
    """Digests by source id. They are spread out, since applications change neighbouring documents together."""
    return {document["id"]: _digest(document) for document in batch[:: -(-len(batch) // _FROM_A_BATCH)]}


def advance(state: Checkpoint, written: Sequence[Converted], digests: Mapping[Id, str]) -> None:
    chosen = [item for item in written if item.source_id in digests] or written[:1]
    state.landmarks = [*(item.target_id for item in chosen), *state.landmarks][:_KEPT]
    state.digests = [*(digests.get(item.source_id, "") for item in chosen), *state.digests][:_KEPT]


def why_astray(route: Route, saved: Checkpoint, ledger: Ledger) -> str | None:
    """What shows that the copy cannot go on. A document that has since changed in the source shows nothing."""
    if not saved.landmarks:
        return None
    replaced = "The target was emptied or replaced"
    if not route.target.get(saved.landmarks, fields=[]):
        return replaced
    finder = FaultFinder(route)
    source_ids = finder.source_ids(ledger.claimants(saved.landmarks))
    current = finder.fetch(route.source, [key for key in source_ids.values() if key is not None])
    digests = {key: _digest(current[source]) for key, source in source_ids.items() if source in current}
    unchanged = {key for key, then in zip(saved.landmarks, saved.digests, strict=False) if digests.get(key) == then}
    faults = finder.find({key: source_ids[key] for key in digests})
    if 2 * sum(fault.kind == "missing" for fault in faults.values()) > len(digests):
        return replaced
    if 2 * len(unchanged & faults.keys()) > len(unchanged):  # The options' digest cannot see into a closure.
        return "The transform or the target has changed"
    return None


def vouches_for_target(route: Route, saved: Checkpoint) -> bool:
    """Whether what the target holds is this copy's. Killed before its first landmark, it must look like the source."""
    if saved.landmarks or route.transform is not None:
        return True
    with route.target.scan(fields=[]) as scan:
        held: dict[Id, Id | None] = {document["id"]: None for document in islice(scan, _KEPT)}
    return len(FaultFinder(route).find(held)) < len(held)


def _digest(document: Document) -> str:
    try:
        text = orjson.dumps(document, default=repr, option=_ANY_VALUE)
    except TypeError:  # Other software can store a lone surrogate.
        text = ascii(document).encode()
    return hashlib.blake2b(text, digest_size=8).hexdigest()
