"""How well the target's schema and engine fit the source's. Nothing here reads a document."""

from __future__ import annotations

from hybridsearcher.analysis.languages import LANGUAGES
from hybridsearcher.documents import put_at, value_at
from hybridsearcher.errors import InvalidInputError, UnsupportedError
from hybridsearcher.migration.conversion import Conversion
from hybridsearcher.migration.inference import keyword_path
from hybridsearcher.migration.renames import without_origin
from hybridsearcher.migration.reports import PreflightReport
from hybridsearcher.migration.route import Route
from hybridsearcher.results import Description
from hybridsearcher.schema import DenseField, Document, Field, Schema, TextField, same_model

_HARMLESS_CHANGES = {("int", "float"), ("str", "text"), ("text", "str")}


def preview_target(route: Route, schema: Schema, report: PreflightReport) -> Description | None:
    """What `create` would make, or None after listing every field that it would refuse."""
    try:
        return route.target.preview(schema, engine_options=route.engine_options)
    except (InvalidInputError, UnsupportedError) as error:
        whole = str(error)
    # An engine may refuse a schema for what it lacks, so each field is tried beside a vector that any engine takes.
    companion = {"preflight_vector": DenseField(8, metric="l2")}
    try:
        route.target.preview(Schema(companion, schema.id_type))
    except (InvalidInputError, UnsupportedError):
        report.blockers.append(f"The target cannot be created: {whole}")
        return None
    reasons = []
    for path, leaf in schema.leaves.items():
        alone: Document = dict(companion)
        put_at(alone, path, without_origin(leaf) if isinstance(leaf, DenseField) else leaf)
        try:
            route.target.preview(Schema(alone, schema.id_type))
        except (InvalidInputError, UnsupportedError) as error:
            reasons.append(str(error))
            report.blockers.append(f"The target cannot hold {path!r}: {error}")
    if whole not in reasons:
        report.blockers.append(f"The target cannot be created: {whole}")
    return None


def require_fit(route: Route, source: Description, target: Description, conversion: Conversion, outcome: str) -> None:
    """Before changing a target that a copy has filled: raise if the source no longer fits it."""
    report = PreflightReport()
    Fit(route, source, target, conversion, report, repairing=True).check()
    if report.blockers:
        raise InvalidInputError(f"{outcome} {' '.join(report.blockers)}")


