"""Which vectors may pass from the source to the target. A field never gets those of another, or an unknown, model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hybridsearcher.errors import InvalidInputError, shown
from hybridsearcher.migration.renames import without_origin
from hybridsearcher.migration.route import Route
from hybridsearcher.models import load_embedder
from hybridsearcher.schema import DenseField, Field, Schema, TextField

if TYPE_CHECKING:
    from hybridsearcher.searcher import AnyEmbedder


def foreign_vectors(route: Route, renamed: Schema, target: Schema) -> Iterator[tuple[str, bool]]:
    """Each of the target's vectors whose counterpart is not known to share its origin, and whether it surely differs.

    `renamed` is the source's schema under the target's names.
    """
    for path, new in target.of_type(DenseField).items():
        if not isinstance(old := renamed.leaves.get(path), DenseField) or path in route.same_model:
            continue
        if old.origin is None and new.origin is None:
            continue
        if path in route.reembed or (new.origin is not None and not replace(old, metric=new.metric).fits(new)):
            yield path, True
        elif not (old.model and new.model):
            embedder = route.target.embedder
            if embedder is None or old.origin != new.origin or embedder != route.source.embedder:
                yield path, False


def with_new_models(route: Route, schema: Schema, *, given: bool) -> Schema:
    """The target's schema with the models that `reembed` names. One that the caller has `given` keeps its sizes."""
    for path in route.reembed:
        if not isinstance(schema.leaf(path), DenseField):
            raise InvalidInputError(f"reembed names {shown(path)}, which is not a dense vector.")

    def changed(path: str, field: Field) -> Field:
        if not isinstance(field, DenseField) or (model := route.reembed.get(path)) is None:
            return field
        source = field.source or [name for name in schema.of_type(TextField) if "." not in name]
        if not source:
            raise InvalidInputError(f"There is no text to embed {path!r} from. Give schema= with that field's source.")
        name = model if isinstance(model, str) else None
        if given:
            return replace(field, source=source, model=name or field.model)
        # A document whose text is blank has no vector, whatever it had before.
        field = replace(without_origin(field), required=False, engine_options={})
        return replace(field, dim=_dimensions(model), source=source, model=name)

    return schema.with_leaves(changed) if route.reembed else schema


def _dimensions(model: str | AnyEmbedder) -> int:
    embedder: Any = load_embedder(model) if isinstance(model, str) else model
    return getattr(embedder, "dim", None) or len(getattr(embedder, "embed_documents", embedder)(["size"])[0])
