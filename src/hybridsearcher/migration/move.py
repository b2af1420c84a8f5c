"""`Migration`: preflight, copy, follow and audit between two searchers."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING

from hybridsearcher.batching import Progress
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Where, as_filter
from hybridsearcher.limits import INT64, check_count
from hybridsearcher.migration.auditing import Auditor
from hybridsearcher.migration.changes import changed_since
from hybridsearcher.migration.checkpoint import Checkpoint
from hybridsearcher.migration.chunks import chunked_route
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.copying import Copier, create_target
from hybridsearcher.migration.faithful import faithful_route
from hybridsearcher.migration.fit import require_fit
from hybridsearcher.migration.following import Follower
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.mirror import AsyncMirror, Mirror
from hybridsearcher.migration.mirror.mapping import DocumentMapping
from hybridsearcher.migration.ownership import SAME_INDEX, same_index
from hybridsearcher.migration.preflight import check_dropped_names, preflight
from hybridsearcher.migration.progress_files import (
    FileName,
    copied_ids,
    file_for,
    load_checkpoint,
    open_files,
    record_repairs,
    saved_parts,
)
from hybridsearcher.migration.provenance import conversion_for
from hybridsearcher.migration.queries import query_for_target
from hybridsearcher.migration.reading import RateLimit
from hybridsearcher.migration.renames import Renames, Transform
from hybridsearcher.migration.reports import MOST_LISTED, AuditReport, CopyReport, FollowReport, PreflightReport
from hybridsearcher.migration.reversal import reversed_route
from hybridsearcher.migration.route import Route
from hybridsearcher.migration.survey import ids_since_copy
from hybridsearcher.query.arguments import Query
from hybridsearcher.query.legs import check_names
from hybridsearcher.schema import DenseField, EngineOptions, Id, Schema
from hybridsearcher.values import as_bool, as_str, wrong_type

if TYPE_CHECKING:
    from hybridsearcher.searcher import AnyEmbedder, HybridSearcher
    from hybridsearcher.searcher.asynchronous import AsyncHybridSearcher

_MOST_WORKERS = 64
_DOCUMENTS_TRIED = 100


class Migration:
    """Moves the documents of one index to another. It never writes to `old`.

    Args:
        old: The source.
        new: The target, which is created if it is missing.
        schema: For creating the target; by default the source's, renamed.
        rename: Old field names to new ones, or to None to drop them.
        transform: Gets each document after `rename`, and returns what to write, or None to leave it out. It must give
            the same result each time.
        where: Only the documents that pass this, in the source's field names.
        target_where: Which of the target's documents belong to this migration, where `where` cannot say because the
            transform changes its fields.
        engine_options: For creating the target, by engine name.
        reembed: The target's vectors that another model is to make, each with the model's name or an embedder.
        same_model: The target's vectors that come from the same model as the source's, where the schemas do not say.
        target_fields: Fields that the target keeps for itself. They are neither compared nor erased.
        updated_field: A datetime or a number that every write to the source raises. `follow` needs it on an engine
            without sequence numbers.
        chunks: A nested field of the source. The target gets one document for each of its objects.
        keywords: Text fields whose exact value a new target also keeps, as `NAME_keyword`, for filters and facets.
        faithful: Between the two Lucene engines, whether the target gets the source's own mapping, settings,
            routing and `_source`. By default it does where other software made the source, and nothing is renamed,
            transformed or given a schema.
    """

    def __init__(
        self,
        old: HybridSearcher,
        new: HybridSearcher,
        schema: Schema | None = None,
        rename: Mapping[str, str | None] | None = None,
        transform: Transform | None = None,
        where: Where | None = None,
        *,
        target_where: Where | None = None,
        engine_options: EngineOptions | None = None,
        reembed: Mapping[str, str | os.PathLike[str] | AnyEmbedder] | None = None,
        same_model: Sequence[str] = (),
        target_fields: Sequence[str] = (),
        updated_field: str | None = None,
        chunks: str | None = None,
        keywords: Sequence[str] = (),
        faithful: bool | None = None,
    ) -> None:
        for name, searcher in (("old", old), ("new", new)):
            if not hasattr(searcher, "scan") or not hasattr(searcher, "__enter__"):
                # The value is not shown: it is probably a URL, which can hold a password.
                raise InvalidInputError(f"{name} must be a HybridSearcher, not {type(searcher).__name__}.")
        if new.scope is not None:
            raise InvalidInputError("A scoped searcher cannot be written to. Pass the whole index, and target_where.")
        if schema is not None and not isinstance(schema, Schema):
            raise wrong_type("schema", "a Schema", schema)
        _check_transform(transform)
        for name, names in (("same_model", same_model), ("target_fields", target_fields), ("keywords", keywords)):
            check_names(name, names)
        if faithful and (chunks or keywords):
            raise InvalidInputError("A faithful copy keeps the source's own fields, so it takes no chunks or keywords.")
        models = _models({} if reembed is None else reembed)
        if both := models.keys() & set(same_model):
            raise InvalidInputError(f"{both.pop()!r} is named in both reembed and same_model.")
        embedder = next((model for model in models.values() if not isinstance(model, str)), None)
        scope = as_filter(where)
        self._asked = Route(
            source=old if scope is None else old.scoped(scope),
            whole_source=old,
            target=new.with_embedder(embedder) if models and new.embedder is not embedder else new,
            schema=schema,
            renames=Renames({} if rename is None else rename),
            transform=transform,
            target_where=as_filter(target_where),
            engine_options=engine_options,
            reembed=models,
            same_model=frozenset(same_model),
            target_fields=frozenset(target_fields),
            updated_field=None if updated_field is None else as_str("updated_field", updated_field),
            chunks=None if chunks is None else as_str("chunks", chunks),
            keywords=tuple(keywords),
            faithful=None if faithful is None else as_bool("faithful", faithful),
        )
        self._shared: bool | None = None
        """Whether the target also holds other data, if a copy has found that out."""
        self._is_copied = False
        self._checkpoint: FileName = None
        """That of the last copy or catch-up."""
        self._queries: tuple[Schema, Conversion] | None = None

    @cached_property
    def _route(self) -> Route:
        """What was asked, completed by what the two indexes say. The constructor reads neither."""
        route = faithful_route(self._asked)
        return route if route.chunks is None else chunked_route(route, route.chunks)

    @property
    def target(self) -> HybridSearcher:
        """`new`, with the embedder that `reembed` gives it."""
        return self._asked.target

    def preflight(
        self, *, merge: bool = False, sample: int | None = None, progress: Progress | None = None
    ) -> PreflightReport:
        """List what would block the copy or be lost in it, and try the documents. Nothing is written.

        Args:
            merge: Allows a target that holds other data.
            sample: Try only this many documents, from the start.
            progress: Called with the documents read and their total.
        """
        _check_sample(sample)
        report = preflight(
            self._route,
            merge=as_bool("merge", merge),
            sample=sample,
            ids_sample=sample,
            infer_from=sample,
            progress=progress,
        )
        if self._route.described is not None:  # The target of a faithful copy has a mapping, and no schema of ours.
            report.schema = None
        return report

    def copy(
        self,
        checkpoint: FileName = None,
        *,
        merge: bool = False,
        rejected_file: FileName = None,
        workers: int = 1,
        max_rate: float | None = None,
        part: tuple[int, int] | None = None,
        progress: Progress | None = None,
    ) -> CopyReport:
        """Preflight, create the target if it is missing, and stream. A blocker raises before anything is written.

        Args:
            checkpoint: A file that records progress. A rerun with it resumes, and `follow` goes on from it.
            merge: Allows a target that holds other data.
            rejected_file: Where rejected documents go: by default beside the checkpoint, or in a temporary folder.
            workers: How many threads read and write at once.
            max_rate: The most documents a second, for all the workers together.
            part: Only one share of the documents: `(0, 8)` to `(7, 8)` are eight. Each has files of its own.
            progress: Called with the documents read and their total.
        """
        route, rate = self._route.for_part(part), _pace(workers, max_rate)
        with open_files(route, checkpoint, rejected_file) as files:
            self._checkpoint = file_for("checkpoint", checkpoint, None)
            copier = Copier(route, files)
            try:
                report = copier.copy(merge=as_bool("merge", merge), workers=workers, rate=rate, progress=progress)
            finally:
                self._shared = self._shared or copier.shared
        self._is_copied |= route.part is None
        return report

    def follow(
        self,
        checkpoint: str | os.PathLike[str],
        *,
        rejected_file: FileName = None,
        workers: int = 1,
        max_rate: float | None = None,
        part: tuple[int, int] | None = None,
        progress: Progress | None = None,
    ) -> FollowReport:
        """Apply the inserts, updates and deletes that the source has had since the copy, or since the last call.

        With no `part`, a copy that was made in parts is followed in all of them. The arguments are the copy's. See
        `Migration.copy`.
        """
        if checkpoint is None:
            raise InvalidInputError("follow needs the checkpoint of a finished copy.")
        rate, reports = _pace(workers, max_rate), []
        for route in self._routes_of(checkpoint, part):
            with open_files(route, checkpoint, rejected_file) as files:
                reports.append(Follower(route, files, workers, rate).follow(progress))
        self._checkpoint = file_for("checkpoint", checkpoint, None)
        return FollowReport(
            written=sum(report.written for report in reports),
            deleted=sum(report.deleted for report in reports),
            rejected_count=sum(report.rejected_count for report in reports),
            rejected=dict(islice((entry for report in reports for entry in report.rejected.items()), MOST_LISTED)),
            rejected_file=next((report.rejected_file for report in reports if report.rejected_file), None),
            seconds=sum(report.seconds for report in reports),
            notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
        )

    def audit(
        self,
        sample: int | None = None,
        repair: bool = False,
        *,
        delete_extra: bool | None = None,
        checkpoint: FileName = None,
        workers: int = 1,
        max_rate: float | None = None,
        part: tuple[int, int] | None = None,
        progress: Progress | None = None,
    ) -> AuditReport:
        """Find missing, extra and different documents. It fails on any field that it could not compare.

        Args:
            sample: Compare the contents of only this many documents. All the ids are still compared.
            repair: Rewrite and delete in the target, within `where`.
            delete_extra: Whether a repair removes documents that the source lacks. By default it does, but keeps those
                that may not have come from the source, as after a merge or where the indexes look unrelated.
            checkpoint: The copy's. It says whether the copy was a merge, its ids can spare a sample a scan, and
                `follow` learns from it what a repair wrote.
            workers: How many reads of the target are on their way at once.
            max_rate: The most documents a second.
            part: Only one share of the documents, as for `copy`.
            progress: Called with the documents read and their total.
        """
        _check_sample(sample)
        route, rate = self._route.for_part(part), _pace(workers, max_rate)
        source, target = route.source.describe(), route.target.describe()
        if same_index(source, target):
            raise InvalidInputError(SAME_INDEX)
        if route.transform is None and source.schema.id_type is not target.schema.id_type:
            raise InvalidInputError("The two indexes have different id types. Pass the transform that the copy used.")
        check_dropped_names(route, source)
        shared = self._shared if checkpoint is None else self._was_a_merge(checkpoint, part)
        if delete_extra is not None:
            as_bool("delete_extra", delete_extra)
        elif shared:
            delete_extra = False
        with copied_ids(None if sample is None else checkpoint) as copied:
            sending = partial(record_repairs, checkpoint or self._checkpoint, copied)
            auditor = Auditor(route, unshared=shared is False, sending=sending)
            if as_bool("repair", repair):
                require_fit(route, source, target, auditor.conversion, "Nothing was repaired.")
            differences = route.align(repair)
            report = auditor.audit(
                sample=sample,
                repair=repair,
                delete_extra=delete_extra,
                workers=workers,
                rate=rate,
                progress=progress,
                source_ids=None if copied is None else _ids_by_ledger(route, checkpoint, copied),
            )
        report.notes += differences
        self._is_copied |= report.ok and route.part is None
        return report

    def is_copied(self, checkpoint: str | os.PathLike[str], *, part: tuple[int, int] | None = None) -> bool:
        """Whether a copy has finished.

        Args:
            checkpoint: The copy's checkpoint file.
            part: Ask about only this part; by default about all of them.
        """
        return all(saved is not None and saved.finished for saved in self._checkpoints(checkpoint, part))

    def _routes_of(self, checkpoint: FileName, part: tuple[int, int] | None) -> list[Route]:
        count = saved_parts(checkpoint) if part is None else None
        return list(map(self._route.for_part, [part] if count is None else [(at, count) for at in range(count)]))

    def _checkpoints(self, checkpoint: FileName, part: tuple[int, int] | None) -> list[Checkpoint | None]:
        routes = self._routes_of(checkpoint, part)
        return [load_checkpoint(route, file_for("checkpoint", checkpoint, route.part)) for route in routes]

    def _was_a_merge(self, checkpoint: FileName, part: tuple[int, int] | None) -> bool | None:
        if not (found := [saved for saved in self._checkpoints(checkpoint, part) if saved is not None]):
            raise InvalidInputError(f"There is no checkpoint in {checkpoint}.")
        answers = {saved.shared for saved in found}
        return True if True in answers else None if None in answers else False

    def mirror(self, shadow: float = 0.01, *, patience: float = 2.0, backlog: int = 10_000) -> Mirror:
        """Return a mirror that filters, renames, transforms and embeds for the new index as the copy does.

        The target is created if it is missing. The arguments are the mirror's own. See `Mirror`.
        """
        route = self._asked
        return Mirror(route.whole_source, route.target, shadow, patience=patience, backlog=backlog, mapping=self._map())

    def async_mirror(
        self,
        old: AsyncHybridSearcher,
        new: AsyncHybridSearcher,
        shadow: float = 0.01,
        *,
        patience: float = 2.0,
        backlog: int = 10_000,
    ) -> AsyncMirror:
        """Return an async mirror. This call itself blocks while it reads both indexes. See `Migration.mirror`.

        Args:
            old: An async searcher of the source.
            new: An async searcher of the target.
        """
        if self._asked.reembed:
            new = new.with_embedder(self._asked.target.embedder)
        return AsyncMirror(old, new, shadow, patience=patience, backlog=backlog, mapping=self._map())

    def _map(self) -> DocumentMapping:
        if self._asked.chunks is not None:
            raise InvalidInputError("A mirror cannot cut documents into chunks. Keep the target current with follow().")
        route = self._asked
        if route.target.exists():
            source, target = route.source.describe(), route.target.describe()
            if same_index(source, target):
                raise InvalidInputError(SAME_INDEX)
            require_fit(
                route, source, target, conversion_for(route, source.schema, target.schema), "No mirror is made."
            )
        else:
            checked = preflight(self._route, merge=True, sample=_DOCUMENTS_TRIED, ids_sample=0)
            if checked.blockers or checked.schema is None:
                raise InvalidInputError(f"No mirror is made. {' '.join(checked.blockers)}")
            create_target(self._route, checked.schema)
        source, target = route.source.describe(), route.target.describe()
        conversion = conversion_for(route, source.schema, target.schema)
        if route.transform is not None:  # To learn whether it changes ids, or the filter's fields.
            with route.source.scan() as scan:
                for document in islice(scan, _DOCUMENTS_TRIED):
                    conversion(document)
        proven = target.schema.of_type(DenseField).keys() - conversion.withheld
        settled = replace(route, same_model=frozenset(proven))
        mapping = DocumentMapping(
            settled, ids_kept=conversion.ids_kept, filter_kept=conversion.watched_kept, verbatim=self._route.verbatim
        )
        mapping.start_from(source, target)
        return mapping

    def query(self, query: Query) -> Query:
        """Return a search of the old index as the new one should get it, for `compare(..., new_settings=move.query)`.

        Fields are renamed, and a vector of the old model gives way to the query's text.

        Args:
            query: The search of the old index.
        """
        if self._queries is None:
            route = self._asked
            source, target = route.source.describe().schema, route.target.describe().schema
            self._queries = source, conversion_for(route, source, target)
        return query_for_target(query, self._asked.renames, *self._queries)

    def reverse(self, transform: Transform | None = None) -> Migration:
        """The roll-back: a migration from the new index to the old, in which each keeps its own vectors.

        Fields that were dropped stay as they are in the old index, and so do documents that the copy left out. Other
        documents that only the old index has are deleted by a repair if this `Migration` has seen the copy finish or
        an audit pass, and otherwise only with `delete_extra=True`.

        Args:
            transform: Undoes this migration's transform, if it has one. It gets documents under the old names.
        """
        _check_transform(transform)
        if self._asked.chunks is not None:
            raise InvalidInputError("There is no way back from chunks. The old index still has its own documents.")
        back = copy.copy(self)
        back._asked = replace(reversed_route(self._asked, transform), faithful=self._asked.faithful)
        back._route = faithful_route(back._asked)
        back._queries = back._checkpoint = None
        back._shared, back._is_copied = None if self._is_copied else True, False
        return back


def _ids_by_ledger(route: Route, checkpoint: FileName, copied: Ledger) -> Iterator[list[Id]] | None:
    saved = None if route.part or route.chunks else load_checkpoint(route, file_for("checkpoint", checkpoint, None))
    if saved is None or saved.mark is None or saved.marked_by != route.updated_field or not saved.finished:
        return None
    return ids_since_copy(route, copied, changed_since(route, saved.mark))


def _models(reembed: Mapping[str, str | os.PathLike[str] | AnyEmbedder]) -> dict[str, str | AnyEmbedder]:
    if not isinstance(reembed, Mapping):
        raise wrong_type("reembed", "a mapping from a vector's name to a model or an embedder", reembed)
    models = {
        as_str("A name in reembed", path): os.fspath(model) if isinstance(model, os.PathLike) else model
        for path, model in reembed.items()
    }
    embedders = [model for model in models.values() if not isinstance(model, str)]
    for embedder in embedders:
        if embedder is None:
            raise wrong_type("Each value of reembed", "a model's name or an embedder", embedder)
        if embedder is not embedders[0]:
            raise InvalidInputError("A searcher has one embedder. To use several models, give reembed their names.")
    return models


def _check_transform(transform: object) -> None:
    if transform is not None and not callable(transform):
        raise wrong_type("transform", "a function from a document to a document", transform)


def _check_sample(sample: int | None) -> None:
    if sample is not None:
        check_count("sample, a number of documents,", sample, most=INT64[-1])


def _pace(workers: int, max_rate: float | None) -> RateLimit:
    check_count("workers", workers, most=_MOST_WORKERS)
    return RateLimit(max_rate)