class Fit:
    """Adds to `report` each way in which the target differs from the source.

    With `repairing`, the target's documents already have its own vectors, so it is no blocker that nothing makes them.
    """

    def __init__(
        self,
        route: Route,
        source: Description,
        target: Description,
        conversion: Conversion,
        report: PreflightReport,
        *,
        repairing: bool = False,
    ) -> None:
        self._repairing = repairing
        self._route = route
        self._source = source
        self._target = target
        self._conversion = conversion
        self._report = report

    def check(self) -> None:
        source, target, report = self._source, self._target, self._report
        if source.schema.id_type is not target.schema.id_type:
            self._needs_transform(
                f"The source's ids are {source.schema.id_type.__name__} and the target's are "
                f"{target.schema.id_type.__name__}; ids are never coerced. Convert them in a transform."
            )
        if target.read_only:
            report.blockers.append(f"Documents cannot be written to the target: {target.read_only}.")
        filled = set()
        for old_path, old in source.schema.leaves.items():
            if (path := self._route.renames.path(old_path)) is None:
                report.losses.append(f"{old_path!r} is dropped.")
            elif old_path in source.unreadable:
                filled.add(path)
                self._check_unreadable(old_path, path)
            elif path in target.schema.leaves:
                filled.add(path)
                self._check_field(old_path, old, path, target.schema.leaves[path])
            elif "." in path and value_at(target.schema.tree, path.partition(".")[0]) is not None:
                report.losses.append(f"The target does not declare {path!r}: it is kept, but not searched or filtered.")
            else:
                self._needs_transform(
                    f"The target has no field {path!r}. Add it there with add_fields, rename it, or drop it with "
                    f"rename={{{old_path!r}: None}}."
                )
        for path in target.schema.required_vectors:
            if path not in filled and not self._embeds(path) and not self._repairing:
                self._needs_transform(f"The target requires the vector {path!r}, which the source does not have.")
        for path in sorted(source.unreadable - source.schema.leaves.keys()):
            if self._route.renames.path(path) is not None and (name := path.partition(".")[0]) in source.schema.tree:
                report.blockers.append(
                    f"The source can search {path!r} but cannot return it. Drop it with rename={{{name!r}: None}}."
                )
        self._check_options()
        self._check_limits()
        for side, description in (("Source", source), ("Target", target)):
            for note in description.notes:
                (report.losses if note in description.losses else report.notes).append(f"{side}: {note}")

    def _check_options(self) -> None:
        route, schema = self._route, self._target.schema
        for path in {*route.reembed, *route.same_model}:
            if not isinstance(schema.leaf(path), DenseField):
                raise InvalidInputError(f"{path!r} is not a dense vector of the target.")
        for path, model in route.reembed.items():
            field = schema.of_type(DenseField)[path]
            if not field.source or (isinstance(model, str) and not same_model(model, field.model or "")):
                self._report.blockers.append(f"The target exists, and {path!r} is not made as reembed says: {field!r}.")
        if not all(isinstance(model, str) for model in route.reembed.values()):
            for path, field in schema.of_type(DenseField).items():
                if field.source and isinstance(route.reembed.get(path, ""), str) and path not in route.same_model:
                    self._report.blockers.append(
                        f"A searcher has one embedder, which would also make {path!r}. Give reembed a model's name."
                    )

    def _needs_transform(self, problem: str) -> None:
        """With a transform, only its results can show whether this is a problem."""
        if self._route.transform is None:
            self._report.blockers.append(problem)

    def _embeds(self, path: str) -> bool:
        leaf = self._target.schema.leaves.get(path)
        return isinstance(leaf, DenseField) and leaf.is_embedded(self._route.target.embedder)

    def _check_unreadable(self, old_path: str, path: str) -> None:
        if self._embeds(path):
            self._report.losses.append(f"The source cannot return {old_path!r}, so the target embeds it afresh.")
        elif self._route.transform is not None and path in self._target.schema.vectors:
            self._report.losses.append(f"The source cannot return {old_path!r}, so the transform has to supply it.")
        else:
            is_dense = old_path in self._source.schema.of_type(DenseField)
            remedy = "Give the target's field a source and a model to embed it afresh, or drop" if is_dense else "Drop"
            self._report.blockers.append(
                f"The source can search {old_path!r} but cannot return it. {remedy} it with "
                f"rename={{{old_path!r}: None}}."
            )

    def _check_field(self, old_path: str, old: Field, path: str, new: Field) -> None:
        source, target, losses = self._source, self._target, self._report.losses
        if new.kind == f"list[{old.kind}]" or (source.schemaless and old.kind == "int" and "float" in new.kind):
            pass  # The source's engine lets any field hold a list, and keeps a fraction in a field of integers.
        elif old.kind != new.kind:
            change = f"{path!r} changes from {old.kind} to {new.kind}."
            if (old.kind, new.kind) not in _HARMLESS_CHANGES and "opaque" not in (old.kind, new.kind):
                self._needs_transform(f"{change} Values are never coerced; convert them in a transform.")
            losses.append(change)
        elif isinstance(old, DenseField) and isinstance(new, DenseField):
            self._check_dense(old, path, new)
        elif isinstance(old, TextField) and isinstance(new, TextField):
            self._check_text(old_path, old, path, new)
        elif old.kind == "sparse" and (bits := target.limits.sparse_bits) < source.limits.sparse_bits:
            fall = f"scores fall by up to {target.limits.sparse_error:.1%}"
            losses.append(f"The target searches {path!r} with {bits} significant bits a weight: {fall}.")
        elif old.kind == "opaque":
            self._report.notes.append(f"{path!r} is copied as JSON, and is neither searched nor filtered.")
        if path in target.unreadable:
            losses.append(f"The target can search {path!r} but will not return it.")
        options = old.engine_options.get(source.engine)
        if options and (source.engine != target.engine or options != new.engine_options.get(target.engine)):
            losses.append(f"The {source.engine} options of {path!r} do not carry over: {', '.join(options)}.")

    def _check_dense(self, old: DenseField, path: str, new: DenseField) -> None:
        report = self._report
        withheld = path in self._conversion.withheld
        remedy = f"If one model does make both, pass same_model=[{path!r}] (--same-model) to copy them."
        if withheld and self._embeds(path):
            unasked = path not in self._route.reembed and old.dim == new.dim
            why = f", since the source's vectors are not known to come from its model. {remedy}" if unasked else "."
            report.notes.append(f"The target embeds {path!r} afresh, from {', '.join(new.source or ())}{why}")
        elif withheld:
            if not self._repairing:
                self._needs_transform(
                    f"The source's vectors in {path!r} are not known to come from the same model as the target's, and "
                    f"the target has no model or embedder to make its own. {remedy}"
                )
        elif old.dim != new.dim:
            self._needs_transform(f"{path!r} has {old.dim:,} dimensions in the source and {new.dim:,} in the target.")
        elif new.model and not old.model and path not in self._route.same_model and self._route.transform is None:
            report.blockers.append(f"Nothing says that {new.model!r} made the source's vectors in {path!r}. {remedy}")
        if old.metric != new.metric:
            report.losses.append(f"The metric of {path!r} changes from {old.metric} to {new.metric}.")
        if old.source and not new.source:
            report.losses.append(f"The target will not embed documents or queries for {path!r}.")
        elif old.is_embedded(self._route.source.embedder) and not self._embeds(path):
            report.losses.append(f"The target's searcher has no embedder, so it will not embed text for {path!r}.")

    def _check_text(self, old_path: str, old: TextField, path: str, new: TextField) -> None:
        source, target, report = self._source, self._target, self._report
        before, after = source.analyzers.get(old_path), target.analyzers.get(path)
        change = f"{path!r} is analysed by {before} in the source and by {after} in the target."
        ours = "upgrade" in source.capabilities and source.engine not in old.engine_options
        language = LANGUAGES.get(new.language or "")
        stock = before == "standard" or (language is not None and before == language.stemmer)
        if old.language != new.language and (ours or not stock):
            report.losses.append(f"{change} Its language changes from {old.language} to {new.language}.")
        elif lost := [name for name in old.analysis_options if getattr(old, name) != getattr(new, name)]:
            report.losses.append(f"{change} These settings do not carry over: {', '.join(lost)}.")
        elif before != after and before is not None:
            if ours or stock:
                report.notes.append(f"{change} compare() measures the effect.")
            else:
                report.losses.append(f"{change} The source's own analyser does not carry over.")
        exact = path in target.filterable_text or keyword_path(path) in target.schema.leaves
        if old_path in source.filterable_text and not exact:
            report.losses.append(
                f"The text in {path!r} can be filtered in the source, but not in the target. To keep its exact value "
                f"too, pass keywords=[{path!r}] (--keyword)."
            )

    def _check_limits(self) -> None:
        old, new, notes = self._source.limits, self._target.limits, self._report.notes
        if new.window < old.window:
            self._report.losses.append(f"The deepest window falls from {old.window:,} to {new.window:,}.")
        if new.id_bytes < old.id_bytes:
            notes.append(f"The target limits ids to {new.id_bytes:,} bytes.")
        for unit, before, after in (
            ("bytes", old.value_bytes, new.value_bytes),
            ("items", old.list_items, new.list_items),
        ):
            renamed = {self._route.renames.path(path): limit for path, limit in before.items()}
            notes += [
                f"The target limits {path!r} to {limit:,} {unit}."
                for path, limit in after.items()
                if limit < renamed.get(path, limit + 1)
            ]
