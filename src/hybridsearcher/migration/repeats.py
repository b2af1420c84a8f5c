"""Finding ids that several documents share. A copy could keep only one document of each."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from hybridsearcher.filters import F
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import Id

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher


def repeated_ids(route: Route, within: int | None = None) -> Iterator[Id]:
    """An id for each document too many, among all or the first `within`."""
    source = route.described if route.chunks and route.described else route.source
    return (key for key in met_again(route, source, within) if _is_shared(source, key))


def met_again(route: Route, side: HybridSearcher, within: int | None = None) -> Iterator[Id]:
    """The ids that a scan of one side gives more than once."""
    if side.describe().unique_ids:
        return
    with Ledger() as ledger, side.scan(fields=[]) as scan:
        for document in islice(scan, within):
            yield from (key for key in route.in_part([document["id"]]) if not ledger.add_present([key]))


def _is_shared(source: HybridSearcher, key: Id) -> bool:
    """Equal copies lose nothing, and a scan can meet one document twice if it is rewritten meanwhile."""
    with source.scan(F("id") == key) as scan:
        return any(one != other for one, other in pairwise(scan))
