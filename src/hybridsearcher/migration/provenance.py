"""Comparing stored vectors to tell whether two fields use one model, where their schemas do not say."""

from __future__ import annotations

from functools import partial
from itertools import islice

from hybridsearcher.documents import value_at
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.equality import Equality
from hybridsearcher.migration.reading import Fetcher, refresh
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import Id, Schema

_DOCUMENTS_TRIED = 100


def conversion_for(route: Route, source: Schema, target: Schema) -> Conversion:
    """Vectors in doubt pass if the target is empty, or already holds one that equals the source's."""
    convert = partial(Conversion, route, source, target, schemaless=route.source.describe().schemaless)
    conversion = convert()
    if not (in_doubt := conversion.in_doubt):
        return conversion
    if route.target.exists():
        refresh(route.target)
        if route.target.count():
            return convert(_equal_somewhere(route, source, target, in_doubt))
    return convert(in_doubt)


def _equal_somewhere(route: Route, source: Schema, target: Schema, paths: list[str]) -> set[str]:
    passing, equality, fetcher = Conversion(route, source, target, paths), Equality(target, ()), Fetcher(arrays=False)
    ids: list[Id] = []
    for side in (route.target, route.source):  # Either may hold only a few of the other's documents.
        with side.scan(fields=[]) as scan:
            ids += [document["id"] for document in islice(scan, _DOCUMENTS_TRIED)]
    equal: set[str] = set()
    for documents in fetcher.batches(route.whole_source, [key for key in ids if type(key) is source.id_type]):
        items = [item for item in passing.of(documents) if item.problem is None]
        found = fetcher.by_id(route.target, [item.target_id for item in items])
        for item in items:
            if (stored := found.get(item.target_id)) is not None:
                given = {path for path in paths if value_at(item.document, path) is not None}
                equal |= given.difference(equality.differences(item.document, stored))
        if len(equal) == len(paths):
            break
    return equal
