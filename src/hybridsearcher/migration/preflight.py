"""Everything that can be known about a copy without writing."""

from __future__ import annotations

from itertools import islice

from hybridsearcher.batching import Progress, batched
from hybridsearcher.documents import value_at
from hybridsearcher.errors import shown
from hybridsearcher.migration.auditing import Auditor
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.fit import Fit, preview_target
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.repeats import repeated_ids
from hybridsearcher.migration.reports import MOST_LISTED, PreflightReport
from hybridsearcher.migration.route import Route, refresh
from hybridsearcher.migration.trial import Trial
from hybridsearcher.results import Description
from hybridsearcher.schema import Document, Schema

SAME_INDEX = "The target is the source: both URLs reach the same index."
_HOPELESS = 100
"""When this many documents all fail to fit, the fault lies with the settings and not with them."""


def same_index(source: Description, target: Description) -> bool:
    return bool(source.identity) and (source.engine, source.identity) == (target.engine, target.identity)


def preflight(
    route: Route,
    *,
    merge: bool,
    sample: int | None,
    ids_sample: int | None,
    until_one_fits: bool = False,
    progress: Progress | None = None,
) -> PreflightReport:
    """`sample` is how many documents are tried, and `ids_sample` among how many a repeated id is looked for."""
    source = route.source.describe()
    report = PreflightReport(documents=route.source.count())
    wanted = route.renames.schema(source.schema)
    exists = route.target.exists()
    target = route.target.describe() if exists else preview_target(route, route.schema or wanted, report)
    report.schema = (route.schema or wanted) if target is None else target.schema
    if target is not None and exists:
        if same_index(source, target):
            report.blockers.append(SAME_INDEX)
            return report
        if route.schema is not None and route.schema != target.schema:
            report.blockers.append(f"The target exists, and its schema is not the one given: {target.schema!r}.")
        report.notes.append("The target exists, and keeps its own schema and engine options.")

    for test in route.target_where.tests() if route.target_where is not None else ():
        if test.path != "id":
            report.schema.leaf(test.path)  # Raises for an unknown field.
    conversion = route.conversion(source.schema, report.schema)
    if target is None:  # The other findings are still worth having, though the engine's limits are unknown.
        target = Description(engine="", version="", schema=report.schema, analyzers=source.analyzers)
    blocked_by_engine = len(report.blockers)
    Fit(route, source, target, conversion, report).check()
    if len(report.blockers) > blocked_by_engine:  # Every document would fail, for a reason that is already listed.
        if exists and not merge and route.target.count():
            report.notes.append("The target already holds documents.")
        return report
    if (key := next(repeated_ids(route.source, ids_sample), None)) is not None:
        report.blockers.append(
            f"Several of the source's documents have the id {shown(key)}, and the target could keep only one. "
            "Name a unique field as the source's id_field, or leave the others out with where."
        )
    _check_documents(route, target, conversion, sample, until_one_fits, progress, report)
    if exists and not merge:
        _check_holds_nothing_else(route, report)
    return report


def _check_documents(
    route: Route,
    target: Description,
    conversion: Conversion,
    sample: int | None,
    until_one_fits: bool,
    progress: Progress | None,
    report: PreflightReport,
) -> None:
    trial = Trial(target, route.target.embedder)
    fitting = 0
    listed: dict[str, None] = {}
    with Ledger() as ledger, route.source.scan(arrays=route.arrays) as scan:
        for batch in batched(islice(scan, sample), _HOPELESS):
            report.checked += len(batch)
            items = conversion.of(batch)
            if route.transform is not None:
                ledger.claim(items)
            for item in items:
                if (reason := item.problem or trial.refusal(item.document)) is None:
                    fitting += 1
                else:
                    report.rejected_count += 1
                    if len(report.rejected) < MOST_LISTED:
                        report.rejected[item.source_id] = reason
                        listed.update(dict.fromkeys(_lists_in_scalars(target.schema, item.document)))
            if progress is not None:
                progress(report.checked, max(report.checked, min(report.documents, sample or report.documents)))
            if until_one_fits and fitting:
                break
    if report.rejected:
        key, reason = next(iter(report.rejected.items()))
        hint = (
            f" Some documents hold lists in {shown(list(listed))[1:-1]}: declare list[str], or opaque for other items, "
            "in the source's schema= (--source-schema)."
        )
        # A vector that neither the source nor the transform supplies is missing from all the others too.
        hopeless = not fitting and (report.rejected_count >= _HOPELESS or route.source.describe().unreadable)
        (report.blockers if hopeless else report.losses).append(
            f"The target would reject {report.rejected_count:,} of the {report.checked:,} documents checked. "
            f"The first is {shown(key)}: {reason}{hint if listed else ''}"
        )


def _lists_in_scalars(schema: Schema, document: Document) -> list[str]:
    """Some engines let any field hold a list, and their mappings do not say which do."""
    single = (path for path, leaf in schema.leaves.items() if leaf.kind not in ("list[str]", "dense", "opaque"))
    return [path for path in single if isinstance(value_at(document, path), list)]


def _check_holds_nothing_else(route: Route, report: PreflightReport) -> None:
    """What a mirror or an interrupted copy put there is not other data."""
    refresh(route.target)
    if not (held := route.target.count()):
        return
    if (key := Auditor(route).stranger()) is None:
        report.notes.append(f"The target already holds {held:,} documents, all equal to the source's.")
    else:
        report.blockers.append(
            f"The target already holds other data: {shown(key)} is not in the source, or differs from it. "
            "Pass merge=True (--merge) to copy into it anyway, replacing the documents that share an id."
        )
