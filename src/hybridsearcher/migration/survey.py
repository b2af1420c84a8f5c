"""The first pass of an audit: scanning both sides for documents that may differ."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

from hybridsearcher.batching import Progress, batched
from hybridsearcher.documents import STALE, STORED
from hybridsearcher.migration.conversion import Converted
from hybridsearcher.migration.faults import Fault, FaultFinder
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.reading import (
    READS_AT_ONCE,
    RateLimit,
    absent,
    id_batches,
    overlapped,
    read_ahead,
    refresh,
)
from hybridsearcher.migration.repeats import met_again
from hybridsearcher.migration.reports import MOST_LISTED, AuditReport
from hybridsearcher.migration.route import Route
from hybridsearcher.results import Description
from hybridsearcher.schema import Document, Id

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher

_RESCANS = 3


def lost_by_source(route: Route, source: Description, ledger: Ledger) -> Iterator[tuple[list[Id], list[Id]]]:
    """Pages of the ids that were sent, each with those that the source no longer has."""
    sent = ledger.sent_count()
    share = (sent - route.source.count()) / max(sent, 1)  # At least this many are gone.

    def lost(ids: list[Id]) -> list[Id]:
        if route.chunks is None:
            return absent(route.source, ids, unique_ids=source.unique_ids, share=share)
        # No engine counts chunks.
        found = {chunk["id"] for part in batched(ids) for chunk in route.source.get(part, fields=[])}
        return [key for key in ids if key not in found]

    return overlapped(lost, ledger.sent_ids())


def ids_since_copy(route: Route, copied: Ledger, changes: dict[str, Any]) -> Iterator[list[Id]]:
    """The source's ids, for far less than a scan of them all. `changes` are a scan's options for what came later."""
    for ids, gone in lost_by_source(route, route.source.describe(), copied):
        yield list(filterfalse(set(gone).__contains__, ids))
    for ids in id_batches(route.source, **changes):
        yield list(filterfalse(copied.sent(ids).__contains__, ids))


class Survey:
    """Fills `ledger` with both sides' ids and the suspects. `record` is told of documents that cannot be written."""

    def __init__(
        self,
        route: Route,
        finder: FaultFinder,
        ledger: Ledger,
        report: AuditReport,
        record: Callable[[Id, Fault], None],
    ) -> None:
        self._route, self._finder, self._ledger, self._report, self._record = route, finder, ledger, report, record
        self._rows = 0
        self._rescanned = False

    def run(
        self,
        sample: int | None,
        *,
        source_ids: Iterable[list[Id]] | None = None,
        workers: int = 1,
        rate: RateLimit | None = None,
        progress: Progress | None = None,
    ) -> None:
        """`source_ids` spare a sampled audit its scan of the source. Like a scan, they are held to the count."""
        route, ledger = self._route, self._ledger
        refresh(route.target)
        refresh(route.source)
        total, held = route.source.count(), route.target.count()
        source_ids = source_ids or id_batches(route.source)
        wanted = self._to_compare(
            source_ids, sample, max(total, held) if route.chunks else total, rate or RateLimit(None), progress
        )
        for items, found in overlapped(self._stored, wanted, READS_AT_ONCE * workers):
            self._compare(items, found)
        ledger.suspect_holders(route.supplied)
        self._check_count("source", route.source, self._rows, total, self._claim_late)
        self._find_present()
        if not self._finder.conversion.ids_kept and ledger.has_unclaimed():
            # No source id leads to these, so the only way to reread them is to read everything.
            refresh(route.source)
            for ids in id_batches(route.source):
                self._claim_late(ids)

    @property
    def may_repeat_ids(self) -> bool:
        """Whether the scan left it open that several of the source's documents share an id."""
        route = self._route
        unsure = route.part or route.chunks or route.transform or self._rescanned
        return bool(unsure) or self._rows != self._ledger.claimed_count()

    def _find_present(self) -> None:
        """The target's ids are scanned only if it counts more documents than those of the source that it holds."""
        route, ledger = self._route, self._ledger
        refresh(route.target)
        held = route.target.count()
        if route.part is None:
            check = partial(absent, route.target, unique_ids=self._finder.target.unique_ids)
            for ids, lacking in overlapped(check, ledger.claimed_ids()):
                ledger.add_present(set(ids).difference(lacking) if lacking else ids)
            if held == ledger.present_count() == route.target.count():
                return
        rows = 0
        for ids in id_batches(route.target):
            rows += len(ids)
            self._add_present(ids)
        self._check_count("target", route.target, rows, held, self._add_present)
        if route.part is not None or rows != ledger.present_count() or rows != held:
            self._finder.repeated.update(met_again(route, route.target))
            claimed = ledger.claimants(self._finder.repeated)
            ledger.suspect((key, source) for key, source in claimed.items() if source is not None)

    def _to_compare(
        self, source_ids: Iterable[list[Id]], sample: int | None, total: int, rate: RateLimit, progress: Progress | None
    ) -> Iterator[list[Converted]]:
        route, report = self._route, self._report
        share = total if route.part is None else -(-total // route.part.of)
        chosen = None if sample is None or sample >= share else set(random.sample(range(share), sample))
        report.sampled = chosen is not None
        picked: set[Id] = set()

        def pick(ids: list[Id]) -> list[Id]:
            first, report.documents = report.documents, report.documents + len(ids)
            if progress is not None:
                progress(report.documents, max(share, report.documents))
            return ids if chosen is None else [key for at, key in enumerate(ids, first) if at in chosen]

        def ids_to_read() -> Iterator[Id]:
            for batch in source_ids:
                self._rows += route.counted(batch)
                ids = route.in_part(batch)
                if route.transform is None:
                    self._ledger.claim_own(ids)
                    ids = pick(ids)
                    picked.update(ids)
                else:  # Only the transform knows a document's id in the target, so each has to be read.
                    picked.update(pick(ids))
                yield from ids

        def whole_scan() -> Iterator[list[Document]]:
            with read_ahead(route.source, rate.batch, fields=STORED, arrays=route.arrays) as batches:
                for batch, _ in batches:
                    self._rows += route.counted(ids := [document["id"] for document in batch])
                    picked.update(pick(ids))
                    yield batch

        by_id = route.part is not None or (report.sampled and route.transform is None)
        for batch in self._finder.fetcher.batches(route.source, ids_to_read(), STORED) if by_id else whole_scan():
            rate.wait(len(batch))
            ids = [document["id"] for document in batch]
            report.stale += [doc["id"] for doc in batch if STALE in doc][: MOST_LISTED - len(report.stale)]
            items = self._finder.conversion.of(batch)
            self._ledger.claim(items)
            yield [item for item in self._writable(items) if item.source_id in picked]
            picked.difference_update(ids)

    def _writable(self, items: list[Converted]) -> Iterator[Converted]:
        for item in items:
            if item.problem is None:
                yield item
            else:
                self._record(item.source_id, Fault("missing", item.source_id, detail=item.problem))

    def _stored(self, items: list[Converted]) -> dict[Id, Document]:
        return self._finder.fetch(self._route.target, [item.target_id for item in items])

    def _compare(self, items: list[Converted], found: dict[Id, Document]) -> None:
        self._report.checked += len(items)
        for name in self._finder.conversion.unseen:  # A later document may show that the source fills it after all.
            holders = (item for item in items if found.get(item.target_id, {}).get(name) is not None)
            self._ledger.add_holders(name, ((item.target_id, item.source_id) for item in holders))
        faults = self._finder.compare(items, found)
        self._ledger.suspect((item.target_id, item.source_id) for item in items if item.target_id in faults)

    def _add_present(self, ids: Iterable[Id]) -> None:
        self._ledger.add_present(self._route.in_part(ids))

    def _claim_late(self, ids: Iterable[Id]) -> None:
        """Any of these that the first scan did not give has not been compared."""
        route, ledger = self._route, self._ledger
        ids = route.in_part(ids)
        if route.transform is None:
            ledger.suspect_unclaimed(zip(ids, ids, strict=True))
            ledger.claim_own(ids)
            return
        for documents in self._finder.fetcher.batches(route.source, ids):
            items = self._finder.conversion.of(documents)
            ledger.suspect_unclaimed((item.target_id, item.source_id) for item in items if item.problem is None)
            ledger.claim(items)

    def _check_count(
        self, name: str, side: HybridSearcher, rows: int, before: int, add: Callable[[list[Id]], None]
    ) -> None:
        """Hold a scan that gave `rows` documents to the engine's own counts, before it and after.

        Live writes can leave a sound scan a little short. They also bring ids that an earlier scan did not see, so a
        few scans together make up for it, and a scan that always stops early never does.
        """
        if rows >= (counted := min(before, side.count())):
            return
        self._rescanned = True
        with Ledger() as seen:
            distinct = 0
            in_chunks = self._route.chunks is not None and side is self._route.source
            for _ in range(_RESCANS):
                refresh(side)
                before, rows = side.count(), 0
                for ids in id_batches(side):
                    add(ids)
                    ids = [key for key in ids if self._route.counted([key])] if in_chunks else ids
                    rows += len(ids)
                    distinct += seen.add_present(ids)
                if max(rows, distinct) >= (counted := min(before, side.count())):
                    return
        self._report.miscounts.append(f"The {name} counts {counted:,} documents, but a scan of it gives {rows:,}.")
