"""Which of the target's documents belong to a migration. A repair must not destroy any other."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from itertools import islice
from typing import TYPE_CHECKING

from hybridsearcher.filters import Filter
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.provenance import conversion_for
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.trial import Trial
from hybridsearcher.results import Description
from hybridsearcher.schema import Document

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

_DOCUMENTS_TRIED = 100
SAME_INDEX = "The target is the source: both URLs reach the same index."


def same_index(source: Description, target: Description) -> bool:
    """Also where one is an alias of several indexes, among which is the other."""
    shared = {source.identity, *source.stores} & {target.identity, *target.stores}
    return source.engine == target.engine and any(shared)


def owned_filter(route: Route, target: Description, *, keeps_filter_fields: bool) -> Filter | None:
    """What the migration's documents pass in the target. None if there is no filter, or it cannot be put to that."""
    if route.target_where is not None or (scope := route.source.scope) is None:
        return route.target_where
    paths = {route.renames.path(test.path) for test in scope.tests()}
    unfilterable = {path for path, leaf in target.schema.leaves.items() if leaf.kind in ("text", "opaque")}
    if not keeps_filter_fields or (unfilterable - target.filterable_text) & paths:
        return None
    return route.renames.filter(scope)


def owned_part(route: Route, target: Description, *, keeps_filter_fields: bool) -> HybridSearcher | None:
    """The part of the target in which a document can be extra, or None where nothing tells it from the rest."""
    if not route.is_partial:
        return route.target
    where = owned_filter(route, target, keeps_filter_fields=keeps_filter_fields)
    return None if where is None else route.target.scoped(where)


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


def never_copied(forward: Route) -> Callable[[Document], bool]:
    """For a roll-back: whether the move left a document of the old index out, or the new index refused it."""
    target = forward.target.describe()
    conversion = conversion_for(forward, forward.source.describe().schema, target.schema)
    trial = Trial(target, forward.target.embedder)

    def check(document: Document) -> bool:
        item = conversion(deepcopy(document))
        return item is None or bool(item.problem or trial.refusal(item.document))

    return check
