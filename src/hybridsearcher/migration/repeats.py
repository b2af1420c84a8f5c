"""Ids that stand for several of the source's documents, of which a target could keep only one."""

from __future__ import annotations

from collections.abc import Iterator

from hybridsearcher.batching import batched
from hybridsearcher.filters import F
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import Id


def repeated_ids(route: Route, conversion: Conversion) -> Iterator[Id]:
    """A source id for each document too many. A transform that gives them different ids is a way out."""
    if route.source.describe().unique_ids:
        return
    with Ledger() as ledger, route.source.scan(fields=[] if route.transform is None else None) as scan:
        for batch in batched(scan):
            for item in conversion.of(batch):
                # A scan can also meet one document twice, if it is rewritten meanwhile.
                if not item.problem and ledger.met_before(item) and route.source.count(F("id") == item.source_id) > 1:
                    yield item.source_id
