"""Comparing stored vectors to tell whether two fields use one model, where their schemas do not say."""

from __future__ import annotations

from functools import partial
from itertools import islice

from hybridsearcher.documents import value_at
from hybridsearcher.migration.conversion import Conversion, is_open_ended
from hybridsearcher.migration.equality import Equality
from hybridsearcher.migration.reading import Fetcher, refresh
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import DenseField, Id, Schema

_DOCUMENTS_TRIED = 100


def conversion_for(route: Route, source: Schema, target: Schema) -> Conversion:
    """Vectors in doubt pass if the target is empty, or if most of those that it holds equal the source's."""
    convert = partial(Conversion, route, source, target, open_ended=is_open_ended(route.source.describe()))
    conversion = convert()
    if not (in_doubt := conversion.in_doubt):
        return conversion
    if route.target.exists():
        refresh(route.target)
        if route.target.count():
            return convert(_mostly_equal(route, source, target, in_doubt))
    # Plain numbers may be any model's, so they cannot be the first in a field that some embedder will fill.
    plain = {route.renames.path(path) for path, field in source.of_type(DenseField).items() if field.origin is None}
    return convert([path for path in in_doubt if path not in plain or route.transform is not None])


def _mostly_equal(route: Route, source: Schema, target: Schema, paths: list[str]) -> list[str]:
    """One equal vector proves nothing: an application may have written the same document to both sides."""
    passing, equality, fetcher = Conversion(route, source, target, paths), Equality(target, ()), Fetcher(arrays=False)
    texts = {
        name for side in (source, target) for field in side.of_type(DenseField).values() for name in field.source or ()
    }
    ids: set[Id] = set()
    for side in (route.target, route.source):  # Either may hold only a few of the other's documents.
        with side.scan(fields=[]) as scan:
            ids.update(document["id"] for document in islice(scan, _DOCUMENTS_TRIED))
    lead = dict.fromkeys(paths, 0)
    for documents in fetcher.batches(route.whole_source, [key for key in ids if type(key) is source.id_type]):
        items = [item for item in passing.of(documents) if item.problem is None]
        found = fetcher.by_id(route.target, [item.target_id for item in items])
        for item in items:
            if (stored := found.get(item.target_id)) is not None:
                differing = equality.differences(item.document, stored)
                for path in paths:
                    if value_at(item.document, path) is None or value_at(stored, path) is None:
                        continue
                    if path not in differing:
                        lead[path] += 1
                    elif texts.isdisjoint(differing):  # Another text explains another vector.
                        lead[path] -= 1
    return [path for path in paths if lead[path] > 0]
