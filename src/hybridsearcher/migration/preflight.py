"""Everything that can be known about a copy without writing."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from hybridsearcher.batching import Progress
from hybridsearcher.documents import HIDDEN, STORED, value_at
from hybridsearcher.errors import shown
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.fit import Fit, preview_target
from hybridsearcher.migration.inference import inferred_schema, with_keywords
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.origins import with_new_models
from hybridsearcher.migration.other_data import other_document
from hybridsearcher.migration.ownership import SAME_INDEX, same_index
from hybridsearcher.migration.provenance import conversion_for
from hybridsearcher.migration.reading import by_size, refresh
from hybridsearcher.migration.repeats import repeated_ids
from hybridsearcher.migration.reports import MOST_LISTED, PreflightReport
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.trial import Trial
from hybridsearcher.results import Description
from hybridsearcher.schema import DenseField, Document, Field, OpaqueField, ScalarField, Schema

_HOPELESS = 100
"""When this many documents all fail to fit, the fault lies with the settings and not with them."""


def preflight(
    route: Route,
    *,
    merge: bool,
    sample: int | None,
    ids_sample: int | None,
    infer_from: int | None = None,
    until_one_fits: bool = False,
    progress: Progress | None = None,
) -> PreflightReport:
    """`sample` is how many documents are tried, and `ids_sample` among how many a repeated id is looked for.

    A new target's schema is completed from the first `infer_from` documents, or from all.
    """
    source = route.source.describe()
    report = PreflightReport(documents=route.source.count())
    check_dropped_names(route, source)
    exists = route.target.exists()
    if exists and route.schema is None:
        wanted = route.target.describe().schema
    else:
        wanted = route.schema or _default_schema(route, source, infer_from, report.notes)
        wanted = with_new_models(route, wanted, given=route.schema is not None)
    target = route.target.describe() if exists else preview_target(route, wanted, report)
    report.schema = wanted if target is None else target.schema
    if target is not None and exists:
        if same_index(source, target):
            report.blockers.append(SAME_INDEX)
            return report
        if route.schema is not None and not _describes(wanted, target.schema):
            report.blockers.append(f"The target exists, and its schema is not the one given: {target.schema!r}.")
        report.notes.append("The target exists, and keeps its own schema and engine options.")

    for test in route.target_where.tests() if route.target_where is not None else ():
        if test.path != "id":
            report.schema.leaf(test.path)  # Raises for an unknown field.
    conversion = conversion_for(route, source.schema, report.schema)
    if target is None:  # The other findings are still worth having, though the engine's limits are unknown.
        target = Description(engine="", version="", schema=report.schema, analyzers=source.analyzers)
    blocked_by_engine = len(report.blockers)
    Fit(route, source, target, conversion, report).check()
    if len(report.blockers) > blocked_by_engine:  # Every document would fail, for a reason that is already listed.
        if exists and not merge and route.target.count():
            report.notes.append("The target already holds documents.")
        return report
    if (key := next(repeated_ids(route, ids_sample), None)) is not None:
        report.blockers.append(
            f"Several of the source's documents have the id {shown(key)}, and the target could keep only one. "
            "Name a unique field as the source's id_field, or leave the others out with where."
        )
    _check_documents(route, target, conversion, sample, until_one_fits, progress, report)
    for name in sorted(source.nested.keys() & report.schema.of_type(OpaqueField).keys()):
        if source.nested[name].vectors:
            report.notes.append(f"To search the vectors in {name!r}, pass chunks={name!r} (--chunks).")
    if exists and not merge:
        _check_holds_nothing_else(route, report)
    return report


def _default_schema(route: Route, source: Description, sample: int | None, notes: list[str]) -> Schema:
    schema = inferred_schema(route, source, sample, notes) if source.schemaless else source.schema
    return with_keywords(route.renames.schema(schema), route.keywords)


def _describes(given: Schema, stored: Schema) -> bool:
    """`create` may have recorded more of a vector's origin than the caller gave."""

    def as_stored(path: str, field: Field) -> Field:
        found = stored.leaves.get(path)
        if isinstance(field, DenseField) and isinstance(found, DenseField) and found.model and field.fits(found):
            return replace(field, model=found.model)
        return field

    return given.with_leaves(as_stored) == stored


