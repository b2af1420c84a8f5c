"""Whether a target holds documents that neither a copy nor a mirror would have put there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from hybridsearcher.migration.faults import FaultFinder, Suspects
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.ownership import owned_part
from hybridsearcher.migration.reading import id_batches, refresh
from hybridsearcher.migration.reports import AuditReport
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.survey import Survey
from hybridsearcher.schema import Id


def other_document(route: Route) -> Id | None:
    """The id of one such document, if there is any."""
    finder = FaultFinder(route, embeds=False)
    with Ledger() as ledger:
        for suspects in _candidates(route, finder, ledger):
            others = {key: fault.source_id for key, fault in finder.find(suspects).items() if fault.kind != "missing"}
            if others and route.source is not route.whole_source:
                # A mirror may know no filter, so its writes can be any of the source's documents.
                unfiltered = FaultFinder(replace(route, source=route.whole_source), embeds=False)
                others = dict.fromkeys(unfiltered.find(others, ()))
            if others:
                return next(iter(others))
    return None


def _candidates(route: Route, finder: FaultFinder, ledger: Ledger) -> Iterator[Suspects]:
    if route.transform is None:
        refresh(route.target)
        ids = (key for batch in id_batches(route.target) for key in route.in_part(batch))
        yield from map(dict.fromkeys, finder.fetcher.batched(ids))
    else:
        Survey(route, finder, ledger, AuditReport(), lambda *_: None).run(None)
        yield from map(dict, finder.fetcher.batched(ledger.suspects()))


def lies_outside_the_filter(route: Route) -> bool:
    """Before a merge: whether all the target's other data lies outside the part that the copy will fill."""
    if route.target_where is not None:
        return True
    if not route.is_partial or not route.target.exists():
        return route.is_partial
    finder = FaultFinder(route, embeds=False)
    keeps = route.transform is None and finder.conversion.watched_kept
    if (part := owned_part(route, finder.target, keeps_filter_fields=keeps)) is None:
        return False
    refresh(part)
    for ids in finder.fetcher.batched(key for batch in id_batches(part) for key in route.in_part(batch)):
        extra = [key for key, fault in finder.find(dict.fromkeys(ids), ()).items() if fault.kind == "extra"]
        if extra and finder.find(dict.fromkeys(extra)):
            return False
    return True
