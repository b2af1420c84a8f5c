"""Comparing the target with the source while both may be taking writes, and repairing it.

The scans only raise suspicions, since a document can change between the two reads. A suspect is reread from both sides
before it is reported or touched. After a repair it is reread again, because the repair itself may have overwritten a
newer write; once both sides agree after our last write, any later change reaches the target after it.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

from hybridsearcher.batching import Progress, batched
from hybridsearcher.migration.conversion import Converted
from hybridsearcher.migration.faults import PAUSES, Fault, FaultFinder
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.ownership import are_related, owned_part
from hybridsearcher.migration.repeats import repeated_ids
from hybridsearcher.migration.reports import MOST_LISTED, AuditReport
from hybridsearcher.migration.route import Route, read_ahead, refresh
from hybridsearcher.migration.trial import Trial
from hybridsearcher.schema import Document, Id

_READS_AHEAD = 2
_REPAIR_ROUNDS = 8


class Auditor:
    """One audit. The target must exist."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._finder = FaultFinder(route)
        self._conversion, self._equality = self._finder.conversion, self._finder.equality
        self._as_target = Trial(self._finder.target, route.target.embedder)
        self._spared = False
        self._report = AuditReport()

    def audit(
        self, *, sample: int | None, repair: bool, delete_extra: bool | None, progress: Progress | None
    ) -> AuditReport:
        route, report = self._route, self._report
        with Ledger() as ledger:
            self._survey(ledger, sample, progress)
            for key in islice(repeated_ids(route.source), MOST_LISTED):
                self._record(key, Fault("missing", key, detail="Several of the source's documents have this id."))
            report.approximate = dict(self._equality.approximate)
            # With no document to try it on, nothing is known of what the transform does to the filter's fields.
            tried = route.transform is None or report.documents > 0
            part = owned_part(route, self._finder.target, keeps_filter_fields=tried and self._conversion.watched_kept)
            self._finder.owned = part or route.target
            forced = bool(delete_extra)
            if delete_extra is None:
                delete_extra = repair and ledger.has_unclaimed() and are_related(route, self._conversion, ledger)
            pauses = iter(PAUSES)
            for suspects in batched(ledger.suspects()):
                faults = self._finder.find(dict(suspects), pauses)
                for key, fault in faults.items():
                    self._record(key, fault)
                if repair:
                    self._repair(faults, delete_extra=delete_extra and part is not None, forced=forced)
        if report.counts["extra"] and part is None:
            report.notes.append(
                "The filter's fields are dropped or transformed, so the filter cannot say which of the target's "
                "documents belong to this migration. Extra ones are listed but never deleted; give target_where."
            )
        elif self._spared:
            report.notes.append(
                "Documents that may not have come from the source were kept. "
                "Pass delete_extra=True (--delete-extra) to remove or replace them."
            )
        report.notes += self._limits_of_the_comparison()
        return report

    def _limits_of_the_comparison(self) -> Iterator[str]:
        report = self._report
        if report.sampled and (different := report.counts["different"]):
            yield f"{different:,} of the {report.checked:,} sampled documents differ. Audit them all to find the rest."
        for path, count in report.approximate.items():
            yield f"{path!r} is equal only up to an engine's scaling or rounding in {count:,} documents."
        for path in self._finder.unreadable:
            yield f"One side cannot return {path!r}, so it was not compared."
        for path in sorted(self._equality.embedded):
            yield f"The target embeds {path!r} itself, so it was not compared. compare() measures its effect."

    def stranger(self) -> Id | None:
        """The id of a document in the target that neither a copy nor a mirror would have put there, if there is one."""
        with Ledger() as ledger:
            for suspects in self._possible_strangers(ledger):
                faults = self._finder.find(suspects)
                strangers = {key: fault.source_id for key, fault in faults.items() if fault.kind != "missing"}
                if strangers and self._route.source is not self._route.whole_source:
                    # A mirror knows no filter, so its writes can be any of the source's documents.
                    unfiltered = FaultFinder(replace(self._route, source=self._route.whole_source))
                    strangers = dict.fromkeys(unfiltered.find(strangers, ()))
                if strangers:
                    return next(iter(strangers))
        return None

    def owns_its_part(self) -> bool:
        """Before a merge: whether the target's other data all lies outside the part that the copy will fill."""
        keeps = self._route.transform is None and self._conversion.watched_kept
        part = owned_part(self._route, self._finder.target, keeps_filter_fields=keeps)
        if part is None:
            return False
        refresh(part)
        with part.scan(fields=[]) as scan:
            for batch in batched(scan):
                faults = self._finder.find(dict.fromkeys(document["id"] for document in batch), ())
                extra = [key for key, fault in faults.items() if fault.kind == "extra"]
                if extra and self._finder.find(dict.fromkeys(extra)):
                    return False
        return True

    def _possible_strangers(self, ledger: Ledger) -> Iterator[dict[Id, Id | None]]:
        if self._route.transform is None:
            refresh(self._route.target)
            with self._route.target.scan(fields=[]) as scan:
                for batch in batched(scan):
                    yield dict.fromkeys(document["id"] for document in batch)
        else:
            self._survey(ledger, None, None)
            yield from map(dict, batched(ledger.suspects()))

    def _survey(self, ledger: Ledger, sample: int | None, progress: Progress | None) -> None:
        route, report = self._route, self._report
        refresh(route.target)
        # The target goes first: whatever a mirror had put there by then, the source's scan will see too.
        with read_ahead(route.target, fields=[]) as batches:
            for batch, _ in batches:
                ledger.add_present(document["id"] for document in batch)
        refresh(route.source)
        total = route.source.count()
        chosen = None if sample is None or sample >= total else set(random.sample(range(total), sample))
        report.sampled = chosen is not None
        ids_only = chosen is not None and route.transform is None
        asked: deque[tuple[list[Converted], Future[dict[Id, Document]]]] = deque()
        with (
            read_ahead(route.source, fields=[] if ids_only else None, arrays=route.arrays) as batches,
            ThreadPoolExecutor(_READS_AHEAD, thread_name_prefix="hybridsearcher-audit") as readers,
        ):
            for batch, _ in batches:
                picked = {doc["id"] for at, doc in enumerate(batch, report.documents) if chosen is None or at in chosen}
                report.documents += len(batch)
                items = self._conversion.of(batch)
                ledger.claim(items)
                if ids_only:
                    items = self._conversion.of(route.source.get(list(picked)))
                items = [item for item in self._writable(items) if item.source_id in picked]
                ids = [item.target_id for item in items]
                asked.append((items, readers.submit(self._finder.fetch, route.target, ids)))
                if len(asked) > _READS_AHEAD:
                    self._compare(ledger, *asked.popleft())
                if progress is not None:
                    progress(report.documents, max(total, report.documents))
            while asked:
                self._compare(ledger, *asked.popleft())
        if not self._conversion.ids_kept and ledger.has_unclaimed():
            # No source id leads to these, so the only way to reread them is to read everything.
            refresh(route.source)
            with read_ahead(route.source) as batches:
                for batch, _ in batches:
                    ledger.claim(self._conversion.of(batch))

    def _writable(self, items: list[Converted]) -> Iterator[Converted]:
        for item in items:
            if item.problem is None:
                yield item
            else:
                self._record(item.source_id, Fault("missing", item.source_id, detail=item.problem))

    def _compare(self, ledger: Ledger, items: list[Converted], fetched: Future[dict[Id, Document]]) -> None:
        found = fetched.result()
        self._report.checked += len(items)
        ledger.suspect(
            (item.target_id, item.source_id)
            for item in items
            if item.target_id not in found or self._equality.differences(item.document, found[item.target_id])
        )

    def _repair(self, faults: Mapping[Id, Fault], *, delete_extra: bool, forced: bool) -> None:
        # Only an extra that was there at the start is kept; a later one is a deleted document that we brought back.
        given_up = {
            key
            for key, fault in faults.items()
            if (fault.foreign and not forced) or (fault.kind == "extra" and not delete_extra)
        }
        self._spared |= bool(given_up)
        pending = dict(faults)
        for _ in range(_REPAIR_ROUNDS):
            pending = {key: fault for key, fault in pending.items() if key not in given_up}
            if not pending:
                break
            if extra := [key for key, fault in pending.items() if fault.wanted is None]:
                self._finder.owned.delete(extra)
            if documents := [fault.wanted for fault in pending.values() if fault.wanted is not None]:
                for key, reason in self._route.target.upsert(documents, on_error="collect").rejected.items():
                    given_up.add(key)
                    self._explain(key, reason)
            pending = self._finder.find({key: pending[key].source_id for key in pending if key not in given_up}, ())
        for key in pending:
            self._explain(key, f"It still differs after {_REPAIR_ROUNDS} repairs.")
        self._report.repaired += len(faults) - len(given_up) - len(pending)

    def _record(self, key: Id, fault: Fault) -> None:
        self._report.counts[fault.kind] += 1
        if len(listed := getattr(self._report, fault.kind)) < MOST_LISTED:
            listed.append(key)
            detail: str | None = fault.detail
            if fault.kind == "missing" and fault.wanted is not None:
                detail = self._as_target.refusal(fault.wanted)
            if detail:
                self._report.details[key] = detail

    def _explain(self, key: Id, reason: str) -> None:
        if key in self._report.details or len(self._report.details) < MOST_LISTED:
            self._report.details[key] = reason