def check_dropped_names(route: Route, source: Description) -> None:
    """A field that the source stores without declaring it can be dropped. A misspelt name must not pass for one."""
    unseen = {name: None for name in route.renames.undeclared(source.schema) if name not in source.hidden}
    if not unseen:
        return
    with route.whole_source.scan(fields=STORED) as scan:
        for document in scan:
            for name in (*document, *document.get(HIDDEN, ())):
                unseen.pop(name, None)
            if not unseen:
                return
    raise source.schema.unknown_field(next(iter(unseen)))


def _left_to_the_transform(route: Route, target: Description) -> list[str]:
    """The target's vectors that the source holds but cannot return, and that the target does not embed."""
    if route.transform is None:
        return []
    embedded = {
        path for path, leaf in target.schema.of_type(DenseField).items() if leaf.is_embedded(route.target.embedder)
    }
    unreadable = set(map(route.renames.path, route.source.describe().unreadable))
    return [path for path in target.schema.vectors if path in unreadable and path not in embedded]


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
    unsupplied = _left_to_the_transform(route, target)
    listed: dict[str, None] = {}
    with Ledger() as ledger, route.source.scan(arrays=route.arrays) as scan:
        for batch in by_size(islice(scan, sample), _HOPELESS):
            report.checked += len(batch)
            items = conversion.of(batch)
            if route.transform is not None:
                ledger.claim(items)
            for item in items:
                if (reason := item.problem or trial.refusal(item.document)) is None:
                    fitting += 1
                    unsupplied = [path for path in unsupplied if value_at(item.document, path) is None]
                else:
                    report.rejected_count += 1
                    if len(report.rejected) < MOST_LISTED:
                        report.rejected[item.source_id] = reason
                        listed.update(dict.fromkeys(_lists_in_scalars(target.schema, item.document)))
            if progress is not None:
                progress(report.checked, max(report.checked, min(report.documents, sample or report.documents)))
            if until_one_fits and fitting and (not unsupplied or report.checked >= _HOPELESS):
                break
    if fitting and unsupplied:  # The target would take the documents, and hold none of these vectors.
        report.blockers.append(
            f"The source cannot return {unsupplied[0]!r}, and the transform supplies it for none of the "
            f"{report.checked:,} documents checked. Supply it, or drop it with rename."
        )
    if report.rejected:
        key, reason = next(iter(report.rejected.items()))
        hint = (
            f" Some documents hold lists in {shown(list(listed))[1:-1]}: declare them so in the target's schema, "
            "or leave schema= out to have it inferred."
        )
        # A vector that neither the source nor the transform supplies is missing from all the others too.
        hopeless = not fitting and (report.rejected_count >= _HOPELESS or route.source.describe().unreadable)
        (report.blockers if hopeless else report.losses).append(
            f"The target would reject {report.rejected_count:,} of the {report.checked:,} documents checked. "
            f"The first is {shown(key)}: {reason}{hint if listed else ''}"
        )


def _lists_in_scalars(schema: Schema, document: Document) -> list[str]:
    """Some engines let any field hold a list, and their mappings do not say which do."""
    single = (path for path, leaf in schema.leaves.items() if isinstance(leaf, ScalarField) and "[" not in leaf.kind)
    return [path for path in single if isinstance(value_at(document, path), list)]


def _check_holds_nothing_else(route: Route, report: PreflightReport) -> None:
    """What a mirror or an interrupted copy put there is not other data."""
    refresh(route.target)
    if not (held := route.target.count()):
        return
    if (key := other_document(route)) is None:
        if route.part is None:
            report.notes.append(f"The target already holds {held:,} documents, all equal to the source's.")
    else:
        report.blockers.append(
            f"The target already holds other data: {shown(key)} is not in the source, or differs from it. "
            "Pass merge=True (--merge) to copy into it anyway, replacing the documents that share an id."
        )
