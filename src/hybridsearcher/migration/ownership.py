"""Which of the target's documents belong to a migration. A repair must not destroy any other."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.trial import Trial
from hybridsearcher.results import Description

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

_DOCUMENTS_TRIED = 100


def owned_part(route: Route, target: Description, *, keeps_filter_fields: bool) -> HybridSearcher | None:
    """The part of the target in which a document can be extra, or None where nothing tells it from the rest."""
    where = route.target_where
    if where is None and (scope := route.source.scope) is not None:
        leaves = target.schema.leaves
        paths = {route.renames.path(test.path) for test in scope.tests()}
        unfilterable = {path for path, leaf in leaves.items() if leaf.kind in ("text", "opaque")}
        if not keeps_filter_fields or (unfilterable - target.filterable_text) & paths:
            return None
        where = route.renames.filter(scope)
    return route.target if where is None else route.target.scoped(where)


def are_related(route: Route, conversion: Conversion, ledger: Ledger) -> bool:
    """Whether the indexes share an id, in the filter or out of it. A mistyped URL must not empty an index."""
    if ledger.has_common():
        return True
    if route.source is route.whole_source:
        return False
    with route.whole_source.scan(fields=[] if conversion.ids_kept else None) as scan:
        if conversion.ids_kept:  # The transform need not be fit for documents outside the filter.
            return ledger.any_present(document["id"] for document in scan)
        return ledger.any_present(item.target_id for item in map(conversion, scan) if item and not item.problem)


def source_trial(route: Route, source: Description, target: Description) -> Trial | None:
    """A document of the target that this refuses cannot have come from the source. None where that cannot be told."""

    def shapes(index: Description) -> dict[str, object]:
        return {path: (leaf.kind, getattr(leaf, "dim", None)) for path, leaf in index.schema.leaves.items()}

    if route.transform is not None or route.renames.moves or shapes(source) != shapes(target):
        return None
    trial = Trial(source, route.source.embedder)
    with route.whole_source.scan() as scan:  # An index made by other software may hold what we could not write to it.
        return None if any(map(trial.refusal, islice(scan, _DOCUMENTS_TRIED))) else trial
