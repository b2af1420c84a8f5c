"""`Migration`: preflight, copy and audit between two searchers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hybridsearcher.batching import Progress
from hybridsearcher.errors import InvalidInputError
from hybridsearcher.filters import Where, as_filter
from hybridsearcher.limits import INT64, check_count
from hybridsearcher.migration.auditing import Auditor
from hybridsearcher.migration.conversion import Renames, Transform
from hybridsearcher.migration.copying import Copier
from hybridsearcher.migration.fit import Fit
from hybridsearcher.migration.ledger import Ledger
from hybridsearcher.migration.preflight import SAME_INDEX, preflight, same_index
from hybridsearcher.migration.rejects import check_replaceable
from hybridsearcher.migration.reports import AuditReport, CopyReport, PreflightReport
from hybridsearcher.migration.route import Route
from hybridsearcher.schema import EngineOptions, Schema
from hybridsearcher.values import as_bool, wrong_type

if TYPE_CHECKING:
    from hybridsearcher.searcher import HybridSearcher


class Migration:
    """Moves the documents of `old` that pass `where` to `new`. It never writes to `old`.

    `rename` maps old field names to new ones, or to None to drop them. `transform` then gets each document and returns
    what to write, or None to leave it out; it must give the same result each time. `schema` and `engine_options`
    create the target, by default with the source's schema. `target_where` says which of the target's documents belong
    to this migration, where `where` cannot because the transform changes its fields.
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
    ) -> None:
        for name, searcher in (("old", old), ("new", new)):
            if not hasattr(searcher, "scan") or not hasattr(searcher, "__enter__"):
                # The value is not shown: it is probably a URL, which can hold a password.
                raise InvalidInputError(f"{name} must be a HybridSearcher, not {type(searcher).__name__}.")
        if new.scope is not None:
            raise InvalidInputError("A scoped searcher cannot be written to. Pass the whole index, and target_where.")
        if schema is not None and not isinstance(schema, Schema):
            raise wrong_type("schema", "a Schema", schema)
        if transform is not None and not callable(transform):
            raise wrong_type("transform", "a function from a document to a document", transform)
        scope = as_filter(where)
        self._route = Route(
            source=old if scope is None else old.scoped(scope),
            whole_source=old,
            target=new,
            schema=schema,
            renames=Renames({} if rename is None else rename),
            transform=transform,
            target_where=as_filter(target_where),
            engine_options=engine_options,
        )
        self._shares_its_part = False

    def preflight(
        self, *, merge: bool = False, sample: int | None = None, progress: Progress | None = None
    ) -> PreflightReport:
        """List blockers, losses and notes, and try every document (or the first `sample`). Writes nothing."""
        _check_sample(sample)
        return preflight(
            self._route, merge=as_bool("merge", merge), sample=sample, ids_sample=sample, progress=progress
        )

    def copy(
        self,
        checkpoint: str | os.PathLike[str] | None = None,
        *,
        merge: bool = False,
        rejected_file: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> CopyReport:
        """Preflight, create the target if it is missing, and stream. With a `checkpoint` file, a rerun resumes.

        A blocker raises before anything is written. `merge` allows a target that holds other data. Rejected documents
        go to `rejected_file`: by default beside the checkpoint, or else in a temporary folder.
        """
        path = _writable("checkpoint", checkpoint)
        rejected = _writable("rejected_file", rejected_file)
        if path is not None and path == rejected:
            raise InvalidInputError("checkpoint and rejected_file must be different files.")
        rejected = rejected or (path and path.with_name(f"{path.name}.rejected.jsonl"))
        check_replaceable(rejected)
        if as_bool("merge", merge) and not self._has_a_part_to_itself():
            self._shares_its_part = True
        with Ledger(path and path.with_name(f"{path.name}.ids")) as ledger:
            return Copier(self._route, ledger, path, rejected).copy(merge=merge, progress=progress)

    def _has_a_part_to_itself(self) -> bool:
        route = self._route
        if route.target_where is not None:
            return True
        return route.is_partial and (not route.target.exists() or Auditor(route).owns_its_part())

    def audit(
        self,
        sample: int | None = None,
        repair: bool = False,
        *,
        delete_extra: bool | None = None,
        progress: Progress | None = None,
    ) -> AuditReport:
        """Find missing, extra and different documents. With `sample`, only that many have their contents compared.

        `repair` rewrites and deletes in the target, within `where`. Unless `delete_extra` says otherwise, it keeps
        documents that may not have come from the source, as after a merge or where the two indexes look unrelated.
        """
        _check_sample(sample)
        route = self._route
        source, target = route.source.describe(), route.target.describe()
        if same_index(source, target):
            raise InvalidInputError(SAME_INDEX)
        if route.transform is None and source.schema.id_type is not target.schema.id_type:
            raise InvalidInputError("The two indexes have different id types. Pass the transform that the copy used.")
        if as_bool("repair", repair):
            fit = PreflightReport()
            Fit(route, source, target, route.conversion(source.schema, target.schema), fit).check()
            if fit.blockers:
                raise InvalidInputError(f"Nothing was repaired. {' '.join(fit.blockers)}")
        if delete_extra is not None:
            as_bool("delete_extra", delete_extra)
        elif self._shares_its_part:
            delete_extra = False
        return Auditor(route).audit(sample=sample, repair=repair, delete_extra=delete_extra, progress=progress)


def _check_sample(sample: int | None) -> None:
    if sample is not None:
        check_count("sample, a number of documents,", sample, most=INT64[-1])


def _writable(what: str, name: str | os.PathLike[str] | None) -> Path | None:
    if name is None:
        return None
    if not isinstance(name, str | os.PathLike):
        raise wrong_type(what, "a file's path", name)
    path = Path(name).expanduser().resolve()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise InvalidInputError(f"{what} must name a file in a folder that exists, unlike {path}.")
    return path
