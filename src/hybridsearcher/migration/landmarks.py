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
    pairs = ([digests.get(item.source_id, ""), _digest(item.document)] for item in chosen)
    state.landmarks = [*(item.target_id for item in chosen), *state.landmarks][:_KEPT]
    state.digests = [*pairs, *state.digests][:_KEPT]


def why_astray(route: Route, saved: Checkpoint, ledger: Ledger) -> str | None:
    """What shows that the copy cannot go on. A document that has since changed in the source shows nothing."""
    replaced = "The target was emptied or replaced"
    present = {document["id"] for document in route.target.get(saved.landmarks, fields=[])}
    if saved.landmarks and not present:
        return replaced
    if saved.finished:  # The target may have had a life of its own since.
        return None
    finder = FaultFinder(route)
    source_ids = finder.source_ids(ledger.claimants(saved.landmarks))
    current = finder.fetch(route.source, [key for key in source_ids.values() if key is not None])
    expected = {key: current[source] for key, source in source_ids.items() if source in current}
    if 2 * len(expected.keys() - present) > len(expected):
        return replaced
    # The digest of the options cannot see into a transform's closure, nor into the functions that it calls.
    for key, digests in zip(saved.landmarks, saved.digests, strict=False):
        if route.transform is None or key not in expected or _digest(expected[key]) != digests[0]:
            continue
        if [_digest(item.document) for item in finder.conversion.of([expected.pop(key)])] != digests[1:]:
            return "The transform has changed"
    return None


def vouches_for_target(route: Route, saved: Checkpoint) -> bool:
    """Whether the target holds this copy's work. Killed before its first landmark, one of its first must be there."""
    if saved.landmarks:
        return True
    finder = FaultFinder(route)
    with route.source.scan() as scan:
        items = finder.conversion.of(islice(scan, _KEPT))
    first = {item.target_id: item.source_id for item in items if not item.problem}
    return len(finder.find(first, ())) < len(first)


def _digest(document: Document) -> str:
    try:
        text = orjson.dumps(document, default=repr, option=_ANY_VALUE)
    except TypeError:  # Other software can store a lone surrogate.
        text = ascii(document).encode()
    return hashlib.blake2b(text, digest_size=8).hexdigest()
