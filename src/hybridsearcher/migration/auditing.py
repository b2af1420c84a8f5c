"""Comparing the target with the source while both may be taking writes, and repairing it.

The scans only raise suspicions, since a document can change between the two reads. A suspect is reread from both sides
before it is reported or touched. After a repair it is reread again, because the repair itself may have overwritten a
newer write; once both sides agree after our last write, any later change reaches the target after it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

from hybridsearcher.batching import Progress
from hybridsearcher.errors import shown
from hybridsearcher.migration.faults import ONLY_IN_TARGET, PAUSES, Fault, FaultFinder
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.ownership import are_related, owned_part
from hybridsearcher.migration.reading import RateLimit
from hybridsearcher.migration.rejects import keep_deleted
from hybridsearcher.migration.repeats import repeated_ids
from hybridsearcher.migration.reports import MOST_LISTED, AuditReport
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.survey import Survey
from hybridsearcher.migration.trial import Trial
from hybridsearcher.schema import Id

_REPAIR_ROUNDS = 8


class Auditor:
    """One audit. The target must exist. Unless it is known to be `unshared`, what a repair deletes is first saved.

    `sending` is told the source and target ids of the documents that a repair is about to write.
    """

    def __init__(self, route: Route, *, unshared: bool, sending: Callable[[dict[Id, Id]], None]) -> None:
        self._route, self._unshared, self._sending = route, unshared, sending
        self._finder = FaultFinder(route, embeds=True)
        self.conversion = self._finder.conversion
        self._as_target = Trial(self._finder.target, route.target.embedder)
        self._spared = False
        self.written = self.deleted = 0
        self._report = AuditReport()

    def audit(
        self,
        *,
        sample: int | None,
        repair: bool,
        delete_extra: bool | None,
        workers: int,
        rate: RateLimit,
        progress: Progress | None,
        source_ids: Iterable[list[Id]] | None = None,
    ) -> AuditReport:
        route, report, finder = self._route, self._report, self._finder
        with Ledger() as ledger:
            survey = Survey(route, finder, ledger, report, self._record)
            survey.run(sample, source_ids=source_ids, workers=workers, rate=rate, progress=progress)
            for key in islice(repeated_ids(route) if survey.may_repeat_ids else (), MOST_LISTED):
                self._record(key, Fault("missing", key, detail="Several of the source's documents have this id."))
            report.approximate = dict(finder.equality.approximate)
            # With no document to try it on, nothing is known of what the transform does to the filter's fields.
            tried = route.transform is None or report.documents > 0
            part = owned_part(route, finder.target, keeps_filter_fields=tried and self.conversion.watched_kept)
            finder.owned = part or route.target
            forced = bool(delete_extra)
            if delete_extra is None:
                delete_extra = repair and ledger.has_unclaimed() and are_related(route, self.conversion, ledger)
            pauses = iter(PAUSES)
            for suspects in finder.fetcher.batched(ledger.suspects()):
                faults = finder.find(dict(suspects), pauses)
                for key, fault in faults.items():
                    self._record(key, fault)
                if repair:
                    rate.wait(len(faults))
                    self._repair(faults, delete_extra=delete_extra and part is not None, forced=forced)
        if report.sampled:  # The sample may have passed over the documents that hold them.
            for name in finder.source.hidden - finder.target.hidden - finder.target.schema.tree.keys():
                if route.renames.path(name):
                    finder.leaves_out(name)
        if route.forward is None:  # A roll-back expects them.
            advice = f"{ONLY_IN_TARGET} To clear it, have a transform set it to None."
            finder.uncompared |= dict.fromkeys(finder.unexplained & self.conversion.unseen, advice)
        report.uncompared = dict(sorted(finder.uncompared.items())[:MOST_LISTED])
        if report.counts["extra"] and part is None:
            report.notes.append(
                "The filter's fields are dropped or transformed, so the filter cannot say which of the target's "
                "documents belong to this migration. Extra ones are listed but never deleted; give target_where."
            )
        elif self._spared:
            report.notes.append(
                "Documents or vectors that may not have come from the source were kept. "
                "Pass delete_extra=True (--delete-extra) to remove or replace them."
            )
        report.notes += self._limits_of_the_comparison()
        return report

    def _limits_of_the_comparison(self) -> Iterator[str]:
        report = self._report
        if self._route.part is not None:
            yield f"This covers only part {self._route.part}."
        if report.sampled and (different := report.counts["different"]):
            yield f"{different:,} of the {report.checked:,} sampled documents differ. Audit them all to find the rest."
        for path, count in report.approximate.items():
            yield f"{path!r} is equal only up to an engine's scaling or rounding in {count:,} documents."
        rolled_back = self._finder.unexplained & self.conversion.unseen if self._route.forward else set()
        for path in sorted(self.conversion.excused | rolled_back):
            yield f"{path!r} is the target's own, and was left alone."
        if report.deleted_file:
            yield f"In case the target held other data, the documents deleted from it are in {report.deleted_file}."
        if report.stale:
            yield (
                f"Other software changed documents of the source, such as {shown(report.stale[0])}, whose filters may "
                "now be wrong there. The target is not affected. Upsert them in the source to mend them."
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
                if not (self._unshared or forced):
                    doomed = self._finder.fetcher.by_id(self._finder.owned, extra).values()
                    self._report.deleted_file = keep_deleted(doomed, self._report.deleted_file)
                self._finder.owned.delete(extra)
                self.deleted += len(extra)
            if documents := [fault.wanted for fault in pending.values() if fault.wanted is not None]:
                sources = {key: fault.source_id for key, fault in pending.items() if fault.wanted is not None}
                self._sending({source: key for key, source in sources.items() if source is not None})
                result = self._route.target.upsert(documents, on_error="collect", vectors="given")
                self.written += result.written
                for key, reason in result.rejected.items():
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
