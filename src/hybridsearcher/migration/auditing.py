"""Comparing the target with the source while both may be taking writes, and repairing it.

The scans only raise suspicions, since a document can change between the two reads. A suspect is reread from both sides
before it is reported or touched. After a repair it is reread again, because the repair itself may have overwritten a
newer write; once both sides agree after our last write, any later change reaches the target after it.
"""

from __future__ import annotations

import random
import time
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from hybridsearcher.batching import Progress, batched
from hybridsearcher.errors import shown
from hybridsearcher.migration.conversion import Converted
from hybridsearcher.migration.equality import Equality
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.reports import MOST_LISTED, AuditReport
from hybridsearcher.migration.route import Route, read_ahead, refresh
from hybridsearcher.schema import Document, Id

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

_PAUSES = (0.02, 0.08, 0.3)  # Seconds for a mirrored write, which the source already has, to reach the target.
_REPAIR_ROUNDS = 8


@dataclass(slots=True)
class _Fault:
    kind: Literal["missing", "extra", "different"]
    source_id: Id | None
    wanted: Document | None = None
    detail: str = ""


class Auditor:
    """One audit. The target must exist."""

    def __init__(self, route: Route) -> None:
        self._route = route
        source, self._target = route.source.describe(), route.target.describe()
        self._conversion = route.conversion(source.schema, self._target.schema)
        self._same_id_type = source.schema.id_type is self._target.schema.id_type
        unreadable = {*self._target.unreadable, *map(route.renames.path, source.unreadable)}
        self._unreadable = sorted(path for path in unreadable if path is not None)
        self._equality = Equality(self._target.schema, self._unreadable)
        self._owned = route.target  # The part of the target in which a document can be extra.
        self._report = AuditReport()

    def audit(
        self, *, sample: int | None, repair: bool, delete_extra: bool | None, progress: Progress | None
    ) -> AuditReport:
        report = self._report
        with Ledger() as ledger:
            self._survey(ledger, sample, progress)
            report.approximate = dict(self._equality.approximate)
            extra_is_ours = self._limit_to_scope()
            if delete_extra is None:  # A mistyped or swapped URL must not empty an index.
                delete_extra = ledger.has_common() or (self._route.is_partial and self._route.whole_source.count() > 0)
            pauses = iter(_PAUSES)
            for suspects in batched(ledger.suspects()):
                faults = self._confirmed(dict(suspects), pauses)
                for key, fault in faults.items():
                    self._record(key, fault)
                if repair:
                    self._repair(faults, delete_extra and extra_is_ours)
        if report.counts["extra"] and not extra_is_ours:
            report.notes.append(
                "The filter's fields are dropped or transformed, so the filter cannot say which of the target's "
                "documents belong to this migration. Extra ones are listed but never deleted; give target_where."
            )
        elif report.counts["extra"] and repair and not delete_extra:
            report.notes.append("Extra documents were kept. Pass delete_extra=True (--delete-extra) to remove them.")
        report.notes += [
            f"{path!r} is equal only up to an engine's scaling or rounding in {count:,} documents."
            for path, count in report.approximate.items()
        ]
        report.notes += [f"One side cannot return {path!r}, so it was not compared." for path in self._unreadable]
        return report

    def stranger(self) -> Id | None:
        """The id of a document in the target that a copy would not have put there, if there is one."""
        with Ledger() as ledger:
            for suspects in self._possible_strangers(ledger):
                for key, fault in self._confirmed(suspects, iter(_PAUSES)).items():
                    if fault.kind != "missing":
                        return key
        return None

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
        ids_only = chosen is not None and route.transform is None
        with read_ahead(route.source, fields=[] if ids_only else None, arrays=route.arrays) as batches:
            for batch, _ in batches:
                picked = {doc["id"] for at, doc in enumerate(batch, report.documents) if chosen is None or at in chosen}
                report.documents += len(batch)
                items = self._converted(batch)
                ledger.claim(items)
                if ids_only:
                    items = self._converted(route.source.get(list(picked)))
                self._compare(ledger, items, picked)
                if progress is not None:
                    progress(report.documents, max(total, report.documents))
        if not self._conversion.ids_kept and ledger.has_unclaimed():
            # No source id leads to these, so the only way to reread them is to read everything.
            refresh(route.source)
            with read_ahead(route.source) as batches:
                for batch, _ in batches:
                    ledger.claim(self._converted(batch))

    def _compare(self, ledger: Ledger, items: list[Converted], picked: Container[Id]) -> None:
        for item in items:
            if item.problem is not None:
                self._record(item.source_id, _Fault("missing", item.source_id, detail=item.problem))
        items = [item for item in items if item.problem is None and item.source_id in picked]
        found = self._fetch(self._route.target, [item.target_id for item in items])
        self._report.checked += len(items)
        ledger.suspect(
            (item.target_id, item.source_id)
            for item in items
            if item.target_id not in found or self._equality.differences(item.document, found[item.target_id])
        )

    def _limit_to_scope(self) -> bool:
        """False where nothing tells this migration's part of the target from the rest."""
        route, where = self._route, self._route.target_where
        if where is None and (scope := route.source.scope) is not None:
            leaves = self._target.schema.leaves
            paths = [route.renames.path(test.path) for test in scope.tests()]
            unfilterable = {path for path, leaf in leaves.items() if leaf.kind in ("text", "opaque")}
            # With no document to try it on, nothing is known of what the transform does to those fields.
            untried = route.transform is not None and not self._report.documents
            if untried or not self._conversion.watched_kept or (unfilterable - self._target.filterable_text) & {*paths}:
                return False
            where = route.renames.filter(scope)
        if where is not None:
            self._owned = route.target.scoped(where)
        return True

    def _confirmed(self, suspects: Mapping[Id, Id | None], pauses: Iterator[float]) -> dict[Id, _Fault]:
        faults = self._reread(suspects)
        while faults and (pause := next(pauses, None)) is not None:
            time.sleep(pause)
            faults = self._reread({key: fault.source_id for key, fault in faults.items()})
        return faults

    def _reread(self, suspects: Mapping[Id, Id | None]) -> dict[Id, _Fault]:
        """The faults as of now, given target ids and, where known, the source id behind each."""
        route = self._route
        refresh(route.source)
        refresh(route.target)
        guess = self._same_id_type
        source_ids = {key: key if source is None and guess else source for key, source in suspects.items()}
        wanted = self._images(route.source, source_ids.values())
        found = self._fetch(route.target, [key for key in suspects if key in wanted])
        unwanted = self._fetch(self._owned, [key for key in suspects if key not in wanted])
        if unwanted and self._owned is not route.target and route.transform is not None:
            # The transform may carry a document from outside the filter to inside it. That one is another copy's.
            for key, image in self._images(route.whole_source, [source_ids[key] for key in unwanted]).items():
                if key in unwanted and not self._equality.differences(image, unwanted[key]):
                    del unwanted[key]

        faults = {}
        for key, source_id in source_ids.items():
            if key in unwanted:
                faults[key] = _Fault("extra", source_id)
            elif key in wanted and key not in found:
                faults[key] = _Fault("missing", source_id, wanted[key])
            elif key in wanted and (paths := self._equality.differences(wanted[key], found[key])):
                faults[key] = _Fault("different", source_id, wanted[key], f"Differs in {shown(paths)[1:-1]}.")
        return faults

    def _repair(self, faults: Mapping[Id, _Fault], delete_extra: bool) -> None:
        pending, given_up = dict(faults), set()
        for _ in range(_REPAIR_ROUNDS):
            # Only an extra that was there at the start is kept; a later one is a deleted document that we brought back.
            given_up |= {key for key in pending if faults[key].kind == "extra" and not delete_extra}
            pending = {key: fault for key, fault in pending.items() if key not in given_up}
            if not pending:
                break
            if extra := [key for key, fault in pending.items() if fault.wanted is None]:
                self._owned.delete(extra)
            if documents := [fault.wanted for fault in pending.values() if fault.wanted is not None]:
                for key, reason in self._route.target.upsert(documents, on_error="collect").rejected.items():
                    given_up.add(key)
                    self._explain(key, reason)
            pending = self._reread({key: fault.source_id for key, fault in pending.items() if key not in given_up})
        for key in pending:
            self._explain(key, f"It still differs after {_REPAIR_ROUNDS} repairs.")
        self._report.repaired += len(faults) - len(given_up) - len(pending)

    def _record(self, key: Id, fault: _Fault) -> None:
        self._report.counts[fault.kind] += 1
        if len(listed := getattr(self._report, fault.kind)) < MOST_LISTED:
            listed.append(key)
            if fault.detail:
                self._report.details[key] = fault.detail

    def _explain(self, key: Id, reason: str) -> None:
        if key in self._report.details or len(self._report.details) < MOST_LISTED:
            self._report.details[key] = reason

    def _converted(self, documents: Iterable[Document]) -> list[Converted]:
        return [item for item in map(self._conversion, documents) if item is not None]

    def _images(self, source: HybridSearcher, source_ids: Iterable[Id | None]) -> dict[Id, Document]:
        """What the target should hold for these source ids, by target id."""
        documents = self._fetch(source, [key for key in source_ids if key is not None])
        return {item.target_id: item.document for item in self._converted(documents.values()) if item.problem is None}

    def _fetch(self, searcher: HybridSearcher, ids: list[Id]) -> dict[Id, Document]:
        documents = searcher.get(ids, arrays=self._route.arrays) if ids else []
        return {document["id"]: document for document in documents}
